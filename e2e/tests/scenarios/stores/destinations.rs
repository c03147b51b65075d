//! Adding, dropping and owning destinations.

use base64::prelude::*;

use super::*;

#[tokio::test]
async fn one_key_reaches_every_destination_and_deletion_clears_them_all() {
    let estate = Estate::start().await;
    let key = estate.publish_to(&["here", "edge", "vault"]).await;
    let ready = estate.ready(&key).await;

    let file = estate.secret("app").await.bytes("privateKey");
    for secret in [estate.kube.get(&estate.published()).await, estate.edge.get(&estate.published()).await] {
        assert!(secret.bytes("privateKey") == file);
        assert_eq!(secret["metadata"]["ownerReferences"], Value::Null);
    }
    let in_vault = estate.vault.read(&estate.vault_path("data")).await.unwrap();
    google_auth_login(in_vault["data"]["privateKey"].as_str().unwrap().as_bytes()).await.success();
    for store in ["here", "edge", "vault"] {
        assert_eq!(holding(&ready, store), ("Current", ready.key_id()));
    }

    estate.settled(&key).await;
    let writes = || {
        let to_secrets = Match::writes().path(&estate.scope);
        [&estate.proxy, &estate.edge_proxy, &estate.vault_proxy]
            .map(|proxy| proxy.requests(&to_secrets).len())
    };
    let reads = || estate.vault_proxy.requests(&Match::method(Verb::GET)).len();
    let (settled, polled) = (writes(), reads());
    estate.provider.restart().await;
    estate.until("Vault has been polled three more times", async || reads() >= polled + 3).await;
    assert_eq!(writes(), settled, "a restart and a poll write nothing");

    estate.delete(&key).await;
    assert_eq!(estate.kube.find(&estate.published()).await, None);
    assert_eq!(estate.key_at_edge().await, None);
    assert_eq!(estate.vault.read(&estate.vault_path("metadata")).await, None);
    assert!(estate.cloud_keys().is_empty());

    let log = estate.provider.log();
    let file: Value = serde_json::from_slice(&file).unwrap();
    let token = estate.kube.get(&Ref::secret(&estate.system_namespace, "vault")).await.text("value");
    let key_line = file["private_key"].as_str().unwrap().lines().nth(10).unwrap();
    for secret in [key_line, token.trim(), &estate.edge_cluster.admin_token] {
        assert!(!log.contains(secret), "the debug log holds a secret");
    }
}

#[tokio::test]
async fn a_destination_that_is_edited_or_deleted_gets_the_same_key_again() {
    let estate = Estate::start().await;
    let key = estate.publish_to(&["here", "edge", "vault"]).await;
    let id = Some(estate.ready(&key).await.key_id().to_owned());

    estate.kube.delete(&estate.published()).await;
    estate.edge.patch(&estate.published(), json!({"stringData": {"keyId": "edited"}})).await;
    estate.vault.write(&estate.vault_path("data"), json!({"data": {"keyId": "overwritten"}})).await;

    let is_mended = async || {
        let here = estate.kube.find(&estate.published()).await.map(|secret| secret.text("keyId"));
        here == id && estate.key_at_edge().await == id && estate.key_in_vault().await == id
    };
    estate.until("every destination has the key again", is_mended).await;
    assert_eq!(estate.cloud_keys(), id.as_slice());
}

#[tokio::test]
async fn a_dropped_destination_is_cleared_as_soon_as_it_can_be_reached() {
    let estate = Estate::start().await;
    let key = estate.publish_to(&["edge", "vault"]).await;
    let first = estate.ready(&key).await.key_id().to_owned();
    estate.edge.patch(&estate.published(), json!({"stringData": {"theirs": "kept"}})).await;

    let outage = estate.edge_proxy.cut_off();
    estate.edit(&key, json!({"publishTo": null})).await;
    estate
        .until("Vault is cleared", async || estate.vault.read(&estate.vault_path("metadata")).await.is_none())
        .await;
    estate.store_error(&key, "edge", "cannot be reached").await;

    // It no longer counts, so it doesn't keep the old key alive.
    estate.rotate(&key).await;
    estate.until("the first key is deleted", async || !estate.cloud_keys().contains(&first)).await;

    estate.provider.restart().await;
    outage.lift();
    let settled = estate.settled(&key).await;
    assert!(estate.edge.get(&estate.published()).await.entries().keys().eq(["theirs"]));
    assert_eq!(settled["status"]["destinations"].as_array().unwrap().len(), 1);
}

