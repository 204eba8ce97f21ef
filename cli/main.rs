//! The `cargo harness` command.

mod audit;
mod chat;
mod drive;
mod files;
mod journal;
mod live;
mod output;
mod project;
mod promote;
mod scaffold;
mod schema;
mod serve;
mod signals;
mod traces;

mod supervisor;
mod test;

use std::process::ExitCode;

use clap::{ArgMatches, CommandFactory, FromArgMatches, Parser, Subcommand, ValueEnum};
use harness_test::driver::scenario::{command_of, refusal_of};
use harness_test::driver::verbs::Command;
use harness_test::driver::worker::serve_if_worker;
use harness_test::{App, Error};

use crate::drive::{Driver, ReplayArgs};
use crate::output::{OutputFormat, say, say_in_colour};

/// Reproduce an agent's bug on the command line, and promote it into a cargo test.
#[derive(Parser)]
#[command(name = "cargo-harness", bin_name = "cargo harness", version)]
#[command(mut_subcommand("restart", ReplayArgs::add_to))]
struct Cli {
    #[command(subcommand)]
    verb: Verb,
    /// How to print [default: text on a terminal, and json otherwise]
    #[arg(long, global = true, value_name = "FORM")]
    output: Option<OutputFormat>,
}

#[derive(Subcommand)]
enum Verb {
    /// Add harness-test to this project, with a scenario that passes
    Init(scaffold::Init),
    /// Start a scenario file
    New(scaffold::New),
    /// Run scenarios, and check their snapshots
    Test(test::Test),
    #[command(flatten)]
    Shared(Box<Command>),
    /// Talk to an agent, a line at a time
    Chat(chat::Chat),
    /// Make a test of the commands that a generation was given
    Promote(promote::Promote),
    /// Build the app and leave its worker running, as the first command does anyway
    Start(drive::Start),
    /// End the worker
    Stop,
    /// Show whether a worker is running, and which
    Status,
    /// Serve a file of `model` lines to a program in any language
    Serve(serve::Serve),
    #[command(flatten)]
    Traces(traces::TraceVerb),
    /// Describe every verb
    Schema(schema::Schema),
    /// Print a shell's completions for `cargo-harness`
    Completions {
        /// The shell
        shell: clap_complete::Shell,
    },
}

fn main() -> ExitCode {
    project::describe_test_if_runner();
    // With no Cargo project, this program is the worker, and harness.toml is the whole app.
    serve_if_worker(|_| App::new());
    supervisor::serve_if_supervisor();

    // A build may replace this program's file, so it is found before any.
    files::this_program().ok();
    // cargo passes a subcommand its own name first.
    let args = std::env::args_os().enumerate().filter(|(at, arg)| *at != 1 || arg != "harness");
    let args: Vec<_> = args.map(|(_, arg)| arg).collect();
    let words: Vec<_> = args.iter().skip(1).map(|arg| arg.to_string_lossy().into_owned()).collect();
    let parsed = Cli::command().try_get_matches_from(args);
    match parsed.and_then(|matches| Ok((Cli::from_arg_matches(&matches)?, matches))) {
        Ok((Cli { verb, output: asked }, matches)) => {
            let output = OutputFormat::chosen(asked);
            run(verb, &matches, words, asked).unwrap_or_else(|refusal| output.refuse(&refusal))
        }
        Err(error) => {
            let asked = output_options(&words)
                .find_map(|(_, form)| OutputFormat::from_str(form, false).ok());
            match OutputFormat::chosen(asked) {
                output
                    if output != OutputFormat::Text && error.use_stderr() && !words.is_empty() =>
                {
                    output.refuse(&refusal_of(&error))
                }
                _ if error.use_stderr() => error.exit(),
                _ => {
                    say_in_colour(error.render().ansi().to_string().trim_end());
                    ExitCode::SUCCESS
                }
            }
        }
    }
}

fn run(
    verb: Verb,
    matches: &ArgMatches,
    words: Vec<String>,
    asked: Option<OutputFormat>,
) -> Result<ExitCode, Error> {
    let output = OutputFormat::chosen(asked);
    if !matches!(verb, Verb::Chat(_) | Verb::Serve(_)) {
        signals::exit_on_signal();
    }
    match verb {
        Verb::Init(init) => init.run(output),
        Verb::New(new) => new.run(output),
        Verb::Test(test) => test.run(asked),
        Verb::Shared(command) => match (*command, ReplayArgs::among(matches)) {
            (Command::Audit(args), _) => audit::run(args, output),
            (_, Some(replay)) => Driver::find()?.replay(replay, output),
            (command, None) => {
                let words = without_output(words, &command);
                Driver::find()?.command(command, words, output)
            }
        },
        Verb::Chat(chat) => chat.run(),
        Verb::Promote(promote) => promote.run(output),
        Verb::Start(start) => Driver::find()?.start(start, output),
        Verb::Stop => Ok(Driver::find()?.stop(output)),
        Verb::Status => Ok(Driver::find()?.status(output)),
        Verb::Serve(serve) => serve.run(),
        Verb::Traces(verb) => verb.run(output),
        Verb::Schema(schema) => Ok(schema.run(Cli::command(), output)),
        Verb::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "cargo-harness", &mut script);
            say(String::from_utf8_lossy(&script));
            Ok(ExitCode::SUCCESS)
        }
    }
}

/// The words that look like `--output FORM`, and the form.
fn output_options(words: &[String]) -> impl Iterator<Item = (std::ops::Range<usize>, &str)> {
    words.iter().enumerate().filter_map(|(at, word)| match word.strip_prefix("--output")? {
        "" => Some((at..at + 2, words.get(at + 1)?.as_str())),
        rest => Some((at..at + 1, rest.strip_prefix('=')?)),
    })
}

/// The words as a scenario would have them. The grammar tells the option from text that is like it.
fn without_output(words: Vec<String>, command: &Command) -> Vec<String> {
    let meaning = |command: &Command| serde_json::to_string(command).ok();
    let shorter = output_options(&words)
        .map(|(option, _)| [&words[..option.start], &words[option.end..]].concat())
        .find(|words| command_of(words).is_ok_and(|parsed| meaning(&parsed) == meaning(command)));
    shorter.map_or(words, |shorter| without_output(shorter, command))
}
