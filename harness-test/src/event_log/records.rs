//! What the fold knows of each thread, run, call and action.

use std::collections::VecDeque;
use std::ops::{Index, IndexMut};
use std::sync::Arc;

use mock::Message;
use mock::serving::Completion;
use serde_json::Value;

use super::event::{AskEvent, CallResult, End, Parent, SentMessage};
use super::facts::{Answer, AskKey, CallKey, Identity, Profile, RequestKey, RunKey, ThreadKey};
use super::fold::EventLog;
use super::requests::RequestRecord;
use super::trouble::Trouble;
use crate::json::Change;

pub(crate) struct ThreadRecord {
    pub(crate) id: String,
    pub(crate) agent: String,
    pub(crate) identity: Arc<Identity>,
    pub(crate) profile: Profile,
    pub(crate) parent: Option<Parent>,
    pub(crate) direct: bool,
    pub(crate) discarded: bool,
    pub(crate) runs: Vec<RunKey>,
    /// Started and not ended. There are two when a message reaches a blocked thread.
    pub(crate) active: Vec<RunKey>,
    pub(crate) queue: VecDeque<RunKey>,
    pub(crate) lines: Vec<TranscriptLine>,
    /// The lines that the last rewind discarded.
    pub(crate) rewound: Vec<TranscriptLine>,
    pub(crate) last_request: Option<RequestKey>,
    /// The messages of the last request, which the next is stored as a change to.
    pub(crate) history: Vec<Arc<Message>>,
    /// The calls of the last reply that had any.
    pub(crate) last_calls: Vec<CallKey>,
}

/// A line of a transcript.
pub(crate) enum TranscriptLine {
    Message(RunKey, Arc<SentMessage>),
    /// A reply, and the key of its first call.
    Reply(RunKey, Arc<Completion>, CallKey),
    /// What the app showed the person, where that is not what the model said.
    Shown(RunKey, String),
}

pub(crate) struct RunRecord {
    pub(crate) id: String,
    pub(crate) thread: ThreadKey,
    pub(crate) identity: Arc<Identity>,
    pub(crate) message: Option<Arc<SentMessage>>,
    pub(crate) started: bool,
    /// How many calls into the app are under way.
    pub(crate) working: usize,
    pub(crate) stop_reason: Option<Option<String>>,
    pub(crate) end: Option<End>,
    pub(crate) requests: Vec<RequestKey>,
    pub(crate) last_reply: Option<Arc<Completion>>,
    pub(crate) calls: Vec<CallKey>,
    /// Where the last reply's calls start in `calls`.
    pub(crate) current_calls: usize,
    pub(crate) asks: Vec<AskKey>,
    pub(crate) children: Vec<RunKey>,
    pub(crate) troubles: Vec<Trouble>,
    pub(crate) changes: Vec<Arc<[Change]>>,
    pub(crate) shown: bool,
    /// The hosts that the app could not reach while it worked on this run.
    pub(crate) refused_hosts: Vec<String>,
}

pub(crate) struct CallRecord {
    pub(crate) id: String,
    pub(crate) run: RunKey,
    pub(crate) tool: String,
    pub(crate) arguments: String,
    pub(crate) asks: Vec<AskKey>,
    /// How the agent says that it ended.
    pub(crate) reported: Option<CallResult>,
    /// What the model was first told of it.
    pub(crate) told: Option<ToldResult>,
    /// What the person was shown of its result.
    pub(crate) shown: Option<Value>,
    /// The hosts that the app could not reach while it was open.
    pub(crate) refused_hosts: Vec<String>,
    /// Its reply was truncated or broke off, so the app may pass over it.
    pub(crate) is_incomplete: bool,
    /// The model has replied again, so no result is on its way.
    pub(crate) passed_over: bool,
    /// Its run was stopped later, so an error of its is not the stop's doing.
    pub(crate) ended_before_stop: bool,
}

pub(crate) struct ToldResult {
    pub(crate) output: String,
    pub(crate) is_error: bool,
    /// Its run had ended, so this may be no more than a filler that mends the history.
    pub(crate) late: bool,
}

pub(crate) struct AskRecord {
    pub(crate) asked: Arc<AskEvent>,
    /// A durable app's inline ask is resumed once a restart has ended the wait.
    pub(crate) inline: bool,
    pub(crate) status: AskStatus,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum AskStatus {
    Open,
    Answered(Answer),
    /// By the app, a stop, a restart, or the end of its run.
    Withdrawn,
}

impl ThreadRecord {
    /// Takes `run` out of the queue, which is in the order of its keys.
    pub(super) fn dequeue(&mut self, run: RunKey) {
        if let Ok(at) = self.queue.binary_search(&run) {
            self.queue.remove(at);
        }
    }
}

impl CallRecord {
    pub(crate) fn has_ended(&self) -> bool {
        self.has_result() || self.passed_over
    }

    pub(crate) fn has_result(&self) -> bool {
        self.reported.is_some() || self.told.is_some()
    }
}

impl RunRecord {
    pub(crate) fn current_calls(&self) -> &[CallKey] {
        &self.calls[self.current_calls..]
    }
}

macro_rules! index_by {
    ($($key:ty => $table:ident: $record:ty,)*) => {$(
        impl Index<$key> for EventLog {
            type Output = $record;

            fn index(&self, key: $key) -> &$record {
                &self.$table[key.0]
            }
        }

        impl IndexMut<$key> for EventLog {
            fn index_mut(&mut self, key: $key) -> &mut $record {
                &mut self.$table[key.0]
            }
        }
    )*};
}

index_by! {
    ThreadKey => threads: ThreadRecord,
    RunKey => runs: RunRecord,
    CallKey => calls: CallRecord,
    AskKey => asks: AskRecord,
    RequestKey => requests: RequestRecord,
}
