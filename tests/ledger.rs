//! The hand-written loop, with its faults off and on.

mod common;

use common::{ROOT, failures, scenarios_in};
use fixture_apps::ledger::{Switch, app_with};
use harness_test::prelude::*;
use rstest::rstest;

#[rstest]
#[case::sound(&[], 1)]
#[case::racing(&[Switch::AnswersRace], 2)]
#[harness_test::test]
async fn a_double_click_posts(
    #[case] switches: &'static [Switch],
    #[case] times: usize,
) -> Result<()> {
    let model = Model::new()
        .reply(Reply::new().call("postEntry", json!({ "account": "rent", "cents": 90000 })))
        .reply(Reply::new().text("Posted."));
    let runtime = create_test_runtime(|env| app_with(env, switches), model).await?;

    let run = runtime.client("default")?.new_thread("ledger")?.send("Post the rent").await?;
    run.wait_for_pending("postEntry").await?.twice().approve().await?;
    run.wait_until_idle().await?.troubles().assert_none();

    assert_eq!(runtime.state().await?["entries"].as_array().map(Vec::len), Some(times));
    Ok(())
}

#[test]
fn an_unanswered_call_fails_a_scenario_that_asserts_nothing() {
    let bug = "cancel-leaves-call-unanswered";
    let mut scenario = scenarios_in(ROOT.as_ref());
    scenario.args(["--exact", "ledger::cancel"]).env("LEDGER_SWITCHES", bug);
    insta::assert_snapshot!(bug, failures(&mut scenario));
}
