//! Tells which test a thread belongs to, in a process that many tests share.
//!
//! A new thread inherits no thread-local value, and std's spawn hooks are not stable. On Linux it
//! does inherit its timer slack: how many nanoseconds late a timer may fire. So each runtime adds a
//! number of its own to the usual slack, and the threads that its app starts carry that number.

use std::sync::atomic::{AtomicU64, Ordering};

#[derive(Clone, Copy, PartialEq)]
pub(crate) struct ThreadTag(u64);

impl ThreadTag {
    pub(crate) fn new() -> Self {
        const USUAL_SLACK: u64 = 50_000;
        static MADE: AtomicU64 = AtomicU64::new(0);
        Self(USUAL_SLACK + 1 + MADE.fetch_add(1, Ordering::Relaxed) % USUAL_SLACK)
    }

    /// Tags this thread, and those that it starts from now on.
    pub(crate) fn apply(self) {
        #[cfg(target_os = "linux")]
        rustix::thread::set_current_timer_slack(self.0.try_into().ok()).ok();
    }

    pub(crate) fn is_on_this_thread(self) -> bool {
        cfg_select! {
            target_os = "linux" => rustix::thread::current_timer_slack() == Ok(self.0),
            _ => false,
        }
    }
}
