//! What a test can expect of a value, given what it was in two rehearsals.

use harness_test::driver::changing::has_changing_part;
use harness_test::driver::json::child_pointer;
use serde_json::Value;

use super::literal::{text, value};

/// A table with an id in each row would need an assertion for every other cell.
const MOST_PARTS: usize = 20;

/// One place in the results of both rehearsals.
#[derive(Clone, Copy)]
pub(super) struct Twice<'a>(Option<[&'a Value; 2]>);

impl<'a> Twice<'a> {
    pub(super) fn new(first: &'a Value, second: &'a Value) -> Self {
        Self(Some([first, second]))
    }

    pub(super) fn at(self, pointer: &str) -> Self {
        Self(
            self.0.and_then(|[first, second]| {
                Some([first.pointer(pointer)?, second.pointer(pointer)?])
            }),
        )
    }

    /// The value, if every run can be expected to give it.
    pub(super) fn steady(self) -> Option<&'a Value> {
        let [first, second] = self.0?;
        (first == second && !has_changing_part(first)).then_some(first)
    }

    /// Statements that hold `expression` to the value, or to those parts of it that are steady.
    pub(super) fn assertions(self, expression: &str) -> Vec<String> {
        self.assertions_under(expression, "")
    }

    /// [`assertions`](Self::assertions), for a value that is at `pointer` in `expression`.
    pub(super) fn assertions_under(self, expression: &str, pointer: &str) -> Vec<String> {
        if let Some(steady) = self.steady().map(value) {
            return vec![match pointer {
                "" => format!("assert_eq!({expression}, {steady});"),
                _ => {
                    format!("assert_eq!({expression}.pointer({}), Some(&{steady}));", text(pointer))
                }
            }];
        }
        let keys: Vec<_> = match self.0 {
            Some([Value::Array(items), _]) => (0..items.len()).map(|at| at.to_string()).collect(),
            Some([Value::Object(fields), _]) => fields.keys().cloned().collect(),
            _ => Vec::new(),
        };
        let steps = keys.into_iter().filter(|key| !has_changing_part(&key.as_str().into()));
        (steps.map(|key| child_pointer("", &key)))
            .flat_map(|step| {
                self.at(&step).assertions_under(expression, &format!("{pointer}{step}"))
            })
            .take(MOST_PARTS)
            .collect()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_part_that_changes_does_not_excuse_the_rest() {
        let row = |id: &str| json!({ "rows": [{ "at": "2020-01-01T00:00:00Z", "id": id, "total": 101 }] });
        assert_eq!(
            Twice::new(&row("a"), &row("b")).assertions("it"),
            [r#"assert_eq!(it.pointer("/rows/0/total"), Some(&json!(101)));"#]
        );
    }
}
