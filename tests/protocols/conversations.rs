//! What each protocol can do, on agents that keep to it.

use harness_test::prelude::*;
use harness_test::{Attachment, Code, Outcome, Part, ToolState, TroubleKind};
use rstest::rstest;

use super::Kind::{self, Acp, AgUi, Mcp, OldMcp};
use super::{blocked, newsroom, publishing};

#[rstest]
#[tokio::test]
async fn only_a_yes_has_the_effect(
    #[values(Acp, AgUi, Mcp, OldMcp)] kind: Kind,
    #[values("approve", "reject", "cancel", "stop")] answer: &str,
) -> Result<()> {
    let (runtime, thread) = newsroom(kind, &[], publishing()).await?;
    let (run, pending) = blocked(&thread).await?;
    assert_eq!(runtime.state().await?, json!({}));

    let (turn, state, outcome) = match answer {
        "approve" => (
            pending.approve().await?.wait_until_idle().await?,
            ToolState::OutputAvailable,
            Outcome::Completed,
        ),
        "reject" => (
            pending.reject().await?.wait_until_idle().await?,
            ToolState::Denied,
            Outcome::Completed,
        ),
        "cancel" => (
            pending.cancel().await?.wait_until_idle().await?,
            ToolState::Cancelled,
            Outcome::Completed,
        ),
        _ => (run.stop(None).await?, ToolState::Cancelled, Outcome::Cancelled),
    };
    turn.assert_outcome(outcome).troubles().assert_none();
    // AG-UI's results have no error flag, and nor has this agent's wire.
    turn.tool("publish").assert_state(if kind == AgUi {
        ToolState::OutputAvailable
    } else {
        state
    });
    let effect = if answer == "approve" { json!({ "published.txt": "Rain\n" }) } else { json!({}) };
    assert_eq!(runtime.state().await?, effect);

    // The mock would refuse a history that any of these had broken.
    let turn = thread.send("Are you there?").await?.wait_until_idle().await?;
    turn.troubles().assert_none();
    assert_eq!(turn.answer.as_deref(), Some("Done."));
    assert!(runtime.requests().last().unwrap().messages[0].contains("Publish it"));
    Ok(())
}

#[rstest]
#[tokio::test]
async fn a_no_is_the_agents_to_interpret(
    #[values(Acp, AgUi, Mcp, OldMcp)] kind: Kind,
) -> Result<()> {
    let (_runtime, thread) = newsroom(kind, &["runs-when-rejected"], publishing()).await?;
    let turn = blocked(&thread).await?.1.reject().await?.wait_until_idle().await?;
    turn.assert_changes(&["/published.txt"]);
    Ok(())
}

#[rstest]
#[tokio::test]
async fn a_stop_reaches_the_agent(#[values(Acp, AgUi, Mcp, OldMcp)] kind: Kind) -> Result<()> {
    let (_runtime, thread) = newsroom(kind, &["runs-when-cancelled"], publishing()).await?;
    blocked(&thread).await?.0.stop(None).await?.assert_changes(&["/published.txt"]);
    Ok(())
}

#[rstest]
#[tokio::test]
async fn a_failed_ask_is_an_error_where_the_protocol_has_one(
    #[values(Acp, AgUi, Mcp, OldMcp)] kind: Kind,
) -> Result<()> {
    let (_runtime, thread) = newsroom(kind, &[], publishing()).await?;
    match (blocked(&thread).await?.1.fail("the pager is down").await, kind) {
        (Ok(run), Acp | OldMcp) => {
            let turn = run.wait_until_idle().await?;
            turn.assert_changes(&[]).troubles().assert_exactly(&[TroubleKind::ToolError]);
        }
        (failed, _) => {
            assert!(matches!(kind, AgUi | Mcp));
            assert_eq!(failed.err().map(|error| error.code()), Some(Code::Unsupported));
        }
    }
    Ok(())
}

#[rstest]
#[case(Acp, json!("maybe"), r#"it must be one of ["allow", "deny"]"#)]
#[case(AgUi, json!({ "approved": "yes" }), "at /approved, want boolean, but got string")]
#[case(Mcp, json!({}), "missing properties 'approved'")]
#[tokio::test]
async fn an_answer_must_fit(
    #[case] kind: Kind,
    #[case] answer: Value,
    #[case] why: &str,
) -> Result<()> {
    let (_runtime, thread) = newsroom(kind, &[], publishing()).await?;
    let (_, pending) = blocked(&thread).await?;
    let refusal = pending.submit(answer).await.err().unwrap();
    assert!(refusal.message().ends_with(why), "{refusal}");
    pending.approve().await?.wait_until_idle().await?.assert_changes(&["/published.txt"]);
    Ok(())
}

