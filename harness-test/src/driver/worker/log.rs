//! What the app printed and what became of its workers: a file of records, a line each.
//!
//! It is read straight from the file, so it can be read when every worker is dead.

use std::fs::File;
use std::hash::{BuildHasher, RandomState};
use std::io::{self, Write};
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::Mutex;
use std::time::SystemTime;

use mock::serving::lock;
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::driver::verbs::{CommandResult, Level, LogQuery, LogSource};
use crate::error::Error;
use crate::guard::secrets::redact;
use crate::scratch::blame_tmpdir;

/// One read looks at no more than the newest part of this size.
const WINDOW: u64 = 4 << 20;

/// A log that has grown past this is replaced by an empty one.
const LARGEST_LOG: u64 = 64 << 20;

/// The first line is the log's id, so that a cursor into another log is known for one.
const ID_LENGTH: usize = 16;

/// A log file.
pub struct Log(Mutex<File>);

/// The worker that a record is about.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Author {
    /// Its generation.
    pub generation: u64,
    /// Its process.
    pub pid: u32,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Stream {
    Stdout,
    Stderr,
    Tracing,
    /// What we saw of the app, and could put in no result.
    Harness,
}

#[derive(Serialize, Deserialize)]
struct LogRecord {
    at: String,
    level: Level,
    source: LogSource,
    #[serde(skip_serializing_if = "Option::is_none")]
    stream: Option<Stream>,
    generation: u64,
    pid: u32,
    message: String,
}

impl Log {
    /// A log with no name, which goes when it is dropped.
    pub fn temporary() -> io::Result<Self> {
        tempfile::tempfile().map(|file| Self(file.into())).map_err(blame_tmpdir)
    }

    /// The log at `path`, to read or to add to.
    pub fn open(path: &Path) -> io::Result<Self> {
        File::options()
            .read(true)
            .append(true)
            .create(true)
            .open(path)
            .map(|file| Self(file.into()))
    }

    /// Adds a record from the supervisor.
    pub fn note(&self, author: Author, level: Level, message: &str) {
        self.append([record(author, level, None, message)]);
    }

    pub(super) fn app_said(
        &self,
        author: Author,
        stream: Stream,
        level: Option<Level>,
        lines: &[String],
    ) {
        if !lines.is_empty() {
            self.append(lines.iter().map(|line| {
                record(author, level.unwrap_or_else(|| level_of(line, stream)), Some(stream), line)
            }));
        }
    }

    fn append(&self, records: impl IntoIterator<Item = LogRecord>) {
        let lines: String = records
            .into_iter()
            .map(|record| serde_json::to_string(&record).unwrap_or_default() + "\n")
            .collect();
        let file = &mut *lock(&self.0);
        let append = |file: &mut File| {
            let length = file.metadata()?.len();
            if length == 0 || length > LARGEST_LOG {
                file.set_len(0)?;
                io::Seek::rewind(file)?;
                writeln!(file, "{:016x}", RandomState::new().hash_one(SystemTime::now()))?;
            }
            file.write_all(redact(&lines).as_bytes())
        };
        // A full disk loses the log's records, and should not lose the command's result as well.
        append(file).ok();
    }

