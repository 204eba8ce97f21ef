//! `init`: adds harness-test to a Cargo project, or writes a `harness.toml`.

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use clap::{Args, ValueEnum};
use harness_test::Error;
use serde_json::json;
use toml_edit::Array;

use super::adapter::Adapter;
use super::manifest::{DependencySource, Manifest};
use super::{FIRST_AGENT, greeting};
use crate::files::{read, replace, shown, working_folder};
use crate::output::OutputFormat;
use crate::project::{CONFIG, MANIFEST, TestTarget, manifest_in, members};

const APP: &str = include_str!("templates/app.rs");

#[derive(Args)]
pub(crate) struct Init {
    /// Take harness-test from this checkout [default: where this command was installed from]
    #[arg(long, value_name = "DIR", conflicts_with = "git")]
    path: Option<PathBuf>,
    /// Take harness-test from this repository
    #[arg(long, value_name = "URL")]
    git: Option<String>,
    /// In a virtual workspace, the member to add it to
    #[arg(long, short, value_name = "NAME")]
    package: Option<String>,
    /// Write a harness.toml for an agent in another process, and leave Cargo alone
    #[arg(long, conflicts_with_all = ["path", "git", "package"])]
    protocol: Option<ProtocolFlag>,
    /// The command that starts that agent
    #[arg(last = true, requires = "protocol")]
    command: Vec<String>,
}

#[derive(Clone, Copy, ValueEnum)]
enum ProtocolFlag {
    Acp,
    Mcp,
    AgUi,
}

/// The files that were written. None that was there is lost.
#[derive(Default)]
struct Written(Vec<String>);

impl Written {
    fn edit(&mut self, path: &Path, text: &str) -> Result<(), Error> {
        self.0.push(shown(path));
        replace(path, text)
    }

    fn create(&mut self, path: &Path, text: &str) -> Result<(), Error> {
        if path.exists() { Ok(()) } else { self.edit(path, text) }
    }

    /// A first scenario, with the snapshot that any working agent gives it.
    fn hello(&mut self, project: &Path) -> Result<(), Error> {
        let hello = project.join("scenarios/hello.scenario");
        if hello.exists() {
            return Ok(());
        }
        self.create(&hello, &greeting(FIRST_AGENT))?;
        self.create(&hello.with_extension("snap"), include_str!("templates/hello.snapshot"))
    }
}

impl Init {
    pub(crate) fn run(self, output: OutputFormat) -> Result<ExitCode, Error> {
        let (here, mut written) = (working_folder()?, Written::default());
        let mut misfit = None;
        match self.protocol {
            Some(_) if here.join(CONFIG).exists() => {}
            Some(protocol) => {
                written.edit(&here.join(CONFIG), &config(protocol, self.command))?;
                written.hello(&here)?;
            }
            None => {
                let package = self.find_package(&here)?;
                self.add_to(&package, &mut written)?;
                misfit = Adapter::misfit_in(&package);
            }
        }
        let next = "cargo harness test";
        let mut text: String = written.0.iter().map(|path| format!("wrote {path}\n")).collect();
        if text.is_empty() {
            text += "This project is set up already.\n";
        }
        text.extend(misfit.iter().map(|misfit| format!("note: {misfit}\n")));
        output.show(
            &json!({ "written": written.0, "notes": misfit.as_slice(), "next": next }),
            format!("{text}Next, run `{next}`."),
        );
        Ok(ExitCode::SUCCESS)
    }

