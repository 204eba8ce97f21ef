//! Learns from cargo how it would start a test.
//!
//! A test's environment has the package's metadata, the paths of its binaries, what its build script
//! set and the `[env]` of cargo's configuration. Only cargo knows them all. So cargo runs the test
//! with this program as its runner, which describes the test and does not start it.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::output::say;

const DESCRIBE: &str = "--describe-test";

/// A test binary, and the environment that cargo would give it.
#[derive(Serialize, Deserialize)]
pub(super) struct Described {
    pub(super) program: PathBuf,
    pub(super) environment: Vec<(OsString, OsString)>,
}

/// If cargo started this process as a test's runner, describes the test and never returns.
pub(crate) fn describe_test_if_runner() {
    let mut args = std::env::args_os().skip(1);
    if let (Some(flag), Some(program)) = (args.next(), args.next())
        && flag == DESCRIBE
    {
        let test =
            Described { program: program.into(), environment: std::env::vars_os().collect() };
        say(serde_json::to_string(&test).unwrap_or_default());
        std::process::exit(0);
    }
}

/// The options that make `this_program` the runner. The first outranks a runner of the user's, and
/// the second holds for any other target that they build for.
pub(super) fn options(this_program: &Path) -> [String; 2] {
    let runner = toml_edit::Array::from_iter([&*this_program.to_string_lossy(), DESCRIBE]);
    [target_tuple::TARGET, "cfg(all())"]
        .map(|key| format!("--config=target.'{key}'.runner={runner}"))
}

impl Described {
    /// Those in cargo's standard output. It has a line for every dependency, which is not parsed.
    pub(super) fn all_in(stdout: &str) -> impl Iterator<Item = Self> {
        let ours = stdout.lines().filter(|line| line.starts_with(r#"{"program":"#));
        ours.filter_map(|line| serde_json::from_str(line).ok())
    }

    pub(super) fn is_of_package(&self, root: &Path) -> bool {
        let package = self.environment.iter().find(|(name, _)| name == "CARGO_MANIFEST_DIR");
        package.is_some_and(|(_, it)| Path::new(it).canonicalize().ok() == root.canonicalize().ok())
    }

    /// The variables that cargo adds to this process's, or changes.
    pub(super) fn added_variables(self) -> Vec<(OsString, OsString)> {
        let is_added = |(name, value): &(_, _)| std::env::var_os(name).as_ref() != Some(value);
        self.environment.into_iter().filter(is_added).collect()
    }
}
