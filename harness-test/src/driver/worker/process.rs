//! The parent's side of one worker: it sends jobs, and reads results, events and output.

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, Read};
use std::os::fd::OwnedFd;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use mock::serving::lock;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::UnixStream;
use tokio::net::unix::{OwnedReadHalf, OwnedWriteHalf, pipe};
use tokio::sync::{oneshot, watch};

use super::launch::{Launched, Launcher};
use super::live::{Forwarded, Live};
use super::log::{Author, Log, Stream};
use super::protocol::{DONE, EVENT, Executed, FETCH, HELLO, Hello, Job, RECORD, SECRET, USED};
use super::session::OnEvent;
use crate::child_process::{LineSplitter, Tail};
use crate::driver::verbs::Level;
use crate::error::Error;
use crate::guard::{advice_on_replaced, secrets};
use crate::json;
use crate::scratch::dir_in;

/// How long a worker has to run its teardowns, once it is told to end.
const GRACE: Duration = Duration::from_secs(30);

pub(super) struct Process {
    pub(super) pid: u32,
    pub(super) scratch: PathBuf,
    jobs: Jobs,
    waiting: Arc<Mutex<Waiting>>,
    exit: watch::Receiver<Option<WorkerExit>>,
    reader: tokio::task::AbortHandle,
}

/// The way to the worker.
#[derive(Clone)]
struct Jobs {
    socket: Arc<tokio::sync::Mutex<OwnedWriteHalf>>,
    /// What `{dir}` stands for. JSON spells it the same.
    dir: String,
}

impl Jobs {
    async fn send(&self, id: u64, job: &Job) {
        let line = serde_json::to_string(&(id, job)).expect("our types have string keys") + "\n";
        // A failed write means that it has died, which the reader reports.
        self.socket.lock().await.write_all(line.replace("{dir}", &self.dir).as_bytes()).await.ok();
    }
}

#[derive(Default)]
struct Waiting {
    jobs_sent: u64,
    results: HashMap<u64, oneshot::Sender<Executed>>,
    is_ending: bool,
}

/// How a worker ended.
#[derive(Clone)]
pub(super) struct WorkerExit {
    pub(super) how: String,
    /// It had spoken, so it may have run a command.
    pub(super) had_started: bool,
    pub(super) last_output: Tail,
    /// Names the variables that were replaced, if it died before it had done any job.
    pub(super) advice: Option<String>,
}

impl Process {
    pub(super) fn start(
        launcher: &Launcher,
        generation: u64,
        log: Arc<Log>,
        on_event: OnEvent,
        live: Option<Live>,
    ) -> io::Result<Self> {
        let for_live = live.as_ref().map(|live| launcher.live(&*live.upstream));
        let launcher = for_live.as_ref().unwrap_or(launcher);
        let ((stdout, their_stdout), (stderr, their_stderr)) =
            (Output::new(Stream::Stdout)?, Output::new(Stream::Stderr)?);
        let launched = launcher.launch(their_stdout, their_stderr)?;
        launched.control.set_nonblocking(true)?;
        let (control, jobs) = UnixStream::from_std(launched.control.try_clone()?)?.into_split();
        let (pid, scratch) = (launched.process.child.id(), launched.scratch.path().to_owned());
        let dir = dir_in(&scratch).to_string_lossy().into_owned();
        let jobs = Jobs { socket: Arc::new(jobs.into()), dir };
        let (waiting, (exit_sender, exit)) = (Arc::default(), watch::channel(None));
        let author = Author { generation, pid };
        log.note(author, Level::Info, &format!("generation {generation} started"));
        let reader = MessageReader {
            launched,
            log,
            author,
            on_event,
            live,
            jobs: jobs.clone(),
            waiting: Arc::clone(&waiting),
            had_started: false,
            last_output: Tail::default(),
        };
        let reader = tokio::spawn(async move {
            exit_sender.send(Some(reader.run(control, [stdout, stderr]).await))
        })
        .abort_handle();
        Ok(Self { pid, scratch, jobs, waiting, exit, reader })
    }

    pub(super) async fn work(&self, job: &Job) -> Result<Executed, WorkerExit> {
        let (done, result) = oneshot::channel();
        let id = {
            let mut waiting = lock(&self.waiting);
            waiting.jobs_sent += 1;
            let id = waiting.jobs_sent;
            waiting.results.insert(id, done);
            id
        };
        self.jobs.send(id, job).await;
        tokio::select! {
            biased;
            Ok(executed) = result => Ok(executed),
            exit = self.exited() => Err(exit),
        }
    }

    pub(super) fn is_alive(&self) -> bool {
        self.exit.borrow().is_none()
    }

    async fn exited(&self) -> WorkerExit {
        let killed = WorkerExit {
            how: "was killed".into(),
            had_started: true,
            last_output: Tail::default(),
            advice: None,
        };
        self.exit
            .clone()
            .wait_for(Option::is_some)
            .await
            .ok()
            .and_then(|exit| exit.clone())
            .unwrap_or(killed)
    }

    /// Lets it run its teardowns, and then kills it.
    pub(super) async fn end(&self) {
        lock(&self.waiting).is_ending = true;
        let ends = async {
            self.jobs.socket.lock().await.shutdown().await.ok();
            self.exited().await
        };
        tokio::time::timeout(GRACE, ends).await.ok();
        self.reader.abort();
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.reader.abort();
    }
}

/// The worker's standard output or error.
struct Output {
    pipe: File,
    readiness: pipe::Receiver,
    stream: Stream,
    splitter: LineSplitter,
    is_closed: bool,
}

