//! The audit as one call in a Rust test.

use std::cell::RefCell;
use std::io::Write;
use std::panic::Location;
use std::time::Duration;

use mock::messages::inline;
use serde_json::Value;

use crate::app::{App, Env, Produces};
use crate::driver::audit::{AuditReport, Auditor, Verdict};
use crate::driver::verbs::{AuditArgs, Json};
use crate::driver::worker::{Launcher, is_worker, serve_if_worker};
use crate::error::Error;
use crate::runtime::isolation::{is_isolated, project_root};
use crate::runtime::verdict::trace_name;
use crate::runtime::{AppFn, app_fn};
use crate::scratch::blame_tmpdir;
use crate::trace_file::TraceKind;

/// Names the file with the results of the test's earlier audits, so that a worker can get past them.
const EARLIER_VARIABLE: &str = "HARNESS_EARLIER_AUDITS";

thread_local! {
    static EARLIER: RefCell<Vec<Result<AuditReport, Error>>> = const { RefCell::new(Vec::new()) };
}

/// Audits one of `app`'s agents: drives every path through a tool's gate, and looks for faults.
///
/// Each path runs in a fresh process, which is this test started again. So whatever the test does
/// before [`run`](Audit::run) is done again for each path.
pub fn audit<R: Produces<App, Shape>, Shape>(
    app: impl Fn(Env) -> R + Send + Sync + 'static,
    agent: &str,
) -> Audit {
    Audit { app: app_fn(app), args: AuditArgs { agent: agent.to_owned(), ..AuditArgs::default() } }
}

/// The options of an [`audit`], which are those of the verb.
#[must_use = "nothing is audited until `run` is called"]
pub struct Audit {
    app: AppFn,
    args: AuditArgs,
}

impl Audit {
    /// The gated tool, and an input that reaches its gate. Without this, the audit takes every call
    /// that suspends in the project's scenarios.
    pub fn tool(mut self, tool: &str, input: Value) -> Self {
        self.args.tool = Some(tool.to_owned());
        self.args.input.insert(0, Json(inline(&input)));
        self
    }

    /// Another input for the tool, which enables the paths with two distinct calls.
    pub fn second_input(mut self, input: Value) -> Self {
        self.args.input.push(Json(inline(&input)));
        self
    }

    /// An ungated tool with an effect, to call beside the gated one.
    pub fn sibling(mut self, tool: &str, input: Value) -> Self {
        self.args.sibling = vec![tool.to_owned(), inline(&input)];
        self
    }

    /// Who to act as.
    pub fn persona(mut self, persona: &str) -> Self {
        self.args.acting.persona = Some(persona.to_owned());
        self
    }

    /// What a front end would attach to each message.
    pub fn client_data(mut self, client_data: Value) -> Self {
        self.args.client_data = Some(Json(inline(&client_data)));
        self
    }

    /// Takes only this path and its controls. It may be given more than once.
    pub fn path(mut self, path: &str) -> Self {
        self.args.path.push(path.to_owned());
        self
    }

    /// Leaves a part of the state out, by JSON Pointer. `*` stands for any key.
    pub fn ignore(mut self, pointer: &str) -> Self {
        self.args.ignore.push(pointer.to_owned());
        self
    }

    /// Accepts a known finding on one path, given as `check:path`. It is still listed.
    pub fn allow(mut self, check_and_path: &str) -> Self {
        self.args.allow.push(check_and_path.to_owned());
        self
    }

    /// How long each wait may take before the run counts as stuck.
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.args.acting.timeout = Some(timeout);
        self
    }

    /// Takes every path. It must be called on the test's own thread.
    #[track_caller]
    pub fn run(self) -> Result<AuditReport, Error> {
        let result = if is_worker() {
            self.serve()
        } else {
            self.take_paths().map_err(|error| error.at(Location::caller()))
        };
        EARLIER.with_borrow_mut(|earlier| earlier.push(result.clone()));
        result
    }

    /// In a worker, an audit before the one that started it gives the result that it gave.
    fn serve(self) -> Result<AuditReport, Error> {
        let file = std::env::var_os(EARLIER_VARIABLE).and_then(|path| std::fs::read(path).ok());
        let earlier: Vec<_> =
            file.and_then(|file| serde_json::from_slice(&file).ok()).unwrap_or_default();
        earlier.into_iter().nth(EARLIER.with_borrow(Vec::len)).unwrap_or_else(|| {
            serve_if_worker(move |env| (self.app)(env));
            unreachable!("a worker never returns")
        })
    }

    #[track_caller]
    fn take_paths(&self) -> Result<AuditReport, Error> {
        if is_isolated() {
            return Err(Error::invalid("an audit starts processes of its own")
                .help("take `isolated` off this test"));
        }
        let mut launcher = Launcher::this_test(project_root())?;
        let write_earlier = || {
            let mut file = tempfile::NamedTempFile::new().map_err(blame_tmpdir)?;
            file.write_all(&EARLIER.with_borrow(serde_json::to_vec)?)?;
            std::io::Result::Ok(file)
        };
        let earlier = write_earlier()
            .map_err(|error| Error::invalid(format!("cannot write a temporary file: {error}")))?;
        launcher.env.push((EARLIER_VARIABLE.into(), earlier.path().into()));
        let auditor = Auditor {
            launcher: &launcher,
            scenarios: &launcher.root.join("scenarios"),
            progress: &|_, _| (),
        };
        let audit = auditor.audit(&self.args)?;
        let report = audit.report();
        if report.verdict != Verdict::Passed {
            let (name, failure) = (trace_name(Location::caller()), report.to_string());
            eprintln!(
                "{}",
                audit.recording().keep(&launcher.root, TraceKind::Audit, &name, failure)
            );
        }
        Ok(report)
    }
}
