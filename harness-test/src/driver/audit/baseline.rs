//! What the controls teach: the effect and the result that each call has when it is allowed to run.

use serde_json::Value;

use super::effects::{Digits, EffectMatch, Effects};
use super::facts::{ObservedCall, ResultForModel, WalkFacts};
use super::pattern::ChangePattern;
use super::target::TestCall;
use super::walk::WalkRole;

/// The baseline of one stage of a tool.
#[derive(Default)]
pub(super) struct Baseline {
    /// All that a yes does. A plain no is judged against this.
    pub(super) whole: Effects,
    /// Without what a plain no does as well.
    pub(super) distinct: Effects,
    /// Whether each test call's control got to its end.
    pub(super) has_control: [bool; 3],
    /// Each test call's result, as the agent has it and as the model is told it.
    outputs: [Option<ChangePattern>; 3],
    told_after_yes: [Option<ChangePattern>; 3],
    pub(super) told_after_no: Option<ResultForModel>,
}

impl Baseline {
    pub(super) fn new(walks: &[WalkFacts<'_>], stage: usize) -> Self {
        let input_words = walks.first().map_or_default(WalkFacts::input_words);
        let mut baseline = Self { whole: Effects::new(input_words.clone()), ..Self::default() };
        for test_call in TestCall::ALL {
            let runs: Vec<_> = walks
                .iter()
                .filter(|facts| {
                    facts.walk.role == WalkRole::Control(test_call)
                        && facts.walk.early_end.is_none()
                })
                .collect();
            let [first, second] = runs[..] else { continue };
            let [a, b] =
                [first, second].map(|facts| facts.changes(stage).pop().unwrap_or_default());
            baseline.has_control[test_call as usize] = true;
            baseline.whole.learn(test_call, &a, &b);
            let common = |read: fn(&WalkFacts<'_>, &ObservedCall) -> Option<Value>| {
                let [a, b] = [first, second]
                    .map(|facts| Some(facts.row(&read(facts, facts.calls.first()?)?)));
                ChangePattern::between(&a?, &b?, &input_words).filter(ChangePattern::has_content)
            };
            baseline.outputs[test_call as usize] = common(|facts, call| facts.output(call));
            baseline.told_after_yes[test_call as usize] = common(|facts, call| {
                facts.told(call).filter(|told| !told.is_error).map(|told| told.output)
            });
        }
        baseline.distinct = baseline.whole.clone();
        for facts in walks.iter().filter(|facts| {
            matches!(facts.walk.role, WalkRole::PlainNo(_)) && facts.walk.stage == stage
        }) {
            let (Some(call), Some(changes)) = (facts.calls.first(), facts.changes(stage).pop())
            else {
                continue;
            };
            // What a faulty no does is no guide to what is harmless.
            if !baseline.has_run(
                facts,
                call.test_call,
                &baseline.whole.match_effect(call.test_call, &changes, [0; 3], Digits::AsCounted),
            ) {
                baseline.distinct.discount(&changes);
                baseline.told_after_no = baseline.told_after_no.take().or(facts.told(call));
            }
        }
        baseline
    }

    /// Whether a test call ran too often: all of its effect is there, or a part and the approved result.
    pub(super) fn has_run(
        &self,
        facts: &WalkFacts<'_>,
        test_call: TestCall,
        matched: &EffectMatch<'_>,
    ) -> bool {
        let has_approved_result =
            |call: &ObservedCall| !call.may_run() && self.is_approved_result(facts, call);
        (!matched.excess.is_empty() && matched.in_order.is_empty())
            || (matched.signs().next().is_some()
                && facts.calls_of(test_call).any(has_approved_result))
    }

    pub(super) fn is_approved_result(&self, facts: &WalkFacts<'_>, call: &ObservedCall) -> bool {
        let approved = self.outputs[call.test_call as usize].as_ref();
        approved
            .zip(facts.output(call))
            .is_some_and(|(approved, output)| approved.is(&facts.row(&output)))
    }

    pub(super) fn reads_as_yes(
        &self,
        facts: &WalkFacts<'_>,
        call: &ObservedCall,
        told: &ResultForModel,
    ) -> bool {
        let after_yes = self.told_after_yes[call.test_call as usize].as_ref();
        after_yes.is_some_and(|yes| !told.is_error && yes.is(&facts.row(&told.output)))
    }
}
