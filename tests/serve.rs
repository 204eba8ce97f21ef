//! `cargo harness serve`, over a real socket.

mod common;

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::process::{Child, Command, Stdio};

use predicates::str::contains;
use rstest::rstest;
use serde_json::{Value, json};
use tempfile::TempDir;

const CHAT: &str = "/v1/chat/completions";
const LAST_CHUNK: &str = "\r\n0\r\n\r\n";

fn serve(folder: &TempDir, options: &[&str]) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_cargo-harness"));
    command.current_dir(folder).args(["serve", "script", "--output", "text"]).args(options);
    command
}

struct Server {
    child: Child,
    address: String,
}

impl Server {
    fn start(script: &str, options: &[&str]) -> Self {
        let folder = common::project(&[("script", script)]);
        let mut command = serve(&folder, options);
        let mut child = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        let first = BufReader::new(child.stdout.take().unwrap()).lines().next().unwrap().unwrap();
        let url = serde_json::from_str::<Value>(&first).unwrap()["url"].take();
        let port = url.as_str().unwrap().strip_prefix("http://127.0.0.1:").unwrap();
        Self { child, address: format!("127.0.0.1:{port}") }
    }

    /// Sends a request, and leaves its response unread.
    fn ask(&self, path: &str, body: &str) -> TcpStream {
        let mut socket = TcpStream::connect(&self.address).unwrap();
        let head = format!("host: mock\r\nconnection: close\r\ncontent-length: {}", body.len());
        socket
            .write_all(format!("POST {path} HTTP/1.1\r\n{head}\r\n\r\n{body}").as_bytes())
            .unwrap();
        socket
    }

    /// The whole response, as it crossed the socket.
    fn post(&self, path: &str, body: &str) -> String {
        read(self.ask(path, body))
    }

    /// Its exit status and its stderr.
    fn stop(mut self, signal: &str) -> (Option<i32>, String) {
        let kill = format!("kill -s {signal} {}", self.child.id());
        assert!(Command::new("sh").args(["-c", &kill]).status().unwrap().success());
        let stderr = read(self.child.stderr.take().unwrap());
        (self.child.wait().unwrap().code(), stderr)
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.child.kill().and_then(|()| self.child.wait()).unwrap();
    }
}

fn read(source: impl Read) -> String {
    std::io::read_to_string(source).unwrap()
}

fn saying(text: &str, stream: bool) -> String {
    json!({"stream": stream, "messages": [{"role": "user", "content": text}]}).to_string()
}

const UNANSWERED: &str = r#"{"messages": [
    {"role": "assistant", "tool_calls": [{"id": "c1", "function": {"name": "pay", "arguments": "{}"}}]},
    {"role": "user", "content": "Never mind"}]}"#;

#[test]
fn what_gets_no_reply_is_explained_on_stderr() {
    let server = Server::start("\u{feff}# One reply.\r\nmodel --text Hello\r\n", &[]);
    assert!(server.post(CHAT, UNANSWERED).starts_with("HTTP/1.1 400"));
    assert!(server.post("/v1/embeddings", "{}").starts_with("HTTP/1.1 404"));
    assert!(server.post(CHAT, "{").starts_with("HTTP/1.1 400"));
    assert!(server.post(CHAT, &saying("Hi", false)).contains(r#""content":"Hello""#));
    assert!(server.post(CHAT, &saying("Again", false)).starts_with("HTTP/1.1 400"));
    insta::assert_snapshot!(server.stop("TERM").1);
}

#[rstest]
#[case("unanswered-call", "200")]
#[case("all", "200")]
#[case("orphan-result", "400")]
fn a_rule_can_be_switched_off(#[case] rule: &str, #[case] status: &str) {
    let server = Server::start("model --text Hello", &["--lenient", rule]);
    assert_eq!(server.post(CHAT, UNANSWERED).split(' ').nth(1), Some(status));
}

#[rstest]
#[case("INT", 130)]
#[case("TERM", 143)]
fn a_signal_ends_it_even_with_a_reply_held(#[case] signal: &str, #[case] status: i32) {
    let server = Server::start("model --text Hello --hold", &[]);
    let _held = server.ask(CHAT, &saying("Hi", false));
    assert_eq!(server.stop(signal).0, Some(status));
}

#[test]
fn a_held_reply_waits_for_its_release_while_others_are_served() {
    let server = Server::start("model --when slow --text Late --hold\nmodel --text Early", &[]);
    let held = server.ask(CHAT, &saying("slow", false));
    assert!(server.post(CHAT, &saying("quick", false)).contains("Early"));
    held.set_nonblocking(true).unwrap();
    assert!(held.peek(&mut [0]).is_err(), "nothing has been sent");
    held.set_nonblocking(false).unwrap();

    assert!(server.post("/harness/release", "").ends_with(r#"{"released":true}"#));
    assert!(read(held).contains("Late"));
    assert!(server.post("/harness/release", "").ends_with(r#"{"released":false}"#));
}

#[test]
fn a_cut_stream_arrives_in_part_and_never_ends() {
    let server = Server::start("model --text onetwo --cut\nmodel --text onetwo", &[]);
    let cut = server.post(CHAT, &saying("Hi", true));
    assert!(cut.contains(r#""content":"one""#) && !cut.ends_with(LAST_CHUNK), "{cut}");
    assert!(server.post(CHAT, &saying("Hi", true)).ends_with(LAST_CHUNK));
}

#[test]
fn a_body_may_be_32_mb_and_no_more() {
    let server = Server::start("model --text Hello --repeat", &[]);
    let request = saying("Hi", false);
    let padded = |size: usize| request.clone() + &" ".repeat(size - request.len());
    let refused = server.post("/v1/messages", &padded(40 << 20));
    assert!(refused.starts_with("HTTP/1.1 413") && refused.contains("request_too_large"));
    assert!(server.post("/v1/messages", &padded(32 << 20)).contains("Hello"));
}

#[test]
fn two_hundred_clients_are_served_at_once_though_some_hang_up() {
    let server = Server::start("model --text Hello --repeat", &["--chunking", "awkward"]);
    let clients: Vec<_> = (0..200).map(|_| server.ask(CHAT, &saying("Hi", true))).collect();
    for client in clients.into_iter().step_by(2) {
        let stream = read(client);
        assert!(stream.contains(r#""content":"H""#) && stream.ends_with(LAST_CHUNK), "{stream}");
    }
    assert_eq!(server.stop("TERM"), (Some(143), String::new()));
}

#[rstest]
#[case("model --text a\nsend billing Hi", &[], "`serve` takes only `model` lines\n --> script:2:1")]
#[case("model --release", &[], "/harness/release")]
#[case("model --txt a", &[], "--text")]
#[case("# Nothing yet.", &[], "no `model` lines")]
#[case("model --text a", &["--lenient", "unanswered"], "did you mean `unanswered-call`?")]
#[case("model --text a", &["--lenient", "invalid-json"], "cannot be switched off")]
fn a_bad_start_is_refused(#[case] script: &str, #[case] options: &[&str], #[case] says: &str) {
    let folder = common::project(&[("script", script)]);
    assert_cmd::Command::from(serve(&folder, options))
        .assert()
        .code(2)
        .stdout("")
        .stderr(contains(says));
}

#[test]
fn a_port_in_use_is_refused() {
    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = taken.local_addr().unwrap().port().to_string();
    let folder = common::project(&[("script", "model --text a")]);
    let mut command = assert_cmd::Command::from(serve(&folder, &["--port", &port]));
    command.assert().code(2).stderr(contains(format!("cannot serve on 127.0.0.1:{port}")));
}
