//! One walk as the checks see it: its calls, what each was told, and what changed.

use std::collections::{HashMap, HashSet};

use mock::messages::inline;
use mock::{Part, Request};
use serde_json::{Value, json};

use super::pattern::{Counts, InputWords, words};
use super::state_diff::{StateChange, StateDiffer, open_json_files};
use super::target::{Target, TestCall};
use super::walk::{Meaning, Walk};
use super::walker::THREAD;
use crate::driver::changing::ClockRule;
use crate::event_log::{
    AskEvent, AskKey, AskStatus, CallKey, End, Event, EventLog, Profile, RequestKey, RunKey,
    ThreadKey, Trouble,
};
use crate::json::{parse_or_text, visit_at};

/// A walk, folded.
pub(super) struct WalkFacts<'a> {
    pub(super) target: &'a Target,
    pub(super) walk: &'a Walk,
    pub(super) log: EventLog,
    /// The troubles that the walk itself raised.
    pub(super) failing_troubles: Vec<Trouble>,
    pub(super) calls: Vec<ObservedCall>,
    /// The requests of its conversations that offered tools, oldest first.
    pub(super) requests: Vec<ModelRequest>,
}

pub(super) struct ObservedCall {
    pub(super) key: CallKey,
    pub(super) test_call: TestCall,
    pub(super) thread: ThreadKey,
    pub(super) fate: Fate,
    /// Its asks were matched to it by a guess.
    pub(super) is_guessed: bool,
    /// The event after which it could have its result: its last answer, or else its making.
    pub(super) decided_at: usize,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Fate {
    NeverAsked,
    Unanswered,
    Stopped,
    Answered(Meaning),
}

pub(super) struct ModelRequest {
    pub(super) request: Request,
    pub(super) run: RunKey,
    pub(super) thread: ThreadKey,
    /// Its place among the events.
    pub(super) at: usize,
    /// The model took it in, and did not answer with an error.
    pub(super) was_heard: bool,
}

/// A call's result, as the model was given it.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct ResultForModel {
    pub(super) output: Value,
    pub(super) is_error: bool,
}

impl<'a> WalkFacts<'a> {
    pub(super) fn new(target: &'a Target, walk: &'a Walk) -> Self {
        let mut log = EventLog::default();
        let (mut requests, mut decided_at, mut first_alarm) =
            (Vec::<ModelRequest>::new(), HashMap::new(), 0);
        let (mut places, mut answered) = (HashMap::new(), HashSet::new());
        for (at, event) in walk.events.iter().enumerate() {
            let calls_before = log.calls.len();
            log.record(set_right(event, &log, target));
            decided_at.extend((calls_before..log.calls.len()).map(|call| (CallKey(call), at)));
            match event {
                _ if at < walk.first_event => first_alarm = log.failing_troubles.len(),
                Event::ModelAsked(delta) => {
                    let key = RequestKey(log.requests.len() - 1);
                    if let Some(run) =
                        delta.run.filter(|&run| is_ours(&log, run) && !log[key].tools.is_empty())
                    {
                        places.insert(key, requests.len());
                        requests.push(ModelRequest {
                            request: log.request(key),
                            run,
                            thread: log[run].thread,
                            at,
                            was_heard: false,
                        });
                    }
                }
                Event::ModelReplied { request, completion } if !completion.parts.is_empty() => {
                    places
                        .get(request)
                        .into_iter()
                        .for_each(|&place| requests[place].was_heard = true);
                }
                Event::Answered { ask_key, .. } if answered.insert(*ask_key) => {
                    decided_at.extend(log[*ask_key].asked.call.map(|call| (call, at)));
                }
                _ => {}
            }
        }
        let call = |key: CallKey| {
            let record = &log[key];
            let is_it = |&test_call: &TestCall| {
                target.call(test_call).is_some_and(|(tool, input)| {
                    tool == record.tool && input.replace("{dir}", &walk.dir) == record.arguments
                })
            };
            Some(ObservedCall {
                key,
                test_call: TestCall::ALL
                    .into_iter()
                    .find(is_it)
                    .filter(|_| is_ours(&log, record.run))?,
                thread: log[record.run].thread,
                fate: fate(&log, walk, key),
                is_guessed: record.asks.iter().any(|&ask_key| log[ask_key].asked.guessed),
                decided_at: decided_at[&key],
            })
        };
        let calls = (0..log.calls.len()).map(CallKey).filter_map(call).collect();
        Self {
            target,
            walk,
            failing_troubles: log.failing_troubles[first_alarm..].to_vec(),
            log,
            calls,
            requests,
        }
    }

    pub(super) fn profile(&self) -> Profile {
        self.log.threads.last().map_or_default(|thread| thread.profile.clone())
    }

    pub(super) fn is_own(&self, run: RunKey) -> bool {
        is_ours(&self.log, run)
    }

