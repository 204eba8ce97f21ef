//! A command's side: it finds the supervisor or starts one, and asks it one thing.

use std::fs::{DirBuilder, File, Permissions};
use std::io::{self, BufRead, BufReader, Write};
use std::os::fd::OwnedFd;
use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
use std::os::unix::net::{UnixListener, UnixStream};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, Stdio};
use std::sync::Mutex;

use harness_test::driver::trace_file::Store;
use harness_test::{Code, Error};
use mock::serving::lock;

use super::protocol::{
    PRIVATE_FOLDER, PROTOCOL, SOCKET, SUPERVISE, SupervisorMessage, SupervisorRequest,
    SupervisorResponse, line,
};
use crate::files::{cannot, this_program};

/// A supervisor that has greeted us, and waits for a request.
pub(crate) struct Connection(BufReader<UnixStream>);

impl Connection {
    /// To the supervisor, if one runs.
    pub(crate) fn existing(store: &Store) -> Option<Self> {
        let folder = store.dir().join(PRIVATE_FOLDER);
        let socket = inside(&folder, || UnixStream::connect(SOCKET)).ok()?;
        let mut connection = Self(BufReader::new(socket));
        if let Ok(SupervisorMessage::Greeting(PROTOCOL)) = connection.next()? {
            return Some(connection);
        }
        // Another release of this program started it, and all of them know how to stop.
        connection.ask(&SupervisorRequest::Stop, |_| ()).ok();
        None
    }

    /// To the supervisor, which is started if none runs.
    pub(crate) fn open(store: &Store) -> Result<Self, Error> {
        let started = || Self::start(store).map_err(cannot("start a worker in", store.dir()));
        Self::existing(store).map_or_else(started, Ok)
    }

    fn start(store: &Store) -> io::Result<Self> {
        let folder = store.create()?.join(PRIVATE_FOLDER);
        DirBuilder::new().recursive(true).mode(0o700).create(&folder)?;
        std::fs::set_permissions(&folder, Permissions::from_mode(0o700))?;
        // The kernel lets go of it however we end, so a killed command blocks no other.
        let turn = File::create(folder.join("lock"))?;
        turn.lock()?;
        if let Some(connection) = Self::existing(store) {
            return Ok(connection);
        }
        // The socket is made here and handed over, so there is no start to wait for.
        std::fs::remove_file(folder.join(SOCKET)).ok();
        let listener = inside(&folder, || UnixListener::bind(SOCKET))?;
        std::fs::set_permissions(folder.join(SOCKET), Permissions::from_mode(0o600))?;
        Command::new(this_program()?)
            .arg(SUPERVISE)
            .current_dir(&folder)
            .process_group(0)
            .stdin(OwnedFd::from(listener))
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()?;
        Self::existing(store).ok_or_else(|| io::Error::other("its supervisor ended at once"))
    }

    /// Asks once, and never again: what goes unanswered may still have been done.
    pub(crate) fn ask(
        mut self,
        request: &SupervisorRequest,
        mut on_event: impl FnMut(&str),
    ) -> Result<SupervisorResponse, Error> {
        let request_line = line(request).map_err(|error| Error::invalid(error.to_string()))?;
        // If this fails, so does the read.
        self.0.get_mut().write_all(&request_line).ok();
        let unknown = |why: String| {
            let verb = match request {
                SupervisorRequest::Run { command, .. } => command.verb(),
                SupervisorRequest::Start { .. } => "start",
                SupervisorRequest::Restart { .. } => "restart",
                SupervisorRequest::Status => "status",
                SupervisorRequest::Stop => "stop",
            };
            Error::new(Code::OutcomeUnknown, why).detail("verb", verb).help(
                "it may or may not have had its effect: see `logs` and `trace` before you repeat it",
            )
        };
        loop {
            match self.next() {
                Some(Ok(SupervisorMessage::SupervisorResponse(answer))) => return Ok(answer),
                Some(Ok(SupervisorMessage::Event(event))) => on_event(&event),
                Some(Ok(SupervisorMessage::Greeting(_))) => {}
                Some(Err(error)) => {
                    return Err(unknown(format!("the answer is unreadable: {error}")));
                }
                None => {
                    return Err(unknown("the worker's supervisor ended before it answered".into()));
                }
            }
        }
    }

    fn next(&mut self) -> Option<serde_json::Result<SupervisorMessage>> {
        let mut line = String::new();
        self.0.read_line(&mut line).ok()?;
        line.ends_with('\n').then(|| harness_test::driver::json::decode(&line))
    }
}

/// Runs `work` with `folder` as the working one. A socket's address holds about 100 bytes, and a
/// project's path may be longer.
fn inside<T>(folder: &Path, work: impl FnOnce() -> io::Result<T>) -> io::Result<T> {
    static WORKING_FOLDER: Mutex<()> = Mutex::new(());
    let _alone = lock(&WORKING_FOLDER);
    let before = std::env::current_dir()?;
    std::env::set_current_dir(folder)?;
    let result = work();
    std::env::set_current_dir(before)?;
    result
}
