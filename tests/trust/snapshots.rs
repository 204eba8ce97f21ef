//! Snapshot files are kept as insta keeps them, and output that is lost is no success.

use std::fs::{self, File};
use std::process::Command;

use assert_cmd::assert::OutputAssertExt;
use predicates::str::contains;
use rstest::rstest;
use serde_json::{Value, json};

use crate::Trial;
use crate::common::{cargo_harness, project};

#[rstest]
#[case("always", true, "a.snap")]
#[case("1", true, "a.snap")]
#[case("unseen", true, "a.snap")]
#[case("new", false, "a.snap.new")]
#[case("auto", false, "a.snap.new")]
fn insta_reads_what_each_mode_writes(#[case] mode: &str, #[case] passes: bool, #[case] file: &str) {
    let mut trial = Trial::of("personas --names").env("INSTA_UPDATE", mode);
    assert_eq!(trial.command.ok().is_ok(), passes);
    let read = insta::Snapshot::from_file(&trial.root.path().join("scenarios").join(file)).unwrap();
    assert_eq!(read.as_text().unwrap().to_string(), "$ personas --names\npersonas: [\"default\"]");
    assert_eq!(read.metadata().source(), Some("scenarios/a.scenario"));
}

#[test]
fn a_scenario_that_ends_in_an_audit_takes_1_for_always() {
    let root = project(&[(
        "scenarios/a.scenario",
        "audit billing --tool voidInvoice --path approve --input '{\"invoiceId\": \"inv-2201\"}' --as globex",
    )]);
    crate::common::scenarios_in(root.path()).env("INSTA_UPDATE", "1").assert().success();
    assert!(root.path().join("scenarios/a.snap").exists());
}

#[rstest]
fn a_pipe_with_a_scenarios_name_is_refused(#[values("b.scenario", "b.inc", "a.snap")] name: &str) {
    let mut trial = Trial::of(if name == "b.inc" { "include b.inc" } else { "state" });
    Command::new("mkfifo").arg(trial.root.path().join("scenarios").join(name)).assert().success();
    trial.fails_saying("no regular file");
}

#[test]
fn a_scratch_folder_is_removed_once_all_its_owners_are_gone() {
    let files = ["gone", "alive"].map(|name| format!("tmp/harness-{name}/harness-test.lock"));
    let files = [
        ("scenarios/a.scenario", "state"),
        (&files[0], ""),
        (&files[1], ""),
        ("tmp/harness-mine/a", ""),
    ];
    let mut trial = Trial::with_files(&files);
    let owner = File::open(trial.root.path().join(files[2].0)).unwrap();
    owner.lock().unwrap();
    trial.command.env("TMPDIR", trial.root.path().join("tmp"));
    trial.passes();
    let exists = files.map(|(path, _)| trial.root.path().join(path).exists());
    assert_eq!(exists, [true, false, true, true]);
}

fn with_no_agents() -> tempfile::TempDir {
    let failing = ("scenarios/b.scenario", "personas\nexpect --contains nobody");
    project(&[("harness.toml", ""), ("scenarios/a.scenario", "personas"), failing])
}

#[rstest]
fn a_missing_tmpdir_is_named(#[values(&["test"], &["audit", "a"])] words: &[&str]) {
    let root = with_no_agents();
    let mut command = cargo_harness(root.path());
    command
        .args(words)
        .env("TMPDIR", "/nowhere")
        .assert()
        .failure()
        .stdout(contains("TMPDIR, /nowhere,"));
}

#[test]
fn test_prints_json_when_it_is_asked_to() {
    let root = with_no_agents();
    let mut command = cargo_harness(root.path());
    let ended =
        command.args(["test", "--output", "json"]).env("INSTA_UPDATE", "always").assert().code(1);
    let report: Value = serde_json::from_slice(&ended.get_output().stdout).unwrap();
    assert_eq!((&report["passed"], &report["failed"]), (&json!(1), &json!(1)));
    assert_eq!(report["tests"][0], json!({ "name": "a", "failure": null }));
    assert!(report["tests"][1]["failure"].as_str().unwrap().contains("does not contain"));
}

#[cfg(target_os = "linux")]
#[rstest]
fn output_that_a_full_disk_loses_is_an_error(
    #[values("test", "personas", "trace", "verify", "--help")] verb: &str,
) {
    let root = with_no_agents();
    fs::remove_file(root.path().join("scenarios/b.scenario")).unwrap();
    cargo_harness(root.path()).arg("personas").assert().success();
    let mut command = Command::new(env!("CARGO_BIN_EXE_cargo-harness"));
    command
        .arg(verb)
        .current_dir(root.path())
        .env("HARNESS_DIR", root.path().join("target/harness"));
    let ended =
        command.env("INSTA_UPDATE", "always").stdout(File::create("/dev/full").unwrap()).assert();
    cargo_harness(root.path()).arg("stop").assert().success();
    ended.code(1).stderr(contains("cannot write to standard output"));
}

#[test]
fn a_linked_folder_of_scenarios_is_run_once() {
    let files = [("scenarios/a.scenario", "agents"), ("shared/b.scenario", "send nobody Hi")];
    let mut trial = Trial::with_files(&files);
    let root = trial.root.path();
    std::os::unix::fs::symlink(root.join("shared"), root.join("scenarios/shared")).unwrap();
    std::os::unix::fs::symlink(root.join("scenarios"), root.join("shared/back")).unwrap();
    trial.fails_saying("1 passed; 1 failed");
}
