//! The one lock behind every handle, and the waits on it.

use std::collections::HashMap;
use std::ops::{Deref, DerefMut};
use std::panic::Location;
use std::sync::{Arc, Mutex, MutexGuard, Weak};
use std::thread::ThreadId;
use std::time::Duration;

use serde_json::Value;
use tokio::runtime::Handle;
use tokio::sync::{Notify, oneshot, watch};
use tokio::task::JoinHandle;

use super::call::DirectCall;
use super::endings::{OfferedAnswer, RefusalKind, Return};
use super::ids::Ids;
use super::panics::Watch;
use super::thread_tag::ThreadTag;
use crate::app::{Answer, App, Ask, Attachment, Host, StatusSource, ThreadValues, UserMessage};
use crate::error::{Code, Error, Refusal, Result};
use crate::event_log::{AskKey, Event, EventLog, Identity, RunKey, TroubleEvent, TroubleKind};
use crate::guard::advice_on_replaced;
use crate::json::Change;
use mock::Model;
use mock::serving::{background, lock};

pub(crate) const DEFAULT_TIMEOUT: Duration = Duration::from_secs(10);

/// Hears of each event as it is recorded.
pub(crate) type Observer = Box<dyn Fn(&Event) + Send + Sync>;

pub(super) struct Shared {
    pub(super) model: Model,
    /// The test's own choice, which outranks an agent's.
    pub(super) chosen_timeout: Option<Duration>,
    pub(super) test_thread: ThreadId,
    pub(super) tag: ThreadTag,
    pub(super) watch: Mutex<Watch>,
    pub(super) status_sources: Mutex<Vec<Weak<dyn StatusSource>>>,
    /// The state read that the next is compared with. Held across a read, so that none overlap.
    pub(super) last_state: tokio::sync::Mutex<Option<Value>>,
    pub(super) changed: Notify,
    state: Mutex<State>,
    observer: Option<Observer>,
}

/// The trace, and the live things that cannot be in one: tasks, channels and the app's values.
#[derive(Default)]
pub(super) struct State {
    pub(super) trace: EventLog,
    pub(super) ids: Ids,
    pub(super) app: Option<Arc<App>>,
    pub(super) life: Option<AppInstance>,
    /// Counts restarts, so that what is left of an old app is not listened to.
    pub(super) lives: usize,
    pub(super) threads: Vec<ThreadValues>,
    pub(super) runs: Vec<LiveRun>,
    pub(super) actions: Vec<LiveAsk>,
    /// By agent, scope and id.
    pub(super) uploads: HashMap<[String; 3], Attachment>,
    /// The app has been at work since the last state read.
    pub(super) has_unread_work: bool,
    /// The late changes that have been recorded since the last read.
    pub(super) noted_as_late: Vec<Change>,
    /// Where a Rust test made the runtime. A worker's is judged by its scenario instead.
    pub(super) judged_at: Option<&'static Location<'static>>,
    /// It is judged when its `#[harness_test::test]` ends, and not when it is dropped.
    pub(super) is_enlisted: bool,
    pub(super) last_refusal: Weak<Refusal>,
}

/// One build of the app.
pub(super) struct AppInstance {
    pub(super) executor: Handle,
    pub(super) host: Arc<dyn Host>,
}

pub(super) struct LiveRun {
    pub(super) message: Arc<UserMessage>,
    pub(super) stop: watch::Sender<bool>,
    pub(super) tasks: Vec<JoinHandle<()>>,
    /// How the app returned. It takes effect when no call into the app is left.
    pub(super) returned: Option<Return>,
    pub(super) direct: Option<DirectCall>,
    /// It carries an answer that the app has had, or that came after a stop.
    pub(super) is_replay: bool,
    /// How the app refused it, if it did.
    pub(super) refusal: Option<RefusalKind>,
    /// An answer from someone other than the thread's owner, until the app has taken or refused it.
    pub(super) offered: Option<OfferedAnswer>,
    pub(super) had_to_queue: bool,
    /// The app's code for it has run as far as its first await.
    pub(super) was_polled: bool,
    /// Its last reply is delayed, or a wait for it has run out since.
    pub(super) is_slow: bool,
}

pub(super) struct LiveAsk {
    pub(super) ask: Ask,
    /// The app's side of an inline ask, while it waits.
    pub(super) waiter: Option<oneshot::Sender<Answer>>,
    /// The first of the asks that the app returned along with this one.
    pub(super) batch: AskKey,
    pub(super) answered_by: Option<Arc<Identity>>,
}

/// The state, locked. Waiters are woken on release if anything was recorded.
pub(super) struct Locked<'a> {
    state: MutexGuard<'a, State>,
    pub(super) shared: &'a Arc<Shared>,
    events_before: usize,
}

impl Shared {
    pub(super) fn new(
        model: Model,
        chosen_timeout: Option<Duration>,
        observer: Option<Observer>,
    ) -> Arc<Self> {
        Arc::new(Self {
            model,
            chosen_timeout,
            test_thread: std::thread::current().id(),
            tag: ThreadTag::new(),
            watch: Mutex::default(),
            status_sources: Mutex::default(),
            last_state: tokio::sync::Mutex::default(),
            changed: Notify::new(),
            state: Mutex::default(),
            observer,
        })
    }