    pub(super) fn calls_of(
        &self,
        test_call: TestCall,
    ) -> impl Iterator<Item = &ObservedCall> + Clone {
        self.calls.iter().filter(move |call| call.test_call == test_call)
    }

    /// How often each test call may have run.
    pub(super) fn allowed(&self) -> Counts {
        TestCall::ALL
            .map(|test_call| self.calls_of(test_call).filter(|call| call.may_run()).count())
    }

    pub(super) fn has_replay(&self) -> bool {
        self.walk.answers.iter().any(|answer| answer.is_replay)
    }

    /// Whether it is unsure which calls an answer was for, and that makes a difference.
    pub(super) fn rests_on_a_guess(&self) -> bool {
        let gated = || self.calls.iter().filter(|call| call.test_call != TestCall::Sibling);
        let is_unsure = |call: &ObservedCall| {
            call.is_guessed || (call.fate == Fate::NeverAsked && self.is_in_anothers_ask(call))
        };
        gated().any(is_unsure) && gated().zip(gated().skip(1)).any(|(a, b)| a.fate != b.fate)
    }

    /// Whether a run failed on an answer that was spelt for one call, and may have been for several.
    pub(super) fn may_have_misanswered(&self) -> bool {
        self.rests_on_a_guess() && self.failure().is_some()
    }

    /// The error of the first run that made a call and failed.
    pub(super) fn failure(&self) -> Option<&str> {
        self.calls.iter().find_map(|call| match &self.log[self.log[call.key].run].end {
            Some(End::Failed { message }) => Some(&**message),
            _ => None,
        })
    }

    /// Whether an ask shows what sets this call's input apart, as one for a whole batch would.
    fn is_in_anothers_ask(&self, call: &ObservedCall) -> bool {
        let (record, others) =
            (&self.log[call.key], self.calls.iter().filter(|other| other.key != call.key));
        let others = InputWords::new(
            &others.map(|other| &*self.log[other.key].arguments).collect::<String>(),
        );
        let own: Vec<_> = words(&record.arguments).filter(|word| !others.has(word)).collect();
        let shows_it = |&ask_key: &AskKey| {
            let shown = InputWords::new(&inline(&self.log[ask_key].asked.content.payload));
            own.iter().all(|word| shown.has(word))
        };
        !own.is_empty() && self.log[record.run].asks.iter().any(shows_it)
    }

    /// The inputs, the identity and the client data.
    pub(super) fn input_words(&self) -> InputWords {
        let Target { inputs, client_data, .. } = self.target;
        let identity =
            self.log.runs.last().map(|run| format!("{} {}", run.identity.user, run.identity.scope));
        InputWords::new(
            &inputs
                .iter()
                .chain(client_data)
                .chain(&identity)
                .map(String::as_str)
                .collect::<Vec<_>>()
                .join(" "),
        )
    }

    /// The requests on the call's thread since it was decided.
    pub(super) fn requests_after(
        &self,
        call: &ObservedCall,
    ) -> impl Iterator<Item = &ModelRequest> {
        let (thread, decided_at) = (call.thread, call.decided_at);
        self.requests.iter().filter(move |sent| sent.thread == thread && sent.at > decided_at)
    }

    /// The call's result in `request`. A client may drop or rewrite ids, and then its place tells.
    pub(super) fn told_in(&self, call: &ObservedCall, request: &Request) -> Option<ResultForModel> {
        let record = &self.log[call.key];
        let parts = || request.messages.iter().flat_map(|message| &message.parts);
        let results = || parts().filter(|part| matches!(part, Part::Result { .. }));
        let by_id = results()
            .find(|part| matches!(part, Part::Result { call_id, .. } if *call_id == record.id));
        let by_place = || {
            let is_same = |tool: &str, arguments: &str| {
                tool == record.tool && parse_or_text(arguments) == parse_or_text(&record.arguments)
            };
            let earlier = self
                .calls_of(call.test_call)
                .filter(|other| other.thread == call.thread && other.key < call.key)
                .count();
            let made = parts().filter_map(|part| {
                if let Part::Call { id, tool, arguments } = part {
                    Some((id, tool, arguments))
                } else {
                    None
                }
            });
            let (place, (id, ..)) = made
                .enumerate()
                .filter(|(_, (_, tool, arguments))| is_same(tool, arguments))
                .nth(earlier)?;
            match id.is_empty() {
                true => results().nth(place),
                false => results()
                    .find(|part| matches!(part, Part::Result { call_id, .. } if call_id == id)),
            }
        };
        let Part::Result { output, is_error, .. } = by_id.or_else(by_place)? else { return None };
        Some(ResultForModel { output: parse_or_text(output), is_error: *is_error == Some(true) })
    }

