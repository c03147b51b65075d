//! For each kind of spec, just the derived permissions carry a key through its whole life, and without any one of
//! them some step fails. The list comes from the config's status, so no test here holds a copy of it.

use base64::prelude::*;
use e2e::prelude::*;
use futures::future::join_all;

use super::{CALLER, required, start};

const ISSUER: &str = "https://app.team.invalid";
const EXTERNAL_NAME: &str = "crossplane.io/external-name";

#[derive(Clone, Copy)]
struct Kind {
    policies: &'static [&'static str],
    keep_disabled: &'static str,
    federated: bool,
}

const FULL: Kind = Kind { policies: &["*"], keep_disabled: "1s", federated: false };

#[tokio::test]
async fn with_full_control() {
    assert_exact(FULL).await;
}

#[tokio::test]
async fn when_old_keys_are_not_disabled() {
    assert_exact(Kind { keep_disabled: "0s", ..FULL }).await;
}

#[tokio::test]
async fn when_a_key_is_only_created() {
    assert_exact(Kind { policies: &["Observe", "Create"], ..FULL }).await;
}

#[tokio::test]
async fn when_a_key_is_adopted_and_rotated() {
    assert_exact(Kind { policies: &["Observe", "Update"], ..FULL }).await;
}

#[tokio::test]
async fn when_a_key_is_adopted_and_deleted() {
    assert_exact(Kind { policies: &["Observe", "Delete"], ..FULL }).await;
}

#[tokio::test]
async fn when_a_key_is_only_observed() {
    assert_exact(Kind { policies: &["Observe"], ..FULL }).await;
}

#[tokio::test]
async fn with_full_control_of_a_pool_provider() {
    assert_exact(Kind { federated: true, ..FULL }).await;
}

#[tokio::test]
async fn when_a_pool_providers_key_is_only_observed() {
    assert_exact(Kind { federated: true, policies: &["Observe"], ..FULL }).await;
}

/// Runs one life for each withheld permission and one with none withheld, each on a target of its own.
async fn assert_exact(kind: Kind) {
    let pools = "projects/42/locations/global/workloadIdentityPools/*/providers/*";
    let allow =
        json!([{"namespaces": ["*"], "serviceAccounts": ["*@*"], "workloadIdentityPoolProviders": [pools]}]);
    let world = start(json!({"allow": allow})).await;
    let probe = world.apply(Life::new(&world, kind, "probe", None).manifest()).await;
    let has_a_list = |config: &Object| !required(config).is_empty();
    let derived = required(&world.until_object(&world.config(), "it requires something", has_a_list).await);
    world.kube.delete(&probe).await;

    let cases = derived.iter().map(|permission| Some(permission.as_str())).chain([None]);
    join_all(cases.enumerate().map(async |(number, withheld)| {
        let life = Life::new(&world, kind, &format!("case-{number}"), withheld);
        let granted: Vec<_> = derived.iter().map(String::as_str).filter(|it| Some(*it) != withheld).collect();
        world.google.grant(CALLER, life.target.split("/providers/").next().unwrap(), &granted);
        assert_eq!(life.run().await.is_none(), withheld.is_some(), "{withheld:?} is derived but not needed");
        if withheld.is_none() {
            let mut calls = world.google.requests().into_iter();
            let denied = calls.find(|it| it.target.as_ref() == Some(&life.target) && it.status == Some(403));
            assert_eq!(denied.map(|call| call.uri), None, "a call needed what was not derived");
        }
    }))
    .await;
}

struct Life<'a> {
    world: &'a World,
    kind: Kind,
    name: String,
    target: String,
    withheld: Option<&'a str>,
}

impl<'a> Life<'a> {
    fn new(world: &'a World, kind: Kind, name: &str, withheld: Option<&'a str>) -> Self {
        let provider = format!("projects/42/locations/global/workloadIdentityPools/{name}/providers/app");
        let target = if kind.federated {
            world.google.create_provider(&provider, ISSUER).name
        } else {
            world.add_account(name)
        };
        Self { world, kind, name: name.into(), target, withheld }
    }

