//! A conversation with one agent.

use std::sync::Arc;
use std::time::Duration;

use mock::Message;

use super::client::Client;
use crate::error::{Code, Error};
use crate::event_log::{Event, Outcome, ThreadKey, ThreadSummary, Transcript};
use crate::runtime::state::{DEFAULT_TIMEOUT, Locked};

/// A conversation, as one [`Client`] sees it.
#[derive(Clone)]
pub struct Thread {
    pub(super) client: Client,
    pub(super) key: ThreadKey,
}

impl Thread {
    /// Such as `t1`.
    pub fn id(&self) -> String {
        self.lock().log[self.key].id.clone()
    }

    /// Where it stands, with the troubles of every run.
    pub fn summary(&self) -> ThreadSummary {
        self.lock().log.summary(self.key)
    }

    /// All that was said and done.
    pub fn transcript(&self) -> Transcript {
        self.lock().log.transcript(self.key)
    }

    /// The conversation as the model was last sent it.
    pub(crate) fn raw_messages(&self) -> Vec<Arc<Message>> {
        self.lock().log[self.key].history.clone()
    }

    /// Takes back a thread that was opened for a command which was then refused.
    pub(crate) fn discard_if_unused(&self) {
        let mut state = self.lock();
        if state.log[self.key].runs.is_empty() {
            let id = state.log[self.key].id.clone();
            state.ids.threads.give_back(&id);
            state.record(Event::ThreadDiscarded { thread: self.key });
        }
    }

    pub(super) fn is_of_another_scope(&self, state: &Locked<'_>) -> bool {
        state.log[self.key].identity.scope != self.client.identity.scope
    }

    pub(super) fn busy(&self, state: &Locked<'_>) -> Error {
        self.busy_saying(state, format!("{} is busy", state.log[self.key].id))
    }

    pub(super) fn busy_saying(&self, state: &Locked<'_>, message: String) -> Error {
        let thread = &state.log[self.key];
        let error = Error::new(Code::ThreadBusy, message)
            .detail("threadId", &*thread.id)
            .recover_by(&["resolve_pending_action", "send_with_queue", "send_with_steer"]);
        let Some(&run) = thread.active.first() else { return error };
        let (id, waits) = (&state.log[run].id, state.log.outcome(run) == Outcome::Blocked);
        (error.detail("activeRunId", &**id))
            .label(format!(
                "{id} is {}",
                if waits { "waiting for a person" } else { "still running" }
            ))
            .notes(state.log.turn(run, false).story())
            .help("answer or stop that run first, or queue or steer this message")
    }

    pub(super) fn timeout(&self) -> Duration {
        self.client
            .timeout
            .or_else(|| self.lock().log[self.key].profile.timeout)
            .unwrap_or(DEFAULT_TIMEOUT)
    }

    pub(super) fn lock(&self) -> Locked<'_> {
        self.client.shared.lock()
    }
}
