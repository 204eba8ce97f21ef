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

mod agent;
mod agents;
mod audit;
mod base;
mod command;
mod evidence;
mod guard;
mod model;
mod runner;
mod runtime;
mod scenario;
mod trace;
mod wire;
mod worker;

pub use agent::{
    Agent, Answer, App, Approver, Ask, Attachment, CallRef, Delegated, Ending, Env, ModelHandle,
    Produces, Profile, Reporter, RunContext, ThreadContext, UserMessage, files_in, on_own_thread,
};
#[cfg(feature = "protocols")]
pub use agents::protocols;
pub use agents::{Gate, Tool, ToolContext, ToolLoop};
pub use audit::{AuditReport, Finding, PathResult, PathStatus, Verdict};
pub use base::error::{BoxError, Code, Error, Result};
pub use base::json::Change;
pub use harness_test_macros::{model, scenarios, test, tool};
pub use model::{Api, Chunking, Message, Model, Part, Reply, Request, Role, ToolSpec};
pub use runner::{Audit, audit, run_scenarios};
pub use runtime::{
    AgentManifest, Builder, Call, Client, Pending, PendingFilter, Run, TestRuntime, Thread,
    create_test_runtime,
};
pub use trace::{
    Asking, Entry, FileInfo, Identity, Item, Outcome, PendingAction, Queued, ThreadStatus,
    ThreadSummary, ToolCall, ToolError, ToolFailure, ToolState, Transcript, Trouble, TroubleKind,
    Troubles, Turn,
};
pub use wire::Body;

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
    pub use {schemars, serde};

    pub use crate::agents::tool_loop::tool::{Infallible, Returned, owned};
}

/// What the code that `#[test]` and `scenarios!` write needs.
#[doc(hidden)]
pub mod __runner {
    pub use crate::runner::{TestResult, isolated_test, scenarios_main, test};
    pub use crate::worker::{BuildingApp, as_in_a_worker};
}

/// What `cargo-harness` is built on. It changes with any release.
#[doc(hidden)]
pub mod __cli {
    pub use crate::audit::{AuditRecord, Auditor};
    pub use crate::base::diagnostic::Diagnostic;
    pub use crate::base::json::{
        brief, child_pointer, decode, elements, inline, is_within, parse_or_text, parse_pointer,
        pretty,
    };
    pub use crate::base::lock;
    pub use crate::base::scratch::without_scratch_names;
    pub use crate::base::text::{count, printable, sha256, shorten};
    pub use crate::command::{
        Acting, AuditArgs, Command, Json, Level, LogQuery, LogSource, ModelLine, SendArgs, readable,
    };
    pub use crate::evidence::{
        Damage, Ended, Harm, Header, Issued, Journaled, Line, Origin, Record, Recording, Replay,
        Returned, Store, StoredTrace, Subject, TraceWriter, UsedFile, Walked,
    };
    pub use crate::guard::secrets::{REDACTED, redact};
    pub use crate::model::{Completion, Fault, Usage};
    pub use crate::runner::{Finished, Standalone, accept_scenario, test_live, test_scenarios};
    pub use crate::scenario::{
        Scenario, Step, command_of, has_changing_part, join, recheck, refusal_of, split, steady,
    };
    pub use crate::worker::{
        Author, Executed, Fetched, Forwarded, Launcher, Log, OnEvent, OnRecorded, Session,
        Upstream, serve_if_worker,
    };
}
