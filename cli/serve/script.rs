//! The mock on its own: a script and a socket, with no app and no trace.

use std::io::Write as _;
use std::path::Path;
use std::sync::Arc;

use harness_test::driver::scenario::Scenario;
use harness_test::driver::verbs::Command;
use harness_test::{Chunking, Error, Model, Request};
use mock::messages::Diagnostic;
use mock::serving::{BoxFuture, Completion, Provider, Rejection, Responder};
use tokio::net::TcpListener;

/// A file of `model` lines, ready to serve. It explains on stderr each request that gets no reply.
pub(crate) struct ServedScript(Provider);

impl ServedScript {
    /// The mock for the file at `path`, with the `lenient` rules switched off.
    pub(crate) fn read(path: &Path, lenient: &[String], chunking: Chunking) -> Result<Self, Error> {
        let script = Scenario::read_named(path).map_err(refusal)?;
        let provider = Provider::new(Arc::new(Announcer(replies_in(&script)?)));
        provider.set_chunking(chunking);
        for rule in lenient {
            provider.relax(rule)?;
        }
        Ok(Self(provider))
    }

    /// Serves until it is dropped.
    pub(crate) async fn serve(self, listener: TcpListener) {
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
                let refusal = Completion::refusal(&mismatch.message);
                announce(&mismatch.diagnostic("`model --when TEXT --repeat`"));
                Box::pin(async { refusal })
            }
        }
    }

    fn rejected(&self, _: Request, rejection: Rejection) {
        let way_to_accept = format!("serve with `--lenient {}`", rejection.rule);
        announce(&rejection.diagnostic(&way_to_accept));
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
