//! Test [rig](https://docs.rs/rig) agents with [harness-test](harness_test).
//!
//! - [`model`] is one of rig's own provider clients, talking to the mock with no socket.
//!   [`Transport`] does the same for a client that you configure yourself.
//! - [`Report`] is a hook that tells the harness how each tool call ends.
//! - [`Chat`] makes a [`rig::Agent`] a harness agent. An app that keeps its own conversations
//!   implements [`harness_test::Agent`] instead, so that tests see its history and its stop.
//!
//! ```
//! use harness_test::Api;
//! use harness_test::prelude::*;
//! use harness_test_rig::{Chat, model};
//!
//! fn app(env: Env) -> App {
//!     let agent = rig::AgentBuilder::new(model(&env, Api::Responses)).build();
//!     App::new().agent("assistant", Chat::new(agent))
//! }
//! ```

mod chat;
mod report;
mod transport;

pub use self::chat::{Chat, tools};
pub use self::report::{Report, call_of};
pub use self::transport::{Transport, model};
