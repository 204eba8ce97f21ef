//! The `cargo harness` command.

mod audit;
mod evidence;
mod files;
mod live;
mod output;
mod project;
mod serve;
mod test;

use std::process::ExitCode;

use clap::{Parser, Subcommand};
use harness_test::__cli::serve_if_worker;
use harness_test::{App, Error};

use crate::output::Output;

/// Reproduce an agent's bug on the command line, and promote it into a cargo test.
#[derive(Parser)]
#[command(name = "cargo-harness", bin_name = "cargo harness", version)]
struct Cli {
    #[command(subcommand)]
    verb: Verb,
    /// How to print [default: text on a terminal, and json otherwise]
    #[arg(long, global = true, value_name = "FORM")]
    output: Option<Output>,
}

#[derive(Subcommand)]
enum Verb {
    /// Run scenarios, and check their snapshots
    Test(test::Test),
    /// Drive every path through a tool's gate, and report the faults
    Audit(Box<harness_test::__cli::AuditArgs>),
    /// Serve a file of `model` lines to a program in any language
    Serve(serve::Serve),
    #[command(flatten)]
    Evidence(evidence::Evidence),
}

fn main() -> ExitCode {
    // With no Cargo project, this program is the worker, and harness.toml is the whole app.
    serve_if_worker(|_| App::new());
    // cargo passes a subcommand its own name first.
    let args = std::env::args_os().enumerate().filter(|(at, arg)| *at != 1 || arg != "harness");
    let Cli { verb, output } = Cli::parse_from(args.map(|(_, arg)| arg));
    let output = Output::chosen(output);
    run(verb, output).unwrap_or_else(|refusal| output.refuse(&refusal))
}

fn run(verb: Verb, output: Output) -> Result<ExitCode, Error> {
    match verb {
        Verb::Audit(args) => audit::run(*args, output),
        Verb::Serve(serve) => serve.run(),
        Verb::Test(test) => test.run(),
        Verb::Evidence(verb) => verb.run(output),
    }
}
