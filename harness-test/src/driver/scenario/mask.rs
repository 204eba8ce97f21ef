//! Masks a result for its snapshot: the scenario's own masks, its folders, and what changes anyway.

use std::collections::{HashMap, HashSet};
use std::time::SystemTime;

use clap::{ArgGroup, Args};
use mock::messages::inline;
use regex_lite::Regex;
use serde_json::Value;

use crate::driver::changing::{self, Placeholders, blanked, is_time_since};
use crate::json::{parse_pointer, visit_at};

const MASKED: &str = "[masked]";

/// The fields of a result that hold the app's JSON. The keys outside them are ours.
const APPS_FIELDS: &[&str] = &[
    "clientData",
    "from",
    "input",
    "inputSchema",
    "output",
    "outputSchema",
    "payload",
    "result",
    "resumeSchema",
    "scope",
    "to",
    "unusedResumes",
    "value",
];

/// Our fields that say what a part of a result is, and so how it is shown.
const TAGS: &[&str] = &["kind", "role", "status", "type"];

#[derive(Clone, Debug, Args)]
#[command(group(ArgGroup::new("what").required(true)))]
pub(crate) struct Mask {
    /// A place in any result, or in the state; `*` stands for any key
    #[arg(group = "what", value_parser = parse_pointer)]
    pointer: Option<String>,
    /// Text that matches this regular expression
    #[arg(long, value_name = "RE", group = "what", value_parser = Regex::new, allow_hyphen_values = true)]
    regex: Option<Regex>,
}

pub(super) struct Masker<'a> {
    masks: Vec<&'a Mask>,
    /// Folders, and what stands for each.
    paths: Vec<(String, &'static str)>,
    placeholders: Placeholders,
    /// A number between this and now, in seconds or finer, is a timestamp.
    started: SystemTime,
}

impl<'a> Masker<'a> {
    /// `fixed` is the text of the scenario and of the starting state.
    pub(super) fn new(
        mut masks: Vec<&'a Mask>,
        paths: Vec<(String, &'static str)>,
        fixed: &str,
        started: SystemTime,
    ) -> Self {
        // An included file brings its masks again each time.
        let mut seen = HashSet::new();
        masks.retain(|mask| seen.insert((&mask.pointer, mask.regex.as_ref().map(Regex::as_str))));
        Self { masks, paths, placeholders: Placeholders::except_in(fixed), started }
    }

    /// Masks a result. One that `is_the_apps` has none of our keys.
    pub(super) fn apply(&mut self, result: &mut Value, is_the_apps: bool) {
        for pointer in self.masks.iter().filter_map(|mask| mask.pointer.as_deref()) {
            visit_at(result, pointer, &mut |value| *value = MASKED.into());
            for change in changes_in(result).into_iter().flatten() {
                mask_change(change, pointer);
            }
        }
        // A path may hold a random id, which must not decide the order.
        if let Some(changes) = changes_in(result) {
            changes.sort_by_cached_key(|change| {
                (blanked(change["path"].as_str().unwrap_or_default()), blanked(&inline(change)))
            });
        }
        if is_the_apps { self.walk(result) } else { self.walk_ours(result) }
    }

    /// A pattern for ids may match our keys too, and all that is under those would vanish.
    fn walk_ours(&mut self, value: &mut Value) {
        match value {
            Value::Array(items) => items.iter_mut().for_each(|item| self.walk_ours(item)),
            Value::Object(fields) => {
                fields.sort_keys();
                for (name, field) in fields {
                    if APPS_FIELDS.contains(&&**name) {
                        self.walk(field);
                    } else if !TAGS.contains(&&**name) {
                        self.walk_ours(field);
                    }
                }
            }
            _ => self.walk(value),
        }
    }

    fn walk(&mut self, value: &mut Value) {
        match value {
            Value::String(text) if self.may_mask(text) => *text = self.text(std::mem::take(text)),
            Value::Number(number) if is_time_since(number, || self.started) => {
                *value = "[time]".into()
            }
            Value::Number(number)
                if self.regexes().any(|regex| regex.is_match(&number.to_string())) =>
            {
                *value = MASKED.into()
            }
            Value::Array(items) => items.iter_mut().for_each(|item| self.walk(item)),
            Value::Object(fields) if !fields.keys().any(|name| self.may_mask(name)) => {
                fields.sort_keys();
                fields.values_mut().for_each(|field| self.walk(field));
            }
            Value::Object(fields) => {
                let mut entries: Vec<_> = std::mem::take(fields).into_iter().collect();
                entries.sort_by_cached_key(|(name, field)| {
                    (blanked(name), changing::is_in(name).then(|| blanked(&inline(field))))
                });
                let mut alike = HashMap::new();
                for (name, mut field) in entries {
                    let mut name = self.text(name);
                    self.walk(&mut field);
                    // Two keys that are masked alike are still two.
                    while fields.contains_key(&name) {
                        let earlier = alike.entry(name.clone()).or_insert(0);
                        *earlier += 1;
                        name = format!("{name}+{earlier}");
                    }
                    fields.insert(name, field);
                }
            }
            _ => {}
        }
    }

    fn may_mask(&self, text: &str) -> bool {
        changing::is_in(text)
            || self.paths.iter().any(|(path, _)| text.len() >= path.len() && text.contains(path))
            || self.regexes().any(|regex| regex.is_match(text))
    }

    fn regexes(&self) -> impl Iterator<Item = &'a Regex> {
        self.masks.iter().filter_map(|mask| mask.regex.as_ref())
    }

