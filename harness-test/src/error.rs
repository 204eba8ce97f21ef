//! The refusal: the one error that the Rust API, scenarios and the command line share.

use std::fmt;
use std::panic::Location;
use std::sync::Arc;

use mock::messages::{Diagnostic, Place};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

/// Any error, so that `?` works on whatever a test or an app calls.
pub type BoxError = Box<dyn std::error::Error + Send + Sync>;

/// The result of a test, an `app` function, an agent or a tool.
pub type Result<T, E = BoxError> = std::result::Result<T, E>;

/// Why something was refused.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Code {
    /// An argument, an answer or an input does not fit.
    InvalidArguments,
    /// A persona's factory failed.
    InvalidIdentity,
    /// The app has no such agent.
    UnknownAgent,
    /// The app has no such persona.
    UnknownPersona,
    /// This agent has no such thread in this scope.
    UnknownThread,
    /// The agent does not offer that tool.
    UnknownTool,
    /// The agent has no such command.
    UnknownCommand,
    /// The app's own code returned an error.
    CommandFailed,
    /// The thread id is taken in this scope.
    ThreadExists,
    /// A run is active on the thread.
    ThreadBusy,
    /// No action waits for that answer.
    NothingPending,
    /// The app would not take a message or an answer from that person.
    AppRefused,
    /// The agent takes no files.
    AttachmentsUnsupported,
    /// The agent lacks that ability.
    Unsupported,
    /// The deadline passed with the run still going.
    TurnTimeout,
    /// The app could not be built or started.
    ReloadFailed,
    /// The worker died under the command, which may have had its effect. In JSON the verb comes
    /// first, as in `send_outcome_unknown`.
    OutcomeUnknown,
}

impl Code {
    /// The exit status of a command that is refused this way.
    pub fn exit_status(self) -> u8 {
        match self {
            Self::ReloadFailed | Self::CommandFailed | Self::TurnTimeout => 1,
            _ => 2,
        }
    }
}

/// A refusal: what could not be done, what happened instead, and the way forward.
#[derive(Clone, Serialize, Deserialize)]
pub struct Error(pub(crate) Arc<Refusal>);

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Refusal {
    code: Code,
    message: String,
    details: Map<String, Value>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    recovery: Vec<String>,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    label: String,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    notes: Vec<String>,
    /// The fault's own place, such as in `harness.toml`. It outranks the caller's.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) place: Option<Place>,
    #[serde(skip)]
    caller: Option<&'static Location<'static>>,
}

impl Error {
    /// A refusal with a message of one line.
    pub fn new(code: Code, message: impl Into<String>) -> Self {
        Self(Arc::new(Refusal {
            code,
            message: message.into(),
            details: Map::new(),
            recovery: Vec::new(),
            label: String::new(),
            notes: Vec::new(),
            place: None,
            caller: None,
        }))
    }

    /// An argument or input that does not fit.
    pub fn invalid(message: impl Into<String>) -> Self {
        Self::new(Code::InvalidArguments, message)
    }

    /// What an [`Agent`](crate::Agent) returns for an ability that its app lacks.
    pub fn unsupported(ability: &str) -> Self {
        Self::new(Code::Unsupported, format!("this agent does not support `{ability}`"))
            .detail("ability", ability)
    }

    /// A name that is not among the `known` ones, with the likeliest fix.
    pub(crate) fn unknown<T: AsRef<str>>(
        code: Code,
        kind: &str,
        given: &str,
        known: impl IntoIterator<Item = T>,
    ) -> Self {
        let known: Vec<String> = known.into_iter().map(|name| name.as_ref().to_owned()).collect();
        let Diagnostic { title, notes, .. } = Diagnostic::unknown(kind, given, &known);
        Self::new(code, title).notes(notes).detail("given", given).detail("available", known)
    }

    /// Keeps a refusal that an app passed on, and makes any other error one of kind `code`.
    pub(crate) fn from_app(error: BoxError, code: Code) -> Self {
        match error.downcast::<Self>() {
            Ok(refusal) => *refusal,
            Err(other) => Self::new(code, with_causes(&*other)),
        }
    }

