//! A bare rig agent as a harness agent.

use futures::TryStreamExt;
use harness_test::{Agent, Ending, Profile, Result, RunContext, ToolSpec};
use rig::AgentRunner;
use rig::agent::MultiTurnStreamItem;
use rig::message::Message;

use crate::Report;

type Prepare = dyn Fn(AgentRunner, &RunContext) -> AgentRunner + Send + Sync;

/// Runs a [`rig::Agent`] with one history for each thread, which grows as
/// [`rig::Agent::chat`]'s does. That history is not the app's, so an audit does not judge it.
#[must_use]
pub struct Chat {
    agent: rig::Agent,
    prepare: Box<Prepare>,
    streams: bool,
    asks_at_once: bool,
}

impl Chat {
    /// Runs `agent` as it is, with its own hooks and tools.
    pub fn new(agent: rig::Agent) -> Self {
        Self { agent, prepare: Box::new(|runner, _| runner), streams: false, asks_at_once: false }
    }

    /// Sets up each run as the app would: its approval hook, its tool context, its preamble.
    pub fn each_run(
        self,
        prepare: impl Fn(AgentRunner, &RunContext) -> AgentRunner + Send + Sync + 'static,
    ) -> Self {
        Self { prepare: Box::new(prepare), ..self }
    }

    /// Asks the model for streams.
    pub fn streamed(self) -> Self {
        Self { streams: true, ..self }
    }

    /// Says that its runs have a `tool_concurrency` which covers every call of a reply. rig does
    /// not tell, and a run would otherwise be shown at its first ask, while other calls are at work.
    pub fn asks_at_once(self) -> Self {
        Self { asks_at_once: true, ..self }
    }
}

impl Agent for Chat {
    async fn run(&self, cx: RunContext) -> Result<Ending> {
        let mut history = cx.lock_thread_value(Vec::<Message>::new).await;
        let runner = self.agent.prompt(cx.text()).history(history.clone());
        let runner = (self.prepare)(runner, &cx).add_hook(Report::new(cx.reporter()));
        let response = if self.streams {
            let keep_final = async |kept, item| match item {
                MultiTurnStreamItem::FinalResponse(response) => Ok(Some(response)),
                _ => Ok(kept),
            };
            runner.stream().try_fold(None, keep_final).await
        } else {
            runner.run().await.map(Some)
        };
        match response {
            Ok(response) => {
                history.extend(response.into_iter().flat_map(|response| response.messages));
                Ok(Ending::Done)
            }
            Err(rig::completion::PromptError::Cancelled { .. }) => Ok(Ending::Cancelled),
            Err(error) => Err(error.into()),
        }
    }

    fn profile(&self) -> Profile {
        Profile {
            asks_at_once: self.asks_at_once,
            reports_calls: true,
            borrowed_history: true,
            ..Profile::default()
        }
    }

    async fn tools(&self) -> Result<Vec<ToolSpec>> {
        tools(&self.agent).await
    }
}

/// The tools that `agent` offers, for [`Agent::tools`].
pub async fn tools(agent: &rig::Agent) -> Result<Vec<ToolSpec>> {
    let specs = agent.tool_definitions(None).await?.into_iter().map(|tool| ToolSpec {
        name: tool.name.to_string(),
        description: tool.description.clone(),
        input_schema: tool.parameters.clone(),
    });
    Ok(specs.collect())
}
