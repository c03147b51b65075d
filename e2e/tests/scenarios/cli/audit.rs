//! `audit`: the cloud's keys beside the cluster's keyrings.

use std::collections::BTreeMap;

use super::*;

async fn audit(world: &World, more: &[&str]) -> Output {
    sakey_in(world, &[&["audit", "--provider-namespace", &world.system_namespace], more].concat()).await
}

/// The state of each key, by ID.
fn states(report: &Value) -> BTreeMap<&str, &str> {
    let targets = report["targets"].as_array().unwrap().iter();
    targets.flat_map(|it| column(&it["keys"], "id").into_iter().zip(column(&it["keys"], "state"))).collect()
}

#[tokio::test]
async fn every_key_of_a_managed_account_is_accounted_for() {
    let world = World::start().await;
    let key = world
        .apply_key("app", json!({"forProvider": {"lifetime": "90d", "rotation": {"settle": "0s"}}}))
        .await;
    let first = world.ready(&key).await.key_id().to_owned();
    world.edit(&key, json!({"forProvider": {"keepers": {"round": "2"}}})).await;
    let second = world.up_to_date(&key).await.key_id().to_owned();
    let neighbour = json!({"metadata": {"namespace": world.add_namespace("other").await}});
    let neighbour = world.apply(merged(world.key_manifest("theirs"), neighbour)).await;
    let theirs = world.ready(&neighbour).await.key_id().to_owned();
    assert_has(&printed(audit(&world, &[]).await, 0), "Audited 3 keys on 1 target: all are accounted for.");

    let (leaked, watched) =
        (world.google.add_google_key(&world.account).id, world.google.add_foreign_key(&world.account));
    world.google.expose_key(&world.account, &leaked);
    let observer = json!({
        "metadata": {"annotations": {"crossplane.io/external-name": watched}},
        "spec": {"managementPolicies": ["Observe"], "writeConnectionSecretToRef": null},
    });
    world.ready(&world.apply(merged(world.key_manifest("watcher"), observer)).await).await;
    world.provider.terminate().await;
    world.google.clear_requests();

    let found = report(audit(&world, &["-o", "json"]).await, 1);
    let expected = [
        (&*first, "retiring"),
        (&second, "live"),
        (&theirs, "live"),
        (&leaked, "unknown"),
        (&watched, "observed"),
    ];
    assert_eq!(states(&found), expected.into());
    assert_eq!(found["targets"][0]["freeSlots"], 5);

    let text = printed(audit(&world, &[]).await, 1);
    let row = |id: &str| {
        text.lines()
            .find(|line| line.contains(id))
            .unwrap()
            .split("  ")
            .map(str::trim)
            .filter(|it| !it.is_empty())
            .collect::<Vec<_>>()
    };
    let (live, unknown) = (row(&second), row(&leaked));
    assert_eq!([live[1], live[2], live[5]], ["live", &format!("{}/app", world.namespace), "uploaded"]);
    assert!(live[3].ends_with('m') && live[4].ends_with('Z'), "{live:?}");
    assert_eq!([unknown[1], unknown[4], unknown[5]], ["unknown, disabled, exposed", "never", "google"]);
    assert!(world.google.writes().is_empty());
}

#[tokio::test]
async fn lost_owners_lost_keys_and_damaged_keyrings_are_found() {
    let world = World::start().await;
    let (left, robbed) =
        (world.apply_key("left", json!({})).await, world.apply_key("robbed", json!({})).await);
    let (orphan, deleted) =
        (world.ready(&left).await.key_id().to_owned(), world.ready(&robbed).await.key_id().to_owned());
    world.provider.terminate().await;
    world.kube.patch(&left, json!({"metadata": {"finalizers": null}})).await;
    world.delete(&left).await;
    world.google.delete_key(&world.account, &deleted);

    let found = report(audit(&world, &["-o", "json"]).await, 1);
    assert_eq!(states(&found), [(&*orphan, "ownerless"), (&deleted, "missing")].into());
    assert_eq!(column(&found["ownerlessKeyrings"], "resource"), [format!("{}/left", world.namespace)]);

    let name = column(&found["ownerlessKeyrings"], "name")[0];
    world
        .kube
        .patch(&Ref::secret(&world.system_namespace, name), json!({"stringData": {"keyring.json": "{"}}))
        .await;
    assert_has(&printed(audit(&world, &[]).await, 2), &format!("{name}, is damaged"));

    // Looking in the wrong place must not make live keys look like leaks.
    let astray = sakey_in(&world, &["audit", "--provider-namespace", &world.namespace]).await;
    assert_has(&refusal(astray), "--provider-namespace");
}

#[tokio::test]
async fn a_key_whose_upload_was_never_answered_is_known_as_ours() {
    let world = World::start().await;
    let held = world.google.inject(Fault::new(Method::Upload, Effect::HoldAfter));
    world.apply_key("app", json!({})).await;
    held.arrived().await;
    world.until("the key has landed", async || world.cloud_keys().len() == 1).await;
    world.provider.kill();
    assert_eq!(
        states(&report(audit(&world, &["-o", "json"]).await, 0)),
        [(&*world.cloud_keys()[0], "new")].into()
    );
}

#[tokio::test]
async fn an_unmanaged_account_is_audited_on_request_and_a_refusal_is_not_a_pass() {
    let world = World::builder().stopped().start().await;
    let leaked = world.google.add_google_key(&world.account).id;
    let flags = ["--account", &world.account, "--provider-config", &world.name, "-o", "json"];
    assert_eq!(states(&report(audit(&world, &flags).await, 1)), [(&*leaked, "unknown")].into());

    let powerless = save("key.json", world.google.credentials("auditor@ops-project.iam.gserviceaccount.com"));
    let found = report(audit(&world, &with(&flags, &signing_in(&world.google, &powerless))).await, 2);
    assert_has(column(&found["targets"], "error")[0], "iam.serviceAccounts.get");
}

#[tokio::test]
async fn a_withdrawn_key_that_is_listed_and_enabled_is_a_finding() {
    let world = World::start().await;
    world.ready(&world.apply_key("app", json!({})).await).await;
    world.provider.terminate().await;
    let back = world.google.add_foreign_key(&world.account);
    let secret = world.keyring().await;
    let mut keyring: Value = serde_json::from_slice(&secret.bytes("keyring.json")).unwrap();
    let incarnation = keyring["entries"][0]["place"]["target"]["incarnation"].as_str().unwrap();
    let target = format!("{}#{incarnation}", world.account);
    keyring["withdrawn"] = json!([{"fingerprint": "0".repeat(64), "target": target, "id": back}]);
    world.kube.patch(&secret.reference(), json!({"stringData": {"keyring.json": keyring.to_string()}})).await;

    assert_eq!(states(&report(audit(&world, &["-o", "json"]).await, 1))[&*back], "withdrawn");
    assert_has(&printed(audit(&world, &[]).await, 1), "can lag");
}
