//! The Rust API: its waits, its refusals, and the checks that a test cannot forget.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use harness_test::prelude::*;
use harness_test::{Code, Run};
use rstest::rstest;

type Outbox = Arc<Mutex<Vec<String>>>;

/// Sends a letter, once a person agrees.
#[tool]
async fn send(outbox: &Outbox, cx: &ToolContext, to: String) -> Result<Value> {
    let is_sent = cx.confirm(json!({ "to": to })).await?;
    outbox.lock().unwrap().extend(is_sent.then_some(to));
    Ok(json!({ "sent": is_sent }))
}

/// Sends a letter, and asks nobody.
#[tool]
fn rush(outbox: &Outbox, to: String) -> &'static str {
    outbox.lock().unwrap().push(to);
    "sent"
}

/// Goes wrong in the way that it is told to.
#[tool]
async fn misbehave(how: String) -> Result<&'static str> {
    match how.as_str() {
        "error" => return Err("the stamp is missing".into()),
        "hang" => std::future::pending().await,
        _ => drop(tokio::spawn(async { panic!("a background task broke") }).await),
    }
    Ok("fine")
}

fn app(env: Env) -> App {
    let outbox = env.keep("outbox", Outbox::default);
    let agent = ToolLoop::new(&env)
        .tool(send::tool(&outbox))
        .tool(rush::tool(&outbox))
        .tool(misbehave::tool());
    App::new()
        .agent("mailer", agent)
        .agent("deaf", async |_: RunContext| Ok(Ending::Done))
        .agent("careless", move |_: RunContext| ask_for_a_title(env.clone()))
        .persona("ada", "ada", json!({ "team": "red" }))
        .state(move || json!({ "outbox": *outbox.lock().unwrap() }))
}

/// Makes a request with no tools, and swallows whatever comes back.
async fn ask_for_a_title(env: Env) -> Result<Ending> {
    let body =
        json!({ "model": "m", "messages": [{ "role": "user", "content": "Write a title" }] });
    env.model()
        .send(http::Request::post("/v1/chat/completions").body(body.to_string().into())?)
        .await;
    Ok(Ending::Done)
}

async fn start(runtime: &TestRuntime, agent: &str) -> Result<Run> {
    Ok(runtime.client("default")?.new_thread(agent)?.send("Go").await?)
}

/// What a test with this script and body fails with, by panic or by error, without line numbers.
fn failure(model: Model, body: impl AsyncFnOnce(&TestRuntime) -> Result<()>) -> String {
    let test = async { body(&create_test_runtime(app, model).await?).await };
    let executor = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    let message = match catch_unwind(AssertUnwindSafe(|| executor.block_on(test))) {
        Ok(result) => format!("{:?}", result.expect_err("the test passed")),
        Err(panic) => *panic.downcast::<String>().unwrap(),
    };
    let without_numbers = |line: &str| match line
        .split_once(['|', '='])
        .filter(|(gutter, _)| gutter.trim().chars().all(char::is_numeric))
    {
        _ if line.contains("runtime.rs:") => "--> runtime.rs".to_owned(),
        Some((gutter, _)) => line[gutter.len()..].to_owned(),
        None => line.to_owned(),
    };
    message
        .trim()
        .lines()
        .filter(|line| !line.contains("= trace: "))
        .map(without_numbers)
        .collect::<Vec<_>>()
        .join("\n")
}

#[test]
fn a_wait_for_an_ask_that_never_comes_ends_with_the_run() {
    let model = model! { call("rush", { "to": "bob" }); text("Sent."); };
    insta::assert_snapshot!(failure(model, async |runtime| {
        start(runtime, "mailer").await?.wait_for_pending("rush").await?;
        Ok(())
    }));
}

#[test]
fn a_wait_for_the_end_of_a_blocked_run_ends_at_once() {
    insta::assert_snapshot!(failure(model! { call("send", { "to": "bob" }); }, async |runtime| {
        start(runtime, "mailer").await?.wait_until_idle().await?;
        Ok(())
    }));
}

