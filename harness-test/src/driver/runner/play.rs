//! Plays one scenario in a worker, and judges it.

use std::path::Path;

use mock::messages::Diagnostic;
use serde_json::Value;

use super::scenario_session::{Played, ScenarioSession};
use crate::driver::audit::{Auditor, SetUp};
use crate::driver::scenario::{
    Rendered, Scenario, Snapshot, Statement, Step, Update, check_name, test_name,
};
use crate::driver::verbs::{AuditArgs, Command, CommandResult, TurnResult, printed};
use crate::driver::worker::{Executed, Launcher};
use crate::error::Error;
use crate::event_log::{Trouble, TroubleKind};
use crate::json::to_value;
use crate::runtime::verdict;
use crate::trace_file::TraceKind;

/// Plays the scenario at `path`, and checks its snapshot.
pub(super) fn test_file(path: &Path, folder: &Path, launcher: &Launcher) -> Result<(), Diagnostic> {
    check_name(path, &launcher.root)?;
    let (scenario, update) = (Scenario::read(path, &launcher.root)?, Update::from_environment()?);
    if scenario.commands().next().is_none() {
        let name = path.trim_prefix(&launcher.root).display();
        return Err(Diagnostic::new(format!("{name} has no commands"))
            .help("add one, such as `send AGENT TEXT`"));
    }
    let (session, name) = (ScenarioSession::new(launcher, None)?, &test_name(path, folder));
    let auditor = Auditor { launcher, scenarios: folder, progress: &|_, _| () };
    // A scenario that leads up to an audit is judged by it, and has a snapshot only if asked for one.
    let is_audit = matches!(scenario.commands().last(), Some((_, Command::Audit(_))));
    let skips_snapshot =
        is_audit && !path.with_extension("snap").exists() && update != Update::Always;
    let checked = play(&scenario, name, &auditor, &session).and_then(|rendered| {
        if skips_snapshot { Ok(()) } else { rendered.check(path, &launcher.root, update) }
    });
    checked.map_err(|failure| {
        session.recording.explain(
            &launcher.root,
            TraceKind::Scenario,
            name,
            session.advise(failure),
        )
    })
}

/// Plays the scenario at `path`, and makes its results the snapshot.
pub fn accept_scenario(path: &Path, launcher: &Launcher) -> Result<(), Diagnostic> {
    let (scenario, folder) = (Scenario::read(path, &launcher.root)?, path.parent().unwrap_or(path));
    let auditor = Auditor { launcher, scenarios: folder, progress: &|_, _| () };
    let rendered = play(
        &scenario,
        &test_name(path, folder),
        &auditor,
        &ScenarioSession::new(launcher, None)?,
    )?;
    (rendered.accept(path, &launcher.root))
        .map_err(|error| Diagnostic::new(format!("cannot write the snapshot: {error}")))
}

fn play<'a>(
    scenario: &'a Scenario,
    name: &str,
    auditor: &Auditor<'_>,
    session: &ScenarioSession,
) -> Result<Rendered<'a>, Diagnostic> {
    let (launcher, worker) = (auditor.launcher, &session.worker);
    session.executor.block_on(async {
        let mut player = Player {
            name,
            session,
            snapshot: Snapshot::new(scenario),
            auditor,
            last: None,
            replies: Vec::new(),
            failing_troubles: Vec::new(),
        };
        player.snapshot.hide_path(&launcher.root, "{root}");
        let played = player.play(&scenario.steps).await;
        let needs_state = played.is_ok() && player.snapshot.needs_starting_state();
        let starting_state = if needs_state { worker.starting_state().await } else { Value::Null };
        worker.end().await;
        played.map(|()| player.snapshot.render(&starting_state))
    })
}

struct Player<'a, 'b> {
    name: &'b str,
    session: &'b ScenarioSession,
    auditor: &'b Auditor<'b>,
    snapshot: Snapshot<'a>,
    /// What an `expect` is about.
    last: Option<Played<'a>>,
    /// The `model` lines of this generation, to point at one that goes unused.
    replies: Vec<&'a Step>,
    /// Troubles that fail the scenario unless an `expect` names them.
    failing_troubles: Vec<Trouble>,
}

