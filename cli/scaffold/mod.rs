//! `init` and `new`: the first files of a project, and of a scenario.

mod adapter;
mod init;
mod manifest;

use std::path::PathBuf;
use std::process::ExitCode;
use std::str::FromStr;

use clap::Args;
use harness_test::Error;
use harness_test::driver::scenario::join;
use serde_json::json;
use toml_edit::DocumentMut;

pub(crate) use self::init::Init;
use crate::files::{keep_existing, replace, shown};
use crate::output::OutputFormat;
use crate::project::{CONFIG, Project};

/// The name of the agent that `init` writes.
const FIRST_AGENT: &str = "assistant";

/// A scenario's path under the project's folder of them, without its extension.
#[derive(Clone)]
pub(crate) struct Name(pub(crate) String);

impl FromStr for Name {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let name = text.trim_suffix(".scenario");
        let is_plain = |part: &str| !part.is_empty() && !part.starts_with('.');
        match name.split('/').all(is_plain) && !name.contains(char::is_control) {
            true => Ok(Self(name.to_owned())),
            false => Err(
                "give a name such as `refund` or `billing/refund`, with no part that starts with a dot",
            ),
        }
    }
}

impl Name {
    pub(crate) fn scenario_in(&self, project: &Project) -> PathBuf {
        project.root.join(project.scenario_folder()).join(format!("{}.scenario", self.0))
    }
}

#[derive(Args)]
pub(crate) struct New {
    /// The scenario's name, such as billing/rejected-void
    name: Name,
    /// The agent to talk to [default: the first in harness.toml, or else assistant]
    #[arg(long, value_name = "NAME")]
    agent: Option<String>,
    /// Overwrite a scenario of this name
    #[arg(long)]
    force: bool,
}

impl New {
    pub(crate) fn run(self, output: OutputFormat) -> Result<ExitCode, Error> {
        let project = Project::find()?;
        let path = self.name.scenario_in(&project);
        if !self.force {
            keep_existing([&path])?;
        }
        let agent = self.agent.or_else(|| first_declared_agent(&project));
        replace(&path, greeting(agent.as_deref().unwrap_or(FIRST_AGENT)))?;
        let path = shown(&path);
        let next = format!("INSTA_UPDATE=always cargo harness test {}", join([&path]));
        output.show(
            &json!({ "path": path, "next": next }),
            format!("wrote {path}\nEdit it, then write its snapshot with `{next}`."),
        );
        Ok(ExitCode::SUCCESS)
    }
}

fn first_declared_agent(project: &Project) -> Option<String> {
    let config: DocumentMut =
        std::fs::read_to_string(project.root.join(CONFIG)).ok()?.parse().ok()?;
    Some(config.get("agents")?.as_table_like()?.iter().next()?.0.to_owned())
}

fn greeting(agent: &str) -> String {
    include_str!("templates/hello.scenario").replace(FIRST_AGENT, &join([agent]))
}
