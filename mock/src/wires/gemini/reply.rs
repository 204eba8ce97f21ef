//! Writes a `generateContent` reply. A call arrives whole or not at all, and the finish reason is
//! `STOP` even after one.

use crate::model::{Api, Part};
use crate::wires::failure::Failure;
use crate::wires::out::{Nested, Out, Put, Raw};
use crate::wires::outgoing::{End, Outgoing, as_object};

pub(in crate::wires) fn whole(out: &mut Out, reply: &Outgoing) {
    let parts = |out: &mut Out| {
        out.join(shown(reply), |out, index| {
            part(reply, index, reply.parts[index].words(), true).put(out);
        });
    };
    candidate(reply, &parts, true).put(out);
}

/// A stream of `events`, or else of the items of one JSON array.
pub(in crate::wires) fn stream(out: &mut Out, reply: &Outgoing, events: bool) {
    let send = |out: &mut Out, chunk: &dyn Put| match (events, out.pieces()) {
        (true, _) => out.piece("data: $\r\n\r\n", &[chunk]),
        (false, 0) => out.piece("[$", &[chunk]),
        (false, _) => out.piece(",\r\n$", &[chunk]),
    };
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
        send(out, &candidate(reply, &part(reply, index, text, ends), false));
    }
    match (reply.end, last) {
        (End::Dropped, _) => return,
        (End::Failed, _) => send(out, &Failure::in_mid_stream(Api::Gemini).body(Api::Gemini)),
        (_, Some((index, text, _))) => {
            send(out, &candidate(reply, &part(reply, index, text, true), true));
        }
        (_, None) => send(out, &candidate(reply, &Raw(r#"{"text":""}"#), true)),
    }
    if !events {
        out.piece("]", &[]);
    }
}

/// The indexes of the parts that the client gets.
fn shown(reply: &Outgoing) -> impl Iterator<Item = usize> {
    (0..reply.parts.len()).filter(|&index| !is_malformed(&reply.parts[index]))
}

fn is_malformed(part: &Part) -> bool {
    matches!(part, Part::Call { arguments, .. } if as_object(arguments).is_none())
}

fn candidate(reply: &Outgoing, parts: &dyn Put, finishes: bool) -> impl Put {
    move |out: &mut Out| {
        let reason = match reply.end {
            End::Truncated => "MAX_TOKENS",
            _ if finishes && reply.parts.iter().any(is_malformed) => "MALFORMED_FUNCTION_CALL",
            _ => "STOP",
        };
        out.fill(r#"{"candidates":[{"content":{"role":"model","parts":[$]},"index":0"#, &[parts]);
        if finishes {
            out.fill(
                concat!(
                    r#","finishReason":$}],"usageMetadata":{"promptTokenCount":$,"#,
                    r#""candidatesTokenCount":$,"totalTokenCount":$}"#,
                ),
                &[&reason, &reply.usage.input, &reply.usage.output, &reply.total_tokens()],
            );
        } else {
            out.raw("}]");
        }
        out.fill(r#","modelVersion":$,"responseId":$}"#, &[&reply.model, &reply.id("")]);
    }
}

/// `text` is all of the part, or a delta of it. Its signature comes where it `ends`.
fn part(reply: &Outgoing, index: usize, text: &str, ends: bool) -> impl Put {
    move |out: &mut Out| {
        let is_call = |part: &Part| matches!(part, Part::Call { .. });
        let is_first_call =
            || is_call(&reply.parts[index]) && !reply.parts[..index].iter().rev().any(is_call);
        let signed = |out: &mut Out| {
            // Clients move a signature between the parts of a reply, so ours is tied to none.
            if ends
                && reply.ids_of(index).map_or_else(is_first_call, |ids| !ids.signature.is_empty())
            {
                out.fill(r#","thoughtSignature":$"#, &[&&*reply.signature(index, "")]);
            }
        };
        match &reply.parts[index] {
            Part::Call { id, tool, .. } => {
                let arguments = as_object(text).unwrap_or_default();
                let call = Nested(r#"{"id":$,"name":$,"args":$}"#, &[id, tool, &Raw(&arguments)]);
                out.fill(r#"{"functionCall":$$}"#, &[&call, &signed]);
            }
            Part::Reasoning { .. } => out.fill(r#"{"text":$,"thought":true$}"#, &[&text, &signed]),
            _ => out.fill(r#"{"text":$$}"#, &[&text, &signed]),
        }
    }
}
