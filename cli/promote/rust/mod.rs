//! `promote --rust`: where the test goes, and how it reaches the app.

mod body;
mod literal;
mod steady;

use std::path::{Path, PathBuf};

use harness_test::driver::scenario::join;
use harness_test::driver::verbs::Command;
use harness_test::{Code, Error};

use self::body::TestBody;
use super::Draft;
use super::rehearse::rehearse;
use crate::files::{cannot, replace, shown};
use crate::project::{CONFIG, Project, TestTarget};
use crate::scaffold::Name;

/// The names that a function or a module cannot have, and those that the test itself uses.
const TAKEN: &str = "abstract app as async await become body box break const continue crate \
    create_test_runtime do dyn else enum extern false final fn for gen if impl in let loop macro \
    main match mod move mut override priv pub ref return scenarios self static struct super trait \
    true try type typeof unsafe unsized use virtual where while yield";

fn target_of(project: &Project) -> Result<&TestTarget, Error> {
    project.target().ok_or_else(|| {
        Error::new(Code::Unsupported, "a Rust test needs a Cargo project with a scenario target")
            .help("leave out `--rust` to get a scenario")
    })
}

/// A crate with no library has its tests among its sources, since no other can reach its app.
fn is_unit_test(target: &TestTarget) -> bool {
    target.test.is_some()
}

pub(super) fn path_for(project: &Project, name: &Name) -> Result<PathBuf, Error> {
    let words = name.0.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
    let mut name = words.collect::<Vec<_>>().join("_").to_ascii_lowercase();
    if !name.starts_with(char::is_alphabetic) || TAKEN.split(' ').any(|taken| taken == name) {
        name = format!("test_{name}");
    }
    let target = target_of(project)?;
    let folder = match is_unit_test(target) {
        true => target.source.with_file_name("promoted"),
        false => project.root.join("tests"),
    };
    Ok(folder.join(format!("{name}.rs")))
}

/// The text of the test that is to be at `path`.
pub(super) fn test(draft: &mut Draft<'_>, path: &Path) -> Result<String, Error> {
    let (project, target) = (draft.project, target_of(draft.project)?);
    // What differs between two runs is not worth asserting.
    let again = rehearse(&draft.launcher, &mut draft.reproduction, true)?;
    let folder = path.parent().and_then(|folder| folder.strip_prefix(&project.root).ok());
    let mut body = TestBody::new(folder.unwrap_or(path));
    for (step, again) in draft.steps.iter().zip(&again) {
        body.add(step, &again.result.as_ref().map_or_default(|result| result.to_json()))
            .map_err(|error| error.note(format!("at `{}`", join(&step.journaled.words))))?;
    }
    // Any JSON is in the test itself.
    let is_attached = |file: &String| {
        draft.steps.iter().any(|step| {
            matches!(&step.command, Command::Send(send) if send.attach.iter().any(|it| it.path.ends_with(file)))
        })
    };
    draft.reproduction.files.retain(|file, _| is_attached(file));

    let (module, app) = way_to_app(project, target)?;
    let name = path.file_stem().unwrap_or_default().display();
    let (imports, body) = body.finish(&app);
    Ok(format!(
        "//! Reproduced on the command line, and promoted.\n\n{module}{imports}\n\
         #[harness_test::test(isolated)]\nasync fn {name}() -> Result<()> {{\n{body}    Ok(())\n}}\n"
    ))
}

/// A module to declare, if one is needed, and the expression for the app.
fn way_to_app(project: &Project, target: &TestTarget) -> Result<(String, String), Error> {
    let source = std::fs::read_to_string(&target.source).map_err(cannot("read", &target.source))?;
    let has_config = project.root.join(CONFIG).exists();
    let app = target.app.as_deref();
    if is_unit_test(target) {
        let app = app.filter(|_| !has_config).ok_or_else(|| {
            Error::new(Code::Unsupported, "a Rust test cannot name this app")
                .help(format!("pass `run_scenarios` a function's name, and have no {CONFIG}"))
        })?;
        let is_from_here = !app.contains("::");
        return Ok((String::new(), format!("{}{app}", if is_from_here { "super::" } else { "" })));
    }
    let has_items = source.lines().any(|line| {
        ["use ", "mod ", "pub", "extern "].iter().any(|item| line.trim_start().starts_with(item))
    });
    if let Some(app) = app.filter(|app| app.contains("::") && !has_items && !has_config) {
        return Ok((String::new(), app.to_owned()));
    }
    let from_root = target.source.trim_prefix(&project.root);
    let path =
        from_root.strip_prefix("tests").map_or(Path::new("..").join(from_root), Path::to_owned);
    Ok((format!("#[path = {path:?}]\nmod scenarios;\n\n"), "scenarios::scenario_app".into()))
}

/// Refuses if the test at `path` does not compile.
pub(super) fn compile(project: &Project, path: &Path) -> Result<(), Error> {
    let target = target_of(project)?;
    let name = path.file_stem().unwrap_or_default().to_string_lossy();
    let built = if is_unit_test(target) { target.clone() } else { target.beside(&name, path) };
    project.build_target(&built).map(drop).map_err(|error| {
        Error::new(
            Code::CommandFailed,
            format!("{} was written, but it does not compile", shown(path)),
        )
        .detail("path", shown(path))
        .note(error.message())
        .help("mend it, or remove it and leave out `--rust` to get a scenario")
    })
}

/// Has cargo find a unit test at `path`. Returns the file that this changed.
pub(super) fn declare(project: &Project, path: &Path) -> Result<Option<PathBuf>, Error> {
    let target = target_of(project)?;
    let name = path.file_stem().unwrap_or_default().display();
    let declaration = format!("#[cfg(test)]\n#[path = \"promoted/{name}.rs\"]\nmod {name};\n");
    let source = std::fs::read_to_string(&target.source).map_err(cannot("read", &target.source))?;
    if !is_unit_test(target) || source.contains(&format!("\"promoted/{name}.rs\"")) {
        return Ok(None);
    }
    replace(&target.source, format!("{source}\n{declaration}"))?;
    Ok(Some(target.source.clone()))
}
