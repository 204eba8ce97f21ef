//! Finds the target that runs a package's scenarios.
//!
//! It reads the manifest itself, since `cargo metadata` would add half again to every command.

use std::path::{Path, PathBuf};

use harness_test::{Code, Error};
use toml_edit::{DocumentMut, Item};

use super::MANIFEST;

pub(super) const USUAL_FOLDER: &str = "scenarios";

/// A test target that can serve as a worker.
#[derive(Clone)]
pub(crate) struct TestTarget {
    /// The file that calls `scenarios!` or `run_scenarios`.
    pub(crate) source: PathBuf,
    /// What selects it among cargo's targets.
    pub(super) selection: Vec<String>,
    /// The `#[test]` that calls `run_scenarios`. A target with `scenarios!` is a worker by itself.
    pub(crate) test: Option<String>,
    /// The path of the `app` function, where the call gives one.
    pub(crate) app: Option<String>,
    pub(super) folder: String,
}

/// The manifest in `folder`, if there is one.
pub(crate) fn manifest_in(folder: &Path) -> Result<Option<DocumentMut>, Error> {
    let path = folder.join(MANIFEST);
    let Ok(text) = std::fs::read_to_string(&path) else { return Ok(None) };
    text.parse().map(Some).map_err(|error| {
        Error::new(Code::ReloadFailed, format!("cannot read {}: {error}", path.display()))
    })
}

/// The folders of the members that a workspace's manifest lists.
pub(crate) fn members(folder: &Path, manifest: &DocumentMut) -> Vec<PathBuf> {
    let listed = |key| strings(manifest.get("workspace").and_then(|table| table.get(key)));
    let is_member = |member: &PathBuf| {
        member.join(MANIFEST).is_file()
            && !listed("exclude").any(|excluded| member.starts_with(folder.join(excluded)))
    };
    listed("members").flat_map(|pattern| matching(folder, pattern)).filter(is_member).collect()
}

fn matching(folder: &Path, pattern: &str) -> impl Iterator<Item = PathBuf> + use<> {
    let pattern = format!("{}/{pattern}", glob::Pattern::escape(&folder.to_string_lossy()));
    glob::glob(&pattern).into_iter().flatten().flatten()
}

pub(crate) fn strings(array: Option<&Item>) -> impl Iterator<Item = &str> {
    array.and_then(Item::as_array).into_iter().flatten().filter_map(|value| value.as_str())
}

impl TestTarget {
    pub(crate) fn in_package(folder: &Path) -> Result<Option<Self>, Error> {
        let Some(manifest) = manifest_in(folder)? else { return Ok(None) };
        let Some(package) = manifest.get("package").and_then(|table| table.get("name")?.as_str())
        else {
            return Ok(None);
        };
        let target = Self::declared(folder, &manifest).or_else(|| {
            // A search of the sources is only worth its time where we are a dependency.
            manifest.to_string().contains("harness-test").then(|| Self::unit_test(folder))?
        });
        Ok(target.map(|mut target| {
            // Otherwise cargo's own choice of packages stands, and shares its builds with `cargo test`.
            let defaults = manifest.get("workspace").and_then(|table| table.get("default-members"));
            if defaults.is_some() && !strings(defaults).any(|member| member == ".") {
                target.selection.push(format!("--package={package}"));
            }
            target
        }))
    }

    /// Another integration test of the same package, with the same features.
    pub(crate) fn beside(&self, name: &str, source: &Path) -> Self {
        let others = self.selection.iter().filter(|option| !option.starts_with("--test="));
        let selection = others.cloned().chain([format!("--test={name}")]).collect();
        Self { selection, source: source.to_owned(), ..self.clone() }
    }

    /// The one member of the workspace in `folder` that has a target.
    pub(super) fn in_members(folder: &Path) -> Result<Option<(PathBuf, Self)>, Error> {
        let Some(manifest) = manifest_in(folder)? else { return Ok(None) };
        let mut found = Vec::new();
        for member in members(folder, &manifest) {
            found.extend(Self::in_package(&member)?.map(|target| (member, target)));
        }
        if found.len() < 2 {
            return Ok(found.pop());
        }
        let names: Vec<_> = found.iter().map(|(member, _)| member.to_string_lossy()).collect();
        Err(Error::invalid("several members of this workspace have scenarios")
            .note(names.join("\n"))
            .detail("members", names)
            .help("run the command in the folder of the one that you mean"))
    }