    /// Why it was refused.
    pub fn code(&self) -> Code {
        self.0.code
    }

    /// What was refused, in one line.
    pub fn message(&self) -> &str {
        &self.0.message
    }

    /// The facts behind the message, such as `activeRunId`.
    pub fn details(&self) -> &Map<String, Value> {
        &self.0.details
    }

    /// The ways forward, such as `send_with_queue`.
    pub fn recovery(&self) -> &[String] {
        &self.0.recovery
    }

    /// Adds a fact to the details.
    pub fn detail(self, key: &str, value: impl Into<Value>) -> Self {
        self.with(|refusal| drop(refusal.details.insert(key.to_owned(), value.into())))
    }

    /// Adds a line about what happened instead.
    pub fn note(self, note: impl Into<String>) -> Self {
        self.notes([note.into()])
    }

    /// Adds the next step.
    pub fn help(self, next_step: impl fmt::Display) -> Self {
        self.note(format!("help: {next_step}"))
    }

    pub(crate) fn notes(self, notes: impl IntoIterator<Item = String>) -> Self {
        self.with(|refusal| refusal.notes.extend(notes))
    }

    pub(crate) fn recover_by(self, ways: &[&str]) -> Self {
        self.with(|refusal| refusal.recovery = ways.iter().map(|&way| way.to_owned()).collect())
    }

    pub(crate) fn label(self, label: impl Into<String>) -> Self {
        self.with(|refusal| refusal.label = label.into())
    }

    pub(crate) fn at(self, caller: &'static Location<'static>) -> Self {
        self.with(|refusal| refusal.caller = Some(caller))
    }

    pub(crate) fn in_file(self, place: Option<Place>) -> Self {
        self.with(|refusal| refusal.place = place)
    }

    fn with(mut self, change: impl FnOnce(&mut Refusal)) -> Self {
        change(Arc::make_mut(&mut self.0));
        self
    }

    /// Its code as JSON spells it, such as `thread_busy` or `send_outcome_unknown`.
    pub fn code_name(&self) -> String {
        match (self.code(), self.details().get("verb")) {
            (Code::OutcomeUnknown, Some(Value::String(verb))) => format!("{verb}_outcome_unknown"),
            (code, _) => super::json::to_value(&code).as_str().map_or_default(str::to_owned),
        }
    }

    /// The refusal as a command prints it, and as `expect` sees it.
    pub fn to_json(&self) -> Value {
        let mut json = super::json::to_value(self);
        json["code"] = self.code_name().into();
        json
    }

    pub(crate) fn diagnostic(&self) -> Diagnostic {
        Diagnostic {
            title: self.0.message.clone(),
            place: self
                .0
                .place
                .clone()
                .or_else(|| self.0.caller.map(Place::of_caller))
                .map(Box::new),
            label: self.0.label.clone(),
            notes: self.0.notes.clone(),
        }
    }
}

/// A fault in what the user gave.
impl From<Diagnostic> for Error {
    fn from(Diagnostic { title, place, label, notes }: Diagnostic) -> Self {
        Self::invalid(title).in_file(place.map(|place| *place)).label(label).notes(notes)
    }
}

/// An error and those under it, since clients tend to hide the provider's words in a source.
pub(crate) fn with_causes(error: &(dyn std::error::Error + 'static)) -> String {
    let mut text = error.to_string();
    for cause in std::iter::successors(error.source(), |cause| cause.source()) {
        let cause = cause.to_string();
        if !text.contains(&cause) {
            text = format!("{text}: {cause}");
        }
    }
    text
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if f.alternate() { self.diagnostic().fmt(f) } else { f.write_str(self.message()) }
    }
}

/// The whole message: this is what a test prints when it returns the error or unwraps it.
impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "\n{self:#}")
    }
}

impl std::error::Error for Error {}
