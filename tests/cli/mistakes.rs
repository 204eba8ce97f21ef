//! Mistakes in wiring an agent up. Each message must name the fix.

use assert_cmd::assert::OutputAssertExt;
use predicates::str::contains;
use rstest::rstest;

use crate::bench::{Bench, CONFIG, agent_with};

/// An ACP agent that ends its turn at once, as one does that has found another provider.
const ASTRAY: &str = r#"
answer() { read -r line; id=${line#*\"id\":}; echo "{\"jsonrpc\":\"2.0\",\"id\":${id%%[,\}]*},\"result\":$1}"; }
answer '{"protocolVersion":1}'; answer '{"sessionId":"s"}'; answer '{"stopReason":"end_turn"}'; cat >/dev/null
"#;

const HELLO: &str = "model --text Hello.\nsend editor Hi\n";

#[rstest]
#[case::an_expect("expect '{\"answer\": \"Hello.\"}'")]
#[case::an_answer("respond editor t1 --approve")]
#[case::the_end("")]
fn an_agent_that_never_reaches_the_mock_is_told_where_it_is(#[case] last: &str) {
    let bench = Bench::with(&[("harness.toml", CONFIG), ("agent.sh", ASTRAY)]);
    bench.write("scenarios/a.scenario", &format!("{HELLO}{last}"));
    let failure = bench.command("test").assert().failure();
    failure.stdout(contains("no request reached the mock")).stdout(contains("OPENAI_BASE_URL"));
}

#[test]
fn a_path_from_the_project_is_told_of_root() {
    let config = CONFIG.replace("{root}/", "");
    let bench = Bench::with(&[("harness.toml", &config), ("agent.sh", &agent_with(""))]);
    bench.write("scenarios/a.scenario", HELLO);
    bench.command("test").assert().failure().stdout(contains("write `{root}/agent.sh`"));
}

#[test]
fn a_forgotten_reply_is_explained_on_a_terminal() {
    let bench = Bench::newsroom();
    let mut send = bench.command("send editor Hi --output text");
    send.assert().failure().stderr(contains("`model --text TEXT`"));
}
