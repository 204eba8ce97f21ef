//! The providers' wire formats, and the loopback server that speaks them.
//!
//! Each provider's folder has a `request` reader and a `reply` writer. The readers fill an
//! [`Incoming`], and the writers take an [`Outgoing`].

mod anthropic;
mod body;
mod chat;
mod decode;
mod encode;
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
mod store;
mod tools;
pub mod upstream;

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};

use bytes::Bytes;
use http::Response;

pub use self::body::Body;
use self::decode::{Decoded, decode};
use self::encode::Form;
use self::failure::Failure;
use self::incoming::{Incoming, Objection};
use self::outgoing::Outgoing;
use self::route::{InPath, Operation};
pub use self::server::accept_all;
use self::store::{Exchange, StoredReplies};
use crate::messages::Diagnostic;
use crate::model::rules::Rule;
use crate::model::{Api, Chunking, Completion, Rejection, Request};
use crate::serving::BoxFuture;

/// The largest request body.
const BODY_LIMIT: usize = 32 << 20;
/// Starts each serial, so that our ids can be told from a real provider's.
const SERIAL_MARK: &str = "harness";
/// Ends the serial of a reply that its request asked us not to store.
const UNSTORED_MARK: char = 'u';

/// Whoever decides what the model says.
pub trait Responder: Send + Sync + 'static {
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
    fn unknown_route(&self, method: &http::Method, path: &str);

    /// Lets go of a held reply when a client asks, and says whether there was one. `None` where
    /// that is not for clients to ask.
    fn release(&self) -> Option<bool> {
        None
    }
}

/// A mock of every provider. Clones are the same provider.
#[derive(Clone)]
pub struct Provider(Arc<ProviderState>);

struct ProviderState {
    responder: Arc<dyn Responder>,
    /// A bit for each [`Rule`] that is off.
    relaxed: AtomicU64,
    awkward: AtomicBool,
    replies: AtomicU64,
    store: StoredReplies,
}

impl Provider {
    /// A provider whose replies `responder` chooses.
    pub fn new(responder: Arc<dyn Responder>) -> Self {
        Self(Arc::new(ProviderState {
            responder,
            relaxed: AtomicU64::new(0),
            awkward: AtomicBool::new(false),
            replies: AtomicU64::new(0),
            store: StoredReplies::default(),
        }))
    }

    /// Switches off one rule, or `all`.
    pub fn relax(&self, rule: &str) -> Result<(), Diagnostic> {
        let bits = match Rule::ALL.iter().find(|known| known.name() == rule) {
            Some(_) if !Rule::is_optional(rule) => {
                return Err(Diagnostic::new(format!("the rule `{rule}` cannot be switched off"))
                    .note("a request that breaks it cannot be read"));
            }
            Some(&known) => 1 << known as u8,
            None if rule == "all" => u64::MAX,
            None => {
                let names = Rule::ALL.iter().map(|known| known.name()).chain(["all"]);
                return Err(Diagnostic::unknown("rule", rule, names));
            }
        };
        self.0.relaxed.fetch_or(bits, Relaxed);
        Ok(())
    }

    /// Sets the chunking of replies that name none.
    pub fn set_chunking(&self, chunking: Chunking) {
        self.0.awkward.store(chunking == Chunking::Awkward, Relaxed);
    }

    /// Answers one HTTP request, with no socket.
    pub async fn handle(&self, raw: http::Request<Bytes>) -> Response<Body> {
        let (api, operation) = route::of(&raw);
        let decode = |in_path| decode(api, in_path, raw.body(), &self.0.store);
        let unreadable = |objection| self.reject(Request { api, ..Request::default() }, objection);
        match operation {
            Operation::Generate(in_path) => match decode(in_path) {
                Ok(decoded) => self.generate(decoded, &raw).await,
                Err(objection) => unreadable(objection),
            },
            Operation::CountTokens => {
                decode(InPath::default()).map_or_else(unreadable, |decoded| {
                    let tokens = outgoing::input_tokens(&decoded.incoming.request);
                    encode::json(200, &route::token_count(api, tokens))
                })
            }
            Operation::ListModels => encode::json(200, &route::models(api)),
            Operation::GetModel(name) => encode::json(200, &route::model(api, name)),
            Operation::Release if let Some(released) = self.0.responder.release() => {
                encode::json(200, &serde_json::json!({ "released": released }))
            }
            Operation::Release | Operation::Unknown => {
                let (method, path) = (raw.method(), raw.uri().path());
                self.0.responder.unknown_route(method, path);
                let message = format!("harness-test does not serve {method} {path}");
                encode::error(api, &Failure::new(message).status(404))
            }
        }
    }

    async fn generate(&self, decoded: Decoded<'_>, raw: &http::Request<Bytes>) -> Response<Body> {
        let Decoded { incoming, to_store, include_usage } = decoded;
        let Incoming { request, objections, echo, .. } = incoming;
        let relaxed = self.0.relaxed.load(Relaxed);
        let enforced = |objection: &Objection| relaxed & (1 << objection.rule as u8) == 0;
        if let Some(objection) = objections.into_iter().find(enforced) {
            return self.reject(request, objection);
        }

        let (api, model) = (request.api, request.model.clone());
        let wants_events = || raw.uri().query().is_some_and(|query| query.contains("alt=sse"));
        let as_array = api == Api::Gemini && !wants_events();
        let form = Form { api, stream: request.stream, include_usage, as_array };
        let input_tokens = outgoing::input_tokens(&request);
        let serial = self.next_serial(&request, api == Api::Responses && to_store.is_none());

        let completion = self.0.responder.respond_raw(request, raw).await;
        let fault = completion.fault.as_ref();
        if let Some(response) = fault.and_then(|fault| encode::in_place_of_reply(form, fault)) {
            return response;
        }
        let awkward = self.0.awkward.load(Relaxed);
        let chunking = if awkward { Chunking::Awkward } else { Chunking::Natural };
        let reply = Outgoing::new(completion, serial, model, input_tokens, chunking, echo);
        let response = encode::reply(form, &reply);
        if let Some((body, link)) = to_store.filter(|_| !reply.breaks_off()) {
            let id = reply.id(if api == Api::Anthropic { "msg_" } else { "resp_" });
            self.0.store.keep(Exchange { id, link, request: body.into(), reply: reply.parts });
        }
        response
    }

    /// With the history's length in it, it does not clash with one that an earlier process put there.
    fn next_serial(&self, request: &Request, unstored: bool) -> String {
        let number = self.0.replies.fetch_add(1, Relaxed) + 1;
        let mut serial = format!("{SERIAL_MARK}{number}x{}", request.messages.len());
        serial.extend(unstored.then_some(UNSTORED_MARK));
        serial
    }

    fn reject(&self, request: Request, objection: Objection) -> Response<Body> {
        let Objection { rule, failure, evidence } = objection;
        let response = encode::error(request.api, &failure);
        let rejection = Rejection { rule: rule.name(), message: failure.message, evidence };
        self.0.responder.rejected(request, rejection);
        response
    }
}

#[cfg(test)]
mod tests;
