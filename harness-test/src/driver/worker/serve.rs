//! The worker's own side: it builds the app, and runs jobs until its parent goes.

use std::cell::Cell;
use std::io::Write;
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::rc::Rc;
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Duration;

use mock::serving::lock;
use serde::Serialize;
use serde_json::Value;
use tokio::sync::OnceCell;
use tokio::task::LocalSet;

use super::control_socket::{self, is_worker};
use super::live::ThroughParent;
use super::log::Stream;
use super::protocol::{
    DONE, EVENT, Executed, HELLO, Hello, Job, LIVE_VARIABLE, PROTOCOL, RECORD, REPLACED_VARIABLE,
    ROOT_VARIABLE, SCRATCH_VARIABLE, SECRET,
};
use super::tracing::Forwarder;
use crate::app::{App, Env, Produces};
use crate::child_process::{adopt_orphans, end_descendants};
use crate::driver::verbs::{Command, CommandResult, Level, execute};
use crate::error::Error;
use crate::guard::secrets;
#[cfg(feature = "protocols")]
use crate::protocols::app_from_config;
use crate::runtime::{AppFn, TestRuntime, app_fn, isolation, verdict};

/// A real model takes its time.
const LIVE_TIMEOUT: Duration = Duration::from_mins(5);

static SCRATCH: OnceLock<PathBuf> = OnceLock::new();

/// Settles this process in as a worker, and returns the socket to its parent.
pub(crate) fn become_isolated() -> UnixStream {
    let root = PathBuf::from(std::env::var_os(ROOT_VARIABLE).unwrap_or_default());
    std::env::var_os(SCRATCH_VARIABLE).and_then(|scratch| SCRATCH.set(scratch.into()).ok());
    let replaced = std::env::var(REPLACED_VARIABLE).unwrap_or_default();
    let replaced = replaced.split_terminator(',').map(str::to_owned).collect();
    adopt_orphans();
    let (socket, listeners) = control_socket::take().expect("the parent has sent the listeners");
    isolation::isolate(root, listeners, replaced);
    socket
}

/// If this process was started as a worker, serves `app` and never returns.
pub fn serve_if_worker<R: Produces<App, Shape>, Shape>(
    app: impl Fn(Env) -> R + Send + Sync + 'static,
) {
    if !is_worker() {
        return;
    }

    let is_live = std::env::var_os(LIVE_VARIABLE).is_some();
    let (socket, app) = (become_isolated(), with_config(app_fn(app)));
    // A Rust test that calls this is inside a runtime already, so the worker takes a new thread.
    match tokio::runtime::Handle::try_current() {
        Ok(_) => drop(std::thread::spawn(move || serve(socket, app, is_live)).join()),
        Err(_) => serve(socket, app, is_live),
    }
    exit(0);
}

/// Ends a worker, and all that it started.
pub(crate) fn exit(status: i32) -> ! {
    end_descendants();
    // The parent may have been killed, and cannot then clear up.
    SCRATCH.get().and_then(|scratch| std::fs::remove_dir_all(scratch).ok());
    std::process::exit(status)
}

/// Builds `app` as a worker would, for a Rust test of the same app as the scenarios.
pub fn as_in_a_worker<R: Produces<App, Shape>, Shape>(
    app: impl Fn(Env) -> R + Send + Sync + 'static,
    env: Env,
) -> BuildingApp {
    with_config(app_fn(app))(env)
}

/// What [`as_in_a_worker`] returns.
pub type BuildingApp = mock::serving::BoxFuture<'static, crate::error::Result<App>>;

/// Adds what the project's `harness.toml` declares to the user's app.
fn with_config(app: AppFn) -> AppFn {
    Arc::new(move |env| {
        let config = env.root().join("harness.toml");
        let declared = config.exists().then(|| app_from_config(config, &env)).transpose();
        let built = declared.map(|declared| (declared.unwrap_or_default(), app(env)));
        Box::pin(async move {
            let (declared, written) = built?;
            Ok(written.await?.merge(declared))
        })
    })
}

/// To pass over the file would be to test another app than the command line does.
#[cfg(not(feature = "protocols"))]
fn app_from_config(_path: PathBuf, _env: &Env) -> Result<App, Error> {
    Err(Error::invalid("this project has a harness.toml, which this build cannot read")
        .help("run `cargo add --dev harness-test --features protocols`"))
}

/// Writes lines to the parent, from any thread.
#[derive(Clone)]
pub(super) struct Outbox(Arc<Mutex<UnixStream>>);

impl Outbox {
    pub(super) fn send(&self, tag: u8, message: &impl Serialize) {
        let mut line = vec![tag];
        serde_json::to_writer(&mut line, message).expect("our types have string keys");
        line.push(b'\n');
        // If the parent has gone, the read of the next job ends the worker.
        lock(&self.0).write_all(&line).ok();
    }

