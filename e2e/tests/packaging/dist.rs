//! `make dist` and `make publish`, from debug builds, to a registry on loopback.

use std::fs;
use std::path::Path;
use std::process::Command;

use e2e::host::programs::{built, installed};
use e2e::host::{command, dead_end, run, scratch_dir};
use e2e::kubernetes::yaml_documents;
use e2e::prelude::*;

use crate::support::{Helm, Registry, build_step, make, start_the_deployment, take_examples_to_ready, text};

const VERSION: &str = env!("CARGO_PKG_VERSION");
const MAINTAINER: &str = "Platform: \"keys\" <keys@example.org>";

/// Nothing may reach Sigstore, so a program that tried would fail.
fn offline(command: &mut Command) -> &mut Command {
    let nowhere = format!("http://{}", dead_end());
    command.env("HTTPS_PROXY", &nowhere).env("TUF_MIRROR", &nowhere).env("COSIGN_PASSWORD", "")
}

fn cosign(folder: &Path, arguments: &[&str]) -> Command {
    let mut cosign = command(installed("cosign", "cosign"));
    offline(&mut cosign).current_dir(folder).args(arguments);
    cosign
}

#[tokio::test]
#[ignore = "needs Go: make test-dist"]
async fn a_release_is_pushed_signed_and_verified_and_makes_a_key_outside_the_checkout() {
    let (registry, dist, keys) = (Registry::start().await, scratch_dir("dist"), scratch_dir("cosign"));
    let place = format!("{}/platform", registry.address);
    let make = |target| {
        let mut make = make(target, &built("provider-sakey"), &built("function-connection-secret"), &dist);
        offline(&mut make)
            .env("REGISTRY", &place)
            .env("MAINTAINER", MAINTAINER)
            .env("REPOSITORY", "https://example.org/sakey");
        make.env("COSIGN_KEY", keys.join("cosign.key")).env("DOCKER_CONFIG", &keys).env_remove("TAG");
        make
    };
    build_step(&mut make("dist"));
    let check_sums = || build_step(command("sha256sum").args(["--check", "SHA256SUMS"]).current_dir(&dist));
    assert_eq!((check_sums().lines().count(), fs::read_dir(&dist).unwrap().count()), (5, 6));

    for prefix in ["cosign", "other"] {
        build_step(&mut cosign(&keys, &["generate-key-pair", "--output-key-prefix", prefix]));
    }
    let mistagged = make("publish").env("TAG", "v9.9.9").output().unwrap();
    assert!(String::from_utf8_lossy(&mistagged.stderr).contains("Make them agree"));
    build_step(&mut make("push"));
    assert!(!dist.join("SHA256SUMS.bundle").exists());
    build_step(&mut make("publish"));
    let [provider, function] =
        ["provider-sakey", "function-connection-secret"].map(|name| format!("{place}/{name}:v{VERSION}"));
    let (sums, bundle) = (dist.join("SHA256SUMS"), dist.join("SHA256SUMS.bundle"));
    for signed in [
        &["verify", &provider][..],
        &["verify", &function],
        &["verify", &format!("{place}/charts/provider-sakey:{VERSION}")],
        &["verify-blob", "--bundle", text(&bundle), text(&sums)],
    ] {
        let flags = |key| ["--key", key, "--insecure-ignore-tlog", "--new-bundle-format=false"];
        run(cosign(&keys, &[signed, &flags("cosign.pub")].concat()), b"").await.success();
        run(cosign(&keys, &[signed, &flags("other.pub")].concat()), b"").await.failure();
    }
    check_sums();

    for package in [provider.as_str(), &function] {
        let metadata =
            yaml_documents(&fs::read_to_string(registry.pull(package).root.join("package.yaml")).unwrap())
                .remove(0);
        let annotation =
            |name: &str| &metadata["metadata"]["annotations"][format!("meta.crossplane.io/{name}")];
        assert_eq!(annotation("maintainer"), MAINTAINER);
        assert!(
            ["source", "license", "description", "readme"]
                .into_iter()
                .all(|name| annotation(name).is_string()),
            "{metadata}"
        );
    }

    let name = format!(
        "provider-sakey-{VERSION}-linux-{}",
        if cfg!(target_arch = "x86_64") { "amd64" } else { "arm64" }
    );
    the_sbom_is_valid_and_lists_what_is_shipped(&dist.join(format!("{name}.spdx.json")));
    let unpacked = scratch_dir("unpacked");
    build_step(command("tar").arg("-xf").arg(dist.join(format!("{name}.tar.gz"))).current_dir(&unpacked));
    the_chart_and_the_archive_make_a_key(&place, &unpacked.join(name)).await;
}

#[tokio::test]
async fn a_mistake_in_a_releases_variables_shows_before_anything_is_built() {
    let check = async |changed: &[(&str, &str)]| {
        let mut check = command(in_repository("package/check-release.sh"));
        check.arg("1.2.3").env("TAG", "v1.2.3").env("MAINTAINER", MAINTAINER);
        check.env("REGISTRY", "registry.example.org/platform").env("REGISTRY_HOST", "registry.example.org");
        check.envs(changed.iter().copied());
        run(check, b"").await
    };
    check(&[]).await.success();
    for (name, value, cause) in [
        ("REGISTRY", "registry.example.org/Platform", "lower case"),
        ("REGISTRY", "registry.example.org/platform/", "no final slash"),
        ("REGISTRY_HOST", "", "Set REGISTRY_HOST"),
        ("MAINTAINER", "", "Set MAINTAINER"),
        ("TAG", "1.2.3", "Make them agree"),
    ] {
        let refusal = check(&[(name, value)]).await.failure();
        assert!(refusal.contains(cause), "{name}={value}: {refusal}");
    }
}

fn the_sbom_is_valid_and_lists_what_is_shipped(file: &Path) {
    build_step(command(installed("spdx", "pyspdxtools")).arg("--infile").arg(file));
    let sbom: Value = serde_json::from_slice(&fs::read(file).unwrap()).unwrap();
    let has = |name: &str| sbom["packages"].as_array().unwrap().iter().any(|package| package["name"] == name);
    assert_eq!(
        ["aws-lc-sys", "rsa", "prost", "stateright", "e2e"].map(has),
        [true, true, true, false, false]
    );
}

async fn the_chart_and_the_archive_make_a_key(place: &str, archive: &Path) {
    let (cluster, chart) = (Cluster::start_bare().await, format!("oci://{place}/charts/provider-sakey"));
    Helm::of(&cluster)
        .run(&[
            "install",
            "sakey",
            &chart,
            "--plain-http",
            "--create-namespace",
            "--set=roles.consumers=true",
        ])
        .await
        .success();
    let world = World::builder().whole_cluster().cluster(cluster).stopped().start().await;
    let container = start_the_deployment(&world).await;
    assert_eq!(container["image"], format!("{place}/provider-sakey:v{VERSION}"));
    world.provider.terminate().await;
    world.provider.reconfigure(|launch| launch.binary(archive.join("provider-sakey")));
    world.provider.start().await;
    let key = take_examples_to_ready(&world).await;
    world.until_object(&key.reference(), "it is Synced", |key| key.is("Synced")).await;

    let mut shell = command("bash");
    shell.current_dir(archive).env("KUBECONFIG", &world.cluster.kubeconfig);
    let script = b"set -e; . completions/provider-sakey.bash; complete -p provider-sakey; ./kubectl-sakey status -n team-a billing";
    assert!(run(shell, script).await.success().contains(key.key_id()));
}
