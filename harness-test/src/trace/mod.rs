//! The append-only log of what happened, and pure folds over it.

mod facts;

pub(crate) use facts::{ActionKey, CallKey, Question, RequestKey, RunKey, ThreadKey};
pub use facts::{Answer, CallRef, Identity};
