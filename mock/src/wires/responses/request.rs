//! Reads a Responses request, with the history that it continues.

use std::collections::HashSet;

use serde_json::value::RawValue;

use super::ids::{self, ItemId};
use crate::messages::on_one_line;
use crate::model::Role;
use crate::model::rules::{Breach, Rule};
use crate::wires::failure::Failure;
use crate::wires::incoming::{self, Incoming, joined, linked_file};
use crate::wires::json::LazyJson;
use crate::wires::signature;
use crate::wires::store::{Link, StoredReplies};

const LONGEST_CALL_ID: usize = 64;

pub(in crate::wires) fn read(
    incoming: &mut Incoming,
    body: &LazyJson<'_>,
    store: &StoredReplies,
) -> Link {
    incoming.system(&body["instructions"]);
    if let Some(options) = body["text"].raw() {
        incoming.output_schema(&LazyJson::parse_part(options)["format"]["schema"]);
        incoming.echo.text = RawValue::from_string(on_one_line(options)).ok();
    }
    let link = read_earlier(incoming, body, store);
    let others = ["previous_response_id", "conversation", "prompt"];
    if body["input"].items().is_empty() && others.iter().all(|other| body[other].is_null()) {
        incoming.object(Rule::NoMessages, || {
            Failure::new(
                "One of \"input\" or \"previous_response_id\" or 'prompt' or 'conversation' must \
                 be provided.",
            )
            .code("missing_required_parameter")
        });
    }
    let (items, mut seen) = (body["input"].items(), HashSet::new());
    incoming.each(&body["input"], |incoming, item| {
        check_item(incoming, item, items.get(incoming.at + 1), &mut seen);
        read_item(incoming, item, store);
    });
    incoming.check_history(word);
    link
}

fn read_earlier(incoming: &mut Incoming, body: &LazyJson<'_>, store: &StoredReplies) -> Link {
    let previous = body["previous_response_id"].as_text();
    let conversation = body["conversation"]["id"].or(&body["conversation"]).as_text();
    let Some(id) = previous.or(conversation) else { return Link::default() };
    if previous.and(conversation).is_some() {
        incoming.object(Rule::PreviousResponse, || {
            Failure::new(
                "Mutually exclusive parameters: 'previous_response_id' and 'conversation'.",
            )
            .code("mutually_exclusive_parameters")
        });
    } else if id.strip_prefix("resp_").is_some_and(ids::is_unstored) {
        incoming.object(Rule::PreviousResponse, || {
            Failure::new(format!("Previous response with id '{id}' not found."))
                .param("previous_response_id")
                .code("previous_response_not_found")
        });
    }
    let last = store.recall(id, incoming, |incoming, earlier| {
        earlier["input"].items().iter().for_each(|item| read_item(incoming, item, store));
    });
    let previous = last.as_deref().or(previous);
    Link { previous: previous.map(str::to_owned), conversation: conversation.map(str::to_owned) }
}

/// An item's type, which a message or a reference may leave out.
fn kind<'a>(item: &'a LazyJson<'_>) -> &'a str {
    let is_reference = || item["role"].is_null() && !item["id"].is_null();
    item["type"]
        .as_text()
        .unwrap_or_else(|| if is_reference() { "item_reference" } else { "message" })
}

fn read_item(incoming: &mut Incoming, item: &LazyJson<'_>, store: &StoredReplies) {
    match kind(item) {
        "message" => read_message(incoming, item["role"].text(), item["content"].or(item)),
        "reasoning" => {
            let summary = &item["summary"];
            let text = if summary.items().is_empty() { &item["content"] } else { summary };
            incoming.reasoning(&joined(text));
        }
        "function_call" => {
            let call = incoming::call(&item["call_id"], &item["name"], item["arguments"].text());
            incoming.push(Role::Assistant, call);
        }
        "function_call_output" => {
            incoming.push(Role::Tool, incoming::result(&item["call_id"], &item["output"], None));
        }
        "item_reference" => {
            let part = ItemId::parse(item["id"].text()).and_then(|id| {
                store.get(&format!("resp_{}", id.serial))?.reply.get(id.index).cloned()
            });
            match part {
                Some(part) => incoming.push(Role::Assistant, part),
                None => incoming.began_elsewhere = true,
            }
        }
        "compaction" => incoming.began_elsewhere = true,
        _ => {}
    }
}

