//! Management policies, pausing, and Crossplane's annotations.

use e2e::prelude::*;

use super::{A_WHILE, EXTERNAL_NAME, is_refused};

const ORPHANING: [&str; 3] = ["Observe", "Create", "Update"];

fn quick_rotation() -> Value {
    json!({"settle": "0s", "overlap": "0s", "keepDisabled": "0s"})
}

#[tokio::test]
async fn an_unsupported_set_makes_no_key_until_it_is_mended() {
    let world = World::start().await;
    let key = world.apply_key("app", json!({"managementPolicies": ["*", "Observe"]})).await;
    is_refused(&world, &key, "spec.managementPolicies").await;
    world.until_event(&key, |event| event.reason == "CannotUseInvalidManagementPolicy").await;
    assert!(world.google.writes().is_empty());

    world.edit(&key, json!({"managementPolicies": ["Observe", "Create", "Update", "Delete"]})).await;
    world.ends_with_one_key(&key).await;
}

#[tokio::test]
async fn an_orphaned_key_and_its_secret_stay_and_are_adopted_again() {
    let world = World::start().await;
    let key = world.apply_key("app", json!({})).await;
    let key_id = world.ends_with_one_key(&key).await;
    let entries = world.secret("app").await.entries();

    world.edit(&key, json!({"managementPolicies": ORPHANING})).await;
    let unowned = |secret: &Object| secret["metadata"]["ownerReferences"].is_null();
    world.until_object(&world.secret_ref("app"), "nothing owns it", unowned).await;
    world.kube.delete_with(&key, "Foreground").await;
    world.gone(&key).await;
    world.until_event(&key, |event| event.reason == "OrphanedKeys" && event.message.contains(&key_id)).await;
    assert!(world.keyrings().await.is_empty());

    let key = world.apply_key("app", json!({})).await;
    assert_eq!(world.ends_with_one_key(&key).await, key_id);
    assert_eq!(world.secret("app").await.entries(), entries);
    assert_eq!(world.google.writes().len(), 1);
    world.kube.delete(&key).await;
    world.ends_with_nothing(&key).await;
}

#[tokio::test]
async fn orphaning_ends_a_deletion_that_is_stuck_with_no_credentials() {
    let world = World::start().await;
    let key = world.apply_key("app", json!({})).await;
    let key_id = world.ends_with_one_key(&key).await;
    world.set_credentials("lost").await;
    world.sync_error(&key, "connect failed").await;
    world.kube.delete(&key).await;
    world.sync_error(&key, "delete failed").await;

    world.edit(&key, json!({"managementPolicies": ORPHANING})).await;
    world.gone(&key).await;
    world.until_event(&key, |event| event.reason == "OrphanedKeys" && event.message.contains(&key_id)).await;
    assert_eq!(world.cloud_keys(), [key_id]);
    assert!(world.keyrings().await.is_empty());
}

#[tokio::test]
async fn a_key_is_observed_first_and_managed_later_with_no_write_to_the_cloud() {
    let world = World::start().await;
    let theirs = world.google.add_google_key(&world.account);
    let secret = world.put_secret(&world.namespace, "app", "private_key", &theirs.credentials).await;
    let untouched = world.get(&secret).await;

    let key = world.apply_key("app", json!({"managementPolicies": ["Observe"]})).await;
    is_refused(&world, &key, EXTERNAL_NAME).await;
    world.annotate(&key, EXTERNAL_NAME, "0".repeat(40)).await;
    is_refused(&world, &key, "has no key").await;
    world
        .annotate(
            &key,
            EXTERNAL_NAME,
            format!("projects/-/serviceAccounts/{}/keys/{}", world.account, theirs.id),
        )
        .await;
    let observed = world.ready(&key).await;
    assert_eq!(
        (observed.key_id(), observed.str_at("/status/atProvider/keyOrigin")),
        (&*theirs.id, "GOOGLE_PROVIDED")
    );

    world.google.disable_key(&world.account, &theirs.id);
    world.until_condition(&key, "Ready", "False").await;
    world.google.enable_key(&world.account, &theirs.id);
    world.ready(&key).await;
    assert_eq!(world.get(&secret).await, untouched);
    assert!(world.keyrings().await.is_empty());

    world.edit(&key, json!({"managementPolicies": ["*"]})).await;
    assert_eq!(world.up_to_date(&key).await.key_id(), theirs.id);
    assert_eq!(world.keyrings().await.len(), 1);
    assert_eq!(world.get(&secret).await.entries(), untouched.entries());
    assert!(world.google.writes().is_empty());
}

#[tokio::test]
async fn deleting_an_observer_deletes_nothing() {
    let world = World::start().await;
    let theirs = world.google.add_foreign_key(&world.account);
    for policies in [json!(["Observe"]), json!(["Observe", "Delete"])] {
        let spec = json!({"managementPolicies": policies, "writeConnectionSecretToRef": null});
        let named = json!({"metadata": {"annotations": {EXTERNAL_NAME: theirs}}, "spec": spec});
        let key = world.apply(merged(world.key_manifest("app"), named)).await;
        world.ready(&key).await;
        world.delete(&key).await;
    }
    assert!(world.google.writes().is_empty());
}

