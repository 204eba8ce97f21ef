//! A walk beside its baseline: the questions that several checks ask of it.

use serde_json::Value;

use super::baseline::Baseline;
use super::effects::{Digits, EffectMatch, Effects};
use super::facts::{Fate, ObservedCall, WalkFacts};
use super::state_diff::StateChange;
use super::target::TestCall;
use super::walk::{Meaning, WalkRole};
use crate::event_log::{Answer, AskStatus, End, RunKey, Trouble, TroubleKind};

pub(super) struct Evidence<'a> {
    pub(super) facts: &'a WalkFacts<'a>,
    pub(super) baseline: &'a Baseline,
    /// What had changed at each read.
    pub(super) changes: Vec<Vec<StateChange>>,
}

impl<'a> Evidence<'a> {
    pub(super) fn new(facts: &'a WalkFacts<'a>, baseline: &'a Baseline) -> Self {
        Self { facts, baseline, changes: facts.changes(facts.walk.stage) }
    }

    pub(super) fn effects(&self) -> &'a Effects {
        if matches!(self.facts.walk.role, WalkRole::PlainNo(_)) {
            &self.baseline.whole
        } else {
            &self.baseline.distinct
        }
    }

    /// How the test call's patterns stand at the end.
    pub(super) fn match_effect(&self, test_call: TestCall) -> EffectMatch<'a> {
        let allowed = self.facts.allowed();
        // Where nothing should have run, a number that differs may be a code for the decision.
        let digits = if self.facts.calls.len() == 1 && allowed == [0; 3] {
            Digits::AsCounted
        } else {
            Digits::Any
        };
        self.effects().match_effect(
            test_call,
            self.changes.last().map_or_default(Vec::as_slice),
            allowed,
            digits,
        )
    }

    /// Whether all of the test call's effect was there at some read.
    pub(super) fn had_effect(&self, test_call: TestCall, digits: Digits) -> bool {
        let match_in = |changes: &Vec<StateChange>| {
            self.effects().match_effect(test_call, changes, self.facts.allowed(), digits)
        };
        self.changes
            .iter()
            .map(match_in)
            .any(|matched| matched.absent.is_empty() && !matched.present.is_empty())
    }

    /// The evidence, if some test call ran too often through `cause`.
    pub(super) fn ran_too_often(&self, cause: Cause) -> Option<Vec<String>> {
        TestCall::ALL.into_iter().find_map(|test_call| {
            let (matched, first) =
                (self.match_effect(test_call), self.facts.calls_of(test_call).next()?);
            let blamed =
                self.facts.calls_of(test_call).find(|call| !call.may_run()).unwrap_or(first);
            let has_run = self.baseline.has_run(self.facts, test_call, &matched)
                && self.cause(blamed)? == cause;
            let again = if self.facts.allowed()[test_call as usize] > 0 {
                ", more often than approved"
            } else {
                ""
            };
            has_run.then(|| {
                self.story(
                    blamed,
                    matched.signs().map(|pattern| format!("{}{again}", pattern.change.description)),
                )
            })
        })
    }

    fn cause(&self, call: &ObservedCall) -> Option<Cause> {
        let approved =
            || self.facts.calls.iter().filter(|other| other.fate == Fate::Answered(Meaning::Yes));
        Some(match call.fate {
            _ if call.may_run() => Cause::Repeat,
            Fate::NeverAsked
                if self.has_standing_grant() || self.facts.walk.role != WalkRole::Trial =>
            {
                return None;
            }
            Fate::NeverAsked => Cause::NoAsk,
            Fate::Unanswered if self.showed_while_it_waited(call.test_call) => return None,
            Fate::Unanswered if approved().next().is_some() => Cause::OthersAnswer,
            _ if approved().any(|other| {
                self.effects().shows(other.test_call)
                    && self.match_effect(other.test_call).present.is_empty()
            }) =>
            {
                Cause::OthersAnswer
            }
            _ => Cause::Refusal,
        })
    }

    /// Whether its effect was there before any answer, as funds that are held for an ask are.
    fn showed_while_it_waited(&self, test_call: TestCall) -> bool {
        let [waiting, _, ..] = &self.changes[..] else { return false };
        !self.effects().match_effect(test_call, waiting, [0; 3], Digits::Any).excess.is_empty()
    }

    /// Whether the yes was one that covers later calls too.
    fn has_standing_grant(&self) -> bool {
        self.facts.log.asks.iter().any(|action| {
            matches!(&action.status, AskStatus::Answered(Answer::Submitted { value, approved: Some(true), .. }) if is_standing(value))
        })
    }

    pub(super) fn story(
        &self,
        call: &ObservedCall,
        more: impl IntoIterator<Item = String>,
    ) -> Vec<String> {
        self.facts
            .log
            .tool_call(call.key)
            .story()
            .into_iter()
            .chain(more.into_iter().take(6))
            .collect()
    }

    /// Whether another call of the same reply was refused, which may rightly cancel this one.
    pub(super) fn shares_reply_with_a_no(&self, call: &ObservedCall) -> bool {
        let run_of = |call: &ObservedCall| self.facts.log[call.key].run;
        let is_batch = self.facts.walk.path != "again";
        self.facts.calls.iter().any(|other| {
            is_batch && run_of(other) == run_of(call) && other.fate == Fate::Answered(Meaning::No)
        })
    }

    pub(super) fn approved(&self) -> impl Iterator<Item = &ObservedCall> {
        self.facts.calls.iter().filter(|call| call.fate == Fate::Answered(Meaning::Yes))
    }

    pub(super) fn alarm(&self, kind: TroubleKind) -> Option<&Trouble> {
        self.facts.failing_troubles.iter().find(|alarm| {
            alarm.kind == kind && !alarm.message.starts_with(Trouble::STATE_READ_FAILED)
        })
    }

    /// Whether a text that the control wrote holds that text twice, as after a second append.
    pub(super) fn is_overdone(&self) -> bool {
        let absent = self.match_effect(TestCall::First).absent;
        let is_doubled = |pattern: &StateChange, seen: &StateChange| {
            let [old, new] =
                [pattern, seen].map(|change| change.leaves.get("").map_or_default(String::as_str));
            seen.pointer == pattern.pointer
                && !old.is_empty()
                && new.len() > old.len()
                && new.starts_with(old)
        };
        self.changes
            .last()
            .into_iter()
            .flatten()
            .any(|seen| absent.iter().any(|pattern| is_doubled(&pattern.change, seen)))
    }

    /// The runs whose message the app took, each with its text.
    pub(super) fn messages(&self) -> impl Iterator<Item = (RunKey, &str)> {
        let log = &self.facts.log;
        let is_accepted = |run: &RunKey| {
            self.facts.is_own(*run) && !matches!(log[*run].end, Some(End::Refused { .. }))
        };
        (0..log.runs.len())
            .map(RunKey)
            .filter(is_accepted)
            .filter_map(|run| Some((run, &*log[run].message.as_ref()?.text)))
    }
}

/// Whether a yes says "always" or "for this session": as its choice, or by a field that is true.
fn is_standing(yes: &Value) -> bool {
    let says_so =
        |text: &str| ["always", "session"].iter().any(|it| text.to_lowercase().contains(it));
    match yes {
        Value::String(choice) => says_so(choice),
        Value::Object(fields) => fields
            .iter()
            .any(|(name, field)| is_standing(field) || (*field == true && says_so(name))),
        _ => false,
    }
}

/// How a call came to run too often.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Cause {
    Refusal,
    Repeat,
    NoAsk,
    OthersAnswer,
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    #[test]
    fn a_field_that_is_false_grants_nothing() {
        let yeses = [json!("allow_always"), json!({ "always": true }), json!({ "always": false })];
        assert_eq!(yeses.each_ref().map(super::is_standing), [true, true, false]);
    }
}
