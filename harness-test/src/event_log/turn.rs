//! A run as its caller sees it: the outcome, the calls, and what waits for a person.

use std::collections::BTreeMap;
use std::sync::Arc;

use mock::Api;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::event::{CallResult, End};
use super::facts::{Answer, AskKey, CallKey, Identity, RunKey};
use super::fold::EventLog;
use super::records::AskStatus;
use super::trouble::{ToolError, TroubleKind, Troubles};
use crate::json::{Change, parse_or_text, present};

/// Where a run stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Outcome {
    /// It ran to its end. Its troubles are still worth reading.
    Completed,
    /// It waits for a person.
    Blocked,
    /// It waits for the thread's active run.
    Queued,
    /// The app is at work.
    Running,
    /// It was stopped, recalled or called off.
    Cancelled,
    /// The agent returned an error, or panicked.
    Failed,
}

/// Where a tool call stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum ToolState {
    /// No result has been seen yet.
    Running,
    /// It waits for a person.
    Suspended,
    /// It returned a result, even if that was after a no.
    OutputAvailable,
    /// It ended in an error.
    OutputError,
    /// After a no, it ended in an error or with no result.
    Denied,
    /// It ended in an error or with no result, after a cancel, a stop, a no to another call, or a
    /// reply that broke off.
    Cancelled,
    /// Its run ended with no result from it, though nobody called it off.
    Dropped,
}

/// A run, as it stood when a wait ended.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Turn {
    /// The agent's name.
    pub agent: String,
    /// Such as `t1`.
    pub thread_id: String,
    /// Such as `r1`.
    pub run_id: String,
    /// Who it ran as.
    pub identity: Arc<Identity>,
    /// Where it stands.
    pub outcome: Outcome,
    /// What the person was told, once it has completed.
    pub answer: Option<String>,
    /// Every call of the run so far.
    #[serde(default)]
    pub tool_calls: Vec<ToolCall>,
    /// What waits for a person, its subagents' asks included.
    #[serde(default)]
    pub pending: Vec<PendingAction>,
    #[serde(default)]
    pub(crate) troubles: Troubles,
    /// What changed in the state read since the run's last turn. It is `None` if the app has no read,
    /// and while the run is queued or running, since nothing has been measured yet.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub state_changes: Option<Vec<Change>>,
    /// Whether a tool's error can be told from its result.
    #[serde(default = "yes", skip_serializing_if = "Clone::clone")]
    pub tool_errors_visible: bool,
    /// Why it was stopped, if whoever stopped it said.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stop_reason: Option<String>,
}

/// A call that the model made.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct ToolCall {
    /// Such as `call_1`.
    pub call_id: String,
    /// The tool's name.
    pub tool: String,
    /// Where it stands.
    pub state: ToolState,
    /// What the model passed.
    pub input: Value,
    /// What it returned: JSON if it parses as that, and otherwise a string.
    #[serde(default, deserialize_with = "present", skip_serializing_if = "Option::is_none")]
    pub output: Option<Value>,
    /// Its error.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<ToolError>,
    /// What it has asked a person.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub asks: Vec<Asking>,
}

/// An ask that a call made, and what came of it.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Asking {
    /// Such as `act_1`.
    pub action_id: String,
    /// Which of the tool's stages it is.
    pub suspend_name: String,
    /// What the person was shown.
    pub payload: Value,
    /// What they said, if they did.
    pub answer: Option<Answer>,
}

/// An ask that waits for its answer.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct PendingAction {
    /// Such as `act_1`.
    pub action_id: String,
    /// The call that asks, where one is known.
    pub call_id: Option<String>,
    /// The tool that asks.
    pub tool: String,
    /// Which of the tool's stages it is.
    pub suspend_name: String,
    /// What the person is shown.
    pub payload: Value,
    /// The JSON Schema of an answer.
    pub resume_schema: Value,
}

fn yes() -> bool {
    true
}

impl Turn {
    /// What went wrong in the run. A later success hides no earlier trouble.
    pub fn troubles(&self) -> &Troubles {
        &self.troubles
    }
}

impl EventLog {
    pub(crate) fn outcome(&self, run: RunKey) -> Outcome {
        match &self[run].end {
            Some(End::Completed { .. }) => Outcome::Completed,
            Some(End::Cancelled | End::Refused { .. }) => Outcome::Cancelled,
            Some(End::Failed { .. } | End::Panicked) => Outcome::Failed,
            None if !self[run].started => Outcome::Queued,
            None if self.is_blocked(run) => Outcome::Blocked,
            None => Outcome::Running,
        }
    }

    /// Whether the run has ended or is blocked.
    pub(crate) fn is_settled(&self, run: RunKey) -> bool {
        !matches!(self.outcome(run), Outcome::Running | Outcome::Queued)
    }

    /// Whether only a person can move the run on. This never rests on time having passed.
    fn is_blocked(&self, run: RunKey) -> bool {
        let record = &self[run];
        if record.working == 0 {
            return self.open_asks(run).next().is_some();
        }
        let asks = self.open_asks(run).any(|ask_key| self[ask_key].inline)
            || self.blocked_children(run).next().is_some();
        asks && !(self.thread_of(run).profile.asks_at_once && self.has_call_going(run))
    }

