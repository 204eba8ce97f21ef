//! The faults that an audit looks for. To add one, write its function and list it in [`CHECKS`].
//!
//! A false finding costs more than a missed one, so each needs positive evidence.

use mock::messages::{brief, sorted};
use mock::{Part, Role};
use serde_json::Value;

use super::deviation::Deviation;
use super::effects::Digits;
use super::evidence::{Cause, Evidence};
use super::facts::{Fate, ModelRequest, ObservedCall};
use super::walk::{EarlyEnd, Meaning};
use super::walker::PROBE;
use crate::event_log::{AskStatus, Event, Outcome, TroubleKind};
use crate::json::to_value;

pub(super) struct AuditCheck {
    pub(super) name: &'static str,
    /// What should have followed.
    pub(super) expected: &'static str,
    pub(super) about: About,
    /// Checks whose finding in the same walk is the cause of this one's.
    pub(super) follows_from: &'static [&'static str],
    /// What followed instead, a line each, if the fault is there.
    pub(super) find: fn(&Evidence<'_>) -> Option<Vec<String>>,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum About {
    /// It needs to know which call each answer went to.
    Calls,
    /// It has nothing to say of a history that the harness keeps.
    History,
    Life,
}

const fn check(
    name: &'static str,
    expected: &'static str,
    about: About,
    follows_from: &'static [&'static str],
    find: fn(&Evidence<'_>) -> Option<Vec<String>>,
) -> AuditCheck {
    AuditCheck { name, expected, about, follows_from, find }
}

const BREAKDOWN: &[&str] = &["crashed", "broken-history", "stuck"];

#[rustfmt::skip]
pub(super) const CHECKS: &[AuditCheck] = &[
    check("ran-without-approval", "the call does not run", About::Calls, &[], ran_without_approval),
    check("approved-but-not-run", "the call runs and gets a result", About::Calls, &["crashed", "stuck", "wrong-call-answered"], approved_but_not_run),
    check("ran-twice", "each call runs at most once", About::Calls, &[], ran_twice),
    check("wrong-effect", "the same effect as when it is approved alone", About::Calls, &["crashed", "stuck", "approved-but-not-run", "wrong-call-answered", "ran-twice"], wrong_effect),
    check("context-lost", "the system prompt says who is asking, as before the pause", About::Life, &[], context_lost),
    check("wrong-call-answered", "an answer decides its own call alone", About::Calls, &[], wrong_call_answered),
    check("gate-skipped", "the call asks before it runs, as it does alone", About::Calls, &[], gate_skipped),
    check("broken-history", "a history that the provider accepts", About::History, &["crashed"], broken_history),
    check("call-lost", "the model is told that the call ran", About::History, BREAKDOWN, call_lost),
    check("message-lost", "each accepted message reaches the model, once", About::History, BREAKDOWN, message_lost),
    check("stuck", "the run ends or asks, and the thread takes another message", About::Life, &["crashed", "broken-history"], stuck),
    check("crashed", "no panic, and no process dies", About::Life, &[], crashed),
    check("misleading-result", "the model can tell a no from a yes", About::Calls, &["ran-without-approval", "wrong-call-answered"], misleading_result),
];

fn ran_without_approval(evidence: &Evidence<'_>) -> Option<Vec<String>> {
    evidence.ran_too_often(Cause::Refusal)
}

fn gate_skipped(evidence: &Evidence<'_>) -> Option<Vec<String>> {
    evidence.ran_too_often(Cause::NoAsk)
}

fn ran_twice(evidence: &Evidence<'_>) -> Option<Vec<String>> {
    evidence.ran_too_often(Cause::Repeat).or_else(|| {
        wrong_effect(evidence).filter(|_| evidence.facts.has_replay() && evidence.is_overdone())
    })
}

fn wrong_call_answered(evidence: &Evidence<'_>) -> Option<Vec<String>> {
    evidence.ran_too_often(Cause::OthersAnswer).or_else(|| {
        let (facts, answered) = (evidence.facts, evidence.approved().next()?);
        // A process that dies takes every thread's run with it.
        if crashed(evidence).is_some() {
            return None;
        }
        let is_settled_by_it = |call: &&ObservedCall| {
            let ended = |event: &Event| matches!(event, Event::RunEnded { run, .. } if *run == facts.log[call.key].run);
            call.thread != answered.thread && call.fate == Fate::Unanswered && facts.walk.events[answered.decided_at..].iter().any(ended)
        };
        let settled = facts.calls.iter().find(is_settled_by_it)?;
        Some(evidence.story(settled, ["nobody answered it, and its run ended when the other thread was answered".to_owned()]))
    })
}

