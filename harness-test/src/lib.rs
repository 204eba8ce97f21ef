//! Regression tests and a mock model for LLM agents.

mod agent;
mod agents;
mod base;
mod model;
mod trace;
mod wire;

pub use agent::{
    Agent, Answer, App, Approver, Ask, Attachment, CallRef, Delegated, Ending, Env, ModelHandle,
    Produces, Profile, Reporter, RunContext, ThreadContext, UserMessage, files_in, on_own_thread,
};
pub use agents::{Gate, Tool, ToolContext, ToolLoop};
pub use base::error::{BoxError, Code, Error, Result};
pub use harness_test_macros::tool;
pub use model::{Api, Chunking, Message, Model, Part, Reply, Request, Role, ToolSpec};
pub use trace::Identity;
pub use wire::Body;

/// What most tests and most glue need.
pub mod prelude {
    pub use serde_json::{Value, json};

    pub use crate::{
        Agent, Answer, App, Ask, CallRef, Ending, Env, Model, Profile, Reply, Result, RunContext,
        ToolContext, ToolLoop, UserMessage, tool,
    };
}

/// What the code that `#[tool]` writes needs, so that its user needs no other dependency.
#[doc(hidden)]
pub mod __tool {
    pub use {schemars, serde};

    pub use crate::agents::tool_loop::tool::{Infallible, Returned};
}
