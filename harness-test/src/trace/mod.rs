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
pub use event::FileInfo;
pub(crate) use event::{CallResult, End, Event, Parent, Posed, Raised, Sent};
pub(crate) use facts::{ActionKey, CallKey, Question, RequestKey, RunKey, ThreadKey};
pub use facts::{Answer, CallRef, Identity, Profile};
pub(crate) use fold::Trace;
pub(crate) use records::{CallRecord, Standing, ThreadRecord};
pub(crate) use transcript::EntryKind;
pub use transcript::{Entry, Item, Queued, ThreadStatus, ThreadSummary, Transcript};
pub use trouble::{ToolError, ToolFailure, Trouble, TroubleKind, Troubles};
pub use turn::{Asking, Outcome, PendingAction, ToolCall, ToolState, Turn};
