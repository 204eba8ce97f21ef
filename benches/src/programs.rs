//! Builds the programs that are measured, and starts them in a clean environment.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use serde_json::Value;

use crate::Result;
use crate::measure::output;

/// A folder that cargo is run in.
#[derive(Clone, Copy)]
pub enum Package {
    /// harness-test's own workspace.
    Root,
    /// This workspace.
    Benches,
    /// A user's small project.
    Project,
}

impl Package {
    /// `program`, in this folder and on its build.
    pub fn command(self, program: impl AsRef<OsStr>) -> Command {
        let (folder, target) = match self {
            Self::Root => ("..", variable("ROOT_TARGET_DIR")),
            Self::Benches => (".", variable("CARGO_TARGET_DIR")),
            Self::Project => ("project", variable("CARGO_TARGET_DIR")),
        };
        let mut command = Command::new(program);
        command.current_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join(folder));
        command.env("CARGO_TARGET_DIR", target);
        command
    }

    /// Runs cargo with these arguments, and returns the program called `name` that it built.
    pub fn build(self, arguments: &str, name: &str) -> Result<PathBuf> {
        let mut cargo = self.command("cargo");
        cargo.args(arguments.split(' ')).arg("--message-format=json-render-diagnostics");
        let messages = output(cargo.arg("--quiet").stderr(Stdio::inherit()))?;
        let artifacts = messages.lines().filter_map(|line| line.parse::<Value>().ok());
        let mut named = artifacts.filter(|artifact| artifact["target"]["name"] == name);
        let program = named.find_map(|artifact| artifact["executable"].as_str().map(PathBuf::from));
        Ok(program.ok_or(format!("cargo built no program named {name}"))?)
    }
}

fn variable(name: &str) -> PathBuf {
    std::env::var_os(name).expect("`benches/run` sets this").into()
}

/// The command, as `cargo install` builds it.
pub fn cargo_harness() -> Result<PathBuf> {
    Package::Root.build("build --release --bin cargo-harness", "cargo-harness")
}

pub const BUILD_SCENARIOS: &str = "test --no-run --test scenarios";

/// `program`, with nothing of ours in its environment but `PATH`, and with `scratch` as its home,
/// its working folder and its project.
pub fn clean(program: impl AsRef<OsStr>, scratch: &Path) -> Command {
    let mut command = Command::new(program);
    command.current_dir(scratch).env_clear().env("PATH", variable("PATH"));
    command.env("HOME", scratch).env("CARGO_MANIFEST_DIR", scratch);
    command
}

/// Node, on a script from the folder where the peers are installed.
pub fn node(script: &str, scratch: &Path) -> Command {
    let mut node = clean("node", scratch);
    node.arg(variable("CARGO_TARGET_DIR").join("node").join(script));
    node
}
