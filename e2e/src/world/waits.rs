//! Waits that show the state of the world when they time out.

use std::fmt::Write;
use std::time::Duration;

use super::World;
use crate::kubernetes::{Condition, Event, Object, Ref};
use crate::wait::{self, PATIENCE};

impl World {
    /// The first value that `probe` gives. `what` completes "timed out waiting until …".
    pub async fn eventually<T>(&self, what: &str, mut probe: impl AsyncFnMut() -> Option<T>) -> T {
        let found = wait::poll(PATIENCE, async || {
            if let Some(status) = self.provider.crashed() {
                panic!("the provider ended with {status}, while waiting until {what}");
            }
            probe().await
        });
        match found.await {
            Some(value) => value,
            None => panic!("timed out waiting until {what}\n{}", self.describe().await),
        }
    }

    pub async fn until(&self, what: &str, mut holds: impl AsyncFnMut() -> bool) {
        self.eventually(what, async || holds().await.then_some(())).await;
    }

    /// Checks again and again, for `duration`, that something stays true.
    pub async fn consistently(&self, what: &str, duration: Duration, mut holds: impl AsyncFnMut() -> bool) {
        if wait::poll(duration, async || (!holds().await).then_some(())).await.is_some() {
            panic!("it stopped being true that {what}\n{}", self.describe().await);
        }
        assert_eq!(self.provider.crashed(), None, "the provider ended");
    }

    /// The object, once it exists and passes `check`.
    pub async fn until_object(&self, object: &Ref, what: &str, check: impl Fn(&Object) -> bool) -> Object {
        self.show_on_failure(object);
        self.eventually(&format!("{object}: {what}"), async || self.kube.find(object).await.filter(&check))
            .await
    }

    /// The object, once the condition has this status for its current generation.
    pub async fn until_condition(&self, object: &Ref, kind: &str, status: &str) -> Object {
        let check = |found: &Object| found.current_condition(kind).is_some_and(|it| it.status == status);
        self.until_object(object, &format!("{kind} is {status}"), check).await
    }

    pub async fn ready(&self, object: &Ref) -> Object {
        self.until_condition(object, "Ready", "True").await
    }

    /// The resource, once its latest edit has reached its destinations.
    pub async fn up_to_date(&self, object: &Ref) -> Object {
        self.until_condition(object, "UpToDate", "True").await
    }

    /// The `Synced=False` condition, once its message contains `part`.
    pub async fn sync_error(&self, object: &Ref, part: &str) -> Condition {
        let error = |found: &Object| {
            found.current_condition("Synced").filter(|it| it.status == "False" && it.message.contains(part))
        };
        let what = format!("Synced is False and says {part:?}");
        error(&self.until_object(object, &what, |found| error(found).is_some()).await).expect("just seen")
    }

    /// The first event about the object that passes `check`.
    pub async fn until_event(&self, object: &Ref, check: impl Fn(&Event) -> bool) -> Event {
        let what = format!("{object} has the expected event");
        self.eventually(&what, async || self.events(object).await.into_iter().find(&check)).await
    }

    pub async fn gone(&self, object: &Ref) {
        self.until(&format!("{object} is gone"), async || self.kube.find(object).await.is_none()).await;
    }

    /// Deletes the object, and waits until it is gone.
    pub async fn delete(&self, object: &Ref) {
        self.kube.delete(object).await;
        self.gone(object).await;
    }

    pub(super) fn show_on_failure(&self, object: &Ref) {
        let mut shown = self.shown_on_failure.lock().unwrap();
        shown.retain(|other| other != object);
        // A Secret's content stays out of test logs.
        shown.extend((object.kind != "Secret").then(|| object.clone()));
    }

    /// The objects that were last applied or waited for, with their events.
    pub async fn describe(&self) -> String {
        let latest: Vec<Ref> = self.shown_on_failure.lock().unwrap().iter().rev().take(4).cloned().collect();
        let mut report = String::new();
        for object in latest {
            writeln!(report, "--- {object}").unwrap();
            match self.kube.find(&object).await {
                Some(Object(mut found)) => {
                    found["metadata"].as_object_mut().map(|metadata| metadata.remove("managedFields"));
                    report += &serde_saphyr::to_string(&found).unwrap_or_else(|_| found.to_string());
                }
                None => report += "It does not exist.\n",
            }
            for Event { kind, reason, message, .. } in self.events(&object).await {
                writeln!(report, "event: {kind} {reason}: {message}").unwrap();
            }
        }
        report
    }
}
