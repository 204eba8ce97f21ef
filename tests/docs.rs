//! Keeps the manual true: its examples, its links, and its tables of verbs, paths and checks.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use clap::Subcommand;
use rstest::rstest;

fn root() -> &'static Path {
    env!("CARGO_MANIFEST_DIR").as_ref()
}

fn read(path: impl AsRef<Path>) -> String {
    let path = root().join(path);
    std::fs::read_to_string(&path).unwrap_or_else(|error| panic!("{}: {error}", path.display()))
}

fn pages() -> Vec<PathBuf> {
    let files = [root(), &root().join("docs")].map(|folder| std::fs::read_dir(folder).unwrap());
    let paths = files.into_iter().flatten().map(|entry| entry.unwrap().path());
    paths.filter(|path| path.extension().is_some_and(|extension| extension == "md")).collect()
}

/// Without indentation and blank lines, which a page may change.
fn squeezed(text: &str) -> String {
    text.lines().map(str::trim).filter(|line| !line.is_empty()).collect::<Vec<_>>().join("\n")
}

/// Each example names, on the line above it, a file that the tests run. `…` stands for a cut.
#[test]
fn every_example_is_quoted_from_a_file_that_is_run() {
    let mut stale = Vec::new();
    for page in pages() {
        let text = read(&page);
        let pieces: Vec<_> = text.split("\n```").collect();
        for pair in pieces.as_chunks::<2>().0 {
            let (above, example) =
                (pair[0].lines().last().unwrap_or_default(), pair[1].split_once('\n').unwrap().1);
            let source = above
                .strip_prefix("<!-- from: ")
                .and_then(|rest| rest.strip_suffix(" -->"))
                .map(|path| squeezed(&read(path)));
            if !source.is_some_and(|source| {
                example.split('…').all(|part| source.contains(&squeezed(part)))
            }) {
                stale.push(format!("{}: {above}\n{example}", page.display()));
            }
        }
    }
    assert!(
        stale.is_empty(),
        "these examples are not in the file that they name:\n\n{}",
        stale.join("\n\n")
    );
}

#[test]
fn every_link_leads_somewhere_and_every_page_is_listed() {
    let readme = read("README.md");
    for page in pages() {
        let text = read(&page);
        let links = text.split("](").skip(1).filter_map(|rest| rest.split([')', '#']).next());
        for link in links.filter(|link| !link.contains("://")) {
            assert!(
                page.with_file_name(link).exists() || link.is_empty(),
                "{} links to {link}",
                page.display()
            );
        }
        let name = page.strip_prefix(root()).unwrap().to_str().unwrap();
        assert!(
            name == "README.md" || readme.contains(&format!("]({name})")),
            "the README does not list {name}"
        );
    }
}

/// The words of `text` that start with `--`.
fn flags_in(text: &str) -> BTreeSet<&str> {
    let words = text.split(|c: char| !c.is_ascii_lowercase() && c != '-');
    words
        .filter_map(|word| word.strip_prefix("--"))
        .filter(|flag| flag.starts_with(char::is_alphabetic))
        .collect()
}

#[test]
fn each_verb_is_documented_with_exactly_its_flags() {
    let (verbs, audit) = (read("docs/verbs.md"), read("docs/audit.md"));
    let acting = BTreeSet::from(["as", "user", "scope", "timeout"]);
    for verb in harness_test::driver::verbs::Command::augment_subcommands(clap::Command::new(""))
        .get_subcommands()
    {
        let (page, heading) = match verb.get_name() {
            "audit" => (&audit, "\n## Options".to_owned()),
            name => (&verbs, format!("\n### `{name}")),
        };
        let starts_word = |rest: &&str| !rest.starts_with(char::is_alphabetic);
        let section = page
            .split(&heading)
            .skip(1)
            .find(starts_word)
            .unwrap_or_else(|| panic!("no {heading}"));
        // A flag is documented in the first column of its section's table.
        let rows = section
            .split("\n#")
            .next()
            .unwrap()
            .lines()
            .filter_map(|line| line.strip_prefix("| ")?.split(" | ").next());
        let documented: BTreeSet<_> = rows.flat_map(flags_in).collect();
        let real: BTreeSet<_> = verb.get_arguments().filter_map(clap::Arg::get_long).collect();
        similar_asserts::assert_eq!(documented: documented, real: &real - &acting, "{}", verb.get_name());
    }
}

