//! What `#[harness_test::test(isolated)]` expands to.

use std::io::{Read, Seek};
use std::panic::{AssertUnwindSafe, catch_unwind};

use mock::messages::Diagnostic;

use crate::driver::worker::{Launcher, become_isolated, exit, is_worker};
use crate::runtime::isolation::project_root;
use crate::runtime::test::{TestResult, test};
use crate::scratch::blame_tmpdir;
use crate::trace_file::Store;

/// Runs a test's body in a worker's process: the test binary run again, for this test alone.
pub fn isolated_test<T: TestResult>(body: impl Future<Output = T>) -> T {
    if is_worker() {
        run_here(body);
    }
    let mut launcher =
        Launcher::this_test(project_root()).unwrap_or_else(|error| error.diagnostic().raise());
    // A relative one would put the test's trace in its scratch folder.
    launcher.env.push(("HARNESS_DIR".into(), Store::of(&launcher.root).dir().into()));
    let run = || {
        let mut output = tempfile::tempfile().map_err(blame_tmpdir)?;
        let mut launched = launcher.launch(output.try_clone()?, output.try_clone()?)?;
        // The socket closes when the test ends, whatever it has left running. It is reset if the
        // process ends before it has taken its listeners.
        std::io::copy(&mut launched.control, &mut std::io::sink()).ok();
        let (status, mut bytes) = (launched.process.kill(), Vec::new());
        output.rewind()?;
        output.read_to_end(&mut bytes)?;
        std::io::Result::Ok((
            status,
            String::from_utf8_lossy(&bytes).replacen("\nrunning 1 test\n", "", 1),
        ))
    };
    let (status, output) = run().unwrap_or_else(|error| {
        Diagnostic::new(format!("cannot isolate the test: {error}")).raise()
    });
    print!("{output}");
    if status.code() != Some(PASSED) {
        println!("the test's process ended with {status}");
        // The message is what `#[should_panic(expected = ..)]` looks through.
        std::panic::resume_unwind(Box::new(output));
    }
    T::passed()
}

/// Not 0, so that an app which calls `process::exit(0)` does not pass its test.
const PASSED: i32 = 86;

fn run_here<T: TestResult>(body: impl Future<Output = T>) -> ! {
    let mut parent = become_isolated();

    std::thread::spawn(move || {
        std::io::copy(&mut parent, &mut std::io::sink()).ok();
        exit(1)
    });
    let result = catch_unwind(AssertUnwindSafe(|| test(body)));
    let failure = result
        .as_ref()
        .ok()
        .and_then(TestResult::failure)
        .inspect(|error| eprintln!("Error: {error:?}"));
    exit(if result.is_ok() && failure.is_none() { PASSED } else { 101 })
}
