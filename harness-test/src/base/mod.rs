//! What every room shares: the error type, how a failure is drawn, and JSON as people read it.

pub(crate) mod background;
pub(crate) mod diagnostic;
pub(crate) mod error;
pub(crate) mod json;
pub(crate) mod scratch;
pub(crate) mod text;

use std::pin::Pin;
use std::sync::{Mutex, MutexGuard, PoisonError};

pub(crate) type BoxFuture<'a, T> = Pin<Box<dyn Future<Output = T> + Send + 'a>>;

/// Locks through poison: a test that has panicked must still be able to say why.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
