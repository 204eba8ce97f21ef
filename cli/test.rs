//! The `test` verb: scenarios against their script, or against a real provider.

use std::path::PathBuf;
use std::process::ExitCode;

use clap::{Args, value_parser};
use harness_test::__cli::{test_live, test_scenarios};
use harness_test::Error;

use crate::live::Provider;
use crate::project::Project;
use crate::signals;

#[derive(Args)]
pub(crate) struct Test {
    /// Scenario files or folders [default: all]
    paths: Vec<PathBuf>,
    /// Ask this provider in place of the `model` lines, and judge by the `expect`s alone
    #[arg(long, value_name = "URL")]
    live: Option<String>,
    /// How many times to run each scenario live
    #[arg(long, value_name = "N", requires = "live", default_value_t = 1, value_parser = value_parser!(u32).range(1..=1000))]
    repeat: u32,
}

impl Test {
    pub(crate) fn run(self) -> Result<ExitCode, Error> {
        let provider = self.live.as_deref().map(Provider::at).transpose()?;
        let project = Project::find()?;
        let (launcher, folder) = (project.build()?, project.scenario_folder());
        signals::exit_on_closed_pipe();
        let args = self.paths.iter().map(|path| format!("--path={}", path.display()));
        let status = match provider {
            Some(provider) => {
                test_live(&launcher, folder, &self.paths, &provider.connect(), self.repeat)
            }
            None => test_scenarios(&launcher, folder, args),
        };
        // A test binary fails with 101, and this command with 1.
        Ok(if status == ExitCode::SUCCESS { status } else { ExitCode::FAILURE })
    }
}
