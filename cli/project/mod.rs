//! Finds the user's project, and builds the program that serves as its worker.

mod build;
mod runner;
mod target;

use std::path::{Path, PathBuf};

use harness_test::Error;
use harness_test::driver::trace_file::Store;
use harness_test::driver::worker::Launcher;

pub(crate) use self::runner::describe_test_if_runner;
pub(crate) use self::target::{TestTarget, manifest_in, members, strings};
use crate::files::working_folder;

pub(crate) const CONFIG: &str = "harness.toml";
pub(crate) const MANIFEST: &str = "Cargo.toml";

pub(crate) struct Project {
    /// The folder of the package that has the scenario target, or else of `harness.toml`.
    pub(crate) root: PathBuf,
    /// `Ok(None)` where there is nothing to build. An error only stops the verbs that build, so
    /// that `stop` and `logs` work while a manifest is broken.
    target: Result<Option<TestTarget>, Error>,
}

impl Project {
    /// The nearest folder, from the working one upwards, with a scenario target or a `harness.toml`.
    pub(crate) fn find() -> Result<Self, Error> {
        let here = working_folder()?;
        let no_target = |package: &Path| Self {
            root: package.to_owned(),
            target: Err(Error::invalid(format!("{} has no scenario target", package.display()))
                .help("add one with `cargo harness init`")),
        };
        let package = here.ancestors().find(|folder| folder.join(MANIFEST).is_file());
        here.ancestors().find_map(Self::at).or(package.map(no_target)).ok_or_else(|| {
            Error::invalid(format!("there is no {MANIFEST} or {CONFIG} here or above")).help(
                "run this in a Cargo project, or start with `cargo harness init --protocol acp`",
            )
        })
    }

    fn at(folder: &Path) -> Option<Self> {
        let at_folder = |target| Some(Self { root: folder.to_owned(), target });
        match TestTarget::in_package(folder) {
            Ok(None) if folder.join(CONFIG).is_file() => at_folder(Ok(None)),
            Ok(None) => match TestTarget::in_members(folder) {
                Ok(found) => found.map(|(root, target)| Self { root, target: Ok(Some(target)) }),
                Err(error) => at_folder(Err(error)),
            },
            found => at_folder(found),
        }
    }

    pub(crate) fn target(&self) -> Option<&TestTarget> {
        self.target.as_ref().ok()?.as_ref()
    }

    /// The folder of its scenarios, from its root.
    pub(crate) fn scenario_folder(&self) -> &str {
        self.target().map_or(target::USUAL_FOLDER, |target| &target.folder)
    }

    /// Where the command line keeps its files.
    pub(crate) fn store(&self) -> Store {
        Store::of(&self.root)
    }

    /// Brings the worker's program up to date.
    pub(crate) fn build(&self) -> Result<Launcher, Error> {
        match self.target.as_ref().map_err(Error::clone)? {
            Some(target) => self.build_target(target),
            None => Ok(Launcher::this_program(self.root.clone())),
        }
    }

    pub(crate) fn build_target(&self, target: &TestTarget) -> Result<Launcher, Error> {
        build::build(&self.root, target)
    }
}
