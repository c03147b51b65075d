//! `privateKeySecretRef`, with keys that OpenSSL made.

use base64::prelude::*;
use e2e::prelude::*;

use crate::formats::read_by_openssl;

async fn generate(algorithm: &str, option: &str) -> String {
    openssl(&["genpkey", "-algorithm", algorithm, "-pkeyopt", option], b"").await.success()
}

async fn rsa(bits: u32) -> String {
    generate("RSA", &format!("rsa_keygen_bits:{bits}")).await
}

async fn convert(key: &str, options: &[&str]) -> String {
    openssl(&[&["pkey"], options].concat(), key.as_bytes()).await.success()
}

async fn supply(world: &World, secret: &str, content: impl AsRef<[u8]>) {
    world.put_secret(&world.namespace, secret, "key.pem", content).await;
}

fn from_secret(name: &str) -> Value {
    json!({"forProvider": {
        "privateKeySecretRef": {"name": name, "key": "key.pem"},
        "rotation": {"settle": "0s", "overlap": "0s", "keepDisabled": "0s"},
    }})
}

/// Waits until the account's only key is the public half of `pem`, and is published. Returns its ID.
async fn ends_with(world: &World, key: &Ref, pem: &str) -> String {
    let public = read_by_openssl(pem.as_bytes()).await;
    let is_alone =
        async || world.google.keys(&world.account).iter().map(|it| &it.public_key_der).eq([&public]);
    world.until("the supplied key is the account's only one", is_alone).await;
    world.ends_with_one_key(key).await
}

#[tokio::test]
async fn a_key_works_however_it_was_pasted() {
    let world = World::start().await;
    let pem = rsa(2048).await;
    let public = read_by_openssl(pem.as_bytes()).await;
    let request = ["req", "-x509", "-config", "/dev/null", "-key", "/dev/stdin", "-subj", "/CN=mine"];
    let certificate = openssl(&request, pem.as_bytes()).await.success();
    let texts = [
        convert(&pem, &["-traditional"]).await,
        convert(&pem, &["-text"]).await,
        format!("\u{FEFF}{}", pem.replace('\n', "\r\n")),
        format!("    {}", pem.replace('\n', "\n    ")),
        format!("Here is the key for billing:\n\n{pem}"),
        format!("{certificate}{pem}"),
        pem.trim_end().to_owned(),
        pem.replace('\n', "\\n"),
    ];
    let powershell = format!("\u{FEFF}{pem}").encode_utf16().flat_map(u16::to_le_bytes).collect();

    let mut applied = Vec::new();
    for (index, pasted) in texts.map(String::into_bytes).into_iter().chain([powershell]).enumerate() {
        let name = format!("pasted-{index}");
        let account = world.add_account(&name);
        supply(&world, &format!("{name}-input"), pasted).await;
        let spec = merged(
            from_secret(&format!("{name}-input")),
            json!({"forProvider": {"serviceAccount": account}}),
        );
        applied.push((world.apply_key(&name, spec).await, account));
    }
    for (key, account) in applied {
        world.ends_with_one_key(&key).await;
        assert_eq!(world.google.keys(&account)[0].public_key_der, public, "{key}");
        assert!(world.secret(&key.name).await.json("privateKey")["private_key"] == pem, "{key}");
    }
}

#[tokio::test]
async fn a_bad_key_is_reported_by_its_cause_and_the_live_key_stays() {
    let world = World::start().await;
    let pem = rsa(2048).await;
    supply(&world, "input", &pem).await;
    let key = world.apply_key("app", from_secret("input")).await;
    let id = ends_with(&world, &key, &pem).await;
    let (published, history) = (world.secret("app").await, world.kube.history(&key).await);

    let p384 = generate("EC", "ec_paramgen_curve:P-384").await;
    let encrypt = ["-aes128", "-passout", "pass:sesame"];
    // No cause follows itself, so that no wait is ended by the message before.
    let bad = [
        (convert(&pem, &encrypt).await, "encrypted"),
        (convert(&pem, &["-pubout"]).await, "only a public key"),
        (convert(&pem, &[&encrypt[..], &["-traditional"]].concat()).await, "encrypted"),
        (convert(&p384, &["-traditional"]).await, "P-384"),
        (rsa(1024).await, "too weak"),
        (p384, "P-384"),
        (rsa(2560).await, "not a supported size"),
        (generate("EC", "ec_paramgen_curve:P-256").await, "workloadIdentityPoolProvider"),
        (format!("{pem}{}", rsa(2048).await), "2 different private keys"),
        (pem[..900].to_owned(), "cut short"),
        (BASE64_STANDARD.encode(&pem), "base64"),
        (String::new(), "empty"),
    ];
    for (content, cause) in &bad {
        supply(&world, "input", content).await;
        assert!(world.sync_error(&key, cause).await.message.contains("privateKeySecretRef"));
    }
    world.delete(&world.secret_ref("input")).await;
    world.sync_error(&key, "does not exist").await;

    supply(&world, "input", pem.replace('\n', "\r\n")).await;
    assert_eq!(ends_with(&world, &key, &pem).await, id);
    assert_eq!(world.secret("app").await.version(), published.version());
    assert_eq!((history.transitions("Ready"), world.google.writes().len()), (vec![true], 1));

    let public = format!("{:?} {:?} {}", history.versions(), world.events(&key).await, world.provider.log());
    let mut lines =
        bad.iter().flat_map(|(content, _)| content.lines().skip(9)).filter(|line| line.len() == 64);
    assert!(!lines.any(|line| public.contains(line)), "a supplied key was quoted");
}

