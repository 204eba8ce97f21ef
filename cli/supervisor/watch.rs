//! Which files a worker's code is in, so that an edit to one is noticed.
//!
//! cargo answers for Rust. For the agents of `harness.toml` we go by names. Not every file can count:
//! a result that is redirected into the project must not cost the user their threads.

use std::collections::{BTreeMap, HashSet};
use std::ffi::OsStr;
use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use harness_test::driver::worker::Launcher;
use harness_test::{Code, Error};
use toml_edit::{DocumentMut, Item};

use crate::project::{CONFIG, strings};

const SOURCES: &[&str] = &[
    "bash", "cjs", "cs", "cts", "dart", "ex", "exs", "go", "j2", "jar", "java", "jinja", "js",
    "jsx", "kt", "lua", "mjs", "mts", "php", "pl", "prompt", "py", "rb", "rs", "sh", "swift",
    "toml", "ts", "tsx", "wasm", "yaml", "yml",
];

/// What an agent writes at any time, and seldom reads.
const OUTPUTS: &[&str] = &["db", "jsonl", "log", "ndjson", "out", "pid", "sqlite", "sqlite3"];

const NOT_THE_USERS: &[&str] = &["__pycache__", "node_modules", "scenarios", "target", "venv"];

const MOST_ENTRIES: usize = 50_000;

/// A larger file is compiled, and is not searched for names.
const LARGEST_SOURCE: u64 = 1 << 20;

#[derive(PartialEq)]
struct Stamp {
    inode: u64,
    size: u64,
    modified: (i64, i64),
}

/// The files, as they were at one moment.
#[derive(Default)]
pub(super) struct Stamps {
    code: BTreeMap<PathBuf, Stamp>,
    /// These count only if the code names them, as it would a prompt.
    data: BTreeMap<PathBuf, Stamp>,
    entries_seen: usize,
}

/// Tells code from data, given a file's path and mode.
type IsCode = fn(&Path, u32) -> bool;

const ALWAYS: IsCode = |_, _| true;

impl Stamps {
    pub(super) fn of(launcher: &Launcher) -> Result<Self, Error> {
        let (root, mut stamps) = (&launcher.root, Self::default());
        stamps.add_file(&launcher.program, ALWAYS);
        stamps.add_file(&root.join(CONFIG), ALWAYS);
        // A file that does not parse is the worker's to report.
        let config = std::fs::read_to_string(root.join(CONFIG)).unwrap_or_default();
        let config = config.parse::<DocumentMut>().unwrap_or_default();
        let Some(agents) = config.get("agents").and_then(Item::as_table_like) else {
            return Ok(stamps);
        };
        let resolve = |text: &str| root.join(text.replace("{root}", &root.to_string_lossy()));
        if !config.contains_key("watch") {
            stamps.add_tree(root, is_source)?;
        }
        let starting_files = agents.iter().filter_map(|(_, agent)| agent.get("files")?.as_str());
        for path in strings(config.get("watch")).chain(starting_files) {
            stamps.add_tree(&resolve(path), ALWAYS)?;
        }
        for (_, agent) in agents.iter() {
            for word in strings(agent.get("command")).chain(strings(agent.get("state"))) {
                let path = word.split_once('=').map_or(word, |(_, value)| value);
                stamps.add_file(&resolve(path), is_source);
            }
        }
        Ok(stamps)
    }

    /// Code that was edited, added or removed between these and the `newer` ones.
    pub(super) fn changed_code<'a>(&'a self, newer: &'a Self) -> Option<&'a PathBuf> {
        let mut paths = self.code.keys().chain(newer.code.keys());
        paths.find(|path| self.code.get(*path) != newer.code.get(*path))
    }

    /// Data that was edited or removed, and whose name is in the code.
    pub(super) fn changed_data(&self, newer: &Self) -> Option<&PathBuf> {
        let changed = self.data.iter().filter(|(path, old)| newer.data.get(*path) != Some(old));
        let mut changed = changed.map(|(path, _)| path).peekable();
        changed.peek()?;
        let sources = self.code.iter().filter(|(_, stamp)| stamp.size <= LARGEST_SOURCE);
        let code: String = sources.flat_map(|(path, _)| std::fs::read_to_string(path)).collect();
        changed.find(|path| code.contains(&*path.file_name().unwrap_or_default().to_string_lossy()))
    }

    /// Takes what has become of the data for the agent's own doing. Markdown is more likely a
    /// prompt that a person saved meanwhile.
    pub(super) fn accept_data(&mut self, newer: Self) {
        let before = std::mem::replace(&mut self.data, newer.data);
        self.data.extend(before.into_iter().filter(|(path, _)| has_extension(path, &["md"])));
    }

    pub(super) fn count(&self) -> usize {
        self.code.len()
    }

    fn add_file(&mut self, path: &Path, is_code: IsCode) {
        let Some(file) = path.metadata().ok().filter(Metadata::is_file) else { return };
        let modified = (file.mtime(), file.mtime_nsec());
        let stamp = Stamp { inode: file.ino(), size: file.len(), modified };
        if is_code(path, file.mode()) {
            self.code.insert(path.into(), stamp);
        } else if !has_extension(path, OUTPUTS) {
            self.data.insert(path.into(), stamp);
        }
    }

    /// Adds the file at `top`, or those under it.
    fn add_tree(&mut self, top: &Path, is_code: IsCode) -> Result<(), Error> {
        self.add_file(top, is_code);
        let (mut folders, mut seen) =
            (vec![top.to_owned()], HashSet::<_>::from_iter(top.canonicalize()));
        while let Some(folder) = folders.pop() {
            for entry in folder.read_dir().into_iter().flatten().flatten() {
                self.entries_seen += 1;
                let name = entry.file_name();
                if !entry.path().is_dir() {
                    self.add_file(&entry.path(), is_code);
                } else if !is_hidden(&name) && !is_among(&name, NOT_THE_USERS) {
                    // A link may lead back to a folder that holds it.
                    let is_new = entry.path().canonicalize().is_ok_and(|real| seen.insert(real));
                    folders.extend(is_new.then(|| entry.path()));
                }
            }
            if self.entries_seen > MOST_ENTRIES {
                let why =
                    format!("{} has over {MOST_ENTRIES} files to check for edits", top.display());
                let help =
                    format!(r#"name the agent's own at the top of {CONFIG}: watch = ["src"]"#);
                return Err(Error::new(Code::ReloadFailed, why).help(help));
            }
        }
        Ok(())
    }
}

fn is_source(path: &Path, mode: u32) -> bool {
    let is_program = path.extension().is_none() && mode & 0o100 != 0;
    // Editors keep their locks and backups under hidden names.
    let name = path.file_name().unwrap_or_default();
    name == ".env" || (!is_hidden(name) && (is_program || has_extension(path, SOURCES)))
}

fn has_extension(path: &Path, extensions: &[&str]) -> bool {
    path.extension().is_some_and(|extension| is_among(extension, extensions))
}

fn is_among(name: &OsStr, names: &[&str]) -> bool {
    names.iter().any(|known| name == *known)
}

fn is_hidden(name: &OsStr) -> bool {
    name.as_encoded_bytes().starts_with(b".")
}
