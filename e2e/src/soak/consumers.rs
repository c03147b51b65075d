//! One consumer for each destination of each resource.

use std::time::{Duration, Instant};

use futures::future::join_all;
use serde_json::Value;
use tokio::time::sleep;

use super::fleet::Resource;
use super::{OVERLAP, Soak};
use crate::consumer::login_with;
use crate::destinations::Destination;
use crate::host::http_client;

/// A credentials file, as a consumer keeps it between two reads.
struct Kept {
    file: Value,
    read_at: Instant,
    life: usize,
}

impl Soak {
    /// Runs for ever.
    pub(super) async fn consume(&self) {
        let http = http_client();
        let all = self
            .fleet
            .iter()
            .flat_map(|resource| resource.destinations.iter().map(move |at| (resource, *at)));
        let pause =
            (Duration::from_millis(30) * self.fleet.len() as u32).clamp(Duration::from_secs(1), OVERLAP / 3);
        let consumers = all.map(async |(resource, destination)| {
            sleep(pause.mul_f64(rand::random())).await;
            let mut kept = None;
            loop {
                kept = self.read(resource, destination).await.or(kept);
                // It signs in with what it read a while ago, as a pod does, so that a short overlap shows.
                sleep(pause).await;
                if let Some(kept) = &kept {
                    let outcome = login_with(&http, &kept.file).await;
                    self.judge(resource, destination, kept, outcome.err());
                }
            }
        });
        join_all(consumers).await;
    }

    async fn read(&self, resource: &Resource, destination: Destination) -> Option<Kept> {
        let (read_at, life) = (Instant::now(), resource.life()?);
        Some(Kept { file: self.destinations.credentials(destination, &resource.name).await?, read_at, life })
    }

    fn judge(
        &self,
        resource: &Resource,
        destination: Destination,
        kept: &Kept,
        refusal: Option<anyhow::Error>,
    ) {
        let id = kept.file["private_key_id"].as_str().unwrap_or_default();
        let was_given_up = self.revoked.lock().unwrap().contains(id) || resource.life() != Some(kept.life);
        let mut report = self.report.lock().unwrap();
        report.logins += 1;
        match refusal {
            None => {}
            Some(_) if was_given_up => report.refused_after_revocation += 1,
            // No key is promised to work for longer than that after it was read.
            Some(_) if kept.read_at.elapsed() >= OVERLAP => report.refused_after_overlap += 1,
            Some(error) => {
                report.failed_logins.push(format!("{} from {destination:?}: {error:#}", resource.name))
            }
        }
    }
}
