//! A ready state read: the files in a folder.

use std::fs;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use serde_json::{Map, Value, json};

use crate::digest::digest;

/// Text past this size is shown by its hash, as other content is.
const LARGEST_TEXT: u64 = 1 << 20;

/// A [state read](crate::App::state) for an agent whose effects are files.
///
/// A folder is an object, and a text file is a string, so `/src/main.rs` is both the file's path
/// and its pointer. Other files show as their size and hash. Of `.git` it shows the branch that
/// is checked out, and each ref with the messages of its log.
pub fn files_in(dir: impl Into<PathBuf>) -> impl Fn() -> io::Result<Value> + Send + Sync + 'static {
    let dir = dir.into();
    move || folder(&dir)
}

fn folder(dir: &Path) -> io::Result<Value> {
    let mut entries = Map::new();
    for entry in fs::read_dir(dir)? {
        let entry = entry?;
        let name = entry.file_name().to_string_lossy().into_owned();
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
    if entry.file_name() == ".git" {
        return Ok(repository(&path));
    }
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

/// What commits, resets and branches change, without the hashes and times that no two runs share.
fn repository(git: &Path) -> Value {
    let read = |file: &str| fs::read_to_string(git.join(file)).unwrap_or_default();
    let packed = read("packed-refs");
    let packed = packed.lines().filter_map(|line| Some(line.split_once(" refs/")?.1.to_owned()));
    let mut names: Vec<_> = packed.collect();
    add_paths(&folder(&git.join("refs")).unwrap_or_default(), "", &mut names);
    let with_log = |name: String| {
        let log = read(&format!("logs/refs/{name}"));
        let messages = log.lines().filter_map(|line| Some(line.split_once('\t')?.1));
        (name, Value::from_iter(messages))
    };
    let refs: Value = names.into_iter().map(with_log).collect();
    json!({ "HEAD": read("HEAD").trim().strip_prefix("ref: refs/"), "refs": refs })
}

fn add_paths(folder: &Value, prefix: &str, paths: &mut Vec<String>) {
    for (name, entry) in folder.as_object().into_iter().flatten() {
        match entry {
            Value::Object(_) => add_paths(entry, &format!("{prefix}{name}/"), paths),
            _ => paths.push(format!("{prefix}{name}")),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_repository_shows_its_refs_and_their_logs() {
        let dir = tempfile::tempdir().unwrap();
        for (path, text) in [
            ("HEAD", "ref: refs/heads/fix/vat\n"),
            ("packed-refs", "# pack-refs with: peeled\n4b82 refs/tags/v1\n^9c01\n"),
            ("refs/heads/fix/vat", "9c01\n"),
            ("logs/refs/heads/fix/vat", "0000 9c01 A <a@b> 1767225600 +0000\tcommit: Mend it\n"),
            ("objects/9c/01", "x"),
        ] {
            let path = dir.path().join(".git").join(path);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, text).unwrap();
        }
        let refs = json!({ "heads/fix/vat": ["commit: Mend it"], "tags/v1": [] });
        let expected = json!({ ".git": { "HEAD": "heads/fix/vat", "refs": refs } });
        assert_eq!(files_in(dir.path())().unwrap(), expected);
    }
}
