//! A request's tool list: decoded, checked and remembered, since an agent sends the same one
//! with every request.

use std::collections::{HashMap, HashSet, VecDeque};
use std::sync::{Arc, Mutex};

use serde_json::{Value, json};

use super::failure::Failure;
use super::incoming::{Incoming, Objection, is_plain_name};
use super::json::LazyJson;
use super::schema;
use crate::messages::{brief, elements};
use crate::model::rules::Rule;
use crate::model::{Api, ToolSpec};
use crate::serving::lock;

struct ToolList {
    api: Api,
    text: Box<str>,
    specs: Arc<[ToolSpec]>,
    namespaces: Arc<HashMap<String, String>>,
    objections: Vec<Objection>,
}

/// Gives the request its tools, and their objections.
pub(super) fn read(incoming: &mut Incoming, tools: &LazyJson<'_>) -> serde_json::Result<()> {
    const LISTS_KEPT: usize = 16;
    const LONGEST_KEPT: usize = 1 << 20;
    static RECENT: Mutex<VecDeque<Arc<ToolList>>> = Mutex::new(VecDeque::new());

    let (api, Some(text)) = (incoming.request.api, tools.raw()) else { return Ok(()) };
    let known = lock(&RECENT).iter().find(|list| list.api == api && *list.text == *text).cloned();
    let list = match known {
        Some(list) => list,
        None => {
            let list = Arc::new(decode(api, text)?);
            if text.len() <= LONGEST_KEPT {
                let mut recent = lock(&RECENT);
                recent.truncate(LISTS_KEPT - 1);
                recent.push_front(list.clone());
            }
            list
        }
    };
    incoming.request.tools = list.specs.clone();
    incoming.echo.namespaces = Some(list.namespaces.clone());
    incoming.objections.extend(list.objections.iter().cloned());
    Ok(())
}

/// A function tool, as the wire declares it.
pub(super) struct Declared<'a> {
    /// Where it is in the request, as the provider's errors write it.
    pub(super) path: String,
    pub(super) name: &'a str,
    pub(super) fields: &'a Value,
}

fn decode(api: Api, text: &str) -> serde_json::Result<ToolList> {
    let tools: Value = serde_json::from_str(text)?;
    let declared = declarations(api, &tools);
    let too_many =
        count(api, declared.len()).map(|failure| Objection::new(Rule::ToolCount, failure));
    let mut objections = Vec::from_iter(too_many);
    let mut names = HashSet::new();
    for tool in &declared {
        let repeated = !names.insert(tool.name);
        for (rule, failure) in [
            (Rule::ToolName, name(api, tool)),
            (Rule::DuplicateTool, duplicate(api, tool).filter(|_| repeated)),
            (Rule::ToolSchema, schema::plain(api, tool)),
            (Rule::StrictSchema, schema::strict(api, tool)),
        ] {
            if let Some(failure) = failure
                && objections.iter().all(|objection| objection.rule != rule)
            {
                let evidence = vec![format!("{}: {}", tool.path, brief(tool.fields))];
                objections.push(Objection { rule, failure, evidence });
            }
        }
    }
    let (specs, namespaces) = (declared.iter().map(spec).collect(), namespaces(&tools).into());
    Ok(ToolList { api, text: text.into(), specs, namespaces, objections })
}

fn namespaces(tools: &Value) -> HashMap<String, String> {
    let name = |named: &Value| named["name"].as_str().unwrap_or_default().to_owned();
    let groups = elements(tools).iter().filter(|tool| tool["type"] == "namespace");
    groups
        .flat_map(|group| {
            elements(&group["tools"]).iter().map(move |tool| (name(tool), name(group)))
        })
        .collect()
}

