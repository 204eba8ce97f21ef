//! `trace`, `doctor` and `verify` on traces that are whole.

use std::path::Path;

use predicates::str::contains;
use rstest::rstest;
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::common::{ROOT, failures, scenarios_in};
use crate::{after_failing, harness, here, json_from, newsroom, printed, read, trace_of};

#[test]
fn piped_it_prints_each_line_as_json() {
    let parse = |line: &str| serde_json::from_str::<Value>(line).unwrap();
    let shown = printed(&mut harness(here("v1"), &["trace", "void.ndjson"]), 0);
    let mut stored: Vec<_> = read(here("v1/void.ndjson")).lines().map(parse).collect();
    stored.iter_mut().for_each(|line| drop(line.as_object_mut().unwrap().remove("hash")));
    assert_eq!(shown.lines().map(parse).collect::<Vec<_>>(), stored);
}

#[rstest]
#[case::exactly("/orders/ord-1001/status", json!([["/orders/ord-1001/status", "refunded"]]))]
#[case::above("/orders", json!([["/orders/ord-1001/status", "refunded"]]))]
#[case::only_a_prefix("/orders/ord-100", json!([]))]
#[case::elsewhere("/orders/ord-1002", json!([]))]
fn it_shows_the_changes_to_one_path(#[case] pointer: &str, #[case] expected: Value) {
    let found =
        json_from(&mut harness(here("v1"), &["trace", "tour.ndjson", "--path", pointer]), 0);
    let changes = found["changes"].as_array().unwrap().iter();
    assert_eq!(Value::from_iter(changes.map(|it| json!([it["path"], it["to"]]))), expected);
}

