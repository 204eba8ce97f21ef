//! Has cargo build the scenario target.

use std::io::{self, BufRead, BufReader, IsTerminal};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use harness_test::__cli::Launcher;
use harness_test::{Code, Error};
use serde_json::Value;

use super::MANIFEST;
use super::target::Target;

/// What cargo says of its progress, which a person who waits wants to see, and a refusal does not.
const PROGRESS: &[&str] =
    &["Adding", "Blocking", "Compiling", "Downloaded", "Downloading", "Locking", "Updating"];

pub(super) fn build(root: &Path, target: &Target) -> Result<Launcher, Error> {
    let failed = |why: String| Error::new(Code::ReloadFailed, why);
    let (output, complaints) =
        run_cargo(root, target).map_err(|error| failed(format!("cannot run cargo: {error}")))?;
    let stdout = String::from_utf8_lossy(&output.stdout);
    // There is a line for every dependency, and few are worth parsing.
    let messages = |mark| {
        let lines = stdout.lines().filter(move |line| line.contains(mark));
        lines.filter_map(|line| serde_json::from_str::<Value>(line).ok())
    };
    if !output.status.success() {
        let errors = messages(r#""level":"error"#)
            .filter_map(|message| Some(message["message"]["rendered"].as_str()?.to_owned()));
        let said: String = errors.chain([complaints]).collect();
        return Err(failed(format!("the build failed\n\n{}", said.trim())));
    }
    let mut programs = messages(r#""executable":""#)
        .filter(|artifact| artifact["profile"]["test"] == true)
        .filter(|artifact| {
            artifact["manifest_path"].as_str().is_some_and(|path| is_ours(path, root))
        })
        .filter_map(|artifact| artifact["executable"].as_str().map(PathBuf::from));
    let launcher = match &target.test {
        Some(test) => programs.find_map(|program| through_test(program, test, root)),
        None => programs.next().map(|program| Launcher::new(program, root.to_owned())),
    };
    let mut launcher = launcher
        .ok_or_else(|| failed(format!("cargo built no test from {}", target.source.display())))?;
    launcher.env.push(("CARGO_MANIFEST_DIR".into(), root.into()));
    Ok(launcher)
}

fn is_ours(manifest: &str, root: &Path) -> bool {
    Path::new(manifest).canonicalize().ok() == root.join(MANIFEST).canonicalize().ok()
}

/// Its output, and what it said on standard error besides its progress.
fn run_cargo(root: &Path, target: &Target) -> io::Result<(std::process::Output, String)> {
    let mut cargo = Command::new(std::env::var_os("CARGO").unwrap_or("cargo".into()));
    cargo.args(["test", "--no-run", "--message-format=json", "--color=never"]);
    cargo.args(&target.selection).current_dir(root);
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

/// Starts `program` at the test whose function is named `function`, if it has one.
fn through_test(program: PathBuf, function: &str, root: &Path) -> Option<Launcher> {
    let listing = Command::new(&program).args(["--list", "--format=terse"]).output().ok()?;
    let listing = String::from_utf8(listing.stdout).ok()?;
    let mut names = listing.lines().filter_map(|line| line.strip_suffix(": test"));
    let name = names.find(|name| name.rsplit("::").next() == Some(function))?;
    Some(Launcher::new(program, root.to_owned()).through_test(name))
}
