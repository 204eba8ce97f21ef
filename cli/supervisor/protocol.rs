//! What a command and its supervisor say to each other: a line of JSON each time.
//!
//! The supervisor speaks first. So a command that hears no greeting knows that nothing has run.

use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

use harness_test::Error;
use harness_test::driver::verbs::{Command, CommandResult};
use harness_test::driver::worker::Launcher;
use serde::{Deserialize, Serialize};

use crate::live::RealProvider;

/// The only argument of a supervisor. Its standard input is the socket to listen on, and its
/// working folder is [`PRIVATE_FOLDER`].
pub(super) const SUPERVISE: &str = "--supervise";

/// A folder in `HARNESS_DIR` that only its owner can enter.
pub(super) const PRIVATE_FOLDER: &str = "supervisor";
pub(super) const SOCKET: &str = "socket";

/// Goes up with each change to a request, a reply, or the commands in them.
pub(super) const PROTOCOL: u64 = 3;

/// What a new generation would run.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Build {
    pub(super) launcher: Launcher,
    /// That of the command, which may have changed since the supervisor started.
    pub(super) environment: Vec<(OsString, OsString)>,
}

impl From<Launcher> for Build {
    fn from(launcher: Launcher) -> Self {
        Self { launcher, environment: std::env::vars_os().collect() }
    }
}

#[derive(Serialize, Deserialize)]
pub(crate) enum SupervisorRequest {
    /// Runs a verb. It is journalled if it has `words`, whose paths are relative to `base`.
    Run {
        build: Build,
        command: Box<Command>,
        words: Vec<String>,
        base: PathBuf,
        stream: bool,
    },
    Start {
        build: Build,
        live: Option<RealProvider>,
        idle: Option<Duration>,
    },
    Restart {
        build: Build,
    },
    Status,
    Stop,
}

#[derive(Serialize, Deserialize)]
pub(super) enum SupervisorMessage {
    /// With the supervisor's [`PROTOCOL`].
    Greeting(u64),
    Event(String),
    SupervisorResponse(SupervisorResponse),
}

/// What came of a [`SupervisorRequest`].
#[derive(Serialize, Deserialize)]
pub(crate) struct SupervisorResponse {
    pub(crate) result: Result<CommandResult, Error>,
    pub(crate) generation: u64,
    /// What the user must be told, such as that the threads went with the last generation.
    pub(crate) notices: Vec<String>,
}

pub(super) fn line(message: &impl Serialize) -> serde_json::Result<Vec<u8>> {
    let mut line = serde_json::to_vec(message)?;
    line.push(b'\n');
    Ok(line)
}
