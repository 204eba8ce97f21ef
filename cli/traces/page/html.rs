//! Writes HTML in which only our own literals can be markup.

use mock::messages::printable;

/// A page in the making. Tags are `&'static str`, so no text from a trace can become one.
#[derive(Default)]
pub(super) struct Html(pub(super) String);

impl Html {
    pub(super) fn markup(&mut self, markup: &'static str) {
        self.0.push_str(markup);
    }

    pub(super) fn text(&mut self, text: &str) {
        for c in printable(text).chars() {
            match c {
                '&' => self.markup("&amp;"),
                '<' => self.markup("&lt;"),
                '>' => self.markup("&gt;"),
                '"' => self.markup("&quot;"),
                c => self.0.push(c),
            }
        }
    }

    /// An opening tag. `tag` is a name and its classes, as in `div.card.bad`.
    pub(super) fn open(&mut self, tag: &'static str, attributes: &[(&'static str, &str)]) {
        let (name, classes) = tag.split_once('.').unwrap_or((tag, ""));
        self.markup("<");
        self.markup(name);
        let classes = classes.replace('.', " ");
        let class = (!classes.is_empty()).then_some(("class", &*classes));
        for (name, value) in class.iter().chain(attributes) {
            self.0.extend([" ", name, "=\""]);
            self.text(value);
            self.markup("\"");
        }
        self.markup(">");
    }

    /// An element with attributes.
    pub(super) fn with(
        &mut self,
        tag: &'static str,
        attributes: &[(&'static str, &str)],
        inside: impl FnOnce(&mut Self),
    ) {
        self.open(tag, attributes);
        inside(self);
        self.0.extend(["</", tag.split('.').next().unwrap_or(tag), ">"]);
    }

    /// An element.
    pub(super) fn within(&mut self, tag: &'static str, inside: impl FnOnce(&mut Self)) {
        self.with(tag, &[], inside);
    }

    /// An element that holds only text.
    pub(super) fn leaf(&mut self, tag: &'static str, text: &str) {
        self.within(tag, |html| html.text(text));
    }

    /// A status, by its word and its colour.
    pub(super) fn badge(&mut self, status: &str) {
        self.with("span.badge", &[("data-status", status)], |html| html.text(status));
    }

    /// A term of a `dl`, and what it says.
    pub(super) fn field(&mut self, term: &str, inside: impl FnOnce(&mut Self)) {
        self.leaf("dt", term);
        self.within("dd", inside);
    }

    /// Items in batches, which a browser lays out only as they scroll into view.
    pub(super) fn batched<T>(
        &mut self,
        items: impl IntoIterator<Item = T>,
        mut each: impl FnMut(&mut Self, T),
    ) {
        let mut items = items.into_iter().peekable();
        if items.peek().is_none() {
            self.leaf("p.none", "None.");
        }
        // The first is in view from the start, and a short page needs no guess at its height.
        let mut tag = "div";
        while items.peek().is_some() {
            self.within(tag, |html| items.by_ref().take(100).for_each(|item| each(html, item)));
            tag = "div.batch";
        }
    }
}
