//! The server's process, and one request to it with its stream of events.

use std::pin::Pin;
use std::process::ChildStdin;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http::header::{ACCEPT, CONTENT_TYPE, HOST};
use hyper::body::{Body, Incoming};
use hyper_util::rt::TokioIo;
use mock::messages::shorten;
use mock::serving::background::within;
use serde_json::{Value, json};
use tokio::net::TcpStream;
use url::{Host, Position, Url};

use super::super::running_program::{ProgramHandle, RunningProgram};
use super::super::{LARGEST_MESSAGE, Program};
use crate::error::{Code, Error, Result, with_causes};

/// How often we knock on the port of a server that is starting.
const KNOCK: Duration = Duration::from_millis(15);
/// The most bytes of events in one run. They add up in memory, and a stream may be endless.
const LONGEST_STREAM: usize = 8 * LARGEST_MESSAGE;

pub(in super::super) struct Server {
    child: RunningProgram,
    url: Url,
    /// Some servers take its end as their cue to exit.
    _stdin: ChildStdin,
}

/// Only a server of our own starting talks to the mock. Any other might run up a provider's bill.
pub(in super::super) fn loopback_url(text: &str) -> Result<Url, String> {
    let is_loopback = |url: &Url| match url.host() {
        Some(Host::Domain(name)) => name == "localhost",
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        None => false,
    };
    let url = Url::parse(text).ok().filter(|url| url.scheme() == "http" && is_loopback(url));
    url.ok_or_else(|| "the URL must be on loopback, as `http://127.0.0.1:{port}/` is".to_owned())
}

async fn dial(url: &Url) -> std::io::Result<TcpStream> {
    TcpStream::connect(&*url.socket_addrs(|| None)?).await
}

impl Server {
    pub(super) async fn start(
        program: &Program,
        url: &str,
    ) -> Result<(Self, Arc<ProgramHandle>), Error> {
        let url = loopback_url(&program.expand(url)).map_err(Error::invalid)?;
        if dial(&url).await.is_ok() {
            return Err(Error::invalid(format!(
                "another program already listens at {url}: use `{{port}}` in the URL and the command"
            )));
        }
        let (child, stdin) = RunningProgram::start_logged(program)?;
        let handle = child.handle.clone();
        handle.awaits(format!("begun to listen at {url}"));
        while dial(&url).await.is_err() {
            if let Some(exit) = within(KNOCK, handle.exited()).await {
                return Err(Error::new(Code::CommandFailed, exit.message));
            }
        }
        Ok((Self { child, url, _stdin: stdin }, handle))
    }

    /// Hands each event to `apply`, and returns the one that ends the run.
    pub(super) async fn run(
        &self,
        input: &Value,
        apply: impl FnMut(&Value) -> Result<(), String>,
    ) -> Result<Value, Error> {
        let handle = &self.child.handle;
        let message = match self.post(input, apply).await {
            Ok(Ok(last)) => return Ok(last),
            Ok(Err(breach)) => handle.describe(&breach),
            Err(broken) => handle.exit_within_grace().await.map_or_else(
                || handle.describe(&format!("broke off the run: {}", with_causes(&*broken))),
                |exit| exit.message,
            ),
        };
        Err(Error::new(Code::CommandFailed, message))
    }

    /// The outer error is the connection's, and the inner one a breach of the protocol.
    async fn post(
        &self,
        input: &Value,
        apply: impl FnMut(&Value) -> Result<(), String>,
    ) -> Result<Result<Value, String>> {
        let request = http::Request::post(&self.url[Position::BeforePath..Position::AfterQuery])
            .header(HOST, &self.url[Position::BeforeHost..Position::AfterPort])
            .header(CONTENT_TYPE, "application/json")
            .header(ACCEPT, "text/event-stream")
            .body(input.to_string())?;
        let socket = dial(&self.url).await?;
        socket.set_nodelay(true)?;
        let (mut client, connection) =
            hyper::client::conn::http1::handshake(TokioIo::new(socket)).await?;
        let exchange = async {
            let (head, body) = client.send_request(request).await?.into_parts();
            if head.status.is_success() {
                read_events(body, apply).await
            } else {
                Ok(Ok(as_run_error(head.status, body).await))
            }
        };
        // The connection's own end or error also reaches the exchange.
        let drive = async {
            let _ = connection.await;
            std::future::pending().await
        };
        tokio::select! {
            ended = exchange => ended,
            never = drive => never,
        }
    }
}

