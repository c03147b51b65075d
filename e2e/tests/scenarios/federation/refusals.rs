//! Each refusal says why, and leaves the set untouched.

use google_emulator::ProviderConfig;

use super::*;

#[tokio::test]
async fn what_cannot_work_is_refused_at_apply() {
    let world = Federation::start().await;
    let provider = |change: Value| world.spec(json!({"workloadIdentityPoolProvider": change}));
    for (spec, cause) in [
        (json!({"forProvider": {"keyAlgorithm": "KEY_ALG_EC_P256"}}), "docs/federation.md"),
        (provider(json!({"name": "team/app"})), "projects/PROJECT_NUMBER"),
        (provider(json!({"issuer": "app.team.invalid"})), "https://"),
        (provider(json!({"credentialSource": {"executable": {"command": "/bin/true"}}})), "exactly one"),
        (world.spec(json!({"privateKeyType": "TYPE_GOOGLE_CREDENTIALS_FILE"})), "credentialConfig"),
    ] {
        let refusal =
            world.try_apply(merged(world.key_manifest("app"), json!({"spec": spec}))).await.unwrap_err();
        assert!(refusal.message.contains(cause), "{cause}: {}", refusal.message);
    }
}

#[tokio::test]
async fn an_unusable_provider_is_reported_and_works_once_it_is_mended() {
    let world = Federation::start().await;
    world.google.purge_provider(PROVIDER);
    let key = world.apply_federated("app", json!({})).await;
    world.sync_error(&key, "does not exist").await;

    let sound = ProviderConfig { issuer: ISSUER.into(), ..ProviderConfig::default() };
    world.provider.kill();
    world.google.create_provider(PROVIDER, "https://other.invalid");
    world.provider.start().await;
    for (config, cause) in [
        (ProviderConfig { issuer: "https://other.invalid".into(), ..sound.clone() }, "https://other.invalid"),
        (ProviderConfig { disabled: true, ..sound.clone() }, "disabled"),
        (ProviderConfig { not_oidc: true, ..sound.clone() }, "OIDC"),
        (ProviderConfig { deleted: true, ..sound.clone() }, "deleted"),
        (ProviderConfig { allowed_audiences: vec!["other".into()], ..sound.clone() }, "audience"),
    ] {
        world.google.edit_provider(PROVIDER, |provider| *provider = config);
        world.annotate(&key, "example.org/retry", cause).await;
        world.sync_error(&key, cause).await;
    }
    assert!(world.google.writes().is_empty() && world.find_secret("app").await.is_none());

    world.google.edit_provider(PROVIDER, |provider| *provider = sound);
    world.annotate(&key, "example.org/retry", "mended").await;
    world.ends_with_one_key(&key).await;
}

#[tokio::test]
async fn a_set_that_holds_someone_elses_key_is_refused_and_that_key_stays() {
    let world = Federation::start().await;
    let theirs = world.google.add_foreign_jwk(PROVIDER);
    let key = world.apply_federated("app", json!({})).await;
    world.sync_error(&key, &theirs).await;
    world.kube.delete(&key).await;
    world.ends_with_nothing(&key).await;
    assert_eq!((world.set(), world.google.writes().len()), (vec![theirs], 0));
}

#[tokio::test]
async fn someone_elses_key_that_arrives_later_blocks_rotation_and_the_live_key_stays() {
    let world = Federation::start().await;
    let key = world.apply_federated("app", json!({})).await;
    let ours = world.ends_with_one_key(&key).await;
    let ours_alone = world.google.provider(PROVIDER).jwks_json;

    let theirs = world.google.add_foreign_jwk(PROVIDER);
    world.edit(&key, json!({"forProvider": {"keepers": {"round": "1"}}})).await;
    world.sync_error(&key, &theirs).await;
    assert!(world.get(&key).await.is("Ready"));
    assert_eq!((world.set(), world.google.writes().len()), (vec![ours.clone(), theirs], 1));

    world.google.set_jwks(PROVIDER, &ours_alone);
    world.annotate(&key, "example.org/retry", "now").await;
    assert_ne!(world.ends_with_one_key(&key).await, ours);
}

