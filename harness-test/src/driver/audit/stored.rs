//! An audit's record as a trace, and back again.

use std::panic::{AssertUnwindSafe, catch_unwind};

use serde_json::{Value, json};

use super::walk::{AuditRecord, Walk};
use crate::driver::scenario::join;
use crate::event_log::Event;
use crate::json::to_value;
use crate::trace_file::{Issued, Record, Recording, Returned, StoredTrace, Walked};

impl AuditRecord {
    /// Its trace: each walk with its commands among its events, and then the report.
    pub fn recording(&self) -> Recording {
        let recording = Recording::default();
        let targets: Vec<_> = self.tools.iter().map(|tool| &tool.target).collect();
        let audit = json!({ "agent": self.agent, "uncovered": self.uncovered, "targets": targets });
        recording.add_untimed(&Record::Audit(audit));
        for (target, audit) in self.tools.iter().enumerate() {
            audit.walks.iter().for_each(|walk| walk.record(&recording, target, &audit.target.tool));
        }
        recording.add(&Record::Report(to_value(&self.report())));
        recording
    }
}

impl Walk {
    fn record(&self, recording: &Recording, target: usize, tool: &str) {
        let mut facts = to_value(self);
        for elsewhere in ["path", "did", "steps", "events"] {
            facts.as_object_mut().map(|fields| fields.remove(elsewhere));
        }
        let (tool, path, did) = (tool.to_owned(), self.path.clone(), self.did.clone());
        recording.add_untimed(&Record::Walk(Walked { target, tool, path, did, facts }));
        let mut written = 0;
        let mut events_until = |end: usize| {
            let events: &[Event] = self.events.get(written..end).unwrap_or_default();
            recording.past_events(events);
            written += events.len();
        };
        for step in &self.steps {
            events_until(step.events.start);
            let issued = Issued { words: step.words.clone(), base: ".".into(), files: Vec::new() };
            let id = recording.add_untimed(&Record::Command(issued));
            events_until(step.events.end);
            recording.add_untimed(&Record::Result(Returned::new(id, &step.result)));
        }
        events_until(self.events.len());
    }
}

impl StoredTrace {
    /// The report that its walks give, whatever report it holds.
    pub fn audit_again(&self) -> Result<Value, String> {
        let (mut audit, mut walks) = (json!({}), Vec::<(&Walked, Vec<&Value>, Vec<Value>)>::new());
        let mut line_of_step = String::new();
        for line in &self.lines {
            match (&line.record, walks.last_mut()) {
                (Record::Audit(Value::Object(fields)), _) => audit = fields.clone().into(),
                (Record::Walk(walk), _) => walks.push((walk, Vec::new(), Vec::new())),
                (Record::Event(event), Some((_, events, _))) => events.push(event),
                (Record::Command(issued), _) => line_of_step = join(&issued.words),
                (Record::Result(returned), Some((.., steps))) => {
                    steps.push(json!({ "line": line_of_step, "result": result_of(returned) }));
                }
                _ => {}
            }
        }
        let tools = audit["targets"].as_array().into_iter().flatten().enumerate().map(|(at, target)| {
            let of_it = walks.iter().filter(|(walk, ..)| walk.target == at);
            let walks = of_it.map(|(walk, events, steps)| {
                let mut whole = json!({ "path": walk.path, "did": walk.did, "events": events, "steps": steps });
                for (name, fact) in walk.facts.as_object().into_iter().flatten() {
                    whole[name] = fact.clone();
                }
                whole
            });
            json!({ "target": target, "walks": Value::from_iter(walks) })
        });
        audit["tools"] = tools.collect();
        let audit: AuditRecord = serde_json::from_value(audit)
            .map_err(|error| format!("the audit cannot be read: {error}"))?;
        // The checks take it that a walk's parts fit together, as they do unless it was rewritten.
        catch_unwind(AssertUnwindSafe(|| to_value(&audit.report())))
            .map_err(|_| "the audit's walks do not fit together".into())
    }
}

/// A stored result as serde writes a `Result<Value, Error>`.
fn result_of(Returned { refused, value, .. }: &Returned) -> Value {
    let mut value = value.clone();
    if *refused && value["code"].as_str().is_some_and(|code| code.ends_with("_outcome_unknown")) {
        value["code"] = "outcome_unknown".into();
    }
    if *refused { json!({ "Err": value }) } else { json!({ "Ok": value }) }
}
