//! Events, in core/v1: Crossplane grants providers no access to `events.k8s.io`.

use std::sync::atomic::{AtomicI64, Ordering};
use std::time::Duration;

use futures::StreamExt;
use jiff::Timestamp;
use k8s_openapi::api::core::v1::{Event, EventSource, ObjectReference};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{ObjectMeta, Time};
use kube::Api;
use kube::api::PostParams;
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;

use super::bounded;
use crate::api::Kind;

const COMPONENT: &str = "provider-sakey";
const LONGEST_MESSAGE: usize = 2048;
/// Past this many waiting events, new ones are only logged. A pass never waits for an event.
const BACKLOG: usize = 4096;
/// Enough to keep up with the passes of a burst.
const AT_ONCE: usize = 16;

pub struct Recorder {
    queue: mpsc::Sender<Event>,
    last_stamp: AtomicI64,
}

impl Recorder {
    /// The future sends the events. Once `done` is cancelled, it sends what is left and ends.
    pub fn new(client: kube::Client, done: CancellationToken) -> (Self, impl Future<Output = ()>) {
        let (queue, waiting) = mpsc::channel::<Event>(BACKLOG);
        let events = futures::stream::unfold((waiting, done), async |(mut waiting, done)| {
            let event =
                done.run_until_cancelled(waiting.recv()).await.unwrap_or_else(|| waiting.try_recv().ok())?;
            Some((event, (waiting, done)))
        });
        let sending = events.for_each_concurrent(AT_ONCE, move |event| send(client.clone(), event));
        (Self { queue, last_stamp: AtomicI64::new(0) }, sending)
    }

    pub fn normal(&self, kind: Kind, object: &ObjectMeta, reason: &str, message: &str) {
        tracing::info!(reason, "{message}");
        self.record(kind, object, "Normal", reason, message);
    }

    pub fn warning(&self, kind: Kind, object: &ObjectMeta, reason: &str, message: &str) {
        tracing::warn!(reason, "{message}");
        self.record(kind, object, "Warning", reason, message);
    }

    fn record(&self, kind: Kind, object: &ObjectMeta, type_: &str, reason: &str, message: &str) {
        let now = Timestamp::now();
        let name = object.name.as_deref().unwrap_or_default();
        let prefix = name[..name.floor_char_boundary(200)].trim_end_matches(['.', '-']);
        let event = Event {
            metadata: ObjectMeta {
                name: Some(format!("{prefix}.{:x}", self.stamp(now))),
                namespace: Some(object.namespace.clone().unwrap_or_else(|| "default".into())),
                ..ObjectMeta::default()
            },
            involved_object: ObjectReference {
                api_version: Some(kind.api_version()),
                kind: Some(kind.name().into()),
                name: object.name.clone(),
                namespace: object.namespace.clone(),
                uid: object.uid.clone(),
                ..ObjectReference::default()
            },
            type_: Some(type_.into()),
            reason: Some(reason.into()),
            message: Some(bounded(message, LONGEST_MESSAGE)),
            source: Some(EventSource { component: Some(COMPONENT.into()), host: None }),
            reporting_component: Some(COMPONENT.into()),
            first_timestamp: Some(Time(now)),
            last_timestamp: Some(Time(now)),
            count: Some(1),
            ..Event::default()
        };
        if self.queue.try_send(event).is_err() {
            tracing::debug!(reason, "dropped an event, as too many are waiting");
        }
    }

    /// Rises with each event. Times have whole seconds only, so it is the name that keeps events in order.
    fn stamp(&self, now: Timestamp) -> i64 {
        let now = now.as_nanosecond() as i64;
        let next = |last: i64| now.max(last + 1);
        next(self.last_stamp.update(Ordering::Relaxed, Ordering::Relaxed, next))
    }
}

async fn send(client: kube::Client, event: Event) {
    let api = Api::<Event>::namespaced(client, event.metadata.namespace.as_deref().unwrap_or_default());
    let sent =
        tokio::time::timeout(Duration::from_secs(10), api.create(&PostParams::default(), &event)).await;
    if !matches!(sent, Ok(Ok(_))) {
        // A namespace that is being deleted takes no events, and the log already has the text.
        tracing::debug!(reason = event.reason, "could not record an event");
    }
}
