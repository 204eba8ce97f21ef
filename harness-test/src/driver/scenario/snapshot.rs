//! A scenario's results as the text of its snapshot, and the comparison with the stored one.

use std::path::Path;
use std::time::SystemTime;

use mock::messages::{Diagnostic, inline, printable};
use serde_json::Value;

use super::insta::{SnapshotFile, Update};
use super::mask::Masker;
use super::read::{Scenario, Statement, Step};
use crate::diff;
use crate::driver::changing::has_changing_part;
use crate::driver::verbs::{Command, readable};
use crate::error::Error;
use crate::guard::secrets::redact;

/// The results so far.
pub(crate) struct Snapshot<'a> {
    scenario: &'a Scenario,
    started: SystemTime,
    results: Vec<Shown<'a>>,
    paths: Vec<(String, &'static str)>,
}

struct Shown<'a> {
    step: &'a Step,
    result: Value,
    is_refusal: bool,
}

/// The text of a snapshot, a block for each command.
pub(crate) struct Rendered<'a>(Vec<(&'a Step, String)>);

impl<'a> Snapshot<'a> {
    pub(crate) fn new(scenario: &'a Scenario) -> Self {
        Self { scenario, started: SystemTime::now(), results: Vec::new(), paths: Vec::new() }
    }

    pub(crate) fn add(&mut self, step: &'a Step, result: Result<Value, Error>) {
        let (is_refusal, result) =
            (result.is_err(), result.unwrap_or_else(|refusal| refusal.to_json()));
        self.results.push(Shown { step, result, is_refusal });
    }

    /// Has `path` shown as `name`.
    pub(crate) fn hide_path(&mut self, path: &Path, name: &'static str) {
        let hidden = (path.display().to_string(), name);
        if path.parent().is_some() && !self.paths.contains(&hidden) {
            self.paths.push(hidden);
            self.paths.sort_by_key(|(path, _)| std::cmp::Reverse(path.len()));
        }
    }

    /// Whether [`render`](Self::render) has a use for the starting state.
    pub(crate) fn needs_starting_state(&self) -> bool {
        self.results.iter().any(|shown| has_changing_part(&shown.result))
    }

    pub(crate) fn render(self, starting_state: &Value) -> Rendered<'a> {
        let steps = &self.scenario.steps;
        let masks = steps.iter().filter_map(|step| {
            if let Statement::Mask(mask) = &step.statement { Some(mask) } else { None }
        });
        let mut fixed = String::new();
        if self.needs_starting_state() {
            let commands = self
                .scenario
                .commands()
                .map(|(_, command)| serde_json::to_string(command).unwrap_or_default());
            fixed = commands.chain([inline(starting_state)]).collect();
        }
        let mut masker = Masker::new(masks.collect(), self.paths, &fixed, self.started);
        let block = |Shown { step, mut result, is_refusal }| {
            let command = step.command()?;
            if matches!(command, Command::Logs(_)) && !is_refusal {
                steady_logs(&mut result);
            }
            // Whether a change came late can rest on timing, so only an `expect` sees it.
            if let (Command::Wait(_), Value::Object(fields)) = (command, &mut result) {
                fields.remove("stateChanges");
            }
            masker.apply(&mut result, matches!(command, Command::State) && !is_refusal);
            let shown = readable(command, &result, is_refusal);
            Some((step, format!("$ {}\n{}", printable(&step.line()), redact(&shown))))
        };
        Rendered(self.results.into_iter().filter_map(block).collect())
    }
}

/// Drops times, cursors, our own remarks and the order between streams, which no two runs share.
fn steady_logs(page: &mut Value) {
    page["nextCursor"].take();
    if let Value::Array(entries) = &mut page["entries"] {
        entries.retain(|entry| entry["stream"] != "harness");
        entries
            .iter_mut()
            .filter_map(Value::as_object_mut)
            .for_each(|entry| drop(entry.remove("at")));
        entries.sort_by_cached_key(|entry| {
            (entry["generation"].as_u64(), entry["stream"].as_str().map(str::to_owned))
        });
    }
}

impl Rendered<'_> {
    pub(crate) fn text(&self) -> String {
        self.0.iter().map(|(_, block)| block.as_str()).collect::<Vec<_>>().join("\n\n")
    }

    /// Makes this the snapshot beside the scenario at `path`, as insta would write it.
    pub(crate) fn accept(&self, path: &Path, root: &Path) -> std::io::Result<()> {
        SnapshotFile { scenario: path, root }.accept(&self.text())
    }

    /// Compares with the snapshot beside the scenario at `path`, and updates it as insta would.
    pub(crate) fn check(&self, path: &Path, root: &Path, update: Update) -> Result<(), Diagnostic> {
        let (file, text) = (SnapshotFile { scenario: path, root }, self.text());
        let (stored, stored_at) = (file.stored(), path.with_extension("snap"));
        let name = stored_at.trim_prefix(root).display();
        match file.settle(stored.as_deref(), &text, update) {
            Ok(true) => return Ok(()),
            Ok(false) => {}
            Err(error) => return Err(Diagnostic::new(format!("cannot update {name}: {error}"))),
        }
        let help = "if that is right, accept it with `cargo insta review`, or run again with INSTA_UPDATE=always";
        let Some(stored) = stored else {
            return Err(Diagnostic::new(format!("there is no snapshot at {name} yet"))
                .note(text)
                .help(help));
        };
        let mut old_blocks = stored.split("\n\n$ ").map(|block| block.trim_start_matches("$ "));
        let changed = self
            .0
            .iter()
            .find(|(_, block)| old_blocks.next() != block.strip_prefix("$ "))
            .or(self.0.last());
        let diff = diff::unified(&format!("{stored}\n"), &format!("{text}\n"), 3);
        let failure =
            Diagnostic::new(format!("the results differ from {name}")).note(diff).help(help);
        Err(changed.into_iter().fold(failure, |failure, (step, _)| {
            failure.at(step.place(), "this is the first that differs")
        }))
    }
}
