//! A client's side of each stream: the parts that its deltas alone add up to.

use serde_json::Value;

use crate::model::{Api, Part};

/// The JSON of each event.
pub(super) fn events(stream: &str) -> Vec<Value> {
    let data = stream.lines().filter_map(|line| line.strip_prefix("data: "));
    data.filter(|data| *data != "[DONE]").map(|data| serde_json::from_str(data).unwrap()).collect()
}

pub(super) fn parts(api: Api, stream: &str) -> Vec<Part> {
    let mut parts = Vec::new();
    for event in events(stream) {
        match api {
            Api::Responses => responses(&mut parts, &event),
            Api::Chat => chat(&mut parts, &event["choices"][0]["delta"]),
            Api::Anthropic => anthropic(&mut parts, &event),
            Api::Gemini => {
                let given = event["candidates"][0]["content"]["parts"].as_array();
                given.into_iter().flatten().for_each(|part| gemini(&mut parts, part));
            }
        }
    }
    parts
}

fn text(value: &Value) -> String {
    value.as_str().unwrap_or_default().to_owned()
}

fn index(value: &Value) -> usize {
    value.as_u64().unwrap() as usize
}

fn start(kind: &Value, id: &Value, tool: &Value) -> Part {
    match kind.as_str().unwrap() {
        "message" | "text" => Part::Text { text: String::new() },
        "reasoning" | "thinking" => Part::Reasoning { text: String::new() },
        _ => Part::Call { id: text(id), tool: text(tool), arguments: String::new() },
    }
}

pub(super) fn append(part: &mut Part, delta: &str) {
    if let Part::Text { text } | Part::Reasoning { text } | Part::Call { arguments: text, .. } =
        part
    {
        text.push_str(delta);
    }
}

/// For the wires that do not say where one text ends and the next begins.
pub(super) fn run_on(parts: &mut Vec<Part>, next: Part) {
    match (parts.last_mut(), &next) {
        (_, Part::Text { text } | Part::Reasoning { text }) if text.is_empty() => {}
        (Some(last @ Part::Text { .. }), Part::Text { text })
        | (Some(last @ Part::Reasoning { .. }), Part::Reasoning { text }) => append(last, text),
        _ => parts.push(next),
    }
}

fn responses(parts: &mut Vec<Part>, event: &Value) {
    let item = &event["item"];
    if event["type"] == "response.output_item.added" {
        parts.push(start(&item["type"], &item["call_id"], &item["name"]));
    } else if let Some(delta) = event["delta"].as_str() {
        append(&mut parts[index(&event["output_index"])], delta);
    }
}

fn chat(parts: &mut Vec<Part>, delta: &Value) {
    run_on(parts, Part::Reasoning { text: text(&delta["reasoning_content"]) });
    run_on(parts, Part::Text { text: text(&delta["content"]) });
    for call in delta["tool_calls"].as_array().into_iter().flatten() {
        if call["id"].is_string() {
            parts.push(start(&call["type"], &call["id"], &call["function"]["name"]));
        }
        let mut calls = parts.iter_mut().filter(|part| matches!(part, Part::Call { .. }));
        append(calls.nth(index(&call["index"])).unwrap(), &text(&call["function"]["arguments"]));
    }
}

fn anthropic(parts: &mut Vec<Part>, event: &Value) {
    let block = &event["content_block"];
    match event["type"].as_str().unwrap() {
        "content_block_start" => parts.push(start(&block["type"], &block["id"], &block["name"])),
        "content_block_delta" => {
            for key in ["text", "thinking", "partial_json"] {
                append(&mut parts[index(&event["index"])], &text(&event["delta"][key]));
            }
        }
        "content_block_stop" => match &mut parts[index(&event["index"])] {
            Part::Call { arguments, .. } if arguments.is_empty() => arguments.push_str("{}"),
            _ => {}
        },
        _ => {}
    }
}

fn gemini(parts: &mut Vec<Part>, given: &Value) {
    let part = match given.get("functionCall") {
        Some(call) => {
            let arguments = crate::messages::inline(&call["args"]);
            Part::Call { id: text(&call["id"]), tool: text(&call["name"]), arguments }
        }
        None if given["thought"] == true => Part::Reasoning { text: text(&given["text"]) },
        None => Part::Text { text: text(&given["text"]) },
    };
    run_on(parts, part);
}
