//! The edits to a user's `Cargo.toml`, which keep all else in it as it is.

use std::fmt;
use std::path::{Path, PathBuf};

use harness_test::Error;
use toml_edit::{Array, ArrayOfTables, DocumentMut, InlineTable, Item, Table, Value, value};

use super::adapter::Adapter;
use crate::files::{cannot, read, working_folder};
use crate::project::manifest_in;

const LIBRARY: &str = "harness-test";

/// Where the library comes from.
pub(super) enum DependencySource {
    Path(PathBuf),
    Git { url: String, rev: Option<String> },
}

impl DependencySource {
    /// The library in `folder`, or in the repository that `folder` is, as `package` would name it.
    pub(super) fn checkout(folder: &Path, package: &Path) -> Result<Self, Error> {
        let is_library = |folder: &PathBuf| {
            let manifest = manifest_in(folder).ok().flatten().unwrap_or_default();
            manifest.get("package").and_then(|table| table.get("name")?.as_str()) == Some(LIBRARY)
        };
        let found = [folder.to_owned(), folder.join(LIBRARY)].into_iter().find(is_library);
        let found = found.ok_or_else(|| {
            Error::invalid(format!("{LIBRARY} is not in {}", folder.display()))
                .help("give its checkout with `--path DIR`, or its repository with `--git URL`")
        })?;
        match working_folder()? == package {
            true => Ok(Self::Path(found)),
            false => found.canonicalize().map(Self::Path).map_err(cannot("find", &found)),
        }
    }

    /// The commit that `cargo install --git` took, or else the checkout that this was built in.
    pub(super) fn of_this_program() -> Result<Self, Error> {
        let program = std::env::current_exe().unwrap_or_default();
        let receipts = program.ancestors().nth(2).map(|root| read(&root.join(".crates.toml")));
        match receipts.and_then(|receipts| Self::in_receipts(&receipts.ok()?)) {
            Some(repository) => Ok(repository),
            None => Self::checkout(env!("CARGO_MANIFEST_DIR").as_ref(), "".as_ref()),
        }
    }

    /// A crate from here. In a checkout, `folder` leads from the library's folder to its own.
    fn dependency(&self, folder: impl FnOnce(&Path) -> PathBuf) -> InlineTable {
        match self {
            Self::Path(library) => {
                [("path", &*folder(library).to_string_lossy())].into_iter().collect()
            }
            Self::Git { url, rev } => {
                [("git", url)].into_iter().chain(rev.iter().map(|rev| ("rev", rev))).collect()
            }
        }
    }

    /// From cargo's record, such as `"cargo-harness 0.1.0 (git+URL?branch=main#COMMIT)" = [..]`.
    fn in_receipts(receipts: &str) -> Option<Self> {
        let ours = receipts.lines().find(|line| line.starts_with("\"cargo-harness "))?;
        let (url, rev) = ours.split_once("(git+")?.1.split_once(")\"")?.0.rsplit_once('#')?;
        Some(Self::Git { url: url.split('?').next()?.to_owned(), rev: Some(rev.to_owned()) })
    }
}

pub(super) struct Manifest {
    original: String,
    document: DocumentMut,
}

impl Manifest {
    pub(super) fn read(path: &Path) -> Result<Self, Error> {
        let original = read(path)?;
        Ok(Self { document: original.parse().map_err(cannot("read", path))?, original })
    }

    pub(super) fn has_library(&self) -> bool {
        self.document.contains_key("lib")
    }

    pub(super) fn has_dependency(&self) -> bool {
        let tables = ["dev-dependencies", "dependencies"].map(|name| self.document.get(name));
        tables.into_iter().flatten().any(|table| table.get(LIBRARY).is_some())
    }

    pub(super) fn add_library(
        &mut self,
        source: &DependencySource,
        has_config: bool,
    ) -> Result<(), Error> {
        let mut dependency = source.dependency(Path::to_owned);
        if has_config {
            dependency.insert("features", Array::from_iter(["protocols"]).into());
        }
        self.add_dependency(LIBRARY, dependency)
    }

    /// From the library's own source, since an adapter from another would bring a second library.
    pub(super) fn add_adapter(
        &mut self,
        source: &DependencySource,
        adapter: &Adapter,
    ) -> Result<(), Error> {
        let beside = |library: &Path| library.with_file_name(adapter.folder);
        self.add_dependency(adapter.name, source.dependency(beside))
    }

    fn add_dependency(&mut self, name: &str, dependency: InlineTable) -> Result<(), Error> {
        let table = self.document.entry("dev-dependencies").or_insert_with(toml_edit::table);
        let table = table.as_table_like_mut().ok_or_else(|| malformed("dev-dependencies"))?;
        table.entry(name).or_insert(value(dependency));
        Ok(())
    }

    /// Declares a test target with no harness.
    pub(super) fn add_test_target(&mut self, name: &str) -> Result<(), Error> {
        let tests = self.document.entry("test").or_insert(ArrayOfTables::new().into());
        let is_it = |test: &Item| test.get("name").and_then(Item::as_str) == Some(name);
        let declared = (0..).map_while(|at| tests.get(at)).position(is_it);
        let target = Table::from_iter([("name", Value::from(name)), ("harness", false.into())]);
        match (declared, tests) {
            (Some(at), tests) => tests[at]["harness"] = value(false),
            (_, Item::ArrayOfTables(tests)) => tests.push(target),
            (_, Item::Value(Value::Array(tests))) => tests.push(target.into_inline_table()),
            _ => return Err(malformed("test")),
        }
        Ok(())
    }
}

fn malformed(key: &str) -> Error {
    Error::invalid(format!("`{key}` in Cargo.toml is not what cargo takes there"))
}

/// With the byte order mark and the line ends that it had, which toml_edit drops.
impl fmt::Display for Manifest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mark = if self.original.starts_with('\u{feff}') { "\u{feff}" } else { "" };
        let end = if self.original.contains("\r\n") { "\r\n" } else { "\n" };
        let text = self.document.to_string().replace("\r\n", "\n").replace('\n', end);
        write!(f, "{mark}{}", text.trim_start_matches('\u{feff}'))
    }
}

#[cfg(test)]
mod tests {
    use super::DependencySource;

    #[test]
    fn a_git_install_names_its_commit() {
        let receipts = "[v1]\n\"cargo-harness 0.1.0 (git+https://a.test/h?branch=main#0f3c)\" = [\"cargo-harness\"]";
        let Some(DependencySource::Git { url, rev }) = DependencySource::in_receipts(receipts)
        else {
            panic!("no repository")
        };
        assert_eq!((&*url, rev.as_deref()), ("https://a.test/h", Some("0f3c")));
    }
}
