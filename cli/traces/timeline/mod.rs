//! A trace as a person reads it: rows under their run, model step and tool call. The terminal, the
//! page and `doctor` all show this.

mod events;

use std::rc::Rc;
use std::sync::Arc;

use harness_test::driver::events::{AskEvent, RequestDelta};
use harness_test::driver::scenario::join;
use harness_test::driver::trace_file::{
    Damage, DamageKind, Record, StoredResult, StoredTrace, TraceLine, WalkHeader,
};
use harness_test::driver::verbs::TurnResult;
use harness_test::{AuditReport, Change, Code};
use mock::messages::brief;
use serde::Deserialize;
use serde_json::Value;

use self::events::SectionWriter;
use crate::output::name_of;

pub(super) struct Timeline<'a> {
    /// Such as `scenario billing::rejected-void`.
    pub(super) title: String,
    pub(super) sections: Vec<Section<'a>>,
    /// The audit's report, if the trace is of one.
    pub(super) report: Option<AuditReport>,
    /// The line that says why the test failed, and its words.
    pub(super) failure: Option<(usize, &'a str)>,
    /// The file's damage, with the events that could not follow from those before them.
    pub(super) damage: Vec<Damage>,
}

/// The life of one app: a generation, or one walk of an audit.
#[derive(Default)]
pub(super) struct Section<'a> {
    pub(super) title: String,
    pub(super) walk: Option<&'a WalkHeader>,
    pub(super) rows: Vec<Row>,
    pub(super) asks: Vec<Located<ShownAsk>>,
    pub(super) requests: Vec<Located<Arc<RequestDelta>>>,
    pub(super) changes: Vec<Located<Change>>,
}

/// A thing, the line that it is on, and the id of its run.
pub(super) struct Located<T> {
    pub(super) line: usize,
    pub(super) run: Option<String>,
    pub(super) it: T,
}

pub(super) struct ShownAsk {
    pub(super) event: Arc<AskEvent>,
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

    fn value(self, value: &(impl serde::Serialize + ?Sized)) -> Self {
        Self { value: Some(serde_json::json!(value)), ..self }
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
        let mut writer = SectionWriter::new("generation 1".into(), None);
        for line in &trace.lines {
            if let Some(next) = timeline.read(line, &mut writer) {
                timeline.sections.push(std::mem::replace(&mut writer, next).section);
            }
        }
        timeline.sections.push(writer.section);
        timeline.sections.retain(|section| !section.rows.is_empty());
        timeline.damage.sort_by_key(|damage| damage.line);
        timeline
    }

    /// Returns the writer of the next section, if the line starts one.
    fn read(
        &mut self,
        line: &'a TraceLine,
        writer: &mut SectionWriter<'a>,
    ) -> Option<SectionWriter<'a>> {
        let mut row = None;
        let damage = |message| Damage { line: line.number, kind: DamageKind::Unreadable, message };
        match &line.record {
            Record::Generation(number) => {
                return Some(SectionWriter::new(format!("generation {number}"), None));
            }
            Record::Walk(walk) => {
                let title = format!("{} on {}: {}", walk.tool, walk.path, walk.did);
                return Some(SectionWriter::new(title, Some(walk)));
            }
            Record::Event(event) => {
                self.damage.extend(writer.follow(line, event).err().map(damage))
            }
            Record::Command(issued) => {
                row = Some(Row::new(Tone::Command, "$").text(join(&issued.words)));
            }
            Record::Result(stored) => row = result_row(stored),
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
            Record::Report(report) => match AuditReport::deserialize(report) {
                Ok(report) => self.report = Some(report),
                Err(error) => {
                    self.damage.push(damage(format!("the report cannot be read: {error}")))
                }
            },
            Record::End(ended) => {
                self.failure = ended.failure.as_deref().map(|why| (line.number, why.trim()));
            }
            Record::Trace(_) | Record::Audit(_) => {}
        }
        writer.add(line, Vec::new(), row?);
        None
    }
}

fn result_row(stored: &StoredResult) -> Option<Row> {
    if let Some(refusal) = stored.refusal() {
        let code = refusal.code_name();
        let row = match refusal.code() {
            Code::ReloadFailed | Code::CommandFailed | Code::TurnTimeout | Code::OutcomeUnknown => {
                Row::failed(&code, "refused")
            }
            // The command was mistyped, or a test wanted it refused.
            _ => Row::new(Tone::Waiting, "refused"),
        };
        return Some(row.text(format!("{code}: {refusal}")));
    }
    match TurnResult::from_json(&stored.value) {
        Ok(it) => Some(Row::new(Tone::Plain, "outcome").text(name_of(it.turn.outcome))),
        // That a `model` line was queued is no news.
        _ if stored.value == serde_json::json!({ "queued": true }) => None,
        _ => Some(Row::new(Tone::Plain, "result").value(&stored.value)),
    }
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
