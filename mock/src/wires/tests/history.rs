//! What the responder gets: one neutral request, whichever wire carried it.

use rstest::rstest;

use super::*;
use crate::model::Message;
use crate::wires::store::Link;

fn lines(request: &Request) -> Vec<String> {
    request.messages.iter().map(Message::to_string).collect()
}

fn two_calls() -> Reply {
    Reply::new().reasoning("Hm.").text("Paying.").call("pay", json!({})).call("pay", json!({}))
}

const ROUND_TRIP: [&str; 3] = [
    r#"user: "Hi""#,
    r#"assistant: reasoning "Hm.", "Paying.", call pay {} (call_2), call pay {} (call_3)"#,
    "tool: result paid (call_3), result paid (call_2)",
];

fn results(api: Api) -> Vec<Value> {
    vec![result(api, "call_3"), result(api, "call_2")]
}

#[tokio::test]
async fn a_round_trip_reads_the_same_on_every_wire() {
    for api in APIS {
        let bench = Bench::saying(two_calls());
        let reply = replayed(api, &bench.post(api, &greeting(api, false)).await.json());
        bench
            .post(api, &conversation(api, [vec![user(api, "Hi")], reply, results(api)].concat()))
            .await;
        let request = bench.last_request();
        assert_eq!(lines(&request), ROUND_TRIP, "{api:?}");
        let named = |part: &Part| matches!(part, Part::Result { tool, .. } if tool == "pay");
        assert!(request.messages[2].parts.iter().all(named), "{api:?}");
    }
}

#[rstest]
#[case(Api::Responses, json!({
    "instructions": "One.", "text": {"format": {"type": "json_schema", "schema": {"type": "string"}}},
    "tools": [{"type": "web_search"}, {"type": "function", "name": "pay"}],
    "input": [{"role": "developer", "content": "Two."},
              {"role": "user", "content": [{"type": "input_image", "image_url": "data:image/png;base64,AAAAAA=="}]}]}))]
#[case(Api::Chat, json!({
    "response_format": {"type": "json_schema", "json_schema": {"schema": {"type": "string"}}},
    "tools": [{"type": "custom", "custom": {"name": "x"}}, {"type": "function", "function": {"name": "pay"}}],
    "messages": [{"role": "system", "content": "One."}, {"role": "developer", "content": [{"type": "text", "text": "Two."}]},
                 {"role": "user", "content": [{"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAAAA=="}}]}]}))]
#[case(Api::Anthropic, json!({
    "system": [{"type": "text", "text": "One."}, {"type": "text", "text": "Two."}],
    "output_config": {"format": {"type": "json_schema", "schema": {"type": "string"}}},
    "tools": [{"type": "web_search_20250305", "name": "web_search"}, {"name": "pay"}],
    "messages": [{"role": "user", "content": [{"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": "AAAAAA=="}}]}]}))]
#[case(Api::Gemini, json!({
    "system_instruction": {"parts": [{"text": "One."}, {"text": "Two."}]},
    "generationConfig": {"responseJsonSchema": {"type": "string"}, "temperature": -0.5},
    "tools": [{"googleSearch": {}}, {"function_declarations": [{"name": "pay"}]}],
    "contents": {"parts": {"inline_data": {"mime_type": "image/png", "data": "AAAAAA=="}}}}))]
#[tokio::test]
async fn the_prompt_tools_schema_and_files_are_read(#[case] api: Api, #[case] body: Value) {
    let bench = Bench::new();
    bench.post(api, &body).await;
    let request = bench.last_request();
    assert_eq!(request.system, "One.\n\nTwo.");
    assert_eq!(request.tools.iter().map(|tool| &tool.name).collect::<Vec<_>>(), ["pay"]);
    assert_eq!(request.output_schema, Some(json!({"type": "string"})));
    let image = Part::Attachment {
        media_type: "image/png".into(),
        name: String::new(),
        byte_size: Some(4),
    };
    assert_eq!(request.messages[0].parts, [image]);
}

#[tokio::test]
async fn stored_history_is_expanded_however_it_is_named() {
    const API: Api = Api::Responses;
    let bench = Bench::saying(two_calls());
    let first = bench.post(API, &json!({"input": "Hi", "conversation": "conv_1"})).await.json();
    let reference = |item: Value| json!({"type": "item_reference", "id": item["id"]});
    let references = replayed(API, &first).into_iter().map(reference).collect();
    for body in [
        json!({"input": results(API), "conversation": {"id": "conv_1"}}),
        json!({"input": results(API), "previous_response_id": first["id"]}),
        conversation(API, [vec![user(API, "Hi")], references, results(API)].concat()),
    ] {
        assert_eq!(bench.post(API, &body).await.response.status(), 200, "{body}");
        assert_eq!(lines(&bench.last_request()), ROUND_TRIP, "{body}");
    }

    bench.post(API, &json!({"input": "Never mind", "previous_response_id": first["id"]})).await;
    assert_eq!(bench.broken_rules(), ["unanswered-call"]);
}

