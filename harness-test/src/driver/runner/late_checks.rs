//! Fails an `expect` that held only because a change to the state came late.

use mock::messages::{Diagnostic, shorten};
use serde_json::Value;

use crate::driver::scenario::{Expect, Step};
use crate::driver::verbs::Command;
use crate::json::Change;

/// The `expect`s since the last command that acted, that command's own included.
#[derive(Default)]
pub(super) struct LateChecks(Vec<Held>);

struct Held {
    step: Step,
    expect: Expect,
    result: Value,
    /// The result is the state itself, and no list of changes.
    is_state: bool,
}

impl LateChecks {
    /// `last` is the command that `expect` is about, and its result.
    pub(super) fn add(&mut self, step: &Step, expect: &Expect, last: (&Step, &Value)) {
        let is_state = matches!(last.0.command(), Some(Command::State));
        // A look at an earlier run says nothing of what the last command did.
        if is_state || last.0.command().is_some_and(|command| !command.is_read_only()) {
            let (step, expect, result) = (step.clone(), expect.clone(), last.1.clone());
            self.0.push(Held { step, expect, result, is_state });
        }
    }

    /// To wait for a value is to say that the state will not stay as it was seen.
    pub(super) fn begin(&mut self, command: &Command) {
        if matches!(command, Command::Wait(args) if args.until.is_some()) {
            self.0.retain(|held| !held.is_state);
        }
    }

    /// Once a command has acted, later changes are its own.
    pub(super) fn end(&mut self, command: &Command, was_taken: bool) {
        let is_passive = matches!(command, Command::Model(_) | Command::Wait(_));
        if was_taken && !is_passive && !command.is_read_only() {
            self.0.clear();
        }
    }

    pub(super) fn check(&self, late: &[Change], dir: &str) -> Result<(), Diagnostic> {
        let denies = |held: &&Held| !late.is_empty() && held.denies(late, dir);
        let Some(Held { step, .. }) = self.0.iter().find(denies) else { return Ok(()) };
        Err(Diagnostic::new("the state changed after the command had returned")
            .at(step.place(), "this held only because the change came late")
            .notes(late.iter().take(8).map(|change| shorten(&change.to_string(), 600).into_owned()))
            .help("if the app should do this, check for it with `wait --until POINTER` instead"))
    }
}

impl Held {
    fn denies(&self, late: &[Change], dir: &str) -> bool {
        if !self.is_state {
            return self.expect.denies(late, &self.result, dir);
        }
        let mut state = self.result.clone();
        late.iter().for_each(|change| change.apply_to(&mut state));
        self.expect.check(&state, dir).is_err()
    }
}

#[cfg(test)]
mod tests {
    use rstest::rstest;
    use serde_json::json;

    use super::*;
    use crate::driver::scenario::{Scenario, Statement};
    use crate::json::diff;

    /// Whether the last `expect` of `lines` is denied once the invoice has been voided late.
    fn is_denied(lines: &str, result: &Value) -> bool {
        let scenario = Scenario::parse(lines.into(), "a".as_ref(), "".as_ref()).unwrap();
        let (mut checks, steps) = (LateChecks::default(), &scenario.steps);
        let Statement::Expect(expect) = &steps[1].statement else { panic!("no `expect`") };
        checks.add(&steps[1], expect, (&steps[0], result));
        steps[2..].iter().filter_map(Step::command).for_each(|command| checks.begin(command));
        checks.check(&diff(&open(), &json!({ "status": "void", "rows": [1, 2] })), "").is_err()
    }

    fn open() -> Value {
        json!({ "status": "open", "rows": [1] })
    }

    fn refusal() -> Value {
        json!({ "code": "app_refused", "details": { "stateChanges": [] } })
    }

    #[rstest]
    #[case("respond a t1 --approve\nexpect --lacks void", refusal(), true)]
    #[case("respond a t1 --approve\nexpect --contains app_refused", refusal(), false)]
    #[case("state\nexpect --at /status '\"open\"'", open(), true)]
    #[case("state\nexpect --at /rows [1]", open(), true)]
    #[case("state\nexpect --at /rows/0 1", open(), false)]
    #[case("state\nexpect --at /rows [1]\nwait --until /rows/1", open(), false)]
    #[case("state\nexpect --at /rows [1,2]", json!({ "status": "void", "rows": [1, 2] }), false)]
    fn a_late_change_is_held_against_what_denied_it(
        #[case] lines: &str,
        #[case] result: Value,
        #[case] expected: bool,
    ) {
        assert_eq!(is_denied(lines, &result), expected);
    }
}
