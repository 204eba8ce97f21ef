//! Scenario files: from text to commands, and from results to a snapshot.

mod changing;
mod expect;
mod find;
mod journal;
mod mask;
mod read;
mod snapshot;
mod words;

pub(crate) use expect::Expect;
pub use expect::{parse_pointer, recheck};
pub(crate) use find::{path_of, scenarios_at, test_name};
pub use mask::{has_changing_part, steady};
pub use read::{Scenario, Step, command_of, refusal_of, split};
pub(crate) use read::{Statement, parse_words};
pub(crate) use snapshot::{Rendered, Snapshot};
pub use words::join;
