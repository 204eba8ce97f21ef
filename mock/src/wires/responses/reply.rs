//! Writes a Responses reply: one output item for each part.

use std::borrow::Cow;

use serde::Serialize;
use serde_json::value::RawValue;

use super::ids;
use crate::model::{Api, Part};
use crate::wires::failure::Failure;
use crate::wires::out::Out;
use crate::wires::outgoing::{CREATED, End, Outgoing};

type Empty = [(); 0];

#[derive(Serialize)]
struct Response<'a> {
    id: String,
    object: &'a str,
    created_at: u64,
    status: &'a str,
    model: &'a str,
    parallel_tool_calls: bool,
    tool_choice: &'a str,
    tools: Empty,
    error: Option<Error>,
    incomplete_details: Option<Reason>,
    #[serde(skip_serializing_if = "Option::is_none")]
    text: Option<&'a RawValue>,
    output: Vec<Item<'a>>,
    usage: Option<Usage>,
}

#[derive(Serialize)]
struct Error {
    code: &'static str,
    message: String,
}

#[derive(Serialize)]
struct Reason {
    reason: &'static str,
}

#[derive(Serialize)]
struct Usage {
    input_tokens: u64,
    output_tokens: u64,
    total_tokens: u64,
    input_tokens_details: InputDetails,
    output_tokens_details: OutputDetails,
}

#[derive(Serialize)]
struct InputDetails {
    cached_tokens: u8,
    cache_write_tokens: u8,
}

#[derive(Serialize)]
struct OutputDetails {
    reasoning_tokens: u8,
}

#[derive(Serialize)]
#[serde(untagged)]
enum Item<'a> {
    Call {
        id: Cow<'a, str>,
        r#type: &'a str,
        status: &'a str,
        call_id: &'a str,
        name: &'a str,
        arguments: &'a str,
        #[serde(skip_serializing_if = "Option::is_none")]
        namespace: Option<&'a String>,
    },
    Reasoning {
        id: Cow<'a, str>,
        r#type: &'a str,
        summary: Vec<Text<'a>>,
        encrypted_content: Option<Cow<'a, str>>,
    },
    Message {
        id: Cow<'a, str>,
        r#type: &'a str,
        status: &'a str,
        role: &'a str,
        content: Vec<Text<'a>>,
    },
}

#[derive(Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Text<'a> {
    OutputText { text: &'a str, annotations: Empty, logprobs: Empty },
    SummaryText { text: &'a str },
}

/// Any event of a stream. Each kind sets a few of the fields.
#[derive(Clone, Copy, Default, Serialize)]
struct Event<'a> {
    r#type: &'a str,
    sequence_number: usize,
    #[serde(skip_serializing_if = "Option::is_none")]
    response: Option<&'a Response<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    item_id: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    output_index: Option<usize>,
    #[serde(skip_serializing_if = "Option::is_none")]
    item: Option<&'a Item<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    content_index: Option<u8>,
    #[serde(skip_serializing_if = "Option::is_none")]
    summary_index: Option<u8>,
    #[serde(skip_serializing_if = "Option::is_none")]
    part: Option<&'a Text<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    delta: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    text: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    logprobs: Option<Empty>,
    #[serde(skip_serializing_if = "Option::is_none")]
    name: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    arguments: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    code: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    message: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    param: Option<()>,
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<NestedError<'a>>,
}

#[derive(Clone, Copy, Serialize)]
struct NestedError<'a> {
    r#type: &'a str,
    code: &'a str,
    message: &'a str,
    param: (),
}

pub(in crate::wires) fn whole(out: &mut Out, reply: &Outgoing) {
    out.json(&response(reply, status(reply)));
}

