//! The plain facts that events are made of.

use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::error::Error;

/// A thread's place among all threads, in the order that they were made.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct ThreadKey(pub(crate) usize);

/// A run's place among all runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct RunKey(pub(crate) usize);

/// A tool call's place among all calls.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct CallKey(pub usize);

/// An ask's place among all asks.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct AskKey(pub usize);

/// A model request's place among all requests.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct RequestKey(pub(crate) usize);

/// Who is acting.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Identity {
    /// The persona that it came from, if any.
    pub persona: Option<String>,
    /// The user's id.
    pub user: String,
    /// The tenant. Threads are partitioned by it.
    pub scope: Value,
}

impl Identity {
    /// A user in a scope.
    pub fn new(user: impl Into<String>, scope: Value) -> Self {
        Self { persona: None, user: user.into(), scope }
    }

    pub(crate) fn is_same_person(&self, other: &Self) -> bool {
        self.user == other.user && self.scope == other.scope
    }

    /// To go ahead for a stranger, or to refuse them, would be to answer in the app's place.
    pub(crate) fn require_scope_of(&self, owner: &Self, ability: &str) -> Result<(), Error> {
        if self.scope == owner.scope {
            return Ok(());
        }
        let refusal = Error::unsupported(&format!("{ability} from another scope"))
            .note("the app would not be told who is acting, so this could show nothing about it");
        let act_as = |persona| format!("help: if you meant the thread's owner, act as `{persona}`");
        Err(refusal.notes(owner.persona.iter().map(act_as)))
    }
}

/// As much as an app knows of the tool call that it means. A tool's name converts into one.
///
/// The call is matched by its id, then by its tool and input, then as the oldest that is open.
#[derive(Clone, Debug, Default, PartialEq)]
#[must_use]
pub struct CallRef {
    /// The id that the model gave it.
    pub id: Option<String>,
    /// The tool's name.
    pub tool: Option<String>,
    /// The tool's input.
    pub input: Option<Value>,
}

impl CallRef {
    /// The call with this id.
    pub fn id(id: impl Into<String>) -> Self {
        Self { id: Some(id.into()), ..Self::default() }
    }

    /// The call to this tool with this input.
    pub fn to(tool: impl Into<String>, input: Value) -> Self {
        Self { id: None, tool: Some(tool.into()), input: Some(input) }
    }
}

impl<T: Into<String>> From<T> for CallRef {
    fn from(tool: T) -> Self {
        Self { tool: Some(tool.into()), ..Self::default() }
    }
}

/// What an ask shows, and the answers that it takes.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct AskContent {
    pub suspend_name: String,
    pub payload: Value,
    pub resume_schema: Value,
    /// The declared yes, ahead of the schema's.
    pub(crate) yes: Option<Value>,
    /// The declared noes, ahead of the schema's.
    pub(crate) noes: Vec<Value>,
    pub(crate) can_cancel: bool,
    pub(crate) can_fail: bool,
}

impl AskContent {
    pub(crate) fn new(resume_schema: Value) -> Self {
        Self {
            suspend_name: "approval".into(),
            payload: json!({}),
            resume_schema,
            yes: None,
            noes: Vec::new(),
            can_cancel: true,
            can_fail: true,
        }
    }

    /// What `approve` submits.
    pub(crate) fn yes(&self) -> Option<Value> {
        self.yes.clone().or_else(|| self.with_flag(true))
    }

    /// Every form of no. `reject` submits the first.
    pub(crate) fn noes(&self) -> Vec<Value> {
        let is_new = |no: &Value| !self.noes.contains(no) && self.yes.as_ref() != Some(no);
        let by_schema = self.with_flag(false).filter(is_new);
        self.noes.iter().cloned().chain(by_schema).collect()
    }

    /// Whether `value` is a yes or a no, where it is plainly one.
    pub(crate) fn meaning(&self, value: &Value) -> Option<bool> {
        if self.yes.as_ref() == Some(value) {
            return Some(true);
        }
        if self.noes.contains(value) {
            return Some(false);
        }
        self.flag().map_or(value, |flag| &value[flag]).as_bool()
    }

    /// The schema's one boolean field.
    pub(crate) fn flag(&self) -> Option<&str> {
        let fields = self.resume_schema["properties"].as_object()?;
        let mut flags = fields.iter().filter(|(_, field)| field["type"] == "boolean");
        flags.next().filter(|_| flags.next().is_none()).map(|(name, _)| name.as_str())
    }

    fn with_flag(&self, value: bool) -> Option<Value> {
        if self.resume_schema["type"] == "boolean" {
            return Some(value.into());
        }
        let flag = self.flag()?;
        let mut required = self.resume_schema["required"].as_array().into_iter().flatten();
        required.all(|name| name == flag).then(|| json!({ flag: value }))
    }
}

/// What a person said to an [`Ask`](crate::Ask).
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "camelCase")]
pub enum Answer {
    /// They gave a value, which may well be a no.
    #[non_exhaustive]
    Submitted {
        /// It fits the ask's schema, or is one of its declared noes.
        value: Value,
        /// Whether the ask calls it a yes or a no; `None` if it is neither.
        approved: Option<bool>,
        /// Why, if they said.
        reason: Option<String>,
        /// Who gave it. It is `None` only in an answer that was read from JSON.
        #[serde(skip)]
        by: Option<Arc<Identity>>,
    },
    /// They withdrew the ask.
    Cancelled {
        /// Why, if they said.
        reason: Option<String>,
    },
    /// They could not be asked.
    Failed {
        /// What went wrong.
        message: String,
    },
}

impl Answer {
    /// Whether it is a yes.
    pub fn is_approved(&self) -> bool {
        matches!(self, Self::Submitted { approved: Some(true), .. })
    }

    /// The value, if one was submitted.
    pub fn value(&self) -> Option<&Value> {
        match self {
            Self::Submitted { value, .. } => Some(value),
            _ => None,
        }
    }
}

/// Facts about an agent that decide how it is waited for, and what an audit may expect of it.
///
/// ```
/// # use harness_test::Profile;
/// let profile = Profile { durable: true, ..Profile::default() };
/// ```
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Profile {
    /// Its asks survive a restart.
    pub durable: bool,
    /// It tells the [`Reporter`](crate::Reporter) how each tool call ends.
    pub reports_calls: bool,
    /// What it reports of a result is worded for a person, so the model's copy is shown instead.
    /// Unless it [asks at once](Self::asks_at_once), a call shows as running until that copy comes.
    pub reports_for_display: bool,
    /// It runs the calls of one reply side by side, and reports each as it ends. The run is then
    /// blocked when every call has ended or asked, and not at its first ask.
    pub asks_at_once: bool,
    /// Answers are held until the last is given, then go to
    /// [`Agent::resume_together`](crate::Agent::resume_together).
    pub answers_together: bool,
    /// Its history is kept by the harness's own tool loop, so an audit has nothing to say of it.
    pub borrowed_history: bool,
    /// How long to wait for it, where the default is too short.
    #[serde(skip)]
    pub timeout: Option<Duration>,
    /// If the app gives no state read, the state is the files in the scratch folder.
    #[serde(skip)]
    pub works_on_files: bool,
}

impl Profile {
    /// Whether an ask survives a restart. What our own tool loop awaits in place never does.
    pub(crate) fn keeps_ask(&self, is_inline: bool) -> bool {
        self.durable && !(is_inline && self.borrowed_history)
    }
}
