//! The provider, driven through `handle` with a responder that the test sets.

mod accumulate;
mod history;
mod replies;
mod rules;

use std::sync::Mutex;

use serde_json::{Value, json};

use super::*;
use crate::model::{Fault, Part, Reply};
use crate::serving::lock;

const APIS: [Api; 4] = [Api::Responses, Api::Chat, Api::Anthropic, Api::Gemini];

#[derive(Default)]
struct Recorder {
    reply: Mutex<Completion>,
    requests: Mutex<Vec<Request>>,
    rejections: Mutex<Vec<Rejection>>,
    unknown_routes: Mutex<Vec<String>>,
}

impl Responder for Recorder {
    fn respond(&self, request: Request) -> BoxFuture<'_, Completion> {
        lock(&self.requests).push(request);
        Box::pin(async { lock(&self.reply).clone() })
    }

    fn rejected(&self, _: Request, rejection: Rejection) {
        lock(&self.rejections).push(rejection);
    }

    fn unknown_route(&self, method: &http::Method, path: &str) {
        lock(&self.unknown_routes).push(format!("{method} {path}"));
    }
}

struct Bench {
    provider: Provider,
    seen: Arc<Recorder>,
}

/// A response, read to its end.
struct Received {
    response: Response<Bytes>,
    pieces: Vec<Bytes>,
    dropped: bool,
}

impl Bench {
    fn new() -> Self {
        let seen = Arc::new(Recorder::default());
        Self { provider: Provider::new(seen.clone()), seen }
    }

    /// Answers every request this way, with calls numbered by their place.
    fn saying(reply: Reply) -> Self {
        let mut completion = reply.content;
        for (index, part) in completion.parts.iter_mut().enumerate() {
            if let Part::Call { id, .. } = part {
                *id = format!("call_{index}");
            }
        }
        Self::serving(completion)
    }

    fn serving(completion: Completion) -> Self {
        let bench = Self::new();
        *lock(&bench.seen.reply) = completion;
        bench
    }

    async fn send(&self, request: http::Request<Bytes>) -> Received {
        let (head, mut body) = self.provider.handle(request).await.into_parts();
        let (mut pieces, mut dropped) = (Vec::new(), false);
        while let Some(piece) = body.chunk().await {
            dropped = piece.map(|piece| pieces.push(piece)).is_err();
        }
        Received { response: Response::from_parts(head, pieces.concat().into()), pieces, dropped }
    }

    async fn post(&self, api: Api, body: &Value) -> Received {
        self.send(post(api, body)).await
    }

    fn last_request(&self) -> Request {
        lock(&self.seen.requests).last().expect("a request was answered").clone()
    }

    fn broken_rules(&self) -> Vec<&'static str> {
        lock(&self.seen.rejections).iter().map(|rejection| rejection.rule).collect()
    }
}

impl Received {
    fn text(&self) -> &str {
        str::from_utf8(self.response.body()).unwrap()
    }

    fn json(&self) -> Value {
        serde_json::from_str(self.text()).unwrap()
    }
}

/// For Gemini, `model` and `stream` in the body choose the path.
fn post(api: Api, body: &Value) -> http::Request<Bytes> {
    let path = match api {
        Api::Responses => "/v1/responses".to_owned(),
        Api::Chat => "/v1/chat/completions".to_owned(),
        Api::Anthropic => "/v1/messages?beta=true".to_owned(),
        Api::Gemini => {
            let model = body["model"].as_str().unwrap_or("gemini-2.5-pro");
            let verb = if body["stream"] == true {
                "streamGenerateContent?alt=sse"
            } else {
                "generateContent"
            };
            format!("/v1beta/models/{model}:{verb}")
        }
    };
    http::Request::post(path).body(body.to_string().into()).unwrap()
}

/// One message in a wire's own words.
fn user(api: Api, text: &str) -> Value {
    match api {
        Api::Gemini => json!({"role": "user", "parts": [{"text": text}]}),
        _ => json!({"role": "user", "content": text}),
    }
}

fn call(api: Api, id: &str) -> Value {
    match api {
        Api::Responses => {
            json!({"type": "function_call", "call_id": id, "name": "pay", "arguments": "{}"})
        }
        Api::Chat => {
            json!({"role": "assistant", "tool_calls": [{"id": id, "function": {"name": "pay", "arguments": "{}"}}]})
        }
        Api::Anthropic => {
            json!({"role": "assistant", "content": [{"type": "tool_use", "id": id, "name": "pay", "input": {}}]})
        }
        Api::Gemini => {
            json!({"role": "model", "parts": [{"functionCall": {"id": id, "name": "pay", "args": {}}}]})
        }
    }
}

fn result(api: Api, id: &str) -> Value {
    match api {
        Api::Responses => json!({"type": "function_call_output", "call_id": id, "output": "paid"}),
        Api::Chat => json!({"role": "tool", "tool_call_id": id, "content": "paid"}),
        Api::Anthropic => {
            json!({"role": "user", "content": [{"type": "tool_result", "tool_use_id": id, "content": "paid"}]})
        }
        Api::Gemini => {
            json!({"role": "user", "parts": [{"functionResponse": {"id": id, "name": "pay", "response": {"result": "paid"}}}]})
        }
    }
}

fn conversation(api: Api, messages: impl Into<Value>) -> Value {
    let key = match api {
        Api::Responses => "input",
        Api::Chat | Api::Anthropic => "messages",
        Api::Gemini => "contents",
    };
    json!({key: messages.into()})
}

fn greeting(api: Api, stream: bool) -> Value {
    let options = json!({"stream": stream, "stream_options": {"include_usage": true}});
    with(conversation(api, [user(api, "Hi")]), options)
}

fn with(mut body: Value, more: Value) -> Value {
    body.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    body
}

/// The messages by which a client sends back the reply in `response`.
fn replayed(api: Api, response: &Value) -> Vec<Value> {
    match api {
        Api::Responses => response["output"].as_array().unwrap().clone(),
        Api::Chat => vec![response["choices"][0]["message"].clone()],
        Api::Anthropic => vec![json!({"role": "assistant", "content": response["content"]})],
        Api::Gemini => vec![response["candidates"][0]["content"].clone()],
    }
}
