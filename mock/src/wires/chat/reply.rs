//! Writes a Chat Completions reply. Reasoning goes in `reasoning_content`, as compatible servers
//! send it: OpenAI's own wire has no place for it.

use serde::Serialize;

use crate::model::{Api, Part};
use crate::wires::failure::Failure;
use crate::wires::out::Out;
use crate::wires::outgoing::{CREATED, End, Outgoing};

/// A whole reply, or one chunk of a stream.
#[derive(Serialize)]
struct Completion<'a, C> {
    id: &'a str,
    object: &'a str,
    created: u64,
    model: &'a str,
    choices: &'a [C],
    #[serde(skip_serializing_if = "Option::is_none")]
    usage: Option<Usage>,
}

#[derive(Serialize)]
struct Usage {
    prompt_tokens: u64,
    completion_tokens: u64,
    total_tokens: u64,
}

#[derive(Serialize)]
struct Choice<'a> {
    index: u8,
    message: Message<'a>,
    logprobs: (),
    finish_reason: &'a str,
}

#[derive(Serialize)]
struct DeltaChoice<'a> {
    index: u8,
    delta: Message<'a>,
    finish_reason: Option<&'a str>,
}

/// A whole message, or a delta of one.
#[derive(Default, Serialize)]
struct Message<'a> {
    #[serde(skip_serializing_if = "Option::is_none")]
    role: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    content: Option<Option<&'a str>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    refusal: Option<()>,
    #[serde(skip_serializing_if = "Option::is_none")]
    reasoning_content: Option<&'a str>,
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    tool_calls: &'a [Call<'a>],
}

#[derive(Serialize)]
struct Call<'a> {
    #[serde(skip_serializing_if = "Option::is_none")]
    index: Option<usize>,
    #[serde(skip_serializing_if = "Option::is_none")]
    id: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    r#type: Option<&'a str>,
    function: Function<'a>,
}

#[derive(Serialize)]
struct Function<'a> {
    #[serde(skip_serializing_if = "Option::is_none")]
    name: Option<&'a str>,
    arguments: &'a str,
}

fn call<'a>(index: Option<usize>, [id, tool, arguments]: [&'a str; 3]) -> Call<'a> {
    Call {
        index,
        id: Some(id),
        r#type: Some("function"),
        function: Function { name: Some(tool), arguments },
    }
}

pub(in crate::wires) fn whole(out: &mut Out, reply: &Outgoing) {
    let joined = |wanted: fn(&Part) -> bool| {
        let mut parts = reply.parts.iter().filter(|part| wanted(part)).peekable();
        parts.peek().is_some().then(|| parts.map(Part::words).collect::<String>())
    };
    let text = joined(|part| matches!(part, Part::Text { .. }))
        .or_else(|| (!reply.has_calls()).then(String::new));
    let reasoning = joined(|part| matches!(part, Part::Reasoning { .. }));
    let calls: Vec<_> = calls(reply).map(|it| call(None, it)).collect();
    let message = Message {
        role: Some("assistant"),
        content: Some(text.as_deref()),
        refusal: Some(()),
        reasoning_content: reasoning.as_deref(),
        tool_calls: &calls,
    };
    out.json(&Completion {
        id: &reply.id("chatcmpl-"),
        object: "chat.completion",
        created: CREATED,
        model: &reply.model,
        choices: &[Choice { index: 0, message, logprobs: (), finish_reason: finish(reply) }],
        usage: Some(usage(reply)),
    });
}

pub(in crate::wires) fn stream(out: &mut Out, reply: &Outgoing, include_usage: bool) {
    let id = reply.id("chatcmpl-");
    let event = |out: &mut Out, choices: &[DeltaChoice<'_>], usage| {
        out.data(&Completion {
            id: &id,
            object: "chat.completion.chunk",
            created: CREATED,
            model: &reply.model,
            choices,
            usage,
        });
    };
    let chunk = |out: &mut Out, delta: Message<'_>, finish_reason: Option<&str>| {
        event(out, &[DeltaChoice { index: 0, delta, finish_reason }], None);
    };

    if reply.is_awkward() {
        out.piece(": keep-alive\n\n");
        event(out, &[], None);
    }
    let content = Some((!reply.has_calls()).then_some(""));
    chunk(out, Message { role: Some("assistant"), content, ..Message::default() }, None);
    for part in &reply.parts {
        for text in reply.deltas(part.words()).map(Some) {
            let delta = match part {
                Part::Text { .. } => Message { content: Some(text), ..Message::default() },
                Part::Reasoning { .. } => Message { reasoning_content: text, ..Message::default() },
                _ => break,
            };
            chunk(out, delta, None);
        }
    }

    // Each call is an opening, then its deltas. Awkwardly, the calls take turns.
    let mut steps = Vec::new();
    for (index, call @ [_, _, arguments]) in calls(reply).enumerate() {
        let deltas = [None].into_iter().chain(reply.deltas(arguments).map(Some));
        steps.extend(deltas.enumerate().map(|(turn, delta)| (turn, index, call, delta)));
    }
    if reply.is_awkward() {
        steps.sort_by_key(|(turn, ..)| *turn);
    }
    for (_, index, [id, tool, _], delta) in steps {
        let call = match delta {
            None => call(Some(index), [id, tool, ""]),
            Some(arguments) => Call {
                index: Some(index),
                id: None,
                r#type: None,
                function: Function { name: None, arguments },
            },
        };
        chunk(out, Message { tool_calls: &[call], ..Message::default() }, None);
    }

    match reply.end {
        End::Dropped => {}
        End::Failed => out.data(&Failure::in_mid_stream(Api::Chat).body(Api::Chat)),
        End::Finished | End::Truncated => {
            chunk(out, Message::default(), Some(finish(reply)));
            if include_usage {
                event(out, &[], Some(usage(reply)));
            }
            out.piece("data: [DONE]\n\n");
        }
    }
}

fn usage(reply: &Outgoing) -> Usage {
    Usage {
        prompt_tokens: reply.usage.input,
        completion_tokens: reply.usage.output,
        total_tokens: reply.total_tokens(),
    }
}

/// The id, tool and arguments of each call.
fn calls(reply: &Outgoing) -> impl Iterator<Item = [&str; 3]> {
    reply.parts.iter().filter_map(|part| match part {
        Part::Call { id, tool, arguments } => Some([&**id, tool, arguments]),
        _ => None,
    })
}

fn finish(reply: &Outgoing) -> &'static str {
    match reply.end {
        End::Truncated => "length",
        _ if reply.has_calls() => "tool_calls",
        _ => "stop",
    }
}
