//! Appends to a trace file.
//!
//! A line is one `write` under the file's lock, so any number of threads and processes may append,
//! and a killed one tears at most its own last line.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::time::SystemTime;

use mock::serving::lock;
use serde_json::Value;
use tempfile::NamedTempFile;

use super::format::{
    Header, Record, Spilled, StoredCommand, StoredResult, TraceKind, UsedFile, VERSION,
    files_beside, seal, unseal,
};
use crate::digest::sha256;
use crate::error::{Code, Error};
use crate::guard::secrets::redact;
use crate::json::{child_pointer, decode, to_text, to_value};

/// A value of more bytes than this is stored beside the trace.
const LARGEST_INLINE: usize = 16 << 10;

/// Writes one trace file.
pub struct TraceWriter {
    path: PathBuf,
    tail: Mutex<FileEnd>,
}

/// A command, with its files still to be stored.
#[derive(Clone)]
pub(crate) struct CommandLine {
    pub(crate) words: Vec<String>,
    pub(crate) base: PathBuf,
    /// As the words give them, and so relative to `base`.
    pub(crate) files: Vec<PathBuf>,
}

/// The end of the file, as this writer last saw it.
struct FileEnd {
    file: File,
    length: u64,
    seq: u64,
    hash: String,
}

impl TraceWriter {
    /// Starts the trace of `path` in `file`, which is empty.
    pub(super) fn start(file: File, path: PathBuf, of: TraceKind, name: &str) -> io::Result<Self> {
        let writer = Self::with(file, path);
        let release = concat!("harness-test ", env!("CARGO_PKG_VERSION")).to_owned();
        let header = Header { version: VERSION, writer: release, of, name: name.to_owned() };
        writer.append(&Record::Trace(header))?;
        Ok(writer)
    }

    /// Goes on with the trace at `path`, which another process may be writing too.
    pub fn open(path: &Path) -> io::Result<Self> {
        Ok(Self::with(File::options().read(true).append(true).open(path)?, path.to_owned()))
    }

    fn with(file: File, path: PathBuf) -> Self {
        Self { path, tail: Mutex::new(FileEnd { file, length: 0, seq: 0, hash: String::new() }) }
    }

    /// The file that it writes.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Adds an event, as a worker sends it.
    pub fn event(&self, json: &str) -> io::Result<()> {
        self.write(&event_record(json), Some(SystemTime::now())).map(drop)
    }

    /// Adds a command, and stores its files. Returns the `seq` of its line.
    pub(crate) fn given(&self, given: &CommandLine, at: Option<SystemTime>) -> io::Result<u64> {
        let CommandLine { words, base, files: named } = given;
        let mut files = Vec::new();
        // A file that cannot be read is the command's to refuse, and a pipe is its alone to drain.
        for path in named.iter().filter(|path| base.join(path).is_file()) {
            let Ok(bytes) = std::fs::read(base.join(path)) else { continue };
            let sha256 = match str::from_utf8(&bytes) {
                Ok(text) => self.store(redact(text).as_bytes())?,
                Err(_) => self.store(&bytes)?,
            };
            files.push(UsedFile { path: path.clone(), sha256 });
        }
        let base = base.to_string_lossy().into_owned().into();
        self.write(
            &to_text(&Record::Command(StoredCommand { words: words.clone(), base, files })),
            at,
        )
    }

    /// Adds what came of the command with the id `of`.
    pub fn result(&self, of: u64, result: &Result<Value, Error>) -> io::Result<()> {
        self.append(&Record::Result(StoredResult::new(of, result)))
    }

    /// Adds the `model` line that replays a live provider's reply.
    pub fn recorded(&self, asked: u64, words: Vec<String>) -> io::Result<()> {
        self.append(&Record::Recorded { words, asked })
    }

    /// Says that the commands so far are now the test `name`, so the journal may be pruned.
    pub fn promoted(&self, name: &str) -> io::Result<()> {
        self.append(&Record::Promoted { name: name.to_owned() })
    }

    pub(super) fn append(&self, record: &Record) -> io::Result<()> {
        self.write(&to_text(record), Some(SystemTime::now())).map(drop)
    }