async fn next_chunk(body: &mut Incoming) -> hyper::Result<Option<Bytes>> {
    let frame = std::future::poll_fn(|task| Pin::new(&mut *body).poll_frame(task)).await;
    Ok(frame.transpose()?.map(|frame| frame.into_data().unwrap_or_default()))
}

async fn as_run_error(status: http::StatusCode, mut body: Incoming) -> Value {
    const SHOWN: usize = 500;
    let mut said = Vec::new();
    // Enough for `shorten` to cut it, and so to mark the cut for the redactor.
    while said.len() <= SHOWN * char::MAX_LEN_UTF8
        && let Ok(Some(chunk)) = next_chunk(&mut body).await
    {
        said.extend(chunk);
    }
    let message =
        format!("HTTP {status}: {}", shorten(&String::from_utf8_lossy(&said), SHOWN).trim());
    json!({ "type": "RUN_ERROR", "message": message, "isCrash": status.is_server_error() })
}

async fn read_events(
    mut body: Incoming,
    mut apply: impl FnMut(&Value) -> Result<(), String>,
) -> Result<Result<Value, String>> {
    let (mut events, mut received) = (EventStream::default(), 0);
    loop {
        let chunk = next_chunk(&mut body).await?;
        let is_over = chunk.is_none();
        // The last event need not have its blank line.
        let chunk = chunk.unwrap_or(Bytes::from_static(b"\n\n"));
        received += chunk.len();
        for data in events.feed(&chunk) {
            let Ok(event) = crate::json::decode::<Value>(&data) else {
                return Ok(Err(format!("sent an event that is not JSON: {}", shorten(&data, 200))));
            };
            if event["type"] == "RUN_FINISHED" || event["type"] == "RUN_ERROR" {
                // A server may save its work after this event, and would take a hang-up for a stop.
                let rest = async { while let Ok(Some(_)) = next_chunk(&mut body).await {} };
                within(Duration::from_secs(2), rest).await;
                return Ok(Ok(event));
            }
            if let Err(breach) = apply(&event) {
                return Ok(Err(breach));
            }
        }
        if is_over {
            return Err("its stream ended with no RUN_FINISHED or RUN_ERROR".into());
        } else if events.line.len() + events.data.len() > LARGEST_MESSAGE {
            return Ok(Err(format!("sent an event of over {} MiB", LARGEST_MESSAGE >> 20)));
        } else if received > LONGEST_STREAM {
            return Ok(Err(format!("sent over {} MiB in one run", LONGEST_STREAM >> 20)));
        }
    }
}

/// Splits server-sent events, as the HTML standard does.
#[derive(Default)]
struct EventStream {
    line: Vec<u8>,
    data: String,
    follows_cr: bool,
}

impl EventStream {
    /// The data of each event that `bytes` completes.
    fn feed(&mut self, bytes: &[u8]) -> Vec<String> {
        let mut complete = Vec::new();
        for piece in bytes.split_inclusive(|byte| b"\r\n".contains(byte)) {
            let follows_cr = std::mem::replace(&mut self.follows_cr, piece.ends_with(b"\r"));
            match piece {
                b"\n" if follows_cr => {}
                [text @ .., b'\r' | b'\n'] => {
                    self.line.extend(text);
                    complete.extend(self.end_line());
                }
                text => self.line.extend(text),
            }
        }
        complete
    }

    fn end_line(&mut self) -> Option<String> {
        let line = std::mem::take(&mut self.line);
        let line = String::from_utf8_lossy(&line);
        if let Some(data) = line.trim_start_matches('\u{feff}').strip_prefix("data:") {
            self.data.extend([data, "\n"]);
        }
        let data = line.is_empty().then(|| std::mem::take(&mut self.data))?;
        Some(data.trim().to_owned()).filter(|data| !data.is_empty())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn events_are_the_same_however_the_bytes_arrive() {
        let stream = "\u{feff}data: é\r\n\r\n: ping\n\nevent: x\ndata:[1,\r\ndata:2]\r\rdata:\n\n";
        for size in 1..=stream.len() {
            let mut events = EventStream::default();
            let chunks = stream.as_bytes().chunks(size);
            let found: Vec<_> = chunks.flat_map(|chunk| events.feed(chunk)).collect();
            assert_eq!(found, ["é", "[1,\n2]"], "in chunks of {size}");
        }
    }
}
