//! The script: which reply a request gets.

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::sync::oneshot;

use super::reply::{Completion, Reply};
use super::request::{Part, Request};
use crate::messages::{Diagnostic, list, nearest};
use crate::serving::lock;

/// The mock model's script. Clones share one script, so a test can add replies while it runs.
#[derive(Clone, Default)]
pub struct Model(Arc<Mutex<Script>>);

/// Whoever takes a reply. The script knows no more of runs than this.
pub(crate) type Owner = usize;

/// A reply's place among all that were ever queued.
type Position = usize;

#[derive(Default)]
struct Script {
    routed: BTreeMap<Position, QueuedReply>,
    plain: BTreeMap<Position, QueuedReply>,
    /// The newest plain `repeat` reply.
    fallback: Option<QueuedReply>,
    queued: usize,
    /// The owner of the newest reply, once it has one. An optional reply queued next is theirs.
    newest_owner: Option<Owner>,
    /// The optional replies that go when their owner ends; under `None`, when anyone does.
    optional: HashMap<Option<Owner>, Vec<Position>>,
    held: VecDeque<oneshot::Sender<()>>,
    calls: usize,
}

struct QueuedReply {
    reply: Reply,
    owner: Option<Owner>,
}

/// A reply that a request has taken, and what it waits for.
pub struct Taken {
    completion: Completion,
    delay: Option<Duration>,
    release: Option<oneshot::Receiver<()>>,
    is_refusal: bool,
}

/// A request that the script cannot answer.
#[derive(Debug)]
pub struct Mismatch {
    /// What is missing, in one line.
    pub message: String,
    /// The request, then the next step.
    pub notes: Vec<String>,
}

impl Model {
    /// A script with no replies.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a reply, as a builder.
    #[must_use]
    pub fn reply(self, reply: Reply) -> Self {
        self.push(reply);
        self
    }

    /// Adds a reply.
    pub fn push(&self, reply: Reply) {
        lock(&self.0).push(reply);
    }

    /// Moves the replies of another script, such as a `model!`, to the end.
    pub fn extend(&self, more: Self) {
        let more = std::mem::take(&mut *lock(&more.0));
        let in_order: BTreeMap<_, _> = more.routed.into_iter().chain(more.plain).collect();
        for entry in in_order.into_values().chain(more.fallback) {
            self.push(entry.reply);
        }
    }

    /// Lets go of the reply that has been held longest, or else of the first that would be.
    /// Returns whether there was one.
    pub fn release(&self) -> bool {
        let script = &mut *lock(&self.0);
        // A send fails where the client has hung up, and that reply needs no release.
        if std::iter::from_fn(|| script.held.pop_front()).any(|held| held.send(()).is_ok()) {
            return true;
        }
        let queued = script.routed.iter_mut().chain(&mut script.plain);
        let first = queued.filter(|(_, entry)| entry.reply.hold).min_by_key(|(at, _)| **at);
        first.map(|(_, entry)| entry.reply.hold = false).is_some()
    }
}

/// For whoever serves the script.
#[doc(hidden)]
impl Model {
    /// Takes the reply for `request`.
    pub fn take(&self, request: &Request, owner: Option<Owner>) -> Result<Taken, Mismatch> {
        let picked = lock(&self.0).pick(request, owner);
        // The user's closure runs outside the lock, so it may add replies.
        let reply = picked.ok_or_else(|| self.exhausted(request))?.computed(request);
        let mut completion = reply.content;
        let mut script = lock(&self.0);
        for part in &mut completion.parts {
            let Part::Call { id, tool, .. } = part else { continue };
            if !reply.unlisted && !request.offers(tool) {
                return Err(Mismatch::not_offered(tool, request));
            }
            *id = script.next_call_id();
        }
        let release = reply.hold.then(|| {
            let (sender, receiver) = oneshot::channel();
            // Only when the queue would grow, so that each hold costs the same however many wait.
            if script.held.len() == script.held.capacity() {
                script.held.retain(|held| !held.is_closed());
            }
            script.held.push_back(sender);
            receiver
        });
        Ok(Taken { completion, delay: reply.delay, release, is_refusal: false })
    }

    /// Whether [`take`](Self::take) would find a reply.
    pub fn has_reply_for(&self, request: &Request, owner: Option<Owner>) -> bool {
        let script = lock(&self.0);
        script.fallback.is_some() || script.first_fit(request, owner).is_some()
    }

    /// An id for a call that comes from outside the script.
    pub fn next_call_id(&self) -> String {
        lock(&self.0).next_call_id()
    }

    /// Drops the optional replies that `owner` did not need.
    pub fn end(&self, owner: Owner) {
        let script = &mut *lock(&self.0);
        for key in [Some(owner), None] {
            for at in script.optional.remove(&key).unwrap_or_default() {
                script.routed.remove(&at);
                script.plain.remove(&at);
            }
        }
        script.newest_owner.take_if(|newest| *newest == owner);
    }

    /// The replies that should have been taken and were not, each with its place in the script.
    pub fn unused(&self) -> Vec<(usize, Reply)> {
        let script = lock(&self.0);
        let mut unused: Vec<_> = (script.routed.iter().chain(&script.plain))
            .filter(|(_, entry)| !entry.reply.repeat && !entry.reply.optional)
            .map(|(at, entry)| (*at, entry.reply.clone()))
            .collect();
        unused.sort_by_key(|(at, _)| *at);
        unused
    }

