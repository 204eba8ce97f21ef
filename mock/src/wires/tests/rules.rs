//! Each rule, with a request that breaks it and its nearest valid neighbour.

use Api::{Anthropic, Chat, Gemini, Responses};

use super::*;

/// A rule, a wire, a request that it refuses, and one that it accepts.
type Case = (Rule, Api, Value, Value);

/// A history in shorthand: `u` is the user, `s` the system, `c1` a call and `r1` its result.
fn history(api: Api, shorthand: &str) -> Value {
    let message = |word: &str| match word.split_at(1) {
        ("c", id) => call(api, id),
        ("r", id) => result(api, id),
        ("s", _) => json!({"role": "system", "content": "Be brief."}),
        _ => user(api, "Hi"),
    };
    conversation(api, shorthand.split_whitespace().map(message).collect::<Vec<_>>())
}

pub(super) fn tools(api: Api, tools: &[(&str, Value)]) -> Value {
    let declare = |(name, schema): &(&str, Value)| match api {
        Responses => json!({"type": "function", "name": name, "parameters": schema}),
        Chat => json!({"type": "function", "function": {"name": name, "parameters": schema}}),
        Anthropic => json!({"name": name, "input_schema": schema}),
        Gemini => json!({"functionDeclarations": [{"name": name, "parameters": schema}]}),
    };
    json!({"tools": tools.iter().map(declare).collect::<Vec<_>>()})
}

/// `body`, with the field at `pointer` set.
fn set(mut body: Value, pointer: &str, value: impl Into<Value>) -> Value {
    let (parent, key) = pointer.rsplit_once('/').unwrap();
    body.pointer_mut(parent).unwrap()[key] = value.into();
    body
}

/// Two requests that differ in one field.
fn field(rule: Rule, api: Api, body: &Value, pointer: &str, bad: Value, good: Value) -> Case {
    (rule, api, set(body.clone(), pointer, bad), set(body.clone(), pointer, good))
}

fn pairing() -> Vec<Case> {
    let mut cases = Vec::new();
    let mut add = |rule, apis: &[Api], bad: &str, good: &str| {
        cases.extend(apis.iter().map(|&api| (rule, api, history(api, bad), history(api, good))));
    };
    add(Rule::NoMessages, &APIS, "", "u");
    add(Rule::UnansweredCall, &APIS, "u c1 u", "u c1 r1 u");
    add(Rule::UnansweredCall, &APIS, "u c1", "u c1 r1");
    add(Rule::UnansweredCall, &[Responses, Anthropic, Gemini], "u c1 c2 r2", "u c1 c2 r2 r1");
    add(Rule::UnansweredCall, &[Chat, Anthropic, Gemini], "u c1 u r1", "u c1 r1 u");
    add(Rule::UnansweredCall, &[Responses], "u c1 u r2", "u c1 u r1");
    add(Rule::UnansweredCall, &[Chat], "u c1 c2 r1 r2", "u c1 r1 c2 r2");
    add(Rule::UnansweredCall, &[Chat], "u c1 s r1", "s u c1 r1 s");
    add(Rule::UnansweredCall, &[Gemini], "u c1 c2 r", "u c1 c2 r r");
    add(Rule::OrphanResult, &APIS, "u r1", "u c1 r1");
    add(Rule::OrphanResult, &APIS, "u c1 r1 r2", "u c1 r1 c2 r2");
    add(Rule::DuplicateCallId, &[Anthropic], "u c1 r1 c1 r1", "u c1 r1 c2 r2");
    add(Rule::DuplicateResult, &[Anthropic], "u c1 r1 r1", "u c1 r1");
    add(Rule::OpeningCall, &[Gemini], "c1 r1", "u c1 r1");
    add(Rule::CallId, &[Anthropic], "u ca.1 ra.1", "u ca-1 ra-1");
    let [long, longest] = [65, 64].map(|n| format!("u c{0} r{0}", "x".repeat(n)));
    add(Rule::CallId, &[Responses, Chat], &long, &longest);
    cases
}

