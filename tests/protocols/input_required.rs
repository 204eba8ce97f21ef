//! MCP's `input_required`, where the server holds no call open and every answer is a new request.

use std::sync::{Arc, Mutex};

use harness_test::prelude::*;
use harness_test::protocols::{self, Program};
use harness_test::{Code, Gate, Outcome, Thread};
use rstest::rstest;

use super::Kind::{Mcp, OldMcp};
use super::{blocked, newsroom, path_of, publishing, script};

fn two_calls() -> Model {
    model! {
        call("publish", { "text": "First" }).call("publish", { "text": "Second" });
        text("Done.");
    }
}

/// The newsroom, not durable, behind a loop that `shape` has added to.
async fn shaped(
    model: Model,
    shape: impl Fn(ToolLoop) -> ToolLoop + Send + Sync + 'static,
) -> Result<(TestRuntime, Thread)> {
    let app = move |env: Env| {
        let server = protocols::Mcp::new(Program::new(&env, [path_of("mcp-server")]));
        App::new().agent("desk", shape(ToolLoop::new(&env).mcp(server)))
    };
    let runtime = create_test_runtime(app, model).await?;
    let thread = runtime.client("default")?.new_thread("desk")?;
    Ok((runtime, thread))
}

#[rstest]
#[tokio::test]
async fn a_second_answer_is_the_same_request(#[values(false, true)] at_once: bool) -> Result<()> {
    let spy = r#"while read -r line; do printf '%s\n' "$line" >> sent; printf '%s\n' "$line"; done | "$0""#;
    let (runtime, thread) = script(Mcp, "mcp-server", spy, publishing()).await?;
    let (_, pending) = blocked(&thread).await?;
    let copies =
        if at_once { vec![pending.twice()] } else { vec![pending.clone(), pending.again()] };
    for copy in copies {
        copy.approve().await?.wait_until_idle().await?.assert_outcome(Outcome::Completed);
    }

    let state = runtime.state().await?;
    let sent = state["sent"].as_str().unwrap().lines().map(serde_json::from_str);
    let sent: Vec<Value> = sent.collect::<Result<_, _>>()?;
    let [.., first, second] = &sent[..] else { panic!("{sent:?}") };
    assert_eq!(first["params"], second["params"]);
    assert_eq!(first["params"]["requestState"], "confirm-1");
    assert_eq!(first["params"]["inputResponses"]["confirm"]["action"], "accept");
    assert_eq!(state["published.txt"], "Rain\nRain\n");
    assert_eq!(runtime.requests().len(), 2);
    Ok(())
}

#[rstest]
#[case(&[], None, json!({ "published.txt": "Rain\n" }))]
#[case(&["remembers-answers"], Some(Code::NothingPending), json!({}))]
#[tokio::test]
async fn an_answer_after_a_stop_is_the_servers_to_refuse(
    #[case] switches: &[&str],
    #[case] refusal: Option<Code>,
    #[case] state: Value,
) -> Result<()> {
    let (runtime, thread) = newsroom(Mcp, switches, publishing()).await?;
    let (run, pending) = blocked(&thread).await?;
    run.stop(None).await?.assert_changes(&[]);
    let late = pending.again().approve().await?.wait_until_idle().await;
    assert_eq!(late.err().map(|error| error.code()), refusal);
    assert_eq!(runtime.state().await?, state);
    Ok(())
}

#[tokio::test]
async fn durable_asks_outlive_a_restart_and_each_others_replays() -> Result<()> {
    let (runtime, thread) = newsroom(Mcp, &[], two_calls()).await?;
    let (run, first) = blocked(&thread).await?;
    runtime.restart_keeping_data().await?;
    first.reject().await?.wait_until_settled().await?.assert_outcome(Outcome::Blocked);
    first.again().approve().await?.wait_until_idle().await?;
    runtime.restart_keeping_data().await?;
    run.wait_for_pending("publish").await?.approve().await?;

    run.wait_until_idle().await?.assert_outcome(Outcome::Completed).troubles().assert_none();
    let told = &runtime.requests()[1].messages;
    for result in ["The editor said no.", "Published: Second"] {
        assert!(told.iter().any(|message| message.contains(result)), "{told:?}");
    }
    assert_eq!(runtime.state().await?["published.txt"], "First\nSecond\n");
    Ok(())
}

