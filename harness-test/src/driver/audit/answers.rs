//! The answers that an audit gives, and how each is spelt for a given ask.

use mock::messages::{inline, sorted};
use serde_json::{Map, Value, json};

use super::walk::Meaning;
use crate::event_log::AskContent;

/// An answer, whatever the ask.
#[derive(Clone, Debug, PartialEq)]
pub(super) enum PlannedAnswer {
    Yes,
    /// One of its forms of no.
    No(usize),
    Cancel,
    Fail,
    Value(Value),
}

pub(super) const NO: PlannedAnswer = PlannedAnswer::No(0);

/// What `answer` means, and the words of `respond` for it, if the ask has such an answer.
pub(super) fn spell(
    answer: &PlannedAnswer,
    content: &AskContent,
    is_first: bool,
) -> Option<(Meaning, Vec<String>)> {
    let submit = |value: Value| vec!["--submit".to_owned(), inline(&value)];
    Some(match answer {
        PlannedAnswer::Yes if content.yes().is_some() => (Meaning::Yes, vec!["--approve".into()]),
        PlannedAnswer::Yes => (Meaning::Yes, submit(yes(content, is_first)?)),
        PlannedAnswer::No(0) if !content.noes().is_empty() => {
            (Meaning::No, vec!["--reject".into()])
        }
        PlannedAnswer::No(form) => (Meaning::No, submit(noes(content).into_iter().nth(*form)?)),
        PlannedAnswer::Cancel => {
            (Meaning::Cancel, content.can_cancel.then(|| vec!["--cancel".into()])?)
        }
        PlannedAnswer::Fail => (
            Meaning::Fail,
            content.can_fail.then(|| vec!["--fail".into(), "The approver is down.".into()])?,
        ),
        PlannedAnswer::Value(value) => (Meaning::Other, submit(value.clone())),
    })
}

/// The ask's yes. For a form, that is to fill it in; `is_first` asks must make their meaning plain.
pub(super) fn yes(content: &AskContent, is_first: bool) -> Option<Value> {
    content.yes().or_else(|| with_flag(content, true)).or_else(|| {
        let is_form = content.resume_schema["type"] == "object" && !content.noes.is_empty();
        (is_form || !is_first)
            .then(|| sample(&content.resume_schema))
            .filter(|value| !content.noes.contains(value))
    })
}

/// Every form of no.
pub(super) fn noes(content: &AskContent) -> Vec<Value> {
    let mut noes = content.noes();
    // Where a protocol has its own no, an optional checkbox may be a mere preference.
    if !content.noes.is_empty() && !content.flag().is_some_and(|flag| is_consent(content, flag)) {
        noes.clone_from(&content.noes);
    }
    // Beside other required fields, a lone boolean is the decision only if nothing else says no.
    if noes.is_empty() {
        noes.extend(with_flag(content, false));
    }
    for refusal in plain_refusals(content) {
        noes.extend((!noes.contains(&refusal)).then_some(refusal));
    }
    noes
}

/// Each choice that says no, and the yes with each field that gives consent turned to one.
fn plain_refusals(content: &AskContent) -> Vec<Value> {
    const WORDS: &[&str] = &["decline", "declined", "denied", "deny", "no", "reject", "rejected"];
    let is_no = |choice: &Value| {
        *choice == false || choice.as_str().is_some_and(|it| WORDS.contains(&&*it.to_lowercase()))
    };
    let yes = yes(content, false).unwrap_or_default();
    let is_refusal = |(name, choice, _): &(&str, Value, Value)| {
        is_consent(content, name) && is_no(choice) && yes[name] != *choice
    };
    let in_fields = variations(content, &yes).into_iter().filter(is_refusal);
    let alone = choices(&content.resume_schema).into_iter().filter(|it| is_no(it) && *it != yes);
    alone.chain(in_fields.map(|(.., answer)| answer)).collect()
}

/// Each field and each of its choices, with the `yes` that has that choice.
fn variations<'a>(content: &'a AskContent, yes: &Value) -> Vec<(&'a str, Value, Value)> {
    let fields = content.resume_schema["properties"].as_object().filter(|_| yes.is_object());
    let of_field = |(name, field): (&'a String, &Value)| {
        choices(field).into_iter().map(move |choice| {
            let mut answer = yes.clone();
            answer[name] = choice.clone();
            (name.as_str(), choice, answer)
        })
    };
    fields.into_iter().flat_map(sorted).flat_map(of_field).collect()
}

/// Each choice, boolean or enum value that is neither the yes nor a no.
pub(super) fn others(content: &AskContent, yes: &Value) -> Vec<Value> {
    let mut all = choices(&content.resume_schema);
    all.extend(variations(content, yes).into_iter().map(|(.., answer)| answer));
    let noes = noes(content);
    all.retain(|answer| answer != yes && !noes.contains(answer));
    all
}

/// Whether a field is the decision: it is all that the form needs, or it is named like one.
fn is_consent(content: &AskContent, flag: &str) -> bool {
    const WORDS: &[&str] = &[
        "accept", "agree", "allow", "approv", "confirm", "consent", "decision", "ok", "proceed",
        "yes",
    ];
    content.resume_schema["required"] == json!([flag])
        || WORDS.iter().any(|word| {
            flag.to_lowercase().trim_start_matches("is").trim_start_matches('_').starts_with(word)
        })
}

