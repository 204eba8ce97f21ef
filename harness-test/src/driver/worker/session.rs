//! A series of workers, one to a generation, behind one way to run a command.

use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use mock::serving::lock;
use serde_json::{Value, json};

use super::launch::Launcher;
use super::live::{Live, OnRecorded, Upstream};
use super::log::Log;
use super::process::{Process, WorkerExit};
use super::protocol::{Executed, Job};
use crate::driver::verbs::{Command, CommandResult, LogQuery};
use crate::error::{Code, Error};
use crate::scratch::{dir_in, home_in};

/// Hears of each event of the trace, as a line of JSON.
pub(super) type OnEvent = Arc<dyn Fn(&str) + Send + Sync>;

/// Runs commands in a worker, which it starts when the first one comes. Commands may overlap.
pub struct Session {
    log: Arc<Log>,
    on_event: OnEvent,
    live: Option<Live>,
    current: Mutex<Current>,
}

struct Current {
    launcher: Launcher,
    generation: u64,
    process: Option<Arc<Process>>,
    log_cursor: Option<String>,
}

impl Session {
    /// A session whose first worker will be the given generation.
    pub fn new(launcher: Launcher, generation: u64, log: Arc<Log>, on_event: OnEvent) -> Self {
        Self {
            log,
            on_event,
            live: None,
            current: Mutex::new(Current { launcher, generation, process: None, log_cursor: None }),
        }
    }

    /// Has `upstream` answer each request that the script has no reply for.
    #[must_use]
    pub fn live(self, upstream: Arc<dyn Upstream>, on_recorded: OnRecorded) -> Self {
        Self { live: Some(Live { upstream, on_recorded }), ..self }
    }

    /// Runs any verb but `audit`, which needs many sessions.
    pub async fn execute(&self, command: &Command) -> Executed {
        let job = Job::Command(Box::new(command.clone()));
        let previous = self.generation();
        match command {
            Command::Logs(query) => self.logs(query.clone()).await.into(),
            Command::Restart { keep_data: false } => {
                let restarted = self.restart().await;
                let json =
                    json!({ "generation": self.generation(), "previousGeneration": previous });
                restarted.map(|()| CommandResult::Printed(json)).into()
            }
            Command::Restart { keep_data: true } => {
                let executed = self.work(&job, "restart").await;
                let json = json!({ "generation": previous, "keptData": true });
                Executed {
                    result: executed.result.and(Ok(CommandResult::Printed(json))),
                    ..executed
                }
            }
            _ => self.work(&job, command.verb()).await,
        }
    }

    /// Ends the worker, and starts the next generation.
    pub async fn restart(&self) -> Result<(), Error> {
        self.end().await;
        lock(&self.current).generation += 1;
        self.ready().await
    }

    /// Waits until the app is built.
    pub async fn ready(&self) -> Result<(), Error> {
        self.work(&Job::Ready, "start").await.result.map(drop)
    }

    /// Lets the worker run its teardowns, and ends it.
    pub async fn end(&self) {
        let process = lock(&self.current).process.take();
        if let Some(process) = process {
            process.end().await;
        }
    }

    /// The number of the current generation.
    pub fn generation(&self) -> u64 {
        lock(&self.current).generation
    }

    /// The id of the worker's process, while it lives.
    pub fn pid(&self) -> Option<u32> {
        lock(&self.current)
            .process
            .as_ref()
            .filter(|process| process.is_alive())
            .map(|process| process.pid)
    }

    /// The worker's scratch folder and its `HOME`, once it has started.
    pub fn folders(&self) -> Option<[PathBuf; 2]> {
        lock(&self.current)
            .process
            .as_ref()
            .map(|process| [dir_in(&process.scratch), home_in(&process.scratch)])
    }

    /// Refuses if a reply has gone unused. `details.position` is its place among the replies.
    pub(crate) async fn check_script(&self) -> Executed {
        self.work(&Job::CheckScript, "model").await
    }

    /// The places, among all the replies, of those that have gone unused.
    pub async fn unused_replies(&self) -> Vec<usize> {
        let refusal = self.check_script().await.result.err();
        let positions = refusal.and_then(|refusal| refusal.details().get("positions").cloned());
        positions.and_then(|positions| serde_json::from_value(positions).ok()).unwrap_or_default()
    }

    pub(crate) async fn starting_state(&self) -> Value {
        self.work(&Job::StartingState, "state").await.result.map_or_default(|it| it.to_json())
    }

    async fn logs(&self, mut query: LogQuery) -> Result<CommandResult, Error> {
        if lock(&self.current).process.is_none() {
            // What the app prints as it starts is worth reading even if it then fails.
            self.ready().await.ok();
        }
        if query.cursor.as_deref() == Some("last") {
            query.cursor = lock(&self.current).log_cursor.clone();
        }
        let (page, cursor) = self.log.query(&query)?;
        lock(&self.current).log_cursor = Some(cursor);
        Ok(page)
    }

    async fn work(&self, job: &Job, verb: &str) -> Executed {
        match self.process() {
            Ok(process) => {
                process.work(job).await.unwrap_or_else(|death| Err(died(death, verb)).into())
            }
            Err(error) => Err(error).into(),
        }
    }

    fn process(&self) -> Result<Arc<Process>, Error> {
        let current = &mut *lock(&self.current);
        if let Some(process) = &current.process {
            return Ok(process.clone());
        }
        let started = Process::start(
            &current.launcher,
            current.generation,
            self.log.clone(),
            self.on_event.clone(),
            self.live.clone(),
        );
        let process = started.map_err(|error| {
            Error::new(
                Code::ReloadFailed,
                format!("cannot start {}: {error}", current.launcher.program.display()),
            )
        })?;
        Ok(current.process.insert(Arc::new(process)).clone())
    }
}

fn died(death: WorkerExit, verb: &str) -> Error {
    let notes = death.last_output.under("its last output was:").into_iter().chain(death.advice);
    match death.had_started {
        true => Error::new(Code::OutcomeUnknown, format!("the app's process {}", death.how))
            .detail("verb", verb)
            .label("this may or may not have had its effect")
            .notes(notes)
            .help("see what ended it with `logs`; `restart` starts a new one"),
        false => Error::new(Code::ReloadFailed, format!("the worker did not start: it {}", death.how))
            .notes(notes)
            .help("its target needs `harness = false` in Cargo.toml, `harness_test::scenarios!(app)`, and the same version as this command"),
    }
}
