//! A rejected approval on a fresh rig agent. `in-process harness|by-hand|same-bytes COUNT` runs it
//! COUNT times to warm up and as many again, and prints the seconds for one.

mod canned;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Instant;

use bytes::Bytes;
use harness_test::prelude::*;
use harness_test::{Api, Approver};
use harness_test_rig::{Chat, call_of};
use rig::agent::{AgentHook, DispatchAction, DispatchEvent, HookContext};
use rig::http_client::Request;
use rig::message::ToolName;
use rig::providers::openai::{GPT_5_2, OpenAIConfig};
use rig::tool::{DynamicTool, ToolOutput};

const ANSWER: &str = "It was not voided.";
const NO: &str = "The user said no.";

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let args: Vec<_> = std::env::args().skip(1).collect();
    let [way, count] = &args[..] else { return Err("expected a way and a count".into()) };
    let count: u32 = count.parse()?;
    let replies = match way.as_str() {
        "same-bytes" => our_replies().await?,
        _ => canned::SHORTEST.map(Bytes::from),
    };
    let seconds_for_one = async || {
        let start = Instant::now();
        for _ in 0..count {
            let voided = Arc::new(AtomicBool::new(false));
            let answer = match way.as_str() {
                "harness" => with_harness(voided.clone()).await?,
                _ => by_hand(voided.clone(), replies.clone()).await?,
            };
            assert_eq!((answer.as_str(), voided.load(Relaxed)), (ANSWER, false));
        }
        Result::<f64>::Ok((start.elapsed() / count).as_secs_f64())
    };
    seconds_for_one().await?;
    println!("{}", seconds_for_one().await?);
    Ok(())
}

fn agent(model: rig::DynModel<rig::operation::Completion>, voided: Arc<AtomicBool>) -> rig::Agent {
    let schema = json!({ "type": "object", "properties": { "invoiceId": { "type": "string" } } });
    let name = ToolName::new("voidInvoice").expect("the name is not empty");
    let tool = DynamicTool::new(name, "Voids an invoice.", schema, move |_| {
        voided.store(true, Relaxed);
        Box::pin(std::future::ready(Ok(ToolOutput::json(json!(true)))))
    });
    rig::AgentBuilder::new(model).default_max_turns(4).dynamic_tool(tool).build()
}

fn script() -> Model {
    model! {
        call("voidInvoice", { "invoiceId": "inv-1" });
        text(ANSWER);
    }
}

/// The script's replies as the mock writes them, with every field that the provider's spec requires.
async fn our_replies() -> Result<[Bytes; 2]> {
    const BODY: &str = r#"{"input": "Hi", "tools": [{"type": "function", "name": "voidInvoice"}]}"#;
    let (sender, handles) = std::sync::mpsc::channel();
    let app = move |env: Env| sender.send(env.model()).map(|()| App::new()).expect("we listen");
    let (_runtime, mock) = (create_test_runtime(app, script()).await?, handles.recv()?);
    let next = async || {
        let mut response = mock.send(Request::post("/v1/responses").body(BODY.into())?).await;
        Result::<Bytes>::Ok(response.body_mut().chunk().await.ok_or("the reply is empty")??)
    };
    Ok([next().await?, next().await?])
}

async fn with_harness(voided: Arc<AtomicBool>) -> Result<String> {
    let app = move |env: Env| {
        let chat = Chat::new(agent(harness_test_rig::model(&env, Api::Responses), voided.clone()));
        let chat = chat.each_run(|runner, cx| runner.add_hook(Confirm(cx.approver())));
        App::new().agent("billing", chat)
    };
    let runtime = create_test_runtime(app, script()).await?;
    let run = runtime.client("default")?.new_thread("billing")?.send("Void inv-1").await?;
    run.wait_for_pending("voidInvoice").await?.reject().await?;
    let turn = run.wait_until_idle().await?;
    turn.troubles().assert_none();
    Ok(turn.answer.unwrap_or_default())
}

struct Confirm(Approver);

impl AgentHook for Confirm {
    async fn on_dispatch(&self, _: &HookContext, event: DispatchEvent<'_>) -> DispatchAction {
        let Some(call) = call_of(&event) else { return DispatchAction::proceed() };
        match self.0.ask(Ask::approval(call)).await.is_approved() {
            true => DispatchAction::proceed(),
            false => DispatchAction::skip(NO),
        }
    }
}

/// The least that runs rig's real codec: no request is read, and the hook says no at once.
async fn by_hand(voided: Arc<AtomicBool>, replies: [Bytes; 2]) -> Result<String> {
    let client = OpenAIConfig::new("mock").connect(canned::Replies::new(replies));
    let agent = agent(client.responses(GPT_5_2).erase(), voided);
    Ok(agent.prompt("Void inv-1").add_hook(Refuse).run().await?.output())
}

struct Refuse;

impl AgentHook for Refuse {
    async fn on_dispatch(&self, _: &HookContext, event: DispatchEvent<'_>) -> DispatchAction {
        call_of(&event).map_or_else(DispatchAction::proceed, |_| DispatchAction::skip(NO))
    }
}