fn fields() -> Vec<Case> {
    let [responses, chat, anthropic, gemini] = APIS.map(|api| history(api, "u c1 r1"));
    let failed = set(anthropic.clone(), "/messages/2/content/0/is_error", true);
    let said = json!({"role": "assistant", "content": "Sure"});
    let prefilled = conversation(Anthropic, [user(Anthropic, "Hi"), said]);
    let calls = |n| json!(vec![&call(Chat, "1")["tool_calls"][0]; n]);
    let block = |text| json!([{"type": "text", "text": text}]);
    let response = "/contents/2/parts/0/functionResponse";
    vec![
        field(Rule::EmptyContent, Chat, &chat, "/messages/2/content", json!(null), json!("")),
        field(
            Rule::EmptyContent,
            Anthropic,
            &anthropic,
            "/messages/0/content",
            block(""),
            block("a"),
        ),
        field(
            Rule::EmptyContent,
            Anthropic,
            &anthropic,
            "/messages/0/content",
            json!([]),
            json!("a"),
        ),
        field(
            Rule::EmptyContent,
            Gemini,
            &gemini,
            "/contents/0/parts",
            json!([]),
            json!([{"text": ""}]),
        ),
        field(
            Rule::EmptyContent,
            Gemini,
            &gemini,
            "/contents/0/parts",
            json!([{}]),
            json!([{"text": "a"}, {"new": 1}]),
        ),
        field(Rule::CallCount, Chat, &prefilled, "/messages/1/tool_calls", json!([]), json!(null)),
        field(Rule::CallCount, Chat, &chat, "/messages/1/tool_calls", calls(129), calls(128)),
        field(Rule::ResultShape, Responses, &responses, "/input/2/output", json!(null), json!("")),
        field(
            Rule::ResultShape,
            Anthropic,
            &failed,
            "/messages/2/content/0/content",
            json!(""),
            json!("no"),
        ),
        field(
            Rule::ResultShape,
            Gemini,
            &gemini,
            &format!("{response}/name"),
            json!(""),
            json!("pay"),
        ),
        field(
            Rule::ResultShape,
            Gemini,
            &gemini,
            &format!("{response}/response"),
            json!([]),
            json!({}),
        ),
        field(
            Rule::Prefill,
            Anthropic,
            &prefilled,
            "/model",
            json!("claude-opus-4-6"),
            json!("claude-opus-4-20250514"),
        ),
        field(
            Rule::Prefill,
            Anthropic,
            &prefilled,
            "/model",
            json!("claude-opus-5"),
            json!("claude-3-7-sonnet-latest"),
        ),
        field(Rule::ItemId, Responses, &responses, "/input/1/id", json!("call_1"), json!("fc_1")),
        field(
            Rule::DuplicateItem,
            Responses,
            &set(responses.clone(), "/input/1/id", "fc_1"),
            "/input/2/id",
            json!("fc_1"),
            json!("fc_2"),
        ),
        field(
            Rule::Signature,
            Gemini,
            &gemini,
            "/model",
            json!("gemini-3-pro"),
            json!("gemini-2.5-pro"),
        ),
        (
            Rule::Signature,
            Gemini,
            set(gemini.clone(), "/model", "gemini-3.1-pro"),
            set(history(Gemini, "u c1 r1 u"), "/model", "gemini-3.1-pro"),
        ),
    ]
}

fn declarations() -> Vec<Case> {
    let object = |property| json!({"type": "object", "properties": {"p": property}});
    let offering = |api, list: &[(&str, Value)]| with(history(api, "u"), tools(api, list));
    let named = |api, names: &[&str]| {
        offering(api, &names.iter().map(|&name| (name, object(json!({})))).collect::<Vec<_>>())
    };
    let mut cases = Vec::new();
    let mut names = |rule, api, bad: &[&str], good: &[&str]| {
        cases.push((rule, api, named(api, bad), named(api, good)));
    };
    for (api, limit) in [(Responses, 128), (Chat, 64), (Anthropic, 128), (Gemini, 128)] {
        names(Rule::ToolName, api, &["pay now"], &["pay-now"]);
        names(Rule::ToolName, api, &[&"x".repeat(limit + 1)], &[&"x".repeat(limit)]);
    }
    names(Rule::ToolName, Gemini, &["1pay"], &["_1.pay:now"]);
    names(Rule::DuplicateTool, Anthropic, &["a", "a"], &["a", "b"]);
    names(Rule::DuplicateTool, Gemini, &["a", "a"], &["a", "b"]);
    let many: Vec<_> = (0..513).map(|n| format!("t{n}")).collect();
    let many: Vec<_> = many.iter().map(String::as_str).collect();
    names(Rule::ToolCount, Chat, &many[..129], &many[..128]);
    names(Rule::ToolCount, Gemini, &many, &many[..512]);

    let (array, strings) =
        (json!({"type": "array"}), json!({"type": "array", "items": {"type": "string"}}));
    for (api, bad, good) in [
        (Chat, json!({"type": "object"}), object(json!({"type": "object"}))),
        (Chat, object(array.clone()), object(strings.clone())),
        (Anthropic, json!({"anyOf": []}), object(json!({"anyOf": []}))),
        (Gemini, object(array), object(strings)),
        (Gemini, object(json!({"const": 1})), json!({"properties": {"const": {}}})),
        (Gemini, object(json!({"type": ["string", "null"]})), object(json!({"type": "string"}))),
    ] {
        cases.push((
            Rule::ToolSchema,
            api,
            offering(api, &[("a", bad)]),
            offering(api, &[("a", good)]),
        ));
    }

    let closed = |schema| with(schema, json!({"additionalProperties": false, "required": ["p"]}));
    for (api, tool) in [(Responses, "/tools/0"), (Chat, "/tools/0/function")] {
        let strict = |schema| set(offering(api, &[("a", schema)]), &format!("{tool}/strict"), true);
        let good = strict(closed(object(closed(object(json!({}))))));
        cases.push((
            Rule::StrictSchema,
            api,
            strict(closed(object(object(json!({}))))),
            good.clone(),
        ));
        cases.push(field(
            Rule::StrictSchema,
            api,
            &good,
            &format!("{tool}/parameters/required"),
            json!([]),
            json!(["p"]),
        ));
    }
    cases
}