#[test]
fn an_unused_reply_fails_the_test() {
    let model = model! {
        text("Hello.");
        text("Anything else?");
    };
    insta::assert_snapshot!(failure(model, async |runtime| {
        start(runtime, "mailer").await?.wait_until_idle().await?;
        Ok(())
    }));
}

#[rstest]
#[case::an_exhausted_script(model! {}, "careless", "has no reply for this request", "user: \"Write a title\"")]
#[case::a_side_call(model! {}, "careless", "has no reply for this request", "`App::side_call`")]
#[case::a_misspelt_tool(model! { call("sned", {}); }, "mailer", "does not offer", "did you mean `send`?")]
#[case::an_agent_that_misses_the_mock(model! { text("Hi"); }, "deaf", "never used", "`env.model_url()`")]
#[case::a_panic_in_a_task(model! { call("misbehave", { "how": "panic" }); text("Fine."); }, "mailer", "a background task broke", "TroubleKind::Panic")]
#[case::a_panic_in_a_reply(model! { compute(|_| panic!("no reply today")); }, "careless", "no reply today", "TroubleKind::Panic")]
fn a_test_that_asserts_nothing_still_fails(
    #[case] model: Model,
    #[case] agent: &str,
    #[case] title: &str,
    #[case] note: &str,
) {
    let message = failure(model, async |runtime| {
        Ok(start(runtime, agent).await?.wait_until_idle().await.map(drop)?)
    });
    assert!(message.lines().next().unwrap().contains(title) && message.contains(note), "{message}");
}

#[test]
fn a_run_that_nobody_waits_for_fails_the_test() {
    let message = failure(model! {}, async |runtime| start(runtime, "mailer").await.map(drop));
    assert!(message.starts_with("error: the test ended while r1 was at work"), "{message}");
}

#[harness_test::test]
#[should_panic(expected = "never used")]
async fn a_runtime_that_is_never_dropped_is_judged() {
    std::mem::forget(create_test_runtime(app, model! { text("Hello."); }).await);
}

#[tokio::test]
#[ignore = "the next test runs it"]
async fn leaves_its_runtime_in_a_task() {
    let runtime = create_test_runtime(app, model! { text("Hello."); }).await;
    tokio::spawn(async move { (std::future::pending::<()>().await, runtime) });
}

#[test]
fn a_runtime_that_goes_down_with_tokios_is_judged() -> Result<()> {
    let mut test = std::process::Command::new(std::env::current_exe()?);
    let output = test.args(["leaves_its_runtime_in_a_task", "--ignored"]).output()?;
    assert_eq!(output.status.code(), Some(101));
    assert!(String::from_utf8(output.stderr)?.contains("never used"));
    Ok(())
}

#[harness_test::test]
async fn a_restart_finishes_the_queue_and_forgets_an_awaited_ask() -> Result<()> {
    let model = model! { call("send", { "to": "bob" }); text("Next."); };
    let runtime = create_test_runtime(app, model).await?;
    let thread = runtime.client("default")?.new_thread("mailer")?;
    let pending = thread.send("Go").await?.wait_for_pending("send").await?;
    let queued = thread.queue("Then").await?;
    runtime.restart_keeping_data().await?;
    queued.turn().assert_outcome(Outcome::Completed);
    let refusal = pending.again().approve().await.err().map(|error| error.code());
    assert_eq!(refusal, Some(Code::Unsupported));
    Ok(())
}

#[tokio::test]
async fn a_trouble_that_the_test_asserts_on_does_not_fail_it() -> Result<()> {
    let runtime = create_test_runtime(app, Model::new()).await?;
    let turn = start(&runtime, "mailer").await?.wait_until_idle().await?;
    turn.troubles().assert_exactly(&[TroubleKind::RunFailed, TroubleKind::Script]);
    start(&runtime, "careless")
        .await?
        .wait_until_idle()
        .await?
        .troubles()
        .assert_one(TroubleKind::Script);
    assert_eq!(runtime.troubles().len(), 3);
    Ok(())
}

