//! Keeps secrets out of every file that we write. No event holds a header, but an app may quote one.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::sync::{LazyLock, Mutex, OnceLock};

use regex_lite::{Captures, Regex};
use serde_json::Value;

use super::variables::{DUMMY_KEY, is_credential, passwords_in};
use mock::serving::lock;

/// What stands in a secret's place.
pub const REDACTED: &str = "[redacted]";

/// The secrets that we know of, in each form that they may be written in. The longest comes last.
static KNOWN: LazyLock<Mutex<BTreeSet<(usize, String)>>> = LazyLock::new(|| {
    let mut known = BTreeSet::new();
    for (name, value) in std::env::vars_os() {
        for secret in secrets_in(&name.to_string_lossy(), &value.to_string_lossy()) {
            known.extend(spellings(secret));
        }
    }
    known.into()
});

/// In a worker, tells the parent, which writes the files.
static ON_LEARNED: OnceLock<Box<dyn Fn(&str) + Send + Sync>> = OnceLock::new();

pub(crate) fn on_learned(tell: impl Fn(&str) + Send + Sync + 'static) {
    ON_LEARNED.get_or_init(|| Box::new(tell));
}

/// Redacts a variable's value from now on, if it is a credential.
pub(crate) fn learn_from(name: &str, value: &str) {
    secrets_in(name, value).into_iter().for_each(learn);
}

/// Redacts `secret` from now on.
pub(crate) fn learn(secret: &str) {
    if lock(&KNOWN).insert((secret.len(), secret.to_owned())) {
        lock(&KNOWN).extend(spellings(secret));
        ON_LEARNED.get().inspect(|tell| tell(secret));
    }
}

fn secrets_in<'a>(name: &str, value: &'a str) -> Vec<&'a str> {
    let mut found: Vec<_> = passwords_in(value).collect();
    if found.is_empty() && is_credential(name, value) {
        // A log holds a key of several lines a line at a time.
        found.extend([value].into_iter().chain(value.lines()).map(str::trim));
    }
    found.retain(|secret| !is_placeholder(secret));
    found
}

/// A short word, such as `postgres`, may well be a word of the conversation too. And digits alone
/// could be a number in the JSON, which text cannot replace.
fn is_placeholder(value: &str) -> bool {
    let is_a_word = value.chars().all(|c| c.is_alphabetic() || "-_.".contains(c));
    let shortest = if is_a_word { 12 } else { 6 };
    value.len() < shortest || value.parse::<f64>().is_ok() || value == DUMMY_KEY
}

/// As it is, in a URL, and in JSON that may itself be in a string of JSON.
fn spellings(secret: &str) -> impl Iterator<Item = (usize, String)> {
    let in_json = |text: &String| {
        let quoted = Value::from(text.as_str()).to_string();
        Some(quoted[1..quoted.len() - 1].to_owned())
    };
    let in_url = |byte: u8| match byte.is_ascii_alphanumeric() || b"-_.~".contains(&byte) {
        true => char::from(byte).to_string(),
        false => format!("%{byte:02X}"),
    };
    // As Python writes JSON by default.
    let in_ascii = |unit: u16| match u8::try_from(unit) {
        Ok(byte @ ..0x80) => char::from(byte).to_string(),
        _ => format!("\\u{unit:04x}"),
    };
    let secret = secret.to_owned();
    let ascii = in_json(&secret).map(|json| json.encode_utf16().map(in_ascii).collect());
    let starts = [Some(secret.bytes().map(in_url).collect()), ascii, Some(secret)];
    let nested = starts.into_iter().flat_map(move |it| std::iter::successors(it, in_json).take(4));
    nested.map(|spelling| (spelling.len(), spelling))
}

