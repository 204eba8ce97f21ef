//! The seam between an app and the harness: what a user implements, and what it is handed.

mod ask;
mod context;
mod definition;
mod env;
pub(crate) mod erased;
mod files;
mod host;
mod message;
mod own_thread;
mod produces;

use mock::ToolSpec;
use serde_json::Value;

pub(crate) use self::ask::schema_of;
pub use self::ask::{Answer, Ask, CallRef};
pub(crate) use self::context::ThreadValues;
pub use self::context::{Delegated, RunContext, ThreadContext};
pub use self::definition::App;
pub use self::env::{Env, ModelHandle};
pub(crate) use self::env::{Resources, bind};
pub use self::files::files_in;
pub use self::host::{Approver, Reporter};
pub(crate) use self::host::{Asked, CURRENT_RUN, Host, StatusSource};
pub use self::message::{Attachment, UserMessage};
pub use self::own_thread::on_own_thread;
pub use self::produces::Produces;
use crate::error::{Error, Result};
pub use crate::event_log::Profile;

/// An app's agent, as the harness drives it.
///
/// Only [`run`](Self::run) is required, and an async closure over a [`RunContext`] is an agent
/// with that alone. Implement another method only where the app has that ability: what it lacks is
/// refused as `unsupported`, and never imitated.
pub trait Agent: Send + Sync + 'static {
    /// Takes a message, and runs until it is done, blocked or refused.
    fn run(&self, cx: RunContext) -> impl Future<Output = Result<Ending>> + Send;

    /// What the harness cannot find out by itself.
    fn profile(&self) -> Profile {
        Profile::default()
    }

    /// Goes on with the answer to one of the asks in [`Ending::Blocked`]. The context's identity is
    /// that of whoever answered. If the app [refuses](Ending::Refused) someone other than the thread's
    /// owner, the ask goes on waiting.
    fn resume(
        &self,
        _cx: RunContext,
        _ask: Ask,
        _answer: Answer,
    ) -> impl Future<Output = Result<Ending>> + Send {
        lacks("resume")
    }

    /// Goes on with every answer at once, for a [`Profile::answers_together`] agent.
    fn resume_together(
        &self,
        _cx: RunContext,
        _answers: Vec<(Ask, Answer)>,
    ) -> impl Future<Output = Result<Ending>> + Send {
        lacks("resume_together")
    }

    /// Takes a message on a thread whose last run still waits for a person.
    fn run_while_blocked(&self, _cx: RunContext) -> impl Future<Output = Result<Ending>> + Send {
        lacks("run_while_blocked")
    }

    /// Asks a running or waiting run to end, as the app's stop button does. Once this returns,
    /// [`RunContext::stopped`] fires: an app that takes a stop signal has no more to do here.
    fn stop(&self, _cx: RunContext) -> impl Future<Output = Result<()>> + Send {
        lacks("stop")
    }

    /// Adds a message to a run that is under way.
    fn steer(
        &self,
        _cx: RunContext,
        _message: UserMessage,
    ) -> impl Future<Output = Result<()>> + Send {
        lacks("steer")
    }

    /// Forgets the message with this id and all that followed it, so that it can be run again.
    fn rewind(
        &self,
        _cx: ThreadContext,
        _message_id: String,
    ) -> impl Future<Output = Result<()>> + Send {
        lacks("rewind")
    }

    /// Takes a file ahead of the message that carries it, and returns the id that the app knows
    /// it by. An app that reads the bytes from the message returns the id that the file has.
    fn upload(
        &self,
        _cx: ThreadContext,
        _file: Attachment,
    ) -> impl Future<Output = Result<String>> + Send {
        lacks("upload")
    }

    /// The tools that it offers the model.
    fn tools(&self) -> impl Future<Output = Result<Vec<ToolSpec>>> + Send {
        lacks("tools")
    }

    /// The server actions that it offers its own clients on a thread.
    fn commands(&self) -> Vec<ToolSpec> {
        Vec::new()
    }

    /// Runs one of its [`commands`](Self::commands). For an input that does not fit, return
    /// [`Error::invalid`].
    fn invoke(
        &self,
        _cx: ThreadContext,
        _command: String,
        _input: Value,
    ) -> impl Future<Output = Result<Value>> + Send {
        lacks("invoke")
    }
}

async fn lacks<T>(ability: &str) -> Result<T> {
    Err(Error::unsupported(ability).into())
}

impl<F, Run> Agent for F
where
    F: Fn(RunContext) -> Run + Send + Sync + 'static,
    Run: Future<Output = Result<Ending>> + Send,
{
    fn run(&self, cx: RunContext) -> impl Future<Output = Result<Ending>> + Send {
        self(cx)
    }
}

/// How an agent hands control back.
#[derive(Debug)]
#[non_exhaustive]
pub enum Ending {
    /// It is finished, and its answer is what the model said last.
    Done,
    /// It is finished, and this is what the person is shown.
    Answered(String),
    /// It waits for a person, and is to be [resumed](Agent::resume). The list holds every ask that
    /// still waits on the thread: one that is left out is withdrawn.
    Blocked(Vec<Ask>),
    /// The app called the run off.
    Cancelled,
    /// The app would not take the message or the answer, for this reason, and did nothing.
    Refused(String),
    /// The app answered with this error, and did nothing. That may be a refusal or a fault, so
    /// results quote it.
    RefusedWithError(String),
}
