//! The API group for Crossplane v1, on the same reconciler.

use e2e::prelude::*;

use super::{CLUSTER_SCOPED, apply_cluster_scoped_config, apply_cluster_scoped_key};

#[tokio::test]
async fn a_cluster_scoped_key_is_made_rotated_and_deleted() {
    let world = World::start().await;
    let config = apply_cluster_scoped_config(&world, json!({})).await;
    let rotation = json!({"settle": "0s", "overlap": "0s", "keepDisabled": "0s"});
    let key = apply_cluster_scoped_key(&world, "app", json!({"forProvider": {"rotation": rotation}})).await;
    let first = world.ready(&key).await;
    login(&world.secret("app").await.bytes("privateKey")).await.unwrap();
    assert_eq!(world.secret("app").await["metadata"]["ownerReferences"][0]["uid"], first["metadata"]["uid"]);
    world.until_event(&key, |event| event.reason == "CreatedExternalResource").await;

    let usage = Ref::new(CLUSTER_SCOPED, "ProviderConfigUsage", "", first.str_at("/metadata/uid"));
    let usage = world.eventually("its usage exists", async || world.kube.find(&usage).await).await;
    assert_eq!(usage["providerConfigRef"], json!({"name": world.name}));
    world.until_object(&config, "it has a user", |config| config["status"]["users"] == 1).await;

    world.edit(&key, json!({"forProvider": {"keepers": {"round": "2"}}})).await;
    let second = world.up_to_date(&key).await;
    assert_ne!(second.key_id(), first.key_id());
    world.until("the old key is gone", async || world.cloud_keys() == [second.key_id()]).await;

    world.delete(&key).await;
    assert!(world.cloud_keys().is_empty() && world.keyrings().await.is_empty());
    assert_eq!(world.find_secret("app").await, None);
}

#[tokio::test]
async fn the_deletion_policy_orphans_unless_delete_is_named() {
    let world = World::start().await;
    apply_cluster_scoped_config(&world, json!({})).await;
    let orphaned = apply_cluster_scoped_key(&world, "orphaned", json!({"deletionPolicy": "Orphan"})).await;
    let named = json!({"deletionPolicy": "Orphan", "managementPolicies": ["Observe", "Create", "Delete"]});
    let deleted = apply_cluster_scoped_key(&world, "deleted", named).await;
    let stays = world.ready(&orphaned).await.key_id().to_owned();
    world.ready(&deleted).await;

    world.delete(&orphaned).await;
    world.delete(&deleted).await;
    assert_eq!(world.cloud_keys(), [stays]);
    login(&world.secret("orphaned").await.bytes("privateKey")).await.unwrap();
}
