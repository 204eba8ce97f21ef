//! Reads JSON so that each number keeps its value, whatever features serde_json has.
//!
//! By default serde_json may miss a float's last digit, and it rounds a long integer in silence.
//! The features that mend this would change the user's own build.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use mock::messages::shorten;
use serde::de::{DeserializeOwned, IgnoredAny};
use serde_json::value::RawValue;
use serde_json::{Number, Value};

/// How deep a user's JSON may nest. serde_json reads 127 levels, and our messages need the rest.
const DEEPEST: usize = 100;
const DEEPEST_MESSAGE: usize = 127;

/// Why a text cannot be a `Value`.
#[derive(Debug)]
pub(crate) enum JsonError<'a> {
    Syntax(serde_json::Error),
    TooDeep,
    /// Neither a 64-bit integer nor a float has this number's value.
    Inexact(&'a str),
}

/// What follows the text's name in a sentence.
impl fmt::Display for JsonError<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Syntax(error) => write!(f, "is not JSON: {error}"),
            Self::TooDeep => write!(f, "nests deeper than the limit of {DEEPEST} levels"),
            Self::Inexact(number) => write!(
                f,
                "has the number {}, which no 64-bit integer or float holds",
                shorten(number, 60)
            ),
        }
    }
}

/// Whether a user's `text` can be a `Value` with nothing lost.
pub(crate) fn check(text: &str) -> Result<(), JsonError<'_>> {
    serde_json::from_str::<IgnoredAny>(text).map_err(JsonError::Syntax)?;
    let Survey { depth, delicate } = Survey::of(text);
    if depth > DEEPEST {
        return Err(JsonError::TooDeep);
    }
    decode::<Value>(text).map_err(JsonError::Syntax)?;
    delicate
        .into_iter()
        .find(|text| number(text).is_none())
        .map(JsonError::Inexact)
        .map_or(Ok(()), Err)
}

/// A key that one object of `text` has twice. A `Value` would keep only the last. The text must
/// have passed [`check`].
pub(crate) fn duplicate_key(text: &str) -> Option<String> {
    let mut objects: Vec<BTreeSet<String>> = Vec::new();
    let mut rest = text;
    while let Some(at) = rest.find(['{', '}', '"']) {
        rest = &rest[at..];
        let mut length = 1;
        match rest.as_bytes()[0] {
            b'{' => objects.push(BTreeSet::new()),
            b'}' => drop(objects.pop()),
            _ => {
                let mut strings = serde_json::Deserializer::from_str(rest).into_iter::<String>();
                let string = strings.next()?.ok()?;
                length = strings.byte_offset();
                let is_key = rest[length..].trim_ascii_start().starts_with(':');
                if let Some(twice) = is_key.then(|| objects.last_mut()?.replace(string)).flatten() {
                    return Some(twice);
                }
            }
        }
        rest = &rest[length..];
    }
    None
}

/// `serde_json::from_str`, with exact floats. A number that no `Value` holds becomes a string.
pub fn decode<T: DeserializeOwned>(text: &str) -> serde_json::Result<T> {
    Survey::of(text).decode(text)
}

/// The JSON in `text`, or else the text itself: tools return either.
pub fn parse_or_text(text: &str) -> Value {
    let survey = Survey::of(text);
    let parsed = (survey.depth <= DEEPEST).then(|| survey.decode::<Value>(text).ok()).flatten();
    // A lone `3.10` is as likely a version, and 3.1 would be another.
    let is_respelt =
        |value: &Value| value.as_number().is_some_and(|n| n.to_string() != text.trim());
    parsed.filter(|value| !is_respelt(value)).unwrap_or(text.into())
}

/// Whether an app's value nests deeper than [`DEEPEST`].
pub(crate) fn is_too_deep(value: &Value) -> bool {
    fn exceeds(value: &Value, levels: usize) -> bool {
        match value {
            Value::Array(items) => levels == 0 || items.iter().any(|it| exceeds(it, levels - 1)),
            Value::Object(map) => levels == 0 || map.values().any(|it| exceeds(it, levels - 1)),
            _ => false,
        }
    }
    exceeds(value, DEEPEST)
}

/// An app's value, or its text if it is too deep to be read back.
pub(crate) fn shallow(value: Value) -> Value {
    if is_too_deep(&value) { super::inline(&value).into() } else { value }
}

/// What one pass over a text finds, if it is JSON.
struct Survey<'a> {
    depth: usize,
    /// The numbers that are not [plain](is_plain).
    delicate: Vec<&'a str>,
}

impl<'a> Survey<'a> {
    fn of(text: &'a str) -> Self {
        let (bytes, mut survey) = (text.as_bytes(), Self { depth: 0, delicate: Vec::new() });
        let (mut at, mut depth) = (0, 0_usize);
        while at < bytes.len() {
            let start = at;
            at += 1;
            match bytes[start] {
                b'[' | b'{' => {
                    depth += 1;
                    survey.depth = survey.depth.max(depth);
                }
                b']' | b'}' => depth = depth.saturating_sub(1),
                b'"' => {
                    while at < bytes.len() && bytes[at] != b'"' {
                        at += if bytes[at] == b'\\' { 2 } else { 1 };
                    }
                    at += 1;
                }
                b'-' | b'0'..=b'9' => {
                    while let Some(b'0'..=b'9' | b'.' | b'e' | b'E' | b'+' | b'-') = bytes.get(at) {
                        at += 1;
                    }
                    let number = &text[start..at];
                    if !is_plain(number) {
                        survey.delicate.push(number);
                    }
                }
                _ => {}
            }
        }
        survey
    }

