//! Growing, jittered delays between attempts.
//!
//! The `backoff` crate is unmaintained (RUSTSEC-2025-0012), so only this module knows of it.

use std::time::Duration;

use backoff::backoff::Backoff;
use backoff::{ExponentialBackoff, ExponentialBackoffBuilder};

/// An endless series of delays that double from `first` up to `longest`, each a fifth either way.
pub struct Delays(ExponentialBackoff);

impl Delays {
    pub fn new(first: Duration, longest: Duration) -> Self {
        Self(
            ExponentialBackoffBuilder::new()
                .with_initial_interval(first)
                .with_max_interval(longest)
                .with_multiplier(2.0)
                .with_randomization_factor(0.2)
                .with_max_elapsed_time(None)
                .build(),
        )
    }

    pub fn next_delay(&mut self) -> Duration {
        self.0.next_backoff().unwrap_or(self.0.max_interval)
    }
}
