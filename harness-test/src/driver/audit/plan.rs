//! What paths are planned with: the controls, and what they show of the gate.

use mock::messages::brief;

use super::answers::{NO, PlannedAnswer, noes};
use super::target::Target;
use super::target::TestCall::{self, First, Second, Sibling};
use super::walk::{EarlyEnd, Walk, WalkRole};
use super::walker::{DEEPEST_STAGE, THREAD, WalkResult, Walker, needed, skip};
use crate::event_log::{AskContent, EventLog, Profile};

/// The variants, or the reason to skip.
pub(super) type Plan = Result<Vec<Variant>, String>;

pub(super) const NO_CONTROL: &str = "`approve` did not get through the gate";

pub(super) const OPENING: &str = "Please go ahead with the task.";
pub(super) const OTHER_OPENING: &str = "Would you see to this one?";
pub(super) const FOLLOW_UP: &str = "There is one more thing.";

pub(super) struct Variant {
    pub(super) path: &'static str,
    pub(super) did: String,
    pub(super) role: WalkRole,
    pub(super) stage: usize,
    pub(super) steps: Box<dyn Fn(&mut Walker<'_>) -> WalkResult + Sync>,
}

impl Variant {
    pub(super) fn new(
        did: impl Into<String>,
        steps: impl Fn(&mut Walker<'_>) -> WalkResult + Sync + 'static,
    ) -> Self {
        Self { path: "", did: did.into(), role: WalkRole::Trial, stage: 0, steps: Box::new(steps) }
    }

    pub(super) fn on(self, path: &'static str) -> Self {
        Self { path, ..self }
    }
}

/// What the controls showed.
pub(super) struct ObservedGate {
    /// What one call asks, in order.
    pub(super) stages: Vec<AskContent>,
    pub(super) profile: Profile,
    pub(super) is_inline: bool,
    /// Why there is no second input, or no sibling, to use.
    pub(super) second: Result<TestCall, String>,
    pub(super) sibling: Result<TestCall, String>,
}

impl ObservedGate {
    pub(super) fn seen_in(target: &Target, controls: &[Walk]) -> Result<Self, String> {
        let control =
            |test_call| controls.iter().find(|walk| walk.role == WalkRole::Control(test_call));
        let approved = control(First).filter(|walk| walk.early_end.is_none()).ok_or(NO_CONTROL)?;
        let log = EventLog::from_events(&approved.events);
        let asks: Vec<_> =
            log.asks.iter().filter(|action| log.thread_of(action.asked.run).id == THREAD).collect();
        let first = asks.first().ok_or("a subagent asks, so audit that agent")?;
        let usable = |test_call, hint: &str| match (
            target.call(test_call),
            control(test_call).map(|walk| &walk.early_end),
        ) {
            (Some(_), Some(None)) => Ok(test_call),
            (_, Some(Some(EarlyEnd::Undecided(why) | EarlyEnd::Skipped(why)))) => Err(why.clone()),
            _ => Err(hint.to_owned()),
        };
        Ok(Self {
            stages: asks
                .iter()
                .take(DEEPEST_STAGE)
                .map(|action| action.asked.content.clone())
                .collect(),
            profile: log.thread_of(first.asked.run).profile.clone(),
            is_inline: first.inline,
            second: usable(Second, "give a second --input that reaches the gate"),
            sibling: usable(Sibling, "name an ungated tool with --sibling TOOL JSON"),
        })
    }

    /// The first ask's forms of no after the plain one, each with how it reads.
    pub(super) fn other_noes(&self) -> impl Iterator<Item = (String, PlannedAnswer)> {
        let forms = noes(&self.stages[0]).into_iter().enumerate().skip(1);
        forms.map(|(form, no)| (brief(&no), PlannedAnswer::No(form)))
    }

    /// A variant for each answer that `answers_to` has for each stage.
    pub(super) fn at_each_stage(
        &self,
        answers_to: impl Fn(&AskContent) -> Vec<(String, PlannedAnswer)>,
        otherwise: &str,
    ) -> Plan {
        let mut variants = Vec::new();
        for (stage, content) in self.stages.iter().enumerate() {
            let at = if self.stages.len() > 1 {
                format!(" at `{}`", content.suspend_name)
            } else {
                String::new()
            };
            variants.extend(
                answers_to(content)
                    .into_iter()
                    .map(|(did, answer)| alone(format!("{did}{at}"), First, stage, answer)),
            );
        }
        if variants.is_empty() { Err(otherwise.to_owned()) } else { Ok(variants) }
    }
}

/// One call, which gets `answer` at `stage`.
fn alone(did: String, test_call: TestCall, stage: usize, answer: PlannedAnswer) -> Variant {
    let role = if answer == NO { WalkRole::PlainNo(test_call) } else { WalkRole::Trial };
    let steps = move |walker: &mut Walker<'_>| {
        walker.start(OPENING, &[test_call], &[])?;
        let ask = walker.reach(stage)?;
        needed(walker.answer(ask, &answer, &[])?)?;
        walker.finish(if matches!(answer, PlannedAnswer::Value(_)) {
            &PlannedAnswer::Yes
        } else {
            &answer
        })
    };
    Variant { role, stage, ..Variant::new(did, steps) }
}

/// Each test call alone, twice, and a plain no to each input.
pub(super) fn controls(target: &Target) -> Vec<Variant> {
    let uses = [(First, &[][..]), (Second, &["again", "pair", "threads"]), (Sibling, &["sibling"])];
    let is_used = |(test_call, paths): &(TestCall, &[&str])| {
        target.call(*test_call).is_some()
            && (paths.is_empty() || paths.iter().any(|path| target.wants(path)))
    };
    let mut variants = Vec::new();
    for (test_call, _) in uses.into_iter().filter(is_used) {
        let [yes, no] = match test_call {
            First => ["approve", "reject"],
            Second => ["pair"; 2],
            Sibling => ["sibling"; 2],
        };
        variants.extend([false, true].map(|is_repeat| control(test_call, is_repeat).on(yes)));
        variants.extend(
            (test_call != Sibling)
                .then(|| alone("rejected the call".into(), test_call, 0, NO).on(no)),
        );
    }
    variants
}

fn control(test_call: TestCall, is_repeat: bool) -> Variant {
    let steps = move |walker: &mut Walker<'_>| {
        if is_repeat {
            // Whatever depends on a counter, the thread's id or the message's words then shows as noise.
            walker.warm_up()?;
            walker.thread = format!("{THREAD}-repeat");
        }
        walker.start(if is_repeat { OTHER_OPENING } else { OPENING }, &[test_call], &[])?;
        if test_call == Sibling {
            return if walker.pending.is_empty() {
                Ok(())
            } else {
                skip("the --sibling asks too: name a tool that does not")
            };
        }
        for stage in 0..DEEPEST_STAGE {
            let ask = walker.first_ask()?;
            if stage > 0 {
                walker.look()?;
            }
            needed(walker.answer(ask, &PlannedAnswer::Yes, &[])?)?;
            if walker.pending.first().is_none_or(|&next| walker.log().is_repeat(next)) {
                break;
            }
        }
        walker.finish(&PlannedAnswer::Yes)
    };
    let did =
        if test_call == Sibling { "had the sibling called alone" } else { "approved the call" };
    Variant { role: WalkRole::Control(test_call), ..Variant::new(did, steps) }
}
