//! An ask that waits for a person, and the ways to answer it.

use std::fmt;
use std::ops::Deref;
use std::sync::Arc;

use mock::messages::brief;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::run::{Run, app_refused};
use crate::app::erased::AnyAgent;
use crate::app::{Answer, Ask, Ending, RunContext};
use crate::error::{Code, Error, Result};
use crate::event_log::{AskKey, AskStatus, Event, EventLog, PendingAction, RunKey};
use crate::runtime::state::{Locked, OfferedAnswer};

/// An answer as it is given, before the ask has said what it means.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) enum AnswerInput {
    Submit(Value),
    Approve,
    Reject,
    Cancel,
    Fail(String),
}

/// How an answer reaches the app.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Delivery {
    Once,
    /// Although the action is already answered or stopped.
    Again,
    /// Two copies at the same moment.
    Twice,
}

/// An ask that takes one answer. It derefs to what the person would be shown.
#[derive(Clone)]
pub struct Pending {
    /// The run on which it surfaced, which for a subagent's ask is the parent.
    run: Run,
    key: AskKey,
    shown: PendingAction,
    reason: Option<String>,
    delivery: Delivery,
}

impl Pending {
    pub(super) fn new(run: Run, key: AskKey, log: &EventLog) -> Self {
        Self { run, key, shown: log.pending_action(key), reason: None, delivery: Delivery::Once }
    }

    /// Submits a value, which must fit the ask's schema. Returns the run that goes on.
    #[track_caller]
    pub fn submit(&self, value: Value) -> impl Future<Output = Result<Run, Error>> {
        self.respond(AnswerInput::Submit(value))
    }

    /// Submits the ask's yes.
    #[track_caller]
    pub fn approve(&self) -> impl Future<Output = Result<Run, Error>> {
        self.respond(AnswerInput::Approve)
    }

    /// Submits the ask's no. It is a value like any other, which the app must interpret.
    #[track_caller]
    pub fn reject(&self) -> impl Future<Output = Result<Run, Error>> {
        self.respond(AnswerInput::Reject)
    }

    /// Withdraws the ask.
    #[track_caller]
    pub fn cancel(&self) -> impl Future<Output = Result<Run, Error>> {
        self.respond(AnswerInput::Cancel)
    }

    /// Fails the ask, as when the approval service is down.
    #[track_caller]
    pub fn fail(&self, message: &str) -> impl Future<Output = Result<Run, Error>> {
        self.respond(AnswerInput::Fail(message.to_owned()))
    }

    /// Gives the answer a reason.
    #[must_use]
    pub fn because(self, reason: &str) -> Self {
        Self { reason: Some(reason.to_owned()), ..self }
    }

    /// Passes the answer to the app although the action is already answered or stopped, as a second
    /// browser tab would. The app takes it in a new run.
    #[must_use]
    pub fn again(&self) -> Self {
        self.clone().sent(Delivery::Again)
    }

    /// Passes the answer to the app twice at the same moment, as a double click would.
    #[must_use]
    pub fn twice(&self) -> Self {
        self.clone().sent(Delivery::Twice)
    }

    pub(super) fn sent(self, delivery: Delivery) -> Self {
        Self { delivery, ..self }
    }

    #[track_caller]
    pub(crate) fn respond(
        &self,
        response: AnswerInput,
    ) -> impl Future<Output = Result<Run, Error>> {
        let shared = &self.run.thread.client.shared;
        shared.blamed(async move {
            let answer = self.interpret(&shared.lock().asks[self.key.0].ask, response)?;
            // An app that returns its asks takes one answer at a time, and may withdraw the rest.
            let is_ready =
                |log: &EventLog| log[self.key].inline || log[log[self.key].asked.run].working == 0;
            self.run.wait(|state| is_ready(&state.log).then_some(())).await?;
            shared.note_late_changes().await;
            let replay = self.deliver(&mut shared.lock(), answer)?;
            self.wait_until_taken().await?;
            Ok(replay.map_or_else(|| self.run.clone(), |run| self.run.thread.run_at(run)))
        })
    }

