//! A thread as a person would see it.

use mock::serving::Fault;
use mock::{Part, Role};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::event::{FileInfo, SentMessage};
use super::facts::{CallKey, RunKey, ThreadKey};
use super::fold::EventLog;
use super::records::TranscriptLine;
use super::trouble::Troubles;
use super::turn::{Outcome, PendingAction, ToolCall};

/// Whether a thread can take a message.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "driver", derive(clap::ValueEnum))]
#[serde(rename_all = "lowercase")]
pub enum ThreadStatus {
    /// No run is active.
    Idle,
    /// The app is at work.
    Running,
    /// It waits for a person.
    #[cfg_attr(feature = "driver", value(alias = "waiting"))]
    Blocked,
}

/// A thread's row in a listing.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct ThreadSummary {
    /// Such as `t1`.
    pub thread_id: String,
    /// Whether it can take a message.
    pub status: ThreadStatus,
    /// The run that is running or blocked.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub active_run_id: Option<String>,
    /// For a subagent's hidden thread, the thread that it works for.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub parent_thread_id: Option<String>,
    /// The run of that thread that delegated.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub parent_run_id: Option<String>,
    /// What waits for a person.
    pub pending: Vec<PendingAction>,
    /// The messages that wait for the active run to end.
    pub queue: Vec<Queued>,
    /// The troubles of every run, those that were regenerated included.
    pub troubles: Troubles,
}

/// A whole thread.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Transcript {
    /// Where it stands.
    #[serde(flatten)]
    pub summary: ThreadSummary,
    /// What was said and done, oldest first.
    #[serde(rename = "transcript")]
    pub entries: Vec<Entry>,
}

/// A message that has not run yet.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Queued {
    /// Such as `q_r2`.
    pub queue_item_id: String,
    /// The run that it will be.
    pub run_id: String,
    /// As the transcript will show it.
    pub messages: Vec<Entry>,
}

/// An entry of a transcript.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Entry {
    /// The run that it is part of.
    pub run_id: String,
    /// The person's message that it is, or that it follows.
    pub message_id: String,
    /// What it is.
    #[serde(flatten)]
    pub item: Item,
}

/// The content of an [`Entry`].
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "lowercase", rename_all_fields = "camelCase")]
#[non_exhaustive]
pub enum Item {
    /// Something said.
    Text {
        /// By whom.
        role: Role,
        /// The words.
        text: String,
        /// What the person's client sent with it.
        #[serde(default, skip_serializing_if = "Value::is_null")]
        client_data: Value,
    },
    /// The model's reasoning.
    Reasoning {
        /// The words.
        text: String,
    },
    /// A tool call.
    Tool(ToolCall),
    /// A person's file.
    Attachment(FileInfo),
}

/// The kinds of [`Item`], to filter by.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "driver", derive(clap::ValueEnum))]
pub(crate) enum EntryKind {
    Text,
    Reasoning,
    Tool,
    Attachment,
}

impl Item {
    pub(crate) fn kind(&self) -> EntryKind {
        match self {
            Self::Text { .. } => EntryKind::Text,
            Self::Reasoning { .. } => EntryKind::Reasoning,
            Self::Tool(_) => EntryKind::Tool,
            Self::Attachment(_) => EntryKind::Attachment,
        }
    }

    fn said(text: &str) -> Self {
        Self::Text { role: Role::Assistant, text: text.to_owned(), client_data: Value::Null }
    }
}

fn items_of(sent: &SentMessage) -> Vec<Item> {
    let text = Item::Text {
        role: Role::User,
        text: sent.text.clone(),
        client_data: sent.client_data.clone(),
    };
    [text].into_iter().chain(sent.attachments.iter().cloned().map(Item::Attachment)).collect()
}

impl EventLog {
    pub(crate) fn status(&self, thread: ThreadKey) -> ThreadStatus {
        match &self[thread].active[..] {
            [] => ThreadStatus::Idle,
            runs if runs.iter().all(|&run| self.outcome(run) == Outcome::Blocked) => {
                ThreadStatus::Blocked
            }
            _ => ThreadStatus::Running,
        }
    }

    pub(crate) fn summary(&self, thread: ThreadKey) -> ThreadSummary {
        let record = &self[thread];
        let parent = record.parent.map(|parent| parent.run);
        let queued = |&run: &RunKey| Queued {
            queue_item_id: format!("q_{}", self[run].id),
            run_id: self[run].id.clone(),
            messages: (self[run].message.iter())
                .flat_map(|sent| self.entries(run, &sent.id, items_of(sent)))
                .collect(),
        };
        ThreadSummary {
            thread_id: record.id.clone(),
            status: self.status(thread),
            active_run_id: record.active.last().map(|&run| self[run].id.clone()),
            parent_thread_id: parent.map(|run| self.thread_of(run).id.clone()),
            parent_run_id: parent.map(|run| self[run].id.clone()),
            pending: (record.active.iter().flat_map(|&run| self.pending(run)))
                .map(|ask_key| self.pending_action(ask_key))
                .collect(),
            queue: record.queue.iter().map(queued).collect(),
            troubles: self.troubles(record.runs.iter().copied()),
        }
    }

    pub(crate) fn transcript(&self, thread: ThreadKey) -> Transcript {
        let mut entries = Vec::new();
        let mut message_id = "";
        for line in &self[thread].lines {
            let (run, items) = match line {
                TranscriptLine::Message(run, sent) => {
                    message_id = &sent.id;
                    (run, items_of(sent))
                }
                TranscriptLine::Reply(_, reply, _)
                    if matches!(reply.fault, Some(Fault::Status { .. })) =>
                {
                    continue;
                }
                TranscriptLine::Reply(run, reply, first_call) => {
                    (run, self.items_of_reply(&reply.parts, *first_call))
                }
                TranscriptLine::Shown(run, text) => (run, vec![Item::said(text)]),
            };
            entries.extend(self.entries(*run, message_id, items));
        }
        Transcript { summary: self.summary(thread), entries }
    }

    fn items_of_reply(&self, parts: &[Part], first_call: CallKey) -> Vec<Item> {
        let mut calls = (first_call.0..).map(CallKey);
        let item = |part: &Part| match part {
            Part::Reasoning { text } => Some(Item::Reasoning { text: text.clone() }),
            Part::Call { .. } => calls.next().map(|call| Item::Tool(self.tool_call(call))),
            part => Some(Item::said(part.words())),
        };
        parts.iter().filter_map(item).collect()
    }

    fn entries(
        &self,
        run: RunKey,
        message_id: &str,
        items: Vec<Item>,
    ) -> impl Iterator<Item = Entry> {
        items.into_iter().map(move |item| Entry {
            run_id: self[run].id.clone(),
            message_id: message_id.to_owned(),
            item,
        })
    }

    /// The person's messages that are in the transcript, each with its run.
    pub(crate) fn messages(
        &self,
        thread: ThreadKey,
    ) -> impl DoubleEndedIterator<Item = (RunKey, &SentMessage)> {
        self[thread].lines.iter().filter_map(|line| match line {
            TranscriptLine::Message(run, sent) => Some((*run, &**sent)),
            _ => None,
        })
    }
}
