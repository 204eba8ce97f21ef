//! Failures that a test would let pass: a panic in a spawned task, a thread that never yields, and
//! an exit.

use std::panic::{AssertUnwindSafe, PanicHookInfo, catch_unwind};
use std::sync::{Arc, Mutex, Once, Weak};
use std::task::Poll;
use std::time::Duration;

use mock::messages::{Diagnostic, panic_message};
use mock::serving::{background, lock};
use tokio::runtime::Handle;

use super::shared::{Locked, Shared};
use super::watch::Panic;
use crate::app::CURRENT_RUN;
use crate::event_log::{RunKey, TroubleKind};
use crate::runtime::isolation;

/// How long past its deadline a wait may go unpolled before its thread is taken for stuck.
const STUCK_AFTER: Duration = Duration::from_mins(1);

static RUNTIMES: Mutex<Vec<Weak<Shared>>> = Mutex::new(Vec::new());

pub(crate) fn watch_for_panics(shared: &Arc<Shared>) {
    static START: Once = Once::new();
    START.call_once(|| {
        let earlier = std::panic::take_hook();
        std::panic::set_hook(Box::new(move |info| {
            earlier(info);
            record(info);
        }));
        if !isolation::is_isolated() {
            background::handle().spawn(end_if_stuck());
            fail_on_exit();
        }
    });
    let mut runtimes = lock(&RUNTIMES);
    runtimes.retain(|runtime| runtime.strong_count() > 0);
    runtimes.push(Arc::downgrade(shared));
}

fn live_runtimes() -> Vec<Arc<Shared>> {
    lock(&RUNTIMES).iter().filter_map(Weak::upgrade).collect()
}

fn record(info: &PanicHookInfo<'_>) {
    let executor = Handle::try_current().map(|handle| handle.id()).ok();
    let is_apps = |shared: &Arc<Shared>| {
        let is_test_body =
            std::thread::current().id() == shared.test_thread && tokio::task::try_id().is_none();
        let is_its_task = executor.is_some() && lock(&shared.watch).executor == executor;
        // Our background thread has the tag of whichever test came first.
        let is_its_thread =
            shared.tag.is_on_this_thread() && executor != Some(background::handle().id());
        !is_test_body && (isolation::is_isolated() || is_its_task || is_its_thread)
    };
    if let Some(shared) = live_runtimes().into_iter().rfind(is_apps) {
        let (message, place) =
            (panic_message(info.payload()).to_owned(), info.location().map(ToString::to_string));
        lock(&shared.watch).panics.push(Panic { run: CURRENT_RUN.try_get().ok(), message, place });
        shared.changed.notify_waiters();
    }
}

/// A tool that never yields stops the test's thread, and so its deadline. Only an exit ends that.
async fn end_if_stuck() {
    loop {
        tokio::time::sleep(STUCK_AFTER / 4).await;
        let is_stuck = |shared: &Arc<Shared>| {
            lock(&shared.watch).deadlines.iter().any(|at| at.elapsed() > STUCK_AFTER)
        };
        if live_runtimes().iter().any(is_stuck) {
            let failure = Diagnostic::new("the app has blocked a test's thread, long past the deadline")
                .help("to find the test, run with `--test-threads 1`; to let the app block, use `TestRuntime::builder().own_runtime()`");
            end_process(&failure);
        }
    }
}

// Every C runtime that std links has these two, Windows's included.
#[expect(unsafe_code, reason = "std has no hook for an exit, and no way to leave during one")]
unsafe extern "C" {
    safe fn atexit(hook: extern "C" fn()) -> std::ffi::c_int;
    safe fn _exit(status: std::ffi::c_int) -> !;
}

/// An app that calls `process::exit(0)` would end all the tests of its process as a pass.
fn fail_on_exit() {
    extern "C" fn check() {
        if live_runtimes().iter().any(|shared| !lock(&shared.watch).deadlines.is_empty()) {
            let failure = Diagnostic::new("the process was told to exit while a test waited for the app")
                .help("to find the test, run with `--test-threads 1`; to let the others run, mark it `#[harness_test::test(isolated)]`");
            end_process(&failure);
        }
    }
    atexit(check);
}

fn end_process(failure: &Diagnostic) -> ! {
    // Not `eprintln!`, whose output the test harness would hold back.
    std::io::Write::write_all(&mut std::io::stderr(), format!("{failure}\n").as_bytes()).ok();
    // Unlike `exit`, it may be called during one.
    _exit(101)
}

/// The future's output, or the message of its panic.
pub(crate) async fn catch<T>(future: impl Future<Output = T>) -> Result<T, String> {
    let mut future = std::pin::pin!(future);
    std::future::poll_fn(|cx| match catch_unwind(AssertUnwindSafe(|| future.as_mut().poll(cx))) {
        Ok(polled) => polled.map(Ok),
        Err(payload) => Poll::Ready(Err(panic_message(&*payload).to_owned())),
    })
    .await
}

fn trouble_message(panic_message: &str) -> String {
    format!("the app panicked: {panic_message}")
}

impl Locked<'_> {
    pub(crate) fn raise_panic(&mut self, Panic { run, message, place }: Panic) {
        let run = run.filter(|run| run.0 < self.runs.len()).or(self.log.running.last().copied());
        let notes = place.into_iter().map(|place| format!("at {place}")).collect();
        self.raise(run, TroubleKind::Panic, trouble_message(&message), notes);
    }

    /// Records a panic that was caught, unless the hook has.
    pub(crate) fn raise_panic_once(&mut self, run: Option<RunKey>, message: &str) {
        let (troubles, trouble) = (
            run.map_or(&self.log.failing_troubles, |run| &self.log[run].troubles),
            trouble_message(message),
        );
        if !troubles.iter().any(|known| known.message == trouble) {
            self.raise(run, TroubleKind::Panic, trouble, Vec::new());
        }
    }
}
