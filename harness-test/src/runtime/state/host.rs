//! The runtime's side of the seam: what happens when an app asks, reports or delegates.

use std::collections::BTreeSet;
use std::sync::{Arc, Weak};

use mock::messages::brief;
use mock::serving::{BoxFuture, lock};
use serde_json::Value;
use tokio::runtime::Handle;
use tokio::sync::oneshot;

use super::runs::Opener;
use super::shared::{AppInstance, Locked, Shared};
use crate::app::{
    Answer, Ask, Asked, CURRENT_RUN, CallRef, Delegated, Host, StatusSource, UserMessage,
};
use crate::error::{Code, Error};
use crate::event_log::{
    AskKey, AskStatus, CallResult, Event, Outcome, Parent, Purpose, RunKey, ThreadKey, TroubleKind,
};
use crate::json;

/// The line from one build of the app. It goes dead when that build is ended.
pub(crate) struct RuntimeHost {
    shared: Arc<Shared>,
    restarts: usize,
}

impl RuntimeHost {
    pub(crate) fn open(shared: &Arc<Shared>, executor: Handle) -> Arc<dyn Host> {
        let mut state = shared.lock();
        let host = Arc::new(Self { shared: shared.clone(), restarts: state.restarts });
        lock(&shared.watch).executor = Some(executor.id());
        state.instance = Some(AppInstance { executor, host: host.clone() });
        host
    }

    fn lock(&self) -> Result<Locked<'_>, Error> {
        let state = self.shared.lock();
        let is_live = state.restarts == self.restarts;
        is_live
            .then_some(state)
            .ok_or_else(|| Error::new(Code::CommandFailed, "the app has been shut down"))
    }
}

impl Locked<'_> {
    /// The run that is named, or else that of this task, unless it has ended.
    pub(crate) fn known_run(&self, named: Option<RunKey>) -> Option<RunKey> {
        let run = named.or_else(|| CURRENT_RUN.try_get().ok());
        run.filter(|run| self.log.runs.get(run.0).is_some_and(|run| run.end.is_none()))
    }

    fn asking_run(&self, named: Option<RunKey>, ask: &Ask) -> Option<RunKey> {
        let by_call = || {
            let found =
                self.log.find_call(None, &ask.call, Purpose::Ask(&ask.content.suspend_name))?;
            self.known_run(Some(self.log[found.call].run))
        };
        self.known_run(named).or_else(by_call).or_else(|| self.log.running.last().copied())
    }
}

impl Host for RuntimeHost {
    fn ask(&self, run: Option<RunKey>, ask: Ask) -> Asked {
        let (waiter, answer) = oneshot::channel();
        let ask_key = self.lock().ok().and_then(|mut state| {
            let Some(run) = state.asking_run(run, &ask) else {
                let tool = ask.call.tool.as_deref().unwrap_or("a tool");
                let help =
                    "help: the agent's `run` must not return while it still waits for an answer";
                let message = format!("the app asked about `{tool}` while no run was going");
                state.raise(None, TroubleKind::Script, message, vec![help.to_owned()]);
                return None;
            };
            let is_dismissed = ask.cancelled_by_stop && state.log[run].stop_reason.is_some();
            if is_dismissed {
                waiter.send(Answer::Cancelled { reason: None }).ok();
                return None;
            }
            Some(state.record_ask(run, ask, Some(waiter)))
        });
        Asked { ask_key, answer }
    }

    fn withdraw(&self, ask_key: AskKey) {
        let Ok(mut state) = self.lock() else { return };
        state.asks[ask_key.0].waiter = None;
        if state.log[ask_key].status == AskStatus::Open {
            state.record(Event::Withdrawn { ask_key });
        }
    }

    fn announce(&self, run: RunKey, ask: Ask) {
        let Ok(mut state) = self.lock() else { return };
        if state.log[run].stop_reason.is_none() {
            state.record_ask(run, ask, None);
        }
    }

    fn returned_asks(&self, thread: ThreadKey) -> Vec<Ask> {
        let Ok(state) = self.lock() else { return Vec::new() };
        state.returned_asks(thread).map(|ask_key| state.asks[ask_key.0].ask.clone()).collect()
    }

