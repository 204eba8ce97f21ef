//! What workers and the programs of `harness.toml` have in common.

mod output;

pub(crate) use self::output::{LineSplitter, Tail};
