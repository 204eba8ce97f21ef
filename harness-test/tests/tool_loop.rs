//! The tool loop when things go wrong, and the shapes of function that `#[tool]` takes.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use harness_test::prelude::*;
use harness_test::{Gate, Thread};
use rstest::rstest;

type Count = Arc<AtomicUsize>;

/// Counts up.
#[tool]
fn add(count: &Count, by: Option<usize>) -> usize {
    count.fetch_add(by.unwrap_or(1), Ordering::Relaxed)
}

/// Asks, then counts up whatever the answer.
#[tool]
async fn careless(count: &Count, cx: &ToolContext) {
    cx.ask(Ask::approval(cx.call())).await;
    add(count, None);
}

/// Fails.
#[tool]
fn fails() -> std::io::Result<()> {
    Err(std::io::Error::other("the disk is full"))
}

/// Panics.
#[tool]
async fn panics() {
    panic!("out of range");
}

/// Hands over to an agent that asks.
#[tool]
async fn hand_over(cx: &ToolContext) -> Result<()> {
    Ok(cx.delegate("child", "Go on").await.map(drop)?)
}

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Range {
    from: u8,
    to: u8,
}

/// Takes a struct's fields as its own.
#[tool(name = "range-length")]
fn length(#[serde(flatten)] range: Range, r#type: String) -> String {
    format!("{} {type}", range.to - range.from)
}

async fn start(model: Model, adjust: fn(ToolLoop) -> ToolLoop) -> Result<(TestRuntime, Thread)> {
    let app = move |env: Env| {
        let count = Count::default();
        let tools = [add::tool(&count), careless::tool(&count), fails::tool(), panics::tool()];
        let agent = tools.into_iter().fold(ToolLoop::new(&env), ToolLoop::tool);
        App::new()
            .agent("loop", adjust(agent.tool(length::tool()).tool(hand_over::tool())))
            .agent("child", ToolLoop::new(&env).tool(careless::tool(&count)))
            .state(move || json!({ "count": count.load(Ordering::Relaxed) }))
    };
    let runtime = create_test_runtime(app, model).await?;
    let thread = runtime.client("default")?.new_thread("loop")?;
    Ok((runtime, thread))
}

/// One more message must pass the provider's rules, with the first still in the history.
async fn probe(runtime: &TestRuntime, thread: &Thread) -> Result<()> {
    runtime.model().push(Reply::new().text("Still here."));
    thread.send("Hello?").await?.wait_until_idle().await?.troubles().assert_none();
    assert_eq!(runtime.requests().last().unwrap().messages[0].parts[0].to_string(), "\"Go\"");
    Ok(())
}

#[rstest]
#[case(Reply::truncate, "cut short")]
#[case(Reply::cut, "dropped")]
#[case(Reply::stream_error, "the model answered")]
#[case(|reply: Reply| reply.error(429), "the model answered 429")]
#[tokio::test]
async fn no_call_of_a_broken_reply_runs(
    #[case] fault: fn(Reply) -> Reply,
    #[case] message: &str,
) -> Result<()> {
    let reply = Reply::new().call("add", json!({})).call("add", json!({ "by": 1_000_000 }));
    let (runtime, thread) = start(Model::new().reply(fault(reply)), |agent| agent).await?;
    let turn = thread.send("Go").await?.wait_until_idle().await?;
    let failure = turn.assert_changes(&[]).troubles().assert_one(TroubleKind::RunFailed);
    assert!(failure.message.contains(message), "{failure}");
    probe(&runtime, &thread).await
}

#[rstest]
#[case("add", json!({ "by": "two" }), "at `by`")]
#[case("add", json!({ "bye": 2 }), "unknown field `bye`")]
#[case("add", json!([2]), "must be an object")]
#[case("ad", json!({}), "no tool named `ad`")]
#[case("fails", json!({}), "the disk is full")]
#[tokio::test]
async fn the_model_is_told_of_a_bad_call(
    #[case] tool: &str,
    #[case] input: Value,
    #[case] message: &str,
) -> Result<()> {
    let model = Model::new()
        .reply(Reply::new().call(tool, input).unlisted())
        .reply(Reply::new().when(message).text("Sorry."));
    let (_runtime, thread) = start(model, |agent| agent).await?;
    let turn = thread.send("Go").await?.wait_until_idle().await?;
    turn.assert_changes(&[]).troubles().assert_tool_error(tool, message);
    Ok(())
}

