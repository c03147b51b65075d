//! Each way in which a config signs in to Google.

use std::os::unix::fs::PermissionsExt;

use e2e::host::scratch_dir;
use e2e::prelude::*;
use google_emulator::{ADMIN, federated_principal};

const CALLER: &str = "caller@ops.iam.gserviceaccount.com";
const MANAGE_KEYS: [&str; 6] = [
    "iam.serviceAccounts.get",
    "iam.serviceAccountKeys.list",
    "iam.serviceAccountKeys.get",
    "iam.serviceAccountKeys.create",
    "iam.serviceAccountKeys.disable",
    "iam.serviceAccountKeys.delete",
];

/// A world whose provider is not running yet.
async fn stopped(config: Value) -> World {
    World::builder().config(config).stopped().start().await
}

fn source(name: &str, fields: Value) -> Value {
    json!({"credentials": merged(fields, json!({"source": name}))})
}

/// Waits for the resource's key, and returns the call that uploaded it.
async fn upload_of(world: &World, key: &Ref) -> google_emulator::Request {
    world.annotate(key, "example.org/retry", "now").await;
    let id = world.ready(key).await.key_id().to_owned();
    world.google.calls(Method::Upload).into_iter().find(|call| call.key_id.as_ref() == Some(&id)).unwrap()
}

/// Makes a key, and returns who Google saw upload it.
async fn uploader(world: &World, name: &str) -> String {
    upload_of(world, &world.apply_key(name, json!({})).await).await.principal.unwrap()
}

/// Waits until the config is not Ready, for this reason.
async fn until_unusable(world: &World, words: &str) {
    let says =
        |it: &Object| it.condition("Ready").is_some_and(|c| c.status == "False" && c.message.contains(words));
    world.until_object(&world.config(), &format!("it is not Ready, and says {words:?}"), says).await;
}

/// Waits until the provider's own polling calls as this principal.
async fn until_it_calls_as(world: &World, principal: &str) {
    let latest = || world.google.calls(Method::List).pop().and_then(|call| call.principal);
    world.until(&format!("it calls as {principal}"), async || latest().as_deref() == Some(principal)).await;
}

#[tokio::test]
async fn a_changed_secret_takes_effect_without_a_restart() {
    let world = World::start().await;
    assert_eq!(uploader(&world, "first").await, ADMIN);
    world.google.grant(CALLER, "demo-project", &MANAGE_KEYS);
    world.set_credentials(world.google.credentials(CALLER)).await;
    until_it_calls_as(&world, CALLER).await;
    assert_eq!(uploader(&world, "second").await, CALLER);
    assert_eq!(world.cloud_keys().len(), 2, "new credentials rotate nothing");
}

#[tokio::test]
async fn credentials_whose_key_was_deleted_are_explained_and_can_be_replaced() {
    let world = World::start().await;
    world.google.key_ids(ADMIN).iter().for_each(|id| world.google.delete_key(ADMIN, id));
    let key = world.apply_key("app", json!({})).await;
    world.sync_error(&key, "replace the config's credentials").await;
    world.set_credentials(world.google.admin_credentials()).await;
    world.ends_with_one_key(&key).await;
}

#[tokio::test]
async fn an_access_token_works_and_can_be_renewed() {
    let world = stopped(source("AccessToken", json!({}))).await;
    world.set_credentials(world.google.access_token(ADMIN) + "\n").await;
    world.provider.start().await;
    assert_eq!(uploader(&world, "first").await, ADMIN);

    world.google.expire_tokens();
    let second = world.apply_key("second", json!({})).await;
    world.sync_error(&second, "expired").await;
    world.set_credentials(world.google.access_token(ADMIN)).await;
    world.ready(&second).await;
}

#[tokio::test]
async fn an_environment_variable_holds_a_credentials_file() {
    let world = World::builder().stopped().start().await;
    world.edit(&world.config(), source("Environment", json!({"env": {"name": "MISSPELT"}}))).await;
    world.google.grant(CALLER, "demo-project", &MANAGE_KEYS);
    world.provider.reconfigure(|launch| launch.env("GCP", world.google.credentials(CALLER)));
    world.provider.start().await;
    until_unusable(&world, "MISSPELT is not set").await;
    world.edit(&world.config(), json!({"credentials": {"env": {"name": "GCP"}}})).await;
    assert_eq!(uploader(&world, "app").await, CALLER);
}

#[tokio::test]
async fn a_mounted_file_is_read_again_when_it_changes() {
    let path = scratch_dir("mount").join("credentials.json");
    let world = World::builder().config(source("Filesystem", json!({"fs": {"path": path}}))).start().await;
    until_unusable(&world, "cannot be read").await;
    std::fs::write(&path, world.google.admin_credentials()).unwrap();
    world.ready(&world.config()).await;
    assert_eq!(uploader(&world, "app").await, ADMIN);

    world.google.grant(CALLER, "demo-project", &MANAGE_KEYS);
    std::fs::write(&path, world.google.credentials(CALLER)).unwrap();
    until_it_calls_as(&world, CALLER).await;
}

