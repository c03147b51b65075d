//! A pass's way to the cloud, and the answers that passes share.

use std::collections::HashMap;
use std::hash::{BuildHasher, RandomState};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use jiff::Timestamp;
use tokio::sync::OwnedMutexGuard;
use tokio::time::Instant;

use super::Pass;
use crate::cloud::google::Session;
use crate::cloud::{Caller, Cloud};
use crate::controller::ids::ConfigId;
use crate::controller::runtime::lock;
use crate::controller::runtime::queue::Cause;
use crate::controller::runtime::recall::{Freshness, Recall};
use crate::lifecycle::{
    Aim, CloudError, CloudErrorKind, ConfigRef, Identity, ListedKey, Listing, Owner, Place, Target, TargetId,
    TargetKind,
};

/// What never changes is remembered for this long after its last use.
const LONG: Duration = Duration::from_secs(3600);

/// With the issuer that is expected, since whether a pool provider is fit depends on it.
type ListingOf = (ConfigId, TargetId, Option<String>);

/// Each answer is filed under the config that got it, so that a tenant learns nothing through another's credentials.
#[derive(Default)]
pub struct CloudMemory {
    targets: Recall<(ConfigId, String), Target, Owner>,
    listings: Recall<ListingOf, (Vec<ListedKey>, Option<CloudError>), Owner>,
    identities: Recall<(ConfigId, TargetId, String), Identity, Owner>,
    /// For each quota, the targets that are polled with it, and until when each counts.
    polled: Mutex<HashMap<(String, TargetKind), HashMap<u64, Instant>>>,
    adoptions: [Arc<tokio::sync::Mutex<()>>; 32],
    hasher: RandomState,
}

impl CloudMemory {
    pub fn sweep(&self, exists: impl Fn(&Owner) -> bool) {
        self.targets.sweep(&exists);
        self.listings.sweep(&exists);
        self.identities.sweep(&exists);
        lock(&self.polled).retain(|_, targets| {
            targets.retain(|_, until| *until > Instant::now());
            !targets.is_empty()
        });
    }

    pub async fn lock_for_adoption(&self, target: &TargetId) -> OwnedMutexGuard<()> {
        self.adoptions[self.hasher.hash_one(target) as usize % self.adoptions.len()]
            .clone()
            .lock_owned()
            .await
    }

    /// `poll`, or longer if listing every target that often would take more than the polls' share of the quota.
    fn stretch(&self, poll: Duration, session: &Session, target: &Target) -> Duration {
        let mut polled = lock(&self.polled);
        let targets = polled.entry((session.budget().into(), target.kind)).or_default();
        // With a margin, so that polls don't queue at their gate.
        let per_second = 0.9 * f64::from(session.polls_per_minute(target.kind)) / 60.0;
        let poll = poll.max(Duration::from_secs_f64((targets.len() + 1) as f64 / per_second));
        targets.insert(self.hasher.hash_one(target.id()), Instant::now() + poll * 3);
        poll
    }
}

impl Pass<'_> {
    async fn session(&mut self, config: &ConfigRef) -> Result<(ConfigId, Arc<Session>), CloudError> {
        let connection = self.connection_or_current(config).await;
        let session =
            connection.and_then(|connection| Ok((connection.id.clone(), connection.session.clone()?)));
        session.map_err(|why| CloudError::new(CloudErrorKind::Refused, why))
    }

    pub(super) fn caller(&self) -> Caller {
        Caller { tenant: self.owner.namespace.clone(), urgent: self.cause == Cause::Urgent }
    }

    pub(super) async fn cloud(&mut self, place: &Place) -> Result<Arc<dyn Cloud>, CloudError> {
        Ok(self.session(&place.config).await?.1.cloud(place.target.kind, self.caller()))
    }

    pub(super) async fn resolve(&mut self, aim: &Aim, may_recall: bool) -> Result<Target, CloudError> {
        let (config, session) = self.session(&aim.config).await?;
        let cloud = session.cloud(aim.target.kind, self.caller());
        let resolving = cloud.resolve(&aim.target, aim.federation.as_ref());
        if !may_recall {
            return resolving.await;
        }
        // If the target is recreated, listing it fails, and the retry asks again.
        let freshness = Freshness { max_age: LONG, not_before: self.since_the_edit() };
        let question = (config, aim.target.spelling.clone());
        Ok(self.context.cloud.targets.get(&question, &self.owner, freshness, resolving, |_| {}).await?.answer)
    }

    pub(super) async fn list(
        &mut self,
        place: &Place,
        not_before: Option<Timestamp>,
    ) -> Result<Listing, CloudError> {
        let (config, session) = self.session(&place.config).await?;
        let (context, cloud) = (self.context, session.cloud(place.target.kind, self.caller()));
        self.poll = context.cloud.stretch(self.poll, &session, &place.target);
        let freshness = Freshness { max_age: self.poll, not_before: not_before.max(self.since_the_edit()) };
        let poller = (self.cause == Cause::Routine && freshness.not_before.is_none()).then(|| self.caller());
        let listing = async {
            if let Some(caller) = &poller {
                session.pace_poll(place.target.kind, caller).await;
            }
            // The clone has no spare capacity, and one is kept for every target.
            cloud.list(place).await.map(|listing| (listing.keys.clone(), listing.unfit))
        };
        // A failing resource keeps its backoff: siblings that come and go must not have it retry at their pace.
        let wake = |other: &Owner| {
            if !context.key_pacing.is_failing(other) {
                context.key_queue.add(other, Cause::Due);
            }
        };
        let question = (config, place.target.id(), place.federation.as_ref().map(|it| it.issuer.clone()));
        let fetched = context.cloud.listings.get(&question, &self.owner, freshness, listing, wake).await?;
        self.note_answer(fetched.started);
        let (keys, unfit) = fetched.answer;
        Ok(Listing { started: fetched.started, keys, unfit })
    }

    pub(super) async fn identify(&mut self, place: &Place, id: &str) -> Result<Identity, CloudError> {
        let (config, session) = self.session(&place.config).await?;
        let cloud = session.cloud(place.target.kind, self.caller());
        let (question, freshness) =
            ((config, place.target.id(), id.into()), Freshness { max_age: LONG, not_before: None });
        let identities = &self.context.cloud.identities;
        Ok(identities.get(&question, &self.owner, freshness, cloud.identify(place, id), |_| {}).await?.answer)
    }
}