#[test]
fn a_change_to_a_whole_row_is_one_to_its_fields() {
    let root = after_failing(r#"call support addNote --input '{"text": "Hi"}'"#);
    let mut trace = harness(&root, &["trace", "--path=/notes/0/text", "--output=text"]);
    trace.assert().success().stdout(contains(r#"/notes/0/text: (absent) -> "Hi""#));
}

#[test]
fn doctor_lists_each_failure_by_its_line() {
    let mut doctor = harness(here("v1"), &["doctor", "tour.ndjson", "--output=text"]);
    insta::assert_snapshot!(printed(&mut doctor, 1));
}

#[test]
fn doctor_passes_a_journal_with_only_a_mistyped_command() {
    let report = json_from(&mut harness(here("v1"), &["doctor", "journal.ndjson"]), 0);
    assert_eq!((&report["failures"], &report["invalidEvents"]), (&json!([]), &json!([])));
}

#[test]
fn with_no_file_it_takes_the_newest() {
    let root = after_failing("state");
    let older = root.path().join(trace_of("older"));
    std::fs::copy(here("v1/void.ndjson"), &older).unwrap();
    std::fs::File::open(older).unwrap().set_modified(std::time::UNIX_EPOCH).unwrap();

    let listed = json_from(&mut harness(&root, &["trace", "--list"]), 0);
    assert_eq!(listed["traces"], json!([trace_of("older"), trace_of("it")]));
    assert_eq!(json_from(&mut harness(&root, &["verify"]), 0)["file"], trace_of("it"));
}

#[rstest]
#[case(&["doctor"], "there is no trace in")]
#[case(&["verify", "gone"], "cannot read gone")]
#[case(&["trace", "--generation=3"], "3.ndjson")]
#[case(&["outcomes", "gone"], "cannot read gone")]
fn a_missing_trace_is_refused(#[case] args: &[&str], #[case] expected: &str) {
    harness(TempDir::new().unwrap().path(), args).assert().code(2).stdout(contains(expected));
}

#[test]
fn a_page_does_not_overwrite_its_trace() {
    let root = after_failing("state");
    harness(&root, &["trace", "--html", &trace_of("it")]).assert().code(2);
    harness(&root, &["verify"]).assert().success();
}

#[rstest]
fn an_apps_text_cannot_steer_the_terminal(
    #[values(&["trace", "--format=pretty"][..], &["trace"], &["trace", "--path=/notes"], &["doctor"])]
    args: &[&str],
    #[values("--output=text", "--output=json")] output: &str,
) {
    let root = after_failing(
        r#"call support addNote --input '{"text": "\u001b[2J\u009b31m\r\u0007\u007fboo\nhoo"}'
           expect --at /stateChanges/0/to/text '"calm"'
           model --error 500
           "#,
    );
    let shown = harness(&root, args).arg(output).output().unwrap().stdout;
    let shown = String::from_utf8(shown).unwrap();
    assert!(args == ["doctor"] && output == "--output=text" || shown.contains("boo"), "{shown}");
    assert!(!shown.contains(|c: char| c.is_control() && c != '\n'), "{shown:?}");
}

/// Between them, the project's scenarios take every verb down most of its ways.
#[test]
fn the_trace_of_every_scenario_verifies() {
    let root = TempDir::new().unwrap();
    copy_without_snapshots(&Path::new(ROOT).join("scenarios"), &root.path().join("scenarios"));
    failures(&mut scenarios_in(root.path()));

    let listed = json_from(&mut harness(&root, &["trace", "--list"]), 0);
    let traces = listed["traces"].as_array().unwrap();
    assert!(traces.len() > 30, "{listed}");
    for trace in traces {
        harness(&root, &["verify", trace.as_str().unwrap()]).assert().success();
    }
}

fn copy_without_snapshots(from: &Path, to: &Path) {
    std::fs::create_dir(to).unwrap();
    for path in from.read_dir().unwrap().map(|entry| entry.unwrap().path()) {
        let copy = to.join(path.file_name().unwrap());
        if path.is_dir() {
            copy_without_snapshots(&path, &copy);
        } else if path.extension().is_none_or(|extension| extension != "snap") {
            std::fs::copy(&path, copy).unwrap();
        }
    }
}

const AUDIT: &[&str] =
    &["audit", "editor", "--tool=publish", r#"--input={"text":"Rain"}"#, "--path=reject"];

#[rstest]
#[case::passed(&[], 0)]
#[case::failed(&["runs-when-rejected"], 1)]
#[case::crashed(&["exits-when-approved"], 1)]
fn an_audit_leaves_a_trace_and_a_page(#[case] switches: &[&str], #[case] status: i32) {
    let root = newsroom(switches, &[]);
    let report = json_from(harness(&root, AUDIT).arg("--html=out/audit.html"), status);

    assert_eq!(json_from(&mut harness(&root, &["verify"]), 0)["audits"], 1);
    harness(&root, &["doctor"]).assert().code(status);
    let page = read(root.path().join("out/audit.html"));
    let verdict = report["verdict"].as_str().unwrap();
    assert!(page.contains(&format!("{verdict}</span></h1>")) && page.contains("publish on reject"));
}

#[test]
fn a_call_that_ran_after_a_no_is_not_shown_as_denied() {
    let root = newsroom(&["runs-when-rejected"], &[]);
    harness(&root, AUDIT).assert().code(1);
    let timeline = printed(&mut harness(&root, &["trace", "--format=pretty"]), 0);
    let (_, after_the_no) = timeline.split_once("user rejected").unwrap();
    assert!(after_the_no.contains("returned") && !timeline.contains("denied"), "{timeline}");
}

#[rstest]
#[case::names_its_trace("", "= audit trace: target/harness/traces/audits/it.ndjson")]
#[case::writes_no_page("--html page", "only the command line writes a page")]
fn an_audit_in_a_scenario(#[case] more: &str, #[case] expected: &str) {
    let line = format!("{} {more}", harness_test::driver::scenario::join(AUDIT));
    let root = newsroom(&["runs-when-rejected"], &[("scenarios/it.scenario", &line)]);
    harness(&root, &["test"]).assert().failure().stdout(contains(expected));
}
