//! Text, JSON and replies as Rust expressions.

use std::time::Duration;

use harness_test::driver::json::decode;
use harness_test::driver::verbs::ModelLine;
use serde_json::Value;

/// Longer JSON is parsed from a string, since `json!` recurses for each of its tokens.
const LONGEST_MACRO: usize = 240;

/// How the test spells its scratch folder.
const DIR: &str = "&std::env::current_dir()?.to_string_lossy()";

/// A `&str` or a `String`.
pub(super) fn text(text: &str) -> String {
    match text.contains("{dir}") {
        true => format!("{text:?}.replace(\"{{dir}}\", {DIR}).as_str()"),
        false => format!("{text:?}"),
    }
}

/// An `Option<&str>`.
pub(super) fn optional(given: Option<&str>) -> String {
    given.map_or("None".into(), |given| format!("Some({})", text(given)))
}

/// A `Value`.
pub(super) fn value(value: &Value) -> String {
    let json = value.to_string();
    match json.len() > LONGEST_MACRO || json.contains("{dir}") {
        true => format!("{}.parse::<Value>()?", text(&json)),
        false => format!("json!({})", tokens(value)),
    }
}

fn tokens(value: &Value) -> String {
    match value {
        Value::String(text) => format!("{text:?}"),
        // A bare integer would be an `i32`.
        Value::Number(n) if !n.is_f64() && n.as_i64().is_none_or(|n| i32::try_from(n).is_err()) => {
            format!("{n}_{}", if n.is_u64() { "u64" } else { "i64" })
        }
        Value::Array(items) => format!("[{}]", list(items.iter().map(tokens))),
        Value::Object(fields) if !fields.is_empty() => {
            let mut fields: Vec<_> = fields.iter().collect();
            fields.sort_by_key(|(name, _)| *name);
            let fields =
                fields.into_iter().map(|(name, field)| format!("{name:?}: {}", tokens(field)));
            format!("{{ {} }}", list(fields))
        }
        _ => value.to_string(),
    }
}

pub(super) fn list(items: impl IntoIterator<Item = String>) -> String {
    items.into_iter().collect::<Vec<_>>().join(", ")
}

/// `StreamError` for `stream-error`.
fn variant(name: &Value) -> String {
    let words = name.as_str().unwrap_or_default().split(['-', '_']);
    words.map(|word| word[..1].to_uppercase() + &word[1..]).collect()
}

pub(super) fn duration(duration: Duration) -> String {
    format!("std::time::Duration::from_millis({})", duration.as_millis())
}

/// A statement of `model!`, without its `;`. Each flag of the verb but `--malformed` is a
/// method of the same name.
pub(super) fn reply(line: &ModelLine) -> Option<String> {
    let line = serde_json::to_value(line).ok().filter(|line| line["malformed"] == false)?;
    let words = |of: &Value| text(of.as_str().unwrap_or_default());
    let part = |part: &Value| match part["arguments"].as_str().map(decode::<Value>) {
        Some(Ok(input)) => {
            let written = value(&input);
            let bare = written.strip_circumfix("json!(", ')');
            let input = bare.filter(|_| input.is_object()).unwrap_or(&written);
            format!("call({}, {input})", words(&part["tool"]))
        }
        _ => format!("{}({})", part["type"].as_str().unwrap_or_default(), words(&part["text"])),
    };
    let mut methods: Vec<_> = line["parts"].as_array().into_iter().flatten().map(part).collect();
    let flags = "error retry_after body usage chunking cut stream_error truncate delay hold when when_no_tools repeat optional unlisted";
    for flag in flags.split(' ') {
        let arguments = match (flag, &line[flag]) {
            (_, Value::Null | Value::Bool(false)) => continue,
            (_, Value::Bool(true)) => String::new(),
            ("usage", usage) => format!("{}, {}", usage["input"], usage["output"]),
            ("chunking", chunking) => format!("harness_test::Chunking::{}", variant(chunking)),
            ("delay", delay) => duration(serde_json::from_value(delay.clone()).unwrap_or_default()),
            (_, Value::String(given)) => text(given),
            (_, number) => number.to_string(),
        };
        methods.push(format!("{flag}({arguments})"));
    }
    Some(methods.join("."))
}
