//! Breaks a change of state into pieces that can be recognised in another worker.

use std::collections::{BTreeMap, HashMap};

use mock::messages::{inline, shorten, sorted};
use serde_json::{Map, Value};

use crate::digest::{is_digest, sha256};
use crate::driver::changing::ClockRule;
use crate::json::{Change, child_pointer, parse_or_text};

/// More new elements or lines than this, in one place, count as one change.
const MOST_ELEMENTS: usize = 200;

/// The value of any file that is no text, such as a database.
const OPAQUE: &str = "[opaque]";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum ChangeKind {
    /// A value was replaced or removed.
    Set,
    /// A row, a key or a line is new or edited. It compares whole, wherever it stands.
    Row,
    /// A number moved.
    Shift,
}

#[derive(Clone, Debug)]
pub(super) struct StateChange {
    pub(super) kind: ChangeKind,
    /// The keys of its path and the scalars of its value, by position. Any of them may be noise.
    pub(super) leaves: BTreeMap<String, String>,
    /// How far a number moved; otherwise 1.
    pub(super) amount: f64,
    /// Doing the same again would show, as a second row or a further move.
    pub(super) accumulates: bool,
    /// Where it is, for `--ignore`.
    pub(super) pointer: String,
    /// The list, folder or map that a row is in; otherwise its pointer.
    pub(super) place: String,
    pub(super) description: String,
}

impl StateChange {
    /// Whether all that is known is that a file was written.
    pub(super) fn is_opaque(&self) -> bool {
        self.leaves.get("").is_some_and(|value| value == OPAQUE)
    }

    /// Whether it is a row that was added, to a list or under a key, and not one that was edited.
    pub(super) fn is_new_row(&self) -> bool {
        self.kind == ChangeKind::Row && (self.accumulates || self.place != self.pointer)
    }

    pub(super) fn has_shape_of(&self, other: &Self) -> bool {
        self.kind == other.kind && self.leaves.keys().eq(other.leaves.keys())
    }
}

/// Compares states, and leaves out what differs between workers however often a control is run.
pub(super) struct StateDiffer<'a> {
    pub(super) dir: &'a str,
    pub(super) clocks: ClockRule<'a>,
}

impl StateDiffer<'_> {
    pub(super) fn changes(&self, before: &Value, after: &Value) -> Vec<StateChange> {
        let mut changes = Vec::new();
        self.compare("", Some(before), Some(after), &mut changes);
        changes
    }

    /// One value, such as a tool's result, as a row.
    pub(super) fn row(&self, value: &Value) -> StateChange {
        self.change(ChangeKind::Row, "", Some(value), brief_change("", None, Some(value)))
    }

    fn compare(
        &self,
        path: &str,
        from: Option<&Value>,
        to: Option<&Value>,
        changes: &mut Vec<StateChange>,
    ) {
        let describe = || brief_change(path, from, to);
        let was_blank = from.is_none_or(|from| from.is_null() || from == "");
        match (from, to) {
            _ if from == to => {}
            (_, Some(new)) if self.clocks.is_part_of_a_clock(path, new) => {
                changes.push(self.change(ChangeKind::Set, path, None, describe()));
            }
            (Some(Value::Object(old)), Some(Value::Object(new))) => {
                self.compare_fields(path, old, new, changes)
            }
            (_, Some(Value::Object(new))) if was_blank && is_container(path, new) => {
                self.compare_fields(path, &Map::new(), new, changes)
            }
            (Some(Value::Array(old)), Some(Value::Array(new))) => {
                self.compare_lists(path, old, new, changes)
            }
            (_, Some(Value::Array(new))) if was_blank && !new.is_empty() => {
                self.compare_lists(path, &[], new, changes)
            }
            (None | Some(Value::String(_)), Some(Value::String(_)))
                if from.into_iter().chain(to).any(has_lines) =>
            {
                let [old, new] = [from, to].map(|text| -> Vec<_> {
                    text.and_then(Value::as_str)
                        .unwrap_or_default()
                        .lines()
                        .map(line_as_row)
                        .collect()
                });
                self.compare_lists(path, &old, &new, changes);
            }
            (Some(Value::Number(old)), Some(Value::Number(new)))
                if !self.clocks.is_near_now(&new.to_string()) =>
            {
                let amount = new.as_f64().unwrap_or_default() - old.as_f64().unwrap_or_default();
                changes.push(StateChange {
                    amount,
                    accumulates: true,
                    ..self.change(ChangeKind::Shift, path, None, describe())
                });
            }
            (None, _) => {
                let place = path.rsplit_once('/').unwrap_or_default().0.to_owned();
                changes.push(StateChange {
                    place,
                    ..self.change(ChangeKind::Row, path, to, describe())
                });
            }
            _ => changes.push(self.change(ChangeKind::Set, path, to, describe())),
        }
    }

    fn compare_fields(
        &self,
        path: &str,
        from: &Map<String, Value>,
        to: &Map<String, Value>,
        changes: &mut Vec<StateChange>,
    ) {
        let gone = sorted(from).into_iter().filter(|(key, _)| !to.contains_key(*key));
        for (key, _) in sorted(to).into_iter().chain(gone) {
            self.compare(&child_pointer(path, key), from.get(key), to.get(key), changes);
        }
    }

    fn compare_lists(
        &self,
        path: &str,
        from: &[Value],
        to: &[Value],
        changes: &mut Vec<StateChange>,
    ) {
        let (gone, new) = (missing_from(to, from), missing_from(from, to));
        if gone.len().max(new.len()) > MOST_ELEMENTS {
            let digest =
                sha256(inline(&new.iter().map(|(_, row)| (*row).clone()).collect()).as_bytes());
            return changes.push(self.change(
                ChangeKind::Set,
                path,
                Some(&digest.into()),
                format!("{path}: many entries changed"),
            ));
        }
        let mut gone = gone.into_iter();
        for (_, row) in new {
            // A row that takes another's place is that row, edited.
            let old = gone.next();
            let description = format!(
                "{path}: {} {}",
                if old.is_some() { "now has" } else { "gained" },
                shown(row)
            );
            changes.push(StateChange {
                accumulates: old.is_none(),
                ..self.change(ChangeKind::Row, path, Some(row), description)
            });
            if let Some((at, old)) = old.filter(|(_, old)| shares_a_field(old, row)) {
                let mut within = Vec::new();
                self.compare(&format!("{path}/{at}"), Some(old), Some(row), &mut within);
                changes.extend(within.into_iter().filter(|change| change.accumulates));
            }
        }
        changes.extend(gone.map(|(_, row)| {
            self.change(ChangeKind::Set, path, Some(row), format!("{path}: lost {}", shown(row)))
        }));
    }

    fn change(
        &self,
        kind: ChangeKind,
        path: &str,
        value: Option<&Value>,
        description: String,
    ) -> StateChange {
        let mut leaves: BTreeMap<_, _> = path
            .split('/')
            .enumerate()
            .map(|(at, key)| (format!("@{at}"), self.steady(key)))
            .collect();
        value.into_iter().for_each(|value| self.flatten(String::new(), value, &mut leaves));
        StateChange {
            kind,
            leaves,
            amount: 1.0,
            accumulates: false,
            pointer: path.to_owned(),
            place: path.to_owned(),
            description: self.without_dir(&description),
        }
    }

    fn flatten(&self, at: String, value: &Value, leaves: &mut BTreeMap<String, String>) {
        match value {
            _ if self.clocks.is_part_of_a_clock(&at, value) => drop(leaves.insert(at, "…".into())),
            Value::Object(fields) => fields
                .iter()
                .for_each(|(key, field)| self.flatten(child_pointer(&at, key), field, leaves)),
            Value::Array(items) => items
                .iter()
                .enumerate()
                .for_each(|(i, item)| self.flatten(format!("{at}/{i}"), item, leaves)),
            Value::String(text) if is_digest(text) => drop(leaves.insert(at, OPAQUE.into())),
            Value::String(text) => drop(leaves.insert(at, self.steady(text))),
            scalar => drop(leaves.insert(at, self.steady(&scalar.to_string()))),
        }
    }

    fn steady(&self, text: &str) -> String {
        self.clocks.blanked(self.without_dir(text))
    }

    fn without_dir(&self, text: &str) -> String {
        if self.dir.is_empty() { text.into() } else { text.replace(self.dir, "{dir}") }
    }
}

