//! What a program's own errors become, and what is done with events that have no place.

use harness_test::prelude::*;
use harness_test::{Code, Identity, Thread};
use rstest::rstest;
use tempfile::TempDir;

use super::{Kind, blocked, newsroom, publishing, script};

/// The AG-UI newsroom, blocked, which answers from now on with whatever is put in the file.
async fn blocked_server() -> Result<(TestRuntime, Thread, TempDir)> {
    let folder = TempDir::new()?;
    let program = format!(r#"CANNED_FILE='{}/response' exec "$0" "$1""#, folder.path().display());
    let (runtime, thread) = script(Kind::AgUi, "ag-ui-agent", &program, publishing()).await?;
    blocked(&thread).await?;
    Ok((runtime, thread, folder))
}

fn answer_with(folder: &TempDir, status: &str, body: &str) -> Result<()> {
    Ok(std::fs::write(folder.path().join("response"), format!("HTTP/1.1 {status}\r\n\r\n{body}"))?)
}

async fn still_takes_the_owners_yes(thread: &Thread, folder: &TempDir) -> Result<()> {
    std::fs::remove_file(folder.path().join("response"))?;
    let turn = thread.pending()[0].approve().await?.wait_until_idle().await?;
    turn.assert_changes(&["/published.txt"]);
    Ok(())
}

#[harness_test::test]
async fn a_crash_on_a_blocked_thread_is_a_failed_run() -> Result<()> {
    let (_runtime, thread, folder) = blocked_server().await?;
    answer_with(&folder, "500 Internal Server Error", "KeyError")?;
    let turn = thread.send("Hello?").await?.wait_until_idle().await?;
    assert!(turn.troubles().assert_one(TroubleKind::RunFailed).message.ends_with("KeyError"));

    still_takes_the_owners_yes(&thread, &folder).await
}

#[rstest]
#[case("409 Conflict", "answer first")]
#[case("200 OK", r#"data: {"type": "RUN_ERROR", "message": "answer first"}"#)]
#[harness_test::test]
async fn a_refusal_has_the_servers_words(#[case] status: &str, #[case] body: &str) -> Result<()> {
    let (_runtime, thread, folder) = blocked_server().await?;
    answer_with(&folder, status, body)?;
    let refusal = thread.send("Hello?").await.err().unwrap();
    assert_eq!(refusal.code(), Code::ThreadBusy);
    assert!(refusal.message().ends_with("answer first"), "{refusal}");
    Ok(())
}

#[harness_test::test]
async fn a_server_that_refuses_a_stranger_still_takes_the_owners_answer() -> Result<()> {
    let (runtime, thread, folder) = blocked_server().await?;
    answer_with(&folder, "403 Forbidden", "not yours")?;
    let strangers = runtime.client("default")?.thread("desk", "t1")?;
    let refusal = strangers.pending()[0].approve().await.err().unwrap();
    assert_eq!(
        (refusal.code(), &refusal.details()["stateChanges"]),
        (Code::AppRefused, &json!([]))
    );

    still_takes_the_owners_yes(&thread, &folder).await
}

const SAME_INTERRUPT: &str = r#"data: {"type": "RUN_FINISHED", "outcome": {"type": "interrupt", "interrupts": [{"id": "ask-call_1"}]}}"#;

#[rstest]
#[case::forbidden("403 Forbidden", "not yours", Code::AppRefused)]
#[case::asked_again("200 OK", SAME_INTERRUPT, Code::AppRefused)]
#[case::crashed("500 Internal Server Error", "KeyError", Code::CommandFailed)]
#[harness_test::test]
async fn a_strangers_stop_that_is_not_taken_says_why_and_what_changed(
    #[case] status: &str,
    #[case] body: &str,
    #[case] code: Code,
) -> Result<()> {
    let (runtime, thread, folder) = blocked_server().await?;
    answer_with(&folder, status, body)?;
    let strangers = runtime.client("default")?.thread("desk", "t1")?;
    let refusal = strangers.run("last")?.stop(None).await.err().unwrap();
    assert_eq!((refusal.code(), &refusal.details()["stateChanges"]), (code, &json!([])));
    still_takes_the_owners_yes(&thread, &folder).await
}

#[rstest]
#[harness_test::test]
async fn a_refused_message_leaves_the_owners_thread_as_it_was(
    #[values("globex", "acme")] workspace: &str,
    #[values(false, true)] regenerates: bool,
) -> Result<()> {
    let (runtime, thread, folder) = blocked_server().await?;
    answer_with(&folder, "403 Forbidden", "not yours")?;
    still_takes_the_owners_yes(&thread, &folder).await?;
    let before = json!(thread.transcript());

    answer_with(&folder, "403 Forbidden", "not yours")?;
    let other = runtime.client_as(Identity::new("bob", json!({ "workspaceId": workspace })));
    let other = other.thread("desk", "t1")?;
    let run = match regenerates {
        true => other.regenerate(Some("last"), Some("Intrude")).await?,
        false => other.send("Intrude").await?,
    };
    assert_eq!(run.wait_until_idle().await.err().unwrap().code(), Code::AppRefused);
    similar_asserts::assert_eq!(json!(thread.transcript()), before);

    std::fs::remove_file(folder.path().join("response"))?;
    runtime.model().push(Reply::new().text("Hello"));
    thread.send("Hi").await?.wait_until_idle().await?;
    let last = runtime.requests().pop().unwrap();
    assert_eq!(last.messages.len(), 5, "{last:?}");
    Ok(())
}

#[rstest]
#[case(Kind::AgUi, None)]
#[case(Kind::Mcp, None)]
#[case(Kind::OldMcp, Some(Code::Unsupported))]
#[case(Kind::Acp, Some(Code::Unsupported))]
#[harness_test::test]
async fn a_strangers_answer_is_sent_where_it_can_say_who_gave_it(
    #[case] kind: Kind,
    #[case] refusal: Option<Code>,
) -> Result<()> {
    let (runtime, thread) = newsroom(kind, &[], publishing()).await?;
    let (run, _) = blocked(&thread).await?;
    let answered = runtime.client("default")?.thread("desk", "t1")?.pending()[0].approve().await;
    assert_eq!(answered.err().map(|error| error.code()), refusal);
    let changed: &[&str] = if refusal.is_none() { &["/published.txt"] } else { &[] };
    run.wait_until_settled().await?.assert_changes(changed);
    Ok(())
}

#[rstest]
#[case(r#"{"type": "BRAND_NEW"}"#, "its type has no part")]
#[case(r#"{"type": "STATE_DELTA", "delta": [{"op": "remove", "path": "/a"}]}"#, "does not apply")]
#[case(r#"{"type": "MESSAGES_SNAPSHOT", "messages": 7}"#, "no list of `messages`")]
#[case(r#"{"type": "MESSAGES_SNAPSHOT", "messages": [7]}"#, "are malformed")]
#[case(r#"{"type": "STATE_SNAPSHOT"}"#, "no `snapshot`")]
fn an_event_that_is_passed_over_is_in_the_log(#[case] event: &str, #[case] why: &str) {
    let response =
        format!("HTTP/1.1 200 OK\r\n\r\ndata: {event}\n\ndata: {{\"type\": \"RUN_FINISHED\"}}\n\n");
    let config = format!(
        "[agents.desk]\nprotocol = 'ag-ui'\ncommand = ['{}', '{{port}}']\nurl = 'http://127.0.0.1:{{port}}/'\n\
         env.CANNED_FILE = '{{root}}/response'",
        super::path_of("ag-ui-agent")
    );
    let scenario = format!("send desk Hi\nlogs\nexpect --contains '{why}'");
    let files =
        [("harness.toml", &*config), ("response", &response), ("scenarios/a.scenario", &scenario)];
    let root = super::common::project(&files);
    super::common::cargo_harness(root.path())
        .arg("test")
        .env("INSTA_UPDATE", "always")
        .assert()
        .success();
}
