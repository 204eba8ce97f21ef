//! A result as text, for a terminal and for a snapshot.
//!
//! It is drawn from the result's JSON, since a mask may have replaced any part of that. It leaves
//! out what differs between providers' wires, so that one snapshot holds for all of them.

use mock::messages::{elements, inline, inline_start, printable, sorted};
use serde_json::Value;

use super::grammar::Command;
use crate::diff::with_visible_ends;
use crate::json::{Change, parse_or_text};

/// A value that is wider than this is spread over several lines.
const WIDTH: usize = 100;

/// The result of `command` as lines of text. A refusal is known by its `code`.
pub fn readable(command: &Command, result: &Value, is_refusal: bool) -> String {
    let mut page = Page::default();
    match command {
        _ if is_refusal => page.refusal(result),
        _ if command.is_turn() => page.turn(result),
        Command::Invoke(_) => page.invoked(result),
        Command::Thread(_) => page.thread(result),
        Command::Threads(_) => page.threads(result),
        Command::Requests { .. } => page.requests(result),
        Command::Logs(_) => page.logs(result),
        Command::Audit(_) => page.audit(result),
        _ => page.document(result),
    }
    printable(page.text.trim_end()).into_owned()
}

#[derive(Default)]
struct Page {
    text: String,
    depth: usize,
}

/// A string without its quotes, for names and ids.
fn word(value: &Value) -> String {
    value.as_str().map_or_else(|| inline(value), str::to_owned)
}

impl Page {
    fn line(&mut self, line: impl AsRef<str>) {
        for line in line.as_ref().split('\n') {
            self.text.push_str(format!("{:1$}{line}", "", self.depth * 2).trim_end());
            self.text.push('\n');
        }
    }

    fn indented(&mut self, write: impl FnOnce(&mut Self)) {
        self.depth += 1;
        write(self);
        self.depth -= 1;
    }

    /// `label value` on one line if that fits, and otherwise as a block under the label. A text's
    /// block has a `+` for each line break at its end.
    fn value(&mut self, label: &str, value: &Value) {
        let one_line = |start| format!("{label} {}", inline_start(value, start));
        match value {
            Value::String(text) if text.trim_end().contains('\n') => {
                let lines = text.trim_end_matches('\n');
                self.line(format!("{label} |{}", "+".repeat(text.len() - lines.len())));
                self.indented(|page| page.line(with_visible_ends(lines)));
            }
            Value::Array(_) | Value::Object(_)
                if self.depth * 2 + one_line(WIDTH).chars().count() > WIDTH =>
            {
                self.line(label);
                self.indented(|page| page.document(value));
            }
            _ => self.line(one_line(usize::MAX)),
        }
    }

    fn document(&mut self, value: &Value) {
        match value {
            Value::Object(fields) if !fields.is_empty() => {
                sorted(fields)
                    .into_iter()
                    .for_each(|(name, field)| self.value(&format!("{name}:"), field));
            }
            Value::Array(items) if !items.is_empty() => {
                items.iter().for_each(|item| self.value("-", item))
            }
            _ => self.line(inline(value)),
        }
    }

    fn field(&mut self, label: &str, of: &Value, name: &str) {
        if let Some(value) = of.get(name).filter(|value| !value.is_null()) {
            self.value(label, value);
        }
    }

    fn refusal(&mut self, refusal: &Value) {
        self.line(format!("refused {}: {}", word(&refusal["code"]), word(&refusal["message"])));
        self.field("recovery", refusal, "recovery");
        if refusal["code"] == "app_refused" {
            self.aftermath(&refusal["details"]);
        }
    }

    fn turn(&mut self, turn: &Value) {
        let identity = &turn["identity"];
        let who = identity["persona"].as_str().map_or_else(
            || format!("{} {}", word(&identity["user"]), inline(&identity["scope"])),
            str::to_owned,
        );
        self.line(format!(
            "{} ({} {}, as {who})",
            word(&turn["outcome"]),
            word(&turn["threadId"]),
            word(&turn["runId"])
        ));
        elements(&turn["toolCalls"]).iter().for_each(|call| self.call(call));
        self.aftermath(turn);
        self.field("stopped because", turn, "stopReason");
        self.field("unused resumes", turn, "unusedResumes");
        self.field("answer", turn, "answer");
    }

