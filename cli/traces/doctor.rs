//! `doctor`: what went wrong in a trace, and what is wrong with its file.

use harness_test::driver::trace_file::{DamageKind, Record, StoredTrace};
use mock::messages::{count, shorten};
use serde::Serialize;
use serde_json::json;

use super::as_typed;
use super::timeline::Timeline;
use crate::output::OutputFormat;

#[derive(Serialize)]
struct StoredFailure<'a> {
    line: usize,
    kind: &'a str,
    message: String,
}

/// Returns whether there was nothing to report.
pub(super) fn run(trace: &StoredTrace, output: OutputFormat) -> bool {
    let timeline = Timeline::of(trace);
    let failures = failures(&timeline);
    // Whether a line that can be read is the one that was written is for `verify` to say.
    let invalid: Vec<_> =
        timeline.damage.iter().filter(|damage| damage.kind != DamageKind::BrokenChain).collect();
    let events = trace.lines.iter().filter(|line| matches!(line.record, Record::Event(_))).count();
    let file = as_typed(&trace.path);

    let failed = failures.iter().map(|it| (it.line, format!("{}: {}", it.kind, it.message)));
    let mut lines: Vec<_> =
        failed.chain(invalid.iter().map(|it| (it.line, it.message.clone()))).collect();
    lines.sort_by_key(|(line, _)| *line);
    let lines = lines.iter().map(|(line, what)| {
        format!("{file}:{line}: {}\n", shorten(what.lines().next().unwrap_or_default(), 200))
    });
    let sum = [
        count(events, "event", "events"),
        count(failures.len(), "failure", "failures"),
        count(invalid.len(), "unreadable line", "unreadable lines"),
    ];
    let report = json!({
        "file": file,
        "eventCount": events,
        "failureCount": failures.len(),
        "invalidEventCount": invalid.len(),
        "failures": failures,
        "invalidEvents": invalid,
    });
    output.show(&report, lines.collect::<String>() + &sum.join(", "));
    failures.is_empty() && invalid.is_empty()
}

fn failures<'a>(timeline: &'a Timeline<'_>) -> Vec<StoredFailure<'a>> {
    // An audit provokes failures on purpose, and its verdict says whether they were handled.
    let sections = timeline.sections.iter().filter(|section| section.walk.is_none());
    let in_rows = sections.flat_map(|section| &section.rows).filter_map(|row| {
        Some(StoredFailure {
            line: row.line,
            kind: row.failure.as_deref()?,
            message: row.summary(),
        })
    });
    let of_the_test = timeline.failure.map(|(line, why)| StoredFailure {
        line,
        kind: "test_failed",
        message: why.trim_start_matches("error: ").to_owned(),
    });
    in_rows.chain(of_the_test).collect()
}