/// The rules about sending back what the mock said.
async fn replays() -> Vec<Case> {
    let bench = Bench::saying(Reply::new().reasoning("Hm.").call("pay", json!({})));
    let round_trip = async |api, store: bool| {
        let reply = bench.post(api, &set(greeting(api, false), "/store", store)).await.json();
        let messages = [vec![user(api, "Hi")], replayed(api, &reply), vec![result(api, "call_1")]];
        (conversation(api, messages.concat()), reply["id"].clone())
    };
    let (stored, stored_id) = round_trip(Responses, true).await;
    let (unstored, unstored_id) = round_trip(Responses, false).await;
    let (anthropic, _) = round_trip(Anthropic, true).await;
    let (gemini, _) = round_trip(Gemini, true).await;

    let altered = |rule, api, good: &Value, pointer, bad: Value| {
        (rule, api, set(good.clone(), pointer, bad), good.clone())
    };
    let items = |indexes: &[usize]| {
        conversation(
            Responses,
            indexes.iter().map(|&i| stored["input"][i].clone()).collect::<Vec<_>>(),
        )
    };
    let no_reasoning = items(&[0, 2, 3]);
    let thinking = &anthropic["messages"][1]["content"][0];
    let thought = |blocks| {
        conversation(
            Anthropic,
            [
                user(Anthropic, "Hi"),
                json!({"role": "assistant", "content": blocks}),
                user(Anthropic, "Hi"),
            ],
        )
    };
    let chained =
        json!({"input": [result(Responses, "call_1")], "previous_response_id": stored_id});
    vec![
        altered(Rule::PreviousResponse, Responses, &chained, "/previous_response_id", unstored_id),
        altered(Rule::PreviousResponse, Responses, &chained, "/conversation", json!("conv_1")),
        altered(
            Rule::UnstoredItem,
            Responses,
            &unstored,
            "/input/1/encrypted_content",
            json!(null),
        ),
        altered(
            Rule::Signature,
            Responses,
            &stored,
            "/input/1/encrypted_content",
            unstored["input"][1]["encrypted_content"].clone(),
        ),
        altered(
            Rule::Signature,
            Anthropic,
            &anthropic,
            "/messages/1/content/0/thinking",
            json!("Hm!"),
        ),
        altered(
            Rule::Signature,
            Anthropic,
            &anthropic,
            "/messages/1/content/0/signature",
            json!(""),
        ),
        altered(
            Rule::Signature,
            Gemini,
            &set(gemini, "/model", "gemini-3-pro"),
            "/contents/1/parts/1/thoughtSignature",
            json!("harness0"),
        ),
        (
            Rule::MissingReasoning,
            Responses,
            no_reasoning.clone(),
            set(no_reasoning, "/input/1/id", json!(null)),
        ),
        (Rule::DanglingReasoning, Responses, items(&[0, 1, 0]), items(&[0, 1, 2, 3, 0])),
        (
            Rule::DanglingReasoning,
            Anthropic,
            thought(json!([thinking])),
            thought(json!([thinking, {"type": "text", "text": "a"}])),
        ),
    ]
}

