//! What any controller needs, with nothing about keys in it.

pub mod cache;
pub mod kubernetes;
pub mod leader;
pub mod queue;
pub mod recall;

use std::sync::{Mutex, MutexGuard, PoisonError};

/// No critical section here leaves its data half changed, so a panic in one pass need not spread.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
