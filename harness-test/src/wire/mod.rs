//! The providers' wire formats, and the loopback server that speaks them.
//!
//! Each provider's folder has a `request` reader and a `reply` writer. The readers fill an
//! [`Incoming`], and the writers take an [`Outgoing`].

mod anthropic;
mod body;
mod chat;
mod failure;
mod gemini;
mod incoming;
mod json;
mod out;
mod outgoing;
mod responses;
mod route;
mod schema;
mod server;
mod signature;
mod tools;
pub(crate) mod upstream;

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};

use bytes::Bytes;
use http::header::{CONTENT_TYPE, RETRY_AFTER};
use http::{HeaderValue, Response, StatusCode};

pub use self::body::Body;
use self::failure::Failure;
use self::incoming::{Incoming, Objection};
use self::json::Json;
use self::out::{Out, Put};
use self::outgoing::{End, Outgoing};
use self::responses::request::Link;
use self::responses::store::{Exchange, Store};
use self::route::Operation;
use crate::base::BoxFuture;
use crate::base::error::{Code, Error};
use crate::model::rules::Rule;
use crate::model::{Api, Chunking, Completion, Fault, Rejection, Request};

/// The largest request body.
const BODY_LIMIT: usize = 32 << 20;
/// Starts each serial, so that our ids can be told from a real provider's.
const SERIAL_MARK: &str = "harness";
/// Ends the serial of a reply that its request asked us not to store.
const UNSTORED_MARK: char = 'u';

/// Whoever decides what the model says.
pub(crate) trait Responder: Send + Sync + 'static {
    /// Answers a valid request. The future is dropped if the client hangs up.
    fn respond(&self, request: Request) -> BoxFuture<'_, Completion>;

    /// [`respond`](Self::respond), for one who passes the `raw` request on to a real provider.
    fn respond_raw<'a>(
        &'a self,
        request: Request,
        _raw: &'a http::Request<Bytes>,
    ) -> BoxFuture<'a, Completion> {
        self.respond(request)
    }

    /// Learns of a request that got the provider's error. It is empty if it could not be read.
    fn rejected(&self, request: Request, rejection: Rejection);

    /// Learns of a request that got a 404.
    fn unknown_route(&self, method: &str, path: &str);
}

/// A mock of every provider. Clones are the same provider.
#[derive(Clone)]
pub(crate) struct Provider(Arc<Shared>);

struct Shared {
    responder: Arc<dyn Responder>,
    /// A bit for each [`Rule`] that is off.
    relaxed: AtomicU64,
    awkward: AtomicBool,
    replies: AtomicU64,
    store: Store,
}

/// A request, and what it says about the form of its reply.
struct Decoded<'a> {
    incoming: Incoming,
    /// What a Responses request would have stored, unless it opts out.
    to_store: Option<(&'a str, Link)>,
    include_usage: bool,
}

impl Provider {
    pub(crate) fn new(responder: Arc<dyn Responder>) -> Self {
        Self(Arc::new(Shared {
            responder,
            relaxed: AtomicU64::new(0),
            awkward: AtomicBool::new(false),
            replies: AtomicU64::new(0),
            store: Store::default(),
        }))
    }

    /// Switches off one rule, or `all`.
    pub(crate) fn relax(&self, rule: &str) -> Result<(), Error> {
        let bits = match Rule::ALL.iter().find(|known| known.name() == rule) {
            Some(Rule::InvalidJson | Rule::BodyTooLarge) => {
                return Err(Error::invalid(format!("the rule `{rule}` cannot be switched off"))
                    .note("a request that breaks it cannot be read"));
            }
            Some(&known) => 1 << known as u8,
            None if rule == "all" => u64::MAX,
            None => {
                let names = Rule::ALL.iter().map(|known| known.name()).chain(["all"]);
                return Err(Error::unknown(Code::InvalidArguments, "rule", rule, names));
            }
        };
        self.0.relaxed.fetch_or(bits, Relaxed);
        Ok(())
    }

    /// Sets the chunking of replies that name none.
    pub(crate) fn set_chunking(&self, chunking: Chunking) {
        self.0.awkward.store(chunking == Chunking::Awkward, Relaxed);
    }

    /// Answers one HTTP request, with no socket.
    pub(crate) async fn handle(&self, raw: http::Request<Bytes>) -> Response<Body> {
        let (api, operation) = route::of(&raw);
        let mut out = Out::new();
        match operation {
            Operation::Generate { model, stream } => {
                return match self.decode(api, raw.body(), model, stream) {
                    Ok(decoded) => self.generate(decoded, &raw).await,
                    Err(objection) => self.reject(Request { api, ..Request::default() }, objection),
                };
            }
            Operation::CountTokens => match self.decode(api, raw.body(), "", false) {
                Ok(Decoded { incoming, .. }) => {
                    route::token_count(&mut out, api, outgoing::input_tokens(&incoming.request));
                }
                Err(objection) => {
                    return self.reject(Request { api, ..Request::default() }, objection);
                }
            },
            Operation::ListModels => route::models(&mut out, api),
            Operation::GetModel(name) => route::model(&mut out, api, name),
            Operation::Unknown => {
                let (method, path) = (raw.method().as_str(), raw.uri().path());
                self.0.responder.unknown_route(method, path);
                let message = format!("harness-test does not serve {method} {path}");
                return error(api, &Failure::new(message).status(404));
            }
        }
        response(200, JSON, out.whole())
    }