    fn find_package(&self, here: &Path) -> Result<PathBuf, Error> {
        let folder = here.ancestors().find(|folder| folder.join(MANIFEST).is_file()).ok_or_else(|| {
            Error::invalid(format!("there is no {MANIFEST} here or above"))
                .help("for an agent in another process, run `cargo harness init --protocol acp`, `mcp` or `ag-ui`")
        })?;
        let name_of = |folder: &Path| {
            Some(manifest_in(folder).ok()??.get("package")?.get("name")?.as_str()?.to_owned())
        };
        let members = members(folder, &manifest_in(folder)?.unwrap_or_default());
        let all = [folder.to_owned()].into_iter().chain(members);
        let mut packages: Vec<_> =
            all.filter_map(|folder| Some((name_of(&folder)?, folder))).collect();
        let is_set_up = |folder: &Path| TestTarget::in_package(folder).is_ok_and(|it| it.is_some());
        let chosen = match &self.package {
            Some(wanted) => packages.iter().position(|(name, _)| name == wanted),
            None if packages.len() == 1 || name_of(folder).is_some() => Some(0),
            None => packages.iter().position(|(_, folder)| is_set_up(folder)).or_else(|| {
                let mut with_agents = (0..packages.len())
                    .filter(|&at| Adapter::for_package(&packages[at].1).is_some());
                with_agents.next().filter(|_| with_agents.next().is_none())
            }),
        };
        chosen.map(|at| packages.swap_remove(at).1).ok_or_else(|| {
            let names: Vec<_> = packages.into_iter().map(|(name, _)| name).collect();
            Error::invalid("say which member of the workspace has the agent")
                .note(format!("the members are: {}", names.join(", ")))
                .detail("available", names)
                .help("run `cargo harness init --package NAME`")
        })
    }

    fn add_to(&self, package: &Path, written: &mut Written) -> Result<(), Error> {
        if TestTarget::in_package(package)?.is_some() {
            return Ok(());
        }
        let mut manifest = Manifest::read(&package.join(MANIFEST))?;
        let mut app = APP;
        if !manifest.has_dependency() {
            let source = match (&self.path, &self.git) {
                (Some(path), _) => DependencySource::checkout(path, package)?,
                (_, Some(url)) => DependencySource::Git { url: url.clone(), rev: None },
                _ => DependencySource::of_this_program()?,
            };
            manifest.add_library(&source, package.join(CONFIG).exists())?;
            if let Some(adapter) = Adapter::for_package(package) {
                manifest.add_adapter(&source, adapter)?;
                app = adapter.app.unwrap_or(APP);
            }
        }
        let (main, unit_test) = (package.join("src/main.rs"), package.join("src/scenarios.rs"));
        let has_library = manifest.has_library() || package.join("src/lib.rs").exists();
        let is_name_free = !unit_test.exists() && !package.join("src/scenarios").exists();
        let mut has_own_app = false;
        if main.exists() && !has_library && is_name_free {
            // No other target can reach a binary's code.
            let test = "#[test]\nfn scenarios() {\n    harness_test::run_scenarios(app);\n}\n";
            written.create(&unit_test, &format!("{app}\n{test}"))?;
            written.edit(&main, &format!("{}\n#[cfg(test)]\nmod scenarios;\n", read(&main)?))?;
        } else {
            let source = |name: &str| package.join(format!("tests/{name}.rs"));
            has_own_app = read(&source("scenarios")).is_ok_and(|it| it.contains("scenarios!"));
            let is_taken =
                source("scenarios").exists() || package.join("tests/scenarios/main.rs").exists();
            let name = if is_taken && !has_own_app { "harness_scenarios" } else { "scenarios" };
            written.create(&source(name), &format!("{app}\nharness_test::scenarios!(app);\n"))?;
            manifest.add_test_target(name)?;
        }
        if !has_own_app {
            written.hello(package)?;
        }
        written.edit(&package.join(MANIFEST), &manifest.to_string())
    }
}

fn config(protocol: ProtocolFlag, command: Vec<String>) -> String {
    let (name, example, url): (_, &[&str], _) = match protocol {
        ProtocolFlag::Acp => ("acp", &["my-agent", "acp"], ""),
        ProtocolFlag::Mcp => ("mcp", &["my-server", "stdio"], ""),
        ProtocolFlag::AgUi => (
            "ag-ui",
            &["python3", "{root}/app.py", "{port}"],
            "url = \"http://127.0.0.1:{port}/\"\n",
        ),
    };
    // The agent runs in a scratch folder, where a path from here would lead nowhere.
    let from_root =
        |word: String| match Path::new(&word).is_relative() && Path::new(&word).is_file() {
            true => format!("{{root}}/{}", word.trim_start_matches("./")),
            false => word,
        };
    let command: Array = match command.is_empty() {
        true => example.iter().copied().collect(),
        false => command.into_iter().map(from_root).collect(),
    };
    format!(
        "[agents.{FIRST_AGENT}]\nprotocol = \"{name}\"\n\
         # It runs in a scratch folder, and {{root}} is this one. OPENAI_BASE_URL and the like lead to the mock.\n\
         command = {command}\n{url}"
    )
}
