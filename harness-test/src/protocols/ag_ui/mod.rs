//! AG-UI over HTTP and server-sent events. We are the front end, and so we hold the history.

mod conversation;
mod stream;

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use mock::messages::{brief, elements};
use mock::serving::lock;
use serde_json::{Value, json};

use self::conversation::Conversation;
use self::stream::Server;
pub(super) use self::stream::loopback_url;
use super::asks::ask_for;
use super::running_program::LazyConnection;
use super::{Program, pick, sender};
use crate::app::{
    Agent, Answer, Ask, Attachment, CallRef, Ending, Profile, RunContext, ThreadContext,
};
use crate::error::{Code, Error, Result};
use crate::event_log::ThreadKey;

const CUSTOM_INTERRUPT: &str = "the run paused with a custom `on_interrupt` event, which AG-UI has \
    no way to answer: with LangGraph, set `emit_interrupt_outcome=True`";

const REPEATED: &str = "it only repeated its open interrupts";

/// An agent that serves [AG-UI](https://docs.ag-ui.com). Its interrupts are asks.
#[derive(Clone)]
#[must_use]
pub struct AgUi {
    program: Program,
    url: String,
    durable: bool,
    /// A front end keeps these while the server restarts.
    threads: Arc<Mutex<HashMap<ThreadKey, FrontEndThread>>>,
    server: Arc<LazyConnection<Server>>,
}

#[derive(Default)]
struct FrontEndThread {
    conversation: Conversation,
    /// The conversation as it was at the last interrupt. An answer that is sent twice is the same
    /// request twice, as a retry or a second tab would send it.
    interrupted: Conversation,
    /// The conversation before a rewind, until the server has taken the message that follows.
    before_rewind: Option<Conversation>,
    requests: usize,
}

/// What a request is for. To any but a plain run, an error with nothing before it is a refusal,
/// unless its status says that the server crashed.
#[derive(Clone, Copy, PartialEq)]
enum RequestKind {
    Run,
    /// A message from someone other than the thread's owner. An error that comes after a model
    /// request is a failed run.
    OthersMessage,
    /// A message or a stop while interrupts are open, or someone else's answer.
    Interjection,
    /// An answer, when none is open.
    Replay,
}

impl AgUi {
    /// The agent that `program` serves at `url`, which is on loopback and may hold `{port}`.
    pub fn new(program: Program, url: impl Into<String>) -> Self {
        let threads = program.app.keep("harness-test: AG-UI threads", Arc::default);
        Self {
            program,
            url: url.into(),
            durable: false,
            threads,
            server: LazyConnection::new().into(),
        }
    }

    /// Says whether its interrupts can be resumed after it has restarted.
    pub fn durable(self, durable: bool) -> Self {
        Self { durable, ..self }
    }

    pub(super) async fn start(&self) -> Result<Arc<Server>, Error> {
        self.server.get(&self.program, Server::start(&self.program, &self.url)).await
    }

    fn with_thread<T>(&self, cx: &ThreadContext, act: impl FnOnce(&mut FrontEndThread) -> T) -> T {
        act(lock(&self.threads).entry(cx.thread).or_default())
    }

    async fn send(&self, cx: &RunContext, purpose: RequestKind) -> Result<Ending> {
        let mut conversation = self.with_thread(cx, |thread| thread.conversation.clone());
        conversation.add_message(cx.message());
        self.request(cx, conversation, Vec::new(), purpose).await
    }

