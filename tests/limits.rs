//! Each limit of docs/limits.md, under a cap on memory and on CPU time.

mod common;

use std::fs::{self, File};

use common::{failures, project, with_limit};
use rstest::rstest;
use tempfile::TempDir;

const SCENARIO: &str = "scenarios/a.scenario";

/// Far more than a refusal needs, and far less than to go on would take.
fn capped(root: &TempDir) -> assert_cmd::Command {
    let mut command = with_limit("-t 60; ulimit -d 1000000", root.path());
    command.env("INSTA_UPDATE", "always");
    command
}

fn check_refused(root: &TempDir, cause: &str) {
    let told = failures(&mut capped(root));
    assert!(told.contains(cause) && told.len() < 2000, "{told:.2000}");
}

/// A scenario that includes `depth` files within each other, each `times` over.
fn includes(depth: usize, times: usize, innermost: &str) -> TempDir {
    let root = project(&[(SCENARIO, "state\ninclude 1.inc")]);
    for level in 1..=depth {
        let next = format!("include {}.inc\n", level + 1).repeat(times);
        let text = if level == depth { innermost } else { &next };
        fs::write(root.path().join(format!("scenarios/{level}.inc")), text).unwrap();
    }
    root
}

fn nested(depth: usize) -> String {
    format!("{}0{}", "[".repeat(depth), "]".repeat(depth))
}

#[rstest]
#[case::a_scenario("state", SCENARIO)]
#[case::an_include("include big", "scenarios/big")]
#[case::an_argument("call imp echo --input @big", "scenarios/big")]
#[case::an_attachment("send imp Look --attach big=image/png", "scenarios/big")]
#[case::the_configuration("state", "harness.toml")]
fn a_huge_file_is_refused(#[case] scenario: &str, #[case] huge: &str) {
    let root = project(&[(SCENARIO, scenario)]);
    File::create(root.path().join(huge)).unwrap().set_len(8 << 30).unwrap();
    check_refused(&root, "it is over the limit of 32 MB");
}

#[rstest]
#[case::lines("state\n".repeat(250_001), "limit of 250,000 lines")]
#[case::words("a ".repeat(1_000_001), "limit of 1,000,000 words")]
#[case::depth(format!("call imp echo --input '{}'", nested(101)), "limit of 100 levels")]
#[case::great_depth(format!("model --call echo '{}'", nested(100_000)), "limit of 100 levels")]
#[case::a_long_verb("x".repeat(100_000), "a scenario has no verb")]
#[case::a_cycle("include a.scenario".into(), "this file includes itself")]
fn a_scenario_past_a_limit_is_refused(#[case] scenario: String, #[case] cause: &str) {
    check_refused(&project(&[(SCENARIO, &scenario)]), cause);
}

#[rstest]
#[case::too_deep(includes(17, 1, ""), "includes may nest only 16 deep")]
#[case::of_nothing(includes(16, 10, ""), "limit of 250,000 lines")]
#[case::of_commands(includes(16, 10, "state"), "limit of 250,000 lines")]
#[case::of_text(includes(5, 10, &format!("send imp {}", "x".repeat(1 << 20))), "limit of 256 MB")]
fn includes_cannot_blow_up(#[case] root: TempDir, #[case] cause: &str) {
    check_refused(&root, cause);
}

#[test]
fn what_is_at_a_limit_is_taken() {
    let deepest = format!("call imp keep --resume '{}'\nexpect --contains completed", nested(99));
    capped(&includes(16, 1, &deepest)).assert().success();
}

#[test]
fn a_long_line_of_output_is_split_and_a_flood_is_windowed() {
    let scenario = r#"
        call imp print --input '{"text": "xxxxxxxxxx", "times": 1000000}' --timeout 5m
        call imp print --input '{"text": "\nthe end\n", "times": 1}'
        logs --last 2
        expect '{"skippedOlderOutput": true, "entries": [{}, {"message": "the end"}]}'"#;
    let root = project(&[(SCENARIO, scenario)]);
    capped(&root).assert().success();
    let snapshot = fs::read_to_string(root.path().join("scenarios/a.snap")).unwrap();
    assert!(snapshot.len() < 66 << 10);
}

#[test]
fn a_rewritten_file_takes_no_longer_to_show_than_to_write() {
    let write = |word| {
        let input = format!(r#"{{"path": "a", "word": "{word}", "lines": 50000}}"#);
        format!("call imp write --timeout 5m --input '{input}'\n")
    };
    let root = project(&[(SCENARIO, &(write("old") + &write("new")))]);
    capped(&root).assert().success();

    fs::write(root.path().join(SCENARIO), write("one") + &write("two")).unwrap();
    let told = failures(capped(&root).env("INSTA_UPDATE", "no"));
    assert!(told.contains("the results differ"), "{told:.2000}");
}
