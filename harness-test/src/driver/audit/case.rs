//! A walk beside its baseline: the questions that several checks ask of it.

use serde_json::Value;

use super::atoms::Atom;
use super::baseline::Baseline;
use super::effects::{Digits, Effects, Sighting};
use super::scene::{Call, Fate, Scene};
use super::target::Subject;
use super::walk::{Meaning, Role};
use crate::event_log::{Answer, AskStatus, End, RunKey, Trouble, TroubleKind};

pub(super) struct Case<'a> {
    pub(super) scene: &'a Scene<'a>,
    pub(super) baseline: &'a Baseline,
    /// What had changed at each read.
    pub(super) changes: Vec<Vec<Atom>>,
}

impl<'a> Case<'a> {
    pub(super) fn new(scene: &'a Scene<'a>, baseline: &'a Baseline) -> Self {
        Self { scene, baseline, changes: scene.changes(scene.walk.stage) }
    }

    pub(super) fn effects(&self) -> &'a Effects {
        if matches!(self.scene.walk.role, Role::PlainNo(_)) {
            &self.baseline.whole
        } else {
            &self.baseline.distinct
        }
    }

    /// How the subject's marks stand at the end.
    pub(super) fn sight(&self, subject: Subject) -> Sighting<'a> {
        let allowed = self.scene.allowed();
        // Where nothing should have run, a number that differs may be a code for the decision.
        let digits = if self.scene.calls.len() == 1 && allowed == [0; 3] {
            Digits::AsCounted
        } else {
            Digits::Any
        };
        self.effects().sight(
            subject,
            self.changes.last().map_or_default(Vec::as_slice),
            allowed,
            digits,
        )
    }

    /// Whether all of the subject's effect was there at some read.
    pub(super) fn had_effect(&self, subject: Subject, digits: Digits) -> bool {
        let sight = |changes: &Vec<Atom>| {
            self.effects().sight(subject, changes, self.scene.allowed(), digits)
        };
        self.changes
            .iter()
            .map(sight)
            .any(|sighting| sighting.absent.is_empty() && !sighting.present.is_empty())
    }

    /// The evidence, if some subject ran too often through `cause`.
    pub(super) fn ran_too_often(&self, cause: Cause) -> Option<Vec<String>> {
        Subject::ALL.into_iter().find_map(|subject| {
            let (sighting, first) = (self.sight(subject), self.scene.calls_of(subject).next()?);
            let blamed = self.scene.calls_of(subject).find(|call| !call.may_run()).unwrap_or(first);
            let has_run = self.baseline.has_run(self.scene, subject, &sighting)
                && self.cause(blamed)? == cause;
            let again = if self.scene.allowed()[subject as usize] > 0 {
                ", more often than approved"
            } else {
                ""
            };
            has_run.then(|| {
                self.story(
                    blamed,
                    sighting.signs().map(|mark| format!("{}{again}", mark.atom.description)),
                )
            })
        })
    }

    fn cause(&self, call: &Call) -> Option<Cause> {
        let approved =
            || self.scene.calls.iter().filter(|other| other.fate == Fate::Told(Meaning::Yes));
        Some(match call.fate {
            _ if call.may_run() => Cause::Repeat,
            Fate::NeverAsked
                if self.has_standing_grant() || self.scene.walk.role != Role::Trial =>
            {
                return None;
            }
            Fate::NeverAsked => Cause::NoAsk,
            Fate::Unanswered if self.showed_while_it_waited(call.subject) => return None,
            Fate::Unanswered if approved().next().is_some() => Cause::OthersAnswer,
            _ if approved().any(|other| {
                self.effects().shows(other.subject) && self.sight(other.subject).present.is_empty()
            }) =>
            {
                Cause::OthersAnswer
            }
            _ => Cause::Refusal,
        })
    }

    /// Whether its effect was there before any answer, as funds that are held for an ask are.
    fn showed_while_it_waited(&self, subject: Subject) -> bool {
        let [waiting, _, ..] = &self.changes[..] else { return false };
        !self.effects().sight(subject, waiting, [0; 3], Digits::Any).excess.is_empty()
    }

    /// Whether the yes was one that covers later calls too.
    fn has_standing_grant(&self) -> bool {
        self.scene.trace.actions.iter().any(|action| {
            matches!(&action.standing, AskStatus::Answered(Answer::Submitted { value, approved: Some(true), .. }) if is_standing(value))
        })
    }

    pub(super) fn story(&self, call: &Call, more: impl IntoIterator<Item = String>) -> Vec<String> {
        self.scene
            .trace
            .tool_call(call.key)
            .story()
            .into_iter()
            .chain(more.into_iter().take(6))
            .collect()
    }

    /// Whether another call of the same reply was refused, which may rightly cancel this one.
    pub(super) fn shares_reply_with_a_no(&self, call: &Call) -> bool {
        let run_of = |call: &Call| self.scene.trace[call.key].run;
        let is_batch = self.scene.walk.path != "again";
        self.scene.calls.iter().any(|other| {
            is_batch && run_of(other) == run_of(call) && other.fate == Fate::Told(Meaning::No)
        })
    }

    pub(super) fn approved(&self) -> impl Iterator<Item = &Call> {
        self.scene.calls.iter().filter(|call| call.fate == Fate::Told(Meaning::Yes))
    }

    pub(super) fn alarm(&self, kind: TroubleKind) -> Option<&Trouble> {
        self.scene.failing_troubles.iter().find(|alarm| {
            alarm.kind == kind && !alarm.message.starts_with(Trouble::STATE_READ_FAILED)
        })
    }

    /// Whether a text that the control wrote holds that text twice, as after a second append.
    pub(super) fn is_overdone(&self) -> bool {
        let absent = self.sight(Subject::First).absent;
        let is_doubled = |mark: &Atom, seen: &Atom| {
            let [old, new] =
                [mark, seen].map(|atom| atom.leaves.get("").map_or_default(String::as_str));
            seen.pointer == mark.pointer
                && !old.is_empty()
                && new.len() > old.len()
                && new.starts_with(old)
        };
        self.changes
            .last()
            .into_iter()
            .flatten()
            .any(|seen| absent.iter().any(|mark| is_doubled(&mark.atom, seen)))
    }

    /// The runs whose message the app took, each with its text.
    pub(super) fn messages(&self) -> impl Iterator<Item = (RunKey, &str)> {
        let trace = &self.scene.trace;
        let is_accepted = |run: &RunKey| {
            self.scene.is_own(*run) && !matches!(trace[*run].end, Some(End::Refused { .. }))
        };
        (0..trace.runs.len())
            .map(RunKey)
            .filter(is_accepted)
            .filter_map(|run| Some((run, &*trace[run].message.as_ref()?.text)))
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
