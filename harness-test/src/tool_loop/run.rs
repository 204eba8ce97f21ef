//! One run of the loop: ask the model, run its calls, and go round again.

use std::task::Poll;

use mock::serving::BoxFuture;
use serde_json::Value;

use super::context::{because, submitted};
use super::history::{OpenRun, Slot};
use super::resume::Suspension;
use super::{Gate, Tool, ToolContext, ToolLoop, client, find};
use crate::app::{Answer, Ask, Ending, RunContext};
use crate::error::{Code, Result};
use crate::json::{self, JsonError, parse_or_text};

/// How far a run has come when the loop returns.
pub(super) enum Reached {
    Answer(String),
    Stop,
    Asks(Vec<Ask>),
}

impl ToolLoop {
    pub(super) async fn begin(&self, cx: &RunContext) -> Result<Reached> {
        let open = self.histories.of(cx).open(cx.run, cx.message().clone());
        let Some(system) = unless_stopped(cx, self.system_prompt(cx)).await? else {
            return Ok(Reached::Stop);
        };
        open.set_system(system);
        self.converse(cx, open).await
    }

    pub(super) async fn converse(&self, cx: &RunContext, open: OpenRun) -> Result<Reached> {
        let Some(tools) = unless_stopped(cx, self.listed_tools()).await? else {
            return Ok(Reached::Stop);
        };
        let (tools, limit): (Vec<_>, _) =
            (tools.iter().map(client::tool_item).collect(), self.max_steps);
        loop {
            let asks = cx.returned_asks();
            if !asks.is_empty() {
                open.pause();
                return Ok(Reached::Asks(asks));
            }
            let request = open.next_request(&tools, limit).ok_or_else(|| {
                format!("the run called the model {limit} times, which is its `max_steps`")
            })?;
            let Some(said) = unless_stopped(cx, client::send(&self.model, request)).await? else {
                return Ok(Reached::Stop);
            };
            let slots = open.push_reply(&said);
            if said.calls.is_empty() && open.try_close() {
                return Ok(Reached::Answer(said.text));
            }
            let calls =
                said.calls.iter().zip(slots).map(|(call, slot)| {
                    let (id, tool) = (call.call_id.clone(), call.name.clone());
                    let input = parse_or_text(&call.arguments);
                    let cx = ToolContext::new(cx.clone(), open.history.clone(), id, tool, input);
                    let open = &open;
                    async move {
                        settle(&cx, open, slot, self.gate_and_call(&cx, &call.arguments)).await
                    }
                });
            side_by_side(calls).await;
            // Nothing above need ever wait, and a script that repeats a call must not hog the thread.
            tokio::task::yield_now().await;
        }
    }

    /// Runs the `after_run` hooks, if the run is over.
    pub(super) async fn finish(&self, cx: &RunContext, reached: Result<Reached>) -> Result<Ending> {
        let (said, ending) = match reached {
            Ok(Reached::Asks(asks)) => return Ok(Ending::Blocked(asks)),
            Ok(Reached::Answer(said)) => (Some(said), Ok(Ending::Done)),
            Ok(Reached::Stop) => (None, Ok(Ending::Cancelled)),
            Err(error) => (None, Err(error)),
        };
        let mut hooks = Ok(());
        for hook in &self.after_run {
            hooks = hooks.and(hook((cx.clone(), said.clone())).await);
        }
        ending.and_then(|ending| hooks.map(|()| ending))
    }

    async fn system_prompt(&self, cx: &RunContext) -> Result<String> {
        let mut system = self.system.clone();
        for hook in &self.before_run {
            system = hook((cx.clone(), system)).await?;
        }
        Ok(system)
    }

    pub(super) async fn tool_of(&self, cx: &ToolContext) -> Result<&Tool> {
        Ok(find(self.listed_tools().await?, cx.tool(), Code::UnknownTool, "tool")?)
    }

    async fn gate_and_call(&self, cx: &ToolContext, arguments: &str) -> Result<Value> {
        let tool = self.tool_of(cx).await?;
        if let Err(flaw @ (JsonError::Inexact(_) | JsonError::TooDeep)) = json::check(arguments) {
            return Err(format!("the input {flaw}").into());
        }
        for hook in &self.before_call {
            match decide(cx, hook(cx.clone())).await? {
                Gate::Allow => {}
                Gate::Block(reason) => return Err(reason.into()),
                Gate::Confirm(payload) => confirm(cx, payload).await?,
            }
        }
        tool.call(cx.clone(), cx.input().clone()).await
    }
}

/// Runs a call until it ends, or returns an ask.
pub(super) async fn settle(
    cx: &ToolContext,
    open: &OpenRun,
    slot: Slot,
    call: impl Future<Output = Result<Value>>,
) {
    let result = tokio::select! {
        biased;
        () = cx.stopped_while_suspended() => return,
        result = call => result,
    };
    match result.map_err(|error| error.downcast::<Suspension>()) {
        Ok(output) => cx.end(slot, Ok(output), cx.is_stopped()),
        Err(Ok(suspension)) => suspension.announce(cx, open.hold(slot)),
        Err(Err(error)) => cx.end(slot, Err(error), cx.is_stopped()),
    }
}

/// A stop ends a hook that waits. One that does not is past before any stop is looked at, so
/// whether a reply's calls begin is never left to a race.
async fn decide(cx: &RunContext, mut hook: BoxFuture<'_, Result<Gate>>) -> Result<Gate> {
    tokio::select! {
        biased;
        gate = &mut hook => gate,
        () = async {} => {
            let gate = unless_stopped(cx, hook).await?;
            gate.ok_or_else(|| "the run was stopped before the call began".into())
        }
    }
}

async fn confirm(cx: &ToolContext, payload: Value) -> Result<()> {
    match cx.ask(Ask::approval(cx.call()).payload(payload)).await {
        Answer::Submitted { approved, reason, .. } if approved != Some(true) => {
            Err(because("the call was denied", reason).into())
        }
        answer => submitted(answer).map(drop),
    }
}

async fn unless_stopped<T>(
    cx: &RunContext,
    work: impl Future<Output = Result<T>>,
) -> Result<Option<T>> {
    tokio::select! {
        biased;
        () = cx.stopped() => Ok(None),
        output = work => output.map(Some),
    }
}

/// Polls in order on one task, so that calls ask in the order that the model made them.
async fn side_by_side(calls: impl Iterator<Item = impl Future<Output = ()>>) {
    let mut calls: Vec<_> = calls.map(Box::pin).collect();
    std::future::poll_fn(|task| {
        calls.retain_mut(|call| call.as_mut().poll(task).is_pending());
        if calls.is_empty() { Poll::Ready(()) } else { Poll::Pending }
    })
    .await;
}
