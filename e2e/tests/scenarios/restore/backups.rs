//! Restores, and resources that come and go.

use e2e::prelude::*;

use super::*;
use crate::rotation::*;

#[tokio::test]
async fn a_restore_in_any_order_keeps_the_key() {
    let world = world_without_polls().await;
    // Resource, keyring and Secret. Either of the last two is enough.
    let orders = ["rks", "rsk", "krs", "ksr", "srk", "skr", "rk", "kr", "rs", "sr"];
    let mut backups = Vec::new();
    for order in orders {
        let key =
            world.apply_key(order, for_provider(json!({"serviceAccount": world.add_account(order)}))).await;
        backups.push([
            world.up_to_date(&key).await,
            keyring_of(&world, order).await,
            world.secret(order).await,
        ]);
    }
    lose(&world, &backups.iter().flatten().map(Object::reference).collect::<Vec<_>>()).await;
    world.google.clear_requests();

    for (order, [resource, keyring, secret]) in orders.into_iter().zip(&backups) {
        let key = resource.reference();
        for (step, part) in order.char_indices() {
            restore(&world, [resource, keyring, secret]["rks".find(part).unwrap()]).await;
            // The provider has its turn between any two objects.
            if order[..=step] == *"r" {
                world.sync_error(&key, "restore its").await;
            } else if order[..=step].contains('r') {
                world.ready(&key).await;
            }
        }
        assert_eq!(world.ends_with_one_key(&key).await, resource.key_id(), "{order}");
        let (restored, published) = (world.up_to_date(&key).await, world.secret(order).await);
        assert!(published.entries() == secret.entries(), "{order}");
        assert_ne!(restored["metadata"]["uid"], resource["metadata"]["uid"]);
        assert_eq!(
            published["metadata"]["ownerReferences"][0]["uid"], restored["metadata"]["uid"],
            "{order}"
        );
    }
    assert_eq!(world.google.writes().len(), 0);
}

#[tokio::test]
async fn a_keyring_older_than_the_secret_never_rolls_consumers_back() {
    let world = World::start().await;
    let key = world.apply_key("app", rotation(json!({"settle": "0s"}))).await;
    let old = world.ends_with_one_key(&key).await;
    let backup = world.keyring().await;
    let new = key_after(&world, &key, keeper(1)).await;
    let secrets = world.kube.history(&world.secret_ref("app")).await;

    world.provider.kill();
    world.delete(&backup.reference()).await;
    restore(&world, &backup).await;
    world.provider.start().await;

    event_about(&world, &key, "Normal", "AdoptedKey", &new).await;
    event_about(&world, &key, "Normal", "RestoredKeyring", "backup").await;
    assert_eq!(key_after(&world, &key, no_waits()).await, new);
    assert_eq!(world.ends_with_one_key(&key).await, new);
    event_about(&world, &key, "Normal", "DeletedExternalResource", &old).await;
    assert!(secrets.versions().iter().all(|secret| secret.text("keyId") == new));
    assert_eq!(world.google.count(Method::Upload), 2);
}

#[tokio::test]
async fn a_backup_whose_key_has_since_been_deleted_gets_a_new_key_and_never_publishes_the_dead_one() {
    let world = World::start().await;
    let key = world.apply_key("app", no_waits()).await;
    let dead = world.ends_with_one_key(&key).await;
    let backup = [world.keyring().await, world.get(&key).await];
    world.kube.delete(&key).await;
    world.ends_with_nothing(&key).await;
    let secrets = world.kube.history(&world.secret_ref("app")).await;
    let resources = world.kube.history(&key).await;

    for saved in &backup {
        restore(&world, saved).await;
    }
    let new = replacement_of(&world, &key, &dead).await;
    assert_eq!(world.ends_with_one_key(&key).await, new);
    assert!(secrets.versions().iter().all(|secret| secret.text("keyId") == new));
    assert!(resources.versions().iter().all(|found| !found.is("Ready") || found.key_id() == new));
}

#[tokio::test]
async fn ten_rounds_of_foreground_deletion_and_apply_leave_one_key_and_one_secret() {
    let world = World::start().await;
    for round in 0..10 {
        let key = world.apply_key("app", json!({})).await;
        // The deletion meets the resource at different points of its start.
        match round % 3 {
            0 => drop(world.ready(&key).await),
            1 => world.until("it has a keyring", async || !world.keyrings().await.is_empty()).await,
            _ => {}
        }
        world.kube.delete_with(&key, "Foreground").await;
        world.gone(&key).await;
    }

    let key = world.apply_key("app", json!({})).await;
    world.ends_with_one_key(&key).await;
    assert_eq!(world.kube.list("v1", "Secret", &world.namespace, "").await.len(), 1);
    assert_eq!(world.keyrings().await.len(), 1);
}
