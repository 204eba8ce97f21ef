//! agent-code-lib as it is published, with its own gate, history and memory extraction.

use std::sync::{Arc, Mutex};

use agent_code_lib::config::Config;
use agent_code_lib::llm::anthropic::AnthropicProvider;
use agent_code_lib::output_styles::AgentKind;
use agent_code_lib::permissions::PermissionChecker;
use agent_code_lib::query::{QueryEngine, QueryEngineConfig};
use agent_code_lib::state::AppState;
use agent_code_lib::tools::registry::ToolRegistry;
use agent_code_lib::tools::{PermissionPrompter, PermissionResponse};
use harness_test::prelude::*;
use harness_test::{Approver, files_in};
use tokio_util::sync::CancellationToken;

harness_test::scenarios!(app);

fn app(env: Env) -> App {
    App::new()
        .state(files_in(env.dir()))
        .side_call(Reply::new().when("You are a memory extraction agent").text("Nothing to keep."))
        .agent("coder", Coder(env))
}

struct Coder(Env);

/// One thread's engine, and the stop button that works while the engine is busy.
struct Session {
    engine: tokio::sync::Mutex<QueryEngine>,
    cancel: Arc<Mutex<CancellationToken>>,
}

impl Coder {
    fn session(&self) -> Session {
        let config = Config::default();
        let mut engine = QueryEngine::new(
            Arc::new(AnthropicProvider::new(&format!("{}/v1", self.0.model_url()), "key")),
            ToolRegistry::default_tools(),
            PermissionChecker::from_config(&config.permissions),
            AppState::new(config),
            QueryEngineConfig {
                max_turns: None,
                verbose: false,
                unattended: false,
                agent_kind: AgentKind::Main,
            },
        );
        engine.set_permission_prompter(Arc::new(Prompter(self.0.approver())));
        Session { cancel: engine.cancel_handle(), engine: engine.into() }
    }
}

impl Agent for Coder {
    async fn run(&self, cx: RunContext) -> Result<Ending> {
        let session = cx.thread_value(|| self.session());
        session.engine.lock().await.run_turn(cx.text()).await?;
        Ok(Ending::Done)
    }

    async fn stop(&self, cx: RunContext) -> Result<()> {
        cx.thread_value(|| self.session()).cancel.lock().unwrap().cancel();
        Ok(())
    }
}

struct Prompter(Approver);

impl PermissionPrompter for Prompter {
    fn ask(
        &self,
        tool: &str,
        description: &str,
        input: Option<&str>,
        _origin: Option<&str>,
        _prefix: Option<&str>,
    ) -> PermissionResponse {
        let input = input.and_then(|input| input.parse().ok()).unwrap_or_default();
        let ask = Ask::choice(CallRef::to(tool, input), ["once", "session", "deny"]);
        let ask = ask.yes("once").no("deny").payload(json!(description));
        // A prompter's only word for a dialog that was dismissed is `Deny`.
        match self.0.ask_blocking(ask.cancelled_by_stop().without_cancel().without_fail()).value() {
            Some(choice) if choice == "once" => PermissionResponse::AllowOnce,
            Some(choice) if choice == "session" => PermissionResponse::AllowSession,
            _ => PermissionResponse::Deny,
        }
    }
}
