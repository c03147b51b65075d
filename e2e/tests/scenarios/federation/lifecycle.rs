//! The key protocol, on a target whose keys are written as one set.

use std::collections::BTreeSet;

use super::*;

fn keeper(value: impl ToString) -> Value {
    json!({"forProvider": {"keepers": {"round": value.to_string()}}})
}

fn keys_ever(world: &Federation) -> BTreeSet<String> {
    world.google.provider(PROVIDER).history.into_iter().flatten().collect()
}

#[tokio::test]
async fn a_key_is_saved_then_added_then_proven_then_published() {
    let world = Federation::start().await;
    let hour = Duration::from_secs(3600);
    world.google.configure(|google| google.lag.key_usable = hour);
    let update = world.google.inject(Fault::new(Method::PatchProvider, Effect::HoldBefore));
    let key = world.apply_federated("app", json!({})).await;
    update.arrived().await;
    assert!(world.keyring().await.text("keyring.json").contains("BEGIN PRIVATE KEY"));
    update.release();

    world.until("STS has refused the key twice", async || world.google.count(Method::Sts) >= 2).await;
    assert!(world.find_secret("app").await.is_none() && !world.get(&key).await.is("Ready"));
    world.google.settle();
    world.ends_with_one_key(&key).await;

    let pem = world.secret("app").await.text("privateKey");
    assert!(
        openssl(&["pkey", "-check", "-text_pub", "-noout"], pem.as_bytes()).await.success().contains("P-256")
    );
    let set: Value = serde_json::from_str(&world.google.provider(PROVIDER).jwks_json).unwrap();
    let fields: Vec<_> = set["keys"][0].as_object().unwrap().keys().collect();
    assert_eq!(fields, ["alg", "crv", "kid", "kty", "use", "x", "y"]);
    assert_eq!(world.google.provider(PROVIDER).issuer_fetches, 0);
}

#[tokio::test]
async fn every_algorithm_works_and_changing_it_rotates() {
    let world = Federation::start().await;
    let key = world.apply_federated("app", json!({"keyAlgorithm": null})).await;
    assert_eq!(world.ready(&key).await["status"]["atProvider"]["keyAlgorithm"], "KEY_ALG_RSA_2048");
    let mut ids = BTreeSet::from([world.ends_with_one_key(&key).await]);
    for algorithm in ["KEY_ALG_EC_P256", "KEY_ALG_RSA_3072", "KEY_ALG_RSA_4096"] {
        world.edit(&key, json!({"forProvider": {"keyAlgorithm": algorithm}})).await;
        assert!(ids.insert(world.ends_with_one_key(&key).await));
        assert_eq!(world.get(&key).await["status"]["atProvider"]["keyAlgorithm"], algorithm);
    }
}

#[tokio::test]
async fn a_supplied_key_works_as_openssl_writes_it() {
    let world = Federation::start().await;
    // SEC1, below an EC PARAMETERS block.
    let pem = openssl(&["ecparam", "-name", "prime256v1", "-genkey"], b"").await.success();
    world.put_secret(&world.namespace, "input", "key.pem", &pem).await;
    let parameters =
        json!({"keyAlgorithm": null, "privateKeySecretRef": {"name": "input", "key": "key.pem"}});
    let key = world.apply_federated("app", parameters).await;
    let first = world.ends_with_one_key(&key).await;
    let public = crate::formats::read_by_openssl;
    assert_eq!(public(&world.secret("app").await.bytes("privateKey")).await, public(pem.as_bytes()).await);

    let rsa = openssl(&["genrsa", "-traditional", "2048"], b"").await.success();
    world.put_secret(&world.namespace, "input", "key.pem", &rsa).await;
    world.until("the first key is withdrawn", async || !world.set().contains(&first)).await;
    world.ends_with_one_key(&key).await;
    assert_eq!(public(&world.secret("app").await.bytes("privateKey")).await, public(rsa.as_bytes()).await);
}

#[tokio::test]
async fn the_old_key_works_for_the_overlap_and_a_revoked_one_goes_at_once() {
    let world = Federation::start().await;
    let key = world.apply_federated("app", json!({"rotation": {"overlap": "1h"}})).await;
    let old = world.ends_with_one_key(&key).await;
    let old_secret = world.secret("app").await;
    world.edit(&key, keeper(1)).await;
    let live = world.up_to_date(&key).await.key_id().to_owned();
    assert_eq!(BTreeSet::from_iter(world.set()), BTreeSet::from([old.clone(), live.clone()]));
    world.log_in(&old_secret).await;

    world.edit(&key, json!({"forProvider": {"revokedKeyIds": [old]}})).await;
    assert_eq!(world.ends_with_one_key(&key).await, live);

    // The last key goes before its replacement exists, and still the set is never empty.
    world.edit(&key, json!({"forProvider": {"revokedKeyIds": [old, live]}})).await;
    world.until("the live key is gone", async || !world.set().contains(&live)).await;
    assert_ne!(world.ends_with_one_key(&key).await, live);
}

#[tokio::test]
async fn deleting_the_last_key_leaves_a_placeholder_that_the_next_owner_replaces() {
    let world = Federation::start().await;
    let key = world.apply_federated("app", json!({})).await;
    world.ends_with_one_key(&key).await;
    let config = world.secret("app").await.bytes("credentialConfig");

    world.kube.delete(&key).await;
    world.ends_with_nothing(&key).await;
    assert_eq!(world.set(), [PLACEHOLDER]);
    assert!(google_auth_login(&config).await.failure().contains("invalid_grant"));
    assert_eq!(world.google.provider(PROVIDER).issuer_fetches, 0);

    world.ends_with_one_key(&world.apply_federated("next", json!({})).await).await;
}

