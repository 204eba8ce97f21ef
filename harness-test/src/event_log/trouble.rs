//! What went wrong in a run, whether or not the app noticed.

use std::fmt;
use std::ops::Deref;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use mock::messages::Diagnostic;
use serde::{Deserialize, Serialize};

use super::event::End;
use super::facts::RunKey;
use super::fold::EventLog;
use super::turn::{ToolCall, ToolState};
use crate::guard::advice_on_replaced;
use crate::json::to_value;

/// The kinds of [`Trouble`]. Those from `Script` to `HostRefused` fail a test unless it asserts on them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum TroubleKind {
    /// A tool ended in an error, and not because of a no or a cancel.
    ToolError,
    /// The agent returned an error.
    RunFailed,
    /// The model answered with a scripted fault.
    ModelError,
    /// The script had no reply for a request, or one that did not fit it.
    Script,
    /// The provider would refuse a request.
    RequestRejected,
    /// The app panicked, or a process of its died.
    Panic,
    /// The app sent something to a route that the mock does not serve.
    UnknownRoute,
    /// The app needed a host outside loopback.
    HostRefused,
    /// A call got no result, though nobody called it off.
    CallDropped,
}

/// Its name in JSON.
impl fmt::Display for TroubleKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(to_value(self).as_str().unwrap_or_default())
    }
}

/// Something that went wrong.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Trouble {
    /// What sort of thing.
    pub kind: TroubleKind,
    /// The run that it happened in, if any.
    pub run_id: Option<String>,
    /// What happened.
    pub message: String,
    /// For a tool error, each call of the run that failed.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub tools: Vec<ToolFailure>,
    /// For a rejected request, the rule that it broke.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub rule: Option<String>,
    /// The evidence, and the next step.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub notes: Vec<String>,
    /// Shared by its copies, so that an assertion on one settles the end-of-test check.
    #[serde(skip)]
    expected: Arc<AtomicBool>,
}

/// A call that ended in an error.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ToolFailure {
    /// The tool's name.
    pub tool: String,
    /// Its error.
    pub error: ToolError,
}

/// A tool's error.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ToolError {
    /// What it said.
    pub message: String,
}

impl Trouble {
    /// How the message of a failed state read starts. It counts as a panic, but is the glue's.
    pub(crate) const STATE_READ_FAILED: &str = "the state read failed";

    pub(crate) fn new(kind: TroubleKind, run_id: Option<&str>, message: String) -> Self {
        let run_id = run_id.map(str::to_owned);
        Self {
            kind,
            run_id,
            message,
            tools: Vec::new(),
            rule: None,
            notes: Vec::new(),
            expected: Arc::default(),
        }
    }

    pub(crate) fn expect(&self) {
        self.expected.store(true, Ordering::Relaxed);
    }

    pub(crate) fn is_expected(&self) -> bool {
        self.expected.load(Ordering::Relaxed)
    }

    pub(crate) fn diagnostic(&self) -> Diagnostic {
        let title = match &self.rule {
            Some(rule) => format!("the provider would reject this request (rule `{rule}`)"),
            None => return Diagnostic::new(&self.message).notes(self.notes.clone()),
        };
        Diagnostic::new(title).note(&self.message).notes(self.notes.clone())
    }
}

impl fmt::Display for Trouble {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.rule {
            Some(rule) => write!(f, "{} ({rule}): {}", self.kind, self.message),
            None => write!(f, "{}: {}", self.kind, self.message),
        }
    }
}

/// The troubles of a turn, a thread or a whole test. It derefs to a slice, and has assertions.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Troubles(pub(crate) Vec<Trouble>);

impl Troubles {
    /// The note that lists the variables which were replaced, if a failure may be due to one.
    pub(crate) fn connection_advice(&self) -> Option<String> {
        let is_the_apps = |kind| matches!(kind, TroubleKind::ToolError | TroubleKind::RunFailed);
        self.iter()
            .filter(|trouble| is_the_apps(trouble.kind))
            .find_map(|it| it.notes.first().cloned())
    }
}

impl Deref for Troubles {
    type Target = [Trouble];

    fn deref(&self) -> &[Trouble] {
        &self.0
    }
}

impl EventLog {
    /// The troubles of a run whose calls are `calls`.
    pub(super) fn troubles_with(&self, run: RunKey, calls: &[ToolCall]) -> Troubles {
        let record = &self[run];
        let trouble = |kind, message: String| Trouble {
            notes: Vec::from_iter(advice_on_replaced(&self.replaced_variables, Some(&message))),
            ..Trouble::new(kind, Some(&record.id), message)
        };
        // A panic is a trouble of its own.
        let is_panic = |error: &ToolError| {
            record
                .troubles
                .iter()
                .any(|it| it.kind == TroubleKind::Panic && it.message == error.message)
        };
        let tools: Vec<_> = (calls.iter().filter(|call| call.state == ToolState::OutputError))
            .filter(|call| !call.error.as_ref().is_some_and(is_panic))
            .filter_map(|call| {
                Some(ToolFailure { tool: call.tool.clone(), error: call.error.clone()? })
            })
            .collect();
        let mut troubles = Vec::new();
        if !tools.is_empty() {
            let each: Vec<_> = tools
                .iter()
                .map(|failed| format!("{} failed: {}", failed.tool, failed.error.message))
                .collect();
            troubles.push(Trouble { tools, ..trouble(TroubleKind::ToolError, each.join("; ")) });
        }
        troubles.extend(record.troubles.iter().cloned());
        if let Some(End::Failed { message }) = &record.end {
            troubles.push(trouble(TroubleKind::RunFailed, message.clone()));
        } else {
            let dropped = calls.iter().filter(|call| call.state == ToolState::Dropped);
            troubles.extend(dropped.map(|call| {
                let message = format!("the run ended with no result from {}", call.tool);
                let help = "help: if the call did run, and its result never goes to the model, \
                            give it to the `Reporter`";
                Trouble { notes: vec![help.into()], ..trouble(TroubleKind::CallDropped, message) }
            }));
        }
        Troubles(troubles)
    }

    /// The troubles of each of `runs`, so that a later success hides none.
    pub(crate) fn troubles(&self, runs: impl IntoIterator<Item = RunKey>) -> Troubles {
        Troubles(
            runs.into_iter()
                .flat_map(|run| self.troubles_with(run, &self.tool_calls(run)).0)
                .collect(),
        )
    }
}
