//! One message being worked on, and the waits for it. Each ends with the run or at its deadline.

use mock::messages::list;

use super::thread::Thread;
use crate::error::{Code, Error};
use crate::event_log::{End, Event, EventLog, Outcome, RunKey, ThreadStatus, Turn};
use crate::json::{Change, to_value};
use crate::runtime::hints::UNREACHED_HELP;
use crate::runtime::state::{Locked, RefusalKind, StopVerdict};

/// An agent's work on one message.
#[derive(Clone)]
pub struct Run {
    pub(super) thread: Thread,
    pub(super) key: RunKey,
}

impl Thread {
    /// One of its runs. `last` is the newest.
    #[track_caller]
    pub fn run(&self, id: &str) -> Result<Run, Error> {
        let found = {
            let log = &self.lock().log;
            let (thread, runs) = (&log[self.key].id, log[self.key].runs.iter().rev());
            runs.clone().find(|&&run| id == "last" || log[run].id == id).copied().ok_or_else(|| {
                Error::invalid(format!("{thread} has no run `{id}`")).detail("given", id).note(
                    format!("its newest runs: {}", list(runs.take(8).map(|&run| &log[run].id))),
                )
            })
        };
        self.client.shared.blame(found.map(|run| self.run_at(run)))
    }

    pub(super) fn run_at(&self, key: RunKey) -> Run {
        Run { thread: self.clone(), key }
    }
}

impl Run {
    /// Such as `r1`.
    pub fn id(&self) -> String {
        self.thread.lock().log[self.key].id.clone()
    }

    /// The run as it stands, with no wait.
    pub fn turn(&self) -> Turn {
        let state = self.thread.lock();
        state.log.turn(self.key, state.has_state_read())
    }

    /// Waits until the run has ended. It is an error if the run blocks instead.
    #[track_caller]
    pub fn wait_until_idle(&self) -> impl Future<Output = Result<Turn, Error>> {
        self.thread.client.shared.blamed(async {
            let turn = self.settle().await?;
            let Some(pending) = turn.pending.first() else { return Ok(turn) };
            Err(Error::new(
                Code::ThreadBusy,
                format!("the run cannot end while `{}` waits for a person", pending.tool),
            )
            .label(format!("{} is blocked on {}", turn.run_id, pending.action_id))
            .notes(turn.story())
            .help(format!("answer it first: `run.wait_for_pending({:?})`", pending.tool)))
        })
    }

    /// Waits until the run has ended or is blocked.
    #[track_caller]
    pub fn wait_until_settled(&self) -> impl Future<Output = Result<Turn, Error>> {
        self.thread.client.shared.blamed(self.settle())
    }

