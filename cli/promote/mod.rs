//! `promote`: makes a test of a generation's journal.

mod rehearse;
mod rust;

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use clap::Args;
use harness_test::driver::runner::accept_scenario;
use harness_test::driver::scenario::{REDACTED, join, redact};
use harness_test::driver::trace_file::TraceWriter;
use harness_test::driver::worker::Launcher;
use harness_test::{Code, Error};
use serde_json::{Value, json};

use self::rehearse::{Rehearsed, rehearse};
use crate::files::{cannot, keep_existing, replace, shown};
use crate::journal::Reproduction;
use crate::output::OutputFormat;
use crate::project::Project;
use crate::scaffold::Name;
use crate::supervisor::last_launcher;

#[derive(Args)]
pub(crate) struct Promote {
    /// The test's name, such as billing/rejected-void
    name: Name,
    /// The generation whose journal to take [default: the newest that has a run]
    #[arg(long, value_name = "N")]
    generation: Option<u64>,
    /// Write a Rust test in place of a scenario
    #[arg(long)]
    rust: bool,
    /// Overwrite a test of this name
    #[arg(long)]
    force: bool,
}

/// A journal on its way to being a test.
struct Draft<'a> {
    project: &'a Project,
    launcher: Launcher,
    reproduction: Reproduction,
    /// The steps as they went on the newest build.
    steps: Vec<Rehearsed>,
}

impl Promote {
    pub(crate) fn run(self, output: OutputFormat) -> Result<ExitCode, Error> {
        let project = Project::find()?;
        let path = match self.rust {
            true => rust::path_for(&project, &self.name)?,
            false => self.name.scenario_in(&project),
        };
        let (base, files) = (path.parent().unwrap_or(&path), path.with_extension("files"));
        if !self.force {
            keep_existing([&path, &path.with_extension("snap"), &files])?;
        }
        let store = project.store();
        let folder = files.file_name().unwrap_or_default().to_string_lossy();
        let mut reproduction = Reproduction::read(&store, self.generation, &folder)?;
        let launcher = last_launcher(&store)?;
        if launcher.root != project.root {
            return Err(Error::invalid(format!(
                "the last build was of {}",
                launcher.root.display()
            ))
            .help("build this folder first, with `cargo harness start`"));
        }
        let steps = rehearse(&launcher, &mut reproduction, self.rust)?;
        let mut draft = Draft { project: &project, launcher, reproduction, steps };

        let test = if self.rust { rust::test(&mut draft, &path)? } else { draft.scenario() };
        draft.reproduction.write_files(base)?;
        replace(&path, &*redact(&test))?;
        let mut written = vec![path.clone()];
        written.extend(draft.reproduction.files.keys().map(|file| base.join(file)));
        written.extend(match self.rust {
            true => rust::declare(&project, &path)?,
            false => Some(draft.snapshot(&path)?),
        });
        if self.rust {
            rust::compile(&project, &path)?;
        }
        let journal = store.journal(draft.reproduction.generation);
        TraceWriter::open(&journal)
            .and_then(|journal| journal.promoted(&self.name.0))
            .map_err(cannot("write", &journal))?;
        draft.report(&written, output);
        Ok(ExitCode::SUCCESS)
    }
}

impl Draft<'_> {
    fn scenario(&self) -> String {
        let mut text = String::new();
        for step in &self.steps {
            text += &(join(&step.journaled.words) + "\n");
            if let Some(code) = step.deliberate_refusal().map(Error::code_name) {
                text += &format!("expect '{{\"code\": \"{code}\"}}'\n");
            }
            for kind in step.known_alarms() {
                text += &format!("expect --at /troubles --contains {kind}\n");
            }
            if step.journaled.words[0] != "model" {
                text.push('\n');
            }
        }
        format!("{}\n", text.trim_end())
    }

    /// Plays the scenario that is at `path`, and writes its snapshot.
    fn snapshot(&self, path: &Path) -> Result<PathBuf, Error> {
        let snapshot = path.with_extension("snap");
        // What `--force` overwrote must not vouch for this.
        std::fs::remove_file(&snapshot).ok();
        accept_scenario(path, &self.launcher).map(|()| snapshot).map_err(|failure| {
            let why = format!("{} was written, but it fails, and so has no snapshot", shown(path));
            Error::new(Code::CommandFailed, why)
                .detail("path", shown(path))
                .note(failure.to_string())
                .help("mend the scenario or the app, then run `INSTA_UPDATE=always cargo harness test`")
        })
    }

    fn report(&self, written: &[PathBuf], output: OutputFormat) {
        let Reproduction { generation, dropped, .. } = &self.reproduction;
        let written: Vec<_> = written.iter().map(|path| shown(path)).collect();
        let lines_where = |holds: fn(&&Rehearsed) -> bool| -> Vec<_> {
            self.steps.iter().filter(holds).map(|step| join(&step.journaled.words)).collect()
        };
        let changed = lines_where(|step| step.has_changed());
        let redacted =
            lines_where(|step| step.journaled.words.iter().any(|word| word.contains(REDACTED)));
        let lines = (written.iter().map(|path| format!("wrote {path}")))
            .chain(dropped.iter().map(|(line, why)| format!("left out `{line}`: {why}")))
            .chain(changed.iter().map(|line| format!("`{line}` now has another result than it had")))
            .chain(redacted.iter().map(|line| format!("`{line}` has lost what looked like a key")))
            .chain([format!(
                "This is generation {generation}, as the last build runs it. Check that its results are the right ones."
            )]);
        let dropped: Value =
            dropped.iter().map(|(line, why)| json!({ "command": line, "reason": why })).collect();
        let result = json!({
            "path": written[0],
            "written": written,
            "generation": generation,
            "commands": self.steps.len(),
            "dropped": dropped,
            "changed": changed,
            "redacted": redacted,
        });
        output.show(&result, lines.collect::<Vec<_>>().join("\n"));
    }
}
