//! Where a scenario is played: a session, with all that happens in it recorded.

use std::sync::{Arc, Mutex};

use serde_json::Value;
use tokio::runtime::Runtime;

use crate::base::diagnostic::Diagnostic;
use crate::base::lock;
use crate::command::Command;
use crate::evidence::{Record, Recording};
use crate::scenario::{Expect, Step};
use crate::trace::Turn;
use crate::worker::{Executed, Launcher, Log, Session, Upstream};

pub(super) struct Stage {
    pub(super) session: Session,
    pub(super) recording: Arc<Recording>,
    pub(super) executor: Runtime,
    /// The words of the `model` line for the provider's newest reply.
    pub(super) last_live_reply: Arc<Mutex<Vec<String>>>,
}

impl Stage {
    /// With an `upstream`, that answers whatever the script does not.
    pub(super) fn new(
        launcher: &Launcher,
        upstream: Option<Arc<dyn Upstream>>,
    ) -> Result<Self, Diagnostic> {
        let cannot = |error| Diagnostic::new(format!("cannot start the scenario: {error}"));
        let executor =
            tokio::runtime::Builder::new_current_thread().enable_all().build().map_err(cannot)?;
        let (recording, log) = (Arc::<Recording>::default(), Log::temporary().map_err(cannot)?);
        let (events, replies) = (recording.clone(), recording.clone());
        let on_event = Arc::new(move |event: &str| events.event(event));
        let mut session = Session::new(launcher.clone(), 1, Arc::new(log), on_event);
        let last_live_reply = Arc::<Mutex<Vec<_>>>::default();
        if let Some(upstream) = upstream {
            let last = last_live_reply.clone();
            let on_reply = move |asked, words| {
                lock(&last).clone_from(&words);
                replies.add(&Record::Recorded { words, asked });
            };
            session = session.live(upstream, Arc::new(on_reply));
        }
        Ok(Self { session, recording, executor, last_live_reply })
    }

    pub(super) async fn execute(&self, step: &Step, command: &Command) -> Executed {
        if matches!(command, Command::Restart { keep_data: false, .. }) {
            // The old app's last events must not be taken for the new one's.
            self.session.end().await;
            self.recording.add(&Record::Generation(self.session.generation() + 1));
        }
        let id = self.recording.command(step.given());
        let executed = self.session.execute(command).await;
        self.recording.result(id, &executed.result);
        executed
    }

    /// Checks `last`, a command and its result.
    pub(super) fn expect(
        &self,
        step: &Step,
        expect: &Expect,
        last: (&Step, &Value),
    ) -> Result<(), Diagnostic> {
        let [dir, _] = self.session.folders().unwrap_or_default();
        let dir = dir.to_string_lossy().into_owned();
        let checked = expect.check(last.1, &dir);
        self.recording.add(&Record::Expect { words: expect.words(), dir, passed: checked.is_ok() });
        checked.map_err(|error| step.blame(&error).notes(story(last.0, last.1)))
    }
}

/// What a step's result says happened, if it is a turn or a refusal.
pub(super) fn story(step: &Step, result: &Value) -> Vec<String> {
    match serde_json::from_value::<Turn>(result.clone()) {
        Ok(turn) => turn.story(),
        Err(_) if result["code"].is_string() => {
            vec![format!("`{}` was refused: {}", step.words[0].text, result["message"])]
        }
        Err(_) => Vec::new(),
    }
}
