//! Builds an app, restarts it, and ends it.

use std::sync::Arc;
use std::time::Duration;

use mock::serving::{BoxFuture, Provider, lock};
use mock::{Model, Request};
use serde_json::Value;
use tokio::runtime::{Handle, Runtime};

use super::handles::Client;
use super::live_provider::{LiveProvider, Relay};
use super::responder::ScriptResponder;
use super::state::{Observer, RuntimeHost, Shared, watch_for_panics};
use super::{isolation, verdict};
use crate::app::{App, Env, Produces, Resources};
use crate::error::{Code, Error, Result};
use crate::event_log::{Event, EventLog, Identity, RunKey, Troubles};

/// A user's `app` function, whatever its shape.
pub(crate) type AppFn = Arc<dyn Fn(Env) -> BoxFuture<'static, Result<App>> + Send + Sync>;

pub(crate) fn app_fn<R: Produces<App, Shape>, Shape>(
    app: impl Fn(Env) -> R + Send + Sync + 'static,
) -> AppFn {
    Arc::new(move |env| app(env).produce())
}

/// Builds `app` and runs it against `model`. [`TestRuntime::builder`] has the options.
#[track_caller]
pub fn create_test_runtime<R: Produces<App, Shape>, Shape>(
    app: impl Fn(Env) -> R + Send + Sync + 'static,
    model: Model,
) -> impl Future<Output = Result<TestRuntime, Error>> {
    TestRuntime::builder().model(model).build(app)
}

/// An app, running against a mock model.
///
/// When it is dropped, it fails the test for a reply that was never used, for a run that is still
/// at work, and for a trouble of [certain kinds](crate::TroubleKind) that no assertion has named.
pub struct TestRuntime {
    pub(super) shared: Arc<Shared>,
    resources: Arc<Resources>,
    app: AppFn,
    /// The app's own tokio runtime, if it has one.
    executor: Option<std::sync::Mutex<Option<Runtime>>>,
}

/// The options of a [`TestRuntime`].
#[derive(Default)]
#[must_use]
pub struct Builder {
    model: Model,
    timeout: Option<Duration>,
    own_runtime: bool,
    pub(crate) observer: Option<Observer>,
    pub(crate) relay: Option<Arc<dyn Relay>>,
}

impl Builder {
    /// The script. The default has no replies, which suits a test that only uses [`Client::call`].
    pub fn model(self, model: Model) -> Self {
        Self { model, ..self }
    }

    /// How long each wait may take, in real time. The default is 10 seconds.
    pub fn timeout(self, timeout: Duration) -> Self {
        Self { timeout: Some(timeout), ..self }
    }

    /// Gives the app a multi-threaded tokio runtime of its own, as it has in a scenario. It may then
    /// block, and a restart ends the tasks that it has spawned. By default it shares the test's.
    pub fn own_runtime(self) -> Self {
        Self { own_runtime: true, ..self }
    }

    /// Builds the app.
    #[track_caller]
    pub fn build<R: Produces<App, Shape>, Shape>(
        self,
        app: impl Fn(Env) -> R + Send + Sync + 'static,
    ) -> impl Future<Output = Result<TestRuntime, Error>> {
        let (caller, app) = (std::panic::Location::caller(), app_fn(app));
        async move {
            let runtime = self.start(app).await.map_err(|error| error.at(caller))?;
            verdict::enlist(&runtime.shared, caller);
            Ok(runtime)
        }
    }

    pub(crate) async fn start(self, app: AppFn) -> Result<TestRuntime, Error> {
        let shared = Shared::new(self.model, self.timeout, self.observer);
        watch_for_panics(&shared);
        let live = self.relay.map(LiveProvider::new);
        let provider = Provider::new(Arc::new(ScriptResponder(shared.clone(), live)));
        let listener = shared.clone();
        let on_refused =
            move |host: &str| listener.lock().record(Event::HostRefused { host: host.to_owned() });
        let resources = Arc::new(isolation::resources(provider, Arc::new(on_refused)));
        shared.lock().log.replaced_variables = isolation::replaced_variables();
        let executor = self.own_runtime.then(Default::default);
        let runtime = TestRuntime { shared, resources, app, executor };
        runtime.build_app(false).await?;
        Ok(runtime)
    }
}

impl TestRuntime {
    /// A runtime with options.
    pub fn builder() -> Builder {
        Builder::default()
    }

    /// Acts as one of the app's personas.
    #[track_caller]
    pub fn client(&self, persona: &str) -> Result<Client, Error> {
        let identity = self.shared.app().and_then(|app| app.identify(persona));
        Ok(self.client_as(self.shared.blame(identity)?))
    }