#[rstest]
#[case::paths("harness-test/src/driver/audit/paths.rs", "Path { name: \"")]
#[case::checks("harness-test/src/driver/audit/checks/mod.rs", "    check(\"")]
fn the_audits_tables_are_whole(#[case] source: &str, #[case] before_name: &str) {
    let (source, page) = (read(source), read("docs/audit.md"));
    let names: Vec<_> =
        source.split(before_name).skip(1).filter_map(|rest| rest.split('"').next()).collect();
    assert!(names.len() > 10);
    for name in names {
        assert!(page.contains(&format!("| `{name}` |")), "docs/audit.md has no row for {name}");
    }
}

fn sources_under(folder: &Path) -> Vec<PathBuf> {
    let entries = std::fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    entries.flat_map(|path| if path.is_dir() { sources_under(&path) } else { vec![path] }).collect()
}

/// The module that a path under `crate::` starts with, such as `app` or `driver/verbs`.
fn module_of(path: &str) -> String {
    let names = path.split("::").take(if path.starts_with("driver::") { 2 } else { 1 });
    let is_no_name = |c: char| !c.is_alphanumeric() && c != '_';
    names.filter_map(|name| name.split(is_no_name).next()).collect::<Vec<_>>().join("/")
}

/// The table of docs/architecture.md is the rule: a row names the modules that its module may use.
#[test]
fn each_module_uses_only_those_that_it_may() {
    let (page, src) = (read("docs/architecture.md"), root().join("harness-test/src"));
    let table = page.split("\n## ").find(|section| section.starts_with("Modules")).unwrap();
    let mut above = BTreeSet::new();
    for row in table.lines().filter(|line| line.starts_with("| `")) {
        let cells: Vec<_> = row.split('|').collect();
        let module = cells[1].trim().trim_matches('`');
        let allowed: BTreeSet<_> = cells[3].split('`').skip(1).step_by(2).collect();
        assert!(allowed.is_subset(&above), "`{module}` may use only modules that are above it");
        for file in sources_under(&src.join(module)) {
            let text = read(&file);
            let code = text.lines().filter(|line| !line.trim_start().starts_with("//"));
            for used in code.flat_map(|line| line.split("crate::").skip(1)).map(module_of) {
                let is_shared = src.join(&used).with_extension("rs").is_file();
                assert!(
                    used == module || is_shared || allowed.contains(&*used),
                    "{} uses `{used}`",
                    file.display()
                );
            }
        }
        above.insert(module);
    }
    for file in sources_under(&src).iter().filter(|file| file.ends_with("mod.rs")) {
        let folder = file.parent().unwrap().strip_prefix(&src).unwrap();
        let is_listed = above.iter().any(|module| folder.starts_with(module));
        assert!(is_listed || folder == "driver", "{} is not in the table", folder.display());
    }
}

#[rstest]
fn the_runtime_can_be_read_in_the_order_that_it_gives(
    #[values("", "state", "handles")] folder: &str,
) {
    let folder = root().join("harness-test/src/runtime").join(folder);
    let header = read(folder.join("mod.rs"));
    let order = header.split_once("this order:").unwrap().1.split_once('.').unwrap().0;
    let order: Vec<_> = order.split('`').skip(1).step_by(2).collect();
    assert_eq!(order.len() + 1, std::fs::read_dir(&folder).unwrap().count(), "a file is left out");
    for (at, name) in order.iter().enumerate() {
        let (files, prefix) = match folder.join(name) {
            inner if inner.is_dir() => (sources_under(&inner), "crate::runtime::"),
            file => (vec![file.with_extension("rs")], "super::"),
        };
        for text in files.iter().map(read) {
            let mut used = text.split(prefix).skip(1).map(module_of);
            let later = used.find(|used| order[at + 1..].contains(&&**used));
            assert_eq!(later, None, "`{name}` imports from a later file");
        }
    }
}
