//! An upload whose outcome the provider can't know. Google documents neither how it names an uploaded
//! key nor what it says to a duplicate, so each scenario runs under every combination of the two.

use std::collections::BTreeSet;

use e2e::prelude::*;
use futures::future::join_all;
use google_emulator::{Duplicate, KeyId};
use tokio::sync::Semaphore;

/// Long enough that a late or hidden upload, which the emulator times, overlaps the provider's next steps.
const WINDOW: Duration = Duration::from_secs(5);
const AN_HOUR: Duration = Duration::from_secs(3600);

async fn under_every_doubt(scenario: impl AsyncFn(&World)) {
    under_every_doubt_with(WINDOW, scenario).await;
}

async fn under_every_doubt_with(window: Duration, scenario: impl AsyncFn(&World)) {
    // Each caller runs nine providers, so only two callers go at a time.
    static TURNS: Semaphore = Semaphore::const_new(2);
    let _turn = TURNS.acquire().await;
    let doubts = KeyId::ALL.into_iter().flat_map(|id| Duplicate::ALL.map(|duplicate| (id, duplicate)));
    // All worlds start first, since starting one holds up the others' timing.
    let worlds = join_all(doubts.map(async |(key_id, duplicate)| {
        let flags =
            move |launch: Launch| launch.flag("--consistency-window", format!("{}s", window.as_secs()));
        let world = World::builder().provider(flags).start().await;
        world.google.configure(|google| {
            (google.doubts.key_id, google.doubts.duplicate) = (key_id, duplicate);
            google.doubts.rewrap_pem = true;
        });
        println!("{}: {key_id:?}, {duplicate:?}", world.name);
        world
    }));
    join_all(worlds.await.iter().map(|world| scenario(world))).await;
}

/// One key pair was made, one copy of it remains, and no other copy was ever published.
async fn one_key_came_of_it(world: &World, key: &Ref) {
    let first_published = world.ready(key).await.key_id().to_owned();
    assert_eq!(world.ends_with_one_key(key).await, first_published);
    let history = world.google.key_history(&world.account);
    assert_eq!(BTreeSet::from_iter(history.iter().map(|key| &key.public_key_der)).len(), 1);
    let unchanged = async || world.cloud_keys() == [&*first_published];
    world.consistently("that key alone remains", CONSISTENCY_WINDOW, unchanged).await;
}

async fn survives(effect: Effect) {
    under_every_doubt(async |world| {
        let fault = world.google.inject(Fault::new(Method::Upload, effect.clone()));
        let key = world.apply_key("app", json!({})).await;
        fault.arrived().await;
        one_key_came_of_it(world, &key).await;
    })
    .await;
}

#[tokio::test]
async fn a_503_after_the_commit_leaves_one_key() {
    survives(Effect::StatusAfter(503)).await;
}

#[tokio::test]
async fn a_reset_after_the_commit_leaves_one_key() {
    survives(Effect::ResetAfter).await;
}

#[tokio::test]
async fn a_reply_that_never_comes_leaves_one_key() {
    survives(Effect::HoldAfter).await;
}

#[tokio::test]
async fn a_503_before_the_commit_leaves_one_key() {
    survives(Effect::StatusBefore(503)).await;
}

#[tokio::test]
async fn a_lost_reply_for_a_key_that_is_not_yet_listed_leaves_one_key() {
    under_every_doubt(async |world| {
        world.google.configure(|google| google.lag.key_visible = WINDOW - Duration::from_secs(1));
        let lost = world.google.inject(Fault::new(Method::Upload, Effect::ResetAfter));
        let key = world.apply_key("app", json!({})).await;
        lost.landed().await;
        one_key_came_of_it(world, &key).await;
    })
    .await;
}

#[tokio::test]
async fn an_upload_that_lands_late_leaves_one_key() {
    under_every_doubt(async |world| {
        let late = Effect::LandLate { status: Some(503), after: WINDOW };
        let late = world.google.inject(Fault::new(Method::Upload, late));
        let key = world.apply_key("app", json!({})).await;
        late.landed().await;
        one_key_came_of_it(world, &key).await;
    })
    .await;
}

