//! An audit's record as a trace, and back again.

use std::panic::{AssertUnwindSafe, catch_unwind};

use serde::de::Error as _;
use serde::{Deserialize, Serialize};

use super::report::AuditReport;
use super::target::Target;
use super::walk::{AuditRecord, ToolAudit, Walk, WalkStep};
use crate::event_log::Event;
use crate::json::to_value;
use crate::trace_file::{Record, Recording, StoredCommand, StoredResult, StoredTrace, WalkHeader};

/// What a [`Record::Audit`] holds.
#[derive(Serialize, Deserialize)]
struct AuditHeader<T> {
    agent: String,
    uncovered: Vec<String>,
    targets: Vec<T>,
}

impl AuditRecord {
    /// Its trace: each walk with its commands among its events, and then the report.
    pub fn recording(&self) -> Recording {
        let recording = Recording::default();
        let targets: Vec<_> = self.tools.iter().map(|tool| &tool.target).collect();
        let (agent, uncovered) = (self.agent.clone(), self.uncovered.clone());
        recording.add_untimed(&Record::Audit(to_value(&AuditHeader { agent, uncovered, targets })));
        for (target, audit) in self.tools.iter().enumerate() {
            audit.walks.iter().for_each(|walk| walk.record(&recording, target, &audit.target.tool));
        }
        recording.add(&Record::Report(to_value(&self.report())));
        recording
    }
}

impl Walk {
    fn record(&self, recording: &Recording, target: usize, tool: &str) {
        let facts = to_value(self);
        let (tool, path, did) = (tool.to_owned(), self.path.clone(), self.did.clone());
        recording.add_untimed(&Record::Walk(WalkHeader { target, tool, path, did, facts }));
        let mut written = 0;
        let mut events_until = |end: usize| {
            let events: &[Event] = self.events.get(written..end).unwrap_or_default();
            recording.past_events(events);
            written += events.len();
        };
        for step in &self.steps {
            events_until(step.events.start);
            let issued =
                StoredCommand { words: step.words.clone(), base: ".".into(), files: Vec::new() };
            let id = recording.add_untimed(&Record::Command(issued));
            events_until(step.events.end);
            recording.add_untimed(&Record::Result(StoredResult::new(id, &step.result)));
        }
        events_until(self.events.len());
    }
}

impl StoredTrace {
    /// The report that its walks give, whatever report it holds.
    pub fn audit_again(&self) -> Result<AuditReport, String> {
        let audit = self.audit().map_err(|error| format!("the audit cannot be read: {error}"))?;
        // The checks take it that a walk's parts fit together, as they do unless it was rewritten.
        catch_unwind(AssertUnwindSafe(|| audit.report()))
            .map_err(|_| "the audit's walks do not fit together".into())
    }

    fn audit(&self) -> serde_json::Result<AuditRecord> {
        let (mut header, mut walks, mut words) = (None, Vec::<(usize, Walk)>::new(), Vec::new());
        for line in &self.lines {
            match (&line.record, walks.last_mut()) {
                (Record::Audit(json), _) => {
                    header = Some(AuditHeader::<Target>::deserialize(json)?)
                }
                (Record::Walk(WalkHeader { target, path, did, facts, .. }), _) => {
                    let (path, did) = (path.clone(), did.clone());
                    walks.push((*target, Walk { path, did, ..Walk::deserialize(facts)? }));
                }
                (Record::Event(json), Some((_, walk))) => {
                    walk.events.push(Event::deserialize(json)?)
                }
                (Record::Command(command), _) => words.clone_from(&command.words),
                (Record::Result(stored), Some((_, walk))) => {
                    let result = stored.refusal().map_or_else(|| Ok(stored.value.clone()), Err);
                    walk.steps.push(WalkStep { words: words.clone(), events: 0..0, result });
                }
                _ => {}
            }
        }
        let AuditHeader { agent, uncovered, targets } =
            header.ok_or_else(|| serde_json::Error::missing_field("audit"))?;
        let tools = targets.into_iter().enumerate().map(|(at, target)| {
            let walks = walks.extract_if(.., |(of, _)| *of == at).map(|(_, walk)| walk).collect();
            ToolAudit { target, walks }
        });
        Ok(AuditRecord { agent, uncovered, tools: tools.collect() })
    }
}
