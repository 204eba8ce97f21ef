//! Anthropic Messages.

pub(super) mod reply;
pub(super) mod request;

/// The type of a block of reasoning that a real model withheld, and the id that is kept for that part.
pub(super) const REDACTED: &str = "redacted_thinking";
