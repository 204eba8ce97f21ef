//! The variables in a project's `.env` files, which its app may load for itself.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use crate::user_files::read_bytes;

/// What loaders read by default. In the project's own folder, any name like these counts.
const USUAL: [&str; 2] = [".env", ".env.local"];

/// Those of the files in `root`, in the folders above it and in those directly under it, and the
/// same for the folder of each of the `programs`.
pub(super) fn variables(root: &Path, programs: &[PathBuf]) -> Vec<(String, String)> {
    let entries: Vec<_> = root.read_dir().into_iter().flatten().flatten().collect();
    let (named, others): (Vec<_>, Vec<_>) =
        entries.iter().map(|entry| entry.path()).partition(|path| is_dotenv(path));
    let above = programs.iter().map(PathBuf::as_path).chain([root]).flat_map(Path::ancestors);
    let folders = above.chain(others.iter().map(PathBuf::as_path));
    let usual = folders.flat_map(|folder| USUAL.map(|name| folder.join(name)));
    let files: BTreeSet<_> = usual.chain(named).filter(|path| path.is_file()).collect();
    files
        .iter()
        .flat_map(|file| read_bytes(file))
        .flat_map(|bytes| parse(&decode(&bytes)))
        .collect()
}

fn is_dotenv(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let is_for_show = ["example", "sample", "template"].iter().any(|word| name.contains(word));
    (name.starts_with(".env") || name.ends_with(".env")) && !is_for_show
}

/// A file in any encoding. Names and keys are ASCII, which UTF-16 only pads with NULs.
fn decode(bytes: &[u8]) -> String {
    let text = String::from_utf8_lossy(bytes).replace('\0', "");
    text.trim_start_matches(['\u{feff}', '\u{fffd}']).replace("\r\n", "\n").replace('\r', "\n")
}

/// Loaders differ on what they accept, so this takes each line that any might, once for each value
/// that one might read. No library does that.
fn parse(text: &str) -> Vec<(String, String)> {
    let mut variables = Vec::new();
    for start in [0].into_iter().chain(text.match_indices('\n').map(|(at, _)| at + 1)) {
        let rest = &text[start..];
        let line = rest.lines().next().unwrap_or_default();
        let Some((left, _)) = line.split_once(['=', ':']) else { continue };
        let words: Vec<_> = left.split_whitespace().collect();
        let (["export", name] | [name]) = words[..] else { continue };
        let name = name.trim_matches('\'');
        if !name.is_empty() && name.chars().all(|c| c.is_alphanumeric() || "_.-".contains(c)) {
            let values = readings(&rest[left.len() + 1..]);
            variables.extend(values.into_iter().map(|value| (name.to_owned(), value)));
        }
    }
    variables
}

/// The values that Node, python-dotenv and dotenvy would read from the start of `text`.
fn readings(text: &str) -> BTreeSet<String> {
    let line = text.lines().next().unwrap_or_default();
    let uncommented = line.split(" #").flat_map(|it| it.split("\t#")).next().unwrap_or(line).trim();
    let Some(quote) = uncommented.chars().next().filter(|c| "\"'`".contains(*c)) else {
        // For Node, a comment needs no space before it.
        let before_hash = uncommented.split('#').next().unwrap_or_default();
        return [uncommented, before_hash].map(str::to_owned).into();
    };
    let quoted = &text.trim_start()[1..];
    // Node ends at the next quote, on whichever line, and knows one escape.
    let to_next = quoted.split_once(quote).map_or(&uncommented[1..], |(value, _)| value);
    let to_last = uncommented[1..].strip_suffix(quote).unwrap_or(to_next);
    let plain = [to_next.to_owned(), to_next.replace("\\n", "\n"), to_last.to_owned()];
    plain.into_iter().chain(unescaped(quoted, quote)).collect()
}

/// The text up to the closing `quote`, for a loader that knows backslash escapes.
fn unescaped(text: &str, quote: char) -> Option<String> {
    let (mut value, mut chars) = (String::new(), text.chars());
    loop {
        match chars.next()? {
            '\\' => match chars.next()? {
                'n' => value.push('\n'),
                'r' => value.push('\r'),
                't' => value.push('\t'),
                escaped @ ('\\' | '"' | '\'' | '$') => value.push(escaped),
                other => value.extend(['\\', other]),
            },
            c if c == quote => return Some(value),
            c => value.push(c),
        }
    }
}

#[cfg(test)]
mod tests {
    #[rstest::rstest]
    #[case(b"# A=no\n\nexport A = 'x y' # why", &["x y"])]
    #[case(b"export\tA=v\t# why", &["v"])]
    #[case(b"A: v", &["v"])]
    #[case(b"A= # why", &[""])]
    #[case(b"A=p#q # why", &["p", "p#q"])]
    #[case(b"A=\"v\" # the \"prod\" one", &["v"])]
    #[case(b"A=\"p # q\"", &["p # q"])]
    #[case(b"A=\"one\r\ntwo\"\r\n", &["one\ntwo"])]
    #[case(b"A=\"never closed\nmore", &["never closed"])]
    #[case(br#"A="one\ntwo""#, &["one\ntwo", r"one\ntwo"])]
    #[case(br#"A="p\"q""#, &["p\"q", r"p\", r#"p\"q"#])]
    #[case::latin_1(b"# caf\xe9\nA=v", &["v"])]
    #[case::utf_16(b"\xff\xfeA\0=\0v\0", &["v"])]
    fn each_value_that_a_loader_might_read_is_found(#[case] file: &[u8], #[case] values: &[&str]) {
        let expected = values.iter().map(|value| ("A".to_owned(), value.to_string()));
        assert_eq!(super::parse(&super::decode(file)), Vec::from_iter(expected));
    }
}
