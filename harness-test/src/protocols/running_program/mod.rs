//! A running program: started on first use, watched while it lives, and killed with the app.
//!
//! Its pipes are served by plain threads, so they work whatever the test's runtime is doing, and
//! what it prints is captured with the test that started it.

mod output;

use std::io::ErrorKind;
use std::path::Path;
use std::process::{ChildStdin, ChildStdout, ExitStatus, Stdio};
use std::sync::{Arc, Mutex, mpsc};
use std::thread;
use std::time::Duration;

use mock::serving::background::within;
use mock::serving::lock;
use tokio::sync::watch;

pub(super) use self::output::Pipe;
use self::output::ProgramOutput;
use super::Program;
use crate::app::{Env, Reporter, StatusSource};
use crate::child_process::{ChildProcess, Reaper};
use crate::error::{Code, Error};

/// How long what is already on its way may take: an exit after a closed pipe, or the reverse.
const GRACE: Duration = Duration::from_secs(2);

/// To drop it is to kill the program and all that it started, and to wait until they are gone.
pub(super) struct RunningProgram {
    process: ChildProcess,
    pub(super) handle: Arc<ProgramHandle>,
    /// Its scratch folders must not be removed while it can still write there.
    _app: Env,
}

/// Watches a running program, and can kill it, without keeping it alive.
pub(super) struct ProgramHandle {
    pub(super) name: String,
    pub(super) output: ProgramOutput,
    reaper: Reaper,
    /// Reports its exit as a crash. There is none before it is ready, or once we end it ourselves.
    crash_reporter: Mutex<Option<Reporter>>,
    /// What it did that we killed it for.
    kill_reason: Mutex<Option<String>>,
    /// What we wait for, until it is ready.
    awaited: Mutex<Option<String>>,
    exit: watch::Sender<Option<ProgramExit>>,
}

#[derive(Clone)]
pub(super) struct ProgramExit {
    pub(super) succeeded: bool,
    pub(super) message: String,
}

impl RunningProgram {
    /// Starts the program. Its stdout is for the caller to read.
    pub(super) fn start(program: &Program) -> Result<(Self, ChildStdin, ChildStdout), Error> {
        let spawned = program.prepare().and_then(|mut command| {
            command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
            Reaper::spawn(command)
        });
        let (reaper, mut process) = spawned.map_err(|error| cannot_start(program, &error))?;
        let child = &mut process.child;
        let pipes = (child.stdin.take(), child.stdout.take(), child.stderr.take());
        let (Some(stdin), Some(stdout), Some(stderr)) = pipes else {
            unreachable!("all are piped")
        };
        let handle = Arc::new(ProgramHandle {
            name: program.name(),
            output: ProgramOutput::default(),
            reaper,
            crash_reporter: Mutex::default(),
            kill_reason: Mutex::default(),
            awaited: Mutex::default(),
            exit: watch::Sender::new(None),
        });
        program.app.host.add_status_source(Arc::<ProgramHandle>::downgrade(&handle));

        let (reading, all_read) = mpsc::channel::<()>();
        let (reader, watcher) = (handle.clone(), handle.clone());
        thread::spawn(move || {
            reader.output.pass_on(Pipe::Stderr, stderr);
            drop(reading);
        });
        thread::spawn(move || {
            let status = watcher.reaper.wait();
            let _ = all_read.recv_timeout(GRACE);
            watcher.record_exit(status);
        });
        Ok((Self { process, handle, _app: program.app.clone() }, stdin, stdout))
    }

    /// Starts a program that talks by other means than its pipes. Its stdin stays open for as long
    /// as the caller holds it.
    pub(super) fn start_logged(program: &Program) -> Result<(Self, ChildStdin), Error> {
        let (child, stdin, stdout) = Self::start(program)?;
        let handle = child.handle.clone();
        thread::spawn(move || handle.output.pass_on(Pipe::Stdout, stdout));
        Ok((child, stdin))
    }
}

impl Drop for RunningProgram {
    fn drop(&mut self) {
        lock(&self.handle.crash_reporter).take();
        self.handle.reaper.kill_all();
        self.process.wait();
    }
}

impl ProgramHandle {
    /// Says what its start waits for, in case that never comes.
    pub(super) fn awaits(&self, what: String) {
        *lock(&self.awaited) = Some(what);
    }

    /// Kills it for what it did, which reads on from its name.
    pub(super) fn kill_for(&self, kill_reason: impl Into<String>) {
        lock(&self.kill_reason).get_or_insert_with(|| kill_reason.into());
        self.reaper.kill_all();
    }

    pub(super) async fn exited(&self) -> ProgramExit {
        let mut exits = self.exit.subscribe();
        let exit = exits.wait_for(Option::is_some).await.ok().and_then(|exit| exit.clone());
        exit.expect("`self` holds the sender")
    }

    /// Its exit, if that follows soon: a broken pipe is often the first sign of one.
    pub(super) async fn exit_within_grace(&self) -> Option<ProgramExit> {
        within(GRACE, self.exited()).await
    }

    /// What it did, which reads on from its name, and then the end of its output.
    pub(super) fn describe(&self, what: &str) -> String {
        format!("`{}` {what}; {}", self.name, self.output.tail())
    }

    fn record_exit(&self, status: Option<ExitStatus>) {
        let what = lock(&self.kill_reason).take().unwrap_or_else(|| match status {
            Some(status) => format!("ended ({status})"),
            None => "was killed".to_owned(),
        });
        let message = self.describe(&what);
        // The lock is held throughout, so that `LazyConnection` either sees the exit or has it reported.
        let mut crash_reporter = lock(&self.crash_reporter);
        if let Some(reporter) = crash_reporter.take() {
            reporter.crashed(&message);
        }
        let succeeded = status.is_some_and(|status| status.success());
        self.exit.send_replace(Some(ProgramExit { succeeded, message }));
    }
}

impl StatusSource for ProgramHandle {
    fn describe_status(&self) -> Option<String> {
        let what = match &*lock(&self.awaited) {
            Some(awaited) => format!("has not {awaited}"),
            None => "is running".to_owned(),
        };
        self.exit.borrow().is_none().then(|| self.describe(&what))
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
pub(super) struct LazyConnection<T>(tokio::sync::Mutex<Option<(Arc<T>, Arc<ProgramHandle>)>>);

impl<T> LazyConnection<T> {
    pub(super) fn new() -> Self {
        Self(None.into())
    }

    /// A failure to start counts as a crash, so that no snapshot can accept it.
    pub(super) async fn get(
        &self,
        program: &Program,
        connect: impl Future<Output = Result<(T, Arc<ProgramHandle>), Error>>,
    ) -> Result<Arc<T>, Error> {
        let mut slot = self.0.lock().await;
        if let Some((connection, handle)) = &*slot
            && handle.exit.borrow().is_none()
        {
            return Ok(connection.clone());
        }
        let reporter = program.app.reporter();
        let ready = connect.await.and_then(|(connection, handle)| {
            lock(&handle.awaited).take();
            let mut crash_reporter = lock(&handle.crash_reporter);
            if let Some(exit) = &*handle.exit.borrow() {
                return Err(Error::new(Code::CommandFailed, &exit.message));
            }
            *crash_reporter = Some(reporter.clone());
            Ok((Arc::new(connection), handle.clone()))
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
