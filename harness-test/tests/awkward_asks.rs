//! Asks that do not come from a plain `async` call on the run's own task.

use std::rc::Rc;

use harness_test::prelude::*;
use harness_test::{Approver, Builder, on_own_thread};
use rstest::rstest;

fn verdict(answer: &Answer) -> Result<Ending> {
    Ok(Ending::Answered(format!("approved: {}", answer.is_approved())))
}

fn prompt(approver: &Approver) -> Result<Ending> {
    verdict(&approver.ask_blocking(Ask::approval("deploy")))
}

fn app(env: Env) -> App {
    let approver = env.approver();
    App::new()
        .agent("synchronous", async |cx: RunContext| prompt(&cx.approver()))
        // The app's own approver knows of no run.
        .agent("other-thread", move |_: RunContext| {
            let approver = approver.clone();
            async { tokio::task::spawn_blocking(move || prompt(&approver)).await? }
        })
        .agent("not-send", |cx: RunContext| {
            on_own_thread(async move || {
                let held_across_the_ask = Rc::new(cx);
                verdict(&held_across_the_ask.ask(Ask::approval("deploy")).await)
            })
        })
}

#[rstest]
#[case("synchronous", TestRuntime::builder().own_runtime())]
#[case("other-thread", TestRuntime::builder())]
#[case("not-send", TestRuntime::builder())]
#[tokio::test]
async fn the_answer_reaches_the_app(#[case] agent: &str, #[case] builder: Builder) -> Result<()> {
    let runtime = builder.build(app).await?;
    let run = runtime.client("default")?.new_thread(agent)?.send("Deploy").await?;
    run.wait_for_pending("deploy").await?.approve().await?;
    assert_eq!(run.wait_until_idle().await?.answer.as_deref(), Some("approved: true"));
    Ok(())
}

#[harness_test::test]
async fn to_block_the_tests_only_thread_fails_and_does_not_hang() -> Result<()> {
    let runtime = create_test_runtime(app, Model::new()).await?;
    let run = runtime.client("default")?.new_thread("synchronous")?.send("Deploy").await?;
    let turn = run.wait_until_idle().await?;
    assert!(turn.troubles().assert_one(TroubleKind::Panic).message.contains("on_own_thread"));
    Ok(())
}
