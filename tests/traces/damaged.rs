//! `doctor`, `verify` and `trace` on files that are not as they were written.

use harness_test::driver::trace_file::sha256;
use predicates::prelude::*;
use predicates::str::contains;
use rstest::rstest;
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::common::project;
use crate::{harness, here, json_from, printed, read};

type Lines = Vec<String>;

/// A folder whose `t` is a stored trace after `harm`.
fn harmed(name: &str, harm: impl FnOnce(&mut Lines)) -> TempDir {
    let mut lines = read(here(&format!("v1/{name}.ndjson"))).lines().map(str::to_owned).collect();
    harm(&mut lines);
    project(&[("t", &lines.join("\n"))])
}

/// Replaces `old` in the last line that holds both it and `within`.
fn edit(lines: &mut Lines, within: &str, old: &str, new: &str) {
    let line = lines.iter_mut().rfind(|line| line.contains(within) && line.contains(old)).unwrap();
    *line = line.replace(old, new);
}

/// Makes the chain whole again, as `docs/traces.md` says that it is made.
fn rehash(lines: &mut Lines) {
    let mut hash = String::new();
    for line in lines {
        let open = line.rsplit_once(r#","hash":""#).unwrap().0;
        hash = sha256(format!("{hash}{open}").as_bytes());
        *line = format!(r#"{open},"hash":"{hash}"}}"#);
    }
}

fn first_problem(folder: &TempDir) -> String {
    let report = printed(&mut harness(folder, &["verify", "t", "--output=text"]), 1);
    report.lines().next().unwrap().to_owned()
}

#[rstest]
#[case::edited(|lines: &mut Lines| edit(lines, "run-opened", "Void", "Pay"), "t:6: the line does not match its hash: it was edited")]
#[case::dropped(|lines: &mut Lines| drop(lines.remove(6)), "t:7: the line has seq 8 where 7 was due")]
#[case::swapped(|lines: &mut Lines| lines.swap(6, 7), "t:7: the line has seq 8 where 7 was due")]
#[case::repeated(|lines: &mut Lines| lines.insert(3, lines[2].clone()), "t:4: the line has seq 3 where 4 was due")]
#[case::beheaded(|lines: &mut Lines| drop(lines.remove(0)), "t:1: the line has seq 2 where 1 was due")]
#[case::cut_short(|lines: &mut Lines| drop(lines.pop()), "the trace stops before its `end`")]
#[case::cut_in_a_command(|lines: &mut Lines| lines.truncate(8), "t:4: the command has no result")]
#[case::unhashed(|lines: &mut Lines| edit(lines, "run-opened", "hash", "mash"), "t:6: the line does not end in its hash")]
fn verify_finds_the_line(#[case] harm: fn(&mut Lines), #[case] expected: &str) {
    let problem = first_problem(&harmed("void", harm));
    assert!(problem.contains(expected), "{problem}");
}

#[rstest]
#[case::an_outcome(
    "void",
    "\"result\"",
    "\"blocked\"",
    "\"completed\"",
    r#"it gives "completed" as the run's outcome, but the events give "blocked""#
)]
#[case::a_change("void", "state-changed", "\"void\"", "\"paid\"", "as the run's changes")]
#[case::an_answer("void", "model-replied", "was not", "was", "as the run's answer")]
#[case::an_expect(
    "void",
    "\"expect\"",
    "\"passed\":false",
    "\"passed\":true",
    "the `expect` is said to hold, but"
)]
#[case::a_failed_expect(
    "tour",
    "\"expect\"",
    "\"passed\":true",
    "\"passed\":false",
    "the `expect` is said to fail"
)]
#[case::a_pass(
    "void",
    "\"end\"",
    "\"failure\":",
    "\"failure\":null,\"was\":",
    "it is said to have passed"
)]
#[case::a_verdict(
    "audit",
    "\"report\"",
    "\"verdict\":\"failed\"",
    "\"verdict\":\"passed\"",
    r#"it gives "passed" as the audit's verdict"#
)]
#[case::a_key(
    "void",
    "app-left",
    "\"run\":0",
    "\"run\":7",
    "the event is about run 7, which no line has opened"
)]
fn verify_trusts_no_claim_under_a_whole_chain(
    #[case] name: &str,
    #[case] within: &str,
    #[case] old: &str,
    #[case] new: &str,
    #[case] expected: &str,
) {
    let folder = harmed(name, |lines| {
        edit(lines, within, old, new);
        rehash(lines);
    });
    let report = printed(&mut harness(&folder, &["verify", "t", "--output=text"]), 1);
    assert!(report.contains(expected) && !report.contains("its hash"), "{report}");
}

