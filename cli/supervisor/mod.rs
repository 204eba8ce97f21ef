//! The process that keeps a worker running between commands, and the way to it.
//!
//! It is this same program, detached. There is one for each `HARNESS_DIR`.

mod client;
mod generation;
mod protocol;
mod server;
mod watch;

use std::path::PathBuf;

use harness_test::Error;
use harness_test::driver::trace_file::Store;
use harness_test::driver::worker::{Launcher, Log};

pub(crate) use self::client::Connection;
pub(crate) use self::protocol::{Build, SupervisorRequest, SupervisorResponse};
pub(crate) use self::server::serve_if_supervisor;
use crate::files::cannot;

/// The log of every generation.
pub(crate) fn open_log(store: &Store) -> Result<Log, Error> {
    let path = store.dir().join("log.ndjson");
    store.create().and_then(|_| Log::open(&path)).map_err(cannot("open", &path))
}

/// The number of the newest generation, whether or not it still runs; 0 before the first.
pub(crate) fn newest_generation(store: &Store) -> u64 {
    store.generations().pop().unwrap_or(0)
}

/// The program that the newest generation ran.
pub(crate) fn last_launcher(store: &Store) -> Result<Launcher, Error> {
    let path = launcher_path(store);
    let json = std::fs::read(&path).map_err(cannot("read", &path))?;
    serde_json::from_slice(&json).map_err(cannot("read", &path))
}

fn launcher_path(store: &Store) -> PathBuf {
    store.dir().join("worker.json")
}
