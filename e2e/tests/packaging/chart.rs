//! `deploy/chart`, without Crossplane. `crossplane::` has it with.

use std::collections::BTreeMap;
use std::fs;

use e2e::host::programs::installed;
use e2e::host::{command, scratch_dir};
use e2e::kubernetes::yaml_documents;
use e2e::prelude::*;

use crate::support::{
    Helm, build_step, manifests, references_work_after, render, run_the_deployment, stand_in,
    start_the_deployment, take_examples_to_ready,
};

const KEY_CRD: &str = "serviceaccountkeys.sakey.m.crossplane.io";
const EXTRAS: &str = "--set=args={--leader-election=true},replicas=2,podDisruptionBudget=true,roles.consumers=true,monitoring.serviceMonitor=true,\
    monitoring.alerts=true,monitoring.dashboard=true";

#[tokio::test]
async fn helm_installs_upgrades_and_uninstalls_it_and_no_key_changes() {
    let (cluster, chart) = (Cluster::start_bare().await, in_repository("deploy/chart"));
    let helm = Helm::of(&cluster);
    for kind in ["ServiceMonitor", "PrometheusRule"] {
        stand_in(&cluster.client(), "monitoring.coreos.com/v1", kind).await;
    }
    // An older chart, whose CRD differs.
    let older = scratch_dir("chart").join("older");
    build_step(command("cp").arg("-RL").arg(&chart).arg(&older));
    let file = older.join("files/crds/sakey.m.crossplane.io_serviceaccountkeys.yaml");
    fs::write(&file, fs::read_to_string(&file).unwrap().replace("KEY-AGE", "OLD-COLUMN")).unwrap();
    helm.install(&older, &[EXTRAS]).await.success();

    let world = run_the_deployment(cluster).await;
    let key = take_examples_to_ready(&world).await.reference();
    // The example has `pods: Restart`, so this needs the role for consumers.
    world.until_object(&key, "it is Synced", |key| key.is("Synced")).await;
    assert!(world.provider.metrics().await.contains("sakey_resource_ready"), "the alerts need this");
    let (secret, keyring) = (world.secret("billing-key").await, world.keyring().await);
    let crd = Ref::new("apiextensions.k8s.io/v1", "CustomResourceDefinition", "", KEY_CRD);
    assert!(world.get(&crd).await.to_string().contains("OLD-COLUMN"));

    references_work_after(&world, async || {
        drop(helm.install(&chart, &[EXTRAS, "--set=roles.references=true"]).await.success())
    })
    .await;
    assert!(world.get(&crd).await.to_string().contains("KEY-AGE"));

    world.provider.kill();
    world.google.clear_requests();
    world.put_secret(&world.system_namespace, "crossplane-root-ca", "tls.crt", "").await;
    let switched = helm.install(&chart, &["--set=crossplane.enabled=true"]).await.failure();
    assert!(switched.contains("Uninstall that first"), "{switched}");
    // Neither turning the CRDs off nor uninstalling may remove one.
    helm.install(&chart, &["--set=crds=false"]).await.success();
    helm.install(&chart, &[]).await.success();
    helm.run(&["uninstall", "sakey"]).await.success();
    let ours = [
        "get",
        "deployments,clusterroles,serviceaccounts",
        "-A",
        "-l",
        "app.kubernetes.io/instance=sakey",
        "-o",
        "name",
    ];
    assert_eq!(world.cluster.kubectl(&ours, b"").await.success(), "");
    for kept in [&crd, &key, &secret.reference(), &keyring.reference()] {
        assert_eq!(world.get(kept).await["metadata"]["deletionTimestamp"], Value::Null, "{kept}");
    }

    for way in ["--set=crds=false", "--take-ownership"] {
        let moved = helm.install(&chart, &[way, "--namespace=default"]).await.failure();
        assert!(moved.contains("keyrings are in the namespace crossplane-system"), "{moved}");
    }

    helm.install(&chart, &[EXTRAS]).await.success();
    start_the_deployment(&world).await;
    world.annotate(&key, "crossplane.io/reconcile-requested-at", "again").await;
    world
        .until_object(&key, "it is reconciled", |key| key["status"]["lastHandledReconcileAt"] == "again")
        .await;
    assert_eq!(world.secret("billing-key").await.version(), secret.version());
    assert_eq!(world.google.writes().len(), 0);
    google_auth_login(&secret.bytes("privateKey")).await.success();
}

#[tokio::test]
async fn it_moves_to_another_namespace_once_told_that_the_keyrings_have_moved() {
    let (cluster, chart) = (Cluster::start_bare().await, in_repository("deploy/chart"));
    let helm = Helm::of(&cluster);
    helm.install(&chart, &[]).await.success();
    helm.run(&["uninstall", "sakey"]).await.success();

    let elsewhere = ["--namespace=default", "--take-ownership"];
    let refusal = helm.install(&chart, &elsewhere).await.failure();
    let advice = refusal.split_once("run: kubectl ").expect(&refusal).1.lines().next().unwrap();
    cluster.kubectl(&Vec::from_iter(advice.split(' ')), b"").await.success();
    helm.install(&chart, &elsewhere).await.success();
    let back = helm.install(&chart, &["--take-ownership"]).await.failure();
    assert!(back.contains("keyrings are in the namespace default"), "{back}");
}

