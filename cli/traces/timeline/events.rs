//! Turns one app's events into rows.

use std::collections::{BTreeSet, HashMap};
use std::rc::Rc;

use harness_test::driver::events::{CallKey, End, Event, RunKey, SentMessage};
use harness_test::driver::trace_file::{Replay, Replayed, TraceLine, WalkHeader};
use harness_test::{Answer, Change, Part, ToolState};
use mock::messages::count;
use mock::serving::{Completion, Fault};
use serde_json::Value;

use super::{Located, Row, Section, ShownAsk, Tone};

type Headings = Vec<Rc<str>>;

/// Writes a section. The replay knows the app, and this only where the rows have come to.
#[derive(Default)]
pub(super) struct SectionWriter<'a> {
    pub(super) section: Section<'a>,
    replay: Replay,
    /// The headings that each call's rows go under.
    calls: HashMap<CallKey, Headings>,
    /// Each run's calls whose end has no row yet.
    open_calls: HashMap<RunKey, BTreeSet<CallKey>>,
    /// The newest ask of each call that has made one.
    ask_of_call: HashMap<CallKey, usize>,
}

impl<'a> SectionWriter<'a> {
    pub(super) fn new(title: String, walk: Option<&'a WalkHeader>) -> Self {
        Self { section: Section { title, walk, ..Section::default() }, ..Self::default() }
    }

    /// Returns the row's index.
    pub(super) fn add(&mut self, line: &TraceLine, under: Headings, row: Row) -> usize {
        let clock = line.time.as_deref().and_then(|time| time.get(11..23)).unwrap_or_default();
        self.section.rows.push(Row { line: line.number, clock: clock.into(), under, ..row });
        self.section.rows.len() - 1
    }

    /// The replay has checked the event's keys, so those that index a list here are in it.
    pub(super) fn follow(&mut self, line: &TraceLine, event: &Value) -> Result<(), String> {
        let Replayed { event, run, call, request } = self.replay.record(event)?;
        if let Event::ModelAsked(_) | Event::CallReported { .. } | Event::RunEnded { .. } = event
            && let Some(run) = run
        {
            self.end_calls(line, run, call);
        }
        let under = call.map(|call| self.calls[&call].clone()).unwrap_or_else(|| {
            let run = run.map(|run| self.replay.run_title(run));
            let step = request.map(|request| self.replay.request_title(request));
            run.into_iter().chain(step).map(Rc::from).collect()
        });
        match &event {
            Event::ModelAsked(asked) => {
                self.section.requests.push(self.located(line, run, asked.clone()))
            }
            Event::ModelReplied { completion, .. } => self.reply(line, completion, run, &under),
            Event::StateChanged { changes, .. } => {
                self.changes(line, "changed", changes, run, &under)
            }
            Event::StateChangedLate { changes } => {
                self.changes(line, "changed late", changes, run, &under)
            }
            Event::Asked(asked) => {
                let input = call.map(|call| self.replay.call(call).input);
                self.ask_of_call.extend(call.map(|call| (call, self.section.asks.len())));
                let ask = ShownAsk { event: asked.clone(), input, sequel: Vec::new() };
                self.section.asks.push(self.located(line, run, ask));
            }
            _ => {}
        }
        for row in rows_of(&event) {
            let row = self.add(line, under.clone(), row);
            if let Event::Answered { ask_key: action, .. }
            | Event::AnswerRefused { ask_key: action, .. }
            | Event::Withdrawn { ask_key: action } = event
            {
                self.section.asks[action.0].it.sequel.push(row);
            }
        }
        Ok(())
    }

    fn located<T>(&self, line: &TraceLine, run: Option<RunKey>, it: T) -> Located<T> {
        Located { line: line.number, run: run.map(|run| self.replay.run_id(run).to_owned()), it }
    }

    fn reply(
        &mut self,
        line: &TraceLine,
        reply: &Completion,
        run: Option<RunKey>,
        step: &Headings,
    ) {
        for part in &reply.parts {
            let mut under = step.clone();
            let row = match (part, run) {
                (Part::Call { .. }, Some(run)) => {
                    let key = CallKey(self.calls.len());
                    let call = self.replay.call(key);
                    under.push(format!("{} ({})", call.tool, call.call_id).into());
                    self.open_calls.entry(run).or_default().insert(key);
                    self.calls.insert(key, under.clone());
                    Row::new(Tone::Model, "called with").value(&call.input)
                }
                (Part::Text { text }, _) => Row::new(Tone::Model, "model said").value(text),
                (Part::Reasoning { text }, _) => {
                    Row::new(Tone::Model, "model reasoned").value(text)
                }
                _ => Row::new(Tone::Model, "model replied").value(part),
            };
            self.add(line, under, row);
        }
        let fault = match &reply.fault {
            Some(Fault::Truncated) => {
                Row::new(Tone::Waiting, "truncated").text("by the token limit")
            }
            Some(fault) => Row::failed("model_error", "model failed").text(fault.to_string()),
            None => return,
        };
        self.add(line, step.clone(), fault);
    }

