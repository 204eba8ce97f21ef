//! What someone does on another's thread reaches the app as them, and the result is the app's.

use std::sync::{Arc, Mutex};

use harness_test::prelude::*;
use harness_test::{Code, Run, Thread, ThreadContext};
use rstest::rstest;

/// An app that returns its ask. It logs who did what on which thread, and may check the tenant.
#[derive(Clone, Default)]
struct Desk {
    checks_tenant: bool,
    heard: Arc<Mutex<Vec<String>>>,
}

impl Desk {
    fn hear(&self, what: &str, cx: &ThreadContext) -> Result<(), String> {
        let (user, thread) = (&cx.identity().user, cx.unique_thread_id());
        if self.checks_tenant && cx.identity().scope["tenant"] != "acme" {
            return Err(format!("{user} may not {what}"));
        }
        self.heard.lock().unwrap().push(format!("{what} {user} {thread}"));
        Ok(())
    }
}

impl Agent for Desk {
    async fn run(&self, cx: RunContext) -> Result<Ending> {
        Ok(match self.hear("send", &cx) {
            Err(why) => Ending::Refused(why),
            Ok(()) if cx.text() == "Refund" => Ending::Blocked(vec![Ask::approval("refund")]),
            Ok(()) => Ending::Done,
        })
    }

    async fn resume(&self, cx: RunContext, _: Ask, _: Answer) -> Result<Ending> {
        Ok(self.hear("answer", &cx).map_or_else(Ending::Refused, |()| Ending::Done))
    }

    async fn stop(&self, cx: RunContext) -> Result<()> {
        Ok(self.hear("stop", &cx)?)
    }

    async fn rewind(&self, cx: ThreadContext, _: String) -> Result<()> {
        Ok(self.hear("rewind", &cx)?)
    }
}

fn with_personas(app: App) -> App {
    app.persona("acme", "ann", json!({ "tenant": "acme" }))
        .persona("manager", "max", json!({ "tenant": "acme" }))
        .persona("globex", "hank", json!({ "tenant": "globex" }))
        .persona("initech", "bill", json!({ "tenant": "initech" }))
}

async fn acme_says(
    text: &str,
    app: impl Fn() -> App + Send + Sync + 'static,
) -> Result<(TestRuntime, Run)> {
    let runtime = create_test_runtime(move |_| with_personas(app()), Model::new()).await?;
    let run = runtime.client("acme")?.new_thread("desk")?.send(text).await?;
    run.wait_until_settled().await?;
    Ok((runtime, run))
}

async fn act(verb: &str, thread: &Thread) -> Result<(), harness_test::Error> {
    let run = match verb {
        "answer" => thread.pending()[0].approve().await?,
        "send" => thread.send("Hello").await?,
        "rewind" => thread.regenerate(Some("last"), None).await?,
        _ => return thread.run("last")?.stop(None).await.map(drop),
    };
    run.wait_until_idle().await.map(drop)
}

#[rstest]
#[harness_test::test]
async fn the_app_decides_what_a_stranger_may_do(
    #[values("answer", "stop", "send", "rewind")] verb: &str,
    #[values(false, true)] checks_tenant: bool,
) -> Result<()> {
    let desk = Desk { checks_tenant, ..Desk::default() };
    let (heard, waits) = (desk.heard.clone(), matches!(verb, "answer" | "stop"));
    let app = move || App::new().agent("desk", desk.clone());
    let (runtime, _) = acme_says(if waits { "Refund" } else { "Hello" }, app).await?;

    let acted = act(verb, &runtime.client("globex")?.thread("desk", "t1")?).await;

    if checks_tenant {
        assert!(acted.unwrap_err().message().ends_with(&format!("hank may not {verb}")));
        act(verb, &runtime.client("acme")?.thread("desk", "t1")?).await?;
    } else {
        acted?;
    }
    let user = if checks_tenant { "ann" } else { "hank" };
    assert_eq!(heard.lock().unwrap()[1], format!("{verb} {user} thread-1"));
    assert!(runtime.client("globex")?.threads("desk")?.is_empty());
    Ok(())
}

#[harness_test::test]
async fn the_app_is_told_which_colleague_answered() -> Result<()> {
    let desk = Desk::default();
    let heard = desk.heard.clone();
    let (runtime, _) = acme_says("Refund", move || App::new().agent("desk", desk.clone())).await?;
    act("answer", &runtime.client("manager")?.thread("desk", "t1")?).await?;
    assert_eq!(heard.lock().unwrap()[1], "answer max thread-1");
    Ok(())
}

#[harness_test::test]
async fn an_id_that_several_other_scopes_have_is_ambiguous() -> Result<()> {
    let (runtime, _) = acme_says("Hello", || App::new().agent("desk", Desk::default())).await?;
    runtime.client("initech")?.new_thread_with_id("desk", "t1")?;
    let refusal = runtime.client("globex")?.thread("desk", "t1").err().unwrap();
    assert_eq!(refusal.details()["reason"], "ambiguous_thread");
    assert!(runtime.client("initech")?.thread("desk", "t1")?.transcript().entries.is_empty());
    Ok(())
}

#[rstest]
#[case::with_no_check(false, Code::Unsupported)]
#[case::with_the_apps_check(true, Code::AppRefused)]
#[harness_test::test]
async fn an_ask_that_is_awaited_in_place_hears_who_answers(
    #[case] has_check: bool,
    #[case] code: Code,
) -> Result<()> {
    let desk = move |cx: RunContext| async move {
        let mut ask = Ask::approval("refund");
        if has_check {
            ask = ask.authorize(|who| (who.user == "max").ok_or("only a manager".to_owned()));
        }
        let Answer::Submitted { by: Some(by), .. } = cx.ask(ask).await else { panic!("no answer") };
        Ok(Ending::Answered(by.user.clone()))
    };
    let (runtime, run) = acme_says("Refund", move || App::new().agent("desk", desk)).await?;

    let refused = act("answer", &runtime.client("globex")?.thread("desk", "t1")?).await;
    assert_eq!(refused.unwrap_err().code(), code);
    act("answer", &runtime.client("manager")?.thread("desk", "t1")?).await?;
    assert_eq!(run.turn().answer.as_deref(), Some("max"));
    Ok(())
}

/// Says no to a stop, but only after it has acted.
struct Careless(Arc<Mutex<bool>>);

impl Agent for Careless {
    async fn run(&self, _: RunContext) -> Result<Ending> {
        Ok(Ending::Blocked(vec![Ask::approval("refund")]))
    }

    async fn stop(&self, _: RunContext) -> Result<()> {
        *self.0.lock().unwrap() = true;
        Err("not yours".into())
    }
}

#[harness_test::test]
async fn a_stop_that_fails_shows_what_it_changed() -> Result<()> {
    let app = || {
        let refunded = Arc::<Mutex<bool>>::default();
        let app = App::new().agent("desk", Careless(refunded.clone()));
        app.state(move || json!({ "refunded": *refunded.lock().unwrap() }))
    };
    let (runtime, run) = acme_says("Refund", app).await?;
    let refusal = act("stop", &runtime.client("globex")?.thread("desk", "t1")?).await.unwrap_err();
    assert_eq!(refusal.details()["stateChanges"][0]["path"], "/refunded");
    run.wait_until_settled().await?;
    Ok(())
}
