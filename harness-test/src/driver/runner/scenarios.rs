//! Makes each scenario file a test.

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use clap::Parser;
use libtest_mimic::Arguments;
use mock::messages::Diagnostic;

use super::outcomes::{Finished, Outcomes};
use super::play::test_file;
use crate::app::{App, Env, Produces};
use crate::driver::scenario::{path_of, scenarios_at, test_name};
use crate::driver::worker::{Launcher, serve_if_worker};
use crate::runtime::isolation::project_root;

/// The `main` that [`scenarios!`](crate::scenarios) writes. `built_in` is the package's folder at
/// compile time, and `folder` is relative to the package.
pub fn scenarios_main<R: Produces<App, Shape>, Shape>(
    app: impl Fn(Env) -> R + Send + Sync + 'static,
    built_in: &str,
    folder: &str,
) -> ExitCode {
    serve_if_worker(app);
    // nextest sets this anew when it runs an archive from another folder.
    let root =
        std::env::var_os("CARGO_MANIFEST_DIR").map_or_else(|| built_in.into(), PathBuf::from);
    let selection = Selection::parse(std::env::args().skip(1));
    match test_selection(&Launcher::this_program(root), folder, &selection) {
        Ok(finished) if finished.iter().all(|test| test.failure.is_none()) => ExitCode::SUCCESS,
        // As the standard harness does.
        Ok(_) => 101.into(),
        Err(failure) => {
            eprintln!("{failure}");
            ExitCode::FAILURE
        }
    }
}

/// Runs the scenarios at `paths`, or else all in `folder`, as a test harness would.
pub fn test_scenarios(
    launcher: &Launcher,
    folder: &str,
    paths: &[PathBuf],
    arguments: &Arguments,
) -> Result<Vec<Finished>, Diagnostic> {
    let (arguments, paths) = (arguments.clone(), paths.to_vec());
    test_selection(launcher, folder, &Selection { arguments, filters: Vec::new(), paths })
}

fn test_selection(
    launcher: &Launcher,
    folder: &str,
    selection: &Selection,
) -> Result<Vec<Finished>, Diagnostic> {
    let (folder, outcomes) = (launcher.root.join(folder), Outcomes::default());
    let trial = |path: PathBuf| {
        let (name, folder, launcher) =
            (test_name(&path, &folder), folder.clone(), launcher.clone());
        selection
            .takes(&name)
            .then(|| outcomes.trial(name, move || test_file(&path, &folder, &launcher)))
    };
    let trials = selection.files(&folder)?.into_iter().filter_map(trial).collect();
    let mut arguments = selection.arguments.clone();
    let from_environment = || std::env::var("RUST_TEST_THREADS").ok()?.parse().ok();
    arguments.test_threads = arguments.test_threads.or_else(from_environment);
    Ok(outcomes.run(&arguments, trials))
}

/// Runs every scenario under `scenarios/` from an ordinary `#[test]`.
///
/// It is for a crate with no library, whose `app` no other target can reach. Elsewhere, prefer
/// [`scenarios!`](crate::scenarios), which makes each file a test of its own.
///
/// # Panics
///
/// If a scenario fails, or there is none.
pub fn run_scenarios<R: Produces<App, Shape>, Shape>(
    app: impl Fn(Env) -> R + Send + Sync + 'static,
) {
    serve_if_worker(app);
    let launcher =
        Launcher::this_test(project_root()).unwrap_or_else(|error| error.diagnostic().raise());
    let folder = launcher.root.join("scenarios");
    let paths = files_at(&folder).unwrap_or_else(|failure| failure.raise());
    let failure = |path: &PathBuf| test_file(path, &folder, &launcher).err();
    let failures: Vec<_> = paths.iter().filter_map(failure).collect();
    failures.iter().for_each(|failure| eprintln!("{failure}\n"));
    if !failures.is_empty() {
        Diagnostic::new(format!("{} of {} scenarios failed", failures.len(), paths.len())).raise();
    }
}

/// The scenarios at `paths`, or with none of those, all in `folder`.
pub(super) fn files_among(paths: &[PathBuf], folder: &Path) -> Result<Vec<PathBuf>, Diagnostic> {
    if paths.is_empty() {
        return files_at(folder);
    }
    let mut files =
        paths.iter().map(|path| files_at(path)).collect::<Result<Vec<_>, _>>()?.concat();
    files.sort();
    files.dedup();
    Ok(files)
}

fn files_at(path: &Path) -> Result<Vec<PathBuf>, Diagnostic> {
    let none = |why: &dyn std::fmt::Display| {
        Diagnostic::new(format!("there are no scenarios at {}: {why}", path.display()))
            .help("start one with `cargo harness new NAME`")
    };
    let found = std::path::absolute(path)
        .and_then(|path| scenarios_at(&path))
        .map_err(|error| none(&error))?;
    if found.is_empty() { Err(none(&"no file ends in .scenario")) } else { Ok(found) }
}

/// The standard harness's arguments, with what libtest-mimic lacks of them.
struct Selection {
    arguments: Arguments,
    filters: Vec<String>,
    paths: Vec<PathBuf>,
}

#[derive(Parser)]
#[command(no_binary_name = true)]
struct Extras {
    #[command(flatten)]
    arguments: Arguments,
    /// More filters: a test runs if it matches any
    #[arg(value_name = "FILTERS")]
    more_filters: Vec<String>,
    /// Run this scenario file, or those in this folder
    #[arg(long)]
    path: Vec<PathBuf>,
    #[arg(long = "no-capture", hide = true)]
    _no_capture: bool,
}

impl Selection {
    fn parse(args: impl IntoIterator<Item = String>) -> Self {
        let Extras { mut arguments, more_filters: mut filters, path: paths, .. } =
            Extras::parse_from(args);
        if !filters.is_empty() {
            filters.extend(arguments.filter.take());
        }
        Self { arguments, filters, paths }
    }

    fn takes(&self, name: &str) -> bool {
        let matches = |filter: &String| {
            if self.arguments.exact { name == filter } else { name.contains(filter) }
        };
        self.filters.is_empty() || self.filters.iter().any(matches)
    }

    fn files(&self, folder: &Path) -> Result<Vec<PathBuf>, Diagnostic> {
        let exact = self
            .arguments
            .filter
            .as_deref()
            .filter(|_| self.arguments.exact && self.paths.is_empty());
        if let Some(path) = exact.and_then(|name| path_of(name, folder)) {
            return Ok(vec![path]);
        }
        files_among(&self.paths, folder)
    }
}
