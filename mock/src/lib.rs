//! A strict mock of the OpenAI, Anthropic and Gemini APIs, for tests.
//!
//! Write what the model will say, start the mock, and give its URL to your client:
//!
//! ```
//! use harness_test_mock::{MockProvider, Model, Reply};
//!
//! let model = Model::new().reply(Reply::new().text("Hello"));
//! let provider = MockProvider::start(model);
//! let url = provider.url();
//!
//! let body = r#"{"model": "gpt-5", "messages": [{"role": "user", "content": "Hi"}]}"#;
//! let post = ureq::post(format!("{url}/v1/chat/completions"));
//! let mut response = post.config().proxy(None).build().send(body)?;
//!
//! assert!(response.body_mut().read_to_string()?.contains("Hello"));
//! assert_eq!(provider.requests()[0].messages[0].text(), "Hi");
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! It needs no async runtime of yours, and each mock has a port of its own.
//!
//! # Script the model
//!
//! A [`Model`] is a queue of [`Reply`]s. A reply holds text, reasoning and tool calls, or a fault
//! such as a 429 or a stream that is cut. One script serves every [`Api`], streamed or not: the
//! request's path chooses the wire format.
//!
//! # See what was sent
//!
//! [`MockProvider::requests`] gives each [`Request`] in one shape, whichever API it came on.
//!
//! # What fails the test
//!
//! The mock rejects the requests that the provider would, such as a history with a tool call that
//! has no result. When a [`MockProvider`] is dropped, it fails the test if a request was rejected,
//! found no reply or wrote to an unknown route, or if a reply that is not `optional` or `repeat`
//! went unused. So a client cannot hide an error by swallowing it.
//!
//! [`MockProvider::lenient`] switches off a rule, and
//! [`MockProvider::take_failures`] is for a test that expects a failure.
//!
//! To drive a whole agent through approvals, stops and restarts, use `harness-test`, which is built
//! on this crate and re-exports it.

pub mod messages;
mod mock_provider;
mod model;
pub mod serving;
mod wires;

pub use mock_provider::MockProvider;
pub use model::{Api, Chunking, Message, Model, Part, Reply, Request, Role, ToolSpec};
pub use wires::Body;
