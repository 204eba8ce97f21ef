//! Where a scenario is played: a session, with all that happens in it recorded.

use std::cell::RefCell;
use std::sync::{Arc, Mutex};

use mock::messages::Diagnostic;
use mock::serving::lock;
use serde_json::Value;
use tokio::runtime::Runtime;

use super::late_checks::LateChecks;
use crate::driver::scenario::{Expect, Step};
use crate::driver::verbs::{Command, CommandResult, printed};
use crate::driver::worker::{Executed, Launcher, Log, Session, Upstream};
use crate::error::Error;
use crate::event_log::Troubles;
use crate::trace_file::{Record, Recording};

pub(super) struct ScenarioSession {
    pub(super) worker: Session,
    pub(super) recording: Arc<Recording>,
    pub(super) executor: Runtime,
    /// The words of the `model` line for the provider's newest reply.
    pub(super) last_live_reply: Arc<Mutex<Vec<String>>>,
    late_checks: RefCell<LateChecks>,
    /// Why the app may have failed to connect, for any failure that follows.
    advice: RefCell<Option<String>>,
}

impl ScenarioSession {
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
        let mut worker = Session::new(launcher.clone(), 1, Arc::new(log), on_event);
        let last_live_reply = Arc::<Mutex<Vec<_>>>::default();
        if let Some(upstream) = upstream {
            let last = last_live_reply.clone();
            let on_reply = move |asked, words| {
                lock(&last).clone_from(&words);
                replies.add(&Record::Recorded { words, asked });
            };
            worker = worker.live(upstream, Arc::new(on_reply));
        }
        let (late_checks, advice) = Default::default();
        Ok(Self { worker, recording, executor, last_live_reply, late_checks, advice })
    }

    pub(super) async fn execute(
        &self,
        step: &Step,
        command: &Command,
    ) -> Result<Executed, Diagnostic> {
        if matches!(command, Command::Restart { keep_data: false, .. }) {
            // The old app's last events must not be taken for the new one's.
            self.worker.end().await;
            self.recording.add(&Record::Generation(self.worker.generation() + 1));
        }
        let id = self.recording.command(step.given());
        let executed = self.worker.execute(command).await;
        self.recording.result(id, &printed(&executed.result));
        let mut late_checks = self.late_checks.borrow_mut();
        late_checks.begin(command);
        late_checks.check(&executed.late_changes, &self.dir())?;
        late_checks.end(command, executed.result.is_ok());
        if let Ok(result) = &executed.result {
            let troubles = Troubles(result.troubles().into());
            self.advice.replace_with(|known| known.take().or(troubles.connection_advice()));
        }
        Ok(executed)
    }

    /// Waits for the runs that are at work, reads the state once more, and checks the script.
    pub(super) async fn finish(&self) -> Result<Executed, Diagnostic> {
        let executed = self.worker.check_script().await;
        self.late_checks.borrow().check(&executed.late_changes, &self.dir()).map(|()| executed)
    }

    /// `failure`, with the variables that were replaced if they may be its cause.
    pub(super) fn advise(&self, failure: Diagnostic) -> Diagnostic {
        let advice = self.advice.take().filter(|advice| !failure.notes.contains(advice));
        failure.notes(advice)
    }

    fn dir(&self) -> String {
        let [dir, _] = self.worker.folders().unwrap_or_default();
        dir.to_string_lossy().into_owned()
    }

    /// Checks the result of the last command.
    pub(super) fn expect(
        &self,
        step: &Step,
        expect: &Expect,
        (of, result): &Played<'_>,
    ) -> Result<(), Diagnostic> {
        let dir = self.dir();
        let json = printed(result).unwrap_or_else(|refusal| refusal.to_json());
        let checked = expect.check(&json, &dir);
        self.late_checks.borrow_mut().add(step, expect, (of, &json));
        self.recording.add(&Record::Expect { words: expect.words(), dir, passed: checked.is_ok() });
        checked.map_err(|error| step.blame(&error).notes(story(of, result)))
    }
}

/// A command, and what came of it.
pub(super) type Played<'a> = (&'a Step, Result<CommandResult, Error>);

/// What a step's result says happened, if it is a turn or a refusal.
fn story(step: &Step, result: &Result<CommandResult, Error>) -> Vec<String> {
    match result {
        Ok(result) => result.as_turn().map_or_default(|it| it.turn.story()),
        Err(refusal) => {
            let message = Value::from(refusal.message());
            vec![format!("`{}` was refused: {message}", step.words[0].text)]
        }
    }
}