impl Output {
    fn new(stream: Stream) -> io::Result<(Self, io::PipeWriter)> {
        let (ours, theirs) = io::pipe()?;
        let pipe = File::from(OwnedFd::from(ours));
        let readiness = pipe::Receiver::from_file(pipe.try_clone()?)?;
        Ok((
            Self { pipe, readiness, stream, splitter: LineSplitter::default(), is_closed: false },
            theirs,
        ))
    }

    async fn readable(&self) {
        if self.is_closed || self.readiness.readable().await.is_err() {
            return std::future::pending().await;
        }
        // `lines` is about to empty the pipe, so tokio is to wait for more.
        self.readiness.try_io(|| Err::<(), _>(io::ErrorKind::WouldBlock.into())).ok();
    }

    /// The whole lines that are in the pipe now. It is read directly, since tokio may not have
    /// noticed them yet. A pipe holds less than the bound, so only a flood is left for next time.
    fn lines(&mut self) -> Vec<String> {
        let mut bytes = Vec::new();
        self.is_closed = matches!((&self.pipe).take(1 << 20).read_to_end(&mut bytes), Ok(0));
        if bytes.is_empty() && !self.is_closed {
            return Vec::new();
        }
        let mut lines = self.splitter.push(&bytes);
        // The standard test harness speaks first when a worker is started through a test.
        lines.retain(|line| line != "running 1 test");
        lines
    }
}

/// The task that reads all that the worker says and prints, until it ends.
struct MessageReader {
    launched: Launched,
    log: Arc<Log>,
    author: Author,
    on_event: OnEvent,
    live: Option<Live>,
    jobs: Jobs,
    waiting: Arc<Mutex<Waiting>>,
    had_started: bool,
    last_output: Tail,
}

impl MessageReader {
    async fn run(mut self, control: OwnedReadHalf, mut outputs: [Output; 2]) -> WorkerExit {
        let mut lines = BufReader::with_capacity(64 << 10, control).lines();
        let (mut mismatch, mut has_done_a_job) = (None, false);
        loop {
            let line = tokio::select! {
                biased;
                line = lines.next_line() => line.ok().flatten(),
                () = outputs[0].readable() => Some(String::new()),
                () = outputs[1].readable() => Some(String::new()),
            };
            let Some(line) = line else { break };
            match (line.bytes().next(), line.get(1..).unwrap_or_default()) {
                (Some(HELLO), hello) => {
                    mismatch = Hello::mismatch(hello);
                    if mismatch.is_some() {
                        break;
                    }
                    self.had_started = true;
                }
                (Some(SECRET), secret) => {
                    serde_json::from_str::<String>(secret).iter().for_each(|it| secrets::learn(it));
                }
                (Some(EVENT), event) => (self.on_event)(event),
                (Some(FETCH), request) => self.fetch(request),
                (Some(USED), words) => {
                    let words = serde_json::from_str(&words.replace(&self.jobs.dir, "{dir}"));
                    if let (Some(live), Ok((asked, words))) = (&self.live, words) {
                        (live.on_recorded)(asked, words);
                    }
                }
                (Some(RECORD), record) => {
                    if let Ok((stream, level, message)) = serde_json::from_str(record) {
                        self.log.app_said(self.author, stream, Some(level), &[message]);
                    }
                }
                (tag, result) => {
                    // What the app printed during a command is in the log before its result is out.
                    self.read(&mut outputs);
                    if tag == Some(DONE) {
                        has_done_a_job = true;
                        self.deliver(result);
                    }
                }
            }
        }
        let status = self.launched.process.kill();
        self.read(&mut outputs);
        self.read(&mut outputs);
        let how = mismatch.unwrap_or_else(|| format!("ended with {status}"));
        let generation = self.author.generation;
        match lock(&self.waiting).is_ending {
            true => {
                self.log.note(self.author, Level::Info, &format!("generation {generation} ended"))
            }
            false => self.log.note(
                self.author,
                Level::Error,
                &format!("generation {generation} {how}, unexpectedly"),
            ),
        }
        let advice = advice_on_replaced(&self.launched.replaced, None)
            .filter(|_| self.had_started && !has_done_a_job);
        WorkerExit { how, had_started: self.had_started, last_output: self.last_output, advice }
    }

    fn fetch(&self, line: &str) {
        let asked = serde_json::from_str::<(u64, Forwarded)>(line);
        let (Some(live), Ok((id, request))) = (self.live.clone(), asked) else { return };
        let (jobs, executor) = (self.jobs.clone(), tokio::runtime::Handle::current());
        // Not one of tokio's blocking threads, for which the end of a runtime would wait.
        std::thread::spawn(move || {
            let job = Job::Fetched(live.upstream.fetch(request));
            executor.spawn(async move { jobs.send(id, &job).await });
        });
    }

    fn deliver(&self, line: &str) {
        let (id, executed) = json::decode(line).unwrap_or_else(|error| {
            // Only a result that is nested too deeply can fail to parse, and its id comes first.
            let id = line.split([',', '[']).find_map(|id| id.parse().ok()).unwrap_or(0_u64);
            (id, Executed::from(Err(Error::invalid(format!("the result cannot be read: {error}")))))
        });
        if let Some(done) = lock(&self.waiting).results.remove(&id) {
            done.send(executed).ok();
        }
    }

    fn read(&mut self, outputs: &mut [Output; 2]) {
        for output in outputs {
            let lines = output.lines();
            self.log.app_said(self.author, output.stream, None, &lines);
            self.last_output.extend(&lines);
        }
    }
}
