//! A test's trace, held in memory until it is known to be wanted.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::time::SystemTime;

use mock::messages::Diagnostic;
use mock::serving::lock;
use serde_json::Value;

use super::format::{Record, StoredResult, TestEnd, TraceKind};
use super::store::Store;
use super::write::{CommandLine, event_record};
use crate::error::Error;
use crate::event_log::Event;
use crate::json::to_text;

/// The lines between a trace's first and its last. Nothing is hashed or written until it is saved.
#[derive(Default)]
pub struct Recording(Mutex<Vec<(Option<SystemTime>, Unwritten)>>);

enum Unwritten {
    Json(String),
    Command(CommandLine),
    Result(StoredResult),
}

impl Recording {
    pub(crate) fn event(&self, json: &str) {
        self.note(Some(SystemTime::now()), Unwritten::Json(event_record(json)));
    }

    /// Events that are over, and whose times nobody took.
    pub(crate) fn past_events(&self, events: &[Event]) {
        for event in events {
            self.note(None, Unwritten::Json(event_record(&to_text(event))));
        }
    }

    /// Returns the id to give its [`result`](Self::result).
    pub(crate) fn command(&self, given: CommandLine) -> u64 {
        self.note(Some(SystemTime::now()), Unwritten::Command(given))
    }

    pub(crate) fn result(&self, of: u64, result: &Result<Value, Error>) {
        self.note(Some(SystemTime::now()), Unwritten::Result(StoredResult::new(of, result)));
    }

    pub(crate) fn add(&self, record: &Record) {
        self.note(Some(SystemTime::now()), Unwritten::Json(to_text(record)));
    }

    /// Returns the `seq` that the line will have.
    pub(crate) fn add_untimed(&self, record: &Record) -> u64 {
        self.note(None, Unwritten::Json(to_text(record)))
    }

    fn note(&self, at: Option<SystemTime>, line: Unwritten) -> u64 {
        let mut all = lock(&self.0);
        all.push((at, line));
        // The header comes first.
        all.len() as u64 + 1
    }

    /// Writes it to the store, in place of any trace of the same kind and name.
    pub fn save(
        &self,
        store: &Store,
        of: TraceKind,
        name: &str,
        failure: Option<String>,
    ) -> io::Result<PathBuf> {
        store.replace(of, name, |writer| {
            for (at, line) in lock(&self.0).iter() {
                match line {
                    Unwritten::Json(record) => writer.write(record, *at)?,
                    Unwritten::Command(given) => writer.given(given, *at)?,
                    Unwritten::Result(stored) => {
                        writer.write(&to_text(&Record::Result(stored.clone())), *at)?
                    }
                };
            }
            writer.append(&Record::End(TestEnd { failure }))
        })
    }

    /// Saves it as the trace of a failure in the project at `root`. Returns a note that names it.
    pub(crate) fn keep(&self, root: &Path, of: TraceKind, name: &str, failure: String) -> String {
        let store = Store::of(root);
        let label = if of == TraceKind::Audit { "audit trace" } else { "trace" };
        match self.save(&store, of, name, Some(failure)) {
            Ok(path) => format!("{label}: {}", path.trim_prefix(root).display()),
            Err(error) => format!("no trace was kept in {}: {error}", store.dir().display()),
        }
    }

    /// `failure`, with this saved as its trace.
    pub(crate) fn explain(
        &self,
        root: &Path,
        of: TraceKind,
        name: &str,
        failure: Diagnostic,
    ) -> Diagnostic {
        let note = self.keep(root, of, name, failure.to_string());
        failure.note(note)
    }
}
