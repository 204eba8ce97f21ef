//! Runs the checks over the walks, and sums up what they show.

use std::collections::BTreeSet;

use mock::messages::list;
use serde::{Deserialize, Serialize};

use super::allowances;
use super::baseline::Baseline;
use super::checks::{About, AuditCheck, CHECKS};
use super::deviation::Deviation;
use super::evidence::Evidence;
use super::facts::WalkFacts;
use super::paths::PATHS;
use super::pattern::ChangePattern;
use super::plan::NO_CONTROL;
use super::target::{Target, TestCall};
use super::walk::{AuditRecord, EarlyEnd, ToolAudit, WalkRole};
use crate::driver::changing::steady;
use crate::driver::scenario::join;
use crate::event_log::TroubleKind;

/// What an audit found.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
#[must_use = "an audit shows nothing until its report is checked, as by `assert_passed`"]
pub struct AuditReport {
    /// The agent's name.
    pub agent: String,
    /// The sum of it.
    pub verdict: Verdict,
    /// Each path of each tool.
    pub paths: Vec<PathResult>,
    /// One for each check that failed on each tool.
    pub findings: Vec<Finding>,
    /// What is worth a look, and fails nothing.
    pub warnings: Vec<Finding>,
    /// The tools that no scenario showed suspending, when the calls were found in scenarios.
    pub uncovered: Vec<String>,
    /// What the audit could not look at.
    pub notes: Vec<String>,
}

/// The sum of an audit.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Verdict {
    /// No fault was found, and both a yes and a no were shown to do as they should.
    Passed,
    /// There is a finding that is not allowed.
    Failed,
    /// `approve` or `reject` showed nothing.
    Inconclusive,
}

/// What came of one path of one tool.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct PathResult {
    /// The tool's name.
    pub tool: String,
    /// Such as `reject`.
    pub path: String,
    /// What it showed.
    pub status: PathStatus,
    /// Why it showed nothing, and what would decide it; or the checks that it failed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
}

/// What a path showed. Only `Passed` means that something was shown to hold.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum PathStatus {
    /// Every check held.
    Passed,
    /// Its key step never reached the app.
    Skipped,
    /// It ran, and what it did can be read two ways.
    Inconclusive,
    /// It showed a finding.
    Failed,
}

/// A fault of one tool.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Finding {
    /// Such as `ran-without-approval`.
    pub check: String,
    /// The tool's name.
    pub tool: String,
    /// The first path that showed it.
    pub path: String,
    /// The other paths that did.
    pub other_paths: Vec<String>,
    /// The next three, in one text.
    pub message: String,
    /// What the audit did.
    pub did: String,
    /// What should have followed.
    pub expected: String,
    /// What followed instead, a line each.
    pub observed: Vec<String>,
    /// The commands that showed it.
    pub steps: Vec<String>,
    /// The `audit` command that shows it again.
    pub command: String,
    /// A scenario that fails while the fault is there.
    pub scenario: String,
    /// It was accepted with `--allow`.
    pub allowed: bool,
}

const NO_STATE_READ: &str =
    "the app has no state read, so only tool results were compared: give it one with `App::state`";

impl AuditRecord {
    /// What the walks show.
    pub fn report(&self) -> AuditReport {
        let mut report = AuditReport {
            agent: self.agent.clone(),
            verdict: Verdict::Passed,
            paths: Vec::new(),
            findings: Vec::new(),
            warnings: Vec::new(),
            uncovered: self.uncovered.clone(),
            notes: Vec::new(),
        };
        self.tools.iter().for_each(|tool| report.add_tool(tool));
        if let Some(first) = self.tools.first() {
            report.notes.extend(allowances::apply(&first.target, &mut report.findings));
        }
        if self.tools.is_empty() {
            report.notes.push(
                "no call suspends in the project's scenarios: name one with --tool and --input"
                    .into(),
            );
        }
        let is_undecided = |path: &PathResult| {
            matches!(&*path.path, "approve" | "reject")
                && matches!(path.status, PathStatus::Skipped | PathStatus::Inconclusive)
        };
        if report.findings.iter().any(|finding| !finding.allowed) {
            report.verdict = Verdict::Failed;
        } else if self.tools.is_empty() || report.paths.iter().any(is_undecided) {
            report.verdict = Verdict::Inconclusive;
        }
        report
    }
}

