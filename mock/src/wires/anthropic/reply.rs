//! Writes a Messages reply: one content block for each part.

use std::borrow::Cow;

use serde::Serialize;
use serde_json::value::RawValue;

use super::REDACTED;
use crate::model::{Api, Part};
use crate::wires::failure::Failure;
use crate::wires::out::Out;
use crate::wires::outgoing::{End, Outgoing, as_object};

#[derive(Serialize)]
struct Message<'a> {
    id: String,
    r#type: &'a str,
    role: &'a str,
    model: &'a str,
    content: Vec<Block<'a>>,
    stop_reason: Option<&'a str>,
    stop_sequence: (),
    usage: Usage,
}

#[derive(Serialize)]
struct Usage {
    input_tokens: u64,
    output_tokens: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    cache_creation_input_tokens: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    cache_read_input_tokens: Option<u64>,
}

#[derive(Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Block<'a> {
    Text { text: &'a str },
    Thinking { thinking: &'a str, signature: Cow<'a, str> },
    RedactedThinking { data: Cow<'a, str> },
    ToolUse { id: &'a str, name: &'a str, input: Cow<'a, RawValue> },
}

#[derive(Serialize)]
#[serde(tag = "type")]
enum Delta<'a> {
    #[serde(rename = "text_delta")]
    Text { text: &'a str },
    #[serde(rename = "thinking_delta")]
    Thinking { thinking: &'a str },
    #[serde(rename = "input_json_delta")]
    InputJson { partial_json: &'a str },
    #[serde(rename = "signature_delta")]
    Signature { signature: &'a str },
}

#[derive(Serialize)]
struct Stop<'a> {
    stop_reason: &'a str,
    stop_sequence: (),
}

#[derive(Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Event<'a> {
    MessageStart { message: Message<'a> },
    ContentBlockStart { index: usize, content_block: Block<'a> },
    Ping,
    ContentBlockDelta { index: usize, delta: Delta<'a> },
    ContentBlockStop { index: usize },
    MessageDelta { delta: Stop<'a>, usage: Usage },
    MessageStop,
}

pub(in crate::wires) fn whole(out: &mut Out, reply: &Outgoing) {
    let content = (0..reply.parts.len()).map(|index| block(reply, index, true)).collect();
    out.json(&message(reply, content, Some(stop_reason(reply)), reply.usage.output));
}

pub(in crate::wires) fn stream(out: &mut Out, reply: &Outgoing) {
    out.event(
        "message_start",
        &Event::MessageStart {
            message: message(reply, Vec::new(), None, reply.usage.output.min(1)),
        },
    );
    for (index, part) in reply.parts.iter().enumerate() {
        out.event(
            "content_block_start",
            &Event::ContentBlockStart { index, content_block: block(reply, index, false) },
        );
        if index == 0 || reply.is_awkward() {
            out.event("ping", &Event::Ping);
        }
        let mut send = |delta: Delta<'_>| {
            out.event("content_block_delta", &Event::ContentBlockDelta { index, delta })
        };
        // A call with no input streams nothing but an empty string.
        let text = match part {
            Part::Call { arguments, .. } if reply.is_awkward() && arguments == "{}" => "",
            _ => part.words(),
        };
        for text in reply.deltas(text).filter(|_| !is_redacted(reply, index)) {
            send(match part {
                Part::Call { .. } => Delta::InputJson { partial_json: text },
                Part::Reasoning { .. } => Delta::Thinking { thinking: text },
                _ => Delta::Text { text },
            });
        }
        if reply.is_partial(index) && reply.breaks_off() {
            break;
        }
        if matches!(part, Part::Reasoning { .. }) && !is_redacted(reply, index) {
            send(Delta::Signature { signature: &reply.signature(index, text) });
        }
        out.event("content_block_stop", &Event::ContentBlockStop { index });
    }
    match reply.end {
        End::Dropped => {}
        End::Failed => {
            out.event("error", &Failure::in_mid_stream(Api::Anthropic).body(Api::Anthropic))
        }
        End::Finished | End::Truncated => {
            out.event(
                "message_delta",
                &Event::MessageDelta {
                    delta: Stop { stop_reason: stop_reason(reply), stop_sequence: () },
                    usage: usage(reply, reply.usage.output, None),
                },
            );
            out.event("message_stop", &Event::MessageStop);
        }
    }
}

fn usage(reply: &Outgoing, output_tokens: u64, cached: Option<u64>) -> Usage {
    Usage {
        input_tokens: reply.usage.input,
        output_tokens,
        cache_creation_input_tokens: cached,
        cache_read_input_tokens: cached,
    }
}

fn message<'a>(
    reply: &'a Outgoing,
    content: Vec<Block<'a>>,
    stop_reason: Option<&'a str>,
    output: u64,
) -> Message<'a> {
    Message {
        id: reply.id("msg_"),
        r#type: "message",
        role: "assistant",
        model: &reply.model,
        content,
        stop_reason,
        stop_sequence: (),
        usage: usage(reply, output, Some(0)),
    }
}

/// A content block, as it starts or when it is `done`.
fn block(reply: &Outgoing, index: usize, done: bool) -> Block<'_> {
    let part = &reply.parts[index];
    let text = if done { part.words() } else { "" };
    match part {
        Part::Call { id, tool, .. } => Block::ToolUse {
            id,
            name: tool,
            input: as_object(text).or_else(|| as_object("{}")).expect("`{}` is an object"),
        },
        Part::Reasoning { .. } if is_redacted(reply, index) => {
            Block::RedactedThinking { data: reply.signature(index, text) }
        }
        Part::Reasoning { .. } => Block::Thinking {
            thinking: text,
            signature: if done { reply.signature(index, text) } else { "".into() },
        },
        _ => Block::Text { text },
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
