//! `test --live` and `outcomes`, with `serve` on loopback standing in for the provider.

use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};

use predicates::str::contains;
use rstest::rstest;
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::{harness, json_from, newsroom, printed, read};

const KEY: &str = "sk-made-up-9876543210";

const ASKS_FIRST: &str = r#"
model --call publish '{"text": "Scripted"}'
send editor "Publish the forecast"
expect '{"outcome": "blocked", "pending": [{"tool": "publish"}]}'
"#;

struct Provider {
    child: Child,
    url: String,
}

impl Provider {
    fn serving(root: &TempDir, script: &str) -> Self {
        std::fs::write(root.path().join("provider"), script).unwrap();
        let mut serve = Command::new(env!("CARGO_BIN_EXE_cargo-harness"));
        serve.current_dir(root).args(["serve", "provider"]).stdout(Stdio::piped());
        let mut child = serve.spawn().unwrap();
        let first = BufReader::new(child.stdout.take().unwrap()).lines().next().unwrap().unwrap();
        let url = serde_json::from_str::<Value>(&first).unwrap()["url"].as_str().unwrap().into();
        Self { child, url }
    }

    fn test(&self, root: &TempDir, repeat: &str) -> assert_cmd::Command {
        let mut test = harness(root, &["test", "--live", &self.url, "--repeat", repeat]);
        test.env("HARNESS_LIVE_KEY", KEY).env("INSTA_UPDATE", "always");
        test
    }
}

impl Drop for Provider {
    fn drop(&mut self) {
        self.child.kill().and_then(|()| self.child.wait()).unwrap();
    }
}

fn tally(key: &str, success: u32, failure: u32, provider_errors: u32) -> Value {
    let n = success + failure;
    json!({
        "key": key, "n": n, "success": success, "failure": failure,
        "successRate": f64::from(success) / f64::from(n), "providerErrors": provider_errors,
    })
}

#[test]
fn outcomes_counts_what_the_provider_did() {
    let root = newsroom(
        &[],
        &[
            ("scenarios/asks-first.scenario", ASKS_FIRST),
            ("scenarios/asks-first.snap", "stale"),
            ("scenarios/unjudged.scenario", "model --text Hi\nsend editor Hello"),
        ],
    );
    let call = r#"model --call publish '{"text": "Live"}'"#;
    let provider = Provider::serving(
        &root,
        &format!("{call}\nmodel --text No.\nmodel --error 400\n{call} --repeat"),
    );
    provider.test(&root, "3").assert().code(1).stdout(contains("1 passed; 2 failed; 1 ignored"));
    provider.test(&root, "1").assert().success();

    let outcomes = json_from(&mut harness(&root, &["outcomes"]), 0);
    assert_eq!(outcomes["byScenario"], json!([tally("asks-first", 2, 2, 1)]));
    let hash = outcomes["byPromptHash"][0]["key"].as_str().unwrap();
    assert_eq!(outcomes["byPromptHash"], json!([tally(hash, 2, 2, 1)]));
    insta::assert_snapshot!(printed(&mut harness(&root, &["outcomes", "--output=text"]), 0));
    assert_eq!(read(root.path().join("scenarios/asks-first.snap")), "stale");
    assert_eq!(root.path().join("scenarios").read_dir().unwrap().count(), 3);

    let listed = json_from(&mut harness(&root, &["trace", "--list"]), 0);
    let newest = root.path().join(listed["traces"][3].as_str().unwrap());
    let trace = read(&newest);
    assert!(trace.contains("Live") && !trace.contains("Scripted") && !trace.contains(KEY));

    std::fs::write(newest, trace.replace("Live", "Dead")).unwrap();
    let outcomes = json_from(&mut harness(&root, &["outcomes"]), 0);
    assert_eq!(outcomes["overall"], tally("all", 1, 2, 1));
    assert_eq!(outcomes["leftOut"][0]["reason"], "it does not pass `verify`");
}

#[rstest]
#[case::an_ask_that_never_came(
    "respond editor t1 --reject\nexpect --lacks Published",
    "model --text No.",
    "nothing is pending"
)]
#[case::a_refused_key(r#"expect '{"toolCalls": []}'"#, "model --error 401", "last answer was 401")]
fn a_run_that_missed_what_it_tests_is_no_pass(
    #[case] lines: &str,
    #[case] reply: &str,
    #[case] told: &'static str,
) {
    let scenario = format!("send editor Publish\n{lines}");
    let root = newsroom(&[], &[("scenarios/it.scenario", &scenario)]);
    Provider::serving(&root, reply).test(&root, "1").assert().code(1).stdout(contains(told));
}

#[test]
fn scenarios_that_cannot_be_judged_are_no_pass() {
    let root = newsroom(&[], &[("scenarios/it.scenario", "send editor Hello")]);
    let provider = Provider::serving(&root, "model --text Hi.");
    provider.test(&root, "1").assert().code(1).stderr(contains("none of these scenarios"));

    let outcomes = json_from(&mut harness(&root, &["outcomes"]), 0);
    assert_eq!(
        (&outcomes["overall"]["n"], &outcomes["overall"]["successRate"]),
        (&json!(0), &json!(null))
    );
}
