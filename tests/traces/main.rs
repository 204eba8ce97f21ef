//! The trace on disk, and the verbs that read it.

#[path = "../common/mod.rs"]
mod common;
mod damaged;
mod live;
mod reading;
mod version_1;
mod writing;

use std::path::{Path, PathBuf};

use assert_cmd::Command;
use serde_json::Value;
use tempfile::TempDir;

use crate::common::{ROOT, failures, project, scenarios_in};

/// Where the trace of the scenario `NAME` is, from its project's root.
fn trace_of(name: &str) -> String {
    format!("target/harness/traces/scenarios/{name}.ndjson")
}

fn here(path: &str) -> PathBuf {
    Path::new(ROOT).join("tests/traces").join(path)
}

fn read(path: impl AsRef<Path>) -> String {
    std::fs::read_to_string(path).unwrap()
}

/// `cargo harness`, run in `folder`, with the fixtures' store.
fn harness(folder: impl AsRef<Path>, args: &[&str]) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_cargo-harness"));
    command.current_dir(folder).env("HARNESS_DIR", "target/harness").args(args);
    command
}

/// What it prints, which it must end with this status.
fn printed(command: &mut Command, status: i32) -> String {
    String::from_utf8(command.assert().code(status).get_output().stdout.clone()).unwrap()
}

fn json_from(command: &mut Command, status: i32) -> Value {
    serde_json::from_str(&printed(command, status)).unwrap()
}

/// A project in which the scenario `it` has failed, as one with no snapshot does.
fn after_failing(scenario: &str) -> TempDir {
    let root = project(&[("scenarios/it.scenario", scenario)]);
    failures(&mut scenarios_in(root.path()));
    root
}

/// A project whose agents are the newsroom's programs, with these switches and other files.
fn newsroom(switches: &[&str], files: &[(&str, &str)]) -> TempDir {
    let command = |name| {
        let program = protocol_fixtures::program(name).display().to_string();
        Value::from_iter([&*program].iter().chain(switches).copied())
    };
    let config = format!(
        "[agents.editor]\nprotocol = 'acp'\ncommand = {}\n\
         side-calls = [{{ when = 'Generate a title', text = 'A title' }}]",
        command("acp-agent")
    );
    project(&[files, &[("harness.toml", &config)]].concat())
}
