use base64::prelude::*;
use google_emulator::{Constraint, Duplicate, KeyId, project_number};

use crate::*;

#[tokio::test]
async fn every_spelling_of_an_account_gives_its_canonical_name() {
    let cloud = Cloud::new().await;
    let unique_id = cloud.google.account(APP).unwrap().unique_id;
    for project in ["shop", "-", &project_number("shop")] {
        for account in [APP, &APP.to_uppercase(), &APP.replace('@', "%40"), &unique_id] {
            assert_eq!(
                cloud.get(&format!("projects/{project}/serviceAccounts/{account}")).await.text("/name"),
                NAME
            );
        }
    }
    assert!(cloud.google.requests().iter().all(|request| request.target.as_deref() == Some(APP)));
    assert_eq!(cloud.get(&format!("projects/other/serviceAccounts/{APP}")).await.status, 404);
}

#[tokio::test]
async fn a_list_holds_the_system_key_unless_it_is_filtered() {
    let cloud = Cloud::new().await;
    cloud.google.add_foreign_key(APP);
    for (query, count) in [("", 2), ("keyTypes=USER_MANAGED", 1), ("keyTypes=SYSTEM_MANAGED", 1)] {
        assert_eq!(
            cloud.get(&format!("{NAME}/keys?{query}")).await.body["keys"].as_array().unwrap().len(),
            count
        );
    }
    assert_eq!(
        cloud.get(&format!("{NAME}/keys?keyTypes=USER_MANAGED&keyTypes=USER_MANAGED")).await.status,
        400
    );
}

#[tokio::test]
async fn malformed_uploads_are_refused() {
    let cloud = Cloud::new().await;
    let data = |text: &str| json!({"publicKeyData": BASE64_STANDARD.encode(text)});
    let unencoded = json!({"publicKeyData": certificate()});
    for body in [json!({}), json!({"label": "x"}), unencoded, data("text"), data(&certificate().repeat(2))] {
        assert_eq!(
            cloud.post(&format!("{NAME}/keys:upload"), body).await.text("/error/status"),
            "INVALID_ARGUMENT"
        );
    }
    assert_eq!(cloud.google.keys(APP), []);
    assert!(cloud.upload(certificate().trim_end()).await.is_ok());
}

#[tokio::test]
async fn keys_that_google_makes_are_distinct_and_log_in() {
    let cloud = Cloud::new().await;
    let created = cloud.post(&format!("{NAME}/keys"), json!({})).await;
    assert_eq!(created.text("/validBeforeTime"), "9999-12-31T23:59:59Z");
    let served = String::from_utf8(BASE64_STANDARD.decode(created.text("/privateKeyData")).unwrap()).unwrap();
    for file in [served, cloud.google.add_google_key(APP).credentials] {
        let (key, id) = key_in(&file);
        assert!(cloud.client.log_in(APP, &key, &id).await.unwrap().is_ok());
        assert_eq!(cloud.google.requests().pop().unwrap().key_id, Some(id));
    }
    cloud.google.add_foreign_key(APP);
    cloud.google.add_foreign_key(APP);
    let distinct: std::collections::HashSet<_> =
        cloud.google.keys(APP).into_iter().map(|k| k.public_key_der).collect();
    assert_eq!(distinct.len(), 4);
}

#[tokio::test]
async fn an_accepted_duplicate_is_a_second_key_only_if_ids_are_random() {
    for (key_id, copies) in [(KeyId::DerHash, 1), (KeyId::PemHash, 1), (KeyId::Random, 2)] {
        let cloud =
            Cloud::with(|s| (s.doubts.key_id, s.doubts.duplicate) = (key_id, Duplicate::Accepted)).await;
        let pem = certificate();
        assert!(cloud.upload(&pem).await.is_ok() && cloud.upload(&pem).await.is_ok());
        assert_eq!(cloud.list().await.len(), copies);
    }
}

#[tokio::test]
async fn the_duplicate_check_can_span_accounts_or_miss_a_lagging_key() {
    let cloud = Cloud::with(|s| (s.doubts.key_id, s.lag.key_visible) = (KeyId::Random, LONG)).await;
    let (ours, theirs) = (certificate(), certificate());
    cloud.google.add_certificate(&cloud.google.create_account(CALLER).email, &theirs);
    assert_eq!([cloud.upload(&ours).await.status, cloud.upload(&ours).await.status], [200, 400]);
    cloud
        .google
        .configure(|s| (s.doubts.duplicate_check_lags, s.doubts.duplicate_across_accounts) = (true, true));
    assert_eq!([cloud.upload(&ours).await.status, cloud.upload(&theirs).await.status], [200, 400]);
}

