//! The workflows of the support desk, through the Rust API. `scenarios/support` has them as scenarios.

use std::time::Duration;

use harness_test::prelude::*;
use harness_test::{Attachment, Code, Error, Item, Thread, ThreadStatus, Turn};
use predicates::str::contains;
use rstest::rstest;
use support::Switch;

async fn desk(switches: &'static [Switch], model: Model) -> Result<TestRuntime, Error> {
    create_test_runtime(|env| support::app_with(env, switches), model).await
}

async fn open(agent: &str, model: Model) -> Result<(TestRuntime, Thread)> {
    let runtime = desk(&[], model).await?;
    let thread = runtime.client("default")?.new_thread(agent)?;
    Ok((runtime, thread))
}

async fn say(thread: &Thread, message: impl Into<UserMessage>) -> Result<Turn, Error> {
    thread.send(message).await?.wait_until_settled().await
}

fn refusal<T>(result: Result<T, Error>) -> Error {
    result.err().expect("it is refused")
}

fn texts(thread: &Thread) -> Vec<String> {
    let entries = thread.transcript().entries.into_iter();
    entries
        .filter_map(
            |entry| if let Item::Text { text, .. } = entry.item { Some(text) } else { None },
        )
        .collect()
}

#[rstest]
#[case(&[], 0)]
#[case(&[Switch::TenantLeak], 1)]
#[tokio::test]
async fn two_personas_show_a_tenant_leak(
    #[case] switches: &'static [Switch],
    #[case] leaked: usize,
) -> Result<()> {
    let runtime = desk(switches, Model::new()).await?;
    for (persona, expected) in [("default", 1), ("globex", leaked)] {
        let query = json!({ "query": "keyboard" });
        let turn = runtime.client(persona)?.call("support", "searchOrders", query).await?;
        let output = turn.tool("searchOrders").output.as_ref().unwrap();
        assert_eq!(output["matches"].as_array().unwrap().len(), expected);
    }
    Ok(())
}

#[rstest]
#[case(&[], 129)]
#[case(&[Switch::CentsAsDollars], 12_900)]
#[tokio::test]
async fn the_payload_is_what_an_approver_sees(
    #[case] switches: &'static [Switch],
    #[case] shown: u64,
) -> Result<()> {
    let model = model! { call("refundOrder", { "orderId": "ord-1001" }); text("Refunded."); };
    let runtime = desk(switches, model).await?;
    let run = runtime.client("default")?.new_thread("support")?.send("Refund ord-1001").await?;
    let pending = run.wait_for_pending(("refundOrder", "approval")).await?;
    assert_eq!(pending.payload["amountUsd"], shown);

    assert_eq!(refusal(pending.submit(json!("yes")).await).code(), Code::InvalidArguments);
    pending.submit(json!({ "approved": true })).await?;
    run.wait_until_idle().await?.assert_changes(&["/orders/ord-1001/status"]);
    assert_eq!(refusal(pending.approve().await).code(), Code::NothingPending);
    Ok(())
}

#[harness_test::test]
async fn no_cancel_and_fail_refund_nothing() -> Result<()> {
    let call = Reply::new().call("refundOrder", json!({ "orderId": "ord-1001" }));
    let (_runtime, thread) = open(
        "support",
        Model::new()
            .reply(call.when("Refund it").repeat())
            .reply(Reply::new().text("No.").repeat()),
    )
    .await?;
    for expected in [ToolState::OutputAvailable, ToolState::Cancelled, ToolState::OutputError] {
        let pending = thread.send("Refund it").await?.wait_for_pending("refundOrder").await?;
        let run = match expected {
            ToolState::OutputAvailable => pending.reject().await?,
            ToolState::Cancelled => pending.because("wrong order").cancel().await?,
            _ => pending.fail("approver service down").await?,
        };
        run.wait_until_idle().await?.assert_changes(&[]).tool("refundOrder").assert_state(expected);
    }
    Ok(())
}

