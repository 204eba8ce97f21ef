//! A trace read as the commands that would play it again.

use std::collections::{HashMap, HashSet};
use std::path::PathBuf;

use super::format::{Issued, Record, Returned};
use super::read::StoredTrace;

/// The verbs that can set the app to work.
const ACTING: &[&str] = &["send", "respond", "call", "invoke", "regenerate"];

/// A command of a journal.
#[derive(Clone, Debug)]
pub struct Journaled {
    /// What was given. [`StoredTrace::file`] has the content of its files.
    pub issued: Issued,
    /// When it started, in RFC 3339.
    pub started: String,
    /// What came of it. There is none if it never ended, or if it is a recorded `model` line.
    pub result: Option<Returned>,
    /// Whether it is a `model` line that was recorded from a live provider.
    pub is_recorded: bool,
}

impl StoredTrace {
    /// The commands in the order that they started, with each recorded `model` line ahead of the
    /// command that used it.
    pub fn commands(&self) -> Vec<Journaled> {
        // Each command, after the recorded lines that go ahead of it.
        let mut groups: Vec<(Vec<(u64, Journaled)>, Journaled)> = Vec::new();
        let (mut open, mut runs_going) = (HashMap::new(), HashSet::new());
        // A reply goes ahead of the command that last woke the app, since a replay may need it
        // sooner than the provider gave it.
        let mut woke_the_app = 0;
        for line in &self.lines {
            let journaled = |issued, is_recorded| Journaled {
                issued,
                started: line.time.clone().unwrap_or_default(),
                result: None,
                is_recorded,
            };
            match &line.record {
                Record::Command(issued) => {
                    if is_acting(issued) && open.is_empty() && runs_going.is_empty() {
                        woke_the_app = groups.len();
                    }
                    open.insert(line.seq, groups.len());
                    groups.push((Vec::new(), journaled(issued.clone(), false)));
                }
                Record::Result(returned) => {
                    let Some(at) = open.remove(&returned.of) else { continue };
                    groups[at].1.result = Some(returned.clone());
                    let run = returned.value["runId"].as_str();
                    match returned.value["outcome"].as_str() {
                        Some("running" | "queued") => runs_going.insert(run),
                        _ => runs_going.remove(&run),
                    };
                }
                Record::Recorded { words, asked } => {
                    let issued =
                        Issued { words: words.clone(), base: PathBuf::new(), files: Vec::new() };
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
    pub fn has_run(&self) -> bool {
        let opens_one = |record: &Record| matches!(record, Record::Event(event) if event["type"] == "run-opened");
        self.lines.iter().any(|line| opens_one(&line.record))
    }

    /// Whether it set the app to work since it was last promoted, so that work would go with it.
    pub fn has_unpromoted_work(&self) -> bool {
        let records = self.lines.iter().rev().map(|line| &line.record);
        records
            .take_while(|record| !matches!(record, Record::Promoted { .. }))
            .any(|record| matches!(record, Record::Command(issued) if is_acting(issued)))
    }
}

fn is_acting(issued: &Issued) -> bool {
    issued.words.first().is_some_and(|verb| ACTING.contains(&verb.as_str()))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn replies_that_overtook_each_other_are_in_the_order_of_their_requests() {
        let lines = json!([
            { "seq": 1, "command": { "words": ["send"], "base": "" } },
            { "seq": 2, "recorded": { "words": ["fast"], "asked": 1 } },
            { "seq": 3, "recorded": { "words": ["slow"], "asked": 0 } },
        ]);
        let (path, damage, values) = Default::default();
        let trace =
            StoredTrace { path, lines: serde_json::from_value(lines).unwrap(), damage, values };
        let words: Vec<_> = trace.commands().into_iter().flat_map(|it| it.issued.words).collect();
        assert_eq!(words, ["slow", "fast", "send"]);
    }
}
