//! Every example in `examples/compositions/`.

use base64::prelude::*;
use e2e::prelude::*;

use super::{Crossplane, V2};
use crate::support::{SYSTEM, manifests, stand_in};

const ACCOUNT: &str = "billing@demo-project.iam.gserviceaccount.com";
const SQL: &str = "postgresql.sql.m.crossplane.io/v1alpha1";

struct Example {
    world: World,
    composite: Ref,
    _crossplane: Crossplane,
}

impl Example {
    /// Applies an example, after CRDs that stand in for the kinds of other providers.
    async fn start(name: &str, stand_ins: &[(&str, &str)]) -> Example {
        let mut crossplane = Crossplane::start(V2).await;
        crossplane.install_provider("v0.1.0").await;
        crossplane.install_functions().await;
        let world = crossplane.world().await;
        world.google.create_account(ACCOUNT);
        for (api_version, kind) in stand_ins {
            stand_in(&world.kube, api_version, kind).await;
        }
        for manifest in manifests(&format!("examples/compositions/{name}/definition.yaml")) {
            world.kube.apply(&manifest).await;
        }
        let composite =
            world.apply(manifests(&format!("examples/compositions/{name}/composite.yaml")).remove(0)).await;
        Example { world, composite, _crossplane: crossplane }
    }

    async fn all(&self, api_version: &str, kind: &str) -> Vec<Object> {
        self.world.kube.list(api_version, kind, &self.world.namespace, "").await
    }

    /// The one composed resource of a kind.
    async fn composed(&self, api_version: &str, kind: &str) -> Object {
        self.world
            .eventually(&format!("a {kind} is composed"), async || self.all(api_version, kind).await.pop())
            .await
    }

    /// Does what a stand-in's provider would: writes its connection Secret, then reports it Ready.
    async fn provide(&self, resource: &Object, details: Value) {
        if let Some(name) = resource["spec"]["writeConnectionSecretToRef"]["name"].as_str() {
            let secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name}, "stringData": details});
            self.world.apply(secret).await;
        }
        let now = jiff::Timestamp::now().strftime("%FT%TZ").to_string();
        let ready =
            json!({"type": "Ready", "status": "True", "reason": "Available", "lastTransitionTime": now});
        self.world.kube.patch_status(&resource.reference(), json!({"conditions": [ready]})).await;
    }

    /// Waits for our function's warning, and checks that it holds the composite back.
    async fn waits_because(&self, reason: &str) {
        self.world
            .until_event(&self.composite, |event| event.kind == "Warning" && event.message.contains(reason))
            .await;
        self.world.until_condition(&self.composite, "Ready", "False").await;
    }

    async fn assert_never_shown(&self, value: &str) {
        let events = self.world.kube.list("v1", "Event", "", "").await;
        let shown = format!("{events:?} {:?}", self.world.get(&self.composite).await);
        assert!(!shown.contains(value) && !shown.contains(&BASE64_STANDARD.encode(value)));
    }
}

#[tokio::test]
#[ignore = "needs Crossplane: make test-crossplane"]
async fn an_applications_secret_follows_a_rotation_and_all_goes_with_the_composite() {
    let example = Example::start("app-secret", &[]).await;
    let Example { world, composite, .. } = &example;
    world.ready(composite).await;
    let key = example.composed(NAMESPACED, "ServiceAccountKey").await;
    let secret = world.secret("billing").await;
    assert_eq!(secret.json("key.json")["private_key_id"], key.key_id());
    assert_eq!(secret.text("GOOGLE_APPLICATION_CREDENTIALS"), "/etc/app/key.json");
    google_auth_login(&secret.bytes("key.json")).await.success();

    let consumer = Consumer::of_secret(&world.kube, &secret.reference(), "key.json");
    consumer.until_it_uses(key.key_id()).await;
    world.edit(composite, json!({"keyVersion": "2", "rotation": {"settle": "1s"}})).await;
    let rotated =
        world.until_object(&key.reference(), "it has a new key", |now| now.key_id() != key.key_id()).await;
    consumer.until_it_uses(rotated.key_id()).await;
    let tally = consumer.stop();
    assert_eq!(tally.failures, [""; 0]);
    assert_eq!(tally.key_ids, [key.key_id(), rotated.key_id()]);

    world.delete(composite).await;
    for object in [key.reference(), secret.reference(), world.secret_ref("billing-key")] {
        world.gone(&object).await;
    }
    assert!(world.google.key_ids(ACCOUNT).is_empty());
    assert!(world.keyrings().await.is_empty());
}

