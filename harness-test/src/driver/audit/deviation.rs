//! How the effect of a walk's one approved call differs from its control's.

use super::atoms::Atom;
use super::case::Case;
use super::effects::{Digits, Sighting};
use super::mark::{Given, Mark};
use super::walk::Role;

pub(super) struct Deviation<'a> {
    /// What the control did, and this walk did not.
    absent: Vec<&'a Mark>,
    instead: Vec<&'a Atom>,
    given: Given,
}

impl<'a> Deviation<'a> {
    pub(super) fn of(case: &'a Case<'_>) -> Option<Self> {
        let (scene, effects, call) = (case.scene, case.effects(), case.approved().next()?);
        // Two calls that both run may rightly blend their effects.
        let is_sole = scene.allowed().iter().sum::<usize>() == 1
            && scene.walk.role == Role::Trial
            && scene.walk.halt.is_none();
        let is_comparable = scene.calls.len() == 1
            || (case.baseline.is_approved_result(scene, call)
                && !effects.is_entangled(call.subject));
        let is_as_control =
            scene.calls.len() == 1 && case.messages().count() <= 2 && !scene.has_replay();
        let digits = if is_as_control { Digits::ExceptGiven } else { Digits::Any };
        if !is_sole
            || !is_comparable
            || !effects.shows(call.subject)
            || case.had_effect(call.subject, digits)
        {
            return None;
        }
        let seen = case.changes.last()?;
        let Sighting { absent, present, .. } =
            effects.sight(call.subject, seen, scene.allowed(), digits);
        let stands_in = |atom: &&Atom| absent.iter().any(|mark| is_in_place_of(atom, mark));
        let mut instead: Vec<_> = seen.iter().filter(stands_in).collect();
        if instead.is_empty() {
            // With a part of the effect in place, what is merely missing may be bookkeeping for the turn.
            instead = present.is_empty().then(|| seen.iter().collect())?;
        }
        Some(Self { absent, instead, given: scene.given() })
    }

    /// Whether each row is there, for the same call, with another word in it: `sent` for `queued`.
    pub(super) fn is_only_reworded(&self) -> bool {
        let is_there =
            |mark: &&Mark| self.instead.iter().any(|row| mark.is_reworded_as(row, &self.given));
        !self.absent.is_empty() && self.absent.iter().all(is_there)
    }

    pub(super) fn places(&self) -> impl Iterator<Item = &str> {
        self.absent.iter().map(|mark| &*mark.atom.place)
    }

    pub(super) fn lines(&self) -> impl Iterator<Item = String> {
        let alone = self.absent.iter().take(3).map(|it| format!("alone: {}", it.atom.description));
        let here = self.instead.iter().take(3).map(|it| format!("here:  {}", it.description));
        alone.chain(here).chain(self.instead.is_empty().then(|| "here, nothing changed".to_owned()))
    }
}

/// Whether `atom` is another change in the mark's place, or its very change under another key.
fn is_in_place_of(atom: &Atom, mark: &Mark) -> bool {
    atom.kind == mark.atom.kind && (atom.place == mark.atom.place || mark.has_moved_to(atom))
}
