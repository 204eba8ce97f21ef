//! Each way in which the mock fails a test, though the client has swallowed the error.

use std::panic::{UnwindSafe, catch_unwind};

use harness_test_mock::{MockProvider, Model, Reply};
use insta::assert_snapshot;
use serde_json::{Value, json};

fn failure_of(test: impl FnOnce() + UnwindSafe) -> String {
    *catch_unwind(test).expect_err("the test fails").downcast().expect("it has a message")
}

fn post(provider: &MockProvider, path: &str, request: &Value) {
    let post = ureq::post(format!("{}{path}", provider.url())).config().proxy(None).build();
    post.send(request.to_string()).ok();
}

fn chat(provider: &MockProvider, messages: Value) {
    let tools = json!([{ "type": "function", "function": { "name": "weather" } }]);
    let request = json!({ "model": "gpt-5", "messages": messages, "tools": tools });
    post(provider, "/v1/chat/completions", &request);
}

fn user(text: &str) -> Value {
    json!({ "role": "user", "content": text })
}

#[test]
fn a_rejected_request() {
    let call = json!({ "id": "call_1", "function": { "name": "weather", "arguments": "{}" } });
    let called = json!({ "role": "assistant", "tool_calls": [call] });
    let failure = failure_of(|| {
        let model = Model::new().reply(Reply::new().text("Sunny"));
        let provider = MockProvider::start(model);
        chat(&provider, json!([user("Is it raining?"), called, user("Well?")]));
        assert_eq!(provider.requests().len(), 1);
    });
    assert_snapshot!(failure);
}

#[test]
fn a_request_with_no_reply() {
    let failure = failure_of(|| {
        let provider = MockProvider::start(Model::new());
        chat(&provider, json!([user("Is it raining?")]));
    });
    assert_snapshot!(failure);
}

#[test]
fn a_side_call_with_no_reply() {
    let failure = failure_of(|| {
        let provider = MockProvider::start(Model::new());
        post(&provider, "/v1/responses", &json!({ "model": "gpt-5", "input": "Write a title" }));
    });
    assert_snapshot!(failure);
}

#[test]
fn an_unused_reply() {
    let failure = failure_of(|| {
        let model = Model::new().reply(Reply::new().call("weather", json!({})));
        let provider = MockProvider::start(model.reply(Reply::new().text("Sunny")));
        chat(&provider, json!([user("Is it raining?")]));
    });
    assert_snapshot!(failure);
}

#[test]
fn no_request_at_all() {
    let failure = failure_of(|| {
        let _provider = MockProvider::start(Model::new().reply(Reply::new().text("Sunny")));
    });
    assert_snapshot!(failure);
}

#[test]
fn an_unserved_post() {
    let failure = failure_of(|| {
        let provider = MockProvider::start(Model::new());
        post(&provider, "/v1/embeddings", &json!({}));
    });
    assert_snapshot!(failure);
}

#[test]
fn a_computed_reply_that_panics() {
    let failure = failure_of(|| {
        let reply = Reply::new().compute(|request| panic!("{} is the wrong model", request.model));
        let provider = MockProvider::start(Model::new().reply(reply));
        chat(&provider, json!([user("Is it raining?")]));
    });
    assert_snapshot!(failure);
}

#[test]
fn a_misspelt_rule() {
    let failure = failure_of(|| drop(MockProvider::start(Model::new()).lenient("no-message")));
    assert_snapshot!(failure);
}

#[test]
fn an_unserved_get_fails_nothing() {
    let provider = MockProvider::start(Model::new());
    let get = ureq::get(format!("{}/health", provider.url())).config().proxy(None).build();
    assert!(matches!(get.call(), Err(ureq::Error::StatusCode(404))));
}

/// A second panic would abort the process.
#[test]
#[should_panic = "the test's own failure"]
fn a_test_that_has_failed_keeps_its_own_panic() {
    let provider = MockProvider::start(Model::new().reply(Reply::new().text("Sunny")));
    chat(&provider, json!([]));
    panic!("the test's own failure");
}
