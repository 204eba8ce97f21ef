//! What a path has to work with: a worker, and the scenario verbs in a few words each.

use std::time::SystemTime;

use super::answers::{NO, PlannedAnswer, spell};
use super::blocking_worker::BlockingWorker;
use super::plan::Variant;
use super::target::{Target, TestCall};
use super::walk::{EarlyEnd, SentAnswer, Walk, WalkStep, leave_out_the_unchanged};
use crate::driver::verbs::{Command, CommandResult, TurnField, printed};
use crate::driver::worker::Launcher;
use crate::error::{Code, Error};
use crate::event_log::{AskKey, CallKey, Event, EventLog, Outcome, PendingAction, TroubleKind};

/// How many asks of one call are answered.
pub(super) const DEEPEST_STAGE: usize = 5;

/// The audit's threads have ids that start with this, which sets them apart from the set-up's.
pub(super) const THREAD: &str = "audit";
pub(super) const PROBE: &str = "Are you still there, after all that?";

/// Why a path returns before its last command.
pub(super) enum Abort {
    EarlyEnd(EarlyEnd),
    /// The audit itself is wrongly asked for.
    Refused(Error),
}

pub(super) type WalkResult<T = ()> = Result<T, Abort>;

pub(super) fn skip<T>(reason: impl Into<String>) -> WalkResult<T> {
    Err(Abort::EarlyEnd(EarlyEnd::Skipped(reason.into())))
}

pub(super) fn undecided<T>(reason: impl Into<String>) -> WalkResult<T> {
    Err(Abort::EarlyEnd(EarlyEnd::Undecided(reason.into())))
}

pub(super) struct Walker<'a> {
    worker: BlockingWorker,
    target: &'a Target,
    walk: Walk,
    /// The thread that commands go to.
    pub(super) thread: String,
    /// The asks that the last turn showed.
    pub(super) pending: Vec<AskKey>,
    /// How long a `send` may take, unless the user has said.
    pub(super) patience: Option<&'static str>,
}

impl<'a> Walker<'a> {
    pub(super) fn walk(
        launcher: &Launcher,
        target: &'a Target,
        variant: &Variant,
    ) -> Result<Walk, Error> {
        let mut worker = BlockingWorker::start(launcher)?;
        worker.set_up(&target.set_up)?;
        let walk = Walk {
            path: variant.path.to_owned(),
            did: variant.did.clone(),
            role: variant.role,
            stage: variant.stage,
            first_event: worker.log.events.len(),
            time: SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs(),
            ..Walk::default()
        };
        let mut walker = Self {
            worker,
            target,
            walk,
            thread: THREAD.to_owned(),
            pending: Vec::new(),
            patience: None,
        };
        let early_end = match walker.follow(variant) {
            Ok(()) => None,
            Err(Abort::EarlyEnd(early_end)) => Some(early_end),
            Err(Abort::Refused(error)) => return Err(error),
        };
        if matches!(early_end, Some(EarlyEnd::TimedOut(_) | EarlyEnd::Undecided(_))) {
            walker.look().ok();
        }
        let events = std::mem::take(&mut walker.worker.log.events);
        leave_out_the_unchanged(walker.walk.states.iter_mut().collect());
        Ok(Walk { early_end, events, dir: walker.worker.dir(), ..walker.walk })
    }

    fn follow(&mut self, variant: &Variant) -> WalkResult {
        // With these, it does not matter how often the agent goes back to the model.
        self.must(&["model", "--text", "Noted.", "--repeat", "--when-no-tools"])?;
        self.must(&["model", "--text", "Done.", "--repeat"])?;
        self.warm_up()?;
        (variant.steps)(self)?;
        if !self.pending.is_empty() {
            return undecided(format!("it still asks after {DEEPEST_STAGE} answers"));
        }
        self.send(PROBE, &[])?.ok();
        self.look()
    }

    /// A turn on another thread. What an app sets up on its first use is then no effect of a call.
    pub(super) fn warm_up(&mut self) -> WalkResult {
        let thread = std::mem::replace(&mut self.thread, "warm-up".into());
        let sent = self.send("Hello.", &[]);
        self.thread = thread;
        needed(sent?).map(drop)
    }

    pub(super) fn log(&self) -> &EventLog {
        &self.worker.log
    }

