//! A throwaway project, and the command run in it.

use std::io::{BufRead, BufReader, Lines};
use std::path::{Path, PathBuf};
use std::process::{Child, ChildStdout, Command, Stdio};

use assert_cmd::assert::{Assert, OutputAssertExt};
use harness_test::driver::scenario::split;
use serde_json::Value;
use tempfile::TempDir;

use crate::common::{ROOT, project};

pub(crate) const CONFIG: &str = r#"
[personas.globex]
user = "hank"
scope = { workspaceId = "globex" }

[agents.editor]
protocol = "acp"
command = ["sh", "{root}/agent.sh"]
"#;

pub(crate) const PUBLISH: &str = r#"model --call publish '{"text": "Rain"}'"#;

pub(crate) struct Bench {
    root: TempDir,
    /// Where commands are run, from the root.
    pub(crate) folder: PathBuf,
    pub(crate) env: Vec<(&'static str, String)>,
}

/// A command that has not ended yet.
pub(crate) struct Running {
    pub(crate) child: Child,
    lines: Lines<BufReader<ChildStdout>>,
}

/// The script that starts the ACP newsroom with these faults.
pub(crate) fn agent_with(switches: &str) -> String {
    format!("exec '{}' {switches}\n", protocol_fixtures::program("acp-agent").display())
}

impl Bench {
    pub(crate) fn with(files: &[(&str, &str)]) -> Self {
        Self { root: project(files), folder: PathBuf::new(), env: Vec::new() }
    }

    /// A folder with an ACP agent, and no Cargo project.
    pub(crate) fn newsroom() -> Self {
        Self::with(&[("harness.toml", CONFIG), ("agent.sh", &agent_with(""))])
    }

    /// The same tools from an MCP server, whose runs can be stopped while the model is silent.
    pub(crate) fn stoppable_newsroom() -> Self {
        let server = agent_with("").replace("acp-agent", "mcp-server");
        Self::with(&[("harness.toml", &CONFIG.replace("acp", "mcp")), ("agent.sh", &server)])
    }

    /// A Cargo project that takes the versions which this one has fetched.
    pub(crate) fn cargo_project(files: &[(&str, &str)]) -> Self {
        let bench = Self::with(files);
        std::fs::copy(format!("{ROOT}/Cargo.lock"), bench.path("Cargo.lock")).unwrap();
        bench
    }

    pub(crate) fn path(&self, path: impl AsRef<Path>) -> PathBuf {
        self.root.path().join(path)
    }

    pub(crate) fn read(&self, path: &str) -> String {
        std::fs::read_to_string(self.path(path)).unwrap_or_else(|error| panic!("{path}: {error}"))
    }

    pub(crate) fn write(&self, path: &str, text: &str) {
        std::fs::create_dir_all(self.path(path).parent().unwrap()).unwrap();
        std::fs::write(self.path(path), text).unwrap();
    }

    pub(crate) fn edit(&self, path: &str, old: &str, new: &str) {
        assert!(self.read(path).contains(old), "{path} lacks {old}");
        self.write(path, &self.read(path).replace(old, new));
    }

    fn program(&self, program: &str) -> Command {
        let mut command = Command::new(program);
        command.current_dir(self.path(&self.folder)).env_clear();
        let is_for_cargo = |name: &str| {
            ["PATH", "HOME", "CARGO", "CARGO_HOME"].contains(&name) || name.starts_with("RUSTUP_")
        };
        command.envs(std::env::vars().filter(|(name, _)| is_for_cargo(name)));
        command.env("CARGO_TARGET_DIR", concat!(env!("CARGO_TARGET_TMPDIR"), "/projects"));
        command.envs([("CARGO_NET_OFFLINE", "true"), ("CARGO_PROFILE_DEV_DEBUG", "false")]);
        command.envs([("CARGO_INCREMENTAL", "0"), ("INSTA_UPDATE", "no")]).envs(self.env.clone());
        command
    }

    pub(crate) fn cargo(&self, line: &str) -> Assert {
        self.program(env!("CARGO")).args(line.split(' ')).assert()
    }

    /// `cargo harness`, with the words of `line`.
    pub(crate) fn command(&self, line: &str) -> Command {
        let mut command = self.program(env!("CARGO_BIN_EXE_cargo-harness"));
        command.arg("harness").args(split(line).unwrap());
        command
    }

    /// What the command prints. It must end with `status`.
    #[track_caller]
    pub(crate) fn exits(&self, status: i32, line: &str) -> Value {
        let ended = self.command(line).assert().code(status);
        serde_json::from_slice(&ended.get_output().stdout).unwrap()
    }

    #[track_caller]
    pub(crate) fn run(&self, line: &str) -> Value {
        self.exits(0, line)
    }

    pub(crate) fn generation(&self) -> Value {
        self.run("personas")["daemon"]["generation"].take()
    }

    pub(crate) fn spawn(&self, line: &str) -> Running {
        Running::start(self.command(line))
    }

    /// Copies of a command, which all begin at the same moment.
    pub(crate) fn spawn_together(&self, count: usize, line: &str) -> Vec<Running> {
        let at_the_gate = |_| {
            let mut shell = self.program("sh");
            shell.args(["-c", &format!("echo ready; read go; exec \"$0\" {line}")]);
            shell.arg(env!("CARGO_BIN_EXE_cargo-harness"));
            Running::start(shell)
        };
        let mut all: Vec<_> = (0..count).map(at_the_gate).collect();
        all.iter_mut().for_each(|one| one.read_until("ready"));
        all.iter_mut().for_each(|one| drop(one.child.stdin.take()));
        all
    }

    /// A `send` whose reply is held.
    pub(crate) fn held_send(&self) -> Running {
        self.run("model --text Late --hold");
        let mut send = self.spawn("send editor Hello --output ndjson");
        send.read_until("reply-held");
        send
    }
}

impl Drop for Bench {
    fn drop(&mut self) {
        self.command("stop").output().ok();
    }
}

impl Running {
    fn start(mut command: Command) -> Self {
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        Self { lines: BufReader::new(child.stdout.take().unwrap()).lines(), child }
    }

    #[track_caller]
    pub(crate) fn read_until(&mut self, text: &str) {
        assert!(self.lines.any(|line| line.unwrap().contains(text)), "it ended before {text:?}");
    }

    /// Its exit status, and its last line.
    pub(crate) fn end(mut self) -> (Option<i32>, Value) {
        let last = self.lines.map(Result::unwrap).last().unwrap_or_default();
        (self.child.wait().unwrap().code(), last.parse().unwrap_or_default())
    }
}

pub(crate) fn kill(signal: &str, pid: impl std::fmt::Display) {
    Command::new("sh").args(["-c", &format!("kill -{signal} {pid}")]).assert().success();
}
