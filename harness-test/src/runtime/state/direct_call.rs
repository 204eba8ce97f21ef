//! The model's part in a `call`, which takes no scripted reply.

use mock::serving::Completion;
use mock::{Part, Request};

use crate::event_log::CallRecord;

pub(crate) struct DirectCall {
    /// The call, until it has been made.
    pub(crate) call: Option<Part>,
    pub(crate) tool: String,
    /// The tools of the last request that lacked the one to call.
    pub(crate) offered: Vec<String>,
}

impl DirectCall {
    /// Whether `request` is the agent's own. One that the tool makes is for the script to answer.
    pub(crate) fn takes(&self, request: &Request, made: Option<&CallRecord>) -> bool {
        let Some(made) = made else { return true };
        let is_its_result = |part: &Part| matches!(part, Part::Result { call_id, tool, .. } if *call_id == made.id || *tool == self.tool);
        let mut parts = request.messages.iter().flat_map(|message| &message.parts);
        made.has_result() || request.offers(&self.tool) || parts.any(is_its_result)
    }

    pub(crate) fn reply_to(&mut self, request: &Request) -> Completion {
        let call = self
            .call
            .take_if(|call| matches!(call, Part::Call { tool, .. } if request.offers(tool)));
        if self.call.is_some() && !request.tools.is_empty() {
            self.offered = request.tools.iter().map(|tool| tool.name.clone()).collect();
        }
        Completion::of(vec![call.unwrap_or(Part::Text { text: "Done.".into() })])
    }
}
