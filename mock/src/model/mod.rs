//! Provider-neutral requests and replies, and the script that pairs them.

mod reply;
mod request;
pub(crate) mod rules;
mod script;

pub use reply::{Chunking, Completion, Fault, Reply, Usage};
pub(crate) use reply::{PartIds, ProviderIds};
pub use request::{Api, Message, Part, Request, Role, ToolSpec};
pub use script::{Mismatch, Model, Taken};

use crate::messages::Diagnostic;

/// A request that the provider would refuse.
#[derive(Clone, Debug, PartialEq)]
pub struct Rejection {
    /// The name by which the docs list the rule, and by which it is switched off.
    pub rule: &'static str,
    /// What the provider says.
    pub message: String,
    /// The offending messages or fields, a line each.
    pub evidence: Vec<String>,
}

impl Rejection {
    /// As a failure. Its help ends with `way_to_accept`, where the rule can be switched off.
    pub fn diagnostic(self, way_to_accept: &str) -> Diagnostic {
        let title = format!("a request breaks the rule `{}`", self.rule);
        let failure = Diagnostic::new(title).note(self.message).notes(self.evidence);
        match rules::Rule::is_optional(self.rule) {
            true => failure.help(format!("mend what the client sends, or {way_to_accept}")),
            false => failure,
        }
    }
}
