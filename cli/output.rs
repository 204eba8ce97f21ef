//! How a result reaches the user: JSON for a program, text for a person.

use std::fmt::Display;
use std::io::{self, IsTerminal, Write};
use std::process::ExitCode;

use clap::ValueEnum;
use harness_test::Error;
use mock::messages::printable;
use serde_json::Value;

/// The form of standard output.
#[derive(Clone, Copy, Debug, PartialEq, ValueEnum)]
pub(crate) enum OutputFormat {
    /// Readable text
    Text,
    /// One JSON document
    Json,
    /// A line of JSON for each event of a run as it happens, then one for the result
    Ndjson,
}

impl OutputFormat {
    /// What was asked for, or else what suits standard output.
    pub(crate) fn chosen(asked: Option<Self>) -> Self {
        asked.unwrap_or(if io::stdout().is_terminal() { Self::Text } else { Self::Json })
    }

    /// Prints a result, as `json` or as `text`.
    pub(crate) fn show(self, json: &Value, text: impl Display) {
        // The order of keys must not depend on whether a dependency turns on `preserve_order`.
        let mut json = json.clone();
        json.sort_all_objects();
        match self {
            Self::Text => say(printable(&text.to_string())),
            Self::Json => say(without_controls(format!("{json:#}"))),
            Self::Ndjson => say(without_controls(json.to_string())),
        }
    }

    /// Prints a refusal, and gives the exit status that goes with it.
    pub(crate) fn refuse(self, refusal: &Error) -> ExitCode {
        match self {
            Self::Text => eprintln!("{refusal:#}"),
            _ => self.show(&refusal.to_json(), ""),
        }
        refusal.code().exit_status().into()
    }
}

/// The same JSON, without the control characters that it allows raw and that a terminal obeys.
fn without_controls(json: String) -> String {
    let is_raw_control = |c: char| c.is_control() && c != '\n';
    if !json.contains(is_raw_control) {
        return json;
    }
    let spell = |c: char| if is_raw_control(c) { format!("\\u{:04x}", c as u32) } else { c.into() };
    json.chars().map(spell).collect()
}

/// A state, a kind or a role, as JSON spells it.
pub(crate) fn name_of(variant: impl serde::Serialize) -> String {
    serde_json::json!(variant).as_str().map_or_default(str::to_owned)
}

/// Prints a line, or ends the program.
pub(crate) fn say(line: impl Display) {
    check_printed(writeln!(io::stdout().lock(), "{line}"));
}

/// [`say`], with its colours taken out unless a terminal shows them.
pub(crate) fn say_in_colour(line: impl Display) {
    check_printed(writeln!(anstream::stdout().lock(), "{line}"));
}

/// Output that is lost must not pass for success. A reader that has had enough, such as `head`,
/// has lost nothing.
fn check_printed(printed: io::Result<()>) {
    if let Err(error) = printed
        && error.kind() != io::ErrorKind::BrokenPipe
    {
        writeln!(io::stderr(), "error: cannot write to standard output: {error}").ok();
        std::process::exit(1);
    }
}
