//! Opening threads and runs, and calling into the app for them.

use std::future::poll_fn;
use std::pin::pin;
use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;

use mock::serving::background;
use tokio::sync::{oneshot, watch};
use tokio::task::JoinHandle;

use super::live::{LiveRun, Return};
use super::panics::catch;
use super::shared::Locked;
use crate::app::erased::AnyAgent;
use crate::app::{Answer, Attachment, CURRENT_RUN, Ending, RunContext, ThreadContext, UserMessage};
use crate::error::{Code, Error, Result};
use crate::event_log::{
    AskKey, End, Event, FileInfo, Identity, Parent, RunKey, SentMessage, ThreadKey,
};

/// Whether the app took a stop.
pub(crate) type StopVerdict = oneshot::Receiver<Result<(), Error>>;

/// How a thread comes to be.
pub(crate) enum Opener<'a> {
    /// A person opened it, perhaps under an id of their choice.
    Person(Option<&'a str>),
    Subagent(Parent),
    DirectCall,
}

/// What is left of an app that has been ended. It holds the user's values, so it must be dropped
/// outside the lock.
pub(crate) struct EndedApp {
    tasks: Vec<JoinHandle<()>>,
    _values: Box<dyn Send>,
}

impl EndedApp {
    /// Waits for the aborted tasks to be dropped.
    pub(crate) async fn end(self, limit: Duration) {
        let all = async {
            for task in self.tasks {
                task.await.ok();
            }
        };
        background::within(limit, all).await;
    }
}

pub(crate) fn sent(message: &UserMessage) -> Arc<SentMessage> {
    let info = |file: &Attachment| FileInfo {
        file_id: file.id.clone(),
        filename: file.filename.clone(),
        media_type: file.media_type.clone(),
        byte_size: file.bytes.len(),
    };
    Arc::new(SentMessage {
        id: message.id.clone(),
        text: message.text.clone(),
        client_data: message.client_data.clone(),
        attachments: message.attachments.iter().map(info).collect(),
    })
}