async fn survives_a_kill_during(upload: Effect, keys_at_the_kill: usize) {
    under_every_doubt(async |world| {
        let upload = world.google.inject(Fault::new(Method::Upload, upload.clone()));
        let key = world.apply_key("app", json!({})).await;
        upload.arrived().await;
        world.provider.kill();
        assert_eq!(world.cloud_keys().len(), keys_at_the_kill);

        upload.release();
        world.provider.start().await;
        one_key_came_of_it(world, &key).await;
        let sent = world.google.calls(Method::Upload).into_iter().map(|upload| upload.body);
        assert_eq!(BTreeSet::from_iter(sent).len(), 1, "another certificate was sent");
    })
    .await;
}

#[tokio::test]
async fn a_kill_before_the_upload_arrives_leaves_one_key() {
    survives_a_kill_during(Effect::Hang, 0).await;
}

#[tokio::test]
async fn a_kill_after_the_upload_is_committed_leaves_one_key() {
    survives_a_kill_during(Effect::HoldAfter, 1).await;
}

#[tokio::test]
async fn a_kill_between_saving_and_uploading_leaves_one_key() {
    under_every_doubt(async |world| {
        let saves_a_key = |request: &e2e::proxy::Request| {
            let entries = Object(request.json()).entries();
            entries
                .get("keyring.json")
                .is_some_and(|record| String::from_utf8_lossy(record).contains("Staged"))
        };
        let saved = world.proxy.inject(world.keyring_writes().when(saves_a_key), Mishap::HoldReply);
        let key = world.apply_key("app", json!({})).await;
        saved.until_fired(1).await;
        world.provider.kill();
        assert_eq!(world.google.count(Method::Upload), 0);

        saved.discard();
        world.provider.start().await;
        one_key_came_of_it(world, &key).await;
    })
    .await;
}

#[tokio::test]
async fn deletion_waits_for_an_upload_that_is_on_its_way() {
    // However slow the test is to land the upload, it does so inside this window.
    under_every_doubt_with(AN_HOUR, async |world| {
        let late = Effect::LandLate { status: Some(503), after: AN_HOUR };
        let late = world.google.inject(Fault::new(Method::Upload, late));
        world.google.inject(Fault::new(Method::Upload, Effect::StatusBefore(429)).always());
        let key = world.apply_key("app", json!({})).await;
        late.arrived().await;

        world.kube.delete(&key).await;
        let deleting = |found: &Object| found.condition("Ready").is_some_and(|it| it.reason == "Deleting");
        world.until_object(&key, "it is being deleted", deleting).await;
        late.release();
        late.landed().await;

        world.ends_with_nothing(&key).await;
        assert_eq!(world.google.key_history(&world.account).len(), 1);
    })
    .await;
}

#[tokio::test]
async fn deletion_during_an_unanswered_upload_leaves_nothing() {
    under_every_doubt(async |world| {
        let upload = world.google.inject(Fault::new(Method::Upload, Effect::HoldBefore));
        let key = world.apply_key("app", json!({})).await;
        upload.arrived().await;
        world.kube.delete(&key).await;
        upload.release();
        upload.landed().await;
        world.ends_with_nothing(&key).await;
    })
    .await;
}

#[tokio::test]
async fn someone_elses_key_is_not_mistaken_for_ours() {
    under_every_doubt(async |world| {
        let lost = world.google.inject(Fault::new(Method::Upload, Effect::Hang));
        let key = world.apply_key("app", json!({})).await;
        lost.arrived().await;
        let theirs = world.google.add_foreign_key(&world.account);
        lost.release();

        let ours = world.ready(&key).await.key_id().to_owned();
        assert_eq!(world.cloud_keys(), [theirs, ours]);
    })
    .await;
}

/// With a window of an hour, any doubt would outlast the test.
#[tokio::test]
async fn a_refused_upload_adds_no_doubt() {
    join_all([400, 401, 403, 404, 429].map(async |status| {
        let world =
            World::builder().provider(|launch| launch.flag("--consistency-window", "1h")).start().await;
        let refusal = world.google.inject(Fault::new(Method::Upload, Effect::StatusBefore(status)));
        let key = world.apply_key("app", json!({})).await;
        refusal.arrived().await;
        world.annotate(&key, "example.org/retry", "now").await;
        world.ends_with_one_key(&key).await;

        world.kube.delete(&key).await;
        world.ends_with_nothing(&key).await;
    }))
    .await;
}
