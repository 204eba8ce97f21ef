//! What the four reply writers share: the reply as far as it gets, and its division into deltas.

use std::borrow::Cow;
use std::collections::HashMap;
use std::sync::Arc;

use serde_json::value::RawValue;

use super::signature;
use crate::model::{Chunking, Completion, Fault, Part, PartIds, ProviderIds, Request, Usage};

/// The time of every reply and model, which is the start of 2026.
pub(super) const CREATED: u64 = 1_767_225_600;

/// How a reply ends.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum End {
    Finished,
    /// At the token limit.
    Truncated,
    /// With an error event.
    Failed,
    /// With a dropped connection.
    Dropped,
}

/// A reply, ready to write.
pub(super) struct Outgoing {
    /// Unique among this provider's replies, and the stem of every id in this one.
    pub(super) serial: String,
    pub(super) model: String,
    /// Unless it is [`End::Finished`], the last is only its first half.
    pub(super) parts: Vec<Part>,
    pub(super) usage: Usage,
    pub(super) end: End,
    pub(super) chunking: Chunking,
    pub(super) provider_ids: Option<Box<ProviderIds>>,
    pub(super) echo: Echo,
}

/// What a Responses reply repeats of its request.
#[derive(Default)]
pub(super) struct Echo {
    /// The `text` options, as JSON. A client looks there to know that it should parse the answer.
    pub(super) text: Option<Box<RawValue>>,
    /// The namespace of each tool that is in one.
    pub(super) namespaces: Option<Arc<HashMap<String, String>>>,
}

impl Outgoing {
    pub(super) fn new(
        completion: Completion,
        serial: String,
        model: String,
        input_tokens: u64,
        chunking: Chunking,
        echo: Echo,
    ) -> Self {
        let Completion { mut parts, usage, fault, provider_ids, .. } = completion;
        let end = match fault {
            Some(Fault::Truncated) => End::Truncated,
            Some(Fault::StreamError) => End::Failed,
            Some(Fault::Cut) => End::Dropped,
            Some(Fault::Status { .. }) | None => End::Finished,
        };
        parts.retain(|part| !matches!(part, Part::Result { .. } | Part::Attachment { .. }));
        // A real provider has already cut its own reply.
        if end != End::Finished
            && provider_ids.is_none()
            && let Some(
                Part::Text { text } | Part::Reasoning { text } | Part::Call { arguments: text, .. },
            ) = parts.last_mut()
        {
            text.truncate(text.floor_char_boundary(text.len() / 2));
        }
        let usage =
            usage.unwrap_or_else(|| Usage { input: input_tokens, output: tokens(&parts, 0) });
        let chunking = completion.chunking.unwrap_or(chunking);
        Self { serial, model, parts, usage, end, chunking, provider_ids, echo }
    }

    /// The reply's own id: the real provider's, or else `prefix` and the serial.
    pub(super) fn id(&self, prefix: &str) -> String {
        self.provider_ids
            .as_ref()
            .map_or_else(|| [prefix, &self.serial].concat(), |real| real.id.clone())
    }

    /// What the real provider put on a part, if one wrote it.
    pub(super) fn ids_of(&self, index: usize) -> Option<&PartIds> {
        self.provider_ids.as_ref()?.parts.get(index)
    }

    /// The real provider's signature of a part, or else ours of `text`.
    pub(super) fn signature(&self, index: usize, text: &str) -> Cow<'_, str> {
        self.ids_of(index)
            .map_or_else(|| signature::sign(text).into(), |ids| (&ids.signature).into())
    }

    pub(super) fn is_awkward(&self) -> bool {
        self.chunking == Chunking::Awkward
    }

    /// Whether the part is the one that was cut short.
    pub(super) fn is_partial(&self, index: usize) -> bool {
        self.end != End::Finished && index + 1 == self.parts.len()
    }

    /// Whether a stream breaks off, with no proper ending.
    pub(super) fn breaks_off(&self) -> bool {
        matches!(self.end, End::Failed | End::Dropped)
    }

    pub(super) fn has_calls(&self) -> bool {
        self.parts.iter().any(|part| matches!(part, Part::Call { .. }))
    }

    pub(super) fn total_tokens(&self) -> u64 {
        self.usage.input.saturating_add(self.usage.output)
    }

    /// `text` as deltas: a few words each, or awkwardly one character, after an empty one. Those
    /// of a long text are longer, so that there are a thousand or so at most.
    pub(super) fn deltas<'a>(&self, mut text: &'a str) -> impl Iterator<Item = &'a str> + use<'a> {
        let awkward = self.is_awkward();
        let size = (text.len() / 1000).max(if awkward { 1 } else { 16 });
        awkward.then_some("").into_iter().chain(std::iter::from_fn(move || {
            let (delta, rest) = text.split_at(text.ceil_char_boundary(size));
            text = rest;
            Some(delta).filter(|delta| !delta.is_empty())
        }))
    }
}

/// A stand-in for a tokenizer: four bytes to a token.
fn tokens<'a>(parts: impl IntoIterator<Item = &'a Part>, other_bytes: usize) -> u64 {
    let bytes: usize = parts.into_iter().map(|part| part.words().len()).sum();
    (bytes + other_bytes).div_ceil(4).max(1) as u64
}

pub(super) fn input_tokens(request: &Request) -> u64 {
    tokens(request.messages.iter().flat_map(|message| &message.parts), request.system.len())
}

/// A call's arguments for a wire that carries them as an object, on one line.
pub(super) fn as_object(arguments: &str) -> Option<Cow<'_, RawValue>> {
    let object = serde_json::from_str::<&RawValue>(arguments)
        .ok()
        .filter(|raw| raw.get().starts_with('{'))?;
    // In valid JSON, a line break can only be white space.
    match arguments.contains(['\n', '\r']) {
        true => RawValue::from_string(arguments.replace(['\n', '\r'], " ")).ok().map(Cow::Owned),
        false => Some(Cow::Borrowed(object)),
    }
}
