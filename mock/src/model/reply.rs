//! What the model will say, and the conditions under which it says it.

use std::fmt;
use std::panic::Location;
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::request::{Part, Request, text_of};
use crate::messages::{Diagnostic, Place, count, inline};

/// Token counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Usage {
    /// Tokens read.
    pub input: u64,
    /// Tokens written.
    pub output: u64,
}

/// A way for a reply to go wrong.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "camelCase", rename_all_fields = "camelCase")]
#[non_exhaustive]
pub enum Fault {
    /// An HTTP error in place of the reply, in the provider's shape.
    Status {
        /// The HTTP status.
        status: u16,
        /// The error's message, in place of the provider's usual one.
        message: Option<String>,
        /// The whole body, in place of the provider's shape.
        body: Option<String>,
        /// The `retry-after` header, in seconds.
        retry_after: Option<u64>,
    },
    /// The connection drops part of the way through the last part.
    Cut,
    /// An error event follows the 200, part of the way through the last part.
    StreamError,
    /// The token limit ends the reply part of the way through its last part.
    Truncated,
}

/// How a streamed reply is divided.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "clap", derive(clap::ValueEnum))]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Chunking {
    /// A few words to an event, as providers send them.
    #[default]
    Natural,
    /// Every legal awkwardness: splits inside a character or an escape, interleaved calls,
    /// keep-alives and empty chunks.
    Awkward,
}

/// A reply as it is served: its calls have their ids.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Completion {
    /// Text, reasoning and calls, in order.
    pub parts: Vec<Part>,
    /// The token counts, where the script sets them.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub usage: Option<Usage>,
    /// What goes wrong.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub fault: Option<Fault>,
    /// How it is streamed, where the script says.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub chunking: Option<Chunking>,
    /// What a real provider put on it, where one wrote it.
    #[serde(rename = "origin", default, skip_serializing_if = "Option::is_none")]
    pub(crate) provider_ids: Option<Box<ProviderIds>>,
}

/// A real provider's ids and signatures, which the app must get in order to send them back.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct ProviderIds {
    pub(crate) id: String,
    /// One for each part.
    #[serde(rename = "seals")]
    pub(crate) parts: Vec<PartIds>,
}

/// The id and the signature of one part. Either may be empty.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct PartIds {
    pub(crate) id: String,
    pub(crate) signature: String,
}

impl Completion {
    /// These parts, with nothing that goes wrong.
    pub fn of(parts: Vec<Part>) -> Self {
        Self { parts, ..Self::default() }
    }

    /// Its text parts, joined.
    pub fn text(&self) -> String {
        text_of(&self.parts)
    }

    /// The mock's own complaint. It is a 400, which clients do not retry.
    pub fn refusal(message: &str) -> Self {
        let message = Some(format!("harness-test: {message}"));
        let fault = Fault::Status { status: 400, message, body: None, retry_after: None };
        Self { fault: Some(fault), ..Self::default() }
    }
}

type Compute = Arc<dyn Fn(&Request) -> Reply + Send + Sync>;

/// One scripted reply. Each statement of harness-test's `model!` is a chain of these methods.
///
/// ```
/// use harness_test_mock::{Model, Reply};
/// use serde_json::json;
///
/// let model = Model::new()
///     .reply(Reply::new().text("One moment.").call("voidInvoice", json!({ "id": "inv-2201" })))
///     .reply(Reply::new().error(429).retry_after(1))
///     .reply(Reply::new().compute(|request| Reply::new().text(&request.system)));
/// ```
#[derive(Clone)]
#[must_use]
pub struct Reply {
    pub(crate) content: Completion,
    pub(crate) delay: Option<Duration>,
    pub(crate) hold: bool,
    pub(crate) when: Option<String>,
    pub(crate) when_no_tools: bool,
    pub(crate) repeat: bool,
    pub(crate) optional: bool,
    pub(crate) unlisted: bool,
    compute: Option<Compute>,
    pub(crate) written_at: &'static Location<'static>,
}

impl Reply {
    /// A reply with nothing in it yet.
    #[track_caller]
    pub fn new() -> Self {
        Self {
            content: Completion::default(),
            delay: None,
            hold: false,
            when: None,
            when_no_tools: false,
            repeat: false,
            optional: false,
            unlisted: false,
            compute: None,
            written_at: Location::caller(),
        }
    }

    /// Says `text`.
    pub fn text(self, text: impl Into<String>) -> Self {
        self.part(Part::Text { text: text.into() })
    }

    /// Answers with `value`, for a request that asks for structured output.
    pub fn json(self, value: impl Into<Value>) -> Self {
        self.text(inline(&value.into()))
    }

    /// Reasons aloud.
    pub fn reasoning(self, text: impl Into<String>) -> Self {
        self.part(Part::Reasoning { text: text.into() })
    }

    /// Calls a tool. Several calls in one reply are parallel calls.
    pub fn call(self, tool: impl Into<String>, input: impl Into<Value>) -> Self {
        let arguments = inline(&input.into());
        self.part(Part::Call { id: String::new(), tool: tool.into(), arguments })
    }

    /// Adds a part as it is. The script gives a call its id.
    pub fn part(mut self, part: Part) -> Self {
        self.content.parts.push(part);
        self
    }

    /// Takes its content and its fault from what `compute` makes of the request.
    pub fn compute(self, compute: impl Fn(&Request) -> Self + Send + Sync + 'static) -> Self {
        Self { compute: Some(Arc::new(compute)), ..self }
    }