    /// Waits until the run's first request has taken a reply, or it has settled without one.
    #[track_caller]
    pub fn wait_until_started(&self) -> impl Future<Output = Result<(), Error>> {
        let started = |state: &Locked<'_>| {
            !state.log[self.key].requests.is_empty() || state.log.is_settled(self.key)
        };
        self.thread.client.shared.blamed(self.wait(move |state| started(state).then_some(())))
    }

    /// Presses the app's stop button, or recalls a queued run, and waits for the run to end.
    #[track_caller]
    pub fn stop(&self, reason: Option<&str>) -> impl Future<Output = Result<Turn, Error>> {
        self.thread.client.shared.blamed(async move {
            self.thread.client.shared.note_late_changes().await;
            self.wait_until_received().await?;
            if let Some(verdict) = self.ask_to_stop(reason.map(str::to_owned))? {
                let verdict =
                    self.thread.client.shared.within(self.thread.timeout(), verdict).await;
                if let Ok(Err(refusal)) = verdict.ok_or_else(|| self.timed_out())? {
                    return Err(self.stop_refused(refusal).await);
                }
            }
            self.wait(|state| state.log[self.key].end.as_ref().map(drop)).await?;
            self.settle().await
        })
    }

    /// While the run is at work, what changes is its own, and stays for its next turn.
    async fn stop_refused(&self, refusal: Error) -> Error {
        self.thread.client.shared.note_changes(Some(self.key)).await;
        let mut state = self.thread.lock();
        let refusal = self.with_changes(&state, refusal);
        if state.log.outcome(self.key) == Outcome::Blocked {
            state.record(Event::TurnShown { run: self.key });
        }
        refusal
    }

    /// Tasks start in any order, and an app cannot stop or steer a run that it has not yet seen.
    pub(super) async fn wait_until_received(&self) -> Result<(), Error> {
        let is_on_its_way = |state: &Locked<'_>| {
            state.log.outcome(self.key) == Outcome::Running
                && !state.runs[self.key.0].was_polled
                && state.is_untouched(self.key)
        };
        self.wait(|state| (!is_on_its_way(state)).then_some(())).await
    }

    fn ask_to_stop(&self, reason: Option<String>) -> Result<Option<StopVerdict>, Error> {
        let (mut state, run) = (self.thread.lock(), self.key);
        let actor = self.thread.client.identity.clone();
        match state.log.outcome(run) {
            Outcome::Running | Outcome::Blocked => Ok(Some(state.request_stop(run, actor, reason))),
            Outcome::Queued => {
                // The queue is ours, and the app has not heard of this run.
                actor.require_scope_of(&state.log[run].identity, "a recall")?;
                state.record(Event::StopRequested { run, reason });
                state.end_run(run, End::Cancelled);
                Ok(None)
            }
            ended => Err(Error::invalid(format!(
                "{} has already ended, so there is nothing to stop",
                state.log[run].id
            ))
            .detail("reason", "already_ended")
            .detail("outcome", to_value(&ended))
            .notes(state.log.turn(run, false).story())),
        }
    }

    /// Waits until nothing more happens to the run by itself.
    pub(super) async fn wait_until_at_rest(&self) -> Result<(), Error> {
        let is_at_rest =
            |log: &EventLog| log.outcome(self.key) != Outcome::Running || log.is_held(self.key);
        self.wait(|state| is_at_rest(&state.log).then_some(())).await
    }

    /// Whether another run was ahead of it when it was sent.
    pub(crate) fn had_to_queue(&self) -> bool {
        self.thread.lock().runs[self.key.0].had_to_queue
    }

    /// The state changes that the run's last turn has already shown.
    pub(crate) fn shown_changes(&self) -> Vec<Change> {
        let log = &self.thread.lock().log;
        if log[self.key].shown { log.changes(self.key) } else { Vec::new() }
    }

    /// Whether any request of the run's has reached the mock.
    pub(crate) fn has_asked_the_model(&self) -> bool {
        !self.thread.lock().log[self.key].requests.is_empty()
    }

    pub(super) async fn settle(&self) -> Result<Turn, Error> {
        let (shared, run) = (&self.thread.client.shared, self.key);
        loop {
            // A run that has returned has had its read. While a sibling call may still be at work,
            // a read would be a race, so its changes carry over to the next turn.
            let needs_read = |log: &EventLog| log[run].working > 0 && !log.has_call_going(run);
            let needs_read = self
                .wait(|state| state.log.is_settled(run).then(|| needs_read(&state.log)))
                .await?;
            if needs_read {
                shared.note_changes(Some(run)).await;
            }
            let (turn, next) = {
                let mut state = shared.lock();
                if !state.log.is_settled(run) {
                    continue;
                }
                if needs_read {
                    state.note_all_read();
                }
                state.raise_needed_hosts(run);
                state.record(Event::TurnShown { run });
                let next =
                    state.log[self.thread.key].active.iter().copied().find(|&other| other > run);
                (state.log.turn(run, state.has_state_read()), next)
            };
            // The run that was queued behind this one takes its reply before the script can change.
            if let Some(next) = next {
                self.thread.run_at(next).wait_until_started().await.ok();
            }
            return Ok(turn);
        }
    }

    /// Waits for `check` to find something. It is an error if the app refuses the run.
    pub(super) async fn wait<T>(
        &self,
        check: impl Fn(&Locked<'_>) -> Option<T>,
    ) -> Result<T, Error> {
        let shared = &self.thread.client.shared;
        let found = shared.until(|state| match &state.log[self.key].end {
            Some(End::Refused { reason }) => Some(Err(self.refused(state, reason))),
            _ => check(state).map(Ok).or_else(|| self.stuck_in_queue(state).map(Err)),
        });
        shared.within(self.thread.timeout(), found).await.unwrap_or_else(|| Err(self.timed_out()))
    }

    /// A run that is queued behind a blocked one cannot start while we wait.
    fn stuck_in_queue(&self, state: &Locked<'_>) -> Option<Error> {
        let is_stuck = state.log.outcome(self.key) == Outcome::Queued
            && state.log.status(self.thread.key) == ThreadStatus::Blocked;
        is_stuck
            .then(|| self.thread.busy(state).recover_by(&["resolve_pending_action", "stop_run"]))
    }

    fn refused(&self, state: &Locked<'_>, reason: &str) -> Error {
        let live = &state.runs[self.key.0];
        let thread = &state.log[self.thread.key];
        let is_strangers = self.thread.is_of_another_scope(state);
        // On a busy thread, a colleague's message is refused for the same reason as the owner's.
        let is_colleagues = thread.active.is_empty()
            && !live.is_replay
            && !self.thread.client.identity.is_same_person(&thread.identity);
        let what = if live.is_replay { "answer" } else { "message" };
        let error = match live.refusal {
            Some(RefusalKind::Unsupported)
                if !live.is_replay && (thread.active.is_empty() || is_strangers) =>
            {
                Error::new(Code::Unsupported, reason)
            }
            _ if is_strangers || is_colleagues => app_refused(what, reason),
            _ if live.is_replay => {
                Error::new(Code::NothingPending, format!("the app refused the answer: {reason}"))
            }
            Some(RefusalKind::WithError) => {
                let message = format!("{} is busy, and the app said: {reason}", thread.id);
                self.thread.busy_saying(state, message)
            }
            Some(RefusalKind::Plain) => {
                self.thread.busy(state).note(format!("the app said: {reason}"))
            }
            _ => self.thread.busy(state),
        };
        self.with_changes(state, error.detail("refusal", reason))
    }

    /// An app may say no, and act all the same.
    pub(super) fn with_changes(&self, state: &Locked<'_>, refusal: Error) -> Error {
        if !state.has_state_read() {
            return refusal;
        }
        let changes = state.log.changes(self.key);
        let notes = changes.iter().map(|change| format!("and yet it changed {change}"));
        refusal.notes(notes).detail("stateChanges", to_value(&changes))
    }

    fn timed_out(&self) -> Error {
        let (limit, app_status) = (self.thread.timeout(), self.thread.client.shared.app_status());
        let mut state = self.thread.lock();
        state.runs[self.key.0].is_slow = true;
        state.raise_needed_hosts(self.key);
        let log = &state.log;
        let (run, turn) = (&log[self.key], log.turn(self.key, false));
        let error =
            Error::new(Code::TurnTimeout, format!("{} is still going after {limit:?}", run.id))
                .detail("threadId", &*turn.thread_id)
                .detail("runId", &*run.id)
                .detail("outcome", to_value(&turn.outcome))
                .notes(turn.story())
                .notes(app_status);
        if run.stop_reason.is_some() {
            error
                .label("it has not heeded the stop")
                .help("have the tool watch its stop signal; only a restart ends this run")
        } else if log.is_held(self.key) {
            error
                .label("its reply is held")
                .help("release the reply first, and do not wait for the run until then")
        } else if turn.outcome == Outcome::Queued {
            error.label("it is still queued").help("end the run that is ahead of it")
        } else if !turn.pending.is_empty() && log.thread_of(self.key).profile.asks_at_once {
            error
                .detail("reason", "asks_in_turn")
                .label("it has asked, and another call has neither ended nor asked")
                .help("if it shows one ask at a time, it must not say that it `asks_at_once`")
        } else if run.requests.is_empty() {
            error.label("no request has reached the mock").help(UNREACHED_HELP)
        } else {
            error
                .label("it has neither ended nor asked")
                .help("if the app is only slow, give it a longer timeout")
        }
    }
}

/// The app's own no to a message or an answer, given who it came from.
pub(super) fn app_refused(what: &str, reason: &str) -> Error {
    Error::new(Code::AppRefused, format!("the app refused the {what}: {reason}"))
        .detail("refusal", reason)
}
