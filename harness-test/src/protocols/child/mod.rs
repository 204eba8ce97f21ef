//! A running program: started on first use, watched while it lives, and killed with the app.
//!
//! Its pipes are served by plain threads, so they work whatever the test's runtime is doing, and
//! what it prints is captured with the test that started it.

mod keeper;
mod output;

use std::io::ErrorKind;
use std::path::Path;
use std::process::{ChildStdin, ChildStdout, ExitStatus, Stdio};
use std::sync::{Arc, Mutex, mpsc};
use std::thread;
use std::time::Duration;

use tokio::sync::watch;

use self::keeper::Lifeline;
pub(super) use self::output::Pipe;
use self::output::ProgramOutput;
use super::Program;
use crate::app::{Env, Reporter, StatusSource};
use crate::error::{Code, Error};
use mock::serving::background::within;
use mock::serving::lock;

/// How long what is already on its way may take: an exit after a closed pipe, or the reverse.
const GRACE: Duration = Duration::from_secs(2);

/// To drop it is to kill the program and all that it started, and to wait until they are gone.
pub(super) struct Child {
    keeper: std::process::Child,
    pub(super) life: Arc<Life>,
    /// Its scratch folders must not be removed while it can still write there.
    _app: Env,
}

/// What can be known of a child, and done to it, without keeping it alive.
pub(super) struct Life {
    pub(super) name: String,
    pub(super) output: ProgramOutput,
    lifeline: Lifeline,
    /// Who hears of its death. Nobody does before it is ready, or once we end it ourselves.
    mourner: Mutex<Option<Reporter>>,
    /// What it did that we killed it for.
    offence: Mutex<Option<String>>,
    /// What we wait for, until it is ready.
    awaited: Mutex<Option<String>>,
    death: watch::Sender<Option<Death>>,
}

#[derive(Clone)]
pub(super) struct Death {
    pub(super) succeeded: bool,
    pub(super) message: String,
}

impl Child {
    /// Starts the program. Its stdout is for the caller to read.
    pub(super) fn start(program: &Program) -> Result<(Self, ChildStdin, ChildStdout), Error> {
        let spawned = program.prepare().and_then(|mut command| {
            command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
            Lifeline::spawn(command)
        });
        let (lifeline, mut keeper) = spawned.map_err(|error| cannot_start(program, &error))?;
        let pipes = (keeper.stdin.take(), keeper.stdout.take(), keeper.stderr.take());
        let (Some(stdin), Some(stdout), Some(stderr)) = pipes else {
            unreachable!("all are piped")
        };
        let life = Arc::new(Life {
            name: program.name(),
            output: ProgramOutput::default(),
            lifeline,
            mourner: Mutex::default(),
            offence: Mutex::default(),
            awaited: Mutex::default(),
            death: watch::Sender::new(None),
        });
        program.app.host.add_status_source(Arc::<Life>::downgrade(&life));

        let (reading, all_read) = mpsc::channel::<()>();
        let (reader, watcher) = (life.clone(), life.clone());
        thread::spawn(move || {
            reader.output.pass_on(Pipe::Stderr, stderr);
            drop(reading);
        });
        thread::spawn(move || {
            let status = watcher.lifeline.wait();
            let _ = all_read.recv_timeout(GRACE);
            watcher.record_death(status);
        });
        Ok((Self { keeper, life, _app: program.app.clone() }, stdin, stdout))
    }

    /// Starts a program that talks by other means than its pipes. Its stdin stays open for as long
    /// as the caller holds it.
    pub(super) fn start_logged(program: &Program) -> Result<(Self, ChildStdin), Error> {
        let (child, stdin, stdout) = Self::start(program)?;
        let life = child.life.clone();
        thread::spawn(move || life.output.pass_on(Pipe::Stdout, stdout));
        Ok((child, stdin))
    }
}

impl Drop for Child {
    fn drop(&mut self) {
        lock(&self.life.mourner).take();
        self.life.lifeline.cut();
        let _ = self.keeper.wait();
    }
}

