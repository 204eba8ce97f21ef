//! What each provider demands of a tool's input schema.

use serde_json::Value;

use super::failure::Failure;
use super::tools::Declared;
use crate::messages::sorted;
use crate::model::Api;

/// The demands on any schema.
pub(super) fn plain(api: Api, tool: &Declared<'_>) -> Option<Failure> {
    let parameters = &tool.fields["parameters"];
    match api {
        Api::Responses => None,
        Api::Chat => openai(tool, &|schema, path| {
            if path.is_empty() && is(schema, "object") && schema.get("properties").is_none() {
                return Some("object schema missing properties".to_owned());
            }
            let has_items = schema.get("items").or(schema.get("prefixItems")).is_some();
            (is(schema, "array") && !has_items).then(|| "array schema missing items".to_owned())
        }),
        Api::Anthropic => {
            let schema = &tool.fields["input_schema"];
            ["oneOf", "allOf", "anyOf"].iter().any(|key| schema.get(key).is_some()).then(|| {
                Failure::new(format!(
                    "{}.input_schema: input_schema does not support oneOf, allOf, or anyOf at the \
                     top level",
                    tool.path
                ))
            })
        }
        // `parametersJsonSchema` takes any schema; `parameters` is a protobuf message.
        Api::Gemini => find(parameters, &mut Vec::new(), &|schema, path| {
            let at = [&[&*tool.path, "parameters"], path].concat().join(".");
            let unknown = |key: &str, why: &str| {
                format!("Invalid JSON payload received. Unknown name \"{key}\" at '{at}': {why}.")
            };
            let mut foreign = ["$schema", "const", "propertyNames"].into_iter();
            if let Some(key) = foreign.find(|key| schema.get(key).is_some()) {
                Some(unknown(key, "Cannot find field"))
            } else if schema["type"].is_array() {
                Some(unknown("type", "Proto field is not repeating, cannot start list"))
            } else {
                (is(schema, "array") && schema["items"].is_null())
                    .then(|| format!("* GenerateContentRequest.{at}.items: missing field."))
            }
        })
        .map(Failure::new),
    }
}

/// OpenAI's further demands where a tool says `"strict": true`.
pub(super) fn strict(api: Api, tool: &Declared<'_>) -> Option<Failure> {
    if !matches!(api, Api::Responses | Api::Chat) || tool.fields["strict"] != true {
        return None;
    }
    openai(tool, &|schema, _| {
        let properties = schema["properties"].as_object().filter(|_| is(schema, "object"))?;
        if schema["additionalProperties"] != false {
            return Some(
                "'additionalProperties' is required to be supplied and to be false".into(),
            );
        }
        let required = schema["required"].as_array().into_iter().flatten();
        let required: std::collections::HashSet<_> = required.filter_map(Value::as_str).collect();
        let (name, _) =
            sorted(properties).into_iter().find(|(name, _)| !required.contains(&***name))?;
        Some(format!(
            "'required' is required to be supplied and to be an array including every key in \
             properties. Missing '{name}'"
        ))
    })
}

/// Says what is wrong with one schema, given the keys that lead to it.
type Judge<'a> = &'a dyn Fn(&Value, &[&str]) -> Option<String>;

fn openai(tool: &Declared<'_>, judge: Judge<'_>) -> Option<Failure> {
    let message = find(&tool.fields["parameters"], &mut Vec::new(), &|schema, path| {
        let fault = judge(schema, path)?;
        let context: Vec<_> = path.iter().map(|key| format!("'{key}'")).collect();
        let (name, context) = (tool.name, context.join(", "));
        Some(format!("Invalid schema for function '{name}': In context=({context}), {fault}."))
    })?;
    let param = format!("{}.parameters", tool.path);
    Some(Failure::new(message).param(param).code("invalid_function_parameters"))
}

fn is(schema: &Value, kind: &str) -> bool {
    schema["type"].as_str().is_some_and(|given| given.eq_ignore_ascii_case(kind))
}

/// The first fault in `schema` or in a schema under it.
fn find<'a>(schema: &'a Value, path: &mut Vec<&'a str>, judge: Judge<'_>) -> Option<String> {
    let fields = schema.as_object()?;
    judge(schema, path).or_else(|| {
        sorted(fields).into_iter().find_map(|(key, value)| {
            let children = match (key.as_str(), value) {
                ("items", _) => vec![(None, value)],
                ("anyOf", Value::Array(options)) => options.iter().map(|one| (None, one)).collect(),
                ("properties" | "$defs", Value::Object(named)) => {
                    sorted(named).into_iter().map(|(name, one)| (Some(&**name), one)).collect()
                }
                _ => return None,
            };
            children.into_iter().find_map(|(name, child)| {
                let depth = path.len();
                path.extend([key.as_str()].into_iter().chain(name));
                let fault = find(child, path, judge);
                path.truncate(depth);
                fault
            })
        })
    })
}
