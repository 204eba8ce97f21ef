//! What the client gets: replies, faults and the small routes.

use rstest::rstest;

use super::*;
use crate::model::Usage;

fn random_text(random: &mut fastrand::Rng) -> String {
    let pieces = [
        "a", "word ", "é", "日本", "🦀", "\"", "\\", "\n", "\r\n\r\n", "$", "data: ", "\u{0}",
        "\u{2028}",
    ];
    (0..random.usize(1..40)).map(|_| random.choice(pieces).unwrap()).collect()
}

/// Chat Completions has one place for reasoning, then one for text, then the calls.
fn random_reply(random: &mut fastrand::Rng, api: Api) -> Reply {
    let mut kinds: Vec<_> = (0..random.usize(0..6)).map(|_| random.u8(0..4)).collect();
    if api == Api::Chat {
        kinds.sort_unstable();
    }
    kinds.into_iter().fold(Reply::new().usage(7, 3), |reply, kind| match kind {
        0 => reply.reasoning(random_text(random)),
        1 => reply.text(random_text(random)),
        2 => reply.call("pay", json!({random_text(random): [random_text(random), u64::MAX, 0.1]})),
        _ => reply.call("list", json!({})),
    })
}

fn run_together(parts: Vec<Part>) -> Vec<Part> {
    let mut together = Vec::new();
    parts.into_iter().for_each(|part| accumulate::run_on(&mut together, part));
    together
}

#[tokio::test]
async fn any_reply_in_any_chunking_reassembles_to_itself() {
    for (seed, api) in (0..200).zip(APIS.into_iter().cycle()) {
        let bench = Bench::saying(random_reply(&mut fastrand::Rng::with_seed(seed), api));
        let said = run_together(lock(&bench.seen.reply).parts.clone());

        let read =
            upstream::completion(api, &bench.post(api, &greeting(api, false)).await.response);
        assert_eq!(read.usage, Some(Usage { input: 7, output: 3 }), "seed {seed}");
        assert_eq!(run_together(read.parts), said, "seed {seed}");
        for chunking in [Chunking::Natural, Chunking::Awkward] {
            bench.provider.set_chunking(chunking);
            let stream = bench.post(api, &greeting(api, true)).await;
            let parts = run_together(accumulate::parts(api, stream.text()));
            assert_eq!(parts, said, "seed {seed}, {chunking:?}");
        }
    }
}

#[tokio::test]
async fn only_awkward_chunking_tears_a_character() {
    for api in APIS {
        for (chunking, torn) in [(Chunking::Natural, false), (Chunking::Awkward, true)] {
            let reply =
                Reply::new().text("Ça coûte trente euros, tout compris.").chunking(chunking);
            let stream = Bench::saying(reply).post(api, &greeting(api, true)).await;
            assert!(stream.pieces.len() >= 3, "{api:?}");
            assert_eq!(stream.pieces.iter().any(|piece| str::from_utf8(piece).is_err()), torn);
        }
    }
}

#[tokio::test]
async fn awkward_chunking_interleaves_parallel_calls() {
    let reply = Reply::new().call("a", json!({})).call("b", json!({})).chunking(Chunking::Awkward);
    let stream = Bench::saying(reply).post(Api::Chat, &greeting(Api::Chat, true)).await;
    let index = |event: Value| event["choices"][0]["delta"]["tool_calls"][0]["index"].as_u64();
    let order: Vec<_> = accumulate::events(stream.text()).into_iter().filter_map(index).collect();
    assert_eq!(order, [0, 1, 0, 1, 0, 1, 0, 1]);
}

#[rstest]
#[case(Api::Responses, "response.completed", "max_output_tokens", "response.failed", 500)]
#[case(Api::Chat, "[DONE]", r#""length""#, "server_error", 500)]
#[case(Api::Anthropic, "message_stop", "max_tokens", "overloaded_error", 529)]
#[case(Api::Gemini, "finishReason", "MAX_TOKENS", "UNAVAILABLE", 503)]
#[tokio::test]
async fn a_fault_ends_the_reply_halfway_through_its_last_part(
    #[case] api: Api,
    #[case] ending: &str,
    #[case] token_limit: &str,
    #[case] error: &str,
    #[case] error_status: u16,
) {
    let get = async |fault: fn(Reply) -> Reply, stream| {
        Bench::saying(fault(Reply::new().text("onetwo"))).post(api, &greeting(api, stream)).await
    };
    let half = [Part::Text { text: "one".into() }];
    for (fault, dropped, sign) in [
        (Reply::cut as fn(_) -> _, true, None),
        (Reply::stream_error, false, Some(error)),
        (Reply::truncate, false, Some(token_limit)),
    ] {
        let stream = get(fault, true).await;
        assert_eq!(accumulate::parts(api, stream.text()), half);
        assert_eq!(stream.dropped, dropped);
        assert!(sign.is_none_or(|sign| stream.text().contains(sign)), "{}", stream.text());
        assert!(sign == Some(token_limit) || !stream.text().contains(ending), "{}", stream.text());
    }

    assert!(get(Reply::cut, false).await.dropped);
    assert_eq!(get(Reply::stream_error, false).await.response.status(), error_status);
    let read = upstream::completion(api, &get(Reply::truncate, false).await.response);
    assert_eq!((&*read.parts, read.fault), (&half[..], Some(Fault::Truncated)));
}

