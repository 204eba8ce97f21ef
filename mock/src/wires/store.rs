//! Earlier exchanges, for `previous_response_id`, `conversation`, `item_reference` and `thread`.

use std::collections::{HashMap, HashSet, VecDeque};
use std::sync::{Arc, Mutex};

use super::incoming::Incoming;
use super::json::LazyJson;
use crate::model::{Part, Role};
use crate::serving::lock;

/// Past this many bytes the oldest exchanges are forgotten, and count as history that began
/// elsewhere.
const BUDGET: usize = 64 << 20;

/// One request and its reply. It holds only what that request added, so a chain is linear in size.
pub(super) struct Exchange {
    pub(super) id: String,
    pub(super) link: Link,
    /// The body as it came. Few are ever continued, so it is decoded only then.
    pub(super) request: Box<str>,
    pub(super) reply: Vec<Part>,
}

/// Where a request joins the stored history.
#[derive(Default)]
pub(super) struct Link {
    /// The id of the exchange that it continues.
    pub(super) previous: Option<String>,
    pub(super) conversation: Option<String>,
}

impl Exchange {
    fn size(&self) -> usize {
        const OVERHEAD: usize = 256;
        let reply: usize = self.reply.iter().map(|part| part.words().len() + OVERHEAD).sum();
        self.request.len() + reply + OVERHEAD
    }

    fn keys(&self) -> impl Iterator<Item = &String> {
        [&self.id].into_iter().chain(&self.link.conversation)
    }
}

#[derive(Default)]
pub(super) struct StoredReplies(Mutex<Kept>);

#[derive(Default)]
struct Kept {
    oldest_first: VecDeque<Arc<Exchange>>,
    /// By response id, and each conversation's newest by its id. Most clients never look one up,
    /// so it is filled on demand.
    index: HashMap<String, Arc<Exchange>>,
    indexed: usize,
    size: usize,
}

impl StoredReplies {
    pub(super) fn keep(&self, exchange: Exchange) {
        let kept = &mut *lock(&self.0);
        kept.size += exchange.size();
        kept.oldest_first.push_back(Arc::new(exchange));
        while kept.size > BUDGET
            && let Some(oldest) = kept.oldest_first.pop_front()
        {
            kept.size -= oldest.size();
            kept.indexed = kept.indexed.saturating_sub(1);
            for key in oldest.keys() {
                if kept.index.get(key).is_some_and(|found| Arc::ptr_eq(found, &oldest)) {
                    kept.index.remove(key);
                }
            }
        }
    }

    pub(super) fn get(&self, id: &str) -> Option<Arc<Exchange>> {
        let kept = &mut *lock(&self.0);
        for exchange in kept.oldest_first.range(kept.indexed..) {
            kept.index.extend(exchange.keys().map(|key| (key.clone(), exchange.clone())));
        }
        kept.indexed = kept.oldest_first.len();
        kept.index.get(id).cloned()
    }

    /// Adds the history up to `id` to a request, with `read` for each earlier body. Returns the id
    /// of its last exchange.
    pub(super) fn recall(
        &self,
        id: &str,
        incoming: &mut Incoming,
        mut read: impl FnMut(&mut Incoming, &LazyJson<'_>),
    ) -> Option<String> {
        let chain = self.chain(id);
        incoming.began_elsewhere = chain
            .first()
            .is_none_or(|first| first.link.previous.is_some() || first.link.conversation.is_some());
        for exchange in &chain {
            read(incoming, &LazyJson::parse(&exchange.request).unwrap_or(LazyJson::Null));
            exchange.reply.iter().for_each(|part| incoming.push(Role::Assistant, part.clone()));
        }
        chain.last().map(|last| last.id.clone())
    }

    /// The exchanges that lead up to `id`, and that one, oldest first.
    pub(super) fn chain(&self, id: &str) -> Vec<Arc<Exchange>> {
        let earlier = |exchange: &Arc<Exchange>| self.get(exchange.link.previous.as_ref()?);
        // A client can name an id before we issue it, and so tie a loop.
        let mut seen = HashSet::new();
        let mut chain: Vec<_> = std::iter::successors(self.get(id), earlier)
            .take_while(|exchange| seen.insert(Arc::as_ptr(exchange)))
            .collect();
        chain.reverse();
        chain
    }
}
