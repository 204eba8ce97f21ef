//! OpenAI Responses.

mod ids;
pub(super) mod reply;
pub(super) mod request;
