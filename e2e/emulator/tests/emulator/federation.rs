use google_emulator::contract::now;
use google_emulator::{Effect, Fault, Method, ProviderConfig, federated_principal};

use crate::*;

impl Cloud {
    async fn patch(&self, keys: &[Value]) -> Response {
        self.client.patch_keys(PROVIDER, "oidc.jwksJson", keys).await.unwrap()
    }

    async fn exchange_with(&self, key: &Signer, kid: &str, changes: Value) -> Response {
        let claims = json!({"iss": ISSUER, "sub": "app", "aud": format!("//iam.googleapis.com/{PROVIDER}")});
        self.client.exchange(PROVIDER, &key.jwt(kid, merged(claims, changes))).await.unwrap()
    }

    async fn exchange(&self, key: &Signer, kid: &str) -> Response {
        self.exchange_with(key, kid, json!({})).await
    }

    /// Uploads a new key as the only one.
    async fn only_key(&self, kid: &str) -> Signer {
        let key = Signer::p256();
        assert!(self.patch(&[key.jwk(kid)]).await.is_ok());
        key
    }
}

#[tokio::test]
async fn sts_checks_each_claim() {
    let cloud = Cloud::new().await;
    let key = cloud.only_key("k").await;
    let cases = [
        (json!({"aud": [format!("https://iam.googleapis.com/{PROVIDER}")]}), "200"),
        (json!({"aud": "other"}), "audience"),
        (json!({"iss": "https://other.example"}), "issuer"),
        (json!({"sub": null}), "subject"),
        (json!({"exp": now() - 1}), "stale"),
        (json!({"iat": now() - 25 * 3600}), "stale"),
        (json!({"iat": now() + 3600}), "future"),
    ];
    for (claims, expected) in cases {
        let answer = cloud.exchange_with(&key, "k", claims.clone()).await.to_string();
        assert!(answer.contains(expected), "{claims} was answered {answer}");
    }
    assert_eq!(cloud.exchange(&key, "other").await.status, 400);
    cloud.google.edit_provider(PROVIDER, |p| p.allowed_audiences.push("other".into()));
    assert_eq!(cloud.exchange(&key, "k").await.status, 400);
    assert_eq!(cloud.exchange_with(&key, "k", json!({"aud": "other"})).await.status, 200);
    cloud.google.configure(|s| s.quota.exchanges = 0);
    assert_eq!(cloud.exchange(&key, "k").await.status, 429);
}

#[tokio::test]
async fn a_federated_token_holds_what_its_subject_was_granted() {
    let cloud = Cloud::new().await;
    let key = cloud.only_key("k").await;
    let federated = cloud.bearing(cloud.exchange(&key, "k").await.text("/access_token"));
    assert_eq!(federated.get(NAME).await.status, 403);
    cloud.google.grant(&federated_principal(PROVIDER, "app"), APP, &["iam.serviceAccounts.get"]);
    assert_eq!(federated.get(NAME).await.status, 200);
}

#[tokio::test]
async fn an_empty_set_hands_trust_to_the_issuer_which_is_only_recorded() {
    let cloud = Cloud::new().await;
    let key = cloud.only_key("k").await;
    cloud.exchange(&Signer::p256(), "k").await;
    assert_eq!(cloud.google.provider(PROVIDER).issuer_fetches, 0);
    cloud.patch(&[]).await;
    assert_eq!(cloud.exchange(&key, "k").await.status, 400);
    let provider = cloud.google.provider(PROVIDER);
    assert_eq!((provider.issuer_fetches, provider.history), (1, vec![vec!["k".to_owned()], vec![]]));
}

