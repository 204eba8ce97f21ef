//! The supervisor's side: it holds the current generation, and replaces it when it must.

use std::cell::{Cell, RefCell};
use std::io;
use std::os::fd::AsFd;
use std::path::Path;
use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, Instant};

use harness_test::driver::trace_file::Store;
use harness_test::driver::verbs::CommandResult::{self, Printed};
use harness_test::driver::verbs::Level;
use harness_test::driver::worker::{Author, Log};
use harness_test::{Error, Result};
use serde_json::json;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::{UnixListener, UnixStream};
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::mpsc::{UnboundedSender, unbounded_channel};
use tokio::sync::{Mutex, Notify};
use tokio::task::{JoinSet, LocalSet};

use super::generation::Generation;
use super::protocol::{
    Build, PROTOCOL, SOCKET, SUPERVISE, SupervisorMessage, SupervisorRequest, SupervisorResponse,
    line,
};
use super::watch::Stamps;
use super::{newest_generation, open_log};
use crate::journal::prune;
use crate::live::RealProvider;

const USUAL_IDLE: Duration = Duration::from_mins(30);

/// How often it looks whether it is still wanted.
const TICK: Duration = Duration::from_millis(500);

/// How long commands have to hear their answers, once the worker has ended.
const LAST_WORDS: Duration = Duration::from_secs(2);

/// If this process was started as a supervisor, serves and never returns.
pub(crate) fn serve_if_supervisor() {
    if std::env::args_os().skip(1).eq([SUPERVISE]) {
        std::process::exit(serve().map_or(1, |()| 0));
    }
}

fn serve() -> Result<()> {
    let store = Store::at(std::fs::canonicalize("..")?);
    let supervisor = Rc::new(Supervisor {
        log: Arc::new(open_log(&store)?),
        store,
        current: RefCell::default(),
        changing: Mutex::default(),
        live: RefCell::default(),
        idle: USUAL_IDLE.into(),
        is_stopping: Cell::default(),
        stopped: Notify::new(),
    });
    let executor = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    Ok(LocalSet::new().block_on(&executor, supervisor.listen())?)
}

struct Supervisor {
    store: Store,
    log: Arc<Log>,
    current: RefCell<Option<Rc<Generation>>>,
    /// Held while a generation starts, so that commands which come together start one.
    changing: Mutex<()>,
    live: RefCell<Option<RealProvider>>,
    idle: Cell<Duration>,
    is_stopping: Cell<bool>,
    stopped: Notify,
}

impl Supervisor {
    async fn listen(self: Rc<Self>) -> io::Result<()> {
        let socket = io::stdin().as_fd().try_clone_to_owned()?;
        let listener = std::os::unix::net::UnixListener::from(socket);
        listener.set_nonblocking(true)?;
        let listener = UnixListener::from_std(listener)?;
        let mut terminate = signal(SignalKind::terminate())?;
        let (mut commands, mut last_used) = (JoinSet::new(), Instant::now());
        let why = loop {
            tokio::select! {
                Ok((socket, _)) = listener.accept() => drop(commands.spawn_local(self.clone().converse(socket))),
                Some(_) = commands.join_next() => last_used = Instant::now(),
                () = self.stopped.notified() => break "it was stopped",
                _ = terminate.recv() => break "it got SIGTERM",
                () = tokio::time::sleep(TICK), if commands.is_empty() => {
                    if last_used.elapsed() > self.idle.get() {
                        break "it was idle";
                    }
                    if !Path::new(SOCKET).exists() {
                        break "its socket was removed";
                    }
                }
            }
        };
        self.stop().await;
        self.note(Level::Info, &format!("the supervisor ended: {why}"));
        tokio::time::timeout(LAST_WORDS, commands.join_all()).await.ok();
        Ok(())
    }

    /// Serves one command, to its end even if whoever gave it has gone: the journal needs its result.
    async fn converse(self: Rc<Self>, socket: UnixStream) -> io::Result<()> {
        // With no greeting, the command starts a supervisor that knows where the folder is now.
        if !self.store.dir().exists() {
            self.stop().await;
            self.stopped.notify_one();
        }
        if self.is_stopping.get() {
            return Ok(());
        }
        let (mut socket, mut request) = (BufReader::new(socket), String::new());
        socket.write_all(&line(&SupervisorMessage::Greeting(PROTOCOL))?).await?;
        socket.read_line(&mut request).await?;
        let request = serde_json::from_str(&request)?;
        let (listener, mut events) = unbounded_channel();
        let (is_answered, mut answer) = (Notify::new(), None);
        let answering = async {
            answer = Some(self.answer(request, listener).await);
            is_answered.notify_one();
        };
        // Apart from the answering, so that a slow reader does not hold up the journal.
        let streaming = async {
            loop {
                tokio::select! {
                    biased;
                    Some(event) = events.recv() => socket.write_all(&line(&SupervisorMessage::Event(event))?).await?,
                    () = is_answered.notified() => return io::Result::Ok(()),
                }
            }
        };
        tokio::join!(answering, streaming).1?;
        socket.write_all(&line(&answer.map(SupervisorMessage::SupervisorResponse))?).await
    }

