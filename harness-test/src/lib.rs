//! Regression tests and a mock model for LLM agents.
//!
//! Agents break on the paths that nobody clicks: a rejected approval that runs anyway, or a cancel
//! that leaves a history which the provider refuses. This crate plays the model and the person, and
//! runs all that is between them for real.
//!
//! ```
//! use std::sync::{Arc, Mutex};
//!
//! use harness_test::prelude::*;
//!
//! /// Voids the invoice, once a person agrees.
//! #[tool]
//! async fn void(status: &Arc<Mutex<&'static str>>, cx: &ToolContext) -> Result<bool> {
//!     let agreed = cx.confirm(json!({ "invoice": "inv-2201" })).await?;
//!     if agreed {
//!         *status.lock().unwrap() = "void";
//!     }
//!     Ok(agreed)
//! }
//!
//! fn app(env: Env) -> App {
//!     let status = Arc::new(Mutex::new("open"));
//!     let agent = ToolLoop::new(&env).tool(void::tool(&status));
//!     App::new().agent("billing", agent).state(move || json!(*status.lock().unwrap()))
//! }
//!
//! # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<()> {
//! let model = model! {
//!     call("void", {});
//!     text("The invoice was not voided.");
//! };
//! let runtime = create_test_runtime(app, model).await?;
//! let run = runtime.client("default")?.new_thread("billing")?.send("Void it").await?;
//! run.wait_for_pending("void").await?.reject().await?;
//!
//! run.wait_until_idle().await?.troubles().assert_none();
//! assert_eq!(runtime.state().await?, "open");
//! # Ok(()) }
//! ```
//!
//! # Wire the app in
//!
//! Write one function from an [`Env`] to an [`App`]. Point your provider client at
//! [`Env::model_url`], and implement [`Agent`] on what you have. Where your app would show a person
//! a dialog, it either awaits [`Approver::ask`], or returns [`Ending::Blocked`] and is
//! [resumed](Agent::resume). With tools and no loop, use [`macro@tool`] and a [`ToolLoop`]. The
//! feature `protocols` adds agents in other processes: ACP, MCP and AG-UI.
//!
//! # Script the model
//!
//! [`model!`] builds a [`Model`] from [`Reply`]s. It answers on the wires of OpenAI, Anthropic and
//! Gemini, and rejects the requests that they would.
//!
//! # Test it
//!
//! - In Rust, [`create_test_runtime`] gives a [`Client`], which opens a [`Thread`], on which a
//!   message starts a [`Run`]. That may wait on a [`Pending`] ask, and it ends in a [`Turn`].
//! - [`scenarios!`] makes a test, with a snapshot, of each file of commands under `scenarios/`.
//! - [`audit()`] drives every path through a gate, and finds faults with no assertion written.

#![cfg_attr(
    not(all(feature = "driver", feature = "protocols")),
    allow(dead_code, unused_imports, unreachable_pub, reason = "the features use these items")
)]

mod app;
#[cfg(any(feature = "driver", feature = "protocols"))]
mod child_process;
mod diff;
mod digest;
#[cfg(feature = "driver")]
pub mod driver;
mod error;
mod event_log;
mod guard;
mod json;
#[cfg(feature = "protocols")]
pub mod protocols;
mod runtime;
mod scratch;
mod tool_loop;
mod trace_file;
mod user_files;

pub use app::{
    Agent, Answer, App, Approver, Ask, Attachment, CallRef, Delegated, Ending, Env, ModelHandle,
    Produces, Profile, Reporter, RunContext, ThreadContext, UserMessage, files_in, on_own_thread,
};
#[cfg(feature = "driver")]
pub use driver::{
    audit::{AuditReport, Finding, PathResult, PathStatus, Verdict},
    runner::{Audit, audit, run_scenarios},
};
pub use error::{BoxError, Code, Error, Result};
pub use event_log::{
    Asking, Entry, FileInfo, Identity, Item, Outcome, PendingAction, Queued, ThreadStatus,
    ThreadSummary, ToolCall, ToolError, ToolFailure, ToolState, Transcript, Trouble, TroubleKind,
    Troubles, Turn,
};
#[cfg(feature = "driver")]
pub use harness_test_macros::scenarios;
pub use harness_test_macros::{model, test, tool};
pub use json::Change;
pub use mock::{
    Api, Body, Chunking, Message, MockProvider, Model, Part, Reply, Request, Role, ToolSpec,
};
pub use runtime::{
    AgentManifest, Builder, Call, Client, Pending, PendingFilter, Run, TestRuntime, Thread,
    create_test_runtime,
};
pub use tool_loop::{Gate, Tool, ToolContext, ToolLoop};

/// What most tests and most glue need.
pub mod prelude {
    pub use serde_json::{Value, json};

    pub use crate::{
        Agent, Answer, App, Ask, CallRef, Ending, Env, Model, Outcome, Profile, Reply, Result,
        RunContext, TestRuntime, ToolContext, ToolLoop, ToolState, TroubleKind, UserMessage,
        create_test_runtime, model, tool,
    };
}

/// What the code that `#[tool]` writes needs, so that its user needs no other dependency.
#[doc(hidden)]
pub mod __tool {
    pub use schemars;
    pub use serde;

    pub use crate::tool_loop::tool::{Infallible, Returned, owned};
}

/// What the code that `#[test]` and `scenarios!` write needs.
#[doc(hidden)]
pub mod __runner {
    #[cfg(feature = "driver")]
    pub use crate::driver::{
        runner::{isolated_test, scenarios_main},
        worker::{BuildingApp, as_in_a_worker},
    };
    pub use crate::runtime::test::{TestResult, test};
}
