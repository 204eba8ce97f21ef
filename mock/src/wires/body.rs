//! The body of a response: one buffer, handed out in the pieces that a network would deliver.

use std::io;
use std::pin::Pin;
use std::task::{Context, Poll};

use bytes::Bytes;
use hyper::body::{Frame, SizeHint};

/// The body of the mock's response.
#[derive(Debug)]
pub struct Body {
    rest: Bytes,
    sent: usize,
    /// Where each piece ends, if it is a stream.
    ends: Option<std::vec::IntoIter<usize>>,
    /// Whether each piece leaves in a packet of its own. If not, hyper writes them all at once.
    apart: bool,
    drops: bool,
    flushed: bool,
}

impl Body {
    pub(super) fn whole(bytes: Vec<u8>) -> Self {
        Self { rest: bytes.into(), sent: 0, ends: None, apart: false, drops: false, flushed: false }
    }

    pub(super) fn stream(bytes: Vec<u8>, ends: Vec<usize>, apart: bool) -> Self {
        Self { ends: Some(ends.into_iter()), apart, ..Self::whole(bytes) }
    }

    /// The connection drops after the last piece.
    pub(super) fn dropped(self) -> Self {
        Self { drops: true, ..self }
    }

    /// The next piece, as it would arrive from the network. An error is a dropped connection.
    pub async fn chunk(&mut self) -> Option<io::Result<Bytes>> {
        self.next_piece()
    }

    fn next_piece(&mut self) -> Option<io::Result<Bytes>> {
        if self.rest.is_empty() {
            let dropped = || io::Error::new(io::ErrorKind::ConnectionReset, "connection reset");
            return std::mem::take(&mut self.drops).then(dropped).map(Err);
        }
        let Some(end) = self.ends.as_mut().and_then(Iterator::next) else {
            return Some(Ok(std::mem::take(&mut self.rest)));
        };
        let piece = self.rest.split_to(end - self.sent);
        self.sent = end;
        Some(Ok(piece))
    }
}

impl hyper::body::Body for Body {
    type Data = Bytes;
    type Error = io::Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<io::Result<Frame<Bytes>>>> {
        // hyper flushes when a body is pending, and discards what it holds when a body fails.
        let must_flush = self.apart || (self.drops && self.rest.is_empty());
        if must_flush && !std::mem::replace(&mut self.flushed, true) {
            context.waker().wake_by_ref();
            return Poll::Pending;
        }
        self.flushed = false;
        Poll::Ready(self.next_piece().map(|piece| piece.map(Frame::data)))
    }

    fn is_end_stream(&self) -> bool {
        self.rest.is_empty() && !self.drops
    }

    fn size_hint(&self) -> SizeHint {
        match self.ends {
            Some(_) => SizeHint::default(),
            None => SizeHint::with_exact(self.rest.len() as u64),
        }
    }
}