#[tokio::test]
async fn a_thread_keeps_its_history_its_tools_and_its_prompt() {
    const API: Api = Api::Anthropic;
    let bench = Bench::saying(two_calls());
    let start =
        json!({"thread": {"type": "create"}, "system": "Be brief.", "tools": [{"name": "pay"}]});
    let first = bench.post(API, &with(greeting(API, false), start)).await.json();
    let thread = json!({"thread": {"type": "continue", "previous_message_id": first["id"]}});
    bench.post(API, &with(conversation(API, results(API)), thread.clone())).await;
    let request = bench.last_request();
    assert_eq!(lines(&request), ROUND_TRIP);
    assert!(request.offers("pay") && request.system == "Be brief.");

    bench.post(API, &with(greeting(API, false), thread)).await;
    assert_eq!(bench.broken_rules(), ["unanswered-call"]);
}

#[tokio::test]
async fn a_response_repeats_the_format_and_the_namespace_of_its_request() {
    let bench = Bench::saying(Reply::new().call("pay", json!({})));
    let tools = json!([{"type": "namespace", "name": "billing", "tools": [{"type": "function", "name": "pay"}]}]);
    let body = json!({"input": "Hi", "tools": tools, "text": {"format": {"type": "json_object"}}});
    let response = bench.post(Api::Responses, &body).await.json();
    assert!(bench.last_request().offers("pay"));
    assert_eq!(
        (&response["text"], &response["output"][0]["namespace"]),
        (&body["text"], &json!("billing"))
    );
}

#[tokio::test]
async fn history_that_began_elsewhere_may_open_with_a_result() {
    const API: Api = Api::Responses;
    let bench = Bench::saying(Reply::new().text("Paid."));
    let body = json!({"input": [result(API, "c")], "previous_response_id": "resp_0a4d51"});
    let id = bench.post(API, &body).await.json()["id"].take();
    bench.post(API, &json!({"input": "Thanks", "previous_response_id": id})).await;
    assert_eq!(
        lines(&bench.last_request()),
        ["tool: result paid (c)", r#"assistant: "Paid.""#, r#"user: "Thanks""#]
    );
}

#[test]
fn the_store_forgets_the_oldest_exchange_when_it_is_full() {
    let store = StoredReplies::default();
    for n in 0..70 {
        let (id, request) = (n.to_string(), " ".repeat(1 << 20).into());
        let link = Link { previous: Some((n - 1).to_string()), conversation: None };
        store.keep(Exchange { id, link, request, reply: Vec::new() });
        assert_eq!(store.chain(&n.to_string()).len(), (n + 1).min(63) as usize);
    }
}

#[tokio::test]
async fn a_response_that_continues_itself_is_read_once() {
    let bench = Bench::new();
    let body = json!({"input": "Hi", "previous_response_id": "resp_harness1x1"});
    assert_eq!(bench.post(Api::Responses, &body).await.json()["id"], body["previous_response_id"]);
    bench.post(Api::Responses, &body).await;
    assert_eq!(lines(&bench.last_request()), [r#"user: "Hi""#; 2]);
}

/// Replaces one value, anywhere in `value`, with one of another shape.
fn mangle(value: &mut Value, random: &mut fastrand::Rng) {
    let children: Vec<_> = match value {
        Value::Array(items) => items.iter_mut().collect(),
        Value::Object(fields) => fields.values_mut().collect(),
        _ => Vec::new(),
    };
    match random.choice(children).filter(|_| random.u8(..5) > 0) {
        Some(child) => mangle(child, random),
        None => {
            let shapes = [json!(null), json!(""), json!(-1.5), json!([]), json!({}), json!([[{}]])];
            *value = random.choice(shapes).unwrap();
        }
    }
}

#[tokio::test]
async fn no_shape_of_request_is_refused_when_the_rules_are_off() {
    for api in APIS {
        let bench = Bench::saying(two_calls());
        bench.provider.relax("all").unwrap();
        let reply = replayed(api, &bench.post(api, &greeting(api, false)).await.json());
        let body = conversation(api, [vec![user(api, "Hi")], reply, results(api)].concat());
        let body =
            with(body, rules::tools(api, &[("pay", json!({"type": "object", "properties": {}}))]));
        for seed in 0..300 {
            let (mut body, mut random) = (body.clone(), fastrand::Rng::with_seed(seed));
            (0..3).for_each(|_| mangle(&mut body, &mut random));
            assert_eq!(bench.post(api, &body).await.response.status(), 200, "{body}");
        }
    }
}
