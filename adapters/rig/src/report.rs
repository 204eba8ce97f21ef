//! What rig knows of a tool call and the wire does not show.

use harness_test::{CallRef, Reporter};
use rig::agent::{
    AgentHook, DispatchEvent, HookContext, InvalidToolCallAction, InvalidToolCallContext,
    OutcomeAction, OutcomeEvent, StepEventKind,
};
use rig::message::CallId;
use rig::tool::ToolOutput;
use serde_json::Value;

/// A hook that reports how each tool call ends, and changes nothing. With it, an agent can set
/// [`Profile::reports_calls`](harness_test::Profile::reports_calls).
#[derive(Clone)]
pub struct Report(Reporter);

impl Report {
    /// Takes the reporter of an `Env`, for an agent, or of a `RunContext`, for one run.
    pub fn new(reporter: Reporter) -> Self {
        Self(reporter)
    }
}

impl AgentHook for Report {
    async fn on_outcome(&self, _: &HookContext, event: OutcomeEvent<'_>) -> OutcomeAction {
        let Some(call) = call(event.call_id, event.tool_name(), event.tool_args()) else {
            return OutcomeAction::Proceed;
        };
        match (event.tool_result(), event.outcome) {
            (Some(result), _) if result.is_success() => {
                self.0.succeeded(call, as_value(result.output()));
            }
            // The model may get a redacted error, but a test wants the real one.
            (Some(result), _) => match result.error().or(result.refusal()) {
                Some(error) => self.0.failed(call, error.message()),
                None => self.0.failed(call, result.output().render()),
            },
            (None, Err(report)) => self.0.failed(call, &report.message),
            (None, Ok(_)) => {}
        }
        OutcomeAction::Proceed
    }

    /// A call to an unknown tool, or with broken arguments, is never dispatched.
    async fn on_invalid_tool_call(
        &self,
        _: &HookContext,
        event: &InvalidToolCallContext,
    ) -> Option<InvalidToolCallAction> {
        let call = call(event.tool_call_id.as_ref(), Some(&event.tool_name), event.args.as_deref());
        self.0.failed(call?, "rig did not run the call: its tool or its arguments are invalid");
        None
    }

    fn observes(&self, kind: StepEventKind) -> bool {
        matches!(kind, StepEventKind::ToolDispatch | StepEventKind::InvalidToolCall)
    }
}

/// The tool call that a hook's `on_dispatch` is looking at, to make an `Ask` for. It is `None` for
/// rig's other dispatches, such as a model request.
pub fn call_of(event: &DispatchEvent<'_>) -> Option<CallRef> {
    call(event.call_id, event.tool_name(), event.tool_args())
}

fn call(id: Option<&CallId>, tool: Option<&str>, arguments: Option<&str>) -> Option<CallRef> {
    Some(CallRef {
        tool: Some(tool?.to_owned()),
        id: id.and_then(CallId::provider).map(|id| id.as_str().to_owned()),
        input: arguments.and_then(|arguments| serde_json::from_str(arguments).ok()),
    })
}

fn as_value(output: &ToolOutput) -> Value {
    output.as_json().cloned().unwrap_or_else(|| output.render().into())
}
