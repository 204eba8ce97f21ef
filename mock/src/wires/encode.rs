//! From a reply or an error to the HTTP response, by way of its provider's writer.

use http::header::{CONTENT_TYPE, RETRY_AFTER};
use http::{HeaderValue, Response, StatusCode};
use serde::Serialize;

use super::failure::Failure;
use super::out::Out;
use super::outgoing::{End, Outgoing};
use super::{Body, anthropic, chat, gemini, responses};
use crate::model::{Api, Fault};

const JSON: HeaderValue = HeaderValue::from_static("application/json");
const EVENTS: HeaderValue = HeaderValue::from_static("text/event-stream");

/// The form in which a client wants its reply.
#[derive(Clone, Copy)]
pub(super) struct Form {
    pub(super) api: Api,
    pub(super) stream: bool,
    /// Chat Completions ends a stream with its usage only on request.
    pub(super) include_usage: bool,
    /// Gemini streams one JSON array unless it is asked for events.
    pub(super) as_array: bool,
}

pub(super) fn reply(form: Form, reply: &Outgoing) -> Response<Body> {
    let mut out = Out::new();
    if !form.stream {
        match form.api {
            Api::Responses => responses::reply::whole(&mut out, reply),
            Api::Chat => chat::reply::whole(&mut out, reply),
            Api::Anthropic => anthropic::reply::whole(&mut out, reply),
            Api::Gemini => gemini::reply::whole(&mut out, reply),
        }
        return response(
            200,
            JSON,
            if reply.end == End::Dropped { out.half() } else { out.whole() },
        );
    }
    match form.api {
        Api::Responses => responses::reply::stream(&mut out, reply),
        Api::Chat => chat::reply::stream(&mut out, reply, form.include_usage),
        Api::Anthropic => anthropic::reply::stream(&mut out, reply),
        Api::Gemini => gemini::reply::stream(&mut out, reply, !form.as_array),
    }
    let body = out.stream(reply.chunking);
    let body = if reply.end == End::Dropped { body.dropped() } else { body };
    response(200, if form.as_array { JSON } else { EVENTS }, body)
}

/// The response for a fault that leaves nothing of the reply.
pub(super) fn in_place_of_reply(form: Form, fault: &Fault) -> Option<Response<Body>> {
    let Fault::Status { status, message, body, retry_after } = fault else {
        let fails = *fault == Fault::StreamError && !form.stream;
        return fails.then(|| error(form.api, &Failure::in_mid_stream(form.api)));
    };
    let usual = Failure::usual(*status);
    let mut response = match (body.clone(), message.clone()) {
        (Some(body), _) => response(*status, JSON, Body::whole(body.into_bytes())),
        (None, Some(message)) => error(form.api, &Failure { message, ..usual }),
        (None, None) => error(form.api, &usual),
    };
    response.headers_mut().extend(retry_after.map(|seconds| (RETRY_AFTER, seconds.into())));
    Some(response)
}

pub(super) fn error(api: Api, failure: &Failure) -> Response<Body> {
    json(failure.status, &failure.body(api))
}

pub(super) fn json(status: u16, document: &impl Serialize) -> Response<Body> {
    let mut out = Out::new();
    out.json(document);
    response(status, JSON, out.whole())
}

fn response(status: u16, content_type: HeaderValue, body: Body) -> Response<Body> {
    let mut response = Response::new(body);
    *response.status_mut() =
        StatusCode::from_u16(status).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR);
    response.headers_mut().insert(CONTENT_TYPE, content_type);
    response
}
