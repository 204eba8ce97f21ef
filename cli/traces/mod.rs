//! The verbs that read stored traces. None of them builds or runs the app.

mod doctor;
mod outcomes;
mod page;
mod show;
mod timeline;
mod verify;

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use clap::{Args, Subcommand};
use harness_test::Error;
use harness_test::driver::trace_file::{Store, StoredTrace, TraceKind};

pub(crate) use self::page::write_page;
use crate::files::working_folder;
use crate::output::OutputFormat;
use crate::project::Project;

#[derive(Subcommand)]
pub(crate) enum TraceVerb {
    /// Show a stored trace: its events, a timeline, or one HTML page
    Trace(show::Show),
    /// Count a trace's failures and its unreadable lines
    Doctor(Which),
    /// Recompute a trace's outcomes from its events, and check its hash chain
    Verify(Which),
    /// Show how often scenarios passed under `test --live`
    Outcomes(outcomes::OutcomesArgs),
}

#[derive(Args)]
pub(crate) struct Which {
    /// A trace file [default: the project's newest]
    file: Option<PathBuf>,
    /// The journal of this generation
    #[arg(long, value_name = "N", conflicts_with = "file")]
    generation: Option<u64>,
}

impl TraceVerb {
    pub(crate) fn run(self, output: OutputFormat) -> Result<ExitCode, Error> {
        let is_sound = match self {
            Self::Trace(show) => show.run(output).map(|()| true)?,
            Self::Doctor(which) => doctor::run(&which.read()?, output),
            Self::Verify(which) => verify::run(&which.read()?, output),
            Self::Outcomes(outcomes) => outcomes.run(output).map(|()| true)?,
        };
        Ok(if is_sound { ExitCode::SUCCESS } else { ExitCode::FAILURE })
    }
}

impl Which {
    fn read(&self) -> Result<StoredTrace, Error> {
        StoredTrace::read(&match (&self.file, self.generation) {
            (Some(file), _) if file.exists() => file.clone(),
            // A failure names its trace from the package's root, wherever cargo was run.
            (Some(file), _) => (Project::find().map(|project| project.root.join(file)).ok())
                .filter(|from_root| from_root.exists())
                .unwrap_or(file.clone()),
            (None, Some(generation)) => store()?.journal(generation),
            (None, None) => newest(&store()?)?,
        })
    }
}

/// The project's store. A folder of traces that came from CI needs no project around it.
fn store() -> Result<Store, Error> {
    Project::find().map(|project| project.store()).or_else(|_| Ok(Store::of(&working_folder()?)))
}

fn newest(store: &Store) -> Result<PathBuf, Error> {
    store.traces(&TraceKind::ALL).pop().ok_or_else(|| {
        Error::invalid(format!("there is no trace in {}", store.dir().display()))
            .help("a failing test leaves one, and so does any command that reaches the app")
    })
}

/// A path as the user would type it here.
pub(crate) fn as_typed(path: &Path) -> String {
    path.trim_prefix(working_folder().unwrap_or_default()).display().to_string()
}