    /// Makes a line of `record`, a JSON object. Returns its `seq`.
    pub(super) fn write(&self, record: &str, at: Option<SystemTime>) -> io::Result<u64> {
        let mut record = redact(record);
        if record.len() > LARGEST_INLINE {
            record = self.without_large_values(&record)?.into();
        }
        let fields = &record[1..record.len() - 1];
        let time = at.map(|at| format!(r#""time":"{}","#, humantime::format_rfc3339_millis(at)));
        let time = time.unwrap_or_default();
        let tail = &mut *lock(&self.tail);
        tail.file.lock()?;
        let written = tail.append(|seq| format!(r#"{{"seq":{seq},{time}{fields}"#));
        tail.file.unlock()?;
        written
    }

    fn without_large_values(&self, record: &str) -> io::Result<String> {
        let (mut value, mut spilled) = (decode(record)?, Vec::new());
        self.spill(&mut value, "", &mut spilled)?;
        if spilled.is_empty() {
            return Ok(record.to_owned());
        }
        // A value may hold the place of another, and so must be put back before it.
        spilled.reverse();
        value["stored"] = to_value(&spilled);
        value.sort_all_objects();
        Ok(value.to_string())
    }

    /// Stores the innermost values that are too large. Returns about how many bytes are left.
    fn spill(&self, value: &mut Value, at: &str, spilled: &mut Vec<Spilled>) -> io::Result<usize> {
        let mut inner = |key: &str, child: &mut Value| {
            Ok(key.len() + self.spill(child, &child_pointer(at, key), spilled)?)
        };
        let size = match value {
            Value::String(text) => text.len(),
            Value::Array(items) => (items.iter_mut().enumerate())
                .map(|(index, item)| inner(&index.to_string(), item))
                .sum::<io::Result<_>>()?,
            Value::Object(fields) => {
                fields.sort_keys();
                fields.iter_mut().map(|(name, field)| inner(name, field)).sum::<io::Result<_>>()?
            }
            _ => 8,
        };
        let is_the_record = at.matches('/').count() < 2;
        if size <= LARGEST_INLINE || is_the_record {
            return Ok(size);
        }
        let sha256 = self.store(value.take().to_string().as_bytes())?;
        spilled.push(Spilled { at: at.to_owned(), sha256 });
        Ok(0)
    }

    /// Keeps `bytes` beside the trace, whole or not at all. Returns their name there.
    fn store(&self, bytes: &[u8]) -> io::Result<String> {
        let (folder, name) = (files_beside(&self.path), sha256(bytes));
        if !folder.join(&name).exists() {
            std::fs::create_dir_all(&folder)?;
            let mut file = draft_in(&folder)?;
            file.write_all(bytes)?;
            file.persist(folder.join(&name))?;
        }
        Ok(name)
    }
}

/// A file to write and then rename. It has the usual permissions, so that CI can upload it.
pub(super) fn draft_in(folder: &Path) -> io::Result<NamedTempFile> {
    tempfile::Builder::new().make_in(folder, |path| File::create_new(path))
}

/// [`Record::Event`], with no need to parse the event.
pub(super) fn event_record(json: &str) -> String {
    format!(r#"{{"event":{}}}"#, json.trim_end())
}

impl StoredResult {
    pub(crate) fn new(of: u64, result: &Result<Value, Error>) -> Self {
        Self {
            of,
            refused: result.is_err(),
            value: result.clone().unwrap_or_else(|no| no.to_json()),
        }
    }

    /// The refusal, if it is one and can be read.
    pub fn refusal(&self) -> Option<Error> {
        let mut json = self.refused.then(|| self.value.clone())?;
        if json.get("code")?.as_str()?.ends_with("_outcome_unknown") {
            json["code"] = to_value(&Code::OutcomeUnknown);
        }
        serde_json::from_value(json).ok()
    }
}

impl FileEnd {
    fn append(&mut self, open_line: impl FnOnce(u64) -> String) -> io::Result<u64> {
        if self.file.metadata()?.len() != self.length {
            self.catch_up()?;
        }
        let (line, hash) = seal(&open_line(self.seq + 1), &self.hash);
        self.file.write_all(line.as_bytes())?;
        (self.length, self.seq, self.hash) = (self.length + line.len() as u64, self.seq + 1, hash);
        Ok(self.seq)
    }

    /// Finds the end of the chain in what others have written since.
    fn catch_up(&mut self) -> io::Result<()> {
        let mut bytes = Vec::new();
        self.file.seek(SeekFrom::Start(self.length))?;
        self.file.read_to_end(&mut bytes)?;
        let link = |line: &str| {
            let seq = serde_json::from_str::<Value>(line).ok()?["seq"].as_u64()?;
            Some((seq, unseal(line)?.1.to_owned()))
        };
        if let Some(last) = String::from_utf8_lossy(&bytes).lines().rev().find_map(link) {
            (self.seq, self.hash) = last;
        }
        if bytes.last().is_some_and(|&last| last != b'\n') {
            self.file.write_all(b"\n")?;
        }
        self.length = self.file.metadata()?.len();
        Ok(())
    }
}
