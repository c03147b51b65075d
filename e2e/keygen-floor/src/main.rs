//! `keygen-floor N` generates N RSA-2048 keys on all cores, with the provider's library.
//!
//! It is a program of its own so that it is built as the provider is, while the lab is built unoptimised.

use std::sync::atomic::{AtomicUsize, Ordering};

fn main() {
    let count: usize = std::env::args().nth(1).and_then(|text| text.parse().ok()).expect("a number of keys");
    let started = AtomicUsize::new(0);
    std::thread::scope(|scope| {
        for _ in 0..std::thread::available_parallelism().map_or(1, usize::from) {
            scope.spawn(|| {
                while started.fetch_add(1, Ordering::Relaxed) < count {
                    std::hint::black_box(rsa::PrivateKey::new(&mut rand::rng(), 2048).expect("a key"));
                }
            });
        }
    });
}