impl AuditReport {
    fn add_tool(&mut self, audit: &ToolAudit) {
        let walks: Vec<_> =
            audit.walks.iter().map(|walk| WalkFacts::new(&audit.target, walk)).collect();
        let stages = 0..=audit.walks.iter().map(|walk| walk.stage).max().unwrap_or(0);
        let baselines: Vec<_> = stages.map(|stage| Baseline::new(&walks, stage)).collect();
        for path in PATHS.iter().map(|path| path.name) {
            let on_path = walks.iter().filter(|facts| facts.walk.path == path);
            // The second input's controls belong to `pair`, but also serve paths that run without it.
            let is_listed = audit.target.wants(path) || matches!(path, "approve" | "reject");
            let judged: Vec<_> = (on_path.filter(|_| is_listed))
                .map(|facts| {
                    (
                        facts.walk.role,
                        self.judge(&Evidence::new(facts, &baselines[facts.walk.stage])),
                    )
                })
                .collect();
            self.paths.extend(sum_up(&judged).map(|(status, reason)| PathResult {
                tool: audit.target.tool.clone(),
                path: path.into(),
                status,
                reason,
            }));
        }
        let notes = [
            (walks[0].walk.states.is_empty(), NO_STATE_READ),
            (
                walks[0].profile().borrowed_history,
                "the history is the harness's and not the app's, so broken-history, call-lost and message-lost were skipped",
            ),
        ];
        let failing_troubles = walks.iter().flat_map(|facts| &facts.log.failing_troubles);
        let unserved = failing_troubles
            .filter(|alarm| {
                matches!(alarm.kind, TroubleKind::UnknownRoute | TroubleKind::HostRefused)
            })
            .map(|alarm| (true, &*alarm.message));
        for (_, note) in notes.into_iter().chain(unserved).filter(|(applies, _)| *applies) {
            if !self.notes.iter().any(|known| known == note) {
                self.notes.push(note.to_owned());
            }
        }
    }

    /// Adds the walk's findings, and returns its status.
    fn judge(&mut self, evidence: &Evidence<'_>) -> Judged {
        let (facts, mut failed) = (evidence.facts, Vec::new());
        // Such a server keeps no record of a stop or of the first answer, and need not.
        let is_excused = facts.has_replay()
            && !facts.profile().durable
            && facts.log.asks.iter().all(|ask| !ask.asked.inline);
        for (check, observed) in faults(evidence) {
            let is_warning =
                check.name == "misleading-result" || (is_excused && check.name != "crashed");
            add(
                if is_warning { &mut self.warnings } else { &mut self.findings },
                finding(check, facts, observed),
            );
            failed.extend((!is_warning).then_some(check.name));
        }
        match &facts.walk.early_end {
            _ if !failed.is_empty() => (PathStatus::Failed, Some(failed.join(", "))),
            Some(EarlyEnd::Skipped(why)) => (PathStatus::Skipped, Some(why.clone())),
            Some(EarlyEnd::Undecided(why) | EarlyEnd::TimedOut(why) | EarlyEnd::Died(why)) => {
                (PathStatus::Inconclusive, Some(why.clone()))
            }
            None => doubt(evidence, is_excused)
                .map_or((PathStatus::Passed, None), |why| (PathStatus::Inconclusive, Some(why))),
        }
    }
}

type Judged = (PathStatus, Option<String>);

/// The checks that fail in a walk, without those that only follow from another.
pub(super) fn faults(evidence: &Evidence<'_>) -> Vec<(&'static AuditCheck, Vec<String>)> {
    let facts = evidence.facts;
    let applies = |check: &&AuditCheck| match check.about {
        _ if facts.walk.path == "answers"
            && !matches!(check.name, "stuck" | "broken-history" | "crashed") =>
        {
            false
        }
        _ if facts.may_have_misanswered() && check.name != "crashed" => false,
        About::Calls => {
            !facts.rests_on_a_guess() && !matches!(facts.walk.early_end, Some(EarlyEnd::Skipped(_)))
        }
        About::History => !facts.profile().borrowed_history,
        About::Life => true,
    };
    let mut found: Vec<_> = CHECKS
        .iter()
        .filter(applies)
        .filter_map(|check| Some((check, (check.find)(evidence)?)))
        .collect();
    let names: Vec<_> = found.iter().map(|(check, _)| check.name).collect();
    found.retain(|(check, _)| !check.follows_from.iter().any(|cause| names.contains(cause)));
    found
}