#[tokio::test]
async fn deletion_finishes_when_the_provider_is_gone() {
    let world = Federation::start().await;
    let key = world.apply_federated("app", json!({})).await;
    world.ready(&key).await;
    world.google.purge_provider(PROVIDER);
    world.kube.delete(&key).await;
    world.ends_with_nothing(&key).await;
}

#[tokio::test]
async fn a_lost_keyring_is_adopted_with_no_write_and_the_key_can_then_be_rotated() {
    let world = Federation::start().await;
    let key = world.apply_federated("app", json!({})).await;
    let id = world.ends_with_one_key(&key).await;
    let (before, keyring) = (world.secret("app").await.entries(), world.keyring().await.reference());

    world.provider.kill();
    world.kube.patch(&keyring, json!({"metadata": {"finalizers": null}})).await;
    world.delete(&keyring).await;
    world.provider.start().await;
    world.until_object(&keyring, "it lists the key", |found| found.text("keyring.json").contains(&id)).await;
    assert_eq!(world.ends_with_one_key(&key).await, id);
    assert!(world.secret("app").await.entries() == before);
    assert_eq!(world.google.writes().len(), 1);

    world.edit(&key, keeper(1)).await;
    assert_ne!(world.ends_with_one_key(&key).await, id);
}

#[tokio::test]
async fn a_set_that_was_emptied_by_hand_is_repaired() {
    let world = Federation::start().await;
    let key = world.apply_federated("app", json!({})).await;
    let id = world.ends_with_one_key(&key).await;
    world.google.set_jwks(PROVIDER, "");
    world.until("the key is back", async || world.set() == [&*id]).await;
    world.ready(&key).await;
    world.log_in(&world.secret("app").await).await;
}

#[tokio::test]
async fn a_full_set_keeps_its_keys_and_holds_the_rotation_back() {
    let world = Federation::start().await;
    let key = world.apply_federated("app", json!({"rotation": {"overlap": "1h"}})).await;
    for round in 1..=8 {
        world.up_to_date(&key).await;
        world.edit(&key, keeper(round)).await;
    }
    let full = world.set();
    assert_eq!(full.len(), 8);
    world.sync_error(&key, &full[0]).await;
    assert!(world.get(&key).await.is("Ready"));
    assert_eq!(world.set(), full);

    world.edit(&key, json!({"forProvider": {"rotation": {"overlap": "0s"}}})).await;
    assert!(!full.contains(&world.ends_with_one_key(&key).await));
    assert!(world.google.writes().iter().all(|write| write.status == Some(200)), "Google refused an update");
}

#[tokio::test]
async fn a_move_from_an_account_to_a_provider_and_then_to_another_leaves_no_key_behind() {
    let world = Federation::start().await;
    let key = world.apply_key("app", json!({"forProvider": {"rotation": {"keepDisabled": "0s"}}})).await;
    world.ready(&key).await;
    let history = world.kube.history(&key).await;
    world.edit(&key, world.spec(json!({}))).await;
    world.ends_with_one_key(&key).await;
    world.until("the account has no key", async || world.cloud_keys().is_empty()).await;

    let other = world.google.create_provider(&format!("{PROVIDER}-two"), ISSUER).name;
    world.edit(&key, json!({"forProvider": {"workloadIdentityPoolProvider": {"name": other}}})).await;
    let moved = world.up_to_date(&key).await;
    world.until("only the placeholder is left", async || world.set() == [PLACEHOLDER]).await;
    assert_eq!(world.google.provider(&other).key_ids, [moved.key_id()]);
    world.log_in(&world.secret("app").await).await;
    assert_eq!(history.transitions("Ready"), [true]);
}

/// Lets the fault meet the update that adds a first key, adds a second, withdraws the first, and deletes the last.
async fn leaks_nothing_through(effect: Effect, kill: bool) {
    let world = Federation::start().await;
    let arm = |skip| world.google.inject(Fault::new(Method::PatchProvider, effect.clone()).skip(skip));
    let suffer = async |fault: google_emulator::FaultHandle| {
        fault.arrived().await;
        if kill {
            world.provider.kill();
            fault.release();
            world.provider.start().await;
        }
    };

    let fault = arm(0);
    let key = world.apply_federated("app", json!({})).await;
    suffer(fault).await;
    let mut published = BTreeSet::from([world.ends_with_one_key(&key).await]);
    for skip in [0, 1] {
        let fault = arm(skip);
        world.edit(&key, keeper(skip)).await;
        suffer(fault).await;
        published.insert(world.ends_with_one_key(&key).await);
    }
    assert_eq!((published.len(), &keys_ever(&world)), (3, &published));

    let fault = arm(0);
    world.kube.delete(&key).await;
    suffer(fault).await;
    world.ends_with_nothing(&key).await;
    let clean = async || world.set() == [PLACEHOLDER];
    world.consistently("only the placeholder is left", CONSISTENCY_WINDOW, clean).await;
    world.assert_the_issuer_was_never_trusted();
}

#[tokio::test]
async fn a_lost_reply_leaks_no_key() {
    leaks_nothing_through(Effect::ResetAfter, false).await;
}

#[tokio::test]
async fn an_update_that_lands_late_leaks_no_key() {
    leaks_nothing_through(Effect::LandLate { status: Some(503), after: CONSISTENCY_WINDOW }, false).await;
}

#[tokio::test]
async fn a_failed_operation_leaks_no_key() {
    leaks_nothing_through(Effect::FailOperation, false).await;
}

#[tokio::test]
async fn a_kill_before_the_update_arrives_leaks_no_key() {
    leaks_nothing_through(Effect::Hang, true).await;
}

#[tokio::test]
async fn a_kill_after_the_update_is_committed_leaks_no_key() {
    leaks_nothing_through(Effect::HoldAfter, true).await;
}
