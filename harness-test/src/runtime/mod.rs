//! Runs an app against the mock. This is the only place where the state of a run changes.
//!
//! Each file imports only from those before it, so read them in this order: `hints`, `isolation`,
//! `state`, `live_provider`, `responder`, `handles`, `verdict`, `test_runtime`, `manifest`,
//! `state_wait`, `assertions`, `test`.

mod assertions;
mod handles;
mod hints;
pub(crate) mod isolation;
mod live_provider;
mod manifest;
mod responder;
mod state;
mod state_wait;
pub(crate) mod test;
mod test_runtime;
pub(crate) mod verdict;

pub(crate) use self::handles::{AnswerInput, Delivery, unused_resume};
pub use self::handles::{Call, Client, Pending, PendingFilter, Run, Thread};
pub(crate) use self::live_provider::Relay;
pub use self::manifest::AgentManifest;
pub(crate) use self::test_runtime::{AppFn, app_fn};
pub use self::test_runtime::{Builder, TestRuntime, create_test_runtime};