    fn exhausted(&self, request: &Request) -> Mismatch {
        let waiting = self.unused();
        let passed_over = waiting.iter().take(3).map(|(_, reply)| format!("no match: {reply:?}"));
        let help = if request.tools.is_empty() { SIDE_CALL_HELP } else { REPLY_HELP };
        Mismatch::new("the script has no reply for this request".into(), request, passed_over, help)
    }
}

const REPLY_HELP: &str =
    "add a reply for it beforehand, such as `model --text TEXT`, or `Model::reply` in Rust";
const SIDE_CALL_HELP: &str = "add a reply for it; if it is a side call, such as for a title, give \
                              the app a rule: `App::side_call`, or `side-calls` in harness.toml";

impl Script {
    fn push(&mut self, reply: Reply) {
        let at = self.queued;
        self.queued += 1;
        let previous = at.checked_sub(1).and_then(|previous| self.entry(previous));
        let follows_a_taken_reply =
            previous.is_none_or(|entry| entry.reply.optional && entry.owner.is_some());
        let owner = self.newest_owner.filter(|_| reply.optional);
        self.newest_owner = owner;
        if reply.optional && follows_a_taken_reply {
            self.optional.entry(owner).or_default().push(at);
        }
        let entry = QueuedReply { reply, owner };
        if entry.reply.is_routed() {
            self.routed.insert(at, entry);
        } else if entry.reply.repeat && !entry.reply.optional {
            self.fallback = Some(entry);
        } else {
            self.plain.insert(at, entry);
        }
    }

    fn entry(&mut self, at: Position) -> Option<&mut QueuedReply> {
        self.routed.get_mut(&at).or_else(|| self.plain.get_mut(&at))
    }

    fn next_call_id(&mut self) -> String {
        self.calls += 1;
        format!("call_{}", self.calls)
    }

    fn first_fit(
        &self,
        request: &Request,
        owner: Option<Owner>,
    ) -> Option<(&Position, &QueuedReply)> {
        self.routed.iter().chain(&self.plain).find(|(_, entry)| {
            entry.owner.is_none_or(|_| entry.owner == owner) && entry.reply.matches(request)
        })
    }

    fn pick(&mut self, request: &Request, owner: Option<Owner>) -> Option<Reply> {
        let Some((&at, entry)) = self.first_fit(request, owner) else {
            return self.fallback.as_ref().map(|entry| entry.reply.clone());
        };
        let reply = if entry.reply.repeat {
            entry.reply.clone()
        } else {
            self.routed.remove(&at).or_else(|| self.plain.remove(&at))?.reply
        };
        if let Some(owner) = owner {
            self.claim_optional_after(at, owner);
        }
        Some(reply)
    }

    fn claim_optional_after(&mut self, mut at: Position, owner: Owner) {
        while let Some(next) = self.entry(at + 1).filter(|next| next.reply.optional) {
            at += 1;
            if next.owner.replace(owner).is_none() {
                self.optional.entry(Some(owner)).or_default().push(at);
            }
        }
        if at + 1 == self.queued {
            self.newest_owner = Some(owner);
        }
    }
}

impl Taken {
    /// A completion from outside the script, which waits for nothing.
    pub fn at_once(completion: Completion) -> Self {
        Self { completion, delay: None, release: None, is_refusal: false }
    }

    /// The mock's own complaint, in place of a reply.
    pub fn refusal(message: &str) -> Self {
        Self { is_refusal: true, ..Self::at_once(Completion::refusal(message)) }
    }

    /// Whether it is a [`refusal`](Self::refusal).
    pub fn is_refusal(&self) -> bool {
        self.is_refusal
    }

    /// Whether it waits for a delay.
    pub fn is_delayed(&self) -> bool {
        self.delay.is_some()
    }

    /// Whether it waits for a release.
    pub fn is_held(&self) -> bool {
        self.release.is_some()
    }

    /// The completion, once it is released and its delay is over.
    pub async fn ready(self) -> Completion {
        if let Some(release) = self.release {
            // A script that is gone holds nothing back.
            release.await.ok();
        }
        if let Some(delay) = self.delay {
            tokio::time::sleep(delay).await;
        }
        self.completion
    }
}

impl Mismatch {
    /// As a failure where there is no app, so that a side call needs `side_call_reply` in the script.
    pub fn diagnostic(mut self, side_call_reply: &str) -> Diagnostic {
        if let Some(help) = self.notes.last_mut().filter(|help| help.ends_with(SIDE_CALL_HELP)) {
            *help = format!(
                "help: add a reply for it; for a side call, such as for a title, use {side_call_reply}"
            );
        }
        Diagnostic::new(self.message).notes(self.notes)
    }
    fn new(
        message: String,
        request: &Request,
        more: impl IntoIterator<Item = String>,
        help: &str,
    ) -> Self {
        let request = format!("the request was:\n  {}", request.outline().join("\n  "));
        let notes = [request].into_iter().chain(more).chain([format!("help: {help}")]).collect();
        Self { message, notes }
    }

    fn not_offered(tool: &str, request: &Request) -> Self {
        let offered = request.tools.iter().map(|spec| &spec.name);
        let help = match nearest(tool, offered.clone()) {
            Some(meant) => format!("did you mean `{meant}`?"),
            None if request.tools.is_empty() => SIDE_CALL_HELP.to_owned(),
            None => format!("call one of {}, or mark the reply `unlisted`", list(offered)),
        };
        let message = format!("the script calls `{tool}`, which the request does not offer");
        Self::new(message, request, [], &help)
    }
}

#[cfg(test)]
mod tests;