/// The tools that the client runs. Those that the provider hosts are passed over.
fn declarations(api: Api, tools: &Value) -> Vec<Declared<'_>> {
    fn items(list: &Value) -> impl Iterator<Item = (usize, &Value)> {
        list.as_array().map_or(std::slice::from_ref(list), Vec::as_slice).iter().enumerate()
    }
    let mut found = Vec::new();
    for (i, tool) in items(tools) {
        match (api, tool["type"].as_str()) {
            (Api::Responses, Some("function")) => found.push((format!("tools[{i}]"), tool)),
            (Api::Responses, Some("namespace")) => {
                let functions =
                    items(&tool["tools"]).filter(|(_, tool)| tool["type"] == "function");
                found.extend(functions.map(|(j, tool)| (format!("tools[{i}].tools[{j}]"), tool)));
            }
            (Api::Chat, _) => found.push((format!("tools[{i}].function"), &tool["function"])),
            (Api::Anthropic, kind) if kind.is_none_or(runs_on_client) => {
                found.push((format!("tools.{i}.custom"), tool));
            }
            (Api::Gemini, _) => {
                let list =
                    tool.get("functionDeclarations").unwrap_or(&tool["function_declarations"]);
                let path = |j| format!("tools[{i}].function_declarations[{j}]");
                found.extend(items(list).map(|(j, function)| (path(j), function)));
            }
            _ => {}
        }
    }
    let named = found.into_iter().filter_map(|(path, fields)| {
        Some(Declared { path, name: fields["name"].as_str()?, fields })
    });
    named.collect()
}

/// Anthropic defines some tools that the client runs, such as `bash_20250124`.
fn runs_on_client(kind: &str) -> bool {
    ["custom", "bash_", "text_editor_", "computer_", "memory_"]
        .iter()
        .any(|stem| kind.starts_with(stem))
}

fn spec(tool: &Declared<'_>) -> ToolSpec {
    let keys = ["parameters", "input_schema", "parametersJsonSchema", "parameters_json_schema"];
    let schema = keys.iter().map(|key| &tool.fields[key]).find(|schema| !schema.is_null());
    ToolSpec {
        name: tool.name.to_owned(),
        description: tool.fields["description"].as_str().unwrap_or_default().to_owned(),
        input_schema: schema
            .cloned()
            .unwrap_or_else(|| json!({"type": "object", "properties": {}})),
    }
}

fn count(api: Api, tools: usize) -> Option<Failure> {
    match api {
        Api::Chat if tools > 128 => Some(Failure::long_array("tools".into(), 128, tools)),
        Api::Gemini if tools > 512 => {
            Some(Failure::new("At most 512 function declarations can be specified."))
        }
        _ => None,
    }
}

fn name(api: Api, Declared { path, name, .. }: &Declared<'_>) -> Option<Failure> {
    let limit = if api == Api::Chat { 64 } else { 128 };
    let fits = name.len() <= limit;
    match api {
        Api::Responses | Api::Chat if !is_plain_name(name) => Some(Failure::invalid(
            format!("{path}.name"),
            "invalid_value",
            "string does not match pattern. Expected a string that matches the pattern \
             '^[a-zA-Z0-9_-]+$'.",
        )),
        Api::Responses | Api::Chat => {
            (!fits).then(|| Failure::long_string(format!("{path}.name"), limit, name.len()))
        }
        Api::Anthropic => (!fits || !is_plain_name(name)).then(|| {
            Failure::new(format!(
                "{path}.name: String should match pattern '^[a-zA-Z0-9_-]{{1,128}}$'"
            ))
        }),
        Api::Gemini => {
            let starts_well = name.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_');
            (!fits || !starts_well || !is_plain_name(&name.replace(['.', ':'], "_"))).then(|| {
                Failure::new(format!(
                    "* GenerateContentRequest.{path}.name: Invalid function name. Must start with \
                     a letter or an underscore. Must be alphameric (a-z, A-Z, 0-9), underscores \
                     (_), dots (.), colons (:), or dashes (-), with a maximum length of 128."
                ))
            })
        }
    }
}

fn duplicate(api: Api, tool: &Declared<'_>) -> Option<Failure> {
    match api {
        Api::Responses | Api::Chat => None,
        Api::Anthropic => Some(Failure::new("tools: Tool names must be unique.")),
        Api::Gemini => {
            Some(Failure::new(format!("Duplicate function declaration found: {}", tool.name)))
        }
    }
}
