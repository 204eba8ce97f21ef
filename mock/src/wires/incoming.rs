//! What the four request decoders share: the neutral request as it grows, and what is wrong with it.

use std::collections::HashMap;

use super::failure::Failure;
use super::json::LazyJson;
use super::outgoing::Echo;
use crate::model::rules::{self, Breach, Rule};
use crate::model::{Api, Message, Part, Request, Role};

/// A rule that a request breaks.
#[derive(Clone, Debug)]
pub(super) struct Objection {
    pub(super) rule: Rule,
    pub(super) failure: Failure,
    pub(super) evidence: Vec<String>,
}

impl Objection {
    pub(super) fn new(rule: Rule, failure: Failure) -> Self {
        Self { rule, failure, evidence: Vec::new() }
    }
}

/// A request, as it is decoded.
pub(super) struct Incoming {
    pub(super) request: Request,
    /// The first breach of each rule.
    pub(super) objections: Vec<Objection>,
    pub(super) echo: Echo,
    /// Whether the provider would hold a part of the history that we never saw.
    pub(super) began_elsewhere: bool,
    /// The index, in the wire's own list, of the message being read.
    pub(super) at: usize,
    /// That index for each of the request's messages.
    places: Vec<usize>,
    /// Whether the next part starts a message, whatever its role.
    apart: bool,
}

impl Incoming {
    pub(super) fn new(api: Api, model: &str, stream: bool) -> Self {
        Self {
            request: Request { api, model: model.to_owned(), stream, ..Request::default() },
            objections: Vec::new(),
            echo: Echo::default(),
            began_elsewhere: false,
            at: 0,
            places: Vec::new(),
            apart: false,
        }
    }

    /// Reads each of the wire's messages. One that breaks a rule is kept as the evidence.
    pub(super) fn each<'a>(
        &mut self,
        list: &'a LazyJson<'a>,
        mut read: impl FnMut(&mut Self, &'a LazyJson<'a>),
    ) {
        for (at, message) in list.items().iter().enumerate() {
            let known = self.objections.len();
            self.at = at;
            read(self, message);
            for objection in &mut self.objections[known..] {
                objection.evidence.push(format!("message {at}: {}", message.brief()));
            }
        }
    }

    /// Adds a part to the newest message if that has this role, and else to a new one.
    pub(super) fn push(&mut self, role: Role, part: Part) {
        let apart = std::mem::take(&mut self.apart);
        match self.request.messages.last_mut() {
            Some(last) if last.role == role && !apart => last.parts.push(part),
            _ => {
                self.request.messages.push(Message { role, parts: vec![part] });
                self.places.push(self.at);
            }
        }
    }

    /// Clients differ in whether they put empty text beside a reply's calls, so that is left out.
    pub(super) fn text(&mut self, role: Role, text: &LazyJson<'_>) {
        if let Some(text) = text.as_text().filter(|text| role == Role::User || !text.is_empty()) {
            self.push(role, Part::Text { text: text.to_owned() });
        }
    }

    pub(super) fn reasoning(&mut self, text: &str) {
        if !text.is_empty() {
            self.push(Role::Assistant, Part::Reasoning { text: text.to_owned() });
        }
    }

    /// Whether the newest part is a call.
    pub(super) fn follows_call(&self) -> bool {
        let last_part = self.request.messages.last().and_then(|last| last.parts.last());
        matches!(last_part, Some(Part::Call { .. }))
    }

    /// Keeps the next part out of the newest message.
    pub(super) fn end_message(&mut self) {
        self.apart = true;
    }

    /// Adds a string, or the text of each block in a list, to the system prompt.
    pub(super) fn system(&mut self, content: &LazyJson<'_>) {
        for text in texts(content) {
            let system = &mut self.request.system;
            system.push_str(if system.is_empty() { "" } else { "\n\n" });
            system.push_str(text);
        }
    }

    pub(super) fn output_schema(&mut self, schema: &LazyJson<'_>) {
        self.request.output_schema = schema.raw().and_then(|raw| serde_json::from_str(raw).ok());
    }

    pub(super) fn object(&mut self, rule: Rule, failure: impl FnOnce() -> Failure) {
        if self.objections.iter().all(|objection| objection.rule != rule) {
            self.objections.push(Objection::new(rule, failure()));
        }
    }

    /// Checks the rules that span messages. `word` is given the wire's index of the one at fault.
    pub(super) fn check_history(&mut self, word: fn(&Breach<'_>, usize) -> Failure) {
        self.name_results();
        for breach in rules::breaches(&self.request) {
            if !(self.began_elsewhere
                && matches!(breach.rule, Rule::OrphanResult | Rule::OpeningCall))
            {
                let failure = word(&breach, self.places[breach.message]);
                let evidence = breach.evidence(&self.request);
                self.objections.push(Objection { rule: breach.rule, failure, evidence });
            }
        }
    }

    /// Gives each result the name of its call's tool, which only Gemini's wire repeats.
    fn name_results(&mut self) {
        for at in 1..self.request.messages.len() {
            let [calls, results] = &mut self.request.messages[at - 1..=at] else { continue };
            if results.role != Role::Tool {
                continue;
            }
            let calls = calls.parts.iter().filter_map(|part| match part {
                Part::Call { id, tool, .. } => Some((id, tool)),
                _ => None,
            });
            // Results mostly keep the order of their calls, and then need no index.
            let (mut in_order, mut by_id) = (calls.clone(), None);
            for part in &mut results.parts {
                let Part::Result { call_id, tool, .. } = part else { continue };
                let name = match in_order.next() {
                    Some((id, name)) if id == call_id => Some(name),
                    _ => {
                        let by_id =
                            by_id.get_or_insert_with(|| HashMap::<_, _>::from_iter(calls.clone()));
                        by_id.get(call_id).copied()
                    }
                };
                if let Some(name) = name.filter(|_| tool.is_empty()) {
                    tool.clone_from(name);
                }
            }
        }
    }
}

