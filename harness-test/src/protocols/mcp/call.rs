//! One tool call, with either way of asking on the way.

use std::collections::BTreeMap;
use std::sync::Arc;

use mock::messages::{brief, elements, inline};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::super::asks::{OpenAsks, ask_for};
use super::super::rpc::{ChildMessage, error_text};
use super::super::{pick, sender};
use super::{Mcp, McpConnection};
use crate::app::{Answer, Ask};
use crate::error::Result;
use crate::json::{parse_or_text, to_value};
use crate::tool_loop::ToolContext;
use crate::tool_loop::resume::{Resumed, Suspension};

const ELICIT: &str = "elicitation/create";
/// The answer that stands for the action `decline`. A form's content is an object, never this.
const DECLINE: &str = "decline";
/// How often in a row a server may send us round again without asking for anything.
const MOST_IDLE_ROUNDS: usize = 100;

/// An `input_required` result, and the answers to it so far.
#[derive(Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Round {
    request_state: Value,
    input_requests: BTreeMap<String, Value>,
    answers: Map<String, Value>,
}

impl Round {
    fn resumed(Resumed { state, answer }: Resumed) -> Result<Self> {
        let mut round = Self::deserialize(state)?;
        let is_stopped = answer.is_none();
        let response = answer.map_or_else(cancelled, action)?;
        let keys = round.unanswered().map(|(key, _)| key.clone());
        for key in keys.take(if is_stopped { usize::MAX } else { 1 }).collect::<Vec<_>>() {
            round.answers.insert(key, response.clone());
        }
        Ok(round)
    }

    fn unanswered(&self) -> impl Iterator<Item = (&String, &Value)> {
        self.input_requests.iter().filter(|(key, _)| !self.answers.contains_key(*key))
    }
}

/// Calls the tool until it has a result, or has something to ask.
pub(super) async fn call(server: Arc<Mcp>, name: String, cx: ToolContext) -> Result<Value> {
    if !cx.input().is_object() {
        return Err("the input must be an object".into());
    }
    let mut round = cx.resumed.clone().map(Round::resumed).transpose()?.unwrap_or_default();
    for _ in 0..MOST_IDLE_ROUNDS {
        if let Some((_, request)) = round.unanswered().next() {
            if request["method"] != ELICIT {
                let method = inline(&request["method"]);
                return Err(
                    format!("the server requires {method}, which the host did not offer").into()
                );
            }
            let ask = elicitation(&server, &cx, &request["params"]).without_fail();
            return Err(Suspension { ask, state: to_value(&round) }.into());
        }
        let mut params = json!({ "name": name, "arguments": cx.input(), "_meta": sender(&cx) });
        if !round.request_state.is_null() {
            params["requestState"] = round.request_state;
        }
        if !round.answers.is_empty() {
            params["inputResponses"] = round.answers.into();
        }
        // Each round stands alone, so it may go to a new process if the last has died.
        let connection = server.connection().await?;
        let result = request(&server, &connection, &cx, params).await?;
        if result["resultType"] != "input_required" {
            return output(&result);
        }
        round = Round::deserialize(pick(&result, &["requestState", "inputRequests"]))
            .map_err(|error| format!("the server's `inputRequests` cannot be read: {error}"))?;
    }
    Err(format!("the server required input {MOST_IDLE_ROUNDS} times, and asked for none").into())
}

/// Sends `tools/call`, and answers the `elicitation/create` requests that come before its result.
async fn request(
    server: &Mcp,
    connection: &McpConnection,
    cx: &ToolContext,
    params: Value,
) -> Result<Value> {
    let mut floor =
        if connection.is_stateless { None } else { Some(connection.floor.lock().await) };
    let mut exchange = connection.rpc.begin("tools/call", connection.signed(params));
    let mut waiting = OpenAsks::default();
    let mut is_dismissed = false;
    loop {
        tokio::select! {
            biased;
            () = cx.stopped(), if !is_dismissed => {
                if waiting.is_empty() {
                    let cancel = json!({ "requestId": exchange.id, "reason": "the run was stopped" });
                    connection.rpc.notify("notifications/cancelled", cancel);
                    return Err("the run was stopped".into());
                }
                // A cancelled request gets no response, and only that shows what the server did.
                is_dismissed = true;
                for id in waiting.withdraw_all() {
                    exchange.answer(id, cancelled());
                }
            }
            (id, answer) = waiting.answered() => exchange.answer(id, action(answer)),
            heard = exchange.next() => match heard? {
                ChildMessage::Response(response) => return Ok(response.map_err(|error| error_text(&error))?),
                ChildMessage::Request { id, method, .. } if method != ELICIT => exchange.dismiss(id, &method),
                ChildMessage::Request { id, .. } if is_dismissed => exchange.answer(id, cancelled()),
                ChildMessage::Request { id, params, .. } => {
                    floor.take();
                    waiting.add(id, cx.approver(), elicitation(server, cx, &params));
                }
                ChildMessage::Notification { method, params } if method == "notifications/cancelled" => {
                    waiting.withdraw(&params["requestId"]);
                }
                ChildMessage::Notification { method, params } => {
                    cx.reporter().log(format!("the server sent `{method}`: {}", brief(&params)));
                }
            },
        }
    }
}

fn elicitation(server: &Mcp, cx: &ToolContext, params: &Value) -> Ask {
    let schema = params.get("requestedSchema").cloned().unwrap_or(json!({ "type": "object" }));
    let payload = pick(params, &["message", "url"]);
    let mut ask = ask_for(cx.call(), schema).payload(payload).no(DECLINE);
    // To a form that needs nothing filled in, the yes is to accept it.
    if ask.content.yes().is_none() && ask.accept(&json!({})).is_ok() {
        ask = ask.yes(json!({}));
    }
    server.program.with_answers(ask)
}

fn cancelled() -> Result<Value, String> {
    Ok(json!({ "action": "cancel" }))
}

fn action(answer: Answer) -> Result<Value, String> {
    match answer {
        Answer::Submitted { value, .. } if value == DECLINE => Ok(json!({ "action": DECLINE })),
        Answer::Submitted { value, .. } => Ok(json!({ "action": "accept", "content": value })),
        Answer::Cancelled { .. } => cancelled(),
        Answer::Failed { message } => Err(message),
    }
}

/// The structured result; or else its text; or else its content blocks as they are.
fn output(result: &Value) -> Result<Value> {
    let texts = elements(&result["content"]).iter().map(|block| block["text"].as_str());
    let text = texts.collect::<Option<Vec<_>>>().map(|texts| texts.join("\n"));
    if result["isError"] == true {
        let said = text.filter(|text| !text.is_empty());
        return Err(said.unwrap_or_else(|| inline(result)).into());
    }
    Ok(match (&result["structuredContent"], text) {
        // A quotation keeps its quotes: a text block is not a JSON string.
        (Value::Null, Some(text)) if text.starts_with('"') => text.into(),
        (Value::Null, Some(text)) => parse_or_text(&text),
        (Value::Null, None) => result["content"].clone(),
        (structured, _) => structured.clone(),
    })
}
