//! Programs that depart from their protocol: harmlessly, or not.

use std::time::Duration;

use harness_test::prelude::*;
use harness_test::protocols::{self, Program};
use harness_test::{Code, Outcome, TroubleKind};
use rstest::rstest;

use super::Kind::{self, Acp, AgUi, Mcp};
use super::{blocked, newsroom, path_of, publishing, script};

#[rstest]
#[case::a_banner(Acp, "acp-agent", r#"echo Welcome; echo '{"level": 30}'; echo; exec "$0""#)]
#[case::crlf(Acp, "acp-agent", r#""$0" | while read -r line; do printf '%s\r\n' "$line"; done"#)]
#[case::a_vendor_request(
    Acp,
    "acp-agent",
    r#"read -r hello; echo '{"id": "x", "method": "_vendor/hi", "params": {}}'; read -r reply
       case $reply in *-32601*) { echo "$hello"; cat; } | "$0";; esac"#
)]
#[case::a_flood_of_logs(
    Acp,
    "acp-agent",
    r#"head -c 20000000 /dev/zero | tr '\0' ' ' >&2; exec "$0""#
)]
#[case::an_old_server(Mcp, "mcp-server", r#"exec "$0" old-protocol"#)]
#[case::an_old_server_that_ignores_the_probe(Mcp, "mcp-server", r#"read -r probe; exec "$0""#)]
#[case::an_old_server_that_exits_on_the_probe(
    Mcp,
    "mcp-server",
    r#"read -r first; case $first in *'"initialize"'*) { echo "$first"; cat; } | "$0";; esac"#
)]
#[tokio::test]
async fn a_harmless_departure_changes_nothing(
    #[case] kind: Kind,
    #[case] fixture: &str,
    #[case] program: &str,
) -> Result<()> {
    let (_runtime, thread) = script(kind, fixture, program, publishing()).await?;
    let turn = blocked(&thread).await?.1.approve().await?.wait_until_idle().await?;
    turn.assert_changes(&["/published.txt"]).troubles().assert_none();
    Ok(())
}

#[tokio::test]
async fn the_answer_is_what_the_person_was_shown() -> Result<()> {
    let (_runtime, thread) = newsroom(Acp, &["shouts"], model! { text("Hello."); }).await?;
    assert_eq!(thread.send("Hi").await?.wait_until_idle().await?.answer.unwrap(), "HELLO.");
    Ok(())
}

#[tokio::test]
async fn a_slow_start_does_not_make_a_new_server_old() -> Result<()> {
    // The first process answers nothing until we have given up on the probe.
    let program = r#"if mkdir ~/started; then read -r a; read -r b; { echo "$a"; echo "$b"; cat; } | "$0"
                     else exec "$0"; fi"#;
    let (_runtime, thread) = script(Mcp, "mcp-server", program, publishing()).await?;
    let refusal = blocked(&thread).await?.1.fail("only the old way can fail").await.err().unwrap();
    assert_eq!(refusal.code(), Code::Unsupported);
    Ok(())
}

#[rstest]
#[case(
    Acp,
    r#"read -r hello; echo '{"jsonrpc": "2.0", "id": 1, "result": NaN}'; cat"#,
    r#"`sh` sent a message that is not JSON (expected value at line 1 column 39): {"jsonrpc": "2.0", "id": 1, "result": NaN}; it printed nothing"#
)]
#[case(
    Acp,
    "echo no config >&2; exit 7",
    "`sh` ended (exit status: 7); the last that it printed:\n  no config"
)]
#[case(
    Mcp,
    "echo no config >&2; exit 7",
    "`sh` ended (exit status: 7); the last that it printed:\n  no config"
)]
#[case(
    AgUi,
    "echo no config >&2; exit 7",
    "`sh` ended (exit status: 7); the last that it printed:\n  no config"
)]
#[case(Acp, "exec sleep 600 >&-", "`sh` closed its stdout; it printed nothing")]
#[case(Acp, "exec cat /dev/zero", "`sh` sent a line of over 32 MiB; it printed nothing")]
#[case(
    Acp,
    r#"exec yes '{"jsonrpc": "2.0", "id": 7, "method": "ping"}'"#,
    "`sh` had over 1000 requests open; it printed nothing"
)]
#[case(
    Acp,
    r#"read -r hello; echo '{"id": 1, "result": {"protocolVersion": 2}}'; cat"#,
    "`sh` speaks ACP version 2, and not 1; it printed nothing"
)]
#[tokio::test]
async fn a_failure_to_start_says_why(
    #[case] kind: Kind,
    #[case] program: &str,
    #[case] message: &str,
) -> Result<()> {
    let (_runtime, thread) = script(kind, "acp-agent", program, Model::new()).await?;
    let turn = thread.send("Hello").await?.wait_until_idle().await?;
    turn.assert_outcome(Outcome::Failed);
    assert_eq!(turn.troubles().assert_one(TroubleKind::Panic).message, message);
    Ok(())
}

