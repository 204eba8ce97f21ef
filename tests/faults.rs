//! An app that misbehaves, a full disk and a killed runner: each gives a clear result, harms no
//! other scenario, and leaves nothing behind.

mod common;

use std::fs::{self, File};
use std::io::{Read, Write};
use std::net::TcpStream;
use std::process::{Command, Stdio};

use common::{failures, project, unruly_in, with_limit};
use harness_test::prelude::*;
use predicates::prelude::*;
use predicates::str::contains;
use rstest::rstest;
use tempfile::TempDir;

const SOUND: (&str, &str) = ("scenarios/sound.scenario", "call imp echo --input '{\"value\": 1}'");

fn misbehaving(fault: &str) -> String {
    format!("call imp misbehave --input '{{\"fault\": \"{fault}\"}}'")
}

/// A project with `scenario` beside a sound one, and a folder for its temporary files.
fn beside_a_sound_one(scenario: &str) -> TempDir {
    let root = project(&[("scenarios/faulty.scenario", scenario), SOUND]);
    fs::create_dir(root.path().join("tmp")).unwrap();
    root
}

fn accepting(root: &TempDir) -> assert_cmd::Command {
    let mut command = unruly_in(root.path());
    command.env("INSTA_UPDATE", "always").env("TMPDIR", root.path().join("tmp"));
    command
}

fn assert_no_scratch_folder(root: &TempDir) {
    let left: Vec<_> = fs::read_dir(root.path().join("tmp")).unwrap().collect();
    assert!(left.is_empty(), "{left:?}");
}

#[rstest]
#[case(misbehaving("panic"), "the app panicked: in the tool")]
#[case(misbehaving("panic-in-task"), "the app panicked: in a task")]
#[case(misbehaving("panic-on-thread"), "the app panicked: on a thread")]
#[case(misbehaving("hang") + " --timeout 1s", "is still going after 1s")]
#[case(misbehaving("spin") + " --timeout 1s", "is still going after 1s")]
#[case(misbehaving("exit"), "the app's process ended with exit status: 0")]
#[case(misbehaving("exit-3"), "the app's process ended with exit status: 3")]
#[case(misbehaving("abort"), "(SIGABRT)")]
#[case("call imp break_the_read".into(), "the state read failed: the database is gone")]
fn a_fault_fails_its_scenario_alone(#[case] scenario: String, #[case] told: &str) {
    let root = beside_a_sound_one(&scenario);
    let failed = accepting(&root).assert().failure();
    failed.stdout(contains(told)).stdout(contains("1 passed; 1 failed"));
    assert!(!root.path().join("scenarios/faulty.snap").exists());
    assert_no_scratch_folder(&root);
}

#[rstest]
fn what_a_tool_leaves_running_holds_nothing_up(
    #[values("leak-task", "leak-blocking-task", "flood")] fault: &str,
) {
    let root = beside_a_sound_one(&format!("{}\n{}", misbehaving(fault), SOUND.1));
    accepting(&root).assert().success().stdout(contains("2 passed"));
    assert_no_scratch_folder(&root);
}

#[rstest]
#[case("panic", "the `app` function panicked")]
#[case("spin", "the `app` function did not return within 10s")]
#[case("exit", "the app's process ended with exit status: 0")]
fn an_app_that_cannot_be_built_fails_each_scenario(#[case] fault: &str, #[case] told: &str) {
    let root = beside_a_sound_one("state");
    let told_each = failures(accepting(&root).env("UNRULY_START", fault));
    assert_eq!(told_each.matches(told).count(), 2, "{told_each}");
    assert_no_scratch_folder(&root);
}

#[test]
fn a_scenario_may_expect_an_exit_and_go_on() {
    let lines =
        [&misbehaving("exit"), "expect --contains call_outcome_unknown", "restart", SOUND.1];
    accepting(&beside_a_sound_one(&lines.join("\n"))).assert().success();
}

