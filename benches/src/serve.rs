//! The CPU time that each mock server spends on a request.

use std::io::{BufRead, BufReader};
use std::path::PathBuf;
use std::process::{Child, ChildStdout, Command, Stdio};
use std::time::Duration;

use nix::time::ClockId;
use nix::unistd::Pid;
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::Result;
use crate::agent_request::agent_request;
use crate::load::Load;
use crate::measure::median;
use crate::programs::{Package, cargo_harness, clean, node};
use crate::report::{self, Target};

const TEXT: &str = "The invoice was not voided, because the person who was asked said no. \
                    It is still open, and it falls due at the end of the month.";
const OURS: &str = "harness-test";
const FLOOR: &str = "hyper";
const SERVERS: [&str; 6] =
    [OURS, FLOOR, "llmposter", "wiremock, canned", "wiremock, matching", "aimock"];
const ROUNDS: usize = 5;
/// Long enough for Node to compile its hot code.
const WARM_UP: Duration = Duration::from_millis(800);
const ROUND: Duration = Duration::from_millis(400);

pub fn run() -> Result {
    let programs = Programs::new()?;
    let small = json!({ "model": "gpt-4o", "messages": [{ "role": "user", "content": "Hello" }] });
    let mut streamed = small.clone();
    streamed["stream"] = true.into();
    for (work, request, lead, floor) in [
        ("A small request", small, 1.0, Some(1.6)),
        ("A streamed request", streamed, 2.0, None),
        ("An agent's request", agent_request(), 3.0, None),
    ] {
        let request = request.to_string();
        // The canned servers give the very bytes that we do.
        let canned = programs.start(OURS, "")?.reply(&request)?;
        let mut times = SERVERS.map(|_| Vec::new());
        for _ in 0..ROUNDS {
            for (name, times) in SERVERS.iter().zip(&mut times) {
                times.push(programs.start(name, &canned)?.cpu_per_request(&request)?);
            }
        }
        let [ours, hyper, peers @ ..] = times.map(median);
        report::ours(&format!("{work} of {} bytes, CPU time", request.len()), ours);
        for (peer, theirs) in SERVERS[2..].iter().zip(peers) {
            report::beside(ours, peer, theirs, Target::Ahead(lead));
        }
        match floor {
            Some(most) => report::beside(ours, "bare hyper", hyper, Target::Within(most)),
            None => println!("  bare hyper takes {}", report::time(hyper)),
        }
    }
    Ok(())
}

struct Programs {
    ours: PathBuf,
    peers: PathBuf,
    scratch: TempDir,
}

impl Programs {
    fn new() -> Result<Self> {
        let scratch = TempDir::new()?;
        let fixtures = json!({ "fixtures": [{ "match": {}, "response": { "content": TEXT } }] });
        std::fs::write(scratch.path().join("aimock.json"), fixtures.to_string())?;
        std::fs::write(scratch.path().join("ours"), format!("model --text '{TEXT}' --repeat"))?;
        let peers = Package::Benches.build("build --release --package servers", "servers")?;
        Ok(Self { ours: cargo_harness()?, peers, scratch })
    }

    /// A new process for each round, since some keep every request.
    fn start(&self, name: &str, canned: &str) -> Result<Server> {
        let scratch = self.scratch.path();
        match name {
            OURS => Server::start(clean(&self.ours, scratch).args(["serve", "ours"])),
            "aimock" => Server::start(node("node_modules/.bin/llmock", scratch).args([
                "--host=127.0.0.1",
                "--port=0",
                "--fixtures=aimock.json",
            ])),
            "llmposter" => Server::start(clean(&self.peers, scratch).args([name, TEXT])),
            _ => Server::start(clean(&self.peers, scratch).args([name, canned])),
        }
    }
}

struct Server {
    process: Child,
    /// Kept open, for a server that goes on printing.
    output: BufReader<ChildStdout>,
    port: u16,
}

impl Server {
    /// Waits until it has printed its URL.
    fn start(command: &mut Command) -> Result<Self> {
        let mut process = command.stdout(Stdio::piped()).spawn()?;
        let output = BufReader::new(process.stdout.take().expect("it is piped"));
        let mut server = Self { process, output, port: 0 };
        let port = (&mut server.output).lines().map_while(|line| line.ok()).find_map(|line| {
            let (_, rest) = line.split_once("http://127.0.0.1:")?;
            rest.split(|c: char| !c.is_ascii_digit()).next()?.parse().ok()
        });
        server.port = port.ok_or("the server printed no URL")?;
        Ok(server)
    }

    /// Its response, which must say [`TEXT`].
    fn reply(&self, request: &str) -> Result<String> {
        let body = Load::new(self.port, request)?.volley()?;
        let documents = body.lines().map(|line| line.trim_start_matches("data: ").parse::<Value>());
        let text = |document: Value| {
            let choice = &document["choices"][0];
            Some(choice.get("delta").unwrap_or(&choice["message"])["content"].as_str()?.to_owned())
        };
        assert_eq!(documents.flatten().filter_map(text).collect::<String>(), TEXT);
        Ok(body)
    }

    /// User and system time on all of its threads, once it is warm.
    fn cpu_per_request(&self, request: &str) -> Result<f64> {
        self.reply(request)?;
        let clock = ClockId::pid_cpu_clock_id(Pid::from_raw(self.process.id().try_into()?))?;
        let mut load = Load::new(self.port, request)?;
        load.keep_up(WARM_UP)?;
        let before = clock.now()?;
        let requests = load.keep_up(ROUND)?;
        Ok(Duration::from(clock.now()? - before).as_secs_f64() / requests as f64)
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.process.kill().ok();
        self.process.wait().ok();
    }
}
