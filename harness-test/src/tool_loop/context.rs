//! What a tool is handed with each call.

use std::ops::Deref;
use std::sync::Arc;

use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde_json::Value;
use tokio::sync::Notify;

use super::history::{History, Slot};
use super::resume::Resumed;
use crate::app::{Answer, Ask, Attachment, CallRef, Delegated, RunContext, UserMessage};
use crate::error::{Error, Result, with_causes};

/// One call to a tool. It derefs to its run, which has the identity, the client data and the stop
/// signal.
#[derive(Clone)]
pub struct ToolContext {
    run: RunContext,
    history: History,
    call: Arc<RunningCall>,
    /// What the tool left off with, if it is being called again.
    pub(crate) resumed: Option<Resumed>,
}

struct RunningCall {
    id: String,
    tool: String,
    input: Value,
    stopped_while_suspended: Notify,
}

impl ToolContext {
    pub(super) fn new(
        run: RunContext,
        history: History,
        id: String,
        tool: String,
        input: Value,
    ) -> Self {
        let call = RunningCall { id, tool, input, stopped_while_suspended: Notify::new() };
        Self { run, history, call: call.into(), resumed: None }
    }

    /// The tool's name.
    pub fn tool(&self) -> &str {
        &self.call.tool
    }

    /// The input, as the model gave it.
    pub fn input(&self) -> &Value {
        &self.call.input
    }

    /// This call, to make an [`Ask`] with.
    pub fn call(&self) -> CallRef {
        CallRef { id: Some(self.call.id.clone()), ..CallRef::to(self.tool(), self.input().clone()) }
    }

    /// Every file that has been sent on this thread, oldest first.
    pub fn attachments(&self) -> Vec<Attachment> {
        self.history.attachments()
    }

    /// Suspends as `approval` until a person says yes or no. A cancel or a failure is an error.
    pub async fn confirm(&self, payload: Value) -> Result<bool> {
        let answer = self.ask(Ask::approval(self.call()).payload(payload)).await;
        let approved = answer.is_approved();
        submitted(answer).map(|_| approved)
    }

    /// Suspends as `name` until a person gives a `T`. A cancel or a failure is an error.
    pub async fn suspend<T: DeserializeOwned + JsonSchema>(
        &self,
        name: &str,
        payload: Value,
    ) -> Result<T> {
        let answer = self.ask(Ask::typed::<T>(self.call()).named(name).payload(payload)).await;
        Ok(serde_json::from_value(submitted(answer)?)?)
    }

    /// Suspends on any ask. If the run is stopped meanwhile, the tool's future is dropped here.
    ///
    /// A tool that must outlive a stop asks through [`RunContext::approver`] instead.
    pub async fn ask(&self, mut ask: Ask) -> Answer {
        ask.call = self.call();
        tokio::select! {
            biased;
            () = self.stopped() => {}
            answer = self.run.ask(ask) => return answer,
        }
        self.call.stopped_while_suspended.notify_one();
        std::future::pending().await
    }

    /// Hands a task to another of the app's agents. See [`RunContext::delegate`].
    pub async fn delegate(
        &self,
        agent: &str,
        message: impl Into<UserMessage>,
    ) -> Result<Delegated, Error> {
        self.run.delegate(self.call(), agent, message).await
    }

    /// Tells the history and the harness how the call ended. To give up is what a stop asks of a
    /// tool, so then an error is no trouble.
    pub(super) fn end(&self, slot: Slot, result: Result<Value>, is_stopped: bool) {
        let result = result.map_err(|error| with_causes(&*error));
        self.history.fill(slot, &self.call.id, &result);
        if result.is_ok() || !is_stopped {
            self.reporter().ended(self.call(), result);
        }
    }

    pub(super) async fn stopped_while_suspended(&self) {
        self.call.stopped_while_suspended.notified().await;
    }
}

impl Deref for ToolContext {
    type Target = RunContext;

    fn deref(&self) -> &RunContext {
        &self.run
    }
}

pub(super) fn submitted(answer: Answer) -> Result<Value> {
    match answer {
        Answer::Submitted { value, .. } => Ok(value),
        Answer::Cancelled { reason } => Err(because("the request was cancelled", reason).into()),
        Answer::Failed { message } => Err(message.into()),
    }
}

pub(super) fn because(what: &str, reason: Option<String>) -> String {
    reason.map_or_else(|| what.to_owned(), |reason| format!("{what}: {reason}"))
}
