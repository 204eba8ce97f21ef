//! The file system, with errors that name the file.

use std::fmt::Display;
use std::path::{Path, PathBuf};

use harness_test::Error;

/// For `map_err`: "cannot write a.txt: no space left on device".
pub(crate) fn cannot<E: Display>(verb: &str, path: &Path) -> impl FnOnce(E) -> Error + use<E> {
    let what = format!("cannot {verb} {}", path.display());
    move |error| Error::invalid(format!("{what}: {error}"))
}

pub(crate) fn working_folder() -> Result<PathBuf, Error> {
    std::env::current_dir().map_err(cannot("find", "the working folder".as_ref()))
}
