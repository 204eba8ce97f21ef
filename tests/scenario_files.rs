//! Scenario files as a user meets them: each mistake's message, snapshots, and the test harness.

mod common;

use common::{failures, project, scenarios_in};
use predicates::prelude::*;
use predicates::str::contains;
use rstest::rstest;

const HELLO: &str = "model --text Hello.\nsend billing Hi\n";
const ASK: &str = r#"model --call voidInvoice '{"invoiceId": "inv-2201"}'
send billing "Void it" --as globex
"#;

#[rstest]
#[case::a_misspelt_verb("verb", "sned billing Hi")]
#[case::a_misspelt_flag("flag", "send billing Hi --ass globex")]
#[case::a_missing_argument("argument", "respond billing t1")]
#[case::unquoted_words("words", "send billing Void the invoice")]
#[case::a_pipe("pipe", "state | jq .invoices")]
#[case::bare_json("bare-json", r#"call billing addNote --input {"text": "x"}"#)]
#[case::broken_json("broken-json", "model \\\n  --call addNote '{\"text\": }'")]
#[case::a_missing_file("file", "include set-up.inc")]
#[case::a_bad_pointer("pointer", "expect --at outcome '\"failed\"'")]
fn a_bad_line_is_pointed_at_before_anything_runs(#[case] name: &str, #[case] line: &str) {
    // Were the first line run, its unknown agent would be the failure.
    let root = project(&[("scenarios/a.scenario", &format!("send nobody Hi\n{line}\n"))]);
    let failure =
        failures(&mut scenarios_in(root.path())).replace(root.path().to_str().unwrap(), "{root}");
    insta::assert_snapshot!(format!("bad-{name}"), failure);
}

#[rstest]
#[case::a_misspelt_agent("agent", "send biling Hi")]
#[case::a_misspelt_persona("persona", "send billing Hi --as globx")]
#[case::a_misspelt_tool("tool", "model --call voidInvoices '{}'\nsend billing Hi")]
#[case::a_forgotten_reply("reply", &format!("{ASK}respond billing t1 --as globex --reject"))]
#[case::a_forgotten_persona("scope", &format!("{ASK}respond billing t1 --reject"))]
#[case::an_unused_reply("unused-reply", &format!("{HELLO}model --text Bye."))]
#[case::an_unused_resume(
    "unused-resume",
    "call billing listInvoices --resume '{\"approved\": true}'"
)]
#[case::nothing_pending(
    "nothing-pending",
    "model --call addNote '{\"text\": \"x\"}'\nmodel --text Noted.\nsend billing Hi\nrespond billing t1 --reject"
)]
#[case::a_gate_that_never_asks(
    "ungated",
    "model --call addNote '{\"text\": \"x\"}'\nsend billing Hi\nmodel --text No.\nrespond billing t1 --reject"
)]
#[case::an_answer_that_does_not_fit("answer", &format!("{ASK}respond billing t1 --as globex --submit '\"no\"'"))]
#[case::another_word_for_the_trouble("lookalike", "send billing Hi\nexpect --contains transcript")]
fn a_mistake_fails_whatever_the_snapshot_says(#[case] name: &str, #[case] scenario: &str) {
    let root = project(&[("scenarios/a.scenario", scenario)]);
    let failure = failures(scenarios_in(root.path()).env("INSTA_UPDATE", "always"));
    insta::assert_snapshot!(format!("mistaken-{name}"), failure);
    assert!(!root.path().join("scenarios/a.snap").exists());
}

#[test]
fn a_run_that_nobody_waits_for_is_judged_to_its_end() {
    let scenario = "model --call listInvoices {}\nsend billing Hi --no-wait";
    let root = project(&[("scenarios/a.scenario", scenario)]);
    let failure = failures(scenarios_in(root.path()).env("INSTA_UPDATE", "always"));
    assert!(failure.contains("a `script` trouble"), "{failure}");
}

