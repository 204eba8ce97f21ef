//! One run of the loop: ask the model, run its calls, and go round again.

use std::task::Poll;

use serde_json::Value;

use super::client::{self, Call};
use super::context::{because, submitted};
use super::history::{OpenRun, Slot};
use super::{Gate, ToolContext, ToolLoop, find};
use crate::agent::{Answer, Ask, RunContext};
use crate::base::BoxFuture;
use crate::base::error::{Code, Result, with_causes};
use crate::base::json::{self, Flaw, parse_or_text};

impl ToolLoop {
    /// Runs to the model's answer; `None` if the run is stopped first.
    pub(super) async fn converse(&self, cx: &RunContext) -> Result<Option<String>> {
        let open = self.histories.of(cx).open(cx.run, cx.message().clone());
        let Some((system, tools)) = unless_stopped(cx, self.prepare(cx)).await? else {
            return Ok(None);
        };
        for _ in 0..self.max_steps {
            let request = open.with_items(|items| client::encode(&system, &tools, items));
            let Some(said) = unless_stopped(cx, client::send(&self.model, request)).await? else {
                return Ok(None);
            };
            let slots = open.push_reply(&said);
            if said.calls.is_empty() && open.try_close() {
                return Ok(Some(said.text));
            }
            let calls = said.calls.iter().zip(slots);
            side_by_side(calls.map(|(call, slot)| self.settle(cx, &open, call, slot))).await;
            // Nothing above need ever wait, and a script that repeats a call must not hog the thread.
            tokio::task::yield_now().await;
        }
        let limit = self.max_steps;
        Err(format!("the run called the model {limit} times, which is its `max_steps`").into())
    }

    async fn prepare(&self, cx: &RunContext) -> Result<(String, Vec<client::Item>)> {
        let mut system = self.system.clone();
        for hook in &self.before_run {
            system = hook((cx.clone(), system)).await?;
        }
        Ok((system, self.listed_tools().await?.iter().map(client::tool_item).collect()))
    }

    /// Runs a call, and tells the history and the harness how it ended.
    async fn settle(&self, run: &RunContext, open: &OpenRun, call: &Call, slot: Slot) {
        let (id, tool) = (call.call_id.clone(), call.name.clone());
        let input = parse_or_text(&call.arguments);
        let cx = ToolContext::new(run.clone(), open.history.clone(), id, tool, input);
        let result = tokio::select! {
            biased;
            () = cx.stopped_while_suspended() => return,
            result = self.gate_and_call(&cx, &call.arguments) => result.map_err(|error| with_causes(&*error)),
        };
        open.fill(slot, client::result_item(call, &result));
        match result {
            Ok(output) => cx.reporter().succeeded(cx.call(), output),
            // To give up is what a stop asks of a tool, so it is no trouble.
            Err(_) if cx.is_stopped() => {}
            Err(error) => cx.reporter().failed(cx.call(), error),
        }
    }

    async fn gate_and_call(&self, cx: &ToolContext, arguments: &str) -> Result<Value> {
        let tool = find(self.listed_tools().await?, cx.tool(), Code::UnknownTool, "tool")?;
        if let Err(flaw @ (Flaw::Inexact(_) | Flaw::TooDeep)) = json::check(arguments) {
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
