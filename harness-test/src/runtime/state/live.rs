//! The parts of a run and an ask that the event log cannot hold, such as tasks and channels.

use std::sync::Arc;

use tokio::sync::{oneshot, watch};
use tokio::task::JoinHandle;

use super::direct_call::DirectCall;
use crate::app::{Answer, Ask, Ending, UserMessage};
use crate::event_log::{AskKey, Identity};

pub(crate) struct LiveRun {
    pub(crate) message: Arc<UserMessage>,
    pub(crate) stop: watch::Sender<bool>,
    pub(crate) tasks: Vec<JoinHandle<()>>,
    /// How the app returned. It takes effect when no call into the app is left.
    pub(crate) returned: Option<Return>,
    pub(crate) direct: Option<DirectCall>,
    /// It carries an answer that the app has had, or that came after a stop.
    pub(crate) is_replay: bool,
    /// How the app refused it, if it did.
    pub(crate) refusal: Option<RefusalKind>,
    /// An answer from someone other than the thread's owner, until the app has taken or refused it.
    pub(crate) offered: Option<OfferedAnswer>,
    pub(crate) had_to_queue: bool,
    /// The app's code for it has run as far as its first await.
    pub(crate) was_polled: bool,
    /// Its last reply is delayed, or a wait for it has run out since.
    pub(crate) is_slow: bool,
}

pub(crate) struct LiveAsk {
    pub(crate) ask: Ask,
    /// The app's side of an inline ask, while it waits.
    pub(crate) waiter: Option<oneshot::Sender<Answer>>,
    /// The first of the asks that the app returned along with this one.
    pub(crate) batch: AskKey,
    pub(crate) answered_by: Option<Arc<Identity>>,
}

/// How a call into the app came back.
pub(crate) enum Return {
    Ending(Ending),
    /// The agent lacks the ability that was used.
    Unsupported(String),
    Error(String),
    Panic(String),
}

/// How the app refused a message or an answer.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum RefusalKind {
    Plain,
    /// With an error, which may as well be a fault.
    WithError,
    /// The agent lacks the ability that was used.
    Unsupported,
}

/// An answer that the app may yet refuse, and how far its run had come before it.
pub(crate) struct OfferedAnswer {
    pub(crate) asks: Vec<AskKey>,
    pub(crate) progress: (usize, usize),
    pub(crate) refused_for: Option<String>,
}
