//! The providers' wire formats, and the loopback server that speaks them.

use std::sync::Arc;

use bytes::Bytes;

use crate::base::BoxFuture;
use crate::base::error::Error;
use crate::model::{Chunking, Completion, Rejection, Request};

/// Whoever decides what the model says.
pub(crate) trait Responder: Send + Sync + 'static {
    /// Answers a valid request. The future is dropped if the client hangs up.
    fn respond(&self, request: Request) -> BoxFuture<'_, Completion>;

    /// Learns of a request that got the provider's error. It is empty if it could not be read.
    fn rejected(&self, request: Request, rejection: Rejection);

    /// Learns of a request that got a 404.
    fn unknown_route(&self, method: &str, path: &str);
}

/// A mock of every provider. Clones are the same provider.
#[derive(Clone)]
pub(crate) struct Provider;

/// The body of the mock's response.
pub struct Body;

impl Body {
    /// The next piece, as it would arrive from the network. An error is a dropped connection.
    pub async fn chunk(&mut self) -> Option<std::io::Result<Bytes>> {
        None
    }
}

impl Provider {
    pub(crate) fn new(_responder: Arc<dyn Responder>) -> Self {
        Self
    }

    /// Switches off one rule, or `all`.
    pub(crate) fn relax(&self, _rule: &str) -> Result<(), Error> {
        Ok(())
    }

    /// Sets the chunking of replies that name none.
    pub(crate) fn set_chunking(&self, _chunking: Chunking) {}

    /// Answers one HTTP request, with no socket.
    pub(crate) async fn handle(&self, _request: http::Request<Bytes>) -> http::Response<Body> {
        http::Response::new(Body)
    }

    /// Serves until it is dropped, which ends its connections too.
    pub(crate) async fn serve(self, _listener: tokio::net::TcpListener) {}
}
