use serde_json::json;

use super::*;
use crate::model::{Message, Role, ToolSpec};

fn asking(text: &str) -> Request {
    Request {
        tools: [ToolSpec { name: "pay".into(), ..ToolSpec::default() }].into(),
        messages: vec![Message { role: Role::User, parts: vec![Part::Text { text: text.into() }] }],
        ..Request::default()
    }
}

fn say(text: &str) -> Reply {
    Reply::new().text(text)
}

/// What `owner` is told, or why it is not.
fn answer(model: &Model, text: &str, owner: Owner) -> String {
    match model.take(&asking(text), Some(owner)) {
        Ok(taken) => taken.completion.text(),
        Err(mismatch) => mismatch.message,
    }
}

const EXHAUSTED: &str = "the script has no reply for this request";

#[test]
fn routed_replies_come_first_then_the_queue_then_the_newest_repeat() {
    let model = Model::new()
        .reply(say("old").repeat())
        .reply(say("new").repeat())
        .reply(say("plain"))
        .reply(say("routed").when("refund"));
    let answers = ["refund", "refund", "refund", "hello"].map(|text| answer(&model, text, 1));
    assert_eq!(answers, ["routed", "plain", "new", "new"]);
}

#[test]
fn only_replies_that_had_to_be_taken_are_unused() {
    let model = Model::new()
        .reply(say("a").repeat().when("x"))
        .reply(say("b"))
        .reply(say("c").optional())
        .reply(say("d").when("x"));
    let positions: Vec<_> = model.unused().into_iter().map(|(at, _)| at).collect();
    assert_eq!(positions, [1, 3]);
}

#[test]
fn an_optional_reply_is_for_the_run_that_took_the_one_before() {
    let model = Model::new().reply(say("first")).reply(say("extra").optional()).reply(say("next"));
    let answers = [1, 2, 1].map(|owner| answer(&model, "hi", owner));
    assert_eq!(answers, ["first", "next", "extra"]);
}

#[test]
fn an_optional_reply_goes_when_its_run_ends_even_if_it_was_queued_late() {
    let model = Model::new().reply(say("first"));
    answer(&model, "hi", 1);
    model.extend(Model::new().reply(say("extra").optional()).reply(say("more").optional()));
    model.end(2);
    assert_eq!(answer(&model, "hi", 2), EXHAUSTED);
    assert_eq!(answer(&model, "hi", 1), "extra");
    model.end(1);
    assert_eq!(answer(&model, "hi", 1), EXHAUSTED);
}

#[test]
fn an_optional_reply_outlives_other_runs_until_the_one_before_is_taken() {
    let model = Model::new().reply(say("first")).reply(say("extra").optional());
    model.end(7);
    assert_eq!([1, 1].map(|owner| answer(&model, "hi", owner)), ["first", "extra"]);
}

#[test]
fn only_a_reply_with_a_delay_is_delayed() {
    let model = Model::new().reply(Reply::new().delay(Duration::from_secs(1))).reply(Reply::new());
    assert_eq!(
        [1, 2].map(|_| model.take(&asking("hi"), None).unwrap().is_delayed()),
        [true, false]
    );
}

#[test]
fn each_call_gets_a_fresh_id() {
    let model = Model::new().reply(Reply::new().call("pay", json!({})).repeat());
    let ids =
        [1, 2].map(|_| model.take(&asking("hi"), None).unwrap().completion.parts[0].to_string());
    assert_eq!(ids, ["call pay {} (call_1)", "call pay {} (call_2)"]);
}

#[test]
fn a_call_to_a_tool_that_is_not_offered_is_a_mismatch_unless_unlisted() {
    let call = Reply::new().call("pai", json!({}));
    let model = Model::new().reply(call.clone()).reply(call.unlisted());
    assert_eq!(answer(&model, "hi", 1), "the script calls `pai`, which the request does not offer");
    assert_eq!(answer(&model, "hi", 1), "");
}

#[test]
fn a_computed_reply_sees_the_request() {
    let model =
        Model::new().reply(Reply::new().compute(|request| say(&request.messages[0].text())));
    assert_eq!(answer(&model, "echo", 1), "echo");
}

#[tokio::test]
async fn a_release_frees_the_oldest_waiter_or_else_a_queued_reply() {
    let model =
        Model::new().reply(say("gone").hold()).reply(say("a").hold()).reply(say("b").hold());
    let take = || model.take(&asking("hi"), None).unwrap();
    let (gone, waiting) = (take(), take());
    drop(gone);
    assert!(waiting.is_held() && model.release());
    assert_eq!(waiting.ready().await.text(), "a");
    assert!(model.release() && !take().is_held());
    assert!(!model.release());
}

#[test]
fn optional_replies_in_a_row_wait_together_for_the_one_before() {
    let model =
        Model::new().reply(say("first")).reply(say("a").optional()).reply(say("b").optional());
    model.end(7);
    assert_eq!([1, 1, 1].map(|owner| answer(&model, "hi", owner)), ["first", "a", "b"]);
}

#[test]
fn an_optional_reply_that_is_queued_late_follows_only_a_run_that_goes_on() {
    let answer_after_the_end_of = |ended| {
        let model = Model::new().reply(say("first"));
        answer(&model, "hi", 1);
        model.end(ended);
        model.push(say("extra").optional());
        answer(&model, "hi", 2)
    };
    assert_eq!([1, 3].map(answer_after_the_end_of), ["extra", EXHAUSTED]);
}

#[test]
fn a_live_provider_is_asked_only_where_the_script_has_nothing() {
    let has_reply = |reply| Model::new().reply(reply).has_reply_for(&asking("hi"), None);
    assert_eq!(
        [say("a"), say("a").repeat(), say("a").when("bye")].map(has_reply),
        [true, true, false]
    );
    assert_eq!(Model::new().next_call_id(), "call_1");
}

#[test]
fn a_mismatch_names_the_next_step() {
    let help = |tool, request: Request| {
        let model = Model::new().reply(Reply::new().call(tool, json!({})));
        model.take(&request, None).err().unwrap().notes.pop().unwrap()
    };
    assert_eq!(help("pays", asking("hi")), "help: did you mean `pay`?");
    assert_eq!(help("ship", asking("hi")), "help: call one of `pay`, or mark the reply `unlisted`");
    assert!(help("ship", Request::default()).contains("side call"));
}

#[test]
fn holds_that_were_given_up_are_forgotten_and_the_rest_are_not() {
    let model = Model::new().reply(say("held").hold().repeat());
    let _waiting = model.take(&asking("hi"), None).unwrap();
    (0..100).for_each(|_| drop(model.take(&asking("hi"), None)));
    assert!(lock(&model.0).held.len() < 10);
    assert!(model.release());
}

#[test]
fn the_mocks_own_complaint_is_no_reply() {
    let reply = Model::new().reply(Reply::new().error(400)).take(&asking("hi"), None).unwrap();
    assert_eq!([reply, Taken::refusal("no")].map(|taken| taken.is_refusal()), [false, true]);
}
