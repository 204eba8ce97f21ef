//! A change that a control makes every time, and how near another change is to it.

use std::collections::{BTreeMap, BTreeSet};

use super::state_diff::{ChangeKind, StateChange};

/// A number for each [`TestCall`](super::target::TestCall).
pub(super) type Counts = [usize; 3];

/// The words and numbers of the inputs, the identity and the client data. Where a row holds one,
/// that is no counter and no accident.
#[derive(Clone, Default)]
pub(super) struct InputWords(BTreeSet<String>);

#[derive(Clone)]
pub(super) struct ChangePattern {
    pub(super) change: StateChange,
    /// The leaves that differed between two runs, each with the words that both had.
    noise: BTreeMap<String, Vec<String>>,
    /// How much of it one run of each test call makes.
    pub(super) amounts: [f64; 3],
}

pub(super) fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty())
}

/// `text` in runs of digits, and runs of all else.
fn runs(text: &str) -> Vec<&str> {
    let runs = text.as_bytes().chunk_by(|a, b| a.is_ascii_digit() == b.is_ascii_digit());
    runs.filter_map(|run| str::from_utf8(run).ok()).collect()
}

fn is_number(run: &str) -> bool {
    run.starts_with(|c: char| c.is_ascii_digit())
}

impl InputWords {
    pub(super) fn new(text: &str) -> Self {
        Self(words(text).chain(runs(text)).map(str::to_owned).collect())
    }

    pub(super) fn has(&self, word: &str) -> bool {
        self.0.contains(word)
    }

    /// The words of `text` that are not an id or a count.
    fn steady_words<'a>(&self, text: &'a str) -> impl Iterator<Item = &'a str> {
        words(text).filter(|word| self.has(word) || !word.contains(|c: char| c.is_ascii_digit()))
    }
}

impl ChangePattern {
    /// What two runs have in common, if they did the same kind of thing.
    pub(super) fn between(
        first: &StateChange,
        second: &StateChange,
        input_words: &InputWords,
    ) -> Option<Self> {
        let common = |((at, a), b): ((&String, &String), &String)| {
            let in_both =
                input_words.steady_words(a).filter(|word| words(b).any(|other| other == *word));
            (a != b).then(|| (at.clone(), in_both.map(str::to_owned).collect()))
        };
        let noise = || first.leaves.iter().zip(second.leaves.values()).filter_map(common).collect();
        first.has_shape_of(second).then(|| Self {
            change: first.clone(),
            noise: noise(),
            amounts: [0.0; 3],
        })
    }

    /// A change that was seen once, taken to have its noise where `like` has.
    pub(super) fn once(
        change: &StateChange,
        like: Option<&Self>,
        input_words: &InputWords,
    ) -> Self {
        let own_words = |(at, theirs): (&String, &Vec<String>)| {
            let own =
                input_words.steady_words(change.leaves.get(at)?).filter(|_| !theirs.is_empty());
            Some((at.clone(), own.map(str::to_owned).collect()))
        };
        let noise =
            like.into_iter().flat_map(|pattern| &pattern.noise).filter_map(own_words).collect();
        Self { change: change.clone(), noise, amounts: [0.0; 3] }
    }

    pub(super) fn noisy_leaves(&self) -> usize {
        self.noise.len()
    }

    /// How many words it insists on within its noise.
    pub(super) fn steady_words(&self) -> usize {
        self.noise.values().map(Vec::len).sum()
    }

    /// Whether any of its value is left once the noise is taken out.
    pub(super) fn has_content(&self) -> bool {
        let mut values = self.change.leaves.keys().filter(|at| !at.starts_with('@')).peekable();
        values.peek().is_none()
            || values.any(|at| self.noise.get(at).is_none_or(|words| !words.is_empty()))
    }

    /// Its pointer, with `*` for a key that is noise.
    pub(super) fn pointer(&self) -> String {
        let keys = self.change.pointer.split('/').enumerate();
        let keys = keys
            .map(|(at, key)| if self.noise.contains_key(&format!("@{at}")) { "*" } else { key });
        keys.collect::<Vec<_>>().join("/")
    }

    pub(super) fn is(&self, change: &StateChange) -> bool {
        self.distance(change, |_, _| false).is_some()
    }

    /// Its leaves, noise aside, that `change` has otherwise or lacks: where, ours and its.
    fn differences<'a>(&'a self, change: &'a StateChange) -> impl Iterator<Item = [&'a str; 3]> {
        let steady = self.change.leaves.iter().filter(|(at, _)| !self.noise.contains_key(*at));
        (steady.map(|(at, old)| [&**at, old, change.leaves.get(at).map_or_default(String::as_str)]))
            .filter(|[_, old, new]| old != new)
    }

    /// Whether `change` is this change to the same field of another row, such as another account.
    pub(super) fn has_moved_to(&self, change: &StateChange) -> bool {
        let field = |change: &StateChange| change.pointer.rsplit('/').next().map(str::to_owned);
        change.kind != ChangeKind::Row
            && is_close(change.amount, self.change.amount)
            && field(change) == field(&self.change)
            && self.differences(change).map(|[at, ..]| at.starts_with('@')).eq([true])
    }

    /// Whether `change` is this new row with all that it was given, whatever its other words.
    pub(super) fn is_reworded_as(&self, change: &StateChange, input_words: &InputWords) -> bool {
        let has_input_word = |text: &str| words(text).any(|word| input_words.has(word));
        let is_harmless =
            |[_, old, new]: [&str; 3]| !has_input_word(old) && !is_another_amount(old, new);
        self.change.is_new_row()
            && self
                .change
                .leaves
                .iter()
                .any(|(at, leaf)| !at.starts_with('@') && has_input_word(leaf))
            && self.differences(change).all(is_harmless)
    }

    /// In how many numbers a row differs from this one, where `may_become` allows each of them.
    /// `None` if anything else differs.
    pub(super) fn distance(
        &self,
        change: &StateChange,
        may_become: impl Fn(&str, &str) -> bool,
    ) -> Option<usize> {
        let apart = |((at, old), new): ((&String, &String), &String)| {
            if let Some(steady) = self.noise.get(at) {
                return steady
                    .iter()
                    .all(|word| words(new).any(|other| other == word))
                    .then_some(0);
            }
            if old == new {
                return Some(0);
            }
            let (old, new) = (runs(old), runs(new));
            let mut differing = old.iter().zip(&new).filter(|(old, new)| old != new);
            let count = differing.clone().count();
            let is_allowed = differing
                .all(|(old, new)| is_number(old) && is_number(new) && may_become(old, new));
            (change.kind == ChangeKind::Row && old.len() == new.len() && is_allowed)
                .then_some(count)
        };
        self.change
            .has_shape_of(change)
            .then(|| self.change.leaves.iter().zip(change.leaves.values()).map(apart).sum())?
    }

    /// How often each test call ran, as the least blame that explains `seen` of this pattern.
    pub(super) fn explain(&self, seen: f64, allowed: Counts) -> Option<Counts> {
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

/// Whether two numbers are further apart than a counter or a clock would take them.
pub(super) fn is_another_amount(old: &str, new: &str) -> bool {
    let numbers = old.parse::<f64>().ok().zip(new.parse::<f64>().ok());
    numbers.is_some_and(|(old, new)| old.abs() >= 100.0 && (new - old).abs() > old.abs() / 10.0)
}

pub(super) fn is_close(a: f64, b: f64) -> bool {
    (a - b).abs() <= 1e-9 * a.abs().max(b.abs())
}