    /// Makes one AG-UI run, and keeps what it leaves of the conversation.
    async fn request(
        &self,
        cx: &RunContext,
        mut conversation: Conversation,
        resume: Vec<Value>,
        purpose: RequestKind,
    ) -> Result<Ending> {
        let nth = self.with_thread(cx, |thread| {
            thread.requests += 1;
            thread.requests
        });
        let waiting = conversation.interrupts.clone();
        let is_unanswered = resume.is_empty() && !waiting.is_empty();
        let mut input = conversation.begin_run();
        input["threadId"] = cx.unique_thread_id().into();
        input["runId"] = format!("{}-run-{nth}", cx.unique_thread_id()).into();
        input["forwardedProps"] = sender(cx);
        if !resume.is_empty() {
            input["resume"] = resume.into();
        }
        let apply = |event: &Value| {
            if let Some(why) = conversation.apply(event)? {
                cx.reporter()
                    .log(format!("passed over an AG-UI event, since {why}: {}", brief(event)));
            }
            Ok(())
        };
        let last = tokio::select! {
            biased;
            // To hang up is how a front end stops a run.
            () = cx.stopped() => Ok(json!({ "outcome": { "type": "cancelled" } })),
            last = async { self.start().await?.run(&input, apply).await } => last,
        };
        let may_be_refused = match purpose {
            RequestKind::Run => false,
            RequestKind::OthersMessage => !conversation.has_changed && cx.host.is_untouched(cx.run),
            RequestKind::Interjection | RequestKind::Replay => !conversation.has_changed,
        };
        let ending = match last {
            Ok(last) if last["type"] == "RUN_ERROR" => {
                let why = last["message"].as_str().map_or_else(|| brief(&last), str::to_owned);
                if may_be_refused {
                    let is_crash = last["isCrash"] == true;
                    return if is_crash {
                        Err(why.into())
                    } else {
                        Ok(Ending::RefusedWithError(why))
                    };
                }
                Err(why.into())
            }
            Ok(last) => self.ending(&last["outcome"], &mut conversation),
            Err(error) if may_be_refused => {
                return Err(error.into());
            }
            Err(error) => Err(error.into()),
        };
        for (call, output) in conversation.results_since(cx.message()) {
            cx.host.report_shown(cx.run, call, output);
        }
        // Some servers turn a message away by repeating the interrupts that wait.
        if is_unanswered
            && conversation.interrupts == waiting
            && !conversation.has_reply_to(cx.message())
        {
            return Ok(Ending::Refused(REPEATED.into()));
        }
        self.with_thread(cx, |thread| {
            thread.before_rewind = None;
            if !conversation.interrupts.is_empty() {
                thread.interrupted = conversation.clone();
            }
            // A repeated answer that the server passed over must not turn the history back.
            if conversation.has_changed || purpose != RequestKind::Replay {
                thread.conversation = conversation;
            }
        });
        ending
    }

    fn ending(&self, outcome: &Value, conversation: &mut Conversation) -> Result<Ending> {
        Ok(match outcome["type"].as_str().or(outcome.as_str()) {
            Some("interrupt") => {
                let interrupts = elements(&outcome["interrupts"]);
                let ids = interrupts.iter().map(|interrupt| interrupt["id"].clone());
                if interrupts.is_empty() || ids.clone().any(|id| !id.is_string()) {
                    let outcome = brief(outcome);
                    return Err(format!("the run paused with no interrupt id: {outcome}").into());
                }
                conversation.interrupts = ids.collect();
                Ending::Blocked(
                    interrupts.iter().map(|each| self.ask(each, conversation)).collect(),
                )
            }
            Some("cancelled") => Ending::Cancelled,
            _ if conversation.has_custom_interrupt => return Err(CUSTOM_INTERRUPT.into()),
            _ => Ending::Answered(conversation.answer().unwrap_or_default()),
        })
    }

    fn ask(&self, interrupt: &Value, conversation: &Conversation) -> Ask {
        let call = interrupt["toolCallId"].as_str().map(|id| conversation.call_ref(id));
        let call: CallRef = call.unwrap_or_default();
        let reason = interrupt["reason"].as_str().unwrap_or("tool_call");
        let mut ask = match (&interrupt["responseSchema"], reason) {
            (Value::Null, "tool_call") => Ask::approval(call),
            (Value::Null, "confirmation") => ask_for(call, json!({ "type": "boolean" })),
            (Value::Null, _) => ask_for(call, json!({})),
            (schema, _) => ask_for(call, schema.clone()),
        };
        if reason != "tool_call" {
            ask = ask.named(reason);
        }
        let payload = pick(interrupt, &["message", "metadata", "expiresAt"]);
        let ask = ask.payload(payload).with_token(interrupt["id"].clone()).without_fail();
        self.program.with_answers(ask)
    }
}

/// What was submitted, with the person's reason where the schema has a place for one.
fn payload(ask: &Ask, answer: &Answer) -> Option<Value> {
    let Answer::Submitted { value, reason, .. } = answer else { return None };
    let mut payload = value.clone();
    if let (Some(fields), Some(reason)) = (payload.as_object_mut(), reason)
        && ask.content.resume_schema["properties"]["reason"]["type"] == "string"
    {
        fields.entry("reason").or_insert_with(|| reason.as_str().into());
    }
    Some(payload)
}

fn resolution(interrupt: &Value, payload: Option<Value>) -> Value {
    match payload {
        Some(payload) => {
            json!({ "interruptId": interrupt, "status": "resolved", "payload": payload })
        }
        None => json!({ "interruptId": interrupt, "status": "cancelled" }),
    }
}

