//! A ready state read: the files in a folder.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use serde_json::{Map, Value};

use crate::base::text::sha256;

/// Text past this size is shown by its hash, as other content is.
const LARGEST_TEXT: u64 = 1 << 20;

/// A [state read](crate::App::state) for an agent whose effects are files.
///
/// A folder is an object, and a text file is a string, so `/src/main.rs` is both the file's path
/// and its pointer. Other files show as their size and hash. `.git` is left out.
pub fn files_in(dir: impl Into<PathBuf>) -> impl Fn() -> io::Result<Value> + Send + Sync + 'static {
    let dir = dir.into();
    move || folder(&dir)
}

fn folder(dir: &Path) -> io::Result<Value> {
    let mut entries = Map::new();
    for entry in fs::read_dir(dir)? {
        let entry = entry?;
        let name = entry.file_name().to_string_lossy().into_owned();
        if name == ".git" {
            continue;
        }
        match content(&entry) {
            Ok(content) => drop(entries.insert(name, content)),
            // The app removed it while we were reading, as it does a temporary file.
            Err(error) if error.kind() == io::ErrorKind::NotFound => {}
            Err(error) => return Err(io::Error::new(error.kind(), format!("{name}: {error}"))),
        }
    }
    Ok(entries.into())
}

fn content(entry: &fs::DirEntry) -> io::Result<Value> {
    let (path, kind) = (entry.path(), entry.file_type()?);
    if kind.is_dir() {
        return folder(&path);
    }
    if kind.is_symlink() {
        return Ok(format!("[link to {}]", fs::read_link(path)?.display()).into());
    }
    if !kind.is_file() {
        // To open a pipe would be to wait for its writer.
        return Ok("[special file]".into());
    }
    let bytes = fs::read(path)?;
    Ok(match std::str::from_utf8(&bytes) {
        Ok(text) if text.len() as u64 <= LARGEST_TEXT && !text.contains('\0') => text.into(),
        _ => format!("[{} bytes, sha256 {}]", bytes.len(), &sha256(&bytes)[..16]).into(),
    })
}
