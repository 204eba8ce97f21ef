//! One prompt turn: its tool calls, its permission requests and its cancellation.

use std::collections::HashMap;
use std::time::Duration;

use mock::messages::{brief, elements, inline};
use mock::serving::background::within;
use serde_json::{Value, json};

use super::super::asks::OpenAsks;
use super::super::rpc::{ChildMessage, OpenRequest, Rpc};
use super::super::{LARGEST_MESSAGE, Program, pick, sender};
use crate::app::{Answer, Ask, CallRef, Ending, RunContext};
use crate::error::{Error, Result};

/// How long after the response an agent may take to say how its last calls ended.
const LATE_UPDATES: Duration = Duration::from_secs(2);

struct PromptTurn<'a> {
    program: &'a Program,
    cx: &'a RunContext,
    exchange: OpenRequest,
    waiting: OpenAsks,
    /// The calls that have not ended, by the agent's id for each, as its updates have left them.
    calls: HashMap<String, Value>,
    /// What the agent has told the person since its last call.
    said: String,
    is_cancelled: bool,
}

pub(super) async fn run(
    rpc: &Rpc,
    program: &Program,
    cx: &RunContext,
    session: Value,
    prompt: Vec<Value>,
) -> Result<Ending> {
    if cx.is_stopped() {
        return Ok(Ending::Cancelled);
    }
    let params = json!({ "sessionId": session, "prompt": prompt, "_meta": sender(cx) });
    let exchange = rpc.begin("session/prompt", params);
    let (waiting, calls, said) = Default::default();
    let mut turn = PromptTurn { program, cx, exchange, waiting, calls, said, is_cancelled: false };
    let response = loop {
        tokio::select! {
            biased;
            () = cx.stopped(), if !turn.is_cancelled => {
                rpc.notify("session/cancel", json!({ "sessionId": session }));
                turn.cancel();
            }
            (id, answer) = turn.waiting.answered() => turn.exchange.answer(id, outcome(answer)),
            heard = turn.exchange.next() => if let Some(response) = turn.hear(heard?) {
                break response;
            },
        }
        if turn.said.len() > LARGEST_MESSAGE {
            return Err(rpc
                .broke(&format!("said over {} MiB at once", LARGEST_MESSAGE >> 20))
                .into());
        }
    };
    turn.withdraw_asks();
    let response = response.map_err(|error| rpc.refused("session/prompt", &error))?;
    match response["stopReason"].as_str() {
        Some("cancelled") => Ok(Ending::Cancelled),
        Some(reason @ ("max_tokens" | "max_turn_requests" | "refusal")) => {
            Err(format!("the agent ended the turn early: {reason}").into())
        }
        _ => {
            within(LATE_UPDATES, turn.hear_calls_end()).await.transpose()?;
            Ok(Ending::Answered(turn.said))
        }
    }
}

