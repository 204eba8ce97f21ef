//! Starts a worker in a world of its own.

use std::ffi::OsString;
use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};

use serde::{Deserialize, Serialize};
use tempfile::TempDir;

use super::live::Upstream;
use super::os;
use super::protocol::{LIVE_VARIABLE, ROOT_VARIABLE, SCRATCH_VARIABLE};
use crate::agent::provider_env::{DUMMY_KEY, is_credential};
use crate::base::error::Error;

/// A scratch folder's name is this, and so many random characters.
const SCRATCH_PREFIX: &str = "harness-";
const SCRATCH_RANDOM: usize = 6;

/// How to start a worker.
#[derive(Clone, Serialize, Deserialize)]
pub struct Launcher {
    /// A program that begins with [`serve_if_worker`](super::serve_if_worker).
    pub program: PathBuf,
    /// Its arguments.
    pub args: Vec<OsString>,
    /// Variables to add to its environment.
    pub env: Vec<(OsString, OsString)>,
    /// The project's folder.
    pub root: PathBuf,
    /// The environment that it starts from, if not this process's. It may hold keys, so it is
    /// never written down.
    #[serde(skip)]
    pub inherited: Option<Vec<(OsString, OsString)>>,
}

/// A worker's process and folders. Dropping it ends the one and removes the others.
pub(crate) struct Launched {
    pub(crate) child: Child,
    /// The worker ends when this closes, as it does if the parent is killed.
    pub(crate) control: UnixStream,
    pub(crate) scratch: TempDir,
    status: Option<ExitStatus>,
}

impl Launcher {
    /// Runs `program` with no arguments.
    pub fn new(program: PathBuf, root: PathBuf) -> Self {
        Self { program, args: Vec::new(), env: Vec::new(), root, inherited: None }
    }

    /// Runs this very program again.
    pub fn this_program(root: PathBuf) -> Self {
        Self::new(std::env::current_exe().expect("a program can find itself"), root)
    }

    /// Runs the test that is on this thread again, alone.
    pub(crate) fn this_test(root: PathBuf) -> Result<Self, Error> {
        // The standard test harness names each test's thread after it.
        let thread = std::thread::current();
        let name = thread.name().filter(|name| *name != "main" && !name.starts_with("tokio-")).ok_or_else(|| {
            Error::invalid("this starts its test again in a new process, so it must be called on a test's own thread")
        })?;
        Ok(Self::this_program(root).through_test(name))
    }

    /// For a program with the standard test harness: runs the test of this name, alone.
    pub fn through_test(self, name: &str) -> Self {
        let args = [name, "--exact", "--nocapture", "--include-ignored", "--quiet"];
        Self { args: args.map(OsString::from).into(), ..self }
    }

    fn inherited(&self) -> Vec<(OsString, OsString)> {
        self.inherited.clone().unwrap_or_else(|| std::env::vars_os().collect())
    }

    /// For a worker that asks its parent for the replies that its script lacks.
    pub(super) fn live(&self, upstream: &dyn Upstream) -> Self {
        let mut inherited = self.inherited();
        for (_, value) in inherited.iter_mut().filter(|(_, value)| upstream.is_secret(value)) {
            *value = DUMMY_KEY.into();
        }
        inherited.push((LIVE_VARIABLE.into(), "1".into()));
        Self { inherited: Some(inherited), ..self.clone() }
    }

    pub(crate) fn launch(
        &self,
        stdout: impl Into<Stdio>,
        stderr: impl Into<Stdio>,
    ) -> io::Result<Launched> {
        // The app sees its folder with links resolved, and that is the path to mask.
        let temporary = std::env::temp_dir();
        let unfit = |why: &dyn std::fmt::Display| {
            io::Error::other(format!("TMPDIR, {}, cannot be used: {why}", temporary.display()))
        };
        let scratch = (temporary.canonicalize())
            .and_then(|temporary| {
                tempfile::Builder::new()
                    .prefix(SCRATCH_PREFIX)
                    .rand_bytes(SCRATCH_RANDOM)
                    .tempdir_in(temporary)
            })
            .map_err(|error| unfit(&error))?;
        // `{dir}` is put into text and into JSON alike.
        let needs_escape = |c: char| c == '"' || c == '\\' || c.is_control();
        if scratch.path().to_str().is_none_or(|path| path.contains(needs_escape)) {
            return Err(unfit(
                &"its path has a double quote, a backslash or a byte that is no text",
            ));
        }
        let (dir, home) = (dir_in(scratch.path()), home_in(scratch.path()));
        std::fs::create_dir(&dir)?;
        std::fs::create_dir(&home)?;
        let (control, theirs) = UnixStream::pair()?;
        let mut command = Command::new(&self.program);
        command.args(&self.args).current_dir(&dir).process_group(0);
        command.stdin(OwnedFd::from(theirs)).stdout(stdout).stderr(stderr);
        command.env_clear().envs(self.inherited().into_iter().map(|(name, value)| {
            let value = if is_credential(&name) { DUMMY_KEY.into() } else { value };
            (name, value)
        }));
        for folder in ["XDG_CACHE_HOME", "XDG_CONFIG_HOME", "XDG_DATA_HOME", "XDG_STATE_HOME"] {
            command.env_remove(folder);
        }
        command.env("HOME", home).env("PWD", dir);
        command.env(ROOT_VARIABLE, &self.root).env(SCRATCH_VARIABLE, scratch.path());
        command
            .envs(["NO_PROXY", "no_proxy"].map(|name| (name, "127.0.0.1,localhost")))
            .envs(self.env.iter().cloned());
        Ok(Launched { child: command.spawn()?, control, scratch, status: None })
    }
}

/// `text` without the random part of any worker's folders.
pub fn without_scratch_names(text: &str) -> String {
    let is_ours = |rest: &&str| rest.starts_with("/dir") || rest.starts_with("/home");
    let rest = |piece| {
        Some(piece)
            .and_then(|piece: &str| piece.get(SCRATCH_RANDOM..))
            .filter(is_ours)
            .unwrap_or(piece)
    };
    text.split(SCRATCH_PREFIX).map(rest).collect::<Vec<_>>().join(SCRATCH_PREFIX)
}

pub(super) fn dir_in(scratch: &Path) -> PathBuf {
    scratch.join("dir")
}

pub(super) fn home_in(scratch: &Path) -> PathBuf {
    scratch.join("home")
}

impl Launched {
    /// Kills what is left of it, and returns how it ended.
    pub(crate) fn end(&mut self) -> ExitStatus {
        *self.status.get_or_insert_with(|| {
            os::kill_group(self.child.id());
            self.child.wait().unwrap_or_default()
        })
    }
}

impl Drop for Launched {
    fn drop(&mut self) {
        self.end();
    }
}