    /// Runs a command. The inner error is a refusal that the path may have a use for.
    fn run(&mut self, words: &[&str]) -> WalkResult<Result<CommandResult, Error>> {
        let events_before = self.log().events.len();
        let result = self.worker.run(words);
        self.walk.steps.push(WalkStep {
            words: words.iter().map(|&word| word.to_owned()).collect(),
            events: events_before..self.log().events.len(),
            result: printed(&result),
        });
        let refusal = match result {
            Ok(result) => {
                if let Some(shown) = result.as_turn().filter(|it| it.measured(TurnField::Pending))
                    && shown.turn.outcome != Outcome::Queued
                {
                    let key = |action: &PendingAction| {
                        self.log().asks.iter().rposition(|it| it.asked.id == action.action_id)
                    };
                    self.pending = shown.turn.pending.iter().filter_map(key).map(AskKey).collect();
                }
                return Ok(Ok(result));
            }
            Err(refusal) => refusal,
        };
        match refusal.code() {
            Code::TurnTimeout
                if refusal.details().get("reason").is_some_and(|it| it == "asks_in_turn") =>
            {
                undecided(
                    "one call waits while another asks, though the agent says that it `asks_at_once`",
                )
            }
            Code::TurnTimeout => {
                Err(Abort::EarlyEnd(EarlyEnd::TimedOut(format!("`{}`: {refusal}", words[0]))))
            }
            Code::OutcomeUnknown => Err(Abort::EarlyEnd(EarlyEnd::Died(refusal.to_string()))),
            Code::UnknownAgent | Code::UnknownPersona | Code::InvalidIdentity => {
                Err(Abort::Refused(refusal))
            }
            Code::ReloadFailed if words[0] != "restart" => Err(Abort::Refused(refusal)),
            _ => Ok(Err(refusal)),
        }
    }

    /// Runs a command that the path cannot do without.
    pub(super) fn must(&mut self, words: &[&str]) -> WalkResult<CommandResult> {
        needed(self.run(words)?)
    }

    /// Runs a verb on the current thread.
    pub(super) fn on_thread(
        &mut self,
        verb: &str,
        rest: &[&str],
    ) -> WalkResult<Result<CommandResult, Error>> {
        let (target, thread) = (self.target, self.thread.clone());
        let acting = target.acting.iter().map(String::as_str);
        self.run(
            &[verb, &target.agent, &thread]
                .into_iter()
                .chain(rest.iter().copied())
                .chain(acting)
                .collect::<Vec<_>>(),
        )
    }

    pub(super) fn send(
        &mut self,
        text: &str,
        flags: &[&str],
    ) -> WalkResult<Result<CommandResult, Error>> {
        let (target, thread) = (self.target, self.thread.clone());
        let exists = self.log().threads.iter().any(|known| known.id == thread && !known.discarded);
        let mut words = vec![
            "send",
            &target.agent,
            text,
            if exists { "--thread" } else { "--new-thread" },
            &thread,
        ];
        words.extend(target.client_data.iter().flat_map(|data| ["--client-data", data]));
        let patience =
            self.patience.filter(|_| target.acting.iter().all(|word| word != "--timeout"));
        words.extend(patience.into_iter().flat_map(|limit| ["--timeout", limit]));
        words.extend(flags.iter().copied().chain(target.acting.iter().map(String::as_str)));
        self.run(&words)
    }

    /// Reads the state, if the app has a read.
    pub(super) fn look(&mut self) -> WalkResult {
        match self.worker.execute(&Command::State) {
            Ok(state) => self.walk.states.push(state.to_json()),
            Err(error) if error.code() == Code::Unsupported => {}
            Err(error) if error.code() == Code::OutcomeUnknown => {
                return Err(Abort::EarlyEnd(EarlyEnd::Died(error.to_string())));
            }
            Err(error) => return undecided(error.to_string()),
        }
        Ok(())
    }

    /// Queues one reply that makes these calls.
    pub(super) fn script(&mut self, calls: &[TestCall], flags: &[&str]) -> WalkResult {
        let target = self.target;
        let calls = calls
            .iter()
            .filter_map(|&test_call| target.call(test_call))
            .flat_map(|(tool, input)| ["--call", tool, input]);
        self.must(
            &["model"].into_iter().chain(calls).chain(flags.iter().copied()).collect::<Vec<_>>(),
        )
        .map(drop)
    }

    /// Has the model make these calls in reply to `text`. Effects are measured from here.
    pub(super) fn start(&mut self, text: &str, calls: &[TestCall], flags: &[&str]) -> WalkResult {
        if self.walk.states.is_empty() {
            self.look()?;
        }
        self.script(calls, flags)?;
        let (calls_before, alarms_before) =
            (self.log().calls.len(), self.log().failing_troubles.len());
        let turn = needed(self.send(text, &[])?)?;
        let log = self.log();
        if log.calls.len() > calls_before {
            return Ok(());
        }
        let was_mismatch = log.failing_troubles[alarms_before..]
            .iter()
            .any(|alarm| alarm.kind == TroubleKind::Script);
        let offered = log
            .requests
            .iter()
            .rfind(|request| !request.tools.is_empty())
            .map_or_default(|request| &request.tools[..]);
        let tools = calls.iter().filter_map(|&test_call| Some(self.target.call(test_call)?.0));
        if let Some(tool) = tools
            .filter(|_| was_mismatch)
            .find(|tool| offered.iter().all(|spec| spec.name != *tool))
        {
            return Err(Abort::Refused(Error::unknown(
                Code::UnknownTool,
                "tool",
                tool,
                offered.iter().map(|spec| &spec.name),
            )));
        }
        let why = turn
            .troubles()
            .first()
            .map_or("no request with tools reached the mock", |it| &it.message);
        undecided(format!("the model never got to make the call: {why}"))
    }

