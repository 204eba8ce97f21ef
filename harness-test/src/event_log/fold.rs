//! The log, and the fold that keeps its place in it.

use std::collections::{BTreeSet, HashMap, VecDeque};
use std::sync::Arc;

use mock::Part;
use mock::messages::inline;
use mock::serving::{Completion, Fault};
use serde_json::Value;

use super::event::{End, Event, TroubleEvent};
use super::facts::{AskKey, CallKey, RequestKey, RunKey, ThreadKey};
use super::records::{AskRecord, AskStatus, CallRecord, RunRecord, ThreadRecord, TranscriptLine};
use super::requests::{Progress, RequestRecord};
use super::trouble::{Trouble, TroubleKind};
use super::turn::Outcome;
use crate::json::Change;

/// The events so far. Every other field is derived from them by [`record`](Self::record).
#[derive(Default)]
pub(crate) struct EventLog {
    pub(crate) events: Vec<Event>,
    pub(crate) threads: Vec<ThreadRecord>,
    pub(crate) runs: Vec<RunRecord>,
    pub(crate) calls: Vec<CallRecord>,
    pub(crate) asks: Vec<AskRecord>,
    pub(crate) requests: Vec<RequestRecord>,
    /// The troubles that fail a test unless it expects them.
    pub(crate) failing_troubles: Vec<Trouble>,
    /// What changed between commands, oldest first.
    pub(crate) late_changes: Vec<Change>,
    /// The variables that the app has inert values for. No event holds them: they are only advice.
    pub(crate) replaced_variables: BTreeSet<String>,
    /// The runs whose outcome is `running`.
    pub(crate) running: BTreeSet<RunKey>,
    pub(super) calls_by_id: HashMap<String, CallKey>,
    threads_by_name: HashMap<(String, String, String), ThreadKey>,
}

fn thread_name(agent: &str, scope: &Value, id: &str) -> (String, String, String) {
    (agent.to_owned(), inline(scope), id.to_owned())
}

impl EventLog {
    pub(crate) fn from_events(events: &[Event]) -> Self {
        let mut log = Self::default();
        events.iter().cloned().for_each(|event| log.record(event));
        log
    }

    /// Whether the action's call has put the same question before.
    pub(crate) fn is_repeat(&self, ask_key: AskKey) -> bool {
        let asked = &self[ask_key].asked;
        let earlier =
            asked.call.iter().flat_map(|&call| &self[call].asks).filter(|&&other| other < ask_key);
        earlier.map(|&other| &self[other].asked.content).any(|content| {
            content.suspend_name == asked.content.suspend_name
                && content.payload == asked.content.payload
        })
    }

    pub(crate) fn find_thread(&self, agent: &str, scope: &Value, id: &str) -> Option<ThreadKey> {
        self.threads_by_name.get(&thread_name(agent, scope, id)).copied()
    }

    pub(crate) fn thread_of(&self, run: RunKey) -> &ThreadRecord {
        &self[self[run].thread]
    }

    /// The run, then each run that it works for.
    pub(crate) fn lineage(&self, run: RunKey) -> impl Iterator<Item = RunKey> {
        std::iter::successors(Some(run), |&run| self.thread_of(run).parent.map(|parent| parent.run))
    }

    pub(crate) fn record(&mut self, event: Event) {
        if let Some(run) = self.apply(event.clone()) {
            for run in self.lineage(run).collect::<Vec<_>>() {
                match self.outcome(run) {
                    Outcome::Running => self.running.insert(run),
                    _ => self.running.remove(&run),
                };
            }
        }
        self.events.push(event);
    }

