//! Starts a worker in a world of its own.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::io;
use std::net::{Ipv4Addr, TcpListener};
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::process::{Command, Stdio};

use serde::{Deserialize, Serialize};

use super::control_socket;
use super::live::Upstream;
use super::protocol::{LIVE_VARIABLE, REPLACED_VARIABLE, ROOT_VARIABLE, SCRATCH_VARIABLE};
use crate::child_process::ChildProcess;
use crate::error::Error;
use crate::guard::secrets::redact;
use crate::guard::{DUMMY_KEY, Replacements, Variables, loopback_variables};
use crate::scratch::{Scratch, dir_in, home_in};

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
    pub(crate) process: ChildProcess,
    /// The worker ends when this closes, as it does if the parent is killed.
    pub(crate) control: UnixStream,
    pub(crate) scratch: Scratch,
    /// The variables that it has inert values for.
    pub(super) replaced: BTreeSet<String>,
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

    /// Its environment before any guard.
    fn variables(&self) -> Variables {
        let inherited = self.inherited.clone().unwrap_or_else(|| std::env::vars_os().collect());
        // Only this launcher says whether its worker is live, even if a live app started us.
        let inherited = inherited.into_iter().filter(|(name, _)| name != LIVE_VARIABLE);
        inherited.chain(self.env.clone()).collect()
    }

    /// The same without the values that must not be written down.
    #[must_use]
    pub fn without_secrets(&self) -> Self {
        let Replacements { variables, .. } = Replacements::new(&self.variables(), &self.root, &[]);
        let harmless = |(name, value): &(OsString, OsString)| {
            let text = value.to_string_lossy();
            let is_secret = redact(&text) != text;
            let inert = variables.get(name).cloned().or(is_secret.then(|| DUMMY_KEY.into()));
            (name.clone(), inert.unwrap_or(value.clone()))
        };
        Self { env: self.env.iter().map(harmless).collect(), ..self.clone() }
    }

    /// For a worker that asks its parent for the replies that its script lacks.
    pub(super) fn live(&self, upstream: &dyn Upstream) -> Self {
        let mut variables = self.variables();
        for value in variables.values_mut().filter(|value| upstream.is_secret(value)) {
            *value = DUMMY_KEY.into();
        }
        let env = vec![(LIVE_VARIABLE.into(), "1".into())];
        Self { inherited: Some(Vec::from_iter(variables)), env, ..self.clone() }
    }

    pub(crate) fn launch(
        &self,
        stdout: impl Into<Stdio>,
        stderr: impl Into<Stdio>,
    ) -> io::Result<Launched> {
        let scratch = Scratch::new()?;
        let (dir, home) = (dir_in(scratch.path()), home_in(scratch.path()));
        let mut command = Command::new(&self.program);
        command.args(&self.args).current_dir(&dir).stdout(stdout).stderr(stderr);
        let inherited = self.variables();
        let Replacements { variables, names } = Replacements::new(&inherited, &self.root, &[]);
        let bind = || TcpListener::bind((Ipv4Addr::LOCALHOST, 0));
        let listeners = [bind()?, bind()?];
        let url = |index: usize| listeners[index].local_addr().map(|at| format!("http://{at}"));
        let to_loopback = loopback_variables(&inherited, &url(0)?, &url(1)?, &[]);
        command.env_clear().envs(inherited).envs(variables).envs(to_loopback);
        command.env(REPLACED_VARIABLE, Vec::from_iter(names.iter().map(String::as_str)).join(","));
        for folder in ["XDG_CACHE_HOME", "XDG_CONFIG_HOME", "XDG_DATA_HOME", "XDG_STATE_HOME"] {
            command.env_remove(folder);
        }
        command.env("HOME", home).env("PWD", dir);
        command.env(ROOT_VARIABLE, &self.root).env(SCRATCH_VARIABLE, scratch.path());
        let control = control_socket::attach(&mut command, listeners)?;
        Ok(Launched { process: ChildProcess::spawn(command)?, control, scratch, replaced: names })
    }
}