#[rstest]
#[case("0.30", 0)]
#[case("0.30000000000000004", 1)]
fn a_float_is_compared_by_its_exact_value(#[case] in_the_result: &str, #[case] status: i32) {
    let folder = harmed("void", |lines| {
        edit(lines, "call-reported", r#""voided":true"#, r#""voided":0.3"#);
        edit(lines, "toolCalls", r#""voided":true"#, &format!(r#""voided":{in_the_result}"#));
        rehash(lines);
    });
    harness(&folder, &["verify", "t"]).assert().code(status);
}

#[test]
fn line_endings_a_bom_and_blank_lines_change_nothing() {
    let text = format!("\u{feff}{}", read(here("v1/void.ndjson")).replace('\n', "\r\n\r\n"));
    harness(project(&[("t", &text)]).path(), &["verify", "t"]).assert().success();
}

#[test]
fn doctor_reads_past_unreadable_lines_and_a_torn_one() {
    let folder = harmed("void", |lines| {
        lines.last_mut().unwrap().truncate(70);
        lines.insert(2, "warning: unused import".into());
        lines.insert(4, r#"{"seq":4,"event":{"type":"fell-over"}}"#.into());
        lines.insert(5, "[1]".into());
    });
    insta::assert_snapshot!(printed(&mut harness(&folder, &["doctor", "t", "--output=text"]), 1));

    let report = json_from(&mut harness(&folder, &["doctor", "t"]), 1);
    assert_eq!((&report["invalidEventCount"], &report["failureCount"]), (&json!(4), &json!(1)));
    assert_eq!(report["invalidEvents"][3]["kind"], "torn");
    let mut trace = harness(&folder, &["trace", "t", "--format=pretty"]);
    trace.assert().success().stdout(contains("user rejected")).stderr(contains("the file has"));
}

#[rstest]
#[case::empty("", "t is not a trace")]
#[case::prose("Dear reader,\n", "t is not a trace")]
#[case::other_json("{\"a\": 1}\n", "t is not a trace")]
#[case::newer(r#"{"seq":1,"trace":{"version":2}}"#, "t is in version 2 of the trace format")]
fn what_is_no_trace_is_refused(
    #[case] text: &str,
    #[case] expected: &str,
    #[values("trace", "doctor", "verify")] verb: &str,
) {
    let folder = project(&[("t", text)]);
    harness(&folder, &[verb, "t"]).assert().code(2).stdout(contains(expected));
}

#[rstest]
fn no_damage_makes_a_verb_panic(
    #[values("tour", "audit")] name: &str,
    #[values(1, 2, 3)] seed: u64,
) {
    let mut random = fastrand::Rng::with_seed(seed);
    let folder = harmed(name, |lines| {
        for _ in 0..seed.pow(3) {
            let [at, other] = [(); 2].map(|()| random.usize(1..lines.len()));
            match random.u8(..3) {
                0 => drop(lines.remove(at)),
                1 => lines.swap(at, other),
                _ => lines[at] = with_a_field_lost(&lines[at], &mut random),
            }
        }
    });
    harness(&folder, &["verify", "t"]).assert().code(1);
    harness(&folder, &["doctor", "t"]).assert().code(predicate::in_iter([0, 1]));
    harness(&folder, &["trace", "t", "--html=page"]).assert().success();
    assert!(read(folder.path().join("page")).contains("This trace did not pass verify"));
}

fn with_a_field_lost(line: &str, random: &mut fastrand::Rng) -> String {
    let mut line: Value = serde_json::from_str(line).unwrap();
    let record = line.as_object_mut().unwrap().values_mut().find_map(Value::as_object_mut);
    if let Some(field) = record.and_then(|record| random.choice(record.values_mut())) {
        *field = Value::Null;
    }
    line.to_string()
}
