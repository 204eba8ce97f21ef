//! What drives an app from the outside: verbs, workers, scenarios, the audit and the runner.
//!
//! `cargo harness` and the test binaries are built on this module. Tests need none of it by name,
//! and it may change with any release.

pub mod audit;
pub mod changing;
pub mod runner;
pub mod scenario;
pub mod verbs;
pub mod worker;

/// The events that a trace stores and a worker sends.
pub mod events {
    pub use crate::event_log::{AskEvent, CallKey, End, Event, RequestDelta, RunKey, SentMessage};
}

/// JSON as the verbs take and give it.
pub mod json {
    pub use crate::json::{child_pointer, decode, is_within, parse_or_text, parse_pointer, pretty};
}

/// The trace on disk: its format, where it is kept, and how it is written and read.
pub mod trace_file {
    pub use crate::digest::sha256;
    pub use crate::trace_file::*;
}
