//! An adk runner as a harness agent that asks inline.

use std::fmt;
use std::sync::Arc;

use adk_rust::runner::Runner;
use adk_rust::session::CreateRequest;
use adk_rust::{
    Content, RequestContext, ToolConfirmationDecision, ToolConfirmationHandler,
    ToolConfirmationRequest, async_trait,
};
use futures::TryStreamExt;
use harness_test::{Agent, Approver, Ending, Profile, Result, RunContext};
use tokio::sync::OnceCell;

use crate::{ask_for, decision, report};

type MakeRunner = dyn Fn(&RunContext) -> adk_rust::Result<Runner> + Send + Sync;

/// Runs each thread as a session of the runner's own session service. The test answers
/// confirmations, unless the runner has a handler already.
pub struct Chat(Box<MakeRunner>);

impl Chat {
    /// Makes a runner for each message, as adk's server does. They must share a session service.
    pub fn new(
        runner: impl Fn(&RunContext) -> adk_rust::Result<Runner> + Send + Sync + 'static,
    ) -> Self {
        Self(Box::new(runner))
    }
}

/// Set once a thread's session exists.
#[derive(Default)]
struct Opened(OnceCell<()>);

impl Agent for Chat {
    async fn run(&self, cx: RunContext) -> Result<Ending> {
        let runner = (self.0)(&cx)?;
        let (user, session) = (cx.identity().user.as_str(), cx.unique_thread_id());
        let create = CreateRequest {
            app_name: runner.app_name().to_owned(),
            user_id: user.to_owned(),
            session_id: Some(session.clone()),
            state: <_>::default(),
        };
        let open = async || runner.session_service().create(create).await.map(drop);
        cx.thread_value(Opened::default).0.get_or_try_init(open).await?;

        let mut config = runner.run_config().clone();
        config.tool_confirmation_handler.get_or_insert_with(|| Arc::new(Person(cx.approver())));
        let message = Content::new("user").with_text(cx.text());
        let ids = (user.try_into()?, session.as_str().try_into()?);
        let mut events = runner.run_with_config(ids.0, ids.1, message, Some(config)).await?;

        let mut interrupted = false;
        loop {
            tokio::select! {
                biased;
                () = cx.stopped(), if !interrupted => {
                    runner.interrupt(&session);
                    interrupted = true;
                }
                event = events.try_next() => match event? {
                    Some(event) => report(&cx.reporter(), &event),
                    None => return Ok(if interrupted { Ending::Cancelled } else { Ending::Done }),
                },
            }
        }
    }

    fn profile(&self) -> Profile {
        Profile { reports_calls: true, ..Profile::default() }
    }

    /// [`run`](Self::run) holds the runner, and interrupts it.
    async fn stop(&self, cx: RunContext) -> Result<()> {
        Ok(cx.require_owners_scope("a stop")?)
    }
}

/// The run's user, with the fields of its scope and its client data as metadata.
pub fn request_context(cx: &RunContext) -> RequestContext {
    // The scope comes last, so that a client cannot name its own tenant.
    let objects = [cx.client_data(), &cx.identity().scope].map(|value| value.as_object());
    let metadata = objects.into_iter().flatten().flatten().map(|(key, value)| {
        (key.clone(), value.as_str().map_or_else(|| value.to_string(), str::to_owned))
    });
    RequestContext {
        user_id: cx.identity().user.clone(),
        scopes: Vec::new(),
        metadata: metadata.collect(),
    }
}

struct Person(Approver);

#[async_trait]
impl ToolConfirmationHandler for Person {
    async fn decide(
        &self,
        request: &ToolConfirmationRequest,
    ) -> adk_rust::Result<ToolConfirmationDecision> {
        decision(self.0.ask(ask_for(request)).await)
    }
}

impl fmt::Debug for Person {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Person")
    }
}
