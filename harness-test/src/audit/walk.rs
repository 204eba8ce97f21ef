//! What an audit did and what came back. Its report is a pure function of this.

use std::ops::Range;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::target::{Subject, Target};
use crate::base::error::Error;
use crate::trace::Event;

/// The record of an audit.
#[derive(Debug, Serialize, Deserialize)]
pub struct AuditRecord {
    pub(crate) agent: String,
    pub(crate) tools: Vec<ToolAudit>,
    pub(crate) uncovered: Vec<String>,
}

/// The record of one tool's audit.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct ToolAudit {
    pub(crate) target: Target,
    pub(crate) walks: Vec<Walk>,
}

/// One variant of one path, in a worker of its own.
#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Walk {
    pub(crate) path: String,
    /// What it set out to do, in words.
    pub(crate) did: String,
    pub(crate) role: Role,
    /// The ask that it is about, for a tool that asks several times. The earlier ones get a yes.
    pub(crate) stage: usize,
    /// Without the set-up.
    pub(crate) steps: Vec<Step>,
    /// With the set-up's, which end at `first_event`.
    pub(crate) events: Vec<Event>,
    pub(crate) first_event: usize,
    pub(crate) given: Vec<Given>,
    /// The state read at the start, at each later stage, wherever the path looks, and at the end.
    pub(crate) states: Vec<Value>,
    /// Why it did not reach its end.
    pub(crate) halt: Option<Halt>,
    /// Its scratch folder and its time in seconds, which are no part of an effect.
    pub(crate) dir: String,
    pub(crate) time: u64,
}

/// What the other walks learn from one.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) enum Role {
    /// What the subject does when it is allowed to run.
    Control(Subject),
    /// What a no does that is not the subject running.
    PlainNo(Subject),
    #[default]
    Trial,
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Step {
    pub(crate) line: String,
    /// These two serve only to write the audit's trace.
    #[serde(skip)]
    pub(crate) words: Vec<String>,
    /// The walk's events that came while it ran.
    #[serde(skip)]
    pub(crate) events: Range<usize>,
    pub(crate) result: Result<Value, Error>,
}

/// An answer, and what the audit meant by it.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Given {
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
pub(crate) enum Halt {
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
        Self { path: path.to_owned(), halt: Some(Halt::Skipped(reason)), ..Self::default() }
    }
}
