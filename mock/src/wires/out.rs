//! A response body: one JSON document, or the pieces of a stream.

use serde::Serialize;

use super::body::Body;
use crate::model::Chunking;

/// A response body in the making.
pub(super) struct Out {
    bytes: Vec<u8>,
    /// Where each event ends.
    ends: Vec<usize>,
}

impl Out {
    pub(super) fn new() -> Self {
        Self { bytes: Vec::with_capacity(1000), ends: Vec::new() }
    }

    pub(super) fn json(&mut self, value: &impl Serialize) {
        serde_json::to_writer(&mut self.bytes, value).expect("our types have string keys");
    }

    /// Writes a piece of a stream, or the end of one.
    pub(super) fn piece(&mut self, text: &str) {
        self.bytes.extend_from_slice(text.as_bytes());
        self.ends.push(self.bytes.len());
    }

    /// Writes a piece that is `value` between two texts.
    pub(super) fn framed(&mut self, before: &str, value: &impl Serialize, after: &str) {
        self.bytes.extend_from_slice(before.as_bytes());
        self.json(value);
        self.piece(after);
    }

    /// Writes an event that has no name.
    pub(super) fn data(&mut self, value: &impl Serialize) {
        self.framed("data: ", value, "\n\n");
    }

    /// Writes an event with a name.
    pub(super) fn event(&mut self, name: &str, value: &impl Serialize) {
        for text in ["event: ", name, "\n"] {
            self.bytes.extend_from_slice(text.as_bytes());
        }
        self.data(value);
    }

    /// How many pieces are written.
    pub(super) fn pieces(&self) -> usize {
        self.ends.len()
    }

    pub(super) fn whole(self) -> Body {
        Body::whole(self.bytes)
    }

    /// The first half of a body that is no stream, then a dropped connection.
    pub(super) fn half(mut self) -> Body {
        self.bytes.truncate(self.bytes.len() / 2);
        let ends = vec![self.bytes.len()];
        Body::stream(self.bytes, ends, false).dropped()
    }

    pub(super) fn stream(self, chunking: Chunking) -> Body {
        if chunking == Chunking::Natural {
            return Body::stream(self.bytes, self.ends, false);
        }
        // Each event is torn inside its first wide character, or else in the middle, and again
        // inside the blank line that ends it.
        let mut torn = Vec::new();
        let mut start = 0;
        for end in self.ends {
            let wide = self.bytes[start..end].iter().position(|byte| !byte.is_ascii());
            torn.extend([start + wide.map_or((end - start) / 2, |at| at + 1), end - 1, end]);
            start = end;
        }
        torn.dedup();
        Body::stream(self.bytes, torn, true)
    }
}
