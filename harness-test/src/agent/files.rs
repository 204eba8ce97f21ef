//! A ready state read: the files in a folder.

use std::fs;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use serde_json::{Map, Value};

use crate::base::text::digest;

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
    let (mut file, mut bytes) = (fs::File::open(path)?, Vec::new());
    let mut next_part = |bytes: &mut Vec<u8>| {
        bytes.clear();
        (&mut file).take(LARGEST_TEXT + 1).read_to_end(bytes)
    };
    next_part(&mut bytes)?;
    if let Ok(text) = str::from_utf8(&bytes)
        && text.len() as u64 <= LARGEST_TEXT
        && !text.contains('\0')
    {
        return Ok(text.into());
    }
    let (mut hash, mut size) = (hmac_sha256::Hash::new(), 0);
    while !bytes.is_empty() {
        hash.update(&bytes);
        size += bytes.len();
        next_part(&mut bytes)?;
    }
    Ok(digest(size, &hash.finalize()).into())
}
