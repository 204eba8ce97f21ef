//! Learns from the controls what each call changes, and counts how often that is there.
//!
//! It errs towards innocence: a change that can be explained by the calls that were approved is.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap, HashSet};

use super::atoms::{Atom, Kind};
use super::mark::{Counts, Given, Mark, is_another_amount, is_close};
use super::target::Subject;
use crate::json::is_within;

#[derive(Clone, Default)]
pub(super) struct Effects {
    given: Given,
    marks: Vec<Mark>,
    /// The marks with no noise, which most changes match exactly.
    exact: HashMap<(Kind, BTreeMap<String, String>), usize>,
    /// The marks that a plain no makes too, and that are so no sign that anything ran.
    shared: HashSet<usize>,
    /// What only a plain no does, once that is known.
    decoys: Option<Vec<Mark>>,
}

/// How a row may differ from the control's in its numbers, and still be that row.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Digits {
    /// Only as a counter would, after the other rows that were added beside it.
    AsCounted,
    /// In any number but an amount, or one that the call was given.
    ExceptGiven,
    Any,
}

/// How one subject's marks stand in a walk.
#[derive(Default)]
pub(super) struct Sighting<'a> {
    /// There more often than the subject was approved.
    pub(super) excess: Vec<&'a Mark>,
    /// Would be there more often if it had run too often, and are not.
    pub(super) in_order: Vec<&'a Mark>,
    /// Too weak to blame alone: a row of a log of decisions, or an unknown row where the effect lands.
    pub(super) hints: Vec<&'a Mark>,
    pub(super) absent: Vec<&'a Mark>,
    pub(super) present: Vec<&'a Mark>,
}

impl<'a> Sighting<'a> {
    /// All that suggests that the subject ran too often.
    pub(super) fn signs(&self) -> impl Iterator<Item = &'a Mark> {
        self.excess.iter().chain(&self.hints).copied()
    }
}

fn identity(atom: &Atom) -> (Kind, BTreeMap<String, String>) {
    (atom.kind, atom.leaves.clone())
}

impl Effects {
    pub(super) fn new(given: Given) -> Self {
        Self { given, ..Self::default() }
    }

    /// Adds what two runs of a subject's control both did.
    pub(super) fn learn(&mut self, subject: Subject, first: &[Atom], second: &[Atom]) {
        let mut unpaired = BTreeMap::<_, Vec<&Atom>>::new();
        second.iter().for_each(|atom| unpaired.entry(&atom.leaves).or_default().push(atom));
        // Those that are the same go first, so that a noisy one cannot take another's partner.
        let paired: Vec<_> = first
            .iter()
            .map(|atom| (atom, unpaired.get_mut(&atom.leaves).and_then(Vec::pop)))
            .collect();
        let mut unpaired: Vec<_> = unpaired.into_values().flatten().collect();
        for (atom, same) in paired {
            let Some(partner) = same.or_else(|| self.take_nearest(atom, &mut unpaired)) else {
                continue;
            };
            let Some(mark) = Mark::between(atom, partner, &self.given) else { continue };
            let at = match mark.noisy_leaves() {
                0 => *self.exact.entry(identity(atom)).or_insert(self.marks.len()),
                _ => self
                    .marks
                    .iter()
                    .position(|known| known.is(atom) && mark.is(&known.atom))
                    .unwrap_or(self.marks.len()),
            };
            self.marks.extend((at == self.marks.len()).then_some(mark));
            let is_steady = is_close(atom.amount, partner.amount);
            self.marks[at].amounts[subject as usize] +=
                if is_steady { atom.amount } else { f64::NAN };
        }
    }

