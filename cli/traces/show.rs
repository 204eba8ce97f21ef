//! `trace`: one stored trace, in the form that is asked for.

use std::fmt::Write as _;
use std::path::{Path, PathBuf};

use clap::{Args, ValueEnum};
use harness_test::driver::json::{is_within, parse_pointer};
use harness_test::driver::trace_file::{Record, StoredTrace, TraceKind};
use harness_test::{Change, Error};
use mock::messages::{count, printable, shorten};
use serde_json::json;

use super::timeline::{Located, Timeline};
use super::{Which, as_typed, store, write_page};
use crate::output::{OutputFormat, say};

/// The most characters of a row that a terminal is shown.
const LONGEST_ROW: usize = 600;

#[derive(Args)]
pub(crate) struct Show {
    #[command(flatten)]
    which: Which,
    /// How to print it [default: pretty on a terminal, and ndjson otherwise]
    #[arg(long, group = "view")]
    format: Option<Format>,
    /// Write it as one page, which needs no other file and no network
    #[arg(long, value_name = "FILE", group = "view")]
    html: Option<PathBuf>,
    /// Show only the changes to this part of the state
    #[arg(long, value_name = "POINTER", value_parser = parse_pointer, group = "view")]
    path: Option<String>,
    /// List the files and large values that are stored beside it
    #[arg(long, group = "view")]
    files: bool,
    /// List the project's traces, oldest first
    #[arg(long, group = "view", conflicts_with_all = ["file", "generation"])]
    list: bool,
}

#[derive(Clone, Copy, ValueEnum)]
enum Format {
    /// A line of JSON for each line of the file, with large values in place
    Ndjson,
    /// A timeline by run, model step and tool call
    Pretty,
}

impl Show {
    pub(super) fn run(self, output: OutputFormat) -> Result<(), Error> {
        if self.list {
            return list(output);
        }
        let trace = self.which.read()?;
        let timeline = Timeline::of(&trace);
        match (self.html, self.path, self.format) {
            (Some(file), ..) => {
                write_page(&trace, &file)?;
                output.show(
                    &json!({ "html": file.to_string_lossy() }),
                    format!("wrote {}", file.display()),
                );
            }
            (_, Some(pointer), _) => changes(&timeline, &pointer, output),
            _ if self.files => files(&trace, output),
            (.., Some(Format::Pretty)) => say(printable(&pretty(&timeline))),
            (.., None) if output == OutputFormat::Text => say(printable(&pretty(&timeline))),
            _ => trace.lines.iter().for_each(|line| OutputFormat::Ndjson.show(&json!(line), "")),
        }
        if !timeline.damage.is_empty() {
            let faults = count(timeline.damage.len(), "fault", "faults");
            eprintln!("warning: the file has {faults}: `doctor` and `verify` give the lines");
        }
        Ok(())
    }
}

fn pretty(timeline: &Timeline<'_>) -> String {
    let mut text = timeline.title.clone();
    for section in &timeline.sections {
        text.push('\n');
        if timeline.sections.len() > 1 {
            write!(text, "\n== {}", section.title).ok();
        }
        let clock_width = section.rows.iter().map(|row| row.clock.len()).max().unwrap_or(0);
        let mut add = |place: [&str; 2], depth: usize, words: &str| {
            let [line, clock] = place;
            let margin = format!("{line:>5} {clock:clock_width$} {:1$}", "", depth * 2);
            // An app's own lines stay right of the margin, where they cannot pass for rows.
            let words =
                shorten(words, LONGEST_ROW).replace('\n', &format!("\n{:1$}| ", "", margin.len()));
            write!(text, "\n{margin}{}", words.trim_end()).ok();
        };
        for (shared, row) in section.outline() {
            for (depth, heading) in row.under.iter().enumerate().skip(shared) {
                add(["", ""], depth, heading);
            }
            let colon = if row.failure.is_some() { ":" } else { "" };
            let words = format!("{}{colon} {}", row.label, row.summary());
            add([&row.line.to_string(), &row.clock], row.under.len(), &words);
        }
    }
    if let Some((_, why)) = timeline.failure {
        write!(text, "\n\n{why}").ok();
    }
    text
}

fn changes(timeline: &Timeline<'_>, pointer: &str, output: OutputFormat) {
    let (mut found, mut lines) = (Vec::new(), Vec::new());
    for Located { line, run, it } in timeline.sections.iter().flat_map(|section| &section.changes) {
        let Some(change) = at(it, pointer) else { continue };
        lines.push(format!(
            "line {line}, {}: {change}",
            run.as_deref().unwrap_or("outside any run")
        ));
        let mut entry = json!(change);
        (entry["line"], entry["runId"]) = (json!(line), json!(run));
        found.push(entry);
    }
    output.show(&json!({ "path": pointer, "changes": found }), or_none(&lines));
}

/// What a change did at or under `pointer`.
fn at(change: &Change, pointer: &str) -> Option<Change> {
    if is_within(&change.path, pointer) {
        return Some(change.clone());
    }
    let inner = pointer.strip_prefix(&change.path)?;
    let [from, to] = [&change.from, &change.to].map(|side| side.as_ref()?.pointer(inner).cloned());
    (from != to).then(|| Change { path: pointer.to_owned(), from, to })
}

fn files(trace: &StoredTrace, output: OutputFormat) {
    let named = trace.lines.iter().flat_map(|line| match &line.record {
        Record::Command(issued) => &issued.files[..],
        _ => &[],
    });
    let named = named.map(|file| (Some(&*file.path), &file.sha256));
    let (mut entries, mut lines) = (Vec::new(), Vec::new());
    for (name, sha256) in named.chain(trace.values.iter().map(|hash| (None, hash))) {
        let stored = as_typed(&trace.file_path(sha256));
        let bytes = trace.file(sha256).ok().map(|content| content.len());
        entries.push(json!({ "name": name, "sha256": sha256, "bytes": bytes, "stored": stored }));
        let size = bytes.map_or("lost".into(), |bytes| format!("{bytes} bytes"));
        let name = name.unwrap_or(Path::new("a large value")).display();
        lines.push(format!("{name} ({size}): {stored}"));
    }
    output.show(&json!({ "files": entries }), or_none(&lines));
}

fn list(output: OutputFormat) -> Result<(), Error> {
    let paths: Vec<_> =
        store()?.traces(&TraceKind::ALL).iter().map(|path| as_typed(path)).collect();
    output.show(&json!({ "traces": paths }), or_none(&paths));
    Ok(())
}

fn or_none(lines: &[String]) -> String {
    if lines.is_empty() { "none".into() } else { lines.join("\n") }
}
