//! Plays scenarios against a real provider, to learn whether the model still does as scripted.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use libtest_mimic::Arguments;
use mock::messages::Diagnostic;
use mock::serving::lock;

use super::outcomes::{Finished, Outcomes};
use super::play::check_expected;
use super::scenario_session::ScenarioSession;
use super::scenarios::files_among;
use crate::driver::scenario::{Scenario, Statement, Step, test_name};
use crate::driver::verbs::Command;
use crate::driver::worker::{Launcher, Upstream};
use crate::trace_file::{Store, TraceKind};

/// Plays each scenario at `paths`, or else in `folder`, `repeat` times with `upstream` in place of
/// its `model` lines. Each run leaves a trace, and none reads or writes a snapshot.
pub fn test_live(
    launcher: &Launcher,
    folder: &str,
    paths: &[PathBuf],
    upstream: &Arc<dyn Upstream>,
    repeat: u32,
    arguments: &Arguments,
) -> Result<Vec<Finished>, Diagnostic> {
    let folder = launcher.root.join(folder);
    // Every file is read first, so that a mistake in the last costs no request.
    let scenarios = read_all(paths, &folder, &launcher.root)?;
    let outcomes = Outcomes::default();
    let outcomes = &outcomes;
    let trials = scenarios.iter().flat_map(|(name, scenario)| {
        let is_judged = can_be_judged(scenario);
        (1..=if is_judged { repeat } else { 1 }).map(move |number| {
            let (name, scenario) = (name.clone(), scenario.clone());
            let (launcher, upstream) = (launcher.clone(), upstream.clone());
            let title = if is_judged { format!("{name} #{number}") } else { name.clone() };
            let run = move || sample(&scenario, &name, &launcher, upstream);
            outcomes.trial(title, run).with_ignored_flag(!is_judged)
        })
    });
    Ok(outcomes.run(arguments, trials.collect()))
}

fn read_all(
    paths: &[PathBuf],
    folder: &Path,
    root: &Path,
) -> Result<Vec<(String, Arc<Scenario>)>, Diagnostic> {
    let read =
        |path: &PathBuf| Ok((test_name(path, folder), Arc::new(Scenario::read(path, root)?)));
    let all: Vec<_> =
        files_among(paths, folder)?.iter().map(read).collect::<Result<_, Diagnostic>>()?;
    if all.iter().any(|(_, scenario)| can_be_judged(scenario)) {
        return Ok(all);
    }
    Err(Diagnostic::new("none of these scenarios can be judged against a live model")
        .help("choose one that has a `send` or an `invoke`, an `expect`, and no `audit`"))
}

/// An audit and a `call` script the model themselves, and with no `expect` any reply would pass.
fn can_be_judged(scenario: &Scenario) -> bool {
    let has = |verb| scenario.commands().any(|(_, command)| command.verb() == verb);
    let is_expect = |step: &Step| matches!(step.statement, Statement::Expect(_));
    (has("send") || has("invoke")) && !has("audit") && scenario.steps.iter().any(is_expect)
}

fn sample(
    scenario: &Scenario,
    name: &str,
    launcher: &Launcher,
    upstream: Arc<dyn Upstream>,
) -> Result<(), Diagnostic> {
    let session = ScenarioSession::new(launcher, Some(upstream))?;
    let played = session.executor.block_on(play(&session, &scenario.steps));
    session.executor.block_on(session.worker.end());
    let (recording, root) = (&session.recording, &launcher.root);
    played.map_err(|failure| recording.explain(root, TraceKind::Live, name, failure))?;
    // A pass that `outcomes` cannot count would make the model look worse than it is.
    let saved = recording.save(&Store::of(root), TraceKind::Live, name, None);
    saved.map(drop).map_err(|error| Diagnostic::new(format!("cannot keep its trace: {error}")))
}

async fn play(session: &ScenarioSession, steps: &[Step]) -> Result<(), Diagnostic> {
    let mut last = None;
    for (at, step) in steps.iter().enumerate() {
        match (&step.statement, &last) {
            (Statement::Command(command), _) if !matches!(**command, Command::Model(_)) => {
                let result = session.execute(step, command).await?.result;
                // As when it answers an ask that the model never led to.
                if let Err(refusal) = &result {
                    check_expected(step, refusal, &steps[at + 1..])?;
                }
                if let [_, flag, status, ..] = &lock(&session.last_live_reply)[..]
                    && flag == "--error"
                {
                    return Err(unanswered(
                        step,
                        &format!("the provider's last answer was {status}"),
                    ));
                }
                last = Some((step, result));
            }
            (Statement::Expect(expect), Some(last)) => session.expect(step, expect, last)?,
            _ => {}
        }
    }
    session.finish().await?;
    match last.filter(|_| lock(&session.last_live_reply).is_empty()) {
        Some((step, _)) => Err(unanswered(step, "no request reached the provider")),
        None => Ok(()),
    }
}

/// An `expect` that nothing happened holds of a model that said nothing.
fn unanswered(step: &Step, why: &str) -> Diagnostic {
    Diagnostic::new("the model gave no reply to judge")
        .at(step.place(), why)
        .help("check the URL and the key; the trace has the provider's own words")
}
