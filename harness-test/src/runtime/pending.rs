//! An ask that waits for a person, and the ways to answer it.

use std::fmt;
use std::ops::Deref;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::endings::OfferedAnswer;
use super::run::{Run, UNGATED_HELP, UNREACHED, UNREACHED_HELP, app_refused};
use super::shared::Locked;
use super::thread::Thread;
use crate::app::erased::AnyAgent;
use crate::app::{Answer, Ask, Ending, RunContext};
use crate::error::{Code, Error, Result};
use crate::event_log::{AskKey, AskStatus, Event, EventLog, Outcome, PendingAction, RunKey};
use mock::messages::brief;
use mock::messages::list;

/// Which ask to wait for: a tool's name, or a tool's name and a suspend name.
pub struct PendingFilter {
    pub(super) tool: String,
    suspend_name: Option<String>,
}

impl From<&str> for PendingFilter {
    fn from(tool: &str) -> Self {
        Self { tool: tool.to_owned(), suspend_name: None }
    }
}

impl From<(&str, &str)> for PendingFilter {
    fn from((tool, suspend_name): (&str, &str)) -> Self {
        Self { tool: tool.to_owned(), suspend_name: Some(suspend_name.to_owned()) }
    }
}

impl PendingFilter {
    pub(super) fn matches(&self, trace: &EventLog, action: AskKey) -> bool {
        let posed = &trace[action].posed;
        (posed.tool == self.tool || posed.call.is_some_and(|call| trace[call].tool == self.tool))
            && self.suspend_name.as_ref().is_none_or(|name| *name == posed.question.suspend_name)
    }
}

impl fmt::Display for PendingFilter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.suspend_name {
            Some(name) => write!(f, "`{name}` in `{}`", self.tool),
            None => write!(f, "`{}`", self.tool),
        }
    }
}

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
    action: PendingAction,
    reason: Option<String>,
    delivery: Delivery,
}

impl Pending {
    pub(super) fn new(run: Run, key: AskKey, trace: &EventLog) -> Self {
        Self { run, key, action: trace.pending_action(key), reason: None, delivery: Delivery::Once }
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
        Self { delivery: Delivery::Again, ..self.clone() }
    }

    /// Passes the answer to the app twice at the same moment, as a double click would.
    #[must_use]
    pub fn twice(&self) -> Self {
        Self { delivery: Delivery::Twice, ..self.clone() }
    }

    #[track_caller]
    pub(crate) fn respond(
        &self,
        response: AnswerInput,
    ) -> impl Future<Output = Result<Run, Error>> {
        let shared = &self.run.thread.client.shared;
        shared.blamed(async move {
            let answer = self.interpret(&shared.lock().actions[self.key.0].ask, response)?;
            // An app that returns its asks takes one answer at a time, and may withdraw the rest.
            let is_ready = |trace: &EventLog| {
                trace[self.key].inline || trace[trace[self.key].posed.run].working == 0
            };
            self.run.wait(|state| is_ready(&state.trace).then_some(())).await?;
            shared.note_late_changes().await;
            let replay = self.deliver(&mut shared.lock(), answer)?;
            self.wait_until_taken().await?;
            Ok(replay.map_or_else(|| self.run.clone(), |run| self.run.thread.run_at(run)))
        })
    }

    /// Only the app can say whether it takes an answer from someone other than the thread's owner.
    async fn wait_until_taken(&self) -> Result<(), Error> {
        let shared = &self.run.thread.client.shared;
        let run = shared.lock().trace[self.key].posed.run;
        let Some(before) = shared.lock().runs[run.0].offered.as_ref().map(|it| it.progress) else {
            return Ok(());
        };
        let is_decided =
            |state: &Locked<'_>| state.trace[run].working == 0 || state.progress(run) != before;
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
        let (question, reason) = (&ask.question, self.reason.clone());
        let undeclared = |word: &str| {
            Error::invalid(format!("the ask from `{}` does not say which answer means {word}", self.tool))
                .detail("resumeSchema", question.resume_schema.clone())
                .note(format!("its choices are: {}", brief(&question.resume_schema)))
                .help("submit a value, or declare one with `Ask::yes` and `Ask::no` (`approve` and `reject` in harness.toml)")
        };
        let value = match response {
            AnswerInput::Cancel if question.can_cancel => return Ok(Answer::Cancelled { reason }),
            AnswerInput::Fail(message) if question.can_fail => {
                return Ok(Answer::Failed { message });
            }
            AnswerInput::Cancel => return Err(Error::unsupported("cancel")),
            AnswerInput::Fail(_) => return Err(Error::unsupported("fail")),
            AnswerInput::Approve => question.yes().ok_or_else(|| undeclared("yes"))?,
            AnswerInput::Reject => {
                question.noes().into_iter().next().ok_or_else(|| undeclared("no"))?
            }
            AnswerInput::Submit(value) => ask.accept(&value).map(|()| value)?,
        };
        let by = Some(self.run.thread.client.identity.clone());
        Ok(Answer::Submitted { approved: question.meaning(&value), value, reason, by })
    }

