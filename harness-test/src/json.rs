//! JSON for people: written the same whatever features serde_json has, and compared by path.

mod parse;
pub(crate) mod patch;

use std::fmt;

use mock::messages::inline;
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::Value;

pub(crate) use self::parse::{JsonError, check, duplicate_key, is_too_deep, shallow};
pub use self::parse::{decode, parse_or_text};
use crate::diff::{self, with_visible_ends};

/// Our own types, which always serialize.
pub(crate) fn to_value(value: &impl Serialize) -> Value {
    serde_json::to_value(value).expect("our types have string keys")
}

/// Our own types, as compact JSON.
pub(crate) fn to_text(value: &impl Serialize) -> String {
    serde_json::to_string(value).expect("our types have string keys")
}

/// Indented, with sorted keys.
pub fn pretty(value: &Value) -> String {
    let mut value = value.clone();
    value.sort_all_objects();
    format!("{value:#}")
}

/// A diff by lines, for a failure's notes.
pub(crate) fn side_by_side(expected: &Value, actual: &Value) -> String {
    diff::expected_and_actual(&pretty(expected), &pretty(actual))
}

/// Refuses what is no JSON Pointer.
pub fn parse_pointer(text: &str) -> Result<String, &'static str> {
    match text.is_empty() || text.starts_with('/') {
        true => Ok(text.to_owned()),
        false => Err("a JSON Pointer starts with a slash, as in /toolCalls/0/output"),
    }
}

/// The JSON Pointer of `key` under `parent`.
pub fn child_pointer(parent: &str, key: &str) -> String {
    format!("{parent}/{}", key.replace('~', "~0").replace('/', "~1"))
}

/// Whether `pointer` is `ancestor` or lies under it.
pub fn is_within(pointer: &str, ancestor: &str) -> bool {
    pointer.strip_prefix(ancestor).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
}

/// Visits each value that `pointer` leads to, where `*` stands for any key or index.
pub(crate) fn visit_at(value: &mut Value, pointer: &str, visit: &mut impl FnMut(&mut Value)) {
    let Some(keys) = pointer.strip_prefix('/') else { return visit(value) };
    let (first, rest) = pointer.split_at(keys.find('/').map_or(pointer.len(), |end| end + 1));
    let children: Vec<_> = match (first, value) {
        ("/*", Value::Array(items)) => items.iter_mut().collect(),
        ("/*", Value::Object(fields)) => fields.values_mut().collect(),
        (_, value) => value.pointer_mut(first).into_iter().collect(),
    };
    children.into_iter().for_each(|child| visit_at(child, rest, visit));
}

/// Reads a field whose `null` is a value, not an absence.
pub(crate) fn present<'de, D: Deserializer<'de>>(input: D) -> Result<Option<Value>, D::Error> {
    Value::deserialize(input).map(Some)
}

/// One difference between two state reads.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Change {
    /// Where, as a JSON Pointer.
    pub path: String,
    /// The value before; `None` if it is new.
    #[serde(default, deserialize_with = "present", skip_serializing_if = "Option::is_none")]
    pub from: Option<Value>,
    /// The value after; `None` if it is gone.
    #[serde(default, deserialize_with = "present", skip_serializing_if = "Option::is_none")]
    pub to: Option<Value>,
}

impl Change {
    /// Makes this change in `state`, unless it was read after the change.
    pub(crate) fn apply_to(&self, state: &mut Value) {
        let now = state.pointer(&self.path);
        let is_due =
            if self.from.is_some() { now == self.from.as_ref() } else { now != self.to.as_ref() };
        if is_due {
            self.from.as_ref().and_then(|_| patch::remove(state, &self.path));
            self.to.clone().and_then(|to| patch::add(state, &self.path, to));
        }
    }
}

/// `path: from -> to`; or, for text of several lines such as a file, a diff.
impl fmt::Display for Change {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [from, to] =
            [&self.from, &self.to].map(|side| side.as_ref().map_or(Some(""), Value::as_str));
        if let (Some(from), Some(to)) = (from, to)
            && [from, to].iter().any(|text| text.trim_end().contains('\n'))
        {
            let diff = diff::unified(&with_visible_ends(from), &with_visible_ends(to), 2);
            return write!(f, "{}:\n  {}", self.path, diff.trim_end().replace('\n', "\n  "));
        }
        let [from, to] =
            [&self.from, &self.to].map(|side| side.as_ref().map_or("(absent)".into(), inline));
        write!(f, "{}: {from} -> {to}", self.path)
    }
}

/// What changed from `before` to `after`, sorted by path.
pub(crate) fn diff(before: &Value, after: &Value) -> Vec<Change> {
    let mut changes = Vec::new();
    diff_at("", Some(before), Some(after), &mut changes);
    changes
}

fn diff_at(path: &str, from: Option<&Value>, to: Option<&Value>, changes: &mut Vec<Change>) {
    if from == to {
        return;
    }
    match (from, to) {
        (Some(Value::Object(from)), Some(Value::Object(to))) => {
            let gone = from.keys().filter(|key| !to.contains_key(*key));
            let differ = to.iter().filter(|(key, value)| from.get(*key) != Some(value));
            let mut keys: Vec<_> = gone.chain(differ.map(|(key, _)| key)).collect();
            keys.sort();
            for key in keys {
                diff_at(&child_pointer(path, key), from.get(key), to.get(key), changes);
            }
        }
        (Some(Value::Array(from)), Some(Value::Array(to))) => {
            // Without its common ends, an insertion is one change and not a shift of all the rest.
            let head = from.iter().zip(to).take_while(|(a, b)| a == b).count();
            let ends = from[head..].iter().rev().zip(to[head..].iter().rev());
            let tail = ends.take_while(|(a, b)| a == b).count();
            let (from, to) = (&from[..from.len() - tail], &to[..to.len() - tail]);
            for i in head..from.len().max(to.len()) {
                diff_at(&format!("{path}/{i}"), from.get(i), to.get(i), changes);
            }
        }
        _ => changes.push(Change { path: path.to_owned(), from: from.cloned(), to: to.cloned() }),
    }
}

#[cfg(test)]
mod tests {
    use rstest::rstest;
    use serde_json::json;

    use super::*;

    #[rstest]
    #[case(json!({"b": 1, "a/~": 1}), json!({"b": 2, "a/~": 2}), &["/a~1~0: 1 -> 2", "/b: 1 -> 2"])]
    #[case(json!({"a": null}), json!({}), &["/a: null -> (absent)"])]
    #[case(json!([1, 2, 3]), json!([0, 1, 2, 3]), &["/0: (absent) -> 0"])]
    #[case(json!([1, 2, 3]), json!([1, 3]), &["/1: 2 -> (absent)"])]
    #[case(json!([{"n": 1}]), json!([{"n": 2}, 5]), &["/0/n: 1 -> 2", "/1: (absent) -> 5"])]
    #[case(json!({"f": "a\nb\n"}), json!({"f": "a\nc\n"}), &["/f:\n  @@ -1,2 +1,2 @@\n   a\n  -b\n  +c"])]
    #[case(json!("a\nb\n"), json!("a\r\nb \n"), &[":\n  @@ -1,2 +1,2 @@\n  -a\n  -b\n  +a\\r\n  +b ¶"])]
    fn a_diff_names_each_change(
        #[case] before: Value,
        #[case] after: Value,
        #[case] expected: &[&str],
    ) {
        let changes: Vec<_> = diff(&before, &after).iter().map(Change::to_string).collect();
        assert_eq!(changes, expected);
    }
}
