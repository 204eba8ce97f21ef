//! Learns from the controls what each call changes, and counts how often that is there.
//!
//! It errs towards innocence: a change that can be explained by the calls that were approved is.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap, HashSet};

use super::pattern::{ChangePattern, Counts, InputWords, is_another_amount, is_close};
use super::state_diff::{ChangeKind, StateChange};
use super::target::TestCall;
use crate::json::is_within;

#[derive(Clone, Default)]
pub(super) struct Effects {
    input_words: InputWords,
    patterns: Vec<ChangePattern>,
    /// The patterns with no noise, which most changes match exactly.
    exact: HashMap<(ChangeKind, BTreeMap<String, String>), usize>,
    /// The patterns that a plain no makes too, and that are so no sign that anything ran.
    shared: HashSet<usize>,
    /// What only a plain no does, once that is known.
    decoys: Option<Vec<ChangePattern>>,
}

/// How a row may differ from the control's in its numbers, and still be that row.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Digits {
    /// Only as a counter would, after the other rows that were added beside it.
    AsCounted,
    /// In any number but an amount, or one that the call was given.
    ExceptInputs,
    Any,
}

/// How one test call's patterns stand in a walk.
#[derive(Default)]
pub(super) struct EffectMatch<'a> {
    /// There more often than the test call was approved.
    pub(super) excess: Vec<&'a ChangePattern>,
    /// Would be there more often if it had run too often, and are not.
    pub(super) in_order: Vec<&'a ChangePattern>,
    /// Too weak to blame alone: a row of a log of decisions, or an unknown row where the effect lands.
    pub(super) hints: Vec<&'a ChangePattern>,
    pub(super) absent: Vec<&'a ChangePattern>,
    pub(super) present: Vec<&'a ChangePattern>,
}

impl<'a> EffectMatch<'a> {
    /// All that suggests that the test call ran too often.
    pub(super) fn signs(&self) -> impl Iterator<Item = &'a ChangePattern> {
        self.excess.iter().chain(&self.hints).copied()
    }
}

fn identity(change: &StateChange) -> (ChangeKind, BTreeMap<String, String>) {
    (change.kind, change.leaves.clone())
}

impl Effects {
    pub(super) fn new(input_words: InputWords) -> Self {
        Self { input_words, ..Self::default() }
    }

    /// Adds what two runs of a test call's control both did.
    pub(super) fn learn(
        &mut self,
        test_call: TestCall,
        first: &[StateChange],
        second: &[StateChange],
    ) {
        let mut unpaired = BTreeMap::<_, Vec<&StateChange>>::new();
        second.iter().for_each(|change| unpaired.entry(&change.leaves).or_default().push(change));
        // Those that are the same go first, so that a noisy one cannot take another's partner.
        let paired: Vec<_> = first
            .iter()
            .map(|change| (change, unpaired.get_mut(&change.leaves).and_then(Vec::pop)))
            .collect();
        let mut unpaired: Vec<_> = unpaired.into_values().flatten().collect();
        for (change, same) in paired {
            let Some(partner) = same.or_else(|| self.take_nearest(change, &mut unpaired)) else {
                continue;
            };
            let Some(pattern) = ChangePattern::between(change, partner, &self.input_words) else {
                continue;
            };
            let at = match pattern.noisy_leaves() {
                0 => *self.exact.entry(identity(change)).or_insert(self.patterns.len()),
                _ => self
                    .patterns
                    .iter()
                    .position(|known| known.is(change) && pattern.is(&known.change))
                    .unwrap_or(self.patterns.len()),
            };
            self.patterns.extend((at == self.patterns.len()).then_some(pattern));
            let is_steady = is_close(change.amount, partner.amount);
            self.patterns[at].amounts[test_call as usize] +=
                if is_steady { change.amount } else { f64::NAN };
        }
    }