    /// Returns the new run, if the answer needed one.
    fn deliver(&self, state: &mut Locked<'_>, answer: Answer) -> Result<Option<RunKey>, Error> {
        let (action, record) = (self.key, &state.trace[self.key]);
        let (asked_in, is_open) = (record.posed.run, record.standing == AskStatus::Open);
        if !is_open && self.delivery != Delivery::Again {
            return Err(self.closed(&state.trace));
        }
        if record.inline {
            return self.deliver_in_place(state, answer).map(|()| None);
        }
        let actor = self.run.thread.client.identity.clone();
        let together = state.trace.thread_of(asked_in).profile.answers_together;
        let batch = state.actions[action.0].batch;
        let in_batch = |other: &AskKey| {
            let is_answered = matches!(state.trace[*other].standing, AskStatus::Answered(_));
            together && is_answered && state.actions[other.0].batch == batch
        };
        let mut held: Vec<_> =
            state.trace[asked_in].actions.iter().copied().filter(in_batch).collect();
        let mut others =
            held.iter().filter_map(|other| state.actions[other.0].answered_by.as_ref());
        if is_open && others.any(|other| !other.is_same_person(&actor)) {
            return Err(Error::unsupported("answers from two people at once")
                .note("it takes all its answers together, and is told of one person")
                .help("give all of them as one persona"));
        }
        self.record_answer(state, &answer);
        if together && is_open && state.trace.open_actions(asked_in).next().is_some() {
            return Ok(None);
        }
        if is_open && !actor.is_same_person(&state.trace.thread_of(asked_in).identity) {
            held.push(action);
            let progress = state.progress(asked_in);
            state.runs[asked_in.0].offered =
                Some(OfferedAnswer { actions: held, progress, refused_for: None });
        }
        let answered = |other: AskKey| match &state.trace[other].standing {
            _ if other == action => Some(answer.clone()),
            _ if !together || state.actions[other.0].batch != batch => None,
            AskStatus::Answered(earlier) => Some(earlier.clone()),
            _ => Some(Answer::Cancelled { reason: None }),
        };
        let asks = state.trace[asked_in].actions.iter();
        let answers: Vec<_> = asks
            .filter_map(|&other| Some((state.actions[other.0].ask.clone(), answered(other)?)))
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
        match &state.actions[self.key.0].ask.authorize {
            Some(may_answer) => may_answer(actor).map_err(|why| app_refused("answer", &why))?,
            None => {
                let owner = &state.trace[self.run.thread.key].identity;
                actor.require_scope_of(owner, "an answer").map_err(|error| {
                    error.help("if the app checks who answers, call that check in `Ask::authorize`")
                })?;
            }
        }
        let waiter = state.actions[self.key.0].waiter.take_if(|_| self.delivery != Delivery::Twice);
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
        let (action, actor) = (self.key, &self.run.thread.client.identity);
        let sender = &state.trace[state.trace[action].posed.run].identity;
        let by = (!actor.is_same_person(sender)).then(|| actor.clone());
        state.actions[action.0].answered_by = Some(actor.clone());
        state.record(Event::Answered { action, answer: answer.clone(), by });
    }

    fn closed(&self, trace: &EventLog) -> Error {
        let what = if trace[self.key].standing == AskStatus::Withdrawn {
            "has been withdrawn"
        } else {
            "is already answered"
        };
        Error::new(Code::NothingPending, format!("{} {what}", self.action_id))
            .detail("given", &*self.action_id)
            .notes(trace.turn(self.run.key, true).story())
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
        &self.action
    }
}

