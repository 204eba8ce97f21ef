//! Which tests leave a trace, and what goes into it.

use std::time::UNIX_EPOCH;

use assert_cmd::Command;
use harness_test::prelude::*;
use predicates::str::contains;
use rstest::rstest;
use tempfile::TempDir;

use crate::common::{ROOT, failures, project, scenarios_in, unruly_in};
use crate::{after_failing, harness, here, json_from, printed, read, trace_of};

#[test]
fn a_failure_names_a_trace_that_git_ignores() {
    let void = read(here("project/scenarios/void.scenario"));
    let root = project(&[("scenarios/billing/void.scenario", &void)]);
    let mut test = scenarios_in(root.path());
    let failure =
        failures(test.env_remove("HARNESS_DIR").env("BILLING_SWITCHES", "rejected-void-runs"));

    let trace = ".harness/traces/scenarios/billing.void.ndjson";
    assert!(failure.ends_with(&format!("= trace: {trace}")), "{failure}");
    assert_eq!(read(root.path().join(".harness/.gitignore")), "*\n");
    let mut pretty = harness(&root, &["trace", trace, "--format=pretty"]);
    pretty
        .assert()
        .success()
        .stdout(contains(r#"changed /invoices/inv-2201/status: "open" -> "void""#));
}

#[test]
fn numbers_keep_their_value_in_it() {
    let numbers = read(format!("{ROOT}/fixtures/unruly/scenarios/numbers.scenario"));
    let root = project(&[("scenarios/it.scenario", &numbers)]);
    failures(&mut unruly_in(root.path()));
    let report = json_from(&mut harness(&root, &["verify", &trace_of("it")]), 0);
    assert_eq!((&report["outcomes"], &report["expects"]), (&json!(6), &json!(5)));
}

#[test]
fn an_expect_about_a_key_is_not_held_against_it() {
    let root = after_failing(
        "call billing addNote --input '{\"text\": \"api_key: demo-key-for-tests\"}'\n\
         expect --contains demo-key\nexpect --contains addNote",
    );
    assert_eq!(json_from(&mut harness(&root, &["verify", &trace_of("it")]), 0)["expects"], 1);
}

#[test]
fn a_key_that_the_app_has_found_reaches_no_snapshot_and_no_log() {
    const KEY: &str = "sk-made-up-9876543210";
    let agent =
        format!("[agents.leaky]\nprotocol = 'acp'\ncommand = ['sh', '-c', 'echo {KEY} >&2']");
    let root = project(&[("harness.toml", &agent)]);
    for line in ["send leaky Hi", "promote it", "stop"] {
        let words: Vec<_> = line.split(' ').collect();
        harness(&root, &words).env("OPENAI_API_KEY", KEY).output().unwrap();
    }
    for file in ["scenarios/it.snap", "target/harness/log.ndjson"] {
        let text = read(root.path().join(file));
        assert!(text.contains("[redacted]") && !text.contains(KEY), "{text}");
    }
}

#[test]
fn a_pass_writes_nothing() {
    let root = project(&[("scenarios/it.scenario", "personas")]);
    scenarios_in(root.path()).env("INSTA_UPDATE", "always").assert().success();
    assert!(!root.path().join("target").exists());
}

#[test]
fn a_store_among_the_users_files_does_not_hide_them_from_git() {
    let root = project(&[("scenarios/it.scenario", "state")]);
    failures(scenarios_in(root.path()).env("HARNESS_DIR", "."));
    assert!(root.path().join("traces").exists() && !root.path().join(".gitignore").exists());
}

#[test]
fn a_store_that_cannot_be_written_hides_no_failure() {
    let root = project(&[("scenarios/it.scenario", "send nobody Hi"), ("target", "a file")]);
    let failure = failures(&mut scenarios_in(root.path()));
    assert!(
        failure.contains("there is no agent named") && failure.contains("no trace was kept in")
    );
}

#[test]
fn scenarios_whose_names_are_alike_keep_a_trace_each() {
    let names = ["a/b", "a.b", "a b", "é", "è"].map(|name| format!("scenarios/{name}.scenario"));
    let root = project(&names.each_ref().map(|name| (&**name, "state")));
    failures(&mut scenarios_in(root.path()));
    let listed = json_from(&mut harness(&root, &["trace", "--list"]), 0);
    assert_eq!(listed["traces"].as_array().unwrap().len(), 5, "{listed}");
}

#[test]
fn large_values_and_attachments_are_stored_beside_it() {
    let (long, rows) = ("word ".repeat(8000), json!(vec![json!({ "n": 1 }); 4000]));
    let scenario =
        format!("model --text '{long}'\nsend support Hi --attach a.txt --client-data @rows.json");
    let root = project(&[
        ("scenarios/it.scenario", &scenario),
        ("scenarios/a.txt", "Total"),
        ("scenarios/rows.json", &rows.to_string()),
    ]);
    failures(&mut scenarios_in(root.path()));

    assert!(read(root.path().join(trace_of("it"))).lines().all(|line| line.len() < 17_000));
    let whole = printed(&mut harness(&root, &["trace"]), 0);
    assert!(whole.contains(&long) && whole.contains(&rows.to_string()));
    harness(&root, &["verify"]).assert().success();

    let listed = json_from(&mut harness(&root, &["trace", "--files"]), 0);
    let stored = |name: Value| {
        let file = listed["files"].as_array().unwrap().iter().find(|file| file["name"] == name);
        root.path().join(file.unwrap()["stored"].as_str().unwrap())
    };
    assert_eq!(read(stored(json!("a.txt"))), "Total");
    std::fs::write(stored(json!("a.txt")), "Less").unwrap();
    harness(&root, &["verify"]).assert().code(1).stdout(contains("has been changed"));
    std::fs::remove_file(stored(Value::Null)).unwrap();
    harness(&root, &["doctor"]).assert().code(1).stdout(contains("cannot read"));
}

#[test]
fn no_key_enters_it() {
    const KEY: &str = "sk-made-up-0123456789";
    const TOKEN: &str = "bWFkZS11cC10b2tlbg";
    let scenario = format!(
        r#"model --text "Your key is {KEY}"
           send support "Authorization: Bearer {TOKEN}" --attach env.txt --client-data '{{"x-api-key": "{TOKEN}"}}'
           expect --contains {KEY}"#
    );
    let root = project(&[("scenarios/it.scenario", &scenario), ("scenarios/env.txt", KEY)]);
    failures(scenarios_in(root.path()).env("SHOP_API_KEY", KEY));

    let listed = json_from(&mut harness(&root, &["trace", "--files"]), 0);
    for file in [&trace_of("it"), listed["files"][0]["stored"].as_str().unwrap()] {
        let text = read(root.path().join(file));
        assert!(
            text.contains("[redacted]") && !text.contains(KEY) && !text.contains(TOKEN),
            "{text}"
        );
    }
    harness(&root, &["verify"]).assert().success();
}

#[test]
fn old_traces_past_the_bound_are_pruned() {
    let root = after_failing("state");
    let trace = |name: &str| root.path().join(trace_of(name));
    for number in 0..501 {
        let time = UNIX_EPOCH + std::time::Duration::from_secs(number);
        std::fs::File::create(trace(&format!("old-{number}"))).unwrap().set_modified(time).unwrap();
    }
    failures(&mut scenarios_in(root.path()));
    let kept = ["old-0", "old-1", "old-2", "it"].map(|name| trace(name).exists());
    assert_eq!(kept, [false, false, true, true]);
}

#[rstest]
#[case("returns_an_error", "it went wrong")]
#[case("panics", "it went wrong")]
#[case("panics_in_a_process_of_its_own", "it went wrong")]
#[case("panics_under_tokio", "the test panicked")]
#[case("is_refused_under_tokio", "there is no persona named `nobody`")]
#[case("leaves_a_reply", "1 scripted reply was never used")]
fn a_rust_test_that_fails_leaves_one(#[case] test: &str, #[case] why: &str) {
    let root = TempDir::new().unwrap();
    let trace = format!("target/harness/traces/tests/writing.writing.failing.{test}.ndjson");
    let mut run = Command::new(std::env::current_exe().unwrap());
    run.args(["--ignored", "--exact", &format!("writing::failing::{test}")]).current_dir(&root);
    run.env("CARGO_MANIFEST_DIR", root.path().canonicalize().unwrap());
    run.env("HARNESS_DIR", "target/harness")
        .assert()
        .failure()
        .stdout(contains(format!("trace: {trace}")));

    let timeline = printed(&mut harness(&root, &["trace", &trace, "--format=pretty"]), 0);
    assert!(timeline.contains(r#"model said "Hello.""#) && timeline.contains(why), "{timeline}");
    harness(&root, &["verify"]).assert().success();
}

mod failing {
    use super::*;

    async fn after_a_greeting() -> Result<TestRuntime> {
        let app = |env: Env| App::new().agent("desk", ToolLoop::new(&env));
        let runtime = create_test_runtime(app, model! { text("Hello."); }).await?;
        runtime.client("default")?.new_thread("desk")?.send("Hi").await?.wait_until_idle().await?;
        Ok(runtime)
    }

    #[harness_test::test]
    #[ignore = "it fails for another test to see"]
    async fn returns_an_error() -> Result<()> {
        let _runtime = after_a_greeting().await?;
        Err("it went wrong".into())
    }

    #[harness_test::test]
    #[ignore = "it fails for another test to see"]
    async fn panics() {
        drop(after_a_greeting().await);
        panic!("it went wrong");
    }

    #[harness_test::test(isolated)]
    #[ignore = "it fails for another test to see"]
    async fn panics_in_a_process_of_its_own() {
        drop(after_a_greeting().await);
        panic!("it went wrong");
    }

    #[tokio::test]
    #[ignore = "it fails for another test to see"]
    async fn panics_under_tokio() {
        let _runtime = after_a_greeting().await;
        panic!("it went wrong");
    }

    #[tokio::test]
    #[ignore = "it fails for another test to see"]
    async fn is_refused_under_tokio() -> Result<()> {
        let runtime = after_a_greeting().await?;
        runtime.client("nobody")?;
        Ok(())
    }

    #[tokio::test]
    #[ignore = "it fails for another test to see"]
    async fn leaves_a_reply() -> Result<()> {
        after_a_greeting().await?.model().push(Reply::new().text("Goodbye."));
        Ok(())
    }
}
