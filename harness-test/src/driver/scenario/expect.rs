//! `expect`: the checks that accepting a snapshot never overrides.

use std::path::Path;

use clap::{ArgGroup, Args};
use mock::messages::{brief, count, elements, inline, list, nearest, sorted};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Number, Value};

use super::read::{Statement, parse_words};
use crate::driver::verbs::{Json, NOT_MEASURED, load_json};
use crate::error::Error;
use crate::json::{Change, child_pointer, parse_pointer, side_by_side, to_value};

#[derive(Clone, Debug, Args, Serialize, Deserialize)]
#[command(group(ArgGroup::new("check").required(true).multiple(true)))]
pub(crate) struct Expect {
    /// Objects match as subsets, and arrays by length and element
    #[arg(group = "check", allow_negative_numbers = true)]
    json: Option<Json>,
    /// Check this part of the result
    #[arg(long, value_name = "POINTER", value_parser = parse_pointer, default_value = "")]
    at: String,
    /// Objects may have no other fields
    #[arg(long, requires = "json")]
    exact: bool,
    /// It holds this text
    #[arg(long, value_name = "TEXT", group = "check", allow_hyphen_values = true)]
    contains: Vec<String>,
    /// It does not hold this text
    #[arg(long, value_name = "TEXT", group = "check", allow_hyphen_values = true)]
    lacks: Vec<String>,
}

/// Whether the `expect` line with these words holds of `result`, with `dir` as the scratch folder.
pub fn recheck(words: &[String], result: &Value, dir: &str) -> Result<(), Error> {
    match parse_words(words.iter().map(String::as_str)) {
        Ok(Statement::Expect(expect)) => expect.check(result, dir),
        _ => Err(Error::invalid("this is no `expect` line")),
    }
}

impl Expect {
    /// Its line, with the JSON in place of any `@FILE`.
    pub(crate) fn words(&self) -> Vec<String> {
        let mut words = vec!["expect"];
        words.extend(["--at", &self.at].iter().filter(|_| !self.at.is_empty()));
        words.extend(self.exact.then_some("--exact"));
        words.extend(self.json.as_ref().map(|json| &*json.0));
        words.extend(self.contains.iter().flat_map(|text| ["--contains", text]));
        words.extend(self.lacks.iter().flat_map(|text| ["--lacks", text]));
        words.into_iter().map(str::to_owned).collect()
    }

    pub(super) fn load(&mut self, base: &Path) -> Result<(), Error> {
        let given = self.json.as_ref().map_or_default(|json| json.0.clone());
        self.json.iter_mut().try_for_each(|json| load_json(&mut json.0, base))?;
        let is_empty_object = |json: &Json| json.value().as_object().is_some_and(Map::is_empty);
        if !self.exact && self.json.as_ref().is_some_and(is_empty_object) {
            return Err(Error::invalid("every object matches `{}`, so this checks nothing")
                .detail("given", given)
                .help("name the fields to check; for an object with none, add `--exact`"));
        }
        if self.contains.iter().chain(&self.lacks).any(String::is_empty) {
            return Err(Error::invalid(
                "every result holds the empty text, so this checks nothing",
            )
            .detail("given", "")
            .help("give the text to look for"));
        }
        Ok(())
    }

    /// Whether it held of `result`, and would not have if these changes had come in time. A list of
    /// some changes does not deny that others follow, as a background job's do.
    pub(crate) fn denies(&self, late: &[Change], result: &Value, dir: &str) -> bool {
        let mut amended = result.clone();
        // A refusal has its changes among its details.
        let at =
            if result.get("code").is_some() { "/details/stateChanges" } else { "/stateChanges" };
        let Some(Value::Array(listed)) = amended.pointer_mut(at) else { return false };
        let was_empty = listed.is_empty();
        listed.extend(late.iter().map(to_value));
        let denial = match was_empty {
            true => self.clone(),
            false => Self { json: None, contains: Vec::new(), ..self.clone() },
        };
        denial.check(&amended, dir).is_err()
    }

    /// Refuses a check that rests on a field which the result leaves out.
    fn check_measured(&self, result: &Value) -> Result<(), Error> {
        let expected = self.json.as_ref().map_or_default(Json::value);
        let rests_on = |field: &&str| match self.at.split('/').nth(1) {
            Some(first) => first == *field,
            None => expected.get(field).is_some() || !self.lacks.is_empty(),
        };
        let mut unmeasured = elements(&result[NOT_MEASURED]).iter().filter_map(Value::as_str);
        let Some(field) = unmeasured.find(rests_on) else { return Ok(()) };
        Err(Error::invalid(format!("`{field}` was not measured, so it cannot be checked"))
            .label("the command before this returned while its run could still go on")
            .help("wait for the run with `run AGENT THREAD last --wait`, and check that result"))
    }