impl PromptTurn<'_> {
    /// Returns the response, if that is what was heard.
    fn hear(&mut self, heard: ChildMessage) -> Option<Result<Value, Value>> {
        match heard {
            ChildMessage::Response(response) => return Some(response),
            ChildMessage::Request { id, method, params } => match method.as_str() {
                "session/request_permission" => self.ask(id, &params),
                _ => self.exchange.dismiss(id, &method),
            },
            ChildMessage::Notification { method, params } => match method.as_str() {
                "session/update" => self.update(&params["update"]),
                "$/cancel_request" if self.waiting.withdraw(&params["requestId"]) => {
                    self.exchange.answer(params["requestId"].clone(), cancelled());
                }
                _ => {
                    self.cx.reporter().log(format!("the agent sent `{method}`: {}", brief(&params)))
                }
            },
        }
        None
    }

    async fn hear_calls_end(&mut self) -> Result<(), Error> {
        while !self.calls.is_empty() && !self.is_cancelled {
            let heard = self.exchange.next().await?;
            self.hear(heard);
            self.withdraw_asks();
        }
        Ok(())
    }

    fn cancel(&mut self) {
        self.is_cancelled = true;
        self.withdraw_asks();
    }

    fn withdraw_asks(&mut self) {
        for id in self.waiting.withdraw_all() {
            self.exchange.answer(id, cancelled());
        }
    }

    fn update(&mut self, update: &Value) {
        match update["sessionUpdate"].as_str() {
            Some("agent_message_chunk") => self.said.extend(update["content"]["text"].as_str()),
            Some("tool_call") => self.said.clear(),
            _ => {}
        }
        let Some(id) = update["toolCallId"].as_str() else { return };
        let call = merged(self.calls.remove(id), update);
        match call["status"].as_str() {
            Some("completed") => self.cx.reporter().succeeded(call_ref(&call), shown(&call)),
            // Whether an agent gets to say so before it answers a cancel is left to chance.
            Some("failed") if self.is_cancelled => {}
            Some("failed") => {
                let error = shown(&call);
                let error = error.as_str().map_or_else(|| inline(&error), str::to_owned);
                self.cx.reporter().failed(call_ref(&call), error);
            }
            // An update to a call that has ended, or was never announced, does not open one.
            _ if call["sessionUpdate"] != "tool_call" => {}
            _ => drop(self.calls.insert(id.to_owned(), call)),
        }
    }

    fn ask(&mut self, id: Value, params: &Value) {
        if self.is_cancelled {
            return self.exchange.answer(id, cancelled());
        }
        let announced = params["toolCall"]["toolCallId"].as_str().and_then(|id| self.calls.get(id));
        let call = merged(announced.cloned(), &params["toolCall"]);
        // Which updates came before the request may vary, so the payload is the request's alone.
        let mut payload =
            pick(&params["toolCall"], &["title", "kind", "rawInput", "content", "locations"]);
        payload["options"] = params["options"].clone();

        let options = |kind: Option<&str>| -> Vec<&str> {
            let fits = |option: &&Value| kind.is_none_or(|kind| option["kind"] == kind);
            let options = elements(&params["options"]).iter().filter(fits);
            options.filter_map(|option| option["optionId"].as_str()).collect()
        };
        let mut ask = Ask::choice(call_ref(&call), options(None)).payload(payload);
        // Of several that allow, any may be the no: some agents mark every option so.
        if let [yes] = options(Some("allow_once"))[..] {
            ask = ask.yes(yes);
        }
        let noes = [options(Some("reject_once")), options(Some("reject_always"))].concat();
        let ask = self.program.with_answers(noes.into_iter().fold(ask, Ask::no));
        self.waiting.add(id, self.cx.approver(), ask);
    }
}

/// An update holds only the fields that changed. What it says of itself is no change.
fn merged(call: Option<Value>, update: &Value) -> Value {
    let Some(mut call) = call else { return update.clone() };
    for (name, value) in update.as_object().into_iter().flatten() {
        if !value.is_null() && name != "sessionUpdate" {
            call[name] = value.clone();
        }
    }
    call
}

/// Most agents use the model's id for a call. For the rest, its input tells it apart.
fn call_ref(call: &Value) -> CallRef {
    let id = call["toolCallId"].as_str().map(str::to_owned);
    CallRef { id, tool: None, input: call.get("rawInput").cloned() }
}

/// What the person is shown of a call's result.
fn shown(call: &Value) -> Value {
    let texts =
        elements(&call["content"]).iter().filter_map(|item| item["content"]["text"].as_str());
    match (texts.collect::<Vec<_>>().join("\n"), &call["rawOutput"]) {
        (text, raw) if text.is_empty() && !raw.is_null() => raw.clone(),
        (text, _) => text.into(),
    }
}

fn cancelled() -> Result<Value, String> {
    Ok(json!({ "outcome": { "outcome": "cancelled" } }))
}

fn outcome(answer: Answer) -> Result<Value, String> {
    match answer {
        Answer::Submitted { value, .. } => {
            Ok(json!({ "outcome": { "outcome": "selected", "optionId": value } }))
        }
        Answer::Cancelled { .. } => cancelled(),
        Answer::Failed { message } => Err(message),
    }
}