#[harness_test::test]
async fn only_the_state_shows_a_swallowed_write() -> Result<()> {
    let runtime = desk(&[Switch::SwallowedWriteError], Model::new()).await?;
    let note = json!({ "text": "long ".repeat(20) });
    let turn = runtime.client("default")?.call("support", "addNote", note).await?;
    turn.tool("addNote").assert_output(json!({ "saved": true }));
    turn.assert_changes(&[]).troubles().assert_none();
    Ok(())
}

#[harness_test::test]
async fn client_data_and_files_travel_with_a_message() -> Result<()> {
    let model = model! { when("fr-CA").call("readAttachments", {}); text("Merci."); };
    let (runtime, thread) = open("support", model).await?;
    let receipt = Attachment::new("receipt.txt", "text/plain", "129").with_id("file_9f2c");
    let message =
        UserMessage::new("Voici").client_data(json!({ "locale": "fr-CA" })).attach(receipt);

    let turn = say(&thread, message.clone()).await?;
    turn.tool("readAttachments").assert_output(json!([{ "fileId": "file_9f2c", "text": "129" }]));

    let ops = runtime.client("default")?.new_thread("ops")?;
    assert_eq!(refusal(ops.send(message).await).code(), Code::AttachmentsUnsupported);
    Ok(())
}

#[harness_test::test]
async fn a_subagent_is_hidden_and_asks_at_its_parent() -> Result<()> {
    let model = model! {
        call("askResearcher", { "question": "How big is the market?" });
        call("lookUpPolicy", { "topic": "reports" }).call("buyReport", { "title": "Keyboards" });
        text("Large.");
        text("It is large.");
    };
    let (runtime, thread) = open("support", model).await?;
    let run = thread.send("Size the market").await?;
    run.wait_for_pending("buyReport").await?.approve().await?;
    let turn = run.wait_until_idle().await?;
    let delegated = json!({ "threadId": "t2", "runId": "r2", "answer": "Large." });
    turn.assert_changes(&["/notes/0"]).tool("askResearcher").assert_output(delegated);

    let client = runtime.client("default")?;
    assert!(client.threads("researcher")?.is_empty());
    let child = client.threads_with_hidden("researcher")?[0].summary();
    assert_eq!(child.parent_thread_id, Some(thread.id()));
    child.troubles.assert_tool_error("lookUpPolicy", "no policy");
    Ok(())
}

#[harness_test::test]
async fn a_command_wakes_the_agent_or_is_refused() -> Result<()> {
    let (_runtime, thread) = open("ops", model! { text("On it."); }).await?;
    thread.invoke("pageOperator", json!({ "incident": "disk full", "wakeAgent": true })).await?;
    assert_eq!(texts(&thread), ["Incident: disk full", "On it."]);

    for (command, input, code) in [
        ("pageOperator", json!({ "incident": 5 }), Code::InvalidArguments),
        ("pageOperator", json!({ "incident": "" }), Code::CommandFailed),
        ("page", json!({}), Code::UnknownCommand),
    ] {
        assert_eq!(refusal(thread.invoke(command, input).await).code(), code);
    }
    Ok(())
}

#[harness_test::test]
async fn a_sweep_sees_an_error_behind_a_later_success() -> Result<()> {
    let model = model! {
        call("applyPromoCode", { "orderId": "ord-2001", "code": "welcome10" });
        text("It is not valid.");
        call("applyPromoCode", { "orderId": "ord-2001", "code": "WELCOME10" });
        text("It is applied.");
    };
    let runtime = desk(&[Switch::ErrorBehindSuccess], model).await?;
    let thread = runtime.client("globex")?.new_thread("support")?;
    say(&thread, "Apply welcome10").await?;
    say(&thread, "Try capitals").await?.troubles().assert_none();

    let swept = runtime.client("globex")?.threads("support")?[0].summary();
    swept.troubles.assert_tool_error("applyPromoCode", "welcome10 is not valid");
    assert!(runtime.client("default")?.threads("support")?.is_empty());
    assert_eq!(refusal(runtime.client("legacyAdmin")).code(), Code::InvalidIdentity);
    Ok(())
}