    /// Reports these token counts.
    pub fn usage(mut self, input: u64, output: u64) -> Self {
        self.content.usage = Some(Usage { input, output });
        self
    }

    /// Divides its stream this way.
    pub fn chunking(mut self, chunking: Chunking) -> Self {
        self.content.chunking = Some(chunking);
        self
    }

    /// Fails with an HTTP status, in the provider's own error shape.
    pub fn error(self, status: u16) -> Self {
        self.fault(Fault::Status { status, message: None, body: None, retry_after: None })
    }

    /// Gives the [`error`](Self::error) a `retry-after` header.
    #[track_caller]
    pub fn retry_after(mut self, seconds: u64) -> Self {
        let Some(Fault::Status { retry_after, .. }) = &mut self.content.fault else {
            panic!("`retry_after` must follow `error(status)`")
        };
        *retry_after = Some(seconds);
        self
    }

    /// Gives the [`error`](Self::error) this body.
    #[track_caller]
    pub fn body(mut self, text: impl Into<String>) -> Self {
        let Some(Fault::Status { body, .. }) = &mut self.content.fault else {
            panic!("`body` must follow `error(status)`")
        };
        *body = Some(text.into());
        self
    }

    /// Drops the connection in mid-reply.
    pub fn cut(self) -> Self {
        self.fault(Fault::Cut)
    }

    /// Sends the provider's error event in mid-stream.
    pub fn stream_error(self) -> Self {
        self.fault(Fault::StreamError)
    }

    /// Ends at the token limit, in the middle of its last part.
    pub fn truncate(self) -> Self {
        self.fault(Fault::Truncated)
    }

    /// Waits this long before it answers. To order events, use [`hold`](Self::hold).
    pub fn delay(self, delay: Duration) -> Self {
        Self { delay: Some(delay), ..self }
    }

    /// Waits for [`Model::release`](crate::Model::release) before it answers.
    pub fn hold(self) -> Self {
        Self { hold: true, ..self }
    }

    /// Answers only a request whose system prompt or newest message holds `text`. Such replies
    /// are tried before the plain queue.
    pub fn when(self, text: impl Into<String>) -> Self {
        Self { when: Some(text.into()), ..self }
    }

    /// Answers only a request that offers no tools, as titles and summaries do.
    pub fn when_no_tools(self) -> Self {
        Self { when_no_tools: true, ..self }
    }

    /// Is never used up, and may go unused. With no `when`, it answers once the queue is empty.
    pub fn repeat(self) -> Self {
        Self { repeat: true, ..self }
    }

    /// May go unused. In harness-test, it belongs to the run that took the reply before it, and is
    /// dropped when that run ends.
    pub fn optional(self) -> Self {
        Self { optional: true, ..self }
    }

    /// May call a tool that the request did not offer, as a confused model does.
    pub fn unlisted(self) -> Self {
        Self { unlisted: true, ..self }
    }
}

/// For whoever serves the script.
#[doc(hidden)]
impl Reply {
    /// Whether it has a condition.
    pub fn is_routed(&self) -> bool {
        self.when.is_some() || self.when_no_tools
    }

    /// Sets how it goes wrong.
    pub fn fault(mut self, fault: Fault) -> Self {
        self.content.fault = Some(fault);
        self
    }
    /// The user's line.
    pub fn place(&self) -> Place {
        Place::of_caller(self.written_at)
    }

    /// The failure for replies that no request took, without its place.
    pub fn never_used(unused: &[(usize, Self)]) -> Diagnostic {
        let replies = count(unused.len(), "scripted reply was", "scripted replies were");
        Diagnostic::new(format!("{replies} never used"))
            .notes(unused.iter().take(5).map(|(_, reply)| format!("unused: {reply:?}")))
    }

    /// What it says to `request`, outside a script.
    pub fn completion(self, request: &Request) -> Completion {
        self.computed(request).content
    }

    /// Whether its conditions hold for `request`.
    pub fn matches(&self, request: &Request) -> bool {
        self.when.as_ref().is_none_or(|text| request.mentions(text))
            && (!self.when_no_tools || request.tools.is_empty())
    }

    /// Runs the user's closure, if there is one.
    pub(crate) fn computed(self, request: &Request) -> Self {
        let Some(compute) = &self.compute else { return self };
        let made = compute(request).computed(request);
        Self {
            delay: made.delay.or(self.delay),
            unlisted: made.unlisted || self.unlisted,
            content: made.content,
            ..self
        }
    }
}

impl Default for Reply {
    #[track_caller]
    fn default() -> Self {
        Self::new()
    }
}

/// What it says, in one line.
impl fmt::Debug for Reply {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut words: Vec<_> = self.content.parts.iter().map(Part::to_string).collect();
        words.extend(self.compute.as_ref().map(|_| "computed from the request".to_owned()));
        words.extend(self.content.fault.as_ref().map(Fault::to_string));
        words.extend(self.when.as_ref().map(|text| format!("when {text:?}")));
        f.write_str(&words.join(", "))
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Status { status, .. } => write!(f, "HTTP {status}"),
            Self::Cut => f.write_str("a dropped connection"),
            Self::StreamError => f.write_str("an error in mid-stream"),
            Self::Truncated => f.write_str("a reply cut at the token limit"),
        }
    }
}
