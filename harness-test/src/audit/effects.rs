//! Learns from the controls what each call changes, and counts how often that is there.
//!
//! It errs towards innocence: a change that can be explained by the calls that were approved is.

use std::collections::{BTreeSet, HashMap};

use super::atoms::{Atom, Kind};
use super::target::Subject;

/// A number for each [`Subject`].
pub(super) type Counts = [usize; 3];

/// A change that a control made in both of its runs.
#[derive(Clone)]
pub(super) struct Mark {
    pub(super) atom: Atom,
    /// The leaves that differed between the two.
    noise: BTreeSet<String>,
    /// How much of it one run of each subject makes.
    amounts: [f64; 3],
    /// A plain no makes it too, so it is no sign that anything ran.
    is_shared: bool,
}

#[derive(Clone, Default)]
pub(super) struct Effects {
    marks: Vec<Mark>,
    /// What only a plain no does. A row that is nearer to one of these is no mark.
    decoys: Vec<Atom>,
}

/// Whether a row may differ from the control's in its digits, as it does once a counter has moved.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Digits {
    Same,
    MayDiffer,
}

/// How one subject's marks stand in a walk.
#[derive(Default)]
pub(super) struct Sighting<'a> {
    /// There more often than the subject was approved.
    pub(super) excess: Vec<&'a Atom>,
    /// Would be there more often if it had run too often, and are not.
    pub(super) in_order: Vec<&'a Atom>,
    pub(super) absent: Vec<&'a Atom>,
    pub(super) present: Vec<&'a Atom>,
}

impl Mark {
    /// What two runs have in common, if they did the same kind of thing.
    pub(super) fn between(first: &Atom, second: &Atom) -> Option<Self> {
        let is_alike = first.kind == second.kind && first.leaves.keys().eq(second.leaves.keys());
        let differing =
            first.leaves.iter().filter(|(at, leaf)| second.leaves.get(*at) != Some(leaf));
        let noise = differing.map(|(at, _)| at.clone()).collect();
        is_alike.then(|| Self { atom: first.clone(), noise, amounts: [0.0; 3], is_shared: false })
    }

    pub(super) fn is(&self, atom: &Atom) -> bool {
        distance(&self.atom, &self.noise, atom) == Some(0)
    }

    /// How often each subject ran, as the least blame that explains `seen` of this mark.
    fn explain(&self, seen: f64, allowed: Counts) -> Option<Counts> {
        if self.amounts.iter().any(|amount| amount.is_nan()) {
            // The number moves by a different amount each time, so all that shows is that it did.
            let is_explained = (0..3).any(|s| self.amounts[s] != 0.0 && allowed[s] > 0);
            return Some(std::array::from_fn(|s| {
                if seen == 0.0 {
                    0
                } else if is_explained {
                    allowed[s]
                } else {
                    1
                }
            }));
        }
        let options = |s: usize| 0..=if self.amounts[s] == 0.0 { 0 } else { allowed[s] + 3 };
        let all = options(0)
            .flat_map(|a| options(1).flat_map(move |b| options(2).map(move |c| [a, b, c])));
        let fits = |counts: &Counts| {
            is_close((0..3).map(|s| counts[s] as f64 * self.amounts[s]).sum(), seen)
        };
        all.filter(fits).min_by_key(|counts| {
            let excess = |s: usize| counts[s].saturating_sub(allowed[s]);
            let repeats: usize = (0..3).filter(|&s| allowed[s] > 0).map(excess).sum();
            (
                (0..3).map(excess).sum::<usize>(),
                repeats,
                (0..3).map(|s| counts[s].abs_diff(allowed[s])).sum::<usize>(),
            )
        })
    }
}

fn is_close(a: f64, b: f64) -> bool {
    (a - b).abs() <= 1e-9 * a.abs().max(b.abs())
}

/// How many runs of digits set `atom` apart from `known`; `None` if anything else does.
fn distance(known: &Atom, noise: &BTreeSet<String>, atom: &Atom) -> Option<usize> {
    if known.kind != atom.kind || known.leaves.len() != atom.leaves.len() {
        return None;
    }
    let pieces = |leaf: &'_ str| -> Vec<Vec<u8>> {
        leaf.as_bytes()
            .chunk_by(|a, b| a.is_ascii_digit() == b.is_ascii_digit())
            .map(<[u8]>::to_vec)
            .collect()
    };
    let apart = |((at, old), (other_at, new)): ((&String, &String), (&String, &String))| {
        if at == other_at && (old == new || noise.contains(at)) {
            return Some(0);
        }
        let (old, new) = (pieces(old), pieces(new));
        let mut differing = old.iter().zip(&new).filter(|(old, new)| old != new);
        let count = differing.clone().count();
        let is_digits = at == other_at
            && old.len() == new.len()
            && differing.all(|(old, new)| old[0].is_ascii_digit() && new[0].is_ascii_digit());
        (is_digits && known.kind == Kind::Row).then_some(count)
    };
    known.leaves.iter().zip(&atom.leaves).map(apart).sum()
}

