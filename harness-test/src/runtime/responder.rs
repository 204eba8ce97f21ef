//! Answers the app's model requests: from a side-call rule, a `call`, or the script.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use bytes::Bytes;
use mock::Request;
use mock::messages::panic_message;
use mock::serving::{BoxFuture, Completion, Rejection, Responder, Taken};

use super::live_provider::LiveProvider;
use super::state::{Locked, Shared};
use crate::event_log::{Event, RequestKey, RunKey, TroubleEvent, TroubleKind};

pub(super) struct ScriptResponder(pub(super) Arc<Shared>, pub(super) Option<LiveProvider>);

/// Records that the client hung up, unless its reply was served first.
struct InFlight<'a>(&'a Arc<Shared>, Option<RequestKey>);

impl InFlight<'_> {
    fn served(mut self, completion: &Completion) {
        if let Some(request) = self.1.take() {
            let completion = Arc::new(completion.clone());
            self.0.lock().record(Event::ModelReplied { request, completion });
        }
    }
}

impl Drop for InFlight<'_> {
    fn drop(&mut self) {
        if let Some(request) = self.1 {
            self.0.lock().record(Event::ModelAbandoned { request });
        }
    }
}

impl Locked<'_> {
    fn run_behind(&self, request: &Request) -> Option<RunKey> {
        self.known_run(None).or_else(|| self.log.run_behind(request))
    }

    /// Whether `run` is that of a `call`, which plays the model's part in this request.
    fn is_answered_by_call(&self, run: RunKey, request: &Request) -> bool {
        let made = self.log[run].calls.first().map(|&call| &self.log[call]);
        self.runs[run.0].direct.as_ref().is_some_and(|direct| direct.takes(request, made))
    }

    fn record_request(&mut self, request: Request, run: Option<RunKey>, side: bool) -> RequestKey {
        let delta = self.log.delta(request, run, side);
        self.record(Event::ModelAsked(Arc::new(delta)));
        RequestKey(self.log.requests.len() - 1)
    }
}

impl ScriptResponder {
    fn has_reply_for(&self, request: &Request) -> bool {
        let state = self.0.lock();
        let run = state.run_behind(request);
        state.app.iter().flat_map(|app| &app.side_calls).any(|rule| rule.matches(request))
            || run.is_some_and(|run| state.is_answered_by_call(run, request))
            || self.0.model.has_reply_for(request, run.map(|run| run.0))
    }

    /// The reply, and the run that it is for. A side call is for none.
    fn choose(&self, request: &Request) -> (Taken, Option<RunKey>, bool) {
        let mut state = self.0.lock();
        let side_call = state
            .app
            .iter()
            .flat_map(|app| &app.side_calls)
            .find(|rule| rule.matches(request))
            .cloned();
        let run = state.run_behind(request).filter(|_| side_call.is_none());
        let of_a_call = run.filter(|&run| state.is_answered_by_call(run, request));
        if let Some(direct) = of_a_call.and_then(|run| state.runs[run.0].direct.as_mut()) {
            return (Taken::at_once(direct.reply_to(request)), run, false);
        }
        drop(state);
        let is_side_call = side_call.is_some();
        // A computed reply is the user's code, and it may be running on the server's thread.
        let taken = catch_unwind(AssertUnwindSafe(|| match side_call {
            Some(rule) => Ok(Taken::at_once(rule.completion(request))),
            None => self.0.model.take(request, run.map(|run| run.0)),
        }));
        let complaint = match taken {
            Ok(Ok(taken)) => return (taken, run, is_side_call),
            Ok(Err(mismatch)) => {
                self.0.lock().raise(
                    run,
                    TroubleKind::Script,
                    mismatch.message.clone(),
                    mismatch.notes,
                );
                mismatch.message
            }
            Err(payload) => {
                self.0.lock().raise_panic_once(run, panic_message(&*payload));
                "a computed reply panicked".to_owned()
            }
        };
        (Taken::refusal(&complaint), run, is_side_call)
    }
}

impl Responder for ScriptResponder {
    fn respond(&self, request: Request) -> BoxFuture<'_, Completion> {
        Box::pin(async move {
            let (taken, run, side) = self.choose(&request);
            let request = {
                let mut state = self.0.lock();
                let request = state.record_request(request, run, side);
                if let Some(run) = run {
                    state.runs[run.0].is_slow = taken.is_delayed();
                }
                if taken.is_held() {
                    state.record(Event::ReplyHeld { request });
                }
                request
            };
            let in_flight = InFlight(&self.0, Some(request));
            // The mock's own complaint is a trouble already, and no reply of the model's.
            let is_reply = !taken.is_refusal();
            let completion = taken.ready().await;
            if is_reply {
                in_flight.served(&completion);
            }
            completion
        })
    }

    fn respond_raw<'a>(
        &'a self,
        request: Request,
        raw: &'a http::Request<Bytes>,
    ) -> BoxFuture<'a, Completion> {
        let Some(live) = self.1.as_ref().filter(|_| !self.has_reply_for(&request)) else {
            return self.respond(request);
        };
        Box::pin(async move {
            let in_flight = {
                let mut state = self.0.lock();
                let run = state.run_behind(&request);
                InFlight(&self.0, Some(state.record_request(request.clone(), run, false)))
            };
            let completion = live.answer(&request, raw, &self.0.model).await;
            in_flight.served(&completion);
            completion
        })
    }

    fn rejected(&self, request: Request, rejection: Rejection) {
        let mut state = self.0.lock();
        let run = state.run_behind(&request);
        let request = state.record_request(request, run, false);
        state.record(Event::ModelAbandoned { request });
        let Rejection { rule, message, evidence: mut notes } = rejection;
        notes.push(format!(
            "help: mend what the app sends; if it ships on a gateway that takes this, use `App::lenient({rule:?})`"
        ));
        let kind = TroubleKind::RequestRejected;
        state.record(Event::Troubled(Arc::new(TroubleEvent {
            run,
            kind,
            message,
            rule: Some(rule.into()),
            notes,
        })));
    }

    fn unknown_route(&self, method: &http::Method, path: &str) {
        eprintln!("WARN harness-test: the mock answered 404 to {method} {path}");
        // A probe asks for nothing to be done, and an app can go on without it.
        if !method.is_safe() {
            let mut state = self.0.lock();
            let run = state.known_run(None).or(state.log.running.last().copied());
            let help = "help: check the client's base URL; for a route that no model replies on, \
                        point its client at a fake of your own";
            let message = format!("the mock does not serve {method} {path}");
            state.raise(run, TroubleKind::UnknownRoute, message, vec![help.to_owned()]);
        }
    }
}
