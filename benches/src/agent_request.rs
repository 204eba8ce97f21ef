//! A coding agent's request in mid-task, on the Chat Completions wire: 25 tools, 90 messages, 100 KB.

use serde_json::{Value, json};

pub fn agent_request() -> Value {
    let mut messages = vec![json!({ "role": "system", "content": prose(60) })];
    for turn in 0..22 {
        let (id, tool) = (format!("call_{turn:024}"), format!("tool_{turn}"));
        let arguments = json!({ "path": format!("src/part_{turn}.rs"), "limit": 200 }).to_string();
        let function = json!({ "name": tool, "arguments": arguments });
        let calls = json!([{ "id": id, "type": "function", "function": function }]);
        messages.extend([
            json!({ "role": "user", "content": prose(3) }),
            json!({ "role": "assistant", "content": null, "tool_calls": calls }),
            json!({ "role": "tool", "tool_call_id": id, "content": code(turn) }),
            json!({ "role": "assistant", "content": prose(6) }),
        ]);
    }
    messages.push(json!({ "role": "user", "content": "Now run the tests." }));
    json!({ "model": "gpt-4o", "messages": messages, "tools": Value::from_iter((0..25).map(tool)) })
}

fn tool(number: usize) -> Value {
    let field = |kind| json!({ "type": kind, "description": prose(1) });
    let properties = json!({
        "path": field("string"),
        "pattern": field("string"),
        "limit": field("integer"),
        "recursive": field("boolean"),
    });
    json!({ "type": "function", "function": {
        "name": format!("tool_{number}"),
        "description": prose(4),
        "parameters": { "type": "object", "properties": properties, "required": ["path"] },
    } })
}

fn prose(sentences: usize) -> String {
    "Read a file before you change it, and say what you found – in plain words. ".repeat(sentences)
}

/// A tool's result, with the line breaks and quotes that JSON must escape.
fn code(turn: usize) -> String {
    let function = |n| {
        format!(
            "fn step_{turn}_{n}(input: &str) -> usize {{\n    input.matches(\"{n}\").count()\n}}\n\n"
        )
    };
    (0..28).map(function).collect()
}
