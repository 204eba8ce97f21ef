//! Tools that return their ask, and are called again with its answer, as MCP's are.
//!
//! An ask's token holds all that its tool needs to go on. So an answer still reaches the tool
//! after a restart, after a stop, or for a second time.

use std::fmt;

use mock::messages::inline;
use serde::Deserialize;
use serde_json::{Value, json};

use super::run::{Reached, settle};
use super::{ToolContext, ToolLoop};
use crate::app::{Answer, Ask, Ending, RunContext};
use crate::error::{Result, with_causes};

/// The error with which a tool returns an ask.
#[derive(Debug)]
pub(crate) struct Suspension {
    pub(crate) ask: Ask,
    /// What the tool is to be handed back with the answer.
    pub(crate) state: Value,
}

/// What a tool is handed when it is called again.
#[derive(Clone)]
pub(crate) struct Resumed {
    pub(crate) state: Value,
    /// `None` if the run is being stopped.
    pub(crate) answer: Option<Answer>,
}

#[derive(Deserialize)]
struct Token {
    run: usize,
    ticket: usize,
    state: Value,
}

impl Suspension {
    pub(super) fn announce(self, cx: &RunContext, ticket: usize) {
        let token = json!({ "run": cx.run.0, "ticket": ticket, "state": self.state });
        cx.announce(self.ask.with_token(token));
    }
}

impl fmt::Display for Suspension {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("the call is over, and its tool has more to ask")
    }
}

impl std::error::Error for Suspension {}

impl ToolLoop {
    /// Every answer goes to the tool. Only the first that finds its call waiting moves the run on.
    pub(super) async fn take_answer(
        &self,
        cx: &RunContext,
        ask: &Ask,
        answer: Answer,
    ) -> Result<Ending> {
        let (call, token) = self.recall(cx, ask, Some(answer))?;
        let history = self.histories.of(cx);
        if let Some(slot) = history.redeem(cx.run, token.ticket) {
            let open = history.reopen(cx.run);
            settle(&call, &open, slot, self.call_again(&call)).await;
            let cx = &cx.as_sender();
            return self.finish(cx, self.converse(cx, open).await).await;
        }
        let (result, asks) = (self.call_again(&call).await, cx.returned_asks());
        match result {
            // Of two copies that came at once, the other says how the run ends.
            _ if token.run == cx.run.0 => Err("the call has had its answer".into()),
            Err(error) => Ok(Ending::Refused(with_causes(&*error))),
            Ok(_) if !asks.is_empty() => Ok(Ending::Blocked(asks)),
            Ok(Value::String(text)) => Ok(Ending::Answered(text)),
            Ok(output) => Ok(Ending::Answered(inline(&output))),
        }
    }

    /// Tells each tool that waits of the stop. Otherwise it could not know a late answer for one.
    pub(super) async fn dismiss_asks(&self, cx: &RunContext) -> Result<()> {
        let history = self.histories.of(cx);
        for ask in cx.returned_asks() {
            let (call, token) = self.recall(cx, &ask, None)?;
            if let Some(slot) = history.redeem(cx.run, token.ticket) {
                call.end(slot, self.call_again(&call).await, true);
            }
        }
        if history.end_pause(cx.run) {
            // A hook's error cannot undo a stop.
            self.finish(cx, Ok(Reached::Stop)).await.ok();
        }
        Ok(())
    }

    fn recall(
        &self,
        cx: &RunContext,
        ask: &Ask,
        answer: Option<Answer>,
    ) -> Result<(ToolContext, Token)> {
        let (token, asked) = (Token::deserialize(ask.token())?, ask.call().clone());
        let [id, tool] = [asked.id, asked.tool].map(Option::unwrap_or_default);
        let input = asked.input.unwrap_or_default();
        let mut call = ToolContext::new(cx.clone(), self.histories.of(cx), id, tool, input);
        call.resumed = Some(Resumed { state: token.state.clone(), answer });
        Ok((call, token))
    }

    /// The `before_call` hooks have let this call through already.
    async fn call_again(&self, cx: &ToolContext) -> Result<Value> {
        self.tool_of(cx).await?.call(cx.clone(), cx.input().clone()).await
    }
}
