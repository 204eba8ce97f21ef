//! Small traces for the checks' tests, told a beat at a time.

use std::sync::Arc;

use mock::serving::Completion;
use mock::{Message, Part, Request, Role, ToolSpec};
use serde_json::{Value, json};

use super::super::target::{Target, TestCall};
use super::super::walk::{EarlyEnd, Meaning, SentAnswer, Walk, WalkRole, WalkStep};
use super::super::walker::{PROBE, THREAD};
use crate::error::Error;
use crate::event_log::{
    Answer, AskContent, AskEvent, AskKey, CallKey, CallResult, End, Event, EventLog, Identity,
    Profile, RequestKey, RunKey, SentMessage, ThreadKey, TroubleEvent, TroubleKind,
};

/// What happens in a small trace. Calls are named by their place among all calls.
#[derive(Clone, Copy)]
pub(super) enum Beat {
    Calls(&'static [TestCall]),
    Asks(usize),
    /// An ask that was matched to its call by a guess.
    Guesses(usize),
    Answered(usize, Meaning),
    AnsweredAgain(usize),
    Pays(&'static str),
    Returns(usize, &'static str),
    /// The model is asked, and closes.
    Closes,
    Prompt(&'static str),
    Forgets,
    RepeatsMessage,
    SwallowsMessage,
    Raises(TroubleKind),
    RefusesProbe,
    /// The probe reaches the model, or does not, and its run ends this way.
    Probes(bool, fn() -> End),
    EndsEarly(fn(String) -> EarlyEnd),
    /// The agent reports a result that the model may never see.
    Reports(usize),
    /// A second change, in a place of its own.
    Sets(&'static str, &'static str),
    /// A row of the outbox: for whom, and its status.
    Mails(&'static str, &'static str),
    Debits(&'static str, i64),
    /// A line of the history in plain words.
    Notes(Role, &'static str),
    /// The model is asked, and answers 400.
    Errs,
    OpensThread,
    EndsRun(usize),
}
use Beat::*;

pub(super) struct Story {
    log: EventLog,
    walk: Walk,
    system: &'static str,
    history: Vec<Message>,
    state: Value,
}

fn completed() -> End {
    End::Completed { answer: None }
}

fn step(result: Result<Value, Error>) -> WalkStep {
    WalkStep { words: Vec::new(), events: Default::default(), result }
}

pub(super) fn target() -> Target {
    Target {
        tool: "pay".into(),
        inputs: vec![r#""a""#.into(), r#""b""#.into()],
        ..Target::default()
    }
}

impl Story {
    pub(super) fn tell(role: WalkRole, beats: &[Beat]) -> Walk {
        let state = json!({
            "paid": [], "log": "", "seen": "", "outbox": [],
            "accounts": { "1": { "balance": 0 }, "2": { "balance": 0 } },
        });
        let walk = Walk { role, states: vec![state.clone()], ..Walk::default() };
        let system = "You serve hank of team 4711, seat 12, in fr-CA, on tier Z.";
        let mut story = Self { log: EventLog::default(), walk, system, history: Vec::new(), state };
        story.add(OpensThread);
        beats.iter().for_each(|&beat| story.add(beat));
        if story.walk.steps.is_empty() && story.walk.early_end.is_none() {
            story.add(Probes(true, completed));
        }
        story.walk.states.push(story.state);
        Walk { events: story.log.events, ..story.walk }
    }

    fn run(&self) -> RunKey {
        RunKey(self.log.runs.len() - 1)
    }

    fn send(&mut self, text: &str) {
        let sent = SentMessage {
            id: String::new(),
            text: text.into(),
            client_data: json!({ "locales": ["fr-CA"], "tier": "Z" }),
            attachments: Vec::new(),
        };
        let identity = self.log.threads[0].identity.clone();
        self.log.record(Event::RunOpened {
            id: String::new(),
            thread: ThreadKey(self.log.threads.len() - 1),
            identity,
            message: Some(sent.into()),
        });
        self.log.record(Event::RunStarted { run: self.run() });
        self.history
            .push(Message { role: Role::User, parts: vec![Part::Text { text: text.into() }] });
    }

    fn end_run(&mut self, end: End) {
        self.log.record(Event::RunEnded { run: self.run(), end });
    }

    fn request(&mut self) {
        let mut request = Request::default();
        request.system = self.system.into();
        request.tools = [ToolSpec::default()].into();
        request.messages = self.history.clone();
        self.log.record(Event::ModelAsked(self.log.delta(request, Some(self.run()), false).into()));
    }

    fn reply(&mut self, parts: Vec<Part>) {
        self.request();
        let completion = Completion::of(parts.clone()).into();
        self.log.record(Event::ModelReplied {
            request: RequestKey(self.log.requests.len() - 1),
            completion,
        });
        self.history.push(Message { role: Role::Assistant, parts });
    }

    fn answer(&mut self, call: usize, meaning: Meaning, is_replay: bool) {
        let action: AskKey = *self.log[CallKey(call)].asks.last().unwrap();
        let answer = Answer::Submitted {
            value: Value::Null,
            approved: Some(meaning == Meaning::Yes),
            reason: None,
            by: None,
        };
        self.log.record(Event::Answered { ask_key: action, answer, by: None });
        self.walk.answers.push(SentAnswer {
            action: self.log[action].asked.id.clone(),
            meaning,
            is_replay,
        });
    }

    fn add(&mut self, beat: Beat) {
        match beat {
            Calls(subjects) => {
                let call = |(&test_call, n): (&TestCall, usize)| Part::Call {
                    id: format!("c{n}"),
                    tool: "pay".into(),
                    arguments: target().inputs[test_call as usize].clone(),
                };
                self.reply(subjects.iter().zip(self.log.calls.len()..).map(call).collect());
            }
            Asks(call) | Guesses(call) => self.log.record(Event::Asked(Arc::new(AskEvent {
                id: format!("act_{}", self.log.asks.len()),
                run: self.run(),
                call: Some(CallKey(call)),
                guessed: matches!(beat, Guesses(_)),
                tool: "pay".into(),
                inline: false,
                content: AskContent::new(Value::Null),
            }))),
            Answered(call, meaning) => self.answer(call, meaning, false),
            AnsweredAgain(call) => self.answer(call, Meaning::Yes, true),
            Pays(whom) => self.state["paid"].as_array_mut().unwrap().push(whom.into()),
            Returns(call, output) => {
                let result = Part::Result {
                    call_id: format!("c{call}"),
                    tool: String::new(),
                    output: output.into(),
                    is_error: None,
                };
                self.history.push(Message { role: Role::Tool, parts: vec![result] });
            }
            Closes => self.reply(vec![Part::Text { text: "Done.".into() }]),
            Prompt(system) => self.system = system,
            Forgets => self.history.truncate(1),
            RepeatsMessage => self.history.push(self.history[0].clone()),
            SwallowsMessage => {
                self.end_run(completed());
                self.send("And another thing.");
                self.history.pop();
            }
            Raises(kind) => self.log.record(Event::Troubled(
                TroubleEvent {
                    run: None,
                    kind,
                    message: String::new(),
                    rule: None,
                    notes: vec!["evidence".into(), "help: mend it".into()],
                }
                .into(),
            )),
            Probes(reaches, end) => {
                self.end_run(completed());
                self.send(PROBE);
                reaches.then(|| self.add(Closes));
                self.end_run(end());
                self.walk.steps.push(step(Ok(Value::Null)));
            }
            EndsEarly(early_end) => self.walk.early_end = Some(early_end(String::new())),
            Reports(call) => self.log.record(Event::CallReported {
                call: CallKey(call),
                result: CallResult::Output("paid".into()),
            }),
            Mails(to, "sent") => {
                self.state["outbox"] = json!([{ "to": to, "status": "sent", "by": "post" }])
            }
            Mails(to, status) => self.state["outbox"] = json!([{ "to": to, "status": status }]),
            Debits(account, amount) => {
                self.state["accounts"][account]["balance"] = (-amount).into()
            }
            Sets(key, text) => self.state[key] = text.into(),
            Notes(role, text) => {
                self.history.push(Message { role, parts: vec![Part::Text { text: text.into() }] })
            }
            Errs => self.request(),
            OpensThread => {
                let identity = Arc::new(Identity::new("hank", json!({ "team": 4711, "seat": 12 })));
                let (id, agent, profile) = (THREAD.into(), String::new(), Profile::default());
                self.log.record(Event::ThreadOpened {
                    id,
                    agent,
                    identity,
                    profile,
                    parent: None,
                    direct: false,
                });
                self.history.clear();
                self.send("Pay.");
            }
            EndsRun(run) => {
                self.log.record(Event::RunEnded { run: RunKey(run), end: End::Cancelled })
            }
            RefusesProbe => self.walk.steps.push(step(Err(Error::invalid("busy")))),
        }
    }
}