#[tokio::test]
async fn each_ban_names_its_constraint_and_leaves_the_other_method_alone() {
    let cloud = Cloud::with(|s| s.policies.ban_upload = Some(Constraint::Legacy)).await;
    let create = async || cloud.post(&format!("{NAME}/keys"), json!({})).await;
    let violation = "/error/details/0/violations/0/type";
    assert_eq!(
        cloud.upload(&certificate()).await.text(violation),
        "constraints/iam.disableServiceAccountKeyUpload"
    );
    assert!(create().await.is_ok());

    cloud.google.configure(|s| s.policies.ban_upload = Some(Constraint::Managed));
    let managed = cloud.upload(&certificate()).await;
    assert_eq!(managed.text("/error/details/0/reason"), "CUSTOM_ORG_POLICY_VIOLATION");
    let constraint = managed.text("/error/details/0/metadata/customConstraints");
    assert_eq!(constraint, "constraints/iam.managed.disableServiceAccountKeyUpload");

    cloud
        .google
        .configure(|s| (s.policies.ban_upload, s.policies.ban_creation) = (None, Some(Constraint::Legacy)));
    assert_eq!(create().await.text(violation), "constraints/iam.disableServiceAccountKeyCreation");
    cloud.add_key().await;
}

#[tokio::test]
async fn the_expiry_policy_counts_backdating_and_shortens_googles_keys() {
    let cloud = Cloud::with(|s| s.policies.expiry_hours = Some(1)).await;
    let long = cloud.upload(&Signer::rsa(0).certificate_between(-120, 3600)).await;
    assert_eq!(
        long.text("/error/details/0/violations/0/type"),
        "constraints/iam.serviceAccountKeyExpiryHours"
    );
    assert!(cloud.upload(&Signer::rsa(0).certificate_between(-120, 3480)).await.is_ok());
    let made = cloud.google.key(APP, &cloud.post(&format!("{NAME}/keys"), json!({})).await.id()).unwrap();
    assert_eq!(made.valid_before.duration_since(made.valid_after).as_secs(), 3600);
}

#[tokio::test]
async fn an_exposed_key_is_disabled_and_stays_marked() {
    let cloud = Cloud::new().await;
    let id = cloud.add_key().await;
    cloud.google.expose_key(APP, &id);
    assert_eq!(cloud.key(&id).await.text("/disableReason"), "SERVICE_ACCOUNT_KEY_DISABLE_REASON_EXPOSED");
    assert!(!cloud.log_in(&id).await.is_ok());
    cloud.google.enable_key(APP, &id);
    let key = cloud.key(&id).await;
    assert_eq!(key.body.get("disabled"), None);
    assert_eq!(key.text("/extendedStatus/0/key"), "SERVICE_ACCOUNT_KEY_EXTENDED_STATUS_KEY_EXPOSED");
}

#[tokio::test]
async fn public_certificates_need_no_token_and_leave_out_disabled_keys() {
    let cloud = Cloud::new().await;
    let id = cloud.add_key().await;
    let http = reqwest::Client::builder().no_proxy().build().unwrap();
    let url = format!("{}/robot/v1/metadata/x509/{APP}", cloud.google.url());
    let published = async || http.get(&url).send().await.unwrap().json::<Value>().await.unwrap()[&id].clone();
    assert_eq!(published().await, cloud.google.keys(APP)[0].certificate_pem);
    cloud.google.disable_key(APP, &id);
    assert!(published().await.is_null());
    cloud.google.configure(|s| s.doubts.publish_disabled_keys = true);
    assert!(published().await.is_string());
}

#[tokio::test]
async fn a_recreated_account_has_a_new_id_and_no_keys() {
    let cloud = Cloud::new().await;
    let (old, id) = (cloud.google.account(APP).unwrap(), cloud.add_key().await);
    assert_ne!(cloud.google.recreate_account(APP).unique_id, old.unique_id);
    assert!(cloud.list().await.is_empty() && !cloud.log_in(&id).await.is_ok());
    assert!(cloud.google.key_history(APP)[0].deleted.is_some());
    assert_eq!(cloud.get(&format!("projects/shop/serviceAccounts/{}", old.unique_id)).await.status, 404);

    let id = cloud.add_key().await;
    cloud.google.configure(|s| s.doubts.keys_survive_recreation = true);
    cloud.google.recreate_account(APP);
    assert_eq!(cloud.list().await, [id]);
}
