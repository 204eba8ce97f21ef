//! Scenario files: from text to commands, and from results to a snapshot.

mod expect;
mod journal;
mod mask;
mod read;
mod snapshot;
mod words;

pub use expect::recheck;
pub(crate) use read::Statement;
pub use read::{Scenario, Step};
pub(crate) use snapshot::{Rendered, Snapshot};
pub use words::join;
