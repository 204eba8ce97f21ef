//! Writes a `generateContent` reply. A call arrives whole or not at all, and the finish reason is
//! `STOP` even after one.

use std::borrow::Cow;

use serde::Serialize;
use serde_json::value::RawValue;

use crate::model::{Api, Part};
use crate::wires::failure::Failure;
use crate::wires::out::Out;
use crate::wires::outgoing::{End, Outgoing, as_object};

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Chunk<'a> {
    candidates: [Candidate<'a>; 1],
    #[serde(skip_serializing_if = "Option::is_none")]
    usage_metadata: Option<Usage>,
    model_version: &'a str,
    response_id: &'a str,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Candidate<'a> {
    content: Content<'a>,
    index: u8,
    #[serde(skip_serializing_if = "Option::is_none")]
    finish_reason: Option<&'a str>,
}

#[derive(Serialize)]
struct Content<'a> {
    role: &'a str,
    parts: &'a [WirePart<'a>],
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Usage {
    prompt_token_count: u64,
    candidates_token_count: u64,
    total_token_count: u64,
}

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
struct WirePart<'a> {
    #[serde(skip_serializing_if = "Option::is_none")]
    function_call: Option<Call<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    text: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    thought: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    thought_signature: Option<Cow<'a, str>>,
}

#[derive(Serialize)]
struct Call<'a> {
    id: &'a str,
    name: &'a str,
    args: Option<Cow<'a, RawValue>>,
}

pub(in crate::wires) fn whole(out: &mut Out, reply: &Outgoing) {
    let parts: Vec<_> =
        shown(reply).map(|index| part(reply, index, reply.parts[index].words(), true)).collect();
    out.json(&candidate(reply, &reply.id(""), &parts, true));
}

fn send(out: &mut Out, events: bool, chunk: &impl Serialize) {
    match (events, out.pieces()) {
        (true, _) => out.framed("data: ", chunk, "\r\n\r\n"),
        (false, 0) => out.framed("[", chunk, ""),
        (false, _) => out.framed(",\r\n", chunk, ""),
    }
}

/// A stream of `events`, or else of the items of one JSON array.
pub(in crate::wires) fn stream(out: &mut Out, reply: &Outgoing, events: bool) {
    let id = reply.id("");
    // Each delta, and whether it is the last of its part.
    let mut deltas = Vec::new();
    for index in shown(reply) {
        match &reply.parts[index] {
            Part::Call { arguments, .. } => deltas.push((index, &**arguments, true)),
            other if other.words().is_empty() => deltas.push((index, "", true)),
            other => {
                let mut texts = reply.deltas(other.words()).peekable();
                while let Some(text) = texts.next() {
                    deltas.push((index, text, texts.peek().is_none()));
                }
            }
        }
    }
    // The finish reason comes with the last delta, or awkwardly in a chunk of its own.
    let last = deltas.pop_if(|_| !reply.breaks_off() && !reply.is_awkward());
    for (index, text, ends) in deltas {
        send(out, events, &candidate(reply, &id, &[part(reply, index, text, ends)], false));
    }
    match (reply.end, last) {
        (End::Dropped, _) => return,
        (End::Failed, _) => {
            send(out, events, &Failure::in_mid_stream(Api::Gemini).body(Api::Gemini))
        }
        (_, Some((index, text, _))) => {
            send(out, events, &candidate(reply, &id, &[part(reply, index, text, true)], true));
        }
        (_, None) => send(
            out,
            events,
            &candidate(reply, &id, &[WirePart { text: Some(""), ..WirePart::default() }], true),
        ),
    }
    if !events {
        out.piece("]");
    }
}

/// The indexes of the parts that the client gets.
fn shown(reply: &Outgoing) -> impl Iterator<Item = usize> {
    (0..reply.parts.len()).filter(|&index| !is_malformed(&reply.parts[index]))
}

fn is_malformed(part: &Part) -> bool {
    matches!(part, Part::Call { arguments, .. } if as_object(arguments).is_none())
}

fn candidate<'a>(
    reply: &'a Outgoing,
    id: &'a str,
    parts: &'a [WirePart<'a>],
    finishes: bool,
) -> Chunk<'a> {
    let reason = || match reply.end {
        End::Truncated => "MAX_TOKENS",
        _ if reply.parts.iter().any(is_malformed) => "MALFORMED_FUNCTION_CALL",
        _ => "STOP",
    };
    Chunk {
        candidates: [Candidate {
            content: Content { role: "model", parts },
            index: 0,
            finish_reason: finishes.then(reason),
        }],
        usage_metadata: finishes.then(|| Usage {
            prompt_token_count: reply.usage.input,
            candidates_token_count: reply.usage.output,
            total_token_count: reply.total_tokens(),
        }),
        model_version: &reply.model,
        response_id: id,
    }
}

/// `text` is all of the part, or a delta of it. Its signature comes where it `ends`.
fn part<'a>(reply: &'a Outgoing, index: usize, text: &'a str, ends: bool) -> WirePart<'a> {
    let is_call = |part: &Part| matches!(part, Part::Call { .. });
    let is_first_call =
        || is_call(&reply.parts[index]) && !reply.parts[..index].iter().rev().any(is_call);
    // Clients move a signature between the parts of a reply, so ours is tied to none.
    let is_signed =
        ends && reply.ids_of(index).map_or_else(is_first_call, |ids| !ids.signature.is_empty());
    let signed = WirePart {
        thought_signature: is_signed.then(|| reply.signature(index, "")),
        ..WirePart::default()
    };
    match &reply.parts[index] {
        Part::Call { id, tool, .. } => WirePart {
            function_call: Some(Call { id, name: tool, args: as_object(text) }),
            ..signed
        },
        Part::Reasoning { .. } => WirePart { text: Some(text), thought: Some(true), ..signed },
        _ => WirePart { text: Some(text), ..signed },
    }
}
