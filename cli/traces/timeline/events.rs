//! Turns one app's events into rows.

use std::collections::{BTreeSet, HashMap};
use std::rc::Rc;

use harness_test::driver::trace_file::{Line, Replay, Subject, Walked};
use harness_test::{Change, ToolState};
use mock::messages::{count, elements};
use mock::serving::Fault;
use serde::Deserialize;
use serde_json::Value;

use super::{Ask, Noted, Row, Section, Tone};
use crate::traces::word;

type Headings = Vec<Rc<str>>;

#[derive(Default)]
pub(super) struct Follower<'a> {
    pub(super) section: Section<'a>,
    replay: Replay,
    threads: Vec<&'a Value>,
    runs: Vec<Run>,
    requests: Vec<Headings>,
    calls: Vec<Headings>,
    /// The newest ask of each call that has made one.
    ask_of_call: HashMap<usize, usize>,
}

struct Run {
    heading: Rc<str>,
    steps: usize,
    /// The calls whose end has no row yet.
    open_calls: BTreeSet<usize>,
}

impl<'a> Follower<'a> {
    pub(super) fn new(title: String, walk: Option<&'a Walked>) -> Self {
        Self { section: Section { title, walk, ..Section::default() }, ..Self::default() }
    }

    /// Returns the row's index.
    pub(super) fn add(&mut self, line: &Line, under: Headings, row: Row) -> usize {
        let clock = line.time.as_deref().and_then(|time| time.get(11..23)).unwrap_or_default();
        self.section.rows.push(Row { line: line.number, clock: clock.into(), under, ..row });
        self.section.rows.len() - 1
    }

    /// The replay has checked the event's keys, so those that index a list here are in it.
    pub(super) fn follow(&mut self, line: &Line, event: &'a Value) -> Result<(), String> {
        let about = self.replay.record(event)?;
        let key = |name: &str| event[name].as_u64().unwrap_or_default() as usize;
        let kind = word(&event["type"]);
        match kind {
            "thread-opened" => self.threads.push(event),
            "run-opened" => self.open_run(event, self.threads[key("thread")]),
            "model-asked" | "call-reported" | "run-ended" => self.end_calls(line, about),
            _ => {}
        }
        let under = match (about.call, about.run) {
            _ if kind == "model-asked" => self.open_step(line, event, about.run),
            _ if event.get("request").is_some() => self.requests[key("request")].clone(),
            (Some(call), _) => self.calls[call].clone(),
            (_, run) => run.map(|run| self.runs[run].heading.clone()).into_iter().collect(),
        };
        match kind {
            "model-replied" => self.reply(line, &event["completion"], about.run, &under),
            "state-changed" | "state-changed-late" => self.changes(line, event, about.run, &under),
            "asked" => {
                let input = about.call.map(|call| self.replay.call(call).input);
                self.ask_of_call.extend(about.call.map(|call| (call, self.section.asks.len())));
                let ask = self.noted(line, about.run, Ask { event, input, sequel: Vec::new() });
                self.section.asks.push(ask);
            }
            _ => {}
        }
        for row in rows_of(kind, event) {
            let row = self.add(line, under.clone(), row);
            if matches!(kind, "answered" | "answer-refused" | "withdrawn") {
                self.section.asks[key("action")].it.sequel.push(row);
            }
        }
        Ok(())
    }

    fn noted<T>(&self, line: &Line, run: Option<usize>, it: T) -> Noted<T> {
        Noted { line: line.number, run: run.map(|run| self.replay.run_id(run).to_owned()), it }
    }

    fn open_run(&mut self, run: &Value, thread: &Value) {
        let who = run["identity"]["persona"].as_str().unwrap_or(word(&run["identity"]["user"]));
        let [id, agent, thread] = [&run["id"], &thread["agent"], &thread["id"]].map(word);
        let heading = format!("run {id}: {agent} {thread}, as {who}").into();
        self.runs.push(Run { heading, steps: 0, open_calls: BTreeSet::new() });
    }

    fn open_step(&mut self, line: &Line, request: &'a Value, run: Option<usize>) -> Headings {
        let under: Headings = match run.map(|run| &mut self.runs[run]) {
            Some(run) => {
                run.steps += 1;
                vec![run.heading.clone(), format!("step {}", run.steps).into()]
            }
            None if request["side"] == true => vec!["side call".into()],
            None => vec!["outside any run".into()],
        };
        self.requests.push(under.clone());
        let request = self.noted(line, run, request);
        self.section.requests.push(request);
        under
    }

    fn reply(&mut self, line: &Line, reply: &Value, run: Option<usize>, step: &Headings) {
        for part in elements(&reply["parts"]) {
            let mut under = step.clone();
            let row = match (word(&part["type"]), run) {
                ("call", Some(run)) => {
                    let call = self.replay.call(self.calls.len());
                    under.push(format!("{} ({})", call.tool, call.call_id).into());
                    self.runs[run].open_calls.insert(self.calls.len());
                    self.calls.push(under.clone());
                    Row::new(Tone::Model, "called with").value(&call.input)
                }
                ("text", _) => Row::new(Tone::Model, "model said").value(&part["text"]),
                ("reasoning", _) => Row::new(Tone::Model, "model reasoned").value(&part["text"]),
                _ => Row::new(Tone::Model, "model replied").value(part),
            };
            self.add(line, under, row);
        }
        let fault = match Fault::deserialize(&reply["fault"]) {
            Ok(Fault::Truncated) => Row::new(Tone::Waiting, "truncated").text("by the token limit"),
            Ok(fault) => Row::failed("model_error", "model failed").text(fault.to_string()),
            Err(_) => return,
        };
        self.add(line, step.clone(), fault);
    }

