//! What an agent sent to its model, whichever provider's words it used.

use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::messages::{list, shorten};

/// A provider's wire format.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Api {
    /// OpenAI Responses.
    #[default]
    Responses,
    /// OpenAI Chat Completions.
    Chat,
    /// Anthropic Messages.
    Anthropic,
    /// Gemini `generateContent`.
    Gemini,
}

/// One request to the model.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Request {
    /// The wire that it came by.
    pub api: Api,
    /// The model that it names.
    pub model: String,
    /// Whether it asks for a stream.
    pub stream: bool,
    /// The system prompt: every system and developer message, joined by blank lines.
    pub system: String,
    /// The function tools on offer.
    pub tools: Arc<[ToolSpec]>,
    /// The conversation, oldest first.
    pub messages: Vec<Message>,
    /// The schema that the answer must fit, where it asks for structured output.
    pub output_schema: Option<Value>,
}

/// A tool, or an agent's command, as it is described to its caller.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ToolSpec {
    /// What it is called.
    pub name: String,
    /// What it does.
    pub description: String,
    /// The JSON Schema of its input.
    pub input_schema: Value,
}

/// Who a message is from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Role {
    /// The person.
    User,
    /// The model.
    Assistant,
    /// The tools, even where the wire puts their results in a user's message.
    Tool,
}

/// One side's turn in a conversation.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Message {
    /// Who it is from.
    pub role: Role,
    /// What it holds, in order.
    pub parts: Vec<Part>,
}

/// A piece of a message or a reply.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "camelCase", rename_all_fields = "camelCase")]
#[non_exhaustive]
pub enum Part {
    /// Plain text.
    Text {
        /// The text.
        text: String,
    },
    /// The model's reasoning.
    Reasoning {
        /// The reasoning, or its summary.
        text: String,
    },
    /// A call to a tool.
    Call {
        /// Empty where the client sent none, as Gemini allows.
        id: String,
        /// The tool's name.
        tool: String,
        /// The input as JSON text, so that numbers and faults pass through untouched.
        arguments: String,
    },
    /// What a tool returned.
    Result {
        /// Empty where the client sent none, as Gemini allows.
        call_id: String,
        /// Empty where the wire does not carry it.
        tool: String,
        /// The result as text, which is often JSON.
        output: String,
        /// Whether it is an error; `None` where the wire cannot say.
        is_error: Option<bool>,
    },
    /// A file or an image. Its bytes are not kept.
    Attachment {
        /// Such as `image/png`; empty where the wire does not say.
        media_type: String,
        /// Its file name, URL or id; empty where it has none.
        name: String,
        /// Its size, where the bytes were inline.
        byte_size: Option<u64>,
    },
}

impl Part {
    /// The words in it, which `when` and the message checks look through.
    pub fn words(&self) -> &str {
        match self {
            Self::Text { text } | Self::Reasoning { text } => text,
            Self::Call { arguments, .. } => arguments,
            Self::Result { output, .. } => output,
            Self::Attachment { name, .. } => name,
        }
    }
}

/// The text parts, joined.
pub(crate) fn text_of(parts: &[Part]) -> String {
    parts.iter().filter(|part| matches!(part, Part::Text { .. })).map(Part::words).collect()
}

impl Message {
    /// Its text parts, joined.
    pub fn text(&self) -> String {
        text_of(&self.parts)
    }

    /// Whether any part holds `text`.
    pub fn contains(&self, text: &str) -> bool {
        self.parts.iter().any(|part| part.words().contains(text))
    }
}

impl Request {
    /// Whether the tool is on offer.
    pub fn offers(&self, tool: &str) -> bool {
        self.tools.iter().any(|spec| spec.name == tool)
    }

    /// The text of the newest message from the user.
    pub fn last_user_text(&self) -> Option<String> {
        self.messages.iter().rfind(|message| message.role == Role::User).map(Message::text)
    }

    /// Whether the system prompt or the newest message holds `text`.
    pub(crate) fn mentions(&self, text: &str) -> bool {
        self.system.contains(text) || self.messages.last().is_some_and(|last| last.contains(text))
    }

    /// Enough of the request to recognise it in a failure, a line each.
    pub fn outline(&self) -> Vec<String> {
        const SHOWN: usize = 4;
        let earlier = self.messages.len().saturating_sub(SHOWN);
        let mut lines = Vec::new();
        if !self.system.is_empty() {
            lines.push(format!("system: {:?}", shorten(&self.system, 120)));
        }
        lines.push(format!("tools: {}", list(self.tools.iter().map(|tool| &tool.name))));
        if earlier > 0 {
            lines.push(format!("({earlier} earlier)"));
        }
        lines.extend(self.messages[earlier..].iter().map(Message::to_string));
        lines
    }
}

/// One line, with long values cut.
impl fmt::Display for Part {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let words = shorten(self.words(), 200);
        let id = |id: &str| if id.is_empty() { String::new() } else { format!(" ({id})") };
        match self {
            Self::Text { .. } => write!(f, "{words:?}"),
            Self::Reasoning { .. } => write!(f, "reasoning {words:?}"),
            Self::Call { id: call, tool, .. } => write!(f, "call {tool} {words}{}", id(call)),
            Self::Result { call_id, .. } => write!(f, "result {words}{}", id(call_id)),
            Self::Attachment { media_type, .. } => write!(f, "attachment {words} ({media_type})"),
        }
    }
}

/// One line, with long values cut.
impl fmt::Display for Message {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let parts: Vec<_> = self.parts.iter().map(Part::to_string).collect();
        write!(f, "{}: {}", format!("{:?}", self.role).to_lowercase(), parts.join(", "))
    }
}
