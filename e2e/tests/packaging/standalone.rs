//! `deploy/`: the provider without Crossplane.

use e2e::host::scratch_dir;
use e2e::kubernetes::kubeconfig;
use e2e::prelude::*;
use e2e::provider::Launch;

use crate::support::{SYSTEM, references_work_once_their_role_is_applied, take_examples_to_ready, text};

#[tokio::test]
async fn the_kustomization_is_accepted_and_its_roles_are_enough_for_a_keys_whole_life() {
    let cluster = Cluster::start_bare().await;
    let kubectl = async |arguments: &[&str]| cluster.kubectl(arguments, b"").await.success();
    kubectl(&["apply", "--server-side", "-f", text(&in_repository("crds"))]).await;
    kubectl(&["create", "namespace", SYSTEM]).await;
    kubectl(&["label", "namespace", SYSTEM, "pod-security.kubernetes.io/warn=restricted"]).await;
    kubectl(&["apply", "--warnings-as-errors", "-k", text(&in_repository("deploy"))]).await;

    // A bare cluster lacks the role that a world binds its provider to, so only the kustomization's apply.
    let world = World::builder().whole_cluster().cluster(cluster).stopped().start().await;
    let deployment = world.get(&Ref::new("apps/v1", "Deployment", SYSTEM, "provider-sakey")).await;
    let account = deployment.str_at("/spec/template/spec/serviceAccountName");
    let token = world.kube.service_account_token(SYSTEM, account).await;
    let file = scratch_dir("standalone").join("kubeconfig");
    std::fs::write(&file, kubeconfig(&world.proxy.url, &token).to_string()).unwrap();

    let container = &deployment["spec"]["template"]["spec"]["containers"][0];
    let arguments = container["args"].as_array().unwrap().iter().map(|argument| argument.as_str().unwrap());
    let launch = Launch::default().env("KUBECONFIG", file.display()).env("POD_NAMESPACE", SYSTEM);
    world.provider.reconfigure(|_| arguments.fold(launch, Launch::switch));
    world.provider.start().await;
    // A rolling update waits for the new replica's probes while the old one still leads.
    let next = world.add_replica(|launch| launch).await;
    for probe in ["livenessProbe", "readinessProbe"] {
        assert_eq!(next.get(container[probe]["httpGet"]["path"].as_str().unwrap()).await.0, 200, "{probe}");
    }

    let key = take_examples_to_ready(&world).await.reference();
    world.until_event(&key, |event| event.kind == "Normal").await;
    world.delete(&key).await;
    assert!(world.keyrings().await.is_empty());
    references_work_once_their_role_is_applied(&world).await;
}
