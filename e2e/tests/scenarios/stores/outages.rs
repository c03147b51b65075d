//! Stores that are down, sealed or hanging.

use super::*;

#[tokio::test]
async fn a_rotation_with_one_of_three_destinations_cut_off_fails_no_login() {
    let estate = Estate::start().await;
    let key = estate.publish_to(&["edge", "vault"]).await;
    let old = estate.settled(&key).await.key_id().to_owned();
    let history = estate.kube.history(&key).await;
    let consumers = [
        Consumer::of_secret(&estate.kube, &estate.secret_ref("app"), "privateKey"),
        estate.vault_consumer(),
        Consumer::of_secret(&estate.edge, &estate.published(), "privateKey"),
    ];
    for consumer in &consumers {
        consumer.until_it_uses(&old).await;
    }

    // The line goes dead just as the new key is on it.
    let half_way = estate.edge_proxy.inject(Match::writes(), Mishap::HoldRequest);
    estate.rotate(&key).await;
    half_way.until_fired(1).await;
    let outage = estate.edge_proxy.cut_off();
    half_way.discard();

    let is_split = |key: &Object| {
        key.key_id() != old
            && holding(key, "vault").0 == "Current"
            && holding(key, "edge") == ("Unreachable", &old)
    };
    let split = estate.until_object(&key, "only edge lacks the new key", is_split).await;
    let new = split.key_id().to_owned();
    assert!(!split.is("UpToDate"));
    estate.store_error(&key, "edge", "cannot be reached").await;
    let both_work = async || estate.cloud_keys() == [old.clone(), new.clone()];
    estate.consistently("the old key outlasts several overlaps", Duration::from_secs(8), both_work).await;
    assert_eq!(estate.key_at_edge().await.as_ref(), Some(&old));

    outage.lift();
    estate.until("the old key is deleted", async || estate.cloud_keys() == [new.clone()]).await;
    assert_eq!(holding(&estate.settled(&key).await, "edge"), ("Current", new.as_str()));
    for consumer in consumers {
        consumer.until_it_uses(&new).await;
        let tally = consumer.stop();
        assert_eq!((tally.failures, tally.key_ids), (vec![], vec![old.clone(), new.clone()]));
    }
    assert_eq!(history.transitions("Ready"), [true]);
    assert_eq!(estate.vault.recoverable_versions(&estate.vault_path("metadata")).await, [2]);
}

#[tokio::test]
async fn ready_waits_for_every_destination() {
    let estate = Estate::start().await;
    let denied = estate.edge_proxy.inject(Match::writes(), Mishap::DenyAdmission);
    let key = estate.publish_to(&["edge", "vault"]).await;
    let history = estate.kube.history(&key).await;

    estate.store_error(&key, "edge", "denied the request").await;
    let id = estate.eventually("Vault has the key", async || estate.key_in_vault().await).await;
    denied.until_fired(2).await;
    assert_eq!(history.transitions("Ready"), [false]);

    denied.lift();
    assert_eq!(estate.ready(&key).await.key_id(), id);
    assert_eq!(estate.key_at_edge().await, Some(id));
}

#[tokio::test]
async fn a_store_that_hangs_holds_up_no_other_resource() {
    let estate = Estate::start().await;
    let hang = estate.vault_proxy.inject(Match::any(), Mishap::HoldRequest);
    let apply = async |number: usize| {
        let name = format!("stuck-{number}");
        let account = json!({"serviceAccount": estate.add_account(&name)});
        estate
            .apply_key(
                &name,
                json!({"forProvider": account, "publishTo": [{"store": "vault", "name": name}]}),
            )
            .await
    };
    let first = apply(0).await;
    estate.store_error(&first, "vault", "did not answer").await;

    let mut stuck = Vec::new();
    for number in 1..=20 {
        stuck.push(apply(number).await);
    }
    let healthy = estate.publish_to(&["edge"]).await;
    estate.ready(&healthy).await;
    for key in &stuck {
        estate.store_error(key, "vault", "did not answer").await;
    }

    // Counted, not timed: twenty resources got their answer while one probe at a time waited for Vault.
    let reads = estate.vault_proxy.requests(&Match::method(Verb::GET));
    assert!(
        reads.windows(2).all(|pair| pair[1].at - pair[0].at > Duration::from_secs(2)),
        "reads overlapped"
    );

    hang.discard();
    // It has been backing off for the whole test.
    estate.annotate(&first, "example.org/retry", "now").await;
    estate.settled(&first).await;
}

#[tokio::test]
async fn a_sealed_vault_is_named_and_costs_no_key() {
    let estate = Estate::start().await;
    let key = estate.publish_to(&["vault"]).await;
    let old = estate.settled(&key).await.key_id().to_owned();

    estate.vault.seal().await;
    estate.store_error(&key, "vault", "sealed").await;
    estate.rotate(&key).await;
    let rotated = estate.until_object(&key, "there is a new key", |key| key.key_id() != old).await;
    assert!(rotated.is("Ready"));
    assert_eq!(estate.secret("app").await.text("keyId"), rotated.key_id());
    estate
        .consistently("the old key stays", Duration::from_secs(5), async || {
            estate.cloud_keys().contains(&old)
        })
        .await;

    estate.vault.unseal().await;
    estate.settled(&key).await;
    assert_eq!(estate.key_in_vault().await.as_deref(), Some(rotated.key_id()));
}

#[tokio::test]
async fn deletion_withdraws_the_key_at_once_and_waits_to_clear_a_store_that_is_down() {
    let estate = Estate::start().await;
    let key = estate.publish_to(&["edge", "vault"]).await;
    estate.ready(&key).await;

    let outage = estate.edge_proxy.cut_off();
    estate.kube.delete(&key).await;
    estate.until("the key is deleted", async || estate.cloud_keys().is_empty()).await;
    estate.until("Vault is cleared", async || estate.key_in_vault().await.is_none()).await;
    estate.store_error(&key, "edge", "cannot be reached").await;

    outage.lift();
    estate.gone(&key).await;
    assert_eq!(estate.key_at_edge().await, None);
}

#[tokio::test]
async fn a_store_that_is_gone_for_good_is_forgotten_as_the_manual_says() {
    let estate = Estate::start().await;
    let key = estate.publish_to(&["here", "edge"]).await;
    let id = estate.ready(&key).await.key_id().to_owned();
    let here = estate.kube.get(&estate.published()).await;

    estate.edge_proxy.cut_off();
    estate.edit(&key, json!({"publishTo": to(&["here"])})).await;
    estate.store_error(&key, "edge", "cannot be reached").await;
    estate.set_stores(|[_, edge, _]| edge["kubernetes"] = json!({})).await;
    estate.settled(&key).await;

    assert_eq!(estate.kube.get(&estate.published()).await, here, "a Secret of the same name is untouched");
    estate.set_stores(|[_, edge, _]| edge["name"] = "no-longer-edge".into()).await;
    assert_eq!(estate.cloud_keys(), [id]);
    estate.delete(&key).await;
}