    async fn answer(
        &self,
        request: SupervisorRequest,
        listener: UnboundedSender<String>,
    ) -> SupervisorResponse {
        let (mut notices, mut ran_in) = (Vec::new(), None);
        let result = async {
            match request {
                SupervisorRequest::Run { build, command, words, base, stream } => {
                    let generation = self.generation_for(build, &mut notices).await?;
                    ran_in = Some(generation.number);
                    generation.take_turn(stream.then_some(listener)).await;
                    generation.run(&command, &words, &base, &mut notices).await
                }
                SupervisorRequest::Start { build, live, idle } => {
                    self.live.replace(live);
                    self.idle.set(idle.unwrap_or(self.idle.get()));
                    self.generation_for(build, &mut notices).await.map(|_| self.status())
                }
                SupervisorRequest::Restart { build } => {
                    let _alone = self.changing.lock().await;
                    let previous = newest_generation(&self.store);
                    let number = self.replace_generation(build, &mut notices).await?.number;
                    Ok(Printed(json!({ "generation": number, "previousGeneration": previous })))
                }
                SupervisorRequest::Status => Ok(self.status()),
                SupervisorRequest::Stop => {
                    self.stop().await;
                    self.stopped.notify_one();
                    Ok(Printed(json!({ "stopped": true })))
                }
            }
        }
        .await;
        SupervisorResponse {
            result,
            generation: ran_in.unwrap_or_else(|| newest_generation(&self.store)),
            notices,
        }
    }

    /// The current generation if it is alive and up to date, and otherwise a new one.
    async fn generation_for(
        &self,
        build: Build,
        notices: &mut Vec<String>,
    ) -> Result<Rc<Generation>, Error> {
        let _alone = self.changing.lock().await;
        let flaw = match self.current.borrow().as_ref() {
            Some(current) => {
                let (stamps, live) = (Stamps::of(&build.launcher)?, self.live.borrow());
                match current.flaw(&build.launcher.program, &stamps, live.as_ref()) {
                    Some(flaw) => flaw,
                    None => return Ok(current.clone()),
                }
            }
            None => "no worker was running".into(),
        };
        let is_first = newest_generation(&self.store) == 0;
        if !is_first {
            self.note(Level::Info, &format!("reloading: {flaw}"));
        }
        let next = self.replace_generation(build, notices).await?;
        if !is_first {
            notices.push(format!(
                "{flaw}, so this is generation {}, with no threads and no queued replies; \
                 `restart --replay` runs the earlier commands again",
                next.number
            ));
        }
        Ok(next)
    }

    async fn replace_generation(
        &self,
        build: Build,
        notices: &mut Vec<String>,
    ) -> Result<Rc<Generation>, Error> {
        self.end_generation().await;
        if self.is_stopping.get() {
            return Err(Error::invalid("the worker was stopped before this could run"));
        }
        let (stamps, live) = (Stamps::of(&build.launcher)?, self.live.borrow().clone());
        let next = Rc::new(Generation::next(&self.store, self.log.clone(), build, stamps, live)?);
        self.current.replace(Some(next.clone()));
        notices.extend(prune(&self.store));
        if let Err(refusal) = next.session.ready().await {
            self.note(Level::Error, &format!("reload failed: {refusal}"));
            self.end_generation().await;
            return Err(refusal.detail("attemptedGeneration", next.number));
        }
        self.note(Level::Info, &format!("generation {} is ready", next.number));
        Ok(next)
    }

    async fn end_generation(&self) {
        if let Some(generation) = self.current.take() {
            generation.session.end().await;
        }
    }

    async fn stop(&self) {
        // From here on a command starts another supervisor, whose socket must be left alone.
        if !self.is_stopping.replace(true) {
            std::fs::remove_file(SOCKET).ok();
        }
        self.end_generation().await;
    }

    fn status(&self) -> CommandResult {
        let current = self.current.borrow();
        let pid = current.as_ref().and_then(|current| current.session.pid());
        let mut status = json!({
            "running": pid.is_some(),
            "pid": pid,
            "supervisorPid": std::process::id(),
            "live": self.live.borrow().as_ref().map(|provider| &provider.url),
            "idleTimeout": humantime::format_duration(self.idle.get()).to_string(),
        });
        if let Some(current) = current.as_ref().filter(|_| pid.is_some()) {
            let [dir, _] = current.session.folders().unwrap_or_default();
            status["program"] = current.launcher.program.to_string_lossy().into();
            status["dir"] = dir.to_string_lossy().into();
            status["watchedFiles"] = current.stamps.borrow().count().into();
        }
        Printed(status)
    }

    fn note(&self, level: Level, message: &str) {
        let generation = newest_generation(&self.store);
        self.log.note(Author { generation, pid: std::process::id() }, level, message);
    }
}
