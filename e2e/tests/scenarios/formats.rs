//! Every format is checked by a reader that we didn't write: OpenSSL, Python's `cryptography` or `google-auth`.

use base64::prelude::*;
use e2e::prelude::*;

/// Prints the SubjectPublicKeyInfo, in base64, of the key in a file of the given kind.
const CRYPTOGRAPHY: &str = r#"
import base64, json, sys
from cryptography import x509
from cryptography.hazmat.primitives import serialization as s
from cryptography.hazmat.primitives.asymmetric import rsa
from cryptography.hazmat.primitives.serialization import pkcs12
kind, data = sys.argv[1], sys.stdin.buffer.read()
if kind == "pkcs8":
    key = s.load_pem_private_key(data, None).public_key()
elif kind == "pkcs12":
    file = pkcs12.load_pkcs12(data, bytes.fromhex(sys.argv[2]))
    key = file.key.public_key()
    assert file.cert.certificate.public_key() == key
elif kind == "x509":
    certificate = x509.load_pem_x509_certificate(data)
    certificate.verify_directly_issued_by(certificate)
    key = certificate.public_key()
elif kind == "spki":
    key = s.load_pem_public_key(data)
elif kind == "jwk":
    e, n = (int.from_bytes(base64.urlsafe_b64decode(json.loads(data)[name] + "==")) for name in "en")
    key = rsa.RSAPublicNumbers(e, n).public_key()
print(base64.b64encode(key.public_bytes(s.Encoding.DER, s.PublicFormat.SubjectPublicKeyInfo)).decode())
"#;

async fn read_by_cryptography(kind: &str, file: &[u8], password: &str) -> Vec<u8> {
    let password: String = password.bytes().map(|byte| format!("{byte:02x}")).collect();
    let printed = python(&["-c", CRYPTOGRAPHY, kind, &password], file).await.success();
    BASE64_STANDARD.decode(printed.trim()).unwrap()
}

/// The SubjectPublicKeyInfo of a private key in PEM, which OpenSSL must find sound.
pub async fn read_by_openssl(private_key: &[u8]) -> Vec<u8> {
    openssl(&["pkey", "-check", "-noout"], private_key).await.success();
    let pem = openssl(&["pkey", "-pubout"], private_key).await.success();
    BASE64_STANDARD.decode(pem.lines().filter(|line| !line.starts_with('-')).collect::<String>()).unwrap()
}

async fn open_pkcs12(file: &[u8], password: &str) -> e2e::host::Output {
    openssl(&["pkcs12", "-noenc", "-passin", &format!("pass:{password}")], file).await
}

/// The public key of the account's only key.
fn uploaded(world: &World) -> Vec<u8> {
    let mut keys = world.google.key_history(&world.account);
    assert_eq!(keys.len(), 1, "the number of keys ever made");
    keys.remove(0).public_key_der
}

fn names(secret: &Object) -> Vec<String> {
    secret.entries().into_keys().collect()
}

async fn republish(world: &World, key: &Ref, spec: Value) -> Object {
    world.edit(key, spec).await;
    world.up_to_date(key).await;
    world.secret(&key.name).await
}

#[tokio::test]
async fn the_credentials_file_has_the_fields_of_googles_own() {
    let world = World::start().await;
    let id = world.ready(&world.apply_key("app", json!({})).await).await.key_id().to_owned();
    let ours = world.secret("app").await.json("privateKey");

    let googles = world.google.add_google_key(&world.account).credentials;
    // The emulator's file sends every URL to the emulator. Ours changes only `token_uri`.
    let own_fields = json!({
        "private_key_id": id,
        "private_key": ours["private_key"],
        "auth_uri": "https://accounts.google.com/o/oauth2/auth",
        "auth_provider_x509_cert_url": "https://www.googleapis.com/oauth2/v1/certs",
        "client_x509_cert_url": format!("https://www.googleapis.com/robot/v1/metadata/x509/{}", world.account.replace('@', "%40")),
    });
    assert!(ours == merged(serde_json::from_str(&googles).unwrap(), own_fields), "the files differ");
}