    /// `model` and `stream` are what the path says.
    fn decode<'a>(
        &self,
        api: Api,
        bytes: &'a [u8],
        model: &str,
        stream: bool,
    ) -> Result<Decoded<'a>, Objection> {
        let unreadable = |rule, failure| Objection { rule, failure, evidence: Vec::new() };
        if bytes.len() > BODY_LIMIT {
            let failure = Failure::new("Request exceeds the maximum size of 32 MB.").status(413);
            return Err(unreadable(Rule::BodyTooLarge, failure));
        }
        let invalid = |why: &dyn std::fmt::Display| {
            let message = format!("The request body is not valid JSON: {why}");
            unreadable(Rule::InvalidJson, Failure::new(message))
        };
        let text = std::str::from_utf8(bytes).map_err(|why| invalid(&why))?;
        let body = Json::parse(text).map_err(|why| invalid(&why))?;

        let mut incoming = match api {
            Api::Gemini => Incoming::new(api, model, stream),
            _ => Incoming::new(api, body["model"].text(), body["stream"].is_true()),
        };
        tools::read(&mut incoming, &body["tools"]);
        let mut to_store = None;
        match api {
            Api::Responses => {
                let link = responses::request::read(&mut incoming, &body, &self.0.store);
                to_store = (!matches!(body["store"], Json::Bool(false))).then_some((text, link));
            }
            Api::Chat => chat::request::read(&mut incoming, &body),
            Api::Anthropic => anthropic::request::read(&mut incoming, &body),
            Api::Gemini => gemini::request::read(&mut incoming, &body),
        }
        let include_usage = body["stream_options"]["include_usage"].is_true();
        Ok(Decoded { incoming, to_store, include_usage })
    }

    async fn generate(&self, decoded: Decoded<'_>, raw: &http::Request<Bytes>) -> Response<Body> {
        let Decoded { incoming: Incoming { request, objections, .. }, to_store, include_usage } =
            decoded;
        let relaxed = self.0.relaxed.load(Relaxed);
        let enforced = |objection: &Objection| relaxed & (1 << objection.rule as u8) == 0;
        if let Some(objection) = objections.into_iter().find(enforced) {
            return self.reject(request, objection);
        }

        let (api, stream, model) = (request.api, request.stream, request.model.clone());
        let input_tokens = outgoing::input_tokens(&request);
        // With the history's length in it, an id does not clash with one from an earlier process.
        let number = self.0.replies.fetch_add(1, Relaxed) + 1;
        let mut serial = format!("{SERIAL_MARK}{number}x{}", request.messages.len());
        serial.extend((api == Api::Responses && to_store.is_none()).then_some(UNSTORED_MARK));

        let completion = self.0.responder.respond_raw(request, raw).await;
        match completion.fault {
            Some(Fault::Status { status, message, body, retry_after }) => {
                let mut response = match (body, message) {
                    (Some(body), _) => response(status, JSON, Body::whole(body.into_bytes())),
                    (None, Some(message)) => {
                        error(api, &Failure { message, ..Failure::usual(status) })
                    }
                    (None, None) => error(api, &Failure::usual(status)),
                };
                response.headers_mut().extend(retry_after.map(|wait| (RETRY_AFTER, wait.into())));
                return response;
            }
            Some(Fault::StreamError) if !stream => return error(api, &Failure::in_mid_stream(api)),
            _ => {}
        }

        let chunking =
            if self.0.awkward.load(Relaxed) { Chunking::Awkward } else { Chunking::Natural };
        let reply = Outgoing::new(completion, serial, model, input_tokens, chunking);
        // Gemini streams a JSON array unless it is asked for events.
        let events = api != Api::Gemini || raw.uri().query().is_some_and(|q| q.contains("alt=sse"));
        let mut out = Out::new();
        match (api, stream) {
            (Api::Responses, false) => responses::reply::whole(&mut out, &reply),
            (Api::Responses, true) => responses::reply::stream(&mut out, &reply),
            (Api::Chat, false) => chat::reply::whole(&mut out, &reply),
            (Api::Chat, true) => chat::reply::stream(&mut out, &reply, include_usage),
            (Api::Anthropic, false) => anthropic::reply::whole(&mut out, &reply),
            (Api::Anthropic, true) => anthropic::reply::stream(&mut out, &reply),
            (Api::Gemini, false) => gemini::reply::whole(&mut out, &reply),
            (Api::Gemini, true) => gemini::reply::stream(&mut out, &reply, events),
        }
        let body = match (stream, reply.end) {
            (true, End::Dropped) => out.stream(reply.chunking).dropped(),
            (true, _) => out.stream(reply.chunking),
            (false, End::Dropped) => out.half(),
            (false, _) => out.whole(),
        };
        if let Some((request, Link { previous, conversation })) =
            to_store.filter(|_| !reply.breaks_off())
        {
            let (id, request) = (reply.id("resp_"), request.into());
            self.0.store.keep(Exchange { id, previous, conversation, request, reply: reply.parts });
        }
        response(200, if stream && events { EVENTS } else { JSON }, body)
    }

    fn reject(&self, request: Request, objection: Objection) -> Response<Body> {
        let Objection { rule, failure, evidence } = objection;
        let response = error(request.api, &failure);
        let rejection = Rejection { rule: rule.name(), message: failure.message, evidence };
        self.0.responder.rejected(request, rejection);
        response
    }
}

const JSON: HeaderValue = HeaderValue::from_static("application/json");
const EVENTS: HeaderValue = HeaderValue::from_static("text/event-stream");

fn response(status: u16, content_type: HeaderValue, body: Body) -> Response<Body> {
    let mut response = Response::new(body);
    *response.status_mut() =
        StatusCode::from_u16(status).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR);
    response.headers_mut().insert(CONTENT_TYPE, content_type);
    response
}

fn error(api: Api, failure: &Failure) -> Response<Body> {
    let mut out = Out::new();
    failure.body(api).put(&mut out);
    response(failure.status, JSON, out.whole())
}

#[cfg(test)]
mod tests;
