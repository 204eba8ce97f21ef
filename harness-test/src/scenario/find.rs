//! Finds scenario files, and names each as a test.

use std::io;
use std::path::{Path, PathBuf};

const EXTENSION: &str = "scenario";

/// The scenario at `path`, or all under it, in order.
pub(crate) fn scenarios_at(path: &Path) -> io::Result<Vec<PathBuf>> {
    if !std::fs::metadata(path)?.is_dir() {
        return Ok(vec![path.to_owned()]);
    }
    let (mut found, mut folders) = (Vec::new(), vec![path.to_owned()]);
    while let Some(folder) = folders.pop() {
        for entry in std::fs::read_dir(folder)? {
            let entry = entry?;
            let path = entry.path();
            // Editors keep their locks and backups under names that start with a dot.
            if entry.file_name().as_encoded_bytes().starts_with(b".") {
                continue;
            }
            if entry.file_type()?.is_dir() {
                folders.push(path);
            } else if path.extension().is_some_and(|extension| extension == EXTENSION) {
                found.push(path);
            }
        }
    }
    found.sort();
    Ok(found)
}

/// `billing::rejected-void` for `billing/rejected-void.scenario` under `folder`.
pub(crate) fn test_name(path: &Path, folder: &Path) -> String {
    let path = path.trim_prefix(folder).with_extension("");
    let parts = path.iter().map(|part| part.to_string_lossy()).filter(|part| part != "/");
    parts.collect::<Vec<_>>().join("::")
}

/// The file that a test's name stands for, so that running one test lists no folder.
pub(crate) fn path_of(name: &str, folder: &Path) -> Option<PathBuf> {
    Some(folder.join(format!("{}.{EXTENSION}", name.replace("::", "/"))))
        .filter(|path| path.is_file())
}
