//! A generation's journal: written by several at once, killed, read back and pruned.

use std::io::Write;
use std::path::Path;

use harness_test::driver::trace_file::{DamageKind, Store, StoredTrace, TraceWriter};
use rstest::rstest;
use serde_json::json;
use tempfile::TempDir;

use super::{entries, prune};

fn store() -> (TempDir, Store) {
    let folder = TempDir::new().unwrap();
    let store = Store::at(folder.path().to_owned());
    (folder, store)
}

fn words(line: &str) -> Vec<String> {
    line.split(' ').map(str::to_owned).collect()
}

/// Adds a command and its result.
fn add(journal: &TraceWriter, line: &str) {
    let id = journal.command(&words(line), Path::new("")).unwrap();
    journal.result(id, &Ok(json!({ "of": line }))).unwrap();
}

#[test]
fn writers_that_overlap_keep_one_chain() {
    let (_folder, store) = store();
    let shared = store.start_journal(1).unwrap();
    std::thread::scope(|scope| {
        for thread in 0..4 {
            let (shared, own) = (&shared, TraceWriter::open(shared.path()).unwrap());
            scope.spawn(move || {
                for n in 0..50 {
                    add(if n % 2 == 0 { shared } else { &own }, &format!("thread {thread} {n}"));
                }
            });
        }
    });
    let trace = StoredTrace::read(shared.path()).unwrap();
    assert!(trace.damage.is_empty(), "{:?}", trace.damage);
    assert_eq!(entries(&trace).len(), 200);
    for command in entries(&trace) {
        assert_eq!(command.result.unwrap().value["of"], command.issued.words.join(" "));
    }
}

#[test]
fn a_line_that_is_torn_anywhere_loses_no_other() {
    let (_folder, store) = store();
    let journal = store.start_journal(1).unwrap();
    add(&journal, "state");
    let finished = std::fs::read(journal.path()).unwrap();
    journal.command(&words("send café ☕"), Path::new("")).unwrap();
    let whole = std::fs::read(journal.path()).unwrap();

    for end in finished.len() + 1..whole.len() - 1 {
        std::fs::File::create(journal.path()).unwrap().write_all(&whole[..end]).unwrap();
        add(&TraceWriter::open(journal.path()).unwrap(), "personas");

        let trace = StoredTrace::read(journal.path()).unwrap();
        let verbs: Vec<_> = entries(&trace).iter().map(|it| it.issued.words.join(" ")).collect();
        assert_eq!(verbs, ["state", "personas"]);
        assert_eq!(
            Vec::from_iter(trace.damage.iter().map(|it| (it.line, it.kind))),
            [(4, DamageKind::Torn)]
        );
    }
}

/// Each command is followed by the outcome of its run, and by the replies that came meanwhile.
#[rstest]
#[case::in_turn(&[("send a", "blocked", "1"), ("respond a", "completed", "2")], "1, send a, 2, respond a")]
#[case::in_the_background(&[("send a", "running", ""), ("run a", "completed", "1"), ("send b", "completed", "2")], "1, send a, run a, 2, send b")]
#[case::behind_a_steer(&[("send a", "running", ""), ("send b", "running", "1")], "1, send a, send b")]
fn a_recorded_reply_goes_ahead_of_its_command(
    #[case] commands: &[(&str, &str, &str)],
    #[case] expected: &str,
) {
    let (_folder, store) = store();
    let journal = store.start_journal(1).unwrap();
    for (line, outcome, reply) in commands {
        let id = journal.command(&words(line), Path::new("")).unwrap();
        reply.split_whitespace().for_each(|reply| journal.recorded(0, words(reply)).unwrap());
        let identity = json!({ "user": "u", "scope": {} });
        let turn = json!({ "agent": "a", "threadId": "t1", "runId": "r1", "identity": identity, "outcome": outcome });
        journal.result(id, &Ok(turn)).unwrap();
    }
    let commands = entries(&StoredTrace::read(journal.path()).unwrap());
    let lines: Vec<_> = commands.iter().map(|command| command.issued.words.join(" ")).collect();
    assert_eq!(lines.join(", "), expected);
}

#[test]
fn work_that_was_never_promoted_is_kept_longer_and_goes_with_a_warning() {
    let (_folder, store) = store();
    for generation in 1..=202 {
        let journal = store.start_journal(generation).unwrap();
        add(&journal, if generation <= 5 { "send a Hi" } else { "state" });
        if matches!(generation, 2 | 4 | 5) {
            journal.promoted("hi").unwrap();
        }
        if generation == 5 {
            add(&journal, "send a Again");
        }
    }
    let warnings = prune(&store);
    assert_eq!(store.generations(), Vec::from_iter([3, 5].into_iter().chain(153..=202)));
    assert_eq!(warnings.len(), 1);
    assert!(warnings[0].contains("generation 1, which was never promoted"), "{warnings:?}");
}

#[test]
fn replies_that_overtook_each_other_are_in_the_order_of_their_requests() {
    let lines = json!([
        { "seq": 1, "command": { "words": ["send"], "base": "" } },
        { "seq": 2, "recorded": { "words": ["fast"], "asked": 1 } },
        { "seq": 3, "recorded": { "words": ["slow"], "asked": 0 } },
    ]);
    let (path, damage, values) = Default::default();
    let trace = StoredTrace { path, lines: serde_json::from_value(lines).unwrap(), damage, values };
    let words: Vec<_> = entries(&trace).into_iter().flat_map(|it| it.issued.words).collect();
    assert_eq!(words, ["slow", "fast", "send"]);
}