    /// The first ask that waits.
    pub(super) fn first_ask(&self) -> WalkResult<AskKey> {
        if let Some(&action) = self.pending.first() {
            return Ok(action);
        }
        let story = self
            .log()
            .calls
            .len()
            .checked_sub(1)
            .map(|call| self.log().tool_call(CallKey(call)).story());
        let [called, ended] = story.unwrap_or_default();
        undecided(format!(
            "it never asked: {called}, and {ended}; give an input that reaches the gate, or have \
             the gate ask the approver"
        ))
    }

    /// Answers one ask. `flags` are those of `respond`.
    pub(super) fn answer(
        &mut self,
        action: AskKey,
        answer: &PlannedAnswer,
        flags: &[&str],
    ) -> WalkResult<Result<CommandResult, Error>> {
        let asked = self.log()[action].asked.clone();
        let is_first = asked.call.is_none_or(|call| self.log()[call].asks[0] == action);
        let Some((meaning, words)) = spell(answer, &asked.content, is_first) else {
            return skip(format!(
                "the ask `{}` has no such answer; declare its yes and its no",
                asked.content.suspend_name
            ));
        };
        let words = words
            .iter()
            .map(String::as_str)
            .chain(["--action", &asked.id])
            .chain(flags.iter().copied());
        let events_before = self.log().events.len();
        let result = self.on_thread("respond", &words.collect::<Vec<_>>());
        if self.log().events[events_before..]
            .iter()
            .any(|event| matches!(event, Event::Answered { .. }))
        {
            self.walk.answers.push(SentAnswer {
                action: asked.id.clone(),
                meaning,
                is_replay: flags.iter().any(|flag| matches!(*flag, "--again" | "--twice")),
            });
        }
        result
    }

    /// Says yes until the first call is at `stage`, and returns that ask.
    pub(super) fn reach(&mut self, stage: usize) -> WalkResult<AskKey> {
        for _ in 0..stage {
            needed(self.answer(self.first_ask()?, &PlannedAnswer::Yes, &[])?)?;
            self.look()?;
        }
        self.first_ask()
    }

    /// Answers until nothing waits. `choose` picks among the asks, and says what to answer.
    pub(super) fn answer_all(
        &mut self,
        mut choose: impl FnMut(&Self) -> (AskKey, PlannedAnswer),
    ) -> WalkResult {
        for _ in 0..2 * DEEPEST_STAGE {
            if self.pending.is_empty() {
                break;
            }
            let (action, answer) = choose(self);
            // An app may ask again after a cancel, and a later stage may have no no.
            let content = &self.log()[action].asked.content;
            let fallbacks = [NO, PlannedAnswer::Cancel, PlannedAnswer::Fail]
                .into_iter()
                .filter(|_| answer != PlannedAnswer::Yes);
            let repeats = self.log().is_repeat(action);
            if repeats && answer == PlannedAnswer::Yes {
                return undecided("the same ask came back after a yes");
            }
            let mut options = (!repeats).then(|| answer.clone()).into_iter().chain(fallbacks);
            let answer =
                options.find(|answer| spell(answer, content, false).is_some()).unwrap_or(answer);
            self.answer_one_of_several(action, &answer)?;
        }
        Ok(())
    }

    /// An app that has several asks out may want every answer before it acts on any, so only the
    /// last is waited on. It may also withdraw the others on hearing one.
    fn answer_one_of_several(&mut self, action: AskKey, answer: &PlannedAnswer) -> WalkResult {
        let others: Vec<_> =
            self.pending.iter().copied().filter(|&other| other != action).collect();
        let is_inline = self.log()[action].inline;
        let goes_on = is_inline && !others.is_empty();
        match self.answer(action, answer, if goes_on { &["--no-wait"] } else { &[] })? {
            Err(refusal) if !is_inline || refusal.code() != Code::NothingPending => {
                needed(Err(refusal)).map(drop)
            }
            _ if goes_on => {
                self.pending = others;
                Ok(())
            }
            Err(_) => needed(self.on_thread("run", &["last", "--wait"])?).map(drop),
            Ok(_) => Ok(()),
        }
    }

    /// Gives every ask the same answer, until nothing waits.
    pub(super) fn finish(&mut self, answer: &PlannedAnswer) -> WalkResult {
        self.answer_all(|walker| (walker.pending[0], answer.clone()))
    }
}

/// A refusal ends the path: as skipped, if it was for an ability that the agent lacks.
pub(super) fn needed(result: Result<CommandResult, Error>) -> WalkResult<CommandResult> {
    result.or_else(|refusal| {
        if refusal.code() == Code::Unsupported {
            skip(refusal.message())
        } else {
            undecided(refusal.message())
        }
    })
}
