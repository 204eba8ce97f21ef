//! Provider-neutral requests and replies, and the script that pairs them.

mod reply;
mod request;
pub(crate) mod rules;
mod script;

pub use reply::{Chunking, Completion, Fault, Reply, Usage};
pub(crate) use reply::{Origin, Seal};
pub use request::{Api, Message, Part, Request, Role, ToolSpec};
pub use script::Model;
pub(crate) use script::Taken;

/// A request that the provider would refuse.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Rejection {
    /// The name by which the docs list the rule, and by which it is switched off.
    pub(crate) rule: &'static str,
    /// What the provider says.
    pub(crate) message: String,
    /// The offending messages or fields, a line each.
    pub(crate) evidence: Vec<String>,
}
