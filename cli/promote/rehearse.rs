//! Tries a reproduction out in a worker of its own, to learn what a test of it may expect.

use std::sync::Arc;

use harness_test::Error;
use harness_test::driver::scenario::join;
use harness_test::driver::verbs::Command;
use harness_test::driver::worker::{Launcher, Log, Session};
use serde_json::Value;

use crate::files::cannot;
use crate::journal::{Reproduction, has_changed};

/// The troubles that fail a test which does not name them.
const ALARMS: [&str; 5] = ["script", "request_rejected", "panic", "unknown_route", "host_refused"];

pub(super) struct Rehearsed {
    pub(super) words: Vec<String>,
    /// With its JSON files read. Its attachments are gone.
    pub(super) command: Command,
    pub(super) result: Value,
    pub(super) is_refused: bool,
    /// Its result in the journal.
    pub(super) before: Option<Value>,
}

impl Rehearsed {
    /// The code of a refusal that the user saw too. One that is new is not ours to accept.
    pub(super) fn deliberate_refusal(&self) -> Option<&str> {
        let is_known = |code: &&str| self.before.as_ref().is_some_and(|it| it["code"] == *code);
        self.result["code"].as_str().filter(|_| self.is_refused).filter(is_known)
    }

    pub(super) fn has_changed(&self) -> bool {
        has_changed(&self.command, self.before.as_ref(), &self.result)
    }

    /// The alarms among its troubles that the user saw too.
    pub(super) fn known_alarms(&self) -> impl Iterator<Item = &'static str> {
        let has = |result: &Value, kind: &str| {
            result["troubles"].as_array().into_iter().flatten().any(|it| it["kind"] == kind)
        };
        ALARMS.into_iter().filter(move |kind| {
            has(&self.result, kind) && self.before.as_ref().is_none_or(|it| has(it, kind))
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
            rehearsed.push(Rehearsed {
                words: step.words.clone(),
                command,
                is_refused: result.is_err(),
                result: result.unwrap_or_else(|refusal| refusal.to_json()),
                before: step.result.clone(),
            });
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
        reproduction.dropped.push((join(rehearsed.remove(at).words), "no request took it"));
    }
    Ok(rehearsed)
}
