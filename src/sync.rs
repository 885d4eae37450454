use std::sync::{Mutex, MutexGuard, PoisonError};

/// Locks without a way to panic. What we keep behind locks is valid between any two statements.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
