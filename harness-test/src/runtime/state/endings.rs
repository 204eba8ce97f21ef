//! What it means for a run when the app returns.

use std::sync::Arc;

use tokio::sync::oneshot;

use super::live::{LiveAsk, RefusalKind, Return};
use super::shared::Locked;
use crate::app::{Answer, Ask, Ending};
use crate::error::{Code, Error, Result, with_causes};
use crate::event_log::{AskEvent, AskKey, End, Event, Outcome, Purpose, RunKey, ThreadKey};

impl From<Result<Result<Ending>, String>> for Return {
    fn from(caught: Result<Result<Ending>, String>) -> Self {
        match caught {
            Ok(Ok(ending)) => Self::Ending(ending),
            Ok(Err(error)) => match error.downcast_ref::<Error>() {
                Some(refusal) if refusal.code() == Code::Unsupported => {
                    Self::Unsupported(refusal.to_string())
                }
                _ => Self::Error(with_causes(&*error)),
            },
            Err(panic) => Self::Panic(panic),
        }
    }
}

impl Locked<'_> {
    pub(crate) fn leave(&mut self, run: RunKey, returned: Option<Return>) {
        self.record(Event::AppLeft { run });
        let live = &mut self.runs[run.0];
        live.returned = returned.or(live.returned.take());
        if self.log[run].working > 0 {
            return;
        }
        self.runs[run.0].tasks.clear();
        let is_stopped = self.log[run].stop_reason.is_some();
        match self.runs[run.0].returned.take() {
            Some(Return::Panic(message)) => {
                self.raise_panic_once(Some(run), &message);
                self.end_run(run, End::Panicked);
            }
            _ if is_stopped => self.end_run(run, End::Cancelled),
            Some(Return::Ending(ending)) => self.apply(run, ending),
            Some(Return::Unsupported(reason)) if self.is_untouched(run) => {
                self.refuse(run, RefusalKind::Unsupported, reason);
            }
            Some(Return::Unsupported(message) | Return::Error(message)) => {
                self.end_run(run, End::Failed { message })
            }
            None => {}
        }
        self.raise_needed_hosts(run);
        // Nobody waits for the subagents of a run that has broken off.
        if self.log.outcome(run) == Outcome::Failed {
            self.stop_children(run, None);
        }
        self.note_all_read();
    }

    /// Whether the run could still be taken back as if it had never been.
    pub(crate) fn is_untouched(&self, run: RunKey) -> bool {
        self.progress(run) == (0, 0)
    }

    /// How many requests and asks the run has made.
    pub(crate) fn progress(&self, run: RunKey) -> (usize, usize) {
        (self.log[run].requests.len(), self.log[run].asks.len())
    }

    fn refuse(&mut self, run: RunKey, kind: RefusalKind, reason: String) {
        let progress = self.progress(run);
        self.runs[run.0].refusal = Some(kind);
        match self.runs[run.0].offered.as_mut().filter(|it| it.progress == progress) {
            Some(offered) => {
                offered.refused_for = Some(reason.clone());
                for ask_key in offered.asks.clone() {
                    self.record(Event::AnswerRefused { ask_key, reason: reason.clone() });
                }
            }
            None if progress == (0, 0) => self.end_run(run, End::Refused { reason }),
            None => {
                let message = format!("the app refused to go on: {reason}");
                self.end_run(run, End::Failed { message });
            }
        }
    }

    fn apply(&mut self, run: RunKey, ending: Ending) {
        let (asks, end) = match ending {
            Ending::Done => (Vec::new(), End::Completed { answer: None }),
            Ending::Answered(answer) => (Vec::new(), End::Completed { answer: Some(answer) }),
            Ending::Cancelled => (Vec::new(), End::Cancelled),
            Ending::Blocked(asks) => (asks, End::Completed { answer: None }),
            Ending::Refused(reason) => return self.refuse(run, RefusalKind::Plain, reason),
            Ending::RefusedWithError(error) => {
                return self.refuse(run, RefusalKind::WithError, error);
            }
        };
        let others = self.reconcile(run, asks);
        for other in others {
            if self.log[other].working == 0 && self.log.open_asks(other).next().is_none() {
                self.end_run(other, End::Cancelled);
            }
        }
        if self.log.open_asks(run).all(|ask_key| self.log[ask_key].inline) {
            self.end_run(run, end);
        }
    }

    /// The thread's open asks that nothing awaits in place.
    pub(crate) fn returned_asks(&self, thread: ThreadKey) -> impl Iterator<Item = AskKey> {
        let open = self.log[thread].active.iter().flat_map(|&run| self.log.open_asks(run));
        open.filter(|&ask_key| !self.log[ask_key].inline)
    }

    /// Makes the thread's returned asks those in `asks`. Returns the thread's other active runs.
    fn reconcile(&mut self, run: RunKey, mut asks: Vec<Ask>) -> Vec<RunKey> {
        let mut active = self.log.thread_of(run).active.clone();
        for ask_key in self.returned_asks(self.log[run].thread).collect::<Vec<_>>() {
            match asks.iter().position(|ask| ask.is_same_as(&self.asks[ask_key.0].ask)) {
                Some(listed) => drop(asks.remove(listed)),
                None => self.record(Event::Withdrawn { ask_key }),
            }
        }
        let batch = AskKey(self.asks.len());
        for ask in asks {
            let ask_key = self.record_ask(run, ask, None);
            self.asks[ask_key.0].batch = batch;
        }
        active.retain(|&other| other != run);
        active
    }

    /// Records an ask. It is inline if the app has a `waiter` for its answer.
    pub(crate) fn record_ask(
        &mut self,
        run: RunKey,
        ask: Ask,
        waiter: Option<oneshot::Sender<Answer>>,
    ) -> AskKey {
        let found =
            self.log.find_call(Some(run), &ask.call, Purpose::Ask(&ask.content.suspend_name));
        let called = found.as_ref().map(|found| &self.log[found.call]);
        // The model's name for the tool, unless only the app's word connects the two.
        let by_id = called.filter(|call| ask.call.id.as_ref() == Some(&call.id));
        let tool = by_id
            .map(|call| &call.tool)
            .or(ask.call.tool.as_ref())
            .or(called.map(|call| &call.tool));
        let tool = tool.cloned().unwrap_or_default();
        let id = match self.log.thread_of(run).direct {
            true => format!("{}_act_{}", self.log[run].id, self.log[run].asks.len() + 1),
            false => self.ids.asks.take(),
        };
        self.record(Event::Asked(Arc::new(AskEvent {
            id,
            run,
            call: found.as_ref().map(|found| found.call),
            guessed: found.is_some_and(|found| found.guessed),
            tool,
            inline: waiter.is_some(),
            content: ask.content.clone(),
        })));
        let ask_key = AskKey(self.asks.len());
        self.asks.push(LiveAsk { ask, waiter, batch: ask_key, answered_by: None });
        ask_key
    }

    pub(crate) fn end_run(&mut self, run: RunKey, end: End) {
        if let End::Refused { .. } = end {
            let state = &mut **self;
            state.ids.runs.give_back(&state.log[run].id);
            let (live, thread) = (&state.runs[run.0], state.log[run].thread);
            // A regenerated message has the id of one that may still be in the thread.
            let is_in_use = (state.log.messages(thread))
                .any(|(other, sent)| other != run && sent.id == live.message.id);
            if !live.is_replay && !is_in_use {
                state.ids.messages.give_back(&live.message.id);
            }
        } else {
            self.shared.model.end(run.0);
        }
        self.record(Event::RunEnded { run, end });
        self.start_queued(self.log[run].thread);
    }
}
