//! Everything that can happen. An event that opens a thread, a run, a request or an action gives
//! it the next key of its kind.

use std::sync::Arc;

use mock::messages::shorten;
use mock::serving::Completion;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::facts::{
    Answer, AskContent, AskKey, CallKey, Identity, Profile, RequestKey, RunKey, ThreadKey,
};
use super::requests::RequestDelta;
use super::trouble::TroubleKind;
use crate::json::Change;

/// Something that happened in the app.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "kebab-case", rename_all_fields = "camelCase")]
#[cfg_attr(feature = "driver", expect(missing_docs))]
pub enum Event {
    /// `direct` marks the hidden thread of a `call`.
    ThreadOpened {
        id: String,
        agent: String,
        identity: Arc<Identity>,
        profile: Profile,
        parent: Option<Parent>,
        direct: bool,
    },
    /// Its first message was refused, so the thread never came to be.
    ThreadDiscarded {
        thread: ThreadKey,
    },
    /// A run is queued until it starts. It has no message if it only carries a late answer.
    RunOpened {
        id: String,
        thread: ThreadKey,
        identity: Arc<Identity>,
        message: Option<Arc<SentMessage>>,
    },
    RunStarted {
        run: RunKey,
    },
    /// The app's code was entered for this run: to run, to resume or to stop.
    AppEntered {
        run: RunKey,
    },
    AppLeft {
        run: RunKey,
    },
    Steered {
        run: RunKey,
        message: Arc<SentMessage>,
    },
    Rewound {
        thread: ThreadKey,
        message_id: String,
    },
    RewindUndone {
        thread: ThreadKey,
    },
    ModelAsked(Arc<RequestDelta>),
    ReplyHeld {
        request: RequestKey,
    },
    ModelReplied {
        request: RequestKey,
        completion: Arc<Completion>,
    },
    /// The client hung up before its reply.
    ModelAbandoned {
        request: RequestKey,
    },
    CallReported {
        call: CallKey,
        result: CallResult,
    },
    /// What the person was shown of a call's result. It counts only if there is nothing better.
    CallShown {
        call: CallKey,
        output: Value,
    },
    Asked(Arc<AskEvent>),
    Answered {
        #[serde(rename = "action")]
        ask_key: AskKey,
        answer: Answer,
        /// Who answered, unless it was whoever sent the run's message.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        by: Option<Arc<Identity>>,
    },
    /// The app would not take the answer from that person, so the ask waits again.
    AnswerRefused {
        #[serde(rename = "action")]
        ask_key: AskKey,
        reason: String,
    },
    Withdrawn {
        #[serde(rename = "action")]
        ask_key: AskKey,
    },
    StopRequested {
        run: RunKey,
        reason: Option<String>,
    },
    Troubled(Arc<TroubleEvent>),
    /// With no run, the change came from outside.
    StateChanged {
        run: Option<RunKey>,
        changes: Arc<[Change]>,
    },
    /// The state changed after one command's result, and before the next command.
    StateChangedLate {
        changes: Arc<[Change]>,
    },
    /// The app asked the proxy for a host outside loopback.
    HostRefused {
        host: String,
    },
    /// Something that the app said, and that has no place in a result.
    Logged {
        message: String,
    },
    /// The run's turn was handed out, so its next answer starts a new list of changes.
    TurnShown {
        run: RunKey,
    },
    RunEnded {
        run: RunKey,
        end: End,
    },
    /// The app was ended, to be built anew over the same data.
    Crashed,
}

impl Event {
    /// What the log says of it, if anything.
    pub(crate) fn log_line(&self) -> Option<String> {
        match self {
            Self::StateChangedLate { changes } => {
                let shown: Vec<_> = changes.iter().take(20).map(ToString::to_string).collect();
                Some(format!("late change: {}", shorten(&shown.join("; "), 4000)))
            }
            Self::HostRefused { host } => Some(format!("refused a request to {host}")),
            Self::Logged { message } => Some(message.clone()),
            _ => None,
        }
    }
}

/// The run, and its call, that a child thread works for.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Parent {
    pub(crate) run: RunKey,
    pub(crate) call: Option<CallKey>,
}

/// A person's message.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[cfg_attr(feature = "driver", expect(missing_docs))]
pub struct SentMessage {
    pub id: String,
    pub text: String,
    pub client_data: Value,
    pub attachments: Vec<FileInfo>,
}

/// An attachment, without its bytes.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct FileInfo {
    /// What the app knows it by.
    pub file_id: String,
    /// Its name.
    pub filename: String,
    /// Such as `application/pdf`.
    pub media_type: String,
    /// Its size.
    pub byte_size: usize,
}

/// An ask, and the call that it was matched to.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[cfg_attr(feature = "driver", expect(missing_docs))]
pub struct AskEvent {
    pub id: String,
    pub run: RunKey,
    pub call: Option<CallKey>,
    /// The call is one of several that would fit.
    pub guessed: bool,
    pub tool: String,
    /// The app awaits the answer, and did not return to be resumed.
    pub inline: bool,
    #[serde(rename = "question")]
    pub content: AskContent,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum CallResult {
    Output(Value),
    Error(String),
}

/// A trouble that only the harness saw, which the app may have swallowed.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct TroubleEvent {
    pub run: Option<RunKey>,
    pub kind: TroubleKind,
    pub message: String,
    pub rule: Option<String>,
    pub notes: Vec<String>,
}

/// How a run ended.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "outcome", rename_all = "camelCase")]
#[cfg_attr(feature = "driver", expect(missing_docs))]
pub enum End {
    /// With no answer, it is what the model said last.
    Completed {
        answer: Option<String>,
    },
    Cancelled,
    Failed {
        message: String,
    },
    /// The panic is its own trouble.
    Panicked,
    /// The app took nothing, so the run does not count.
    Refused {
        reason: String,
    },
}