#[cfg(target_os = "linux")]
#[rstest]
fn no_process_or_folder_outlives_the_runner(
    #[values(None, Some("KILL"), Some("TERM"))] ended_by: Option<&str>,
) {
    let root = beside_a_sound_one("");
    let [pipe, gate] = ["pipe", "gate"].map(|name| root.path().join(name));
    assert_cmd::Command::new("mkfifo").args([&pipe, &gate]).assert().success();
    let leave = |pipe| {
        let input = json!({ "pipe": pipe, "own_group": true });
        format!("call imp leave_a_child --timeout 10m --input '{input}'\n")
    };
    // The second call blocks the app's thread until the gate has a reader.
    fs::write(root.path().join("scenarios/faulty.scenario"), leave(&pipe) + &leave(&gate)).unwrap();
    let mut command = Command::new(protocol_fixtures::program("unruly"));
    command.env("CARGO_MANIFEST_DIR", root.path()).env("TMPDIR", root.path().join("tmp"));
    command.arg("faulty").env("INSTA_UPDATE", "always").stdout(Stdio::null()).stderr(Stdio::null());
    let mut runner = command.spawn().unwrap();
    let mut pipe = File::open(pipe).unwrap();
    pipe.read_exact(&mut [0]).unwrap();

    if let Some(signal) = ended_by {
        let kill = format!("kill -{signal} {}", runner.id());
        assert_cmd::Command::new("sh").args(["-c", &kill]).assert().success();
    } else {
        File::open(gate).unwrap();
    }

    assert_eq!(runner.wait().unwrap().success(), ended_by.is_none());
    pipe.read_to_end(&mut Vec::new()).unwrap();
    assert_no_scratch_folder(&root);
}

#[test]
fn a_full_disk_is_named_and_changes_no_verdict() {
    let root = project(&[SOUND]);
    let on_a_full_disk = || with_limit("-f 0", root.path());
    let told = failures(on_a_full_disk().env("INSTA_UPDATE", "always"));
    assert!(
        told.contains("cannot update scenarios/sound.snap") && told.contains("too large"),
        "{told}"
    );

    unruly_in(root.path()).env("INSTA_UPDATE", "always").assert().success();
    let write = r#"call imp write --input '{"path": "a", "word": "a", "lines": 1}'"#;
    let scenario = format!("{write}\nexpect '{{\"troubles\": []}}'");
    fs::write(root.path().join("scenarios/writes.scenario"), scenario).unwrap();
    (on_a_full_disk().assert().failure())
        .stdout(contains("it failed: File too large").and(contains("no trace was kept")))
        .stdout(contains("1 passed; 1 failed"));
}

#[harness_test::test]
async fn an_exit_in_a_rust_test_is_no_pass() -> Result<()> {
    if std::env::var_os("FAULTS_EXIT").is_some() {
        let app = |_| App::new().agent("quitter", async |_: RunContext| std::process::exit(0));
        let runtime = create_test_runtime(app, Model::new()).await?;
        runtime
            .client("default")?
            .new_thread("quitter")?
            .send("Go")
            .await?
            .wait_until_idle()
            .await?;
    }
    let mut again = assert_cmd::Command::new(std::env::current_exe()?);
    again.arg("an_exit_in_a_rust_test_is_no_pass").env("FAULTS_EXIT", "1");
    again.assert().code(101).stderr(contains("told to exit while a test waited for the app"));
    Ok(())
}

/// Opens this many connections before it reads from any, and hangs up on every
/// other one after the first byte of its stream.
fn crowd(url: &str, size: usize) -> Result<usize> {
    let body = json!({ "model": "m", "stream": true, "input": "Hello" }).to_string();
    let head = "POST /v1/responses HTTP/1.1\r\nconnection: close\r\ncontent-length";
    let mut sockets = Vec::new();
    for _ in 0..size {
        let mut socket = TcpStream::connect(url.trim_start_matches("http://"))?;
        write!(socket, "{head}: {}\r\n\r\n{body}", body.len())?;
        sockets.push(socket);
    }
    let mut whole = 0;
    for (at, socket) in sockets.into_iter().enumerate() {
        let mut stream = String::new();
        socket.take(if at % 2 == 0 { u64::MAX } else { 1 }).read_to_string(&mut stream)?;
        whole += usize::from(stream.contains("response.completed"));
    }
    Ok(whole)
}

#[harness_test::test]
async fn an_app_may_open_two_hundred_connections_and_drop_some() -> Result<()> {
    let app = |env: Env| {
        App::new().agent("crowd", move |_: RunContext| {
            let url = env.model_url().to_owned();
            harness_test::on_own_thread(async move || {
                Ok(Ending::Answered(crowd(&url, 200)?.to_string()))
            })
        })
    };
    let model = Model::new().reply(Reply::new().text("word ".repeat(100)).repeat());
    let runtime = TestRuntime::builder()
        .model(model)
        .timeout(std::time::Duration::from_mins(2))
        .build(app)
        .await?;
    let run = runtime.client("default")?.new_thread("crowd")?.send("Go").await?;
    let turn = run.wait_until_idle().await?;

    turn.troubles().assert_none();
    assert_eq!((turn.answer.as_deref(), runtime.requests().len()), (Some("100"), 200));
    Ok(())
}
