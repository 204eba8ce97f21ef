//! What `#[harness_test::test]` expands to.

use std::fmt::Debug;

use super::verdict;

/// What a test may return.
#[diagnostic::on_unimplemented(message = "a test returns `()` or `Result<(), E>`, not `{Self}`")]
pub trait TestResult {
    /// A pass.
    fn passed() -> Self;
    /// What went wrong, if anything did.
    fn failure(&self) -> Option<&dyn Debug>;
}

impl TestResult for () {
    fn passed() {}

    fn failure(&self) -> Option<&dyn Debug> {
        None
    }
}

impl<E: Debug> TestResult for Result<(), E> {
    fn passed() -> Self {
        Ok(())
    }

    fn failure(&self) -> Option<&dyn Debug> {
        self.as_ref().err().map(|error| error as _)
    }
}

/// Runs a test's body in this process.
pub fn test<T: TestResult>(body: impl Future<Output = T>) -> T {
    let executor = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()
        .expect("the process can poll");
    let failure = |result: &T| result.failure().map(|error| format!("{error:?}"));
    let result = verdict::judged(|| executor.block_on(body), failure);
    // A blocking task that the app has leaked must not keep the test from ending.
    executor.shutdown_background();
    result
}
