//! A small agent for users who have tools and no loop.

mod client;
mod context;
mod history;
pub(crate) mod resume;
mod run;
pub(crate) mod tool;

use std::collections::BTreeSet;
use std::time::Duration;

use mock::ToolSpec;
use mock::serving::BoxFuture;
use serde_json::Value;
use tokio::sync::OnceCell;

pub use self::context::ToolContext;
use self::history::Histories;
pub use self::tool::Tool;
use crate::app::{
    Agent, Answer, Ask, Attachment, Ending, Env, ModelHandle, Produces, Profile, RunContext,
    ThreadContext, UserMessage,
};
use crate::error::{Code, Error, Result};

type Hook<In, Out> = Box<dyn Fn(In) -> BoxFuture<'static, Result<Out>> + Send + Sync>;

/// An [`Agent`] that sends its history to the model, and runs the tools that the model calls.
///
/// It is a test bench for your tools, not a runtime to ship.
///
/// ```
/// use harness_test::prelude::*;
///
/// /// Deletes a branch, once a person agrees.
/// #[tool]
/// async fn delete_branch(cx: &ToolContext, name: String) -> Result<Value> {
///     let deleted = cx.confirm(json!({ "branch": name })).await?;
///     Ok(json!({ "deleted": deleted }))
/// }
///
/// fn app(env: Env) -> App {
///     let git = ToolLoop::new(&env).system("You tidy repositories.").tool(delete_branch::tool());
///     App::new().agent("git", git)
/// }
/// ```
#[must_use]
pub struct ToolLoop {
    model: ModelHandle,
    histories: Histories,
    system: String,
    max_steps: usize,
    takes_attachments: bool,
    timeout: Option<Duration>,
    /// For each of its MCP servers, whether it is durable.
    pub(super) servers: Vec<bool>,
    sources: Vec<Hook<(), Vec<Tool>>>,
    tools: OnceCell<Vec<Tool>>,
    commands: Vec<Tool<ThreadContext>>,
    before_run: Vec<Hook<(RunContext, String), String>>,
    before_call: Vec<Hook<ToolContext, Gate>>,
    after_run: Vec<Hook<(RunContext, Option<String>), ()>>,
}

/// What a [`before_call`](ToolLoop::before_call) hook decides.
#[derive(Clone, Debug, PartialEq)]
pub enum Gate {
    /// The call may go ahead.
    Allow,
    /// It may not, and the model is given this reason.
    Block(String),
    /// It may if a person, who is shown this payload, approves.
    Confirm(Value),
}

impl ToolLoop {
    /// A loop with no tools yet.
    pub fn new(env: &Env) -> Self {
        Self {
            model: env.model(),
            histories: env.keep("harness-test: the tool loop's histories", Histories::default),
            system: String::new(),
            max_steps: 1000,
            takes_attachments: false,
            timeout: None,
            servers: Vec::new(),
            sources: Vec::new(),
            tools: OnceCell::new(),
            commands: Vec::new(),
            before_run: Vec::new(),
            before_call: Vec::new(),
            after_run: Vec::new(),
        }
    }

    /// Sets the system prompt.
    pub fn system(self, prompt: impl Into<String>) -> Self {
        Self { system: prompt.into(), ..self }
    }

    /// Offers the model a tool.
    pub fn tool(self, tool: Tool) -> Self {
        self.tools_from(move || vec![tool.clone()])
    }

    /// Offers tools that are listed on first use, such as a server's. `list` may be async or
    /// fallible. If it fails, so does the run, and the next run tries again.
    pub fn tools_from<R: Produces<Vec<Tool>, Shape>, Shape>(
        mut self,
        list: impl Fn() -> R + Send + Sync + 'static,
    ) -> Self {
        self.sources.push(Box::new(move |()| list().produce()));
        self
    }

    /// Offers the app's own clients an action on a thread, which `invoke` runs.
    pub fn command(mut self, command: Tool<ThreadContext>) -> Self {
        self.commands.push(command);
        self
    }

    /// Takes files with a message. The model is sent their ids, and tools can
    /// [read them](ToolContext::attachments).
    pub fn with_attachments(self) -> Self {
        Self { takes_attachments: true, ..self }
    }

    /// Fails a run that would call the model more often than this. The default is 1,000.
    pub fn max_steps(self, max_steps: usize) -> Self {
        Self { max_steps, ..self }
    }

