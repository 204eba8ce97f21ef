//! Regression tests and a mock model for LLM agents.

mod agent;
mod base;
mod model;
mod trace;
mod wire;

pub use agent::{
    Agent, Answer, App, Approver, Ask, Attachment, CallRef, Delegated, Ending, Env, ModelHandle,
    Produces, Profile, Reporter, RunContext, ThreadContext, UserMessage, files_in, on_own_thread,
};
pub use base::error::{BoxError, Code, Error, Result};
pub use model::{Api, Chunking, Message, Model, Part, Reply, Request, Role, ToolSpec};
pub use trace::Identity;
pub use wire::Body;

/// What most tests and most glue need.
pub mod prelude {
    pub use serde_json::{Value, json};

    pub use crate::{
        Agent, Answer, App, Ask, CallRef, Ending, Env, Model, Profile, Reply, Result, RunContext,
        UserMessage,
    };
}
