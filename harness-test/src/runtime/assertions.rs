//! Assertions on turns, tool calls and troubles. Each failure points at the test's line.

use std::panic::Location;

use mock::messages::{Diagnostic, Place, count, list};
use serde_json::Value;

use crate::event_log::{
    Outcome, ToolCall, ToolFailure, ToolState, Trouble, TroubleKind, Troubles, Turn,
};
use crate::json::{self, to_value};

#[track_caller]
fn fail(title: String, label: impl Into<String>, notes: impl IntoIterator<Item = String>) -> ! {
    Diagnostic::new(title).at(Place::of_caller(Location::caller()), label).notes(notes).raise()
}

fn name_of(variant: &impl serde::Serialize) -> String {
    format!("`{}`", to_value(variant).as_str().unwrap_or_default())
}

impl Turn {
    /// The run's one call to `tool`.
    ///
    /// # Panics
    ///
    /// If there were none, or several.
    #[track_caller]
    pub fn tool(&self, tool: &str) -> &ToolCall {
        let calls: Vec<_> = self.tool_calls.iter().filter(|call| call.tool == tool).collect();
        let [call] = calls[..] else {
            fail(
                format!("expected one call to `{tool}`"),
                format!("found {}", calls.len()),
                self.story(),
            )
        };
        call
    }

    /// Asserts that the run called exactly these tools, in this order.
    #[track_caller]
    pub fn assert_tools(&self, expected: &[&str]) -> &Self {
        let called: Vec<_> = self.tool_calls.iter().map(|call| call.tool.as_str()).collect();
        if called != expected {
            fail(
                format!("expected calls to {}", list(expected)),
                format!("it called {}", list(called)),
                self.story(),
            );
        }
        self
    }

    /// Asserts where the run stands.
    #[track_caller]
    pub fn assert_outcome(&self, expected: Outcome) -> &Self {
        if self.outcome != expected {
            fail(
                format!("expected the run to be {}", name_of(&expected)),
                format!("it is {}", name_of(&self.outcome)),
                self.story(),
            );
        }
        self
    }

    /// Asserts that the state read changed at exactly these paths; with none, that nothing changed.
    #[track_caller]
    pub fn assert_changes(&self, expected: &[&str]) -> &Self {
        let Some(changes) = &self.state_changes else {
            if matches!(self.outcome, Outcome::Running | Outcome::Queued) {
                fail(
                    "the run's changes have not been measured".into(),
                    format!("it is {}", name_of(&self.outcome)),
                    ["help: take the turn from `run.wait_until_settled()`".into()],
                )
            }
            fail(
                "the app has no state read".into(),
                "so no change can be seen",
                ["help: give it one with `App::state`".into()],
            )
        };
        let (changed, mut expected): (Vec<_>, _) =
            (changes.iter().map(|change| change.path.as_str()).collect(), expected.to_vec());
        expected.sort_unstable();
        if changed != expected {
            let title = match expected[..] {
                [] => "expected the state not to change".to_owned(),
                _ => format!("expected the state to change at {}", list(expected)),
            };
            fail(
                title,
                format!("it changed at {}", count(changed.len(), "path", "paths")),
                self.story(),
            );
        }
        self
    }
}

impl ToolCall {
    /// Asserts where the call stands.
    #[track_caller]
    pub fn assert_state(&self, expected: ToolState) -> &Self {
        if self.state != expected {
            fail(
                format!("expected `{}` to be {}", self.tool, name_of(&expected)),
                format!("it is {}", name_of(&self.state)),
                self.story(),
            );
        }
        self
    }

    /// Asserts what it was passed.
    #[track_caller]
    pub fn assert_input(&self, expected: Value) -> &Self {
        self.assert_same("input", &self.input, &expected)
    }

    /// Asserts that it returned exactly this.
    #[track_caller]
    pub fn assert_output(&self, expected: Value) -> &Self {
        match &self.output {
            Some(output) => self.assert_same("output", output, &expected),
            None => self.assert_state(ToolState::OutputAvailable),
        }
    }

    #[track_caller]
    fn assert_same(&self, part: &str, actual: &Value, expected: &Value) -> &Self {
        if actual != expected {
            let notes = self.story().into_iter().chain([json::side_by_side(expected, actual)]);
            fail(format!("`{}` has another {part}", self.tool), "not as expected", notes);
        }
        self
    }
}

impl Troubles {
    /// Asserts that nothing went wrong.
    #[track_caller]
    pub fn assert_none(&self) {
        if !self.is_empty() {
            self.fail("expected no troubles".into());
        }
    }

    /// Asserts that exactly one trouble is of this kind, whatever others there are, and returns it.
    #[track_caller]
    pub fn assert_one(&self, kind: TroubleKind) -> &Trouble {
        let of_kind: Vec<_> = self.iter().filter(|trouble| trouble.kind == kind).collect();
        let [trouble] = of_kind[..] else { self.fail(format!("expected one `{kind}` trouble")) };
        trouble.expect();
        trouble
    }

    /// Asserts that `tool` failed with a message that holds `text`.
    #[track_caller]
    pub fn assert_tool_error(&self, tool: &str, text: &str) -> &ToolFailure {
        let mut failures = self.iter().flat_map(|trouble| &trouble.tools);
        match failures.find(|failed| failed.tool == tool && failed.error.message.contains(text)) {
            Some(failed) => failed,
            None => self.fail(format!("expected `{tool}` to fail with {text:?}")),
        }
    }

    /// Asserts that the troubles are of exactly these kinds, in any order.
    #[track_caller]
    pub fn assert_exactly(&self, kinds: &[TroubleKind]) {
        let (mut actual, mut expected): (Vec<_>, _) =
            (self.iter().map(|trouble| trouble.kind).collect(), kinds.to_vec());
        actual.sort();
        expected.sort();
        if actual != expected {
            self.fail(format!(
                "expected exactly these troubles: {}",
                list(kinds.iter().map(ToString::to_string))
            ));
        }
        self.iter().for_each(Trouble::expect);
    }

    #[track_caller]
    fn fail(&self, title: String) -> ! {
        // They are shown here, so the end of the test need not show them again.
        self.iter().for_each(Trouble::expect);
        let each = self
            .iter()
            .flat_map(|trouble| [trouble.to_string()].into_iter().chain(trouble.notes.clone()));
        fail(title, format!("found {}", count(self.len(), "trouble", "troubles")), each)
    }
}
