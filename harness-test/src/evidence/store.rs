//! Where traces are kept, and for how long.

use std::io;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use super::format::{Origin, files_beside};
use super::read::StoredTrace;
use super::write::TraceWriter;

const EXTENSION: &str = "ndjson";

/// How many journals are kept, not counting older ones whose work was never promoted.
const JOURNALS_KEPT: usize = 50;

/// How many are kept at the very most.
const MOST_JOURNALS: usize = 200;

/// A project's `HARNESS_DIR`.
#[derive(Clone, Debug)]
pub struct Store {
    dir: PathBuf,
}

impl Store {
    /// `HARNESS_DIR`, or else `.harness` in `root`. Nothing is made yet.
    pub fn of(root: &Path) -> Self {
        let chosen = std::env::var_os("HARNESS_DIR").filter(|dir| !dir.is_empty());
        Self::at(
            chosen.and_then(|dir| std::path::absolute(dir).ok()).unwrap_or(root.join(".harness")),
        )
    }

    /// The store in `dir`.
    pub fn at(dir: PathBuf) -> Self {
        Self { dir }
    }

    /// Its folder, which may not exist.
    pub fn dir(&self) -> &Path {
        &self.dir
    }

    /// Makes its folder. One that holds nothing else hides itself from git.
    pub fn create(&self) -> io::Result<&Path> {
        std::fs::create_dir_all(&self.dir)?;
        if self.dir.read_dir()?.next().is_none() {
            std::fs::write(self.dir.join(".gitignore"), "*\n")?;
        }
        Ok(&self.dir)
    }

    /// Starts the journal of a generation, which must have none.
    pub fn start_journal(&self, generation: u64) -> io::Result<TraceWriter> {
        self.create()?;
        std::fs::create_dir_all(self.folder(Origin::Journal))?;
        let name = format!("generation {generation}");
        TraceWriter::create(self.journal(generation), Origin::Journal, &name, SystemTime::now())
    }

    /// Where a generation's journal is, or would be.
    pub fn journal(&self, generation: u64) -> PathBuf {
        self.folder(Origin::Journal).join(format!("{generation}.{EXTENSION}"))
    }

    /// The generations that have a journal, oldest first.
    pub fn generations(&self) -> Vec<u64> {
        let number = |path: PathBuf| path.file_stem()?.to_str()?.parse().ok();
        let mut all: Vec<_> = self.traces(Origin::Journal).into_iter().filter_map(number).collect();
        all.sort_unstable();
        all
    }

    /// Removes old journals. Returns a warning for each that held work which was never promoted,
    /// which the caller must show.
    #[must_use]
    pub fn prune_journals(&self) -> Vec<String> {
        let mut warnings = Vec::new();
        for (age, generation) in
            self.generations().into_iter().rev().enumerate().skip(JOURNALS_KEPT)
        {
            let path = self.journal(generation);
            if StoredTrace::read(&path).is_ok_and(|journal| journal.has_unpromoted_work()) {
                if age < MOST_JOURNALS {
                    continue;
                }
                warnings.push(format!(
                    "removed the journal of generation {generation}, which was never promoted: \
                     only the last {MOST_JOURNALS} are kept"
                ));
            }
            remove(&path);
        }
        warnings
    }

    /// The traces of one kind, oldest first.
    pub fn traces(&self, of: Origin) -> Vec<PathBuf> {
        let entries = self.folder(of).read_dir().into_iter().flatten().flatten();
        let mut found: Vec<_> = entries
            .filter(|entry| entry.path().extension().is_some_and(|found| found == EXTENSION))
            .filter_map(|entry| Some((entry.metadata().ok()?.modified().ok()?, entry.path())))
            .collect();
        found.sort();
        found.into_iter().map(|(_, path)| path).collect()
    }

    fn folder(&self, of: Origin) -> PathBuf {
        self.dir.join("traces").join(match of {
            Origin::Journal => "journals",
            Origin::Scenario => "scenarios",
            Origin::Test => "tests",
            Origin::Audit => "audits",
            Origin::Live => "live",
        })
    }
}

/// Removes a trace and its files, unless another process just has.
fn remove(path: &Path) {
    std::fs::remove_file(path).ok();
    std::fs::remove_dir_all(files_beside(path)).ok();
}
