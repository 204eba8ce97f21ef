//! Gets a real provider's reply to a request that the script has none for.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};

use bytes::Bytes;
use mock::serving::{BoxFuture, Completion, lock, upstream};
use mock::{Api, Model, Part, Request};

/// Whoever can reach the provider. The app's own process cannot, since it has no key.
pub(crate) trait Relay: Send + Sync {
    fn fetch(&self, api: Api, raw: http::Request<Bytes>) -> BoxFuture<'_, http::Response<Bytes>>;

    /// Learns of a reply that the app is about to get, to the request that `asked` others preceded.
    fn used(&self, asked: u64, request: &Request, completion: &Completion);
}

/// The app sees our call ids, as it will in a replay, and the provider sees its own.
pub(super) struct LiveProvider {
    relay: Arc<dyn Relay>,
    asked: AtomicU64,
    /// Ours and the provider's, as JSON strings.
    call_ids: Mutex<Vec<(String, String)>>,
}

impl LiveProvider {
    pub(super) fn new(relay: Arc<dyn Relay>) -> Self {
        Self { relay, asked: 0.into(), call_ids: Mutex::default() }
    }

    pub(super) async fn answer(
        &self,
        request: &Request,
        raw: &http::Request<Bytes>,
        model: &Model,
    ) -> Completion {
        let asked = self.asked.fetch_add(1, Ordering::Relaxed);
        let raw = upstream::unstreamed(raw).map(|body| self.with_their_ids(&body));
        let mut completion =
            upstream::completion(request.api, &self.relay.fetch(request.api, raw).await);
        for part in &mut completion.parts {
            let Part::Call { id, .. } = part else { continue };
            let theirs = std::mem::replace(id, model.next_call_id());
            if !theirs.is_empty() {
                let quoted = |id: &str| serde_json::Value::from(id).to_string();
                lock(&self.call_ids).push((quoted(id), quoted(&theirs)));
            }
        }
        self.relay.used(asked, request, &completion);
        completion
    }

    /// In one pass, since one of the provider's ids may look like one of ours.
    fn with_their_ids(&self, body: &[u8]) -> Bytes {
        let (body, ids) = (String::from_utf8_lossy(body), lock(&self.call_ids));
        let (mut changed, mut done) = (String::with_capacity(body.len()), 0);
        for (at, _) in body.match_indices("\"call_") {
            if let Some((ours, theirs)) = ids.iter().find(|(ours, _)| body[at..].starts_with(ours))
                && at >= done
            {
                changed.extend([&body[done..at], theirs]);
                done = at + ours.len();
            }
        }
        (changed + &body[done..]).into()
    }
}
