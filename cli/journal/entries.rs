//! A trace read as the commands that would play it again.

use std::collections::{HashMap, HashSet};
use std::path::PathBuf;

use harness_test::driver::events::Event;
use harness_test::driver::trace_file::{Record, StoredCommand, StoredResult, StoredTrace};
use harness_test::driver::verbs::TurnResult;
use serde::Deserialize;

/// The verbs that can set the app to work.
const ACTING: &[&str] = &["send", "respond", "call", "invoke", "regenerate"];

/// A command of a journal.
pub(super) struct JournalEntry {
    pub(super) issued: StoredCommand,
    /// What came of it. There is none if it never ended, or if it is a recorded `model` line.
    pub(super) result: Option<StoredResult>,
    /// Whether it is a `model` line that was recorded from a live provider.
    pub(super) is_recorded: bool,
}

/// The commands in the order that they started, with each recorded `model` line ahead of the
/// command that used it.
pub(super) fn entries(journal: &StoredTrace) -> Vec<JournalEntry> {
    // Each command, after the recorded lines that go ahead of it.
    let mut groups: Vec<(Vec<(u64, JournalEntry)>, JournalEntry)> = Vec::new();
    let (mut open, mut runs_going) = (HashMap::new(), HashSet::new());
    // A reply goes ahead of the command that last woke the app, since a replay may need it
    // sooner than the provider gave it.
    let mut woke_the_app = 0;
    let journaled = |issued, is_recorded| JournalEntry { issued, result: None, is_recorded };
    for line in &journal.lines {
        match &line.record {
            Record::Command(issued) => {
                if is_acting(issued) && open.is_empty() && runs_going.is_empty() {
                    woke_the_app = groups.len();
                }
                open.insert(line.seq, groups.len());
                groups.push((Vec::new(), journaled(issued.clone(), false)));
            }
            Record::Result(stored) => {
                let Some(at) = open.remove(&stored.of) else { continue };
                groups[at].1.result = Some(stored.clone());
                match TurnResult::from_json(&stored.value) {
                    Ok(it) if it.is_under_way() => runs_going.insert(it.turn.run_id),
                    Ok(it) => runs_going.remove(&it.turn.run_id),
                    Err(_) => continue,
                };
            }
            Record::Recorded { words, asked } => {
                let issued =
                    StoredCommand { words: words.clone(), base: PathBuf::new(), files: Vec::new() };
                if let Some((ahead, _)) = groups.get_mut(woke_the_app) {
                    let at = ahead.partition_point(|(earlier, _)| earlier <= asked);
                    ahead.insert(at, (*asked, journaled(issued, true)));
                }
            }
            _ => {}
        }
    }
    groups
        .into_iter()
        .flat_map(|(ahead, command)| ahead.into_iter().map(|(_, reply)| reply).chain([command]))
        .collect()
}

/// Whether the app was given a run.
pub(super) fn has_run(journal: &StoredTrace) -> bool {
    journal.lines.iter().any(|line| {
        matches!(&line.record, Record::Event(it) if matches!(Event::deserialize(it), Ok(Event::RunOpened { .. })))
    })
}

/// Whether it set the app to work since it was last promoted, so that work would go with it.
pub(super) fn has_unpromoted_work(journal: &StoredTrace) -> bool {
    let records = journal.lines.iter().rev().map(|line| &line.record);
    records
        .take_while(|record| !matches!(record, Record::Promoted { .. }))
        .any(|record| matches!(record, Record::Command(issued) if is_acting(issued)))
}

fn is_acting(issued: &StoredCommand) -> bool {
    issued.words.first().is_some_and(|verb| ACTING.contains(&verb.as_str()))
}
