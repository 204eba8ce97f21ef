//! How the effect of a walk's one approved call differs from its control's.

use super::effects::{Digits, EffectMatch};
use super::evidence::Evidence;
use super::pattern::{ChangePattern, InputWords};
use super::state_diff::StateChange;
use super::walk::WalkRole;

pub(super) struct Deviation<'a> {
    /// What the control did, and this walk did not.
    absent: Vec<&'a ChangePattern>,
    instead: Vec<&'a StateChange>,
    input_words: InputWords,
}

impl<'a> Deviation<'a> {
    pub(super) fn of(evidence: &'a Evidence<'_>) -> Option<Self> {
        let (facts, effects, call) =
            (evidence.facts, evidence.effects(), evidence.approved().next()?);
        // Two calls that both run may rightly blend their effects.
        let is_sole = facts.allowed().iter().sum::<usize>() == 1
            && facts.walk.role == WalkRole::Trial
            && facts.walk.early_end.is_none();
        let is_comparable = facts.calls.len() == 1
            || (evidence.baseline.is_approved_result(facts, call)
                && !effects.is_entangled(call.test_call));
        let is_as_control =
            facts.calls.len() == 1 && evidence.messages().count() <= 2 && !facts.has_replay();
        let digits = if is_as_control { Digits::ExceptInputs } else { Digits::Any };
        if !is_sole
            || !is_comparable
            || !effects.shows(call.test_call)
            || evidence.had_effect(call.test_call, digits)
        {
            return None;
        }
        let seen = evidence.changes.last()?;
        let EffectMatch { absent, present, .. } =
            effects.match_effect(call.test_call, seen, facts.allowed(), digits);
        let stands_in =
            |change: &&StateChange| absent.iter().any(|pattern| is_in_place_of(change, pattern));
        let mut instead: Vec<_> = seen.iter().filter(stands_in).collect();
        if instead.is_empty() {
            // With a part of the effect in place, what is merely missing may be bookkeeping for the turn.
            instead = present.is_empty().then(|| seen.iter().collect())?;
        }
        Some(Self { absent, instead, input_words: facts.input_words() })
    }

    /// Whether each row is there, for the same call, with another word in it: `sent` for `queued`.
    pub(super) fn is_only_reworded(&self) -> bool {
        let is_there = |pattern: &&ChangePattern| {
            self.instead.iter().any(|row| pattern.is_reworded_as(row, &self.input_words))
        };
        !self.absent.is_empty() && self.absent.iter().all(is_there)
    }

    pub(super) fn places(&self) -> impl Iterator<Item = &str> {
        self.absent.iter().map(|pattern| &*pattern.change.place)
    }

    pub(super) fn lines(&self) -> impl Iterator<Item = String> {
        let alone =
            self.absent.iter().take(3).map(|it| format!("alone: {}", it.change.description));
        let here = self.instead.iter().take(3).map(|it| format!("here:  {}", it.description));
        alone.chain(here).chain(self.instead.is_empty().then(|| "here, nothing changed".to_owned()))
    }
}

/// Whether `change` is another change in the pattern's place, or its very change under another key.
fn is_in_place_of(change: &StateChange, pattern: &ChangePattern) -> bool {
    change.kind == pattern.change.kind
        && (change.place == pattern.change.place || pattern.has_moved_to(change))
}