fn read_message(incoming: &mut Incoming, role: &str, content: &LazyJson<'_>) {
    let role = match role {
        "system" | "developer" => return incoming.system(content),
        "assistant" => Role::Assistant,
        _ => {
            incoming.end_message();
            Role::User
        }
    };
    for block in content.items() {
        if let "input_image" | "input_file" = block["type"].text() {
            let inline = block["image_url"].or(&block["file_data"]);
            let link = inline.or(&block["file_url"]).or(&block["file_id"]);
            incoming.push(role, linked_file("", block["filename"].text(), link.text()));
        } else {
            incoming.text(role, block["text"].or(&block["refusal"]).or(block));
        }
    }
}

/// `seen` holds the ids of the items before this one.
fn check_item<'a>(
    incoming: &mut Incoming,
    item: &'a LazyJson<'a>,
    next: Option<&LazyJson<'_>>,
    seen: &mut HashSet<&'a str>,
) {
    let (at, kind) = (incoming.at, kind(item));
    let length = item["call_id"].text().chars().count();
    if length > LONGEST_CALL_ID {
        incoming.object(Rule::CallId, || {
            Failure::long_string(format!("input[{at}].call_id"), LONGEST_CALL_ID, length)
        });
    }
    if kind == "function_call_output" && item["output"].is_null() {
        incoming.object(Rule::ResultShape, || Failure::missing(format!("input[{at}].output")));
    }
    let Some(id) = item["id"].as_text().filter(|id| !id.is_empty()) else { return };
    if kind == "function_call" && !id.starts_with("fc") {
        incoming.object(Rule::ItemId, || {
            let reason = format!("'{id}'. Expected an ID that begins with 'fc'.");
            Failure::invalid(format!("input[{at}].id"), "invalid_value", &reason)
        });
    }
    if !seen.insert(id) {
        incoming.object(Rule::DuplicateItem, || {
            in_input(format!(
                "Duplicate item found with id {id}. Remove duplicate items from your input and \
                 try again."
            ))
        });
    }

    let Some(ours) = ItemId::parse(id) else { return };
    let encrypted = item["encrypted_content"].as_text();
    if encrypted.is_some_and(|content| signature::is_broken(content, id)) {
        incoming.object(Rule::Signature, || {
            Failure::new(format!("The encrypted content for item {id} could not be verified."))
                .code("invalid_encrypted_content")
        });
    }
    let needs_lookup = kind == "item_reference" || (kind == "reasoning" && encrypted.is_none());
    if needs_lookup && ids::is_unstored(ours.serial) {
        incoming.object(Rule::UnstoredItem, || {
            in_input(format!(
                "Item with id '{id}' not found. Items are not persisted when `store` is set to \
                 false. Try again with `store` set to true, or remove this item from your input."
            ))
            .status(404)
        });
    }
    // A request with no stored items gives the provider nothing to compare it with.
    if ids::is_unstored(ours.serial) {
        return;
    }
    if let Some(reasoning) = ours.reasoning().filter(|reasoning| !seen.contains(&**reasoning)) {
        incoming.object(Rule::MissingReasoning, || {
            in_input(format!(
                "Item '{id}' of type '{kind}' was provided without its required 'reasoning' \
                 item: '{reasoning}'."
            ))
        });
    }
    if ours.leads_on && next.is_none_or(|next| next["role"].text() == "user") {
        incoming.object(Rule::DanglingReasoning, || {
            in_input(format!(
                "Item '{id}' of type 'reasoning' was provided without its required following item."
            ))
        });
    }
}

fn in_input(message: String) -> Failure {
    Failure::new(message).param("input")
}

fn word(breach: &Breach<'_>, _: usize) -> Failure {
    let id = breach.ids[0];
    in_input(match breach.rule {
        Rule::UnansweredCall => format!("No tool output found for function call {id}."),
        _ => format!("No tool call found for function call output with call_id {id}."),
    })
}