#[rstest]
#[case(Api::Responses, "/error/code", "rate_limit_exceeded")]
#[case(Api::Anthropic, "/error/type", "rate_limit_error")]
#[case(Api::Gemini, "/error/status", "RESOURCE_EXHAUSTED")]
#[tokio::test]
async fn a_status_comes_in_the_providers_shape(
    #[case] api: Api,
    #[case] at: &str,
    #[case] kind: &str,
) {
    let got =
        Bench::saying(Reply::new().error(429).retry_after(2)).post(api, &greeting(api, true)).await;
    assert_eq!(got.json().pointer(at).unwrap(), kind);
    let body = Some(got.text().to_owned());
    let fault = Fault::Status { status: 429, message: None, body, retry_after: Some(2) };
    assert_eq!(upstream::completion(api, &got.response).fault, Some(fault));
}

#[tokio::test]
async fn gemini_streams_an_array_unless_it_is_asked_for_events() {
    let mut request = post(Api::Gemini, &greeting(Api::Gemini, true));
    *request.uri_mut() = "/v1beta/models/m:streamGenerateContent".parse().unwrap();
    let got = Bench::saying(Reply::new().text("Twenty-odd letters of text")).send(request).await;
    assert_eq!(got.json()[1]["candidates"][0]["finishReason"], "STOP");
}

#[rstest]
#[case("GET", "/v1/models", 200, "/data/0/id")]
#[case("GET", "/v1/models/gpt-5", 200, "/id")]
#[case("GET", "/v1beta/models", 200, "/models/0/name")]
#[case("POST", "/v1/responses/input_tokens", 200, "/input_tokens")]
#[case("POST", "/v1/messages/count_tokens", 200, "/input_tokens")]
#[case("POST", "/v1beta/models/m:countTokens", 200, "/totalTokens")]
#[case("POST", "/v1/embeddings", 404, "/error/message")]
#[case("POST", "/v1/threads/t/messages", 404, "/error/message")]
#[case("GET", "/v1/responses", 404, "/error/message")]
#[tokio::test]
async fn other_routes_take_no_reply(
    #[case] method: &str,
    #[case] path: &str,
    #[case] status: u16,
    #[case] field: &str,
) {
    let bench = Bench::new();
    let got = bench
        .send(http::Request::builder().method(method).uri(path).body("{}".into()).unwrap())
        .await;
    assert_eq!(got.response.status(), status);
    assert!(got.json().pointer(field).is_some(), "{}", got.text());
    assert!(lock(&bench.seen.requests).is_empty());
    let logged = Vec::from_iter((status == 404).then(|| format!("{method} {path}")));
    assert_eq!(*lock(&bench.seen.unknown_routes), logged);
}

#[rstest]
#[case(Api::Responses, json!({"id": "resp_9", "status": "completed", "output": [
    {"id": "rs_9", "type": "reasoning", "summary": [], "encrypted_content": "UkVBTA=="},
    {"id": "fc_9", "type": "function_call", "call_id": "c", "name": "pay", "arguments": "{}"}]}))]
#[case(Api::Anthropic, json!({"id": "msg_9", "content": [
    {"type": "thinking", "thinking": "Hm.", "signature": "UkVBTA=="},
    {"type": "redacted_thinking", "data": "UkVBTA=="},
    {"type": "tool_use", "id": "c", "name": "pay", "input": {}}]}))]
#[case(Api::Gemini, json!({"responseId": "9", "candidates": [{"content": {"role": "model", "parts": [
    {"functionCall": {"id": "c", "name": "pay", "args": {}}, "thoughtSignature": "UkVBTA=="}]}}]}))]
#[tokio::test]
async fn a_real_providers_signatures_reach_the_app_and_may_come_back(
    #[case] api: Api,
    #[case] real: Value,
) {
    let completion = upstream::completion(api, &Response::new(real.to_string().into()));
    let bench = Bench::serving(completion.clone());
    let got = bench.post(api, &greeting(api, false)).await;
    assert_eq!(upstream::completion(api, &got.response).provider_ids, completion.provider_ids);
    assert!(got.text().contains("UkVBTA=="));
    assert!(bench.post(api, &greeting(api, true)).await.text().contains("UkVBTA=="));

    let history =
        [vec![user(api, "Hi")], replayed(api, &got.json()), vec![result(api, "c")]].concat();
    bench.post(api, &with(conversation(api, history), json!({"model": "gemini-3-pro"}))).await;
    assert_eq!(bench.broken_rules(), [""; 0]);
}

#[rstest]
#[case(
    "/v1/chat/completions",
    r#"{"stream":true,"stream_options":{},"n":1.50}"#,
    "/v1/chat/completions",
    r#"{"n":1.50}"#
)]
#[case(
    "/v1beta/models/m:streamGenerateContent?alt=sse&key=k",
    "{ }",
    "/v1beta/models/m:generateContent?key=k",
    "{ }"
)]
fn a_request_is_passed_on_without_its_stream(
    #[case] path: &str,
    #[case] body: &'static str,
    #[case] new_path: &str,
    #[case] new_body: &str,
) {
    let request = upstream::unstreamed(&http::Request::post(path).body(body.into()).unwrap());
    assert_eq!((&*request.uri().to_string(), &**request.body()), (new_path, new_body.as_bytes()));
}
