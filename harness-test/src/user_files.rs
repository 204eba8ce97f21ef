//! Reads the files that users write, however their editors saved them.

use std::io::Read;
use std::path::Path;

use crate::error::Error;

/// The largest file of a user's that is read.
const LARGEST_FILE: u64 = 32 << 20;

fn cannot_read(path: &Path, why: impl std::fmt::Display) -> Error {
    Error::invalid(format!("cannot read {}: {why}", path.display()))
}

/// A user's file.
pub(crate) fn read_bytes(path: &Path) -> Result<Vec<u8>, Error> {
    let mut bytes = Vec::new();
    (std::fs::File::open(path)
        .and_then(|file| file.take(LARGEST_FILE + 1).read_to_end(&mut bytes)))
    .map_err(|error| cannot_read(path, error))?;
    if bytes.len() as u64 > LARGEST_FILE {
        return Err(cannot_read(path, "it is over the limit of 32 MB"));
    }
    Ok(bytes)
}

/// A user's text file, the same whether or not it was saved with a BOM or CRLF.
pub(crate) fn read_text(path: &Path) -> Result<String, Error> {
    // UTF-16 without a BOM is valid UTF-8, but for its NULs.
    let text = String::from_utf8(read_bytes(path)?).ok().filter(|text| !text.contains('\0'));
    let text = text.ok_or_else(|| {
        cannot_read(path, "it is not UTF-8 text").help("save it with the encoding UTF-8")
    })?;
    Ok(text.trim_start_matches('\u{feff}').replace("\r\n", "\n").replace('\r', "\n"))
}

/// [`read_text`], for a file that we go looking for. To open a pipe would be to wait for its writer.
pub(crate) fn read_regular_text(path: &Path) -> Result<String, Error> {
    if path.metadata().is_ok_and(|found| !found.is_file() && !found.is_dir()) {
        return Err(cannot_read(path, "it is a pipe or a device, and no regular file"));
    }
    read_text(path)
}

/// The help for a text that fails to parse, if it has curly quotes.
pub(crate) fn curly_quotes_in(text: &str) -> Option<&'static str> {
    let help = "it has curly quotes, as a word processor makes them: use straight ones";
    text.contains(['“', '”', '„', '‘', '’']).then_some(help)
}