    /// Returns the run whose outcome may have changed.
    fn apply(&mut self, event: Event) -> Option<RunKey> {
        match event {
            Event::ThreadOpened { id, agent, identity, profile, parent, direct } => {
                let name = thread_name(&agent, &identity.scope, &id);
                self.threads_by_name.insert(name, ThreadKey(self.threads.len()));
                self.threads.push(ThreadRecord {
                    id,
                    agent,
                    identity,
                    profile,
                    parent,
                    direct,
                    discarded: false,
                    runs: Vec::new(),
                    active: Vec::new(),
                    queue: VecDeque::new(),
                    lines: Vec::new(),
                    rewound: Vec::new(),
                    last_request: None,
                    history: Vec::new(),
                    last_calls: Vec::new(),
                });
            }
            Event::ThreadDiscarded { thread } => {
                let thread = &mut self.threads[thread.0];
                thread.discarded = true;
                self.threads_by_name.remove(&thread_name(
                    &thread.agent,
                    &thread.identity.scope,
                    &thread.id,
                ));
            }
            Event::RunOpened { id, thread, identity, message } => {
                let run = RunKey(self.runs.len());
                self[thread].runs.push(run);
                self[thread].queue.push_back(run);
                if let Some(parent) = self[thread].parent {
                    self[parent.run].children.push(run);
                }
                self.runs.push(RunRecord {
                    id,
                    thread,
                    identity,
                    message,
                    started: false,
                    working: 0,
                    stop_reason: None,
                    end: None,
                    requests: Vec::new(),
                    last_reply: None,
                    calls: Vec::new(),
                    current_calls: 0,
                    asks: Vec::new(),
                    children: Vec::new(),
                    troubles: Vec::new(),
                    changes: Vec::new(),
                    shown: false,
                    refused_hosts: Vec::new(),
                });
            }
            Event::RunStarted { run } => {
                self[run].started = true;
                let (thread, message) = (self[run].thread, self[run].message.clone());
                self[thread].dequeue(run);
                self[thread].active.push(run);
                self[thread]
                    .lines
                    .extend(message.map(|message| TranscriptLine::Message(run, message)));
                return Some(run);
            }
            Event::AppEntered { run } => {
                self[run].working += 1;
                return Some(run);
            }
            Event::AppLeft { run } => {
                self[run].working -= 1;
                return Some(run);
            }
            Event::Steered { run, message } => {
                let thread = self[run].thread;
                self[thread].lines.push(TranscriptLine::Message(run, message));
            }
            Event::Rewound { thread, message_id } => {
                let ThreadRecord { lines, rewound, .. } = &mut self[thread];
                let is_it = |line: &TranscriptLine| matches!(line, TranscriptLine::Message(_, sent) if sent.id == message_id);
                *rewound = lines.split_off(lines.iter().rposition(is_it)?);
            }
            Event::RewindUndone { thread } => {
                let ThreadRecord { lines, rewound, .. } = &mut self[thread];
                lines.append(rewound);
            }
            Event::ModelAsked(delta) => return self.add_request(delta),
            Event::ReplyHeld { request } => self[request].progress = Progress::Held,
            Event::ModelAbandoned { request } => self[request].progress = Progress::Over,
            Event::ModelReplied { request, completion } => {
                return self.add_reply(request, completion);
            }
            Event::CallReported { call, result } => {
                self[call].reported = Some(result);
                return Some(self[call].run);
            }
            Event::Asked(asked) => {
                let (ask_key, run) = (AskKey(self.asks.len()), asked.run);
                self[run].asks.push(ask_key);
                if let Some(call) = asked.call {
                    self[call].asks.push(ask_key);
                }
                self.asks.push(AskRecord { inline: asked.inline, asked, status: AskStatus::Open });
                return Some(run);
            }
            Event::CallShown { call, output } => self[call].shown = Some(output),
            Event::AnswerRefused { ask_key, .. } => {
                self[ask_key].status = AskStatus::Open;
                return Some(self[ask_key].asked.run);
            }
            Event::Answered { ask_key, answer, .. } => {
                let run = self[ask_key].asked.run;
                // A late answer is the app's to judge: the action keeps the standing that it had.
                if self[ask_key].status == AskStatus::Open {
                    self[ask_key].status = AskStatus::Answered(answer);
                    self.start_new_changes(run);
                }
                return Some(run);
            }
            Event::Withdrawn { ask_key } => {
                self[ask_key].status = AskStatus::Withdrawn;
                return Some(self[ask_key].asked.run);
            }
            Event::StopRequested { run, reason } => {
                if self[run].stop_reason.replace(reason).is_none() {
                    for call in self[run].current_calls().to_vec() {
                        self[call].ended_before_stop = self[call].has_ended();
                    }
                }
                self.withdraw_actions(run);
                self.start_new_changes(run);
                return Some(run);
            }
            Event::Troubled(raised) => self.add_alarm(&raised),
            Event::StateChanged { run, changes } => self[run?].changes.push(changes),
            Event::StateChangedLate { changes } => self.late_changes.extend_from_slice(&changes),
            Event::HostRefused { host } => self.add_refused_host(&host),
            Event::Logged { .. } => {}
            Event::TurnShown { run } => self[run].shown = true,
            Event::RunEnded { run, end } => {
                self.end_run(run, end);
                return Some(run);
            }
            Event::Crashed => {
                self.runs.iter_mut().for_each(|run| run.working = 0);
                for ask_key in &mut self.asks {
                    let thread = self.runs[ask_key.asked.run.0].thread;
                    ask_key.inline &= !self.threads[thread.0].profile.keeps_ask(true);
                }
                self.running = (self.running.iter().copied())
                    .filter(|&run| self.outcome(run) == Outcome::Running)
                    .collect();
            }
        }
        None
    }

