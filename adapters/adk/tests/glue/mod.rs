//! The release assistant, wired in both of adk's confirmation styles.

use adk_fixture::{Desk, Releases, Step};
use harness_test::prelude::*;
use harness_test_adk::{Chat, ask_for, decision, model, report, request_context};

pub(crate) fn app(env: Env) -> App {
    let releases = Releases::new(model(&env));
    let (inline, log) = (releases.clone(), releases.clone());
    App::new()
        .agent("inline", Chat::new(move |cx| inline.runner(request_context(cx))))
        .agent("resumed", Resumed(Desk::new(releases.clone())))
        .agent("asks-again", Resumed(Desk::new(releases).without_replay()))
        .persona("globex", "hank", json!({ "workspaceId": "globex" }))
        .state(move || json!({ "log": log.log() }))
}

struct Resumed(Desk);

impl Agent for Resumed {
    async fn run(&self, cx: RunContext) -> Result<Ending> {
        let step = self.0.send(request_context(&cx), &cx.unique_thread_id(), cx.text()).await?;
        Ok(ending(&cx, step))
    }

    async fn resume(&self, cx: RunContext, ask: Ask, answer: Answer) -> Result<Ending> {
        let call_id = ask.call().id.as_deref().unwrap_or_default();
        Ok(match self.0.decide(&cx.unique_thread_id(), call_id, decision(answer)?).await? {
            Some(step) => ending(&cx, step),
            None => Ending::Refused("that call does not wait".into()),
        })
    }
}

fn ending(cx: &RunContext, step: Step) -> Ending {
    step.events.iter().for_each(|event| report(&cx.reporter(), event));
    step.waiting.map_or(Ending::Done, |call| Ending::Blocked(vec![ask_for(&call).without_fail()]))
}