    /// Does all that the policies permit. `None` if a step failed for want of the withheld permission.
    async fn run(&self) -> Option<()> {
        let key = if self.may("Create") {
            self.create().await?
        } else if self.may("Update") || self.may("Delete") {
            self.adopt().await
        } else {
            self.observe().await
        };
        self.step(&key, "it is Ready", |found| found.is("Ready") && found.is("Synced")).await?;
        if self.may("Update") {
            self.replace(&key, "rotated").await?;
        }
        self.world.kube.delete(&key).await;
        self.step_or_gone(&key, "it is gone", |found| found.is_none()).await?;
        assert_eq!(self.keys().is_empty(), self.may("Delete"), "{:?}", self.keys());
        Some(())
    }

    /// The first upload's reply is lost, and its key is replaced before it ever works.
    async fn create(&self) -> Option<Ref> {
        let (upload, login) = if self.kind.federated {
            (Method::PatchProvider, Method::Sts)
        } else {
            (Method::Upload, Method::Token)
        };
        let inject = |fault: Fault| self.world.google.inject(fault.on(&self.target));
        let lost = inject(Fault::new(upload, Effect::ResetAfter));
        let refused = inject(Fault::new(login, Effect::StatusBefore(400)).always());
        let key = self.world.apply(self.manifest()).await;
        self.step(&key, "its first key is tried", |_| lost.fired() && refused.fired()).await?;
        self.replace(&key, "never published").await?;
        refused.clear();
        Some(key)
    }

    async fn adopt(&self) -> Ref {
        let made = self.world.google.add_google_key(&self.target);
        let secret = json!({
            "apiVersion": "v1",
            "kind": "Secret",
            "metadata": {"namespace": self.world.namespace, "name": self.name},
            "data": {"privateKey": BASE64_STANDARD.encode(made.credentials)},
        });
        self.world.kube.apply(&secret).await;
        self.world.apply(self.manifest()).await
    }

    async fn observe(&self) -> Ref {
        let (google, target) = (&self.world.google, &self.target);
        let id =
            if self.kind.federated { google.add_foreign_jwk(target) } else { google.add_foreign_key(target) };
        self.world
            .apply(merged(self.manifest(), json!({"metadata": {"annotations": {EXTERNAL_NAME: id}}})))
            .await
    }

    async fn replace(&self, key: &Ref, keeper: &str) -> Option<()> {
        let old = self.keys();
        self.world.edit(key, json!({"forProvider": {"keepers": {"round": keeper}}})).await;
        self.step(
            key,
            "a new key is the only one",
            |_| matches!(&self.keys()[..], [new] if !old.contains(new)),
        )
        .await
    }

    async fn step(&self, key: &Ref, what: &str, is_done: impl Fn(&Object) -> bool) -> Option<()> {
        self.step_or_gone(key, what, |found| found.is_some_and(&is_done)).await
    }

    async fn step_or_gone(
        &self,
        key: &Ref,
        what: &str,
        is_done: impl Fn(Option<&Object>) -> bool,
    ) -> Option<()> {
        let outcome = async || {
            let found = self.world.kube.find(key).await;
            if is_done(found.as_ref()) {
                return Some(Some(()));
            }
            let error = found?.condition("Synced").filter(|synced| synced.status == "False")?;
            error.message.contains(&format!("{} ", self.withheld?)).then_some(None)
        };
        self.world.eventually(&format!("{key}: {what}, or it names {:?}", self.withheld), outcome).await
    }

    fn manifest(&self) -> Value {
        let Kind { policies, keep_disabled, federated } = self.kind;
        let pool = json!({"name": self.target, "issuer": ISSUER, "subject": "app", "credentialSource": {"file": "/token"}});
        let parameters = json!({
            "serviceAccount": (!federated).then_some(&self.target),
            "workloadIdentityPoolProvider": federated.then_some(pool),
            "keyAlgorithm": federated.then_some("KEY_ALG_EC_P256"),
            "rotation": {"settle": "0s", "overlap": "0s", "keepDisabled": keep_disabled},
        });
        let spec = json!({"forProvider": parameters, "managementPolicies": policies});
        merged(self.world.key_manifest(&self.name), json!({"spec": spec}))
    }

    fn may(&self, action: &str) -> bool {
        self.kind.policies.iter().any(|policy| *policy == "*" || *policy == action)
    }

    fn keys(&self) -> Vec<String> {
        let google = &self.world.google;
        let ids = if self.kind.federated {
            google.provider(&self.target).key_ids
        } else {
            google.key_ids(&self.target)
        };
        ids.into_iter().filter(|id| id != "sakey-placeholder").collect()
    }
}
