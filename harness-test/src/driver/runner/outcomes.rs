//! Runs tests under libtest-mimic, and keeps what came of each.

use std::mem::DropGuard;
use std::sync::{Arc, Mutex};

use libtest_mimic::{Arguments, Trial};
use mock::messages::Diagnostic;
use mock::serving::lock;
use serde::Serialize;

/// A test that has run.
#[derive(Serialize)]
pub struct Finished {
    /// Such as `billing::rejected-void`.
    pub name: String,
    /// Why it failed, if it did.
    pub failure: Option<String>,
}

#[derive(Default)]
pub(super) struct Outcomes(Arc<Mutex<Vec<Finished>>>);

impl Outcomes {
    pub(super) fn trial(
        &self,
        name: String,
        test: impl FnOnce() -> Result<(), Diagnostic> + Send + 'static,
    ) -> Trial {
        let finished = self.0.clone();
        Trial::test(name.clone(), move || {
            // It counts as failed unless the test returns.
            let mut outcome = DropGuard::new(Some("the test panicked".to_owned()), |failure| {
                lock(&finished).push(Finished { name, failure });
            });
            let result = test();
            *outcome = result.as_ref().err().map(ToString::to_string);
            Ok(result?)
        })
    }

    /// The outcomes, by name.
    pub(super) fn run(&self, arguments: &Arguments, trials: Vec<Trial>) -> Vec<Finished> {
        let _ = libtest_mimic::run(arguments, trials);
        let mut finished = std::mem::take(&mut *lock(&self.0));
        finished.sort_by(|a, b| a.name.cmp(&b.name));
        finished
    }
}