    /// Whether it asks for this refusal code or trouble kind, and not for some text that holds the word.
    pub(crate) fn names(&self, code: &str) -> bool {
        let is_about_codes = matches!(&*self.at, "" | "/code") || self.at.contains("/troubles");
        let is_the_code = |text: &String| text.split(['"', ':']).any(|part| part.trim() == code);
        self.json.iter().any(|json| has_code(&self.at, &json.value(), code))
            || (is_about_codes && self.contains.iter().any(is_the_code))
    }

    /// Checks `result`, with `dir` as the scratch folder.
    pub(crate) fn check(&self, result: &Value, dir: &str) -> Result<(), Error> {
        self.check_measured(result)?;
        let actual = result.pointer(&self.at).ok_or_else(|| self.missing(result))?;
        let subject = if self.at.is_empty() { "the result" } else { &self.at };
        if let Some(json) = &self.json {
            let expected = Json(json.0.replace("{dir}", dir)).value();
            if let Some(difference) = self.difference(&self.at, &expected, actual) {
                let error = Error::invalid(format!("{subject} is not as expected"))
                    .detail("given", &*json.0)
                    .label(difference);
                let is_large = inline(&expected).len() > 60;
                return Err(error.notes(
                    is_large.then(|| side_by_side(&expected, &self.cut_to(&expected, actual))),
                ));
            }
        }
        let is_held = |text: &String| holds(actual, &text.replace("{dir}", dir));
        let failure = |text: &str, verb| {
            Err(Error::invalid(format!("{subject} {verb} {text:?}"))
                .detail("given", text)
                .note(format!("it is {}", brief(actual))))
        };
        match (
            self.contains.iter().find(|text| !is_held(text)),
            self.lacks.iter().find(|text| is_held(text)),
        ) {
            (Some(text), _) => failure(text, "does not contain"),
            (_, Some(text)) => failure(text, "contains"),
            _ => Ok(()),
        }
    }

    fn missing(&self, result: &Value) -> Error {
        let ancestors = self.at.rmatch_indices('/').map(|(end, _)| &self.at[..end]);
        let (pointer, found) = ancestors
            .filter_map(|pointer| Some((pointer, result.pointer(pointer)?)))
            .next()
            .unwrap_or(("", result));
        let subject = if pointer.is_empty() { "the result" } else { pointer };
        let label = match found {
            Value::Object(fields) => format!(
                "{subject} has {}",
                list(sorted(fields).into_iter().take(12).map(|(name, _)| name))
            ),
            other => format!("{subject} is {}", brief(other)),
        };
        Error::invalid(format!("the result has nothing at {}", self.at))
            .detail("given", &*self.at)
            .label(label)
    }

    /// The first place where `actual` falls short.
    fn difference(&self, at: &str, expected: &Value, actual: &Value) -> Option<String> {
        let subject = if at.is_empty() { "it" } else { at };
        match (expected, actual) {
            (Value::Object(expected), Value::Object(actual)) => {
                let unexpected = sorted(actual)
                    .into_iter()
                    .find(|(name, _)| self.exact && !expected.contains_key(*name));
                let differing =
                    sorted(expected).into_iter().find_map(|(name, field)| match actual.get(name) {
                        Some(found) => self.difference(&child_pointer(at, name), field, found),
                        None => Some(match nearest(name, actual.keys()) {
                            Some(meant) => format!("{subject} has no `{name}`, but has `{meant}`"),
                            None => format!("{subject} has no `{name}`"),
                        }),
                    });
                differing.or(unexpected.map(|(name, _)| format!("{subject} also has `{name}`")))
            }
            (Value::Array(expected), Value::Array(actual)) if expected.len() != actual.len() => {
                Some(format!(
                    "{subject} has {}, not {}",
                    count(actual.len(), "item", "items"),
                    expected.len()
                ))
            }
            (Value::Array(expected), Value::Array(actual)) => {
                (expected.iter().zip(actual).enumerate()).find_map(|(i, (expected, actual))| {
                    self.difference(&format!("{at}/{i}"), expected, actual)
                })
            }
            // 129 and 129.0 are one number, but two large integers are compared exactly.
            (Value::Number(a), Value::Number(b))
                if a.is_f64() != b.is_f64() && whole(a) == whole(b) =>
            {
                None
            }
            _ => (expected != actual)
                .then(|| format!("{subject} is {}, not {}", brief(actual), brief(expected))),
        }
    }

