//! What an `app` function returns: agents, personas, side calls and the state read.

use std::collections::BTreeMap;
use std::sync::Arc;

use mock::serving::BoxFuture;
use mock::{Chunking, Reply};
use serde_json::Value;

use super::erased::AnyAgent;
use super::{Agent, Env, Produces, files_in};
use crate::error::{Code, Error, Result};
use crate::event_log::Identity;

type PersonaFactory = Box<dyn Fn() -> Result<Identity> + Send + Sync>;
type StateRead = Box<dyn Fn() -> BoxFuture<'static, Result<Value>> + Send + Sync>;

/// An app under test. Rust tests, scenarios, the audit and the command line all get theirs from
/// one function, `fn app(env: Env) -> App`, which may also be async or fallible.
#[derive(Default)]
#[must_use]
pub struct App {
    pub(crate) agents: BTreeMap<String, Arc<dyn AnyAgent>>,
    personas: BTreeMap<String, PersonaFactory>,
    pub(crate) side_calls: Vec<Reply>,
    pub(crate) state_reads: Vec<StateRead>,
    pub(crate) relaxed_rules: Vec<String>,
    pub(crate) chunking: Option<Chunking>,
}

impl App {
    /// An app with no agents yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds an agent.
    pub fn agent(mut self, name: impl Into<String>, agent: impl Agent) -> Self {
        self.agents.insert(name.into(), Arc::new(agent));
        self
    }

    /// Names someone to act as. Threads are partitioned by `scope`. The persona `default` is the
    /// user `default` with an empty scope, unless it is given here.
    pub fn persona(self, name: impl Into<String>, user: impl Into<String>, scope: Value) -> Self {
        let identity = Identity::new(user, scope);
        self.persona_with(name, move || Ok(identity.clone()))
    }

    /// Names someone whose identity is looked up at each use, which may fail.
    pub fn persona_with(
        mut self,
        name: impl Into<String>,
        look_up: impl Fn() -> Result<Identity> + Send + Sync + 'static,
    ) -> Self {
        self.personas.insert(name.into(), Box::new(look_up));
        self
    }

    /// Gives the app's domain data as JSON. It is how `stateChanges` and the audit see effects.
    /// The fields of several reads are merged.
    pub fn state<R: Produces<Value, Shape>, Shape>(
        mut self,
        read: impl Fn() -> R + Send + Sync + 'static,
    ) -> Self {
        self.state_reads.push(Box::new(move || read().produce()));
        self
    }

    /// Answers the model calls that the app makes on the side, such as for titles or memories,
    /// outside the script. They stay out of waits, snapshots and audits.
    ///
    /// # Panics
    ///
    /// If the reply has neither [`when`](Reply::when) nor [`when_no_tools`](Reply::when_no_tools).
    #[track_caller]
    pub fn side_call(mut self, reply: Reply) -> Self {
        assert!(reply.is_routed(), "a side call needs `.when(text)` or `.when_no_tools()`");
        self.side_calls.push(reply);
        self
    }

    /// Switches off one provider rule, or `"all"`, for an app that ships on a lenient gateway.
    pub fn lenient(mut self, rule: impl Into<String>) -> Self {
        self.relaxed_rules.push(rule.into());
        self
    }

    /// Streams this way every reply that names no chunking of its own.
    pub fn chunking(self, chunking: Chunking) -> Self {
        Self { chunking: Some(chunking), ..self }
    }

    /// Adds all of `other`. Where both have an agent or a persona of one name, `other`'s stands.
    pub fn merge(mut self, other: Self) -> Self {
        self.agents.extend(other.agents);
        self.personas.extend(other.personas);
        self.side_calls.extend(other.side_calls);
        self.state_reads.extend(other.state_reads);
        self.relaxed_rules.extend(other.relaxed_rules);
        Self { chunking: other.chunking.or(self.chunking), ..self }
    }

    /// Gives an app with no state read the one that its agents suggest.
    pub(crate) fn with_default_state(self, env: &Env) -> Self {
        let suggests_files = self.agents.values().any(|agent| agent.profile().works_on_files);
        if suggests_files && self.state_reads.is_empty() {
            self.state(files_in(env.dir().to_owned()))
        } else {
            self
        }
    }

    pub(crate) fn find_agent(&self, name: &str) -> Result<&Arc<dyn AnyAgent>, Error> {
        let unknown = || Error::unknown(Code::UnknownAgent, "agent", name, self.agents.keys());
        self.agents.get(name).ok_or_else(unknown)
    }

    /// `default`, then the rest by name.
    pub(crate) fn persona_names(&self) -> impl Iterator<Item = &str> {
        let others = self.personas.keys().map(String::as_str).filter(|name| *name != "default");
        ["default"].into_iter().chain(others)
    }

    pub(crate) fn identify(&self, persona: &str) -> Result<Identity, Error> {
        let identity = match self.personas.get(persona) {
            Some(look_up) => look_up().map_err(|error| {
                Error::from_app(error, Code::InvalidIdentity).detail("persona", persona)
            })?,
            None if persona == "default" => Identity::new("default", Value::Object(<_>::default())),
            None => {
                return Err(Error::unknown(
                    Code::UnknownPersona,
                    "persona",
                    persona,
                    self.persona_names(),
                ));
            }
        };
        Ok(Identity { persona: Some(persona.to_owned()), ..identity })
    }
}
