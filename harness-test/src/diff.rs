//! Diffs by lines. `similar` bounds its search by the size of the texts, so it needs no clock.

use mock::messages::printable;
use similar::{ChangeTag, TextDiff};

/// A failure's note is no place for more lines, added or removed, than this.
const MOST_EDITS: usize = 1000;

/// A unified diff.
pub(crate) fn unified(old: &str, new: &str, context: usize) -> String {
    TextDiff::from_lines(old, new).unified_diff().context_radius(context).to_string()
}

/// A diff with no line numbers, for a failure's notes.
pub(crate) fn expected_and_actual(expected: &str, actual: &str) -> String {
    let diff = TextDiff::from_lines(expected, actual);
    if diff.iter_all_changes().filter(|line| line.tag() != ChangeTag::Equal).count() > MOST_EDITS {
        return "they differ in too many lines to show".to_owned();
    }
    let hunks = diff.grouped_ops(4).into_iter().map(|hunk| {
        let lines = hunk.iter().flat_map(|op| diff.iter_changes(op));
        lines.map(|line| format!("{}{line}", line.tag())).collect::<String>()
    });
    format!("Differences (-expected|+actual):\n{}", hunks.collect::<Vec<_>>().join("@ ~~~\n"))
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

    /// Numbered lines, and the same with every tenth changed.
    fn texts(lines: usize) -> [String; 2] {
        let line = |at, mark| format!("{at}{}\n", if at % 10 == 0 { mark } else { "" });
        ["", "!"].map(|mark| (1..=lines).map(|at| line(at, mark)).collect())
    }

    #[test]
    fn many_edits_are_shown_one_by_one() {
        let [old, new] = texts(20_000);
        assert_eq!(unified(&old, &new, 2).lines().filter(|it| it.starts_with('+')).count(), 2000);
    }

    #[test]
    fn a_note_shows_edits_up_to_the_limit() {
        let note = |[expected, actual]: [String; 2]| expected_and_actual(&expected, &actual);
        assert_eq!(
            note(texts(20).map(|text| text.trim_end().to_owned())),
            "Differences (-expected|+actual):\n 6\n 7\n 8\n 9\n-10\n+10!\n 11\n 12\n 13\n 14\n\
             @ ~~~\n 16\n 17\n 18\n 19\n-20\n+20!\n"
        );
        assert!(note(texts(5000)).starts_with("Differences"));
        assert_eq!(note(texts(5010)), "they differ in too many lines to show");
    }
}
