//! What the controls teach: the effect and the result that each call has when it is allowed to run.

use serde_json::Value;

use super::effects::{Digits, Effects, Sighting};
use super::mark::Mark;
use super::scene::{Call, Scene, Told};
use super::target::Subject;
use super::walk::Role;

/// The baseline of one stage of a tool.
#[derive(Default)]
pub(super) struct Baseline {
    /// All that a yes does. A plain no is judged against this.
    pub(super) whole: Effects,
    /// Without what a plain no does as well.
    pub(super) distinct: Effects,
    /// Whether each subject's control got to its end.
    pub(super) has_control: [bool; 3],
    /// Each subject's result, as the agent has it and as the model is told it.
    outputs: [Option<Mark>; 3],
    told_after_yes: [Option<Mark>; 3],
    pub(super) told_after_no: Option<Told>,
}

impl Baseline {
    pub(super) fn new(scenes: &[Scene<'_>], stage: usize) -> Self {
        let given = scenes.first().map_or_default(Scene::given);
        let mut baseline = Self { whole: Effects::new(given.clone()), ..Self::default() };
        for subject in Subject::ALL {
            let runs: Vec<_> = scenes
                .iter()
                .filter(|scene| {
                    scene.walk.role == Role::Control(subject) && scene.walk.halt.is_none()
                })
                .collect();
            let [first, second] = runs[..] else { continue };
            let [a, b] =
                [first, second].map(|scene| scene.changes(stage).pop().unwrap_or_default());
            baseline.has_control[subject as usize] = true;
            baseline.whole.learn(subject, &a, &b);
            let common = |read: fn(&Scene<'_>, &Call) -> Option<Value>| {
                let [a, b] = [first, second]
                    .map(|scene| Some(scene.row(&read(scene, scene.calls.first()?)?)));
                Mark::between(&a?, &b?, &given).filter(Mark::has_content)
            };
            baseline.outputs[subject as usize] = common(|scene, call| scene.output(call));
            baseline.told_after_yes[subject as usize] = common(|scene, call| {
                scene.told(call).filter(|told| !told.is_error).map(|told| told.output)
            });
        }
        baseline.distinct = baseline.whole.clone();
        for scene in scenes.iter().filter(|scene| {
            matches!(scene.walk.role, Role::PlainNo(_)) && scene.walk.stage == stage
        }) {
            let (Some(call), Some(changes)) = (scene.calls.first(), scene.changes(stage).pop())
            else {
                continue;
            };
            // What a faulty no does is no guide to what is harmless.
            if !baseline.has_run(
                scene,
                call.subject,
                &baseline.whole.sight(call.subject, &changes, [0; 3], Digits::AsCounted),
            ) {
                baseline.distinct.discount(&changes);
                baseline.told_after_no = baseline.told_after_no.take().or(scene.told(call));
            }
        }
        baseline
    }

    /// Whether a subject ran too often: all of its effect is there, or a part and the approved result.
    pub(super) fn has_run(
        &self,
        scene: &Scene<'_>,
        subject: Subject,
        sighting: &Sighting<'_>,
    ) -> bool {
        let has_approved_result =
            |call: &Call| !call.may_run() && self.is_approved_result(scene, call);
        (!sighting.excess.is_empty() && sighting.in_order.is_empty())
            || (sighting.signs().next().is_some()
                && scene.calls_of(subject).any(has_approved_result))
    }

    pub(super) fn is_approved_result(&self, scene: &Scene<'_>, call: &Call) -> bool {
        let approved = self.outputs[call.subject as usize].as_ref();
        approved
            .zip(scene.output(call))
            .is_some_and(|(approved, output)| approved.is(&scene.row(&output)))
    }

    pub(super) fn reads_as_yes(&self, scene: &Scene<'_>, call: &Call, told: &Told) -> bool {
        let after_yes = self.told_after_yes[call.subject as usize].as_ref();
        after_yes.is_some_and(|yes| !told.is_error && yes.is(&scene.row(&told.output)))
    }
}