#[rstest]
#[tokio::test]
async fn a_death_is_a_panic_and_the_next_message_gets_a_new_process(
    #[values(Acp, AgUi, Mcp)] kind: Kind,
) -> Result<()> {
    let (runtime, thread) = newsroom(kind, &["exits-when-approved"], publishing()).await?;
    let turn = blocked(&thread).await?.1.approve().await?.wait_until_idle().await?;
    let message = &turn.troubles().assert_one(TroubleKind::Panic).message;
    assert!(message.contains("(exit status: 3)") && message.ends_with("on fire"), "{message}");

    let thread = runtime.client("globex")?.new_thread("desk")?;
    thread.send("Are you there?").await?.wait_until_idle().await?.troubles().assert_none();
    Ok(())
}

#[rstest]
#[case(Acp, "`sh` has not answered `initialize`")]
#[case(AgUi, "`sh` has not begun to listen at http://127.0.0.1:")]
#[tokio::test]
async fn a_hang_says_what_is_awaited(#[case] kind: Kind, #[case] awaited: &str) -> Result<()> {
    let (runtime, _) =
        script(kind, "acp-agent", "echo log in >&2; sleep 600", Model::new()).await?;
    let client = runtime.client("globex")?.with_timeout(Duration::from_millis(50));
    let run = client.new_thread("desk")?.send("Hello").await?;
    let timeout = loop {
        let timeout = format!("{:#}", run.wait_until_idle().await.unwrap_err());
        if timeout.contains("log in") {
            break timeout;
        }
        assert!(timeout.contains("`sh`") || !timeout.contains("printed"), "{timeout}");
    };
    assert!(timeout.contains(awaited), "{timeout}");
    Ok(())
}

#[rstest]
#[case("200 OK", "data: <html>\n\n", "sent an event that is not JSON: <html>")]
#[case(
    "200 OK",
    "data: {\"type\": \"RUN_STARTED\"}\n\n",
    "ended with no RUN_FINISHED or RUN_ERROR"
)]
#[case("200 OK", "data: {\"type\": \"TOOL_CALL_ARGS\"}\n\n", "a call that it never named")]
#[case("422 Unprocessable Entity", "no such field", "HTTP 422 Unprocessable Entity: no such field")]
#[case(
    "200 OK",
    r#"data: {"type": "RUN_FINISHED", "outcome": {"type": "interrupt", "interrupts": []}}"#,
    "the run paused with no interrupt id"
)]
#[case(
    "200 OK",
    "data: {\"type\": \"CUSTOM\", \"name\": \"on_interrupt\"}\n\ndata: {\"type\": \"RUN_FINISHED\"}",
    "`emit_interrupt_outcome=True`"
)]
#[tokio::test]
async fn a_broken_ag_ui_stream_fails_the_run(
    #[case] status: &str,
    #[case] body: &str,
    #[case] why: &str,
) -> Result<()> {
    let runtime = canned(format!("HTTP/1.1 {status}\r\n\r\n{body}")).await?;
    let run = runtime.client("default")?.new_thread("desk")?.send("Hello").await?;
    let turn = run.wait_until_idle().await?;
    let message = &turn.troubles().assert_one(TroubleKind::RunFailed).message;
    assert!(message.contains(why), "{message}");
    Ok(())
}

#[tokio::test]
async fn a_server_that_only_repeats_its_interrupt_has_refused_the_message() -> Result<()> {
    let outcome = json!({ "type": "interrupt", "interrupts": [{ "id": "a" }] });
    let event = json!({ "type": "RUN_FINISHED", "outcome": outcome });
    let runtime = canned(format!("HTTP/1.1 200 OK\r\n\r\ndata: {event}")).await?;
    let thread = runtime.client("default")?.new_thread("desk")?;
    thread.send("Hello").await?.wait_until_settled().await?.assert_outcome(Outcome::Blocked);
    assert_eq!(thread.send("Well?").await.err().map(|it| it.code()), Some(Code::ThreadBusy));
    assert_eq!(thread.pending().len(), 1);
    Ok(())
}

/// An AG-UI server that gives this HTTP response to every request.
async fn canned(response: String) -> Result<TestRuntime> {
    let app = move |env: Env| {
        let program = Program::new(&env, [&*path_of("ag-ui-agent"), "{port}"])
            .env("CANNED_RESPONSE", &response);
        App::new().agent("desk", protocols::AgUi::new(program, "http://localhost:{port}/"))
    };
    Ok(create_test_runtime(app, Model::new()).await?)
}