    fn text(&mut self, mut text: String) -> String {
        for (path, name) in &self.paths {
            if text.contains(path) {
                text = text.replace(path, name);
            }
        }
        text =
            self.regexes().fold(text, |text, regex| regex.replace_all(&text, MASKED).into_owned());
        self.placeholders.put_into(&text)
    }
}

/// A refusal has its changes among its details.
fn changes_in(result: &mut Value) -> Option<&mut Vec<Value>> {
    let at =
        if result["code"] == "app_refused" { "/details/stateChanges" } else { "/stateChanges" };
    result.pointer_mut(at)?.as_array_mut()
}

/// Applies a pointer into the state to one change of it.
fn mask_change(change: &mut Value, pointer: &str) {
    let Some(path) = change["path"].as_str().map(str::to_owned) else { return };
    let mut wanted = pointer.split('/');
    if path.split('/').zip(wanted.by_ref()).all(|(key, wanted)| wanted == "*" || key == wanted) {
        let below: String = wanted.map(|key| format!("/{key}")).collect();
        for side in ["from", "to"] {
            visit_at(change, &format!("/{side}{below}"), &mut |value| *value = MASKED.into());
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    const SEEDED: &str = "11111111-1111-4111-8111-111111111111";

    fn masked(masks: &[Mask], mut result: Value) -> Value {
        let fixed = format!("\"{SEEDED}\" at 2020-01-01T00:00:00Z");
        Masker::new(
            masks.iter().collect(),
            vec![("/tmp/h/dir".into(), "{dir}")],
            &fixed,
            SystemTime::now(),
        )
        .apply(&mut result, false);
        result
    }

    #[test]
    fn what_was_not_there_at_the_start_is_masked_with_no_help() {
        let (a, b) =
            ("f0000000-0000-4000-8000-000000000000", "a0000000-0000-4000-8000-000000000000");
        let now =
            SystemTime::now().duration_since(SystemTime::UNIX_EPOCH).unwrap().as_millis() as u64;
        let before = json!([
            a,
            b,
            a,
            SEEDED,
            "2020-01-01T00:00:00Z",
            "at 2027-01-02 03:04:05.6+01:00",
            now,
            1_600_000_000,
            "http://127.0.0.1:4821/tmp/h/dir/x"
        ]);
        let after = json!([
            "[uuid-1]",
            "[uuid-2]",
            "[uuid-1]",
            SEEDED,
            "2020-01-01T00:00:00Z",
            "at [time]",
            "[time]",
            1_600_000_000,
            "http://127.0.0.1:[port]{dir}/x"
        ]);
        assert_eq!(masked(&[], before), after);
    }

    #[test]
    fn rows_under_random_ids_are_numbered_by_their_content() {
        let rows = |first: &str, second: &str| json!({ format!("{first}{}", &SEEDED[1..]): "x", format!("{second}{}", &SEEDED[1..]): "y" });
        let [one, other] = [rows("a", "b"), rows("b", "a")].map(|rows| json!({ "output": rows }));
        assert_eq!(masked(&[], one), masked(&[], other));
    }

    #[test]
    fn a_pattern_masks_the_apps_keys_and_none_of_ours() {
        let masks = [Mask { pointer: None, regex: Regex::new("[A-Za-z0-9]{9,}").ok() }];
        let result =
            |id: &str| json!({ "stateChanges": [{ "kind": "attachment", "to": { id: id } }] });
        assert_eq!(masked(&masks, result("x7Kq2mP9zL4w")), result(MASKED));
    }

    #[test]
    fn a_pointer_masks_results_and_changes_to_the_state() {
        let masks = [
            Mask { pointer: Some("/rows/*/id".into()), regex: None },
            Mask { pointer: None, regex: Regex::new("tok_[a-z]+").ok() },
        ];
        let result = |id: Value, token: &str| {
            json!({ "rows": [{ "id": id, "n": 1 }], "answer": token, "stateChanges": [
                { "path": "/other", "to": 3 }, { "path": "/rows/0/id", "to": id }, { "path": "/rows/1", "to": { "id": id, "n": 2 } },
            ] })
        };
        assert_eq!(
            masked(&masks, result(7.into(), "is tok_abc")),
            result(MASKED.into(), "is [masked]")
        );
    }
}
