//! Calls one tool with no scripted reply.
//!
//! Frameworks skip their approval when a tool is executed directly. So a call is a whole turn, on
//! a hidden thread, in which the model asks for exactly that tool and then closes.

use std::collections::VecDeque;
use std::panic::Location;

use mock::Part;
use mock::messages::{brief, inline};
use mock::serving::BoxFuture;
use serde_json::Value;

use super::client::Client;
use super::pending::Pending;
use crate::app::UserMessage;
use crate::error::{Code, Error};
use crate::event_log::{Outcome, Turn};
use crate::runtime::hints::UNREACHED_HELP;
use crate::runtime::state::{DirectCall, Opener};

/// A call that is about to be made. Await it for its [`Turn`].
#[must_use]
pub struct Call {
    client: Client,
    agent: String,
    tool: String,
    arguments: String,
    client_data: Value,
    resumes: VecDeque<Value>,
    caller: &'static Location<'static>,
}

impl Client {
    /// Has the model call exactly this tool, through the app's own gate. It uses no scripted reply.
    #[track_caller]
    pub fn call(&self, agent: &str, tool: &str, input: Value) -> Call {
        Call::new(self.clone(), agent, tool, inline(&input))
    }
}

impl Call {
    #[track_caller]
    pub(crate) fn new(client: Client, agent: &str, tool: &str, arguments: String) -> Self {
        let (agent, tool, caller) = (agent.to_owned(), tool.to_owned(), Location::caller());
        Self {
            client,
            agent,
            tool,
            arguments,
            client_data: Value::Null,
            resumes: VecDeque::new(),
            caller,
        }
    }

    /// Sends client data with it.
    pub fn client_data(self, client_data: Value) -> Self {
        Self { client_data, ..self }
    }

    /// Answers the tool's next ask. The turn is `blocked` if these run out, and it is an error if
    /// one is left over.
    pub fn resume(mut self, value: Value) -> Self {
        self.resumes.push_back(value);
        self
    }

    /// The turn, and the resume values that no ask took.
    pub(crate) async fn make(mut self) -> Result<(Turn, Vec<Value>), Error> {
        let thread = self.client.open(&self.agent, Opener::DirectCall)?;
        self.client.shared.note_late_changes().await;
        let run = {
            let mut state = thread.lock();
            let message = UserMessage::new(format!("Use the {} tool.", self.tool))
                .client_data(self.client_data);
            let run = state.open_run(thread.key, self.client.identity.clone(), message);
            let id = format!("call_{}", state.log[run].id);
            let call = Part::Call { id, tool: self.tool.clone(), arguments: self.arguments };
            state.runs[run.0].direct =
                Some(DirectCall { call: Some(call), tool: self.tool.clone(), offered: Vec::new() });
            state.start_queued(thread.key);
            thread.run_at(run)
        };
        while let Some(value) = self.resumes.front() {
            let asked = run.wait(|state| {
                let first = state
                    .log
                    .pending(run.key)
                    .first()
                    .map(|&ask_key| Pending::new(run.clone(), ask_key, &state.log));
                (state.log.outcome(run.key) != Outcome::Running).then_some(first)
            });
            let Some(pending) = asked.await? else { break };
            pending.submit(value.clone()).await?;
            self.resumes.pop_front();
        }
        let turn = run.settle().await?;
        let state = thread.lock();
        match &state.runs[run.key.0].direct {
            Some(DirectCall { call: Some(_), offered, .. })
                if !state.log[run.key].requests.is_empty() && turn.troubles().is_empty() =>
            {
                Err(Error::unknown(Code::UnknownTool, "tool", &self.tool, offered))
            }
            Some(DirectCall { call: Some(_), .. }) if turn.troubles().is_empty() => {
                Err(Error::new(
                    Code::CommandFailed,
                    "the agent ended its run with no request to the mock",
                )
                .help(UNREACHED_HELP))
            }
            _ => Ok((turn, self.resumes.into())),
        }
    }
}

/// The failure for a resume value that was left over.
pub(crate) fn unused_resume(turn: &Turn, value: &Value) -> Error {
    Error::new(Code::NothingPending, format!("no ask took the resume value {}", brief(value)))
        .label("the tool did not ask that often")
        .notes(turn.story())
        .help("if the tool should ask, its gate is broken; if not, remove the value")
}

impl IntoFuture for Call {
    type Output = Result<Turn, Error>;
    type IntoFuture = BoxFuture<'static, Self::Output>;

    fn into_future(self) -> Self::IntoFuture {
        let (shared, caller) = (self.client.shared.clone(), self.caller);
        Box::pin(async move {
            let made = self.make().await.and_then(|(turn, unused)| match unused.first() {
                Some(value) => Err(unused_resume(&turn, value)),
                None => Ok(turn),
            });
            made.map_err(|error| shared.blame_at(error, caller))
        })
    }
}