#[harness_test::test]
async fn an_app_describes_itself() -> Result<()> {
    let runtime = desk(&[], Model::new()).await?;
    assert_eq!(runtime.agents(), ["ops", "researcher", "support"]);
    assert_eq!(runtime.personas(), ["default", "globex", "legacyAdmin"]);
    let page = &runtime.manifest("ops").await?.commands[0];
    assert_eq!(
        (&*page.name, &page.input_schema["required"]),
        ("pageOperator", &json!(["incident"]))
    );
    Ok(())
}

#[harness_test::test]
async fn a_busy_thread_takes_a_queued_or_a_steered_message() -> Result<()> {
    let model = model! { text("Deployed.").hold(); text("Moved."); text("All is well."); };
    let (runtime, thread) = open("ops", model).await?;
    thread.send("Deploy").await?.wait_until_started().await?;
    let busy = refusal(thread.send("status?").await);
    assert_eq!((busy.code(), &busy.details()["activeRunId"]), (Code::ThreadBusy, &json!("r1")));

    let queued = thread.queue("status?").await?;
    thread.queue("wrong input").await?.stop(None).await?.assert_outcome(Outcome::Cancelled);
    assert_eq!(thread.steer("To staging").await?.id(), "r1");
    runtime.model().release();

    assert_eq!(queued.wait_until_idle().await?.answer.as_deref(), Some("All is well."));
    assert_eq!(runtime.requests()[1].last_user_text().as_deref(), Some("To staging"));
    assert!(!texts(&thread).contains(&"wrong input".to_owned()));
    Ok(())
}

#[harness_test::test]
async fn a_tool_that_ignores_the_stop_keeps_its_run_going() -> Result<()> {
    let (runtime, thread) = open("ops", model! { call("rebuildIndex", {}); }).await?;
    let run = thread.send("Rebuild the index").await?;
    run.wait_until_started().await?;

    let hasty = runtime.client("default")?.with_timeout(Duration::from_millis(50));
    let stop = hasty.thread("ops", "t1")?.run("r1")?.stop(None).await;
    assert_eq!(refusal(stop).code(), Code::TurnTimeout);
    assert_eq!(thread.summary().status, ThreadStatus::Running);

    thread.invoke("finishIndex", json!({})).await?;
    let turn = run.wait_until_idle().await?;
    turn.assert_outcome(Outcome::Cancelled)
        .tool("rebuildIndex")
        .assert_state(ToolState::OutputAvailable);
    Ok(())
}

#[harness_test::test]
async fn regenerate_retries_a_failure_or_rewords_a_message() -> Result<()> {
    let model = model! { error(500); text("Which order?"); text("Refunding."); };
    let (runtime, thread) = open("support", model).await?;
    say(&thread, "Refund it").await?.assert_outcome(Outcome::Failed);
    thread.regenerate(None, None).await?.wait_until_idle().await?.troubles().assert_none();
    assert_eq!(refusal(thread.regenerate(None, None).await).code(), Code::InvalidArguments);

    thread.regenerate(Some("m1"), Some("Refund ord-1001")).await?.wait_until_idle().await?;
    assert_eq!(texts(&thread), ["Refund ord-1001", "Refunding."]);
    assert_eq!(runtime.requests()[2].messages.len(), 1);
    Ok(())
}

#[harness_test::test]
async fn two_calls_suspend_in_stages_side_by_side() -> Result<()> {
    let model = model! {
        call("replaceOrder", { "orderId": "ord-1001" }).call("refundOrder", { "orderId": "ord-1002" });
        text("Both are done.");
    };
    let (_runtime, thread) = open("support", model).await?;
    let run = thread.send("Replace one, and refund the other").await?;
    assert_eq!(run.wait_until_settled().await?.pending.len(), 2);

    run.wait_for_pending(("replaceOrder", "approval")).await?.approve().await?;
    run.wait_for_pending("refundOrder").await?.approve().await?;
    run.wait_for_pending(("replaceOrder", "shipping")).await?.approve().await?;
    let changed = ["/orders/ord-1001/replacements/0", "/orders/ord-1002/status"];
    run.wait_until_idle().await?.assert_changes(&changed);
    Ok(())
}

