//! Keys in the uploaded key set of a Workload Identity Federation provider.

mod consumers;
mod lifecycle;
mod refusals;

use std::ops::Deref;
use std::path::PathBuf;

use e2e::host::programs::installed;
use e2e::host::{command, run, scratch_dir};
use e2e::prelude::*;

const PROVIDER: &str = "projects/123456789012/locations/global/workloadIdentityPools/team/providers/app";
const ISSUER: &str = "https://app.team.invalid";
const SUBJECT: &str = "billing";
const PLACEHOLDER: &str = "sakey-placeholder";

/// A world with one pool provider, which its config allows.
struct Federation {
    world: World,
    /// Stands for a Pod's volumes.
    folder: PathBuf,
}

impl Deref for Federation {
    type Target = World;

    fn deref(&self) -> &World {
        &self.world
    }
}

impl Federation {
    async fn start() -> Federation {
        let providers = "projects/123456789012/locations/global/workloadIdentityPools/team/providers/*";
        let allow = json!([{"namespaces": ["*"], "serviceAccounts": ["*@*"], "workloadIdentityPoolProviders": [providers]}]);
        let world = World::builder().config(json!({"allow": allow})).stopped().start().await;
        // Google's library impersonates over HTTPS only.
        let (https, folder) = (world.google.https(), scratch_dir("pod"));
        std::fs::write(folder.join("ca.pem"), &https.ca_pem).unwrap();
        world.edit(&world.config(), json!({"endpoints": {"iamCredentials": https.url}})).await;
        world.provider.start().await;
        world.google.configure(|google| google.doubts.strict_jwks = true);
        world.google.create_provider(PROVIDER, ISSUER);
        Federation { world, folder }
    }

    fn path(&self, file: &str) -> String {
        self.folder.join(file).to_str().unwrap().to_owned()
    }

    /// A P-256 key that rotates quickly, with `parameters` merged over its `forProvider`.
    fn spec(&self, parameters: Value) -> Value {
        let source = json!({"file": self.path("token")});
        let base = json!({
            "keyAlgorithm": "KEY_ALG_EC_P256",
            "workloadIdentityPoolProvider": {"name": PROVIDER, "issuer": ISSUER, "subject": SUBJECT, "credentialSource": source},
            "rotation": {"settle": "0s", "overlap": "1s"},
        });
        let mut parameters = merged(base, parameters);
        parameters["serviceAccount"] = Value::Null;
        json!({"forProvider": parameters})
    }

    async fn apply_federated(&self, name: &str, parameters: Value) -> Ref {
        self.apply_key(name, self.spec(parameters)).await
    }

    /// The IDs in the provider's set.
    fn set(&self) -> Vec<String> {
        self.google.provider(PROVIDER).key_ids
    }

    /// Delivers the entry `signer.json` as the kubelet does: whole, in one step.
    fn mount(&self, secret: &Object) {
        std::fs::write(self.path("draft"), secret.bytes("signer.json")).unwrap();
        std::fs::rename(self.path("draft"), self.path("signer.json")).unwrap();
    }

    /// Logs in with Google's library and a token file, and returns whom Google took the caller for.
    async fn log_in(&self, secret: &Object) -> String {
        self.mount(secret);
        let (signer, token) = (self.path("signer.json"), self.path("token"));
        provider_sakey(&["token", "--signer", &signer, "--token-file", &token, "--once"], b"")
            .await
            .success();
        let mut python = command(installed("base", "python"));
        python.arg("-I").arg(in_repository("e2e/python/login.py"));
        python.env("REQUESTS_CA_BUNDLE", self.path("ca.pem"));
        let access_token = run(python, &secret.bytes("credentialConfig")).await.success();
        self.google.token_principal(access_token.trim()).expect("a token that Google issued")
    }

    /// Waits until the set holds the live key alone, which must log in. Returns its ID.
    async fn ends_with_one_key(&self, key: &Ref) -> String {
        self.up_to_date(key).await;
        let settled =
            |found: &Object| found.is("Ready") && found.is("Synced") && self.set() == [found.key_id()];
        let found = self.until_object(key, "it is Ready, and the set has one key", settled).await;
        let secret = self.secret(&key.name).await;
        assert_eq!(secret.text("keyId"), found.key_id());
        self.log_in(&secret).await;
        self.assert_the_issuer_was_never_trusted();
        found.key_id().to_owned()
    }

    fn assert_the_issuer_was_never_trusted(&self) {
        let provider = self.google.provider(PROVIDER);
        let emptied = provider.history.iter().skip_while(|set| set.is_empty()).any(|set| set.is_empty());
        assert!(!emptied, "the set was emptied: {:?}", provider.history);
    }
}
