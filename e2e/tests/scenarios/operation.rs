//! The provider as its operator sees it: flags, probes, signals, and what `kubectl` shows.

use e2e::host::programs::built;
use e2e::host::{command, run, scratch_dir};
use e2e::prelude::*;

#[tokio::test]
async fn help_lists_each_flag_with_its_environment_variable() {
    let help = provider_sakey(&["--help"], b"").await.success();
    for flag in [
        "--namespace",
        "--poll",
        "--consistency-window",
        "--max-reconcile-rate",
        "--selector",
        "--metrics-bind-address",
        "--debug",
    ] {
        let entry =
            help.split("\n  ").skip_while(|line| !line.trim_start().starts_with('-') || !line.contains(flag));
        let mut rest =
            entry.enumerate().take_while(|(at, line)| *at == 0 || !line.trim_start().starts_with('-'));
        assert!(rest.any(|(_, line)| line.contains("[env: ")), "{flag} in:\n{help}");
    }
}

#[tokio::test]
async fn a_bad_flag_or_a_missing_cluster_stops_the_start_with_its_cause() {
    let address = format!("--metrics-bind-address=127.0.0.1:{}", e2e::host::free_port());
    for (flag, expected) in [
        ("--poll=soon", "--poll"),
        ("--poll=0s", "--poll"),
        ("--consistency-window=5", "--consistency-window"),
        ("--namespace=default", "KUBECONFIG"),
    ] {
        let error = provider_sakey(&[&address, flag], b"").await.failure();
        assert!(error.contains(expected) && !error.contains("panicked"), "{flag}: {error}");
    }
}

#[tokio::test]
async fn the_keyrings_namespace_can_come_from_the_environment() {
    let world = World::builder().stopped().start().await;
    world.provider.reconfigure(|launch| {
        launch.without("--namespace").without("--debug").env("POD_NAMESPACE", &world.system_namespace)
    });
    world.provider.start().await;
    world.ends_with_one_key(&world.apply_key("app", json!({})).await).await;

    assert_eq!(world.keyrings().await.len(), 1);
    assert!(!world.provider.log().contains("DEBUG"));
}

