//! Reads the app's state, and records what changed as the work of a run.

use std::fmt::Display;
use std::sync::Arc;

use serde_json::Value;

use super::shared::{Locked, Shared};
use crate::base::error::{Code, Error};
use crate::base::json::{self, Flaw};
use crate::trace::{Event, RunKey, Trouble, TroubleKind};

impl Shared {
    pub(super) async fn read_state(self: &Arc<Self>) -> Result<Value, Error> {
        let app = self.app()?;
        if app.state_reads.is_empty() {
            return Err(Error::new(Code::Unsupported, "the app has no state read")
                .detail("ability", "state")
                .help("give it one with `App::state`"));
        }
        let read_all = async move {
            let mut merged = Value::Null;
            for read in &app.state_reads {
                match (&mut merged, read().await?) {
                    (Value::Object(fields), Value::Object(more)) => fields.extend(more),
                    (Value::Null, first) => merged = first,
                    _ => return Err("only objects can be merged".into()),
                }
            }
            Ok(merged)
        };
        let failed = |why: &dyn Display| {
            Error::new(Code::CommandFailed, format!("{}: {why}", Trouble::STATE_READ_FAILED))
        };
        match self.in_app("it", None, read_all).await {
            Ok(state) if json::is_too_deep(&state) => Err(failed(&format!("it {}", Flaw::TooDeep))
                .help("have it leave the deep part out, or give that as a string")),
            Ok(state) => Ok(state),
            Err(error) => Err(failed(&error).help(
                "it also runs while the app waits for a person, so it must need no lock that is held then",
            )),
        }
    }

    /// Reads the state, and puts what has changed down to `run`.
    pub(super) async fn note_changes(self: &Arc<Self>, run: Option<RunKey>) {
        if !self.lock().has_state_read() {
            return;
        }
        let mut last = self.last_state.lock().await;
        match self.read_state().await {
            Ok(now) => {
                let changes = last.as_ref().map_or_default(|last| json::diff(last, &now));
                if !changes.is_empty() {
                    self.lock().record(Event::StateChanged { run, changes: changes.into() });
                }
                *last = Some(now);
            }
            // An empty list of changes would be a false pass.
            Err(error) => self.lock().raise(
                run,
                TroubleKind::Panic,
                error.to_string(),
                error.diagnostic().notes,
            ),
        }
    }

    /// Sets aside what the test itself has changed, so that the next run is not credited with it.
    pub(super) async fn note_outside_changes(self: &Arc<Self>) {
        let has_unread_work = self.lock().has_unread_work;
        if !has_unread_work {
            self.note_changes(None).await;
        }
    }
}

impl Locked<'_> {
    pub(super) fn has_state_read(&self) -> bool {
        self.app.as_ref().is_some_and(|app| !app.state_reads.is_empty())
    }

    /// To be called after a read. Work that is still going on has yet to be read.
    pub(super) fn note_all_read(&mut self) {
        self.has_unread_work = !self.trace.running.is_empty();
    }
}