    fn add_reply(&mut self, request: RequestKey, completion: Arc<Completion>) -> Option<RunKey> {
        self[request].progress = Progress::Over;
        let run = self[request].delta.run?;
        // A request with no tools, such as for a title, may be made while the calls are still open.
        if !self[request].tools.is_empty()
            || self[run].current_calls().iter().all(|&call| self[call].has_ended())
        {
            for call in self[run].current_calls().to_vec() {
                self[call].passed_over = true;
            }
            self[run].current_calls = self[run].calls.len();
        }
        let first_call = CallKey(self.calls.len());
        for part in &completion.parts {
            let Part::Call { id, tool, arguments } = part else { continue };
            let call = CallKey(self.calls.len());
            self.calls_by_id.insert(id.clone(), call);
            self[run].calls.push(call);
            self.calls.push(CallRecord {
                id: id.clone(),
                run,
                tool: tool.clone(),
                arguments: arguments.clone(),
                asks: Vec::new(),
                reported: None,
                told: None,
                shown: None,
                refused_hosts: Vec::new(),
                is_incomplete: completion.fault.is_some(),
                passed_over: false,
                ended_before_stop: false,
            });
        }
        if let Some(fault) = completion.fault.as_ref().filter(|fault| **fault != Fault::Truncated) {
            let message = format!("the model answered with {fault}");
            let trouble = Trouble::new(TroubleKind::ModelError, Some(&self[run].id), message);
            self[run].troubles.push(trouble);
        }
        let thread = self[run].thread;
        if !self[run].current_calls().is_empty() {
            self[thread].last_calls = self[run].current_calls().to_vec();
        }
        self[thread].lines.push(TranscriptLine::Reply(run, completion.clone(), first_call));
        self[run].last_reply = Some(completion);
        Some(run)
    }

    fn add_alarm(&mut self, raised: &TroubleEvent) {
        let run_id = raised.run.map(|run| self[run].id.as_str());
        let mut trouble = Trouble::new(raised.kind, run_id, raised.message.clone());
        trouble.rule.clone_from(&raised.rule);
        trouble.notes.clone_from(&raised.notes);
        if let Some(run) = raised.run {
            self[run].troubles.push(trouble.clone());
        }
        self.failing_troubles.push(trouble);
    }

    /// The proxy cannot tell who asked, so it may be any run that is at work.
    fn add_refused_host(&mut self, host: &str) {
        let add = |hosts: &mut Vec<String>| {
            if hosts.iter().all(|known| known != host) {
                hosts.push(host.to_owned());
            }
        };
        for run in self.runs.iter_mut().filter(|run| run.working > 0) {
            add(&mut run.refused_hosts);
            for call in run.current_calls() {
                if !self.calls[call.0].has_result() {
                    add(&mut self.calls[call.0].refused_hosts);
                }
            }
        }
    }

    fn start_new_changes(&mut self, run: RunKey) {
        for run in self.lineage(run).collect::<Vec<_>>() {
            if std::mem::take(&mut self[run].shown) {
                self[run].changes.clear();
            }
        }
    }

    fn withdraw_actions(&mut self, run: RunKey) {
        for ask_key in self.open_asks(run).collect::<Vec<_>>() {
            self[ask_key].status = AskStatus::Withdrawn;
        }
    }

    fn end_run(&mut self, run: RunKey, end: End) {
        self.withdraw_actions(run);
        let said = self.last_words(run);
        let thread = &mut self.threads[self.runs[run.0].thread.0];
        thread.active.retain(|&active| active != run);
        thread.dequeue(run);
        match &end {
            End::Completed { answer: Some(shown) }
                if !shown.is_empty() && said.as_ref() != Some(shown) =>
            {
                thread.lines.push(TranscriptLine::Shown(run, shown.clone()));
            }
            End::Refused { .. } => {
                thread.runs.retain(|&other| other != run);
                thread
                    .lines
                    .retain(|line| !matches!(line, TranscriptLine::Message(of, _) if *of == run));
            }
            _ => {}
        }
        self[run].end = Some(end);
    }

    /// The text of the run's last reply, if all of it arrived.
    pub(super) fn last_words(&self, run: RunKey) -> Option<String> {
        let whole = self[run].last_reply.as_ref().filter(|reply| reply.fault.is_none());
        whole.map(|reply| reply.text()).filter(|text| !text.is_empty())
    }

    /// The run's own unanswered asks, oldest first.
    pub(crate) fn open_asks(&self, run: RunKey) -> impl Iterator<Item = AskKey> {
        self[run].asks.iter().copied().filter(|&ask_key| self[ask_key].status == AskStatus::Open)
    }
}
