//! The mock on its own: a script and a socket, with no app and no trace.

use std::io::Write as _;
use std::path::Path;
use std::sync::Arc;

use tokio::net::TcpListener;

use crate::base::BoxFuture;
use crate::base::diagnostic::Diagnostic;
use crate::base::error::Error;
use crate::base::text::read_text;
use crate::command::Command;
use crate::model::rules::Rule;
use crate::model::{Chunking, Completion, Model, Rejection, Request};
use crate::scenario::Scenario;
use crate::wire::{Provider, Responder};

/// A file of `model` lines, ready to serve. It explains on stderr each request that gets no reply.
pub struct Standalone(Provider);

impl Standalone {
    /// The mock for the file at `path`, with the `lenient` rules switched off.
    pub fn read(path: &Path, lenient: &[String], chunking: Chunking) -> Result<Self, Error> {
        let script = Scenario::parse(read_text(path)?, path, Path::new("")).map_err(refusal)?;
        let provider = Provider::new(Arc::new(Announcer(replies_in(&script)?)));
        provider.set_chunking(chunking);
        for rule in lenient {
            provider.relax(rule)?;
        }
        Ok(Self(provider))
    }

    /// Serves until it is dropped.
    pub async fn serve(self, listener: TcpListener) {
        self.0.serve(listener).await;
    }
}

fn replies_in(script: &Scenario) -> Result<Model, Error> {
    if script.steps.is_empty() {
        return Err(Error::invalid("the file has no `model` lines")
            .help("add one, such as: model --text Hello --repeat"));
    }
    let model = Model::new();
    for step in &script.steps {
        let refuse = |message, help| refusal(step.blame(&Error::invalid(message).help(help)));
        let Some(Command::Model(line)) = step.command() else {
            return Err(refuse(
                "`serve` takes only `model` lines",
                "run a scenario with `cargo harness test`",
            ));
        };
        model.push(line.reply().ok_or_else(|| {
            refuse(
                "a served file cannot release a reply",
                "have the client POST to /harness/release",
            )
        })?);
    }
    Ok(model)
}

/// A fault in the file, with the line that it points at.
fn refusal(fault: Diagnostic) -> Error {
    Error::invalid(fault.to_string().trim_start_matches("error: "))
}

struct Announcer(Model);

impl Responder for Announcer {
    fn respond(&self, request: Request) -> BoxFuture<'_, Completion> {
        match self.0.take(&request, None) {
            Ok(taken) => Box::pin(taken.ready()),
            Err(mismatch) => {
                let (message, mut notes) = (mismatch.message, mismatch.notes);
                // The usual advice about side calls is for an app, and here there is none.
                if let Some(help) = notes.last_mut().filter(|_| request.tools.is_empty()) {
                    *help = "help: add a reply for it; for a side call, such as for a title, use \
                             `model --when TEXT --repeat`"
                        .to_owned();
                }
                let complaint = Completion::refusal(&message);
                announce(&Diagnostic::new(message).notes(notes));
                Box::pin(async { complaint })
            }
        }
    }

    fn rejected(&self, _: Request, Rejection { rule, message, evidence }: Rejection) {
        let title = format!("a request breaks the rule `{rule}`");
        let help = format!("mend what the client sends, or serve with `--lenient {rule}`");
        let diagnostic = Diagnostic::new(title).note(message).notes(evidence);
        announce(&if Rule::is_optional(rule) { diagnostic.help(help) } else { diagnostic });
    }

    fn unknown_route(&self, method: &http::Method, path: &str) {
        announce(&Diagnostic::new(format!("no provider route matches {method} {path}")));
    }

    fn release(&self) -> Option<bool> {
        Some(self.0.release())
    }
}

/// A closed stderr is no reason to stop serving.
fn announce(diagnostic: &Diagnostic) {
    writeln!(std::io::stderr(), "{diagnostic}\n").ok();
}
