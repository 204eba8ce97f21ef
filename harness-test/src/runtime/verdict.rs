//! The checks at the end of a Rust test. They run on drop, so no test can forget them.

use std::cell::{Cell, RefCell};
use std::io::Write;
use std::panic::{AssertUnwindSafe, Location, catch_unwind};
use std::path::Path;
use std::sync::{Arc, mpsc};

use mock::Reply;
use mock::messages::{Diagnostic, Place, panic_message};
use mock::serving::{BoxFuture, background};
use tokio::runtime::Handle;

use super::hints::{UNGATED_HELP, UNREACHED, UNREACHED_HELP};
use super::isolation::{project_root, refused_hosts_note};
use super::state::{Shared, catch};
use crate::error::Error;
use crate::event_log::{EventLog, Trouble, TroubleKind, Turn};
use crate::trace_file::{Recording, TraceKind};

thread_local! {
    /// The runtimes whose verdict waits for the result of the `#[harness_test::test]` on this thread.
    static DEFERRED: RefCell<Option<Vec<Arc<Shared>>>> = const { RefCell::new(None) };
    static TRACES_KEPT: Cell<usize> = const { Cell::new(0) };
}

/// Runs a test. Knowing its result, the checks need not hide an error that it returns.
pub(crate) fn judged<T>(test: impl FnOnce() -> T, failure: impl FnOnce(&T) -> Option<String>) -> T {
    DEFERRED.set(Some(Vec::new()));
    let result = catch_unwind(AssertUnwindSafe(test));
    let failure =
        result.as_ref().map_or_else(|panic| Some(panic_message(&**panic).into()), failure);
    for shared in DEFERRED.take().unwrap_or_default() {
        judge(&shared, failure.clone());
    }
    result.unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}

/// Has a runtime judged at the end of its test, even if a task or a static then still holds it.
pub(super) fn enlist(shared: &Arc<Shared>, made_at: &'static Location<'static>) {
    let mut state = shared.lock();
    state.judged_at = Some(made_at);
    state.is_enlisted = DEFERRED.with_borrow_mut(|deferred| {
        deferred.as_mut().map(|all| all.push(shared.clone())).is_some()
    });
}

/// Judges a runtime that is being dropped, unless the end of its test will.
pub(super) fn conclude(shared: &Arc<Shared>) {
    if shared.lock().is_enlisted {
        return;
    }
    let judge = || judge(shared, std::thread::panicking().then(|| "the test panicked".to_owned()));
    if !is_in_a_shutdown() {
        return judge();
    }
    // The test has passed by now, and tokio would swallow a panic.
    if let Err(failure) = catch_unwind(AssertUnwindSafe(judge)) {
        let help = "a task held the runtime past the end of its test, so only an exit can report \
                    this; use `#[harness_test::test]`";
        writeln!(std::io::stderr(), "{}\n  = help: {help}", panic_message(&*failure)).ok();
        std::process::exit(101);
    }
}

/// Whether tokio is dropping this task along with its runtime, which then cancels any new one.
fn is_in_a_shutdown() -> bool {
    let (Some(_), Ok(runtime)) = (tokio::task::try_id(), Handle::try_current()) else {
        return false;
    };
    let probe = runtime.spawn(std::future::pending::<()>());
    let is_cancelled = probe.is_finished();
    probe.abort();
    is_cancelled
}

