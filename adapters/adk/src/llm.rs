//! adk's `Llm` over the mock's Chat Completions wire. adk's own clients need a socket and TLS.

use std::collections::BTreeMap;
use std::sync::Arc;

use adk_rust::{
    AdkError, Content, ErrorCategory, ErrorComponent, FinishReason, Llm, LlmRequest, LlmResponse,
    LlmResponseStream, Part, Result, UsageMetadata, async_trait,
};
use base64::prelude::{BASE64_STANDARD, Engine};
use harness_test::{Env, ModelHandle};
use serde_json::{Value, json};

/// The mock, as a model for an `LlmAgent`. Each reply comes whole, even to a run that streams.
pub fn model(env: &Env) -> Arc<dyn Llm> {
    Arc::new(Mock(env.model()))
}

struct Mock(ModelHandle);

#[async_trait]
impl Llm for Mock {
    fn name(&self) -> &str {
        "mock"
    }

    async fn generate_content(&self, request: LlmRequest, _: bool) -> Result<LlmResponseStream> {
        let request = http::Request::post("/v1/chat/completions")
            .header(http::header::CONTENT_TYPE, "application/json")
            .body(encode(&request).to_string().into());
        let (head, mut body) = self.0.send(request.map_err(failure)?).await.into_parts();
        let mut bytes = Vec::new();
        while let Some(piece) = body.chunk().await {
            bytes.extend(piece.map_err(failure)?);
        }
        if !head.status.is_success() {
            return Err(refusal(head.status.as_u16(), &String::from_utf8_lossy(&bytes)));
        }
        let response = decode(&serde_json::from_slice(&bytes).map_err(failure)?);
        Ok(Box::pin(futures::stream::iter([response])))
    }
}

fn encode(request: &LlmRequest) -> Value {
    let messages: Value = request.contents.iter().flat_map(messages).collect();
    let mut body = json!({ "model": request.model, "messages": messages });
    let by_name: BTreeMap<_, _> = request.tools.iter().collect();
    if !by_name.is_empty() {
        let tool = |function| json!({ "type": "function", "function": function });
        body["tools"] = by_name.into_values().map(tool).collect();
    }
    if let Some(schema) = request.config.as_ref().and_then(|it| it.response_schema.as_ref()) {
        let format = json!({ "name": "output", "schema": schema });
        body["response_format"] = json!({ "type": "json_schema", "json_schema": format });
    }
    body
}

/// A message for each tool result, then one for all else that `content` holds.
fn messages(content: &Content) -> Vec<Value> {
    let (mut messages, mut pieces, mut calls) = (Vec::new(), Vec::new(), Vec::new());
    for part in &content.parts {
        match part {
            Part::Text { text } => pieces.push(json!({ "type": "text", "text": text })),
            Part::InlineData { mime_type, data, .. } => {
                let url = format!("data:{mime_type};base64,{}", BASE64_STANDARD.encode(data));
                pieces.push(file(mime_type, "file_data", &url));
            }
            Part::FileData { mime_type, file_uri, .. } => {
                pieces.push(file(mime_type, "file_id", file_uri));
            }
            Part::FunctionCall { name, args, id, .. } => {
                let function = json!({ "name": name, "arguments": args.to_string() });
                calls.push(json!({ "id": id, "type": "function", "function": function }));
            }
            Part::FunctionResponse { function_response, id, .. } => {
                let output = function_response.response.to_string();
                messages.push(json!({ "role": "tool", "tool_call_id": id, "content": output }));
            }
            // The wire has no place for reasoning, or for a provider's hosted tools.
            _ => {}
        }
    }
    if !(pieces.is_empty() && calls.is_empty()) {
        let role = match content.role.as_str() {
            "model" | "assistant" => "assistant",
            "system" => "system",
            _ => "user",
        };
        let mut message = json!({ "role": role });
        for (field, list) in [("content", pieces), ("tool_calls", calls)] {
            if !list.is_empty() {
                message[field] = list.into();
            }
        }
        messages.push(message);
    }
    messages
}

fn file(media_type: &str, field: &str, url: &str) -> Value {
    if media_type.starts_with("image/") {
        json!({ "type": "image_url", "image_url": { "url": url } })
    } else {
        json!({ "type": "file", "file": { field: url } })
    }
}

fn decode(body: &Value) -> Result<LlmResponse> {
    let choice = &body["choices"][0];
    let text = |value: &Value| value.as_str().filter(|text| !text.is_empty()).map(str::to_owned);
    let mut parts = Vec::new();
    let reasoning = text(&choice["message"]["reasoning_content"]);
    parts.extend(reasoning.map(|thinking| Part::Thinking { thinking, signature: None }));
    parts.extend(text(&choice["message"]["content"]).map(|text| Part::Text { text }));
    for call in choice["message"]["tool_calls"].as_array().into_iter().flatten() {
        let arguments = text(&call["function"]["arguments"]).unwrap_or_default();
        parts.push(Part::FunctionCall {
            name: text(&call["function"]["name"]).unwrap_or_default(),
            args: arguments.parse().map_err(|_| failure("a tool call's arguments are not JSON"))?,
            id: text(&call["id"]),
            thought_signature: None,
        });
    }

    let count = |field| serde_json::from_value(body["usage"][field].clone()).unwrap_or_default();
    let truncated = choice["finish_reason"] == "length";
    Ok(LlmResponse {
        finish_reason: Some(if truncated { FinishReason::MaxTokens } else { FinishReason::Stop }),
        usage_metadata: Some(UsageMetadata {
            prompt_token_count: count("prompt_tokens"),
            candidates_token_count: count("completion_tokens"),
            total_token_count: count("total_tokens"),
            ..UsageMetadata::default()
        }),
        ..LlmResponse::new(Content { role: "model".into(), parts })
    })
}

fn failure(error: impl ToString) -> AdkError {
    AdkError::model(error.to_string())
}

/// The category is what an app's retry logic reads.
fn refusal(status: u16, body: &str) -> AdkError {
    let category = match status {
        401 => ErrorCategory::Unauthorized,
        403 => ErrorCategory::Forbidden,
        404 => ErrorCategory::NotFound,
        408 => ErrorCategory::Timeout,
        429 => ErrorCategory::RateLimited,
        500.. => ErrorCategory::Unavailable,
        _ => ErrorCategory::InvalidInput,
    };
    AdkError::new(ErrorComponent::Model, category, "model.mock", format!("{status}: {body}"))
        .with_upstream_status(status)
}
