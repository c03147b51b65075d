//! A certificate's life, and the application's other credentials beside it.

use e2e::examples::Example;
use entra_emulator::self_signed_pem;

use super::*;

#[tokio::test]
async fn the_example_under_entra_becomes_ready() {
    let world = World::builder().whole_cluster().start().await;
    let tenant = Tenant::of_examples(&world).await;
    world.ready(&Example::read("entra/key.yaml").apply(&world).await[0]).await;
    assert_eq!(tenant.log_in_with(&world.secret("mailer-key").await), Ok(()));
}

#[tokio::test]
async fn a_key_is_made_rotated_revoked_and_deleted_and_client_secrets_are_never_touched() {
    let lab = Lab::start().await;
    let (world, tenant) = (&lab.world, &lab.tenant);
    let client_secret = tenant.add_secret(&lab.app);
    tenant
        .configure(|entra| (entra.doubts.refuse_year_9999, entra.doubts.require_client_auth) = (true, true));
    let key = lab.apply_for("app", &format!("  {} ", lab.app.to_uppercase()), json!({})).await;
    let first = lab.ends_with(&key, &[]).await;

    let (secret, certificate) = (world.secret("app").await, tenant.certificates(&lab.app).remove(0));
    let names = ["clientId", "keyId", "privateKey", "publicKey", "tenantId", "thumbprint"];
    assert_eq!(Vec::from_iter(secret.entries().into_keys()), names);
    let facts = ["clientId", "keyId", "tenantId", "thumbprint"].map(|name| secret.text(name));
    assert_eq!(facts, [lab.app.clone(), first.clone(), tenant.tenant_id(), certificate.thumbprint]);
    assert_eq!(certificate.end.duration_since(certificate.start).as_hours(), 365 * 24);
    lab.assert_signs_in().await;
    assert_eq!(world.ready(&tenant.config).await["status"]["mode"], "Mint");

    lab.rotate(&key, 1).await;
    let second = lab.ends_with(&key, &[]).await;
    assert_eq!(tenant.log_in_with(&secret), Err(700027));
    let writes = Vec::from_iter(
        tenant.requests().into_iter().filter(|it| it.method == Method::Patch).map(|it| it.time),
    );
    assert!(
        writes.len() == 3
            && writes
                .windows(2)
                .all(|pair| pair[1].duration_since(pair[0]).unsigned_abs() >= CONSISTENCY_WINDOW * 2),
        "{writes:?}"
    );

    let revoked_at = Instant::now();
    world.edit(&key, json!({"forProvider": {"revokedKeyIds": [second.to_uppercase()]}})).await;
    world.until("the key is gone", async || !lab.key_ids().contains(&second)).await;
    assert!(
        revoked_at.elapsed() < CONSISTENCY_WINDOW * 2 - Duration::from_millis(500),
        "it waited for the last write"
    );
    assert!(![first, second].contains(&lab.ends_with(&key, &[]).await));
    lab.assert_signs_in().await;

    world.delete(&key).await;
    assert!(lab.key_ids().is_empty() && world.keyrings().await.is_empty());
    assert!(tenant.secrets(&lab.app).iter().map(|it| &it.value).eq([&client_secret]));
    assert!(!tenant.requests().iter().any(|request| request.patches_passwords()));
    assert_eq!(tenant.count(Method::GetKeys), 0, "reads with certificates have a quota of their own");
}

#[tokio::test]
async fn others_certificates_are_refused_by_default_and_kept_as_they_are_on_request() {
    let lab = Lab::start().await;
    let (world, tenant) = (&lab.world, &lab.tenant);
    let their_file = self_signed_pem();
    let theirs = tenant.add_certificate(&lab.app, &their_file);
    let key = lab.apply(json!({})).await;
    world.sync_error(&key, "otherCertificates to Keep").await;
    assert_eq!(tenant.count(Method::Patch), 0);

    world.edit(&key, keep()).await;
    lab.ends_with(&key, &[&theirs]).await;
    lab.rotate(&key, 1).await;
    let live = lab.ends_with(&key, &[&theirs]).await;
    assert_eq!(tenant.count(Method::GetKeys), 1, "it is read once");

    // A revocation goes on under Refuse, even while nothing says which key a new entry has.
    world.edit(&key, json!({"forProvider": {"entraApplication": {"otherCertificates": "Refuse"}}})).await;
    world.sync_error(&key, &theirs).await;
    let unreadable = tenant.inject(Fault::new(Method::GetKeys, Effect::StatusBefore(429)).always());
    let newer = tenant.add_certificate(&lab.app, &self_signed_pem());
    world.edit(&key, json!({"forProvider": {"revokedKeyIds": [live]}})).await;
    world.until("only theirs are left", async || lab.key_ids() == [theirs.clone(), newer.clone()]).await;
    unreadable.clear();
    world.edit(&key, keep()).await;
    lab.ends_with(&key, &[&theirs, &newer]).await;
    world.delete(&key).await;
    assert_eq!((lab.key_ids(), tenant.log_in(&lab.app, &their_file)), (vec![theirs, newer], Ok(())));
}

