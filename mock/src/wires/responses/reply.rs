//! Writes a Responses reply: one output item for each part.

use super::ids;
use crate::model::{Api, Part};
use crate::wires::failure::Failure;
use crate::wires::out::{Nested, Out, Put, Raw};
use crate::wires::outgoing::{End, Outgoing};

const TEXT: &str = r#"{"type":"output_text","text":$,"annotations":[],"logprobs":[]}"#;
const SUMMARY: &str = r#"{"type":"summary_text","text":$}"#;

pub(in crate::wires) fn whole(out: &mut Out, reply: &Outgoing) {
    response(reply, status(reply)).put(out);
}

pub(in crate::wires) fn stream(out: &mut Out, reply: &Outgoing) {
    let mut started = Out::new();
    response(reply, "in_progress").put(&mut started);
    let mut events = Events { out, sent: 0 };
    events.send("response.created", r#""response":$"#, &[&started]);
    events.send("response.in_progress", r#""response":$"#, &[&started]);
    for index in 0..reply.parts.len() {
        if reply.is_awkward() {
            events.out.piece(": keep-alive\n\n", &[]);
        }
        stream_item(&mut events, reply, index);
    }
    let name = match reply.end {
        End::Dropped => return,
        End::Finished => "response.completed",
        End::Truncated => "response.incomplete",
        End::Failed => {
            // The spec has these fields at the top. The service nests them, and the SDKs look there.
            let message = Failure::in_mid_stream(Api::Responses).message;
            let error = Nested(r#""code":"server_error","message":$,"param":null"#, &[&message]);
            events.send("error", r#"$,"error":{"type":"server_error",$}"#, &[&error, &error]);
            "response.failed"
        }
    };
    events.send(name, r#""response":$"#, &[&response(reply, status(reply))]);
}

struct Events<'a> {
    out: &'a mut Out,
    sent: usize,
}

impl Events<'_> {
    fn send(&mut self, name: &str, fields: &str, values: &[&dyn Put]) {
        self.out.event(name, r#","sequence_number":$,$"#, &[&self.sent, &Nested(fields, values)]);
        self.sent += 1;
    }
}

/// The events that carry a text inside an item. Each template is given the item's place first.
struct TextEvents {
    part_added: &'static str,
    part_done: &'static str,
    /// The fields of those two, and the shape of the part in them.
    part: [&'static str; 2],
    /// The event's name, and its fields.
    delta: [&'static str; 2],
    done: [&'static str; 2],
}

const TEXT_EVENTS: TextEvents = TextEvents {
    part_added: "response.content_part.added",
    part_done: "response.content_part.done",
    part: [r#"$,"content_index":0,"part":$"#, TEXT],
    delta: ["response.output_text.delta", r#"$,"content_index":0,"delta":$,"logprobs":[]"#],
    done: ["response.output_text.done", r#"$,"content_index":0,"text":$,"logprobs":[]"#],
};

const SUMMARY_EVENTS: TextEvents = TextEvents {
    part_added: "response.reasoning_summary_part.added",
    part_done: "response.reasoning_summary_part.done",
    part: [r#"$,"summary_index":0,"part":$"#, SUMMARY],
    delta: ["response.reasoning_summary_text.delta", r#"$,"summary_index":0,"delta":$"#],
    done: ["response.reasoning_summary_text.done", r#"$,"summary_index":0,"text":$"#],
};

fn stream_item(events: &mut Events<'_>, reply: &Outgoing, index: usize) {
    const ITEM: &str = r#""output_index":$,"item":$"#;
    let (part, id) = (&reply.parts[index], ids::of_item(reply, index));
    let (text, ends) = (part.words(), !(reply.is_partial(index) && reply.breaks_off()));
    let mut place = Out::new();
    place.fill(r#""item_id":$,"output_index":$"#, &[&id, &index]);

    events.send("response.output_item.added", ITEM, &[&index, &item(reply, index, &id, false)]);
    match part {
        Part::Call { tool, .. } => {
            for delta in reply.deltas(text) {
                events.send(
                    "response.function_call_arguments.delta",
                    r#"$,"delta":$"#,
                    &[&place, &delta],
                );
            }
            if ends {
                let fields = r#"$,"name":$,"arguments":$"#;
                events.send(
                    "response.function_call_arguments.done",
                    fields,
                    &[&place, tool, &text],
                );
            }
        }
        // A real model may reason with no summary.
        Part::Reasoning { .. } if text.is_empty() => {}
        _ => {
            let TextEvents { part_added, part_done, part: [fields, shape], delta, done } =
                if matches!(part, Part::Text { .. }) { TEXT_EVENTS } else { SUMMARY_EVENTS };
            events.send(part_added, fields, &[&place, &Nested(shape, &[&""])]);
            reply.deltas(text).for_each(|text| events.send(delta[0], delta[1], &[&place, &text]));
            if ends {
                events.send(done[0], done[1], &[&place, &text]);
                events.send(part_done, fields, &[&place, &Nested(shape, &[&text])]);
            }
        }
    }
    if ends {
        events.send("response.output_item.done", ITEM, &[&index, &item(reply, index, &id, true)]);
    }
}

/// An output item, as it starts or when it is `done`.
fn item(reply: &Outgoing, index: usize, id: &str, done: bool) -> impl Put {
    move |out: &mut Out| {
        let part = &reply.parts[index];
        let (status, text) = match done {
            false => ("in_progress", ""),
            true if reply.is_partial(index) => ("incomplete", part.words()),
            true => ("completed", part.words()),
        };
        let shown = |shape, show: bool| {
            move |out: &mut Out| {
                if show {
                    out.fill(shape, &[&text]);
                }
            }
        };
        match part {
            Part::Call { id: call, tool, .. } => {
                out.fill(
                    r#"{"id":$,"type":"function_call","status":$,"call_id":$,"name":$,"arguments":$"#,
                    &[&id, &status, call, tool, &text],
                );
                match reply.echo.namespaces.as_ref().and_then(|of| of.get(tool)) {
                    Some(namespace) => out.fill(r#","namespace":$}"#, &[namespace]),
                    None => out.raw("}"),
                }
            }
            Part::Reasoning { .. } => {
                let signature = reply.signature(index, id);
                let encrypted = Some(&*signature).filter(|signature| !signature.is_empty());
                out.fill(
                    r#"{"id":$,"type":"reasoning","summary":[$],"encrypted_content":$}"#,
                    &[&id, &shown(SUMMARY, !text.is_empty()), &encrypted],
                );
            }
            _ => out.fill(
                r#"{"id":$,"type":"message","status":$,"role":"assistant","content":[$]}"#,
                &[&id, &status, &shown(TEXT, done)],
            ),
        }
    }
}

fn status(reply: &Outgoing) -> &'static str {
    match reply.end {
        End::Finished | End::Dropped => "completed",
        End::Truncated => "incomplete",
        End::Failed => "failed",
    }
}

fn response(reply: &Outgoing, status: &'static str) -> impl Put {
    move |out: &mut Out| {
        out.fill(
            concat!(
                r#"{"id":$,"object":"response","created_at":1767225600,"status":$,"model":$,"#,
                r#""parallel_tool_calls":true,"tool_choice":"auto","tools":[],"error":"#,
            ),
            &[&reply.id("resp_"), &status, &reply.model],
        );
        match status {
            "failed" => out.fill(
                r#"{"code":"server_error","message":$},"incomplete_details":null"#,
                &[&Failure::in_mid_stream(Api::Responses).message],
            ),
            "incomplete" => out.raw(r#"null,"incomplete_details":{"reason":"max_output_tokens"}"#),
            _ => out.raw(r#"null,"incomplete_details":null"#),
        }
        if let Some(options) = &reply.echo.text {
            out.fill(r#","text":$"#, &[&Raw(options)]);
        }
        if let "in_progress" | "failed" = status {
            return out.raw(r#","output":[],"usage":null}"#);
        }
        out.raw(r#","output":["#);
        out.join(0..reply.parts.len(), |out, index| {
            item(reply, index, &ids::of_item(reply, index), true).put(out);
        });
        out.fill(
            concat!(
                r#"],"usage":{"input_tokens":$,"output_tokens":$,"total_tokens":$,"#,
                r#""input_tokens_details":{"cached_tokens":0,"cache_write_tokens":0},"#,
                r#""output_tokens_details":{"reasoning_tokens":0}}}"#,
            ),
            &[&reply.usage.input, &reply.usage.output, &reply.total_tokens()],
        );
    }
}
