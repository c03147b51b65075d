//! Provider configs: usages, users, and staying for as long as they are needed.

use e2e::prelude::*;

use super::{A_WHILE, apply_tenant_config, is_refused, through_tenant_config};

fn config_named(world: &World, name: &str) -> Value {
    merged(world.config_manifest(), json!({"metadata": {"name": name}}))
}

#[tokio::test]
async fn a_missing_config_makes_no_key_until_it_appears() {
    let world = World::builder().provider(|launch| launch.flag("--poll", "1h")).start().await;
    let late = format!("{}-late", world.name);
    let key = world.apply_key("app", json!({"providerConfigRef": {"name": late}})).await;
    is_refused(&world, &key, &format!("ClusterProviderConfig {late} does not exist")).await;
    assert!(world.google.requests().is_empty());

    world.apply(config_named(&world, &late)).await;
    world.ends_with_one_key(&key).await;
}

#[tokio::test]
async fn a_config_and_its_secret_stay_until_their_last_user_goes() {
    let world = World::start().await;
    let key = world.apply_key("app", json!({})).await;
    let uid = world.ready(&key).await["metadata"]["uid"].clone();
    world.until_object(&world.config(), "it has a user", |config| config["status"]["users"] == 1).await;
    let usage = Ref::new(NAMESPACED, "ProviderConfigUsage", &world.namespace, uid.as_str().unwrap());
    let usage = world.eventually("the usage exists", async || world.kube.find(&usage).await).await;
    assert_eq!(usage["providerConfigRef"], json!({"kind": "ClusterProviderConfig", "name": world.name}));
    assert_eq!(
        usage["resourceRef"],
        json!({"apiVersion": NAMESPACED, "kind": "ServiceAccountKey", "name": "app"})
    );
    assert_eq!(usage["metadata"]["labels"]["crossplane.io/provider-config"], world.name);
    assert_eq!(usage["metadata"]["ownerReferences"][0]["uid"], uid);

    world.kube.delete(&world.credentials).await;
    world.kube.delete(&world.config()).await;
    let terminating = world.until_condition(&world.config(), "Terminating", "True").await;
    assert_eq!(terminating.condition("Terminating").unwrap().reason, "InUse");
    world.until_event(&world.config(), |event| event.reason == "UsageAccounting").await;
    let newcomer = world.apply_key("newcomer", json!({})).await;
    is_refused(&world, &newcomer, "is being deleted").await;

    world.delete(&key).await;
    world.gone(&world.config()).await;
    world.gone(&world.credentials).await;
    assert!(world.cloud_keys().is_empty());
}

#[tokio::test]
async fn a_secret_that_a_config_no_longer_names_is_let_go() {
    let world = World::start().await;
    world.ends_with_one_key(&world.apply_key("app", json!({})).await).await;
    let is_held = |secret: &Object| !secret["metadata"]["finalizers"].is_null();
    world.until_object(&world.credentials, "it is held", is_held).await;

    let admin = world.google.admin_credentials();
    let next = world.put_secret(&world.system_namespace, "next", "credentials.json", admin).await;
    world.edit(&world.config(), json!({"credentials": {"secretRef": {"name": "next"}}})).await;
    world.until_object(&next, "it is held", is_held).await;
    assert!(!is_held(&world.get(&world.credentials).await));
}

#[tokio::test]
async fn a_config_stays_while_an_old_key_on_another_account_needs_it() {
    let world = World::start().await;
    let key = world.apply_key("app", json!({"forProvider": {"rotation": {"settle": "0s"}}})).await;
    world.ends_with_one_key(&key).await;
    let next = world.apply(config_named(&world, &format!("{}-next", world.name))).await;
    let moved = json!({"providerConfigRef": {"name": next.name}, "forProvider": {"serviceAccount": world.add_account("other")}});
    world.edit(&key, moved).await;
    world.up_to_date(&key).await;

    world.kube.delete(&world.config()).await;
    world.consistently("it stays", A_WHILE, async || world.kube.find(&world.config()).await.is_some()).await;
    world.edit(&key, json!({"forProvider": {"rotation": {"overlap": "0s", "keepDisabled": "0s"}}})).await;
    world.gone(&world.config()).await;
    assert!(world.cloud_keys().is_empty());
}

#[tokio::test]
async fn deleting_a_namespace_deletes_its_keys_with_its_own_credentials() {
    let world = World::builder().provider(|launch| launch.switch("--trust-namespaced-configs")).start().await;
    let config = apply_tenant_config(&world, "own", json!({"endpoints": world.endpoints()})).await;
    let own = world.apply_key("by-own-config", through_tenant_config("own")).await;
    let shared = world.apply_key("by-cluster-config", json!({})).await;
    world.ready(&own).await;
    world.ready(&shared).await;
    world.until_object(&config, "it has a user", |config| config["status"]["users"] == 1).await;

    // The namespace has deleted all that it can by the time that the provider is back.
    world.provider.kill();
    let namespace = Ref::new("v1", "Namespace", "", &world.namespace);
    world.kube.delete(&namespace).await;
    let is_deleted = |object: &Object| !object["metadata"]["deletionTimestamp"].is_null();
    for object in [&world.secret_ref("own"), &config, &own] {
        world.until_object(object, "it is being deleted", is_deleted).await;
    }
    world.provider.start().await;

    for object in [&own, &shared, &config, &world.secret_ref("own")] {
        world.gone(object).await;
    }
    assert!(world.cloud_keys().is_empty() && world.keyrings().await.is_empty());
}