    fn call(&mut self, call: &Value) {
        self.value(&format!("call {}", word(&call["tool"])), &call["input"]);
        self.indented(|page| match (call.get("output"), call["error"].get("message")) {
            (Some(output), _) => page.value("returned", output),
            (_, Some(error)) => page.value(&word(&call["state"]), error),
            _ => page.line(word(&call["state"])),
        });
    }

    fn aftermath(&mut self, of: &Value) {
        for action in elements(&of["pending"]) {
            let label = format!(
                "pending {}: {} {}",
                word(&action["actionId"]),
                word(&action["tool"]),
                word(&action["suspendName"])
            );
            self.value(&label, &action["payload"]);
            let fields = action["resumeSchema"]["properties"].as_object();
            if !fields.is_some_and(|fields| fields.keys().eq(["approved"])) {
                self.indented(|page| page.value("takes", &action["resumeSchema"]));
            }
        }
        for trouble in elements(&of["troubles"]) {
            self.line(format!("trouble {}: {}", word(&trouble["kind"]), word(&trouble["message"])));
        }
        for change in elements(&of["stateChanges"]) {
            match serde_json::from_value::<Change>(change.clone()) {
                Ok(change) => self.line(format!("changed {change}")),
                Err(_) => self.value("changed", change),
            }
        }
    }

    fn invoked(&mut self, result: &Value) {
        self.value("returned", &result["result"]);
        self.field("active run", result, "activeRunId");
        self.aftermath(result);
    }

    fn thread(&mut self, thread: &Value) {
        let (shown, total) = (elements(&thread["transcript"]).len(), &thread["totalEntries"]);
        self.line(format!(
            "{} is {} ({shown} of {total} entries)",
            word(&thread["threadId"]),
            word(&thread["status"])
        ));
        elements(&thread["transcript"]).iter().for_each(|entry| self.entry(entry));
        self.queue(thread);
        self.aftermath(thread);
        if let Some(raw) = thread.get("raw") {
            self.line("as the model was last sent it");
            self.indented(|page| elements(raw).iter().for_each(|message| page.message(message)));
        }
    }

    fn queue(&mut self, thread: &Value) {
        for queued in elements(&thread["queue"]) {
            self.line(format!("queued {}", word(&queued["runId"])));
            self.indented(|page| {
                elements(&queued["messages"]).iter().for_each(|entry| page.entry(entry));
            });
        }
    }

    fn threads(&mut self, listing: &Value) {
        for row in elements(&listing["items"]) {
            let facts = [("as", "persona"), ("for", "parentThreadId"), ("on", "activeRunId")];
            let facts = facts.into_iter().filter(|(_, field)| !row[field].is_null());
            let facts = facts.map(|(label, field)| format!(", {label} {}", word(&row[field])));
            let (id, status) = (word(&row["threadId"]), word(&row["status"]));
            self.line(format!("{id} is {status}{}", facts.collect::<String>()));
            self.indented(|page| {
                page.queue(row);
                page.aftermath(row);
            });
        }
        if elements(&listing["items"]).is_empty() {
            self.line("none");
        }
        if listing["hasMore"] == true {
            self.line("(there are more threads past the limit)");
        }
        for skipped in elements(&listing["skippedPersonas"]) {
            self.line(format!(
                "skipped {}: {}",
                word(&skipped["persona"]),
                word(&skipped["message"])
            ));
        }
    }

    fn entry(&mut self, entry: &Value) {
        match entry["kind"].as_str() {
            Some("tool") => {
                self.call(entry);
                for ask in elements(&entry["asks"]) {
                    self.indented(|page| {
                        page.value(
                            &format!("asked {}", word(&ask["suspendName"])),
                            &ask["payload"],
                        );
                        match (ask["answer"].get("value"), ask["answer"].get("type")) {
                            (Some(value), _) => page.value("was told", value),
                            (_, Some(how)) => page.line(format!("the ask was {}", word(how))),
                            _ => {}
                        }
                    });
                }
            }
            Some("attachment") => self.line(format!(
                "attachment {}: {} ({}, {} bytes)",
                word(&entry["fileId"]),
                word(&entry["filename"]),
                word(&entry["mediaType"]),
                entry["byteSize"]
            )),
            Some("text") if entry["role"] == "user" => {
                self.value(&format!("user {}", word(&entry["messageId"])), &entry["text"]);
                self.indented(|page| page.field("client data", entry, "clientData"));
            }
            _ => self.value(entry["role"].as_str().unwrap_or("reasoning"), &entry["text"]),
        }
    }

