//! The rig fixture, driven from Rust, and its scenarios on each wire and with each bug.

mod common;

use common::{ROOT, failures, scenarios_in};
use fixture_apps::billing::{Settings, Switch, app, app_on, app_with};
use harness_test::prelude::*;
use harness_test::{Api, Outcome, ToolState};
use rstest::rstest;

#[harness_test::test]
async fn a_rejected_void_leaves_the_invoice_open() -> Result<()> {
    let model = model! {
        call("voidInvoice", { "invoiceId": "inv-2201" });
        text("The invoice was not voided.");
    };
    let runtime = create_test_runtime(app, model).await?;
    let thread = runtime.client("globex")?.new_thread("billing")?;

    let run = thread.send("Void inv-2201").await?;
    let pending = run.wait_for_pending("voidInvoice").await?;
    pending.submit(json!({ "approved": false })).await?;
    let turn = run.wait_until_idle().await?;

    turn.troubles().assert_none();
    assert_eq!(runtime.state().await?["invoices"]["inv-2201"]["status"], "open");
    Ok(())
}

#[harness_test::test]
async fn a_rust_test_shows_the_void_that_ran_anyway() -> Result<()> {
    let runtime =
        create_test_runtime(|env| app_with(env, &[Switch::RejectedVoidRuns]), Model::new()).await?;
    let call = runtime.client("globex")?.call(
        "billing",
        "voidInvoice",
        json!({ "invoiceId": "inv-2201" }),
    );
    let turn = call.resume(json!({ "approved": false })).await?;
    // A live runtime would take the panic for the app's.
    drop(runtime);

    let failure = std::panic::catch_unwind(|| _ = turn.assert_changes(&[])).unwrap_err();
    let message = failure.downcast_ref::<String>().ok_or("the panic has no message")?;
    insta::assert_snapshot!("rejected-void-runs-in-rust", message);
    Ok(())
}

#[rstest]
fn a_bug_fails_the_scenario(#[values("rejected-void-runs", "pays-wrong-row")] bug: &str) {
    let mut scenario = scenarios_in(ROOT.as_ref());
    scenario.args(["--exact", "billing::rejected-void"]).env("BILLING_SWITCHES", bug);
    insta::assert_snapshot!(bug, failures(&mut scenario));
}

#[test]
fn an_unknown_switch_is_an_error() {
    let mut scenario = scenarios_in(ROOT.as_ref());
    scenario.args(["--exact", "billing::rejected-void"]).env("BILLING_SWITCHES", "fails-shut");
    assert!(failures(&mut scenario).contains("BILLING_SWITCHES: unknown variant `fails-shut`"));
}

#[rstest]
fn a_snapshot_is_the_same_on_every_wire(
    #[values("responses", "chat", "anthropic", "gemini")] api: &str,
    #[values("0", "1")] streams: &str,
) {
    let mut scenario = scenarios_in(ROOT.as_ref());
    scenario.args(["--exact", "billing::rejected-void"]);
    scenario.env("BILLING_API", api).env("BILLING_STREAMS", streams);
    scenario.assert().success().stdout(predicates::str::contains(" 1 passed"));
}

fn void_both() -> Reply {
    let void = |reply: Reply, id| reply.call("voidInvoice", json!({ "invoiceId": id }));
    ["inv-2201", "inv-2202"].into_iter().fold(Reply::new(), void)
}

#[rstest]
#[harness_test::test]
async fn history_keeps_a_call_when_the_next_request_fails(
    #[values(Api::Responses, Api::Chat, Api::Anthropic, Api::Gemini)] api: Api,
    #[values(false, true)] streams: bool,
) -> Result<()> {
    let model = Model::new().reply(void_both()).reply(Reply::new().error(400));
    let app = move |env| app_on(env, api, Settings { streams, switches: Vec::new() });
    let runtime = create_test_runtime(app, model.reply(Reply::new().text("One is void."))).await?;
    let thread = runtime.client("globex")?.new_thread("billing")?;

    let run = thread.send("Void both").await?;
    run.wait_for_pending("voidInvoice").await?.approve().await?;
    run.wait_for_pending("voidInvoice").await?.reject().await?;
    run.wait_until_idle().await?.assert_outcome(Outcome::Failed);
    thread.send("Well?").await?.wait_until_idle().await?.troubles().assert_none();

    let last = runtime.requests().pop().ok_or("no request was made")?;
    let told = |text| last.messages.iter().filter(|message| message.contains(text)).count();
    assert_eq!([told("Void both"), told("voided"), told("rejected this")], [1, 1, 1]);
    Ok(())
}

#[harness_test::test]
async fn calls_that_run_together_ask_together() -> Result<()> {
    let model = Model::new().reply(void_both()).reply(Reply::new().text("One is void."));
    let app = |env| app_with(env, &[Switch::CallsRunTogether]);
    let runtime = create_test_runtime(app, model).await?;
    let thread = runtime.client("globex")?.new_thread("billing")?;

    let run = thread.send("Void both").await?;
    run.wait_until_settled().await?;
    let [first, second] = &thread.pending()[..] else { panic!("both calls should wait") };
    second.approve().await?;
    first.reject().await?;

    let turn = run.wait_until_idle().await?;
    turn.assert_changes(&["/invoices/inv-2202/status"]);
    turn.tool_calls[0].assert_state(ToolState::Denied);
    Ok(())
}

/// The run and the stop are two tasks, which tokio's workers may start in either order.
#[tokio::test(flavor = "multi_thread")]
async fn a_stop_never_overtakes_its_run() -> Result<()> {
    let model = Model::new().reply(Reply::new().text("Never sent.").hold().repeat());
    let runtime = create_test_runtime(app, model).await?;
    for _ in 0..200 {
        let run = runtime.client("default")?.new_thread("billing")?.send("Hello").await?;
        run.stop(None).await?.assert_outcome(Outcome::Cancelled);
    }
    Ok(())
}
