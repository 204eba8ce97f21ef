//! Which ask a wait or an answer means.

use std::fmt;

use mock::messages::{list, nearest};

use super::pending::{Delivery, Pending};
use super::run::Run;
use super::thread::Thread;
use crate::error::{Code, Error, Result};
use crate::event_log::{AskKey, AskStatus, EventLog, Outcome, RunKey, Turn};
use crate::runtime::hints::{UNGATED_HELP, UNREACHED, UNREACHED_HELP};

/// Which ask to wait for: a tool's name, or a tool's name and a suspend name.
pub struct PendingFilter {
    pub(super) tool: String,
    suspend_name: Option<String>,
}

impl From<&str> for PendingFilter {
    fn from(tool: &str) -> Self {
        Self { tool: tool.to_owned(), suspend_name: None }
    }
}

impl From<(&str, &str)> for PendingFilter {
    fn from((tool, suspend_name): (&str, &str)) -> Self {
        Self { tool: tool.to_owned(), suspend_name: Some(suspend_name.to_owned()) }
    }
}

impl PendingFilter {
    pub(super) fn matches(&self, log: &EventLog, ask_key: AskKey) -> bool {
        let asked = &log[ask_key].asked;
        (asked.tool == self.tool || asked.call.is_some_and(|call| log[call].tool == self.tool))
            && self.suspend_name.as_ref().is_none_or(|name| *name == asked.content.suspend_name)
    }
}

impl fmt::Display for PendingFilter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.suspend_name {
            Some(name) => write!(f, "`{name}` in `{}`", self.tool),
            None => write!(f, "`{}`", self.tool),
        }
    }
}

impl Run {
    /// Waits until the run is blocked on an ask from this tool: `"voidInvoice"`, or with a suspend
    /// name, `("voidInvoice", "approval")`.
    #[track_caller]
    pub fn wait_for_pending(
        &self,
        filter: impl Into<PendingFilter>,
    ) -> impl Future<Output = Result<Pending, Error>> {
        let filter = filter.into();
        self.thread.client.shared.blamed(async move {
            let found = self.wait(|state| {
                let log = &state.log;
                let ask_key =
                    log.pending(self.key).into_iter().find(|&ask_key| filter.matches(log, ask_key));
                // An agent that is blocked at its first ask may be about to make the one we want.
                let may_yet_ask = log.has_call_going(self.key)
                    && log[self.key].current_calls().iter().any(|&call| {
                        log[call].tool == filter.tool
                            && log[call].asks.is_empty()
                            && !log[call].has_ended()
                    });
                let is_decided = log.is_settled(self.key) && (ask_key.is_some() || !may_yet_ask);
                is_decided.then(|| ask_key.map(|ask_key| Pending::new(self.clone(), ask_key, log)))
            });
            match found.await? {
                Some(pending) => Ok(pending),
                None => Err(never_asked(&self.settle().await?, &filter)),
            }
        })
    }
}

fn never_asked(turn: &Turn, filter: &PendingFilter) -> Error {
    let message = match turn.outcome {
        Outcome::Blocked => format!("the run is blocked without asking for {filter}"),
        _ => format!("the run ended without asking for {filter}"),
    };
    let error = Error::new(Code::NothingPending, message)
        .label(format!("no such ask is pending on {}", turn.thread_id))
        .notes(turn.story());
    match nearest(&filter.tool, turn.tool_calls.iter().map(|call| &call.tool)) {
        Some(tool) if *tool != filter.tool => error.help(format!("did you mean `{tool}`?")),
        Some(_) if turn.outcome == Outcome::Blocked => error.help("answer what is pending first"),
        Some(_) => error.help(UNGATED_HELP),
        None => error.help("script a reply that calls the tool"),
    }
}

impl Thread {
    /// What waits for a person right now, its subagents' asks included.
    pub fn pending(&self) -> Vec<Pending> {
        let state = self.lock();
        let of_run =
            |&run: &RunKey| state.log.pending(run).into_iter().map(move |ask_key| (run, ask_key));
        let all = state.log[self.key].active.iter().flat_map(of_run);
        all.map(|(run, ask_key)| Pending::new(self.run_at(run), ask_key, &state.log)).collect()
    }