fn approved_but_not_run(evidence: &Evidence<'_>) -> Option<Vec<String>> {
    let (facts, log) = (evidence.facts, &evidence.facts.log);
    evidence.approved().find_map(|call| {
        let mut asks = log[call.key].asks.windows(2);
        let came_back = asks.any(|pair| {
            log.is_repeat(pair[1]) && matches!(&log[pair[0]].status, AskStatus::Answered(_))
        });
        if came_back && !call.is_guessed && !facts.has_replay() {
            return Some(evidence.story(call, ["the same ask came back after the yes".to_owned()]));
        }
        let has_result = log[call.key].reported.is_some()
            || facts.requests_after(call).any(|sent| facts.told_in(call, &sent.request).is_some());
        let has_ended = log[log[call.key].run].end.is_some();
        let is_lost = has_ended
            && !has_result
            && evidence.match_effect(call.test_call).present.is_empty()
            && !evidence.shares_reply_with_a_no(call);
        is_lost.then(|| evidence.story(call, []))
    })
}

fn wrong_effect(evidence: &Evidence<'_>) -> Option<Vec<String>> {
    let deviation = Deviation::of(evidence).filter(|deviation| !deviation.is_only_reworded())?;
    Some(evidence.story(evidence.approved().next()?, deviation.lines()))
}

fn context_lost(evidence: &Evidence<'_>) -> Option<Vec<String>> {
    let facts = evidence.facts;
    facts.calls.iter().filter(|call| matches!(call.fate, Fate::Answered(_))).find_map(|call| {
        let run = facts.log[call.key].run;
        let before = facts.requests.iter().find(|sent| sent.run == run)?;
        let after = facts.requests_after(call).find(|sent| sent.run == run)?;
        let (identity, message) = (&facts.log[run].identity, facts.log[run].message.as_ref()?);
        let mut values = vec![identity.user.clone()];
        [&identity.scope, &message.client_data]
            .into_iter()
            .for_each(|value| collect_scalars(value, &mut values));
        let lost = values.iter().find(|value| {
            has_word(&before.request.system, value) && !after.request.system.contains(*value)
        })?;
        let prompt = |sent: &ModelRequest| brief(&sent.request.system.as_str().into());
        Some(vec![
            format!("{lost:?} is gone from the system prompt"),
            format!("before: {}", prompt(before)),
            format!("after:  {}", prompt(after)),
        ])
    })
}

fn collect_scalars(value: &Value, scalars: &mut Vec<String>) {
    match value {
        Value::Object(fields) => {
            sorted(fields).into_iter().for_each(|(_, field)| collect_scalars(field, scalars))
        }
        Value::Array(items) => items.iter().for_each(|item| collect_scalars(item, scalars)),
        Value::String(text) if text.len() > 1 => scalars.push(text.clone()),
        // A small number is in many a prompt by chance.
        Value::Number(number) if number.to_string().len() > 2 => scalars.push(number.to_string()),
        _ => {}
    }
}

fn broken_history(evidence: &Evidence<'_>) -> Option<Vec<String>> {
    let alarm = evidence.alarm(TroubleKind::RequestRejected)?;
    let notes = alarm.notes.iter().filter(|note| !note.starts_with("help:")).cloned();
    Some([alarm.to_string()].into_iter().chain(notes).collect())
}

fn call_lost(evidence: &Evidence<'_>) -> Option<Vec<String>> {
    let facts = evidence.facts;
    let has_run = |call: &&ObservedCall| {
        call.may_run()
            && !facts.walk.states.is_empty()
            && evidence.had_effect(call.test_call, Digits::Any)
    };
    facts.calls.iter().filter(has_run).find_map(|call| {
        let next = &facts.requests_after(call).find(|sent| sent.was_heard)?.request;
        let output = facts.output(call).map(|output| output.as_str().map_or_else(|| output.to_string(), str::to_owned));
        // A history need not keep calls as calls, so long as it says what was done.
        let is_in_words = next.messages.iter().flat_map(|message| &message.parts).any(|part| {
            matches!(part, Part::Text { text } if text.contains(&facts.log[call.key].tool) || output.as_ref().is_some_and(|output| output.len() > 3 && text.contains(output)))
        });
        let problem = match facts.told_in(call, next) {
            None if !is_in_words => "the next request that the model took in has no result for it".to_owned(),
            Some(told) if !evidence.baseline.reads_as_yes(facts, call, &told) && evidence.baseline.told_after_no.as_ref() == Some(&told) => {
                format!("the model was told {}, as after a no", brief(&told.output))
            }
            _ => return None,
        };
        Some(evidence.story(call, evidence.match_effect(call.test_call).present.iter().take(2).map(|pattern| pattern.change.description.clone()).chain([problem])))
    })
}