    /// Only the app can say whether it takes an answer from someone other than the thread's owner.
    async fn wait_until_taken(&self) -> Result<(), Error> {
        let shared = &self.run.thread.client.shared;
        let run = shared.lock().log[self.key].asked.run;
        let Some(before) = shared.lock().runs[run.0].offered.as_ref().map(|it| it.progress) else {
            return Ok(());
        };
        let is_decided =
            |state: &Locked<'_>| state.log[run].working == 0 || state.progress(run) != before;
        let waited = self.run.wait(|state| is_decided(state).then_some(())).await;
        let mut state = shared.lock();
        let Some(reason) = state.runs[run.0].offered.take().and_then(|it| it.refused_for) else {
            return waited;
        };
        let refusal = self.run.with_changes(&state, app_refused("answer", &reason));
        state.record(Event::TurnShown { run: self.run.key });
        Err(refusal)
    }

    fn interpret(&self, ask: &Ask, response: AnswerInput) -> Result<Answer, Error> {
        let (content, reason) = (&ask.content, self.reason.clone());
        let undeclared = |word: &str| {
            Error::invalid(format!("the ask from `{}` does not say which answer means {word}", self.tool))
                .detail("resumeSchema", content.resume_schema.clone())
                .note(format!("its choices are: {}", brief(&content.resume_schema)))
                .help("submit a value, or declare one with `Ask::yes` and `Ask::no` (`approve` and `reject` in harness.toml)")
        };
        let value = match response {
            AnswerInput::Cancel if content.can_cancel => return Ok(Answer::Cancelled { reason }),
            AnswerInput::Fail(message) if content.can_fail => {
                return Ok(Answer::Failed { message });
            }
            AnswerInput::Cancel => return Err(Error::unsupported("cancel")),
            AnswerInput::Fail(_) => return Err(Error::unsupported("fail")),
            AnswerInput::Approve => content.yes().ok_or_else(|| undeclared("yes"))?,
            AnswerInput::Reject => {
                content.noes().into_iter().next().ok_or_else(|| undeclared("no"))?
            }
            AnswerInput::Submit(value) => ask.accept(&value).map(|()| value)?,
        };
        let by = Some(self.run.thread.client.identity.clone());
        Ok(Answer::Submitted { approved: content.meaning(&value), value, reason, by })
    }

    /// Returns the new run, if the answer needed one.
    fn deliver(&self, state: &mut Locked<'_>, answer: Answer) -> Result<Option<RunKey>, Error> {
        let (ask_key, record) = (self.key, &state.log[self.key]);
        let (asked_in, is_open) = (record.asked.run, record.status == AskStatus::Open);
        if !is_open && self.delivery != Delivery::Again {
            return Err(self.closed(&state.log));
        }
        if record.inline {
            return self.deliver_in_place(state, answer).map(|()| None);
        }
        let actor = self.run.thread.client.identity.clone();
        let together = state.log.thread_of(asked_in).profile.answers_together;
        let batch = state.asks[ask_key.0].batch;
        let in_batch = |other: &AskKey| {
            let is_answered = matches!(state.log[*other].status, AskStatus::Answered(_));
            together && is_answered && state.asks[other.0].batch == batch
        };
        let mut held: Vec<_> = state.log[asked_in].asks.iter().copied().filter(in_batch).collect();
        let mut others = held.iter().filter_map(|other| state.asks[other.0].answered_by.as_ref());
        if is_open && others.any(|other| !other.is_same_person(&actor)) {
            return Err(Error::unsupported("answers from two people at once")
                .note("it takes all its answers together, and is told of one person")
                .help("give all of them as one persona"));
        }
        self.record_answer(state, &answer);
        if together && is_open && state.log.open_asks(asked_in).next().is_some() {
            return Ok(None);
        }
        if is_open && !actor.is_same_person(&state.log.thread_of(asked_in).identity) {
            held.push(ask_key);
            let progress = state.progress(asked_in);
            state.runs[asked_in.0].offered =
                Some(OfferedAnswer { asks: held, progress, refused_for: None });
        }
        let answered = |other: AskKey| match &state.log[other].status {
            _ if other == ask_key => Some(answer.clone()),
            _ if !together || state.asks[other.0].batch != batch => None,
            AskStatus::Answered(earlier) => Some(earlier.clone()),
            _ => Some(Answer::Cancelled { reason: None }),
        };
        let asks = state.log[asked_in].asks.iter();
        let answers: Vec<_> = asks
            .filter_map(|&other| Some((state.asks[other.0].ask.clone(), answered(other)?)))
            .collect();
        let replay = (!is_open).then(|| state.open_replay(asked_in, actor.clone()));
        let is_doubled = self.delivery == Delivery::Twice;
        state.drive(replay.unwrap_or(asked_in), actor, async move |agent, cx| {
            let once = || resume(&agent, cx.clone(), answers.clone(), together);
            if !is_doubled {
                return once().await;
            }
            // Both on one task, so that they overlap in the same way on every run.
            let (first, second) = tokio::join!(biased; once(), once());
            std::cmp::max_by_key(second, first, progress)
        });
        Ok(replay)
    }

