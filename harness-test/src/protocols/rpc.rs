//! JSON-RPC over a child's stdio, one message to a line, as both ACP and MCP speak it.

use std::io::{BufRead, BufReader, Read, Write};
use std::process::ChildStdout;
use std::sync::atomic::AtomicIsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};
use std::thread;

use mock::messages::{brief, shorten};
use mock::serving::lock;
use serde_json::{Value, json};
use tokio::sync::mpsc;

use super::running_program::{Pipe, ProgramHandle, RunningProgram};
use super::{LARGEST_MESSAGE, Program};
use crate::app::Reporter;
use crate::error::{Code, Error};

const METHOD_NOT_FOUND: i64 = -32601;
const INTERNAL_ERROR: i64 = -32603;
/// How far a child may run ahead of us before its writes wait.
const BACKLOG: usize = 64;
/// Each request of a child's costs memory until the child has read its answer.
const MOST_OPEN_REQUESTS: isize = 1000;

pub(super) struct Rpc {
    pub(super) child: RunningProgram,
    link: Arc<RpcState>,
}

struct RpcState {
    handle: Arc<ProgramHandle>,
    outbox: std::sync::mpsc::Sender<Value>,
    routes: Mutex<Routes>,
    reporter: Reporter,
    /// The child's requests whose answers are yet to be written.
    owed: Arc<AtomicIsize>,
}

#[derive(Default)]
struct Routes {
    sent: u64,
    /// Our open requests. The one that last had reason to be working is at the end.
    open: Vec<Route>,
    is_closed: bool,
}

struct Route {
    id: u64,
    /// ACP's `sessionId`. MCP has none, and so all its routes match.
    session: Value,
    inbox: mpsc::Sender<Value>,
}

/// One of our requests, and all that the child says on the way to answering it.
pub(super) struct OpenRequest {
    pub(super) id: u64,
    link: Arc<RpcState>,
    inbox: mpsc::Receiver<Value>,
}

pub(super) enum ChildMessage {
    Request {
        id: Value,
        method: String,
        params: Value,
    },
    Notification {
        method: String,
        params: Value,
    },
    /// The result, or the error object.
    Response(Result<Value, Value>),
}

impl Rpc {
    pub(super) fn start(program: &Program) -> Result<Self, Error> {
        let (child, mut stdin, stdout) = RunningProgram::start(program)?;
        let (outbox, outgoing) = std::sync::mpsc::channel::<Value>();
        let (handle, owed) = (child.handle.clone(), Arc::<AtomicIsize>::default());
        let reporter = program.app.reporter();
        let link = Arc::new(RpcState {
            handle,
            outbox,
            reporter,
            routes: Mutex::default(),
            owed: owed.clone(),
        });
        thread::spawn(move || {
            outgoing.iter().try_for_each(|message| {
                owed.fetch_sub(message["method"].is_null().into(), Relaxed);
                stdin.write_all(format!("{message}\n").as_bytes())
            })
        });
        let reader = link.clone();
        thread::spawn(move || reader.read(stdout));
        Ok(Self { child, link })
    }

    pub(super) fn notify(&self, method: &str, params: Value) {
        self.link.send(json!({ "method": method, "params": params }));
    }

    pub(super) fn begin(&self, method: &str, params: Value) -> OpenRequest {
        let (sender, inbox) = mpsc::channel(BACKLOG);
        let mut routes = lock(&self.link.routes);
        routes.sent += 1;
        let id = routes.sent;
        if !routes.is_closed {
            routes.open.push(Route { id, session: params["sessionId"].clone(), inbox: sender });
        }
        self.link.send(json!({ "id": id, "method": method, "params": params }));
        OpenRequest { id, link: self.link.clone(), inbox }
    }

    /// A request that needs nothing more of us.
    pub(super) async fn request(&self, method: &str, params: Value) -> Result<Value, Error> {
        let response = self.begin(method, params).response().await?;
        response.map_err(|error| self.refused(method, &error))
    }

    pub(super) fn refused(&self, method: &str, error: &Value) -> Error {
        let message =
            format!("`{}` failed `{method}`: {}", self.child.handle.name, error_text(error));
        Error::new(Code::CommandFailed, message)
    }

    /// The child broke the protocol in a way that we cannot look past.
    pub(super) fn broke(&self, what: &str) -> Error {
        Error::new(Code::CommandFailed, self.child.handle.describe(what))
    }
}

pub(super) fn error_text(error: &Value) -> String {
    match (error["message"].as_str(), &error["data"]) {
        (Some(message), Value::Null) => message.to_owned(),
        (Some(message), data) => format!("{message} {}", brief(data)),
        (None, _) => brief(error),
    }
}

impl OpenRequest {
    /// The next thing that the child says, or why it will say no more. It is safe to cancel.
    pub(super) async fn next(&mut self) -> Result<ChildMessage, Error> {
        let Some(mut message) = self.inbox.recv().await else {
            let handle = &self.link.handle;
            if handle.exit_within_grace().await.is_none() {
                handle.kill_for("closed its stdout");
            }
            return Err(Error::new(Code::CommandFailed, handle.exited().await.message));
        };
        let mut take = |field: &str| message[field].take();
        Ok(match (take("method"), take("id"), take("params"), take("error")) {
            (Value::String(method), Value::Null, params, _) => {
                ChildMessage::Notification { method, params }
            }
            (Value::String(method), id, params, _) => ChildMessage::Request { id, method, params },
            (.., Value::Null) => ChildMessage::Response(Ok(take("result"))),
            (.., error) => ChildMessage::Response(Err(error)),
        })
    }