    /// How long to wait for it, where its tools make the default too short.
    pub fn timeout(self, timeout: Duration) -> Self {
        Self { timeout: Some(timeout), ..self }
    }

    /// Rewrites the system prompt for one run. Like every hook it may be async or fallible, and
    /// several run in the order that they were added.
    pub fn before_run<R: Produces<String, Shape>, Shape>(
        mut self,
        hook: impl Fn(RunContext, String) -> R + Send + Sync + 'static,
    ) -> Self {
        self.before_run.push(Box::new(move |(cx, prompt)| hook(cx, prompt).produce()));
        self
    }

    /// Allows, blocks or confirms each call. A call runs only if every such hook lets it.
    pub fn before_call<R: Produces<Gate, Shape>, Shape>(
        mut self,
        hook: impl Fn(ToolContext) -> R + Send + Sync + 'static,
    ) -> Self {
        self.before_call.push(Box::new(move |call| hook(call).produce()));
        self
    }

    /// Acts after each run, on its answer: `None` if it failed or was stopped.
    pub fn after_run<R: Produces<(), Shape>, Shape>(
        mut self,
        hook: impl Fn(RunContext, Option<String>) -> R + Send + Sync + 'static,
    ) -> Self {
        self.after_run.push(Box::new(move |(cx, answer)| hook(cx, answer).produce()));
        self
    }

    async fn listed_tools(&self) -> Result<&[Tool]> {
        let list = async || -> Result<_> {
            let mut tools = Vec::new();
            for source in &self.sources {
                tools.extend(source(()).await?);
            }
            let mut names = BTreeSet::new();
            match tools.iter().map(|tool| &tool.spec.name).find(|name| !names.insert(*name)) {
                Some(name) => Err(format!("two tools are named `{name}`").into()),
                None => Ok(tools),
            }
        };
        Ok(self.tools.get_or_try_init(list).await?)
    }
}

impl Agent for ToolLoop {
    async fn run(&self, cx: RunContext) -> Result<Ending> {
        self.finish(&cx, self.begin(&cx).await).await
    }

    async fn resume(&self, cx: RunContext, ask: Ask, answer: Answer) -> Result<Ending> {
        self.take_answer(&cx, &ask, answer).await
    }

    fn profile(&self) -> Profile {
        let has_servers = !self.servers.is_empty();
        Profile {
            durable: has_servers && !self.servers.contains(&false),
            works_on_files: has_servers,
            asks_at_once: true,
            reports_calls: true,
            borrowed_history: true,
            timeout: self.timeout,
            ..Profile::default()
        }
    }

    async fn stop(&self, cx: RunContext) -> Result<()> {
        cx.require_owners_scope("a stop")?;
        self.dismiss_asks(&cx).await
    }

    async fn steer(&self, cx: RunContext, message: UserMessage) -> Result<()> {
        cx.require_owners_scope("steering")?;
        Ok(self.histories.of(&cx).steer(cx.run, message)?)
    }

    async fn rewind(&self, cx: ThreadContext, message_id: String) -> Result<()> {
        cx.require_owners_scope("a rewind")?;
        Ok(self.histories.of(&cx).rewind(&message_id)?)
    }

    async fn upload(&self, _cx: ThreadContext, file: Attachment) -> Result<String> {
        if self.takes_attachments { Ok(file.id) } else { Err(Error::unsupported("upload").into()) }
    }

    async fn tools(&self) -> Result<Vec<ToolSpec>> {
        Ok(specs(self.listed_tools().await?))
    }

    fn commands(&self) -> Vec<ToolSpec> {
        specs(&self.commands)
    }

    async fn invoke(&self, cx: ThreadContext, command: String, input: Value) -> Result<Value> {
        find(&self.commands, &command, Code::UnknownCommand, "command")?.call(cx, input).await
    }
}

fn specs<Context>(tools: &[Tool<Context>]) -> Vec<ToolSpec> {
    tools.iter().map(|tool| ToolSpec::clone(&tool.spec)).collect()
}

fn find<'a, Context>(
    tools: &'a [Tool<Context>],
    name: &str,
    code: Code,
    kind: &str,
) -> Result<&'a Tool<Context>, Error> {
    let unknown = || Error::unknown(code, kind, name, tools.iter().map(|tool| &tool.spec.name));
    tools.iter().find(|tool| tool.spec.name == name).ok_or_else(unknown)
}
