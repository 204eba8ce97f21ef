//! Tries a reproduction out in a worker of its own, to learn what a test of it may expect.

use std::sync::Arc;

use harness_test::driver::scenario::join;
use harness_test::driver::verbs::{Command, CommandResult};
use harness_test::driver::worker::{Launcher, Log, Session};
use harness_test::{Error, Trouble, TroubleKind};

use crate::files::cannot;
use crate::journal::{JournalStep, Reproduction, has_changed};

/// The troubles that fail a test which does not name them.
const FAILING: [TroubleKind; 5] = [
    TroubleKind::Script,
    TroubleKind::RequestRejected,
    TroubleKind::Panic,
    TroubleKind::UnknownRoute,
    TroubleKind::HostRefused,
];

pub(super) struct Rehearsed {
    /// Its words, and its result in the journal.
    pub(super) journaled: JournalStep,
    /// With its JSON files read. Its attachments are gone.
    pub(super) command: Command,
    pub(super) result: Result<CommandResult, Error>,
}

impl Rehearsed {
    /// A refusal that the user saw too. One that is new is not ours to accept.
    pub(super) fn deliberate_refusal(&self) -> Option<&Error> {
        let before = self.journaled.result.as_ref()?.refusal()?;
        self.result.as_ref().err().filter(|now| now.code() == before.code())
    }

    pub(super) fn has_changed(&self) -> bool {
        has_changed(&self.command, self.journaled.result.as_ref(), &self.result)
    }

    /// The kinds of its failing troubles that the user saw too.
    pub(super) fn known_alarms(&self) -> impl Iterator<Item = TroubleKind> {
        let has = |troubles: &[Trouble], kind| troubles.iter().any(|it| it.kind == kind);
        let (before, is_new) = (self.journaled.turn(), self.journaled.result.is_none());
        FAILING.into_iter().filter(move |&kind| {
            self.result.as_ref().is_ok_and(|now| has(now.troubles(), kind))
                && before.as_ref().map_or(is_new, |it| has(it.turn.troubles(), kind))
        })
    }
}

/// Its steps with their results. The replies that nothing takes are dropped from it.
pub(super) fn rehearse(
    launcher: &Launcher,
    reproduction: &mut Reproduction,
    is_for_rust: bool,
) -> Result<Vec<Rehearsed>, Error> {
    let unprepared = |error: std::io::Error| cannot("rehearse in", &std::env::temp_dir())(error);
    let scratch = tempfile::tempdir().map_err(unprepared)?;
    reproduction.write_files(scratch.path())?;
    let log = Arc::new(Log::temporary().map_err(unprepared)?);
    let executor = tokio::runtime::Builder::new_current_thread().enable_all().build();
    let (mut rehearsed, unused) = executor.map_err(unprepared)?.block_on(async {
        let session = Session::new(launcher.clone(), 1, log, Arc::new(|_| ()));
        session.ready().await?;
        let mut rehearsed = Vec::new();
        for step in &reproduction.steps {
            let mut command = step.load(scratch.path())?;
            if is_for_rust {
                command.respell_json()?;
            }
            let result = session.execute(&command).await.result;
            rehearsed.push(Rehearsed { journaled: step.clone(), command, result });
        }
        let unused = session.unused_replies().await;
        session.end().await;
        Ok::<_, Error>((rehearsed, unused))
    })?;
    let is_reply =
        |step: &Rehearsed| matches!(&step.command, Command::Model(line) if line.reply().is_some());
    let replies: Vec<_> = (0..rehearsed.len()).filter(|&at| is_reply(&rehearsed[at])).collect();
    for at in unused.into_iter().rev().map(|position| replies[position]) {
        reproduction.steps.remove(at);
        reproduction
            .dropped
            .push((join(rehearsed.remove(at).journaled.words), "no request took it"));
    }
    Ok(rehearsed)
}
