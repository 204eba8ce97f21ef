//! What an app asks of a person, and what it is told.

use std::fmt;
use std::sync::Arc;

use mock::messages::{brief, inline};
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::error::{Error, Result};
pub use crate::event_log::{Answer, CallRef};
use crate::event_log::{AskContent, Identity};

type Check = Arc<dyn Fn(&Value) -> Result<(), String> + Send + Sync>;

type Authorize = Arc<dyn Fn(&Identity) -> Result<(), String> + Send + Sync>;

/// A question for a person, on behalf of a tool call.
///
/// ```
/// use harness_test::prelude::*;
///
/// let yes_or_no = Ask::approval("voidInvoice").payload(json!({ "invoiceId": "inv-2201" }));
/// let a_choice = Ask::choice("bash", ["once", "always", "deny"]).yes("once").no("deny");
/// ```
#[derive(Clone)]
#[must_use]
pub struct Ask {
    pub(crate) call: CallRef,
    pub(crate) content: AskContent,
    pub(crate) cancelled_by_stop: bool,
    token: Value,
    check: Check,
    pub(crate) authorize: Option<Authorize>,
}

impl Ask {
    /// Asks yes or no. The answer is `{"approved": bool}`.
    pub fn approval(call: impl Into<CallRef>) -> Self {
        let schema = json!({
            "type": "object",
            "properties": { "approved": { "type": "boolean" } },
            "required": ["approved"],
        });
        Self::checked(call, schema, |value| match value["approved"] {
            Value::Bool(_) => Ok(()),
            _ => Err("`approved` must be true or false".into()),
        })
    }

    /// Asks for one of several names. Say which mean [`yes`](Self::yes) and [`no`](Self::no).
    pub fn choice<T: Into<String>>(
        call: impl Into<CallRef>,
        choices: impl IntoIterator<Item = T>,
    ) -> Self {
        let choices: Vec<Value> = choices.into_iter().map(|choice| choice.into().into()).collect();
        let schema = json!({ "type": "string", "enum": choices });
        Self::checked(call, schema, move |value| {
            let unknown = || format!("it must be one of {}", inline(&choices.clone().into()));
            choices.contains(value).then_some(()).ok_or_else(unknown)
        })
    }

    /// Asks for a `T`.
    pub fn typed<T: DeserializeOwned + JsonSchema>(call: impl Into<CallRef>) -> Self {
        Self::checked(call, schema_of::<T>(), |value| {
            T::deserialize(value).map(drop).map_err(|error| error.to_string())
        })
    }

    /// Asks for a value that `schema` describes and `check` accepts.
    pub fn checked(
        call: impl Into<CallRef>,
        schema: Value,
        check: impl Fn(&Value) -> Result<(), String> + Send + Sync + 'static,
    ) -> Self {
        Self {
            call: call.into(),
            content: AskContent::new(schema),
            cancelled_by_stop: false,
            token: Value::Null,
            check: Arc::new(check),
            authorize: None,
        }
    }

    /// Tells the stages of one tool apart. The default is `approval`.
    pub fn named(mut self, suspend_name: impl Into<String>) -> Self {
        self.content.suspend_name = suspend_name.into();
        self
    }

    /// What the person is shown.
    pub fn payload(mut self, payload: Value) -> Self {
        self.content.payload = crate::json::shallow(payload);
        self
    }

    /// What `approve` submits. The default sets the schema's one boolean field.
    pub fn yes(mut self, value: impl Into<Value>) -> Self {
        self.content.yes = Some(value.into());
        self
    }

    /// Adds a form of no, which need not fit the schema. `reject` submits the first, and an audit
    /// tries each.
    pub fn no(mut self, value: impl Into<Value>) -> Self {
        self.content.noes.push(value.into());
        self
    }

    /// Says that the app has no way to hear that the ask was withdrawn.
    pub fn without_cancel(mut self) -> Self {
        self.content.can_cancel = false;
        self
    }

    /// Says that the app has no way to hear that asking failed.
    pub fn without_fail(mut self) -> Self {
        self.content.can_fail = false;
        self
    }

    /// Says that the app's front end dismisses the ask when the run is stopped, so the app then
    /// gets [`Answer::Cancelled`]. By default it gets nothing, and its own stop must end the wait.
    pub fn cancelled_by_stop(self) -> Self {
        Self { cancelled_by_stop: true, ..self }
    }

    /// Has the app's own code decide who may answer an ask that it awaits in place. After an error
    /// the ask goes on waiting. Without this, an answer from another scope is `unsupported`.
    pub fn authorize(
        self,
        may_answer: impl Fn(&Identity) -> Result<(), String> + Send + Sync + 'static,
    ) -> Self {
        Self { authorize: Some(Arc::new(may_answer)), ..self }
    }

    /// Carries what the app needs to [resume](crate::Agent::resume). Results never show it.
    pub fn with_token(self, token: impl Into<Value>) -> Self {
        Self { token: token.into(), ..self }
    }

    /// What [`with_token`](Self::with_token) was given.
    pub fn token(&self) -> &Value {
        &self.token
    }

    /// The call that it is for.
    pub fn call(&self) -> &CallRef {
        &self.call
    }

    /// Whether `other` is this ask, listed again.
    pub(crate) fn is_same_as(&self, other: &Self) -> bool {
        self.token == other.token && self.call == other.call && self.content == other.content
    }

    /// Refuses a value that the app did not ask for.
    pub(crate) fn accept(&self, value: &Value) -> Result<(), Error> {
        if self.content.noes.contains(value) {
            return Ok(());
        }
        // serde would read a struct from a list of its fields.
        let checked = match self.content.resume_schema["type"] == "object" && value.is_array() {
            true => Err("it must be an object".into()),
            false => (self.check)(value),
        };
        checked.map_err(|problem| {
            Error::invalid(format!("{} does not fit the ask: {problem}", brief(value)))
                .detail("resumeSchema", self.content.resume_schema.clone())
                .note(format!("its schema is {}", brief(&self.content.resume_schema)))
                .help("the action is still pending: answer it again")
        })
    }
}

impl fmt::Debug for Ask {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Ask").field("call", &self.call).field("question", &self.content).finish()
    }
}

/// A type's schema with nothing to look up, as providers and people both prefer it.
pub(crate) fn schema_of<T: JsonSchema>() -> Value {
    let settings = schemars::generate::SchemaSettings::draft2020_12().with(|settings| {
        settings.inline_subschemas = true;
        settings.meta_schema = None;
    });
    let mut schema = settings.into_generator().into_root_schema_for::<T>();
    schema.remove("title");
    let mut schema = schema.to_value();
    // schemars lists these in the order of serde_json's map, which a cargo feature decides.
    if let Some(Value::Array(required)) = schema.get_mut("required") {
        required.sort_by(|a, b| a.as_str().cmp(&b.as_str()));
    }
    schema
}