    /// Acts as someone whom the app has not named.
    pub fn client_as(&self, identity: Identity) -> Client {
        Client::new(self.shared.clone(), Arc::new(identity))
    }

    /// The script, to add replies to or to release one.
    pub fn model(&self) -> &Model {
        &self.shared.model
    }

    /// What the model has been sent, oldest first, without side calls.
    pub fn requests(&self) -> Vec<Request> {
        self.read(|log| log.scripted_requests().map(|key| log.request(key)).collect())
    }

    /// The app's state read, as it is now.
    #[track_caller]
    pub fn state(&self) -> impl Future<Output = Result<Value, Error>> {
        self.shared.blamed(self.shared.read_state())
    }

    /// Every trouble so far, on any thread or on none.
    pub fn troubles(&self) -> Troubles {
        self.read(|log| {
            let mut troubles = log.troubles((0..log.runs.len()).map(RunKey));
            troubles.0.extend(
                log.failing_troubles.iter().filter(|alarm| alarm.run_id.is_none()).cloned(),
            );
            troubles
        })
    }

    /// Crashes the app and builds it anew. Its scratch folder, its kept values and the threads
    /// stay. Runs that were at work, and asks that are not durable, are cancelled.
    #[track_caller]
    pub fn restart_keeping_data(&self) -> impl Future<Output = Result<(), Error>> {
        self.shared.blamed(self.restart_after(|| ()))
    }

    /// A restart, with `clear_up` run while the app is down.
    pub(crate) async fn restart_after(&self, clear_up: impl FnOnce()) -> Result<(), Error> {
        self.shared.note_late_changes().await;
        let ended = self.shared.lock().crash();
        ended.end(self.shared.timeout()).await;
        if let Some(executor) = self.take_executor() {
            // Its tasks must be gone, and their locks with them, before the app opens its files again.
            let grace = Duration::from_secs(2);
            tokio::task::spawn_blocking(move || executor.shutdown_timeout(grace)).await.ok();
        }
        clear_up();
        self.build_app(true).await?;
        // What the app changes as it starts is no late effect.
        self.shared.note_own_changes().await;
        self.shared.lock().start_queued_everywhere();
        self.let_runs_finish().await;
        Ok(())
    }

    /// Waits, up to the deadline, for the runs that nobody is waiting for.
    pub(crate) async fn let_runs_finish(&self) {
        let is_quiet = self.shared.until(|state| state.unfinished_run().is_none().then_some(()));
        self.shared.within(self.shared.timeout(), is_quiet).await;
    }

    async fn build_app(&self, is_restart: bool) -> Result<(), Error> {
        let handle = self.executor.as_ref().map_or_else(Handle::current, |slot| {
            let mut builder = tokio::runtime::Builder::new_multi_thread();
            // Enough workers for an app that blocks one for each ask.
            let executor = builder.worker_threads(4).thread_name("app").enable_all().build();
            lock(slot).insert(executor.expect("the process can start a thread")).handle().clone()
        });
        let host = RuntimeHost::open(&self.shared, handle);
        let env = Env { resources: self.resources.clone(), host, is_restart };
        let (build, its_env) = (self.app.clone(), env.clone());
        let built = self
            .shared
            .in_app("the `app` function", None, async move { build(its_env).await })
            .await;
        let app = built.map_err(|error| {
            Error::new(Code::ReloadFailed, format!("the app could not be built: {error}"))
                .notes(error.diagnostic().notes)
                .notes(self.shared.lock().advice_on_replaced().filter(|_| error.0.place.is_none()))
                .in_file(error.0.place.clone())
        })?;
        let provider = &self.resources.provider;
        app.relaxed_rules.iter().try_for_each(|rule| provider.relax(rule))?;
        app.chunking.into_iter().for_each(|chunking| provider.set_chunking(chunking));
        self.shared.lock().app = Some(Arc::new(app.with_default_state(&env)));
        Ok(())
    }

    fn take_executor(&self) -> Option<Runtime> {
        self.executor.as_ref().and_then(|slot| lock(slot).take())
    }

    pub(crate) fn read<T>(&self, fold: impl FnOnce(&EventLog) -> T) -> T {
        fold(&self.shared.lock().log)
    }
}

impl Drop for TestRuntime {
    fn drop(&mut self) {
        let ended = self.shared.lock().close();
        drop(ended);
        if let Some(executor) = self.take_executor() {
            executor.shutdown_background();
        }
        verdict::tear_down(&self.shared, self.resources.close());
        verdict::conclude(&self.shared);
    }
}
