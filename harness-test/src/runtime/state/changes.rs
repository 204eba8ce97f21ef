//! Reads the app's state, and records what changed as the work of a run.

use std::fmt::Display;
use std::sync::Arc;

use serde_json::{Map, Value};

use super::shared::{Locked, Shared};
use crate::error::{Code, Error};
use crate::event_log::{Event, RunKey, Trouble, TroubleKind};
use crate::json::{self, Change, JsonError};

impl Shared {
    pub(crate) async fn read_state(self: &Arc<Self>) -> Result<Value, Error> {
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
                    (Value::Object(fields), Value::Object(more)) => merge(fields, more)?,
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
            Ok(state) if json::is_too_deep(&state) => Err(failed(&format!("it {}", JsonError::TooDeep))
                .help("have it leave the deep part out, or give that as a string")),
            Ok(state) => Ok(state),
            Err(error) if error.code() == Code::InvalidArguments => {
                Err(failed(&error).notes(error.diagnostic().notes))
            }
            Err(error) => Err(failed(&error)
                .help("it also runs while the app waits for a person, so it must need no lock that is held then")
                .notes(self.lock().advice_on_replaced())),
        }
    }

    /// Reads the state, and puts what has changed down to `run`.
    pub(crate) async fn note_changes(self: &Arc<Self>, run: Option<RunKey>) {
        let mut last = self.last_state.lock().await;
        let Some((now, changes)) = self.read_changes(last.as_ref(), run).await else { return };
        let mut state = self.lock();
        if !changes.is_empty() {
            state.record(Event::StateChanged { run, changes: changes.into() });
        }
        state.noted_as_late.clear();
        *last = Some(now);
    }

    /// Sets aside what a command with no run has changed, so that no run is credited with it.
    pub(crate) async fn note_own_changes(self: &Arc<Self>) {
        let has_unread_work = self.lock().has_unread_work;
        if !has_unread_work {
            self.note_changes(None).await;
        }
    }

    /// Records what has changed since the last result: a late effect, or in a Rust test perhaps the
    /// test's own doing. While a run is at work, it gets the changes instead.
    pub(crate) async fn note_late_changes(self: &Arc<Self>) {
        let mut last = self.last_state.lock().await;
        if !self.lock().log.running.is_empty() && last.is_some() {
            return;
        }
        let Some((now, mut changes)) = self.read_changes(last.as_ref(), None).await else { return };
        let mut state = self.lock();
        let noted = std::mem::take(&mut state.noted_as_late);
        // A blocked run whose changes were not read still gets them, in its next turn.
        if state.has_unread_work && last.is_some() {
            state.noted_as_late.clone_from(&changes);
        } else {
            *last = Some(now);
        }
        changes.retain(|change| !noted.contains(change));
        if !changes.is_empty() {
            state.record(Event::StateChangedLate { changes: changes.into() });
        }
    }

    /// The state, and how it differs from the `last`. A failure to read it is a trouble of `run`'s.
    async fn read_changes(
        self: &Arc<Self>,
        last: Option<&Value>,
        run: Option<RunKey>,
    ) -> Option<(Value, Vec<Change>)> {
        if !self.lock().has_state_read() {
            return None;
        }
        // An empty list of changes would be a false pass.
        let raise = |error: Error| {
            let mut state = self.lock();
            let is_known = |known: &Trouble| known.message == error.message();
            if run.is_some() || !state.log.failing_troubles.iter().any(is_known) {
                state.raise(run, TroubleKind::Panic, error.to_string(), error.diagnostic().notes);
            }
        };
        let now = self.read_state().await.map_err(raise).ok()?;
        let changes = last.map_or_default(|last| json::diff(last, &now));
        Some((now, changes))
    }
}

/// To let one read's key replace another's would hide what changes under it.
fn merge(fields: &mut Map<String, Value>, more: Map<String, Value>) -> Result<(), Error> {
    for (key, value) in more {
        if fields.get(&key).is_some_and(|known| *known != value) {
            return Err(Error::invalid(format!("two of its parts differ on the key `{key}`"))
                .help("give each state read keys of its own"));
        }
        fields.insert(key, value);
    }
    Ok(())
}

impl Locked<'_> {
    pub(crate) fn has_state_read(&self) -> bool {
        self.app.as_ref().is_some_and(|app| !app.state_reads.is_empty())
    }

    /// To be called after a read. Work that is still going on has yet to be read.
    pub(crate) fn note_all_read(&mut self) {
        self.has_unread_work = !self.log.running.is_empty();
    }
}