    fn report(&self, run: Option<RunKey>, call: CallRef, result: Result<Value, String>) {
        let Ok(mut state) = self.lock() else { return };
        let result = result.map(json::shallow).map_or_else(CallResult::Error, CallResult::Output);
        let found = state.log.find_call(run.or(state.known_run(None)), &call, Purpose::Report);
        state.record(match found {
            Some(found) => Event::CallReported { call: found.call, result },
            None => {
                let name = call.tool.or(call.id).unwrap_or_default();
                let result = brief(&json::to_value(&result));
                Event::Logged { message: format!("a result fits no open call: {name} {result}") }
            }
        });
    }

    fn report_shown(&self, run: RunKey, call: CallRef, output: Value) {
        let Ok(mut state) = self.lock() else { return };
        let found = state.log.find_call(Some(run), &call, Purpose::Report).map(|it| it.call);
        if let Some(call) = found.filter(|&call| !state.log[call].has_result()) {
            state.record(Event::CallShown { call, output });
        }
    }

    fn is_untouched(&self, run: RunKey) -> bool {
        self.lock().is_ok_and(|state| state.is_untouched(run))
    }

    fn undo_rewind(&self, thread: ThreadKey) {
        let Ok(mut state) = self.lock() else { return };
        state.record(Event::RewindUndone { thread });
    }

    fn log(&self, message: String) {
        let Ok(mut state) = self.lock() else { return };
        state.record(Event::Logged { message });
    }

    fn replaced(&self, names: BTreeSet<String>) {
        let Ok(mut state) = self.lock() else { return };
        state.log.replaced_variables.extend(names);
    }

    fn crashed(&self, run: Option<RunKey>, message: String) {
        let Ok(mut state) = self.lock() else { return };
        let run = state.known_run(run).or(state.log.running.last().copied());
        let advice = Vec::from_iter(state.advice_on_replaced());
        state.raise(run, TroubleKind::Panic, message, advice);
    }

    fn start_run(&self, thread: ThreadKey, message: UserMessage) -> Result<String, Error> {
        let mut state = self.lock()?;
        let identity = state.log[thread].identity.clone();
        let run = state.open_run(thread, identity, UserMessage { id: String::new(), ..message });
        state.start_queued(thread);
        Ok(state.log[run].id.clone())
    }

    fn delegate(
        &self,
        run: RunKey,
        call: CallRef,
        agent: &str,
        message: UserMessage,
    ) -> BoxFuture<'_, Result<Delegated, Error>> {
        let start = || {
            let mut state = self.lock()?;
            let call =
                state.log.find_call(Some(run), &call, Purpose::Report).map(|found| found.call);
            let identity = state.log[run].identity.clone();
            let thread = state.open_thread(
                agent,
                identity.clone(),
                Opener::Subagent(Parent { run, call }),
            )?;
            let child =
                state.open_run(thread, identity, UserMessage { id: String::new(), ..message });
            state.start_queued(thread);
            Ok::<_, Error>(child)
        };
        let child = start();
        Box::pin(async move {
            let child = child?;
            let ended = |state: &mut Locked<'_>| {
                state.log[child].end.is_some().then(|| state.log.turn(child, false))
            };
            let turn = self.shared.until(ended).await;
            if turn.outcome != Outcome::Completed {
                let why =
                    turn.troubles().last().map_or("it was cancelled", |trouble| &trouble.message);
                let message =
                    format!("`{}` did not finish on {}: {why}", turn.agent, turn.thread_id);
                return Err(Error::new(Code::CommandFailed, message));
            }
            Ok(Delegated { thread_id: turn.thread_id, run_id: turn.run_id, answer: turn.answer })
        })
    }

    fn add_status_source(&self, source: Weak<dyn StatusSource>) {
        let mut status_sources = lock(&self.shared.status_sources);
        status_sources.retain(|source| source.strong_count() > 0);
        status_sources.push(source);
    }

    fn is_test_thread(&self) -> bool {
        std::thread::current().id() == self.shared.test_thread
    }
}
