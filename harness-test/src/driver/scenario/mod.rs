//! Scenario files: from text to commands, and from results to a snapshot.

mod expect;
mod find;
mod insta;
mod journal;
mod mask;
mod read;
mod snapshot;
mod words;

pub(crate) use expect::Expect;
pub use expect::recheck;
pub(crate) use find::{check_name, path_of, scenarios_at, test_name};
pub(crate) use insta::Update;
pub use read::{Scenario, Step, command_of, refusal_of, split};
pub(crate) use read::{Statement, parse_words};
pub(crate) use snapshot::{Rendered, Snapshot};
pub use words::join;

pub use crate::guard::secrets::{REDACTED, redact};
