//! Waiting on conditions. Scenarios use the waits of [`crate::World`], which explain a timeout.

use std::time::{Duration, Instant};

/// How long any one wait may take. Only a failing test spends it, so it suits a busy machine.
pub const PATIENCE: Duration = Duration::from_secs(90);

/// The first value that `probe` gives, or `None` once `limit` has passed.
pub async fn poll<T>(limit: Duration, mut probe: impl AsyncFnMut() -> Option<T>) -> Option<T> {
    let start = Instant::now();
    loop {
        let asked = Instant::now();
        if let Some(value) = probe().await {
            return Some(value);
        }
        if start.elapsed() >= limit {
            return None;
        }
        // Quick at first. Gentler once the wait turns out long, or the API server slow: on a small machine,
        // dozens of eager waits would starve the providers that they wait for.
        let for_its_length =
            (start.elapsed() / 6).clamp(Duration::from_millis(50), Duration::from_millis(400));
        let for_the_load = (asked.elapsed() * 4).min(Duration::from_secs(1));
        tokio::time::sleep(for_its_length.max(for_the_load)).await;
    }
}
