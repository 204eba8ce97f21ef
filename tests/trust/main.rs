//! A green test can be trusted: what it asserts came from the app, nothing that was seen is
//! dropped, and no real credential or host is within reach.

#[path = "../common/mod.rs"]
mod common;
mod credentials;
mod dropped_evidence;
mod hosts;
mod in_the_apps_place;
mod snapshots;
mod strangers;

use assert_cmd::Command;
use assert_cmd::assert::Assert;
use tempfile::TempDir;

/// A project with one scenario, which runs against the unruly app and accepts its own snapshot.
struct Trial {
    root: TempDir,
    command: Command,
}

impl Trial {
    fn of(scenario: &str) -> Self {
        Self::with_files(&[("scenarios/a.scenario", scenario)])
    }

    fn with_files(files: &[(&str, &str)]) -> Self {
        let root = common::project(files);
        let mut command = common::unruly_in(root.path());
        command.env("INSTA_UPDATE", "always");
        Self { root, command }
    }

    fn env(mut self, name: &str, value: &str) -> Self {
        self.command.env(name, value);
        self
    }

    #[track_caller]
    fn passes(&mut self) -> Assert {
        self.command.assert().success()
    }

    #[track_caller]
    fn fails_saying(&mut self, text: &str) -> Assert {
        self.command.assert().failure().stdout(predicates::str::contains(text))
    }

    fn read(&self, path: &str) -> String {
        std::fs::read_to_string(self.root.path().join(path)).unwrap()
    }
}

fn call(tool: &str, input: serde_json::Value) -> String {
    format!("call imp {tool} --input '{input}'\n")
}
