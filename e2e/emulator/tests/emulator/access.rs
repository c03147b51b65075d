use google_emulator::{Method, project_number};

use crate::*;

const GET: &str = "iam.serviceAccounts.get";
const LIST: &str = "iam.serviceAccountKeys.list";

#[tokio::test]
async fn each_method_needs_its_own_permission_and_no_other() {
    let cloud = Cloud::new().await;
    let (caller, key) = (cloud.called_by(CALLER), format!("{NAME}/keys/{}", cloud.add_key().await));
    let operation = cloud.client.patch_keys(PROVIDER, "oidc.jwksJson", &[]).await.unwrap();
    let upload =
        json!({"publicKeyData": base64::Engine::encode(&base64::prelude::BASE64_STANDARD, certificate())});
    let impersonate = format!("projects/-/serviceAccounts/{APP}:generateAccessToken");
    let calls = [
        ("GET", NAME.into(), Value::Null, GET),
        ("GET", format!("{NAME}/keys"), Value::Null, LIST),
        ("GET", key.clone(), Value::Null, "iam.serviceAccountKeys.get"),
        ("POST", format!("{NAME}/keys:upload"), upload, "iam.serviceAccountKeys.create"),
        ("POST", format!("{NAME}/keys"), json!({}), "iam.serviceAccountKeys.create"),
        ("POST", format!("{key}:disable"), json!({}), "iam.serviceAccountKeys.disable"),
        ("POST", format!("{key}:enable"), json!({}), "iam.serviceAccountKeys.enable"),
        ("DELETE", key, Value::Null, "iam.serviceAccountKeys.delete"),
        ("POST", impersonate, json!({"scope": ["email"]}), "iam.serviceAccounts.getAccessToken"),
        ("GET", PROVIDER.into(), Value::Null, "iam.workloadIdentityPoolProviders.get"),
        ("GET", operation.text("/name").into(), Value::Null, "iam.workloadIdentityPoolProviders.get"),
        (
            "PATCH",
            format!("{PROVIDER}?updateMask=oidc.jwksJson"),
            json!({}),
            "iam.workloadIdentityPoolProviders.update",
        ),
    ];
    for (verb, path, body, permission) in calls {
        let project = if path.starts_with(POOL) { "123" } else { "shop" };
        let denied = caller.client.call(verb, &path, body.clone()).await.unwrap();
        assert_eq!((denied.status, denied.text("/error/details/0/metadata/permission")), (403, permission));
        cloud.google.grant(CALLER, project, &[permission]);
        assert_eq!(caller.client.call(verb, &path, body).await.unwrap().status, 200, "{verb} {path}");
        cloud.google.revoke(CALLER, project, &[permission]);
    }
}

#[tokio::test]
async fn only_a_grant_on_the_project_reveals_that_an_account_is_gone() {
    let cloud = Cloud::new().await;
    let caller = cloud.called_by(CALLER);
    cloud.google.grant(CALLER, APP, &[GET]);
    assert_eq!(caller.get(NAME).await.status, 200);
    cloud.google.delete_account(APP);
    assert_eq!(caller.get(NAME).await.status, 403);
    cloud.google.create_account(APP);
    assert_eq!(caller.get(NAME).await.status, 403, "a new account inherits no grant");
    cloud.google.delete_account(APP);
    cloud.google.grant(CALLER, "shop", &[GET]);
    assert_eq!(caller.get(NAME).await.status, 404);
}

#[tokio::test]
async fn testing_permissions_sees_grants_from_above_but_not_from_below() {
    let cloud = Cloud::new().await;
    let caller = cloud.called_by(CALLER);
    assert_eq!(caller.test_permissions(NAME, &[GET, LIST]).await.body, json!({}));
    cloud.google.grant(CALLER, &project_number("shop"), &[GET]);
    cloud.google.grant(CALLER, APP, &[LIST]);
    assert_eq!(caller.test_permissions(NAME, &[GET, LIST]).await.body, json!({"permissions": [GET, LIST]}));
    assert_eq!(
        caller.test_permissions("projects/shop", &[GET, LIST]).await.body,
        json!({"permissions": [GET]})
    );

    let [read, update] =
        ["iam.googleapis.com/workloadIdentityPoolProviders.get", "iam.workloadIdentityPoolProviders.update"];
    cloud.google.grant(CALLER, POOL, &[read]);
    assert_eq!(caller.test_permissions(POOL, &[read, update]).await.body, json!({"permissions": [read]}));
    assert_eq!(caller.get(PROVIDER).await.status, 200);
}

