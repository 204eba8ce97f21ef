//! A child process that holds one app, takes commands and returns results.
//!
//! Real agents write relative paths, keep statics and build clients from the environment. So each
//! scenario, audit path and generation of the command line gets a process of its own: the test
//! binary run again, in a scratch folder, with a scratch `HOME` and dummy keys.

mod child;
mod launch;
mod live;
mod log;
mod os;
mod process;
mod protocol;
mod session;
mod tracing;

pub use child::{BuildingApp, as_in_a_worker, serve_if_worker};
pub(crate) use child::{become_isolated, exit, is_worker};
pub use launch::Launcher;
pub use live::{Fetched, Forwarded, OnRecorded, Upstream};
pub use log::{Author, Log};

pub use protocol::Executed;
pub use session::{OnEvent, Session};
