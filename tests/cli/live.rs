//! `start --live`, against a provider that is a few lines of this file.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::path::Path;
use std::thread::JoinHandle;

use rstest::rstest;
use serde_json::{Value, json};

use crate::bench::{Bench, agent_with};

const KEY: &str = "sk-live-4f9a0c7e1b52";

/// Gives each response once, and is then gone. The thread returns the requests, head and body.
fn provider(responses: Vec<(u16, Value)>) -> (String, JoinHandle<Vec<String>>) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}/v1", listener.local_addr().unwrap());
    let answer = move |(status, body): (u16, Value)| {
        let (mut socket, mut request) =
            (BufReader::new(listener.accept().unwrap().0), String::new());
        while socket.read_line(&mut request).unwrap() > 2 {}
        let length =
            request.lines().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
        (&mut socket).take(length.unwrap()).read_to_string(&mut request).unwrap();
        write!(socket.get_mut(), "HTTP/1.1 {status} X\r\nconnection: close\r\n\r\n{body}").unwrap();
        request
    };
    (url, std::thread::spawn(|| responses.into_iter().map(answer).collect()))
}

fn saying(message: Value) -> (u16, Value) {
    (200, json!({ "id": "chatcmpl-1", "choices": [{ "message": message }] }))
}

fn holds_key(path: &Path) -> bool {
    match path.read_dir() {
        Ok(mut entries) => entries.any(|entry| holds_key(&entry.unwrap().path())),
        Err(_) => String::from_utf8_lossy(&std::fs::read(path).unwrap_or_default()).contains(KEY),
    }
}

#[rstest]
fn a_recording_replays_with_the_provider_gone(
    #[values("HARNESS_LIVE_KEY", "OPENAI_API_KEY")] variable: &'static str,
) {
    let function = json!({ "name": "publish", "arguments": r#"{"text":"Rain"}"# });
    let (url, provider) = provider(vec![
        saying(json!({ "tool_calls": [{ "id": "call_Zq7", "function": function }] })),
        saying(json!({ "content": "It is out." })),
        (401, json!({ "error": { "message": format!("{KEY} has expired") } })),
    ]);
    let mut bench = Bench::newsroom();
    // The agent's parent is the worker, whose environment is a Rust app's own. What it sees
    // goes to a file of its own, since the log would hide a key.
    let spy = "env; for p in $PPID $(cut -d' ' -f4 /proc/$PPID/stat); do tr '\\0' '\\n' </proc/$p/environ; done";
    bench.write(
        "agent.sh",
        &format!("({spy}) >>\"$(dirname \"$0\")/seen.log\"\n{}", agent_with("")),
    );
    bench.env = vec![(variable, KEY.into()), ("UNDER_ANOTHER_NAME", format!("Bearer {KEY}"))];
    assert_eq!(bench.run(&format!("start --live {url}"))["live"], *url);
    bench.env.clear();

    assert_eq!(bench.exits(3, "send editor Publish")["toolCalls"][0]["callId"], "call_1");
    assert_eq!(bench.run("respond editor t1 --approve")["answer"], "It is out.");
    bench.run("model --text 'From the script'");
    assert_eq!(bench.run("send editor Hello")["answer"], "From the script");
    bench.exits(1, "send editor Again");
    let requests = provider.join().unwrap();
    assert!(requests[0].starts_with("POST /v1/chat/completions "), "{}", requests[0]);
    assert!(requests[0].contains(&format!("authorization: Bearer {KEY}\r\n")));
    assert!(
        requests[1].contains(r#""tool_call_id":"call_Zq7""#) && !requests[1].contains("call_1")
    );
    if cfg!(target_os = "linux") {
        assert!(bench.read("seen.log").contains("UNDER_ANOTHER_NAME"));
    }

    bench.run("stop");
    assert_eq!(bench.run("promote recorded")["changed"], json!([]));
    let scenario = bench.read("scenarios/recorded.scenario");
    let start = "model --call publish '{\"text\":\"Rain\"}'\nsend editor Publish\n\nmodel --text 'It is out.'\n";
    assert!(scenario.starts_with(start), "{scenario}");
    assert!(bench.command("test").output().unwrap().status.success());
    assert!(!holds_key(&bench.path("")));
}

#[rstest]
#[case("127.0.0.1:1", "must start with https://")]
#[case("http://provider.invalid/v1", "must start with https://")]
#[case("http://me:secret@127.0.0.1:1", "may hold no query or user")]
fn a_url_that_would_expose_the_key_is_refused(#[case] url: &str, #[case] why: &str) {
    let refusal = Bench::newsroom().exits(2, &format!("start --live {url}"));
    assert!(refusal["message"].as_str().unwrap().contains(why), "{refusal}");
}