impl Locked<'_> {
    pub(crate) fn open_thread(
        &mut self,
        agent: &str,
        identity: Arc<Identity>,
        opener: Opener<'_>,
    ) -> Result<ThreadKey, Error> {
        let profile = self.app()?.find_agent(agent)?.profile();
        let is_taken =
            |state: &Self, id: &str| state.log.find_thread(agent, &identity.scope, id).is_some();
        let id = match opener {
            Opener::Person(Some(id @ ("" | "last"))) => {
                return Err(Error::invalid(format!("{id:?} cannot be the id of a thread"))
                    .detail("given", id));
            }
            Opener::Person(Some(id)) if is_taken(self, id) => {
                return Err(Error::new(
                    Code::ThreadExists,
                    format!("`{agent}` already has a thread `{id}` in this scope"),
                )
                .detail("given", id)
                .help(format!("choose another id, or go on with `--thread {id}`")));
            }
            Opener::Person(Some(id)) => id.to_owned(),
            Opener::DirectCall => self.ids.direct.take(),
            Opener::Person(None) | Opener::Subagent(_) => loop {
                let id = self.ids.threads.take();
                if !is_taken(self, &id) {
                    break id;
                }
            },
        };
        let parent = if let Opener::Subagent(parent) = opener { Some(parent) } else { None };
        let direct = matches!(opener, Opener::DirectCall);
        self.record(Event::ThreadOpened {
            id,
            agent: agent.to_owned(),
            identity,
            profile,
            parent,
            direct,
        });
        self.threads.push(Arc::default());
        Ok(ThreadKey(self.threads.len() - 1))
    }

    /// Opens a run for `message`, queued. A message that is being regenerated keeps its id.
    pub(crate) fn open_run(
        &mut self,
        thread: ThreadKey,
        identity: Arc<Identity>,
        mut message: UserMessage,
    ) -> RunKey {
        if message.id.is_empty() {
            message.id = if self.log[thread].direct {
                self.log[thread].id.clone()
            } else {
                self.ids.messages.take()
            };
        }
        let sent = sent(&message);
        self.add_run(thread, identity, Arc::new(message), Some(sent))
    }

    /// Opens and starts a run that carries `actor`'s late answer to `original`.
    pub(crate) fn open_replay(&mut self, original: RunKey, actor: Arc<Identity>) -> RunKey {
        let (thread, message) = (self.log[original].thread, self.runs[original.0].message.clone());
        let run = self.add_run(thread, actor, message, None);
        self.record(Event::RunStarted { run });
        run
    }

    fn add_run(
        &mut self,
        thread: ThreadKey,
        identity: Arc<Identity>,
        message: Arc<UserMessage>,
        sent: Option<Arc<SentMessage>>,
    ) -> RunKey {
        let is_direct = self.log[thread].direct && self.log[thread].runs.is_empty();
        let id = if is_direct { self.log[thread].id.clone() } else { self.ids.runs.take() };
        let is_replay = sent.is_none();
        self.record(Event::RunOpened { id, thread, identity, message: sent });
        let stop = watch::Sender::new(false);
        self.runs.push(LiveRun {
            message,
            stop,
            tasks: Vec::new(),
            returned: None,
            direct: None,
            is_replay,
            refusal: None,
            offered: None,
            had_to_queue: false,
            was_polled: false,
            is_slow: false,
        });
        RunKey(self.runs.len() - 1)
    }

    /// Starts the thread's oldest queued run, if no run is active.
    pub(crate) fn start_queued(&mut self, thread: ThreadKey) {
        if let ([], Some(&run)) = (&self.log[thread].active[..], self.log[thread].queue.front())
            && self.app.is_some()
        {
            self.record(Event::RunStarted { run });
            let sender = self.log[run].identity.clone();
            self.drive(run, sender, async |agent, cx| agent.run(cx).await);
        }
    }

    pub(crate) fn start_queued_everywhere(&mut self) {
        (0..self.threads.len()).for_each(|thread| self.start_queued(ThreadKey(thread)));
    }

    /// Has the app work on `run`, at the word of `actor`, until it returns an ending.
    pub(crate) fn drive<F>(
        &mut self,
        run: RunKey,
        actor: Arc<Identity>,
        work: impl FnOnce(Arc<dyn AnyAgent>, RunContext) -> F + Send + 'static,
    ) where
        F: Future<Output = Result<Ending>> + Send,
    {
        let shared = self.shared.clone();
        self.enter(run, actor, async move |agent, cx| {
            let mut work = pin!(catch(async move { work(agent, cx).await }));
            let first = poll_fn(|task| Poll::Ready(work.as_mut().poll(task))).await;
            shared.lock().runs[run.0].was_polled = true;
            shared.changed.notify_waiters();
            Some(Return::from(match first {
                Poll::Ready(returned) => returned,
                Poll::Pending => work.await,
            }))
        });
    }

    /// Asks the app to stop `run`. If it will not, the run goes on as it was.
    pub(crate) fn request_stop(
        &mut self,
        run: RunKey,
        actor: Arc<Identity>,
        reason: Option<String>,
    ) -> StopVerdict {
        let (done, verdict) = oneshot::channel();
        let (shared, restarts) = (self.shared.clone(), self.restarts);
        self.enter(run, actor, async move |agent, cx| {
            let stopped = match catch(agent.stop(cx)).await {
                Ok(stopped) => stopped.map_err(|error| Error::from_app(error, Code::CommandFailed)),
                Err(panic) => Err(Error::new(
                    Code::CommandFailed,
                    format!("the app's stop panicked: {panic}"),
                )),
            };
            let mut state = shared.lock();
            if stopped.is_ok() && state.restarts == restarts {
                state.signal_stop(run, reason);
            }
            done.send(stopped).ok();
            None
        });
        verdict
    }

    fn signal_stop(&mut self, run: RunKey, reason: Option<String>) {
        let open: Vec<_> = self.log.open_asks(run).collect();
        self.record(Event::StopRequested { run, reason: reason.clone() });
        self.runs[run.0].stop.send_replace(true);
        for AskKey(ask_key) in open {
            let ask_key = &mut self.asks[ask_key];
            if let Some(waiter) = ask_key.waiter.take_if(|_| ask_key.ask.cancelled_by_stop) {
                waiter.send(Answer::Cancelled { reason: reason.clone() }).ok();
            }
        }
        self.stop_children(run, reason);
    }

    pub(crate) fn stop_children(&mut self, run: RunKey, reason: Option<String>) {
        for child in self.log[run].children.clone() {
            if self.log[child].end.is_none() {
                // A subagent that cannot stop keeps its parent waiting, as it would in production.
                drop(self.request_stop(child, self.log[child].identity.clone(), reason.clone()));
            }
        }
    }

    /// Spawns a call into the app. The run cannot end, or block on returned asks, until it is back.
    fn enter<F>(
        &mut self,
        run: RunKey,
        actor: Arc<Identity>,
        work: impl FnOnce(Arc<dyn AnyAgent>, RunContext) -> F + Send + 'static,
    ) where
        F: Future<Output = Option<Return>> + Send,
    {
        let thread = self.log[run].thread;
        let (agent, cx) = match self
            .agent_of(thread)
            .and_then(|agent| Ok((agent, self.run_context(run, actor)?)))
        {
            Ok(found) => found,
            Err(error) => return self.end_run(run, End::Failed { message: error.to_string() }),
        };
        self.record(Event::AppEntered { run });
        self.has_unread_work = true;
        let (shared, restarts) = (self.shared.clone(), self.restarts);
        let is_subagent = self.log[thread].parent.is_some();
        let task = async move {
            let returned = shared.tagging(work(agent, cx)).await;
            // Before the run is seen to end, so that a queued run's work is not taken for its own.
            if !is_subagent {
                shared.note_changes(Some(run)).await;
            }
            let mut state = shared.lock();
            if state.restarts == restarts {
                state.leave(run, returned);
            }
        };
        let task =
            self.instance().map(|instance| instance.executor.spawn(CURRENT_RUN.scope(run, task)));
        self.runs[run.0].tasks.extend(task);
    }

    pub(crate) fn agent_of(&self, thread: ThreadKey) -> Result<Arc<dyn AnyAgent>, Error> {
        self.app()?.find_agent(&self.log[thread].agent).cloned()
    }

    pub(crate) fn thread_context(
        &self,
        thread: ThreadKey,
        identity: Arc<Identity>,
    ) -> Result<ThreadContext, Error> {
        let (id, values) = (self.log[thread].id.clone(), self.threads[thread.0].clone());
        let owner = self.log[thread].identity.clone();
        Ok(ThreadContext {
            host: self.instance()?.host.clone(),
            thread,
            id,
            identity,
            owner,
            values,
        })
    }

    pub(crate) fn run_context(
        &self,
        run: RunKey,
        actor: Arc<Identity>,
    ) -> Result<RunContext, Error> {
        let thread = self.thread_context(self.log[run].thread, actor)?;
        let LiveRun { message, stop, .. } = &self.runs[run.0];
        let sender = self.log[run].identity.clone();
        Ok(RunContext { thread, run, message: message.clone(), sender, stop: stop.subscribe() })
    }

    /// Ends the app, and stops listening to it.
    pub(crate) fn close(&mut self) -> EndedApp {
        self.restarts += 1;
        let tasks: Vec<_> = self.runs.iter_mut().flat_map(|run| run.tasks.drain(..)).collect();
        tasks.iter().for_each(JoinHandle::abort);
        let waiters: Vec<_> =
            self.asks.iter_mut().filter_map(|ask_key| ask_key.waiter.take()).collect();
        let values: Vec<_> = self.threads.iter_mut().map(std::mem::take).collect();
        EndedApp {
            tasks,
            _values: Box::new((self.app.take(), self.instance.take(), values, waiters)),
        }
    }

    /// [`close`](Self::close), and cancels the runs that cannot outlive the app.
    pub(crate) fn crash(&mut self) -> EndedApp {
        let ended = self.close();
        let survives = |state: &Self, run: RunKey| {
            let thread = state.log.thread_of(run);
            let mut open = state.log.open_asks(run).peekable();
            thread.parent.is_none()
                && open.peek().is_some()
                && open.all(|ask_key| thread.profile.keeps_ask(state.log[ask_key].inline))
        };
        let active = self.log.threads.iter().flat_map(|thread| thread.active.iter().copied());
        let lost: Vec<_> = active.filter(|&run| !survives(self, run)).collect();
        self.record(Event::Crashed);
        self.runs.iter_mut().for_each(|run| run.returned = None);
        lost.into_iter().for_each(|run| self.end_run(run, End::Cancelled));
        ended
    }
}
