//! Which provider and which operation a request is for. Gateways add prefixes, so only the end of
//! a path counts.

use http::Method;

use super::out::{Out, Put};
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

pub(super) fn model(api: Api, name: &str) -> impl Put {
    move |out: &mut Out| match api {
        Api::Responses | Api::Chat => out.fill(
            r#"{"id":$,"object":"model","created":1767225600,"owned_by":"harness-test"}"#,
            &[&name],
        ),
        Api::Anthropic => out.fill(
            concat!(
                r#"{"type":"model","id":$,"display_name":$,"lifecycle":"active","#,
                r#""created_at":"2026-01-01T00:00:00Z"}"#
            ),
            &[&name, &name],
        ),
        Api::Gemini => out.fill(
            concat!(
                r#"{"name":$,"version":"001","displayName":$,"inputTokenLimit":1048576,"#,
                r#""outputTokenLimit":65536,"#,
                r#""supportedGenerationMethods":["generateContent","countTokens"]}"#,
            ),
            &[&format!("models/{name}"), &name],
        ),
    }
}

/// A list of one, though a request may name any model.
pub(super) fn models(api: Api) -> impl Put {
    let template = match api {
        Api::Responses | Api::Chat => r#"{"object":"list","data":[$]}"#,
        Api::Anthropic => r#"{"data":[$],"has_more":false,"first_id":"mock","last_id":"mock"}"#,
        Api::Gemini => r#"{"models":[$]}"#,
    };
    move |out: &mut Out| out.fill(template, &[&model(api, "mock")])
}

pub(super) fn token_count(api: Api, tokens: u64) -> impl Put {
    let template = match api {
        Api::Responses | Api::Chat => r#"{"object":"response.input_tokens","input_tokens":$}"#,
        Api::Anthropic => r#"{"input_tokens":$}"#,
        Api::Gemini => r#"{"totalTokens":$}"#,
    };
    move |out: &mut Out| out.fill(template, &[&tokens])
}
