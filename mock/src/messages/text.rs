//! Small pieces of wording that messages share.

use std::borrow::Cow;

/// Cuts `text` to `limit` characters, and marks the cut.
pub fn shorten(text: &str, limit: usize) -> Cow<'_, str> {
    match text.char_indices().nth(limit) {
        Some((end, _)) => format!("{}…", &text[..end]).into(),
        None => text.into(),
    }
}

/// `text.bytes().any(..)`, several times as fast in a debug build, which is what tests run in.
pub fn has_byte(text: &str, is_wanted: impl Fn(u8) -> bool) -> bool {
    let mut bytes = text.as_bytes();
    while let [byte, rest @ ..] = bytes {
        if is_wanted(*byte) {
            return true;
        }
        bytes = rest;
    }
    false
}

/// Spells out control characters, so that an app's text cannot restyle or rewrite a terminal.
pub fn printable(text: &str) -> Cow<'_, str> {
    // Each control character beyond ASCII starts with 0xC2.
    if !has_byte(text, |byte| matches!(byte, ..b'\t' | 0x0B..b' ' | 0x7F | 0xC2)) {
        return text.into();
    }
    let is_unsafe = |c: char| c.is_control() && c != '\n' && c != '\t';
    let mut safe = String::with_capacity(text.len());
    for c in text.chars() {
        if is_unsafe(c) { safe.extend(c.escape_default()) } else { safe.push(c) }
    }
    safe.into()
}

/// `a`, `b`, `c`; or "none".
pub fn list<T: AsRef<str>>(names: impl IntoIterator<Item = T>) -> String {
    let quoted: Vec<_> = names.into_iter().map(|name| format!("`{}`", name.as_ref())).collect();
    if quoted.is_empty() { "none".to_owned() } else { quoted.join(", ") }
}

/// The name that a misspelt `given` most likely meant.
pub fn nearest<T: AsRef<str>>(given: &str, names: impl IntoIterator<Item = T>) -> Option<T> {
    let given = given.to_lowercase();
    names
        .into_iter()
        .map(|name| (strsim::jaro(&given, &name.as_ref().to_lowercase()), name))
        .filter(|(likeness, _)| *likeness > 0.8)
        .max_by(|a, b| a.0.total_cmp(&b.0))
        .map(|(_, name)| name)
}

/// "1 reply", "2 replies".
pub fn count(n: usize, one: &str, many: &str) -> String {
    format!("{n} {}", if n == 1 { one } else { many })
}
