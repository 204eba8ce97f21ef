//! Where traces are kept, and for how long.

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Once;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, UNIX_EPOCH};

use super::format::{TraceKind, files_beside};
use super::write::{TraceWriter, draft_in};
use crate::digest::sha256;

const DEFAULT: &str = ".harness";
const EXTENSION: &str = "ndjson";

/// How many of each kind but journals are kept, not counting those of the last day.
const TRACES_KEPT: usize = 500;

const DAY: Duration = Duration::from_hours(24);

/// A project's `HARNESS_DIR`.
#[derive(Clone, Debug)]
pub struct Store {
    dir: PathBuf,
}

impl Store {
    /// `HARNESS_DIR`, or else `.harness` in `root`. Nothing is made yet.
    pub fn of(root: &Path) -> Self {
        let chosen = std::env::var_os("HARNESS_DIR").filter(|dir| !dir.is_empty());
        Self::at(chosen.and_then(|dir| std::path::absolute(dir).ok()).unwrap_or(root.join(DEFAULT)))
    }

    /// The store in `dir`.
    pub fn at(dir: PathBuf) -> Self {
        Self { dir }
    }

    /// Its folder, which may not exist.
    pub fn dir(&self) -> &Path {
        &self.dir
    }

    /// Makes its folder. It hides itself from git, unless it may hold files of the user's.
    pub fn create(&self) -> io::Result<&Path> {
        std::fs::create_dir_all(&self.dir)?;
        let ignore = self.dir.join(".gitignore");
        if !ignore.exists()
            && (self.dir.ends_with(DEFAULT) || self.dir.read_dir()?.next().is_none())
        {
            std::fs::write(ignore, "*\n")?;
        }
        Ok(&self.dir)
    }

    /// Starts the journal of a generation, which must have none.
    pub fn start_journal(&self, generation: u64) -> io::Result<TraceWriter> {
        self.create_folder(TraceKind::Journal)?;
        let path = self.journal(generation);
        let file = File::options().read(true).append(true).create_new(true).open(&path)?;
        TraceWriter::start(file, path, TraceKind::Journal, &format!("generation {generation}"))
    }

    /// Puts a whole trace in the place of the last of its kind and name, unless it is of a live run.
    /// Returns its path.
    pub(super) fn replace(
        &self,
        of: TraceKind,
        name: &str,
        write: impl FnOnce(&TraceWriter) -> io::Result<()>,
    ) -> io::Result<PathBuf> {
        static PRUNED: Once = Once::new();
        PRUNED.call_once(|| self.prune_traces());
        let folder = self.create_folder(of)?;
        let mut stem = file_name(name);
        if of == TraceKind::Live {
            // Each is a sample, which the next adds to.
            static SAMPLES: AtomicUsize = AtomicUsize::new(1);
            let (now, sample) =
                (UNIX_EPOCH.elapsed().unwrap_or_default(), SAMPLES.fetch_add(1, Relaxed));
            stem = format!("{stem}.{}-{}-{sample}", now.as_secs(), std::process::id());
        }
        let path = folder.join(format!("{stem}.{EXTENSION}"));
        remove(&path);
        // Two runs of one test may fail at once, and must not write into each other's lines.
        let (file, draft) = draft_in(&folder)?.into_parts();
        write(&TraceWriter::start(file, path.clone(), of, name)?)?;
        draft.persist(&path)?;
        Ok(path)
    }

    fn prune_traces(&self) {
        let is_old = |path: &PathBuf| {
            let age = path.metadata().and_then(|file| file.modified()).map(|at| at.elapsed());
            matches!(age, Ok(Ok(age)) if age > DAY)
        };
        for of in [TraceKind::Scenario, TraceKind::Test, TraceKind::Audit, TraceKind::Live] {
            let surplus = self.traces(&[of]).into_iter().rev().skip(TRACES_KEPT);
            surplus.filter(is_old).for_each(|path| remove(&path));
        }
    }

    /// Where a generation's journal is, or would be.
    pub fn journal(&self, generation: u64) -> PathBuf {
        self.folder(TraceKind::Journal).join(format!("{generation}.{EXTENSION}"))
    }

    /// The generations that have a journal, oldest first.
    pub fn generations(&self) -> Vec<u64> {
        let number = |path: PathBuf| path.file_stem()?.to_str()?.parse().ok();
        let mut all: Vec<_> =
            self.traces(&[TraceKind::Journal]).into_iter().filter_map(number).collect();
        all.sort_unstable();
        all
    }

    /// Removes a generation's journal and its files.
    pub fn remove_journal(&self, generation: u64) {
        remove(&self.journal(generation));
    }

    /// The traces of these kinds, oldest first.
    pub fn traces(&self, kinds: &[TraceKind]) -> Vec<PathBuf> {
        let entries = kinds.iter().flat_map(|&of| self.folder(of).read_dir()).flatten().flatten();
        let mut found: Vec<_> = entries
            .filter(|entry| entry.path().extension().is_some_and(|found| found == EXTENSION))
            .filter_map(|entry| Some((entry.metadata().ok()?.modified().ok()?, entry.path())))
            .collect();
        found.sort();
        found.into_iter().map(|(_, path)| path).collect()
    }

    fn create_folder(&self, of: TraceKind) -> io::Result<PathBuf> {
        self.create()?;
        std::fs::create_dir_all(self.folder(of)).map(|()| self.folder(of))
    }

    fn folder(&self, of: TraceKind) -> PathBuf {
        self.dir.join("traces").join(match of {
            TraceKind::Journal => "journals",
            TraceKind::Scenario => "scenarios",
            TraceKind::Test => "tests",
            TraceKind::Audit => "audits",
            TraceKind::Live => "live",
        })
    }
}

/// A test's name as one file's, which needs no quotes in a shell. No two tests get the same.
fn file_name(name: &str) -> String {
    const LONGEST: usize = 120;
    let is_plain = |c: char| c.is_ascii_alphanumeric() || c == '-' || c == '_';
    let dotted = name.replace("::", ".");
    if name.len() <= LONGEST && name.split("::").all(|part| part.chars().all(is_plain)) {
        return dotted;
    }
    let plain: String = dotted.chars().filter(|&c| is_plain(c) || c == '.').take(LONGEST).collect();
    format!("{plain}+{}", &sha256(name.as_bytes())[..8])
}

/// Removes a trace and its files, unless another process just has.
fn remove(path: &Path) {
    std::fs::remove_file(path).ok();
    std::fs::remove_dir_all(files_beside(path)).ok();
}
