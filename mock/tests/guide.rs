//! The mock on its own, as docs/mock.md shows it.

use harness_test_mock::{MockProvider, Model, Reply};
use rstest::rstest;
use serde_json::{Value, json};

/// Stands for the code under test.
fn ask(base_url: &str, question: &str) -> Result<String, ureq::Error> {
    let request =
        json!({ "model": "gpt-5", "messages": [{ "role": "user", "content": question }] });
    let reply = post(&format!("{base_url}/v1/chat/completions"), &request)?;
    let reply: Value = reply.parse().expect("the reply is JSON");
    Ok(reply["choices"][0]["message"]["content"].as_str().unwrap_or_default().to_owned())
}

fn post(url: &str, request: &Value) -> Result<String, ureq::Error> {
    ureq::post(url)
        .config()
        .proxy(None)
        .build()
        .send(request.to_string())?
        .body_mut()
        .read_to_string()
}

#[test]
fn it_answers_from_the_script() {
    let model = Model::new().reply(Reply::new().text("Paris"));
    let provider = MockProvider::start(model);
    let answer = ask(provider.url(), "What is the capital of France?").unwrap();

    assert_eq!(answer, "Paris");
    let requests = provider.requests();
    assert_eq!(requests.len(), 1);
    assert_eq!(requests[0].model, "gpt-5");
    assert_eq!(requests[0].messages[0].text(), "What is the capital of France?");
}

#[test]
fn a_script_has_faults_conditions_and_computed_replies() {
    let model = Model::new()
        .reply(Reply::new().error(429).retry_after(1))
        .reply(Reply::new().text("Paris"))
        .reply(Reply::new().when("Write a title").text("Capitals").repeat())
        .reply(Reply::new().compute(|request| Reply::new().text(&request.model)));
    let provider = MockProvider::start(model);

    assert!(matches!(ask(provider.url(), "France?"), Err(ureq::Error::StatusCode(429))));
    let answers = ["Write a title", "France?", "Who are you?"].map(|it| ask(provider.url(), it));
    assert_eq!(answers.map(Result::unwrap), ["Capitals", "Paris", "gpt-5"]);
}

#[test]
fn a_clone_of_the_model_adds_replies_later() {
    let model = Model::new();
    let provider = MockProvider::start(model.clone());
    model.push(Reply::new().text("Paris"));
    assert_eq!(ask(provider.url(), "France?").unwrap(), "Paris");
}

#[rstest]
#[case::responses(harness_test_mock::Api::Responses, "/v1/responses", json!({ "input": "France?" }))]
#[case::chat(harness_test_mock::Api::Chat, "/v1/chat/completions", json!({ "messages": [{ "role": "user", "content": "France?" }] }))]
#[case::anthropic(harness_test_mock::Api::Anthropic, "/v1/messages", json!({ "max_tokens": 9, "messages": [{ "role": "user", "content": "France?" }] }))]
#[case::gemini(harness_test_mock::Api::Gemini, "/v1beta/models/m:generateContent", json!({ "contents": [{ "role": "user", "parts": [{ "text": "France?" }] }] }))]
fn one_script_serves_every_wire(
    #[case] api: harness_test_mock::Api,
    #[case] path: &str,
    #[case] mut request: Value,
    #[values(false, true)] stream: bool,
) {
    let provider = MockProvider::start(Model::new().reply(Reply::new().text("Paris")));
    let mut url = format!("{}{path}", provider.url());
    if api != harness_test_mock::Api::Gemini {
        (request["model"], request["stream"]) = ("m".into(), stream.into());
    } else if stream {
        url = url.replace("generateContent", "streamGenerateContent?alt=sse");
    }

    let reply = post(&url, &request).unwrap();
    assert!(reply.contains(r#""Paris""#), "{reply}");
    assert_eq!(reply.contains("data: "), stream);
    let [sent] = &provider.requests()[..] else { panic!("there was one request") };
    assert_eq!((sent.api, &*sent.model, sent.stream), (api, "m", stream));
    assert_eq!(sent.last_user_text().unwrap(), "France?");
}

#[test]
fn a_rule_can_be_switched_off() {
    let model = Model::new().reply(Reply::new().text("Hello"));
    let provider = MockProvider::start(model).lenient("no-messages");

    let request = json!({ "model": "gpt-5", "messages": [] });
    post(&format!("{}/v1/chat/completions", provider.url()), &request).unwrap();
}

#[test]
fn a_test_can_expect_a_failure() {
    let provider = MockProvider::start(Model::new());
    assert!(ask(provider.url(), "France?").is_err());

    let failures = provider.take_failures();
    assert_eq!(failures.len(), 1);
    assert!(failures[0].contains("the script has no reply for this request"));
}

/// The client blocks the only thread of the test, and its clock is paused.
#[tokio::test(start_paused = true)]
async fn it_works_inside_a_runtime() {
    let reply = Reply::new().text("Paris").delay(std::time::Duration::from_nanos(1));
    let provider = MockProvider::start(Model::new().reply(reply));
    assert_eq!(ask(provider.url(), "France?").unwrap(), "Paris");
}
