//! Runs scenarios against the fixtures, as a user's shell would.

// Each test target uses its own part of this.
#![allow(dead_code)]

use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use assert_cmd::Command;
use serde_json::Value;
use tempfile::TempDir;

pub(crate) const ROOT: &str = env!("CARGO_MANIFEST_DIR");

/// What cargo set for this test, which would make build scripts that read it run again.
fn cargo_variables() -> impl Iterator<Item = String> {
    let is_cargos =
        |name: &String| name.starts_with("CARGO_PKG_") || name.starts_with("CARGO_MANIFEST_");
    std::env::vars().map(|(name, _)| name).filter(is_cargos)
}

/// The binary of this package's `scenarios` target, which cargo gives no variable for.
static SCENARIOS_BINARY: LazyLock<PathBuf> = LazyLock::new(|| {
    let mut cargo = std::process::Command::new(env!("CARGO"));
    cargo
        .args(["test", "--no-run", "--test", "scenarios", "--message-format=json"])
        .current_dir(ROOT);
    for name in cargo_variables() {
        cargo.env_remove(name);
    }
    let output = cargo.output().unwrap();
    let mut messages =
        serde_json::Deserializer::from_slice(&output.stdout).into_iter::<Value>().flatten();
    let is_ours =
        |message: &Value| message["target"]["src_path"] == format!("{ROOT}/tests/scenarios.rs");
    let artifact = messages
        .find(is_ours)
        .unwrap_or_else(|| panic!("{}", String::from_utf8_lossy(&output.stderr)));
    artifact["executable"].as_str().unwrap().into()
});

/// The scenario target with `root` as its project. It writes no snapshot unless it is told to.
pub(crate) fn scenarios_in(root: &Path) -> Command {
    let mut command = run_in(Command::new(&*SCENARIOS_BINARY), root);
    command.env("CARGO_MANIFEST_DIR", root);
    command
}

/// The scenario target of the app whose tools misbehave, with `root` as its project.
pub(crate) fn unruly_in(root: &Path) -> Command {
    with_limit("-c 0", root)
}

/// [`unruly_in`], under a `ulimit`. A file that outgrows its limit fails as on a full disk.
pub(crate) fn with_limit(limit: &str, root: &Path) -> Command {
    let mut command = run_in(Command::new("sh"), root);
    command.args(["-c", &format!("trap '' XFSZ; ulimit {limit}; exec \"$0\"")]);
    command.arg(protocol_fixtures::program("unruly")).env("CARGO_MANIFEST_DIR", root);
    command
}

/// `cargo harness`, started in `root`.
pub(crate) fn cargo_harness(root: &Path) -> Command {
    run_in(Command::new(env!("CARGO_BIN_EXE_cargo-harness")), root)
}

fn run_in(mut command: Command, root: &Path) -> Command {
    command.current_dir(root).env("HARNESS_DIR", root.join("target/harness"));
    for name in cargo_variables() {
        command.env_remove(name);
    }
    for name in ["CI", "INSTA_FORCE_PASS", "INSTA_SNAPSHOT_REFERENCES_FILE", "INSTA_WORKSPACE_ROOT"]
    {
        command.env_remove(name);
    }
    command.env("INSTA_UPDATE", "no").env("INSTA_OUTPUT", "none").env("RUST_BACKTRACE", "0");
    command
}

/// A throwaway project with these files, by path.
pub(crate) fn project(files: &[(&str, &str)]) -> TempDir {
    let root = TempDir::new().unwrap();
    for (path, text) in files {
        let path = root.path().join(path);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, text).unwrap();
    }
    root
}

/// The messages of the scenarios that `command` fails, which it must.
pub(crate) fn failures(command: &mut Command) -> String {
    let output = String::from_utf8(command.assert().failure().get_output().stdout.clone()).unwrap();
    let listed = output
        .split("\nfailures:\n")
        .nth(1)
        .unwrap_or_else(|| panic!("no scenario failed:\n{output}"));
    listed.trim().to_owned()
}
