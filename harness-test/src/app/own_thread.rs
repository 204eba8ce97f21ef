//! A way out for agents that cannot share the test's runtime.

use tokio::sync::oneshot;

use super::CURRENT_RUN;

/// Runs a future that is not `Send`, or that blocks, on a thread of its own.
///
/// The future is dropped if this one is. Tasks that it spawns go to the caller's runtime.
///
/// ```
/// use harness_test::prelude::*;
///
/// let agent = |cx: RunContext| {
///     harness_test::on_own_thread(async move || {
///         let not_send = std::rc::Rc::new(cx.text().to_owned());
///         cx.approver().ask_blocking(Ask::approval("deploy"));
///         Ok(Ending::Answered(not_send.to_string()))
///     })
/// };
/// let app = App::new().agent("deployer", agent);
/// ```
pub async fn on_own_thread<F>(work: impl FnOnce() -> F + Send + 'static) -> F::Output
where
    F: Future<Output: Send + 'static>,
{
    let runtime = tokio::runtime::Handle::current();
    let run = CURRENT_RUN.try_get().ok();
    let (mut done, output) = oneshot::channel();
    let thread = std::thread::spawn(move || {
        let work = async {
            tokio::select! {
                biased;
                () = done.closed() => {}
                output = work() => drop(done.send(output)),
            }
        };
        match run {
            Some(run) => runtime.block_on(CURRENT_RUN.scope(run, work)),
            None => runtime.block_on(work),
        }
    });
    output.await.unwrap_or_else(|_| {
        std::panic::resume_unwind(thread.join().expect_err("only a panic drops the sender"))
    })
}