#[rstest]
#[tokio::test]
async fn each_answer_reaches_its_own_call(
    #[values(Acp, AgUi, Mcp, OldMcp)] kind: Kind,
) -> Result<()> {
    let model = model! {
        call("publish", { "text": "First" });
        call("publish", { "text": "Second" });
        text("Done.").repeat();
    };
    let (runtime, first) = newsroom(kind, &[], model).await?;
    let second = runtime.client("default")?.new_thread("desk")?;
    let (_, first) = blocked(&first).await?;
    let (_, second) = blocked(&second).await?;
    first.approve().await?.wait_until_idle().await?;
    second.reject().await?.wait_until_idle().await?;
    assert_eq!(runtime.state().await?, json!({ "published.txt": "First\n" }));
    Ok(())
}

#[rstest]
#[tokio::test]
async fn two_calls_of_one_reply_ask_in_order(
    #[values(AgUi, Mcp, OldMcp)] kind: Kind,
) -> Result<()> {
    let model = model! {
        call("publish", { "text": "First" }).call("publish", { "text": "Second" });
        text("Done.");
    };
    let (runtime, thread) = newsroom(kind, &[], model).await?;
    let (run, _) = blocked(&thread).await?;
    let [first, second] = &thread.pending()[..] else { panic!("{:?}", thread.pending()) };
    assert_eq!(second.payload, json!({ "message": "Publish \"Second\"?" }));
    second.approve().await?.wait_until_settled().await?.assert_outcome(Outcome::Blocked);
    first.reject().await?;
    run.wait_until_idle().await?.troubles().assert_none();
    assert_eq!(runtime.state().await?, json!({ "published.txt": "Second\n" }));
    Ok(())
}

