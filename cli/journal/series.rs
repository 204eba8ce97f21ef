//! Turns what overlapped in a journal, or went on between its commands, into waits.

use std::collections::{BTreeMap, HashMap};
use std::ops::Range;

use harness_test::Turn;
use harness_test::driver::trace_file::{Record, Replay, StoredTrace};
use harness_test::driver::verbs::{Command, TurnResult};

use super::JournalStep;

/// A command that the reproduction has.
pub(super) struct KeptJournal {
    pub(super) step: JournalStep,
    pub(super) command: Command,
    /// The part of the journal from its start to its result.
    pub(super) span: Option<Range<u64>>,
}

/// Orders the commands. One that was still waiting when the next began now returns at once, and is
/// waited for where it ended.
pub(super) fn in_series(kept: Vec<KeptJournal>, journal: &StoredTrace) -> Vec<JournalStep> {
    let starts: Vec<_> = kept.iter().filter_map(|it| Some(it.span.as_ref()?.start)).collect();
    let (mut steps, mut waits) = (Vec::new(), unspoken_waits(&kept, journal));
    for KeptJournal { mut step, command, span } in kept {
        if let Some(span) = span {
            let later = waits.split_off(&span.start);
            steps.extend(std::mem::replace(&mut waits, later).into_values());
            let next = starts.get(starts.partition_point(|&start| start <= span.start));
            let was_refused = step.result.as_ref().is_some_and(|result| result.refused);
            let is_overlapped = !was_refused && next.is_some_and(|next| span.contains(next));
            let is_waiting = match &command {
                Command::Send(send) => !send.no_wait && !send.queue && !send.steer,
                Command::Respond(respond) => !respond.no_wait,
                Command::Run(run) if is_overlapped && !run.stop => {
                    waits.insert(span.end, step);
                    continue;
                }
                _ => false,
            };
            if is_overlapped
                && is_waiting
                && let Some(TurnResult { turn, .. }) = step.turn()
            {
                step.result = None;
                step.words.insert(1, "--no-wait".into());
                waits.insert(span.end, wait_for(&turn));
            }
        }
        steps.push(step);
    }
    steps.into_iter().chain(waits.into_values()).collect()
}

/// A wait for each run that was left going, where it ended or blocked. A person types slowly enough
/// to need none.
fn unspoken_waits(kept: &[KeptJournal], journal: &StoredTrace) -> BTreeMap<u64, JournalStep> {
    let mut left_going = HashMap::<_, Vec<_>>::new();
    for KeptJournal { step, command, span } in kept {
        let (Some(result), Some(span)) = (step.turn(), span) else { continue };
        let of_run = left_going.entry(result.turn.run_id.clone()).or_default();
        if result.is_under_way() {
            of_run.push((span.start, result.turn));
        } else if matches!(command, Command::Run(_)) {
            of_run.pop();
        }
    }
    let (mut replay, mut waits) = (Replay::default(), BTreeMap::new());
    for line in &journal.lines {
        let Record::Event(event) = &line.record else { continue };
        let Some(run) = replay.record(event).ok().and_then(|about| about.run) else { continue };
        if let Some(left) = left_going.get_mut(replay.run_id(run))
            && replay.is_settled(run)
            && let Some((_, turn)) = left.extract_if(.., |(since, _)| *since < line.seq).last()
        {
            waits.insert(line.seq, wait_for(&turn));
        }
    }
    waits
}

fn wait_for(Turn { agent, thread_id, run_id, identity, .. }: &Turn) -> JournalStep {
    let mut words = Vec::from(["run", agent, thread_id, run_id, "--wait"].map(str::to_owned));
    words.extend(match &identity.persona {
        Some(persona) => ["--as".into(), persona.clone()],
        None => [format!("--user={}", identity.user), format!("--scope={}", identity.scope)],
    });
    JournalStep { words, result: None }
}
