//! Small pieces of wording that messages share.

pub(crate) mod diff;

use std::borrow::Cow;
use std::io::Read;
use std::path::Path;

use super::error::Error;

/// Cuts `text` to `limit` characters, and marks the cut.
pub fn shorten(text: &str, limit: usize) -> Cow<'_, str> {
    match text.char_indices().nth(limit) {
        Some((end, _)) => format!("{}…", &text[..end]).into(),
        None => text.into(),
    }
}

/// `text.bytes().any(..)`, several times as fast in a debug build, which is what tests run in.
pub(crate) fn has_byte(text: &str, is_wanted: impl Fn(u8) -> bool) -> bool {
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

/// `text` with a `¶` after each line that ends in white space, which would not show otherwise.
pub(crate) fn with_visible_ends(text: &str) -> String {
    let mark = |line: &str| if line.ends_with(char::is_whitespace) { "¶" } else { "" };
    let text = printable(text);
    text.split('\n').map(|line| [line, mark(line)].concat()).collect::<Vec<_>>().join("\n")
}

/// `a`, `b`, `c`; or "none".
pub(crate) fn list<T: AsRef<str>>(names: impl IntoIterator<Item = T>) -> String {
    let quoted: Vec<_> = names.into_iter().map(|name| format!("`{}`", name.as_ref())).collect();
    if quoted.is_empty() { "none".to_owned() } else { quoted.join(", ") }
}

/// The name that a misspelt `given` most likely meant.
pub(crate) fn nearest<T: AsRef<str>>(given: &str, names: impl IntoIterator<Item = T>) -> Option<T> {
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

/// The SHA-256 of `bytes`, in hex.
pub fn sha256(bytes: &[u8]) -> String {
    hex(&hmac_sha256::Hash::hash(bytes))
}

/// What stands for a file that is no text.
pub(crate) fn digest(size: usize, hash: &[u8; 32]) -> String {
    format!("[{size} bytes, sha256 {}]", hex(&hash[..8]))
}

pub(crate) fn is_digest(text: &str) -> bool {
    let size = text.strip_prefix('[').and_then(|text| text.split_once(" bytes, sha256 "));
    size.is_some_and(|(size, _)| size.parse::<usize>().is_ok())
}

fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

/// The largest file of a user's that is read.
const LARGEST_FILE: u64 = 32 << 20;

fn cannot_read(path: &Path, why: impl std::fmt::Display) -> Error {
    Error::invalid(format!("cannot read {}: {why}", path.display()))
}

/// A user's file.
pub(crate) fn read_bytes(path: &Path) -> Result<Vec<u8>, Error> {
    let mut bytes = Vec::new();
    (std::fs::File::open(path)
        .and_then(|file| file.take(LARGEST_FILE + 1).read_to_end(&mut bytes)))
    .map_err(|error| cannot_read(path, error))?;
    if bytes.len() as u64 > LARGEST_FILE {
        return Err(cannot_read(path, "it is over the limit of 32 MB"));
    }
    Ok(bytes)
}

/// A user's text file, the same whether or not it was saved with a BOM or CRLF.
pub(crate) fn read_text(path: &Path) -> Result<String, Error> {
    // UTF-16 without a BOM is valid UTF-8, but for its NULs.
    let text = String::from_utf8(read_bytes(path)?).ok().filter(|text| !text.contains('\0'));
    let text = text.ok_or_else(|| {
        cannot_read(path, "it is not UTF-8 text").help("save it with the encoding UTF-8")
    })?;
    Ok(text.trim_start_matches('\u{feff}').replace("\r\n", "\n").replace('\r', "\n"))
}

/// [`read_text`], for a file that we go looking for. To open a pipe would be to wait for its writer.
pub(crate) fn read_regular_text(path: &Path) -> Result<String, Error> {
    if path.metadata().is_ok_and(|found| !found.is_file() && !found.is_dir()) {
        return Err(cannot_read(path, "it is a pipe or a device, and no regular file"));
    }
    read_text(path)
}

/// The help for a text that fails to parse, if it has curly quotes.
pub(crate) fn curly_quotes_in(text: &str) -> Option<&'static str> {
    let help = "it has curly quotes, as a word processor makes them: use straight ones";
    text.contains(['“', '”', '„', '‘', '’']).then_some(help)
}

/// Whether `word` is in `text`, and not as a part of a longer one.
pub(crate) fn has_word(text: &str, word: &str) -> bool {
    text.match_indices(word).any(|(at, _)| {
        !text[..at].ends_with(char::is_alphanumeric)
            && !text[at + word.len()..].starts_with(char::is_alphanumeric)
    })
}
