//! Input as people really write it works. Input that can't work is refused with the cause and the mend.

use base64::prelude::*;
use e2e::prelude::*;
use futures::future::join_all;

#[tokio::test]
async fn every_spelling_of_an_account_works() {
    let world = World::start().await;
    let spellings = [
        "{email}",
        "  {EMAIL}\n",
        "{id}",
        " {id} ",
        "projects/demo-project/serviceAccounts/{email}",
        "projects/demo-project/serviceAccounts/{id}",
        "projects/-/serviceAccounts/{email}",
        "projects/-/serviceAccounts/{id}",
        "PROJECTS/DEMO-PROJECT/SERVICEACCOUNTS/{EMAIL}",
    ];
    join_all(spellings.iter().enumerate().map(async |(number, spelling)| {
        let name = format!("app-{number}");
        let email = world.add_account(&name);
        let id = world.google.account(&email).unwrap().unique_id;
        let spelt = spelling
            .replace("{email}", &email)
            .replace("{EMAIL}", &email.to_uppercase())
            .replace("{id}", &id);
        let key = world.apply_key(&name, json!({"forProvider": {"serviceAccount": spelt}})).await;

        world.ends_with_one_key(&key).await;
        let secret = world.secret(&name).await;
        assert_eq!((secret.text("clientEmail"), secret.text("projectId")), (email, "demo-project".into()));
    }))
    .await;
}

#[tokio::test]
async fn kubectl_apply_refuses_what_cannot_work_and_names_the_field_and_the_mend() {
    let world = World::builder().stopped().start().await;
    let account = |text: &str| json!({"forProvider": {"serviceAccount": text}});
    let names_the_account = ["spec.forProvider.serviceAccount", "give its email"];
    for (spec, expected) in [
        (account("billing"), names_the_account),
        (account(""), names_the_account),
        (account("alice@example.org"), names_the_account),
        (account(&format!("serviceAccount:{}", world.account)), names_the_account),
        (account(&format!("{}/keys/1", world.account)), names_the_account),
        (
            json!({"forProvider": {"serviceAccount": null}}),
            ["spec.forProvider", "exactly one of serviceAccount"],
        ),
        (
            json!({"forProvider": {"keyAlgorithm": "KEY_ALG_RSA_1024"}}),
            ["spec.forProvider.keyAlgorithm", "KEY_ALG_RSA_2048"],
        ),
        (json!({"writeConnectionSecretToRef": null}), ["would be lost", "set writeConnectionSecretToRef"]),
        (
            json!({"writeConnectionSecretToRef": {"name": "Billing Key"}}),
            ["spec.writeConnectionSecretToRef.name", "lower-case"],
        ),
        (json!({"forProvider": {"serviceAcount": "x"}}), ["unknown field", "spec.forProvider.serviceAcount"]),
    ] {
        let manifest = world.localise(merged(world.key_manifest("app"), json!({"spec": spec}))).await;
        let refusal =
            world.cluster.kubectl(&["apply", "-f", "-"], manifest.to_string().as_bytes()).await.failure();
        assert!(expected.iter().all(|part| refusal.contains(part)), "{spec}: {refusal}");
    }
}

#[tokio::test]
async fn a_cluster_wide_config_is_refused_without_allow_or_with_plain_http() {
    let world = World::builder().stopped().start().await;
    for (spec, expected) in [
        (json!({"allow": null}), "allow is required"),
        (json!({"endpoints": {"iam": "http://iam.example.org"}}), "must start with https://"),
    ] {
        let refusal =
            world.try_apply(merged(world.config_manifest(), json!({"spec": spec}))).await.unwrap_err();
        assert!(refusal.message.contains(expected), "{refusal:?}");
    }
}

#[tokio::test]
async fn a_credentials_file_works_as_people_save_it() {
    let savings: [fn(&str) -> Vec<u8>; 4] = [
        |file| format!("\u{feff}{file}").into(),
        |file| file.replace('\n', "\r\n").into(),
        |file| format!("\n\n  {}\n\n\n", file.replace(",\n", ",\n\n")).into(),
        // What `>` writes in Windows PowerShell.
        |file| format!("\u{feff}{file}").encode_utf16().flat_map(u16::to_le_bytes).collect(),
    ];
    join_all(savings.map(async |save| {
        let world = World::builder().stopped().start().await;
        let file: Value = serde_json::from_str(&world.google.admin_credentials()).unwrap();
        world.set_credentials(save(&format!("{file:#}"))).await;
        world.provider.start().await;
        world.ends_with_one_key(&world.apply_key("app", json!({})).await).await;
    }))
    .await;
}