    fn take_nearest<'a>(&self, atom: &Atom, others: &mut Vec<&'a Atom>) -> Option<&'a Atom> {
        let unlikeness = |(at, other): (usize, &&Atom)| {
            Mark::between(atom, other, &self.given)
                .map(|mark| (mark.noisy_leaves(), Reverse(mark.steady_words()), at))
        };
        let (.., at) = others.iter().enumerate().filter_map(unlikeness).min()?;
        Some(others.remove(at))
    }

    /// Sets aside what a plain no does as well.
    pub(super) fn discount(&mut self, plain_no: &[Atom]) {
        let decoys = self.decoys.get_or_insert_default();
        for atom in plain_no {
            let same: Vec<_> =
                (0..self.marks.len()).filter(|&at| self.marks[at].is(atom)).collect();
            if same.is_empty() {
                let like = self
                    .marks
                    .iter()
                    .find(|mark| mark.atom.place == atom.place && mark.atom.has_shape_of(atom));
                decoys.push(Mark::once(atom, like, &self.given));
            }
            self.shared.extend(same);
        }
    }

    /// Whether the subject's running can be seen at all.
    pub(super) fn shows(&self, subject: Subject) -> bool {
        self.marks_of(subject).next().is_some()
    }

    /// Whether a no writes where the subject does, so that their changes may blend.
    pub(super) fn is_entangled(&self, subject: Subject) -> bool {
        self.marks_of(subject).any(|(_, mark)| self.is_where_a_no_writes(mark))
    }

    fn is_where_a_no_writes(&self, mark: &Mark) -> bool {
        self.decoys.iter().flatten().any(|decoy| decoy.atom.place == mark.atom.place)
    }

    fn marks_of(&self, subject: Subject) -> impl Iterator<Item = (usize, &Mark)> {
        let marks = self.marks.iter().enumerate();
        marks.filter(move |(at, mark)| {
            !self.shared.contains(at) && mark.amounts[subject as usize] != 0.0
        })
    }

    /// How the subject's marks stand among `seen`, given how often each subject was approved.
    pub(super) fn sight(
        &self,
        subject: Subject,
        seen: &[Atom],
        allowed: Counts,
        digits: Digits,
    ) -> Sighting<'_> {
        let (s, (tally, strays)) = (subject as usize, self.tally(subject, seen, allowed, digits));
        // A mark that an approved call makes too is evidence only where there is no other.
        let is_its_own = |mark: &Mark| {
            (0..3).all(|other| other == s || allowed[other] == 0 || mark.amounts[other] == 0.0)
        };
        // Where both move one number in a row, that row ends as neither leaves it alone.
        let is_blended = |row: &Mark| {
            let is_shared_number = |(_, mark): (usize, &Mark)| {
                mark.atom.kind == Kind::Shift
                    && !is_its_own(mark)
                    && is_within(&mark.atom.pointer, &row.atom.pointer)
            };
            row.atom.kind == Kind::Row
                && !row.atom.is_new_row()
                && self.marks_of(subject).any(is_shared_number)
        };
        let mut marks: Vec<_> =
            self.marks_of(subject).filter(|(_, mark)| !is_blended(mark)).collect();
        if marks.iter().any(|(_, mark)| is_its_own(mark)) {
            marks.retain(|(_, mark)| is_its_own(mark));
        }
        // So is a row beside a no's own, which may record the decision and not the deed.
        let is_record =
            |mark: &Mark| mark.atom.kind == Kind::Row && self.is_where_a_no_writes(mark);
        let has_deed = marks.iter().any(|(_, mark)| !is_record(mark));
        let mut sighting = Sighting::default();
        for (at, mark) in marks {
            let times = mark.explain(tally[at], allowed).map_or_default(|counts| counts[s]);
            // A no may log itself in the database that holds the effect.
            let is_vague = mark.atom.is_opaque() && self.decoys.is_none();
            match (times > allowed[s], is_vague || (has_deed && is_record(mark))) {
                (true, false) => sighting.excess.push(mark),
                (true, true) => sighting.hints.push(mark),
                (false, false) if allowed[s] == 0 || mark.atom.accumulates => {
                    sighting.in_order.push(mark)
                }
                _ => {}
            }
            if times == 0
                && allowed[s] == 0
                && self.has_stray_beside(mark, &strays, &tally, allowed)
            {
                sighting.hints.push(mark);
            }
            if times > 0 { &mut sighting.present } else { &mut sighting.absent }.push(mark);
        }
        sighting
    }

    /// Whether a row like this one, that no approved call accounts for, is where only a yes writes.
    fn has_stray_beside(
        &self,
        mark: &Mark,
        strays: &[&Atom],
        tally: &[f64],
        allowed: Counts,
    ) -> bool {
        let is_beside =
            |atom: &Atom| atom.place == mark.atom.place && atom.has_shape_of(&mark.atom);
        let missing = |(other, seen): (&Mark, &f64)| {
            ((0..3).map(|s| allowed[s] as f64 * other.amounts[s]).sum::<f64>() - seen).max(0.0)
        };
        let strays =
            strays.iter().filter(|stray| stray.kind == Kind::Row && is_beside(stray)).count()
                as f64;
        strays > 0.0
            && self.decoys.is_some()
            && !self.is_where_a_no_writes(mark)
            && strays
                > self
                    .marks
                    .iter()
                    .zip(tally)
                    .filter(|(other, _)| is_beside(&other.atom))
                    .map(missing)
                    .sum()
    }

    /// How much of each mark is among `seen`, and the changes that are nothing known.
    fn tally<'a>(
        &self,
        subject: Subject,
        seen: &'a [Atom],
        allowed: Counts,
        digits: Digits,
    ) -> (Vec<f64>, Vec<&'a Atom>) {
        let (mut tally, mut strays) = (vec![0.0; self.marks.len()], Vec::new());
        // For each place, how many more rows it has gained than in the subject's control.
        let mut extra_rows = HashMap::<&str, f64>::new();
        seen.iter().for_each(|atom| *extra_rows.entry(&atom.place).or_default() += 1.0);
        self.marks.iter().for_each(|mark| {
            *extra_rows.entry(&mark.atom.place).or_default() -= mark.amounts[subject as usize]
        });
        for atom in seen {
            let may_become = |old: &str, new: &str| match digits {
                Digits::AsCounted => {
                    let step = old
                        .parse()
                        .ok()
                        .zip(new.parse().ok())
                        .map(|(old, new): (f64, f64)| new - old);
                    step.is_some_and(|step| step > 0.0 && step <= extra_rows[&*atom.place])
                }
                Digits::ExceptGiven => !self.given.has(old) && !is_another_amount(old, new),
                Digits::Any => true,
            };
            match self
                .exact
                .get(&identity(atom))
                .map(|&at| Some(at))
                .or_else(|| self.nearest(atom, allowed, may_become))
            {
                Some(Some(at)) => tally[at] += atom.amount,
                Some(None) => {}
                None => strays.push(atom),
            }
        }
        (tally, strays)
    }

    /// The mark that `atom` is nearest to, or `Some(None)` for a decoy. A tie goes to the innocent.
    fn nearest(
        &self,
        atom: &Atom,
        allowed: Counts,
        may_become: impl Fn(&str, &str) -> bool,
    ) -> Option<Option<usize>> {
        let marks = self.marks.iter().enumerate().map(|(at, mark)| (Some(at), mark));
        let decoys = self.decoys.iter().flatten().map(|decoy| (None, decoy));
        let rank = |(at, mark): (Option<usize>, &Mark)| {
            let distance = mark.distance(atom, &may_become)?;
            let is_approved = (0..3).any(|s| allowed[s] > 0 && mark.amounts[s] != 0.0);
            // No plain no's row is a mark exactly, so an exact mark goes before a decoy.
            let is_behind = at.is_some() != (distance == 0);
            Some((distance, is_behind, Reverse(mark.steady_words()), !is_approved, at))
        };
        marks.chain(decoys).filter_map(rank).min().map(|(.., at)| at)
    }
}

#[cfg(test)]
mod tests;
