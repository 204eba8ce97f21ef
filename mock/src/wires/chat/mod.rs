//! OpenAI Chat Completions.

pub(super) mod reply;
pub(super) mod request;
