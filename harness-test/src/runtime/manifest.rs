//! What an app says of itself: its agents and its personas.

use mock::ToolSpec;
use serde::Serialize;

use super::test_runtime::TestRuntime;
use crate::error::{Code, Error};

/// What an agent offers.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct AgentManifest {
    /// Its name in the app.
    pub name: String,
    /// Its tools; `None` if it cannot list them.
    pub tools: Option<Vec<ToolSpec>>,
    /// What can be [invoked](crate::Thread::invoke) on its threads.
    pub commands: Vec<ToolSpec>,
    /// Whether its asks survive a restart.
    pub durable: bool,
}

impl TestRuntime {
    /// The names of the app's agents.
    pub fn agents(&self) -> Vec<String> {
        self.shared.app().map_or_default(|app| app.agents.keys().cloned().collect())
    }

    /// The names of the app's personas, `default` first.
    pub fn personas(&self) -> Vec<String> {
        self.shared.app().map_or_default(|app| app.persona_names().map(str::to_owned).collect())
    }

    /// One agent's tools and commands.
    #[track_caller]
    pub fn manifest(&self, name: &str) -> impl Future<Output = Result<AgentManifest, Error>> {
        self.shared.blamed(async move {
            let agent = self.shared.app()?.find_agent(name)?.clone();
            let (profile, commands) = (agent.profile(), agent.commands());
            let limit = self.shared.chosen_timeout.or(profile.timeout);
            let tools = match self
                .shared
                .in_app("the tool list", limit, async move { agent.tools().await })
                .await
            {
                Err(error) if error.code() == Code::Unsupported => None,
                listed => Some(listed?),
            };
            Ok(AgentManifest { name: name.to_owned(), tools, commands, durable: profile.durable })
        })
    }
}
