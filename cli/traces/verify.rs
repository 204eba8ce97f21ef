//! `verify`: takes none of a trace's claims on trust, and works each out again from its events.

use std::collections::{BTreeMap, HashMap};

use harness_test::driver::events::{Event, RunKey};
use harness_test::driver::scenario::{REDACTED, recheck};
use harness_test::driver::trace_file::{
    Record, Replay, StoredResult, StoredTrace, TraceKind, TraceLine,
};
use harness_test::driver::verbs::{TurnField, TurnResult};
use harness_test::{AuditReport, Change, Turn, Verdict};
use mock::messages::{brief, count};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::as_typed;
use crate::output::OutputFormat;

/// What was checked, and what did not hold.
#[derive(Default, Serialize)]
pub(super) struct Verified {
    lines: usize,
    outcomes: usize,
    expects: usize,
    audits: usize,
    pub(super) problems: Vec<Problem>,
}

#[derive(Serialize)]
pub(super) struct Problem {
    pub(super) line: usize,
    pub(super) message: String,
}

/// Returns whether all of it held.
pub(super) fn run(trace: &StoredTrace, output: OutputFormat) -> bool {
    let (verified, file) = (Verified::of(trace), as_typed(&trace.path));
    let is_sound = verified.problems.is_empty();
    let problems =
        verified.problems.iter().map(|it| format!("{file}:{}: {}\n", it.line, it.message));
    let verdict = match verified.problems.len() {
        0 => "verified".to_owned(),
        some => format!("not verified, with {}", count(some, "problem", "problems")),
    };
    let checked = [
        count(verified.lines, "line", "lines"),
        count(verified.outcomes, "outcome", "outcomes"),
        count(verified.expects, "expect", "expects"),
        count(verified.audits, "audit", "audits"),
    ];
    let text = format!("{}{verdict}: {}", problems.collect::<String>(), checked.join(", "));
    let mut report = json!(verified);
    (report["file"], report["verified"]) = (json!(file), json!(is_sound));
    output.show(&report, text);
    is_sound
}

impl Verified {
    pub(super) fn of(trace: &StoredTrace) -> Self {
        let mut checker = Checker {
            trace,
            verified: Self::default(),
            replay: Replay::default(),
            shown: [].into(),
            open: [].into(),
            last_result: None,
            has_failed: false,
        };
        for damage in &trace.damage {
            checker.object(damage.line, damage.message.clone());
        }
        for line in &trace.lines {
            if let Err(message) = checker.check(line) {
                checker.object(line.number, message);
            }
        }
        checker.check_end();
        checker.verified.problems.sort_by_key(|problem| problem.line);
        Self { lines: trace.lines.len(), ..checker.verified }
    }
}

struct Checker<'a> {
    trace: &'a StoredTrace,
    verified: Verified,
    /// The fold of the current app's events.
    replay: Replay,
    /// Each of its runs' turns as they were handed out, with the line of that.
    shown: HashMap<RunKey, Vec<(usize, Turn)>>,
    /// The line numbers of the commands that have no result yet, by their `seq`.
    open: BTreeMap<u64, usize>,
    /// What an `expect` is about.
    last_result: Option<&'a Value>,
    /// Whether an `expect` or an audit has failed.
    has_failed: bool,
}

impl<'a> Checker<'a> {
    fn object(&mut self, line: usize, message: String) {
        self.verified.problems.push(Problem { line, message });
    }

    fn check(&mut self, line: &'a TraceLine) -> Result<(), String> {
        match &line.record {
            Record::Generation(_) | Record::Walk(_) => {
                (self.replay, self.shown) = Default::default()
            }
            Record::Event(event) => {
                if let Event::TurnShown { run } = self.replay.record(event)?.event {
                    self.shown.entry(run).or_default().push((line.number, self.replay.turn(run)));
                }
            }
            Record::Command(issued) => {
                self.open.insert(line.seq, line.number);
                for file in &issued.files {
                    self.trace.file(&file.sha256).map_err(|error| error.to_string())?;
                }
            }
            Record::Result(stored) => self.check_result(stored)?,
            Record::Expect { words, dir, passed } => {
                let result = self.last_result.unwrap_or(&Value::Null);
                let checked = recheck(words, result, dir);
                // It may have been about the key, which is gone.
                if checked.is_ok() != *passed && result.to_string().contains(REDACTED) {
                    self.has_failed |= !passed;
                    return Ok(());
                }
                self.verified.expects += 1;
                self.has_failed |= checked.is_err();
                match (checked, passed) {
                    (Err(error), true) => {
                        return Err(format!("the `expect` is said to hold, but {error}"));
                    }
                    (Ok(()), false) => {
                        return Err("the `expect` is said to fail, but it holds".into());
                    }
                    _ => {}
                }
            }
            // An audit of what is left of damaged walks would only add confusion.
            Record::Report(claimed) if self.verified.problems.is_empty() => {
                self.verified.audits += 1;
                let report = self.trace.audit_again()?;
                self.has_failed |= report.verdict != Verdict::Passed;
                let claimed = &AuditReport::deserialize(claimed).map_err(unreadable("report"))?;
                compare("the audit's", &gist_of_audit(claimed), &gist_of_audit(&report))?;
            }
            Record::End(ended) if ended.failure.is_none() && self.has_failed => {
                return Err("it is said to have passed, but a check in it fails".into());
            }
            _ => {}
        }
        Ok(())
    }