#[tokio::test]
async fn a_destination_that_is_added_or_reshaped_gets_the_live_key() {
    let estate = Estate::start().await;
    let key = estate.publish_to(&[]).await;
    let id = estate.ready(&key).await.key_id().to_owned();

    let template = json!({"labels": {"team": "a"}, "entries": [{"name": "key.p12", "from": "privateKey"}]});
    let vault = json!([{"store": "vault", "name": "app", "secretTemplate": template}]);
    estate
        .edit(&key, json!({"forProvider": {"privateKeyType": "TYPE_PKCS12_FILE"}, "publishTo": vault}))
        .await;
    assert_eq!(holding(&estate.settled(&key).await, "vault"), ("Current", id.as_str()));

    let secret = estate.vault.read(&estate.vault_path("data")).await.unwrap();
    assert_eq!(secret["metadata"]["custom_metadata"]["team"], "a");
    let file = BASE64_STANDARD.decode(secret["data"]["key.p12"].as_str().unwrap()).unwrap();
    openssl(&["pkcs12", "-noout", "-passin", "pass:notasecret"], &file).await.success();

    estate.edit(&key, json!({"publishTo": to(&["vault"])})).await;
    estate.settled(&key).await;
    let secret = estate.vault.read(&estate.vault_path("data")).await.unwrap();
    assert!(secret["data"]["key.p12"].is_null() && secret["metadata"]["custom_metadata"]["team"].is_null());
    assert_eq!(estate.cloud_keys(), [id]);
}

#[tokio::test]
async fn a_scope_or_store_that_is_not_allowed_is_never_contacted_and_no_key_is_made() {
    let estate = Estate::start().await;
    let key = estate.apply_key("app", json!({"publishTo": [{"store": "absent", "name": "app"}]})).await;
    estate.sync_error(&key, "absent").await;

    estate.edit(&key, json!({"publishTo": [{"store": "vault", "scope": "finance", "name": "app"}]})).await;
    estate.store_error(&key, "vault", "allow").await;
    assert!(estate.cloud_keys().is_empty());
    assert!(estate.vault_proxy.requests(&Match::any().path("finance")).is_empty());

    estate.allow_scopes(&["finance"]).await;
    estate.settled(&key).await;
    assert!(estate.vault.read("secret/data/finance/app").await.is_some());
}

#[tokio::test]
async fn a_scope_that_stops_being_allowed_gets_no_new_key_and_is_still_cleared() {
    let estate = Estate::start().await;
    let key = estate.publish_to(&["vault"]).await;
    let first = estate.ready(&key).await.key_id().to_owned();

    estate.allow_scopes(&[]).await;
    estate.store_error(&key, "vault", "allow").await;
    estate.rotate(&key).await;
    let is_kept =
        async || estate.key_in_vault().await.as_ref() == Some(&first) && estate.cloud_keys().contains(&first);
    estate.consistently("Vault has the first key, which works", Duration::from_secs(6), is_kept).await;

    estate.delete(&key).await;
    assert_eq!(estate.vault.read(&estate.vault_path("metadata")).await, None);
}

#[tokio::test]
async fn what_someone_else_keeps_in_a_store_is_left_alone() {
    let estate = Estate::start().await;
    estate.vault.write(&estate.vault_path("data"), json!({"data": {"password": "theirs"}})).await;
    let key = estate.publish_to(&["vault"]).await;
    estate.store_error(&key, "vault", "did not write").await;
    assert!(estate.cloud_keys().is_empty());

    estate.edit(&key, json!({"publishTo": to(&["edge"])})).await;
    let id = estate.settled(&key).await.key_id().to_owned();
    let rival = estate.apply_key("rival", json!({"publishTo": to(&["edge"])})).await;
    estate.store_error(&rival, "edge", &format!("{}/app", estate.namespace)).await;
    estate.delete(&rival).await;

    assert_eq!(estate.key_at_edge().await, Some(id.clone()));
    assert_eq!(estate.cloud_keys(), [id]);
    let theirs = estate.vault.read(&estate.vault_path("data")).await.unwrap();
    assert_eq!(
        (&theirs["data"], &theirs["metadata"]["version"]),
        (&json!({"password": "theirs"}), &json!(1))
    );
}

