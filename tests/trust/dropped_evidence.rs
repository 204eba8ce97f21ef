//! What we saw and cannot place is shown, and never discarded.

use std::time::Duration;

use harness_test::driver::audit::Auditor;
use harness_test::driver::verbs::AuditArgs;
use harness_test::driver::worker::Launcher;
use harness_test::prelude::*;
use predicates::prelude::*;
use predicates::str::contains;
use rstest::rstest;

use crate::{Trial, call};

const REJECTION: &str = "model --call refund_late {}\nmodel --text Done --repeat\n\
                         send imp Refund\nrespond imp t1 --reject\n";

#[rstest]
fn a_late_change_fails_the_expect_that_denied_it(
    #[values(r#"'{"stateChanges": []}'"#, "--at /stateChanges []", "--lacks /refunded")]
    check: &str,
    #[values(
        "",
        "send imp Hi",
        "threads imp\nwait --quiet 20ms",
        "restart",
        "restart --keep-data"
    )]
    after: &str,
) {
    Trial::of(&format!("{REJECTION}expect {check}\n{after}"))
        .fails_saying("the state changed after the command had returned")
        .stdout(contains("a.scenario:5:1").and(contains("/refunded: (absent) -> true")));
}

#[test]
fn a_late_change_is_in_the_log_and_the_trace_and_no_snapshot() {
    let looks = "send imp Hi\nlogs --source app\nexpect --contains 'late change: /refunded'\n";
    let mut trial = Trial::of(&format!("{REJECTION}{looks}"));
    trial.passes();
    assert!(!trial.read("scenarios/a.snap").contains("/refunded"));

    let mut trial = Trial::of(&format!("{REJECTION}{looks}expect --contains nothing"));
    trial.fails_saying("does not contain");
    assert!(trial.read("target/harness/traces/scenarios/a.ndjson").contains("state-changed-late"));
}

#[test]
fn a_quiet_wait_shows_late_changes_to_an_expect_and_to_no_snapshot() {
    Trial::of(&format!("{REJECTION}wait --quiet 20ms\nexpect --lacks /refunded"))
        .fails_saying(r#"the result contains "/refunded""#);

    let mut trial =
        Trial::of(&format!("{REJECTION}wait --quiet 20ms\nexpect --contains /refunded"));
    trial.passes();
    assert!(!trial.read("scenarios/a.snap").contains("/refunded"));
}

#[test]
fn a_scenario_can_wait_for_a_late_effect() {
    let waits =
        "wait --until /refunded\nexpect '{\"value\": true}'\nwait --until /refunded --equals true";
    Trial::of(&format!("{REJECTION}{waits}")).passes();
    Trial::of(&format!("{REJECTION}wait --until /refunded --equals false --timeout 30ms"))
        .fails_saying("/refunded did not get its value within 30ms");
}

#[harness_test::test]
async fn a_rust_test_can_see_a_late_effect() -> Result<()> {
    let runtime = create_test_runtime(unruly::app, Model::new()).await?;
    let call = runtime.client("default")?.call("imp", "refund_late", json!({}));
    call.resume(json!({ "approved": false })).await?.assert_changes(&[]);

    let late = runtime.wait_until_quiet(Duration::from_millis(20)).await?;
    assert_eq!(late[0].path, "/refunded");
    assert_eq!(runtime.wait_for_state("/refunded", Value::is_boolean).await?, true);
    Ok(())
}

#[harness_test::test]
async fn two_state_reads_may_not_differ_on_one_key() -> Result<()> {
    let app =
        |_| App::new().state(|| json!({ "a": 1, "b": 1 })).state(|| json!({ "a": 1, "b": 2 }));
    let refusal = create_test_runtime(app, Model::new()).await?.state().await.unwrap_err();
    assert!(refusal.message().contains("differ on the key `b`"), "{refusal}");
    Ok(())
}

#[cfg(target_os = "linux")]
#[harness_test::test]
async fn a_panic_on_a_thread_of_the_apps_is_seen_by_its_own_test_alone() -> Result<()> {
    let runtime = create_test_runtime(unruly::app, Model::new()).await?;
    let bystander = create_test_runtime(unruly::app, Model::new()).await?;
    let fault = json!({ "fault": "panic-on-thread" });
    let turn = runtime.client("default")?.call("imp", "misbehave", fault).await?;
    assert!(turn.troubles().assert_one(TroubleKind::Panic).message.contains("on a thread"));
    bystander.troubles().assert_none();
    Ok(())
}

#[rstest]
#[case("expect {}", "this checks nothing")]
#[case("expect --at /files '{ }'", "this checks nothing")]
#[case("expect --contains ''", "this checks nothing")]
#[case(
    r#"expect '{"kept": 1, "files": {"kept": "\"a"}, "\u006bept": null}'"#,
    "the key \"kept\" twice"
)]
#[case(r#"call imp echo --input '{"value": [{"a": 1, "a": 2}]}'"#, "the key \"a\" twice")]
fn a_line_that_would_check_less_than_it_says_is_refused(#[case] line: &str, #[case] told: &str) {
    Trial::of(&format!("state\n{line}")).fails_saying(told);
}

