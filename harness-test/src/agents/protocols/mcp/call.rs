//! One tool call, with either way of asking on the way.

use std::sync::Arc;

use serde_json::{Map, Value, json};

use super::super::asks::{Waiting, ask_for};
use super::super::rpc::{Heard, error_text};
use super::super::{pick, sender};
use super::{Connection, Mcp};
use crate::agent::{Answer, Ask};
use crate::agents::ToolContext;
use crate::base::error::Result;
use crate::base::json::{elements, inline, parse_or_text, sorted};

const ELICIT: &str = "elicitation/create";
/// The answer that stands for the action `decline`. A form's content is an object, never this.
const DECLINE: &str = "decline";
/// How often in a row a server may send us round again without asking for anything.
const MOST_IDLE_ROUNDS: usize = 100;

pub(super) async fn call(server: Arc<Mcp>, name: String, cx: ToolContext) -> Result<Value> {
    if !cx.input().is_object() {
        return Err("the input must be an object".into());
    }
    let first = json!({ "name": name, "arguments": cx.input(), "_meta": sender(&cx) });
    let (mut params, mut idle_rounds) = (first.clone(), 0);
    while idle_rounds < MOST_IDLE_ROUNDS {
        // Each round stands alone, so it may go to a new process if the last has died.
        let connection = server.connection().await?;
        let result = request(&server, &connection, &cx, params).await?;
        if result["resultType"] != "input_required" {
            return output(&result);
        }
        params = first.clone();
        if let Some(state) = result.get("requestState").filter(|state| !state.is_null()) {
            params["requestState"] = state.clone();
        }
        idle_rounds += 1;
        if let Some(wanted) = result["inputRequests"].as_object().filter(|asks| !asks.is_empty()) {
            params["inputResponses"] = gather(&server, &cx, wanted).await?;
            idle_rounds = 0;
        }
    }
    Err(format!("the server required input {MOST_IDLE_ROUNDS} times, and asked for none").into())
}

/// Sends `tools/call`, and answers the `elicitation/create` requests that come before its result.
async fn request(
    server: &Mcp,
    connection: &Connection,
    cx: &ToolContext,
    params: Value,
) -> Result<Value> {
    let mut floor =
        if connection.is_stateless { None } else { Some(connection.floor.lock().await) };
    let mut exchange = connection.rpc.begin("tools/call", connection.signed(params));
    let mut waiting = Waiting::default();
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
                Heard::Response(response) => return Ok(response.map_err(|error| error_text(&error))?),
                Heard::Request { id, method, .. } if method != ELICIT => exchange.dismiss(id, &method),
                Heard::Request { id, .. } if is_dismissed => exchange.answer(id, cancelled()),
                Heard::Request { id, params, .. } => {
                    floor.take();
                    waiting.add(id, cx.approver(), elicitation(server, cx, &params));
                }
                Heard::Notification { method, params } if method == "notifications/cancelled" => {
                    waiting.withdraw(&params["requestId"]);
                }
                Heard::Notification { .. } => {}
            },
        }
    }
}

/// The `inputResponses` for an `input_required` result.
async fn gather(server: &Mcp, cx: &ToolContext, wanted: &Map<String, Value>) -> Result<Value> {
    let mut responses = Map::new();
    for (key, request) in sorted(wanted) {
        if request["method"] != ELICIT {
            let method = inline(&request["method"]);
            return Err(
                format!("the server requires {method}, which the host did not offer").into()
            );
        }
        let answer = cx.ask(elicitation(server, cx, &request["params"]).without_fail()).await;
        responses.insert(key.clone(), action(answer)?);
    }
    Ok(responses.into())
}

fn elicitation(server: &Mcp, cx: &ToolContext, params: &Value) -> Ask {
    let schema = params.get("requestedSchema").cloned().unwrap_or(json!({ "type": "object" }));
    let payload = pick(params, &["message", "url"]);
    let mut ask = ask_for(cx.call(), schema).payload(payload).no(DECLINE);
    // To a form that needs nothing filled in, the yes is to accept it.
    if ask.question.yes().is_none() && ask.accept(&json!({})).is_ok() {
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
        (Value::Null, Some(text)) => parse_or_text(&text),
        (Value::Null, None) => result["content"].clone(),
        (structured, _) => structured.clone(),
    })
}
