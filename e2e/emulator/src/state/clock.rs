//! When a lagging change shows.

use std::time::{Duration, Instant};

/// The moment from which a change shows.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Due {
    start: Option<Instant>,
    lag: Duration,
    era: u64,
}

impl Due {
    pub const NOW: Self = Self { start: None, lag: Duration::ZERO, era: 0 };

    pub fn plus(self, more: Duration) -> Self {
        Self { lag: self.lag.saturating_add(more), ..self }
    }
}

/// Real time, with a way to end every lag at once so that tests need not wait one out.
#[derive(Clone, Copy, Default)]
pub(crate) struct Clock {
    era: u64,
}

impl Clock {
    pub fn after(self, lag: Duration) -> Due {
        Due { start: Some(Instant::now()), lag, era: self.era }
    }

    pub fn reached(self, due: Due) -> bool {
        due.era < self.era || due.start.is_none_or(|start| start.elapsed() >= due.lag)
    }

    pub fn settle(&mut self) {
        self.era += 1;
    }
}
