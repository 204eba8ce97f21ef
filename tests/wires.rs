//! A scenario has one snapshot, whichever wire rig's own clients use to reach the mock.

mod common;

use std::path::Path;

use predicates::str::contains;
use rstest::rstest;

#[rstest]
fn the_billing_scenarios_hold(
    #[values("responses", "chat", "anthropic", "gemini")] api: &str,
    #[values("0", "1")] streams: &str,
) {
    let scratch = common::project(&[]);
    common::scenarios_in(Path::new(common::ROOT))
        .envs([("BILLING_API", api), ("BILLING_STREAMS", streams)])
        .env("HARNESS_DIR", scratch.path())
        .env("INSTA_OUTPUT", "diff")
        .arg("billing::")
        .assert()
        .success()
        .stdout(contains("billing::awkward-stream"));
}