#[tokio::test]
async fn a_broken_credentials_file_is_explained_and_not_quoted() {
    type Damage = fn(&str) -> String;
    let cases: [(Damage, &str); 5] = [
        (|file| BASE64_STANDARD.encode(file), "base64"),
        (|file| file[..file.len() / 2].to_owned(), "truncated"),
        (|_| String::new(), "empty"),
        (|file| yaml(file)["private_key"].as_str().unwrap().to_owned(), "PEM"),
        (
            |_| {
                json!({"installed": {"client_id": "0123456789.apps", "client_secret": "an-oauth-client-secret"}}).to_string()
            },
            "OAuth client",
        ),
    ];
    join_all(cases.map(async |(damage, cause)| {
        let world = World::builder().stopped().start().await;
        let good = world.google.admin_credentials();
        let broken = damage(&good);
        world.set_credentials(&broken).await;
        world.provider.start().await;
        let key = world.apply_key("app", json!({})).await;

        let message = world.sync_error(&key, cause).await.message;
        assert!(message.contains(&world.credentials.name), "the Secret is not named: {message}");
        let event = world.until_event(&key, |event| event.reason == "CannotConnectToProvider").await;
        let said = [message, event.message, world.provider.log()].concat();
        let quoted =
            broken.as_bytes().chunks_exact(20).map(String::from_utf8_lossy).find(|it| said.contains(&**it));
        assert_eq!(quoted, None, "{cause}");
        assert!(world.google.writes().is_empty());

        world.set_credentials(good).await;
        world.ends_with_one_key(&key).await;
    }))
    .await;
}

#[tokio::test]
async fn a_secret_that_someone_else_owns_is_left_untouched_and_no_key_is_made() {
    let world = World::start().await;
    let owner = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "owner"}});
    let owner = world.get(&world.apply(owner).await).await;
    let controller = json!({
        "apiVersion": "v1", "kind": "ConfigMap", "name": "owner", "uid": owner["metadata"]["uid"], "controller": true,
    });
    world.put_secret(&world.namespace, "a-persons", "password", "hunter2").await;
    let controlled = json!({
        "apiVersion": "v1",
        "kind": "Secret",
        "type": "connection.crossplane.io/v1alpha1",
        "metadata": {"name": "a-controllers", "ownerReferences": [controller]},
        "stringData": {"password": "hunter2"},
    });
    world.apply(controlled).await;
    let first_key = world.ends_with_one_key(&world.apply_key("another-keys", json!({})).await).await;

    for name in ["a-persons", "a-controllers", "another-keys"] {
        let before = world.secret(name).await;
        let key = world
            .apply_key(&format!("wants-{name}"), json!({"writeConnectionSecretToRef": {"name": name}}))
            .await;
        world.sync_error(&key, name).await;
        world.until_event(&key, |event| event.kind == "Warning").await;
        world.delete(&key).await;
        assert!(world.secret(name).await == before, "{name} changed");
    }
    assert_eq!(world.cloud_keys(), [first_key]);
    assert_eq!(world.google.writes().len(), 1);
}

/// An older or newer CRD can leave objects behind that this build's types can't read.
#[tokio::test]
async fn a_malformed_object_does_not_stall_the_others() {
    let world = World::builder().whole_cluster().stopped().start().await;
    for plural in ["serviceaccountkeys", "clusterproviderconfigs"] {
        let name = format!("{plural}.sakey.m.crossplane.io");
        let crd = Ref::new("apiextensions.k8s.io/v1", "CustomResourceDefinition", "", &name);
        let mut versions = world.get(&crd).await["spec"]["versions"].clone();
        versions[0]["schema"]["openAPIV3Schema"] =
            json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true});
        world.kube.patch(&crd, json!({"spec": {"versions": versions}})).await;
    }
    let malformed = async |manifest: Value, name: &str, spec: Value| {
        let manifest = merged(manifest, json!({"metadata": {"name": name}, "spec": spec}));
        world.eventually("the schema is lax", async || world.try_apply(manifest.clone()).await.ok()).await
    };

    let listed =
        malformed(world.key_manifest("a"), "a-listed", json!({"forProvider": ["not", "a", "map"]})).await;
    malformed(world.config_manifest(), "a-config", json!({"credentials": 7})).await;
    world.provider.start().await;
    let watched =
        malformed(world.key_manifest("b"), "b-watched", json!({"forProvider": {"keepers": 7}})).await;

    world.ends_with_one_key(&world.apply_key("healthy", json!({})).await).await;
    for broken in [listed, watched] {
        world.until_condition(&broken, "Synced", "False").await;
    }
}

#[tokio::test]
async fn a_destinations_type_cannot_be_edited() {
    let world = World::builder().stopped().start().await;
    let to = |name: &str, kind: Value| json!({"spec": {"publishTo": [{"store": "s", "name": name, "secretTemplate": {"type": kind}}]}});
    let key = world.apply(merged(world.key_manifest("app"), to("one", json!("Opaque")))).await;

    let refusal = world.kube.try_patch(&key, to("one", Value::Null)).await.unwrap_err();
    assert!(refusal.message.contains("publishTo[].secretTemplate.type is immutable"), "{}", refusal.message);
    world.kube.patch(&key, to("another", Value::Null)).await;
}
