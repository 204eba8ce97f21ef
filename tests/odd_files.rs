//! Files as editors save them and people type them, in the places where people keep them.

mod common;

use std::fs;
use std::path::Path;

use common::{failures, project, unruly_in};
use rstest::rstest;

const SCENARIO: &str = "scenarios/a.scenario";

const FILES: &[(&str, &str)] = &[
    (
        SCENARIO,
        r#"# Every kind of file.
include reply.inc

send imp "Écho ça" \
    --as globex
call imp echo --input @input.json
call imp write --input '{
    "path": "{dir}/é.txt",
    "word": "{dir}",
    "lines": 1
}'
expect --at /toolCalls/0/input '{"word": "{dir}"}'
requests
"#,
    ),
    ("scenarios/reply.inc", "model --call echo @input.json\nmodel --text Done.\n"),
    ("scenarios/input.json", "{\n    \"value\": [\n        1.5\n    ]\n}\n"),
    ("harness.toml", "[personas.globex]\n    user = \"hank\"\n    scope = { id = 1 }\n"),
];

/// Writes [`FILES`] under `root`, each as `save` has it, and returns the snapshot that they give.
fn snapshot(root: &Path, save: fn(&str) -> String) -> String {
    for folder in ["scenarios", "tmp"] {
        fs::create_dir_all(root.join(folder)).unwrap();
    }
    for (path, text) in FILES {
        fs::write(root.join(path), save(text)).unwrap();
    }
    let run = |update| {
        let mut command = unruly_in(root);
        command.env("TMPDIR", root.join("tmp")).env("INSTA_UPDATE", update).assert().success();
    };
    run("always");
    let path = root.join("scenarios/a.snap");
    let accepted = fs::read_to_string(&path).unwrap();
    // git may check the snapshot out with CRLF too.
    fs::write(path, accepted.replace('\n', "\r\n")).unwrap();
    run("no");
    accepted
}

#[rstest]
#[case::crlf("p", |text: &str| text.replace('\n', "\r\n"))]
#[case::cr("p", |text: &str| text.replace('\n', "\r"))]
#[case::bom("p", |text: &str| format!("\u{feff}{text}"))]
#[case::tabs("p", |text: &str| text.replace("    ", "\t").replace(" --", "\t--"))]
#[case::trailing_spaces("p", |text: &str| text.replace('\n', " \t \n"))]
#[case::no_last_newline("p", |text: &str| text.trim_end().to_owned())]
#[case::blank_lines("p", |text: &str| format!("\n\n{text}\n\n"))]
#[case::a_long_path(&"Mes données (été 2026) – copie/".repeat(12), str::to_owned)]
#[case::a_path_with_quotes("it's $HOME [1] {x}", str::to_owned)]
fn it_gives_the_snapshot_of_a_clean_project(
    #[case] folder: &str,
    #[case] save: fn(&str) -> String,
) {
    let (clean, odd) = (project(&[]), project(&[]));
    let expected = snapshot(clean.path(), str::to_owned);
    assert!(expected.contains(r#""path": "{dir}/é.txt""#) && expected.contains("1.5"));
    similar_asserts::assert_eq!(snapshot(&odd.path().join(folder), save), expected);
}

fn utf16(text: &str) -> Vec<u8> {
    text.encode_utf16().flat_map(u16::to_le_bytes).collect()
}

#[rstest]
#[case(SCENARIO, "send imp “Hello there”", "this is a curly quote")]
#[case(SCENARIO, "call imp echo --input '{“value”: 1}'", "it has curly quotes")]
#[case(SCENARIO, r#"call imp echo --input {"value": 1}"#, "would lose its double quotes")]
#[case(SCENARIO, "call imp echo --input '{value: 1}'", "the shell may have taken its quotes")]
#[case(SCENARIO, r#"call imp echo --input "{"value": 1}""#, "the shell may have taken its quotes")]
#[case(SCENARIO, "call imp echo —input {}", "a word processor")]
#[case(SCENARIO, utf16("\u{feff}state"), "it is not UTF-8 text")]
#[case(SCENARIO, utf16("state"), "it is not UTF-8 text")]
#[case("scenarios/reply.inc", b"model --text caf\xe9", "reply.inc: it is not UTF-8 text")]
#[case("scenarios/input.json", utf16("{}"), "input.json: it is not UTF-8 text")]
#[case("scenarios/input.json", "{“value”: 1}", "it has curly quotes")]
#[case("scenarios/input.json", "[1e400]", "has the number 1e400, which no 64-bit")]
#[case("scenarios/input.json", "[18446744073709551616]", "has the number 18446744073709551616")]
#[case("harness.toml", "[personas.globex]\nuser = “hank”", "it has curly quotes")]
#[case("harness.toml", utf16("\u{feff}[personas]"), "harness.toml: it is not UTF-8 text")]
fn a_refusal_names_the_cause(
    #[case] path: &str,
    #[case] content: impl AsRef<[u8]>,
    #[case] cause: &str,
) {
    let root = project(FILES);
    fs::write(root.path().join(path), content).unwrap();
    let told = failures(&mut unruly_in(root.path()));
    assert!(told.contains(cause), "{told}");
}

#[test]
fn a_temporary_folder_that_json_would_spell_otherwise_is_refused() {
    let root = project(&[(SCENARIO, "state"), ("a\"b/.keep", "")]);
    let told = failures(unruly_in(root.path()).env("TMPDIR", root.path().join("a\"b")));
    assert!(told.contains("cannot be used: its path has a double quote"), "{told}");
}

#[test]
fn an_integer_is_not_taken_for_the_float_beside_it() {
    let scenario = r#"call imp echo --input '{"value": 9007199254740993}'
        expect --at /toolCalls/0/output/value 9007199254740992.0"#;
    let told = failures(&mut unruly_in(project(&[(SCENARIO, scenario)]).path()));
    assert!(told.contains("is 9007199254740993, not 9007199254740992.0"), "{told}");
}
