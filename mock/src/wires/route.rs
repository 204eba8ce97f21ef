//! Which provider and which operation a request is for. Gateways add prefixes, so only the end of
//! a path counts.

use http::Method;
use serde::Serialize;

use super::outgoing::CREATED;
use crate::model::Api;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Operation<'a> {
    Generate(InPath<'a>),
    CountTokens,
    ListModels,
    GetModel(&'a str),
    /// Our own, and no provider's.
    Release,
    Unknown,
}

/// What Gemini says in the path, and the others in the body.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) struct InPath<'a> {
    pub(super) model: &'a str,
    pub(super) stream: bool,
}

pub(super) fn of<B>(request: &http::Request<B>) -> (Api, Operation<'_>) {
    let generate = Operation::Generate(InPath::default());
    let path = request.uri().path().trim_end_matches('/');
    let (parent, last) = path.rsplit_once('/').unwrap_or_default();
    let under = |name: &str| parent.rsplit('/').next() == Some(name);
    if request.method() == Method::POST {
        let (model, verb) = last.rsplit_once(':').unwrap_or(("", last));
        let gemini = |stream| (Api::Gemini, Operation::Generate(InPath { model, stream }));
        match verb {
            "responses" => return (Api::Responses, generate),
            "completions" if under("chat") => return (Api::Chat, generate),
            "messages" if under("v1") || parent.is_empty() => return (Api::Anthropic, generate),
            "generateContent" => return gemini(false),
            "streamGenerateContent" => return gemini(true),
            "input_tokens" if under("responses") => {
                return (Api::Responses, Operation::CountTokens);
            }
            "count_tokens" if under("messages") => return (Api::Anthropic, Operation::CountTokens),
            "countTokens" => return (Api::Gemini, Operation::CountTokens),
            "release" if parent == "/harness" => return (Api::default(), Operation::Release),
            _ => {}
        }
    }
    let api = if request.headers().contains_key("anthropic-version") {
        Api::Anthropic
    } else if request.headers().contains_key("x-goog-api-key") || path.contains("/v1beta") {
        Api::Gemini
    } else {
        Api::Responses
    };
    let operation = match *request.method() {
        Method::GET if last == "models" => Operation::ListModels,
        Method::GET if under("models") => Operation::GetModel(last),
        _ => Operation::Unknown,
    };
    (api, operation)
}

#[derive(Serialize)]
#[serde(untagged)]
enum ModelInfo<'a> {
    OpenAi {
        id: &'a str,
        object: &'a str,
        created: u64,
        owned_by: &'a str,
    },
    Anthropic {
        r#type: &'a str,
        id: &'a str,
        display_name: &'a str,
        lifecycle: &'a str,
        created_at: &'a str,
    },
    #[serde(rename_all = "camelCase")]
    Gemini {
        name: String,
        version: &'a str,
        display_name: &'a str,
        input_token_limit: u64,
        output_token_limit: u64,
        supported_generation_methods: [&'a str; 2],
    },
}

#[derive(Serialize)]
#[serde(untagged)]
enum ModelList<M> {
    OpenAi { object: &'static str, data: [M; 1] },
    Anthropic { data: [M; 1], has_more: bool, first_id: &'static str, last_id: &'static str },
    Gemini { models: [M; 1] },
}

#[derive(Serialize)]
#[serde(untagged)]
enum TokenCount {
    OpenAi {
        object: &'static str,
        input_tokens: u64,
    },
    Anthropic {
        input_tokens: u64,
    },
    #[serde(rename_all = "camelCase")]
    Gemini {
        total_tokens: u64,
    },
}

pub(super) fn model(api: Api, id: &str) -> impl Serialize {
    match api {
        Api::Responses | Api::Chat => {
            ModelInfo::OpenAi { id, object: "model", created: CREATED, owned_by: "harness-test" }
        }
        Api::Anthropic => ModelInfo::Anthropic {
            r#type: "model",
            id,
            display_name: id,
            lifecycle: "active",
            created_at: "2026-01-01T00:00:00Z",
        },
        Api::Gemini => ModelInfo::Gemini {
            name: format!("models/{id}"),
            version: "001",
            display_name: id,
            input_token_limit: 1_048_576,
            output_token_limit: 65_536,
            supported_generation_methods: ["generateContent", "countTokens"],
        },
    }
}

/// A list of one, though a request may name any model.
pub(super) fn models(api: Api) -> impl Serialize {
    let id = "mock";
    let data = [model(api, id)];
    match api {
        Api::Responses | Api::Chat => ModelList::OpenAi { object: "list", data },
        Api::Anthropic => ModelList::Anthropic { data, has_more: false, first_id: id, last_id: id },
        Api::Gemini => ModelList::Gemini { models: data },
    }
}

pub(super) fn token_count(api: Api, input_tokens: u64) -> impl Serialize {
    match api {
        Api::Responses | Api::Chat => {
            TokenCount::OpenAi { object: "response.input_tokens", input_tokens }
        }
        Api::Anthropic => TokenCount::Anthropic { input_tokens },
        Api::Gemini => TokenCount::Gemini { total_tokens: input_tokens },
    }
}