    pub(super) fn log(&self, stream: Stream, level: Level, message: &str) {
        self.send(RECORD, &(stream, level, message));
    }
}

struct Worker {
    outbox: Outbox,
    app: AppFn,
    relay: Option<Arc<ThroughParent>>,
    built: OnceCell<Result<Built, Error>>,
    alarms_sent: Cell<usize>,
    late_changes_sent: Cell<usize>,
}

struct Built {
    runtime: TestRuntime,
    starting_state: Value,
}

fn serve(socket: UnixStream, app: AppFn, is_live: bool) {
    let outbox = Outbox(Arc::new(Mutex::new(
        socket.try_clone().expect("the process can open one more file"),
    )));
    outbox.send(HELLO, &Hello { protocol: PROTOCOL });
    let to_parent = outbox.clone();
    secrets::on_learned(move |secret| to_parent.send(SECRET, &secret));
    let relay = is_live.then(|| Arc::new(ThroughParent::new(outbox.clone())));
    let worker = Rc::new(Worker {
        outbox,
        app,
        relay,
        built: OnceCell::new(),
        alarms_sent: 0.into(),
        late_changes_sent: 0.into(),
    });
    let executor = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()
        .expect("the process can poll");
    let (jobs, mut inbox) = tokio::sync::mpsc::unbounded_channel();
    // A blocking read, since writes share the socket and must block.
    std::thread::spawn(move || {
        let lines = std::io::BufRead::lines(std::io::BufReader::new(socket));
        lines.map_while(Result::ok).try_for_each(|line| jobs.send(line)).ok();
    });
    LocalSet::new().block_on(&executor, async {
        while let Some(line) = inbox.recv().await {
            let read = serde_json::from_str::<(u64, Job)>(&line);
            let Ok((id, job)) = read.inspect_err(|error| eprintln!("cannot read a job: {error}"))
            else {
                break;
            };
            // Jobs overlap, so that a stop can reach a run that a send is waiting for.
            let worker = worker.clone();
            tokio::task::spawn_local(async move {
                match (job, &worker.relay) {
                    (Job::Fetched(fetched), Some(relay)) => relay.deliver(id, fetched),
                    (job, _) => worker.outbox.send(DONE, &(id, worker.work(job).await)),
                }
            });
        }
    });
    drop(worker);
    executor.shutdown_background();
}

impl Worker {
    async fn build(&self) -> Result<Built, Error> {
        let (outbox, forwarder) = (self.outbox.clone(), Forwarder::new(self.outbox.clone()));
        let mut builder = TestRuntime::builder().own_runtime();
        builder.observer = Some(Box::new(move |event| {
            outbox.send(EVENT, event);
            event.log_line().inspect(|line| outbox.log(Stream::Harness, Level::Warn, line));
        }));
        if let Some(relay) = &self.relay {
            builder = builder.timeout(LIVE_TIMEOUT);
            builder.relay = Some(relay.clone());
        }
        let runtime = builder.start(forwarder.listening_to(self.app.clone())).await?;
        let starting_state = runtime.state().await.unwrap_or_default();
        Ok(Built { runtime, starting_state })
    }

    async fn work(&self, job: Job) -> Executed {
        let Built { runtime, starting_state } = match self.built.get_or_init(|| self.build()).await
        {
            Ok(built) => built,
            Err(error) => return Err(error.clone()).into(),
        };
        let done = |()| CommandResult::Printed(Value::Null);
        let result = match job {
            Job::Ready | Job::Fetched(_) => Ok(done(())),
            Job::StartingState => Ok(CommandResult::State(starting_state.clone())),
            Job::CheckScript => check_script(runtime).await.map(done),
            Job::Command(command) => match *command {
                Command::Restart { .. } => runtime.restart_after(end_descendants).await.map(done),
                command => execute(runtime, command).await,
            },
        };
        runtime.read(|trace| {
            let failing_troubles = trace.failing_troubles
                [self.alarms_sent.replace(trace.failing_troubles.len())..]
                .to_vec();
            let late = &trace.late_changes;
            let late_changes = late[self.late_changes_sent.replace(late.len())..].to_vec();
            Executed { result, failing_troubles, late_changes }
        })
    }
}

async fn check_script(runtime: &TestRuntime) -> Result<(), Error> {
    runtime.let_runs_finish().await;
    runtime.note_late_changes().await;
    let unused = runtime.model().unused();
    let Some((position, _)) = unused.first() else { return Ok(()) };
    let failure = runtime.read(|trace| verdict::unused_replies(&unused, trace));
    Err(Error::invalid(failure.title)
        .detail("position", *position)
        .detail("positions", unused.iter().map(|(position, _)| *position).collect::<Value>())
        .label("no request took this")
        .notes(failure.notes))
}
