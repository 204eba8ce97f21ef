//! A diff by lines whose time is linear, and whose result does not rest on a clock.

use std::time::Instant;

use mock::messages::printable;
use similar::TextDiff;

/// The search for the shortest diff takes time by the square of this.
const MOST_EDITS: usize = 1000;

/// A unified diff. Past [`MOST_EDITS`], all between the first change and the last is one change.
pub(crate) fn unified(old: &str, new: &str, context: usize) -> String {
    let mut options = TextDiff::configure();
    if !is_near(old, new) {
        // A deadline that has passed leaves only the common ends to match.
        options.deadline(Instant::now() - std::time::Duration::from_secs(1));
    }
    options.diff_lines(old, new).unified_diff().context_radius(context).to_string()
}

/// Whether [`MOST_EDITS`] lines, added or removed, make one text the other: Myers's greedy search.
pub(crate) fn is_near(old: &str, new: &str) -> bool {
    let [old, new] = [old, new].map(|text| text.split_inclusive('\n').collect::<Vec<_>>());
    // For each count of removals among the edits so far, how many old lines that gets past.
    let mut reach: Vec<usize> = Vec::new();
    for edits in 0..=MOST_EDITS {
        let mut next = Vec::with_capacity(edits + 1);
        for removals in 0..=edits {
            let by_removal = removals.checked_sub(1).map(|fewer| reach[fewer] + 1);
            let mut at = by_removal.max(reach.get(removals).copied()).unwrap_or(0);
            let in_new = |at: usize| at + edits - 2 * removals;
            while at < old.len() && new.get(in_new(at)) == Some(&old[at]) {
                at += 1;
            }
            if at >= old.len() && in_new(at) >= new.len() {
                return true;
            }
            next.push(at);
        }
        reach = next;
    }
    false
}

/// `text` with a `¶` after each line that ends in white space, which would not show otherwise.
pub(crate) fn with_visible_ends(text: &str) -> String {
    let mark = |line: &str| if line.ends_with(char::is_whitespace) { "¶" } else { "" };
    let text = printable(text);
    text.split('\n').map(|line| [line, mark(line)].concat()).collect::<Vec<_>>().join("\n")
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Numbered lines, of which every `step`th is changed.
    fn changed_lines(lines: usize, step: usize) -> usize {
        let line = |at| format!("{at}{}\n", if at % step == 0 { "!" } else { "" });
        let old: String = (1..=lines).map(|at| format!("{at}\n")).collect();
        let diff = unified(&old, &(1..=lines).map(line).collect::<String>(), 2);
        diff.lines().filter(|line| line.starts_with('+')).count()
    }

    #[test]
    fn edits_are_shown_one_by_one_up_to_the_limit() {
        assert_eq!(changed_lines(5000, 10), MOST_EDITS / 2);
        assert_eq!(changed_lines(5010, 10), 5001);
    }
}