#[tokio::test]
async fn a_new_key_in_the_secret_rotates_with_no_edit_of_the_resource() {
    let world = World::start().await;
    let (first, second) = (rsa(2048).await, rsa(3072).await);
    supply(&world, "input", &first).await;
    let key = world.apply_key("app", from_secret("input")).await;
    let old = ends_with(&world, &key, &first).await;
    let history = world.kube.history(&key).await;

    supply(&world, "input", &second).await;
    assert_ne!(ends_with(&world, &key, &second).await, old);
    assert_eq!(world.get(&key).await["status"]["atProvider"]["keyAlgorithm"], "KEY_ALG_RSA_3072");
    assert_eq!(history.transitions("Ready"), [true]);

    // Putting the withdrawn key back does not bring it back.
    supply(&world, "input", &first).await;
    world.until_condition(&key, "UpToDate", "False").await;
    let uploads = async || world.google.count(Method::Upload) == 2;
    world.consistently("nothing more is uploaded", Duration::from_secs(3), uploads).await;
    assert_eq!(history.transitions("Ready"), [true]);
}

#[tokio::test]
async fn a_revoked_key_is_never_staged_again() {
    let world = World::start().await;
    let leaked = rsa(2048).await;
    supply(&world, "input", &leaked).await;
    let key = world.apply_key("app", from_secret("input")).await;
    let id = ends_with(&world, &key, &leaked).await;

    world.edit(&key, json!({"forProvider": {"revokedKeyIds": [id]}})).await;
    world.until_condition(&key, "Ready", "False").await;
    world.until("the key is deleted", async || world.cloud_keys().is_empty()).await;

    // Not after a restart, nor with the revocation lifted, nor in another encoding.
    world.provider.restart().await;
    world.edit(&key, json!({"forProvider": {"revokedKeyIds": null}})).await;
    supply(&world, "input", convert(&leaked, &["-traditional"]).await).await;
    world.sync_error(&key, "privateKeySecretRef").await;
    let stays_out = async || world.google.count(Method::Upload) == 1 && !world.get(&key).await.is("Ready");
    world.consistently("it waits for a new key", 2 * CONSISTENCY_WINDOW, stays_out).await;

    let fresh = rsa(2048).await;
    supply(&world, "input", &fresh).await;
    ends_with(&world, &key, &fresh).await;
}

#[tokio::test]
async fn a_key_of_another_algorithm_than_the_spec_names_is_refused() {
    let world = World::start().await;
    supply(&world, "input", rsa(2048).await).await;
    let spec = merged(from_secret("input"), json!({"forProvider": {"keyAlgorithm": "KEY_ALG_RSA_4096"}}));
    world.sync_error(&world.apply_key("app", spec).await, "keyAlgorithm").await;
    assert!(world.google.writes().is_empty());
}

#[tokio::test]
async fn fields_that_would_need_a_generated_key_are_refused_at_apply() {
    let world = World::builder().stopped().start().await;
    for field in
        [json!({"keepers": {"a": "b"}}), json!({"lifetime": "90d"}), json!({"rotation": {"every": "30d"}})]
    {
        let spec = merged(from_secret("input"), json!({"forProvider": field}));
        let refusal =
            world.try_apply(merged(world.key_manifest("app"), json!({"spec": spec}))).await.unwrap_err();
        assert!(refusal.message.contains("privateKeySecretRef excludes"), "{}", refusal.message);
    }
}
