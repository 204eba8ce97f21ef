//! What paths are planned with: the controls, and what they show of the gate.

use super::answers::{NO, Say, noes};
use super::driver::{DEEPEST_STAGE, Driver, THREAD, Walked, needed, skip};
use super::target::Subject::{self, First, Second, Sibling};
use super::target::Target;
use super::walk::{Halt, Role, Walk};
use crate::event_log::{AskContent, EventLog, Profile};
use mock::messages::brief;

/// The variants, or the reason to skip.
pub(super) type Plan = Result<Vec<Variant>, String>;

pub(super) const NO_CONTROL: &str = "`approve` did not get through the gate";

pub(super) const OPENING: &str = "Please go ahead with the task.";
pub(super) const OTHER_OPENING: &str = "Would you see to this one?";
pub(super) const FOLLOW_UP: &str = "There is one more thing.";

pub(super) struct Variant {
    pub(super) path: &'static str,
    pub(super) did: String,
    pub(super) role: Role,
    pub(super) stage: usize,
    pub(super) steps: Box<dyn Fn(&mut Driver<'_>) -> Walked + Sync>,
}

impl Variant {
    pub(super) fn new(
        did: impl Into<String>,
        steps: impl Fn(&mut Driver<'_>) -> Walked + Sync + 'static,
    ) -> Self {
        Self { path: "", did: did.into(), role: Role::Trial, stage: 0, steps: Box::new(steps) }
    }

    pub(super) fn on(self, path: &'static str) -> Self {
        Self { path, ..self }
    }
}

/// What the controls showed.
pub(super) struct Gate {
    /// What one call asks, in order.
    pub(super) stages: Vec<AskContent>,
    pub(super) profile: Profile,
    pub(super) is_inline: bool,
    /// Why there is no second input, or no sibling, to use.
    pub(super) second: Result<Subject, String>,
    pub(super) sibling: Result<Subject, String>,
}

impl Gate {
    pub(super) fn seen_in(target: &Target, controls: &[Walk]) -> Result<Self, String> {
        let control = |subject| controls.iter().find(|walk| walk.role == Role::Control(subject));
        let approved = control(First).filter(|walk| walk.halt.is_none()).ok_or(NO_CONTROL)?;
        let trace = EventLog::from_events(&approved.events);
        let asks: Vec<_> = trace
            .actions
            .iter()
            .filter(|action| trace.thread_of(action.posed.run).id == THREAD)
            .collect();
        let first = asks.first().ok_or("a subagent asks, so audit that agent")?;
        let usable = |subject, hint: &str| match (
            target.call(subject),
            control(subject).map(|walk| &walk.halt),
        ) {
            (Some(_), Some(None)) => Ok(subject),
            (_, Some(Some(Halt::Undecided(why) | Halt::Skipped(why)))) => Err(why.clone()),
            _ => Err(hint.to_owned()),
        };
        Ok(Self {
            stages: asks
                .iter()
                .take(DEEPEST_STAGE)
                .map(|action| action.posed.question.clone())
                .collect(),
            profile: trace.thread_of(first.posed.run).profile.clone(),
            is_inline: first.inline,
            second: usable(Second, "give a second --input that reaches the gate"),
            sibling: usable(Sibling, "name an ungated tool with --sibling TOOL JSON"),
        })
    }

    /// The first ask's forms of no after the plain one, each with how it reads.
    pub(super) fn other_noes(&self) -> impl Iterator<Item = (String, Say)> {
        let forms = noes(&self.stages[0]).into_iter().enumerate().skip(1);
        forms.map(|(form, no)| (brief(&no), Say::No(form)))
    }

    /// A variant for each answer that `says` has for each stage.
    pub(super) fn at_each_stage(
        &self,
        says: impl Fn(&AskContent) -> Vec<(String, Say)>,
        otherwise: &str,
    ) -> Plan {
        let mut variants = Vec::new();
        for (stage, question) in self.stages.iter().enumerate() {
            let at = if self.stages.len() > 1 {
                format!(" at `{}`", question.suspend_name)
            } else {
                String::new()
            };
            variants.extend(
                says(question)
                    .into_iter()
                    .map(|(did, say)| alone(format!("{did}{at}"), First, stage, say)),
            );
        }
        if variants.is_empty() { Err(otherwise.to_owned()) } else { Ok(variants) }
    }
}

/// One call, which gets `say` at `stage`.
fn alone(did: String, subject: Subject, stage: usize, say: Say) -> Variant {
    let role = if say == NO { Role::PlainNo(subject) } else { Role::Trial };
    let steps = move |driver: &mut Driver<'_>| {
        driver.start(OPENING, &[subject], &[])?;
        let ask = driver.reach(stage)?;
        needed(driver.answer(ask, &say, &[])?)?;
        driver.finish(if matches!(say, Say::Value(_)) { &Say::Yes } else { &say })
    };
    Variant { role, stage, ..Variant::new(did, steps) }
}

/// Each subject alone, twice, and a plain no to each input.
pub(super) fn controls(target: &Target) -> Vec<Variant> {
    let uses = [(First, &[][..]), (Second, &["again", "pair", "threads"]), (Sibling, &["sibling"])];
    let is_used = |(subject, paths): &(Subject, &[&str])| {
        target.call(*subject).is_some()
            && (paths.is_empty() || paths.iter().any(|path| target.wants(path)))
    };
    let mut variants = Vec::new();
    for (subject, _) in uses.into_iter().filter(is_used) {
        let [yes, no] = match subject {
            First => ["approve", "reject"],
            Second => ["pair"; 2],
            Sibling => ["sibling"; 2],
        };
        variants.extend([false, true].map(|is_repeat| control(subject, is_repeat).on(yes)));
        variants.extend(
            (subject != Sibling).then(|| alone("rejected the call".into(), subject, 0, NO).on(no)),
        );
    }
    variants
}

fn control(subject: Subject, is_repeat: bool) -> Variant {
    let steps = move |driver: &mut Driver<'_>| {
        if is_repeat {
            // Whatever depends on a counter, the thread's id or the message's words then shows as noise.
            driver.warm_up()?;
            driver.thread = format!("{THREAD}-repeat");
        }
        driver.start(if is_repeat { OTHER_OPENING } else { OPENING }, &[subject], &[])?;
        if subject == Sibling {
            return if driver.pending.is_empty() {
                Ok(())
            } else {
                skip("the --sibling asks too: name a tool that does not")
            };
        }
        for stage in 0..DEEPEST_STAGE {
            let ask = driver.first_ask()?;
            if stage > 0 {
                driver.look()?;
            }
            needed(driver.answer(ask, &Say::Yes, &[])?)?;
            if driver.pending.first().is_none_or(|&next| driver.trace().is_repeat(next)) {
                break;
            }
        }
        driver.finish(&Say::Yes)
    };
    let did = if subject == Sibling { "had the sibling called alone" } else { "approved the call" };
    Variant { role: Role::Control(subject), ..Variant::new(did, steps) }
}