#[rstest]
#[case::a_refusal("send biling Hi\nexpect '{\"code\": \"unknown_agent\"}'")]
#[case::a_trouble("send billing Hi\nexpect --at /troubles/0/kind '\"script\"'")]
#[case::a_pasted_command("$ pnpm --silent harness personas --output json\n$ cargo harness state")]
#[case::an_included_file("include ../parts/hello.inc\nexpect @../parts/answer.json")]
#[case::the_scratch_folder(
    "call billing addNote --input '{\"text\": \"{dir}\"}'\nexpect --lacks '{dir}x' --contains '{dir}'"
)]
fn these_pass(#[case] scenario: &str) {
    let root = project(&[
        ("scenarios/group/a.scenario", scenario),
        ("scenarios/parts/hello.inc", HELLO),
        ("scenarios/parts/answer.json", r#"{"answer": "Hello."}"#),
    ]);
    scenarios_in(root.path())
        .env("INSTA_UPDATE", "always")
        .assert()
        .success()
        .stdout(contains("1 passed"));
    scenarios_in(root.path()).assert().success();
}

#[test]
fn a_snapshot_lives_as_insta_users_expect() {
    let root = project(&[("scenarios/a.b.scenario", HELLO)]);
    let [scenario, snapshot, pending] = ["scenario", "snap", "snap.new"]
        .map(|end| root.path().join(format!("scenarios/a.b.{end}")));
    let run = |update| {
        let mut command = scenarios_in(root.path());
        command.env("INSTA_UPDATE", update);
        command
    };

    assert!(failures(run("auto").env("CI", "true")).contains("there is no snapshot"));
    assert!(!pending.exists());
    failures(&mut run("auto"));
    std::fs::rename(&pending, &snapshot).unwrap();
    run("no").assert().success();

    std::fs::write(&scenario, HELLO.replace("Hello", "Goodbye")).unwrap();
    insta::assert_snapshot!("changed-snapshot", failures(&mut run("auto")));
    // `cargo insta test` lets a mismatch pass, and asks which snapshots are in use.
    let references = root.path().join("references");
    run("new").env("INSTA_FORCE_PASS", "1").assert().success();
    run("always").assert().success();
    run("no").env("INSTA_SNAPSHOT_REFERENCES_FILE", &references).assert().success();
    assert!(!pending.exists());
    assert!(std::fs::read_to_string(references).unwrap().contains("a.b.snap"));
}

#[test]
fn a_mask_hides_from_the_snapshot_and_not_from_expect() {
    let root = project(&[(
        "scenarios/a.scenario",
        &format!("mask /answer\n{HELLO}expect --at /answer '\"Hello.\"'"),
    )]);
    scenarios_in(root.path()).env("INSTA_UPDATE", "always").assert().success();
    let snapshot = std::fs::read_to_string(root.path().join("scenarios/a.snap")).unwrap();
    assert!(snapshot.ends_with("answer \"[masked]\"\n"), "{snapshot}");
}

#[rstest]
#[case::as_nextest_lists(&["--list", "--format", "terse"], "a::one: test\na::two: test\nb: test\n")]
#[case::as_nextest_lists_ignored_tests(&["--list", "--format", "terse", "--ignored"], "")]
#[case::two_filters(&["--list", "one", "b", "--no-capture"], "a::one: test\nb: test\n")]
#[case::an_exact_name(&["--list", "--exact", "a::two"], "a::two: test\n")]
#[case::a_folder(&["--list", "--path", "scenarios/a", "--skip", "one"], "a::two: test\n")]
fn the_standard_arguments_select_scenarios(#[case] args: &[&str], #[case] listed: &'static str) {
    let files = ["a/one.scenario", "a/two.scenario", "a/shared.inc", "b.scenario", ".#b.scenario"]
        .map(|file| format!("scenarios/{file}"));
    let root = project(&files.each_ref().map(|file| (file.as_str(), HELLO)));
    scenarios_in(root.path()).args(args).assert().success().stdout(listed);
}

#[rstest]
#[case::no_folder("notes.txt", "there are no scenarios")]
#[case::another_extension("scenarios/a.txt", "no file ends in .scenario")]
#[case::only_comments("scenarios/a.scenario", "has no commands")]
fn finding_nothing_to_run_is_a_failure(#[case] file: &str, #[case] expected: &str) {
    let output = scenarios_in(project(&[(file, "# Soon.\n")]).path())
        .assert()
        .failure()
        .get_output()
        .clone();
    assert!(
        contains(expected).eval(&String::from_utf8_lossy(&[output.stdout, output.stderr].concat()))
    );
}

#[test]
fn the_command_runs_the_scenarios_that_it_is_given() {
    let mut test = common::cargo_harness(common::ROOT.as_ref());
    test.args([
        "test",
        "scenarios/billing/rejected-void.scenario",
        "scenarios/ledger/cancel.scenario",
    ]);
    test.assert().success().stdout(contains("billing::rejected-void").and(contains("2 passed")));
}
