//! Model requests. Each repeats its thread's history, so it is stored as what it adds.

use std::sync::Arc;

use mock::{Api, Message, Part, Request, Role, ToolSpec};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::facts::{CallKey, RequestKey, RunKey};
use super::fold::EventLog;
use super::records::ToldResult;

/// A request, as a change to those before it.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[cfg_attr(feature = "driver", expect(missing_docs))]
pub struct RequestDelta {
    /// `None` for a side call, and for a request that no run could have made.
    pub(crate) run: Option<RunKey>,
    pub side: bool,
    pub(crate) api: Api,
    pub model: String,
    stream: bool,
    /// Absent where it is that of the request before, as `tools` is.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub system: Option<Arc<str>>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tools: Option<Arc<[ToolSpec]>>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    output_schema: Option<Value>,
    /// How many messages it shares with the thread's last request.
    pub kept: usize,
    pub added: Vec<Arc<Message>>,
}

pub(crate) struct RequestRecord {
    pub(crate) delta: Arc<RequestDelta>,
    pub(crate) system: Arc<str>,
    pub(crate) tools: Arc<[ToolSpec]>,
    pub(crate) progress: Progress,
    /// The request that its kept messages are from.
    base: Option<RequestKey>,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Progress {
    Waiting,
    Held,
    Over,
}

impl EventLog {
    pub(crate) fn delta(&self, request: Request, run: Option<RunKey>, side: bool) -> RequestDelta {
        let history = run.map_or_default(|run| self.thread_of(run).history.as_slice());
        let kept =
            history.iter().zip(&request.messages).take_while(|(old, new)| &***old == *new).count();
        let last = self.requests.last();
        let same_tools = |last: &RequestRecord| {
            Arc::ptr_eq(&last.tools, &request.tools) || last.tools == request.tools
        };
        RequestDelta {
            run,
            side,
            api: request.api,
            model: request.model,
            stream: request.stream,
            system: last
                .is_none_or(|last| *last.system != request.system)
                .then(|| request.system.into()),
            tools: (!last.is_some_and(same_tools)).then(|| request.tools.clone()),
            output_schema: request.output_schema,
            kept,
            added: request.messages.into_iter().skip(kept).map(Arc::new).collect(),
        }
    }

    pub(super) fn add_request(&mut self, delta: Arc<RequestDelta>) -> Option<RunKey> {
        let (key, last) = (RequestKey(self.requests.len()), self.requests.last());
        self.requests.push(RequestRecord {
            system: delta.system.clone().or_else(|| Some(last?.system.clone())).unwrap_or_default(),
            tools: delta.tools.clone().or_else(|| Some(last?.tools.clone())).unwrap_or_default(),
            progress: Progress::Waiting,
            base: delta.run.and_then(|run| self.thread_of(run).last_request),
            delta: delta.clone(),
        });
        let run = delta.run?;
        self[run].requests.push(key);
        let thread = self[run].thread;
        self[thread].last_request = Some(key);
        self[thread].history.truncate(delta.kept);
        self[thread].history.extend(delta.added.iter().cloned());
        self.read_results(run, &delta.added);
        Some(run)
    }

    /// Tool results need no glue, since they are in the model's next request.
    fn read_results(&mut self, run: RunKey, added: &[Arc<Message>]) {
        let last_reply = added.iter().rposition(|message| message.role == Role::Assistant);
        for (at, message) in added.iter().enumerate() {
            for part in &message.parts {
                let Part::Result { call_id, tool, output, is_error } = part else { continue };
                // With no id of ours, only a result after the last reply can be for its calls.
                let by_position = || {
                    let calls = &self.thread_of(run).last_calls;
                    let fits = |&call: &CallKey| {
                        self[call].told.is_none() && (tool.is_empty() || self[call].tool == *tool)
                    };
                    calls.iter().copied().filter(|_| Some(at) > last_reply).find(fits)
                };
                let Some(call) = self.calls_by_id.get(call_id).copied().or_else(by_position) else {
                    continue;
                };
                let late = self[self[call].run].end.is_some();
                let told = || ToldResult {
                    output: output.clone(),
                    is_error: *is_error == Some(true),
                    late,
                };
                self[call].told.get_or_insert_with(told);
            }
        }
    }

    /// The whole request again.
    pub(crate) fn request(&self, key: RequestKey) -> Request {
        let RequestRecord { delta, system, tools, .. } = &self[key];
        let mut newest_first = Vec::new();
        let mut wanted = delta.kept + delta.added.len();
        for earlier in std::iter::successors(Some(key), |&key| self[key].base) {
            let RequestDelta { kept, added, .. } = &*self[earlier].delta;
            newest_first.extend(added[..wanted.saturating_sub(*kept)].iter().rev());
            wanted = wanted.min(*kept);
            if wanted == 0 {
                break;
            }
        }
        let mut request = Request::default();
        request.api = delta.api;
        request.model = delta.model.clone();
        request.stream = delta.stream;
        request.system = system.to_string();
        request.tools = tools.clone();
        request.messages = newest_first.into_iter().rev().map(|it| (**it).clone()).collect();
        request.output_schema = delta.output_schema.clone();
        request
    }

    /// The requests that the script answers: neither side calls nor those of a `call`.
    pub(crate) fn scripted_requests(&self) -> impl DoubleEndedIterator<Item = RequestKey> {
        (0..self.requests.len()).map(RequestKey).filter(|&key| {
            let delta = &self[key].delta;
            !delta.side && !delta.run.is_some_and(|run| self.thread_of(run).direct)
        })
    }

    /// Whether the run, or a subagent of its, waits on a held reply.
    pub(crate) fn is_held(&self, run: RunKey) -> bool {
        self[run].requests.last().is_some_and(|&request| self[request].progress == Progress::Held)
            || self[run].children.iter().any(|&child| self.is_held(child))
    }
}
