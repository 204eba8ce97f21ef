//! What an agent is handed with each message.

use std::any::Any;
use std::ops::Deref;
use std::sync::{Arc, Mutex};

use mock::serving::lock;
use serde::Serialize;
use serde_json::Value;
use tokio::sync::{OwnedMutexGuard, watch};

use super::{Answer, Approver, Ask, CallRef, Host, Reporter, UserMessage};
use crate::error::Error;
use crate::event_log::{Identity, RunKey, ThreadKey};

/// The app's values for one thread, one of each type.
pub(crate) type ThreadValues = Arc<Mutex<Vec<Arc<dyn Any + Send + Sync>>>>;

/// A thread, and who is acting on it.
#[derive(Clone)]
pub struct ThreadContext {
    pub(crate) host: Arc<dyn Host>,
    pub(crate) thread: ThreadKey,
    pub(crate) id: String,
    pub(crate) identity: Arc<Identity>,
    pub(crate) owner: Arc<Identity>,
    pub(crate) values: ThreadValues,
}

impl ThreadContext {
    /// The id that the person sees, such as `t1`. Another scope may have a thread of the same id.
    pub fn thread_id(&self) -> &str {
        &self.id
    }

    /// An id that no other thread has, in any scope, for an app whose store is not partitioned.
    pub fn unique_thread_id(&self) -> String {
        format!("thread-{}", self.thread.0 + 1)
    }

    /// Who is acting: sending, answering or stopping. It need not be the [owner](Self::owner).
    pub fn identity(&self) -> &Identity {
        &self.identity
    }

    /// Who opened the thread. Do not check it in the glue: that is for the app to do.
    pub fn owner(&self) -> &Identity {
        &self.owner
    }

    /// Refuses someone of another scope than the owner's as `unsupported`. For an `ability` that
    /// has no way to tell the app who is acting.
    pub fn require_owners_scope(&self, ability: &str) -> Result<(), Error> {
        self.identity.require_scope_of(&self.owner, ability)
    }

    /// This thread's one `T`, made on first use. It is in memory, so a restart loses it.
    pub fn thread_value<T: Any + Send + Sync>(&self, make: impl FnOnce() -> T) -> Arc<T> {
        let mut values = lock(&self.values);
        values.iter().find_map(|value| value.clone().downcast().ok()).unwrap_or_else(|| {
            let value = Arc::new(make());
            values.push(value.clone());
            value
        })
    }

    /// A [`thread_value`](Self::thread_value) to change, such as a history or an engine.
    pub async fn lock_thread_value<T: Any + Send>(
        &self,
        make: impl FnOnce() -> T,
    ) -> OwnedMutexGuard<T> {
        self.thread_value(|| tokio::sync::Mutex::new(make())).lock_owned().await
    }

    /// Wakes the agent with a message, after any run that is active. Returns the new run's id.
    pub fn start_run(&self, message: impl Into<UserMessage>) -> Result<String, Error> {
        self.host.start_run(self.thread, message.into())
    }
}

/// A run: its message, its way to a person, and its stop signal. It derefs to its thread.
#[derive(Clone)]
pub struct RunContext {
    pub(crate) thread: ThreadContext,
    pub(crate) run: RunKey,
    pub(crate) message: Arc<UserMessage>,
    /// Who sent the message.
    pub(crate) sender: Arc<Identity>,
    pub(crate) stop: watch::Receiver<bool>,
}

/// What a subagent came back with.
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Delegated {
    /// Its hidden thread.
    pub thread_id: String,
    /// Its run.
    pub run_id: String,
    /// What it said last.
    pub answer: Option<String>,
}

impl RunContext {
    /// The message that started the run.
    pub fn message(&self) -> &UserMessage {
        &self.message
    }

    /// The message's text.
    pub fn text(&self) -> &str {
        &self.message.text
    }

    /// The message's client data; `null` if it has none.
    pub fn client_data(&self) -> &Value {
        &self.message.client_data
    }

    /// The same run as whoever sent its message, for what follows another person's answer.
    pub(crate) fn as_sender(&self) -> Self {
        let thread = ThreadContext { identity: self.sender.clone(), ..self.thread.clone() };
        Self { thread, ..self.clone() }
    }

    /// Suspends this run until the test answers.
    pub async fn ask(&self, ask: Ask) -> Answer {
        self.approver().ask(ask).await
    }

    /// Records an ask that the run is going to return, so that its call counts as waiting.
    pub(crate) fn announce(&self, ask: Ask) {
        self.host.announce(self.run, ask);
    }

    /// The thread's asks that were returned or announced, and still wait.
    pub(crate) fn returned_asks(&self) -> Vec<Ask> {
        self.host.returned_asks(self.thread.thread)
    }

    /// An approver whose asks belong to this run, from whatever task or thread they come.
    pub fn approver(&self) -> Approver {
        Approver { host: self.host.clone(), run: Some(self.run) }
    }

    /// A reporter for this run's calls.
    pub fn reporter(&self) -> Reporter {
        Reporter { host: self.host.clone(), run: Some(self.run) }
    }

    /// Whether the run has been told to [stop](crate::Agent::stop).
    pub fn is_stopped(&self) -> bool {
        *self.stop.borrow()
    }

    /// Ends when the run is told to [stop](crate::Agent::stop).
    pub async fn stopped(&self) {
        if self.stop.clone().wait_for(|stopped| *stopped).await.is_err() {
            std::future::pending().await
        }
    }

    /// Runs another of the app's agents on a hidden child thread, on behalf of `call`. Its asks
    /// surface on this run, and it is stopped with this run.
    pub async fn delegate(
        &self,
        call: impl Into<CallRef>,
        agent: &str,
        message: impl Into<UserMessage>,
    ) -> Result<Delegated, Error> {
        self.host.delegate(self.run, call.into(), agent, message.into()).await
    }
}

impl Deref for RunContext {
    type Target = ThreadContext;

    fn deref(&self) -> &ThreadContext {
        &self.thread
    }
}