#[tokio::test]
async fn a_certificate_that_another_write_lost_is_put_back_and_a_lost_keyring_is_adopted() {
    let lab = Lab::start().await;
    let (world, tenant) = (&lab.world, &lab.tenant);
    let key = lab.apply(json!({})).await;
    let (id, published) = (lab.ends_with(&key, &[]).await, world.secret("app").await);
    tenant.remove_certificate(&lab.app, &id);
    world.until("it is back", async || lab.key_ids() == [id.clone()]).await;
    lab.ends_with(&key, &[]).await;

    world.provider.kill();
    world.kube.delete(&world.keyring().await.reference()).await;
    tenant.clear_requests();
    world.provider.start().await;
    world.until_event(&key, |event| event.reason == "AdoptedKey").await;
    assert_eq!(lab.ends_with(&key, &[]).await, id);
    assert_eq!(
        (world.secret("app").await.entries() == published.entries(), tenant.count(Method::Patch)),
        (true, 0)
    );
    let by_thumbprint = |ids: Value| json!({"forProvider": {"revokedKeyIds": ids}});
    world.edit(&key, by_thumbprint(json!([published.text("thumbprint")]))).await;
    let refused = world.sync_error(&key, "and not the thumbprint").await;
    assert!(refused.message.contains(&id) && !world.get(&key).await.is("UpToDate"));
    world.edit(&key, by_thumbprint(Value::Null)).await;
    // This renders the key again, with the certificate that the adoption found.
    world.edit(&key, json!({"forProvider": {"publicKeyType": "TYPE_JWK"}})).await;
    lab.ends_with(&key, &[]).await;
    lab.assert_signs_in().await;
}

#[tokio::test]
async fn a_deleted_application_warns_of_its_keys_and_a_restored_one_gets_no_revoked_key_back() {
    let lab = Lab::start().await;
    let (world, tenant) = (&lab.world, &lab.tenant);
    let key = lab.apply(json!({})).await;
    let id = lab.ends_with(&key, &[]).await;
    let expiry = world.get(&key).await.str_at("/status/atProvider/validBeforeTime").to_owned();
    tenant.delete_application(&lab.app);
    let warning = world.until_event(&key, |event| event.reason == "KeyMayReturn").await.message;
    assert!(["30 days", &id, &expiry].iter().all(|part| warning.contains(part)), "{warning}");
    world.until_condition(&key, "Ready", "False").await;

    world.edit(&key, json!({"forProvider": {"revokedKeyIds": [id]}})).await;
    world
        .until_object(&key, "the key is in history", |it| {
            it["status"]["atProvider"]["history"][0]["keyId"] == *id
        })
        .await;
    tenant.restore_application(&lab.app);
    world.annotate(&key, "crossplane.io/reconcile-requested-at", "now").await;
    assert_ne!(lab.ends_with(&key, &[]).await, id);
}

#[tokio::test]
async fn a_resource_moves_from_google_to_an_application_that_it_refers_to() {
    let lab = Lab::start().await;
    let (world, api_version) = (&lab.world, "applications.azuread.m.upbound.io/v1beta1");
    let key = world.apply_key("app", json!({"forProvider": {"rotation": {"keepDisabled": "0s"}}})).await;
    world.ends_with_one_key(&key).await;
    world.serve_stand_in(api_version, "Application", true).await;
    crate::contract::references::grant_the_role(world).await;
    let status = json!({"atProvider": {"clientId": lab.app}});
    let metadata = json!({"name": "app", "labels": {"team": "a"}});
    world
        .apply(
            json!({"apiVersion": api_version, "kind": "Application", "metadata": metadata, "status": status}),
        )
        .await;

    let by_name = json!({"entraApplication": {"clientId": null, "clientIdRef": {"name": "app"}}});
    let mut spec = merged(lab.tenant.spec(&lab.app), json!({"forProvider": by_name}));
    spec["forProvider"]["serviceAccount"] = Value::Null;
    world.edit(&key, spec).await;
    let id = lab.ends_with(&key, &[]).await;
    world.until("Google's key is gone", async || world.cloud_keys().is_empty()).await;
    assert!(!world.secret("app").await.entries().contains_key("clientEmail"));
    let by_labels = json!({"clientIdRef": null, "clientIdSelector": {"matchLabels": {"team": "a"}}});
    world.edit(&key, json!({"forProvider": {"entraApplication": by_labels}})).await;
    assert_eq!(lab.ends_with(&key, &[]).await, id);
    lab.assert_signs_in().await;
}

#[tokio::test]
async fn a_supplied_key_gets_a_certificate_and_a_short_lifetime_is_renewed() {
    let lab = Lab::start().await;
    let (world, tenant) = (&lab.world, &lab.tenant);
    world.put_secret(&world.namespace, "mine", "key.pem", self_signed_pem()).await;
    let supplied = json!({"forProvider": {"privateKeySecretRef": {"name": "mine", "key": "key.pem"}}});
    lab.ends_with(&lab.apply(supplied).await, &[]).await;
    lab.assert_signs_in().await;

    let short =
        lab.apply_for("short", &tenant.add_owned("short"), json!({"forProvider": {"lifetime": "30s"}})).await;
    let first = lab.ends_with(&short, &[]).await;
    world.until_object(&short, "it is renewed", |it| it.is("Ready") && it.key_id() != first).await;
}
