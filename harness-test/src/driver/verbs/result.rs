//! What a command gives back, and the JSON that is printed for it.

use mock::Message;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::error::Error;
use crate::event_log::{Outcome, Transcript, Trouble, Turn};
use crate::json::{Change, to_value};
use crate::runtime::unused_resume;

/// The result of a command. Its serde form is for sockets: users see [`to_json`](Self::to_json).
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum CommandResult {
    /// Of `send`, `respond`, `call`, `regenerate` and `run`.
    Turn(Box<TurnResult>),
    /// Of `thread`.
    Thread(Box<ThreadResult>),
    /// Of `invoke`.
    Invoke(Box<InvokeResult>),
    /// The app's state read.
    State(Value),
    /// A listing or an acknowledgement, which is only ever printed, masked or given to `expect`.
    Printed(Value),
}

/// A turn, as far as its command waited for it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct TurnResult {
    /// Its unmeasured fields are empty.
    pub turn: Turn,
    /// The fields that are left out, since what they held was a matter of chance.
    not_measured: Vec<TurnField>,
    /// The `--resume` values of a `call` that no ask took.
    pub unused_resumes: Vec<Value>,
}

/// A field of a turn that takes a wait to measure.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[expect(missing_docs)]
pub enum TurnField {
    Answer,
    ToolCalls,
    Pending,
    Troubles,
    StateChanges,
}

/// The part of a transcript that was asked for.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ThreadResult {
    /// With only the wanted entries.
    pub transcript: Transcript,
    pub(super) agent: String,
    pub(super) total_entries: usize,
    pub(super) raw: Option<Vec<std::sync::Arc<Message>>>,
}

/// What one of an agent's commands returned and changed.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct InvokeResult {
    /// The agent's name.
    pub agent: String,
    /// The thread that it ran on.
    pub thread_id: String,
    pub(super) command: String,
    pub(super) result: Value,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) active_run_id: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) state_changes: Option<Vec<Change>>,
}

/// The field of a printed turn that lists those which it leaves out.
pub(crate) const NOT_MEASURED: &str = "notMeasured";

/// The JSON of a command that was not refused.
pub fn printed(result: &Result<CommandResult, Error>) -> Result<Value, Error> {
    result.as_ref().map(CommandResult::to_json).map_err(Clone::clone)
}

impl CommandResult {
    /// As a command prints it, a trace stores it, and `expect` sees it.
    pub fn to_json(&self) -> Value {
        match self {
            Self::Turn(turn) => turn.to_json(),
            Self::Thread(thread) => thread.to_json(),
            Self::Invoke(invoked) => to_value(invoked),
            Self::State(json) | Self::Printed(json) => json.clone(),
        }
    }

    /// The turn, if it is one.
    pub fn as_turn(&self) -> Option<&TurnResult> {
        if let Self::Turn(turn) = self { Some(turn) } else { None }
    }

    /// Where the run stands, if it is a turn.
    pub fn outcome(&self) -> Option<Outcome> {
        self.as_turn().map(|it| it.turn.outcome)
    }

    /// The troubles of a turn or a thread.
    pub fn troubles(&self) -> &[Trouble] {
        match self {
            Self::Turn(it) => it.turn.troubles(),
            Self::Thread(it) => &it.transcript.summary.troubles,
            _ => &[],
        }
    }

    /// The exit status of its command.
    pub fn exit_status(&self) -> u8 {
        match self.outcome() {
            Some(Outcome::Failed) => 1,
            Some(Outcome::Blocked) => 3,
            _ => 0,
        }
    }
}

impl From<TurnResult> for CommandResult {
    fn from(turn: TurnResult) -> Self {
        Self::Turn(Box::new(turn))
    }
}

impl TurnField {
    pub(super) const ALL: [Self; 5] =
        [Self::Answer, Self::ToolCalls, Self::Pending, Self::Troubles, Self::StateChanges];

    fn key(self) -> String {
        to_value(&self).as_str().map_or_default(str::to_owned)
    }
}

impl TurnResult {
    pub(super) fn new(mut turn: Turn, not_measured: &[TurnField]) -> Self {
        for field in not_measured {
            match field {
                TurnField::Answer => turn.answer = None,
                TurnField::ToolCalls => turn.tool_calls.clear(),
                TurnField::Pending => turn.pending.clear(),
                TurnField::Troubles => turn.troubles.0.clear(),
                TurnField::StateChanges => turn.state_changes = None,
            }
        }
        Self { turn, not_measured: not_measured.into(), unused_resumes: Vec::new() }
    }

    /// Reads the turn that a trace has stored. What the JSON leaves out counts as not measured.
    pub fn from_json(json: &Value) -> serde_json::Result<Self> {
        let absent = TurnField::ALL.into_iter().filter(|field| json.get(field.key()).is_none());
        Ok(Self::new(Turn::deserialize(json)?, &Vec::from_iter(absent)))
    }

    /// Whether the command waited long enough for `field` to mean something.
    pub fn measured(&self, field: TurnField) -> bool {
        !self.not_measured.contains(&field)
    }

    /// Whether its run was left running or queued.
    pub fn is_under_way(&self) -> bool {
        matches!(self.turn.outcome, Outcome::Running | Outcome::Queued)
    }

    /// The failure for a `call` that has a resume value left over.
    pub(crate) fn leftover_resume(&self) -> Option<Error> {
        self.unused_resumes.first().map(|value| unused_resume(&self.turn, value))
    }

    fn to_json(&self) -> Value {
        let mut json = to_value(&self.turn);
        if let Value::Object(fields) = &mut json
            && !self.not_measured.is_empty()
        {
            fields.retain(|key, _| self.not_measured.iter().all(|field| field.key() != *key));
            fields.insert(NOT_MEASURED.into(), to_value(&self.not_measured));
        }
        if !self.unused_resumes.is_empty() {
            json["unusedResumes"] = self.unused_resumes.clone().into();
        }
        json
    }
}

impl ThreadResult {
    fn to_json(&self) -> Value {
        let mut json = to_value(&self.transcript);
        json["agent"] = self.agent.as_str().into();
        json["totalEntries"] = self.total_entries.into();
        json["truncated"] = (self.transcript.entries.len() < self.total_entries).into();
        if let Some(raw) = &self.raw {
            json["raw"] = to_value(raw);
        }
        json
    }
}
