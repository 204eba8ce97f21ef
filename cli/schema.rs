//! `schema`: the grammar, for a program that drives the command line.

use std::process::ExitCode;

use clap::{Arg, Args, Command};
use serde_json::{Value, json};

use crate::output::OutputFormat;

#[derive(Args)]
pub(crate) struct Schema {
    /// One line for each verb
    #[arg(long)]
    summary: bool,
}

impl Schema {
    pub(crate) fn run(self, grammar: Command, output: OutputFormat) -> ExitCode {
        let mut grammar = grammar.disable_help_subcommand(true);
        grammar.build();
        let verbs = grammar.get_subcommands_mut().filter(|verb| !verb.is_hide_set());
        let (commands, text): (Vec<_>, Vec<_>) = verbs
            .map(|verb| {
                let summary = verb.get_about().map_or_default(ToString::to_string);
                let mut json = json!({ "name": verb.get_name(), "summary": summary });
                if self.summary {
                    return (json, format!("{:12} {summary}", verb.get_name()));
                }
                let is_shown = |arg: &&Arg| !arg.is_hide_set() && arg.get_id() != "help";
                json["arguments"] =
                    verb.get_arguments().filter(is_shown).map(|arg| describe(arg, verb)).collect();
                json["usage"] =
                    verb.render_usage().to_string().trim_start_matches("Usage: ").into();
                (json, verb.render_help().to_string())
            })
            .unzip();
        let mut schema = json!({ "commands": commands });
        if !self.summary {
            schema["exitStatuses"] = json!({
                "0": "done; read `troubles` too",
                "1": "a run, a test or an audit failed; or reload_failed, command_failed or turn_timeout",
                "2": "any other refusal",
                "3": "blocked on a person",
                "130": "SIGINT",
                "143": "SIGTERM",
            });
        }
        output.show(&schema, text.join("\n"));
        ExitCode::SUCCESS
    }
}

fn describe(arg: &Arg, verb: &Command) -> Value {
    let takes_values = arg.get_action().takes_values();
    let placeholders = arg.get_value_names().into_iter().flatten().filter(|_| takes_values);
    let mut json = json!({
        "name": name_of(arg),
        "help": arg.get_help().map(ToString::to_string),
        "positional": arg.is_positional(),
        "required": arg.is_required_set(),
        "repeatable": matches!(arg.get_action(), clap::ArgAction::Append),
        "values": placeholders.map(ToString::to_string).collect::<Vec<_>>(),
    });
    let choices: Vec<_> =
        arg.get_possible_values().iter().map(|it| it.get_name().to_owned()).collect();
    let conflicts: Vec<_> = verb.get_arg_conflicts_with(arg).into_iter().map(name_of).collect();
    for (key, names) in [("choices", choices), ("conflictsWith", conflicts)] {
        if !names.is_empty() {
            json[key] = names.into();
        }
    }
    if let Some(default) = arg.get_default_values().first().filter(|_| takes_values) {
        json["default"] = default.to_string_lossy().into();
    }
    json
}

fn name_of(arg: &Arg) -> String {
    arg.get_long().map_or_else(|| arg.get_id().as_str().to_uppercase(), |long| format!("--{long}"))
}