    /// `actual` without the fields that `expected` leaves open, so that a diff shows only faults.
    fn cut_to(&self, expected: &Value, actual: &Value) -> Value {
        match (expected, actual) {
            (Value::Object(expected), Value::Object(actual)) if !self.exact => expected
                .iter()
                .filter_map(|(name, field)| {
                    Some((name.clone(), self.cut_to(field, actual.get(name)?)))
                })
                .collect(),
            (Value::Array(expected), Value::Array(actual)) => actual
                .iter()
                .enumerate()
                .map(|(i, item)| self.cut_to(&expected.get(i).cloned().unwrap_or_default(), item))
                .collect(),
            _ => actual.clone(),
        }
    }
}

/// Whether `expected`, which stands at `at` in a result, gives `code` to a refusal or a trouble.
fn has_code(at: &str, expected: &Value, code: &str) -> bool {
    match expected {
        Value::Array(items) => items.iter().any(|item| has_code(&format!("{at}/0"), item, code)),
        Value::Object(fields) => {
            fields.iter().any(|(name, field)| has_code(&child_pointer(at, name), field, code))
        }
        _ => {
            expected == code
                && (at == "/code" || at.contains("/troubles/") && at.ends_with("/kind"))
        }
    }
}

/// The number, if it has no fraction.
fn whole(number: &Number) -> Option<i128> {
    let float = number.as_f64().filter(|float| float.fract() == 0.0);
    number.as_i128().or(float.map(|float| float as i128))
}

/// Whether `text` is in one of the value's strings, or in its JSON, compact or spaced.
fn holds(value: &Value, text: &str) -> bool {
    fn in_a_string(value: &Value, text: &str) -> bool {
        match value {
            Value::String(string) => string.contains(text),
            Value::Array(items) => items.iter().any(|item| in_a_string(item, text)),
            Value::Object(fields) => fields.values().any(|field| in_a_string(field, text)),
            _ => false,
        }
    }
    let compact = || {
        let mut value = value.clone();
        value.sort_all_objects();
        value.to_string()
    };
    in_a_string(value, text)
        || (!value.is_string() && (inline(value).contains(text) || compact().contains(text)))
}

#[cfg(test)]
mod tests {
    use rstest::rstest;
    use serde_json::json;

    use super::super::Statement;
    use super::super::read::parse_words;
    use super::Expect;

    fn expect(words: &[&str]) -> Expect {
        match parse_words(["expect"].iter().chain(words).copied()) {
            Ok(Statement::Expect(expect)) => expect,
            _ => panic!("no expect"),
        }
    }

    #[rstest]
    #[case(&[r#"{"troubles": [{}, {"kind": "script"}]}"#], true)]
    #[case(&["--at", "/items/0/troubles/1/kind", r#""script""#], true)]
    #[case(&[r#"{"code": "script"}"#], true)]
    #[case(&["--contains", "script"], true)]
    #[case(&["--at", "/troubles", "--contains", r#""kind": "script""#], true)]
    #[case(&["--contains", "the deploy script"], false)]
    #[case(&["--at", "/answer", "--contains", "script"], false)]
    #[case(&["--at", "/toolCalls/0/output", r#"{"kind": "script"}"#], false)]
    #[case(&["--lacks", "script"], false)]
    fn only_a_check_of_the_kind_names_a_trouble(#[case] words: &[&str], #[case] names_it: bool) {
        assert_eq!(expect(words).names("script"), names_it);
    }

    #[rstest]
    #[case(&[r#"{"a": {"n": 129.0}}"#], "")]
    #[case(&[r#"{"a": {"n": 130}}"#], "/a/n is 129, not 130")]
    #[case(&[r#"{"big": 9007199254740992}"#], "/big is 9007199254740993, not 9007199254740992")]
    #[case(&[r#"{"lisst": null}"#], "it has no `lisst`, but has `list`")]
    #[case(&[r#"{"list": []}"#], "/list has 1 item, not 0")]
    #[case(&[r#"{"list": [{}]}"#], "")]
    #[case(&["--at", "/a", "--exact", r#"{"n": 129}"#], "/a also has `path`")]
    #[case(&["--at", "/a/path", r#""{dir}/x""#], "")]
    #[case(&["--at", "/a/b/c", "--lacks", "x"], "/a has `n`, `path`")]
    #[case(&["--contains", r#"say "hi""#, "--contains", r#""n": 129"#, "--contains", r#""n":129"#], "")]
    #[case(&["--contains", "bye"], "the result does not contain \"bye\"")]
    #[case(&["--at", "/list", "--lacks", "hi"], "/list contains \"hi\"")]
    fn a_failed_check_names_the_difference(#[case] words: &[&str], #[case] expected: &str) {
        let result = json!({ "a": { "n": 129, "path": "/tmp/x" }, "big": 9_007_199_254_740_993_u64, "list": [{ "text": "say \"hi\"" }] });
        let failure =
            expect(words).check(&result, "/tmp").err().map_or_default(|error| error.diagnostic());
        assert_eq!(if failure.label.is_empty() { failure.title } else { failure.label }, expected);
    }
}
