//! `cargo install`, from outside the checkout.

use std::fs;
use std::path::Path;
use std::process::Command;

use e2e::host::{command, scratch_dir};
use e2e::prelude::*;

use crate::support::{build_step, path_from, take_examples_to_ready, text};

fn cargo(folder: &Path) -> Command {
    let mut cargo = Command::new(env!("CARGO"));
    // Cargo sets these for the running test, and build scripts that watch them would run again.
    for (name, _) in std::env::vars_os() {
        if ["CARGO_PKG_", "CARGO_MANIFEST_"].iter().any(|ours| name.to_string_lossy().starts_with(ours)) {
            cargo.env_remove(name);
        }
    }
    let shared = path_from("RELEASE_DIR");
    cargo.current_dir(folder).env("CARGO_TARGET_DIR", &shared).env("CARGO_BUILD_BUILD_DIR", &shared);
    cargo
}

async fn installs_prints_its_crds_and_makes_a_key(source: &[&str]) {
    let root = scratch_dir("installed");
    build_step(cargo(&root).args(["install", "--locked", "--root", text(&root)]).args(source));
    let binary = root.join("bin/provider-sakey");

    let cluster = Cluster::start_bare().await;
    let crds = build_step(command(&binary).current_dir(&root).arg("crds"));
    let applied = cluster.kubectl(&["apply", "--server-side", "-f", "-"], crds.as_bytes()).await.success();
    assert_eq!(applied.lines().count(), fs::read_dir(in_repository("crds")).unwrap().count());

    let admin = cluster.kubeconfig.clone();
    let world = World::builder().whole_cluster().cluster(cluster).stopped().start().await;
    world.provider.reconfigure(|launch| launch.binary(binary).env("KUBECONFIG", admin.display()));
    world.provider.start().await;
    take_examples_to_ready(&world).await;
}

#[tokio::test]
#[ignore = "needs a release build: make test-install"]
async fn the_last_commit_installs_from_git() {
    let url = reqwest::Url::from_directory_path(in_repository("")).unwrap();
    installs_prints_its_crds_and_makes_a_key(&["--git", url.as_str(), "provider-sakey"]).await;
}

#[tokio::test]
#[ignore = "needs a release build: make test-install"]
async fn the_packaged_crate_installs() {
    let package = ["package", "--locked", "--no-verify", "--allow-dirty", "--package", "provider-sakey"];
    build_step(cargo(&in_repository("")).args(package));
    let (name, folder) = (concat!("provider-sakey-", env!("CARGO_PKG_VERSION")), scratch_dir("crate"));
    let archive = path_from("RELEASE_DIR").join(format!("package/{name}.crate"));
    // With their packed times, Cargo could take these files for ones that it has already built.
    build_step(command("tar").args(["--touch", "-xf"]).arg(archive).current_dir(&folder));
    installs_prints_its_crds_and_makes_a_key(&["--path", text(&folder.join(name))]).await;
}