#[tokio::test]
async fn bad_keys_and_masks_leave_the_set_alone() {
    let cloud = Cloud::new().await;
    let (kid, good) = (cloud.google.add_foreign_jwk(PROVIDER), Signer::p256().jwk("k"));
    let off_curve = json!({"y": good["x"]});
    for change in
        [json!({"d": "AA"}), json!({"kty": "oct"}), json!({"alg": "RS256"}), json!({"use": "enc"}), off_curve]
    {
        assert_eq!(cloud.patch(&[merged(good.clone(), change)]).await.status, 400);
    }
    assert_eq!(cloud.patch(&[good.clone(), good.clone()]).await.status, 400);
    assert_eq!(cloud.client.patch_keys(PROVIDER, "", &[good]).await.unwrap().status, 400);
    assert_eq!(cloud.google.provider(PROVIDER).key_ids, [kid]);
}

#[tokio::test]
async fn unfit_providers_refuse_exchanges() {
    type Edit = fn(&mut ProviderConfig);
    let cases: [(Edit, _, _, _); 3] = [
        (|p| p.disabled = true, ("/disabled", json!(true)), "invalid_target", 200),
        (|p| p.deleted = true, ("/state", json!("DELETED")), "invalid_target", 400),
        (|p| p.not_oidc = true, ("/aws/accountId", json!("123456789012")), "invalid_request", 400),
    ];
    for (edit, (field, value), error, patch_status) in cases {
        let cloud = Cloud::new().await;
        let key = cloud.only_key("k").await;
        cloud.google.edit_provider(PROVIDER, edit);
        assert_eq!(cloud.get(PROVIDER).await.body.pointer(field), Some(&value));
        assert_eq!(cloud.exchange(&key, "k").await.text("/error"), error);
        assert_eq!(cloud.patch(&[]).await.status, patch_status);
        cloud.google.purge_provider(PROVIDER);
        assert_eq!(cloud.get(PROVIDER).await.status, 404);
    }
}

#[tokio::test]
async fn an_update_has_no_effect_until_its_operation_is_done_and_none_if_it_fails() {
    let cloud = Cloud::with(|s| s.lag.operation = LONG).await;
    let good = cloud.patch(&[Signer::p256().jwk("good")]).await;
    cloud.google.inject(Fault::new(Method::PatchProvider, Effect::FailOperation).on(PROVIDER));
    let bad = cloud.patch(&[Signer::p256().jwk("bad")]).await;
    assert_eq!(cloud.get(good.text("/name")).await.body.get("done"), None);
    assert_eq!(cloud.get(PROVIDER).await.text("/oidc/jwksJson"), "");
    cloud.google.settle();
    assert_eq!(cloud.get(good.text("/name")).await.text("/response/name"), PROVIDER);
    assert_eq!(cloud.get(bad.text("/name")).await.body["error"]["code"], 13);
    assert_eq!(cloud.google.provider(PROVIDER).key_ids, ["good"]);
}

#[tokio::test]
async fn sts_and_reads_lag_behind_an_update() {
    let cloud = Cloud::new().await;
    let old = cloud.only_key("old").await;
    cloud.google.configure(|s| [s.lag.key_usable, s.lag.key_deleted, s.lag.backward_reads] = [LONG; 3]);
    let new = cloud.only_key("new").await;
    let shows_new = async || cloud.get(PROVIDER).await.text("/oidc/jwksJson").contains("\"new\"");
    let exchanges =
        async || [cloud.exchange(&old, "old").await.status, cloud.exchange(&new, "new").await.status];
    assert_eq!([shows_new().await, shows_new().await, shows_new().await], [true, false, true]);
    assert_eq!(exchanges().await, [200, 400]);
    cloud.google.settle();
    assert_eq!([shows_new().await, shows_new().await], [true, true]);
    assert_eq!(exchanges().await, [400, 200]);
}

#[tokio::test]
async fn iam_takes_a_projects_id_and_answers_with_its_number() {
    let cloud = Cloud::with(|s| s.quota.pool_writes = 0).await;
    let by_id = PROVIDER.replace("123", "shop");
    let created = cloud.google.create_provider(&by_id, ISSUER);
    assert_ne!(created.name, by_id);
    assert_eq!(cloud.get(&by_id).await.text("/name"), created.name);
    assert_eq!(cloud.client.exchange(&by_id, "jwt").await.unwrap().text("/error"), "invalid_target");
    assert_eq!(cloud.patch(&[]).await.status, 429);
}