#[harness_test::test]
async fn a_stop_ends_a_suspended_tool_and_hides_no_earlier_error() -> Result<()> {
    let model = model! { call("fails", {}).call("careless", {}); };
    let (runtime, thread) = start(model, |agent| agent).await?;
    let run = thread.send("Go").await?;
    run.wait_for_pending("careless").await?;
    let turn = run.stop(None).await?;
    turn.assert_changes(&[]).tool("careless").assert_state(ToolState::Cancelled);
    turn.troubles().assert_tool_error("fails", "the disk is full");
    probe(&runtime, &thread).await
}

#[harness_test::test]
async fn a_panic_ends_the_run_and_its_subagents() -> Result<()> {
    let model = model! {
        call("hand_over", {}).call("panics", {});
        call("careless", {});
    };
    let confirm_panics = |agent: ToolLoop| {
        agent.before_call(|call| match call.tool() {
            "panics" => Gate::Confirm(json!({})),
            _ => Gate::Allow,
        })
    };
    let (runtime, thread) = start(model, confirm_panics).await?;
    let run = thread.send("Go").await?;
    run.wait_for_pending("panics").await?.approve().await?;
    let turn = run.wait_until_idle().await?;
    turn.assert_outcome(Outcome::Failed).troubles().assert_one(TroubleKind::Panic);
    let child = runtime.client("default")?.thread("child", "t2")?.run("last")?;
    child.wait_until_idle().await?.assert_outcome(Outcome::Cancelled);
    probe(&runtime, &thread).await
}

#[harness_test::test]
async fn a_steer_into_a_stopped_run_reaches_the_next() -> Result<()> {
    let (runtime, thread) = start(model! { text("Late.").hold(); }, |agent| agent).await?;
    let run = thread.send("Go").await?;
    run.wait_until_started().await?;
    thread.steer("Mind the cache").await?;
    run.stop(None).await?;
    probe(&runtime, &thread).await?;
    assert!(runtime.requests()[1].messages.iter().any(|sent| sent.contains("Mind the cache")));
    Ok(())
}

#[rstest]
#[case::endless(|agent: ToolLoop| agent.max_steps(3), "3 times")]
#[case::twins(|agent: ToolLoop| agent.tool(fails::tool()), "two tools are named `fails`")]
#[case::no_list(|agent: ToolLoop| agent.tools_from(|| async { Err("no server") }), "no server")]
#[case::hook(|agent: ToolLoop| agent.before_run(|_, _| Err("no prompt")), "no prompt")]
#[tokio::test]
async fn a_run_that_cannot_go_on_fails(
    #[case] adjust: fn(ToolLoop) -> ToolLoop,
    #[case] message: &str,
) -> Result<()> {
    let (_runtime, thread) = start(model! { call("add", {}).repeat(); }, adjust).await?;
    let turn = thread.send("Go").await?.wait_until_idle().await?;
    let failure = turn.troubles().assert_one(TroubleKind::RunFailed);
    assert!(failure.message.contains(message), "{failure}");
    Ok(())
}

#[harness_test::test]
async fn a_call_that_is_stopped_at_its_gate_does_not_run() -> Result<()> {
    let slow_gate = |agent: ToolLoop| {
        agent.before_call(|call| async move {
            call.stopped().await;
            Gate::Allow
        })
    };
    let (_runtime, thread) = start(model! { call("add", {}); }, slow_gate).await?;
    let run = thread.send("Go").await?;
    run.wait_until_started().await?;
    run.stop(None).await?.assert_changes(&[]).tool("add").assert_state(ToolState::Cancelled);
    Ok(())
}

#[harness_test::test]
async fn a_gate_that_fails_lets_nothing_through() -> Result<()> {
    let broken_gate = |agent: ToolLoop| agent.before_call(|_| Err("no rules file"));
    let (runtime, _) = start(Model::new(), broken_gate).await?;
    let turn = runtime.client("default")?.call("loop", "add", json!({})).await?;
    turn.assert_changes(&[]).troubles().assert_tool_error("add", "no rules file");
    Ok(())
}

#[harness_test::test]
async fn arguments_may_be_flattened_or_keywords() -> Result<()> {
    let (runtime, _) = start(Model::new(), |agent| agent).await?;
    let input = json!({ "from": 2, "to": 5, "type": "days" });
    let turn = runtime.client("default")?.call("loop", "range-length", input).await?;
    turn.tool("range-length").assert_output(json!("3 days"));
    Ok(())
}