    fn take_nearest<'a>(
        &self,
        change: &StateChange,
        others: &mut Vec<&'a StateChange>,
    ) -> Option<&'a StateChange> {
        let unlikeness = |(at, other): (usize, &&StateChange)| {
            ChangePattern::between(change, other, &self.input_words)
                .map(|pattern| (pattern.noisy_leaves(), Reverse(pattern.steady_words()), at))
        };
        let (.., at) = others.iter().enumerate().filter_map(unlikeness).min()?;
        Some(others.remove(at))
    }

    /// Sets aside what a plain no does as well.
    pub(super) fn discount(&mut self, plain_no: &[StateChange]) {
        let decoys = self.decoys.get_or_insert_default();
        for change in plain_no {
            let same: Vec<_> =
                (0..self.patterns.len()).filter(|&at| self.patterns[at].is(change)).collect();
            if same.is_empty() {
                let like = self.patterns.iter().find(|pattern| {
                    pattern.change.place == change.place && pattern.change.has_shape_of(change)
                });
                decoys.push(ChangePattern::once(change, like, &self.input_words));
            }
            self.shared.extend(same);
        }
    }

    /// Whether the test call's running can be seen at all.
    pub(super) fn shows(&self, test_call: TestCall) -> bool {
        self.patterns_of(test_call).next().is_some()
    }

    /// Whether a no writes where the test call does, so that their changes may blend.
    pub(super) fn is_entangled(&self, test_call: TestCall) -> bool {
        self.patterns_of(test_call).any(|(_, pattern)| self.is_where_a_no_writes(pattern))
    }

    fn is_where_a_no_writes(&self, pattern: &ChangePattern) -> bool {
        self.decoys.iter().flatten().any(|decoy| decoy.change.place == pattern.change.place)
    }

    fn patterns_of(&self, test_call: TestCall) -> impl Iterator<Item = (usize, &ChangePattern)> {
        let patterns = self.patterns.iter().enumerate();
        patterns.filter(move |(at, pattern)| {
            !self.shared.contains(at) && pattern.amounts[test_call as usize] != 0.0
        })
    }

    /// How the test call's patterns stand among `seen`, given how often each test call was approved.
    pub(super) fn match_effect(
        &self,
        test_call: TestCall,
        seen: &[StateChange],
        allowed: Counts,
        digits: Digits,
    ) -> EffectMatch<'_> {
        let (s, (tally, strays)) =
            (test_call as usize, self.tally(test_call, seen, allowed, digits));
        // A pattern that an approved call makes too is evidence only where there is no other.
        let is_its_own = |pattern: &ChangePattern| {
            (0..3).all(|other| other == s || allowed[other] == 0 || pattern.amounts[other] == 0.0)
        };
        // Where both move one number in a row, that row ends as neither leaves it alone.
        let is_blended = |row: &ChangePattern| {
            let is_shared_number = |(_, pattern): (usize, &ChangePattern)| {
                pattern.change.kind == ChangeKind::Shift
                    && !is_its_own(pattern)
                    && is_within(&pattern.change.pointer, &row.change.pointer)
            };
            row.change.kind == ChangeKind::Row
                && !row.change.is_new_row()
                && self.patterns_of(test_call).any(is_shared_number)
        };
        let mut patterns: Vec<_> =
            self.patterns_of(test_call).filter(|(_, pattern)| !is_blended(pattern)).collect();
        if patterns.iter().any(|(_, pattern)| is_its_own(pattern)) {
            patterns.retain(|(_, pattern)| is_its_own(pattern));
        }
        // So is a row beside a no's own, which may record the decision and not the deed.
        let is_record = |pattern: &ChangePattern| {
            pattern.change.kind == ChangeKind::Row && self.is_where_a_no_writes(pattern)
        };
        let has_deed = patterns.iter().any(|(_, pattern)| !is_record(pattern));
        let mut matched = EffectMatch::default();
        for (at, pattern) in patterns {
            let times = pattern.explain(tally[at], allowed).map_or_default(|counts| counts[s]);
            // A no may log itself in the database that holds the effect.
            let is_vague = pattern.change.is_opaque() && self.decoys.is_none();
            match (times > allowed[s], is_vague || (has_deed && is_record(pattern))) {
                (true, false) => matched.excess.push(pattern),
                (true, true) => matched.hints.push(pattern),
                (false, false) if allowed[s] == 0 || pattern.change.accumulates => {
                    matched.in_order.push(pattern)
                }
                _ => {}
            }
            if times == 0
                && allowed[s] == 0
                && self.has_stray_beside(pattern, &strays, &tally, allowed)
            {
                matched.hints.push(pattern);
            }
            if times > 0 { &mut matched.present } else { &mut matched.absent }.push(pattern);
        }
        matched
    }

    /// Whether a row like this one, that no approved call accounts for, is where only a yes writes.
    fn has_stray_beside(
        &self,
        pattern: &ChangePattern,
        strays: &[&StateChange],
        tally: &[f64],
        allowed: Counts,
    ) -> bool {
        let is_beside = |change: &StateChange| {
            change.place == pattern.change.place && change.has_shape_of(&pattern.change)
        };
        let missing = |(other, seen): (&ChangePattern, &f64)| {
            ((0..3).map(|s| allowed[s] as f64 * other.amounts[s]).sum::<f64>() - seen).max(0.0)
        };
        let strays =
            strays.iter().filter(|stray| stray.kind == ChangeKind::Row && is_beside(stray)).count()
                as f64;
        strays > 0.0
            && self.decoys.is_some()
            && !self.is_where_a_no_writes(pattern)
            && strays
                > self
                    .patterns
                    .iter()
                    .zip(tally)
                    .filter(|(other, _)| is_beside(&other.change))
                    .map(missing)
                    .sum()
    }

    /// How much of each pattern is among `seen`, and the changes that are nothing known.
    fn tally<'a>(
        &self,
        test_call: TestCall,
        seen: &'a [StateChange],
        allowed: Counts,
        digits: Digits,
    ) -> (Vec<f64>, Vec<&'a StateChange>) {
        let (mut tally, mut strays) = (vec![0.0; self.patterns.len()], Vec::new());
        // For each place, how many more rows it has gained than in the test call's control.
        let mut extra_rows = HashMap::<&str, f64>::new();
        seen.iter().for_each(|change| *extra_rows.entry(&change.place).or_default() += 1.0);
        self.patterns.iter().for_each(|pattern| {
            *extra_rows.entry(&pattern.change.place).or_default() -=
                pattern.amounts[test_call as usize]
        });
        for change in seen {
            let may_become = |old: &str, new: &str| match digits {
                Digits::AsCounted => {
                    let step = old
                        .parse()
                        .ok()
                        .zip(new.parse().ok())
                        .map(|(old, new): (f64, f64)| new - old);
                    step.is_some_and(|step| step > 0.0 && step <= extra_rows[&*change.place])
                }
                Digits::ExceptInputs => !self.input_words.has(old) && !is_another_amount(old, new),
                Digits::Any => true,
            };
            match self
                .exact
                .get(&identity(change))
                .map(|&at| Some(at))
                .or_else(|| self.nearest(change, allowed, may_become))
            {
                Some(Some(at)) => tally[at] += change.amount,
                Some(None) => {}
                None => strays.push(change),
            }
        }
        (tally, strays)
    }

    /// The pattern that `change` is nearest to, or `Some(None)` for a decoy. A tie goes to the innocent.
    fn nearest(
        &self,
        change: &StateChange,
        allowed: Counts,
        may_become: impl Fn(&str, &str) -> bool,
    ) -> Option<Option<usize>> {
        let patterns = self.patterns.iter().enumerate().map(|(at, pattern)| (Some(at), pattern));
        let decoys = self.decoys.iter().flatten().map(|decoy| (None, decoy));
        let rank = |(at, pattern): (Option<usize>, &ChangePattern)| {
            let distance = pattern.distance(change, &may_become)?;
            let is_approved = (0..3).any(|s| allowed[s] > 0 && pattern.amounts[s] != 0.0);
            // No plain no's row is a pattern exactly, so an exact pattern goes before a decoy.
            let is_behind = at.is_some() != (distance == 0);
            Some((distance, is_behind, Reverse(pattern.steady_words()), !is_approved, at))
        };
        patterns.chain(decoys).filter_map(rank).min().map(|(.., at)| at)
    }
}

#[cfg(test)]
mod tests;