#[tokio::test]
async fn a_side_call_is_answered_outside_the_script() -> Result<()> {
    let app = |env| app(env).side_call(Reply::new().text("A title").when("Write a title"));
    let runtime = create_test_runtime(app, model! { text("Hello."); }).await?;
    start(&runtime, "careless").await?.wait_until_idle().await?.troubles().assert_none();
    assert_eq!(start(&runtime, "mailer").await?.wait_until_idle().await?.answer.unwrap(), "Hello.");
    assert_eq!(runtime.requests().len(), 1);
    Ok(())
}

type Assertion = fn(&harness_test::Turn);

#[rstest]
#[case(|turn: &harness_test::Turn| turn.troubles().assert_none(), "tool_error: misbehave failed: the stamp is missing")]
#[case(|turn: &harness_test::Turn| _ = turn.troubles().assert_one(TroubleKind::Panic), "expected one `panic` trouble")]
#[case(|turn: &harness_test::Turn| _ = turn.troubles().assert_tool_error("misbehave", "ink"), "to fail with \"ink\"")]
#[case(|turn: &harness_test::Turn| turn.troubles().assert_exactly(&[]), "found 1 trouble")]
#[case(|turn: &harness_test::Turn| _ = turn.tool("send"), "expected one call to `send`")]
#[case(|turn: &harness_test::Turn| _ = turn.assert_tools(&["rush"]), "it called `rush`, `misbehave`")]
#[case(|turn: &harness_test::Turn| _ = turn.assert_outcome(Outcome::Failed), "it is `completed`")]
#[case(|turn: &harness_test::Turn| _ = turn.assert_changes(&[]), "/outbox/0: (absent) -> \"bob\"")]
#[case(|turn: &harness_test::Turn| _ = turn.tool("rush").assert_input(json!({ "to": "eve" })), "+  \"to\": \"bob\"")]
#[case(|turn: &harness_test::Turn| _ = turn.tool("misbehave").assert_output(json!("fine")), "it is `output-error`")]
fn each_assertion_can_fail(#[case] assertion: Assertion, #[case] expected: &str) {
    let model = model! { call("rush", { "to": "bob" }).call("misbehave", { "how": "error" }); text("Partly."); };
    let message = failure(model, async |runtime| {
        let turn = start(runtime, "mailer").await?.wait_until_idle().await?;
        turn.assert_tools(&["rush", "misbehave"])
            .assert_changes(&["/outbox/0"])
            .assert_outcome(Outcome::Completed);
        turn.tool("rush").assert_input(json!({ "to": "bob" })).assert_output(json!("sent"));
        turn.troubles().assert_tool_error("misbehave", "stamp");
        assertion(&turn);
        Ok(())
    });
    assert!(message.contains(expected), "{message}");
}

/// On tokio's paused clock, a deadline of tokio's own would pass while the reply is delayed.
#[tokio::test(start_paused = true)]
async fn deadlines_are_real_time() -> Result<()> {
    let model = model! { text("At last.").delay(Duration::from_hours(1)); };
    let runtime = create_test_runtime(app, model).await?;
    start(&runtime, "mailer").await?.wait_until_idle().await?.assert_outcome(Outcome::Completed);
    Ok(())
}

#[rstest]
#[case(model! { text("Hello.").hold(); }, "its reply is held")]
#[case(model! { call("misbehave", { "how": "hang" }); }, "it has not returned")]
#[harness_test::test]
async fn a_wait_ends_at_its_deadline(#[case] model: Model, #[case] expected: &str) -> Result<()> {
    let runtime = create_test_runtime(app, model).await?;
    start(&runtime, "mailer").await?.wait_until_started().await?;
    let impatient = runtime.client("default")?.with_timeout(Duration::from_millis(20));
    let refusal = impatient.thread("mailer", "t1")?.run("r1")?.wait_until_idle().await.unwrap_err();
    assert_eq!(refusal.code(), Code::TurnTimeout);
    assert!(format!("{refusal:#}").contains(expected), "{refusal:#}");
    Ok(())
}