/// Sixteen stands for a container's usual 1,024, which requests to slow stores can use up.
#[tokio::test]
async fn a_low_soft_limit_on_open_files_does_not_stop_it() {
    let wrapper = scratch_dir("limited").join("provider-sakey");
    let script = format!("#!/bin/sh\nulimit -Sn 16\nexec '{}' \"$@\"\n", built("provider-sakey").display());
    // A file that this process has open for writing can't be run, and other tests' children would keep it open.
    let mut save = command("sh");
    save.args(["-c", r#"cat >"$0" && chmod +x "$0""#]).arg(&wrapper);
    run(save, script.as_bytes()).await.success();

    let world = World::builder().provider(|launch| launch.binary(wrapper)).start().await;
    world.ends_with_one_key(&world.apply_key("app", json!({})).await).await;
}

#[tokio::test]
async fn a_resource_outside_the_selector_is_left_alone() {
    let world = World::start().await;
    let unlabelled =
        merged(world.key_manifest("unlabelled"), json!({"metadata": {"namespace": world.namespace}}));
    let before = world.kube.apply(&unlabelled).await;

    world.ends_with_one_key(&world.apply_key("selected", json!({})).await).await;
    assert_eq!(world.get(&before.reference()).await, before);
}

/// The time between the provider's first requests about the first and the eighth of its resources.
async fn time_for_eight_passes(launch: fn(Launch) -> Launch) -> Duration {
    let world = World::builder().provider(launch).stopped().start().await;
    let names: Vec<_> = (0..8).map(|number| format!("missing-{number}")).collect();
    for name in &names {
        world.apply_key(name, json!({"providerConfigRef": {"name": name}})).await;
    }
    world.provider.start().await;
    let mut starts = Vec::new();
    for name in &names {
        let about_it = Match::any().path(format!("/serviceaccountkeys/{name}"));
        let first = async || world.proxy.requests(&about_it).first().map(|request| request.at);
        starts.push(world.eventually("each resource has had a pass", first).await);
    }
    starts.sort();
    starts[7] - starts[0]
}

#[tokio::test]
async fn max_reconcile_rate_slows_the_passes() {
    // The run with no limit shows that it isn't the machine that is slow.
    let (limited, unlimited) = tokio::join!(
        time_for_eight_passes(|launch| launch.flag("--max-reconcile-rate", 1)),
        time_for_eight_passes(|launch| launch),
    );
    assert!(
        limited >= unlimited + Duration::from_secs(4),
        "{limited:?} with the limit, {unlimited:?} without"
    );
}

#[tokio::test]
async fn it_is_healthy_at_once_and_ready_once_it_has_listed_its_resources() {
    let world = World::builder().stopped().start().await;
    let list = world.proxy.inject(Match::method(Verb::GET).path("/serviceaccountkeys"), Mishap::HoldRequest);
    world.provider.spawn();
    list.until_fired(1).await;

    world.until("it is healthy", async || world.provider.get("/healthz").await.0 == 200).await;
    assert_eq!(world.provider.get("/readyz").await.0, 503);
    list.lift();
    world.until("it is ready", async || world.provider.get("/readyz").await.0 == 200).await;
}

#[tokio::test]
async fn metrics_count_the_resources() {
    let world = World::start().await;
    world.apply_key("works", json!({})).await;
    world.apply_key("fails", json!({"providerConfigRef": {"name": "missing"}})).await;

    let gvk = format!(r#"gvk="{NAMESPACED}, Kind=ServiceAccountKey""#);
    for (gauge, expected) in [("exists", 2.0), ("ready", 1.0), ("synced", 1.0)] {
        let name = format!("crossplane_managed_resource_{gauge}");
        let counted = async || world.provider.metric(&name, &[&gvk]).await == Some(expected);
        world.until(&format!("{name} is {expected}"), counted).await;
    }
}

#[tokio::test]
async fn sigterm_stops_an_idle_provider_cleanly() {
    let world = World::start().await;
    world.ends_with_one_key(&world.apply_key("app", json!({})).await).await;
    assert_eq!(world.provider.terminate().await.code(), Some(0));
    assert!(!world.provider.log().contains("panicked"));
}

#[tokio::test]
async fn sigterm_lets_an_upload_finish_and_be_recorded() {
    let world = World::builder().provider(|launch| launch.flag("--consistency-window", "1h")).start().await;
    let upload = world.google.inject(Fault::new(Method::Upload, Effect::HoldAfter));
    let key = world.apply_key("app", json!({})).await;
    upload.arrived().await;

    let answer_late = async {
        tokio::time::sleep(Duration::from_millis(500)).await;
        upload.release();
    };
    let (status, ()) = tokio::join!(world.provider.terminate(), answer_late);
    assert_eq!(status.code(), Some(0));
    assert!(world.keyring().await.text("keyring.json").contains(&world.cloud_keys()[0]));

    world.provider.start().await;
    world.ends_with_one_key(&key).await;
    assert_eq!(world.google.count(Method::Upload), 1);
}

#[tokio::test]
async fn it_watches_only_its_own_secrets_with_paged_lists_and_is_never_forbidden() {
    let world = World::start().await;
    let key = world.apply_key("app", json!({})).await;
    world.ends_with_one_key(&key).await;
    world.delete(&key).await;

    let reads_of_secrets = world.proxy.requests(&Match::method(Verb::GET).path("/secrets?"));
    assert!(reads_of_secrets.iter().any(|read| read.path.contains("watch=true")));
    for read in reads_of_secrets {
        assert!(read.path.contains("Selector="), "it reads every Secret: {}", read.path);
        assert!(read.path.contains("watch=true") || read.path.contains("limit="), "unpaged: {}", read.path);
    }
    for request in world.proxy.requests(&Match::any()) {
        assert!(!request.path.contains("sendInitialEvents"), "a streaming list: {}", request.path);
        assert_ne!(request.upstream_status, Some(403), "{} {}", request.method, request.path);
    }
}

#[tokio::test]
async fn kubectl_get_shows_crossplanes_columns() {
    let world = World::start().await;
    let key = world.apply_key("app", json!({})).await;
    let key_id = world.ends_with_one_key(&key).await;
    world
        .until_object(&key, "it is named", |it| it["metadata"]["annotations"].to_string().contains(&key_id))
        .await;

    // Other tests have cluster-scoped keys, which no namespace filters out.
    let ours = format!("--selector={}={}", e2e::WORLD_LABEL, world.name);
    let table =
        world.cluster.kubectl(&["get", "managed", "-n", &world.namespace, &ours], b"").await.success();
    let rows: Vec<Vec<_>> = table.lines().map(|line| line.split_whitespace().collect()).collect();
    assert_eq!(rows[0], ["NAME", "READY", "SYNCED", "UP-TO-DATE", "EXTERNAL-NAME", "AGE"]);
    assert_eq!(rows[1][1..5], ["True", "True", "True", &key_id]);
}

#[tokio::test]
async fn kubectl_explain_is_a_manual() {
    let cluster = Cluster::shared().await;
    for (field, expected) in [
        ("serviceaccountkey.spec.forProvider", "unique ID"),
        ("serviceaccountkey.spec.forProvider.rotation", "overlap"),
        ("serviceaccountkey.status.atProvider", "keyId"),
        ("clusterproviderconfig.spec.allow", "serviceAccounts"),
    ] {
        let manual = cluster.kubectl(&["explain", "--api-version", NAMESPACED, field], b"").await.success();
        assert!(manual.contains(expected) && !manual.contains("<no description>"), "{manual}");
    }
}

#[tokio::test]
async fn the_crds_command_gives_what_is_committed() {
    let files = |folder: &std::path::Path| {
        let paths = std::fs::read_dir(folder).unwrap().map(|file| file.unwrap().path());
        let named =
            paths.map(|path| (path.file_name().unwrap().to_owned(), std::fs::read_to_string(path).unwrap()));
        std::collections::BTreeMap::from_iter(named)
    };
    let written = scratch_dir("crds");
    provider_sakey(&["crds", "--output-dir", written.to_str().unwrap()], b"").await.success();
    let committed = files(&in_repository("crds"));
    assert!(files(&written) == committed, "crds/ is out of date. Run: make crds");

    let printed = provider_sakey(&["crds"], b"").await.success();
    let dry_run = ["apply", "--dry-run=server", "-o", "name", "-f", "-"];
    let accepted = Cluster::shared().await.kubectl(&dry_run, printed.as_bytes()).await.success();
    assert_eq!(accepted.lines().count(), committed.len());
}

#[tokio::test]
async fn the_short_name_finds_a_namespaced_key_and_its_status_shows_a_standing_warning() {
    let world = World::start().await;
    let key = world.apply_key("app", json!({"forProvider": {"revokedKeyIds": ["mistyped"]}})).await;
    world.up_to_date(&key).await;
    let shown = world
        .cluster
        .kubectl(&["get", "sak", "app", "-n", &world.namespace, "-o", "json"], b"")
        .await
        .success();
    assert!(shown.contains("lists mistyped, which is not a key of this resource"), "{shown}");
}
