//! The mock on its own: a script, a port, and the checks at the end of the test.

use std::net::{Ipv4Addr, TcpListener};
use std::panic::{AssertUnwindSafe, Location, catch_unwind};
use std::sync::{Arc, Mutex};

use tokio::task::JoinHandle;

use crate::messages::{Diagnostic, Place, panic_message};
use crate::model::{Chunking, Completion, Model, Rejection, Reply, Request};
use crate::serving::{BoxFuture, background, lock};
use crate::wires::{Provider, Responder};

/// A mock provider that listens on loopback until it is dropped.
///
/// Dropping it fails the test if a request was rejected or found no reply, or a reply went unused.
#[must_use = "the mock stops when it is dropped"]
pub struct MockProvider {
    url: String,
    provider: Provider,
    recorder: Arc<Recorder>,
    server: JoinHandle<()>,
    started_at: &'static Location<'static>,
}

impl MockProvider {
    /// Starts serving `model` on a free port. A clone of `model` can add replies later.
    #[track_caller]
    pub fn start(model: Model) -> Self {
        let recorder =
            Arc::new(Recorder { model, requests: Mutex::default(), failures: Mutex::default() });
        let provider = Provider::new(recorder.clone());
        let listen = || {
            let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
            let url = format!("http://{}", listener.local_addr()?);
            std::io::Result::Ok((url, background::adopt(listener)?))
        };
        let (url, listener) = listen().expect("the mock can listen on 127.0.0.1");
        let server = background::handle().spawn(provider.clone().serve(listener));
        Self { url, provider, recorder, server, started_at: Location::caller() }
    }

    /// Accepts requests that break `rule`, or any rule for `"all"`, as a lenient gateway does.
    ///
    /// # Panics
    ///
    /// If there is no such rule, or a request that breaks it cannot be read.
    #[track_caller]
    pub fn lenient(self, rule: &str) -> Self {
        if let Err(failure) = self.provider.relax(rule) {
            failure.at(Place::of_caller(Location::caller()), "").raise();
        }
        self
    }

    /// Sets how streams are divided, for the replies that do not say.
    pub fn chunking(self, chunking: Chunking) -> Self {
        self.provider.set_chunking(chunking);
        self
    }

    /// The base URL, such as `http://127.0.0.1:41873`. A client may add `/v1` or leave it out.
    pub fn url(&self) -> &str {
        &self.url
    }

    /// The requests for a reply so far, oldest first. Rejected ones are among them.
    pub fn requests(&self) -> Vec<Request> {
        lock(&self.recorder.requests).clone()
    }

    /// Takes the message of each request that has failed so far, so that none fails the test.
    #[must_use = "assert on the failures, or the test would pass whatever they are"]
    pub fn take_failures(&self) -> Vec<String> {
        lock(&self.recorder.failures).drain(..).map(|failure| failure.to_string()).collect()
    }
}

impl Drop for MockProvider {
    fn drop(&mut self) {
        self.server.abort();
        let failed_request = lock(&self.recorder.failures).first().map(|failure| {
            failure.clone().at(Place::of_caller(self.started_at), "it was sent to this mock")
        });
        if std::thread::panicking() {
            // It may well be the cause. An unused reply, though, is only a consequence.
            return failed_request.into_iter().for_each(|failure| eprintln!("{failure}\n"));
        }
        if let Some(failure) = failed_request.or_else(|| self.recorder.unused_replies()) {
            failure.raise();
        }
    }
}

/// Answers from the script, and keeps what the test will ask about.
struct Recorder {
    model: Model,
    requests: Mutex<Vec<Request>>,
    failures: Mutex<Vec<Diagnostic>>,
}

impl Recorder {
    fn unused_replies(&self) -> Option<Diagnostic> {
        let unused = self.model.unused();
        let place = unused.first()?.1.place();
        let failure = Reply::never_used(&unused).at(place, "no request took this");
        Some(match lock(&self.requests).last() {
            Some(last) => failure
                .note(format!("the last request was:\n  {}", last.outline().join("\n  ")))
                .help("send the request that should take it, remove it, or mark it `optional`"),
            None => failure
                .note("no request reached the mock")
                .help("give `provider.url()` to your client as its base URL"),
        })
    }
}

impl Responder for Recorder {
    fn respond(&self, request: Request) -> BoxFuture<'_, Completion> {
        // A computed reply is the user's code, and a panic on this thread would fail no test.
        let taken = catch_unwind(AssertUnwindSafe(|| self.model.take(&request, None)));
        lock(&self.requests).push(request);
        let failure = match taken {
            Ok(Ok(taken)) => return Box::pin(taken.ready()),
            Ok(Err(mismatch)) => mismatch.diagnostic("`Reply::when(..).repeat()`"),
            // The panic's own output goes to whichever test started the shared thread.
            Err(panic) => Diagnostic::new("a computed reply panicked").note(panic_message(&*panic)),
        };
        let refusal = Completion::refusal(&failure.title);
        lock(&self.failures).push(failure);
        Box::pin(async { refusal })
    }

    fn rejected(&self, request: Request, rejection: Rejection) {
        let way_to_accept = format!("start the mock with `.lenient({:?})`", rejection.rule);
        lock(&self.requests).push(request);
        lock(&self.failures).push(rejection.diagnostic(&way_to_accept));
    }

    fn unknown_route(&self, method: &http::Method, path: &str) {
        // A probe asks for nothing to be done, and a client can go on without it.
        if !method.is_safe() {
            let failure = Diagnostic::new(format!("the mock does not serve {method} {path}"));
            lock(&self.failures).push(failure.help("check the client's base URL"));
        }
    }
}