#[rstest]
#[case("b.scenario.txt", "b.scenario.txt was not run")]
#[case("d.scenarios", "rename it to scenarios/d.scenario")]
#[case("e.senario", "e.senario was not run")]
#[case("C.SCENARIO", "does not contain \"nothing\"")]
fn a_misnamed_scenario_is_run_or_named(#[case] name: &str, #[case] told: &str) {
    let (path, text) = (format!("scenarios/{name}"), "# A test.\nstate\nexpect --contains nothing");
    Trial::with_files(&[("scenarios/a.scenario", "state"), (&path, text)]).fails_saying(told);
}

#[test]
fn a_backup_an_include_and_data_are_no_near_misses() {
    let others =
        ["a.scenario", "a.scenario.bak", "b.scenario.inc"].map(|it| format!("scenarios/{it}"));
    let mut files = Vec::from_iter(others.iter().map(|path| (path.as_str(), "state")));
    files.push(("scenarios/c.scenario.json", "{}"));
    Trial::with_files(&files).passes().stdout(contains("1 passed; 0 failed"));
}

#[test]
fn a_request_to_an_unserved_route_fails_unless_it_is_a_probe_or_expected() {
    let request =
        |method| call("post_to_mock", json!({ "method": method, "path": "/v1/embeddings" }));
    Trial::of(&request("POST")).fails_saying("the mock does not serve POST /v1/embeddings");
    Trial::of(&(request("POST") + "expect --contains unknown_route")).passes();
    Trial::of(&(request("GET") + "logs\nexpect --contains '404 to GET'")).passes();
}

#[rstest]
#[case::older(r#"\"0.1.0\""#, "upgrade the project's harness-test")]
#[case::newer(r#"{\"protocol\":999}"#, "upgrade cargo-harness")]
#[case::with_an_unknown_event(
    r#"{\"protocol\":3}\nE{}\nR[1,{\"result\":{\"Ok\":{\"Printed\":null}},\"failing_troubles\":[],\"late_changes\":[]}]"#,
    "an event that cannot be read"
)]
fn a_worker_that_speaks_another_protocol_is_refused(#[case] says: &str, #[case] told: &str) {
    let root = crate::common::project(&[]);
    let mut launcher = Launcher::new("/bin/sh".into(), root.path().into());
    launcher.args =
        ["-c", &format!("read job; printf \"H{says}\\n\" >&0; cat")].map(Into::into).into();
    let auditor = Auditor { launcher: &launcher, scenarios: root.path(), progress: &|_, _| () };
    let refusal = auditor.audit(&AuditArgs::default()).unwrap_err();
    assert!(refusal.message().contains(told), "{refusal}");
}