#[tokio::test]
async fn each_rule_refuses_a_request_and_accepts_its_neighbour() {
    let cases = [pairing(), fields(), declarations(), replays().await].concat();
    let mut untested = Rule::ALL.to_vec();
    for (rule, api, bad, good) in cases {
        untested.retain(|other| *other != rule);
        let bench = Bench::new();
        let accepted = bench.post(api, &good).await;
        assert_eq!(accepted.response.status(), 200, "{api:?} {good}\n{}", accepted.text());

        let refused = bench.post(api, &bad).await;
        assert_eq!(bench.broken_rules(), [rule.name()], "{api:?} {bad}");
        assert_eq!(refused.response.status(), if rule == Rule::UnstoredItem { 404 } else { 400 });
        assert_eq!(refused.json()["error"]["message"], lock(&bench.seen.rejections)[0].message);
        assert_eq!(lock(&bench.seen.requests).len(), 1, "a refused request takes no reply");

        bench.provider.relax(rule.name()).unwrap();
        bench.post(api, &bad).await;
        assert!(!bench.broken_rules()[1..].contains(&rule.name()), "{api:?} {bad}");
    }
    assert_eq!(untested, [Rule::InvalidJson, Rule::BodyTooLarge]);
}

#[tokio::test]
async fn a_body_that_cannot_be_read_is_refused_even_with_the_rules_off() {
    let bench = Bench::new();
    bench.provider.relax("all").unwrap();
    let padded = |size| [&b"{}"[..], &vec![b' '; size - 2]].concat();
    for (body, status) in [
        (b"{".to_vec(), 400),
        (b"\"\xff\"".to_vec(), 400),
        (b"[".repeat(10_000), 400),
        (padded(BODY_LIMIT + 1), 413),
        (padded(BODY_LIMIT), 200),
    ] {
        let request = http::Request::post("/v1/messages").body(body.into()).unwrap();
        assert_eq!(bench.send(request).await.response.status(), status);
    }
    assert_eq!(
        bench.broken_rules(),
        ["invalid-json", "invalid-json", "invalid-json", "body-too-large"]
    );
}

#[rstest::rstest]
#[case("u c1 r1 c2 u", 3, &["assistant: call pay {} (2)", r#"user: "Hi""#])]
#[case("u c1", 1, &["assistant: call pay {} (1)", "(the history ends here)"])]
#[case("u r1", 1, &[r#"user: "Hi""#, "tool: result"])]
#[case("r1", 0, &["tool: result"])]
#[tokio::test]
async fn a_rejection_shows_the_messages_at_fault(
    #[case] messages: &str,
    #[case] at: usize,
    #[case] starts: &[&str],
) {
    let bench = Bench::new();
    let refused = bench.post(Chat, &history(Chat, messages)).await;
    assert_eq!(refused.json()["error"]["param"], format!("messages.[{at}].role"));
    let evidence = &lock(&bench.seen.rejections)[0].evidence;
    assert_eq!(evidence.len(), starts.len(), "{evidence:?}");
    assert!(
        evidence.iter().zip(starts).all(|(line, start)| line.starts_with(start)),
        "{evidence:?}"
    );
}

#[test]
fn the_rules_without_which_a_body_cannot_be_read_stay_on() {
    let relaxed = ["invalid-json", "body-too-large", "tool-name"]
        .map(|rule| Bench::new().provider.relax(rule).is_ok());
    assert_eq!(relaxed, [false, false, true]);
}

#[test]
fn a_misspelt_rule_is_refused_with_the_likely_one() {
    let error = Bench::new().provider.relax("unanswered_calls").unwrap_err();
    assert!(format!("{error:#}").contains("did you mean `unanswered-call`?"), "{error:#}");
}

#[test]
fn the_docs_list_every_rule_with_its_source() {
    let docs = concat!(env!("CARGO_MANIFEST_DIR"), "/../docs/providers.md");
    let docs = std::fs::read_to_string(docs).unwrap();
    let (_, table) = docs.split_once("| Rule |").unwrap();
    let rows = table.lines().skip(2).take_while(|line| line.starts_with('|'));
    let sourced = rows.filter(|row| row.contains("](https://") || row.contains("| ours |"));
    let mut listed: Vec<_> = sourced.filter_map(|row| row.split('`').nth(1)).collect();
    listed.dedup();
    assert_eq!(listed, Rule::ALL.iter().map(|rule| rule.name()).collect::<Vec<_>>());
}
