//! A scenario's results as the text of its snapshot, and the comparison with the stored one.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use insta::_macro_support::{self as insta_support, Workspace};
use serde_json::Value;

use super::mask::{Masker, has_changing_part};
use super::read::{Scenario, Statement, Step};
use crate::base::diagnostic::Diagnostic;
use crate::base::error::Error;
use crate::base::json::inline;
use crate::base::secrets::without_known_keys;
use crate::base::text::{diff, printable, read_text};
use crate::command::{Command, readable};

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

    /// The result that an `expect` checks.
    pub(crate) fn last(&self) -> Option<(&'a Step, &Value)> {
        self.results.last().map(|shown| (shown.step, &shown.result))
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
            masker.apply(&mut result, matches!(command, Command::State) && !is_refusal);
            let shown = readable(command, &result, is_refusal);
            Some((step, format!("$ {}\n{}", printable(&step.line()), without_known_keys(&shown))))
        };
        Rendered(self.results.into_iter().filter_map(block).collect())
    }
}

/// Drops times and cursors, and the order between streams, which no two runs share.
fn steady_logs(page: &mut Value) {
    page["nextCursor"].take();
    if let Value::Array(entries) = &mut page["entries"] {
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
        let source = path.trim_prefix(root).to_string_lossy();
        let is_plain = source.chars().all(|c| c.is_ascii_alphanumeric() || "-_./".contains(c));
        let source = if is_plain { source.into() } else { Value::from(source).to_string() };
        let file = format!("---\nsource: {source}\n---\n{}\n", self.text());
        std::fs::write(path.with_extension("snap"), file)
    }

    /// Compares with the snapshot beside the scenario at `path`, and updates it as insta is told to.
    pub(crate) fn check(&self, path: &Path, root: &Path) -> Result<(), Diagnostic> {
        let (text, stored_at) = (self.text(), path.with_extension("snap"));
        let stored = read_text(&stored_at).ok();
        let stored = stored.as_deref().and_then(|file| Some(file.split_once("\n---\n")?.1.trim()));
        // insta lists the folder at each assertion, which is quadratic. So a snapshot that matches is
        // passed here, unless insta has bookkeeping to do for it.
        let is_wanted = |name| std::env::var_os(name).is_some_and(|value| !value.is_empty());
        let has_bookkeeping = is_wanted("INSTA_SNAPSHOT_REFERENCES_FILE")
            || std::env::var_os("INSTA_UPDATE").is_some_and(|update| update == "force")
            || path.with_extension("snap.new").exists();
        if stored == Some(&text) && !has_bookkeeping {
            return Ok(());
        }
        let name = stored_at.trim_prefix(root).display();
        match assert_with_insta(&text, path, root) {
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

/// The one use of insta's hidden API. Its macro would name this crate as the snapshot's home.
fn assert_with_insta(
    text: &str,
    path: &Path,
    root: &Path,
) -> Result<bool, Box<dyn std::error::Error>> {
    let workspace: PathBuf = match root.join("Cargo.toml").exists() {
        true => {
            static MANIFEST_DIR: std::sync::OnceLock<String> = std::sync::OnceLock::new();
            let manifest_dir = MANIFEST_DIR.get_or_init(|| root.display().to_string());
            insta_support::get_cargo_workspace(Workspace::DetectWithCargo(manifest_dir))
                .to_path_buf()
        }
        false => root.to_owned(),
    };
    let mut settings = insta::Settings::new();
    settings.set_snapshot_path(path.parent().unwrap_or(root));
    settings.set_prepend_module_to_snapshot(false);
    settings.set_omit_expression(true);
    let name = path.file_stem().unwrap_or_default().to_string_lossy();
    let source = path.trim_prefix(&workspace).to_string_lossy();
    let assert = || {
        insta_support::assert_snapshot(
            (&*name, text).into(),
            &workspace,
            &name,
            "scenarios",
            &source,
            1,
            "",
        )
    };
    // It panics where the snapshot differs.
    catch_unwind(AssertUnwindSafe(|| settings.bind(assert)))
        .map_or(Ok(false), |saved| saved.map(|()| true))
}
