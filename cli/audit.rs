//! The `audit` verb. Its workers are its own, so it has no use for the one that stays.

use std::path::Path;
use std::process::ExitCode;

use harness_test::driver::audit::Auditor;
use harness_test::driver::trace_file::{StoredTrace, TraceKind};
use harness_test::driver::verbs::{AuditArgs, Command};
use harness_test::{Error, Verdict};
use indicatif::{ProgressBar, ProgressStyle};

use crate::files::cannot;
use crate::output::{OutputFormat, say_in_colour};
use crate::project::Project;
use crate::traces::{as_typed, write_page};

pub(crate) fn run(args: AuditArgs, output: OutputFormat) -> Result<ExitCode, Error> {
    let mut command = Command::Audit(args);
    command.load(Path::new(""))?;
    let Command::Audit(args) = command else { unreachable!("loading keeps the verb") };
    let project = Project::find()?;
    let launcher = project.build()?;
    // It draws nothing unless standard error is a terminal.
    let style = ProgressStyle::with_template("auditing {bar:30} {pos}/{len}");
    let bar = ProgressBar::new(0).with_style(style.expect("the template is valid"));
    let progress = |done: usize, known: usize| {
        bar.set_length(known as u64);
        bar.set_position(done as u64);
    };
    let scenarios = launcher.root.join(project.scenario_folder());
    let record =
        Auditor { launcher: &launcher, scenarios: &scenarios, progress: &progress }.audit(&args);
    bar.finish_and_clear();
    let record = record?;
    let report = record.report();
    match output {
        OutputFormat::Text => say_in_colour(format_args!("{report:#}")),
        _ => output.show(&serde_json::json!(report), ""),
    }
    let (store, has_passed) = (project.store(), report.verdict == Verdict::Passed);
    let failure = (!has_passed).then(|| format!("the audit did not pass\n{report}"));
    let kept = record.recording().save(&store, TraceKind::Audit, &args.agent, failure);
    match (kept.map_err(cannot("keep the audit's trace in", store.dir())), &args.html) {
        (kept, Some(page)) => write_page(&StoredTrace::read(&kept?)?, page)?,
        (Ok(trace), None) if output == OutputFormat::Text => {
            eprintln!("audit trace: {}", as_typed(&trace));
        }
        (Ok(_), None) => {}
        (Err(error), None) => eprintln!("warning: {error}"),
    }
    Ok(if has_passed { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