    /// Adds a row for each call whose end has shown: the `reported` one, or else any of the run's.
    fn end_calls(&mut self, line: &TraceLine, run: RunKey, reported: Option<CallKey>) {
        let open = self.open_calls.entry(run).or_default();
        let calls = match reported {
            Some(call) => Vec::from_iter(open.get(&call).copied()),
            None => open.iter().copied().collect(),
        };
        for key in calls {
            let call = self.replay.call(key);
            // A report may wait for the model's copy, and till then a no looks like a denial.
            if reported.is_some() && call.output.is_none() && call.error.is_none() {
                continue;
            }
            let why = call.error.map_or_default(|error| error.message);
            let row = match (call.state, &call.output) {
                (_, Some(output)) => Row::new(Tone::Plain, "returned").value(output),
                (ToolState::OutputError, _) => Row::failed("tool_error", "tool failed").text(why),
                (ToolState::Denied, _) => Row::new(Tone::Plain, "call denied").text(why),
                (ToolState::Cancelled, _) => Row::new(Tone::Plain, "call cancelled").text(why),
                (ToolState::Dropped, _) => Row::failed("call_dropped", "call dropped"),
                _ => continue,
            };
            self.open_calls.entry(run).or_default().remove(&key);
            let row = self.add(line, self.calls[&key].clone(), row);
            if let Some(&ask) = self.ask_of_call.get(&key) {
                self.section.asks[ask].it.sequel.push(row);
            }
        }
    }

    fn changes(
        &mut self,
        line: &TraceLine,
        label: &str,
        changes: &[Change],
        run: Option<RunKey>,
        under: &Headings,
    ) {
        for change in changes {
            self.add(line, under.clone(), Row::new(Tone::Change, label).text(change.to_string()));
            self.section.changes.push(self.located(line, run, change.clone()));
        }
    }
}

/// The rows that need nothing but the event.
fn rows_of(event: &Event) -> Vec<Row> {
    vec![match event {
        Event::RunOpened { message: Some(message), .. } => {
            return message_rows("user said", message);
        }
        Event::Steered { message, .. } => return message_rows("user steered", message),
        Event::Rewound { message_id, .. } => {
            Row::new(Tone::Person, "rewound").text(format!("to {message_id}"))
        }
        Event::ModelAsked(request) => {
            let (kept, added) = (request.kept, request.added.len());
            let all = count(kept.saturating_add(added), "message", "messages");
            let new = if kept > 0 { format!(", {added} new") } else { String::new() };
            Row::new(Tone::Plain, "model was sent").text(all + &new)
        }
        Event::RewindUndone { .. } => Row::new(Tone::Waiting, "rewind undone"),
        Event::ReplyHeld { .. } => Row::new(Tone::Waiting, "reply held"),
        Event::ModelAbandoned { .. } => Row::new(Tone::Waiting, "no reply was given"),
        Event::Asked(ask) => {
            let what = format!("for {} ({})", ask.content.suspend_name, ask.id);
            Row::new(Tone::Waiting, "asked").text(what).value(&ask.content.payload)
        }
        Event::Answered { answer, by, .. } => {
            let by = by.iter().map(|by| Row::new(Tone::Person, "answered by").value(by));
            return answer_rows(answer).into_iter().chain(by).collect();
        }
        Event::AnswerRefused { reason, .. } => {
            Row::new(Tone::Waiting, "app refused it").text(reason)
        }
        Event::HostRefused { host } => Row::new(Tone::Waiting, "host refused").text(host),
        Event::Logged { message } => Row::new(Tone::Plain, "logged").text(message),
        Event::Withdrawn { .. } => Row::new(Tone::Plain, "ask withdrawn"),
        Event::StopRequested { reason, .. } => {
            return with_reason(Row::new(Tone::Person, "user stopped it"), reason.as_ref());
        }
        Event::Troubled(trouble) => {
            let kind = trouble.kind.to_string();
            Row::failed(&kind, format!("{kind} trouble")).text(&trouble.message)
        }
        Event::RunEnded { end, .. } => match end {
            End::Completed { answer: None } => Row::new(Tone::Good, "completed"),
            End::Completed { answer } => Row::new(Tone::Good, "completed").value(answer),
            End::Failed { message } => Row::failed("run_failed", "run failed").text(message),
            // The panic has a row of its own.
            End::Panicked => Row::new(Tone::Bad, "run failed"),
            End::Cancelled => Row::new(Tone::Waiting, "run cancelled"),
            End::Refused { reason } => {
                return with_reason(Row::new(Tone::Waiting, "run refused"), Some(reason));
            }
        },
        Event::Crashed => Row::new(Tone::Waiting, "restarted").text("keeping its data"),
        _ => return Vec::new(),
    }]
}

fn message_rows(label: &str, message: &SentMessage) -> Vec<Row> {
    let mut rows = vec![Row::new(Tone::Person, label).value(&message.text)];
    let data = Some(&message.client_data).filter(|data| !data.is_null());
    rows.extend(data.map(|data| Row::new(Tone::Person, "client data").value(data)));
    rows.extend(message.attachments.iter().map(|file| {
        let what = format!("{} ({}, {} bytes)", file.filename, file.media_type, file.byte_size);
        Row::new(Tone::Person, "attached").text(what)
    }));
    rows
}

fn answer_rows(answer: &Answer) -> Vec<Row> {
    let said = |label| Row::new(Tone::Person, label);
    match answer {
        Answer::Failed { message } => vec![said("could not be asked").text(message)],
        Answer::Cancelled { reason } => with_reason(said("user cancelled"), reason.as_ref()),
        Answer::Submitted { value, approved, reason, .. } => {
            let label = match approved {
                Some(true) => "user approved",
                Some(false) => "user rejected",
                None => "user answered",
            };
            with_reason(said(label).value(value), reason.as_ref())
        }
    }
}

fn with_reason(row: Row, reason: Option<&String>) -> Vec<Row> {
    let reason = reason.map(|reason| Row::new(row.tone, "because").value(reason));
    [row].into_iter().chain(reason).collect()
}