#[harness_test::test]
async fn a_restart_cancels_the_ask_and_keeps_the_data() -> Result<()> {
    let model = model! {
        call("addNote", { "text": "Broken." }).call("refundOrder", { "orderId": "ord-1001" });
        text("Where were we?");
    };
    let (runtime, thread) = open("support", model).await?;
    let pending = thread.send("Refund it").await?.wait_for_pending("refundOrder").await?;
    runtime.restart_keeping_data().await?;

    assert_eq!(refusal(pending.approve().await).code(), Code::NothingPending);
    say(&thread, "Hello?").await?.troubles().assert_none();
    assert_eq!(runtime.requests()[1].messages[0].text(), "Refund it");
    assert_eq!(runtime.state().await?["notes"][0]["text"], "Broken.");
    Ok(())
}

#[harness_test::test]
async fn the_awkward_switches_refund_once_and_only_on_a_yes() -> Result<()> {
    let awkward = &[Switch::AlreadyDone, Switch::DecisionLog, Switch::NoisyRows];
    let runtime = desk(awkward, Model::new()).await?;
    let client = runtime.client("default")?;
    let refund = || client.call("support", "refundOrder", json!({ "orderId": "ord-1001" }));

    refund().resume(json!({ "approved": false })).await?.assert_changes(&["/notes/0"]);
    refund().resume(json!({ "approved": true })).await?.assert_changes(&[
        "/notes/1",
        "/orders/ord-1001/at",
        "/orders/ord-1001/id",
        "/orders/ord-1001/status",
    ]);
    refund().await?.assert_outcome(Outcome::Completed).assert_changes(&[]);
    Ok(())
}

#[test]
#[ignore = "`each_switch_turns_a_scenario_red` runs it, in another project's folder"]
fn the_projects_scenarios() {
    harness_test::run_scenarios(fixture_apps::app);
}

#[rstest]
#[case("tenant-leak", "a-search-stays-in-its-workspace", "/toolCalls/0/output/matches")]
#[case("cents-as-dollars", "an-approver-sees-dollars", "12900")]
#[case("swallowed-write-error", "a-failed-write-is-logged-and-reported", "output-available")]
#[case("error-behind-success", "a-promo-code-works-in-any-case", "/items")]
#[case("refund-on-fail", "no-cancel-and-fail-refund-nothing", "-> \"refunded\"")]
#[case("panic-on-cancel", "no-cancel-and-fail-refund-nothing", "the app panicked")]
#[case("misleading-result", "no-cancel-and-fail-refund-nothing", "/output/refunded")]
#[case("second-stage-ignored", "a-tool-suspends-in-stages", "/replacements/0")]
#[case("tenant-leak,typo", "a-tool-suspends-in-stages", "unknown variant `typo`")]
fn each_switch_turns_a_scenario_red(
    #[case] switches: &str,
    #[case] scenario: &str,
    #[case] evidence: &str,
) -> Result<()> {
    let project = tempfile::tempdir()?;
    let folder = project.path().join("scenarios");
    std::fs::create_dir(&folder)?;
    for file in ["scenario", "snap"].map(|extension| format!("{scenario}.{extension}")) {
        std::fs::copy(format!("scenarios/support/{file}"), folder.join(file))?;
    }
    let mut play = assert_cmd::Command::new(std::env::current_exe()?);
    play.args(["the_projects_scenarios", "--exact", "--ignored", "--nocapture"]);
    play.env("CARGO_MANIFEST_DIR", project.path());

    play.env("SUPPORT_SWITCHES", "").assert().success();
    play.env("SUPPORT_SWITCHES", switches).assert().failure().stderr(contains(evidence));
    Ok(())
}