impl Life {
    /// Says what its start waits for, in case that never comes.
    pub(super) fn awaits(&self, what: String) {
        *lock(&self.awaited) = Some(what);
    }

    /// Kills it for what it did, which reads on from its name.
    pub(super) fn kill_for(&self, offence: impl Into<String>) {
        lock(&self.offence).get_or_insert_with(|| offence.into());
        self.lifeline.cut();
    }

    pub(super) async fn died(&self) -> Death {
        let mut deaths = self.death.subscribe();
        let death = deaths.wait_for(Option::is_some).await.ok().and_then(|death| death.clone());
        death.expect("`self` holds the sender")
    }

    /// Its death, if that follows soon: a broken pipe is often the first sign of one.
    pub(super) async fn dying(&self) -> Option<Death> {
        within(GRACE, self.died()).await
    }

    /// What it did, which reads on from its name, and then the end of its output.
    pub(super) fn describe(&self, what: &str) -> String {
        format!("`{}` {what}; {}", self.name, self.output.tail())
    }

    fn record_death(&self, status: Option<ExitStatus>) {
        let what = lock(&self.offence).take().unwrap_or_else(|| match status {
            Some(status) => format!("ended ({status})"),
            None => "was killed".to_owned(),
        });
        let message = self.describe(&what);
        // The lock is held throughout, so that `Lazy` either sees the death or has it reported.
        let mut mourner = lock(&self.mourner);
        if let Some(reporter) = mourner.take() {
            reporter.crashed(&message);
        }
        let succeeded = status.is_some_and(|status| status.success());
        self.death.send_replace(Some(Death { succeeded, message }));
    }
}

impl StatusSource for Life {
    fn describe_status(&self) -> Option<String> {
        let what = match &*lock(&self.awaited) {
            Some(awaited) => format!("has not {awaited}"),
            None => "is running".to_owned(),
        };
        self.death.borrow().is_none().then(|| self.describe(&what))
    }
}

fn cannot_start(program: &Program, error: &std::io::Error) -> Error {
    let given = program.words.first().map_or_default(|word| program.expand(word));
    let advice = match error.kind() {
        ErrorKind::NotFound if !given.starts_with('/') => {
            "; it is looked for on PATH or from the scratch folder, so begin a path in the project \
             with `{root}/`"
        }
        ErrorKind::NotFound if Path::new(&given).is_file() => {
            "; the file is there, so check its `#!` line, which must not end in CRLF"
        }
        _ => "",
    };
    Error::new(Code::ReloadFailed, format!("cannot start `{given}`: {error}{advice}"))
}

/// A connection to a child that is made on first use, and made anew once the child has died.
pub(super) struct Lazy<T>(tokio::sync::Mutex<Option<(Arc<T>, Arc<Life>)>>);

impl<T> Lazy<T> {
    pub(super) fn new() -> Self {
        Self(None.into())
    }

    /// A failure to start counts as a crash, so that no snapshot can accept it.
    pub(super) async fn get(
        &self,
        program: &Program,
        connect: impl Future<Output = Result<(T, Arc<Life>), Error>>,
    ) -> Result<Arc<T>, Error> {
        let mut slot = self.0.lock().await;
        if let Some((connection, life)) = &*slot
            && life.death.borrow().is_none()
        {
            return Ok(connection.clone());
        }
        let reporter = program.app.reporter();
        let ready = connect.await.and_then(|(connection, life)| {
            lock(&life.awaited).take();
            let mut mourner = lock(&life.mourner);
            if let Some(death) = &*life.death.borrow() {
                return Err(Error::new(Code::CommandFailed, &death.message));
            }
            *mourner = Some(reporter.clone());
            Ok((Arc::new(connection), life.clone()))
        });
        let ready = ready.map_err(|error| {
            let advice = program.stray_path().map(|path| {
                format!("\nit runs in a scratch folder, so for `{path}` write `{{root}}/{path}`")
            });
            let message = format!("{}{}", error.message(), advice.unwrap_or_default());
            reporter.crashed(&message);
            Error::new(Code::ReloadFailed, message)
        })?;
        Ok(slot.insert(ready).0.clone())
    }
}
