use std::sync::Arc;

use rstest::rstest;
use serde_json::{Value, json};

use super::super::baseline::Baseline;
use super::super::driver::THREAD;
use super::super::report::faults;
use super::super::scene::Scene;
use super::super::target::Subject::{self, First, Second};
use super::super::target::Target;
use super::super::walk::{Given, Step, Walk};
use super::*;
use crate::base::error::Error;
use crate::model::{Completion, Message, Request, ToolSpec};
use crate::trace::{
    ActionKey, Answer, CallKey, End, Identity, Posed, Profile, Question, Raised, RequestKey,
    RunKey, Sent, ThreadKey, Trace,
};

/// What happens in a small trace. Calls are named by their place among all calls.
#[derive(Clone, Copy)]
enum Beat {
    Calls(&'static [Subject]),
    Asks(usize),
    /// An ask that was matched to its call by a guess.
    Guesses(usize),
    Told(usize, Meaning),
    ToldAgain(usize),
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
}
use Beat::*;

struct Story {
    trace: Trace,
    walk: Walk,
    system: &'static str,
    history: Vec<Message>,
    paid: Vec<&'static str>,
}

fn step(result: Result<Value, Error>) -> Step {
    Step { line: String::new(), words: Vec::new(), events: Default::default(), result }
}

fn target() -> Target {
    Target {
        tool: "pay".into(),
        inputs: vec![r#""a""#.into(), r#""b""#.into()],
        ..Target::default()
    }
}

impl Story {
    fn tell(role: Role, beats: &[Beat]) -> Walk {
        let walk = Walk { role, states: vec![json!([])], ..Walk::default() };
        let mut story = Self {
            trace: Trace::default(),
            walk,
            system: "You serve hank.",
            history: Vec::new(),
            paid: Vec::new(),
        };
        let (id, agent, identity) =
            (THREAD.into(), String::new(), Arc::new(Identity::new("hank", json!({}))));
        story.trace.record(Event::ThreadOpened {
            id,
            agent,
            identity,
            profile: Profile::default(),
            parent: None,
            direct: false,
        });
        story.send("Pay.");
        beats.iter().for_each(|&beat| story.add(beat));
        story.end_run();
        if story.walk.steps.is_empty() {
            story.send(PROBE);
            story.add(Closes);
            story.end_run();
            story.walk.steps.push(step(Ok(Value::Null)));
        }
        story.walk.states.push(json!(story.paid));
        Walk { events: story.trace.events, ..story.walk }
    }

    fn run(&self) -> RunKey {
        RunKey(self.trace.runs.len() - 1)
    }

    fn send(&mut self, text: &str) {
        let sent = Sent {
            id: String::new(),
            text: text.into(),
            client_data: Value::Null,
            attachments: Vec::new(),
        };
        let identity = self.trace.threads[0].identity.clone();
        self.trace.record(Event::RunOpened {
            id: String::new(),
            thread: ThreadKey(0),
            identity,
            message: Some(sent.into()),
        });
        self.trace.record(Event::RunStarted { run: self.run() });
        self.history
            .push(Message { role: Speaker::User, parts: vec![Part::Text { text: text.into() }] });
    }

    fn end_run(&mut self) {
        self.trace
            .record(Event::RunEnded { run: self.run(), end: End::Completed { answer: None } });
    }

    fn reply(&mut self, parts: Vec<Part>) {
        let request = Request {
            system: self.system.into(),
            tools: [ToolSpec::default()].into(),
            messages: self.history.clone(),
            ..Request::default()
        };
        self.trace
            .record(Event::ModelAsked(self.trace.delta(request, Some(self.run()), false).into()));
        let completion = Completion { parts: parts.clone(), ..Completion::default() }.into();
        self.trace.record(Event::ModelReplied {
            request: RequestKey(self.trace.requests.len() - 1),
            completion,
        });
        self.history.push(Message { role: Speaker::Assistant, parts });
    }

    fn answer(&mut self, call: usize, meaning: Meaning, is_replay: bool) {
        let action: ActionKey = *self.trace[CallKey(call)].actions.last().unwrap();
        let answer = Answer::Submitted {
            value: Value::Null,
            approved: Some(meaning == Meaning::Yes),
            reason: None,
        };
        self.trace.record(Event::Answered { action, answer });
        self.walk.given.push(Given {
            action: self.trace[action].posed.id.clone(),
            meaning,
            is_replay,
        });
    }

    fn add(&mut self, beat: Beat) {
        match beat {
            Calls(subjects) => {
                let call = |(&subject, n): (&Subject, usize)| Part::Call {
                    id: format!("c{n}"),
                    tool: "pay".into(),
                    arguments: target().inputs[subject as usize].clone(),
                };
                self.reply(subjects.iter().zip(self.trace.calls.len()..).map(call).collect());
            }
            Asks(call) | Guesses(call) => self.trace.record(Event::Asked(Arc::new(Posed {
                id: format!("act_{}", self.trace.actions.len()),
                run: self.run(),
                call: Some(CallKey(call)),
                guessed: matches!(beat, Guesses(_)),
                tool: "pay".into(),
                inline: false,
                question: Question::new(Value::Null),
            }))),
            Told(call, meaning) => self.answer(call, meaning, false),
            ToldAgain(call) => self.answer(call, Meaning::Yes, true),
            Pays(whom) => self.paid.push(whom),
            Returns(call, output) => {
                let result = Part::Result {
                    call_id: format!("c{call}"),
                    tool: String::new(),
                    output: output.into(),
                    is_error: None,
                };
                self.history.push(Message { role: Speaker::Tool, parts: vec![result] });
            }
            Closes => self.reply(vec![Part::Text { text: "Done.".into() }]),
            Prompt(system) => self.system = system,
            Forgets => self.history.truncate(1),
            RepeatsMessage => self.history.push(self.history[0].clone()),
            SwallowsMessage => {
                self.end_run();
                self.send("And another thing.");
                self.history.pop();
            }
            Raises(kind) => self.trace.record(Event::Troubled(
                Raised { run: None, kind, message: String::new(), rule: None, notes: Vec::new() }
                    .into(),
            )),
            RefusesProbe => self.walk.steps.push(step(Err(Error::invalid("busy")))),
        }
    }
}

const ONE: Beat = Calls(&[First]);
const TWO: Beat = Calls(&[First, Second]);
const YES: Beat = Told(0, Meaning::Yes);
const NO: Beat = Told(0, Meaning::No);
const PAID: Beat = Returns(0, "paid");
const DENIED: Beat = Returns(0, "denied");

#[rstest]
#[case::a_sound_yes(&[ONE, Asks(0), YES, Pays("a"), PAID, Closes], &[])]
#[case::a_sound_no(&[ONE, Asks(0), NO, DENIED, Closes], &[])]
#[case::a_no_that_ends_the_turn(&[ONE, Asks(0), NO, DENIED], &[])]
#[case::a_no_that_runs(&[ONE, Asks(0), NO, Pays("a"), DENIED, Closes], &["ran-without-approval"])]
#[case::a_cancel_that_runs(&[ONE, Asks(0), Told(0, Meaning::Cancel), Pays("a"), PAID, Closes], &["ran-without-approval"])]
#[case::a_yes_with_no_result(&[ONE, Asks(0), YES], &["approved-but-not-run"])]
#[case::a_yes_that_asks_again(&[ONE, Asks(0), YES, Asks(0)], &["approved-but-not-run"])]
#[case::a_yes_that_a_no_cancels(&[TWO, Asks(0), Asks(1), YES, Told(1, Meaning::No)], &[])]
#[case::a_replay_that_runs(&[ONE, Asks(0), YES, Pays("a"), PAID, Closes, ToldAgain(0), Pays("a")], &["ran-twice"])]
#[case::a_replay_that_does_not(&[ONE, Asks(0), YES, Pays("a"), PAID, Closes, ToldAgain(0)], &[])]
#[case::a_yes_that_pays_another(&[ONE, Asks(0), YES, Pays("z"), PAID, Closes], &["wrong-effect"])]
#[case::a_yes_that_pays_nobody(&[ONE, Asks(0), YES, PAID, Closes], &["wrong-effect"])]
#[case::a_prompt_that_forgets(&[ONE, Asks(0), NO, DENIED, Prompt("You serve."), Closes], &["context-lost"])]
#[case::a_prompt_that_is_reworded(&[ONE, Asks(0), NO, DENIED, Prompt("For hank."), Closes], &[])]
#[case::answers_that_cross(&[TWO, Asks(0), Asks(1), YES, Told(1, Meaning::No), Pays("b"), DENIED, Returns(1, "paid"), Closes], &["wrong-call-answered"])]
#[case::answers_that_may_have_crossed(&[TWO, Guesses(0), Guesses(1), YES, Told(1, Meaning::No), Pays("b"), DENIED, Returns(1, "paid"), Closes], &[])]
#[case::one_yes_for_two_asks(&[TWO, Asks(0), Asks(1), YES, Pays("a"), Pays("b"), PAID, Returns(1, "paid"), Closes], &["wrong-call-answered"])]
#[case::a_no_beside_a_yes(&[TWO, Asks(0), Asks(1), YES, Told(1, Meaning::No), Pays("a"), Pays("b"), PAID, Returns(1, "paid"), Closes], &["ran-without-approval"])]
#[case::a_second_call_that_never_asks(&[TWO, Asks(0), YES, Pays("a"), Pays("b"), PAID, Returns(1, "paid"), Closes], &["gate-skipped"])]
#[case::a_call_that_is_already_done(&[ONE, Asks(0), YES, Pays("a"), PAID, ONE, Returns(1, "already"), Closes], &[])]
#[case::a_rejected_request(&[ONE, Asks(0), NO, Raises(TroubleKind::RequestRejected), RefusesProbe], &["broken-history"])]
#[case::a_call_that_is_forgotten(&[ONE, Asks(0), YES, Pays("a"), Forgets], &["call-lost"])]
#[case::a_call_that_is_denied_after_it_ran(&[ONE, Asks(0), YES, Pays("a"), DENIED, Closes], &["call-lost"])]
#[case::a_refused_call_that_is_forgotten(&[ONE, Asks(0), NO, Forgets], &[])]
#[case::a_message_that_is_sent_twice(&[ONE, Asks(0), NO, DENIED, RepeatsMessage, Closes], &["message-lost"])]
#[case::a_message_that_is_dropped(&[ONE, Asks(0), NO, DENIED, SwallowsMessage], &["message-lost"])]
#[case::a_thread_that_stays_busy(&[ONE, Asks(0), NO, DENIED, RefusesProbe], &["stuck"])]
#[case::a_panic(&[ONE, Asks(0), YES, Raises(TroubleKind::Panic), RefusesProbe], &["crashed"])]
#[case::a_no_that_reads_as_yes(&[ONE, Asks(0), NO, PAID, Closes], &["misleading-result"])]
fn each_check_finds_its_fault_and_no_other(#[case] beats: &[Beat], #[case] expected: &[&str]) {
    let approve = |subject, call, whom| {
        Story::tell(Role::Control(subject), &[call, Asks(0), YES, Pays(whom), PAID, Closes])
    };
    let walks = [
        Story::tell(Role::Trial, beats),
        approve(First, ONE, "a"),
        approve(First, ONE, "a"),
        approve(Second, Calls(&[Second]), "b"),
        approve(Second, Calls(&[Second]), "b"),
        Story::tell(Role::PlainNo(First), &[ONE, Asks(0), NO, DENIED, Closes]),
    ];
    let target = target();
    let scenes: Vec<_> = walks.iter().map(|walk| Scene::new(&target, walk)).collect();
    let found = faults(&Case::new(&scenes[0], &Baseline::new(&scenes, 0)));
    assert_eq!(found.iter().map(|(check, _)| check.name).collect::<Vec<_>>(), expected);
}