impl fmt::Debug for Pending {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.action.fmt(f)
    }
}

impl Thread {
    /// The action that a `respond` means: the one named, or else the only one that it could mean.
    pub(crate) fn action(&self, id: Option<&str>, delivery: Delivery) -> Result<Pending, Error> {
        let trace = &self.lock().trace;
        let thread = &trace[self.key];
        let surfaced = |run: RunKey, action| Pending {
            delivery,
            ..Pending::new(self.run_at(run), action, trace)
        };
        let open = thread.active.iter().flat_map(|&run| {
            trace.settled_pending(run).into_iter().map(move |action| (run, action))
        });
        let open: Vec<_> = open.collect();
        let names = || {
            list(open.iter().map(|&(_, action)| {
                format!("{} ({})", trace[action].posed.id, trace[action].posed.tool)
            }))
        };
        let mut ever = (0..trace.actions.len()).rev().map(AskKey).filter_map(|action| {
            let mut runs = trace.lineage(trace[action].posed.run);
            Some((runs.find(|&run| trace[run].thread == self.key)?, action))
        });
        let found = match (id, &open[..]) {
            (Some(id), _) => (open.iter().copied())
                .find(|&(_, action)| trace[action].posed.id == id)
                .or_else(|| ever.find(|&(_, action)| id == "last" || trace[action].posed.id == id)),
            (None, _) if delivery == Delivery::Again => ever
                .find(|&(_, action)| trace[action].standing != AskStatus::Open)
                .or(open.first().copied().filter(|_| open.len() == 1)),
            (None, [] | [_]) => open.first().copied(),
            (None, _) => {
                return Err(Error::invalid(format!(
                    "several actions are pending on {}",
                    thread.id
                ))
                .detail(
                    "pending",
                    open.iter().map(|&(_, action)| &*trace[action].posed.id).collect::<Vec<_>>(),
                )
                .help(format!("choose one with `--action`: {}", names())));
            }
        };
        if let Some((run, action)) = found {
            return Ok(surfaced(run, action));
        }
        if let Some(id) = id {
            return Err(Error::new(
                Code::NothingPending,
                format!("{} has no action `{id}`", thread.id),
            )
            .detail("given", id)
            .note(format!("pending: {}", names())));
        }
        let nothing = format!("nothing is pending on {}", thread.id);
        let newest = thread.runs.iter().rfind(|&&run| trace[run].started);
        let answered = ever.find(|&(run, action)| {
            Some(&run) == newest && matches!(trace[action].standing, AskStatus::Answered(_))
        });
        let Some(turn) = newest.map(|&run| trace.turn(run, true)) else {
            return Err(Error::new(Code::NothingPending, nothing));
        };
        let last_asked = turn.tool_calls.last().is_some_and(|call| !call.asks.is_empty());
        let (message, help) = match (turn.outcome, turn.tool_calls.last()) {
            (outcome, _)
                if let Some((_, action)) = answered
                    && (outcome == Outcome::Running || !last_asked) =>
            {
                (
                    format!(
                        "{} is already answered, and nothing else is pending",
                        trace[action].posed.id
                    ),
                    "to answer it once more, add `--again`; for an ask that is yet to come, use `run --wait` first",
                )
            }
            (Outcome::Running, _) => {
                ("the run has not asked yet".to_owned(), "wait for it first, with `run --wait`")
            }
            (_, Some(call)) if call.asks.is_empty() => {
                (format!("the run ended without asking for `{}`", call.tool), UNGATED_HELP)
            }
            (_, Some(_)) => (
                "no ask is left to answer".to_owned(),
                "to see what the app makes of a late answer, add `--again`",
            ),
            (_, None) if trace.scripted_requests().next().is_none() => {
                (format!("the run ended without asking: {UNREACHED}"), UNREACHED_HELP)
            }
            (_, None) => (
                "the run ended without asking".to_owned(),
                "script a reply that calls a gated tool",
            ),
        };
        Err(Error::new(Code::NothingPending, message).label(nothing).notes(turn.story()).help(help))
    }
}