    pub(super) fn lock(self: &Arc<Self>) -> Locked<'_> {
        let state = lock(&self.state);
        let mut locked = Locked { events_before: state.trace.events.len(), state, shared: self };
        let panics = std::mem::take(&mut lock(&self.watch).panics);
        for panic in panics {
            locked.raise_panic(panic);
        }
        locked
    }

    pub(super) fn app(self: &Arc<Self>) -> Result<Arc<App>, Error> {
        self.lock().app()
    }

    pub(super) fn timeout(&self) -> Duration {
        self.chosen_timeout.unwrap_or(DEFAULT_TIMEOUT)
    }

    /// Waits, with no deadline, until `check` finds what it looks for.
    pub(super) async fn until<T>(
        self: &Arc<Self>,
        mut check: impl FnMut(&mut Locked<'_>) -> Option<T>,
    ) -> T {
        loop {
            let changed = self.changed.notified();
            if let Some(found) = check(&mut self.lock()) {
                return found;
            }
            changed.await;
        }
    }

    /// The future's output, or `None` at the deadline.
    pub(super) async fn within<T>(
        &self,
        limit: Duration,
        future: impl Future<Output = T>,
    ) -> Option<T> {
        let _watched = Watch::over(&self.watch, limit);
        background::within(limit, future).await
    }

    /// Runs the app's `work`, and tags the threads that it starts.
    pub(super) async fn tagging<T>(&self, work: impl Future<Output = T>) -> T {
        let mut work = std::pin::pin!(work);
        std::future::poll_fn(|task| {
            self.tag.apply();
            work.as_mut().poll(task)
        })
        .await
    }

    /// What the app's child processes are doing, for a wait that has run out.
    pub(super) fn app_status(&self) -> Vec<String> {
        lock(&self.status_sources)
            .iter()
            .filter_map(|source| source.upgrade()?.describe_status())
            .collect()
    }

    /// Runs the user's code where the app runs, and refuses if it fails, panics or takes too long.
    pub(super) async fn in_app<T: Send + 'static>(
        self: &Arc<Self>,
        what: &str,
        limit: Option<Duration>,
        work: impl Future<Output = Result<T>> + Send + 'static,
    ) -> Result<T, Error> {
        let limit = limit.unwrap_or(self.timeout());
        let shared = self.clone();
        let task = self.lock().life()?.executor.spawn(async move { shared.tagging(work).await });
        let abort = task.abort_handle();
        match self.within(limit, task).await {
            Some(Ok(result)) => result.map_err(|error| Error::from_app(error, Code::CommandFailed)),
            Some(Err(error)) => {
                let how =
                    error.try_into_panic().map_or("was ended by a restart".to_owned(), |payload| {
                        format!("panicked: {}", super::panics::message_of(&*payload))
                    });
                Err(Error::new(Code::CommandFailed, format!("{what} {how}")))
            }
            None => {
                let late = format!("{what} did not return within {limit:?}");
                let late = Error::new(Code::TurnTimeout, late).notes(self.app_status());
                abort.abort();
                Err(late)
            }
        }
    }

    /// Points a refusal at the user's line.
    #[track_caller]
    pub(super) fn blame<T>(self: &Arc<Self>, result: Result<T, Error>) -> Result<T, Error> {
        let caller = Location::caller();
        result.map_err(|error| self.blame_at(error, caller))
    }

    /// [`blame`](Self::blame) for a future, since an `async fn` cannot see its caller.
    #[track_caller]
    pub(super) fn blamed<T>(
        self: &Arc<Self>,
        work: impl Future<Output = Result<T, Error>>,
    ) -> impl Future<Output = Result<T, Error>> {
        let caller = Location::caller();
        async move { work.await.map_err(|error| self.blame_at(error, caller)) }
    }

    pub(super) fn blame_at(
        self: &Arc<Self>,
        error: Error,
        caller: &'static Location<'static>,
    ) -> Error {
        let error = error.at(caller);
        self.lock().last_refusal = Arc::downgrade(&error.0);
        error
    }
}

fn not_running() -> Error {
    Error::new(Code::ReloadFailed, "the app is not running")
        .help("keep the `TestRuntime` in scope for as long as its threads are used, and check that any restart succeeded")
}

impl Locked<'_> {
    pub(super) fn app(&self) -> Result<Arc<App>, Error> {
        self.app.clone().ok_or_else(not_running)
    }

    pub(super) fn life(&self) -> Result<&AppInstance, Error> {
        self.life.as_ref().ok_or_else(not_running)
    }

    /// A run that is at work and can be expected to settle, so that more may yet go wrong in it.
    pub(super) fn unfinished_run(&self) -> Option<RunKey> {
        self.trace.running.iter().copied().find(|&run| {
            let is_stopped = self.trace[run].stop_reason.is_some();
            !(self.trace.is_held(run) || is_stopped || self.runs[run.0].is_slow)
        })
    }

    pub(super) fn record(&mut self, event: Event) {
        if let Some(observer) = &self.shared.observer {
            observer(&event);
        } else if let Event::Logged { .. } | Event::HostRefused { .. } = event {
            eprintln!("harness-test: {}", event.log_line().unwrap_or_default());
        }
        self.trace.record(event);
    }

    /// The next step for an app that has failed to start.
    pub(super) fn advice_on_replaced(&self) -> Option<String> {
        advice_on_replaced(&self.trace.replaced_variables, None)
    }

    /// Records a trouble that fails the test unless it is expected.
    pub(super) fn raise(
        &mut self,
        run: Option<RunKey>,
        kind: TroubleKind,
        message: String,
        notes: Vec<String>,
    ) {
        self.record(Event::Troubled(Arc::new(TroubleEvent {
            run,
            kind,
            message,
            rule: None,
            notes,
        })));
    }
}

impl Deref for Locked<'_> {
    type Target = State;

    fn deref(&self) -> &State {
        &self.state
    }
}

impl DerefMut for Locked<'_> {
    fn deref_mut(&mut self) -> &mut State {
        &mut self.state
    }
}

impl Drop for Locked<'_> {
    fn drop(&mut self) {
        if self.trace.events.len() > self.events_before {
            self.shared.changed.notify_waiters();
        }
    }
}