    /// The result of the `logs` verb, and the cursor that follows it.
    pub fn query(&self, query: &LogQuery) -> Result<(CommandResult, String), Error> {
        let grep = query.grep.as_deref().map(|pattern| {
            // A search for `[notes]` or `a(b` is as likely meant literally.
            (pattern, regex_lite::Regex::new(pattern).ok())
        });
        let cursor = query.cursor.as_deref().map(parse_cursor).transpose()?;
        let Window { session, start, wanted_from, bytes, is_replaced } = self
            .window(cursor)
            .map_err(|error| Error::invalid(format!("cannot read the log: {error}")))?;
        let is_wanted = |record: &LogRecord| {
            query.level.is_none_or(|level| record.level >= level)
                && query.source.is_none_or(|source| record.source == source)
                && query.generation.is_none_or(|generation| record.generation == generation)
                && grep.as_ref().is_none_or(|(text, regex)| {
                    record.message.contains(text)
                        || regex.as_ref().is_some_and(|regex| regex.is_match(&record.message))
                })
        };
        // The id, and a line that the window cuts in two, are no records.
        let records = bytes
            .split(|&byte| byte == b'\n')
            .filter_map(|line| serde_json::from_slice::<LogRecord>(line).ok());
        let mut entries: Vec<_> =
            records.rev().filter(is_wanted).take(query.last.unwrap_or(usize::MAX)).collect();
        entries.reverse();
        let next = format!("{session}:{}", start + bytes.len() as u64);
        let mut page = json!({ "entries": entries, "session": session, "nextCursor": next });
        if is_replaced {
            page["restarted"] = true.into();
        }
        if let Some((other, _)) = cursor.filter(|(other, _)| *other != session) {
            page["cursorSession"] = other.into();
        }
        if start > wanted_from {
            page["skippedOlderOutput"] = true.into();
            page["windowStartByte"] = start.into();
        }
        Ok((CommandResult::Printed(page), next))
    }

    fn window(&self, cursor: Option<(&str, u64)>) -> io::Result<Window> {
        let file = lock(&self.0);
        let (length, mut id) = (file.metadata()?.len(), [b'0'; ID_LENGTH]);
        file.read_at(&mut id, 0)?;
        let session = String::from_utf8_lossy(&id).into_owned();
        let resumes_at = cursor.filter(|&(of, at)| of == session && at <= length).map(|(_, at)| at);
        let wanted_from = resumes_at.unwrap_or(0);
        let start = wanted_from.max(length.saturating_sub(WINDOW));
        let mut bytes = vec![0; (length - start) as usize];
        file.read_exact_at(&mut bytes, start)?;
        bytes.truncate(bytes.iter().rposition(|&byte| byte == b'\n').map_or_default(|end| end + 1));
        Ok(Window {
            session,
            start,
            wanted_from,
            bytes,
            is_replaced: cursor.is_some() && resumes_at.is_none(),
        })
    }
}

struct Window {
    session: String,
    start: u64,
    wanted_from: u64,
    bytes: Vec<u8>,
    is_replaced: bool,
}

fn parse_cursor(cursor: &str) -> Result<(&str, u64), Error> {
    let parsed =
        cursor.rsplit_once(':').and_then(|(session, at)| Some((session, at.parse().ok()?)));
    parsed.ok_or_else(|| {
        Error::invalid(format!("`{cursor}` is not a cursor"))
            .detail("given", cursor)
            .help("pass the `nextCursor` of an earlier `logs`")
    })
}

fn record(
    Author { generation, pid }: Author,
    level: Level,
    stream: Option<Stream>,
    message: &str,
) -> LogRecord {
    let source = if stream.is_some() { LogSource::App } else { LogSource::Supervisor };
    let at = humantime::format_rfc3339_millis(SystemTime::now()).to_string();
    LogRecord { at, level, source, stream, generation, pid, message: message.to_owned() }
}

/// The level that a logger wrote near the start of the line, or else that of its stream.
fn level_of(line: &str, stream: Stream) -> Level {
    let plain = anstream::adapter::strip_str(line).to_string();
    let named = plain
        .split(|c: char| !c.is_ascii_alphabetic())
        .filter(|word| word.len() > 1)
        .take(2)
        .find_map(|word| match word {
            "TRACE" | "DEBUG" => Some(Level::Debug),
            "INFO" => Some(Level::Info),
            "WARN" | "WARNING" => Some(Level::Warn),
            "ERROR" => Some(Level::Error),
            _ => None,
        });
    named.unwrap_or(if stream == Stream::Stderr { Level::Error } else { Level::Info })
}