/// The lab points `GCE_METADATA_HOST` at the emulator.
#[tokio::test]
async fn the_injected_identity_comes_from_the_metadata_server() {
    let world = World::builder().config(source("InjectedIdentity", json!({}))).start().await;
    let key = world.apply_key("app", json!({})).await;
    world.sync_error(&key, "Workload Identity").await;
    world.google.attach_account(CALLER);
    world.google.grant(CALLER, "demo-project", &MANAGE_KEYS);
    assert_eq!(upload_of(&world, &key).await.principal.as_deref(), Some(CALLER));
}

#[tokio::test]
async fn broken_credentials_never_fall_back_to_the_pods_identity() {
    let world = World::builder().stopped().start().await;
    let default_file = scratch_dir("mount").join("credentials.json");
    std::fs::write(&default_file, world.google.admin_credentials()).unwrap();
    world.provider.reconfigure(|launch| launch.env("GOOGLE_APPLICATION_CREDENTIALS", default_file.display()));
    world.google.attach_account(ADMIN);
    world.set_credentials("").await;
    world.provider.start().await;
    world.sync_error(&world.apply_key("app", json!({})).await, "empty").await;
    assert!(world.google.requests().is_empty());
}

#[tokio::test]
async fn an_impersonated_account_makes_the_calls_and_the_quota_project_pays() {
    let world = stopped(json!({"impersonate": ADMIN, "quotaProject": "billed"})).await;
    world.set_credentials(world.google.credentials(CALLER)).await;
    world.google.grant(CALLER, ADMIN, &["iam.serviceAccounts.getAccessToken"]);
    world.google.configure(|google| google.policies.api_disabled_in = vec!["ops".into()]);
    world.provider.start().await;

    let upload = upload_of(&world, &world.apply_key("app", json!({})).await).await;
    assert_eq!((upload.principal.as_deref(), upload.quota_project.as_deref()), (Some(ADMIN), Some("billed")));
    assert_eq!(world.google.count(Method::GenerateAccessToken), 1);
}

/// An `external_account` file without its `credential_source`, a subject token for it, and who that signs in as.
fn external_account(world: &World) -> (Value, String, String) {
    use base64::prelude::*;
    use jsonwebtoken::{Algorithm, EncodingKey, Header};

    let (name, issuer) =
        ("projects/42/locations/global/workloadIdentityPools/ci/providers/ci", "https://ci.invalid");
    let key = rcgen::KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256).unwrap();
    let [x, y] = [1..33, 33..65].map(|range| BASE64_URL_SAFE_NO_PAD.encode(&key.public_key_raw()[range]));
    world.google.create_provider(name, issuer);
    let jwk = json!({"kty": "EC", "crv": "P-256", "kid": "ci", "x": x, "y": y});
    world.google.set_jwks(name, &json!({"keys": [jwk]}).to_string());

    let (audience, now) = (format!("//iam.googleapis.com/{name}"), jiff::Timestamp::now().as_second());
    let claims = json!({"iss": issuer, "sub": "provider", "aud": audience, "iat": now, "exp": now + 3600});
    let mut header = Header::new(Algorithm::ES256);
    header.kid = Some("ci".into());
    let token =
        jsonwebtoken::encode(&header, &claims, &EncodingKey::from_ec_der(key.serialized_der())).unwrap();
    let file = json!({
        "type": "external_account",
        "audience": audience,
        "subject_token_type": "urn:ietf:params:oauth:token-type:jwt",
        "token_url": world.google.sts_url(),
    });
    let principal = federated_principal(name, "provider");
    world.google.grant(&principal, "demo-project", &MANAGE_KEYS);
    (file, token, principal)
}

#[tokio::test]
async fn an_external_account_reads_its_token_from_a_file() {
    let world = World::builder().stopped().start().await;
    let ((file, token, principal), path) = (external_account(&world), scratch_dir("mount").join("token"));
    std::fs::write(&path, &token).unwrap();
    world.set_credentials(merged(file, json!({"credential_source": {"file": path}})).to_string()).await;
    world.provider.start().await;
    assert_eq!(uploader(&world, "app").await, principal);
    assert!(!world.provider.log().contains(&token));
}

#[tokio::test]
async fn an_external_account_runs_a_command_only_once_the_operator_allows_it() {
    const ALLOW: &str = "GOOGLE_EXTERNAL_ACCOUNT_ALLOW_EXECUTABLES";
    let world = World::builder().stopped().start().await;
    let ((file, token, principal), path) = (external_account(&world), scratch_dir("mount").join("token.sh"));
    let output =
        json!({"version": 1, "success": true, "token_type": file["subject_token_type"], "id_token": token});
    std::fs::write(&path, format!("#!/bin/sh\necho '{output}'\n")).unwrap();
    std::fs::set_permissions(&path, PermissionsExt::from_mode(0o700)).unwrap();
    let source = json!({"credential_source": {"executable": {"command": path}}});
    world.set_credentials(merged(file, source).to_string()).await;
    world.provider.start().await;
    let key = world.apply_key("app", json!({})).await;
    world.sync_error(&key, ALLOW).await;

    world.provider.reconfigure(|launch| launch.env(ALLOW, 1));
    world.provider.restart().await;
    assert_eq!(upload_of(&world, &key).await.principal, Some(principal));
}