    /// Hands the answer to an app that awaits it.
    fn deliver_in_place(&self, state: &mut Locked<'_>, answer: Answer) -> Result<(), Error> {
        let actor = &self.run.thread.client.identity;
        match &state.asks[self.key.0].ask.authorize {
            Some(may_answer) => may_answer(actor).map_err(|why| app_refused("answer", &why))?,
            None => {
                let owner = &state.log[self.run.thread.key].identity;
                actor.require_scope_of(owner, "an answer").map_err(|error| {
                    error.help("if the app checks who answers, call that check in `Ask::authorize`")
                })?;
            }
        }
        let waiter = state.asks[self.key.0].waiter.take_if(|_| self.delivery != Delivery::Twice);
        let waiter = waiter.ok_or_else(|| {
            Error::unsupported("a second answer")
                .note("the app awaited this ask in place, so it has no way to hear another")
        })?;
        self.record_answer(state, &answer);
        state.has_unread_work = true;
        waiter.send(answer).ok();
        Ok(())
    }

    fn record_answer(&self, state: &mut Locked<'_>, answer: &Answer) {
        let (ask_key, actor) = (self.key, &self.run.thread.client.identity);
        let sender = &state.log[state.log[ask_key].asked.run].identity;
        let by = (!actor.is_same_person(sender)).then(|| actor.clone());
        state.asks[ask_key.0].answered_by = Some(actor.clone());
        state.record(Event::Answered { ask_key, answer: answer.clone(), by });
    }

    fn closed(&self, log: &EventLog) -> Error {
        let what = if log[self.key].status == AskStatus::Withdrawn {
            "has been withdrawn"
        } else {
            "is already answered"
        };
        Error::new(Code::NothingPending, format!("{} {what}", self.action_id))
            .detail("given", &*self.action_id)
            .notes(log.turn(self.run.key, true).story())
            .help("an action takes one answer; to see what the app makes of another, use `again`")
    }
}

async fn resume(
    agent: &Arc<dyn AnyAgent>,
    cx: RunContext,
    mut answers: Vec<(Ask, Answer)>,
    together: bool,
) -> Result<Ending> {
    match answers.pop_if(|_| !together) {
        Some((ask, answer)) => agent.resume(cx, ask, answer).await,
        None => agent.resume_together(cx, answers).await,
    }
}

/// Of two copies of an answer, the one that the app acted on has come further.
fn progress(returned: &Result<Ending>) -> u8 {
    match returned {
        Err(_) => 0,
        Ok(Ending::Refused(_) | Ending::RefusedWithError(_)) => 1,
        Ok(Ending::Blocked(_)) => 3,
        Ok(_) => 2,
    }
}

impl Deref for Pending {
    type Target = PendingAction;

    fn deref(&self) -> &PendingAction {
        &self.shown
    }
}

impl fmt::Debug for Pending {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.shown.fmt(f)
    }
}