    /// A `[[test]]` with no harness that calls `scenarios!`. The one with the usual name comes first.
    fn declared(folder: &Path, manifest: &DocumentMut) -> Option<Self> {
        let tests = (0..).map_while(|at| manifest.get("test")?.get(at));
        let targets = tests.filter_map(|test| {
            let name = test.get("name")?.as_str()?;
            test.get("harness")?.as_bool().filter(|harness| !harness)?;
            let paths = match test.get("path").and_then(Item::as_str) {
                Some(path) => vec![path.to_owned()],
                None => vec![format!("tests/{name}.rs"), format!("tests/{name}/main.rs")],
            };
            let source = paths.iter().map(|path| folder.join(path)).find(|path| path.is_file())?;
            let code = code_in(&source);
            let is_usual = name == USUAL_FOLDER;
            let arguments = code.split_once("scenarios!(").map(|(_, rest)| rest);
            let (app, folder) = app_and_folder(arguments.or(is_usual.then_some(""))?);
            let features = strings(test.get("required-features"));
            let features = features.map(|feature| format!("--features={feature}"));
            let selection = features.chain([format!("--test={name}")]).collect();
            Some((is_usual, Self { source, selection, test: None, app, folder }))
        });
        targets.min_by_key(|(is_usual, _)| !is_usual).map(|(_, target)| target)
    }

    /// A `#[test]` that calls `run_scenarios`, as a crate with no library has.
    fn unit_test(folder: &Path) -> Option<Self> {
        let places = ["src/scenarios.rs", "src/main.rs", "src/**/*.rs", "tests/*.rs"];
        places.iter().flat_map(|pattern| matching(folder, pattern)).find_map(|source| {
            let code = code_in(&source);
            let (before, arguments) = code.split_once("run_scenarios(")?;
            let ((_, function), (app, _)) = (before.rsplit_once("fn ")?, app_and_folder(arguments));
            let test = function.split('(').next()?.trim().to_owned();
            let selection = if source.starts_with(folder.join("tests")) {
                vec![format!("--test={}", source.file_stem()?.display())]
            } else {
                let library = folder.join("src/lib.rs").is_file().then(|| "--lib".to_owned());
                library.into_iter().chain(["--bins".to_owned()]).collect()
            };
            Some(Self { source, selection, test: Some(test), app, folder: USUAL_FOLDER.into() })
        })
    }
}

/// A Rust file without its comment lines.
fn code_in(path: &Path) -> String {
    let text = std::fs::read_to_string(path).unwrap_or_default();
    text.split_inclusive('\n').filter(|line| !line.trim_start().starts_with("//")).collect()
}

/// The app, if it is given by name, and the folder, in what follows the bracket of a call such as
/// `scenarios!(app, "other");`.
fn app_and_folder(arguments: &str) -> (Option<String>, String) {
    let is_in_path = |c: char| c.is_alphanumeric() || c == '_' || c == ':';
    let (app, rest) = arguments.trim_start().split_once([',', ')']).unwrap_or_default();
    let app =
        Some(app.trim().to_owned()).filter(|app| !app.is_empty() && app.chars().all(is_in_path));
    let call =
        if app.is_some() { rest.split(';').next() } else { rest.rsplit_once(';').map(|it| it.0) };
    let call = call.unwrap_or(rest).trim_end();
    let last = call.strip_suffix(')').unwrap_or_default().trim_end().trim_end_matches(',');
    let string = last.strip_suffix('"').and_then(|rest| rest.rsplit_once('"'));
    let is_argument =
        |(before, _): &(&str, &str)| before.trim().chars().next_back().is_none_or(|c| c == ',');
    (app, string.filter(is_argument).map_or(USUAL_FOLDER, |(_, folder)| folder).to_owned())
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    #[rstest]
    #[case("my::app);\nconst A: &str = \"b\";", Some("my::app"), "scenarios")]
    #[case("\n    app,\n    \"cases/all\",\n);\n", Some("app"), "cases/all")]
    #[case("|env| { let a = 1; build(env, a) }, \"cases\");\n", None, "cases")]
    fn the_macros_arguments_are_read(
        #[case] text: &str,
        #[case] app: Option<&str>,
        #[case] folder: &str,
    ) {
        assert_eq!(super::app_and_folder(text), (app.map(str::to_owned), folder.to_owned()));
    }
}
