//! The way from a worker to a real provider, which leads through its parent.

use std::collections::HashMap;
use std::ffi::OsStr;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};

use bytes::Bytes;
use http::header::RETRY_AFTER;
use mock::serving::{BoxFuture, Completion, lock};
use mock::{Api, Request};
use serde::{Deserialize, Serialize};
use tokio::sync::oneshot;

use super::protocol::{FETCH, USED};
use super::serve::Outbox;
use crate::driver::verbs::words_replaying;
use crate::runtime::Relay;

/// A real provider, and the key to it.
pub trait Upstream: Send + Sync {
    /// Sends the request, and blocks until it is answered. A failure is an error status.
    fn fetch(&self, request: Forwarded) -> Fetched;

    /// Whether the value of a variable holds the key, and so must be kept from the app.
    fn is_secret(&self, value: &OsStr) -> bool;
}

/// Hears of each live reply, by its request's number and the words of the `model` line that replays it.
pub(super) type OnRecorded = Arc<dyn Fn(u64, Vec<String>) + Send + Sync>;

#[derive(Clone)]
pub(super) struct Live {
    pub(super) upstream: Arc<dyn Upstream>,
    pub(super) on_recorded: OnRecorded,
}

/// An app's POST for a model's reply, asking for no stream.
#[derive(Serialize, Deserialize)]
pub struct Forwarded {
    /// The wire that it is in.
    pub api: Api,
    /// Its path and query.
    pub target: String,
    /// Its headers, with the dummy key among them.
    pub headers: Vec<(String, String)>,
    /// Its JSON.
    pub body: String,
}

/// A provider's response.
#[derive(Serialize, Deserialize)]
pub struct Fetched {
    /// The HTTP status.
    pub status: u16,
    /// The `retry-after` header.
    pub retry_after: Option<String>,
    /// The body.
    pub body: String,
}

/// The worker's end.
pub(super) struct ThroughParent {
    outbox: Outbox,
    asked: AtomicU64,
    waiting: Mutex<HashMap<u64, oneshot::Sender<Fetched>>>,
}

impl ThroughParent {
    pub(super) fn new(outbox: Outbox) -> Self {
        Self { outbox, asked: AtomicU64::new(0), waiting: Mutex::default() }
    }

    pub(super) fn deliver(&self, id: u64, fetched: Fetched) {
        if let Some(waiter) = lock(&self.waiting).remove(&id) {
            waiter.send(fetched).ok();
        }
    }
}

impl Relay for ThroughParent {
    fn fetch(&self, api: Api, raw: http::Request<Bytes>) -> BoxFuture<'_, http::Response<Bytes>> {
        let (id, (waiter, answer)) =
            (self.asked.fetch_add(1, Ordering::Relaxed), oneshot::channel());
        lock(&self.waiting).insert(id, waiter);
        let headers = (raw.headers().iter())
            .filter_map(|(name, value)| Some((name.to_string(), value.to_str().ok()?.to_owned())));
        let request = Forwarded {
            api,
            target: raw.uri().path_and_query().map_or_default(ToString::to_string),
            headers: headers.collect(),
            body: String::from_utf8_lossy(raw.body()).into_owned(),
        };
        self.outbox.send(FETCH, &(id, request));
        Box::pin(async move {
            let Fetched { status, retry_after, body } =
                answer.await.expect("a waiter is dropped only once it has its answer");
            let mut response = http::Response::new(body.into());
            *response.status_mut() = status.try_into().unwrap_or(http::StatusCode::BAD_GATEWAY);
            let wait = retry_after.and_then(|wait| wait.try_into().ok());
            response.headers_mut().extend(wait.map(|wait: http::HeaderValue| (RETRY_AFTER, wait)));
            response
        })
    }

    fn used(&self, asked: u64, request: &Request, completion: &Completion) {
        self.outbox.send(USED, &(asked, words_replaying(completion, request)));
    }
}