#[tokio::test]
async fn a_second_resource_on_the_same_provider_is_refused() {
    let world = Federation::start().await;
    let first = world.apply_federated("first", json!({})).await;
    let id = world.ends_with_one_key(&first).await;
    let second = world.apply_federated("second", json!({})).await;
    world.sync_error(&second, "/first").await;
    assert!(world.find_secret("second").await.is_none());

    world.delete(&second).await;
    assert_eq!((world.ends_with_one_key(&first).await, world.google.writes().len()), (id, 1));
}

#[tokio::test]
async fn of_two_resources_applied_at_once_one_gets_the_provider() {
    let world = Federation::start().await;
    world.google.configure(|google| google.lag.operation = Duration::from_millis(500));
    let (one, two) =
        tokio::join!(world.apply_federated("one", json!({})), world.apply_federated("two", json!({})));
    let winner = world.eventually("one is Ready, and the other refused", async || {
        let (one, two) = (world.get(&one).await, world.get(&two).await);
        let refused =
            |key: &Object| !key.is("Ready") && key.condition("Synced").is_some_and(|it| it.status == "False");
        [(&one, &two), (&two, &one)]
            .into_iter()
            .find(|(a, b)| a.is("Ready") && refused(b))
            .map(|(a, _)| a.reference())
    });
    let id = world.ends_with_one_key(&winner.await).await;
    world
        .consistently("the winner keeps the set", 2 * CONSISTENCY_WINDOW, async || world.set() == [&*id])
        .await;
}

#[tokio::test]
async fn a_provider_that_the_config_does_not_allow_is_refused() {
    let world = Federation::start().await;
    let other = world.google.create_provider(&PROVIDER.replace("/team/", "/other/"), ISSUER).name;
    let key = world.apply_federated("app", json!({"workloadIdentityPoolProvider": {"name": other}})).await;
    world.sync_error(&key, "workloadIdentityPoolProviders").await;
    assert!(world.google.writes().is_empty());
}

#[tokio::test]
async fn a_schedule_that_needs_more_than_eight_keys_is_refused() {
    let world = Federation::start().await;
    let key = world.apply_federated("app", json!({"rotation": {"every": "1h", "overlap": "8h"}})).await;
    assert!(world.sync_error(&key, "rotation").await.message.contains('8'));
    assert!(world.google.writes().is_empty());
}

#[tokio::test]
async fn missing_permissions_are_named_and_those_alone_are_enough() {
    let world = Federation::start().await;
    let caller = "keys@demo-project.iam.gserviceaccount.com";
    let permissions = ["iam.workloadIdentityPoolProviders.get", "iam.workloadIdentityPoolProviders.update"];
    world.set_credentials(world.google.credentials(caller)).await;
    let key = world.apply_federated("app", json!({})).await;
    let derived = |config: &Object| config["status"]["permissions"]["required"] == json!(permissions);
    world.until_object(&world.config(), "it requires the pool's permissions", derived).await;
    for permission in permissions {
        world.sync_error(&key, permission).await;
        world.google.grant(caller, "123456789012", &[permission]);
        world.annotate(&key, "example.org/retry", permission).await;
    }
    world.ends_with_one_key(&key).await;
}

#[tokio::test]
async fn a_provider_that_becomes_unfit_is_not_ready_until_it_is_mended_and_can_still_be_left() {
    let world = Federation::start().await;
    let key = world.apply_federated("app", json!({})).await;
    let id = world.ends_with_one_key(&key).await;
    let sound = world.google.provider(PROVIDER).config;
    let spoil = async |config: ProviderConfig, cause: &str| {
        world.google.edit_provider(PROVIDER, |provider| *provider = config);
        let says = |found: &Object| {
            found.condition("Ready").is_some_and(|it| it.status == "False" && it.message.contains(cause))
        };
        world.until_object(&key, "it is not Ready, and says why", says).await;
        world.sync_error(&key, cause).await;
    };
    spoil(ProviderConfig { issuer: "https://other.invalid".into(), ..sound.clone() }, "other.invalid").await;
    spoil(ProviderConfig { allowed_audiences: vec!["other".into()], ..sound.clone() }, "audiences").await;
    world.google.edit_provider(PROVIDER, |provider| *provider = sound.clone());
    assert_eq!((world.ends_with_one_key(&key).await, world.google.writes().len()), (id, 1));

    spoil(ProviderConfig { disabled: true, ..sound.clone() }, "is disabled").await;
    world.delete(&key).await;
    assert_eq!(world.set(), [PLACEHOLDER]);
}
