//! What changes from one run to the next, and so must not be compared.
//!
//! Snapshots, promoted tests and messages hide only what surely changes: UUIDs, whole timestamps
//! and loopback ports. The audit learns most of its noise from two runs, and adds `ClockRule`.

use std::collections::HashMap;
use std::sync::LazyLock;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use regex_lite::{Captures, Regex};
use serde_json::{Number, Value};

use crate::scratch;

/// `text` with its times, UUIDs and ports hidden.
pub fn steady(text: &str) -> String {
    Placeholders::default().put_into(text)
}

/// `text` with its times, UUIDs and ports left out.
pub(crate) fn blanked(text: &str) -> String {
    replace(text, |_, _| String::new())
}

/// `text` without the random part of any scratch folder's name.
pub fn without_scratch_names(text: &str) -> String {
    let is_ours = |rest: &&str| rest.starts_with("/dir") || rest.starts_with("/home");
    let rest = |piece| str::get(piece, scratch::RANDOM..).filter(is_ours).unwrap_or(piece);
    text.split(scratch::PREFIX).map(rest).collect::<Vec<_>>().join(scratch::PREFIX)
}

/// Whether `text` holds a UUID, a timestamp or a port.
pub(crate) fn is_in(text: &str) -> bool {
    parts(text).next().is_some()
}

/// Whether `value` may hold a UUID, a timestamp or a port, which the next run would change.
pub fn has_changing_part(value: &Value) -> bool {
    match value {
        Value::String(text) => is_in(text),
        Value::Number(number) => {
            is_time_since(number, || SystemTime::now() - Duration::from_hours(1))
        }
        Value::Array(items) => items.iter().any(has_changing_part),
        Value::Object(fields) => {
            fields.iter().any(|(name, field)| is_in(name) || has_changing_part(field))
        }
        _ => false,
    }
}

/// Whether `number` is a time between `start` and now, in seconds or finer.
pub(crate) fn is_time_since(number: &Number, start: impl Fn() -> SystemTime) -> bool {
    let seconds =
        |time: SystemTime| time.duration_since(UNIX_EPOCH).unwrap_or_default().as_secs_f64();
    number.as_f64().filter(|number| *number > 1e9).is_some_and(|number| {
        let window = seconds(start()) - 1.0..=seconds(SystemTime::now());
        [1.0, 1e3, 1e6, 1e9].iter().any(|per_second| window.contains(&(number / per_second)))
    })
}

/// What is shown for each changing text. A UUID keeps its number wherever it recurs.
#[derive(Default)]
pub(crate) struct Placeholders {
    shown_as: HashMap<String, String>,
    uuids: usize,
}

impl Placeholders {
    /// What `fixed` holds only looks as if it changes, and is shown as it is.
    pub(crate) fn except_in(fixed: &str) -> Self {
        let fixed = parts(fixed).map(|(_, part, _)| (part.to_owned(), part.to_owned()));
        Self { shown_as: fixed.collect(), uuids: 0 }
    }

    pub(crate) fn put_into(&mut self, text: &str) -> String {
        replace(text, |part, kind| {
            let shown = self.shown_as.entry(part.to_owned()).or_insert_with(|| match kind {
                PartKind::Uuid => {
                    self.uuids += 1;
                    format!("[uuid-{}]", self.uuids)
                }
                PartKind::Port => format!("{}[port]", part.trim_end_matches(char::is_numeric)),
                PartKind::Time => "[time]".to_owned(),
            });
            shown.clone()
        })
    }
}

/// All that may be read off a clock. Two runs in one second would not show that it is noise.
pub(crate) struct ClockRule<'a> {
    /// Seconds since 1970.
    pub(crate) now: u64,
    /// The calls' inputs. A time that is in them is data.
    pub(crate) inputs: &'a str,
}

