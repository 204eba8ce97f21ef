//! A child process that holds one app, takes commands and returns results.
//!
//! Real agents write relative paths, keep statics and build clients from the environment. So each
//! scenario, audit path and generation of the command line gets a process of its own: the test
//! binary run again, in a scratch folder, with a scratch `HOME` and dummy keys.

mod control_socket;
mod launch;
mod live;
mod log;
mod process;
mod protocol;
mod serve;
mod session;
mod tracing;

pub(crate) use control_socket::is_worker;
pub use launch::Launcher;
pub use live::{Fetched, Forwarded, Upstream};
pub use log::{Author, Log};
pub use protocol::Executed;
pub use serve::{BuildingApp, as_in_a_worker, serve_if_worker};
pub(crate) use serve::{become_isolated, exit};
pub use session::Session;