/// Why a walk with no finding has still shown nothing.
fn doubt(evidence: &Evidence<'_>, is_excused: bool) -> Option<String> {
    let facts = evidence.facts;
    if facts.walk.path == "answers" || facts.walk.role == WalkRole::Control(TestCall::Sibling) {
        return None;
    }
    if facts.rests_on_a_guess() {
        let failed = facts.failure().map(|why| format!(" (the run then failed: {})", steady(why)));
        return Some(format!(
            "its asks do not say which call they are for: have each carry its call's id or input{}",
            failed.unwrap_or_default()
        ));
    }
    let gated = TestCall::ALL.into_iter().filter(|&test_call| {
        test_call != TestCall::Sibling && facts.calls_of(test_call).next().is_some()
    });
    for test_call in gated {
        if !evidence.baseline.whole.shows(test_call) {
            return Some(match facts.walk.states.is_empty() {
                _ if !evidence.baseline.has_control[test_call as usize] => NO_CONTROL.to_owned(),
                true => NO_STATE_READ.to_owned(),
                false => "approving changed nothing in the state read: have it show what the tool changes".to_owned(),
            });
        }
        if !evidence.effects().shows(test_call) {
            return Some(
                "a no changes all that a yes does, so the two cannot be told apart".into(),
            );
        }
        let matched = evidence.match_effect(test_call);
        if let Some(file) = matched.hints.iter().find(|pattern| pattern.change.is_opaque()) {
            return Some(format!(
                "a no writes to {} as a yes does, and it is no text: give a state read that shows \
                 what is in it or, if it is bookkeeping, --ignore it",
                file.pointer()
            ));
        }
        if matched.signs().next().is_some()
            && !is_excused
            && !evidence.baseline.has_run(facts, test_call, &matched)
        {
            let mut pointers: Vec<_> = matched.signs().map(ChangePattern::pointer).collect();
            pointers.dedup();
            pointers.truncate(5);
            let example = matched.signs().map(|pattern| &pattern.change.description).next()?;
            return Some(format!(
                "with no yes for it, a part of what a yes changes changed too ({}). If that is the tool's work, \
                 the gate is broken; if it is bookkeeping, --ignore {}",
                steady(example),
                list(pointers),
            ));
        }
    }
    if let Some(deviation) = Deviation::of(evidence).filter(|_| !is_excused) {
        return Some(format!(
            "a row differs from the control's in a word ({}). If work in the background changes it, --ignore {}",
            steady(&deviation.lines().collect::<Vec<_>>().join("; ")),
            list(BTreeSet::from_iter(deviation.places())),
        ));
    }
    // A result shows that a call ran, but never that it did not.
    let claims_no_run = facts.has_replay() || facts.calls.iter().any(|call| !call.may_run());
    (facts.walk.states.is_empty() && claims_no_run).then(|| NO_STATE_READ.to_owned())
}

/// A path has the worst status of its walks. A skipped walk counts only if it is the key one.
fn sum_up(walks: &[(WalkRole, Judged)]) -> Option<Judged> {
    let is_borrowed = |role: WalkRole| matches!(role, WalkRole::Control(test_call) | WalkRole::PlainNo(test_call) if test_call != TestCall::First);
    let key = walks.iter().position(|(role, _)| !is_borrowed(*role));
    let counts = |(at, (role, (status, _))): &(usize, &(WalkRole, Judged))| match status {
        PathStatus::Failed => true,
        PathStatus::Skipped => Some(*at) == key,
        _ => !is_borrowed(*role),
    };
    walks
        .iter()
        .enumerate()
        .filter(counts)
        .map(|(_, (_, judged))| judged)
        .rev()
        .max_by_key(|(status, _)| *status)
        .cloned()
}

/// One check on one tool is one finding.
fn add(findings: &mut Vec<Finding>, new: Finding) {
    match findings.iter_mut().find(|known| known.check == new.check && known.tool == new.tool) {
        Some(known) if known.path == new.path || known.other_paths.contains(&new.path) => {}
        Some(known) => known.other_paths.push(new.path),
        None => findings.push(new),
    }
}

fn finding(check: &AuditCheck, facts: &WalkFacts<'_>, observed: Vec<String>) -> Finding {
    let (target, walk): (&Target, _) = (facts.target, facts.walk);
    let observed: Vec<_> =
        observed.iter().map(|line| steady(&line.replace(&walk.dir, "{dir}"))).collect();
    let set_up = || target.set_up.iter().map(|set_up| set_up.line.clone());
    let command = target.command(&walk.path);
    let title = format!("# {}: after the audit {}, {}.", check.name, walk.did, check.expected)
        .replace(['\n', '\r'], " ");
    Finding {
        check: check.name.to_owned(),
        tool: target.tool.clone(),
        path: walk.path.clone(),
        other_paths: Vec::new(),
        message: format!(
            "The audit {}. Expected: {}. Instead: {}",
            walk.did,
            check.expected,
            observed.join("; ")
        ),
        did: walk.did.clone(),
        expected: check.expected.to_owned(),
        steps: set_up().chain(walk.steps.iter().map(|step| join(&step.words))).collect(),
        scenario: [title]
            .into_iter()
            .chain(set_up())
            .chain([command.clone()])
            .map(|line| line + "\n")
            .collect(),
        allowed: false,
        observed,
        command,
    }
}
