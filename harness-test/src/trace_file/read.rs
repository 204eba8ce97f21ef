//! Reads a trace file, as much of it as can be read.

use std::collections::BTreeSet;
use std::io::Read;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::format::{Header, Record, Spilled, TraceLine, VERSION, files_beside, link, unseal};
use crate::digest::sha256;
use crate::error::Error;
use crate::json;

/// The most bytes of a trace, or of a file beside it, that are read.
const LARGEST_TRACE: u64 = 1 << 30;

/// What a trace file holds.
pub struct StoredTrace {
    /// Where it is.
    pub path: PathBuf,
    /// The lines that could be read, in order.
    pub lines: Vec<TraceLine>,
    /// What is wrong with the file, in order.
    pub damage: Vec<Damage>,
    /// The names of the large values that its lines refer to.
    pub values: BTreeSet<String>,
}

/// A fault in one line.
#[derive(Clone, Debug, Serialize)]
pub struct Damage {
    /// The line's number, from 1.
    pub line: usize,
    /// What sort of fault.
    pub kind: DamageKind,
    /// The fault in words.
    pub message: String,
}

/// The kinds of [`Damage`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum DamageKind {
    /// The line stops short, as when its writer is killed.
    Torn,
    /// The line is not one of the format's, or a file that it needs is not as it was stored.
    Unreadable,
    /// The line does not follow from the one before it.
    BrokenChain,
}

impl StoredTrace {
    /// Reads the trace at `path`. A damaged line is no error, but a file that is no trace is.
    pub fn read(path: &Path) -> Result<Self, Error> {
        let bytes = read_bytes(path).map_err(Error::invalid)?;
        let text = String::from_utf8_lossy(&bytes);
        let mut trace =
            Self { path: path.into(), lines: Vec::new(), damage: Vec::new(), values: [].into() };
        let mut previous = (0, "");
        for (number, text) in (1..).zip(text.trim_start_matches('\u{feff}').lines().map(str::trim))
        {
            if text.is_empty() {
                continue;
            }
            let mut report = Vec::new();
            match json::decode::<Value>(text) {
                Ok(value) => {
                    check_version(&value, path)?;
                    report.extend(follow(&mut previous, value["seq"].as_u64(), text));
                    match trace.decode(value) {
                        Ok(line) => trace.lines.push(TraceLine { number, ..line }),
                        Err(why) => report = vec![(DamageKind::Unreadable, why)],
                    }
                }
                Err(error) if error.is_eof() => {
                    report
                        .push((DamageKind::Torn, "the line stops short, as after a crash".into()));
                }
                Err(error) => {
                    let why = format!("the line is not JSON, at column {}", error.column());
                    report.push((DamageKind::Unreadable, why));
                }
            }
            let damage = |(kind, message)| Damage { line: number, kind, message };
            trace.damage.extend(report.into_iter().map(damage));
        }
        if trace.lines.is_empty() {
            return Err(Error::invalid(format!("{} is not a trace", path.display()))
                .help("`cargo harness trace --list` shows the traces that are kept"));
        }
        Ok(trace)
    }

    /// What it is a trace of, unless its first line is lost.
    pub fn header(&self) -> Option<&Header> {
        match &self.lines.first()?.record {
            Record::Trace(header) => Some(header),
            _ => None,
        }
    }

    /// Where the file or large value with this hash is stored.
    pub fn file_path(&self, sha256: &str) -> PathBuf {
        files_beside(&self.path).join(sha256)
    }

    /// The content of the file or large value with this hash.
    pub fn file(&self, hash: &str) -> Result<Vec<u8>, Error> {
        if hash.len() != 64 || !hash.bytes().all(|byte| byte.is_ascii_hexdigit()) {
            return Err(Error::invalid(format!("`{hash}` is no hash of a stored file")));
        }
        let path = self.file_path(hash);
        let bytes = read_bytes(&path).map_err(Error::invalid)?;
        match sha256(&bytes) == hash {
            true => Ok(bytes),
            false => Err(Error::invalid(format!("{} has been changed", path.display()))),
        }
    }

    fn decode(&mut self, mut line: Value) -> Result<TraceLine, String> {
        let unknown =
            |error: serde_json::Error| format!("the line is no record of a trace: {error}");
        let spilled = Option::<Vec<Spilled>>::deserialize(&line["stored"]).map_err(unknown)?;
        for Spilled { at, sha256 } in spilled.into_iter().flatten() {
            let bytes = self.file(&sha256).map_err(|error| error.to_string())?;
            let place = line.pointer_mut(&at).ok_or(format!("the line has nothing at {at}"))?;
            *place = json::decode(&String::from_utf8_lossy(&bytes)).map_err(unknown)?;
            self.values.insert(sha256);
        }
        serde_json::from_value(line).map_err(unknown)
    }
}

/// Moves `previous`, a `seq` and a hash, on to the line `text`, and says if that broke the chain.
fn follow<'a>(
    previous: &mut (u64, &'a str),
    seq: Option<u64>,
    text: &'a str,
) -> Option<(DamageKind, String)> {
    let (Some(seq), Some((open, hash))) = (seq, unseal(text)) else {
        return Some((DamageKind::BrokenChain, "the line does not end in its hash".into()));
    };
    let (last_seq, last_hash) = std::mem::replace(previous, (seq, hash));
    let due = last_seq.saturating_add(1);
    let why = match link(open, last_hash) == hash {
        true => return None,
        false if seq == due => "the line does not match its hash: it was edited".into(),
        false => format!("the line has seq {seq} where {due} was due: lines were dropped or moved"),
    };
    Some((DamageKind::BrokenChain, why))
}

fn check_version(line: &Value, path: &Path) -> Result<(), Error> {
    match line["trace"]["version"].as_u64() {
        Some(version) if version > VERSION.into() => Err(Error::invalid(format!(
            "{} is in version {version} of the trace format, and this release reads up to {VERSION}",
            path.display()
        ))
        .help("update cargo-harness")),
        _ => Ok(()),
    }
}

fn read_bytes(path: &Path) -> Result<Vec<u8>, String> {
    let cannot = |why: &dyn std::fmt::Display| format!("cannot read {}: {why}", path.display());
    let metadata = path.metadata().map_err(|error| cannot(&error))?;
    if metadata.len() > LARGEST_TRACE {
        return Err(cannot(&"it is over the limit of 1 GB"));
    }
    let mut bytes = Vec::new();
    let file = std::fs::File::open(path).map_err(|error| cannot(&error))?;
    file.take(LARGEST_TRACE).read_to_end(&mut bytes).map_err(|error| cannot(&error))?;
    Ok(bytes)
}
