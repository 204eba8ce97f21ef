//! Finds scenario files, and names each as a test.

use std::collections::{BTreeSet, HashSet};
use std::io;
use std::path::{Path, PathBuf};

use mock::messages::{Diagnostic, nearest};

use super::read::reads_like_a_scenario;
use crate::user_files::read_regular_text;

const EXTENSION: &str = "scenario";

/// The scenario at `path`, or all under it, in order. Those that are misnamed are among them.
pub(crate) fn scenarios_at(path: &Path) -> io::Result<Vec<PathBuf>> {
    if !std::fs::metadata(path)?.is_dir() {
        return Ok(vec![path.to_owned()]);
    }
    let (mut found, mut folders) = (Vec::new(), vec![path.to_owned()]);
    let (mut links, mut seen) = (BTreeSet::new(), HashSet::new());
    // Links go last and in order, so that a folder with two paths always gets the same one.
    while let Some(folder) = folders.pop().or_else(|| links.pop_first()) {
        // A link may lead back to a folder above it.
        if !seen.insert(folder.canonicalize()?) {
            continue;
        }
        for entry in std::fs::read_dir(folder)? {
            let entry = entry?;
            let path = entry.path();
            // Editors keep their locks and backups under names that start with a dot.
            if entry.file_name().as_encoded_bytes().starts_with(b".") {
                continue;
            }
            if entry.file_type()?.is_dir() {
                folders.push(path);
            } else if entry.file_type()?.is_symlink() && path.is_dir() {
                links.insert(path);
            } else if has_extension(&path) || intended_name(&path).is_some() {
                found.push(path);
            }
        }
    }
    found.sort();
    Ok(found)
}

fn has_extension(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case(EXTENSION))
}

/// The name that a file such as `a.scenario.txt` or `a.scenarios` was likely meant to have. A backup
/// of a scenario that is there has none, and nor has a file to include.
fn intended_name(path: &Path) -> Option<PathBuf> {
    let name = path.file_name()?.to_str().filter(|name| !name.ends_with(".inc"))?;
    let parts: Vec<_> = name.split('.').collect();
    let at = (1..parts.len()).find(|&at| nearest(parts[at], [EXTENSION]).is_some())?;
    let intended = path.with_file_name(format!("{}.{EXTENSION}", parts[..at].join(".")));
    let is_missed = !has_extension(path) && !intended.exists();
    (is_missed && reads_like_a_scenario(&read_regular_text(path).ok()?)).then_some(intended)
}

/// Refuses a scenario that is misnamed, which would otherwise be passed over in silence.
pub(crate) fn check_name(path: &Path, root: &Path) -> Result<(), Diagnostic> {
    let Some(intended) = intended_name(path) else { return Ok(()) };
    let [found, intended] = [path, &intended].map(|path| path.trim_prefix(root).display());
    Err(Diagnostic::new(format!(
        "{found} was not run, since its name does not end in .{EXTENSION}"
    ))
    .help(format!("rename it to {intended}; if it is no test, move it or end its name in .inc")))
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
