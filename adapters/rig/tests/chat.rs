//! A bare rig agent with an approval hook, on each of rig's clients.

use harness_test::prelude::*;
use harness_test::{Api, Approver, Outcome, ToolState, TroubleKind};
use harness_test_rig::{Chat, call_of};
use rig::agent::{AgentHook, DispatchAction, DispatchEvent, HookContext};
use rig::message::ToolName;
use rig::tool::{DynamicTool, ToolExecutionError, ToolOutput};
use rstest::rstest;

fn app(env: Env) -> App {
    let agent = assistant(harness_test_rig::model(&env, Api::Responses));
    let chat = Chat::new(agent).each_run(|runner, cx| runner.add_hook(Confirm(cx.approver())));
    App::new().agent("assistant", chat)
}

struct Confirm(Approver);

impl AgentHook for Confirm {
    async fn on_dispatch(&self, _: &HookContext, event: DispatchEvent<'_>) -> DispatchAction {
        let Some(call) = call_of(&event) else { return DispatchAction::proceed() };
        match self.0.ask(Ask::approval(call)).await.is_approved() {
            true => DispatchAction::proceed(),
            false => DispatchAction::skip("The user said no."),
        }
    }
}

fn assistant(model: rig::DynModel<rig::operation::Completion>) -> rig::Agent {
    let schema = json!({ "type": "object", "properties": { "n": { "type": "integer" } } });
    let name = ToolName::new("halve").expect("the name is not empty");
    let halve = DynamicTool::new(name, "Halves an even number.", schema, |input| {
        Box::pin(std::future::ready(match input["n"].as_i64() {
            Some(n) if n % 2 == 0 => Ok(ToolOutput::json(json!({ "half": n / 2 }))),
            _ => Err(ToolExecutionError::from_error(std::io::Error::other("it is odd"))),
        }))
    });
    rig::AgentBuilder::new(model).default_max_turns(4).dynamic_tool(halve).build()
}

#[tokio::test]
async fn a_hook_asks_the_test() -> Result<()> {
    let runtime = create_test_runtime(app, Model::new()).await?;
    let client = runtime.client("default")?;
    let halve = |approved| {
        client.call("assistant", "halve", json!({ "n": 8 })).resume(json!({ "approved": approved }))
    };

    halve(true).await?.tool("halve").assert_output(json!({ "half": 4 }));
    halve(false).await?.tool("halve").assert_state(ToolState::Denied);
    Ok(())
}

#[tokio::test]
async fn calls_that_run_side_by_side_are_all_shown_at_the_ask() -> Result<()> {
    let app = |env: Env| {
        let chat = Chat::new(assistant(harness_test_rig::model(&env, Api::Responses)))
            .each_run(|runner, cx| runner.tool_concurrency(4).add_hook(Confirm(cx.approver())));
        App::new().agent("assistant", chat.asks_at_once())
    };
    let model = model! { call("halve", { "n": 2 }).call("halve", { "n": 4 }); };
    let runtime = create_test_runtime(app, model).await?;
    let run = runtime.client("default")?.new_thread("assistant")?.send("Halve both").await?;
    assert_eq!(run.wait_until_settled().await?.pending.len(), 2);
    Ok(())
}

#[rstest]
#[tokio::test]
async fn every_client_keeps_history_and_sees_errors(
    #[values(Api::Responses, Api::Chat, Api::Anthropic, Api::Gemini)] api: Api,
    #[values(false, true)] streams: bool,
) -> Result<()> {
    let app = move |env: Env| {
        let chat = Chat::new(assistant(harness_test_rig::model(&env, api)));
        App::new().agent("assistant", if streams { chat.streamed() } else { chat })
    };
    let model = Model::new()
        .reply(Reply::new().reasoning("Try it.").call("halve", json!({ "n": 7 })))
        .reply(Reply::new().text("It has no half."))
        .reply(Reply::new().error(400).body("no more today"));
    let runtime = create_test_runtime(app, model).await?;
    let thread = runtime.client("default")?.new_thread("assistant")?;

    let first = thread.send("Halve 7").await?.wait_until_idle().await?;
    assert_eq!(first.answer.as_deref(), Some("It has no half."));
    first.troubles().assert_tool_error("halve", "it is odd");

    let second = thread.send("Why?").await?.wait_until_idle().await?;
    second.assert_outcome(Outcome::Failed);
    second.troubles().assert_exactly(&[TroubleKind::ModelError, TroubleKind::RunFailed]);
    assert!(second.troubles()[1].to_string().contains("no more today"));

    let last = runtime.requests().pop().ok_or("no request was made")?;
    assert_eq!((last.api, last.stream, last.messages.len()), (api, streams, 5));
    Ok(())
}
