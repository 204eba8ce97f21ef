//! Keeps keys out of what is written. No event holds a header, but an app's text may quote one.

use std::borrow::Cow;
use std::sync::LazyLock;

use regex_lite::{Captures, Regex};

/// What stands in a secret's place.
pub const REDACTED: &str = "[redacted]";

/// A shorter value is a placeholder, such as `test`, and may well be a word of the conversation.
const SHORTEST_SECRET: usize = 12;

/// The values of the variables that are named like a credential, as JSON spells them.
static FROM_ENVIRONMENT: LazyLock<Vec<String>> = LazyLock::new(|| {
    let is_secret = |name: &str| {
        ["_KEY", "_TOKEN", "_SECRET", "_PASSWORD"].iter().any(|ending| name.ends_with(ending))
    };
    let mut secrets: Vec<_> = std::env::vars_os()
        .filter(|(name, _)| name.to_str().is_some_and(is_secret))
        .filter_map(|(_, value)| value.into_string().ok())
        // Digits alone could be a number in the JSON, which text cannot replace.
        .filter(|value| value.len() >= SHORTEST_SECRET && value.contains(char::is_alphabetic))
        .map(|value| serde_json::Value::from(value).to_string())
        .map(|quoted| quoted[1..quoted.len() - 1].to_owned())
        .collect();
    secrets.sort_by_key(|secret| std::cmp::Reverse(secret.len()));
    secrets
});

/// A credential header with its value, as HTTP or JSON writes it, however often that was escaped.
static HEADER: LazyLock<Regex> = LazyLock::new(|| {
    let (after_a_field, after_either) = (r#"\\*": ?\\*""#, r#"(?:\\*")?: ?(?:\\*")?"#);
    // With no scheme, a field named `authorization` is more likely a payment's than a header.
    let starts = [
        format!("authorization{after_either}(?:bearer|basic|token) "),
        "authorization: ".to_owned(),
        format!("api[-_]?key(?:: |{after_a_field})"),
    ];
    Regex::new(&format!(r"(?i)({})[\w.~+/=-]{{{SHORTEST_SECRET},}}", starts.join("|")))
        .expect("the pattern is ours")
});

/// `text` without the keys that the environment has, which are sure to be secrets.
pub(crate) fn without_known_keys(text: &str) -> Cow<'_, str> {
    let found = FROM_ENVIRONMENT.iter().filter(|secret| text.contains(*secret));
    found.fold(text.into(), |text, secret| text.replace(secret, REDACTED).into())
}

/// `text` without anything that looks like a secret. JSON stays JSON.
pub(crate) fn redact(text: &str) -> Cow<'_, str> {
    let mut text = without_known_keys(text);
    // The pattern is slow beside these, and next to no line needs it.
    let lower = text.to_ascii_lowercase();
    if ["authorization", "api-key", "api_key", "apikey"].iter().any(|name| lower.contains(name)) {
        text = HEADER.replace_all(&text, without_value).into_owned().into();
    }
    text
}

/// What stays of a match of [`HEADER`]. "Prior authorization: pending-review" is no header.
fn without_value(found: &Captures<'_>) -> String {
    let (name, value) = found[0].split_at(found[1].len());
    let is_prose = name.eq_ignore_ascii_case("authorization: ")
        && value.contains('-')
        && value.split('-').all(|word| word.trim_end_matches('.').chars().all(char::is_lowercase));
    [name, if is_prose { value } else { REDACTED }].concat()
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    #[rstest]
    #[case("Authorization: Bearer abc.def-12345678", "Authorization: Bearer [redacted]")]
    #[case(
        r#"{"authorization":"Basic YWxhZGRpbjpvcGVu"}"#,
        r#"{"authorization":"Basic [redacted]"}"#
    )]
    #[case(r#""{\"X-Api-Key\": \"0123456789abcdef\"}""#, r#""{\"X-Api-Key\": \"[redacted]\"}""#)]
    #[case(r#"{"authorization":12345678901234}"#, r#"{"authorization":12345678901234}"#)]
    #[case(r#"{"authorization":"pending"}"#, r#"{"authorization":"pending"}"#)]
    #[case(r#"{"authorization":"AUTH-2026-000123"}"#, r#"{"authorization":"AUTH-2026-000123"}"#)]
    #[case("authorization: 0123456789abcdef", "authorization: [redacted]")]
    #[case(r#"{"apiKey":"0123456789abcdef"}"#, r#"{"apiKey":"[redacted]"}"#)]
    #[case("Prior authorization: pending-review.", "Prior authorization: pending-review.")]
    fn a_header_loses_its_value(#[case] text: &str, #[case] expected: &str) {
        assert_eq!(super::redact(text), expected);
    }
}
