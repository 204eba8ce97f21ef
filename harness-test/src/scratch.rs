//! Temporary folders that are removed even if whoever made them is killed.

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Once;

use tempfile::TempDir;

/// A scratch folder's name is this, and so many random characters.
pub(crate) const PREFIX: &str = "harness-";
pub(crate) const RANDOM: usize = 6;

/// A file in each, which is locked for as long as its maker lives.
const OWNER: &str = "harness-test.lock";

/// A folder that holds an app's working folder and its `HOME`. Dropping it removes it.
pub(crate) struct Scratch {
    folder: TempDir,
    _owner: File,
}

impl Scratch {
    pub(crate) fn new() -> io::Result<Self> {
        let make = || {
            // The app sees its folder with links resolved, and that is the path to mask.
            let temporary = std::env::temp_dir().canonicalize()?;
            // `{dir}` is put into text and into JSON alike.
            let needs_escape = |c: char| c == '"' || (c == '\\' && cfg!(unix)) || c.is_control();
            if temporary.to_str().is_none_or(|path| path.contains(needs_escape)) {
                let why = "its path has a double quote, a backslash or a byte that is no text";
                return Err(io::Error::other(why));
            }
            static SWEPT: Once = Once::new();
            SWEPT.call_once(|| remove_abandoned(&temporary));
            let mut builder = tempfile::Builder::new();
            let folder = builder.prefix(PREFIX).rand_bytes(RANDOM).tempdir_in(temporary)?;
            // It gets its name once it is locked, or another process could take it for abandoned.
            let draft = folder.path().join("new.lock");
            let owner = File::create(&draft)?;
            owner.lock()?;
            std::fs::rename(draft, folder.path().join(OWNER))?;
            std::fs::create_dir(dir_in(folder.path()))?;
            std::fs::create_dir(home_in(folder.path()))?;
            Ok(Self { folder, _owner: owner })
        };
        make().map_err(blame_tmpdir)
    }

    pub(crate) fn path(&self) -> &Path {
        self.folder.path()
    }
}

pub(crate) fn dir_in(scratch: &Path) -> PathBuf {
    scratch.join("dir")
}

pub(crate) fn home_in(scratch: &Path) -> PathBuf {
    scratch.join("home")
}

/// For a failure to make a temporary file or folder.
pub(crate) fn blame_tmpdir(error: io::Error) -> io::Error {
    io::Error::other(format!("TMPDIR, {}, cannot be used: {error}", std::env::temp_dir().display()))
}

fn remove_abandoned(temporary: &Path) {
    for entry in temporary.read_dir().into_iter().flatten().flatten() {
        let is_ours = entry.file_name().as_encoded_bytes().starts_with(PREFIX.as_bytes());
        let owner = entry.path().join(OWNER);
        if is_ours && owner.is_file() && File::open(owner).is_ok_and(|it| it.try_lock().is_ok()) {
            // Another process may be doing the same.
            std::fs::remove_dir_all(entry.path()).ok();
        }
    }
}
