//! What a worker and its parent say to each other, a line each, on a socket of their own.

use std::cmp::Ordering;

use serde::{Deserialize, Serialize};

use super::live::Fetched;
use crate::driver::verbs::{Command, CommandResult};
use crate::error::Error;
use crate::event_log::Trouble;
use crate::json::Change;

/// Makes the test binary a worker, if it names the socket that is its standard input.
pub(super) const SOCKET_VARIABLE: &str = "HARNESS_WORKER_SOCKET";

/// The project's root.
pub(super) const ROOT_VARIABLE: &str = "HARNESS_WORKER";

/// The folder that holds a worker's working folder and its `HOME`.
pub(super) const SCRATCH_VARIABLE: &str = "HARNESS_WORKER_SCRATCH";

/// Set for a worker whose parent can reach a real provider.
pub(super) const LIVE_VARIABLE: &str = "HARNESS_WORKER_LIVE";

/// The names of the variables that the worker was given inert values for.
pub(super) const REPLACED_VARIABLE: &str = "HARNESS_WORKER_REPLACED";

/// The first byte of a worker's line: its [`Hello`], an event, a log record, or a job's result.
/// It lets the parent pass events on without parsing them.
pub(super) const HELLO: u8 = b'H';
pub(super) const EVENT: u8 = b'E';
pub(super) const RECORD: u8 = b'L';
pub(super) const DONE: u8 = b'R';
/// A request for the real provider, and the words of the `model` line for a reply from it.
pub(super) const FETCH: u8 = b'F';
pub(super) const USED: u8 = b'U';

/// A secret that only the worker has seen, for the parent to keep out of the files that it writes.
pub(super) const SECRET: u8 = b'S';

/// Goes up with each change to what the two say to each other, whether or not the release does.
pub(super) const PROTOCOL: u64 = 3;

/// A worker's first line.
#[derive(Serialize, Deserialize)]
pub(super) struct Hello {
    pub(super) protocol: u64,
}

impl Hello {
    /// Why the worker that said `line` cannot be used, and what to upgrade.
    pub(super) fn mismatch(line: &str) -> Option<String> {
        // The first protocol had no number.
        let theirs = serde_json::from_str(line).map_or(1, |hello: Self| hello.protocol);
        let upgrade = match theirs.cmp(&PROTOCOL) {
            Ordering::Equal => return None,
            Ordering::Less => "the project's harness-test, with `cargo update harness-test`",
            Ordering::Greater => {
                "cargo-harness, by installing it from the same source as harness-test"
            }
        };
        Some(format!(
            "speaks protocol {theirs}, and this command speaks {PROTOCOL}: upgrade {upgrade}"
        ))
    }
}

#[derive(Serialize, Deserialize)]
pub(super) enum Job {
    Command(Box<Command>),
    /// Does nothing, once the app is built.
    Ready,
    /// Refuses if a reply is unused, with its place among the replies in `details.position`.
    CheckScript,
    /// The state read from before the first command.
    StartingState,
    /// The answer to the worker's `FETCH` of the same id. It has no result.
    Fetched(Fetched),
}

/// What came of a command.
#[derive(Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Executed {
    /// Its result, or its refusal.
    pub result: Result<CommandResult, Error>,
    /// The troubles that fail a test unless it expects them, and that no earlier result brought.
    pub failing_troubles: Vec<Trouble>,
    /// What changed in the state between the last result and this command.
    pub late_changes: Vec<Change>,
}

impl From<Result<CommandResult, Error>> for Executed {
    fn from(result: Result<CommandResult, Error>) -> Self {
        Self { result, failing_troubles: Vec::new(), late_changes: Vec::new() }
    }
}