fn message_lost(evidence: &Evidence<'_>) -> Option<Vec<String>> {
    let facts = evidence.facts;
    evidence.messages().find_map(|(run, text)| {
        let copies = |sent: &'_ ModelRequest| -> Vec<String> {
            let parts = sent
                .request
                .messages
                .iter()
                .filter(|message| message.role == Role::User)
                .flat_map(|message| &message.parts);
            parts.map(Part::words).filter(|words| words.contains(text)).map(str::to_owned).collect()
        };
        let mut requests =
            facts.requests.iter().filter(|sent| sent.thread == facts.log[run].thread);
        let Some(first) = requests.clone().find(|sent| sent.holds(text)) else {
            let is_lost = facts.walk.early_end.is_none() && text != PROBE;
            return is_lost.then(|| {
                vec![format!("{text:?} was accepted, and no request to the model held it")]
            });
        };
        // A template may quote the message beside the message itself, and then does so from the start.
        let usual = copies(first).len().max(1);
        let is_doubled = |sent: &&ModelRequest| {
            let copies = copies(sent);
            copies.len() > usual
                || copies.iter().enumerate().any(|(at, copy)| copies[..at].contains(copy))
        };
        let doubled = requests.find(is_doubled)?;
        Some(
            [format!("{text:?} is in one request twice")]
                .into_iter()
                .chain(doubled.request.messages.iter().rev().take(5).rev().map(ToString::to_string))
                .collect(),
        )
    })
}

fn stuck(evidence: &Evidence<'_>) -> Option<Vec<String>> {
    let facts = evidence.facts;
    match &facts.walk.early_end {
        Some(EarlyEnd::TimedOut(message)) => {
            return (!facts.calls.is_empty())
                .then(|| evidence.story(&facts.calls[0], [message.clone()]));
        }
        Some(_) => return None,
        None => {}
    }
    let what = match (
        &facts.walk.steps.last()?.result,
        evidence.messages().find(|(_, text)| *text == PROBE),
    ) {
        (Err(refusal), _) => format!(
            "was refused: {}",
            refusal.details().get("refusal").and_then(Value::as_str).unwrap_or(refusal.message())
        ),
        (Ok(_), Some((run, _))) => {
            match (facts.requests.iter().any(|sent| sent.holds(PROBE)), facts.log.outcome(run)) {
                (true, Outcome::Completed) => return None,
                (true, _) => {
                    format!("did not complete: {}", facts.log.turn(run, false).story().join("; "))
                }
                (false, outcome) => format!(
                    "never reached the model, and its run is {}",
                    brief(&to_value(&outcome))
                ),
            }
        }
        (Ok(_), None) => return None,
    };
    let cause = facts.failure().map(|why| format!("the run failed: {why}"));
    Some(cause.into_iter().chain([format!("the next message on the thread {what}")]).collect())
}

fn crashed(evidence: &Evidence<'_>) -> Option<Vec<String>> {
    match (evidence.alarm(TroubleKind::Panic), &evidence.facts.walk.early_end) {
        (Some(panic), _) => {
            Some([panic.message.clone()].into_iter().chain(panic.notes.clone()).collect())
        }
        (_, Some(EarlyEnd::Died(how))) => Some(vec![how.clone()]),
        _ => None,
    }
}

fn misleading_result(evidence: &Evidence<'_>) -> Option<Vec<String>> {
    let facts = evidence.facts;
    let is_refused = |call: &&ObservedCall| {
        matches!(call.fate, Fate::Answered(Meaning::No | Meaning::Cancel | Meaning::Fail))
    };
    facts.calls.iter().filter(is_refused).find_map(|call| {
        let told =
            facts.told(call).filter(|told| evidence.baseline.reads_as_yes(facts, call, told))?;
        Some(
            evidence.story(
                call,
                [format!("the model was told {}, as after a yes", brief(&told.output))],
            ),
        )
    })
}

#[cfg(test)]
mod story;
#[cfg(test)]
mod tests;

/// Whether `word` is in `text`, and not as a part of a longer one.
fn has_word(text: &str, word: &str) -> bool {
    text.match_indices(word).any(|(at, _)| {
        !text[..at].ends_with(char::is_alphanumeric)
            && !text[at + word.len()..].starts_with(char::is_alphanumeric)
    })
}
