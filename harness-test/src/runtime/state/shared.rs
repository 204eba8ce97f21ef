//! The one lock behind every handle, and the waits on it.

use std::collections::HashMap;
use std::ops::{Deref, DerefMut};
use std::panic::Location;
use std::sync::{Arc, Mutex, MutexGuard, Weak};
use std::thread::ThreadId;
use std::time::Duration;

use mock::Model;
use mock::messages::panic_message;
use mock::serving::{background, lock};
use serde_json::Value;
use tokio::runtime::Handle;
use tokio::sync::Notify;

use super::ids::Ids;
use super::live::{LiveAsk, LiveRun};
use super::thread_tag::ThreadTag;
use super::watch::Watch;
use crate::app::{App, Attachment, Host, StatusSource, ThreadValues};
use crate::error::{Code, Error, Refusal, Result};
use crate::event_log::{Event, EventLog, RunKey, TroubleEvent, TroubleKind};
use crate::guard::advice_on_replaced;
use crate::json::Change;

pub(crate) const DEFAULT_TIMEOUT: Duration = Duration::from_secs(10);

/// Hears of each event as it is recorded.
pub(crate) type Observer = Box<dyn Fn(&Event) + Send + Sync>;

pub(crate) struct Shared {
    pub(crate) model: Model,
    /// The test's own choice, which outranks an agent's.
    pub(crate) chosen_timeout: Option<Duration>,
    pub(crate) test_thread: ThreadId,
    pub(crate) tag: ThreadTag,
    pub(crate) watch: Mutex<Watch>,
    pub(crate) status_sources: Mutex<Vec<Weak<dyn StatusSource>>>,
    /// The state read that the next is compared with. Held across a read, so that none overlap.
    pub(crate) last_state: tokio::sync::Mutex<Option<Value>>,
    pub(crate) changed: Notify,
    state: Mutex<State>,
    observer: Option<Observer>,
}

/// The event log, and the live things that cannot be in one: tasks, channels and the app's values.
#[derive(Default)]
pub(crate) struct State {
    pub(crate) log: EventLog,
    pub(crate) ids: Ids,
    pub(crate) app: Option<Arc<App>>,
    pub(crate) instance: Option<AppInstance>,
    /// Counts restarts, so that what is left of an old app is not listened to.
    pub(crate) restarts: usize,
    pub(crate) threads: Vec<ThreadValues>,
    pub(crate) runs: Vec<LiveRun>,
    pub(crate) asks: Vec<LiveAsk>,
    /// By agent, scope and id.
    pub(crate) uploads: HashMap<[String; 3], Attachment>,
    /// The app has been at work since the last state read.
    pub(crate) has_unread_work: bool,
    /// The late changes that have been recorded since the last read.
    pub(crate) noted_as_late: Vec<Change>,
    /// Where a Rust test made the runtime. A worker's is judged by its scenario instead.
    pub(crate) judged_at: Option<&'static Location<'static>>,
    /// It is judged when its `#[harness_test::test]` ends, and not when it is dropped.
    pub(crate) is_enlisted: bool,
    pub(crate) last_refusal: Weak<Refusal>,
}

/// One build of the app.
pub(crate) struct AppInstance {
    pub(crate) executor: Handle,
    pub(crate) host: Arc<dyn Host>,
}

/// The state, locked. Waiters are woken on release if anything was recorded.
pub(crate) struct Locked<'a> {
    state: MutexGuard<'a, State>,
    pub(crate) shared: &'a Arc<Shared>,
    events_before: usize,
}

impl Shared {
    pub(crate) fn new(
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

    pub(crate) fn lock(self: &Arc<Self>) -> Locked<'_> {
        let state = lock(&self.state);
        let mut locked = Locked { events_before: state.log.events.len(), state, shared: self };
        let panics = std::mem::take(&mut lock(&self.watch).panics);
        for panic in panics {
            locked.raise_panic(panic);
        }
        locked
    }

    pub(crate) fn app(self: &Arc<Self>) -> Result<Arc<App>, Error> {
        self.lock().app()
    }

