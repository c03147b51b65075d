//! The API server refuses or loses the provider's writes of Secrets.

use e2e::prelude::*;
use futures::future::join_all;

const REFUSALS: [Mishap; 4] =
    [Mishap::Answer(409), Mishap::Answer(429), Mishap::Answer(500), Mishap::DenyAdmission];

#[tokio::test]
async fn ready_waits_for_the_connection_secret_and_the_same_key_is_published() {
    join_all(REFUSALS.map(async |mishap| {
        let world = World::start().await;
        let refusal = world.proxy.inject(world.secret_writes(), mishap);
        let key = world.apply_key("app", json!({})).await;
        let history = world.kube.history(&key).await;

        refusal.until_fired(2).await;
        let found = world.until_condition(&key, "Synced", "False").await;
        assert_eq!(found.condition("Ready").unwrap().status, "False");
        world.until_event(&key, |event| event.reason == "CannotPublishConnectionDetails").await;
        assert_eq!(history.transitions("Ready"), [false]);
        assert!(world.find_secret("app").await.is_none());
        let uploaded = world.cloud_keys();

        refusal.lift();
        assert_eq!(uploaded, [world.ends_with_one_key(&key).await], "{mishap:?}");
        assert_eq!(world.google.writes().len(), 1);
    }))
    .await;
}

#[tokio::test]
async fn a_denial_at_admission_is_quoted() {
    let world = World::start().await;
    world.proxy.inject(world.secret_writes(), Mishap::DenyAdmission);
    world.sync_error(&world.apply_key("app", json!({})).await, "policy.example.org").await;
}

#[tokio::test]
async fn a_passing_error_is_retried_inside_the_publisher() {
    join_all([409, 429, 500].map(async |status| {
        let world = World::start().await;
        let refusal = world.proxy.inject(world.secret_writes().times(1), Mishap::Answer(status));
        let key = world.apply_key("app", json!({})).await;
        world.ends_with_one_key(&key).await;

        assert_eq!(refusal.fired(), 1);
        let events = world.events(&key).await;
        assert!(events.iter().all(|event| event.kind == "Normal"), "{status}: {events:?}");
    }))
    .await;
}

#[tokio::test]
async fn nothing_is_uploaded_while_the_keyring_cannot_be_written() {
    join_all(REFUSALS.map(async |mishap| {
        let world = World::start().await;
        let refusal = world.proxy.inject(world.keyring_writes(), mishap);
        let key = world.apply_key("app", json!({})).await;

        refusal.until_fired(3).await;
        assert_eq!(world.google.count(Method::Upload), 0, "{mishap:?}");
        assert!(!world.get(&key).await.is("Ready"));

        refusal.lift();
        world.ends_with_one_key(&key).await;
        assert_eq!(world.google.key_history(&world.account).len(), 1);
    }))
    .await;
}

#[tokio::test]
async fn a_lost_reply_to_any_write_of_a_secret_leaves_one_key() {
    let secret_writes = || Match::writes().path("/secrets");
    let clean = World::start().await;
    clean.ends_with_one_key(&clean.apply_key("app", json!({})).await).await;
    let writes =
        clean.proxy.requests(&secret_writes()).into_iter().filter(|it| it.upstream_status < Some(300));
    let writes = writes.count();
    assert!(writes >= 3, "a keyring is written before and after the upload, and then the Secret");

    join_all((0..writes).map(async |earlier| {
        let world = World::start().await;
        let lost = world.proxy.inject(secret_writes().skip(earlier).times(1), Mishap::LoseReply);
        let key = world.apply_key("app", json!({})).await;
        lost.until_fired(1).await;
        world.ends_with_one_key(&key).await;
        assert_eq!(world.google.key_history(&world.account).len(), 1);
    }))
    .await;
}

#[tokio::test]
async fn a_key_applied_while_the_api_server_is_out_of_reach_is_made_afterwards() {
    let world = World::start().await;
    let outage = world.proxy.cut_off();
    let key = world.apply_key("app", json!({})).await;
    outage.until_fired(1).await;
    outage.lift();
    world.ends_with_one_key(&key).await;
}
