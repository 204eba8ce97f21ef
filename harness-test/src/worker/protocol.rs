//! What a worker and its parent say to each other, a line each, on a socket of their own.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::live::Fetched;
use crate::base::error::Error;
use crate::command::Command;
use crate::trace::Trouble;

/// Makes the test binary a worker. Its value is the project's root.
pub(super) const ROOT_VARIABLE: &str = "HARNESS_WORKER";

/// The folder that holds a worker's working folder and its `HOME`.
pub(super) const SCRATCH_VARIABLE: &str = "HARNESS_WORKER_SCRATCH";

/// Set for a worker whose parent can reach a real provider.
pub(super) const LIVE_VARIABLE: &str = "HARNESS_WORKER_LIVE";

/// The first byte of a worker's line: its version, an event, a `tracing` record, or a job's result.
/// It lets the parent pass events on without parsing them.
pub(super) const HELLO: u8 = b'H';
pub(super) const EVENT: u8 = b'E';
pub(super) const RECORD: u8 = b'L';
pub(super) const DONE: u8 = b'R';
/// A request for the real provider, and the words of the `model` line for a reply from it.
pub(super) const FETCH: u8 = b'F';
pub(super) const USED: u8 = b'U';

pub(super) const VERSION: &str = env!("CARGO_PKG_VERSION");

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
    pub result: Result<Value, Error>,
    /// The `script`, `request_rejected` and `panic` troubles that no earlier result brought.
    pub alarms: Vec<Trouble>,
}

impl From<Result<Value, Error>> for Executed {
    fn from(result: Result<Value, Error>) -> Self {
        Self { result, alarms: Vec::new() }
    }
}