    /// Each request shows only what sets it apart from the one before.
    fn requests(&mut self, result: &Value) {
        let requests = elements(&result["requests"]);
        let first = result["totalRequests"]
            .as_u64()
            .map_or_default(|total| total as usize - requests.len());
        let mut before = &Value::Null;
        for (at, request) in requests.iter().enumerate() {
            self.line(format!("request {}", first + at + 1));
            self.indented(|page| {
                if request["system"] != before["system"] {
                    page.value("system", &request["system"]);
                }
                if request["tools"] != before["tools"] {
                    let names: Vec<_> = elements(&request["tools"])
                        .iter()
                        .map(|tool| word(&tool["name"]))
                        .collect();
                    page.line(format!("tools {}", names.join(", ")));
                }
                page.field("output schema", request, "outputSchema");
                let messages = elements(&request["messages"]);
                let kept = messages
                    .iter()
                    .zip(elements(&before["messages"]))
                    .take_while(|(new, old)| new == old)
                    .count();
                if kept > 0 {
                    page.line(format!("({kept} as before)"));
                }
                messages[kept..].iter().for_each(|message| page.message(message));
            });
            before = request;
        }
        if requests.is_empty() {
            self.line("none");
        }
    }

    fn message(&mut self, message: &Value) {
        let role = word(&message["role"]);
        for part in elements(&message["parts"]) {
            let embedded = |field: &str| part[field].as_str().map_or_default(parse_or_text);
            match part["type"].as_str() {
                Some("call") => self.value(
                    &format!("{role} calls {}", word(&part["tool"])),
                    &embedded("arguments"),
                ),
                Some("result") => self.value("tool returns", &embedded("output")),
                Some("attachment") => {
                    // A file that is sent by its id has no type on the wire.
                    let file = if part["mediaType"] == "" { "name" } else { "mediaType" };
                    self.line(format!("{role} attaches {}", word(&part[file])));
                }
                Some("reasoning") => self.value(&format!("{role} reasons"), &part["text"]),
                _ => self.value(&role, &part["text"]),
            }
        }
    }

    /// An audit in outline, which no rewording of a finding changes.
    fn audit(&mut self, report: &Value) {
        self.line(word(&report["verdict"]));
        for tool in elements(&report["paths"]).chunk_by(|a, b| a["tool"] == b["tool"]) {
            for status in ["passed", "failed", "inconclusive", "skipped"] {
                let paths: Vec<_> = tool
                    .iter()
                    .filter(|path| path["status"] == status)
                    .map(|path| word(&path["path"]))
                    .collect();
                if !paths.is_empty() {
                    self.line(format!("{} {status}: {}", word(&tool[0]["tool"]), paths.join(", ")));
                }
            }
        }
        for (label, list) in [("allowed", "findings"), ("warning", "warnings")] {
            for finding in elements(&report[list]) {
                self.line(format!(
                    "{label}: {} in {}",
                    word(&finding["check"]),
                    word(&finding["tool"])
                ));
            }
        }
        elements(&report["uncovered"])
            .iter()
            .for_each(|tool| self.line(format!("uncovered: {}", word(tool))));
    }

    fn logs(&mut self, result: &Value) {
        for flag in
            ["restarted", "skippedOlderOutput"].into_iter().filter(|flag| result[flag] == true)
        {
            self.line(format!("({flag})"));
        }
        for entry in elements(&result["entries"]) {
            let at = entry.get("at").map_or_default(|at| word(at) + " ");
            let origin = entry.get("stream").unwrap_or(&entry["source"]);
            self.line(format!(
                "{at}{} {}: {}",
                word(&entry["level"]),
                word(origin),
                word(&entry["message"])
            ));
        }
        if elements(&result["entries"]).is_empty() {
            self.line("none");
        }
        self.field("next cursor", result, "nextCursor");
    }
}

#[cfg(test)]
mod tests {
    use rstest::rstest;
    use serde_json::json;

    use super::*;

    #[rstest]
    #[case("a\nb", "csv: |\n  a\n  b")]
    #[case("a\nb\n\n", "csv: |++\n  a\n  b")]
    #[case("a\r\nb\r\n", "csv: |+\n  a\\r\n  b\\r")]
    #[case("a \n\nb\t", "csv: |\n  a ¶\n\n  b\t¶")]
    fn texts_that_differ_in_white_space_look_different(#[case] text: &str, #[case] shown: &str) {
        assert_eq!(readable(&Command::State, &json!({ "csv": text }), false), shown);
    }
}