    fn decode<T: DeserializeOwned>(self, text: &str) -> serde_json::Result<T> {
        if self.delicate.is_empty() || self.depth > DEEPEST_MESSAGE {
            return serde_json::from_str(text);
        }
        serde_json::from_value(exactly(serde_json::from_str(text)?)?)
    }
}

/// Whether serde_json reads `number` exactly, and would write it the same way with any features.
fn is_plain(number: &str) -> bool {
    match number.split_once('.') {
        None => number != "-0" && number.parse::<i64>().is_ok(),
        // A float holds 15 digits and the power of ten as they are, so only the division rounds.
        Some((_, fraction)) => {
            number.len() <= 16
                && fraction.parse::<u64>().is_ok()
                && (fraction == "0" || !(fraction.ends_with('0') || fraction.starts_with("0000")))
        }
    }
}

fn exactly(raw: &RawValue) -> serde_json::Result<Value> {
    let text = raw.get();
    match text.as_bytes()[0] {
        b'[' => serde_json::from_str::<Vec<_>>(text)?.into_iter().map(exactly).collect(),
        b'{' => (serde_json::from_str::<BTreeMap<String, _>>(text)?.into_iter())
            .map(|(name, field)| Ok((name, exactly(field)?)))
            .collect(),
        b'-' | b'0'..=b'9' => Ok(number(text).map_or_else(|| text.into(), Value::Number)),
        _ => serde_json::from_str(text),
    }
}

/// The number that has the value of `text`, if there is one.
fn number(text: &str) -> Option<Number> {
    match (text.parse::<u64>(), text.parse::<i64>()) {
        (Ok(integer), _) => return Some(integer.into()),
        (_, Ok(integer)) if integer < 0 => return Some(integer.into()),
        _ => {}
    }
    let (float, typed) = (text.parse::<f64>().ok()?, digits(text));
    // Programs print a float in its shortest form, or rounded to at most 17 digits.
    let rounded = |length: usize| digits(&format!("{float:.*e}", length - 1));
    let is_held = typed == digits(&format!("{float:e}"))
        || ((1..=17).contains(&typed.len()) && typed == rounded(typed.len()));
    Number::from_f64(float).filter(|_| is_held)
}

/// A number's significant digits.
fn digits(number: &str) -> String {
    let mantissa = number.split(['e', 'E']).next().unwrap_or_default();
    mantissa.replace(['-', '.'], "").trim_matches('0').to_owned()
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    use super::*;

    #[rstest]
    #[case("9007199254740993", "9007199254740993")]
    #[case("18446744073709551615", "18446744073709551615")]
    #[case("-9223372036854775808", "-9223372036854775808")]
    #[case("1.0", "1.0")]
    #[case("1.50", "1.5")]
    #[case("1E3", "1000.0")]
    #[case("-0", "-0.0")]
    #[case("0.10000000000000001", "0.1")]
    #[case("773476882292100.2", "773476882292100.2")]
    #[case("18446744073709551616", r#""18446744073709551616""#)]
    #[case("9007199254740993.0", r#""9007199254740993.0""#)]
    #[case("0.1234567890123456789", r#""0.1234567890123456789""#)]
    #[case("1e400", r#""1e400""#)]
    #[case("1e-400", r#""1e-400""#)]
    fn a_number_is_held_or_else_kept_as_text(#[case] typed: &str, #[case] shown: &str) {
        let text = format!(r#"{{"a\"1.5": [{typed}]}}"#);
        assert_eq!(parse_or_text(&text)["a\"1.5"][0].to_string(), shown);
        assert_eq!(check(&text).is_ok(), !shown.starts_with('"'));
    }

    #[test]
    fn a_lone_number_is_text_if_it_would_be_spelt_otherwise() {
        assert_eq!(["3.1", "3.10"].map(parse_or_text), [Value::from(3.1), "3.10".into()]);
    }

    #[test]
    fn every_float_comes_back_as_it_was_written() {
        let mut random = fastrand::Rng::with_seed(1);
        let floats = std::iter::repeat_with(|| f64::from_bits(random.u64(..)));
        let floats: Vec<_> = floats.filter(|float| float.is_finite()).take(2000).collect();
        let decimals = (0..4000).map(|at| random.u64(..1 << 53) as f64 / 10_f64.powi(at % 20));
        for float in floats.into_iter().chain(decimals) {
            let read: f64 = decode(&Value::from(float).to_string()).unwrap();
            assert_eq!(read.to_bits(), float.to_bits(), "{float:e}");
        }
    }

    #[test]
    fn text_and_values_meet_the_same_limit_of_depth() {
        let nested = |depth| format!("{}0.5{}", "[".repeat(depth), "]".repeat(depth));
        assert!(parse_or_text(&nested(DEEPEST)).is_array());
        assert!(!is_too_deep(&decode(&nested(DEEPEST)).unwrap()));
        assert!(is_too_deep(&decode(&nested(DEEPEST + 1)).unwrap()));
        for depth in [DEEPEST + 1, 100_000] {
            std::assert_matches!(check(&nested(depth)), Err(JsonError::TooDeep));
            assert!(parse_or_text(&nested(depth)).is_string());
        }
        assert!(decode::<Value>(&nested(100_000)).is_err());
    }
}
