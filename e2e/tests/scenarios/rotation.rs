//! Rotation with no outage. This file holds what the healing and restore scenarios share with it.

mod edits;
mod life;
mod revocation;
mod schedules;

use e2e::prelude::*;
use jiff::Timestamp;

/// A world whose provider never polls, so that whatever happens was a watch's or a timer's doing.
pub async fn world_without_polls() -> World {
    World::builder().provider(|launch| launch.flag("--poll", "1h")).start().await
}

pub fn for_provider(fields: Value) -> Value {
    json!({"forProvider": fields})
}

pub fn rotation(fields: Value) -> Value {
    for_provider(json!({"rotation": fields}))
}

/// A new key is published once it works, and the old one is deleted once it is replaced.
pub fn no_waits() -> Value {
    rotation(json!({"settle": "0s", "overlap": "0s", "keepDisabled": "0s"}))
}

pub fn keeper(value: impl ToString) -> Value {
    for_provider(json!({"keepers": {"round": value.to_string()}}))
}

/// Edits the spec, and returns the live key's ID once the edit has reached the Secret.
pub async fn key_after(world: &World, key: &Ref, spec: Value) -> String {
    world.edit(key, spec).await;
    world.up_to_date(key).await.key_id().to_owned()
}

/// `status.atProvider.keys`, oldest first.
pub fn keys(resource: &Object) -> &[Value] {
    resource["status"]["atProvider"]["keys"].as_array().map_or(&[], Vec::as_slice)
}

pub async fn until_states(world: &World, key: &Ref, states: &[&str]) -> Object {
    let matches = |found: &Object| {
        found.current_condition("Synced").is_some()
            && keys(found).iter().map(|key| key["state"].as_str().unwrap()).eq(states.iter().copied())
    };
    world.until_object(key, &format!("its keys are {states:?}"), matches).await
}

/// Waits until another key than `old` is live and published, and checks that it logs in.
pub async fn replacement_of(world: &World, key: &Ref, old: &str) -> String {
    let replaced = |found: &Object| {
        let live = found["status"]["atProvider"]["keyId"].as_str();
        found.is("Ready") && found.is("UpToDate") && live.is_some_and(|live| live != old)
    };
    let new = world.until_object(key, &format!("{old} is replaced"), replaced).await.key_id().to_owned();
    let secret = world.secret(&key.name).await;
    assert_eq!(secret.text("keyId"), new);
    login(&secret.bytes("privateKey")).await.expect("the replacement logs in");
    new
}

/// The message of the event with this reason that names `subject`.
pub async fn event_about(world: &World, key: &Ref, kind: &str, reason: &str, subject: &str) -> String {
    let event =
        world.until_event(key, |event| event.reason == reason && event.message.contains(subject)).await;
    assert_eq!(event.kind, kind, "{event:?}");
    event.message
}

#[track_caller]
pub fn seconds(time: &Value) -> i64 {
    time.as_str().expect("a time").parse::<Timestamp>().expect("RFC 3339").as_second()
}
