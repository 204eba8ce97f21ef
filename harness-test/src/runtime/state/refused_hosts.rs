//! Decides whether a host that the proxy refused was one that a run needed.
//!
//! Background traffic, such as telemetry, is refused too, and must fail nothing.

use super::shared::Locked;
use crate::event_log::{End, Outcome, RunKey, ToolState, TroubleKind};
use crate::guard::{is_provider_host, proxy};

impl Locked<'_> {
    /// Raises a trouble for each host that the run, as it now stands, has been seen to need.
    pub(crate) fn raise_needed_hosts(&mut self, run: RunKey) {
        let (log, record) = (&self.log, &self.log[run]);
        if record.refused_hosts.is_empty() {
            return;
        }
        let has_scripted_cause = record
            .troubles
            .iter()
            .any(|trouble| matches!(trouble.kind, TroubleKind::ModelError | TroubleKind::Script));
        let has_failed = log.outcome(run) == Outcome::Failed && !has_scripted_cause;
        let has_no_reply =
            record.last_reply.is_none() && !matches!(record.end, Some(End::Refused { .. }));
        let has_failed_a_call = |host: &String| {
            record.calls.iter().any(|&call| {
                log[call].refused_hosts.contains(host)
                    && log.tool_call(call).state == ToolState::OutputError
            })
        };
        let is_needed = |host: &&String| {
            has_failed || has_failed_a_call(host) || (has_no_reply && is_provider_host(host))
        };
        let mut needed: Vec<_> = record.refused_hosts.iter().filter(is_needed).cloned().collect();
        needed.sort();
        for host in needed {
            let message = format!("a request to {host} was refused, since it would leave loopback");
            if self.log[run].troubles.iter().all(|known| known.message != message) {
                let help = format!("help: {}", proxy::advice(&host));
                self.raise(Some(run), TroubleKind::HostRefused, message, vec![help]);
            }
        }
    }
}
