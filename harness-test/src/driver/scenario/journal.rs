//! A command as a trace holds it, which takes the grammar to tell.

use std::io;
use std::path::Path;
use std::time::SystemTime;

use super::read::{Statement, parse_words};
use crate::trace_file::{CommandLine, TraceWriter};

impl TraceWriter {
    /// Adds a command that is about to run, and stores the files that it names. `words` start with
    /// the verb, and their paths are relative to `base`. Returns the id to give its [`result`].
    ///
    /// [`result`]: Self::result
    pub fn command(&self, words: &[String], base: &Path) -> io::Result<u64> {
        let files = match parse_words(words.iter().map(String::as_str)) {
            Ok(Statement::Command(command)) => command.files(),
            _ => Vec::new(),
        };
        let given = CommandLine { words: words.to_vec(), base: base.to_owned(), files };
        self.given(&given, Some(SystemTime::now()))
    }
}