#[tokio::test]
async fn without_update_a_rotation_and_a_revocation_are_blocked_and_republishing_is_not() {
    let world = World::start().await;
    let spec = json!({"managementPolicies": ["Observe", "Create", "Delete"], "forProvider": {"rotation": quick_rotation()}});
    let key = world.apply_key("app", spec).await;
    let first = world.ends_with_one_key(&key).await;

    for edit in [json!({"keepers": {"round": "2"}}), json!({"keepers": null, "revokedKeyIds": [first]})] {
        world.edit(&key, json!({"forProvider": edit})).await;
        let is_blocked = |key: &Object| {
            key.current_condition("UpToDate").is_some_and(|it| it.reason == "UpdateRestricted")
        };
        let blocked = world.until_object(&key, "it is blocked", is_blocked).await;
        assert!(blocked.is("Ready") && blocked.condition("UpToDate").unwrap().message.contains("add Update"));
    }
    world.kube.delete(&world.secret_ref("app")).await;
    world.until("the Secret is back", async || world.find_secret("app").await.is_some()).await;
    assert_eq!(world.google.writes().len(), 1);

    world.edit(&key, json!({"managementPolicies": ["*"]})).await;
    world.up_to_date(&key).await;
    assert_ne!(world.ends_with_one_key(&key).await, first);
}

#[tokio::test]
async fn a_pause_stops_everything_and_deletion_too() {
    let world = World::start().await;
    let key = world.apply_key("app", json!({"managementPolicies": []})).await;
    let is_paused =
        |key: &Object| key.current_condition("Synced").is_some_and(|it| it.reason == "ReconcilePaused");
    world.until_object(&key, "it is paused", is_paused).await;
    assert_eq!(world.google.count(Method::Upload), 0);

    world.edit(&key, json!({"managementPolicies": ["*"]})).await;
    world.annotate(&key, "crossplane.io/paused", "True").await;
    let key_id = world.ends_with_one_key(&key).await;

    world.annotate(&key, "crossplane.io/paused", "true").await;
    assert!(world.until_object(&key, "it is paused", is_paused).await.is("Ready"));
    world.until_event(&key, |event| event.reason == "ReconciliationPaused").await;
    world.kube.delete(&world.secret_ref("app")).await;
    world.kube.delete(&key).await;
    let nothing_happens =
        async || world.cloud_keys() == [&*key_id] && world.find_secret("app").await.is_none();
    world.consistently("nothing happens", A_WHILE, nothing_happens).await;

    world.annotate(&key, "crossplane.io/paused", Value::Null).await;
    world.ends_with_nothing(&key).await;
}

#[tokio::test]
async fn annotations_set_the_poll_and_ask_for_a_pass() {
    let world = World::builder().provider(|launch| launch.flag("--poll", "1h")).start().await;
    let key = world.apply_key("app", json!({})).await;
    let key_id = world.ends_with_one_key(&key).await;

    world.annotate(&key, "crossplane.io/poll-interval", "soon").await;
    tokio::time::sleep(CONSISTENCY_WINDOW * 2).await;
    world.google.disable_key(&world.account, &key_id);
    world.consistently("it hasn't looked", A_WHILE, async || world.get(&key).await.is("Ready")).await;
    world.annotate(&key, "crossplane.io/reconcile-requested-at", "now").await;
    let handled = world
        .until_object(&key, "it has looked", |key| key["status"]["lastHandledReconcileAt"] == "now")
        .await;
    assert!(!handled.is("Ready"));
    world.until_event(&key, |event| event.reason == "ReconcileRequestHandled").await;

    world.annotate(&key, "crossplane.io/poll-interval", "1s").await;
    let lists = world.google.count(Method::List);
    world.until("it polls", async || world.google.count(Method::List) >= lists + 3).await;
    world.google.enable_key(&world.account, &key_id);
    world.ready(&key).await;
}

#[tokio::test]
async fn the_key_outlasts_other_finalizers() {
    let world = World::start().await;
    let held = json!({"metadata": {"finalizers": ["example.org/consumer"]}});
    let key = world.apply(merged(world.key_manifest("app"), held)).await;
    world.ends_with_one_key(&key).await;
    world.kube.delete(&key).await;
    let waits =
        |key: &Object| key.condition("Ready").is_some_and(|it| it.message.contains("example.org/consumer"));
    world.until_object(&key, "it says what it waits for", waits).await;
    login(&world.secret("app").await.bytes("privateKey")).await.unwrap();

    world
        .kube
        .patch(&key, json!({"metadata": {"finalizers": ["finalizer.managedresource.crossplane.io"]}}))
        .await;
    world.ends_with_nothing(&key).await;
}

#[tokio::test]
async fn an_observer_stays_ready_through_a_passing_miss_and_while_its_config_is_deleted() {
    let world = World::builder().provider(|launch| launch.flag("--consistency-window", "1h")).start().await;
    let theirs = world.google.add_foreign_key(&world.account);
    let observing = json!({"metadata": {"annotations": {EXTERNAL_NAME: theirs}}, "spec": {"managementPolicies": ["Observe"]}});
    let key = world.apply(merged(world.key_manifest("app"), observing)).await;
    world.ready(&key).await;
    let history = world.kube.history(&key).await;

    let empty = world.google.inject(Fault::new(Method::List, Effect::Reply(200, "{}".into())).always());
    world.sync_error(&key, "has no key").await;
    empty.clear();
    world.until_condition(&key, "Synced", "True").await;
    world.kube.delete(&world.config()).await;
    world.until_condition(&world.config(), "Terminating", "True").await;
    world.consistently("it is still served", A_WHILE, async || world.get(&key).await.is("Synced")).await;
    assert_eq!(history.transitions("Ready"), [true]);

    world.delete(&key).await;
    world.gone(&world.config()).await;
}
