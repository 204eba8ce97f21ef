//! What a child prints: passed on to our stderr, with its end kept for errors.

use std::collections::VecDeque;
use std::io::{BufRead, BufReader, Read};
use std::sync::Mutex;

use mock::messages::{printable, shorten};
use mock::serving::lock;

/// A longer line is passed on in pieces.
const LONGEST_LINE: u64 = 16 << 10;
/// A test holds what it captures in memory, so a flood is passed on only this far.
const MOST_PASSED_ON: usize = 8 << 20;
const TAIL_LINES: usize = 12;
const TAIL_WIDTH: usize = 300;

#[derive(Default)]
pub(in super::super) struct Log(Mutex<Kept>);

#[derive(Default)]
struct Kept {
    tail: VecDeque<String>,
    bytes: usize,
}

impl Log {
    /// Blocks until `output` ends.
    pub(super) fn follow(&self, output: impl Read) {
        let mut output = BufReader::new(output);
        let mut line = Vec::new();
        while (&mut output).take(LONGEST_LINE).read_until(b'\n', &mut line).is_ok_and(|n| n > 0) {
            self.add(&line);
            line.clear();
        }
    }

    pub(in super::super) fn add(&self, line: &[u8]) {
        let text = String::from_utf8_lossy(line);
        let text = text.trim_end();
        if text.is_empty() {
            return;
        }
        let mut kept = lock(&self.0);
        if kept.tail.len() == TAIL_LINES {
            kept.tail.pop_front();
        }
        kept.tail.push_back(printable(&shorten(text, TAIL_WIDTH)).into_owned());
        let before = kept.bytes;
        kept.bytes = before.saturating_add(line.len());
        let after = kept.bytes;
        drop(kept);
        if after <= MOST_PASSED_ON {
            eprintln!("{text}");
        } else if before <= MOST_PASSED_ON {
            eprintln!("harness-test: output past {} MiB is left out", MOST_PASSED_ON >> 20);
        }
    }

    /// The last lines, under a heading.
    pub(super) fn tail(&self) -> String {
        let kept = lock(&self.0);
        if kept.tail.is_empty() {
            return "it printed nothing".to_owned();
        }
        let heading = "the last that it printed:".to_owned();
        kept.tail.iter().fold(heading, |text, line| text + "\n  " + line)
    }
}