    /// Waits for the response, and takes no interest in what comes before it.
    pub(super) async fn response(&mut self) -> Result<Result<Value, Value>, Error> {
        loop {
            match self.next().await? {
                ChildMessage::Request { id, method, .. } => self.dismiss(id, &method),
                ChildMessage::Notification { .. } => {}
                ChildMessage::Response(response) => return Ok(response),
            }
        }
    }

    /// Answers a request of the child's, with a result or with what went wrong.
    pub(super) fn answer(&self, id: Value, answer: Result<Value, String>) {
        // MCP does not say which call a request is for, and this is the one that now goes on.
        lock(&self.link.routes).open.sort_by_key(|route| route.id == self.id);
        self.link.respond(id, answer.map_err(|message| (INTERNAL_ERROR, message)));
    }

    /// Answers a request that we have no use for.
    pub(super) fn dismiss(&self, id: Value, method: &str) {
        self.link.dismiss(id, method);
    }
}

impl Drop for OpenRequest {
    fn drop(&mut self) {
        lock(&self.link.routes).open.retain(|route| route.id != self.id);
    }
}

impl RpcState {
    fn send(&self, mut message: Value) {
        message["jsonrpc"] = "2.0".into();
        // If the child is gone, whoever waits for it learns why.
        let _ = self.outbox.send(message);
    }

    fn respond(&self, id: Value, answer: Result<Value, (i64, String)>) {
        self.send(match answer {
            Ok(result) => json!({ "id": id, "result": result }),
            Err((code, message)) => {
                json!({ "id": id, "error": { "code": code, "message": message } })
            }
        });
    }

    fn dismiss(&self, id: Value, method: &str) {
        let unknown = || (METHOD_NOT_FOUND, format!("the client does not take `{method}` now"));
        self.respond(id, (method == "ping").then(|| json!({})).ok_or_else(unknown));
    }

    fn read(&self, stdout: ChildStdout) {
        let mut stdout = BufReader::new(stdout);
        loop {
            let mut line = Vec::new();
            let mut bounded = (&mut stdout).take(LARGEST_MESSAGE as u64 + 1);
            if !bounded.read_until(b'\n', &mut line).is_ok_and(|length| length > 0) {
                break;
            }
            if line.len() > LARGEST_MESSAGE {
                self.handle.kill_for(format!("sent a line of over {} MiB", LARGEST_MESSAGE >> 20));
                break;
            }
            let text = str::from_utf8(&line).unwrap_or_default();
            match crate::json::decode(text.trim_start_matches('\u{feff}')) {
                Ok(Value::Array(batch)) if batch.iter().all(is_message) => {
                    batch.into_iter().for_each(|message| self.route(message));
                }
                Ok(message) if is_message(&message) => self.route(message),
                // Whoever waits for it would wait in vain.
                Err(error) if text.starts_with('{') && text.contains(r#""jsonrpc""#) => {
                    let shown = shorten(text.trim(), 200);
                    self.handle
                        .kill_for(format!("sent a message that is not JSON ({error}): {shown}"));
                    break;
                }
                // A banner or a stray print does no harm.
                _ => self.handle.output.pass_on(Pipe::Stdout, &*line),
            }
        }
        *lock(&self.routes) = Routes { is_closed: true, ..Routes::default() };
    }

    fn route(&self, mut message: Value) {
        let method = message["method"].as_str().map(str::to_owned);
        let id = message["id"].clone();
        if method.is_some()
            && !id.is_null()
            && self.owed.fetch_add(1, Relaxed) >= MOST_OPEN_REQUESTS
        {
            return self.handle.kill_for(format!("had over {MOST_OPEN_REQUESTS} requests open"));
        }
        let is_for = |route: &&Route| match (&method, &id) {
            (Some(_), _) => route.session == message["params"]["sessionId"],
            (None, Value::String(id)) => *id == route.id.to_string(),
            (None, id) => id.as_f64() == Some(route.id as f64),
        };
        let inbox = lock(&self.routes).open.iter().rfind(is_for).map(|route| route.inbox.clone());
        if inbox.is_none() && method.is_none() {
            let note = format!("(a response to no open request) {message}");
            self.handle.output.pass_on(Pipe::Stderr, note.as_bytes());
        }
        if inbox.is_none() && method.is_some() {
            self.reporter.log(format!(
                "`{}` sent this outside any request: {}",
                self.handle.name,
                brief(&message)
            ));
        }
        let is_taken = inbox.is_some_and(|inbox| inbox.blocking_send(message.take()).is_ok());
        if let Some(method) = method.filter(|_| !is_taken && !id.is_null()) {
            self.dismiss(id, &method);
        }
    }
}

/// A program that logs JSON to its stdout must not be taken to be answering.
fn is_message(value: &Value) -> bool {
    let has = |field| value.get(field).is_some();
    let is_response = has("id") && (has("result") || has("error"));
    is_response || (value["method"].is_string() && (has("jsonrpc") || has("params")))
}