impl ClockRule<'_> {
    /// `text` with `…` for each time, and for each of our own ids.
    pub(crate) fn blanked(&self, text: String) -> String {
        static FLEETING: LazyLock<Regex> = LazyLock::new(|| {
            let dated = r"20\d\d[-_/]?[01]\d[-_/]?[0-3]\d[-_T ]?[0-2]\d[-_:]?[0-5]\d(?:[-_:]?\d\d(?:\.\d+)?)?";
            let (clock, epoch) = (r"\d\d:\d\d(?::\d\d(?:\.\d+)?)?", r"\d{10,19}(?:\.\d+)?");
            Regex::new(&format!(r"(?:call|act)_\d+|{dated}|{clock}|(?<epoch>{epoch})"))
                .expect("the pattern is valid")
        });
        if text.len() < 5 || text.len() > 4096 || !text.contains(|c: char| c.is_ascii_digit()) {
            return text;
        }
        let blank = |found: &Captures<'_>| {
            let is_data = self.inputs.contains(&found[0])
                || (found.name("epoch").is_some() && !self.is_near_now(&found[0]));
            if is_data { found[0].to_owned() } else { "…".to_owned() }
        };
        FLEETING.replace_all(&text, blank).into_owned()
    }

    /// A time in parts: a list from the year down, as the `time` crate has it, or fields named for
    /// them. Such a field is data if the inputs have one too.
    pub(crate) fn is_part_of_a_clock(&self, at: &str, value: &Value) -> bool {
        match value {
            Value::Array(parts) if parts.len() >= 6 && parts.iter().all(Value::is_i64) => {
                parts[0].as_i64().is_some_and(|year| (2020..2100).contains(&year))
            }
            Value::Number(_) => at.rsplit('/').next().is_some_and(|field| {
                ["hour", "minute", "second"].contains(&field)
                    && !self.inputs.to_lowercase().contains(&format!("{field}\":"))
            }),
            _ => false,
        }
    }

    /// Whether `digits` are a time that may be counted from the present, such as a due date.
    pub(crate) fn is_near_now(&self, digits: &str) -> bool {
        digits
            .get(..10)
            .and_then(|seconds| seconds.parse::<u64>().ok())
            .is_some_and(|seconds| seconds.abs_diff(self.now) < 400 * 86_400)
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum PartKind {
    Uuid,
    Time,
    /// With its host.
    Port,
}

const SHORTEST: usize = "[::1]:80".len();

/// Each UUID, timestamp and loopback port in `text`, and where it starts. A regular expression
/// would take a minute over a large state in a debug build, which is what tests run in.
fn parts(text: &str) -> impl Iterator<Item = (usize, &str, PartKind)> {
    let may_have_one = text.len() >= SHORTEST && (text.contains('-') || text.contains(':'));
    let (bytes, mut at) = (if may_have_one { text.as_bytes() } else { &[] }, 0);
    std::iter::from_fn(move || {
        while at < bytes.len() {
            let start = at;
            at += 1;
            if matches!(bytes[start], b'0'..=b'9' | b'a'..=b'f' | b'A'..=b'F' | b'l' | b'[')
                && let Some((rest, kind)) = part(&bytes[start..])
            {
                at = bytes.len() - rest.len();
                return Some((start, &text[start..at], kind));
            }
        }
        None
    })
}

/// `text`, with each such part as `show` has it.
fn replace(text: &str, mut show: impl FnMut(&str, PartKind) -> String) -> String {
    let (mut replaced, mut done) = (String::new(), 0);
    for (at, part, kind) in parts(text) {
        replaced.extend([&text[done..at], &show(part, kind)]);
        done = at + part.len();
    }
    replaced + &text[done..]
}

/// What follows the part that `bytes` start with, if they do.
fn part(bytes: &[u8]) -> Option<(&[u8], PartKind)> {
    match bytes {
        [_, _, _, _, _, _, _, _, b'-', ..] if let Some(rest) = uuid(bytes) => {
            Some((rest, PartKind::Uuid))
        }
        [_, _, _, _, b'-', ..] => Some((time(bytes)?, PartKind::Time)),
        [b'1', b'2', b'7', ..] | [b'l', b'o', b'c', ..] | [b'[', b':', ..] => {
            let rest = after_any(bytes, &["127.0.0.1:##", "localhost:##", "[::1]:##"])?;
            Some((after_digits(rest, 3), PartKind::Port))
        }
        _ => None,
    }
}

fn uuid(bytes: &[u8]) -> Option<&[u8]> {
    after(bytes, "xxxxxxxx-xxxx-xxxx-xxxx-xxxxxxxxxxxx")
}

fn time(bytes: &[u8]) -> Option<&[u8]> {
    let rest = after_any(bytes, &["####-##-##T##:##:##", "####-##-## ##:##:##"])?;
    let rest = after_any(rest, &[".#", ",#"]).map_or(rest, |rest| after_digits(rest, usize::MAX));
    Some(after_any(rest, &["Z", " UTC", "+##:##", "-##:##", "+####", "-####"]).unwrap_or(rest))
}

/// What follows `shape`, in which `#` is a digit and `x` a hexadecimal one.
fn after<'a>(bytes: &'a [u8], shape: &str) -> Option<&'a [u8]> {
    let (head, rest) = bytes.split_at_checked(shape.len())?;
    let fits = |(byte, wanted): (&u8, u8)| match wanted {
        b'#' => byte.is_ascii_digit(),
        b'x' => byte.is_ascii_hexdigit(),
        _ => *byte == wanted,
    };
    head.iter().zip(shape.bytes()).all(fits).then_some(rest)
}

fn after_any<'a>(bytes: &'a [u8], shapes: &[&str]) -> Option<&'a [u8]> {
    shapes.iter().find_map(|shape| after(bytes, shape))
}

fn after_digits(bytes: &[u8], most: usize) -> &[u8] {
    &bytes[bytes.iter().take(most).take_while(|byte| byte.is_ascii_digit()).count()..]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_finds_what_this_expression_would() {
        let expression = Regex::new(concat!(
            r"[[:xdigit:]]{8}(-[[:xdigit:]]{4}){3}-[[:xdigit:]]{12}",
            r"|\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d([.,]\d+)?(Z| UTC|[+-]\d\d:?\d\d)?",
            r"|(127\.0\.0\.1|localhost|\[::1\]):\d{2,5}",
        ));
        let pieces = "0a1B2c3d-7c1d-4e0a-9b52-3f6a81d0c4e|2026-03-04T05:06:07|2026-03-04 05:06:0|\
                      127.0.0.1:|localhost:8|[::1]:|7|80|123|.|,5|Z| UTC|+01|-0|:|-|é";
        let (expression, pieces) = (expression.unwrap(), pieces.split('|').collect::<Vec<_>>());
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..2000 {
            let text: String = (0..6).filter_map(|_| random.choice(&pieces).copied()).collect();
            assert_eq!(replace(&text, |_, _| "*".into()), expression.replace_all(&text, "*"));
        }
    }
}