#[rstest]
#[tokio::test]
async fn identity_client_data_and_files_reach_the_model(
    #[values(Acp, AgUi)] kind: Kind,
) -> Result<()> {
    let (runtime, thread) = newsroom(kind, &[], model! { text("A cloud."); }).await?;
    let photo = Attachment::new("sky.png", "image/png", &b"\x89PNG\r\n\x1a\n"[..]);
    let message = UserMessage::new("What is it?").client_data(json!({ "locale": "fr-CA" }));
    thread.send(message.attach(photo)).await?.wait_until_idle().await?.assert_changes(&[]);

    let request = &runtime.requests()[0];
    assert_eq!(request.system, r#"You run a newsroom for "hank". Their locale is "fr-CA"."#);
    std::assert_matches!(request.messages[0].parts[1], Part::Attachment { byte_size: Some(8), .. });
    Ok(())
}

#[tokio::test]
async fn an_acp_sibling_shows_as_running_until_the_model_is_told() -> Result<()> {
    let model = model! {
        call("draft", { "text": "Fog" }).call("publish", { "text": "Rain" });
        text("Done.");
    };
    let (_runtime, thread) = newsroom(Acp, &[], model).await?;
    let (run, pending) = blocked(&thread).await?;
    run.wait_until_settled()
        .await?
        .assert_changes(&[])
        .tool("draft")
        .assert_state(ToolState::Running);
    let turn = pending.approve().await?.wait_until_idle().await?;
    turn.assert_changes(&["/drafts.txt", "/published.txt"]);
    turn.tool("draft").assert_output(json!("Drafted: Fog"));
    Ok(())
}

#[tokio::test]
async fn acp_links_to_a_file_that_the_agent_cannot_take_inline() -> Result<()> {
    let (runtime, thread) = newsroom(Acp, &[], model! { text("Read."); }).await?;
    let message =
        UserMessage::new("Read it").attach(Attachment::new("a.txt", "text/plain", "Hail"));
    thread.send(message).await?.wait_until_idle().await?.assert_changes(&[]);
    assert!(runtime.requests()[0].messages[0].contains("Hail"));
    Ok(())
}

#[rstest]
#[tokio::test]
async fn mcp_lists_its_tools_and_is_told_who_calls(
    #[values(Mcp, OldMcp)] kind: Kind,
) -> Result<()> {
    let (runtime, _) = newsroom(kind, &[], Model::new()).await?;
    let tools = runtime.manifest("desk").await?.tools.unwrap();
    assert_eq!(
        tools.iter().map(|tool| &*tool.name).collect::<Vec<_>>(),
        ["draft", "publish", "user_show"]
    );

    let client = runtime.client("globex")?;
    let turn = client.call("desk", "user_show", json!({})).client_data(json!(7)).await?;
    turn.tool("user_show").assert_output(json!({ "identity": client.identity(), "clientData": 7 }));
    let turn = client.call("desk", "draft", json!({ "text": "" })).await?;
    turn.troubles().assert_tool_error("draft", "There is no text.");
    Ok(())
}

#[rstest]
#[tokio::test]
async fn a_conversation_outlives_a_restart(#[values(Acp, AgUi, Mcp)] kind: Kind) -> Result<()> {
    let (runtime, thread) = newsroom(kind, &[], model! { text("Hello."); text("Yes."); }).await?;
    thread.send("I am Hank").await?.wait_until_idle().await?;
    runtime.restart_keeping_data().await?;
    thread.send("Do you know me?").await?.wait_until_idle().await?.troubles().assert_none();
    assert_eq!(runtime.requests()[1].messages[0].text(), "I am Hank");
    Ok(())
}

#[tokio::test]
async fn acp_does_not_pretend_to_load_a_session() -> Result<()> {
    let (runtime, thread) = newsroom(Acp, &["cannot-load"], model! { text("Hello."); }).await?;
    thread.send("I am Hank").await?.wait_until_idle().await?;
    runtime.restart_keeping_data().await?;
    let refusal = thread.send("Do you know me?").await?.wait_until_idle().await.unwrap_err();
    assert_eq!(refusal.code(), Code::Unsupported, "{refusal:?}");
    Ok(())
}

#[rstest]
#[case(&[], "Rain\n")]
#[case(&["forgets-answers"], "Rain\nRain\n")]
#[tokio::test]
async fn ag_ui_passes_on_an_answer_after_a_restart_and_then_again(
    #[case] switches: &[&str],
    #[case] published: &str,
) -> Result<()> {
    let (runtime, thread) = newsroom(AgUi, switches, publishing()).await?;
    let (_, pending) = blocked(&thread).await?;
    runtime.restart_keeping_data().await?;
    pending.approve().await?.wait_until_idle().await?;
    let again = pending.again().approve().await?.wait_until_idle().await;
    assert_eq!(again.is_ok(), !switches.is_empty());
    thread.send("Are you there?").await?.wait_until_idle().await?.troubles().assert_none();
    assert_eq!(runtime.state().await?["published.txt"], published);
    Ok(())
}

#[rstest]
#[tokio::test]
async fn a_refused_message_leaves_the_ask_open(#[values(Acp, AgUi)] kind: Kind) -> Result<()> {
    let (runtime, thread) = newsroom(kind, &[], publishing()).await?;
    let (_, pending) = blocked(&thread).await?;
    let refusal =
        async { thread.send("Hurry up").await?.wait_until_idle().await }.await.unwrap_err();
    assert_eq!(refusal.code(), Code::ThreadBusy);
    pending.approve().await?.wait_until_idle().await?.assert_changes(&["/published.txt"]);
    assert!(!runtime.requests()[1].messages.iter().any(|message| message.contains("Hurry up")));
    Ok(())
}

#[tokio::test]
async fn ag_ui_regenerates_from_the_history_that_we_hold() -> Result<()> {
    let (runtime, thread) = newsroom(AgUi, &[], model! { text("Rain."); text("Sun."); }).await?;
    thread.send("Today?").await?.wait_until_idle().await?;
    thread.regenerate(Some("m1"), Some("Tomorrow?")).await?.wait_until_idle().await?;
    let said: Vec<_> = runtime.requests()[1].messages.iter().map(ToString::to_string).collect();
    assert_eq!(said, [r#"user: "Tomorrow?""#]);
    Ok(())
}

#[tokio::test]
async fn ag_ui_hangs_up_to_stop_a_run() -> Result<()> {
    let (_runtime, thread) = newsroom(AgUi, &[], model! { text("Slowly.").hold(); }).await?;
    let run = thread.send("Think").await?;
    run.wait_until_started().await?;
    run.stop(None).await?.assert_outcome(Outcome::Cancelled);
    Ok(())
}
