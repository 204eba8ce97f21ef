//! adk's confirmations, in both styles.

mod glue;

use glue::app;
use harness_test::prelude::*;
use harness_test::{Code, Outcome, ToolState, TroubleKind};
use rstest::rstest;

fn deploy(service: &str) -> Reply {
    Reply::new().call("deploy", json!({ "service": service }))
}

fn says(text: &str) -> Reply {
    Reply::new().text(text)
}

#[rstest]
#[tokio::test]
async fn each_call_takes_its_own_answer(#[values("inline", "resumed")] agent: &str) -> Result<()> {
    let both = deploy("api").call("deploy", json!({ "service": "web" }));
    let model = Model::new().reply(both).reply(says("One is out.")).reply(says("Yes."));
    let runtime = create_test_runtime(app, model).await?;
    let thread = runtime.client("globex")?.new_thread(agent)?;

    let message = UserMessage::new("Deploy both").client_data(json!({ "region": "eu" }));
    let run = thread.send(message).await?;
    run.wait_for_pending("deploy").await?.reject().await?;
    run.wait_for_pending("deploy").await?.approve().await?;
    let turn = run.wait_until_idle().await?;

    let states: Vec<_> = turn.tool_calls.iter().map(|call| call.state).collect();
    assert_eq!(states, [ToolState::Denied, ToolState::OutputAvailable]);
    let deployed = json!({ "did": "deploy", "service": "web", "by": "hank", "region": "eu" });
    assert_eq!(runtime.state().await?["log"], json!([deployed]));

    thread.send("Is that all?").await?.wait_until_idle().await?.assert_outcome(Outcome::Completed);
    runtime.troubles().assert_none();
    Ok(())
}

#[tokio::test]
async fn a_decision_misses_a_call_that_the_model_makes_again() -> Result<()> {
    let runtime =
        create_test_runtime(app, Model::new().reply(deploy("api")).reply(deploy("api"))).await?;
    let run = runtime.client("default")?.new_thread("asks-again")?.send("Deploy").await?;
    run.wait_for_pending("deploy").await?.approve().await?;

    assert_eq!(run.wait_for_pending("deploy").await?.call_id.as_deref(), Some("call_2"));
    assert_eq!(runtime.state().await?["log"], json!([]));
    Ok(())
}

#[tokio::test]
async fn a_stop_interrupts_the_runner_and_the_session_goes_on() -> Result<()> {
    let runtime =
        create_test_runtime(app, Model::new().reply(deploy("api")).reply(says("No."))).await?;
    let thread = runtime.client("default")?.new_thread("inline")?;
    let run = thread.send("Deploy").await?;

    let cancel = run.wait_for_pending("deploy").await?.cancel().await;
    assert_eq!(cancel.err().map(|error| error.code()), Some(Code::Unsupported));
    run.stop(None).await?.assert_outcome(Outcome::Cancelled).assert_changes(&[]);
    thread.send("Is it out?").await?.wait_until_idle().await?.troubles().assert_none();
    Ok(())
}

#[tokio::test]
async fn tool_errors_and_model_errors_are_seen() -> Result<()> {
    let model = Model::new().reply(Reply::new().call("addNote", json!({})));
    let runtime = create_test_runtime(app, model.reply(Reply::new().error(400))).await?;
    let run = runtime.client("default")?.new_thread("inline")?.send("Note it").await?;
    let turn = run.wait_until_idle().await?;

    turn.assert_outcome(Outcome::Failed).troubles().assert_tool_error("addNote", "bad input");
    assert!(turn.troubles().iter().any(|trouble| trouble.kind == TroubleKind::ModelError));
    Ok(())
}