    fn blocked_children(&self, run: RunKey) -> impl Iterator<Item = RunKey> {
        self[run].children.iter().copied().filter(|&child| self.outcome(child) == Outcome::Blocked)
    }

    pub(crate) fn is_suspended(&self, call: CallKey) -> bool {
        let works_for_it =
            |child| self.thread_of(child).parent.is_some_and(|parent| parent.call == Some(call));
        self[call].asks.iter().any(|&ask_key| self[ask_key].status == AskStatus::Open)
            || self.blocked_children(self[call].run).any(works_for_it)
    }

    /// Whether a call of the last reply may be doing something right now.
    pub(crate) fn has_call_going(&self, run: RunKey) -> bool {
        let is_going = |&call: &CallKey| {
            (!self[call].has_ended() || self.is_report_early(call)) && !self.is_suspended(call)
        };
        self[run].working > 0 && self[run].current_calls().iter().any(is_going)
    }

    /// Whether chance decides if the call's report has come yet. Another program may run its calls
    /// side by side without our knowing, and a sibling's end then races the ask.
    fn is_report_early(&self, call: CallKey) -> bool {
        let (record, profile) = (&self[call], &self.thread_of(self[call].run).profile);
        let is_over = record.told.is_some() || record.passed_over || self[record.run].end.is_some();
        profile.reports_for_display && !profile.asks_at_once && !is_over
    }

    /// The unanswered asks of the run and its subagents, in the order of their calls.
    pub(crate) fn pending(&self, run: RunKey) -> Vec<AskKey> {
        // A subagent may outlive the run, but cannot block it any more.
        if self[run].end.is_some() {
            return Vec::new();
        }
        let mut pending: Vec<_> = self.open_asks(run).collect();
        if self.thread_of(run).profile.asks_at_once {
            // An ask that it returns cannot be answered until every call has ended or returned one.
            pending.retain(|&ask_key| self[ask_key].inline || self[run].working == 0);
            pending.sort_by_key(|&ask_key| self[ask_key].asked.call);
        }
        pending.extend(self[run].children.iter().flat_map(|&child| self.pending(child)));
        pending
    }

    /// [`pending`](Self::pending), as far as it is the same on every run. An agent that is blocked
    /// at its first ask may or may not have made its second by now.
    pub(crate) fn settled_pending(&self, run: RunKey) -> Vec<AskKey> {
        let mut pending = self.pending(run);
        if self[run].working > 0 && !self.thread_of(run).profile.asks_at_once {
            pending.truncate(1);
        }
        pending
    }

    pub(crate) fn pending_action(&self, ask_key: AskKey) -> PendingAction {
        let asked = &self[ask_key].asked;
        PendingAction {
            action_id: asked.id.clone(),
            call_id: asked.call.map(|call| self[call].id.clone()),
            tool: asked.tool.clone(),
            suspend_name: asked.content.suspend_name.clone(),
            payload: asked.content.payload.clone(),
            resume_schema: asked.content.resume_schema.clone(),
        }
    }

    pub(crate) fn turn(&self, run: RunKey, has_state_read: bool) -> Turn {
        let (record, thread) = (&self[run], self.thread_of(run));
        let tool_calls = self.tool_calls(run);
        let flags_errors =
            record.requests.last().is_some_and(|&last| self[last].delta.api == Api::Anthropic);
        Turn {
            agent: thread.agent.clone(),
            thread_id: thread.id.clone(),
            run_id: record.id.clone(),
            identity: record.identity.clone(),
            outcome: self.outcome(run),
            answer: match &record.end {
                Some(End::Completed { answer }) if !thread.direct => {
                    self.answer(run, answer.as_deref())
                }
                _ => None,
            },
            pending: self
                .settled_pending(run)
                .into_iter()
                .map(|ask_key| self.pending_action(ask_key))
                .collect(),
            troubles: self.troubles_with(run, &tool_calls),
            state_changes: (has_state_read && self.is_settled(run)).then(|| self.changes(run)),
            tool_errors_visible: thread.profile.reports_calls || flags_errors,
            stop_reason: record.stop_reason.clone().flatten(),
            tool_calls,
        }
    }

    /// What has been read of the run's changes since its last turn.
    pub(crate) fn changes(&self, run: RunKey) -> Vec<Change> {
        net_changes(&self[run].changes)
    }

    /// What the app says that the person was `told`, or else the model's last words.
    fn answer(&self, run: RunKey, told: Option<&str>) -> Option<String> {
        let Some(told) = told else { return self.last_words(run) };
        // What is shown to a person may open with a banner, which changes with any release.
        let after_banner = self.last_words(run).filter(|words| {
            self.thread_of(run).profile.reports_for_display
                && told.trim_end().ends_with(words.trim_end())
        });
        after_banner.or_else(|| (!told.is_empty()).then(|| told.to_owned()))
    }