impl Effects {
    /// Adds what two runs of a subject's control both did.
    pub(super) fn learn(&mut self, subject: Subject, first: &[Atom], second: &[Atom]) {
        let mut unpaired: Vec<_> = second.iter().collect();
        let known = self.index();
        let mut own = HashMap::new();
        // Those that are the same go first, so that a noisy one cannot take another's partner.
        let (same, noisy): (Vec<_>, Vec<_>) = {
            let in_second: BTreeSet<_> = second.iter().map(|atom| &atom.leaves).collect();
            first.iter().partition(|atom| in_second.contains(&atom.leaves))
        };
        for atom in same.into_iter().chain(noisy) {
            let exact = unpaired
                .iter()
                .position(|other| other.leaves == atom.leaves && other.kind == atom.kind);
            let nearest = || {
                let alike = unpaired
                    .iter()
                    .enumerate()
                    .filter_map(|(at, other)| Some((Mark::between(atom, other)?.noise.len(), at)));
                alike.min().map(|(_, at)| at)
            };
            let Some(partner) = exact.or_else(nearest).map(|at| unpaired.remove(at)) else {
                continue;
            };
            let Some(mark) = Mark::between(atom, partner) else { continue };
            let amount = if is_close(atom.amount, partner.amount) { atom.amount } else { f64::NAN };
            let earlier = match mark.noise.is_empty() {
                true => known.get(&identity(atom)).or(own.get(&identity(atom))).copied(),
                false => self.marks.iter().position(|other| other.is(atom) && mark.is(&other.atom)),
            };
            let at = earlier.unwrap_or_else(|| {
                own.insert(identity(atom), self.marks.len());
                self.marks.push(mark);
                self.marks.len() - 1
            });
            self.marks[at].amounts[subject as usize] += amount;
        }
    }

    /// Sets aside what a plain no does as well.
    pub(super) fn discount(&mut self, plain_no: &[Atom]) {
        for atom in plain_no {
            let shared = self
                .marks
                .iter_mut()
                .filter(|mark| mark.is(atom))
                .map(|mark| mark.is_shared = true)
                .count();
            self.decoys.extend((shared == 0).then(|| atom.clone()));
        }
    }

    /// Whether the subject's running can be seen at all.
    pub(super) fn shows(&self, subject: Subject) -> bool {
        self.marks_of(subject).next().is_some()
    }

    /// Whether a no changes a place that the subject does, so that their changes may blend.
    pub(super) fn is_entangled(&self, subject: Subject) -> bool {
        let is_edit = |mark: &Mark| {
            !mark.atom.accumulates && self.decoys.iter().any(|no| no.pointer == mark.atom.pointer)
        };
        self.marks_of(subject).any(|(_, mark)| is_edit(mark))
    }

    fn marks_of(&self, subject: Subject) -> impl Iterator<Item = (usize, &Mark)> {
        self.marks
            .iter()
            .enumerate()
            .filter(move |(_, mark)| !mark.is_shared && mark.amounts[subject as usize] != 0.0)
    }

    /// How the subject's marks stand among `seen`, given how often each subject was approved.
    pub(super) fn sight(
        &self,
        subject: Subject,
        seen: &[Atom],
        allowed: Counts,
        digits: Digits,
    ) -> Sighting<'_> {
        let (s, tally) = (subject as usize, self.tally(seen, digits));
        // A mark that an approved call makes too is evidence only where there is no other.
        let is_its_own = |mark: &Mark| {
            (0..3).all(|other| other == s || allowed[other] == 0 || mark.amounts[other] == 0.0)
        };
        let has_own = self.marks_of(subject).any(|(_, mark)| is_its_own(mark));
        let mut sighting = Sighting::default();
        for (at, mark) in self.marks_of(subject).filter(|(_, mark)| is_its_own(mark) || !has_own) {
            let times = mark.explain(tally[at], allowed).map_or(0, |counts| counts[s]);
            if times > allowed[s] {
                sighting.excess.push(&mark.atom);
            } else if allowed[s] == 0 || mark.atom.accumulates {
                sighting.in_order.push(&mark.atom);
            }
            if times > 0 { &mut sighting.present } else { &mut sighting.absent }.push(&mark.atom);
        }
        sighting
    }

    /// How much of each mark is among `seen`.
    fn tally(&self, seen: &[Atom], digits: Digits) -> Vec<f64> {
        let (index, no_noise) = (self.index(), BTreeSet::new());
        let mut tally = vec![0.0; self.marks.len()];
        for atom in seen {
            let nearest = || {
                let marks = self
                    .marks
                    .iter()
                    .enumerate()
                    .map(|(at, mark)| (distance(&mark.atom, &mark.noise, atom), Some(at)));
                // A no is run once, so its noise is taken to be that of the marks in its place.
                let noise_at = |decoy: &Atom| {
                    self.marks
                        .iter()
                        .find(|mark| mark.atom.pointer == decoy.pointer)
                        .map_or(&no_noise, |mark| &mark.noise)
                };
                let decoys =
                    self.decoys.iter().map(|decoy| (distance(decoy, noise_at(decoy), atom), None));
                let mut near: Vec<_> = marks
                    .chain(decoys)
                    .filter_map(|(distance, mark)| Some((distance?, mark)))
                    .collect();
                near.sort_unstable();
                match near[..] {
                    [(best, _), (next, _), ..] if best == next => None,
                    [(best, mark), ..] if best == 0 || digits == Digits::MayDiffer => mark,
                    _ => None,
                }
            };
            if let Some(at) = index.get(&identity(atom)).copied().or_else(nearest) {
                tally[at] += atom.amount;
            }
        }
        tally
    }

    /// The marks with no noise, which most changes match exactly.
    fn index(&self) -> HashMap<(Kind, String), usize> {
        let steady = self.marks.iter().enumerate().filter(|(_, mark)| mark.noise.is_empty());
        steady.map(|(at, mark)| (identity(&mark.atom), at)).collect()
    }
}

fn identity(atom: &Atom) -> (Kind, String) {
    (atom.kind, format!("{:?}", atom.leaves))
}

#[cfg(test)]
mod tests;
