//! Test [adk-rust](https://docs.rs/adk-rust) agents with [harness-test](harness_test).
//!
//! - [`model`] is an adk `Llm` that talks to the mock with no socket.
//! - [`Chat`] makes a `Runner` a harness agent, and answers its confirmations inline.
//! - An app that ends the run at a confirmation, and runs again with the decision, implements
//!   [`harness_test::Agent`] with [`ask_for`], [`decision`] and [`report`].

mod chat;
mod events;
mod llm;

pub use self::chat::{Chat, request_context};
pub use self::events::{ask_for, decision, report};
pub use self::llm::model;
