//! The append-only log of what happened, and pure folds over it.

mod attribution;
mod event;
mod facts;
mod fold;
mod records;
mod requests;
mod story;
mod transcript;
mod trouble;
mod turn;

pub(crate) use attribution::Purpose;
pub use event::{AskEvent, End, Event, FileInfo, SentMessage};
pub(crate) use event::{CallResult, Parent, TroubleEvent};
pub use facts::{Answer, CallKey, CallRef, Identity, Profile, RunKey};
pub(crate) use facts::{AskContent, AskKey, RequestKey, ThreadKey};
pub(crate) use fold::EventLog;
pub(crate) use records::{AskStatus, CallRecord, ThreadRecord};
pub use requests::RequestDelta;
pub(crate) use transcript::EntryKind;
pub use transcript::{Entry, Item, Queued, ThreadStatus, ThreadSummary, Transcript};
pub use trouble::{ToolError, ToolFailure, Trouble, TroubleKind, Troubles};
pub use turn::{Asking, Outcome, PendingAction, ToolCall, ToolState, Turn};
