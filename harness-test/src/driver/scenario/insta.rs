//! Snapshot files as [insta](https://insta.rs) keeps them, so that `cargo insta` can review ours.
//!
//! insta's macros would name this crate as each snapshot's source, and the function behind them is
//! no public API. Its files and its documented variables are, so those are what we follow.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::Path;

use mock::messages::Diagnostic;
use serde_json::Value;

use crate::user_files::read_regular_text;

/// What `INSTA_UPDATE` says to do with a snapshot that is new or has changed.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Update {
    /// Leave the files alone.
    No,
    /// Write it beside the stored one, for review.
    Pending,
    /// Accept a new one, and leave a changed one for review.
    Unseen,
    /// Accept it.
    Always,
}

impl Update {
    pub(crate) fn from_environment() -> Result<Self, Diagnostic> {
        let is_ci = match std::env::var("CI").as_deref() {
            Ok(value) => !matches!(value, "" | "0" | "false"),
            Err(_) => std::env::var_os("TF_BUILD").is_some(),
        };
        Ok(match &*std::env::var("INSTA_UPDATE").unwrap_or_default() {
            "" | "auto" if is_ci => Self::No,
            "" | "auto" | "new" => Self::Pending,
            "no" => Self::No,
            "unseen" => Self::Unseen,
            "always" | "1" | "force" => Self::Always,
            other => {
                return Err(Diagnostic::new(format!("INSTA_UPDATE cannot be `{other}`"))
                    .help("set it to `always`, `new`, `unseen`, `no` or `auto`"));
            }
        })
    }
}

/// The snapshot of the scenario at `scenario`, in the project at `root`.
pub(super) struct SnapshotFile<'a> {
    pub(super) scenario: &'a Path,
    pub(super) root: &'a Path,
}

impl SnapshotFile<'_> {
    /// Its text, without its header.
    pub(super) fn stored(&self) -> Option<String> {
        let file = read_regular_text(&self.scenario.with_extension("snap")).ok()?;
        Some(file.split_once("\n---\n")?.1.trim().to_owned())
    }

    pub(super) fn accept(&self, text: &str) -> io::Result<()> {
        self.write("snap", text)
    }

    /// Brings the files up to date with `text`, and returns whether the test passes.
    pub(super) fn settle(
        &self,
        stored: Option<&str>,
        text: &str,
        update: Update,
    ) -> io::Result<bool> {
        // This is how `cargo insta test --unreferenced` knows which snapshots are in use.
        if let Some(list) =
            std::env::var_os("INSTA_SNAPSHOT_REFERENCES_FILE").filter(|it| !it.is_empty())
        {
            let line = format!("{}\n", self.scenario.with_extension("snap").display());
            File::options().append(true).create(true).open(list)?.write_all(line.as_bytes())?;
        }
        match (stored, update) {
            (Some(stored), _) if stored == text => {}
            (_, Update::Always) | (None, Update::Unseen) => self.accept(text)?,
            _ => {
                if update != Update::No {
                    self.write("snap.new", text)?;
                }
                // `cargo insta test` sets this, and judges by the pending files instead.
                return Ok(std::env::var_os("INSTA_FORCE_PASS").is_some_and(|it| it == "1"));
            }
        }
        // There is seldom one to remove.
        fs::remove_file(self.scenario.with_extension("snap.new")).ok();
        Ok(true)
    }

    fn write(&self, extension: &str, text: &str) -> io::Result<()> {
        let source = self.scenario.trim_prefix(self.root).to_string_lossy();
        let is_plain = source.chars().all(|c| c.is_ascii_alphanumeric() || "-_./".contains(c));
        let source = if is_plain { source.into() } else { Value::from(source).to_string() };
        let path = self.scenario.with_extension(extension);
        // A pipe of that name would be written to, and not replaced.
        if path.metadata().is_ok_and(|found| !found.is_file()) {
            return Err(io::Error::other("it is no regular file"));
        }
        fs::write(path, format!("---\nsource: {source}\n---\n{text}\n"))
    }
}
