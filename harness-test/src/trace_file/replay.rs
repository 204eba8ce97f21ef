//! Folds stored events again. This is the one place where they become our own types, so it is
//! where an older version of the format would be brought up to date.

use serde::Deserialize;
use serde_json::Value;

use crate::event_log::{AskKey, CallKey, Event, EventLog, RequestKey, RunKey, ToolCall, Turn};

/// One app's events, folded. Runs and calls are known by their number, from 0.
#[derive(Default)]
pub struct Replay(EventLog);

/// The run and the call that an event is about.
#[derive(Clone, Copy, Default)]
pub struct Subject {
    /// The run, if there is one.
    pub run: Option<usize>,
    /// The call, if there is one.
    pub call: Option<usize>,
}

impl Replay {
    /// Folds one more event, or says why it cannot follow those before it.
    pub fn record(&mut self, stored: &Value) -> Result<Subject, String> {
        let event = Event::deserialize(stored).map_err(|_| {
            format!("this release cannot read the event of type {}", stored["type"])
        })?;
        self.check_keys(stored)?;
        if matches!(event, Event::AppLeft { run } if self.0[run].working == 0) {
            return Err("the app leaves a run that it had not entered".into());
        }
        let opens_a_run = matches!(event, Event::RunOpened { .. });
        self.0.record(event);
        // The fold is all that is read from here on.
        self.0.events.clear();
        let key = |name: &str| stored[name].as_u64().map(|key| key as usize);
        let posed = key("action").map(|action| &self.0[AskKey(action)].posed);
        let call = key("call").map(CallKey).or_else(|| posed?.call);
        let run = (key("run").map(RunKey))
            .or_else(|| Some(posed?.run))
            .or_else(|| Some(self.0[call?].run))
            .or_else(|| self.0[RequestKey(key("request")?)].delta.run)
            .or_else(|| opens_a_run.then(|| RunKey(self.0.runs.len() - 1)));
        Ok(Subject { run: run.map(|run| run.0), call: call.map(|call| call.0) })
    }

    /// The fold takes its keys on trust, which a damaged file has not earned.
    fn check_keys(&self, event: &Value) -> Result<(), String> {
        let trace = &self.0;
        let tables = [
            ("thread", trace.threads.len()),
            ("run", trace.runs.len()),
            ("call", trace.calls.len()),
            ("action", trace.actions.len()),
            ("request", trace.requests.len()),
        ];
        for (name, length) in tables {
            let keys = [event, &event["parent"]].map(|holder| holder[name].as_u64());
            if let Some(key) = keys.into_iter().flatten().find(|&key| key >= length as u64) {
                return Err(format!("the event is about {name} {key}, which no line has opened"));
            }
        }
        Ok(())
    }

    /// A run as it stands.
    pub fn turn(&self, run: usize) -> Turn {
        self.0.turn(RunKey(run), true)
    }

    /// Whether a run has ended or is blocked.
    pub fn is_settled(&self, run: usize) -> bool {
        self.0.is_settled(RunKey(run))
    }

    /// A run's id, such as `r1`.
    pub fn run_id(&self, run: usize) -> &str {
        &self.0[RunKey(run)].id
    }

    /// A call as it stands.
    pub fn call(&self, call: usize) -> ToolCall {
        self.0.tool_call(CallKey(call))
    }
}
