//! Scenario files: from text to commands, and from results to a snapshot.

mod expect;
mod mask;
mod read;
mod snapshot;
mod words;

pub use read::{Scenario, Step};
pub(crate) use read::{Statement, parse_words};
pub(crate) use snapshot::Snapshot;
pub use words::join;
