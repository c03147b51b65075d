//! The commands in the guides, run as they are written.

use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::Path;

use e2e::examples::Example;
use e2e::host::programs::{built, installed};
use e2e::host::{command, run_within, scratch_dir};
use e2e::prelude::*;

use super::{blocks, read};
use crate::restore::lose;
use crate::rotation::{key_after, rotation, until_states};

/// The `sh` blocks under one heading of a page.
fn commands(page: &str, heading: &str) -> String {
    let text = read(page);
    let section =
        text.split("\n##").find(|it| it.trim_start_matches(['#', ' ']).starts_with(heading)).expect(heading);
    let script: String =
        blocks(section).filter(|(language, _)| *language == "sh").map(|(_, block)| block).collect();
    assert!(!script.is_empty(), "{page} has no commands under {heading}");
    script
}

async fn follow(world: &World, folder: &Path, page: &str, heading: &str) -> String {
    run_script(world, folder, &commands(page, heading)).await
}

/// Runs it in `folder`, whose programs come first on the path.
async fn run_script(world: &World, folder: &Path, script: &str) -> String {
    let kubectl = installed("base", "kubectl");
    let (tools, ours) = (kubectl.parent().unwrap().display(), folder.display());
    let path = format!("{ours}:{tools}:{}", std::env::var("PATH").unwrap());
    let mut shell = command("sh");
    shell.args([
        "-ec",
        &script.replace("--timeout=10m", "--timeout=90s").replace("--wait", "--wait --timeout=90s"),
    ]);
    shell.current_dir(folder).env("PATH", path).env("KUBECONFIG", &world.cluster.kubeconfig);
    shell.envs(world.find_secret("billing-key").await.map(|secret| ("KEY_ID", secret.text("keyId"))));
    run_within(2 * e2e::wait::PATIENCE, shell, b"").await.success()
}

/// `gcloud` is a stand-in that prints a token, so the accounts and grants of the guide are made here.
#[tokio::test]
async fn outside_gke_the_provider_ends_up_rotating_its_own_key_and_uninstalling_keeps_the_keys() {
    let world = World::builder().whole_cluster().start().await;
    world.grant_consumers_role().await;
    let [admin, billing] = ["provider-sakey", "billing"]
        .map(|name| world.google.create_account(&format!("{name}@my-project.iam.gserviceaccount.com")).email);
    let key_admin =
        ["create", "delete", "disable", "get", "list"].map(|verb| format!("iam.serviceAccountKeys.{verb}"));
    let key_admin = Vec::from_iter(key_admin.iter().map(String::as_str).chain(["iam.serviceAccounts.get"]));
    for account in [&admin, &billing] {
        world.google.grant(&admin, account, &key_admin);
    }
    let (folder, token) = (scratch_dir("install"), world.google.access_token(google_emulator::ADMIN));
    std::fs::write(folder.join("gcloud"), format!("#!/bin/sh\n[ \"$1\" != auth ] || echo '{token}'\n"))
        .unwrap();
    std::fs::set_permissions(folder.join("gcloud"), PermissionsExt::from_mode(0o755)).unwrap();
    symlink(in_repository("examples"), folder.join("examples")).unwrap();
    symlink(built("provider-sakey"), folder.join("kubectl-sakey")).unwrap();

    // The world has that namespace already. Its config keeps the emulator's endpoints through the guide's apply.
    let script = ["1. Prepare", "Anywhere else", "5. Make a key"]
        .map(|heading| commands("docs/install.md", heading))
        .concat();
    run_script(&world, &folder, &script.replace("kubectl create namespace team-a\n", "")).await;
    world.gone(&Ref::secret(&world.system_namespace, "bootstrap")).await;
    let own = Ref::new(NAMESPACED, "ServiceAccountKey", &world.system_namespace, "provider");
    let first = world.get(&own).await.key_id().to_owned();
    let at_once =
        json!({"keepers": {"a": "b"}, "rotation": {"settle": "0s", "overlap": "0s", "keepDisabled": "0s"}});
    world.edit(&own, json!({"forProvider": at_once})).await;
    world.until("its first key is gone", async || world.google.key(&admin, &first).is_none()).await;
    world.up_to_date(&own).await;

    let keys = || [&admin, &billing].map(|account| world.google.key_ids(account));
    let before = keys();
    // A pasted block carries on after an error, and must not delete what it failed to orphan.
    let removal = commands("docs/upgrade.md", "Remove everything but the keys");
    let refused = removal.replace("kubectl patch", "false");
    run_script(&world, &folder, &format!("set +e\n{refused}true")).await;
    assert_eq!(world.get(&own).await["metadata"]["deletionTimestamp"], Value::Null);

    let shown = follow(&world, &folder, "docs/upgrade.md", "Remove everything but the keys").await;
    assert_eq!(shown.lines().filter(|line| line.ends_with(" Active")).count(), 2, "{shown}");
    assert!(world.kube.find(&world.config()).await.is_none());
    assert!(world.keyrings().await.is_empty() && keys() == before && before.iter().all(|ids| ids.len() == 1));
    let secret = world.secret("billing-key").await;
    assert_eq!(secret["metadata"]["ownerReferences"], Value::Null);
    google_auth_login(&secret.bytes("privateKey")).await.success();
}

#[tokio::test]
async fn the_manuals_commands_rotate_revoke_back_up_and_restore() {
    let world = World::builder().whole_cluster().start().await;
    world.grant_consumers_role().await;
    let folder = scratch_dir("manual");
    symlink(built("provider-sakey"), folder.join("kubectl-sakey")).unwrap();
    let key = Example::read("key.yaml").apply(&world).await.remove(0);
    let first = key_after(&world, &key, rotation(json!({"settle": "0s"}))).await;
    let account = world.get(&key).await.str_at("/spec/forProvider/serviceAccount").to_owned();
    let published = async || world.secret("billing-key").await.text("keyId");

    follow(&world, &folder, "docs/rotation.md", "Rotate now").await;
    let second = published().await;
    assert_eq!(world.google.key_ids(&account), [first.as_str(), &second]);
    let shown = follow(&world, &folder, "docs/rotation.md", "See where it stands").await;
    assert!(shown.contains(&first) && shown.contains("rotation.overlap to pass"), "{shown}");

    let found = follow(&world, &folder, "docs/leaks.md", "Revoke the key").await;
    assert!(found.contains("ServiceAccountKey team-a/billing") && found.contains("1 done"), "{found}");
    let third = published().await;
    assert_eq!(world.google.key_ids(&account), [first.as_str(), &third]);

    follow(&world, &folder, "docs/backup.md", "Back up").await;
    let (secret, writes) = (world.secret("billing-key").await, world.google.writes().len());
    let keyring = world.keyring().await.reference();
    lose(&world, &[key.clone(), keyring.clone(), secret.reference()]).await;
    follow(&world, &folder, "docs/backup.md", "Restore").await;
    assert!(world.secret("billing-key").await.entries() == secret.entries());
    until_states(&world, &key, &["Retiring", "Active"]).await;
    assert_eq!(world.google.writes().len(), writes);

    let found = follow(&world, &folder, "docs/backup.md", "A keyring that can't be read").await;
    assert!(found.contains(&keyring.name) && found.contains("team-a/billing"), "{found}");
}