    fn check_result(
        &mut self,
        StoredResult { of, refused, value }: &'a StoredResult,
    ) -> Result<(), String> {
        let started = self.open.remove(of).ok_or("the result is of no command")?;
        let at = self.trace.lines.partition_point(|line| line.number < started);
        let Record::Command(issued) = &self.trace.lines[at].record else { return Ok(()) };
        let verb = issued.words.first().map_or_default(String::as_str);
        if verb != "model" {
            self.last_result = Some(value);
        }
        if *refused || !matches!(verb, "send" | "respond" | "call" | "regenerate" | "run") {
            return Ok(());
        }
        self.verified.outcomes += 1;
        self.check_turn(&TurnResult::from_json(value).map_err(unreadable("turn"))?, started, verb)
    }

    /// No hash can show that the last lines are gone, but what they leave unfinished can.
    fn check_end(&mut self) {
        for line in std::mem::take(&mut self.open).into_values() {
            let why = "it is still running, it was killed, or lines were dropped";
            self.object(line, format!("the command has no result: {why}"));
        }
        let is_journal = self.trace.header().is_some_and(|header| header.of == TraceKind::Journal);
        let last = self.trace.lines.last().filter(|_| !is_journal);
        if let Some(last) = last.filter(|last| !matches!(last.record, Record::End(_))) {
            self.object(last.number, "the trace stops before its `end`: lines were dropped".into());
        }
    }
    /// Checks a turn that was returned to the command on the line `started`.
    fn check_turn(&self, claimed: &TurnResult, started: usize, verb: &str) -> Result<(), String> {
        let id = &claimed.turn.run_id;
        let run = self.replay.find_run(id).ok_or(format!("no event opens the run {id}"))?;
        // Such a turn says nothing of how far its run has come.
        if claimed.is_under_way() {
            return Ok(());
        }
        let shown = self.shown.get(&run).map_or_default(Vec::as_slice);
        let (before, since) = shown.split_at(shown.partition_point(|(line, _)| *line < started));
        // `run` takes a second look, and need not repeat the changes that the first showed.
        let old = before.last().filter(|_| verb == "run");
        let old = old.and_then(|(_, turn)| turn.state_changes.as_deref()).unwrap_or_default();
        let gist = |turn: &Turn| gist_of_turn(turn, claimed, old);
        let matches = |turn: &Turn| compare("the run's", &gist(&claimed.turn), &gist(turn));
        // The run may have moved on between handing out its turn and the result being written.
        match since.iter().any(|(_, turn)| matches(turn).is_ok()) {
            true => Ok(()),
            false => matches(&self.replay.turn(run)),
        }
    }
}

/// The parts that are compared, by name. Wording is not among them, since a release may change it.
type Gist = Vec<(&'static str, Value)>;

/// As far as `claimed` has measured it, and without the `old` changes.
fn gist_of_turn(turn: &Turn, claimed: &TurnResult, old: &[Change]) -> Gist {
    let calls = turn.tool_calls.iter().map(|it| json!([it.tool, it.state, it.input, it.output]));
    let troubles = turn.troubles().iter().filter(|_| claimed.measured(TurnField::Troubles));
    let is_news = |it: &&Change| claimed.measured(TurnField::StateChanges) && !old.contains(it);
    vec![
        ("outcome", json!(turn.outcome)),
        ("answer", json!(turn.answer)),
        ("calls", calls.collect()),
        ("asks", turn.pending.iter().map(|it| json!([it.action_id, it.payload])).collect()),
        ("troubles", troubles.map(|it| json!([it.kind])).collect()),
        ("changes", json!(Vec::from_iter(turn.state_changes.iter().flatten().filter(is_news)))),
    ]
}

fn gist_of_audit(report: &AuditReport) -> Gist {
    let findings = report.findings.iter().map(|it| json!([it.check, it.tool, it.path, it.allowed]));
    vec![
        ("verdict", json!(report.verdict)),
        ("findings", findings.collect()),
        ("paths", report.paths.iter().map(|it| json!([it.tool, it.path, it.status])).collect()),
    ]
}

fn unreadable(what: &str) -> impl Fn(serde_json::Error) -> String {
    move |error| format!("the {what} cannot be read: {error}")
}

fn compare(whose: &str, claimed: &Gist, found: &Gist) -> Result<(), String> {
    match claimed.iter().zip(found).find(|(claimed, found)| claimed.1 != found.1) {
        Some(((name, claimed), (_, found))) => Err(format!(
            "it gives {} as {whose} {name}, but the events give {}",
            brief(claimed),
            brief(found)
        )),
        None => Ok(()),
    }
}
