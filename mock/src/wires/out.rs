//! Writes JSON and server-sent events straight into one buffer.

use super::body::Body;
use crate::model::Chunking;

/// A response body in the making.
pub(super) struct Out {
    bytes: Vec<u8>,
    /// Where each event ends.
    ends: Vec<usize>,
}

/// What can take the place of a `$` in a template. Text is quoted; a closure writes what it likes.
pub(super) trait Put {
    fn put(&self, out: &mut Out);
}

/// JSON that is already written.
pub(super) struct Raw<'a>(pub(super) &'a str);

/// A template and its values, as a value of another.
pub(super) struct Nested<'a>(pub(super) &'a str, pub(super) &'a [&'a dyn Put]);

impl Out {
    pub(super) fn new() -> Self {
        Self { bytes: Vec::with_capacity(1000), ends: Vec::new() }
    }

    pub(super) fn raw(&mut self, text: &str) {
        self.bytes.extend_from_slice(text.as_bytes());
    }

    /// Writes `template`, with the next of `values` in the place of each `$`.
    pub(super) fn fill(&mut self, mut template: &str, values: &[&dyn Put]) {
        for value in values {
            let gap = template.find('$').expect("a template has a `$` for each value");
            self.raw(&template[..gap]);
            value.put(self);
            template = &template[gap + 1..];
        }
        self.raw(template);
    }

    /// Writes each item, with commas between.
    pub(super) fn join<T>(
        &mut self,
        items: impl IntoIterator<Item = T>,
        mut write: impl FnMut(&mut Self, T),
    ) {
        for (nth, item) in items.into_iter().enumerate() {
            self.raw(if nth > 0 { "," } else { "" });
            write(self, item);
        }
    }

    /// Writes a piece of a stream, framing and all.
    pub(super) fn piece(&mut self, template: &str, values: &[&dyn Put]) {
        self.fill(template, values);
        self.ends.push(self.bytes.len());
    }

    /// Writes an event that has no name.
    pub(super) fn data(&mut self, template: &str, values: &[&dyn Put]) {
        self.piece("data: $\n\n", &[&Nested(template, values)]);
    }

    /// Writes an event whose name is also its `type`. Each of `fields` starts with a comma.
    pub(super) fn event(&mut self, name: &str, fields: &str, values: &[&dyn Put]) {
        let (name, fields) = (Raw(name), Nested(fields, values));
        self.piece("event: $\ndata: {\"type\":\"$\"$}\n\n", &[&name, &name, &fields]);
    }

    /// How many pieces are written.
    pub(super) fn pieces(&self) -> usize {
        self.ends.len()
    }

    pub(super) fn into_bytes(self) -> Vec<u8> {
        self.bytes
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

impl Put for &str {
    fn put(&self, out: &mut Out) {
        serde_json::to_writer(&mut out.bytes, self).expect("a Vec takes any write");
    }
}

impl Put for String {
    fn put(&self, out: &mut Out) {
        self.as_str().put(out);
    }
}

impl Put for u64 {
    fn put(&self, out: &mut Out) {
        serde_json::to_writer(&mut out.bytes, self).expect("a Vec takes any write");
    }
}

impl Put for usize {
    fn put(&self, out: &mut Out) {
        (*self as u64).put(out);
    }
}

impl<T: Put> Put for Option<T> {
    fn put(&self, out: &mut Out) {
        match self {
            Some(value) => value.put(out),
            None => out.raw("null"),
        }
    }
}

impl Put for Raw<'_> {
    fn put(&self, out: &mut Out) {
        out.raw(self.0);
    }
}

impl Put for Nested<'_> {
    fn put(&self, out: &mut Out) {
        out.fill(self.0, self.1);
    }
}

impl<F: Fn(&mut Out)> Put for F {
    fn put(&self, out: &mut Out) {
        self(out);
    }
}

impl Put for Out {
    fn put(&self, out: &mut Out) {
        out.bytes.extend_from_slice(&self.bytes);
    }
}
