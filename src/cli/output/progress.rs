//! Shows on standard error that a long run is alive. A quick one prints nothing.

use std::io::{self, Write};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::thread::{self, JoinHandle};
use std::time::Duration;

const CLEAR_LINE: &str = "\r\x1b[K";

/// It shows until it is dropped.
pub struct Progress {
    done: Arc<AtomicUsize>,
    painter: Option<(Sender<()>, JoinHandle<()>)>,
}

impl Progress {
    /// `total` is 0 for work that can't be counted.
    pub fn start(activity: impl Into<String>, total: usize) -> Self {
        let (activity, done) = (activity.into(), Arc::new(AtomicUsize::new(0)));
        let (stop, stopped) = mpsc::channel();
        let counter = done.clone();
        // A thread, so that it also moves while the runtime is busy computing.
        let painter = thread::spawn(move || {
            let terminal = super::is_capable(&io::stderr());
            let (start, end, period) = match terminal {
                true => (CLEAR_LINE, "", Duration::from_millis(500)),
                false => ("", "\n", Duration::from_secs(10)),
            };
            let mut painted = false;
            while stopped.recv_timeout(period) == Err(RecvTimeoutError::Timeout) {
                let done = counter.load(Ordering::Relaxed);
                let share = if total == 0 { "...".into() } else { format!(": {done} of {total}") };
                painted = write!(io::stderr(), "{start}{activity}{share}{end}").is_ok();
            }
            if painted {
                let _ = write!(io::stderr(), "{start}");
            }
        });
        Self { done, painter: Some((stop, painter)) }
    }

    pub fn advance(&self) {
        self.done.fetch_add(1, Ordering::Relaxed);
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        if let Some((stop, painter)) = self.painter.take() {
            drop(stop);
            let _ = painter.join();
        }
    }
}
