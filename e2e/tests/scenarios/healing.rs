//! A key that looks after itself: what others do to its Secret, its key or its account is mended or reported.

use base64::prelude::*;
use e2e::prelude::*;
use futures::future::join_all;

use crate::rotation::*;

#[tokio::test]
async fn a_deleted_or_edited_secret_is_written_again_at_once_with_the_same_key() {
    let world = world_without_polls().await;
    let key = world.apply_key("app", json!({"secretTemplate": {"labels": {"backup": "daily"}}})).await;
    let live = world.ends_with_one_key(&key).await;
    let (whole, secret) = (world.secret("app").await, world.secret_ref("app"));
    let is_whole = |found: &Object| {
        found.entries() == whole.entries()
            && ["labels", "annotations", "ownerReferences"]
                .iter()
                .all(|part| found["metadata"][part] == whole["metadata"][part])
    };
    // A working key of the same account, pasted in by hand, is no more ours than rubbish is.
    let pasted = world.google.add_google_key(&world.account);

    for damage in [
        json!({"data": {"privateKey": BASE64_STANDARD.encode("rubbish")}}),
        json!({"data": {"privateKey": BASE64_STANDARD.encode(&pasted.credentials)}}),
        json!({"data": {"keyId": null}}),
        json!({"data": null}),
        json!({"metadata": {"labels": null}}),
        json!({"metadata": {"annotations": null}}),
        json!({"metadata": {"ownerReferences": null}}),
        json!({"metadata": {"labels": null, "annotations": null, "ownerReferences": null}, "data": null}),
    ] {
        assert!(!is_whole(&world.kube.patch(&secret, damage).await));
        world.until_object(&secret, "it is whole again", is_whole).await;
    }
    world.kube.delete(&secret).await;
    world.until_object(&secret, "it is back", is_whole).await;

    // While it can't be written, the resource doesn't claim to be Ready.
    let blocked = world.proxy.inject(world.secret_writes(), Mishap::DenyAdmission);
    world.kube.delete(&secret).await;
    let ready = world.until_condition(&key, "Ready", "False").await.condition("Ready").unwrap();
    assert!(ready.message.contains("app") && ready.message.contains("does not hold"), "{ready:?}");
    blocked.lift();
    assert_eq!(world.ready(&key).await.key_id(), live);
    assert_eq!(world.cloud_keys(), [live, pasted.id]);
    assert_eq!(world.google.writes().len(), 1);
}

#[tokio::test]
async fn a_key_that_is_deleted_or_that_google_disables_is_replaced_without_settling() {
    let world = World::start().await;
    let key = world
        .apply_key("app", rotation(json!({"settle": "1h", "overlap": "0s", "keepDisabled": "0s"})))
        .await;
    let mut live = world.ends_with_one_key(&key).await;

    type Harm = fn(&google_emulator::Emulator, &str, &str);
    let harms: [(Harm, _, _); 3] = [
        (google_emulator::Emulator::delete_key, "KeyMissing", "deleted"),
        (google_emulator::Emulator::expose_key, "KeyExposed", "exposed"),
        (google_emulator::Emulator::compromise_key, "KeyExposed", "exposed"),
    ];
    for (harm, reason, cause) in harms {
        let upload = world.google.inject(Fault::new(Method::Upload, Effect::HoldBefore));
        harm(&world.google, &world.account, &live);
        upload.arrived().await;
        let ready = world.get(&key).await.condition("Ready").unwrap();
        assert_eq!((ready.status.as_str(), ready.reason.as_str()), ("False", "Unavailable"));
        assert!(ready.message.contains(&live) && ready.message.contains(cause), "{ready:?}");
        upload.release();

        event_about(&world, &key, "Warning", reason, &live).await;
        live = replacement_of(&world, &key, &live).await;
        until_states(&world, &key, &["Active"]).await;
        assert_eq!(world.cloud_keys(), [live.as_str()]);
    }
    assert_eq!([Method::Upload, Method::Enable].map(|method| world.google.count(method)), [4, 0]);
}

