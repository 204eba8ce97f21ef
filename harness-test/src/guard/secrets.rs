//! Keeps secrets out of every file that we write. No event holds a header, but an app may quote one.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::sync::{LazyLock, Mutex, OnceLock};

use mock::messages::has_byte;
use mock::serving::lock;
use regex_lite::{Captures, Regex};
use serde_json::Value;

use super::variables::{DUMMY_KEY, is_credential, is_in_words, passwords_in};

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
static ON_LEARNED: OnceLock<OnLearned> = OnceLock::new();

type OnLearned = Box<dyn Fn(&str) + Send + Sync>;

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

/// The marks that each of the common URL encoders leaves as they are, besides `-_.`.
const KEPT_IN_URLS: [&str; 5] = ["~", "~/", "*", "~!*'()", "~!*'();/?:@&=+$,#"];

/// As it is, in a URL, as Python quotes it, and in JSON that may itself be in a string of JSON.
fn spellings(secret: &str) -> impl Iterator<Item = (usize, String)> {
    let in_json = |text: &String| {
        let quoted = Value::from(text.as_str()).to_string();
        Some(quoted[1..quoted.len() - 1].to_owned())
    };
    let in_url = |kept: &str| {
        let spell =
            |c: char| match c.is_ascii_alphanumeric() || "-_.".contains(c) || kept.contains(c) {
                true => c.to_string(),
                false => format!("%{:02X}", u32::from(c)),
            };
        let escaped: String = secret.bytes().map(char::from).map(spell).collect();
        // A form has `+` for a space.
        [escaped.replace("%20", "+"), escaped]
    };
    // As Python writes JSON by default.
    let in_ascii = |unit: u16| match u8::try_from(unit) {
        Ok(byte @ ..0x80) => char::from(byte).to_string(),
        _ => format!("\\u{unit:04x}"),
    };
    let mut starts = BTreeSet::from([secret.to_owned()]);
    // Most keys are the same in every spelling.
    if has_byte(secret, |byte| !byte.is_ascii_alphanumeric() && !b"-_.".contains(&byte)) {
        starts.extend(KEPT_IN_URLS.into_iter().flat_map(in_url));
        starts.extend(
            in_json(&secret.to_owned()).map(|json| json.encode_utf16().map(in_ascii).collect()),
        );
        starts.insert(secret.replace('\\', r"\\").replace('\'', r"\'"));
    }
    let nested =
        starts.into_iter().flat_map(move |it| std::iter::successors(Some(it), in_json).take(4));
    nested.map(|spelling| (spelling.len(), spelling))
}

/// A credential header or field with its value, as HTTP, a URL, JSON or Python writes it, however
/// often escaped. Each alternative captures what comes before the value.
static HEADER: LazyLock<Regex> = LazyLock::new(|| {
    let quote = r#"\\*["']"#;
    let field = format!(r"{quote}\]?(?::| ?=>?) ?b?{quote}");
    let header = format!(r"{field}|{quote}, ?b?{quote}|: ?(?:{quote})?");
    let assigned = format!(r"{field}|(?::| ?=) ?(?:b?{quote})?");
    let (authorization, api_key) = (format!("authorization(?:{header}|=)"), "api[-_]?key");
    let alternatives = [
        (format!("{authorization}(?:bearer|basic|token|{api_key}) +"), 1),
        (format!("{api_key}(?:{header})"), 12),
        // From here on, the value may be ordinary text.
        (format!("{authorization}[a-z-]{{2,10}} +|authorization: |bearer "), 12),
        // In lower case and with no scheme, `authorization` is more likely a payment's field.
        (format!("(?-i:Authorization){field}|{api_key}(?:{assigned})"), 6),
    ];
    let with_value = |(before, shortest): (String, usize)| {
        format!(r"({before})[\w.~+/-][\w.~+/=|:%!@#$-]{{{},}}", shortest - 1)
    };
    Regex::new(&format!("(?i){}", alternatives.map(with_value).join("|")))
        .expect("the pattern is ours")
});

/// The second alternative is a URL that was cut short in its password, which is no port.
static URL_PASSWORD: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#"(://[^\s/:@"\\\[]*:)(?:[^\s/"\\]+(@)|\d*[a-zA-Z][^\s/"\\]*(…))"#)
        .expect("the pattern is ours")
});

