//! Every file under `examples/` is applied, and every ServiceAccountKey in one must become Ready.
//!
//! A new example needs nothing here: the namespaces, accounts and credentials that it names are created
//! for it. One that needs more goes in [`ELSEWHERE`].

use e2e::examples;
use e2e::prelude::*;

/// Files or folders under `examples/` that need more than this lab, each with the test that applies it.
const ELSEWHERE: &[(&str, &str)] = &[
    ("references", "e2e/tests/scenarios/contract/references.rs"),
    ("compositions", "e2e/tests/packaging/crossplane/compositions.rs"),
    ("stores", "e2e/tests/scenarios/stores/logins.rs"),
    ("entra", "e2e/tests/scenarios/entra/life.rs"),
    ("outside-stores", "e2e/tests/scenarios/stores/outside.rs"),
];

#[tokio::test]
async fn every_example_is_accepted_and_its_keys_become_ready() {
    let world = World::builder().whole_cluster().start().await;
    world.grant_consumers_role().await;
    let mut keys = Vec::new();
    for example in examples::all() {
        if !ELSEWHERE.iter().any(|(path, _)| example.path.starts_with(path)) {
            let applied = example.apply(&world).await;
            keys.extend(applied.into_iter().filter(|object| object.kind == "ServiceAccountKey"));
        }
    }

    assert!(!keys.is_empty());
    for key in &keys {
        world.ready(key).await;
        world.until_condition(key, "Synced", "True").await;
    }
    google_auth_login(&world.secret("billing-key").await.bytes("privateKey")).await.success();
}

#[test]
fn examples_that_are_applied_elsewhere_are_named_there() {
    for (path, test) in ELSEWHERE {
        assert!(in_repository("examples").join(path).exists(), "examples/{path} does not exist");
        assert!(
            std::fs::read_to_string(in_repository(test)).unwrap().contains(path),
            "{test} never names {path}"
        );
    }
}

#[tokio::test]
async fn the_demo_runs_to_its_end() {
    let provider = e2e::host::programs::built("provider-sakey");
    let mut demo = std::process::Command::new(env!("CARGO_BIN_EXE_lab"));
    demo.arg("demo").env("SAKEY_BIN_DIR", provider.parent().unwrap());
    // It starts a control plane of its own, beside those of the other tests.
    let story = e2e::host::run_within(e2e::wait::PATIENCE * 4, demo, b"").await.success();
    for part in ["exactly one key", "restarted Deployment billing", "waits for the Pods", "0 failures"] {
        assert!(story.contains(part), "{part:?} is not in:\n{story}");
    }
}
