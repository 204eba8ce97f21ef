//! Scenario files: from text to commands, and from results to a snapshot.

mod expect;
mod mask;
mod read;
mod snapshot;
mod words;

pub(crate) use read::Statement;
pub use read::{Scenario, Step};
pub(crate) use snapshot::Snapshot;
pub use words::join;