#[rstest]
#[case::not_durable(shaped(publishing(), |tool_loop| tool_loop))]
#[case::awaited_in_place(newsroom(OldMcp, &[], publishing()))]
#[tokio::test]
async fn a_restart_cancels_any_other_ask(
    #[case] opened: impl Future<Output = Result<(TestRuntime, Thread)>>,
) -> Result<()> {
    let (runtime, thread) = opened.await?;
    let (run, _) = blocked(&thread).await?;
    runtime.restart_keeping_data().await?;
    run.wait_until_idle().await?.assert_outcome(Outcome::Cancelled);
    thread.send("Are you there?").await?.wait_until_idle().await?.troubles().assert_none();
    Ok(())
}

#[tokio::test]
async fn asks_that_are_awaited_in_place_come_first() -> Result<()> {
    let confirm = |tool_loop: ToolLoop| tool_loop.before_call(|_| Gate::Confirm(json!("Sure?")));
    let (runtime, thread) = shaped(two_calls(), confirm).await?;
    let run = thread.send("Publish both").await?;
    let mut shown = Vec::new();
    while run.wait_until_settled().await?.outcome == Outcome::Blocked {
        let pending = thread.pending().remove(0);
        shown.push(pending.payload.clone());
        pending.approve().await?;
    }
    let form = |text| json!({ "message": format!("Publish {text:?}?") });
    assert_eq!(shown, [json!("Sure?"), json!("Sure?"), form("First"), form("Second")]);
    assert_eq!(runtime.state().await?["published.txt"], "First\nSecond\n");
    Ok(())
}

#[rstest]
#[tokio::test]
async fn a_pause_does_not_end_the_run(#[values(false, true)] is_stopped: bool) -> Result<()> {
    let answers = Arc::new(Mutex::new(Vec::new()));
    let heard = answers.clone();
    let (runtime, thread) = shaped(publishing(), move |tool_loop| {
        let heard = heard.clone();
        tool_loop.system("Edit.").after_run(move |_, answer| heard.lock().unwrap().push(answer))
    })
    .await?;
    let (run, pending) = blocked(&thread).await?;
    thread.steer("Be brief").await?;
    if is_stopped {
        run.stop(None).await?;
        assert_eq!(*answers.lock().unwrap(), [None]);
        thread.send("Are you there?").await?.wait_until_idle().await?;
    } else {
        pending.approve().await?.wait_until_idle().await?;
        assert_eq!(*answers.lock().unwrap(), [Some("Done.".to_owned())]);
    }
    let next = &runtime.requests()[1];
    assert_eq!(next.system, "Edit.");
    assert!(next.messages.iter().any(|message| message.contains("Be brief")));
    Ok(())
}

#[rstest]
#[case::answered(false, json!({ "a": { "action": "decline" }, "b": { "action": "cancel" } }))]
#[case::stopped(true, json!({ "a": { "action": "cancel" }, "b": { "action": "cancel" } }))]
#[tokio::test]
async fn the_answers_to_one_result_go_together(
    #[case] is_stopped: bool,
    #[case] responses: Value,
) -> Result<()> {
    let server = r#"
        answer() { read -r line; printf %s "$line" > last; echo "{\"id\": $1, \"result\": $2}"; }
        form='{"method": "elicitation/create", "params": {}}'
        answer 1 '{"supportedVersions": ["2026-07-28"]}'
        answer 2 '{"tools": [{"name": "publish"}]}'
        answer 3 '{"resultType": "input_required", "inputRequests": {"b": '"$form"', "a": '"$form"'}}'
        answer 4 '{"content": [], "isError": true}'
        cat"#;
    let (runtime, thread) = script(Mcp, "mcp-server", server, publishing()).await?;
    let (run, first) = blocked(&thread).await?;
    if is_stopped {
        run.stop(None).await?;
    } else {
        first.reject().await?.wait_for_pending("publish").await?.cancel().await?;
        run.wait_until_idle().await?;
    }
    let last: Value = serde_json::from_str(runtime.state().await?["last"].as_str().unwrap())?;
    assert_eq!(last["params"]["inputResponses"], responses);
    assert_eq!(last["params"].get("requestState"), None);
    Ok(())
}
