//! JSON on one line, written the same whatever features serde_json has.

use serde_json::{Map, Value};

use super::text::{has_byte, shorten};

/// An array's elements; none for any other value, such as the string that a mask leaves.
pub fn elements(array: &Value) -> &[Value] {
    array.as_array().map_or_default(Vec::as_slice)
}

/// An object's fields by name. A user's build may have `preserve_order` on, and must not differ.
pub fn sorted(fields: &Map<String, Value>) -> Vec<(&String, &Value)> {
    let mut fields: Vec<_> = fields.iter().collect();
    fields.sort_by_key(|(name, _)| *name);
    fields
}

/// One line, with sorted keys and a space after each separator.
pub fn inline(value: &Value) -> String {
    inline_start(value, usize::MAX)
}

/// The start of [`inline`]: more than `characters` of it, unless that is all.
pub fn inline_start(value: &Value, characters: usize) -> String {
    let mut line =
        Line { text: String::new(), enough: characters.saturating_mul(char::MAX_LEN_UTF8) };
    line.value(value);
    line.text
}

/// [`inline`], cut to fit a line of a message.
pub fn brief(value: &Value) -> String {
    const WIDTH: usize = 200;
    shorten(&inline_start(value, WIDTH), WIDTH).into_owned()
}

struct Line {
    text: String,
    /// The length, in bytes, past which no more items are written.
    enough: usize,
}

impl Line {
    fn value(&mut self, value: &Value) {
        match value {
            Value::Array(items) => self.list(['[', ']'], items, Self::value),
            Value::Object(fields) => {
                self.list(['{', '}'], sorted(fields), |line, (name, field)| {
                    line.string(name);
                    line.text.push_str(": ");
                    line.value(field);
                })
            }
            Value::String(text) => self.string(text),
            scalar => self.text.push_str(&scalar.to_string()),
        }
    }

    fn list<T>(
        &mut self,
        [open, close]: [char; 2],
        items: impl IntoIterator<Item = T>,
        write: impl Fn(&mut Self, T),
    ) {
        self.text.push(open);
        let mut separator = "";
        for item in items {
            if self.text.len() > self.enough {
                break;
            }
            self.text.push_str(separator);
            write(self, item);
            separator = ", ";
        }
        self.text.push(close);
    }

    fn string(&mut self, text: &str) {
        match has_byte(text, |byte| matches!(byte, ..b' ' | b'"' | b'\\')) {
            true => self.text.push_str(&Value::from(text).to_string()),
            false => self.text.extend(["\"", text, "\""]),
        }
    }
}

/// JSON that was written on several lines, on one. Its indentation then makes no difference.
pub fn on_one_line(text: &str) -> String {
    // No string in JSON holds a line break.
    let lines = text.lines().map(str::trim_ascii).filter(|line| !line.is_empty());
    lines.collect::<Vec<_>>().join(" ")
}
