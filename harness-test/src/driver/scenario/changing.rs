//! Finds the text that changes from one run to the next: UUIDs, timestamps and loopback ports.
//!
//! A regular expression would say it in fewer lines, and take a minute over a large state in a
//! debug build, which is what tests run in.

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Kind {
    Uuid,
    Time,
    /// With its host.
    Port,
}

const SHORTEST: usize = "[::1]:80".len();

/// Each such part of `text`, and where it starts.
pub(super) fn parts(text: &str) -> impl Iterator<Item = (usize, &str, Kind)> {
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
pub(super) fn replace(text: &str, mut show: impl FnMut(&str, Kind) -> String) -> String {
    let (mut replaced, mut done) = (String::new(), 0);
    for (at, part, kind) in parts(text) {
        replaced.extend([&text[done..at], &show(part, kind)]);
        done = at + part.len();
    }
    replaced + &text[done..]
}

/// What follows the part that `bytes` start with, if they do.
fn part(bytes: &[u8]) -> Option<(&[u8], Kind)> {
    match bytes {
        [_, _, _, _, _, _, _, _, b'-', ..] if let Some(rest) = uuid(bytes) => {
            Some((rest, Kind::Uuid))
        }
        [_, _, _, _, b'-', ..] => Some((time(bytes)?, Kind::Time)),
        [b'1', b'2', b'7', ..] | [b'l', b'o', b'c', ..] | [b'[', b':', ..] => {
            let rest = after_any(bytes, &["127.0.0.1:##", "localhost:##", "[::1]:##"])?;
            Some((after_digits(rest, 3), Kind::Port))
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
        let expression = regex_lite::Regex::new(concat!(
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
