//! Reads a `generateContent` request. As protobuf JSON, it may spell each field in either case.

use crate::model::rules::{Breach, Rule};
use crate::model::{Part, Role};
use crate::wires::failure::Failure;
use crate::wires::incoming::{self, Incoming, inline_file, linked_file};
use crate::wires::json::LazyJson;
use crate::wires::signature;

pub(in crate::wires) fn read(incoming: &mut Incoming, body: &LazyJson<'_>) {
    // A token count may wrap the request.
    let body = body["generateContentRequest"].or(body);
    let system = body["systemInstruction"].or(&body["system_instruction"]);
    incoming.system(system["parts"].or(system));
    let config = body["generationConfig"].or(&body["generation_config"]);
    let schema = config["responseJsonSchema"].or(&config["response_json_schema"]);
    incoming.output_schema(schema.or(&config["responseSchema"]).or(&config["response_schema"]));
    incoming.began_elsewhere = !body["cachedContent"].or(&body["cached_content"]).is_null();

    let contents = body["contents"].items();
    if contents.is_empty() {
        incoming.object(Rule::NoMessages, || invalid("contents: contents is not specified"));
    }
    // Signatures are due for the calls since the user last spoke.
    let speaks = |content: &LazyJson<'_>| {
        let parts = content["parts"].items();
        content["role"].text() != "model" && parts.iter().any(|part| response(part).is_null())
    };
    let turn = contents.iter().rposition(speaks).unwrap_or(0);
    let wants_signatures = wants_signatures(&incoming.request.model);
    incoming.each(&body["contents"], |incoming, content| {
        let parts = content["parts"].items();
        check_parts(incoming, parts);
        if wants_signatures && incoming.at >= turn {
            check_signed(incoming, parts);
        }
        // Reports do not agree that other parts may not come before results, so they may.
        for response in parts.iter().map(response).filter(|response| !response.is_null()) {
            incoming.push(Role::Tool, result(response));
        }
        let role = if content["role"].text() == "model" { Role::Assistant } else { Role::User };
        if speaks(content) {
            incoming.end_message();
        }
        parts.iter().for_each(|part| read_part(incoming, role, part));
    });
    incoming.check_history(word);
}

fn call<'a>(part: &'a LazyJson<'a>) -> &'a LazyJson<'a> {
    part["functionCall"].or(&part["function_call"])
}

fn response<'a>(part: &'a LazyJson<'a>) -> &'a LazyJson<'a> {
    part["functionResponse"].or(&part["function_response"])
}

fn signature_of<'a>(part: &'a LazyJson<'a>) -> &'a str {
    part["thoughtSignature"].or(&part["thought_signature"]).text()
}

fn read_part(incoming: &mut Incoming, role: Role, part: &LazyJson<'_>) {
    let inline = part["inlineData"].or(&part["inline_data"]);
    let file = inline.or(&part["fileData"]).or(&part["file_data"]);
    if let call @ LazyJson::Object(_) = call(part) {
        let arguments = call["args"].raw().unwrap_or("{}");
        incoming.push(Role::Assistant, incoming::call(&call["id"], &call["name"], arguments));
    } else if !file.is_null() {
        let media_type = file["mimeType"].or(&file["mime_type"]).text();
        let name = file["displayName"].or(&file["display_name"]).text();
        let attachment = match file["data"].as_text() {
            Some(base64) => inline_file(media_type, name, base64),
            None => linked_file(media_type, name, file["fileUri"].or(&file["file_uri"]).text()),
        };
        incoming.push(role, attachment);
    } else if part["thought"].is_true() {
        incoming.reasoning(part["text"].text());
    } else {
        incoming.text(role, &part["text"]);
    }
}

/// A response must be an object, so clients wrap what a tool returned: in `output` or `error` as
/// the docs say, or in `result` as the SDKs do.
fn result(response: &LazyJson<'_>) -> Part {
    let raw = response["response"].raw().unwrap_or_default();
    let fields = LazyJson::raw_fields(raw).filter(|fields| fields.len() == 1).unwrap_or_default();
    let mut wrappers = ["output", "result", "error"].into_iter();
    let (key, value) =
        wrappers.find_map(|key| Some((key, fields.get(key)?.get()))).unwrap_or(("", raw));
    Part::Result {
        call_id: response["id"].text().to_owned(),
        tool: response["name"].text().to_owned(),
        output: serde_json::from_str(value).unwrap_or_else(|_| value.to_owned()),
        is_error: (key == "error").then_some(true),
    }
}

fn check_parts(incoming: &mut Incoming, parts: &[LazyJson<'_>]) {
    let at = incoming.at;
    if parts.is_empty() {
        incoming.object(Rule::EmptyContent, || {
            invalid(&format!("contents[{at}].parts: contents.parts must not be empty."))
        });
    }
    for (nth, part) in parts.iter().enumerate() {
        let complain = |rest| invalid(&format!("contents[{at}].parts[{nth}].{rest}"));
        if matches!(part, LazyJson::Object(fields) if fields.iter().all(|(_, value)| value.is_null()))
        {
            incoming.object(Rule::EmptyContent, || {
                complain("data: required oneof field 'data' must have one initialized field")
            });
        }
        if let response @ LazyJson::Object(_) = response(part) {
            if response["name"].text().is_empty() {
                let failure = || complain("function_response.name: Name cannot be empty.");
                incoming.object(Rule::ResultShape, failure);
            } else if response["response"].raw().is_some_and(|raw| !raw.starts_with('{')) {
                incoming.object(Rule::ResultShape, || {
                    Failure::new(format!(
                        "Invalid value at 'contents[{at}].parts[{nth}].function_response.response' \
                         (type.googleapis.com/google.protobuf.Struct)"
                    ))
                });
            }
        }
        if signature::is_broken(signature_of(part), "") {
            incoming.object(Rule::Signature, || Failure::new("Corrupted thought signature."));
        }
    }
}

/// Whether it is Gemini 3 or later.
fn wants_signatures(model: &str) -> bool {
    let major = model.strip_prefix("gemini-").and_then(|rest| rest.split(['-', '.']).next());
    major.and_then(|major| major.parse::<u8>().ok()) >= Some(3)
}

/// Of the calls in one reply, only the first is signed.
fn check_signed(incoming: &mut Incoming, parts: &[LazyJson<'_>]) {
    if !incoming.follows_call()
        && let Some(first) = parts.iter().find(|part| !call(part).is_null())
        && signature_of(first).is_empty()
    {
        let (name, position) = (call(first)["name"].text(), incoming.at + 1);
        incoming.object(Rule::Signature, || {
            Failure::new(format!(
                "Function call is missing a thought_signature in functionCall parts. This is \
                 required for tools to work correctly. Additional data, function call \
                 `default_api:{name}` , position {position}."
            ))
        });
    }
}

fn invalid(complaint: &str) -> Failure {
    Failure::new(format!("* GenerateContentRequest.{complaint}"))
}

fn word(breach: &Breach<'_>, _: usize) -> Failure {
    Failure::new(match breach.rule {
        Rule::OpeningCall => {
            "Please ensure that function call turn comes immediately after a user turn or after a \
             function response turn."
        }
        Rule::OrphanResult if breach.part == 0 => {
            "Please ensure that function response turn comes immediately after a function call turn."
        }
        _ => {
            "Please ensure that the number of function response parts is equal to the number of \
             function call parts of the function call turn."
        }
    })
}
