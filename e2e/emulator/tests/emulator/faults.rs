use std::io::ErrorKind;

use google_emulator::{Effect, Fault, Method};
use tokio::task::JoinHandle;

use crate::*;

fn upload_in_the_background(cloud: &Cloud) -> JoinHandle<anyhow::Result<Response>> {
    let client = cloud.client.clone();
    tokio::spawn(async move { client.upload(NAME, &certificate()).await })
}

fn is_reset(error: &anyhow::Error) -> bool {
    error
        .chain()
        .filter_map(|cause| cause.downcast_ref::<std::io::Error>())
        .any(|e| e.kind() == ErrorKind::ConnectionReset)
}

#[tokio::test]
async fn a_fault_strikes_once_on_its_side_of_the_commit() {
    let cases = [
        (Effect::StatusBefore(503), Some(503), false),
        (Effect::StatusAfter(503), Some(503), true),
        (Effect::Reply(200, "<html>".into()), Some(200), false),
        (Effect::ResetBefore, None, false),
        (Effect::ResetAfter, None, true),
        (Effect::Delay(Duration::from_millis(10)), Some(200), true),
    ];
    for (effect, status, committed) in cases {
        let cloud = Cloud::new().await;
        let fault = cloud.google.inject(Fault::new(Method::Upload, effect.clone()));
        assert!(!fault.fired());
        match cloud.client.upload(NAME, &certificate()).await {
            Ok(answer) => assert_eq!(Some(answer.status), status, "{effect:?}"),
            Err(error) => assert!(status.is_none() && is_reset(&error), "{effect:?}: {error:#}"),
        }
        assert_eq!(cloud.google.keys(APP).len(), usize::from(committed), "{effect:?}");
        let logged = cloud.google.requests().remove(0);
        assert_eq!((logged.status, logged.outcome, logged.faulted), (status, committed.then_some(200), true));
        assert_eq!(logged.principal.unwrap(), ADMIN);
        cloud.add_key().await;
        assert_eq!(fault.count(), 1);
    }
}

#[tokio::test]
async fn a_fault_is_matched_by_method_account_and_count() {
    let cloud = Cloud::new().await;
    let other = cloud.google.inject(Fault::any(Effect::StatusBefore(500)).on(CALLER));
    cloud.google.inject(Fault::new(Method::GetAccount, Effect::StatusBefore(429)).on(APP).skip(1).times(2));
    for expected in [200, 429, 429, 200] {
        assert_eq!([cloud.get(PROVIDER).await.status, cloud.get(NAME).await.status], [200, expected]);
    }
    assert!(!other.fired());

    let outage = cloud.google.inject(Fault::any(Effect::StatusBefore(503)).on(APP).always());
    assert_eq!([cloud.get(NAME).await.status, cloud.log_in("any").await.status], [503, 503]);
    outage.clear();
    assert_eq!(cloud.get(NAME).await.status, 200);
}

#[tokio::test]
async fn a_late_request_lands_after_its_answer_on_release_or_on_time() {
    let cloud = Cloud::new().await;
    let late =
        cloud.google.inject(Fault::new(Method::Upload, Effect::LandLate { status: Some(504), after: LONG }));
    assert_eq!(cloud.upload(&certificate()).await.status, 504);
    assert!(cloud.list().await.is_empty());
    late.release();
    late.landed().await;
    assert_eq!(cloud.list().await.len(), 1);

    let after = Duration::from_millis(20);
    let late = cloud.google.inject(Fault::new(Method::Upload, Effect::LandLate { status: None, after }));
    assert!(cloud.client.upload(NAME, &certificate()).await.is_err());
    late.landed().await;
    assert_eq!(cloud.list().await.len(), 2);
}

#[tokio::test]
async fn a_gate_holds_a_request_until_it_is_released() {
    for (effect, while_held, after) in
        [(Effect::HoldBefore, 0, 1), (Effect::HoldAfter, 1, 1), (Effect::Hang, 0, 0)]
    {
        let cloud = Cloud::new().await;
        let gate = cloud.google.inject(Fault::new(Method::Upload, effect));
        let upload = upload_in_the_background(&cloud);
        gate.arrived().await;
        assert_eq!(cloud.list().await.len(), while_held);
        assert!(!upload.is_finished());
        gate.release();
        assert_eq!(upload.await.unwrap().is_ok(), after == 1);
        assert_eq!(cloud.list().await.len(), after);
    }
}

#[tokio::test]
async fn a_held_request_lands_though_its_client_has_gone() {
    let cloud = Cloud::new().await;
    let gate = cloud.google.inject(Fault::new(Method::Upload, Effect::HoldBefore));
    let upload = upload_in_the_background(&cloud);
    gate.arrived().await;
    upload.abort();
    assert!(upload.await.is_err() && cloud.list().await.is_empty());
    cloud.google.clear_faults();
    gate.landed().await;
    assert_eq!(cloud.list().await.len(), 1);
}

#[tokio::test]
async fn the_log_keeps_what_was_sent_or_only_counts_it() {
    let cloud = Cloud::new().await;
    let id = cloud.add_key().await;
    cloud.list().await;
    let [upload] = &cloud.google.writes()[..] else { panic!("there was one write") };
    assert_eq!(upload.key_id, Some(id));
    assert!(
        ["keys:upload", "publicKeyData", &cloud.client.access_token]
            .iter()
            .all(|part| upload.raw().contains(part))
    );

    cloud.google.clear_requests();
    cloud.google.configure(|s| s.forget_requests = true);
    cloud.list().await;
    assert_eq!((cloud.google.requests().len(), cloud.google.count(Method::List)), (0, 1));
}
