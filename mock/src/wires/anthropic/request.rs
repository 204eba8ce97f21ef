//! Reads a Messages request.

use crate::model::Role;
use crate::model::rules::{Breach, Rule};
use crate::wires::failure::Failure;
use crate::wires::incoming::{self, Incoming, inline_file, is_plain_name, linked_file};
use crate::wires::json::LazyJson;
use crate::wires::store::{Link, StoredReplies};
use crate::wires::{signature, tools};

/// Returns where it joins its thread, if it is on one.
pub(in crate::wires) fn read(
    incoming: &mut Incoming,
    body: &LazyJson<'_>,
    store: &StoredReplies,
) -> Option<Link> {
    let previous = body["thread"]["previous_message_id"].as_text();
    if let Some(id) = previous {
        // A thread keeps its tools and its system prompt.
        store.recall(id, incoming, |incoming, earlier| {
            if body["tools"].is_null() {
                tools::read(incoming, &earlier["tools"]).ok();
            }
            read_turn(incoming, earlier);
        });
    } else if body["messages"].items().is_empty() {
        incoming.object(Rule::NoMessages, || {
            Failure::new("messages: at least one message is required")
        });
    }
    let format = body["output_config"]["format"].or(&body["output_format"]);
    incoming.output_schema(&format["schema"]);
    read_turn(incoming, body);
    incoming.check_history(word);
    let link = Link { previous: previous.map(str::to_owned), conversation: None };
    (!body["thread"].is_null()).then_some(link)
}

fn read_turn(incoming: &mut Incoming, body: &LazyJson<'_>) {
    if !body["system"].is_null() {
        incoming.request.system.clear();
        incoming.system(&body["system"]);
    }
    let messages = body["messages"].items();
    incoming.each(&body["messages"], |incoming, message| {
        let role = match message["role"].text() {
            "system" => return incoming.system(&message["content"]),
            "assistant" => Role::Assistant,
            _ => Role::User,
        };
        let blocks = message["content"].items();
        let next_role = messages.get(incoming.at + 1).map(|next| next["role"].text());
        let is_prefill = role == Role::Assistant && next_role.is_none();
        check_message(incoming, blocks, is_prefill);
        // Messages of one role are merged, so the reply may go on in the next.
        if next_role != Some("assistant")
            && blocks.last().is_some_and(|last| kind(last) == "thinking")
        {
            let at = incoming.at;
            incoming.object(Rule::DanglingReasoning, || {
                Failure::new(format!(
                    "messages.{at}: The final block in an assistant message cannot be `thinking`."
                ))
            });
        }
        if role == Role::User && blocks.first().is_some_and(|first| kind(first) != "tool_result") {
            incoming.end_message();
        }
        for (nth, block) in blocks.iter().enumerate() {
            check_block(incoming, block, nth);
            read_block(incoming, role, block);
        }
    });
}

fn kind<'a>(block: &'a LazyJson<'_>) -> &'a str {
    block["type"].text()
}

fn read_block(incoming: &mut Incoming, role: Role, block: &LazyJson<'_>) {
    match kind(block) {
        "" | "text" => incoming.text(role, block["text"].or(block)),
        "thinking" => incoming.reasoning(block["thinking"].text()),
        "tool_use" => {
            let input = block["input"].raw().unwrap_or("{}");
            incoming.push(Role::Assistant, incoming::call(&block["id"], &block["name"], input));
        }
        "tool_result" => {
            let is_error = Some(block["is_error"].is_true());
            let result = incoming::result(&block["tool_use_id"], &block["content"], is_error);
            incoming.push(Role::Tool, result);
        }
        "image" | "document" => {
            let (source, title) = (&block["source"], block["title"].text());
            let media_type = source["media_type"].text();
            let file = match kind(source) {
                "base64" => inline_file(media_type, title, source["data"].text()),
                _ => linked_file(media_type, title, source["url"].or(&source["file_id"]).text()),
            };
            incoming.push(role, file);
        }
        _ => {}
    }
}

fn is_empty(content: &[LazyJson<'_>]) -> bool {
    content.iter().all(|block| block.as_text() == Some(""))
}

fn check_message(incoming: &mut Incoming, blocks: &[LazyJson<'_>], is_prefill: bool) {
    let at = incoming.at;
    if is_empty(blocks) && !is_prefill {
        incoming.object(Rule::EmptyContent, || {
            Failure::new(format!(
                "messages.{at}: all messages must have non-empty content except for the optional \
                 final assistant message"
            ))
        });
    }
    if is_prefill && !is_empty(blocks) && refuses_prefill(&incoming.request.model) {
        incoming.object(Rule::Prefill, || {
            Failure::new(
                "This model does not support assistant message prefill. The conversation must \
                 end with a user message.",
            )
        });
    }
}

/// Whether it is named as `claude-opus-4-6` is, with that version or a later one.
fn refuses_prefill(model: &str) -> bool {
    // A date does not fit in a byte, so it is never taken for a minor version.
    let mut version = model.split(['-', '.', '@']).filter_map(|word| word.parse::<u8>().ok());
    model.starts_with("claude-") && (version.next(), version.next()) >= (Some(4), Some(6))
}

fn check_block(incoming: &mut Incoming, block: &LazyJson<'_>, nth: usize) {
    let (rule, rest) = match kind(block) {
        "text" if block["text"].text().is_empty() => {
            let failure = || Failure::new("messages: text content blocks must be non-empty");
            return incoming.object(Rule::EmptyContent, failure);
        }
        "tool_use" if !is_plain_name(block["id"].text()) => {
            (Rule::CallId, ".tool_use.id: String should match pattern '^[a-zA-Z0-9_-]+$'")
        }
        "tool_result" if block["is_error"].is_true() && is_empty(block["content"].items()) => {
            (Rule::ResultShape, ".tool_result: content cannot be empty if `is_error` is true")
        }
        "thinking" if is_badly_signed(block) => {
            (Rule::Signature, ": Invalid `signature` in `thinking` block")
        }
        _ => return,
    };
    let at = incoming.at;
    incoming.object(rule, || Failure::new(format!("messages.{at}.content.{nth}{rest}")));
}

fn is_badly_signed(thinking: &LazyJson<'_>) -> bool {
    let (given, text) = (thinking["signature"].text(), thinking["thinking"].text());
    // The signature holds the reasoning, so a client may leave the text out.
    given.is_empty() || (!text.is_empty() && signature::is_broken(given, text))
}

fn word(breach: &Breach<'_>, at: usize) -> Failure {
    let (part, ids) = (breach.part, breach.ids.join(", "));
    Failure::new(match breach.rule {
        Rule::UnansweredCall => format!(
            "messages.{at}: `tool_use` ids were found without `tool_result` blocks immediately \
             after: {ids}. Each `tool_use` block must have a corresponding `tool_result` block in \
             the next message."
        ),
        Rule::OrphanResult => format!(
            "messages.{at}.content.{part}: unexpected `tool_use_id` found in `tool_result` \
             blocks: {ids}. Each `tool_result` block must have a corresponding `tool_use` block \
             in the previous message."
        ),
        Rule::DuplicateCallId => {
            format!("messages.{at}.content.{part}: `tool_use` ids must be unique")
        }
        _ => format!(
            "messages.{at}.content.{part}: each tool_use must have a single result. Found \
             multiple `tool_result` blocks with id: {ids}"
        ),
    })
}
