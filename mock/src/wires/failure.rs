//! An error, in each provider's own shape.

use http::StatusCode;
use serde::Serialize;

use crate::model::Api;

#[derive(Clone, Debug)]
pub(super) struct Failure {
    pub(super) status: u16,
    pub(super) message: String,
    /// The field at fault. Only OpenAI shows it.
    pub(super) param: Option<String>,
    /// Only OpenAI shows it.
    pub(super) code: Option<&'static str>,
}

#[derive(Serialize)]
#[serde(untagged)]
enum Document<'a> {
    Plain { error: Error<'a> },
    Anthropic { r#type: &'a str, error: Error<'a>, request_id: &'a str },
}

#[derive(Serialize)]
#[serde(untagged)]
enum Error<'a> {
    OpenAi { message: &'a str, r#type: &'a str, param: Option<&'a str>, code: Option<&'a str> },
    Anthropic { r#type: &'a str, message: &'a str },
    Google { code: u16, message: &'a str, status: &'a str },
}

impl Failure {
    /// A 400.
    pub(super) fn new(message: impl Into<String>) -> Self {
        Self { status: 400, message: message.into(), param: None, code: None }
    }

    pub(super) fn status(self, status: u16) -> Self {
        Self { status, ..self }
    }

    pub(super) fn param(self, param: impl Into<String>) -> Self {
        Self { param: Some(param.into()), ..self }
    }

    pub(super) fn code(self, code: &'static str) -> Self {
        Self { code: Some(code), ..self }
    }

    /// OpenAI's complaint about a field's value.
    pub(super) fn invalid(param: String, code: &'static str, reason: &str) -> Self {
        Self::new(format!("Invalid '{param}': {reason}")).param(param).code(code)
    }

    pub(super) fn long_string(param: String, limit: usize, length: usize) -> Self {
        let reason = format!(
            "string too long. Expected a string with maximum length {limit}, but got a string \
             with length {length} instead."
        );
        Self::invalid(param, "string_above_max_length", &reason)
    }

    pub(super) fn long_array(param: String, limit: usize, length: usize) -> Self {
        let reason = format!(
            "array too long. Expected an array with maximum length {limit}, but got an array \
             with length {length} instead."
        );
        Self::invalid(param, "array_above_max_length", &reason)
    }

    pub(super) fn empty_array(param: String) -> Self {
        let reason = "empty array. Expected an array with minimum length 1, but got an empty \
                      array instead.";
        Self::invalid(param, "empty_array", reason)
    }

    pub(super) fn missing(param: String) -> Self {
        let message = format!("Missing required parameter: '{param}'.");
        Self::new(message).param(param).code("missing_required_parameter")
    }

    /// An error with no more to it than its status.
    pub(super) fn usual(status: u16) -> Self {
        let reason = StatusCode::from_u16(status).ok().and_then(|code| code.canonical_reason());
        let message = if status == 529 { "Overloaded" } else { reason.unwrap_or("Error") };
        let code = match status {
            401 => Some("invalid_api_key"),
            429 => Some("rate_limit_exceeded"),
            _ => None,
        };
        Self { code, ..Self::new(message).status(status) }
    }

    /// The error that this provider most often breaks off a stream with.
    pub(super) fn in_mid_stream(api: Api) -> Self {
        Self::usual(match api {
            Api::Responses | Api::Chat => 500,
            Api::Anthropic => 529,
            Api::Gemini => 503,
        })
    }

    /// The whole JSON document.
    pub(super) fn body(&self, api: Api) -> impl Serialize {
        let Self { status, message, param, code } = self;
        match api {
            Api::Responses | Api::Chat => Document::Plain {
                error: Error::OpenAi {
                    message,
                    r#type: self.openai_type(),
                    param: param.as_deref(),
                    code: *code,
                },
            },
            Api::Anthropic => Document::Anthropic {
                r#type: "error",
                error: Error::Anthropic { r#type: self.anthropic_type(), message },
                request_id: "req_harness",
            },
            Api::Gemini => Document::Plain {
                error: Error::Google { code: *status, message, status: self.google_status() },
            },
        }
    }

    fn openai_type(&self) -> &'static str {
        match self.status {
            429 => "requests",
            500.. => "server_error",
            _ => "invalid_request_error",
        }
    }

    fn anthropic_type(&self) -> &'static str {
        match self.status {
            401 => "authentication_error",
            402 => "billing_error",
            403 => "permission_error",
            404 => "not_found_error",
            413 => "request_too_large",
            429 => "rate_limit_error",
            504 => "timeout_error",
            529 => "overloaded_error",
            500.. => "api_error",
            _ => "invalid_request_error",
        }
    }

    fn google_status(&self) -> &'static str {
        match self.status {
            401 => "UNAUTHENTICATED",
            403 => "PERMISSION_DENIED",
            404 => "NOT_FOUND",
            409 => "ABORTED",
            429 => "RESOURCE_EXHAUSTED",
            499 => "CANCELLED",
            501 => "UNIMPLEMENTED",
            503 => "UNAVAILABLE",
            504 => "DEADLINE_EXCEEDED",
            500.. => "INTERNAL",
            _ => "INVALID_ARGUMENT",
        }
    }
}
