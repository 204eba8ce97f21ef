//! For a harness that chooses each reply itself. It may change with any release.

pub mod background;

use std::pin::Pin;
use std::sync::{Mutex, MutexGuard, PoisonError};

pub use crate::model::{Completion, Fault, Mismatch, Rejection, Taken, Usage};
pub use crate::wires::{Provider, Responder, accept_all, upstream};

/// What a [`Responder`] answers with.
pub type BoxFuture<'a, T> = Pin<Box<dyn Future<Output = T> + Send + 'a>>;

/// Locks through poison: a test that has panicked must still be able to say why.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
