//! Finds the user's project, and builds the program that serves as its worker.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use harness_test::__cli::Launcher;
use harness_test::{Code, Error};
use serde_json::Value;

/// The name of the test target that holds `scenarios!`.
const TARGET: &str = "scenarios";

pub(crate) struct Project {
    root: PathBuf,
    is_cargo: bool,
}

impl Project {
    /// The nearest folder, from the working one upwards, with a manifest or a `harness.toml`.
    pub(crate) fn find() -> Result<Self, Error> {
        let here = std::env::current_dir().map_err(|error| Error::invalid(error.to_string()))?;
        let has = |dir: &Path, file: &str| dir.join(file).is_file();
        let root = here.ancestors().find(|dir| has(dir, "Cargo.toml") || has(dir, "harness.toml"));
        let root = root.ok_or_else(|| {
            Error::invalid("there is no Cargo.toml or harness.toml here or above")
                .help("run `cargo harness init`")
        })?;
        let has_target = has(root, &format!("tests/{TARGET}.rs"));
        Ok(Self { root: root.to_owned(), is_cargo: has_target || !has(root, "harness.toml") })
    }

    pub(crate) fn build(&self) -> Result<Launcher, Error> {
        if !self.is_cargo {
            return Ok(Launcher::this_program(self.root.clone()));
        }
        let failed = |why: String| Error::new(Code::ReloadFailed, why);
        let output = Command::new(std::env::var_os("CARGO").unwrap_or("cargo".into()))
            .args([
                "test",
                "--no-run",
                "--quiet",
                "--test",
                TARGET,
                "--message-format=json-render-diagnostics",
            ])
            .current_dir(&self.root)
            .stderr(Stdio::inherit())
            .output()
            .map_err(|error| failed(format!("cannot run cargo: {error}")))?;
        let messages =
            serde_json::Deserializer::from_slice(&output.stdout).into_iter::<Value>().flatten();
        let launchers =
            messages.filter(|message| message["target"]["name"] == TARGET).filter_map(|artifact| {
                let root = Path::new(artifact["manifest_path"].as_str()?).parent()?.to_owned();
                Some(Launcher::new(artifact["executable"].as_str()?.into(), root))
            });
        let nearest = launchers.min_by_key(|launcher| launcher.root != self.root);
        nearest
            .filter(|_| output.status.success())
            .ok_or_else(|| failed(format!("the `{TARGET}` test target did not build")))
    }
}
