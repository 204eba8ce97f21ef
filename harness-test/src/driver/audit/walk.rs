//! What an audit did and what came back. Its report is a pure function of this.

use std::ops::Range;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::target::{Target, TestCall};
use crate::error::Error;
use crate::event_log::Event;

/// The record of an audit.
#[derive(Debug)]
pub struct AuditRecord {
    pub(crate) agent: String,
    pub(crate) tools: Vec<ToolAudit>,
    pub(crate) uncovered: Vec<String>,
}

/// The record of one tool's audit.
#[derive(Debug)]
pub(crate) struct ToolAudit {
    pub(crate) target: Target,
    pub(crate) walks: Vec<Walk>,
}

/// One variant of one path, in a worker of its own. What serde skips has lines of its own in a trace.
#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Walk {
    #[serde(skip)]
    pub(crate) path: String,
    /// What it set out to do, in words.
    #[serde(skip)]
    pub(crate) did: String,
    pub(crate) role: WalkRole,
    /// The ask that it is about, for a tool that asks several times. The earlier ones get a yes.
    pub(crate) stage: usize,
    /// Without the set-up.
    #[serde(skip)]
    pub(crate) steps: Vec<WalkStep>,
    /// With the set-up's, which end at `first_event`.
    #[serde(skip)]
    pub(crate) events: Vec<Event>,
    pub(crate) first_event: usize,
    #[serde(rename = "given")]
    pub(crate) answers: Vec<SentAnswer>,
    /// The state read at the start, at each later stage, wherever the path looks, and at the end.
    /// Once the walk is over, it is without what they all have in common.
    pub(crate) states: Vec<Value>,
    /// Why it did not reach its end.
    #[serde(rename = "halt")]
    pub(crate) early_end: Option<EarlyEnd>,
    /// Its scratch folder and its time in seconds, which are no part of an effect.
    pub(crate) dir: String,
    pub(crate) time: u64,
}

/// What the other walks learn from one.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) enum WalkRole {
    /// What the test call does when it is allowed to run.
    Control(TestCall),
    /// What a no does that is not the test call running.
    PlainNo(TestCall),
    #[default]
    Trial,
}

#[derive(Debug)]
pub(crate) struct WalkStep {
    pub(crate) words: Vec<String>,
    /// The walk's events that came while it ran. It serves only to write the audit's trace.
    pub(crate) events: Range<usize>,
    /// As the trace stores it.
    pub(crate) result: Result<Value, Error>,
}

/// An answer, and what the audit meant by it.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct SentAnswer {
    pub(crate) action: String,
    pub(crate) meaning: Meaning,
    /// It came late, again, or as two copies.
    pub(crate) is_replay: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Meaning {
    Yes,
    No,
    Cancel,
    Fail,
    Other,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) enum EarlyEnd {
    /// Its key step never reached the app.
    Skipped(String),
    /// It could not go on, through no sure fault of the app's.
    Undecided(String),
    /// A run neither ended nor asked.
    TimedOut(String),
    /// The worker's process ended.
    Died(String),
}

impl Walk {
    pub(super) fn skipped(path: &str, reason: String) -> Self {
        Self {
            path: path.to_owned(),
            early_end: Some(EarlyEnd::Skipped(reason)),
            ..Self::default()
        }
    }
}

/// Drops the fields and blanks the rows that are the same in all of `states`. They are only
/// compared with each other, and an audit would otherwise hold a large state a hundred times.
pub(super) fn leave_out_the_unchanged(mut states: Vec<&mut Value>) {
    let Some((first, others)) = states.split_first_mut() else { return };
    match first {
        Value::Object(fields) if others.iter().all(|other| other.is_object()) => {
            fields.retain(|name, field| {
                let is_same = others.iter().all(|other| other.get(name) == Some(field));
                let others = others.iter_mut().filter_map(|other| other.as_object_mut());
                if is_same {
                    others.for_each(|other| drop(other.remove(name)));
                } else if let Some(mut all) =
                    others.map(|other| other.get_mut(name)).collect::<Option<Vec<_>>>()
                {
                    all.push(field);
                    leave_out_the_unchanged(all);
                }
                !is_same
            });
        }
        Value::Array(rows) => {
            for (at, row) in rows.iter_mut().enumerate() {
                // A number takes no more room than a blank, and may be a part of a date.
                if !row.is_number() && others.iter().all(|other| other.get(at) == Some(row)) {
                    others.iter_mut().for_each(|other| other[at] = Value::Null);
                    *row = Value::Null;
                }
            }
        }
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_what_differs_is_kept_and_rows_stay_whole() {
        let mut states = [
            json!({ "users": { "a": 1, "b": 1 }, "log": [{ "x": 1 }, { "x": 2, "y": 0 }], "same": [1] }),
            json!({ "users": { "a": 1, "b": 2 }, "log": [{ "x": 1 }, { "x": 3, "y": 0 }, 4], "same": [1] }),
        ];
        leave_out_the_unchanged(states.iter_mut().collect());
        let expected = [
            json!({ "users": { "b": 1 }, "log": [null, { "x": 2, "y": 0 }] }),
            json!({ "users": { "b": 2 }, "log": [null, { "x": 3, "y": 0 }, 4] }),
        ];
        assert_eq!(states, expected);
    }
}