    /// The action that a `respond` means: the one named, or else the only one that it could mean.
    pub(crate) fn find_pending(
        &self,
        id: Option<&str>,
        delivery: Delivery,
    ) -> Result<Pending, Error> {
        let log = &self.lock().log;
        let thread = &log[self.key];
        let surfaced =
            |run: RunKey, ask_key| Pending::new(self.run_at(run), ask_key, log).sent(delivery);
        let open = thread.active.iter().flat_map(|&run| {
            log.settled_pending(run).into_iter().map(move |ask_key| (run, ask_key))
        });
        let open: Vec<_> = open.collect();
        let names = || {
            list(open.iter().map(|&(_, ask_key)| {
                format!("{} ({})", log[ask_key].asked.id, log[ask_key].asked.tool)
            }))
        };
        let mut ever = (0..log.asks.len()).rev().map(AskKey).filter_map(|ask_key| {
            let mut runs = log.lineage(log[ask_key].asked.run);
            Some((runs.find(|&run| log[run].thread == self.key)?, ask_key))
        });
        let found = match (id, &open[..]) {
            (Some(id), _) => (open.iter().copied())
                .find(|&(_, ask_key)| log[ask_key].asked.id == id)
                .or_else(|| ever.find(|&(_, ask_key)| id == "last" || log[ask_key].asked.id == id)),
            (None, _) if delivery == Delivery::Again => ever
                .find(|&(_, ask_key)| log[ask_key].status != AskStatus::Open)
                .or(open.first().copied().filter(|_| open.len() == 1)),
            (None, [] | [_]) => open.first().copied(),
            (None, _) => {
                return Err(Error::invalid(format!(
                    "several actions are pending on {}",
                    thread.id
                ))
                .detail(
                    "pending",
                    open.iter().map(|&(_, ask_key)| &*log[ask_key].asked.id).collect::<Vec<_>>(),
                )
                .help(format!("choose one with `--action`: {}", names())));
            }
        };
        if let Some((run, ask_key)) = found {
            return Ok(surfaced(run, ask_key));
        }
        if let Some(id) = id {
            return Err(Error::new(
                Code::NothingPending,
                format!("{} has no action `{id}`", thread.id),
            )
            .detail("given", id)
            .note(format!("pending: {}", names())));
        }
        let nothing = format!("nothing is pending on {}", thread.id);
        let newest = thread.runs.iter().rfind(|&&run| log[run].started);
        let answered = ever.find(|&(run, ask_key)| {
            Some(&run) == newest && matches!(log[ask_key].status, AskStatus::Answered(_))
        });
        let Some(turn) = newest.map(|&run| log.turn(run, true)) else {
            return Err(Error::new(Code::NothingPending, nothing));
        };
        let last_asked = turn.tool_calls.last().is_some_and(|call| !call.asks.is_empty());
        let (message, help) = match (turn.outcome, turn.tool_calls.last()) {
            (outcome, _)
                if let Some((_, ask_key)) = answered
                    && (outcome == Outcome::Running || !last_asked) =>
            {
                (
                    format!(
                        "{} is already answered, and nothing else is pending",
                        log[ask_key].asked.id
                    ),
                    "to answer it once more, add `--again`; for an ask that is yet to come, use `run --wait` first",
                )
            }
            (Outcome::Running, _) => {
                ("the run has not asked yet".to_owned(), "wait for it first, with `run --wait`")
            }
            (_, Some(call)) if call.asks.is_empty() => {
                (format!("the run ended without asking for `{}`", call.tool), UNGATED_HELP)
            }
            (_, Some(_)) => (
                "no ask is left to answer".to_owned(),
                "to see what the app makes of a late answer, add `--again`",
            ),
            (_, None) if log.scripted_requests().next().is_none() => {
                (format!("the run ended without asking: {UNREACHED}"), UNREACHED_HELP)
            }
            (_, None) => (
                "the run ended without asking".to_owned(),
                "script a reply that calls a gated tool",
            ),
        };
        Err(Error::new(Code::NothingPending, message).label(nothing).notes(turn.story()).help(help))
    }
}
