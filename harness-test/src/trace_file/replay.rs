//! Folds stored events again. This is the one place where they become our own types, so it is
//! where an older version of the format would be brought up to date.

use serde::Deserialize;
use serde_json::Value;

use crate::event_log::{AskKey, CallKey, Event, EventLog, RequestKey, RunKey, ToolCall, Turn};

/// One app's stored events, checked and then folded as they were when they happened.
#[derive(Default)]
pub struct Replay(EventLog);

/// An event that has been folded, and what it is about.
pub struct Replayed {
    /// The event.
    pub event: Event,
    /// The run, if there is one.
    pub run: Option<RunKey>,
    /// The call, if there is one.
    pub call: Option<CallKey>,
    /// The model request, if there is one.
    pub request: Option<RequestKey>,
}

impl Replay {
    /// Folds one more event, or says why it cannot follow those before it.
    pub fn record(&mut self, stored: &Value) -> Result<Replayed, String> {
        let event = Event::deserialize(stored).map_err(|_| {
            format!("this release cannot read the event of type {}", stored["type"])
        })?;
        self.check_keys(stored)?;
        if matches!(event, Event::AppLeft { run } if self.0[run].working == 0) {
            return Err("the app leaves a run that it had not entered".into());
        }
        let (next_run, next_request) = (self.0.runs.len(), self.0.requests.len());
        self.0.record(event.clone());
        // The fold is all that is read from here on.
        self.0.events.clear();
        let key = |name: &str| stored[name].as_u64().map(|key| key as usize);
        let asked = key("action").map(|action| &self.0[AskKey(action)].asked);
        let call = key("call").map(CallKey).or_else(|| asked?.call);
        let request = matches!(event, Event::ModelAsked(_)).then_some(next_request);
        let request = request.or(key("request")).map(RequestKey);
        let run = matches!(event, Event::RunOpened { .. }).then_some(next_run);
        let run = (run.or(key("run")).map(RunKey))
            .or_else(|| Some(asked?.run))
            .or_else(|| Some(self.0[call?].run))
            .or_else(|| self.0[request?].delta.run);
        Ok(Replayed { event, run, call, request })
    }

    /// The fold takes its keys on trust, which a damaged file has not earned.
    fn check_keys(&self, event: &Value) -> Result<(), String> {
        let trace = &self.0;
        let tables = [
            ("thread", trace.threads.len()),
            ("run", trace.runs.len()),
            ("call", trace.calls.len()),
            ("action", trace.asks.len()),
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
    pub fn turn(&self, run: RunKey) -> Turn {
        self.0.turn(run, true)
    }

    /// Whether a run has ended or is blocked.
    pub fn is_settled(&self, run: RunKey) -> bool {
        self.0.is_settled(run)
    }

    /// A run's id, such as `r1`.
    pub fn run_id(&self, run: RunKey) -> &str {
        &self.0[run].id
    }

    /// The newest run with this id.
    pub fn find_run(&self, id: &str) -> Option<RunKey> {
        self.0.runs.iter().rposition(|run| run.id == id).map(RunKey)
    }

    /// Such as `run r1: billing t1, as default`.
    pub fn run_title(&self, run: RunKey) -> String {
        let (record, thread) = (&self.0[run], self.0.thread_of(run));
        let who = record.identity.persona.as_ref().unwrap_or(&record.identity.user);
        format!("run {}: {} {}, as {who}", record.id, thread.agent, thread.id)
    }

    /// Such as `step 2`, for the second request of a run.
    pub fn request_title(&self, request: RequestKey) -> String {
        match &self.0[request].delta {
            delta if let Some(run) = delta.run => {
                format!("step {}", self.0[run].requests.partition_point(|&it| it <= request))
            }
            delta if delta.side => "side call".into(),
            _ => "outside any run".into(),
        }
    }

    /// A request's system prompt, whether or not its event repeats it.
    pub fn system_prompt(&self, request: RequestKey) -> &str {
        &self.0[request].system
    }

    /// A call as it stands.
    pub fn call(&self, call: CallKey) -> ToolCall {
        self.0.tool_call(call)
    }
}