/// `failed` is why the test has failed by itself, if it has.
fn judge(shared: &Arc<Shared>, failed: Option<String>) {
    let state = shared.lock();
    let Some(made_at) = state.judged_at else { return };
    let keep_trace = |failure| {
        let recording = Recording::default();
        recording.past_events(&state.log.events);
        recording.keep(&project_root(), TraceKind::Test, &trace_name(made_at), failure)
    };
    let alarm = state.log.failing_troubles.iter().find(|alarm| !alarm.is_expected()).map(|alarm| {
        unexpected(alarm)
            .at(Place::of_caller(made_at), format!("a `{}` trouble in this runtime", alarm.kind))
    });
    if let Some(failure) = failed {
        // It may well be the cause. An unused reply, though, is only a consequence.
        alarm.into_iter().for_each(|alarm| eprintln!("{alarm}\n"));
        refused_hosts_note().inspect(|note| eprintln!("{note}\n"));
        return eprintln!("{}", keep_trace(failure));
    }
    // A refusal that is still alive is on its way out of the test.
    let refusal = state.last_refusal.upgrade().map(|refusal| format!("{:#}", Error(refusal)));
    let unused = shared.model.unused();
    let unused = || {
        let failure = |first: &Reply| {
            unused_replies(&unused, &state.log).at(first.place(), "no request took this")
        };
        unused.first().map(|(_, first)| failure(first))
    };
    let unfinished = || {
        let turn = state.log.turn(state.unfinished_run().filter(|_| refusal.is_none())?, true);
        let failure = Diagnostic::new(format!("the test ended while {} was at work", turn.run_id))
            .at(
                Place::of_caller(made_at),
                "what else goes wrong in this runtime would not be seen",
            );
        Some(failure.notes(turn.story()).help("end with `run.wait_until_idle()`, or stop the run"))
    };
    let Some(failure) = alarm.or_else(unused).or_else(unfinished) else {
        return refusal.into_iter().for_each(|refusal| eprintln!("{}", keep_trace(refusal)));
    };
    // The panic would hide it.
    refusal.into_iter().for_each(|refusal| eprintln!("{refusal}\n"));
    let note = keep_trace(failure.to_string());
    drop(state);
    failure.notes(refused_hosts_note()).note(note).raise();
}

/// The test's file and its name, and a number from its second trace on.
pub(crate) fn trace_name(made_at: &Location<'_>) -> String {
    let file = Path::new(made_at.file()).file_stem().unwrap_or_default().display();
    // The standard test harness names each test's thread after it.
    let name = format!("{file}::{}", std::thread::current().name().unwrap_or("unnamed"));
    match TRACES_KEPT.replace(TRACES_KEPT.get() + 1) {
        0 => name,
        earlier => format!("{name}-{}", earlier + 1),
    }
}

fn unexpected(alarm: &Trouble) -> Diagnostic {
    alarm.diagnostic().note(format!(
        "if the test is about this, say so: `turn.troubles().assert_one(TroubleKind::{:?})`",
        alarm.kind
    ))
}

/// The failure for replies that no request took, without its place.
pub(crate) fn unused_replies(unused: &[(usize, Reply)], log: &EventLog) -> Diagnostic {
    let failure = Reply::never_used(unused);
    let last_run = log.runs.len().checked_sub(1).map(crate::event_log::RunKey);
    let failure = failure.notes(last_run.into_iter().flat_map(|run| log.turn(run, true).story()));
    match log.scripted_requests().next_back() {
        Some(last) => failure
            .note(format!("the last request was:\n  {}", log.request(last).outline().join("\n  ")))
            .help("wait for the run that should take it, remove it, or mark it `optional`"),
        None if last_run.is_none() => failure.help("send a message, or remove the reply"),
        None => failure.note(UNREACHED).help(UNREACHED_HELP),
    }
}

/// The notes of [`unused_replies`] that blame the agent's wiring, if any do.
pub(crate) fn wiring_notes(unused: Diagnostic) -> impl Iterator<Item = String> {
    unused.notes.into_iter().skip_while(|note| note != UNREACHED)
}

/// What to say of a turn that should have stopped at an ask, if its last call made none.
pub(crate) fn gate_note(turn: &Turn) -> Option<String> {
    let call = turn.tool_calls.last().filter(|call| call.asks.is_empty())?;
    Some(format!("help: an answer comes next, but `{}` never asked; {UNGATED_HELP}", call.tool))
}

/// Runs the teardowns of kept values. They cannot use the test's runtime, which is in a drop.
pub(super) fn tear_down(shared: &Arc<Shared>, teardowns: Vec<BoxFuture<'static, ()>>) {
    for teardown in teardowns {
        let (done, finished) = mpsc::channel();
        background::handle().spawn(async move { done.send(catch(teardown).await) });
        let problem = match finished.recv_timeout(shared.timeout()) {
            Ok(Ok(())) => continue,
            Ok(Err(panic)) => format!("a teardown panicked: {panic}"),
            Err(_) => format!("a teardown did not finish within {:?}", shared.timeout()),
        };
        shared.lock().raise(None, TroubleKind::Panic, problem, Vec::new());
    }
}
