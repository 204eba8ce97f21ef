//! The file system, with errors that name the file.

use std::fmt::Display;
use std::fs::Permissions;
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use harness_test::Error;

/// For `map_err`: "cannot write a.txt: no space left on device".
pub(crate) fn cannot<E: Display>(verb: &str, path: &Path) -> impl FnOnce(E) -> Error + use<E> {
    let what = format!("cannot {verb} {}", path.display());
    move |error| Error::invalid(format!("{what}: {error}"))
}

pub(crate) fn working_folder() -> Result<PathBuf, Error> {
    std::env::current_dir().map_err(cannot("find", "the working folder".as_ref()))
}

/// Found once, since a program whose file has been replaced cannot find itself.
pub(crate) fn this_program() -> io::Result<&'static Path> {
    static FOUND: LazyLock<Option<PathBuf>> = LazyLock::new(|| std::env::current_exe().ok());
    FOUND.as_deref().ok_or_else(|| io::Error::other("this program cannot find its own file"))
}

/// Writes a file whole or not at all, and makes its folder if need be.
pub(crate) fn replace(path: &Path, content: impl AsRef<[u8]>) -> Result<(), Error> {
    let write = || {
        // A link stays a link, and a file keeps its mode.
        let path = path.canonicalize().unwrap_or(path.to_owned());
        let folder = path.parent().unwrap_or(&path);
        std::fs::create_dir_all(folder)?;
        let mode = path.metadata().map_or(Permissions::from_mode(0o666), |old| old.permissions());
        let mut file = tempfile::Builder::new().permissions(mode).tempfile_in(folder)?;
        file.write_all(content.as_ref())?;
        file.persist(&path).map(drop).map_err(io::Error::from)
    };
    write().map_err(cannot("write", path))
}

/// Refuses if a file is at any of the `paths`.
pub(crate) fn keep_existing<P: AsRef<Path>>(
    paths: impl IntoIterator<Item = P>,
) -> Result<(), Error> {
    match paths.into_iter().find(|path| path.as_ref().symlink_metadata().is_ok()) {
        Some(path) => Err(Error::invalid(format!("{} exists already", shown(path.as_ref())))
            .help("choose another name, or pass `--force` to overwrite it")),
        None => Ok(()),
    }
}

/// A path as the user would type it here.
pub(crate) fn shown(path: &Path) -> String {
    path.trim_prefix(working_folder().unwrap_or_default()).display().to_string()
}

pub(crate) fn read(path: &Path) -> Result<String, Error> {
    std::fs::read_to_string(path).map_err(cannot("read", path))
}