    pub(crate) fn timeout(&self) -> Duration {
        self.chosen_timeout.unwrap_or(DEFAULT_TIMEOUT)
    }

    /// Waits, with no deadline, until `check` finds what it looks for.
    pub(crate) async fn until<T>(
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
    pub(crate) async fn within<T>(
        &self,
        limit: Duration,
        future: impl Future<Output = T>,
    ) -> Option<T> {
        let _watched = Watch::over(&self.watch, limit);
        background::within(limit, future).await
    }

    /// Runs the app's `work`, and tags the threads that it starts.
    pub(crate) async fn tagging<T>(&self, work: impl Future<Output = T>) -> T {
        let mut work = std::pin::pin!(work);
        std::future::poll_fn(|task| {
            self.tag.apply();
            work.as_mut().poll(task)
        })
        .await
    }

    /// What the app's child processes are doing, for a wait that has run out.
    pub(crate) fn app_status(&self) -> Vec<String> {
        lock(&self.status_sources)
            .iter()
            .filter_map(|source| source.upgrade()?.describe_status())
            .collect()
    }

    /// Runs the user's code where the app runs, and refuses if it fails, panics or takes too long.
    pub(crate) async fn in_app<T: Send + 'static>(
        self: &Arc<Self>,
        what: &str,
        limit: Option<Duration>,
        work: impl Future<Output = Result<T>> + Send + 'static,
    ) -> Result<T, Error> {
        let limit = limit.unwrap_or(self.timeout());
        let shared = self.clone();
        let task =
            self.lock().instance()?.executor.spawn(async move { shared.tagging(work).await });
        let abort = task.abort_handle();
        match self.within(limit, task).await {
            Some(Ok(result)) => result.map_err(|error| Error::from_app(error, Code::CommandFailed)),
            Some(Err(error)) => {
                let how =
                    error.try_into_panic().map_or("was ended by a restart".to_owned(), |payload| {
                        format!("panicked: {}", panic_message(&*payload))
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
    pub(crate) fn blame<T>(self: &Arc<Self>, result: Result<T, Error>) -> Result<T, Error> {
        let caller = Location::caller();
        result.map_err(|error| self.blame_at(error, caller))
    }

    /// [`blame`](Self::blame) for a future, since an `async fn` cannot see its caller.
    #[track_caller]
    pub(crate) fn blamed<T>(
        self: &Arc<Self>,
        work: impl Future<Output = Result<T, Error>>,
    ) -> impl Future<Output = Result<T, Error>> {
        let caller = Location::caller();
        async move { work.await.map_err(|error| self.blame_at(error, caller)) }
    }

    pub(crate) fn blame_at(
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
    pub(crate) fn app(&self) -> Result<Arc<App>, Error> {
        self.app.clone().ok_or_else(not_running)
    }

    pub(crate) fn instance(&self) -> Result<&AppInstance, Error> {
        self.instance.as_ref().ok_or_else(not_running)
    }

    /// A run that is at work and can be expected to settle, so that more may yet go wrong in it.
    pub(crate) fn unfinished_run(&self) -> Option<RunKey> {
        self.log.running.iter().copied().find(|&run| {
            let is_stopped = self.log[run].stop_reason.is_some();
            !(self.log.is_held(run) || is_stopped || self.runs[run.0].is_slow)
        })
    }

    pub(crate) fn record(&mut self, event: Event) {
        if let Some(observer) = &self.shared.observer {
            observer(&event);
        } else if let Event::Logged { .. } | Event::HostRefused { .. } = event {
            eprintln!("harness-test: {}", event.log_line().unwrap_or_default());
        }
        self.log.record(event);
    }

    /// The next step for an app that has failed to start.
    pub(crate) fn advice_on_replaced(&self) -> Option<String> {
        advice_on_replaced(&self.log.replaced_variables, None)
    }

    /// Records a trouble that fails the test unless it is expected.
    pub(crate) fn raise(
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
        if self.log.events.len() > self.events_before {
            self.shared.changed.notify_waiters();
        }
    }
}