/// `text` without anything that is or looks like a secret. JSON stays JSON.
pub fn redact(text: &str) -> Cow<'_, str> {
    let mut text = Cow::from(text);
    for (_, secret) in lock(&KNOWN).iter().rev() {
        if text.contains(secret) {
            text = text.replace(secret, REDACTED).into();
        }
    }
    let is_shortened = text.contains('…');
    if is_shortened {
        text = text.split_inclusive('…').map(without_shortened_secret).collect::<String>().into();
    }
    // The patterns are slow beside these searches, and next to no text needs them.
    let lower = text.to_ascii_lowercase();
    let signs = ["authorization", "bearer ", "api-key", "api_key", "apikey"];
    if signs.iter().any(|sign| lower.contains(sign)) {
        text = HEADER.replace_all(&text, without_value).into_owned().into();
    }
    if text.contains("://") && (is_shortened || text.contains('@')) {
        let replacement = format!("${{1}}{REDACTED}${{2}}${{3}}");
        text = URL_PASSWORD.replace_all(&text, replacement).into_owned().into();
    }
    text
}

/// Whether the two, redacted apart, would show what they hide when they are redacted as one.
pub(crate) fn cuts_a_secret(before: &str, after: &str) -> bool {
    redact(&[before, after].concat()) != [redact(before), redact(after)].concat()
}

/// A text that ends in `…` may have been cut in the middle of a secret.
fn without_shortened_secret(text: &str) -> Cow<'_, str> {
    let Some(kept) = text.strip_suffix('…') else { return text.into() };
    let start_of = |(length, secret): &(usize, String)| {
        // Ordinary text may end in the first few characters of a secret.
        let head = &secret[..secret.ceil_char_boundary((length / 2).clamp(4, 10))];
        let from = kept.floor_char_boundary(kept.len().saturating_sub(*length));
        let mut starts = kept[from..].match_indices(head).map(|(at, _)| from + at);
        starts.find(|&at| secret.starts_with(&kept[at..]))
    };
    let start = lock(&KNOWN).iter().filter_map(start_of).min();
    start.map_or(text.into(), |start| format!("{}{REDACTED}…", &kept[..start]).into())
}

/// What stays of a match of [`HEADER`]. "Prior authorization: pending-review" is no header.
fn without_value(found: &Captures<'_>) -> String {
    let before = found.iter().skip(1).flatten().next().map_or_default(|it| it.as_str());
    let value = &found[0][before.len()..];
    let is_prose = found.get(3).or(found.get(4)).is_some() && is_in_words(value);
    [before, if is_prose || value == DUMMY_KEY { value } else { REDACTED }].concat()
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
    #[case("at postgres://app:hunter…", "at postgres://app:[redacted]…")]
    #[case("Authorization: ApiKey abc", "Authorization: ApiKey [redacted]")]
    #[case("Authorization: SSWS 00a1b2c3d4e5f6", "Authorization: SSWS [redacted]")]
    #[case("Authorization: Bearer 12|abc", "Authorization: Bearer [redacted]")]
    #[case("Bearer 123456:a1b2c3", "Bearer [redacted]")]
    #[case("{'Authorization': 'a1b2c3d4'}", "{'Authorization': '[redacted]'}")]
    #[case("/v1?api_key=a1b2%2Fc3&page=2", "/v1?api_key=[redacted]&page=2")]
    #[case("Cfg(api_key='a1b2c3d4')", "Cfg(api_key='[redacted]')")]
    #[case("{'api_key': 'a1b2c3d4e'}", "{'api_key': '[redacted]'}")]
    #[case("x-api-key: id:a1b2c3", "x-api-key: [redacted]")]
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
    #[case(r#"{"Authorization":"AUTH-2026-000123"}"#)]
    #[case(r#"{"Authorization":"approved","required":["api_key","address1"]}"#)]
    #[case("Authorization: granted unconditionally!")]
    #[case("Of bearer instruments: none.")]
    #[case("Authorization: Bearer $TOKEN")]
    #[case("Client(api_key=self.api_key), { apiKey: myApiKey }, api_key: String")]
    #[case("See http://localhost:80…")]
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

    #[rstest]
    #[case::quote("u1/v%20w%2A%27%22~")]
    #[case::urlencode("u1%2Fv+w%2A%27%22~")]
    #[case::encode_uri_component("u1%2Fv%20w*'%22~")]
    #[case::url_search_params("u1%2Fv+w*%27%22%7E")]
    #[case::repr(r#"u1/v w*\'"~"#)]
    fn a_known_secret_goes_however_it_is_escaped(#[case] text: &str) {
        learn_from("ESCAPED_PASSWORD", "u1/v w*'\"~");
        assert_eq!(redact(text), REDACTED);
    }

    #[test]
    fn a_known_secret_goes_when_it_is_shortened() {
        let secret = "cut-é-0123456789-abcdefghij";
        learn(secret);
        for kept in 10..secret.chars().count() {
            let text = format!("a… {} b", mock::messages::shorten(secret, kept));
            assert_eq!(redact(&text), "a… [redacted]… b");
        }
        assert_eq!(redact("a clean cut…"), "a clean cut…");
    }
}