/// By kind and name, without the labels and annotations that only Helm needs.
fn comparable(objects: Vec<Value>) -> BTreeMap<String, Value> {
    let named = |object: Value| {
        let object = merged(object, json!({"metadata": {"labels": null, "annotations": null}}));
        (format!("{} {}", object["kind"], object["metadata"]["name"]), object)
    };
    objects.into_iter().map(named).collect()
}

#[track_caller]
fn assert_same(rendered: Vec<Value>, plain: Vec<Value>) {
    let (rendered, plain) = (comparable(rendered), comparable(plain));
    assert_eq!(Vec::from_iter(rendered.keys()), Vec::from_iter(plain.keys()));
    for (name, object) in rendered {
        assert!(object == plain[&name], "{name} differs:\n{object}\n{}", plain[&name]);
    }
}

#[tokio::test]
async fn the_chart_says_what_the_plain_manifests_say() {
    let roles = [manifests("deploy/consumers/rbac.yaml"), manifests("deploy/references/rbac.yaml")].concat();
    // Helm writes a whole number with no fraction.
    let read = |file: fs::DirEntry| yaml(&fs::read_to_string(file.path()).unwrap().replace(".0\n", "\n"));
    let crds = fs::read_dir(in_repository("crds")).unwrap().map(Result::unwrap).map(read);
    let kustomized =
        build_step(command(installed("base", "kubectl")).arg("kustomize").arg(in_repository("deploy")));
    let alone = render("roles.consumers=true,roles.references=true").await.unwrap();
    let deployment = comparable(alone.clone())[r#""Deployment" "provider-sakey""#].clone();
    assert_same(alone, [yaml_documents(&kustomized), roles, crds.collect()].concat());

    // As is usual under Crossplane, the plain manifest has one replica and no leader.
    let under =
        render("crossplane.enabled=true,crossplane.function=true,leaderElection=false").await.unwrap();
    let mut plain =
        [manifests("deploy/crossplane/provider.yaml"), manifests("deploy/crossplane/function.yaml")].concat();
    let runtime = &mut plain[0]["spec"]["deploymentTemplate"]["spec"];
    (runtime["replicas"], runtime["template"]["metadata"]) =
        (json!(1), json!({"labels": deployment["spec"]["selector"]["matchLabels"]}));
    let pods = [runtime["template"]["spec"].clone(), deployment["spec"]["template"]["spec"].clone()];
    assert_same(under, plain);
    for field in ["livenessProbe", "readinessProbe", "resources", "securityContext"] {
        assert_eq!(pods[0]["containers"][0][field], pods[1]["containers"][0][field], "{field}");
    }
    assert_eq!(pods[0]["securityContext"], pods[1]["securityContext"]);

    let chart = &manifests("deploy/chart/Chart.yaml")[0];
    let version = env!("CARGO_PKG_VERSION");
    assert_eq!((&chart["version"], &chart["appVersion"]), (&json!(version), &json!(format!("v{version}"))));
}

#[tokio::test]
async fn monitoring_finds_the_pods_and_has_the_tested_rules() {
    let objects = render(&EXTRAS["--set=".len()..]).await.unwrap();
    let of = |kind: &str| objects.iter().find(|object| object["kind"] == kind).expect(kind);
    let labels = &of("Deployment")["spec"]["template"]["metadata"]["labels"];
    assert_eq!(&of("Service")["spec"]["selector"], labels);
    assert_eq!(&of("PodDisruptionBudget")["spec"]["selector"]["matchLabels"], labels);
    let (service, monitor) = (of("Service"), &of("ServiceMonitor")["spec"]);
    assert_eq!(
        merged(service["metadata"]["labels"].clone(), monitor["selector"]["matchLabels"].clone()),
        service["metadata"]["labels"]
    );
    assert_eq!(
        monitor["endpoints"],
        json!([{"port": service["spec"]["ports"][0]["name"], "honorLabels": true}])
    );
    assert_eq!(of("PrometheusRule")["spec"], manifests("deploy/monitoring/alerts.yaml")[0]);
    let dashboard = fs::read_to_string(in_repository("deploy/monitoring/dashboard.json")).unwrap();
    assert_eq!(of("ConfigMap")["data"]["provider-sakey.json"], dashboard);
}

#[tokio::test]
async fn a_mistake_in_the_values_is_refused() {
    for (values, cause) in [
        ("roles.consumer=true", "consumer"),
        ("crossplane=true", "crossplane"),
        ("registry=", "Set registry"),
        ("registry=https://registry.example.org", "registry"),
        ("crossplane.function=true", "set crossplane.enabled"),
        ("args={--poll 5m}", "args"),
        ("args={--metrics-bind-address=:9090}", "Remove --metrics-bind-address"),
        ("crds=null", "crds"),
        ("roles=null", "missing property 'roles'"),
    ] {
        let refusal = render(values).await.expect_err(values);
        assert!(
            refusal.lines().any(|line| !line.starts_with("level=") && line.contains(cause)),
            "{values}: {refusal}"
        );
    }
}