#[tokio::test]
async fn a_key_that_a_person_disables_is_held_and_when_disabled_overrides_either_way() {
    let world = World::start().await;
    let key = world.apply_key("app", no_waits()).await;
    let first = world.ends_with_one_key(&key).await;
    let until_held = async |id: &str| {
        let is_held = |found: &Object| {
            found.current_condition("Ready").is_some_and(|it| it.message.contains("whenDisabled"))
        };
        let held = world.until_object(&key, "its key is held", is_held).await;
        assert!(!held.is("Ready") && !held.is("UpToDate"));
        event_about(&world, &key, "Warning", "KeyHeld", id).await
    };

    world.google.disable_key(&world.account, &first);
    until_held(&first).await;
    // A schedule would undo what the person meant, too.
    world.edit(&key, rotation(json!({"every": "1s"}))).await;
    until_held(&first).await;
    let no_new_key = async || world.google.writes().len() == 1;
    world.consistently("no key is made", CONSISTENCY_WINDOW, no_new_key).await;
    world.edit(&key, rotation(json!({"every": null}))).await;
    until_held(&first).await;
    world.google.enable_key(&world.account, &first);
    assert_eq!(world.ready(&key).await.key_id(), first);
    event_about(&world, &key, "Normal", "KeyRecovered", &first).await;

    world.google.disable_key(&world.account, &first);
    until_held(&first).await;
    world.edit(&key, rotation(json!({"whenDisabled": "Replace"}))).await;
    let second = replacement_of(&world, &key, &first).await;

    key_after(&world, &key, rotation(json!({"whenDisabled": "Hold"}))).await;
    world.google.expose_key(&world.account, &second);
    let advice = until_held(&second).await;
    assert!(advice.contains("exposed") && !advice.contains("enable it"), "{advice}");
    assert_eq!([Method::Upload, Method::Enable].map(|method| world.google.count(method)), [2, 0]);

    // Someone enables it all the same. It works, and it is still public.
    world.google.enable_key(&world.account, &second);
    assert_eq!(world.ready(&key).await.key_id(), second);
    event_about(&world, &key, "Warning", "KeyExposed", "revokedKeyIds").await;
}

#[tokio::test]
async fn a_key_that_expired_while_the_provider_was_down_is_replaced() {
    let world = World::start().await;
    let key = world.apply_key("app", for_provider(json!({"lifetime": "10s"}))).await;
    world.ready(&key).await;
    world.provider.kill();
    let expired = world.secret("app").await.text("keyId");
    let is_over = |key: &google_emulator::Key| key.valid_before < jiff::Timestamp::now();
    world
        .until("its keys have expired", async || world.google.keys(&world.account).iter().all(is_over))
        .await;
    // The replacement must outlast the checks below, however busy the machine is.
    world.edit(&key, for_provider(json!({"lifetime": "1h"}))).await;
    let history = world.kube.history(&key).await;

    world.provider.start().await;
    replacement_of(&world, &key, &expired).await;
    assert!(!world.cloud_keys().contains(&expired));
    assert!(event_about(&world, &key, "Normal", "DeletingKey", &expired).await.contains("expired"));
    assert!(history.transitions("Ready").contains(&false));
}

#[tokio::test]
async fn a_recreated_account_gets_a_new_key_and_a_warning_about_its_roles() {
    join_all([false, true].map(async |is_missed| {
        let world = World::start().await;
        let key = world.apply_key("app", no_waits()).await;
        let old = world.ends_with_one_key(&key).await;

        if is_missed {
            world.google.delete_account(&world.account);
            world.until_condition(&key, "Ready", "False").await;
            world.sync_error(&key, &world.account).await;
            world.google.create_account(&world.account);
        } else {
            world.google.recreate_account(&world.account);
        }

        let new = replacement_of(&world, &key, &old).await;
        let warning = event_about(&world, &key, "Warning", "AccountRecreated", &world.account).await;
        assert!(warning.contains("roles"), "{warning}");
        let unique_id = world.google.account(&world.account).unwrap().unique_id;
        assert_eq!(world.secret("app").await.json("privateKey")["client_id"], unique_id);
        until_states(&world, &key, &["Active"]).await;
        assert_eq!(world.ends_with_one_key(&key).await, new);
    }))
    .await;
}