impl Agent for AgUi {
    async fn run(&self, cx: RunContext) -> Result<Ending> {
        // Any that are left were lost with a server that is not durable.
        self.with_thread(&cx, |thread| thread.conversation.interrupts.clear());
        let is_owners = cx.identity().is_same_person(cx.owner());
        let ending = self
            .send(&cx, if is_owners { RequestKind::Run } else { RequestKind::OthersMessage })
            .await;
        // The server learns of a rewind only with this message, so it has refused that too.
        if let Some(before) = self.with_thread(&cx, |thread| thread.before_rewind.take()) {
            self.with_thread(&cx, |thread| thread.conversation = before);
            cx.host.undo_rewind(cx.thread.thread);
        }
        ending
    }

    fn profile(&self) -> Profile {
        Profile {
            durable: self.durable,
            works_on_files: true,
            answers_together: true,
            timeout: Some(self.program.timeout),
            ..Profile::default()
        }
    }

    async fn resume_together(&self, cx: RunContext, answers: Vec<(Ask, Answer)>) -> Result<Ending> {
        let resume =
            answers.iter().map(|(ask, answer)| resolution(ask.token(), payload(ask, answer)));
        let (conversation, open) = self.with_thread(&cx, |thread| {
            (thread.interrupted.clone(), std::mem::take(&mut thread.conversation.interrupts))
        });
        let purpose = match open[..] {
            [] => RequestKind::Replay,
            _ if cx.identity().is_same_person(cx.owner()) => RequestKind::Run,
            _ => RequestKind::Interjection,
        };
        let ending = self.request(&cx, conversation, resume.collect(), purpose).await;
        if let (RequestKind::Interjection, Ok(Ending::RefusedWithError(_))) = (purpose, &ending) {
            self.with_thread(&cx, |thread| thread.conversation.interrupts = open);
        }
        ending
    }

    /// The person has answered nothing, so the message goes with no `resume`.
    async fn run_while_blocked(&self, cx: RunContext) -> Result<Ending> {
        self.send(&cx, RequestKind::Interjection).await
    }

    async fn stop(&self, cx: RunContext) -> Result<()> {
        if self.with_thread(&cx, |thread| thread.conversation.interrupts.is_empty()) {
            // All that is left to do is to hang up.
            cx.require_owners_scope("a stop")?;
        }
        // The server goes on after a cancel, and may interrupt again.
        let mut asked: Vec<Ask> = Vec::new();
        loop {
            let conversation = self.with_thread(&cx, |thread| thread.conversation.clone());
            let open = conversation.interrupts.clone();
            if open.is_empty() {
                return Ok(());
            }
            let cancels = open.iter().map(|id| resolution(id, None)).collect();
            let is_repeated = |asks: &[Ask]| {
                asks.iter().all(|ask| asked.iter().any(|earlier| earlier.is_same_as(ask)))
            };
            let (verb, why) =
                match self.request(&cx, conversation, cancels, RequestKind::Interjection).await {
                    Ok(Ending::RefusedWithError(why)) => ("refused", why),
                    Ok(Ending::Blocked(asks)) if is_repeated(&asks) => ("refused", REPEATED.into()),
                    Ok(Ending::Blocked(asks)) => {
                        asked = asks;
                        continue;
                    }
                    Ok(_) => continue,
                    Err(error) => ("failed", error.to_string()),
                };
            if self.with_thread(&cx, |thread| thread.conversation.interrupts == open) {
                let is_for_who = verb == "refused" && !cx.identity().is_same_person(cx.owner());
                let code = if is_for_who { Code::AppRefused } else { Code::CommandFailed };
                let message = format!("the server {verb} to cancel its interrupts: {why}");
                return Err(Error::new(code, message).into());
            }
            // A failure after it has taken the cancels leaves the run just as stopped.
            cx.reporter().log(format!("the server failed after it had taken the stop: {why}"));
        }
    }

    async fn rewind(&self, cx: ThreadContext, message_id: String) -> Result<()> {
        self.with_thread(&cx, |thread| {
            let before = thread.conversation.clone();
            thread.conversation.rewind(&message_id)?;
            thread.before_rewind = Some(before);
            Ok(())
        })
    }

    async fn upload(&self, _cx: ThreadContext, file: Attachment) -> Result<String> {
        Ok(file.id)
    }
}
