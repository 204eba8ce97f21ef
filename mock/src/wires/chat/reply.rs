//! Writes a Chat Completions reply. Reasoning goes in `reasoning_content`, as compatible servers
//! send it: OpenAI's own wire has no place for it.

use crate::model::{Api, Part};
use crate::wires::failure::Failure;
use crate::wires::out::{Nested, Out, Put, Raw};
use crate::wires::outgoing::{End, Outgoing};

pub(in crate::wires) fn whole(out: &mut Out, reply: &Outgoing) {
    let joined = |wanted: fn(&Part) -> bool| {
        let mut parts = reply.parts.iter().filter(|part| wanted(part)).peekable();
        parts.peek().is_some().then(|| parts.map(Part::words).collect::<String>())
    };
    let text = joined(|part| matches!(part, Part::Text { .. }));
    let text = text.or_else(|| (!reply.has_calls()).then(String::new));
    let extras = |out: &mut Out| {
        if let Some(reasoning) = joined(|part| matches!(part, Part::Reasoning { .. })) {
            out.fill(r#","reasoning_content":$"#, &[&reasoning]);
        }
        if reply.has_calls() {
            out.raw(r#","tool_calls":["#);
            out.join(calls(reply), |out, [id, tool, arguments]| {
                let call = r#"{"id":$,"type":"function","function":{"name":$,"arguments":$}}"#;
                out.fill(call, &[&id, &tool, &arguments]);
            });
            out.raw("]");
        }
    };
    out.fill(
        concat!(
            r#"{"id":$,"object":"chat.completion","created":1767225600,"model":$,"choices":[{"#,
            r#""index":0,"message":{"role":"assistant","content":$,"refusal":null$},"#,
            r#""logprobs":null,"finish_reason":$}],"usage":$}"#,
        ),
        &[&reply.id("chatcmpl-"), &reply.model, &text, &extras, &finish(reply), &usage(reply)],
    );
}

pub(in crate::wires) fn stream(out: &mut Out, reply: &Outgoing, include_usage: bool) {
    let mut head = Out::new();
    head.fill(
        r#"{"id":$,"object":"chat.completion.chunk","created":1767225600,"model":$,"choices":"#,
        &[&reply.id("chatcmpl-"), &reply.model],
    );
    let chunk = |out: &mut Out, delta: Nested<'_>, finish: Option<&str>| {
        out.data(r#"$[{"index":0,"delta":{$},"finish_reason":$}]}"#, &[&head, &delta, &finish]);
    };

    if reply.is_awkward() {
        out.piece(": keep-alive\n\n", &[]);
        out.data("$[]}", &[&head]);
    }
    let content = if reply.has_calls() { "null" } else { r#""""# };
    chunk(out, Nested(r#""role":"assistant","content":$"#, &[&Raw(content)]), None);
    for part in &reply.parts {
        let field = match part {
            Part::Text { .. } => r#""content":$"#,
            Part::Reasoning { .. } => r#""reasoning_content":$"#,
            _ => continue,
        };
        reply.deltas(part.words()).for_each(|delta| chunk(out, Nested(field, &[&delta]), None));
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
        let opening = concat!(
            r#""tool_calls":[{"index":$,"id":$,"type":"function","#,
            r#""function":{"name":$,"arguments":""}}]"#,
        );
        let more = r#""tool_calls":[{"index":$,"function":{"arguments":$}}]"#;
        match delta {
            None => chunk(out, Nested(opening, &[&index, &id, &tool]), None),
            Some(delta) => chunk(out, Nested(more, &[&index, &delta]), None),
        }
    }

    match reply.end {
        End::Dropped => {}
        End::Failed => out.data("$", &[&Failure::in_mid_stream(Api::Chat).body(Api::Chat)]),
        End::Finished | End::Truncated => {
            chunk(out, Nested("", &[]), Some(finish(reply)));
            if include_usage {
                out.data(r#"$[],"usage":$}"#, &[&head, &usage(reply)]);
            }
            out.data("[DONE]", &[]);
        }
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

fn usage(reply: &Outgoing) -> impl Put {
    |out: &mut Out| {
        out.fill(
            r#"{"prompt_tokens":$,"completion_tokens":$,"total_tokens":$}"#,
            &[&reply.usage.input, &reply.usage.output, &reply.total_tokens()],
        );
    }
}
