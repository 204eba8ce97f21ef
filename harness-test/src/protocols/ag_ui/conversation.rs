//! What a front end holds of a thread, built from events as AG-UI's own client builds it.

use base64::prelude::{BASE64_STANDARD, Engine};
use mock::messages::{brief, elements};
use serde_json::{Value, json};

use super::super::pick;
use crate::app::{Attachment, CallRef, UserMessage};
use crate::error::Error;
use crate::json::{parse_or_text, patch};

#[derive(Clone, Default)]
pub(super) struct Conversation {
    messages: Vec<Value>,
    state: Option<Value>,
    /// The ids of the interrupts that wait.
    pub(super) interrupts: Vec<Value>,
    /// Whether the latest run has added to the messages.
    pub(super) has_changed: bool,
    /// Whether the latest run has paused in LangGraph's own way.
    pub(super) has_custom_interrupt: bool,
    /// The message and the call that a chunk with no id continues.
    last_message: Value,
    last_call: Value,
}

impl Conversation {
    pub(super) fn add_message(&mut self, message: &UserMessage) {
        let content = if message.attachments.is_empty() {
            json!(message.text)
        } else {
            let text = json!({ "type": "text", "text": message.text });
            [text].into_iter().chain(message.attachments.iter().map(file_part)).collect()
        };
        self.messages.push(json!({ "id": message.id, "role": "user", "content": content }));
    }

    pub(super) fn rewind(&mut self, message_id: &str) -> Result<(), Error> {
        let unknown = || Error::invalid(format!("message {message_id} is not in the history"));
        let at = self.position(&message_id.into()).ok_or_else(unknown)?;
        self.messages.truncate(at);
        Ok(())
    }

    /// The fields of a `RunAgentInput` that come from the conversation.
    pub(super) fn begin_run(&mut self) -> Value {
        self.interrupts.clear();
        (self.has_changed, self.has_custom_interrupt) = (false, false);
        let messages: Vec<_> = self.messages.iter().filter(|m| m["role"] != "activity").collect();
        let state = self.state.clone().unwrap_or(json!({}));
        json!({ "messages": messages, "state": state, "tools": [], "context": [] })
    }

    /// What the person is shown last, if the latest run ended on words.
    pub(super) fn answer(&self) -> Option<String> {
        let last =
            self.messages.last().filter(|last| self.has_changed && last["role"] == "assistant");
        last?["content"].as_str().filter(|text| !text.is_empty()).map(str::to_owned)
    }

    pub(super) fn has_reply_to(&self, message: &UserMessage) -> bool {
        self.position(&message.id.as_str().into()).is_some_and(|at| at + 1 < self.messages.len())
    }

    /// A server may have ids of its own, so the call's name and input go too.
    pub(super) fn call_ref(&self, id: &str) -> CallRef {
        let mut calls =
            self.messages.iter().rev().flat_map(|message| elements(&message["toolCalls"]));
        let function =
            calls.find(|call| call["id"] == id).map_or(&Value::Null, |call| &call["function"]);
        CallRef {
            id: Some(id.to_owned()),
            tool: function["name"].as_str().map(str::to_owned),
            input: function["arguments"].as_str().map(parse_or_text),
        }
    }

    /// The results that the person has been shown since `message`.
    pub(super) fn results_since(&self, message: &UserMessage) -> Vec<(CallRef, Value)> {
        let start = self.position(&message.id.as_str().into()).unwrap_or(self.messages.len());
        let results = self.messages[start..].iter().filter_map(|result| {
            let content = &result["content"];
            let output = content.as_str().map_or_else(|| content.clone(), parse_or_text);
            Some((self.call_ref(result["toolCallId"].as_str()?), output))
        });
        results.collect()
    }

