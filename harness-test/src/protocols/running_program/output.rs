//! What a program prints: passed on to the same stream of ours, with its end kept for errors.

use std::io::{BufRead, BufReader, ErrorKind, Read};
use std::sync::Mutex;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use mock::messages::printable;
use mock::serving::lock;

use crate::child_process::{LineSplitter, Tail};

/// A test holds what it captures in memory, so a flood is passed on only this far.
const MOST_PASSED_ON: usize = 8 << 20;

#[derive(Clone, Copy)]
pub(in super::super) enum Pipe {
    Stdout,
    Stderr,
}

#[derive(Default)]
pub(in super::super) struct ProgramOutput {
    tail: Mutex<Tail>,
    bytes: AtomicUsize,
}

impl ProgramOutput {
    /// Passes on all that `reader` holds, and blocks until it ends.
    pub(in super::super) fn pass_on(&self, pipe: Pipe, reader: impl Read) {
        let (mut reader, mut splitter) = (BufReader::new(reader), LineSplitter::default());
        loop {
            let bytes = match reader.fill_buf() {
                Err(error) if error.kind() == ErrorKind::Interrupted => continue,
                read => read.unwrap_or_default(),
            };
            let (lines, length) = (splitter.push(bytes), bytes.len());
            lock(&self.tail).extend(&lines);
            lines.iter().for_each(|line| self.print(pipe, line));
            if length == 0 {
                return;
            }
            reader.consume(length);
        }
    }

    fn print(&self, pipe: Pipe, line: &str) {
        let before = self.bytes.fetch_add(line.len() + 1, Relaxed);
        if before + line.len() < MOST_PASSED_ON {
            match pipe {
                Pipe::Stdout => println!("{line}"),
                Pipe::Stderr => eprintln!("{line}"),
            }
        } else if before <= MOST_PASSED_ON {
            eprintln!("harness-test: output past {} MiB is left out", MOST_PASSED_ON >> 20);
        }
    }

    /// The last lines, under a heading.
    pub(super) fn tail(&self) -> String {
        let tail = lock(&self.tail).under("the last that it printed:");
        printable(tail.as_deref().unwrap_or("it printed nothing")).into_owned()
    }
}
