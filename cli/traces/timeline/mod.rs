//! A trace as a person reads it: rows under their run, model step and tool call. The terminal, the
//! page and `doctor` all show this.

mod events;

use std::rc::Rc;

use harness_test::Change;
use harness_test::driver::scenario::join;
use harness_test::driver::trace_file::{
    Damage, DamageKind, Line, Record, Returned, StoredTrace, Walked,
};
use mock::messages::brief;
use serde_json::Value;

use self::events::Follower;
use super::word;

pub(super) struct Timeline<'a> {
    /// Such as `scenario billing::rejected-void`.
    pub(super) title: String,
    pub(super) sections: Vec<Section<'a>>,
    /// The audit's report, if the trace is of one.
    pub(super) report: Option<&'a Value>,
    /// The line that says why the test failed, and its words.
    pub(super) failure: Option<(usize, &'a str)>,
    /// The file's damage, with the events that could not follow from those before them.
    pub(super) damage: Vec<Damage>,
}

/// The life of one app: a generation, or one walk of an audit.
#[derive(Default)]
pub(super) struct Section<'a> {
    pub(super) title: String,
    pub(super) walk: Option<&'a Walked>,
    pub(super) rows: Vec<Row>,
    pub(super) asks: Vec<Noted<Ask<'a>>>,
    pub(super) requests: Vec<Noted<&'a Value>>,
    pub(super) changes: Vec<Noted<Change>>,
}

/// A thing, the line that it is on, and the id of its run.
pub(super) struct Noted<T> {
    pub(super) line: usize,
    pub(super) run: Option<String>,
    pub(super) it: T,
}

pub(super) struct Ask<'a> {
    pub(super) event: &'a Value,
    /// What the model passed to the tool that asks.
    pub(super) input: Option<Value>,
    /// The rows that tell what came of it.
    pub(super) sequel: Vec<usize>,
}

#[derive(Default)]
pub(super) struct Row {
    pub(super) line: usize,
    /// The time of day, in UTC.
    pub(super) clock: String,
    /// Its run, step and call, as far as it has them.
    pub(super) under: Vec<Rc<str>>,
    pub(super) tone: Tone,
    pub(super) label: String,
    pub(super) text: String,
    pub(super) value: Option<Value>,
    /// What kind of failure it is, if it is one.
    pub(super) failure: Option<String>,
}

/// Whose doing a row is, or how it went.
#[derive(Clone, Copy, Default, PartialEq)]
pub(super) enum Tone {
    #[default]
    Plain,
    Command,
    Person,
    Model,
    Waiting,
    Change,
    Good,
    Bad,
}

impl Row {
    fn new(tone: Tone, label: impl Into<String>) -> Self {
        Self { tone, label: label.into(), ..Self::default() }
    }

    fn failed(kind: &str, label: impl Into<String>) -> Self {
        Self { failure: Some(kind.to_owned()), ..Self::new(Tone::Bad, label) }
    }

    fn text(self, text: impl Into<String>) -> Self {
        Self { text: text.into(), ..self }
    }

    fn value(self, value: &Value) -> Self {
        Self { value: Some(value.clone()), ..self }
    }

    /// What follows its label, with a long value cut.
    pub(super) fn summary(&self) -> String {
        format!("{} {}", self.text, self.value.as_ref().map_or_default(brief)).trim().into()
    }
}

impl<'a> Timeline<'a> {
    pub(super) fn of(trace: &'a StoredTrace) -> Self {
        let title = trace.header().map(|header| format!("{} {}", header.of, header.name));
        let mut timeline = Self {
            title: title.unwrap_or_else(|| super::as_typed(&trace.path)),
            sections: Vec::new(),
            report: None,
            failure: None,
            damage: trace.damage.clone(),
        };
        let mut follower = Follower::new("generation 1".into(), None);
        for line in &trace.lines {
            if let Some(next) = timeline.read(line, &mut follower) {
                timeline.sections.push(std::mem::replace(&mut follower, next).section);
            }
        }
        timeline.sections.push(follower.section);
        timeline.sections.retain(|section| !section.rows.is_empty());
        timeline.damage.sort_by_key(|damage| damage.line);
        timeline
    }

    /// Returns the follower of the next section, if the line starts one.
    fn read(&mut self, line: &'a Line, follower: &mut Follower<'a>) -> Option<Follower<'a>> {
        let mut row = None;
        match &line.record {
            Record::Generation(number) => {
                return Some(Follower::new(format!("generation {number}"), None));
            }
            Record::Walk(walk) => {
                let title = format!("{} on {}: {}", walk.tool, walk.path, walk.did);
                return Some(Follower::new(title, Some(walk)));
            }
            Record::Event(event) => {
                let damage =
                    |message| Damage { line: line.number, kind: DamageKind::Unreadable, message };
                self.damage.extend(follower.follow(line, event).err().map(damage));
            }
            Record::Command(issued) => {
                row = Some(Row::new(Tone::Command, "$").text(join(&issued.words)));
            }
            Record::Result(returned) => row = result_row(returned),
            Record::Expect { words, passed, .. } => {
                let verdict = match passed {
                    true => Row::new(Tone::Good, "passed"),
                    false => Row::failed("expect_failed", "failed"),
                };
                row = Some(verdict.text(join(words)));
            }
            Record::Recorded { words, .. } => {
                row = Some(Row::new(Tone::Plain, "recorded").text(join(words)));
            }
            Record::Promoted { name } => row = Some(Row::new(Tone::Good, "promoted to").text(name)),
            Record::Report(report) => self.report = Some(report),
            Record::End(ended) => {
                self.failure = ended.failure.as_deref().map(|why| (line.number, why.trim()));
            }
            Record::Trace(_) | Record::Audit(_) => {}
        }
        follower.add(line, Vec::new(), row?);
        None
    }
}

fn result_row(Returned { refused, value, .. }: &Returned) -> Option<Row> {
    let code = word(&value["code"]);
    // Any other refusal is of a command that was mistyped, or that a test wanted refused.
    let is_failure = matches!(code, "reload_failed" | "command_failed" | "turn_timeout")
        || code.ends_with("_outcome_unknown");
    let refusal = format!("{code}: {}", word(&value["message"]));
    Some(match (refused, value.get("runId").and(value["outcome"].as_str())) {
        (true, _) if is_failure => Row::failed(code, "refused").text(refusal),
        (true, _) => Row::new(Tone::Waiting, "refused").text(refusal),
        (_, Some(outcome)) => Row::new(Tone::Plain, "outcome").text(outcome),
        // That a `model` line was queued is no news.
        _ if value["queued"] == true => return None,
        _ => Row::new(Tone::Plain, "result").value(value),
    })
}

impl Section<'_> {
    /// Each row, after the depth from which its headings differ from those of the row before.
    pub(super) fn outline(&self) -> impl Iterator<Item = (usize, &Row)> {
        let before = std::iter::once(&[][..]).chain(self.rows.iter().map(|row| &row.under[..]));
        self.rows.iter().zip(before).map(|(row, before)| {
            (row.under.iter().zip(before).take_while(|(new, old)| new == old).count(), row)
        })
    }
}