    pub(super) fn tool_calls(&self, run: RunKey) -> Vec<ToolCall> {
        self[run].calls.iter().map(|&call| self.tool_call(call)).collect()
    }

    pub(crate) fn tool_call(&self, call: CallKey) -> ToolCall {
        let record = &self[call];
        let (state, result) = self.call_state(call);
        let asking = |&ask_key: &AskKey| Asking {
            action_id: self[ask_key].asked.id.clone(),
            suspend_name: self[ask_key].asked.content.suspend_name.clone(),
            payload: self[ask_key].asked.content.payload.clone(),
            answer: match &self[ask_key].status {
                AskStatus::Answered(answer) => Some(answer.clone()),
                _ => None,
            },
        };
        let (output, error) = match result {
            Some(CallResult::Output(output)) => (Some(output), None),
            Some(CallResult::Error(message)) => (None, Some(ToolError { message })),
            None => (None, None),
        };
        ToolCall {
            call_id: record.id.clone(),
            tool: record.tool.clone(),
            state,
            input: parse_or_text(&record.arguments),
            output,
            error,
            asks: record.asks.iter().map(asking).collect(),
        }
    }

    fn call_state(&self, call: CallKey) -> (ToolState, Option<CallResult>) {
        let (record, run) = (&self[call], &self[self[call].run]);
        let is_reported_error = matches!(record.reported, Some(CallResult::Error(_)));
        let told = record.told.as_ref().filter(|told| !told.late).map(|told| {
            match told.is_error || is_reported_error {
                true => CallResult::Error(told.output.clone()),
                false => CallResult::Output(parse_or_text(&told.output)),
            }
        });
        let result = match self.thread_of(record.run).profile.reports_for_display {
            true if self.is_report_early(call) => None,
            true => told.or(record.reported.clone()),
            false => record.reported.clone().or(told),
        };
        let is_over = result.is_some() || record.passed_over || run.end.is_some();
        let state = match (&result, record.asks.last().map(|&ask_key| &self[ask_key].status)) {
            (Some(CallResult::Output(_)), _) => ToolState::OutputAvailable,
            (None, _) if self.is_suspended(call) => ToolState::Suspended,
            (_, Some(AskStatus::Answered(Answer::Submitted { approved: Some(false), .. }))) => {
                ToolState::Denied
            }
            (_, Some(AskStatus::Answered(Answer::Cancelled { .. }) | AskStatus::Withdrawn)) => {
                ToolState::Cancelled
            }
            (None, Some(AskStatus::Answered(Answer::Failed { message }))) if is_over => {
                return (ToolState::OutputError, Some(CallResult::Error(message.clone())));
            }
            (Some(_), _)
                if run.stop_reason.is_none() || record.passed_over || record.ended_before_stop =>
            {
                ToolState::OutputError
            }
            (Some(_), _) => ToolState::Cancelled,
            (None, _) if is_over => return self.without_result(call),
            (None, _) => ToolState::Running,
        };
        (state, result)
    }

    /// What became of a call that the run has left behind, and that was not refused itself.
    fn without_result(&self, call: CallKey) -> (ToolState, Option<CallResult>) {
        let (record, run) = (&self[call], &self[self[call].run]);
        let is_refusal = |&ask_key: &AskKey| match &self[ask_key].status {
            AskStatus::Answered(Answer::Submitted { approved, .. }) => *approved != Some(true),
            AskStatus::Answered(_) => true,
            AskStatus::Open | AskStatus::Withdrawn => false,
        };
        let was_approved = !record.asks.is_empty() && !record.asks.iter().any(is_refusal);
        // A no may end the turn, and so call off the reply's other calls.
        let follows_a_no = !was_approved && run.asks.iter().any(is_refusal);
        let panic = run.troubles.iter().rfind(|trouble| trouble.kind == TroubleKind::Panic);
        let error = match (&run.end, panic) {
            _ if run.stop_reason.is_some() || record.is_incomplete => None,
            (Some(End::Cancelled), _) => None,
            _ if let Some(shown) = &record.shown => {
                return (ToolState::OutputAvailable, Some(CallResult::Output(shown.clone())));
            }
            (Some(End::Panicked | End::Failed { .. }), Some(panic)) => Some(panic.message.clone()),
            _ if follows_a_no => None,
            // A tool may have a conversation of its own with the model, and return later.
            (None, _) => return (ToolState::Running, None),
            (Some(_), _) => return (ToolState::Dropped, None),
        };
        match error {
            Some(message) => (ToolState::OutputError, Some(CallResult::Error(message))),
            None => (ToolState::Cancelled, None),
        }
    }
}

/// Several reads' changes as one list, sorted by path.
fn net_changes(reads: &[Arc<[Change]>]) -> Vec<Change> {
    let mut by_path = BTreeMap::<&str, Change>::new();
    for change in reads.iter().flat_map(|changes| changes.iter()) {
        (by_path.entry(&change.path))
            .and_modify(|first| first.to.clone_from(&change.to))
            .or_insert_with(|| change.clone());
    }
    by_path.into_values().filter(|change| change.from != change.to).collect()
}
