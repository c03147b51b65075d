//! The tour. Whatever it claims it has checked, so it fails rather than tell an untrue story.

use e2e::examples::Example;
use e2e::prelude::*;

pub async fn run() {
    let start = Instant::now();
    let world = crate::start().await;

    let billing = first_key(&world).await;
    let reports = crash(&world).await;
    rotation(&world, &billing).await;
    clean_up(&world, &[billing, reports]).await;
    println!(
        "\nDone in {} s. `make lab` leaves the same lab running for you to try.",
        start.elapsed().as_secs()
    );
}

const BILLING: &str = "billing@demo-project.iam.gserviceaccount.com";

async fn first_key(world: &World) -> Ref {
    heading("1. Ask for a key");
    println!(
        "Applying examples/provider-config.yaml, with its endpoints on the emulator, and examples/key.yaml."
    );
    Example::read("provider-config.yaml").apply(world).await;
    let asked = Instant::now();
    let key = Example::read("key.yaml").apply(world).await.remove(0);
    world.ready(&key).await;
    println!(
        "Ready after {:.1} s: generated here, saved, uploaded, proven, published.",
        asked.elapsed().as_secs_f64()
    );
    world.ends_with_one_key(&key).await;
    kubectl(world, &["get", "managed"]).await;
    kubectl(world, &["get", "secret", "billing-key"]).await;

    heading("2. Log in with it");
    let token = google_auth_login(&world.secret("billing-key").await.bytes("privateKey")).await.success();
    let principal = world.google.token_principal(token.trim()).expect("a token that the emulator issued");
    println!("Google's Python library loaded the Secret's privateKey, and got a token for {principal}.");
    key
}

async fn crash(world: &World) -> Ref {
    heading("3. Kill the provider in the middle of an upload");
    let account = world.add_account("reports");
    let upload = world.google.inject(Fault::new(Method::Upload, Effect::HoldAfter).on(&account));
    let key = world.apply_key("reports", json!({"forProvider": {"serviceAccount": account}})).await;
    upload.arrived().await;
    world.provider.kill();
    let uploaded = world.google.key_ids(&account);
    println!("Google accepted key {}, and the provider got kill -9 before the reply.", uploaded[0]);
    println!("Had Google made that key, its private half would be lost. Starting the provider again.");

    world.provider.start().await;
    assert_eq!(uploaded, [world.ends_with_one_key(&key).await]);
    kubectl(world, &["get", "managed"]).await;
    println!("{account} has exactly one key, that same one, and it logs in.");
    key
}

async fn rotation(world: &World, key: &Ref) {
    heading("4. Rotate a key while a program is using it");
    println!(
        "Shortened: rotation.settle from 60s to 1s, overlap from 24h to 3s, keepDisabled from 24h to 1s."
    );
    let old = world.get(key).await.key_id().to_owned();
    let consumer = Consumer::of_secret(&world.kube, &world.secret_ref("billing-key"), "privateKey");
    consumer.until_it_uses(&old).await;
    println!("A consumer reads the Secret and logs in, over and over. Changing a keeper starts a rotation.");

    let history = world.kube.history(key).await;
    let timings = json!({"settle": "1s", "overlap": "3s", "keepDisabled": "1s"});
    world.edit(key, json!({"forProvider": {"keepers": {"quarter": "Q2"}, "rotation": timings}})).await;
    let (edited, mut shown) = (Instant::now(), String::new());
    let rotated = async || {
        let found = world.get(key).await;
        let states = key_states(&found);
        if states != shown {
            println!("  {:4.1} s  {states}", edited.elapsed().as_secs_f64());
            shown = states;
        }
        found.key_id() != old && found["status"]["atProvider"]["keys"][1].is_null()
    };
    world.until("the old key is gone", rotated).await;

    let new = world.ends_with_one_key(key).await;
    consumer.until_it_uses(&new).await;
    let tally = consumer.stop();
    assert_eq!((tally.failures, tally.key_ids), (vec![], vec![old, new]));
    assert_eq!(history.transitions("Ready"), [true]);
    println!("{} logins and 0 failures. Ready stayed True, and Google holds only the new key.", tally.logins);
}

async fn clean_up(world: &World, keys: &[Ref]) {
    heading("5. Delete the resources");
    for key in keys {
        world.delete(key).await;
    }
    for account in [BILLING, "reports@demo-project.iam.gserviceaccount.com"] {
        assert_eq!(world.google.key_ids(account), [""; 0]);
    }
    world.ends_with_nothing(&keys[0]).await;
    println!("No key is left at Google, and no Secret or keyring in the cluster.");
    assert!(world.provider.terminate().await.success());
}

fn key_states(key: &Object) -> String {
    let keys = key["status"]["atProvider"]["keys"].as_array().into_iter().flatten();
    let text = |field: &Value| field.as_str().unwrap_or("(no ID)").to_owned();
    let states: Vec<_> =
        keys.map(|key| format!("{:8.8} {:8}", text(&key["keyId"]), text(&key["state"]))).collect();
    states.join("   ").trim_end().to_owned()
}

fn heading(text: &str) {
    println!("\n== {text}");
}

async fn kubectl(world: &World, arguments: &[&str]) {
    let arguments = [arguments, &["-n", &world.namespace]].concat();
    println!(
        "\n$ kubectl {}\n{}",
        arguments.join(" "),
        world.cluster.kubectl(&arguments, b"").await.success().trim_end()
    );
}
