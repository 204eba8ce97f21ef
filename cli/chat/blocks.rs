//! A thread's transcript as labelled blocks, each shown once.

use std::collections::HashSet;

use mock::messages::{inline, printable};
use serde_json::Value;

use crate::output::say;

/// What has been shown of a thread.
#[derive(Default)]
pub(super) struct Blocks {
    entries: usize,
    /// The entries that are calls whose end is still to show.
    open_calls: HashSet<usize>,
}

pub(super) fn block(label: &str, text: &str) {
    say(printable(&format!("[{label}]\n{}\n", text.trim_end())));
}

pub(super) fn plain(value: &Value) -> String {
    value.as_str().map_or_else(|| inline(value), str::to_owned)
}

fn is_going(call: &Value) -> bool {
    call["state"] == "running" || call["state"] == "suspended"
}

impl Blocks {
    /// Takes the transcript so far as shown.
    pub(super) fn skip(&mut self, thread: &Value) {
        let entries = thread["transcript"].as_array().map_or_default(Vec::as_slice);
        self.entries = entries.len();
        self.open_calls = (0..entries.len()).filter(|&at| is_going(&entries[at])).collect();
    }

    /// Shows what is new in the result of `thread`.
    pub(super) fn show(&mut self, thread: &Value) {
        for (at, entry) in thread["transcript"].as_array().into_iter().flatten().enumerate() {
            let tool = plain(&entry["tool"]);
            if at >= self.entries {
                self.entries = at + 1;
                match entry["kind"].as_str() {
                    Some("tool") => {
                        block(&format!("tool call: {tool}"), &inline(&entry["input"]));
                        self.open_calls.insert(at);
                    }
                    Some("reasoning") => block("reasoning", &plain(&entry["text"])),
                    Some("attachment") => block("attachment", &plain(&entry["filename"])),
                    _ if entry["role"] == "assistant" => block("assistant", &plain(&entry["text"])),
                    _ => {}
                }
            }
            if !is_going(entry) && self.open_calls.remove(&at) {
                match (entry.get("output"), entry["error"].get("message")) {
                    (Some(output), _) => block(&format!("tool result: {tool}"), &plain(output)),
                    (_, message) => {
                        let why = message.map_or_default(|it| format!(": {}", plain(it)));
                        block(&format!("tool result: {tool}"), &(plain(&entry["state"]) + &why));
                    }
                }
            }
        }
    }
}

/// Asks about a pending action.
pub(super) fn ask(action: &Value) {
    let (payload, schema) = (inline(&action["payload"]), inline(&action["resumeSchema"]));
    let how = "Answer y, n, /cancel, or JSON that fits";
    block(&format!("pending: {}", plain(&action["tool"])), &format!("{payload}\n{how} {schema}"));
}
