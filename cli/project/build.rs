//! Has cargo build the scenario target.

use std::io::{self, BufRead, BufReader, IsTerminal};
use std::path::Path;
use std::process::{Command, Stdio};

use harness_test::driver::worker::Launcher;
use harness_test::{Code, Error};
use serde_json::Value;

use super::runner::{self, Described};
use super::target::TestTarget;
use crate::files::this_program;

/// What cargo says of its progress, which a person who waits wants to see, and a refusal does not.
const PROGRESS: &[&str] =
    &["Adding", "Blocking", "Compiling", "Downloaded", "Downloading", "Locking", "Updating"];

pub(super) fn build(root: &Path, target: &TestTarget) -> Result<Launcher, Error> {
    let failed = |why: String| Error::new(Code::ReloadFailed, why);
    let (output, complaints) =
        run_cargo(root, target).map_err(|error| failed(format!("cannot run cargo: {error}")))?;
    let stdout = String::from_utf8_lossy(&output.stdout);
    if !output.status.success() {
        let errors = (stdout.lines().filter(|line| line.contains(r#""level":"error"#)))
            .filter_map(|line| serde_json::from_str::<Value>(line).ok())
            .filter_map(|message| Some(message["message"]["rendered"].as_str()?.to_owned()));
        let said: String = errors.chain([complaints]).collect();
        return Err(failed(format!("the build failed\n\n{}", said.trim())));
    }
    let mut launchers =
        Described::all_in(&stdout).filter(|it| it.is_of_package(root)).map(|test| {
            let launcher = Launcher::new(test.program.clone(), root.to_owned());
            Launcher { env: test.added_variables(), ..launcher }
        });
    let launcher = match &target.test {
        Some(test) => launchers.find_map(|launcher| through_test(launcher, test)),
        None => launchers.next(),
    };
    launcher.ok_or_else(|| failed(format!("cargo built no test from {}", target.source.display())))
}

/// Its output, and what it said on standard error besides its progress.
fn run_cargo(root: &Path, target: &TestTarget) -> io::Result<(std::process::Output, String)> {
    let mut cargo = Command::new(std::env::var_os("CARGO").unwrap_or("cargo".into()));
    cargo.args(["test", "--message-format=json", "--color=never"]).args(&target.selection);
    // Should another runner start the test after all, it runs nothing.
    cargo.args(runner::options(this_program()?)).args(["--", "--list"]).current_dir(root);
    // Under `cargo run` or in a test, these would make the build scripts that read them run again.
    for (name, _) in std::env::vars_os() {
        let is_set_by_cargo = |prefix: &str| name.as_encoded_bytes().starts_with(prefix.as_bytes());
        if is_set_by_cargo("CARGO_PKG_") || is_set_by_cargo("CARGO_MANIFEST_") {
            cargo.env_remove(name);
        }
    }
    let mut child =
        cargo.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn()?;
    let stderr = child.stderr.take().map(BufReader::new);
    let reader = std::thread::spawn(|| {
        let mut complaints = String::new();
        for line in stderr.into_iter().flat_map(|stderr| stderr.split(b'\n')).flatten() {
            let line = String::from_utf8_lossy(&line);
            if !line.split_whitespace().next().is_some_and(|word| PROGRESS.contains(&word)) {
                complaints.extend([&*line, "\n"]);
            } else if io::stderr().is_terminal() {
                eprintln!("{line}");
            }
        }
        complaints
    });
    Ok((child.wait_with_output()?, reader.join().unwrap_or_default()))
}

/// Starts the program at the test whose function is named `function`, if it has one.
fn through_test(launcher: Launcher, function: &str) -> Option<Launcher> {
    let mut list = Command::new(&launcher.program);
    let listing =
        list.args(["--list", "--format=terse"]).envs(launcher.env.clone()).output().ok()?;
    let listing = String::from_utf8(listing.stdout).ok()?;
    let mut names = listing.lines().filter_map(|line| line.strip_suffix(": test"));
    let name = names.find(|name| name.rsplit("::").next() == Some(function))?;
    Some(launcher.through_test(name))
}
