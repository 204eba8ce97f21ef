//! The variables in a project's `.env` files, which its app may load for itself.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use crate::user_files::read_text;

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
    files.iter().flat_map(|file| read_text(file)).flat_map(|text| parse(&text)).collect()
}

fn is_dotenv(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let is_for_show = ["example", "sample", "template"].iter().any(|word| name.contains(word));
    (name.starts_with(".env") || name.ends_with(".env")) && !is_for_show
}

/// Loaders differ on what they accept, so this takes each line that any might.
fn parse(text: &str) -> Vec<(String, String)> {
    let variable = |line: &str| {
        let (name, value) = line.trim().trim_prefix("export ").split_once(['=', ':'])?;
        let (name, value) = (name.trim(), value.trim());
        let value = match value.chars().next() {
            Some(quote @ ('"' | '\'' | '`')) => {
                value[1..].rsplit_once(quote).map_or(&value[1..], |it| it.0)
            }
            _ => value.split(" #").next()?.trim_end(),
        };
        let is_name =
            !name.is_empty() && name.chars().all(|c| c.is_alphanumeric() || "_.-".contains(c));
        is_name.then(|| (name.to_owned(), value.to_owned()))
    };
    text.lines().filter_map(variable).collect()
}

#[cfg(test)]
mod tests {
    #[test]
    fn each_way_to_write_a_variable_is_read() {
        let text = "# A=no\nexport A = 'x y' # why\n\nB=p#q # why\nC=\"-----BEGIN\nmore\"\nD: z\n";
        let expected = [("A", "x y"), ("B", "p#q"), ("C", "-----BEGIN"), ("D", "z")];
        assert_eq!(super::parse(text), expected.map(|(name, value)| (name.into(), value.into())));
    }
}
