//! Sees to it that no child, and no child of one, outlives us.
//!
//! Nothing of ours runs after a SIGKILL, so a second process does the work. The keeper is the
//! program's parent, and holds one end of a socket whose other end is ours. When ours closes, or the
//! program ends, it kills all that the program started. On Linux it adopts orphans, and so reaches
//! even those that left the process group, as the shell commands of coding agents do.
//!
//! It is a fork that never execs, so it may call only what is async-signal-safe: no allocation, no
//! locks and no panics.

#![allow(unsafe_code)]

use std::io::{self, Read};
use std::net::Shutdown;
use std::os::fd::{AsRawFd, RawFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Child, Command, ExitStatus};
use std::ptr::null_mut;

use libc::{c_int, pid_t};

/// Our end of the socket to a keeper.
pub(super) struct Lifeline(UnixStream);

impl Lifeline {
    /// Starts `command` under a keeper. The pipes of the `Child` are the program's, and its process
    /// is the keeper.
    pub(super) fn spawn(mut command: Command) -> io::Result<(Self, Child)> {
        let (ours, theirs) = UnixStream::pair()?;
        // A signal to our process group, such as Ctrl-C, must not reach the keeper.
        command.process_group(0);
        // SAFETY: `fork_keeper` calls only async-signal-safe functions.
        unsafe { command.pre_exec(move || fork_keeper(theirs.as_raw_fd())) };
        Ok((Self(ours), command.spawn()?))
    }

    /// Has the keeper kill everything.
    pub(super) fn cut(&self) {
        // It fails only if the keeper has already gone.
        let _ = self.0.shutdown(Shutdown::Write);
    }

    /// Blocks until the program and all that it started are gone.
    pub(super) fn wait(&self) -> Option<ExitStatus> {
        let mut status = [0; size_of::<c_int>()];
        (&self.0).read_exact(&mut status).ok()?;
        Some(ExitStatus::from_raw(c_int::from_ne_bytes(status)))
    }
}

/// Returns only in the process that is to become the program.
fn fork_keeper(lifeline: RawFd) -> io::Result<()> {
    // SAFETY: these take no pointers, and this process has one thread.
    unsafe {
        #[cfg(target_os = "linux")]
        libc::prctl(libc::PR_SET_CHILD_SUBREAPER, 1 as libc::c_ulong);
        match libc::fork() {
            -1 => Err(io::Error::last_os_error()),
            0 => {
                libc::setpgid(0, 0);
                Ok(())
            }
            program => {
                // Whichever of the two runs first makes the group.
                libc::setpgid(program, program);
                keep(program, lifeline)
            }
        }
    }
}

fn keep(program: pid_t, lifeline: RawFd) -> ! {
    const POLL_MILLISECONDS: c_int = 20;
    // SAFETY: each pointer is to a local that outlives the call.
    unsafe {
        let mut signals = std::mem::zeroed();
        libc::sigfillset(&mut signals);
        libc::sigprocmask(libc::SIG_SETMASK, &signals, null_mut());
        // Any other descriptor would hold open a pipe or a socket that someone waits on.
        libc::dup2(lifeline, 0);
        close_from(1);

        let mut line = libc::pollfd { fd: 0, events: libc::POLLIN, revents: 0 };
        let mut status: c_int = 0;
        loop {
            match libc::waitpid(-1, &mut status, libc::WNOHANG) {
                0 if libc::poll(&mut line, 1, POLL_MILLISECONDS) > 0 => {
                    libc::kill(program, libc::SIGKILL);
                    libc::waitpid(program, &mut status, 0);
                    break;
                }
                ended if ended == program || ended == -1 => break,
                _ => {}
            }
        }
        libc::kill(-program, libc::SIGKILL);
        // Each that dies leaves its own children to us.
        while kill_children() && libc::wait(null_mut()) > 0 {}
        libc::write(0, (&raw const status).cast(), size_of::<c_int>());
        libc::_exit(0)
    }
}

fn close_from(first: c_int) {
    // SAFETY: the keeper never returns to code that owns these descriptors.
    unsafe {
        #[cfg(target_os = "linux")]
        if libc::syscall(libc::SYS_close_range, first, c_int::MAX, 0) == 0 {
            return;
        }
        for descriptor in first..libc::getdtablesize() {
            libc::close(descriptor);
        }
    }
}

/// Returns whether it found any. Only Linux lists them.
fn kill_children() -> bool {
    let mut list = [0_u8; 4096];
    // SAFETY: the path is a C string, and the length is the buffer's.
    let length = unsafe {
        let file = libc::open(c"/proc/thread-self/children".as_ptr(), libc::O_RDONLY);
        let length = libc::read(file, list.as_mut_ptr().cast(), list.len());
        libc::close(file);
        length
    };
    let list = list.get(..length.max(0).unsigned_abs()).unwrap_or_default();
    let mut found = false;
    // A space follows each whole id, so one that the buffer cut short is left for the next round.
    for word in str::from_utf8(list).unwrap_or_default().split_inclusive(' ') {
        if let Some(Ok(child @ 1..)) = word.strip_suffix(' ').map(str::parse::<pid_t>) {
            // SAFETY: it takes no pointers, and a child's id is ours until we wait for it.
            found |= unsafe { libc::kill(child, libc::SIGKILL) } == 0;
        }
    }
    found
}
