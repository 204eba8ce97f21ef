//! A process between us and a program, which kills all that the program started once either ends.
//!
//! It is a fork that never execs, so it may call only what is async-signal-safe: no allocation, no
//! locks and no panics.

#![expect(unsafe_code, reason = "std and rustix cannot fork, block signals, or close all files")]

use std::io::{self, Read};
use std::net::Shutdown;
use std::os::unix::net::UnixStream;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Command, ExitStatus};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::process::{
    Pid, Signal, WaitOptions, kill_process, kill_process_group, setpgid, wait, waitpid,
};
use rustix::stdio::{dup2_stdin, stdin};

use super::ChildProcess;
use super::descendants::{adopt_orphans, end_children};

/// Our end of the socket to a reaper.
pub(crate) struct Reaper(UnixStream);

impl Reaper {
    /// Starts `command` under a reaper. The child's pipes are the program's, and its process is the
    /// reaper.
    pub(crate) fn spawn(mut command: Command) -> io::Result<(Self, ChildProcess)> {
        let (ours, theirs) = UnixStream::pair()?;
        // SAFETY: `fork_reaper` calls only async-signal-safe functions.
        unsafe { command.pre_exec(move || fork_reaper(&theirs)) };
        Ok((Self(ours), ChildProcess::spawn(command)?))
    }

    /// Has it kill the program and all that the program started.
    pub(crate) fn kill_all(&self) {
        // It fails only if the reaper has already gone.
        self.0.shutdown(Shutdown::Write).ok();
    }

    /// Blocks until they are all gone, and returns how the program ended.
    pub(crate) fn wait(&self) -> Option<ExitStatus> {
        let mut status = [0; size_of::<i32>()];
        (&self.0).read_exact(&mut status).ok()?;
        Some(ExitStatus::from_raw(i32::from_ne_bytes(status)))
    }
}

/// Returns only in the process that is to become the program.
fn fork_reaper(socket: &UnixStream) -> io::Result<()> {
    adopt_orphans();
    // SAFETY: this process has one thread.
    let program = match unsafe { libc::fork() } {
        -1 => return Err(io::Error::last_os_error()),
        id => Pid::from_raw(id),
    };
    // Whichever of the two runs first makes the program's group.
    setpgid(program, program).ok();
    let Some(program) = program else { return Ok(()) };

    dup2_stdin(socket).ok();
    block_signals_and_close_files();
    let status = wait_or_kill(program);
    kill_process_group(program, Signal::KILL).ok();
    while end_children(c"/proc/thread-self/children") {}
    rustix::io::write(stdin(), &status.to_ne_bytes()).ok();
    // SAFETY: it takes no pointers, and unlike `exit`, it runs none of the test's handlers.
    unsafe { libc::_exit(0) }
}

/// Waits for the program to end, and kills it if the socket closes first. Returns its raw status.
fn wait_or_kill(program: Pid) -> i32 {
    const INTERVAL: Timespec = Timespec { tv_sec: 0, tv_nsec: 20_000_000 };
    let mut socket = [PollFd::from_borrowed_fd(stdin(), PollFlags::IN)];
    let mut ended = wait(WaitOptions::NOHANG);
    loop {
        ended = match ended {
            Ok(Some((child, status))) if child == program => return status.as_raw(),
            Err(_) => return 0,
            Ok(None) if poll(&mut socket, Some(&INTERVAL)) == Ok(1) => {
                kill_process(program, Signal::KILL).ok();
                waitpid(Some(program), WaitOptions::empty())
            }
            Ok(_) => wait(WaitOptions::NOHANG),
        };
    }
}

/// Leaves only standard input open. Any other file may be a pipe whose end someone waits for.
fn block_signals_and_close_files() {
    // SAFETY: the set outlives both calls, and the reaper never returns to code that owns a file.
    unsafe {
        let mut signals = std::mem::zeroed();
        libc::sigfillset(&mut signals);
        libc::sigprocmask(libc::SIG_SETMASK, &signals, std::ptr::null_mut());
        #[cfg(target_os = "linux")]
        if libc::syscall(libc::SYS_close_range, 1, libc::c_int::MAX, 0) == 0 {
            return;
        }
        for descriptor in 1..libc::getdtablesize() {
            libc::close(descriptor);
        }
    }
}