impl<'a> Player<'a, '_> {
    async fn play(&mut self, steps: &'a [Step]) -> Result<(), Diagnostic> {
        for (at, step) in steps.iter().enumerate() {
            match &step.statement {
                Statement::Command(command) => match &**command {
                    Command::Audit(args) => {
                        self.audit(step, args, &steps[..at], &steps[at + 1..])?;
                    }
                    command => self.command(step, command, &steps[at + 1..]).await?,
                },
                Statement::Expect(expect) => {
                    let Some(last) = &self.last else { continue };
                    if let Err(failure) = self.session.expect(step, expect, last) {
                        return Err(failure.notes(self.wiring_notes().await));
                    }
                }
                Statement::Mask(_) | Statement::Include { .. } => {}
            }
        }
        match self.last.as_ref().map(|(step, _)| *step).or(steps.last()) {
            Some(last) => self.end_generation(last).await,
            None => Ok(()),
        }
    }

    async fn command(
        &mut self,
        step: &'a Step,
        command: &Command,
        rest: &[Step],
    ) -> Result<(), Diagnostic> {
        if matches!(command, Command::Restart { keep_data: false }) {
            self.end_generation(step).await?;
        }
        let Executed { result, failing_troubles, .. } = self.session.execute(step, command).await?;
        self.failing_troubles.extend(failing_troubles);
        if let Command::Model(line) = command {
            self.replies.extend(line.reply().map(|_| step));
            return result.map(drop).map_err(|refusal| step.blame(&refusal));
        }
        if let Some([dir, home]) = self.session.worker.folders() {
            self.snapshot.hide_path(&dir, "{dir}");
            self.snapshot.hide_path(&home, "{home}");
        }
        self.failing_troubles.retain(|alarm| !is_expected(&alarm.kind.to_string(), rest));
        let turn = result.as_ref().ok().and_then(CommandResult::as_turn);
        // Whether a run in the background has met its trouble yet is chance, until it is waited for.
        let has_waited = turn.map_or(result.is_err(), |turn| !turn.is_under_way());
        if !self.failing_troubles.is_empty() && has_waited {
            let story = turn.map_or_default(|it| it.turn.story());
            self.sound_alarm(step, story, turn.and_then(|turn| gate_note(turn, rest)))?;
        }
        if let Some(error) = turn.and_then(TurnResult::leftover_resume) {
            return Err(step.blame(&error.detail("given", "--resume")));
        }
        self.conclude(step, result, rest)
    }

    /// Adds a result to the snapshot, for the `expect`s that follow to check.
    fn conclude(
        &mut self,
        step: &'a Step,
        result: Result<CommandResult, Error>,
        rest: &[Step],
    ) -> Result<(), Diagnostic> {
        if let Err(refusal) = &result {
            check_expected(step, refusal, rest)?;
        }
        self.snapshot.add(step, printed(&result));
        self.last = Some((step, result));
        Ok(())
    }

    /// The commands `before` it are the set-up of each path.
    fn audit(
        &mut self,
        step: &'a Step,
        args: &AuditArgs,
        before: &[Step],
        rest: &[Step],
    ) -> Result<(), Diagnostic> {
        if args.html.is_some() {
            let refusal =
                Error::invalid("only the command line writes a page").detail("given", "--html");
            return Err(step.blame(
                &refusal.help("give a failed audit's trace to `cargo harness trace --html`"),
            ));
        }
        let set_up: Vec<_> = before.iter().filter_map(SetUp::of).collect();
        let id = self.session.recording.command(step.given());
        let audited = self.auditor.audit_after(&set_up, args).map(|audit| (audit.report(), audit));
        let result = audited.as_ref().map(|(report, _)| to_value(report)).map_err(Clone::clone);
        self.session.recording.result(id, &result);
        if let Ok((report, audit)) = audited
            && let Some(failure) = report.failure(step.place())
        {
            let root = &self.auditor.launcher.root;
            return Err(audit.recording().explain(root, TraceKind::Audit, self.name, failure));
        }
        self.conclude(step, result.map(CommandResult::Printed), rest)
    }

    /// An agent that never reaches the mock fails an `expect` before its reply is found unused.
    async fn wiring_notes(&self) -> Vec<String> {
        if self.replies.is_empty() {
            return Vec::new();
        }
        let unused = self.session.worker.check_script().await.result.err();
        unused.iter().flat_map(|refusal| verdict::wiring_notes(refusal.diagnostic())).collect()
    }

    fn sound_alarm(
        &self,
        step: &Step,
        story: Vec<String>,
        gate_note: Option<String>,
    ) -> Result<(), Diagnostic> {
        let Some(alarm) = self.failing_troubles.first() else { return Ok(()) };
        let mut failure =
            alarm.diagnostic().at(step.place(), format!("a `{}` trouble", alarm.kind));
        // The rest of the story only repeats the trouble, in the words of the app's client.
        failure.notes.splice(
            ..0,
            story.into_iter().take_while(|line| !line.starts_with(&alarm.kind.to_string())),
        );
        let failure = failure.notes(gate_note.filter(|_| alarm.kind == TroubleKind::Script));
        Err(failure.note(format!(
            "if the scenario is about this, follow the command with `expect --contains {}`",
            alarm.kind
        )))
    }

    async fn end_generation(&mut self, last: &Step) -> Result<(), Diagnostic> {
        if self.session.worker.folders().is_none() {
            return Ok(());
        }
        let Executed { result, failing_troubles, .. } = self.session.finish().await?;
        self.failing_troubles.extend(failing_troubles);
        self.sound_alarm(last, Vec::new(), None)?;
        let replies = std::mem::take(&mut self.replies);
        let Err(refusal) = result else { return Ok(()) };
        match refusal.details().get("position").and_then(|at| replies.get(at.as_u64()? as usize)) {
            Some(unused) => Err(unused.blame(&refusal)),
            // The worker is dead, or its app is down. That is no news if the scenario expected it.
            None if matches!(&self.last, Some((_, Err(it))) if it.message() == refusal.message()) => {
                Ok(())
            }
            None => Err(last.blame(&refusal)),
        }
    }
}

/// A refusal fails the scenario unless an `expect` names its code.
pub(super) fn check_expected(
    step: &Step,
    refusal: &Error,
    rest: &[Step],
) -> Result<(), Diagnostic> {
    if is_expected(&refusal.code_name(), rest) { Ok(()) } else { Err(step.blame(refusal)) }
}

/// Whether an `expect` names this code or kind before the next result comes.
fn is_expected(code: &str, rest: &[Step]) -> bool {
    let mut before_next = rest.iter().take_while(|step| {
        step.command().is_none_or(|command| matches!(command, Command::Model(_)))
    });
    before_next
        .any(|step| matches!(&step.statement, Statement::Expect(expect) if expect.names(code)))
}

/// A call that skips its gate runs on into a missing reply, which is then only a symptom.
fn gate_note(result: &TurnResult, rest: &[Step]) -> Option<String> {
    let next = rest.iter().filter_map(Step::command).find(|it| !matches!(it, Command::Model(_)));
    next.filter(|command| matches!(command, Command::Respond(_)))?;
    verdict::gate_note(&result.turn)
}