    /// Adds a row for each call whose end the event has shown.
    fn end_calls(&mut self, line: &Line, about: Subject) {
        let Some(run) = about.run else { return };
        let open = &self.runs[run].open_calls;
        let calls = match about.call {
            Some(call) => Vec::from_iter(open.get(&call).copied()),
            None => open.iter().copied().collect(),
        };
        for key in calls {
            let call = self.replay.call(key);
            // A report may wait for the model's copy, and till then a no looks like a denial.
            if about.call.is_some() && call.output.is_none() && call.error.is_none() {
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
            self.runs[run].open_calls.remove(&key);
            let row = self.add(line, self.calls[key].clone(), row);
            if let Some(&ask) = self.ask_of_call.get(&key) {
                self.section.asks[ask].it.sequel.push(row);
            }
        }
    }

    fn changes(&mut self, line: &Line, event: &Value, run: Option<usize>, under: &Headings) {
        let label = if event["type"] == "state-changed-late" { "changed late" } else { "changed" };
        for change in elements(&event["changes"]).iter().flat_map(Change::deserialize) {
            self.add(line, under.clone(), Row::new(Tone::Change, label).text(change.to_string()));
            let change = self.noted(line, run, change);
            self.section.changes.push(change);
        }
    }
}

/// The rows that need nothing but the event.
fn rows_of(kind: &str, event: &Value) -> Vec<Row> {
    vec![match kind {
        "run-opened" if event["message"].is_null() => return Vec::new(),
        "run-opened" => return message_rows("user said", &event["message"]),
        "steered" => return message_rows("user steered", &event["message"]),
        "rewound" => {
            Row::new(Tone::Person, "rewound").text(format!("to {}", word(&event["messageId"])))
        }
        "model-asked" => {
            let (kept, added) =
                (event["kept"].as_u64().unwrap_or_default(), elements(&event["added"]));
            let all = count((kept as usize).saturating_add(added.len()), "message", "messages");
            let new = if kept > 0 { format!(", {} new", added.len()) } else { String::new() };
            Row::new(Tone::Plain, "model was sent").text(all + &new)
        }
        "rewind-undone" => Row::new(Tone::Waiting, "rewind undone"),
        "reply-held" => Row::new(Tone::Waiting, "reply held"),
        "model-abandoned" => Row::new(Tone::Waiting, "no reply was given"),
        "asked" => {
            let (id, name) = (word(&event["id"]), word(&event["question"]["suspendName"]));
            let asked = Row::new(Tone::Waiting, "asked").text(format!("for {name} ({id})"));
            asked.value(&event["question"]["payload"])
        }
        "answered" => {
            let by = event.get("by").map(|by| Row::new(Tone::Person, "answered by").value(by));
            return with_reason(answer_row(&event["answer"]), &event["answer"])
                .into_iter()
                .chain(by)
                .collect();
        }
        "answer-refused" => Row::new(Tone::Waiting, "app refused it").text(word(&event["reason"])),
        "host-refused" => Row::new(Tone::Waiting, "host refused").text(word(&event["host"])),
        "logged" => Row::new(Tone::Plain, "logged").text(word(&event["message"])),
        "withdrawn" => Row::new(Tone::Plain, "ask withdrawn"),
        "stop-requested" => return with_reason(Row::new(Tone::Person, "user stopped it"), event),
        "troubled" => {
            let kind = word(&event["kind"]);
            Row::failed(kind, format!("{kind} trouble")).text(word(&event["message"]))
        }
        "run-ended" => return with_reason(end_row(&event["end"]), &event["end"]),
        "crashed" => Row::new(Tone::Waiting, "restarted").text("keeping its data"),
        _ => return Vec::new(),
    }]
}

fn message_rows(label: &str, message: &Value) -> Vec<Row> {
    let mut rows = vec![Row::new(Tone::Person, label).value(&message["text"])];
    let data = Some(&message["clientData"]).filter(|data| !data.is_null());
    rows.extend(data.map(|data| Row::new(Tone::Person, "client data").value(data)));
    rows.extend(elements(&message["attachments"]).iter().map(|file| {
        let [name, kind] = [&file["filename"], &file["mediaType"]].map(word);
        Row::new(Tone::Person, "attached")
            .text(format!("{name} ({kind}, {} bytes)", file["byteSize"]))
    }));
    rows
}

fn answer_row(answer: &Value) -> Row {
    let said = |label| Row::new(Tone::Person, label);
    match (word(&answer["type"]), answer["approved"].as_bool()) {
        ("failed", _) => {
            Row::new(Tone::Person, "could not be asked").text(word(&answer["message"]))
        }
        ("cancelled", _) => said("user cancelled"),
        (_, Some(true)) => said("user approved").value(&answer["value"]),
        (_, Some(false)) => said("user rejected").value(&answer["value"]),
        (_, None) => said("user answered").value(&answer["value"]),
    }
}

fn end_row(end: &Value) -> Row {
    match word(&end["outcome"]) {
        "completed" if end["answer"].is_null() => Row::new(Tone::Good, "completed"),
        "completed" => Row::new(Tone::Good, "completed").value(&end["answer"]),
        "failed" => Row::failed("run_failed", "run failed").text(word(&end["message"])),
        // The panic has a row of its own.
        "panicked" => Row::new(Tone::Bad, "run failed"),
        other => Row::new(Tone::Waiting, format!("run {other}")),
    }
}

fn with_reason(row: Row, of: &Value) -> Vec<Row> {
    let reason =
        of["reason"].is_string().then(|| Row::new(row.tone, "because").value(&of["reason"]));
    [row].into_iter().chain(reason).collect()
}
