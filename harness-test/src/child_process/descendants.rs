//! Ends all that this process started, even what has left its process group, as the shell commands
//! of coding agents do. That takes Linux. Elsewhere, only the kill of the group reaches them.

use std::ffi::{CStr, CString};

use rustix::fs::{Mode, OFlags};
use rustix::process::{Pid, Signal, WaitOptions, kill_process, wait, waitpid};

/// Makes each orphaned descendant a child of this process.
pub(crate) fn adopt_orphans() {
    #[cfg(target_os = "linux")]
    rustix::process::set_child_subreaper(Some(rustix::process::getpid())).ok();
}

/// Kills this process's children, and theirs as they become ours.
pub(crate) fn end_descendants() {
    // Most workers have no child, and a look into `/proc` makes a process slow to reap.
    let mut found = true;
    while found && wait(WaitOptions::NOHANG).is_ok() {
        found = false;
        for thread in std::fs::read_dir("/proc/self/task").into_iter().flatten().flatten() {
            let list = thread.path().join("children").into_os_string().into_encoded_bytes();
            found |= CString::new(list).is_ok_and(|list| end_children(&list));
        }
    }
}

/// Kills and waits for those in a thread's `children` file, and returns whether there were any.
/// It is async-signal-safe, for the reaper's sake.
pub(super) fn end_children(list: &CStr) -> bool {
    let mut buffer = [0_u8; 4096];
    let file = rustix::fs::open(list, OFlags::RDONLY | OFlags::CLOEXEC, Mode::empty());
    let length = file.and_then(|file| rustix::io::read(file, &mut buffer)).unwrap_or(0);
    // A space follows each whole id, so one that the buffer cut short is left for the next round.
    let words = str::from_utf8(&buffer[..length]).unwrap_or_default().split_inclusive(' ');
    let mut found = false;
    for child in words.filter_map(|word| Pid::from_raw(word.strip_suffix(' ')?.parse().ok()?)) {
        if kill_process(child, Signal::KILL).is_ok() {
            waitpid(Some(child), WaitOptions::empty()).ok();
            found = true;
        }
    }
    found
}
