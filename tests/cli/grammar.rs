//! How the command line describes itself, and refuses what it cannot read.

use assert_cmd::assert::OutputAssertExt;
use predicates::str::{contains, is_empty};
use rstest::rstest;
use serde_json::Value;

use crate::bench::Bench;

#[test]
fn the_schema_describes_every_verb() {
    let bench = Bench::with(&[]);
    let summary = bench.command("schema --summary --output text").output().unwrap().stdout;
    let schema = bench.run("schema");
    let verbs = schema["commands"].as_array().unwrap();
    assert_eq!(String::from_utf8(summary).unwrap().lines().count(), verbs.len());
    let arguments = |verb: &Value| verb["arguments"].as_array().unwrap().clone();
    for verb in verbs {
        assert_ne!(verb["summary"], "");
        assert!(arguments(verb).iter().all(|argument| argument["help"].is_string()), "{verb}");
    }
    let restart = verbs.iter().find(|verb| verb["name"] == "restart").unwrap();
    assert!(arguments(restart).iter().any(|argument| argument["name"] == "--replay"));
}

#[test]
fn completions_know_the_flags() {
    Bench::with(&[]).command("completions bash").assert().success().stdout(contains("--keep-data"));
}

#[rstest]
#[case("sned editor Hi", "unrecognized subcommand 'sned'")]
#[case("send editor", "<TEXT>")]
#[case("send editor Hi --thred t1", "--thred")]
#[case("call editor draft --input '{text}'", "is not JSON")]
#[case("send editor Hi --attach nowhere.png", "nowhere.png")]
fn what_cannot_be_read_is_refused_as_json(#[case] line: &str, #[case] why: &str) {
    let bench = Bench::newsroom();
    let refusal = bench.exits(2, line);
    assert_eq!(refusal["code"], "invalid_arguments");
    assert!(refusal["message"].as_str().unwrap().contains(why), "{refusal}");
    bench
        .command(&format!("--output text {line}"))
        .assert()
        .code(2)
        .stdout(is_empty())
        .stderr(contains(why));
}
