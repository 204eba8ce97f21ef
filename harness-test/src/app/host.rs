//! The lines from an app back to the harness: asking a person, and reporting what the wire hides.

use std::collections::BTreeSet;
use std::mem::DropGuard;
use std::sync::{Arc, Weak};
use std::task::{Context, Poll, Wake, Waker};
use std::thread::{self, Thread};

use mock::serving::BoxFuture;
use serde_json::Value;
use tokio::runtime::{Handle, RuntimeFlavor};
use tokio::sync::oneshot;

use super::{Answer, Ask, CallRef, Delegated, UserMessage};
use crate::error::Error;
use crate::event_log::{AskKey, RunKey, ThreadKey};

tokio::task_local! {
    /// The run whose task this is. Elsewhere, the run is worked out from the call.
    pub(crate) static CURRENT_RUN: RunKey;
}

/// The runtime, as the seam sees it.
pub(crate) trait Host: Send + Sync {
    fn ask(&self, run: Option<RunKey>, ask: Ask) -> Asked;
    fn withdraw(&self, ask_key: AskKey);
    fn announce(&self, run: RunKey, ask: Ask);
    fn returned_asks(&self, thread: ThreadKey) -> Vec<Ask>;
    fn report(&self, run: Option<RunKey>, call: CallRef, result: Result<Value, String>);
    fn report_shown(&self, run: RunKey, call: CallRef, output: Value);
    /// Whether the run has made no request and no ask.
    fn is_untouched(&self, run: RunKey) -> bool;
    /// Learns that the app has kept what the thread's last rewind was to discard.
    fn undo_rewind(&self, thread: ThreadKey);
    fn crashed(&self, run: Option<RunKey>, message: String);
    fn log(&self, message: String);
    /// Learns of variables that a program of the app's was given inert values for.
    fn replaced(&self, names: BTreeSet<String>);
    fn start_run(&self, thread: ThreadKey, message: UserMessage) -> Result<String, Error>;
    fn delegate(
        &self,
        run: RunKey,
        call: CallRef,
        agent: &str,
        message: UserMessage,
    ) -> BoxFuture<'_, Result<Delegated, Error>>;
    fn add_status_source(&self, source: Weak<dyn StatusSource>);
    /// Whether to block this thread is to block the test itself.
    fn is_test_thread(&self) -> bool;
}

/// A part of the app, such as a child process, that can say what it is doing when a wait runs out.
pub(crate) trait StatusSource: Send + Sync {
    fn describe_status(&self) -> Option<String>;
}

pub(crate) struct Asked {
    /// `None` if no run could have asked.
    pub(crate) ask_key: Option<AskKey>,
    pub(crate) answer: oneshot::Receiver<Answer>,
}

/// Stands in for the person, for an app that awaits them in its own hook or tool.
#[derive(Clone)]
pub struct Approver {
    pub(super) host: Arc<dyn Host>,
    pub(super) run: Option<RunKey>,
}

impl Approver {
    /// Suspends until the test answers. To drop the future is to withdraw the ask.
    pub async fn ask(&self, ask: Ask) -> Answer {
        match self.answer_to(ask).await {
            Some(answer) => answer,
            // An app that has been shut down hears nothing more.
            None => std::future::pending().await,
        }
    }

    /// Blocks the thread until the test answers, for a prompt that is synchronous.
    ///
    /// # Panics
    ///
    /// On the test's only thread, where no answer could come. Use [`on_own_thread`](crate::on_own_thread).
    #[track_caller]
    pub fn ask_blocking(&self, ask: Ask) -> Answer {
        let wait = || park_on(self.answer_to(ask));
        let answer = match Handle::try_current().map(|handle| handle.runtime_flavor()) {
            Ok(RuntimeFlavor::MultiThread) => tokio::task::block_in_place(wait),
            _ if self.host.is_test_thread() => panic!(
                "`ask_blocking` would block the test's only thread: wrap the agent's work in \
                 `harness_test::on_own_thread`"
            ),
            _ => wait(),
        };
        // The app has been shut down, and unwinding is how a thread is ended.
        answer.unwrap_or_else(|| std::panic::resume_unwind(Box::new(())))
    }

    async fn answer_to(&self, ask: Ask) -> Option<Answer> {
        let Asked { ask_key, answer } = self.host.ask(self.run, ask);
        // An ask that the app has stopped waiting for is withdrawn.
        let _waiting = ask_key.map(|ask_key| DropGuard::new(ask_key, |it| self.host.withdraw(it)));
        answer.await.ok()
    }
}

/// tokio's own `block_on` refuses a thread that is inside a runtime, as a prompt's often is.
fn park_on<T>(future: impl Future<Output = T>) -> T {
    struct Unpark(Thread);
    impl Wake for Unpark {
        fn wake(self: Arc<Self>) {
            self.0.unpark();
        }
    }
    let waker = Waker::from(Arc::new(Unpark(thread::current())));
    let mut future = std::pin::pin!(tokio::task::unconstrained(future));
    loop {
        match future.as_mut().poll(&mut Context::from_waker(&waker)) {
            Poll::Ready(output) => return output,
            Poll::Pending => thread::park(),
        }
    }
}

/// Tells the harness what the model's traffic cannot: that a result was an error, or a result that
/// never reached the model. An agent that reports every call sets [`Profile::reports_calls`].
///
/// [`Profile::reports_calls`]: crate::Profile::reports_calls
#[derive(Clone)]
pub struct Reporter {
    pub(super) host: Arc<dyn Host>,
    pub(super) run: Option<RunKey>,
}

impl Reporter {
    /// The call returned `output`.
    pub fn succeeded(&self, call: impl Into<CallRef>, output: Value) {
        self.host.report(self.run, call.into(), Ok(output));
    }

    /// The call ended in an error, or was not run.
    pub fn failed(&self, call: impl Into<CallRef>, error: impl ToString) {
        self.host.report(self.run, call.into(), Err(error.to_string()));
    }

    /// The call [succeeded](Self::succeeded) or [failed](Self::failed), as `result` says.
    pub fn ended(&self, call: impl Into<CallRef>, result: Result<Value, impl ToString>) {
        self.host.report(self.run, call.into(), result.map_err(|error| error.to_string()));
    }

    /// The app said something that the glue has no place for. It goes in the log and the trace, and
    /// in no snapshot.
    pub fn log(&self, message: impl Into<String>) {
        self.host.log(message.into());
    }

    /// A process of the app's died. This counts as a panic.
    pub fn crashed(&self, message: impl Into<String>) {
        self.host.crashed(self.run, message.into());
    }
}
