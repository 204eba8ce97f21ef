//! The loop's provider client. It speaks OpenAI Responses, so the mock checks it like any other.

use mock::messages::{elements, inline};
use serde::{Deserialize, Serialize};
use serde_json::value::{RawValue, to_raw_value};
use serde_json::{Value, json};

use super::Tool;
use crate::app::{ModelHandle, UserMessage};
use crate::error::Result;

/// A piece of a request. It is encoded once, so to send it again is only to copy it.
pub(super) type Item = Box<RawValue>;

/// A reply that arrived whole.
#[derive(Default)]
pub(super) struct WholeReply {
    pub(super) text: String,
    pub(super) calls: Vec<ModelCall>,
}

#[derive(Deserialize)]
pub(super) struct ModelCall {
    pub(super) call_id: String,
    pub(super) name: String,
    pub(super) arguments: String,
}

#[derive(Serialize)]
struct RequestBody<'a> {
    model: &'a str,
    store: bool,
    #[serde(skip_serializing_if = "str::is_empty")]
    instructions: &'a str,
    tools: &'a [Item],
    input: &'a [Item],
}

fn item(value: &Value) -> Item {
    to_raw_value(value).expect("a Value is JSON")
}

pub(super) fn tool_item(tool: &Tool) -> Item {
    item(&json!({
        "type": "function",
        "name": tool.spec.name,
        "description": tool.spec.description,
        "parameters": tool.spec.input_schema,
        "strict": false,
    }))
}

pub(super) fn message_item(message: &UserMessage) -> Item {
    let files = message.attachments.iter().map(|file| {
        if file.media_type.starts_with("image/") {
            json!({ "type": "input_image", "file_id": file.id, "detail": "auto" })
        } else {
            json!({ "type": "input_file", "file_id": file.id })
        }
    });
    let text = json!({ "type": "input_text", "text": message.text });
    let content: Vec<_> = [text].into_iter().chain(files).collect();
    item(&json!({ "type": "message", "role": "user", "content": content }))
}

pub(super) fn reply_items(WholeReply { text, calls }: &WholeReply) -> impl Iterator<Item = Item> {
    let text = (!text.is_empty())
        .then(|| json!({ "type": "message", "role": "assistant", "content": text }));
    let calls = calls.iter().map(|ModelCall { call_id, name, arguments }| {
        json!({ "type": "function_call", "call_id": call_id, "name": name, "arguments": arguments })
    });
    text.into_iter().chain(calls).map(|value| item(&value))
}

pub(super) fn result_item(call_id: &str, result: &Result<Value, String>) -> Item {
    let output = match result {
        Ok(Value::String(text)) => text.clone(),
        Ok(value) => inline(value),
        Err(error) => inline(&json!({ "error": error })),
    };
    item(&json!({ "type": "function_call_output", "call_id": call_id, "output": output }))
}

pub(super) fn encode(instructions: &str, tools: &[Item], input: &[Item]) -> Vec<u8> {
    let request = RequestBody { model: "tool-loop", store: false, instructions, tools, input };
    serde_json::to_vec(&request).expect("a request is JSON")
}

/// Sends a request, once. A reply that is cut short in any way is an error.
pub(super) async fn send(model: &ModelHandle, body: Vec<u8>) -> Result<WholeReply> {
    let request = http::Request::post("/v1/responses").header("content-type", "application/json");
    let (head, mut body) = model.send(request.body(body.into())?).await.into_parts();
    let mut bytes = Vec::new();
    while let Some(chunk) = body.chunk().await {
        bytes.extend(chunk.map_err(|_| "the connection to the model dropped")?);
    }
    let response: Value = serde_json::from_slice(&bytes).unwrap_or_default();
    if let Some(reason) = response["incomplete_details"]["reason"].as_str() {
        return Err(format!("the model's reply was cut short by {reason}").into());
    }
    if !head.status.is_success() || response["status"] != "completed" {
        let whole_body = String::from_utf8_lossy(&bytes);
        let message = response["error"]["message"].as_str().unwrap_or(&whole_body);
        return Err(format!("the model answered {}: {message}", head.status.as_u16()).into());
    }
    let mut said = WholeReply::default();
    for output in elements(&response["output"]) {
        if output["type"] == "function_call" {
            said.calls.push(ModelCall::deserialize(output)?);
        } else if output["type"] == "message" {
            said.text.extend(
                elements(&output["content"]).iter().filter_map(|part| part["text"].as_str()),
            );
        }
    }
    Ok(said)
}