pub(in crate::wires) fn stream(out: &mut Out, reply: &Outgoing) {
    let started = Event { response: Some(&response(reply, "in_progress")), ..Event::default() };
    let mut events = Events { out, sent: 0 };
    events.send("response.created", started);
    events.send("response.in_progress", started);
    for index in 0..reply.parts.len() {
        if reply.is_awkward() {
            events.out.piece(": keep-alive\n\n");
        }
        stream_item(&mut events, reply, index);
    }
    let name = match reply.end {
        End::Dropped => return,
        End::Finished => "response.completed",
        End::Truncated => "response.incomplete",
        End::Failed => {
            // The spec has these fields at the top. The service nests them, and the SDKs look there.
            let (code, message) =
                ("server_error", &*Failure::in_mid_stream(Api::Responses).message);
            events.send(
                "error",
                Event {
                    code: Some(code),
                    message: Some(message),
                    param: Some(()),
                    error: Some(NestedError { r#type: code, code, message, param: () }),
                    ..Event::default()
                },
            );
            "response.failed"
        }
    };
    events
        .send(name, Event { response: Some(&response(reply, status(reply))), ..Event::default() });
}

struct Events<'a> {
    out: &'a mut Out,
    sent: usize,
}

impl Events<'_> {
    fn send(&mut self, name: &str, event: Event<'_>) {
        self.out.event(name, &Event { r#type: name, sequence_number: self.sent, ..event });
        self.sent += 1;
    }
}

fn stream_item(events: &mut Events<'_>, reply: &Outgoing, index: usize) {
    let (part, id) = (&reply.parts[index], ids::of_item(reply, index));
    let (text, ends) = (part.words(), !(reply.is_partial(index) && reply.breaks_off()));
    let at = Event { output_index: Some(index), ..Event::default() };
    let place = Event { item_id: Some(&id), ..at };
    events.send(
        "response.output_item.added",
        Event { item: Some(&item(reply, index, (&id).into(), false)), ..at },
    );
    match part {
        Part::Call { tool, .. } => {
            for delta in reply.deltas(text) {
                events.send(
                    "response.function_call_arguments.delta",
                    Event { delta: Some(delta), ..place },
                );
            }
            if ends {
                events.send(
                    "response.function_call_arguments.done",
                    Event { name: Some(tool), arguments: Some(text), ..place },
                );
            }
        }
        // A real model may reason with no summary.
        Part::Reasoning { .. } if text.is_empty() => {}
        _ => {
            let (place, logprobs, [added, delta, done, part_done]) = match part {
                Part::Text { .. } => (
                    Event { content_index: Some(0), ..place },
                    Some([]),
                    [
                        "response.content_part.added",
                        "response.output_text.delta",
                        "response.output_text.done",
                        "response.content_part.done",
                    ],
                ),
                _ => (
                    Event { summary_index: Some(0), ..place },
                    None,
                    [
                        "response.reasoning_summary_part.added",
                        "response.reasoning_summary_text.delta",
                        "response.reasoning_summary_text.done",
                        "response.reasoning_summary_part.done",
                    ],
                ),
            };
            events.send(added, Event { part: Some(&text_of(part, "")), ..place });
            reply.deltas(text).for_each(|text| {
                events.send(delta, Event { delta: Some(text), logprobs, ..place })
            });
            if ends {
                events.send(done, Event { text: Some(text), logprobs, ..place });
                events.send(part_done, Event { part: Some(&text_of(part, text)), ..place });
            }
        }
    }
    if ends {
        events.send(
            "response.output_item.done",
            Event { item: Some(&item(reply, index, (&id).into(), true)), ..at },
        );
    }
}

fn text_of<'a>(part: &Part, text: &'a str) -> Text<'a> {
    match part {
        Part::Reasoning { .. } => Text::SummaryText { text },
        _ => Text::OutputText { text, annotations: [], logprobs: [] },
    }
}

/// An output item, as it starts or when it is `done`.
fn item<'a>(reply: &'a Outgoing, index: usize, id: Cow<'a, str>, done: bool) -> Item<'a> {
    let part = &reply.parts[index];
    let (status, text) = match done {
        false => ("in_progress", ""),
        true if reply.is_partial(index) => ("incomplete", part.words()),
        true => ("completed", part.words()),
    };
    let shown = |show: bool| Vec::from_iter(show.then(|| text_of(part, text)));
    match part {
        Part::Call { id: call_id, tool, .. } => Item::Call {
            id,
            r#type: "function_call",
            status,
            call_id,
            name: tool,
            arguments: text,
            namespace: reply.echo.namespaces.as_ref().and_then(|of| of.get(tool)),
        },
        Part::Reasoning { .. } => Item::Reasoning {
            encrypted_content: Some(reply.signature(index, &id)).filter(|it| !it.is_empty()),
            id,
            r#type: "reasoning",
            summary: shown(!text.is_empty()),
        },
        _ => {
            Item::Message { id, r#type: "message", status, role: "assistant", content: shown(done) }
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

fn response<'a>(reply: &'a Outgoing, status: &'a str) -> Response<'a> {
    let has_output = !matches!(status, "in_progress" | "failed");
    Response {
        id: reply.id("resp_"),
        object: "response",
        created_at: CREATED,
        status,
        model: &reply.model,
        parallel_tool_calls: true,
        tool_choice: "auto",
        tools: [],
        error: (status == "failed").then(|| Error {
            code: "server_error",
            message: Failure::in_mid_stream(Api::Responses).message,
        }),
        incomplete_details: (status == "incomplete")
            .then_some(Reason { reason: "max_output_tokens" }),
        text: reply.echo.text.as_deref(),
        output: (0..reply.parts.len())
            .filter(|_| has_output)
            .map(|index| item(reply, index, ids::of_item(reply, index).into(), true))
            .collect(),
        usage: has_output.then(|| Usage {
            input_tokens: reply.usage.input,
            output_tokens: reply.usage.output,
            total_tokens: reply.total_tokens(),
            input_tokens_details: InputDetails { cached_tokens: 0, cache_write_tokens: 0 },
            output_tokens_details: OutputDetails { reasoning_tokens: 0 },
        }),
    }
}