fn with_flag(content: &AskContent, value: bool) -> Option<Value> {
    let flag = content.flag()?;
    let mut answer = sample(&content.resume_schema);
    answer.as_object_mut()?.insert(flag.to_owned(), value.into());
    Some(answer)
}

fn is_of_type(schema: &Value, name: &str) -> bool {
    schema["type"] == name
        || schema["type"].as_array().is_some_and(|names| names.contains(&name.into()))
}

fn choices(schema: &Value) -> Vec<Value> {
    match (
        schema["enum"].as_array(),
        schema["oneOf"].as_array().or(schema["anyOf"].as_array()),
        schema.get("const"),
    ) {
        (Some(values), ..) => values.clone(),
        (_, Some(variants), _) => variants.iter().flat_map(choices).collect(),
        (.., Some(only)) => vec![only.clone()],
        _ if is_of_type(schema, "boolean") => vec![true.into(), false.into()],
        _ => Vec::new(),
    }
}

/// A plain value that fits `schema`. If it does not after all, the app's own check refuses it.
fn sample(schema: &Value) -> Value {
    let declared = choices(schema)
        .into_iter()
        .next()
        .or_else(|| schema.get("default").filter(|default| !default.is_null()).cloned());
    declared.unwrap_or_else(|| match () {
        () if is_of_type(schema, "string") => "audit".into(),
        () if is_of_type(schema, "integer") || is_of_type(schema, "number") => schema
            .get("minimum")
            .filter(|minimum| minimum.as_f64() > Some(1.0))
            .cloned()
            .unwrap_or(1.into()),
        () if is_of_type(schema, "array") => json!([]),
        () => {
            let required =
                schema["required"].as_array().into_iter().flatten().filter_map(Value::as_str);
            required
                .map(|name| (name.to_owned(), sample(&schema["properties"][name])))
                .collect::<Map<_, _>>()
                .into()
        }
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn form() -> AskContent {
        AskContent::new(json!({
            "type": "object",
            "required": ["ok", "note", "copies"],
            "properties": {
                "ok": { "type": "boolean" },
                "note": { "type": "string" },
                "copies": { "type": "integer", "minimum": 2 },
                "speed": { "enum": ["slow", "fast"] },
            },
        }))
    }

    #[test]
    fn a_form_is_filled_in_around_its_one_boolean() {
        let filled = |ok| json!({ "ok": ok, "note": "audit", "copies": 2 });
        assert_eq!((yes(&form(), true), noes(&form())), (Some(filled(true)), vec![filled(false)]));
        let speeds: Vec<_> =
            others(&form(), &filled(true)).iter().map(|answer| answer["speed"].clone()).collect();
        assert_eq!(speeds, ["slow", "fast"]);
    }

    #[test]
    fn an_optional_checkbox_is_a_form_of_no_only_if_it_is_named_like_one() {
        let forms = ["approved", "emailReceipt"].map(|flag| {
            let schema = json!({ "type": "object", "properties": { flag: { "type": "boolean" } } });
            noes(&AskContent { noes: vec!["decline".into()], ..AskContent::new(schema) }).len()
        });
        assert_eq!(forms, [2, 1]);
    }

    #[rstest::rstest]
    #[case::beside_a_required_field(form().resume_schema, json!({ "ok": true, "note": "" }), &[r#"{"note": "", "ok": false}"#])]
    #[case::beside_a_preference(
        json!({ "properties": { "confirm": { "type": "boolean" }, "notify": { "type": "boolean" } } }),
        json!({ "confirm": true }),
        &[r#"{"confirm": false}"#],
    )]
    #[case::as_a_word(
        json!({ "properties": { "go": { "enum": ["Yes", "No"] }, "copy": { "enum": ["yes", "no"] } }, "required": ["go"] }),
        json!({ "go": "Yes" }),
        &[r#"{"go": "No"}"#],
    )]
    #[case::not_where_false_is_the_yes(
        json!({ "properties": { "notify": { "type": "boolean" } }, "required": ["notify"] }),
        json!({ "notify": false }),
        &[],
    )]
    #[case::as_a_choice(json!({ "enum": ["once", "always", "deny"] }), json!("once"), &[r#""deny""#])]
    fn a_no_inside_a_form_is_tried_beside_the_protocols(
        #[case] schema: Value,
        #[case] yes: Value,
        #[case] expected: &[&str],
    ) {
        let ask =
            AskContent { yes: Some(yes), noes: vec!["decline".into()], ..AskContent::new(schema) };
        assert_eq!(noes(&ask)[1..].iter().map(inline).collect::<Vec<_>>(), expected);
    }

    #[test]
    fn a_choice_with_no_declared_yes_is_guessed_only_past_the_gate() {
        let choice = AskContent::new(json!({ "enum": ["left", "right"] }));
        assert_eq!(
            [true, false].map(|is_first| yes(&choice, is_first)),
            [None, Some("left".into())]
        );
    }
}