#[harness_test::test]
async fn an_answer_that_does_not_fit_leaves_the_action_pending() -> Result<()> {
    let runtime = create_test_runtime(app, model! { call("send", { "to": "bob" }); }).await?;
    let run = start(&runtime, "mailer").await?;
    let pending = run.wait_for_pending(("send", "approval")).await?;
    assert_eq!(pending.payload, json!({ "to": "bob" }));
    let refusal =
        pending.submit(json!({ "approved": "yes" })).await.err().map(|error| error.code());
    assert_eq!(refusal, Some(Code::InvalidArguments));

    runtime.model().push(
        Reply::new()
            .compute(|request| Reply::new().text(format!("{} messages", request.messages.len()))),
    );
    pending.approve().await?;
    assert_eq!(run.wait_until_idle().await?.answer.unwrap(), "3 messages");
    assert_eq!(pending.approve().await.err().map(|error| error.code()), Some(Code::NothingPending));
    Ok(())
}

#[harness_test::test]
async fn a_call_goes_through_the_gate_and_uses_up_no_id() -> Result<()> {
    let runtime = create_test_runtime(app, model! { text("Hello."); }).await?;
    let (client, yes) = (runtime.client("ada")?, json!({ "approved": true }));
    let call = |tool| client.call("mailer", tool, json!({ "to": "bob" }));

    call("send").await?.assert_outcome(Outcome::Blocked).assert_changes(&[]);
    call("send").resume(yes.clone()).await?.assert_changes(&["/outbox/0"]);
    assert!(call("rush").resume(yes).await.unwrap_err().message().starts_with("no ask took"));
    assert_eq!(call("sent").await.unwrap_err().code(), Code::UnknownTool);

    let turn = start(&runtime, "mailer").await?.wait_until_idle().await?;
    assert_eq!((&*turn.thread_id, &*turn.run_id), ("t1", "r1"));
    Ok(())
}

#[test]
fn a_kept_value_outlives_a_restart_and_is_torn_down_at_the_end() {
    static MADE: AtomicUsize = AtomicUsize::new(0);
    static IS_TORN_DOWN: AtomicBool = AtomicBool::new(false);
    async fn app(env: Env) -> Result<App> {
        let make = async { Ok(MADE.fetch_add(1, Ordering::SeqCst)) };
        let kept = env
            .keep_async("db", make, async |_| IS_TORN_DOWN.store(true, Ordering::SeqCst))
            .await?;
        Ok(App::new().state(move || json!([kept, env.is_restart()])))
    }
    let executor = tokio::runtime::Builder::new_current_thread().build().unwrap();
    executor.block_on(async {
        let runtime = create_test_runtime(app, Model::new()).await.unwrap();
        runtime.restart_keeping_data().await.unwrap();
        assert_eq!(runtime.state().await.unwrap(), json!([0, true]));
        assert!(!IS_TORN_DOWN.load(Ordering::SeqCst));
    });
    assert!(IS_TORN_DOWN.load(Ordering::SeqCst));
}

#[harness_test::test(isolated)]
async fn an_isolated_test_has_a_folder_and_variables_of_its_own() -> Result<()> {
    let app =
        |env: Env| App::new().state(move || json!([env.dir(), format!("{}/v1", env.model_url())]));
    let runtime = create_test_runtime(app, Model::new()).await?;
    assert_eq!(
        runtime.state().await?,
        json!([std::env::current_dir()?, std::env::var("OPENAI_BASE_URL")?])
    );
    assert_eq!(std::fs::read_dir(".")?.count(), 0);
    Ok(())
}

#[harness_test::test(isolated)]
#[should_panic(expected = "never used")]
async fn an_isolated_test_can_fail() {
    drop(create_test_runtime(app, model! { text("Hello."); }).await);
}

#[harness_test::test(isolated)]
#[should_panic]
async fn an_isolated_test_that_exits_has_not_passed() {
    std::process::exit(0);
}