/// Crossplane's own Kubernetes store looked for a label, and so refused Secrets that had only a reference.
#[tokio::test]
async fn ownership_is_read_from_the_owner_reference() {
    let estate = Estate::start().await;
    estate.allow_scopes(&["{namespace}"]).await;
    estate.provider.kill();
    let here = json!([{"store": "here", "scope": estate.namespace, "name": "shared"}]);
    let key = estate.apply_key("app", json!({"writeConnectionSecretToRef": null, "publishTo": here})).await;
    let composite =
        estate.apply(json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "xr"}})).await;
    let give_to = async |owner: &Ref| {
        let uid = estate.get(owner).await.str_at("/metadata/uid").to_owned();
        let Ref { api_version, kind, name, .. } = owner;
        let owners =
            json!([{"apiVersion": api_version, "kind": kind, "name": name, "uid": uid, "controller": true}]);
        let metadata = json!({"name": "shared", "ownerReferences": owners});
        let data = json!({"endpoint": "db.internal"});
        estate
            .apply(json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": data}))
            .await;
    };

    give_to(&composite).await;
    estate.provider.start().await;
    estate.store_error(&key, "here", "ConfigMap xr").await;
    assert!(estate.cloud_keys().is_empty());

    give_to(&key).await;
    estate.settled(&key).await;
    let filled = estate.secret("shared").await;
    login(&filled.bytes("privateKey")).await.unwrap();
    assert_eq!(filled.text("endpoint"), "db.internal");
}

#[tokio::test]
async fn a_renamed_store_keeps_its_secret_and_two_ways_to_one_place_are_reported() {
    let estate = Estate::start().await;
    let key = estate.publish_to(&["edge"]).await;
    estate.ready(&key).await;
    let uid = async || estate.edge.get(&estate.published()).await.str_at("/metadata/uid").to_owned();
    let before = uid().await;

    estate.set_stores(|[here, edge, _]| *here = merged(edge.clone(), json!({"name": "renamed"}))).await;
    estate.edit(&key, json!({"publishTo": to(&["edge", "renamed"])})).await;
    estate.store_error(&key, "renamed", "same place").await;

    estate.edit(&key, json!({"publishTo": to(&["renamed"])})).await;
    let settled = estate.settled(&key).await;
    assert_eq!(holding(&settled, "renamed"), ("Current", settled.key_id()));
    assert_eq!(uid().await, before);
}

#[tokio::test]
async fn a_key_that_lives_only_in_vault_is_adopted_when_its_keyring_is_lost() {
    let estate = Estate::start().await;
    let key = estate
        .apply_key("app", json!({"writeConnectionSecretToRef": null, "publishTo": to(&["vault"])}))
        .await;
    let id = estate.settled(&key).await.key_id().to_owned();
    let before = estate.vault.read(&estate.vault_path("data")).await.unwrap();

    estate.provider.kill();
    let keyring = estate.keyring().await.reference();
    estate.kube.patch(&keyring, json!({"metadata": {"finalizers": null}})).await;
    estate.delete(&keyring).await;
    estate.provider.start().await;
    estate.until("there is a keyring again", async || !estate.keyrings().await.is_empty()).await;

    assert_eq!(estate.settled(&key).await.key_id(), id);
    assert_eq!(estate.cloud_keys(), [id]);
    let after = estate.vault.read(&estate.vault_path("data")).await.unwrap();
    assert!(after["data"]["privateKey"] == before["data"]["privateKey"]);
}

#[tokio::test]
async fn orphaning_leaves_the_key_in_every_store() {
    let estate = Estate::start().await;
    let key = estate.publish_to(&["edge", "vault"]).await;
    let id = Some(estate.ready(&key).await.key_id().to_owned());
    estate.edit(&key, json!({"managementPolicies": ["Observe", "Create", "Update"]})).await;

    // It is also the way out while a store is down.
    estate.edge_proxy.cut_off();
    estate.delete(&key).await;
    assert_eq!((estate.key_at_edge().await, estate.key_in_vault().await), (id.clone(), id.clone()));
    assert_eq!(estate.cloud_keys(), id.as_slice());
}

#[tokio::test]
async fn a_secret_in_another_namespace_comes_back_without_waiting_for_a_poll() {
    let world = World::builder().provider(|launch| launch.flag("--poll", "1h")).start().await;
    let estate = Estate::on(world).await;
    let key = estate.publish_to(&["here"]).await;
    let id = estate.settled(&key).await.key_id().to_owned();

    // Twice, so that no pass left over from the first key can be what mends it.
    for _ in 0..2 {
        estate.kube.delete(&estate.published()).await;
        estate.until_object(&estate.published(), "it is back", |secret| secret.text("keyId") == id).await;
    }
}