#[tokio::test]
async fn every_rsa_size_logs_in_with_googles_library() {
    let world = World::start().await;
    for bits in [2048, 3072, 4096] {
        let (name, algorithm) = (format!("rsa-{bits}"), format!("KEY_ALG_RSA_{bits}"));
        let key = world.apply_key(&name, json!({"forProvider": {"keyAlgorithm": algorithm}})).await;
        let ready = world.ready(&key).await;
        assert_eq!(ready["status"]["atProvider"]["keyAlgorithm"], algorithm);

        let secret = world.secret(&name).await;
        let in_cloud = world.google.key(&world.account, ready.key_id()).unwrap();
        let pem = secret.json("privateKey")["private_key"].as_str().unwrap().to_owned();
        assert_eq!((in_cloud.bits, in_cloud.public_key_der), (bits, read_by_openssl(pem.as_bytes()).await));
        let token = google_auth_login(&secret.bytes("privateKey")).await.success();
        assert_eq!(world.google.token_principal(token.trim()).as_ref(), Some(&world.account));
    }
}

#[tokio::test]
async fn every_private_key_type_republishes_the_same_key() {
    let world = World::start().await;
    let key = world.apply_key("app", json!({})).await;
    world.ready(&key).await;
    let (original, history) = (world.secret("app").await, world.kube.history(&key).await);
    let with = async |format: &str| {
        republish(&world, &key, json!({"forProvider": {"privateKeyType": format}})).await
    };

    let pem = with("TYPE_PKCS8_PEM_FILE").await;
    assert_eq!(pem.text("privateKeyType"), "TYPE_PKCS8_PEM_FILE");
    assert!(pem.text("privateKey").starts_with("-----BEGIN PRIVATE KEY-----\n"));
    assert_eq!(read_by_openssl(&pem.bytes("privateKey")).await, uploaded(&world));
    assert_eq!(read_by_cryptography("pkcs8", &pem.bytes("privateKey"), "").await, uploaded(&world));

    let file = with("TYPE_PKCS12_FILE").await.bytes("privateKey");
    let opened = open_pkcs12(&file, "notasecret").await.success();
    assert!(opened.contains("friendlyName: privatekey"));
    assert_eq!(read_by_openssl(opened.as_bytes()).await, uploaded(&world));
    assert_eq!(read_by_cryptography("pkcs12", &file, "notasecret").await, uploaded(&world));

    for format in ["TYPE_UNSPECIFIED", "TYPE_GOOGLE_CREDENTIALS_FILE"] {
        assert!(with(format).await.entries() == original.entries(), "{format}");
    }
    assert_eq!(history.transitions("Ready"), [true]);
}

#[tokio::test]
async fn every_public_key_type_republishes_the_same_key() {
    let world = World::start().await;
    let key = world.apply_key("app", json!({})).await;
    let id = world.ready(&key).await.key_id().to_owned();
    let with = async |format: &str| {
        let secret = republish(&world, &key, json!({"forProvider": {"publicKeyType": format}})).await;
        assert_eq!(secret.text("publicKeyType"), format);
        secret
    };

    let spki = with("TYPE_RAW_PUBLIC_KEY").await.bytes("publicKey");
    openssl(&["pkey", "-pubin", "-pubcheck", "-noout"], &spki).await.success();
    assert_eq!(read_by_cryptography("spki", &spki, "").await, uploaded(&world));

    let jwk = with("TYPE_JWK").await;
    assert_eq!(jwk.json("publicKey")["kid"], id);
    assert_eq!(read_by_cryptography("jwk", &jwk.bytes("publicKey"), "").await, uploaded(&world));

    assert!(!with("TYPE_NONE").await.entries().contains_key("publicKey"));

    let certificate = with("TYPE_X509_PEM_FILE").await.bytes("publicKey");
    assert_eq!(read_by_cryptography("x509", &certificate, "").await, uploaded(&world));
    let text = openssl(&["x509", "-noout", "-text"], &certificate).await.success().replace(" = ", "=");
    for part in ["Version: 3", "sha256WithRSA", "Subject: CN=unused\n", "23:59:59 9999", "Digital Signature"]
    {
        assert!(text.contains(part), "{part} is not in {text}");
    }
    assert!(!text.contains("CA:TRUE"));
}

