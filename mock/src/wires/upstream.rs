//! For a proxy to a real provider: the request to send it, and the reading of its answer.
//!
//! The proxy asks for the whole reply at once. The app still gets a stream if it asked for one,
//! written by our own codec with the provider's ids and signatures in it.

use bytes::Bytes;
use http::header::{CONTENT_LENGTH, RETRY_AFTER};

use super::anthropic::REDACTED;
use super::incoming::{call, joined};
use super::json::LazyJson;
use super::route::{self, Operation};
use crate::messages::shorten;
use crate::model::{Api, Completion, Fault, Part, PartIds, ProviderIds, Usage};

/// The same request, asking for no stream. Every other field is as the app wrote it.
pub fn unstreamed(raw: &http::Request<Bytes>) -> http::Request<Bytes> {
    let mut request = raw.clone();
    if let (Api::Gemini, Operation::Generate(_)) = route::of(raw) {
        let path = raw.uri().path().replace(":streamGenerateContent", ":generateContent");
        let pairs = raw.uri().query().into_iter().flat_map(|query| query.split('&'));
        let query = pairs.filter(|pair| *pair != "alt=sse").collect::<Vec<_>>().join("&");
        let target = if query.is_empty() { path } else { format!("{path}?{query}") };
        *request.uri_mut() = target.parse().expect("it is made of the pieces of a valid URI");
    } else if let Some(mut fields) = str::from_utf8(raw.body()).ok().and_then(LazyJson::raw_fields)
    {
        fields.retain(|key, _| key != "stream" && key != "stream_options");
        *request.body_mut() = serde_json::to_vec(&fields).expect("the keys are strings").into();
        request.headers_mut().remove(CONTENT_LENGTH);
    }
    request
}

/// What a provider's response to an [`unstreamed`] request says. An error becomes a fault that
/// shows the app the same status and body. The calls keep the provider's ids, which it needs back.
pub fn completion(api: Api, response: &http::Response<Bytes>) -> Completion {
    let text = String::from_utf8_lossy(response.body());
    let failed = |status, message, body| {
        let wait = response.headers().get(RETRY_AFTER);
        let retry_after = wait.and_then(|wait| wait.to_str().ok()?.parse().ok());
        let fault = Some(Fault::Status { status, message, body, retry_after });
        Completion { fault, ..Completion::default() }
    };
    if !response.status().is_success() {
        return failed(response.status().as_u16(), None, Some(text.into_owned()));
    }
    let body = LazyJson::parse(&text).unwrap_or(LazyJson::Null);
    let mut read = Reading::default();
    let (content, usage, [input, output], truncated) = match api {
        Api::Responses => {
            body["output"].items().iter().for_each(|item| read.responses(item));
            let truncated = body["status"].text() == "incomplete";
            (&body["output"], "usage", ["input_tokens", "output_tokens"], truncated)
        }
        Api::Chat => {
            let choice = body["choices"].items().first().unwrap_or(&LazyJson::Null);
            read.chat(&choice["message"]);
            let truncated = choice["finish_reason"].text() == "length";
            (choice, "usage", ["prompt_tokens", "completion_tokens"], truncated)
        }
        Api::Anthropic => {
            body["content"].items().iter().for_each(|block| read.anthropic(block));
            let truncated = body["stop_reason"].text() == "max_tokens";
            (&body["content"], "usage", ["input_tokens", "output_tokens"], truncated)
        }
        Api::Gemini => {
            let candidate = body["candidates"].items().first().unwrap_or(&LazyJson::Null);
            candidate["content"]["parts"].items().iter().for_each(|part| read.gemini(part));
            let truncated = candidate["finishReason"].text() == "MAX_TOKENS";
            (candidate, "usageMetadata", ["promptTokenCount", "candidatesTokenCount"], truncated)
        }
    };
    if content.is_null() || !body["error"].is_null() {
        let message = format!(
            "harness-test: the provider's response holds no reply: {}",
            shorten(&text, 400)
        );
        return failed(502, Some(message), None);
    }
    let usage = Some(&body[usage]).filter(|usage| !usage.is_null());
    let id = body["id"].or(&body["responseId"]).text().to_owned();
    Completion {
        parts: read.parts,
        usage: usage
            .map(|usage| Usage { input: usage[input].count(), output: usage[output].count() }),
        fault: truncated.then_some(Fault::Truncated),
        chunking: None,
        provider_ids: Some(Box::new(ProviderIds { id, parts: read.part_ids })),
    }
}

#[derive(Default)]
struct Reading {
    parts: Vec<Part>,
    part_ids: Vec<PartIds>,
}

impl Reading {
    fn push(&mut self, part: Part, id: &str, signature: &LazyJson<'_>) {
        self.parts.push(part);
        self.part_ids.push(PartIds { id: id.to_owned(), signature: signature.text().to_owned() });
    }

    fn responses(&mut self, item: &LazyJson<'_>) {
        let part = match item["type"].text() {
            "message" => {
                let blocks = item["content"].items().iter();
                Part::Text {
                    text: blocks.map(|one| one["text"].or(&one["refusal"]).text()).collect(),
                }
            }
            "reasoning" => Part::Reasoning { text: joined(&item["summary"]) },
            "function_call" => call(&item["call_id"], &item["name"], item["arguments"].text()),
            _ => return,
        };
        self.push(part, item["id"].text(), &item["encrypted_content"]);
    }

    fn chat(&mut self, message: &LazyJson<'_>) {
        let texts = [
            Part::Reasoning { text: message["reasoning_content"].text().to_owned() },
            Part::Text { text: joined(message["content"].or(&message["refusal"])) },
        ];
        let calls = message["tool_calls"].items().iter().map(|one| {
            call(&one["id"], &one["function"]["name"], one["function"]["arguments"].text())
        });
        for part in texts.into_iter().filter(|part| !part.words().is_empty()).chain(calls) {
            self.push(part, "", &LazyJson::Null);
        }
    }

    fn anthropic(&mut self, block: &LazyJson<'_>) {
        let part = match block["type"].text() {
            "text" => Part::Text { text: block["text"].text().to_owned() },
            "thinking" | REDACTED => Part::Reasoning { text: block["thinking"].text().to_owned() },
            "tool_use" => call(&block["id"], &block["name"], block["input"].raw().unwrap_or("{}")),
            _ => return,
        };
        self.push(part, block["type"].text(), block["signature"].or(&block["data"]));
    }

    fn gemini(&mut self, given: &LazyJson<'_>) {
        let part = match (&given["functionCall"], given["text"].as_text()) {
            (LazyJson::Null, None) => return,
            (LazyJson::Null, Some(text)) if given["thought"].is_true() => {
                Part::Reasoning { text: text.into() }
            }
            (LazyJson::Null, Some(text)) => Part::Text { text: text.into() },
            (one, _) => call(&one["id"], &one["name"], one["args"].raw().unwrap_or("{}")),
        };
        self.push(part, "", &given["thoughtSignature"]);
    }
}
