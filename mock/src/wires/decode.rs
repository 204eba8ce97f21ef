//! From a request's body to the neutral request, by way of its provider's reader.

use std::fmt::Display;

use super::failure::Failure;
use super::incoming::{Incoming, Objection};
use super::json::LazyJson;
use super::route::InPath;
use super::store::{Link, StoredReplies};
use super::{BODY_LIMIT, anthropic, chat, gemini, responses, tools};
use crate::model::Api;
use crate::model::rules::Rule;

/// A request, and what it says about the form of its reply.
pub(super) struct Decoded<'a> {
    pub(super) incoming: Incoming,
    /// The body of a request that a later one may continue.
    pub(super) to_store: Option<(&'a str, Link)>,
    pub(super) include_usage: bool,
}

/// Fails only if the body cannot be read at all.
pub(super) fn decode<'a>(
    api: Api,
    in_path: InPath<'_>,
    bytes: &'a [u8],
    store: &StoredReplies,
) -> Result<Decoded<'a>, Objection> {
    if bytes.len() > BODY_LIMIT {
        let failure = Failure::new("Request exceeds the maximum size of 32 MB.").status(413);
        return Err(Objection::new(Rule::BodyTooLarge, failure));
    }
    let text = str::from_utf8(bytes).map_err(invalid_json)?;
    let body = LazyJson::parse(text).map_err(invalid_json)?;

    let mut incoming = match api {
        Api::Gemini => Incoming::new(api, in_path.model, in_path.stream),
        _ => Incoming::new(api, body["model"].text(), body["stream"].is_true()),
    };
    tools::read(&mut incoming, &body["tools"]).map_err(invalid_json)?;
    let mut link = None;
    match api {
        Api::Responses => {
            link = Some(responses::request::read(&mut incoming, &body, store));
            link.take_if(|_| matches!(body["store"], LazyJson::Bool(false)));
        }
        Api::Chat => chat::request::read(&mut incoming, &body),
        Api::Anthropic => link = anthropic::request::read(&mut incoming, &body, store),
        Api::Gemini => gemini::request::read(&mut incoming, &body),
    }
    let to_store = link.map(|link| (text, link));
    let include_usage = body["stream_options"]["include_usage"].is_true();
    Ok(Decoded { incoming, to_store, include_usage })
}

fn invalid_json(why: impl Display) -> Objection {
    let failure = Failure::new(format!("The request body is not valid JSON: {why}"));
    Objection::new(Rule::InvalidJson, failure)
}