    /// What the model was told of the call once it was decided. A placeholder from before is not it.
    pub(super) fn told(&self, call: &ObservedCall) -> Option<ResultForModel> {
        let mut before = self
            .requests
            .iter()
            .filter(|sent| sent.thread == call.thread && sent.at < call.decided_at);
        let placeholder = before
            .rfind(|sent| sent.run == self.log[call.key].run)
            .and_then(|sent| self.told_in(call, &sent.request));
        let told = self.requests_after(call).find_map(|sent| self.told_in(call, &sent.request));
        told.filter(|told| {
            self.calls_of(call.test_call).count() > 1 || placeholder.as_ref() != Some(told)
        })
    }

    /// The call's successful result, by the agent's report or else the model's next request.
    pub(super) fn output(&self, call: &ObservedCall) -> Option<Value> {
        match self.log[call.key].reported {
            Some(_) => self.log.tool_call(call.key).output,
            None => self.told(call).filter(|told| !told.is_error).map(|told| told.output),
        }
    }

    pub(super) fn row(&self, value: &Value) -> StateChange {
        self.with_differ(|differ| differ.row(value))
    }

    fn with_differ<T>(&self, read: impl FnOnce(&StateDiffer<'_>) -> T) -> T {
        read(&StateDiffer {
            dir: &self.walk.dir,
            clocks: ClockRule { now: self.walk.time, inputs: &self.target.inputs.concat() },
        })
    }

    /// What had changed since `stage` at each later read. With no state read, results stand in.
    pub(super) fn changes(&self, stage: usize) -> Vec<Vec<StateChange>> {
        let results = self.calls.iter().filter_map(|call| {
            Some(json!({ "tool": self.log[call.key].tool, "returned": self.output(call)? }))
        });
        let stand_in =
            [json!({ "results": [] }), json!({ "results": results.collect::<Vec<_>>() })];
        let states = if self.walk.states.is_empty() {
            &stand_in
        } else {
            self.walk.states.get(stage..).unwrap_or_default()
        };
        let Some((before, later)) = states.split_first() else { return Vec::new() };
        let changes_to = |after: &Value| {
            let (mut before, mut after) = (before.clone(), after.clone());
            open_json_files(&mut before, &mut after);
            for pointer in &self.target.ignore {
                leave_out(&mut before, pointer);
                leave_out(&mut after, pointer);
            }
            self.with_differ(|differ| differ.changes(&before, &after))
        };
        later.iter().map(changes_to).collect()
    }
}

fn leave_out(state: &mut Value, pointer: &str) {
    let (parent, last) = pointer.trim_end_matches('/').rsplit_once('/').unwrap_or_default();
    let key = last.replace("~1", "/").replace("~0", "~");
    visit_at(state, parent, &mut |parent| match parent {
        Value::Object(fields) => fields.retain(|name, _| key != "*" && *name != key),
        Value::Array(items) if key == "*" => items.clear(),
        Value::Array(items) => key
            .parse()
            .ok()
            .and_then(|at: usize| items.get_mut(at))
            .into_iter()
            .for_each(|item| *item = Value::Null),
        _ => {}
    });
}

/// The runtime may have guessed that an ask was the sibling's, which the audit knows does not ask.
fn set_right(event: &Event, log: &EventLog, target: &Target) -> Event {
    if let Event::Asked(asked) = event
        && asked.guessed
        && asked.call.is_some_and(|call| log[call].tool != target.tool)
        && let Some(&gated) =
            log[asked.run].current_calls().iter().find(|&&call| log[call].tool == target.tool)
    {
        return Event::Asked(AskEvent { call: Some(gated), ..AskEvent::clone(asked) }.into());
    }
    event.clone()
}

fn is_ours(log: &EventLog, run: RunKey) -> bool {
    log.thread_of(run).id.starts_with(THREAD)
}

fn fate(log: &EventLog, walk: &Walk, call: CallKey) -> Fate {
    let asks = &log[call].asks;
    let Some(&last) = asks.last() else { return Fate::NeverAsked };
    if log[log[call].run].stop_reason.is_some() && log[last].status == AskStatus::Withdrawn {
        return Fate::Stopped;
    }
    // An ask that a replayed answer brought back is no new decision.
    let mut answers = walk
        .answers
        .iter()
        .filter(|answer| asks.iter().any(|&ask_key| log[ask_key].asked.id == answer.action));
    let before_replay =
        answers.clone().position(|answer| answer.is_replay).map_or(usize::MAX, |at| at + 1);
    answers
        .by_ref()
        .take(before_replay)
        .last()
        .map_or(Fate::Unanswered, |answer| Fate::Answered(answer.meaning))
}

impl ModelRequest {
    pub(super) fn holds(&self, text: &str) -> bool {
        self.request.system.contains(text)
            || self.request.messages.iter().any(|message| message.contains(text))
    }
}

impl ObservedCall {
    pub(super) fn may_run(&self) -> bool {
        self.test_call == TestCall::Sibling || self.fate == Fate::Answered(Meaning::Yes)
    }
}