/// A string, or the text of each block in a list.
pub(super) fn texts<'a>(content: &'a LazyJson<'a>) -> impl Iterator<Item = &'a str> {
    let blocks = content.items().iter();
    blocks.filter_map(|block| block.as_text().or_else(|| block["text"].as_text()))
}

/// [`texts`], a line each.
pub(super) fn joined(content: &LazyJson<'_>) -> String {
    match content.as_text() {
        Some(text) => text.to_owned(),
        None => texts(content).collect::<Vec<_>>().join("\n"),
    }
}

pub(super) fn call(id: &LazyJson<'_>, tool: &LazyJson<'_>, arguments: &str) -> Part {
    Part::Call { id: id.text().into(), tool: tool.text().into(), arguments: arguments.into() }
}

pub(super) fn result(
    call_id: &LazyJson<'_>,
    content: &LazyJson<'_>,
    is_error: Option<bool>,
) -> Part {
    let (call_id, output) = (call_id.text().to_owned(), joined(content));
    Part::Result { call_id, tool: String::new(), output, is_error }
}

/// A file whose bytes are inline, in base64.
pub(super) fn inline_file(media_type: &str, name: &str, base64: &str) -> Part {
    let byte_size = Some(base64.trim_end_matches('=').len() as u64 * 3 / 4);
    Part::Attachment { media_type: media_type.into(), name: name.into(), byte_size }
}

/// A file given by a URL, which may be a `data:` one, or by an id.
pub(super) fn linked_file(media_type: &str, name: &str, link: &str) -> Part {
    match link.strip_prefix("data:").and_then(|rest| rest.split_once(";base64,")) {
        Some((media_type, base64)) => inline_file(media_type, name, base64),
        None => {
            let name = if name.is_empty() { link } else { name };
            Part::Attachment { media_type: media_type.into(), name: name.into(), byte_size: None }
        }
    }
}

/// Whether it matches `^[a-zA-Z0-9_-]+$`.
pub(super) fn is_plain_name(name: &str) -> bool {
    !name.is_empty()
        && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-".contains(&byte))
}
