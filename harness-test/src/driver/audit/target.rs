//! One tool to audit, and all that is needed to call it.

use serde::{Deserialize, Serialize};

use crate::driver::scenario::{Step, join};
use crate::driver::verbs::{AuditArgs, Command};

/// A command that is replayed before each path.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct SetUp {
    /// As a scenario in any folder could say it.
    pub(crate) line: String,
    #[serde(skip)]
    pub(crate) command: Option<Command>,
}

impl SetUp {
    /// The step, if it is a command that does something.
    pub(crate) fn of(step: &Step) -> Option<Self> {
        let command = step.command().filter(|command| !command.is_read_only())?;
        Some(Self { line: step.portable_line(), command: Some(command.clone()) })
    }
}

/// The calls that an audit tells apart by their effects.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum TestCall {
    First,
    Second,
    Sibling,
}

impl TestCall {
    pub(crate) const ALL: [Self; 3] = [Self::First, Self::Second, Self::Sibling];
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Target {
    pub(crate) agent: String,
    pub(crate) tool: String,
    /// One or two, as JSON text.
    pub(crate) inputs: Vec<String>,
    /// Its tool and its input.
    pub(crate) sibling: Option<(String, String)>,
    pub(crate) client_data: Option<String>,
    /// The flags that say who acts, and how long to wait.
    pub(crate) acting: Vec<String>,
    pub(crate) set_up: Vec<SetUp>,
    /// All, if it is empty.
    pub(crate) paths: Vec<String>,
    pub(crate) ignore: Vec<String>,
    pub(crate) allow: Vec<String>,
}

impl Target {
    /// The target that the arguments spell out, unless it has to be found in scenarios.
    pub(super) fn from_args(args: &AuditArgs, set_up: &[SetUp]) -> Option<Self> {
        let inputs = args.input.iter().map(|input| input.0.clone()).collect();
        args.tool
            .as_ref()
            .filter(|_| !args.input.is_empty())
            .map(|tool| Self::new(args, set_up, tool, inputs))
    }

    pub(super) fn new(
        args: &AuditArgs,
        set_up: &[SetUp],
        tool: &str,
        mut inputs: Vec<String>,
    ) -> Self {
        inputs.dedup_by_key(|input| crate::json::parse_or_text(input));
        Self {
            agent: args.agent.clone(),
            tool: tool.to_owned(),
            inputs,
            sibling: args.sibling.first().cloned().zip(args.sibling.get(1).cloned()),
            client_data: args.client_data.as_ref().map(|json| json.0.clone()),
            acting: args.acting.words(),
            set_up: set_up.to_vec(),
            paths: args.path.clone(),
            ignore: args.ignore.clone(),
            allow: args.allow.clone(),
        }
    }

    pub(super) fn wants(&self, path: &str) -> bool {
        self.paths.is_empty() || self.paths.iter().any(|wanted| wanted == path)
    }

    /// The test call's tool and input, if this target has it.
    pub(super) fn call(&self, test_call: TestCall) -> Option<(&str, &str)> {
        match test_call {
            TestCall::Sibling => self.sibling.as_ref().map(|(tool, input)| (&**tool, &**input)),
            input => self.inputs.get(input as usize).map(|input| (&*self.tool, &**input)),
        }
    }

    /// The command that runs one path of this audit.
    pub(super) fn command(&self, path: &str) -> String {
        let mut words = vec!["audit", &self.agent, "--tool", &self.tool];
        words.extend(self.inputs.iter().flat_map(|input| ["--input", input]));
        words.extend(self.sibling.iter().flat_map(|(tool, input)| ["--sibling", tool, input]));
        words.extend(self.client_data.iter().flat_map(|data| ["--client-data", data]));
        words.extend(self.acting.iter().map(String::as_str));
        words.extend(self.ignore.iter().flat_map(|pointer| ["--ignore", pointer]));
        words.extend(self.allow.iter().flat_map(|check| ["--allow", check]));
        join(words.into_iter().chain(["--path", path]))
    }
}