    /// Returns why it passed over the event, or a part of it, if it did. An error ends the run, and
    /// reads on from the server's name.
    pub(super) fn apply(&mut self, event: &Value) -> Result<Option<&'static str>, String> {
        let kind = event["type"].as_str().unwrap_or_default();
        self.has_custom_interrupt |= kind == "CUSTOM" && event["name"] == "on_interrupt";
        match kind.rsplit_once('_').unwrap_or_default() {
            ("TEXT_MESSAGE", "START" | "CONTENT" | "CHUNK") => {
                self.add_text(event, event["role"].as_str().unwrap_or("assistant"));
            }
            ("REASONING_MESSAGE", "START" | "CONTENT" | "CHUNK") => {
                self.add_text(event, "reasoning");
            }
            ("TOOL_CALL", "START" | "ARGS" | "CHUNK") => self.add_to_call(event)?,
            ("TOOL_CALL", "RESULT") => self.add_result(event),
            ("REASONING_ENCRYPTED", "VALUE") => {
                let id = &event["entityId"];
                let entity = match event["subtype"].as_str() {
                    Some("tool-call") => self.call(id),
                    _ => self.position(id).map(|at| &mut self.messages[at]),
                };
                let Some(entity) = entity else { return Ok(Some("it is about an unknown id")) };
                entity["encryptedValue"] = event["encryptedValue"].clone();
            }
            ("MESSAGES", "SNAPSHOT") => {
                let Some(snapshot) = event["messages"].as_array() else {
                    return Ok(Some("it has no list of `messages`"));
                };
                self.take_snapshot(snapshot);
                if !snapshot.iter().all(is_message) {
                    return Ok(Some("some of its messages are malformed"));
                }
            }
            ("STATE", "SNAPSHOT") => match event.get("snapshot") {
                Some(snapshot) => self.state = Some(snapshot.clone()),
                None => return Ok(Some("it has no `snapshot`")),
            },
            ("STATE", "DELTA") => {
                let state = self.state.clone().unwrap_or(json!({}));
                match event["delta"].as_array().and_then(|delta| patch::apply(state, delta)) {
                    Some(patched) => self.state = Some(patched),
                    None => return Ok(Some("its patch does not apply to the state")),
                }
            }
            // These only frame other events.
            ("RUN", "STARTED")
            | ("STEP", "STARTED" | "FINISHED")
            | ("REASONING", "START" | "END")
            | ("TEXT_MESSAGE" | "REASONING_MESSAGE" | "TOOL_CALL", "END") => {}
            _ => return Ok(Some("its type has no part in the conversation")),
        }
        Ok(None)
    }

    fn position(&self, id: &Value) -> Option<usize> {
        self.messages.iter().rposition(|message| message["id"] == *id)
    }

    fn owner_of(&self, call: &Value) -> Option<usize> {
        let owns =
            |message: &Value| elements(&message["toolCalls"]).iter().any(|c| c["id"] == *call);
        self.messages.iter().rposition(owns)
    }

    fn call(&mut self, id: &Value) -> Option<&mut Value> {
        let owner = self.owner_of(id)?;
        self.messages[owner]["toolCalls"].as_array_mut()?.iter_mut().rfind(|call| call["id"] == *id)
    }

    /// The message with this id, which is added if it is new.
    fn message(&mut self, id: &Value, role: &str) -> &mut Value {
        self.has_changed = true;
        let at = self.position(id).unwrap_or_else(|| {
            self.messages.push(json!({ "id": id, "role": role }));
            self.messages.len() - 1
        });
        &mut self.messages[at]
    }

    fn add_text(&mut self, event: &Value, role: &str) {
        let id = named_or_last(&event["messageId"], &mut self.last_message);
        append(&mut self.message(&id, role)["content"], &event["delta"]);
    }

    fn add_to_call(&mut self, event: &Value) -> Result<(), String> {
        let id = named_or_last(&event["toolCallId"], &mut self.last_call);
        if let Some(call) = self.call(&id) {
            let arguments = &mut call["function"]["arguments"];
            // A call that is started again is sent again from its beginning.
            if event["type"] == "TOOL_CALL_START" {
                arguments.take();
            }
            append(arguments, &event["delta"]);
            return Ok(());
        }
        let unnamed = || format!("sent part of a call that it never named: {}", brief(event));
        let name = event["toolCallName"].as_str().ok_or_else(unnamed)?;
        let arguments = event["delta"].as_str().unwrap_or_default();
        let function = json!({ "name": name, "arguments": arguments });
        let call = json!({ "id": id, "type": "function", "function": function });

        let parent = &event["parentMessageId"];
        let is_fit =
            self.position(parent).is_none_or(|at| self.messages[at]["role"] == "assistant");
        let owner = if parent.is_string() && is_fit { parent } else { &id };
        match &mut self.message(owner, "assistant")["toolCalls"] {
            Value::Array(calls) => calls.push(call),
            none => *none = json!([call]),
        }
        Ok(())
    }

    /// A result goes behind its call, whatever has been said since.
    fn add_result(&mut self, event: &Value) {
        let mut result = pick(event, &["toolCallId", "content", "metadata"]);
        result["id"] = event["messageId"].clone();
        result["role"] = "tool".into();
        let after = self.owner_of(&event["toolCallId"]).map_or(self.messages.len(), |at| at + 1);
        let earlier = self.messages[after..].iter().take_while(|m| m["role"] == "tool").count();
        self.messages.insert(after + earlier, result);
        self.has_changed = true;
    }

    /// The server's messages replace ours. Reasoning stays unless the server keeps that too.
    fn take_snapshot(&mut self, snapshot: &[Value]) {
        let is_reasoning = |message: &Value| message["role"] == "reasoning";
        let mut messages: Vec<_> = snapshot.iter().filter(|m| is_message(m)).cloned().collect();
        if !messages.iter().any(is_reasoning) {
            let mut at = messages.len();
            for ours in self.messages.iter().rev() {
                if is_reasoning(ours) {
                    messages.insert(at, ours.clone());
                } else if let Some(theirs) =
                    messages[..at].iter().rposition(|m| m["id"] == ours["id"])
                {
                    at = theirs;
                }
            }
        }
        self.has_changed |= messages != self.messages;
        self.messages = messages;
    }
}