/// A credential header with its value, as HTTP, JSON or Python writes it, however often escaped.
static HEADER: LazyLock<Regex> = LazyLock::new(|| {
    let (field, header) = (r#"\\*["']\]?(?::|,| ?=>?) ?b?\\*["']"#, r#": ?(?:\\*["'])?"#);
    // With no scheme, a field named `authorization` is more likely a payment's than a header.
    let with_scheme = format!("authorization(?:{field}|{header}|=)(?:bearer|basic|token) +");
    let without = format!("authorization: |bearer |api[-_]?key(?:{field}|{header})");
    let value = r"[\w.~+/=-]";
    Regex::new(&format!("(?i)({with_scheme}){value}+|({without}){value}{{12,}}"))
        .expect("the pattern is ours")
});

static URL_PASSWORD: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r#"(://[^\s/:@"\\]*:)[^\s/"\\]+@"#).expect("the pattern is ours"));

/// `text` without anything that is or looks like a secret. JSON stays JSON.
pub fn redact(text: &str) -> Cow<'_, str> {
    let mut text = Cow::from(text);
    for (_, secret) in lock(&KNOWN).iter().rev() {
        if text.contains(secret) {
            text = text.replace(secret, REDACTED).into();
        }
    }
    // The patterns are slow beside these searches, and next to no text needs them.
    let lower = text.to_ascii_lowercase();
    let signs = ["authorization", "bearer ", "api-key", "api_key", "apikey"];
    if signs.iter().any(|sign| lower.contains(sign)) {
        text = HEADER.replace_all(&text, without_value).into_owned().into();
    }
    if text.contains("://") && text.contains('@') {
        text = URL_PASSWORD.replace_all(&text, format!("${{1}}{REDACTED}@")).into_owned().into();
    }
    text
}

/// What stays of a match of [`HEADER`]. "Prior authorization: pending-review" is no header.
fn without_value(found: &Captures<'_>) -> String {
    let name = found.get(1).or(found.get(2)).map_or_default(|name| name.as_str());
    let value = &found[0][name.len()..];
    let is_in_words = value.chars().all(|c| c.is_lowercase() || "-.".contains(c));
    let is_prose = match &*name.to_ascii_lowercase() {
        "authorization: " => is_in_words && value.contains('-'),
        "bearer " => is_in_words,
        _ => false,
    };
    [name, if is_prose || value == DUMMY_KEY { value } else { REDACTED }].concat()
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    use super::*;

    #[rstest]
    #[case("Authorization: Bearer abc", "Authorization: Bearer [redacted]")]
    #[case(
        r#"{"authorization":"Basic YWxhZGRpbjpvcGVu"}"#,
        r#"{"authorization":"Basic [redacted]"}"#
    )]
    #[case("{'Authorization': 'Bearer abc'}", "{'Authorization': 'Bearer [redacted]'}")]
    #[case(r#"{"auth":"Bearer 0123456789abcdef"}"#, r#"{"auth":"Bearer [redacted]"}"#)]
    #[case(r#""{\"X-Api-Key\": \"0123456789abcdef\"}""#, r#""{\"X-Api-Key\": \"[redacted]\"}""#)]
    #[case("authorization: 0123456789abcdef", "authorization: [redacted]")]
    #[case(r#"{"apiKey":"0123456789abcdef"}"#, r#"{"apiKey":"[redacted]"}"#)]
    #[case("at postgres://app:p@ss@db/shop", "at postgres://app:[redacted]@db/shop")]
    fn a_secret_is_known_by_its_place(#[case] text: &str, #[case] expected: &str) {
        assert_eq!(redact(text), expected);
    }

    #[rstest]
    #[case(r#"{"authorization":12345678901234}"#)]
    #[case(r#"{"authorization":"AUTH-2026-000123"}"#)]
    #[case("Prior authorization: pending-review.")]
    #[case("Sell the bearer certificates.")]
    #[case("Authorization: Bearer harness-test-dummy-key")]
    #[case(r#"{"url":"http://a.test:80","to":"b@c.test"}"#)]
    fn other_text_stays(#[case] text: &str) {
        assert_eq!(redact(text), text);
    }

    #[test]
    fn a_known_secret_goes_however_deep_in_json_it_is() {
        let secret = "a\"b\\c-é-9";
        learn_from("DEEP_PASSWORD", secret);
        let (mut text, mut expected) = (secret.to_owned(), REDACTED.to_owned());
        for _ in 0..4 {
            assert_eq!(redact(&text), expected);
            [text, expected] = [text, expected].map(|it| Value::from(it).to_string());
        }
        assert_eq!(redact(r#"a\"b\\c-\u00e9-9 a%22b%5Cc-%C3%A9-9"#), "[redacted] [redacted]");
    }
}