#[tokio::test]
#[ignore = "needs Crossplane: make test-crossplane"]
async fn a_databases_secret_is_mirrored_into_an_object_which_outlives_its_source() {
    const KUBERNETES: &str = "kubernetes.m.crossplane.io/v1alpha1";
    let example = Example::start("mirror-to-cluster", &[(SQL, "Role"), (KUBERNETES, "Object")]).await;
    let Example { world, composite, .. } = &example;
    let role = example.composed(SQL, "Role").await;
    example.waits_because("not creating the resource yet").await;
    assert!(example.all(KUBERNETES, "Object").await.is_empty());

    let password = "p@ss/w0rd:%s";
    let details =
        json!({"username": "orders", "password": password, "endpoint": "db.example.org", "port": "5432"});
    example.provide(&role, details).await;
    let object = example.composed(KUBERNETES, "Object").await;
    let mirrored = Object(object["spec"]["forProvider"]["manifest"].clone());
    assert_eq!(mirrored.text("password"), password);
    assert_eq!(mirrored.text("url"), "postgres://orders:p%40ss%2Fw0rd%3A%25s@db.example.org:5432");
    example.provide(&object, Value::Null).await;
    world.ready(composite).await;

    world.delete(&world.secret_ref("orders-db")).await;
    world.annotate(composite, "example.org/run-again", "now").await;
    example.waits_because("keeping what the resource holds").await;
    assert_eq!(world.get(&object.reference()).await["spec"], object["spec"]);
    example.assert_never_shown(password).await;
}

#[tokio::test]
#[ignore = "needs Crossplane: make test-crossplane"]
async fn a_synced_password_becomes_an_input_and_is_read_only_from_the_composites_namespace() {
    let example = Example::start("password-from-vault", &[(SQL, "ProviderConfig")]).await;
    let Example { world, composite, .. } = &example;
    world.put_secret(SYSTEM, "reports-admin", "password", "someone else's").await;
    example.waits_because("Secret team-a/reports-admin doesn't exist").await;
    assert!(world.find_secret("reports-login").await.is_none());

    // Nothing prompts Crossplane here: it comes back when the function's response expires.
    world.put_secret("team-a", "reports-admin", "password", "first-password").await;
    world.ready(composite).await;
    let config = example.composed(SQL, "ProviderConfig").await;
    let login = world.secret(config.str_at("/spec/credentials/connectionSecretRef/name")).await;
    assert_eq!(login.text("password"), "first-password");
    assert_eq!(login.text("endpoint"), "reports.db.example.org");

    world.put_secret("team-a", "reports-admin", "password", "second-password").await;
    world
        .until_object(&login.reference(), "it follows", |login| login.text("password") == "second-password")
        .await;

    world.edit(composite, json!({"dbSecret": "Pasted-Password!"})).await;
    let error = world.sync_error(composite, "resources[0].patches[0] (login)").await;
    assert!(!error.message.contains("Pasted"), "{}", error.message);
    assert_eq!(world.get(&login.reference()).await.text("password"), "second-password");
    example.assert_never_shown("second-password").await;
}

#[tokio::test]
#[ignore = "needs Crossplane: make test-crossplane"]
async fn a_deploy_key_pair_reaches_a_helm_releases_values() {
    let (terraform, helm) = ("tf.m.upbound.io/v1beta1", "helm.m.crossplane.io/v1beta1");
    let example = Example::start("flux-deploy-key", &[(terraform, "Workspace"), (helm, "Release")]).await;
    let pair = rcgen::KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256).unwrap();
    let (private, public) = (pair.serialize_pem(), pair.public_key_pem());
    let workspace = example.composed(terraform, "Workspace").await;
    example.provide(&workspace, json!({"private_key": private, "public_key": public})).await;
    let release = example.composed(helm, "Release").await;
    example.provide(&release, Value::Null).await;
    example.world.ready(&example.composite).await;

    let source = Object(release["spec"]["forProvider"]["valuesFrom"][0]["secretKeyRef"].clone());
    let values = yaml(&example.world.secret(source.str_at("/name")).await.text(source.str_at("/key")));
    assert!(values == json!({"secret": {"data": {"identity": private, "identity.pub": public}}}));
    example.assert_never_shown(private.lines().nth(1).unwrap()).await;
}

#[tokio::test]
#[ignore = "needs Crossplane: make test-crossplane"]
async fn a_legacy_claims_connection_secret_is_filled_from_the_key() {
    let example = Example::start("legacy-connection-secret", &[]).await;
    let Example { world, composite: claim, .. } = &example;
    world.ready(claim).await;
    let filled = |secret: &Object| secret.entries().contains_key("key.json");
    let secret = world.until_object(&world.secret_ref("billing-login"), "it is filled", filled).await;
    assert_eq!(secret.text("email"), ACCOUNT);
    google_auth_login(&secret.bytes("key.json")).await.success();
}
