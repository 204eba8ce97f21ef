//! Whatever a test asserts about the app must have come from the app.

use harness_test::prelude::*;
use rstest::rstest;

use crate::{Trial, call};

fn tool_asks_the_model() -> String {
    call("post_to_mock", json!({ "method": "POST", "path": "/v1/responses" }))
}

#[test]
fn a_tools_own_request_under_call_takes_the_scripts_reply() {
    let check = "expect --at /toolCalls/0/output --contains 'A summary.'";
    Trial::of(&format!("model --text 'A summary.'\n{}{check}", tool_asks_the_model())).passes();
    Trial::of(&tool_asks_the_model()).fails_saying("the script has no reply for this request");
}

#[rstest]
fn what_was_not_measured_cannot_be_expected(
    #[values(
        "model --text Hi\nsend imp Hi --no-wait",
        "model --text Hi --hold\nsend imp Hi --no-wait\nrun imp t1 r1",
        "model --text Hi --hold\nsend imp Hi --no-wait\nsend imp More --thread t1 --queue",
        "model --text Hi --hold\nsend imp Hi --no-wait\nsend imp More --thread t1 --steer",
        "model --call keep {}\nsend imp Hi\nsend imp More --thread t1 --steer",
        "model --call keep {}\nsend imp Hi\nrespond imp t1 --submit 1 --no-wait"
    )]
    commands: &str,
    #[values(r#"'{"stateChanges": []}'"#, "--at /stateChanges []", "--lacks kept")] check: &str,
) {
    Trial::of(&format!("{commands}\nexpect {check}")).fails_saying("was not measured");
}

#[test]
fn a_tool_that_panics_is_an_error() {
    let check =
        r#"expect '{"toolCalls": [{"state": "output-error"}], "troubles": [{"kind": "panic"}]}'"#;
    Trial::of(&(call("misbehave", json!({ "fault": "panic" })) + check)).passes();
}

#[rstest]
#[case::approved(true, ToolState::Dropped, &[TroubleKind::CallDropped])]
#[case::rejected(false, ToolState::Denied, &[])]
#[harness_test::test]
async fn a_call_that_the_app_drops_is_not_called_cancelled(
    #[case] approved: bool,
    #[case] state: ToolState,
    #[case] troubles: &[TroubleKind],
) -> Result<()> {
    let app = |env: Env| {
        App::new().agent("careless", move |cx: RunContext| {
            let (model, tool) =
                (env.model(), json!({ "name": "refund", "input_schema": { "type": "object" } }));
            async move {
                let messages = json!([{ "role": "user", "content": cx.text() }]);
                let body =
                    json!({ "model": "m", "max_tokens": 9, "messages": messages, "tools": [tool] });
                model
                    .send(http::Request::post("/v1/messages").body(body.to_string().into())?)
                    .await;
                cx.ask(Ask::approval("refund")).await;
                Ok(Ending::Done)
            }
        })
    };
    let runtime = create_test_runtime(app, Model::new()).await?;
    let call = runtime.client("default")?.call("careless", "refund", json!({}));
    let turn = call.resume(json!({ "approved": approved })).await?;
    turn.tool("refund").assert_state(state);
    turn.troubles().assert_exactly(troubles);
    Ok(())
}

#[rstest]
#[case::while_it_runs("model --text Done --hold", "--no-wait")]
#[case::after_another_tool("model --call echo '{\"value\": 1}'\nmodel --text Done", "")]
fn a_second_answer_is_told_that_the_ask_has_had_one(#[case] replies: &str, #[case] flag: &str) {
    let answer = "respond imp t1 --submit 1";
    Trial::of(&format!(
        "model --call keep {{}}\n{replies}\nsend imp Hi\n{answer} {flag}\n{answer}"
    ))
    .fails_saying("act_1 is already answered");
}
