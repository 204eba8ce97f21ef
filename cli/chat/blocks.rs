//! A thread's transcript as labelled blocks, each shown once.

use std::collections::HashSet;

use harness_test::{Entry, Item, PendingAction, Role, ToolState, Transcript};
use mock::messages::{inline, printable};
use serde_json::Value;

use crate::output::{name_of, say};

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

fn plain(value: &Value) -> String {
    value.as_str().map_or_else(|| inline(value), str::to_owned)
}

fn is_going(entry: &Entry) -> bool {
    matches!(&entry.item, Item::Tool(call) if matches!(call.state, ToolState::Running | ToolState::Suspended))
}

impl Blocks {
    /// Takes the transcript so far as shown.
    pub(super) fn skip(&mut self, Transcript { entries, .. }: &Transcript) {
        self.entries = entries.len();
        self.open_calls = (0..entries.len()).filter(|&at| is_going(&entries[at])).collect();
    }

    /// Shows what is new in `thread`.
    pub(super) fn show(&mut self, thread: &Transcript) {
        for (at, entry) in thread.entries.iter().enumerate() {
            if at >= self.entries {
                self.entries = at + 1;
                match &entry.item {
                    Item::Tool(call) => {
                        block(&format!("tool call: {}", call.tool), &inline(&call.input));
                        self.open_calls.insert(at);
                    }
                    Item::Reasoning { text } => block("reasoning", text),
                    Item::Attachment(file) => block("attachment", &file.filename),
                    Item::Text { role: Role::Assistant, text, .. } => block("assistant", text),
                    _ => {}
                }
            }
            if let Item::Tool(call) = &entry.item
                && !is_going(entry)
                && self.open_calls.remove(&at)
            {
                let why = call.error.as_ref().map_or_default(|it| format!(": {}", it.message));
                let end = call.output.as_ref().map_or_else(|| name_of(call.state) + &why, plain);
                block(&format!("tool result: {}", call.tool), &end);
            }
        }
    }
}

/// Asks about a pending action.
pub(super) fn ask(action: &PendingAction) {
    let (payload, schema) = (inline(&action.payload), inline(&action.resume_schema));
    let how = "Answer y, n, /cancel, or JSON that fits";
    block(&format!("pending: {}", action.tool), &format!("{payload}\n{how} {schema}"));
}
