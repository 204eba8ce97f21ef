//! What workers need of the operating system.

#![expect(unsafe_code)]

#[cfg(not(unix))]
compile_error!("harness-test runs on Linux and other Unix systems; on Windows, use WSL");

use std::fs::File;
use std::io;
use std::os::fd::{AsFd, AsRawFd};
use std::os::unix::net::UnixStream;

/// Takes the socket that came as standard input, so that the app cannot read from it.
pub(super) fn take_control_socket() -> io::Result<UnixStream> {
    let socket = io::stdin().as_fd().try_clone_to_owned()?;
    let nothing = File::open("/dev/null")?;
    // SAFETY: both descriptors are open, and nothing in std owns descriptor 0.
    unsafe { libc::dup2(nothing.as_raw_fd(), libc::STDIN_FILENO) };
    Ok(socket.into())
}

pub(super) fn forget_variable(name: &str) {
    // SAFETY: a worker calls this first, before it has started any thread that reads the environment.
    unsafe { std::env::remove_var(name) };
}

/// Kills a worker and all that is in its process group. It must not have been waited for yet.
pub(super) fn kill_group(leader: u32) {
    // SAFETY: `kill` has no memory effects.
    unsafe { libc::kill(-(leader as libc::pid_t), libc::SIGKILL) };
}

/// Makes orphans ours, so that [`end_descendants`] finds those that have left the process group.
pub(super) fn adopt_orphans() {
    #[cfg(target_os = "linux")]
    // SAFETY: this option of `prctl` takes one integer and has no memory effects.
    unsafe {
        libc::prctl(libc::PR_SET_CHILD_SUBREAPER, 1);
    }
}

/// Kills this process's children, and theirs as they become ours. Where there is no `/proc`, only
/// the kill of the process group reaches them.
pub(super) fn end_descendants() {
    while has_children() {
        let threads = std::fs::read_dir("/proc/self/task").into_iter().flatten().flatten();
        let lists: Vec<_> = threads
            .filter_map(|thread| std::fs::read_to_string(thread.path().join("children")).ok())
            .collect();
        let children: Vec<libc::pid_t> =
            lists.iter().flat_map(|list| list.split_whitespace()).flat_map(str::parse).collect();
        if children.is_empty() {
            return;
        }
        for child in children {
            // SAFETY: neither call has memory effects when the status pointer is null.
            unsafe {
                libc::kill(child, libc::SIGKILL);
                libc::waitpid(child, std::ptr::null_mut(), 0);
            }
        }
    }
}

/// Most workers have none, and a look into `/proc` makes a process slow to reap.
fn has_children() -> bool {
    // SAFETY: a null status is not written to. Whoever waits for a child that this reaps is ending.
    unsafe { libc::waitpid(-1, std::ptr::null_mut(), libc::WNOHANG) >= 0 }
}
