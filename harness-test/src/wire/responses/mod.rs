//! OpenAI Responses.

mod ids;
pub(super) mod reply;
pub(super) mod request;
pub(super) mod store;
