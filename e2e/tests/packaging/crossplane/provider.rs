//! Installing and upgrading the provider's package.

use e2e::prelude::*;

use super::{Crossplane, PACKAGES, V1, V2};
use crate::support::{
    Helm, Packages, SYSTEM, apply_config_example, manifests, references_work_once_their_role_is_applied,
    take_examples_to_ready,
};

/// With no runtime config, so under exactly the ServiceAccount and environment that Crossplane chooses.
async fn with_plain_provider(release: &str) -> Crossplane {
    let mut crossplane = Crossplane::start(release).await;
    let provider =
        json!({"apiVersion": PACKAGES, "kind": "Provider", "metadata": {"name": "provider-sakey"}});
    let provider = crossplane.install(provider, &Packages::of_debug_builds().provider, "v0.1.0").await;

    let role = format!("crossplane:provider:{}:system", provider.str_at("/status/currentRevision"));
    for kind in ["ClusterRole", "ClusterRoleBinding"] {
        crossplane.kube.get(&Ref::new("rbac.authorization.k8s.io/v1", kind, "", &role)).await;
    }
    let files = in_repository("crds");
    crossplane.cluster.kubectl(&["get", "-f", files.to_str().unwrap()], b"").await.success();
    crossplane
}

async fn take_the_federation_example_to_ready(world: &World) {
    let key = Object(manifests("examples/federation/key.yaml").remove(0));
    let [name, issuer] = ["name", "issuer"]
        .map(|field| key.str_at(&format!("/spec/forProvider/workloadIdentityPoolProvider/{field}")));
    world.google.create_provider(name, issuer);
    apply_config_example(world, "examples/federation/provider-config.yaml").await;
    world.ready(&world.apply(key.0).await).await;
}

async fn a_cluster_scoped_key_works(world: &World) {
    let legacy = json!({
        "apiVersion": "sakey.crossplane.io/v1alpha1",
        "spec": {"providerConfigRef": null, "writeConnectionSecretToRef": {"namespace": world.namespace}},
    });
    let key = world.apply(merged(world.key_manifest("legacy"), legacy)).await;
    world.ready(&key).await;
    login(&world.secret("legacy").await.bytes("privateKey")).await.unwrap();
    world.delete(&key).await;
    assert!(world.google.key_ids(&world.account).is_empty());
}

#[tokio::test]
#[ignore = "needs Crossplane: make test-crossplane"]
async fn v2_installs_the_package_which_then_takes_the_examples_to_ready() {
    let crossplane = with_plain_provider(V2).await;
    let world = crossplane.world().await;
    take_examples_to_ready(&world).await;
    take_the_federation_example_to_ready(&world).await;
    a_cluster_scoped_key_works(&world).await;
}

#[tokio::test]
#[ignore = "needs Crossplane: make test-crossplane"]
async fn v1_installs_the_package_which_then_serves_the_cluster_scoped_kinds() {
    let crossplane = with_plain_provider(V1).await;
    a_cluster_scoped_key_works(&crossplane.world().await).await;
}

#[tokio::test]
#[ignore = "needs Crossplane: make test-crossplane"]
async fn an_upgrade_with_both_revisions_running_rotates_nothing() {
    let mut crossplane = Crossplane::start(V2).await;
    let old = crossplane.install_provider("v0.1.0").await;
    let old_pod = crossplane.pods.pop().unwrap();
    let world = crossplane.world().await;
    let key = take_examples_to_ready(&world).await.reference();
    let secret = world.secret("billing-key").await;
    let history = world.kube.history(&key).await;
    world.google.clear_requests();

    let new = crossplane.install_provider("v0.1.1").await;
    assert_ne!(new["status"]["currentRevision"], old["status"]["currentRevision"]);
    let reconcile = async |token: &str| {
        world.annotate(&key, "crossplane.io/reconcile-requested-at", token).await;
        world
            .until_object(&key, "a pass has run", |key| key["status"]["lastHandledReconcileAt"] == token)
            .await;
    };
    reconcile("by both").await;
    assert_eq!(old_pod.process.exit_status(), None);
    old_pod.process.signal("TERM");
    assert!(old_pod.process.exited().await.success());
    reconcile("by the new one").await;

    assert_eq!(world.google.writes().len(), 0);
    assert_eq!(world.secret("billing-key").await.version(), secret.version());
    assert_eq!(history.transitions("Ready"), [true]);
    // The binding names the ServiceAccount, so this shows that its name outlasted the upgrade.
    references_work_once_their_role_is_applied(&world).await;
}

#[tokio::test]
#[ignore = "needs Crossplane: make test-crossplane"]
async fn the_chart_installs_the_package_and_uninstalling_it_leaves_every_key() {
    let mut crossplane = Crossplane::start(V2).await;
    let (helm, chart) = (Helm::of(&crossplane.cluster), in_repository("deploy/chart"));
    let version = concat!("v", env!("CARGO_PKG_VERSION"));
    let reference = crossplane.registry.push(&Packages::of_debug_builds().provider, version);
    let values = format!(
        "--set=registry={}/platform,crossplane.enabled=true,roles.consumers=true",
        crossplane.registry.address
    );
    let elsewhere = helm.install(&chart, &[&values, "--namespace=default"]).await.failure();
    assert!(elsewhere.contains("Crossplane doesn't run in the namespace default"), "{elsewhere}");
    helm.install(&chart, &[&values]).await.success();
    let provider = Ref::new(PACKAGES, "Provider", "", "provider-sakey");
    crossplane.run_package(provider.clone(), &reference).await;
    let world = crossplane.world().await;
    let key = take_examples_to_ready(&world).await.reference();
    world.until_object(&key, "it is Synced", |key| key.is("Synced")).await;
    let deployment = world.kube.list("apps/v1", "Deployment", SYSTEM, "").await.remove(0);
    assert_eq!(
        deployment["spec"]["template"]["metadata"]["labels"]["app.kubernetes.io/name"],
        "provider-sakey"
    );

    // Forgetting the values in an upgrade would otherwise start a second provider.
    let alone = helm.install(&chart, &["--take-ownership", "--force-conflicts"]).await.failure();
    assert!(alone.contains("Crossplane already runs the provider"), "{alone}");
    helm.run(&["uninstall", "sakey"]).await.success();
    for kept in [&provider, &key, &world.keyring().await.reference()] {
        assert_eq!(world.get(kept).await["metadata"]["deletionTimestamp"], Value::Null, "{kept}");
    }
    google_auth_login(&world.secret("billing-key").await.bytes("privateKey")).await.success();
}