#[tokio::test]
async fn a_pkcs12_file_follows_its_password_and_is_otherwise_left_alone() {
    let world = World::start().await;
    let set_password = async |saved: &str| world.put_secret(&world.namespace, "p12", "password", saved).await;
    let reference = json!({"name": "p12", "key": "password"});
    let spec = json!({"forProvider": {"privateKeyType": "TYPE_PKCS12_FILE", "passwordSecretRef": reference}});
    let key = world.apply_key("app", spec).await;
    world.sync_error(&key, "passwordSecretRef").await;
    set_password("\n").await;
    world.sync_error(&key, "empty").await;
    assert_eq!(world.cloud_keys(), [""; 0], "a key was made that could not be published");

    set_password("first sesame\n").await;
    world.ready(&key).await;
    let (first, history) = (world.secret("app").await, world.kube.history(&key).await);
    open_pkcs12(&first.bytes("privateKey"), "first sesame").await.success();
    open_pkcs12(&first.bytes("privateKey"), "notasecret").await.failure();

    // Every encoding differs, so any needless write would show.
    world.provider.restart().await;
    let untouched = async || world.secret("app").await.version() == first.version();
    world.consistently("the Secret is left alone", Duration::from_secs(3), untouched).await;

    set_password("\u{FEFF}zweites sésame\r\n").await;
    let changed = |secret: &Object| secret.version() != first.version();
    let second = world.until_object(&first.reference(), "it is written again", changed).await;
    open_pkcs12(&second.bytes("privateKey"), "zweites sésame").await.success();
    assert_eq!(
        read_by_cryptography("pkcs12", &second.bytes("privateKey"), "zweites sésame").await,
        uploaded(&world)
    );

    set_password("").await;
    world.sync_error(&key, "empty").await;
    assert_eq!(world.secret("app").await.version(), second.version());
    assert_eq!(history.transitions("Ready"), [true]);

    let events = world.events(&key).await;
    let public = format!(
        "{:?} {events:?} {} {}",
        history.versions(),
        world.provider.log(),
        world.provider.metrics().await
    );
    assert!(!public.contains("first ses") && !public.contains("zweites"), "a password leaked");
}

#[tokio::test]
async fn a_template_shapes_the_secret_and_status_hides_what_is_sensitive() {
    let world = World::start().await;
    let template = json!({
        "type": "Opaque",
        "labels": {"backup": "daily", "example.org/policy": "keys"},
        "annotations": {"example.org/note": "für \"all\"\nteams"},
        "entries": [
            {"name": "private_key", "from": "privateKey"},
            {"name": "attribute.private_key", "from": "privateKeyBase64"},
            {"name": "key.pem", "from": "privateKeyPem"},
            {"name": "EMAIL", "from": "clientEmail"},
            {"name": "region", "value": "europe-west1 {{ .keyId }}\n"},
            {"name": "empty", "value": ""},
        ],
    });
    let key = world.apply_key("app", json!({"secretTemplate": template})).await;
    let ready = world.ready(&key).await;

    let secret = world.secret("app").await;
    assert_eq!(secret["type"], "Opaque");
    assert_eq!(secret["metadata"]["labels"]["backup"], "daily");
    assert_eq!(secret["metadata"]["annotations"]["example.org/note"], "für \"all\"\nteams");
    assert_eq!(
        names(&secret),
        ["EMAIL", "attribute.private_key", "empty", "key.pem", "private_key", "region"]
    );
    assert_eq!(secret.text("region"), "europe-west1 {{ .keyId }}\n");
    assert_eq!(read_by_openssl(&secret.bytes("key.pem")).await, uploaded(&world));
    assert!(
        BASE64_STANDARD.decode(secret.bytes("attribute.private_key")).unwrap() == secret.bytes("private_key")
    );
    google_auth_login(&secret.bytes("private_key")).await.success();
    assert_eq!(
        ready["status"]["connectionDetails"],
        json!({
            "EMAIL": world.account, "attribute.private_key": "SENSITIVE", "empty": "SENSITIVE",
            "key.pem": "SENSITIVE", "private_key": "SENSITIVE", "region": "SENSITIVE",
        })
    );

    let entries = json!([{"name": "key.json", "from": "privateKey"}]);
    let edit = json!({"labels": {"backup": null, "tier": "gold"}, "annotations": null, "entries": entries});
    let edited = republish(&world, &key, json!({"secretTemplate": edit})).await;
    assert_eq!(names(&edited), ["key.json"]);
    assert!(edited.bytes("key.json") == secret.bytes("private_key"));
    let (labels, annotations) = (&edited["metadata"]["labels"], &edited["metadata"]["annotations"]);
    assert_eq!(
        json!([labels["backup"], labels["tier"], labels["example.org/policy"]]),
        json!([null, "gold", "keys"])
    );
    assert_eq!(annotations["example.org/note"], Value::Null);
    assert_eq!(world.get(&key).await["status"]["connectionDetails"], json!({"key.json": "SENSITIVE"}));
}

