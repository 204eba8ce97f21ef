//! Which files a worker's code is in, so that an edit to one is noticed.
//!
//! cargo answers for Rust. For the agents of `harness.toml` we go by names, and leave data files
//! out: a result that is redirected into the project must not cost the user their threads.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use harness_test::__cli::Launcher;
use harness_test::{Code, Error};
use toml_edit::{DocumentMut, Item};

use crate::project::{CONFIG, strings};

const SOURCES: &[&str] = &[
    "bash", "cjs", "cs", "cts", "dart", "ex", "exs", "go", "j2", "jar", "java", "jinja", "js",
    "jsx", "kt", "lua", "mjs", "mts", "php", "pl", "prompt", "py", "rb", "rs", "sh", "swift",
    "toml", "ts", "tsx", "wasm", "yaml", "yml",
];

/// What an agent is more likely to write than to read, when its command names one.
const OUTPUTS: &[&str] = &["db", "jsonl", "log", "ndjson", "out", "pid", "sqlite", "sqlite3"];

const NOT_THE_USERS: &[&str] = &["__pycache__", "node_modules", "scenarios", "target", "venv"];

const MOST_ENTRIES: usize = 50_000;

/// The files, each with its inode, size and time of change.
pub(super) struct Stamps {
    program: PathBuf,
    files: BTreeMap<PathBuf, (u64, u64, i64, i64)>,
    entries_seen: usize,
}

impl Stamps {
    pub(super) fn of(launcher: &Launcher) -> Result<Self, Error> {
        let Launcher { program, root, .. } = launcher;
        let mut stamps = Self { program: program.clone(), files: BTreeMap::new(), entries_seen: 0 };
        stamps.add_file(program);
        stamps.add_file(&root.join(CONFIG));
        // A file that does not parse is the worker's to report.
        let config = std::fs::read_to_string(root.join(CONFIG)).ok();
        let Some(config) = config.and_then(|text| text.parse::<DocumentMut>().ok()) else {
            return Ok(stamps);
        };
        let Some(agents) = config.get("agents").and_then(Item::as_table_like) else {
            return Ok(stamps);
        };
        let resolve = |text: &str| root.join(text.replace("{root}", &root.to_string_lossy()));
        match config.get("watch") {
            None => stamps.add_tree(root, is_source)?,
            paths => {
                strings(paths).try_for_each(|path| stamps.add_tree(&resolve(path), |_, _| true))?;
            }
        }
        for (_, agent) in agents.iter() {
            if let Some(files) = agent.get("files").and_then(Item::as_str) {
                stamps.add_tree(&resolve(files), |_, _| true)?;
            }
            for word in strings(agent.get("command")).chain(strings(agent.get("state"))) {
                let path = resolve(word.split_once('=').map_or(word, |(_, value)| value));
                if !has_extension(&path, OUTPUTS) {
                    stamps.add_file(&path);
                }
            }
        }
        Ok(stamps)
    }

    /// A file that was edited, added or removed between these and the `newer` ones.
    pub(super) fn first_change<'a>(&'a self, newer: &'a Self) -> Option<&'a Path> {
        let paths = self.files.keys().chain(newer.files.keys());
        paths.map(PathBuf::as_path).find(|path| self.files.get(*path) != newer.files.get(*path))
    }

    pub(super) fn is_program(&self, path: &Path) -> bool {
        path == self.program
    }

    pub(super) fn count(&self) -> usize {
        self.files.len()
    }

    fn add_file(&mut self, path: &Path) {
        if let Some(file) = path.metadata().ok().filter(Metadata::is_file) {
            self.files
                .insert(path.into(), (file.ino(), file.len(), file.mtime(), file.mtime_nsec()));
        }
    }

    /// Adds the file at `top`, or those under it that are `wanted`.
    fn add_tree(&mut self, top: &Path, wanted: fn(&Path, u32) -> bool) -> Result<(), Error> {
        self.add_file(top);
        let mut folders = vec![top.to_owned()];
        while let Some(folder) = folders.pop() {
            for entry in folder.read_dir().into_iter().flatten().flatten() {
                let (name, Ok(metadata)) = (entry.file_name(), entry.metadata()) else { continue };
                self.entries_seen += 1;
                if !metadata.is_dir() && wanted(&entry.path(), metadata.mode()) {
                    self.add_file(&entry.path());
                } else if metadata.is_dir() && !is_hidden(&name) && !is_among(&name, NOT_THE_USERS)
                {
                    folders.push(entry.path());
                }
            }
            if self.entries_seen > MOST_ENTRIES {
                let why =
                    format!("{} has over {MOST_ENTRIES} files to check for edits", top.display());
                return Err(Error::new(Code::ReloadFailed, why).help(format!(
                    r#"name the agent's own at the top of {CONFIG}: watch = ["src"]"#
                )));
            }
        }
        Ok(())
    }
}

fn is_source(path: &Path, mode: u32) -> bool {
    let is_script = path.extension().is_none() && mode & 0o100 != 0;
    // Editors keep their locks and backups under hidden names.
    let name = path.file_name().unwrap_or_default();
    name == ".env" || (!is_hidden(name) && (is_script || has_extension(path, SOURCES)))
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
