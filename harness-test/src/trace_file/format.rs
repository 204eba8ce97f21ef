//! The lines of a trace file, as `docs/traces.md` describes them.
//!
//! Users keep these files, so a type here may gain an optional field and change in no other way.
//! None of them holds a type from another module.

use std::fmt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::digest::sha256;

/// The version of the format that is written, and the newest that is read.
pub(super) const VERSION: u32 = 1;

/// What stands between the bytes of a line that its hash covers, and the hash.
const SEAL: &str = r#","hash":""#;

/// A line, with its large values back in place.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(expecting = "struct Line")]
pub struct TraceLine {
    /// Its number in the file, from 1.
    #[serde(skip)]
    pub number: usize,
    /// Its place in the chain, from 1.
    pub seq: u64,
    /// When it happened, in RFC 3339, if that was taken.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub time: Option<String>,
    /// What it says.
    #[serde(flatten)]
    pub record: Record,
}

/// What a line says.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Record {
    /// The first line.
    Trace(Header),
    /// Something that happened in the app.
    Event(Value),
    /// A command began.
    Command(StoredCommand),
    /// A command ended.
    Result(StoredResult),
    /// A live provider's reply, as the `model` line that replays it.
    Recorded {
        /// The line's words, `model` first.
        words: Vec<String>,
        /// How many live requests came before its own. Replies may come in another order.
        #[serde(default)]
        asked: u64,
    },
    /// An `expect` checked the last result.
    Expect {
        /// The line's words, `expect` first, with JSON in place of `@FILE`.
        words: Vec<String>,
        /// What `{dir}` stood for.
        dir: String,
        /// Whether it held.
        passed: bool,
    },
    /// The events that follow are a fresh app's, whose keys count from 0 again.
    Generation(u64),
    /// The journal so far was made a test.
    Promoted {
        /// The test's name.
        name: String,
    },
    /// What an audit was asked to do.
    Audit(Value),
    /// The lines that follow are one walk of an audit, in a fresh app.
    Walk(WalkHeader),
    /// An audit's report.
    Report(Value),
    /// The last line of any trace but a journal.
    End(TestEnd),
}

/// What a trace is of.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Header {
    /// The version of the format.
    pub version: u32,
    /// The release that wrote it.
    pub writer: String,
    /// What was running.
    pub of: TraceKind,
    /// The name of the generation, scenario, test or audit.
    pub name: String,
}

/// What was running.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum TraceKind {
    /// A generation of the command line.
    Journal,
    /// A scenario.
    Scenario,
    /// A Rust test.
    Test,
    /// An audit.
    Audit,
    /// A scenario, against a live provider.
    Live,
}

impl TraceKind {
    /// Every kind.
    pub const ALL: [Self; 5] = [Self::Journal, Self::Scenario, Self::Test, Self::Audit, Self::Live];
}

/// Its name in JSON.
impl fmt::Display for TraceKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// A command as it was given.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct StoredCommand {
    /// Its words, the verb first.
    pub words: Vec<String>,
    /// The folder that its paths are relative to.
    pub base: PathBuf,
    /// The files that it names, as they were then.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub files: Vec<UsedFile>,
}

/// An `@FILE` or an attachment.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct UsedFile {
    /// Its path as the command gave it, without `@` or `=TYPE`.
    pub path: PathBuf,
    /// The name that its content is stored under.
    pub sha256: String,
}

/// What came of a command.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct StoredResult {
    /// The `seq` of the command's line.
    pub of: u64,
    /// Whether `value` is a refusal.
    pub refused: bool,
    /// The JSON that the command printed.
    pub value: Value,
}

/// One variant of one of an audit's paths.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct WalkHeader {
    /// Its place among the audit's `targets`, from 0.
    pub target: usize,
    /// The tool that it audits.
    pub tool: String,
    /// The path, such as `reject`.
    pub path: String,
    /// What it set out to do, in words.
    pub did: String,
    /// What the checks need besides its events, such as its state reads.
    pub facts: Value,
}

/// How a test ended.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct TestEnd {
    /// Why it failed; `None` if it passed.
    pub failure: Option<String>,
}

/// A large value that was taken out of its line.
#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Spilled {
    /// Where in the line it belongs, as a JSON Pointer.
    pub(super) at: String,
    pub(super) sha256: String,
}

/// Ends `open`, a JSON object without its last brace, with its hash. Returns that too.
pub(super) fn seal(open: &str, previous: &str) -> (String, String) {
    let hash = link(open, previous);
    (format!("{open}{SEAL}{hash}\"}}\n"), hash)
}

/// The part of a line that its hash covers, and the hash.
pub(super) fn unseal(line: &str) -> Option<(&str, &str)> {
    line.strip_suffix("\"}")?.rsplit_once(SEAL)
}

pub(super) fn link(open: &str, previous: &str) -> String {
    sha256(format!("{previous}{open}").as_bytes())
}

/// The folder that holds the large values and the files of the trace at `path`.
pub(super) fn files_beside(path: &Path) -> PathBuf {
    path.with_extension("files")
}
