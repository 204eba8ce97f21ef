//! What a child process prints, as lines.

use std::collections::VecDeque;

use mock::messages::shorten;

use crate::guard::secrets::cuts_a_secret;

/// A longer line is split.
const LONGEST_LINE: usize = 64 << 10;

/// How far to each side of a split we look for a secret that it would cut in two.
const MARGIN: usize = 4 << 10;

/// Turns bytes into lines as they arrive. Blank lines are left out.
#[derive(Default)]
pub(crate) struct LineSplitter {
    unfinished: Vec<u8>,
}

impl LineSplitter {
    /// The lines that `bytes` complete. No bytes at all mean that the output has ended.
    pub(crate) fn push(&mut self, bytes: &[u8]) -> Vec<String> {
        let mut lines = Vec::new();
        let ending = bytes.is_empty().then_some(&b"\n"[..]);
        for part in bytes.split_inclusive(|&byte| byte == b'\n').chain(ending) {
            self.unfinished.extend_from_slice(part);
            let (mut rest, is_whole) = (&self.unfinished[..], part.ends_with(b"\n"));
            while rest.len() > LONGEST_LINE + MARGIN || (is_whole && !rest.is_empty()) {
                let line;
                (line, rest) = rest.split_at(first_piece(rest));
                lines.push(String::from_utf8_lossy(line).trim_end().to_owned());
            }
            self.unfinished.drain(..self.unfinished.len() - rest.len());
        }
        lines.retain(|line| !line.is_empty());
        lines
    }
}

/// The length of a line's first piece. Pieces are redacted one by one, so a secret must stay whole.
fn first_piece(line: &[u8]) -> usize {
    if line.len() <= LONGEST_LINE {
        return line.len();
    }
    let is_safe = |&at: &usize| {
        let sides = [&line[at - MARGIN..at], &line[at..line.len().min(at + MARGIN)]];
        let [before, after] = sides.map(String::from_utf8_lossy);
        !cuts_a_secret(&before, &after)
    };
    (LONGEST_LINE - MARGIN..=LONGEST_LINE).rev().step_by(256).find(is_safe).unwrap_or(LONGEST_LINE)
}

/// The last lines of the output, shortened, for an error to show.
#[derive(Clone, Default)]
pub(crate) struct Tail(VecDeque<String>);

impl Tail {
    pub(crate) fn extend(&mut self, lines: &[String]) {
        const LINES: usize = 12;
        const WIDTH: usize = 300;
        let last = &lines[lines.len().saturating_sub(LINES)..];
        self.0.extend(last.iter().map(|line| shorten(line, WIDTH).into_owned()));
        self.0.drain(..self.0.len().saturating_sub(LINES));
    }

    /// The lines, indented under `heading`, if there are any.
    pub(crate) fn under(&self, heading: &str) -> Option<String> {
        let text = self.0.iter().fold(heading.to_owned(), |text, line| text + "\n  " + line);
        (!self.0.is_empty()).then_some(text)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::guard::secrets::{learn, redact};

    #[rstest::rstest]
    fn a_long_line_is_split_beside_a_secret(
        #[values("split-0123456789-s3cr3t", "Authorization: Bearer 0123456789-s3cr3t")] text: &str,
        #[values(5, 16, 22)] before_the_limit: usize,
        #[values(1000, LONGEST_LINE, usize::MAX)] read_size: usize,
    ) {
        learn("split-0123456789-s3cr3t");
        let filler = "y".repeat(LONGEST_LINE - before_the_limit);
        let line = format!("{filler}{text} {filler}");
        let mut splitter = LineSplitter::default();
        let reads = line.as_bytes().chunks(read_size).chain([&[][..]]);
        let pieces: Vec<_> = reads.flat_map(|bytes| splitter.push(bytes)).collect();
        assert!(pieces.iter().all(|piece| piece.len() <= LONGEST_LINE));
        assert!(pieces.iter().map(|piece| redact(piece)).collect::<String>() == redact(&line));
    }
}