#[tokio::test]
async fn a_templated_secret_survives_a_lost_keyring_byte_for_byte() {
    let world = World::start().await;
    let entries = json!([
        {"name": "key.p12", "from": "privateKey"},
        {"name": "account", "from": "clientEmail"},
        {"name": "region", "value": "europe-west1"},
    ]);
    let spec = json!({"forProvider": {"privateKeyType": "TYPE_PKCS12_FILE"}, "secretTemplate": {"entries": entries}});
    let key = world.apply_key("app", spec).await;
    world.ready(&key).await;
    let before = world.secret("app").await.entries();

    let keyring = world.keyring().await.reference();
    world.provider.kill();
    world.kube.patch(&keyring, json!({"metadata": {"finalizers": null}})).await;
    world.delete(&keyring).await;
    world.provider.start().await;
    world.until_object(&keyring, "it is back", |_| true).await;
    let kept = async || world.secret("app").await.entries() == before;
    world.consistently("the entries stay", Duration::from_secs(3), kept).await;
    world.up_to_date(&key).await;
    assert_eq!(world.google.writes().len(), 1);
}

#[tokio::test]
async fn a_pull_secret_holds_credentials_that_log_in_whatever_the_private_key_type() {
    let world = World::start().await;
    let registries = ["europe-docker.pkg.dev", "gcr.io"];
    let entries = json!([{"name": ".dockerconfigjson", "dockerConfigJson": {"registries": registries}}]);
    let spec = json!({
        "forProvider": {"privateKeyType": "TYPE_PKCS8_PEM_FILE"},
        "secretTemplate": {"type": "kubernetes.io/dockerconfigjson", "entries": entries},
    });
    let ready = world.ready(&world.apply_key("app", spec).await).await;
    assert_eq!(ready["status"]["connectionDetails"], json!({".dockerconfigjson": "SENSITIVE"}));

    let secret = world.secret("app").await;
    assert_eq!(secret["type"], "kubernetes.io/dockerconfigjson");
    let auths = &secret.json(".dockerconfigjson")["auths"];
    assert!(auths[registries[0]] == auths[registries[1]]);
    let field = |name: &str| auths[registries[0]][name].as_str().unwrap();
    assert_eq!(field("username"), "_json_key");
    assert!(
        BASE64_STANDARD.decode(field("auth")).unwrap()
            == format!("_json_key:{}", field("password")).as_bytes()
    );
    google_auth_login(field("password").as_bytes()).await.success();
}

#[tokio::test]
async fn a_template_that_cannot_work_is_refused_at_apply() {
    let world = World::builder().stopped().start().await;
    let entry = |entry: Value| json!({"entries": [entry]});
    let apply = async |name: &str, template: Value| {
        world.try_apply(merged(world.key_manifest(name), json!({"spec": {"secretTemplate": template}}))).await
    };
    for (template, cause) in [
        (json!({"labels": {"sakey.crossplane.io/owner": "me"}}), "provider's own"),
        (json!({"type": "kubernetes.io/tls"}), "Opaque"),
        (json!({"type": "kubernetes.io/dockerconfigjson"}), ".dockerconfigjson"),
        (entry(json!({"name": "a", "from": "keyId", "value": "b"})), "exactly one"),
        (entry(json!({"name": "a/b", "from": "keyId"})), "letters, digits"),
        (entry(json!({"name": "a", "from": "signer.json"})), "workloadIdentityPoolProvider"),
        (json!({"entries": [{"name": "a", "from": "keyId"}, {"name": "a", "value": "b"}]}), "uplicate"),
    ] {
        let refusal = apply("refused", template).await.unwrap_err().message;
        assert!(refusal.contains(cause), "{cause}: {refusal}");
    }
    apply("app", json!({})).await.unwrap();
    assert!(apply("app", json!({"type": "Opaque"})).await.unwrap_err().message.contains("immutable"));
}
