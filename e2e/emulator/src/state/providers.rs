//! Providers of Workload Identity pools, and the operations that change their key sets.

use super::clock::{Clock, Due};
use super::jwks::Jwk;

/// The parts of a pool provider that its administrator sets.
#[derive(Clone, Debug, Default)]
pub struct ProviderConfig {
    pub issuer: String,
    /// If empty, a token's audience must be the provider's own name.
    pub allowed_audiences: Vec<String>,
    pub disabled: bool,
    /// Deleted within the last 30 days: it still reads, in state `DELETED`.
    pub deleted: bool,
    /// It is an AWS provider, with no `oidc` section.
    pub not_oidc: bool,
}

/// One state of a key set, and the operation that brings it about.
#[derive(Clone, Debug)]
pub(crate) struct Revision {
    pub operation: String,
    pub text: String,
    pub keys: Vec<Jwk>,
    pub failed: bool,
    /// The operation is done, and reads show the set.
    pub done: Due,
    /// Until then, every second read shows the set before it.
    pub steady: Due,
    /// STS takes the keys that the set adds.
    pub adds: Due,
    /// STS refuses the keys that the set drops.
    pub drops: Due,
}

impl Revision {
    /// A set that holds at once.
    pub fn new(text: String, keys: Vec<Jwk>) -> Self {
        let operation = hex::encode(rand::random::<[u8; 12]>());
        let now = Due::NOW;
        Self { operation, text, keys, failed: false, done: now, steady: now, adds: now, drops: now }
    }
}

#[derive(Default)]
pub(crate) struct Provider {
    pub config: ProviderConfig,
    /// In the order of their requests: the last that is done holds.
    pub revisions: Vec<Revision>,
    /// Exchanges for which Google would have fetched keys from the issuer's URL.
    pub issuer_fetches: usize,
    reads: u32,
}

impl Provider {
    pub fn new(config: ProviderConfig) -> Self {
        Self { config, ..Self::default() }
    }

    /// The sets that have taken effect, newest first.
    pub fn history(&self, clock: Clock) -> impl Iterator<Item = &Revision> {
        self.revisions.iter().rev().filter(move |revision| !revision.failed && clock.reached(revision.done))
    }

    /// The `jwksJson` that this read shows.
    pub fn read(&mut self, clock: Clock) -> String {
        let unsteady = self.history(clock).next().is_some_and(|newest| !clock.reached(newest.steady));
        self.reads = if unsteady { self.reads.wrapping_add(1) } else { 0 };
        let back = usize::from(unsteady && self.reads.is_multiple_of(2));
        self.history(clock).nth(back).map(|revision| revision.text.clone()).unwrap_or_default()
    }

    /// The keys that STS takes now: those whose arrival has reached it, and whose removal has not.
    pub fn keys_in_force(&self, clock: Clock) -> Vec<Jwk> {
        let mut sets = Vec::new();
        for revision in self.history(clock) {
            sets.push(revision);
            if clock.reached(revision.adds) && clock.reached(revision.drops) {
                break;
            }
        }
        let mut keys: Vec<Jwk> = Vec::new();
        for revision in sets.into_iter().rev() {
            if clock.reached(revision.drops) {
                keys.retain(|key| revision.keys.contains(key));
            }
            if clock.reached(revision.adds) {
                keys.extend(revision.keys.iter().cloned());
            }
        }
        keys
    }
}
