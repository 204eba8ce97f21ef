//! How long journals are kept.

use harness_test::driver::trace_file::{Store, StoredTrace};

use super::entries::has_unpromoted_work;

/// How many journals are kept, not counting older ones whose work was never promoted.
const KEPT: usize = 50;

/// How many are kept at the very most.
const MOST: usize = 200;

/// Removes old journals. Returns a warning for each that held work which was never promoted.
#[must_use]
pub(crate) fn prune(store: &Store) -> Vec<String> {
    let mut warnings = Vec::new();
    for (age, generation) in store.generations().into_iter().rev().enumerate().skip(KEPT) {
        if StoredTrace::read(&store.journal(generation)).is_ok_and(|it| has_unpromoted_work(&it)) {
            if age < MOST {
                continue;
            }
            warnings.push(format!(
                "removed the journal of generation {generation}, which was never promoted: \
                 only the last {MOST} are kept"
            ));
        }
        store.remove_journal(generation);
    }
    warnings
}
