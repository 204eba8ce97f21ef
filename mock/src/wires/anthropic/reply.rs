//! Writes a Messages reply: one content block for each part.

use super::REDACTED;
use crate::model::{Api, Part};
use crate::wires::failure::Failure;
use crate::wires::out::{Nested, Out, Put, Raw};
use crate::wires::outgoing::{End, Outgoing, as_object};

pub(in crate::wires) fn whole(out: &mut Out, reply: &Outgoing) {
    let content = |out: &mut Out| {
        out.join(0..reply.parts.len(), |out, index| block(reply, index, true).put(out));
    };
    message(reply, &content, Some(stop_reason(reply)), reply.usage.output).put(out);
}

pub(in crate::wires) fn stream(out: &mut Out, reply: &Outgoing) {
    let output_so_far = reply.usage.output.min(1);
    out.event(
        "message_start",
        r#","message":$"#,
        &[&message(reply, &Raw(""), None, output_so_far)],
    );
    for (index, part) in reply.parts.iter().enumerate() {
        let start = block(reply, index, false);
        out.event("content_block_start", r#","index":$,"content_block":$"#, &[&index, &start]);
        if index == 0 || reply.is_awkward() {
            out.event("ping", "", &[]);
        }
        let mut delta = |shape, text: &str| {
            let delta = Nested(shape, &[&text]);
            out.event("content_block_delta", r#","index":$,"delta":$"#, &[&index, &delta]);
        };
        let (shape, text) = match part {
            Part::Call { arguments, .. } => {
                // A call with no input streams nothing but an empty string.
                let text = if reply.is_awkward() && arguments == "{}" { "" } else { arguments };
                (r#"{"type":"input_json_delta","partial_json":$}"#, text)
            }
            Part::Reasoning { text } => (r#"{"type":"thinking_delta","thinking":$}"#, &**text),
            _ => (r#"{"type":"text_delta","text":$}"#, part.words()),
        };
        if !is_redacted(reply, index) {
            reply.deltas(text).for_each(|text| delta(shape, text));
        }
        if reply.is_partial(index) && reply.breaks_off() {
            break;
        }
        if matches!(part, Part::Reasoning { .. }) && !is_redacted(reply, index) {
            delta(r#"{"type":"signature_delta","signature":$}"#, &reply.signature(index, text));
        }
        out.event("content_block_stop", r#","index":$"#, &[&index]);
    }
    match reply.end {
        End::Dropped => {}
        End::Failed => {
            let failure = Failure::in_mid_stream(Api::Anthropic);
            out.piece("event: error\ndata: $\n\n", &[&failure.body(Api::Anthropic)]);
        }
        End::Finished | End::Truncated => {
            out.event(
                "message_delta",
                concat!(
                    r#","delta":{"stop_reason":$,"stop_sequence":null},"#,
                    r#""usage":{"input_tokens":$,"output_tokens":$}"#,
                ),
                &[&stop_reason(reply), &reply.usage.input, &reply.usage.output],
            );
            out.event("message_stop", "", &[]);
        }
    }
}

fn message(
    reply: &Outgoing,
    content: &dyn Put,
    stop_reason: Option<&str>,
    output: u64,
) -> impl Put {
    move |out: &mut Out| {
        out.fill(
            concat!(
                r#"{"id":$,"type":"message","role":"assistant","model":$,"content":[$],"#,
                r#""stop_reason":$,"stop_sequence":null,"usage":{"input_tokens":$,"#,
                r#""output_tokens":$,"cache_creation_input_tokens":0,"cache_read_input_tokens":0}}"#,
            ),
            &[&reply.id("msg_"), &reply.model, content, &stop_reason, &reply.usage.input, &output],
        );
    }
}

/// A content block, as it starts or when it is `done`.
fn block(reply: &Outgoing, index: usize, done: bool) -> impl Put {
    move |out: &mut Out| {
        let part = &reply.parts[index];
        let text = if done { part.words() } else { "" };
        match part {
            Part::Call { id, tool, .. } => out.fill(
                r#"{"type":"tool_use","id":$,"name":$,"input":$}"#,
                &[id, tool, &Raw(as_object(text).as_deref().unwrap_or("{}"))],
            ),
            Part::Reasoning { .. } if is_redacted(reply, index) => {
                let data = reply.signature(index, text);
                out.fill(r#"{"type":"redacted_thinking","data":$}"#, &[&&*data]);
            }
            Part::Reasoning { .. } => {
                let signature = if done { reply.signature(index, text) } else { "".into() };
                out.fill(
                    r#"{"type":"thinking","thinking":$,"signature":$}"#,
                    &[&text, &&*signature],
                );
            }
            _ => out.fill(r#"{"type":"text","text":$}"#, &[&text]),
        }
    }
}

fn is_redacted(reply: &Outgoing, index: usize) -> bool {
    reply.ids_of(index).is_some_and(|ids| ids.id == REDACTED)
}

fn stop_reason(reply: &Outgoing) -> &'static str {
    match reply.end {
        End::Truncated => "max_tokens",
        _ if reply.has_calls() => "tool_use",
        _ => "end_turn",
    }
}