/// Whether it has the shape that the rest of this file writes into.
fn is_message(message: &Value) -> bool {
    let mut calls = elements(&message["toolCalls"]).iter();
    message.is_object() && calls.all(|call| call["function"].is_object())
}

fn named_or_last(named: &Value, last: &mut Value) -> Value {
    if !named.is_null() {
        *last = named.clone();
    }
    last.clone()
}

fn append(text: &mut Value, delta: &Value) {
    let delta = delta.as_str().unwrap_or_default();
    match text {
        Value::String(text) => text.push_str(delta),
        none => *none = delta.into(),
    }
}

fn file_part(file: &Attachment) -> Value {
    let kind = match file.media_type.split_once('/') {
        Some((kind @ ("image" | "audio" | "video"), _)) => kind,
        _ => "document",
    };
    let data = BASE64_STANDARD.encode(&file.bytes);
    json!({
        "type": kind,
        "source": { "type": "data", "value": data, "mimeType": file.media_type },
        "metadata": { "filename": file.filename },
    })
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    use super::*;

    fn call(id: &str, arguments: &str) -> Value {
        json!({ "id": id, "type": "function", "function": { "name": "f", "arguments": arguments } })
    }

    #[rstest]
    #[case::chunks_with_no_id_go_on(
        json!([
            { "type": "TEXT_MESSAGE_CHUNK", "messageId": "a", "delta": "Hel" },
            { "type": "TEXT_MESSAGE_CHUNK", "delta": "lo" },
            { "type": "TOOL_CALL_CHUNK", "toolCallId": "c", "toolCallName": "f", "parentMessageId": "a", "delta": "{" },
            { "type": "TOOL_CALL_CHUNK", "delta": "}" },
        ]),
        json!([{ "id": "a", "role": "assistant", "content": "Hello", "toolCalls": [call("c", "{}")] }]),
    )]
    #[case::a_late_result_goes_behind_its_call(
        json!([
            { "type": "TOOL_CALL_START", "toolCallId": "c", "toolCallName": "f" },
            { "type": "TEXT_MESSAGE_START", "messageId": "a" },
            { "type": "TOOL_CALL_RESULT", "messageId": "r", "toolCallId": "c", "content": "ok" },
            { "type": "REASONING_ENCRYPTED_VALUE", "subtype": "message", "entityId": "r", "encryptedValue": "x" },
        ]),
        json!([
            { "id": "c", "role": "assistant", "toolCalls": [call("c", "")] },
            { "id": "r", "role": "tool", "toolCallId": "c", "content": "ok", "encryptedValue": "x" },
            { "id": "a", "role": "assistant", "content": "" },
        ]),
    )]
    #[case::a_snapshot_keeps_reasoning_and_activity_is_not_sent(
        json!([
            { "type": "REASONING_MESSAGE_CHUNK", "messageId": "r", "delta": "Hm" },
            { "type": "TEXT_MESSAGE_CHUNK", "messageId": "a", "delta": "Draft" },
            { "type": "MESSAGES_SNAPSHOT", "messages": [
                { "id": "x", "role": "activity" }, 7, { "id": "a", "role": "assistant", "content": "Final" },
            ] },
        ]),
        json!([
            { "id": "r", "role": "reasoning", "content": "Hm" },
            { "id": "a", "role": "assistant", "content": "Final" },
        ]),
    )]
    fn events_build_the_next_request(#[case] events: Value, #[case] messages: Value) {
        let mut conversation = Conversation::default();
        elements(&events).iter().try_for_each(|event| conversation.apply(event).map(drop)).unwrap();
        similar_asserts::assert_eq!(conversation.begin_run()["messages"], messages);
    }
}
