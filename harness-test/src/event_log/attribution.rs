//! Works out which run made a request, and which call an ask or a report is about.

use mock::{Part, Request};
use serde_json::Value;

use super::facts::{CallKey, CallRef, RunKey};
use super::fold::EventLog;
use super::requests::Progress;
use crate::json::parse_or_text;

/// So many bytes of a call's input are not in an ask by chance.
const TELLING_QUOTE: usize = 12;

/// Why a call is being looked for.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Purpose<'a> {
    /// With its suspend name.
    Ask(&'a str),
    Report,
}

pub(crate) struct Match {
    pub(crate) call: CallKey,
    /// Others would fit as well.
    pub(crate) guessed: bool,
}

impl EventLog {
    /// The run that made `request`, which on loopback carries no sign of it.
    pub(crate) fn run_behind(&self, request: &Request) -> Option<RunKey> {
        if self.running.len() <= 1 {
            return self.running.first().copied();
        }
        // A run that is waiting for the model, or for a subagent, is not the one that is asking.
        let is_free = |run: &RunKey| {
            self[*run].requests.last().is_none_or(|&last| self[last].progress == Progress::Over)
                && self[*run].children.iter().all(|&child| self[child].end.is_some())
        };
        let mut candidates: Vec<_> = self.running.iter().copied().filter(is_free).collect();
        if candidates.is_empty() {
            candidates.extend(&self.running);
        }
        let mut parts = request.messages.iter().rev().flat_map(|message| &message.parts);
        let thread = parts.find_map(|part| match part {
            Part::Call { id, .. } => {
                self.calls_by_id.get(id).map(|&call| self[self[call].run].thread)
            }
            _ => None,
        });
        let said = request.last_user_text().unwrap_or_default();
        candidates.into_iter().rev().max_by_key(|&run| {
            let text = self[run].message.as_ref().map_or_default(|message| message.text.as_str());
            (Some(self[run].thread) == thread, said.contains(text).then_some(text.len()))
        })
    }

    /// The call that `named` means, within `run` if that is known.
    pub(crate) fn find_call(
        &self,
        run: Option<RunKey>,
        named: &CallRef,
        purpose: Purpose<'_>,
    ) -> Option<Match> {
        let by_id = named.id.as_ref().and_then(|id| self.calls_by_id.get(id));
        if let Some(&call) = by_id {
            return Some(Match { call, guessed: false });
        }
        match run {
            Some(run) => self
                .find_among(self[run].current_calls(), named, purpose)
                .or_else(|| self.find_deferred(run, named).filter(|_| purpose != Purpose::Report)),
            None => {
                let calls_of = |runs: &mut dyn Iterator<Item = RunKey>| -> Vec<CallKey> {
                    runs.flat_map(|run| self[run].current_calls()).copied().collect()
                };
                // A blocked run may still have a sibling call going.
                let mut working =
                    (0..self.runs.len()).map(RunKey).filter(|&run| self[run].working > 0);
                self.find_among(&calls_of(&mut self.running.iter().copied()), named, purpose)
                    .or_else(|| self.find_among(&calls_of(&mut working), named, purpose))
            }
        }
    }

    /// Some apps tell the model that a call awaits approval, let it finish, and only then ask.
    fn find_deferred(&self, run: RunKey, named: &CallRef) -> Option<Match> {
        let is_it = |&call: &CallKey| {
            named.tool.as_ref() == Some(&self[call].tool) && !self.is_suspended(call)
        };
        let mut fitting: Vec<_> = self[run].calls.iter().copied().filter(is_it).collect();
        narrow(&mut fitting, |call| named.input == Some(parse_or_text(&self[call].arguments)));
        let guessed = fitting.len() > 1;
        narrow(&mut fitting, |call| self[call].asks.is_empty());
        fitting.first().map(|&call| Match { call, guessed })
    }

    fn find_among(
        &self,
        calls: &[CallKey],
        named: &CallRef,
        purpose: Purpose<'_>,
    ) -> Option<Match> {
        let is_open = |&call: &CallKey| match purpose {
            Purpose::Ask(_) => !self[call].has_ended() && !self.is_suspended(call),
            Purpose::Report => self[call].reported.is_none(),
        };
        let mut fitting: Vec<_> = calls.iter().copied().filter(is_open).collect();
        let is_tool =
            |call: CallKey| named.tool.as_ref().is_none_or(|tool| self[call].tool == *tool);
        // An app may ask under another name than the model used, but a report must be sure.
        if !narrow(&mut fitting, is_tool) && purpose == Purpose::Report {
            return None;
        }
        if let (Some(input), [_, _, ..]) = (&named.input, &fitting[..]) {
            narrow(&mut fitting, |call| parse_or_text(&self[call].arguments) == *input);
        }
        let mut guessed = fitting.len() > 1;
        if let Some(said) = named.input.as_ref().filter(|_| guessed) {
            let quoted = |call: CallKey| quoted_length(&parse_or_text(&self[call].arguments), said);
            guessed = fitting.iter().filter(|&&call| quoted(call) >= TELLING_QUOTE).count() != 1;
            let most = fitting.iter().map(|&call| quoted(call)).max();
            narrow(&mut fitting, |call| Some(quoted(call)) == most);
        }
        narrow(&mut fitting, |call| match purpose {
            Purpose::Ask(name) => !self[call]
                .asks
                .iter()
                .any(|&ask_key| self[ask_key].asked.content.suspend_name == name),
            Purpose::Report => !self.is_suspended(call),
        });
        fitting.first().map(|&call| Match { call, guessed })
    }
}

/// How much of the text in `input` is in `said`. An app that asks in its own words quotes the call.
fn quoted_length(input: &Value, said: &Value) -> usize {
    let said = texts(said);
    let is_quoted = |text: &&str| said.iter().any(|said| said.contains(text));
    texts(input).into_iter().filter(is_quoted).map(str::len).sum()
}

fn texts(value: &Value) -> Vec<&str> {
    match value {
        Value::String(text) => vec![text],
        Value::Array(items) => items.iter().flat_map(texts).collect(),
        Value::Object(fields) => fields.values().flat_map(texts).collect(),
        _ => Vec::new(),
    }
}

/// Keeps the calls that fit, unless none does. Returns whether any did.
fn narrow(calls: &mut Vec<CallKey>, fits: impl Fn(CallKey) -> bool) -> bool {
    let any = calls.iter().any(|&call| fits(call));
    calls.retain(|&call| !any || fits(call));
    any
}
