//! A private key goes to the keyring and to its destinations, and nowhere else.

use base64::prelude::*;
use e2e::prelude::*;

/// Pieces of a private key's secret half, as they would look in PEM, hex, a byte list or nested base64.
fn traces(credentials: &Value) -> Vec<String> {
    let pem = credentials["private_key"].as_str().unwrap();
    let der = BASE64_STANDARD
        .decode(pem.lines().filter(|line| !line.starts_with('-')).collect::<String>())
        .unwrap();
    // The modulus, which is public, ends before byte 320, and so before the PEM's ninth line.
    let (bytes, lines) = (&der[320..], pem.lines().skip(9).filter(|line| line.len() == 64));

    let mut pieces: Vec<&[u8]> = lines.map(|line| &line.as_bytes()[..30]).collect();
    let mut traces: Vec<String> = pieces.iter().map(|piece| String::from_utf8_lossy(piece).into()).collect();
    pieces.extend(bytes.chunks_exact(30));
    for piece in pieces {
        traces.push(piece.iter().map(|byte| format!("{byte:02x}")).collect());
        traces.push(format!("{piece:?}").trim_matches(['[', ']']).to_owned());
        for shift in 0..3 {
            let aligned = &piece[shift..shift + 27];
            traces.extend([BASE64_STANDARD.encode(aligned), BASE64_URL_SAFE.encode(aligned)]);
        }
    }
    traces
}

#[tokio::test]
async fn no_private_key_reaches_logs_events_status_metrics_or_the_cloud() {
    let world = World::start().await;
    // Errors are where secrets tend to leak, so each step fails before it works.
    world.google.inject(Fault::new(Method::Upload, Effect::StatusAfter(503)));
    world.google.inject(Fault::new(Method::Token, Effect::StatusBefore(500)).on(&world.account));
    world.google.inject(Fault::new(Method::Delete, Effect::StatusBefore(500)));
    world.proxy.inject(world.keyring_writes().times(1), Mishap::Answer(500));
    let holds_a_key = world.keyring_writes().when(|request| request.text().len() > 3000);
    let denials = [holds_a_key, world.secret_writes()]
        .map(|writes| world.proxy.inject(writes.times(1), Mishap::DenyAdmission));

    let key = world.apply_key("app", json!({})).await;
    let history = world.kube.history(&key).await;
    world.ends_with_one_key(&key).await;
    let (secret, keyring) = (world.secret("app").await, world.keyring().await);
    assert!(denials.iter().all(|denial| denial.fired() == 1));
    let config = world.get(&world.config()).await;
    world.delete(&key).await;

    let published = traces(&secret.json("privateKey"));
    let providers_own = traces(&world.get(&world.credentials).await.json("credentials.json"));
    for holder in [secret.to_string(), secret.text("privateKey"), keyring.to_string()] {
        assert!(
            published.iter().any(|trace| holder.contains(trace)),
            "the search misses a key that is there"
        );
    }

    let log = world.provider.log();
    assert!(log.contains("DEBUG"));
    let events = world.kube.list("v1", "Event", &world.namespace, "").await;
    let other_requests =
        world.proxy.requests(&Match::any().when(|request| !request.path.contains("/secrets")));
    for (place, text) in [
        ("the log", log),
        ("events", events.iter().map(|event| event.to_string()).collect()),
        ("the resource", history.versions().iter().map(|version| version.to_string()).collect()),
        ("the config", config.to_string()),
        ("the Secrets' metadata", format!("{}{}", secret["metadata"], keyring["metadata"])),
        ("metrics", world.provider.metrics().await),
        ("requests to Google", world.google.requests().iter().map(|request| request.raw()).collect()),
        ("other requests to Kubernetes", other_requests.iter().map(|request| request.text()).collect()),
    ] {
        assert!(!text.is_empty(), "there is nothing in {place} to search");
        let leaked = published.iter().chain(&providers_own).any(|trace| text.contains(trace));
        assert!(!leaked && !text.contains("BEGIN PRIVATE KEY"), "a private key is in {place}");
        // A denied keyring holds a key that is never published, so it is known by how its record starts.
        assert!(!text.contains(&BASE64_STANDARD.encode(r#"{"version":1"#)), "a keyring is in {place}");
    }
}
