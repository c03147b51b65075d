//! The reconciler of `ServiceAccountKey`, for both API groups: observe, decide, act, and again.
//!
//! A pass starts from the caches, and a settled one ends there. As soon as a write is called for, it reads
//! everything afresh and decides again.

mod act;
mod announce;
mod cloud;
mod desired;
mod keygen;
mod outlets;
mod polls;
mod report;
mod status;
mod view;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use tokio::sync::OwnedMutexGuard;
use tokio::time::Instant;
use tracing::Instrument;

pub use self::cloud::CloudMemory;
pub use self::desired::timings;
pub use self::keygen::Keygen;
use self::view::View;
use super::connect::Connection;
use super::context::Context;
use super::ids::{Asker, KeyObject, key_kind};
use super::keyrings::KeyringFile;
use super::pacing::Again;
use super::runtime::kubernetes::ApiError;
use super::runtime::queue::Cause;
use super::runtime::recall::OldestAnswer;
use crate::api::Kind;
use crate::crossplane;
use crate::lifecycle::{Activity, Address, ConfigRef, Outlook, Owner, Problem, Seen, Step, Stored, decide};

/// Far more than the longest honest pass takes, so that a bug can't spin.
const MOST_STEPS: usize = 500;
const MOST_CONFLICTS: usize = 4;
/// A write is decided only on reads this recent, however long the pass has waited.
const FRESH_FOR: Duration = Duration::from_secs(15);

pub async fn reconcile(context: Arc<Context>, owner: Owner, cause: Cause) -> Again {
    let Some(object) = context.caches.key(&owner).map(|key| Arc::new(key.unpack())) else {
        context.key_pacing.forget(&owner);
        return None;
    };
    let span = tracing::info_span!("pass", resource = %owner);
    let (started, kind) = (Instant::now(), key_kind(&owner));
    let mut pass = Pass {
        context: &context,
        kind,
        asker: Asker::Key(owner.clone()),
        cause,
        edited_at: context.key_pacing.take_edit(&owner),
        was_failing: context.key_pacing.is_failing(&owner),
        poll: crossplane::poll_interval(&object.meta).unwrap_or(context.settings.poll),
        keyring: context.caches.keyrings.get(&owner.keyring_name()),
        object,
        owner,
        seen: Seen::new(Timestamp::now()),
        read_at: None,
        connections: HashMap::new(),
        predecessors: HashMap::new(),
        adopting: None,
        conflicts: Vec::new(),
        oldest_recalled: OldestAnswer::default(),
    };
    if pass.edited_at.is_some() {
        context.key_pacing.reset(&pass.owner);
    }
    let again = pass.run().instrument(span).await;
    context.metrics.count_pass(kind, context.key_pacing.is_failing(&pass.owner), started.elapsed());
    again
}

struct Pass<'a> {
    context: &'a Context,
    owner: Owner,
    kind: Kind,
    asker: Asker,
    cause: Cause,
    /// When the resource or its config was edited, if that was since the last pass.
    edited_at: Option<Timestamp>,
    was_failing: bool,
    poll: Duration,
    object: Arc<KeyObject>,
    keyring: Option<Arc<KeyringFile>>,
    seen: Seen,
    /// When the last uncached read began. `None` while the pass runs on caches.
    read_at: Option<Instant>,
    connections: HashMap<ConfigRef, Result<Arc<Connection>, String>>,
    predecessors: HashMap<Owner, KeyringFile>,
    /// Held from a survey to the next save, so that two resources here don't both find a key unclaimed.
    adopting: Option<OwnedMutexGuard<()>>,
    /// The destinations whose writes met a conflict, once for each time.
    conflicts: Vec<Address>,
    /// When the oldest listing or input that the pass took from memory was fetched.
    oldest_recalled: OldestAnswer,
}

/// Why a pass cannot go on as it was.
enum Halt {
    /// Something that was read has changed, or needs reading uncached.
    Stale,
    /// The resource is gone, or this process is stopping.
    Over,
    /// It is a poll, and its turn comes after this long.
    Early(Duration),
    Paused(&'static str),
    Failed(Problem),
}

impl Halt {
    fn of(activity: Activity, doing: &str) -> impl FnOnce(ApiError) -> Self {
        move |error| match error {
            ApiError::Conflict => Self::Stale,
            ApiError::Failed(why) => Self::Failed(Problem::new(activity, format!("cannot {doing}: {why}"))),
        }
    }
}

impl Pass<'_> {
    async fn run(&mut self) -> Again {
        let mut conflicts = 0;
        let mut afresh = false;
        loop {
            let mut outcome = self.converge(afresh).await;
            if matches!(outcome, Err(Halt::Stale)) && conflicts == MOST_CONFLICTS {
                let message = "the resource, its keyring or a destination keeps changing under this pass: it will retry";
                outcome = Err(Halt::Failed(Problem::new(Activity::Save, message)));
            }
            let reported = match outcome {
                Ok((view, outlook)) => {
                    let reported = self.report(&view, &outlook).await;
                    // Last, so that the watch has had time to bring a Secret that this pass wrote.
                    self.remember_findings(&view);
                    reported
                }
                Err(Halt::Paused(why)) => self.report_pause(why).await,
                Err(Halt::Failed(problem)) => self.report_failure(&problem).await,
                Err(halt) => Err(halt),
            };
            match reported {
                Ok(again) => return again,
                Err(Halt::Over) => return None,
                Err(Halt::Early(wait)) => return Some((wait, Cause::Routine)),
                Err(Halt::Stale) if conflicts < MOST_CONFLICTS => {
                    conflicts += usize::from(afresh);
                    afresh = true;
                }
                Err(halt) => {
                    if let Halt::Failed(problem) = halt {
                        tracing::warn!("{}", problem.message);
                    }
                    return Some((self.context.key_pacing.back_off(&self.owner, false), Cause::Due));
                }
            }
        }
    }

    /// Takes steps until there is none to take.
    async fn converge(&mut self, afresh: bool) -> Result<(View, Outlook), Halt> {
        let mut view = if afresh { self.read_afresh().await? } else { self.read_caches().await? };
        for _ in 0..MOST_STEPS {
            let step = decide(&view.desired, self.stored(), &self.seen, Timestamp::now());
            match step {
                Step::Rest(outlook) => return Ok((view, outlook)),
                _ if !step.may_follow_caches() && !self.is_fresh() => view = self.read_afresh().await?,
                _ => Box::pin(self.take(step, &mut view)).await?,
            }
        }
        let message = "a pass took too many steps: if the clock is steady, report this as a bug";
        Err(Halt::Failed(Problem::new(Activity::Observe, message)))
    }

    fn note_answer(&self, fetched: Timestamp) {
        if fetched < self.seen.started {
            self.oldest_recalled.note(fetched);
        }
    }

    fn is_fresh(&self) -> bool {
        self.read_at.is_some_and(|at| at.elapsed() < FRESH_FOR)
    }

    fn stored(&self) -> Option<&Stored> {
        self.keyring.as_ref()?.stored.as_ref().ok()
    }
}