#[tokio::test]
async fn testing_permissions_fails_whole_on_bad_input() {
    let cloud = Cloud::new().await;
    for permissions in [&["iam.serviceAccountKeys.*"][..], &[GET, "serviceusage.services.use"], &[GET; 101]] {
        assert_eq!(cloud.test_permissions(NAME, permissions).await.status, 400);
    }
    assert_eq!(
        cloud.test_permissions(&format!("projects/-/serviceAccounts/{CALLER}"), &[GET]).await.status,
        404
    );
    cloud.google.configure(|s| s.doubts.testing_needs_list = true);
    assert_eq!(cloud.called_by(CALLER).test_permissions(NAME, &[GET]).await.status, 403);
}

#[tokio::test]
async fn impersonation_gives_the_targets_token_and_needs_the_wildcard_project() {
    let cloud = Cloud::new().await;
    let body = json!({"scope": ["https://www.googleapis.com/auth/cloud-platform"]});
    let path = format!("projects/-/serviceAccounts/{APP}:generateAccessToken");
    let issued = cloud.post(&path, body.clone()).await;
    assert_eq!(cloud.google.token_principal(issued.text("/accessToken")).unwrap(), APP);
    assert_eq!(cloud.post(&format!("{NAME}:generateAccessToken"), body.clone()).await.status, 400);
    assert_eq!(cloud.post(&path, merged(body.clone(), json!({"lifetime": "7200s"}))).await.status, 400);

    cloud.google.create_account(CALLER);
    let delegated = merged(body, json!({"delegates": [format!("projects/-/serviceAccounts/{CALLER}")]}));
    assert_eq!(cloud.post(&path, delegated.clone()).await.status, 403);
    cloud.google.grant(CALLER, APP, &["iam.serviceAccounts.getAccessToken"]);
    assert_eq!(cloud.post(&path, delegated).await.status, 200);
}

#[tokio::test]
async fn quotas_are_kept_per_kind_of_call_and_per_quota_project() {
    let mut cloud = Cloud::with(|s| {
        (s.quota.reads, s.quota.writes, s.quota.pool_reads, s.quota.window) = (1, 1, 1, LONG)
    })
    .await;
    for expected in [200, 429] {
        let answers = [cloud.get(NAME).await, cloud.upload(&certificate()).await, cloud.get(PROVIDER).await];
        assert_eq!(answers.map(|answer| answer.status), [expected; 3]);
    }
    cloud.client.quota_project = Some("other".into());
    assert_eq!([cloud.get(NAME).await.status, cloud.get(NAME).await.status], [200, 429]);
    assert_eq!(cloud.google.calls(Method::GetAccount).pop().unwrap().quota_project.unwrap(), "other");
    cloud.google.configure(|s| s.quota.window = Duration::ZERO);
    assert_eq!(cloud.get(NAME).await.status, 200);
}

#[tokio::test]
async fn a_disabled_api_is_a_matter_of_the_callers_quota_project() {
    let cloud = Cloud::with(|s| s.policies.api_disabled_in.push("ops".into())).await;
    let mut caller = cloud.called_by(CALLER);
    cloud.google.grant(CALLER, "shop", &[GET]);
    let refused = caller.get(NAME).await;
    assert_eq!(refused.text("/error/details/0/reason"), "SERVICE_DISABLED");
    assert!(refused.text("/error/message").contains(&project_number("ops")));

    caller.client.quota_project = Some("shop".into());
    assert_eq!(caller.get(NAME).await.text("/error/details/0/reason"), "USER_PROJECT_DENIED");
    cloud.google.grant(CALLER, "shop", &["serviceusage.services.use"]);
    assert_eq!(caller.get(NAME).await.status, 200);
    cloud.google.configure(|s| s.policies.api_disabled = true);
    assert_eq!(caller.get(NAME).await.status, 403);
}
