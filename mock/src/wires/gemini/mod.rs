//! Gemini `generateContent`.

pub(super) mod reply;
pub(super) mod request;
