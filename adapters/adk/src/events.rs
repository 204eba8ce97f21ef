//! adk's confirmations and tool results, in the harness's terms.

use adk_rust::{AdkError, Event, Part, ToolConfirmationDecision, ToolConfirmationRequest};
use harness_test::{Answer, Ask, CallRef, Reporter};

/// The ask for a confirmation. It cannot be cancelled, as adk has only yes and no.
pub fn ask_for(request: &ToolConfirmationRequest) -> Ask {
    let call = CallRef::to(&request.tool_name, request.args.clone());
    Ask::approval(CallRef { id: request.function_call_id.clone(), ..call })
        .payload(request.args.clone())
        .without_cancel()
}

/// The decision in an answer, or an error if nobody could be asked.
pub fn decision(answer: Answer) -> adk_rust::Result<ToolConfirmationDecision> {
    match answer {
        Answer::Failed { message } => Err(AdkError::tool(message)),
        yes if yes.is_approved() => Ok(ToolConfirmationDecision::Approve),
        _ => Ok(ToolConfirmationDecision::Deny),
    }
}

/// Reports the tool results in `event`. adk marks a failure by an `error` field alone.
pub fn report(reporter: &Reporter, event: &Event) {
    for part in event.content().into_iter().flat_map(|content| &content.parts) {
        let Part::FunctionResponse { function_response: result, id, .. } = part else { continue };
        let call = CallRef { id: id.clone(), ..CallRef::from(&result.name) };
        match result.response["error"].as_str() {
            Some(error) => reporter.failed(call, error),
            None => reporter.succeeded(call, result.response.clone()),
        }
    }
}
