//! Reads a Chat Completions request.

use crate::model::rules::{Breach, Rule};
use crate::model::{Part, Role};
use crate::wires::failure::Failure;
use crate::wires::incoming::{self, Incoming, inline_file, joined, linked_file};
use crate::wires::json::LazyJson;

const MOST_CALLS: usize = 128;
/// Reports show a limit of 40 and one of 64. The larger refuses no valid request.
const LONGEST_CALL_ID: usize = 64;

pub(in crate::wires) fn read(incoming: &mut Incoming, body: &LazyJson<'_>) {
    if body["messages"].items().is_empty() {
        incoming.object(Rule::NoMessages, || Failure::empty_array("messages".into()));
    }
    incoming.output_schema(&body["response_format"]["json_schema"]["schema"]);
    incoming.each(&body["messages"], read_message);
    incoming.check_history(word);
}

fn read_message(incoming: &mut Incoming, message: &LazyJson<'_>) {
    let (at, role, content) = (incoming.at, message["role"].text(), &message["content"]);
    let may_be_null = match role {
        "system" | "developer" | "user" | "tool" => false,
        "assistant" => ["tool_calls", "function_call", "audio", "refusal"]
            .iter()
            .any(|other| !message[other].is_null()),
        _ => true,
    };
    if content.is_null() && !may_be_null {
        incoming.object(Rule::EmptyContent, || {
            Failure::new("Invalid value for 'content': expected a string, got null.")
                .param(format!("messages.[{at}].content"))
        });
    }
    match role {
        "system" | "developer" => read_system(incoming, content),
        "tool" => {
            incoming.push(Role::Tool, incoming::result(&message["tool_call_id"], content, None));
        }
        "assistant" => read_reply(incoming, message),
        _ => {
            incoming.end_message();
            read_content(incoming, Role::User, content);
        }
    }
}

fn read_system(incoming: &mut Incoming, content: &LazyJson<'_>) {
    // It may not come between a call and its result either, so there it stays in the history.
    if incoming.follows_call() {
        incoming.push(Role::User, Part::Text { text: joined(content) });
    }
    incoming.end_message();
    incoming.system(content);
}

fn read_reply(incoming: &mut Incoming, message: &LazyJson<'_>) {
    let (at, calls) = (incoming.at, &message["tool_calls"]);
    // Nothing may come between calls and their results, not even more of the same reply.
    if incoming.follows_call() {
        incoming.end_message();
    }
    incoming.reasoning(message["reasoning_content"].text());
    read_content(incoming, Role::Assistant, &message["content"]);

    let param = || format!("messages[{at}].tool_calls");
    match calls.items().len() {
        0 if !calls.is_null() => incoming.object(Rule::CallCount, || Failure::empty_array(param())),
        ..=MOST_CALLS => {}
        many => incoming.object(Rule::CallCount, || Failure::long_array(param(), MOST_CALLS, many)),
    }
    for (nth, call) in calls.items().iter().enumerate() {
        let length = call["id"].text().chars().count();
        if length > LONGEST_CALL_ID {
            incoming.object(Rule::CallId, || {
                Failure::long_string(format!("{}[{nth}].id", param()), LONGEST_CALL_ID, length)
            });
        }
        let function = call["function"].or(&call["custom"]);
        let arguments = function["arguments"].text();
        incoming.push(Role::Assistant, incoming::call(&call["id"], &function["name"], arguments));
    }
}

fn read_content(incoming: &mut Incoming, role: Role, content: &LazyJson<'_>) {
    for block in content.items() {
        let kind = block["type"].text();
        let inner = &block[kind];
        let file = match kind {
            "image_url" => linked_file("", "", inner["url"].or(inner).text()),
            "file" => {
                let link = inner["file_data"].or(&inner["file_id"]);
                linked_file("", inner["filename"].text(), link.text())
            }
            "input_audio" => {
                inline_file(&format!("audio/{}", inner["format"].text()), "", inner["data"].text())
            }
            _ => {
                incoming.text(role, block["text"].or(&block["refusal"]).or(block));
                continue;
            }
        };
        incoming.push(role, file);
    }
}

fn word(breach: &Breach<'_>, at: usize) -> Failure {
    let (message, at) = match breach.rule {
        Rule::UnansweredCall => (
            format!(
                "An assistant message with 'tool_calls' must be followed by tool messages \
                 responding to each 'tool_call_id'. The following tool_call_ids did not have \
                 response messages: {}",
                breach.ids.join(", ")
            ),
            at,
        ),
        // The misspelling is OpenAI's.
        _ => (
            "Invalid parameter: messages with role 'tool' must be a response to a preceeding \
             message with 'tool_calls'."
                .to_owned(),
            at + breach.part,
        ),
    };
    Failure::new(message).param(format!("messages.[{at}].role"))
}
