//! The `test` verb: scenarios against their script, or against a real provider.

use std::io::{self, BufRead, BufReader, IsTerminal};
use std::os::fd::AsRawFd;
use std::path::PathBuf;
use std::process::ExitCode;

use clap::{Args, value_parser};
use harness_test::driver::runner::{test_live, test_scenarios};
use harness_test::{Code, Error};
use libtest_mimic::{Arguments, ColorSetting};
use serde_json::json;

use crate::files::cannot;
use crate::live::RealProvider;
use crate::output::{OutputFormat, say};
use crate::project::Project;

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
    /// A log of the tests is what CI wants too, so it prints JSON only if that was `asked` for.
    pub(crate) fn run(self, asked: Option<OutputFormat>) -> Result<ExitCode, Error> {
        let provider = self.live.as_deref().map(RealProvider::at).transpose()?;
        let project = Project::find()?;
        let (launcher, folder) = (project.build()?, project.scenario_folder());
        let output = asked.unwrap_or(OutputFormat::Text);
        let finished = with_log(output == OutputFormat::Text, |arguments| match provider {
            Some(provider) => {
                let upstream = provider.connect();
                test_live(&launcher, folder, &self.paths, &upstream, self.repeat, arguments)
            }
            None => test_scenarios(&launcher, folder, &self.paths, arguments),
        });
        let finished = match finished.map_err(cannot("print to", "standard output".as_ref()))? {
            Ok(finished) => finished,
            Err(failure) if output == OutputFormat::Text => {
                eprintln!("{failure}");
                return Ok(ExitCode::FAILURE);
            }
            Err(failure) => {
                return Err(Error::new(
                    Code::CommandFailed,
                    failure.to_string().trim_prefix("error: "),
                ));
            }
        };
        let failed = finished.iter().filter(|test| test.failure.is_some()).count();
        if output != OutputFormat::Text {
            let passed = finished.len() - failed;
            output.show(&json!({ "passed": passed, "failed": failed, "tests": finished }), "");
        }
        Ok(if failed == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE })
    }
}

/// libtest-mimic panics if it cannot print. So it prints into a pipe, which we pass on or drop.
fn with_log<T>(is_shown: bool, run: impl FnOnce(&Arguments) -> T) -> io::Result<T> {
    let (reader, writer) = io::pipe()?;
    let arguments = Arguments {
        logfile: Some(format!("/dev/fd/{}", writer.as_raw_fd())),
        color: Some(if io::stdout().is_terminal() {
            ColorSetting::Always
        } else {
            ColorSetting::Never
        }),
        ..Arguments::default()
    };
    let relay = std::thread::spawn(move || {
        BufReader::new(reader).lines().map_while(Result::ok).filter(|_| is_shown).for_each(say);
    });
    let result = run(&arguments);
    drop(writer);
    relay.join().ok();
    Ok(result)
}
