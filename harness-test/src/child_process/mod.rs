//! Starts, reads and ends workers and the programs of `harness.toml`, and all that they start.
//!
//! Nothing of ours runs after a SIGKILL. So each child holds a socket to us, and when that closes,
//! it kills its descendants and exits. A worker does so itself, and a `Reaper` does it for any
//! other program.

#[cfg(not(unix))]
compile_error!("harness-test runs on Linux and other Unix systems; on Windows, use WSL");

mod descendants;
mod output;
#[cfg(feature = "protocols")]
mod reaper;

use std::io;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, ExitStatus};

use rustix::process::{Pid, Signal, kill_process_group};

pub(crate) use self::descendants::{adopt_orphans, end_descendants};
pub(crate) use self::output::{LineSplitter, Tail};
#[cfg(feature = "protocols")]
pub(crate) use self::reaper::Reaper;

/// A child in a process group of its own, so that Ctrl-C reaches only us. Dropping it kills the group.
pub(crate) struct ChildProcess {
    pub(crate) child: Child,
    status: Option<ExitStatus>,
}

impl ChildProcess {
    pub(crate) fn spawn(mut command: Command) -> io::Result<Self> {
        Ok(Self { child: command.process_group(0).spawn()?, status: None })
    }

    /// Blocks until it has ended.
    pub(crate) fn wait(&mut self) -> ExitStatus {
        *self.status.get_or_insert_with(|| self.child.wait().unwrap_or_default())
    }

    /// Kills what is left of its group, and returns how it ended.
    pub(crate) fn kill(&mut self) -> ExitStatus {
        // Once it has been waited for, its id may be another process's.
        if self.status.is_none() {
            kill_process_group(Pid::from_child(&self.child), Signal::KILL).ok();
        }
        self.wait()
    }
}

impl Drop for ChildProcess {
    fn drop(&mut self) {
        self.kill();
    }
}