/// Replaces the text of each JSON file by its value, so that its rows compare as rows. One line with
/// a line end may be the first of a log, unless the file was one line `before` as well.
pub(super) fn open_json_files(before: &mut Value, after: &mut Value) {
    let is_one_line = |text: &Value| {
        text.as_str().is_some_and(|text| text.ends_with('\n') && text.lines().count() == 1)
    };
    let is_rewritten = is_one_line(before) && is_one_line(after);
    if let Value::Object(fields) = after {
        for (key, field) in fields {
            open_json_files(before.get_mut(key).unwrap_or(&mut Value::Null), field);
        }
        return;
    }
    for file in [before, after].into_iter().filter(|file| is_rewritten || !is_one_line(file)) {
        if let Some(text) = file.as_str().filter(|text| text.starts_with(['{', '['])) {
            *file = parse_or_text(text);
        }
    }
}

fn has_lines(value: &Value) -> bool {
    value.as_str().is_some_and(|text| text.contains('\n'))
}

/// Whether a new object is a table or a folder that was made for its first row, and not itself a row.
fn is_container(path: &str, fields: &Map<String, Value>) -> bool {
    let holds_rows = |field: &Value| field.is_object() || field.is_array() || has_lines(field);
    let has_an_id =
        path.rsplit('/').next().is_some_and(|key| key.contains(|c: char| c.is_ascii_digit()));
    !has_an_id && fields.values().any(holds_rows)
}

/// A line of a log is a row of words, or of fields if it is JSON, so that noise hides only a part.
fn line_as_row(line: &str) -> Value {
    match parse_or_text(line) {
        fields @ Value::Object(_) => fields,
        _ => line.split(' ').collect(),
    }
}

fn shown(row: &Value) -> String {
    let words = row
        .as_array()
        .and_then(|words| words.iter().map(Value::as_str).collect::<Option<Vec<_>>>());
    shorten(&words.map_or_else(|| inline(row), |words| format!("{:?}", words.join(" "))), 200)
        .into_owned()
}

fn brief_change(path: &str, from: Option<&Value>, to: Option<&Value>) -> String {
    shorten(
        &Change { path: path.to_owned(), from: from.cloned(), to: to.cloned() }.to_string(),
        240,
    )
    .into_owned()
}

fn shares_a_field(old: &Value, new: &Value) -> bool {
    old.as_object()
        .is_some_and(|fields| fields.iter().any(|(key, field)| new.get(key) == Some(field)))
}

/// The elements of `list` that `other` lacks, counting repeats, each with its index.
fn missing_from<'a>(other: &[Value], list: &'a [Value]) -> Vec<(usize, &'a Value)> {
    let shared = other.iter().zip(list).take_while(|(a, b)| a == b).count();
    let mut available = HashMap::<&Value, usize>::new();
    other[shared..].iter().for_each(|element| *available.entry(element).or_default() += 1);
    let mut is_missing = |element| {
        available.get_mut(element).filter(|left| **left > 0).map(|left| *left -= 1).is_none()
    };
    list.iter().enumerate().skip(shared).filter(|(_, element)| is_missing(*element)).collect()
}
