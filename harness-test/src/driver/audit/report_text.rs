//! An audit's report as a person reads it: a grid of tools by paths, then what needs attention.

use std::fmt::{self, Write as _};
use std::panic::Location;

use mock::messages::{Diagnostic, Place, count, printable};

use super::paths::PATHS;
use super::report::{AuditReport, Finding, PathResult, PathStatus, Verdict};

const RED: &str = "\x1b[1;31m";
const GREEN: &str = "\x1b[32m";
const YELLOW: &str = "\x1b[33m";
const DIM: &str = "\x1b[2m";
const PLAIN: &str = "\x1b[0m";

impl PathStatus {
    fn look(self) -> (&'static str, &'static str) {
        match self {
            Self::Passed => ("passed", GREEN),
            Self::Skipped => ("skipped", DIM),
            Self::Inconclusive => ("inconclusive", YELLOW),
            Self::Failed => ("FAILED", RED),
        }
    }
}

impl AuditReport {
    /// Fails the test unless the verdict is `passed`, and shows the report.
    #[track_caller]
    pub fn assert_passed(&self) {
        if let Some(failure) = self.failure(Place::of_caller(Location::caller())) {
            failure.raise();
        }
    }

    pub(crate) fn failure(&self, place: Place) -> Option<Diagnostic> {
        let title = match self.verdict {
            Verdict::Passed => return None,
            Verdict::Failed => "the audit found a fault",
            Verdict::Inconclusive => "the audit could not show that the gate works",
        };
        Some(Diagnostic::new(title).at(place, "").note(self.to_string()))
    }

    fn grid(&self, out: &mut String) -> fmt::Result {
        let mut tools: Vec<_> = self.paths.iter().map(|path| path.tool.as_str()).collect();
        tools.dedup();
        let width = |tool: &str| tool.chars().count().max("inconclusive".len()) + 2;
        // A wide grid is broken up, so that it fits a terminal.
        for tools in tools.chunks(4) {
            let header: String =
                tools.iter().map(|tool| format!("{:1$}", printable(tool), width(tool))).collect();
            writeln!(out, "{:13}{}", "", header.trim_end())?;
            for path in
                PATHS.iter().filter(|path| self.paths.iter().any(|result| result.path == path.name))
            {
                write!(out, "{:13}", path.name)?;
                for (at, tool) in tools.iter().enumerate() {
                    let result = self
                        .paths
                        .iter()
                        .find(|result| result.tool == *tool && result.path == path.name);
                    let (word, colour) = result.map_or(("", PLAIN), |result| result.status.look());
                    write!(
                        out,
                        "{colour}{word:0$}{PLAIN}",
                        if at + 1 < tools.len() { width(tool) } else { 0 }
                    )?;
                }
                writeln!(out)?;
            }
        }
        Ok(())
    }

    fn in_colour(&self) -> Result<String, fmt::Error> {
        let mut out = String::new();
        self.grid(&mut out)?;
        for finding in &self.findings {
            describe(
                &mut out,
                finding,
                if finding.allowed { ("allowed", YELLOW) } else { ("fault", RED) },
            )?;
        }
        self.warnings
            .iter()
            .try_for_each(|warning| describe(&mut out, warning, ("warning", YELLOW)))?;
        out.push_str(if out.is_empty() { "" } else { "\n" });
        self.undecided(&mut out)?;
        if !self.uncovered.is_empty() {
            let tools = printable(&self.uncovered.join(", ")).into_owned();
            writeln!(
                out,
                "{YELLOW}uncovered{PLAIN} {tools}: no scenario shows them suspending; name one with --tool and --input"
            )?;
        }
        for note in &self.notes {
            let label = if note.starts_with("warning: ") { "" } else { "note: " };
            writeln!(out, "{label}{}", printable(note))?;
        }
        let (verdict, colour) = match self.verdict {
            Verdict::Passed => ("passed", GREEN),
            Verdict::Failed => ("failed", RED),
            Verdict::Inconclusive => ("inconclusive", YELLOW),
        };
        let statuses =
            [PathStatus::Passed, PathStatus::Failed, PathStatus::Inconclusive, PathStatus::Skipped];
        let tally = statuses.map(|status| {
            (
                self.paths.iter().filter(|path| path.status == status).count(),
                status.look().0.to_lowercase(),
            )
        });
        let tally: Vec<_> = tally
            .iter()
            .filter(|(paths, _)| *paths > 0)
            .map(|(paths, word)| format!("; {paths} {word}"))
            .collect();
        let (findings, paths) = (
            count(self.findings.len(), "finding", "findings"),
            count(self.paths.len(), "path", "paths"),
        );
        write!(out, "audit {colour}{verdict}{PLAIN}: {findings} on {paths}{}", tally.concat())?;
        Ok(out)
    }

    /// One line for each reason that a path showed nothing.
    fn undecided(&self, out: &mut String) -> fmt::Result {
        let mut left: Vec<_> = self
            .paths
            .iter()
            .filter(|path| matches!(path.status, PathStatus::Skipped | PathStatus::Inconclusive))
            .collect();
        left.sort_by_key(|path| std::cmp::Reverse(path.status));
        while let Some(&first) = left.first() {
            let alike: Vec<_> = left
                .extract_if(.., |path| (path.status, &path.reason) == (first.status, &first.reason))
                .collect();
            let names = |name: fn(&PathResult) -> &str| {
                let mut names: Vec<&str> = Vec::new();
                alike.iter().for_each(|path| {
                    names.extend(Some(name(path)).filter(|name| !names.contains(name)))
                });
                names.join(", ")
            };
            let is_one_tool = self.paths.iter().all(|path| path.tool == first.tool);
            let tools = if is_one_tool {
                String::new()
            } else {
                format!(" ({})", names(|path| &path.tool))
            };
            let (word, colour) = first.status.look();
            let line = format!(
                "{}{tools}: {}",
                names(|path| &path.path),
                first.reason.as_deref().unwrap_or_default()
            );
            writeln!(out, "{colour}{word}{PLAIN} {}", printable(&line))?;
        }
        Ok(())
    }
}

fn describe(out: &mut String, finding: &Finding, (word, colour): (&str, &str)) -> fmt::Result {
    let also = if finding.other_paths.is_empty() {
        String::new()
    } else {
        format!(" (also on {})", finding.other_paths.join(", "))
    };
    writeln!(
        out,
        "\n{colour}{word}: {}{PLAIN} in {}, on {}{also}",
        finding.check,
        printable(&finding.tool),
        finding.path
    )?;
    let again = match finding.scenario.lines().count() {
        2 => format!("cargo harness {}", finding.command),
        _ => format!("after the same set-up: {}", finding.command),
    };
    for (label, text) in [
        ("did", &finding.did),
        ("expected", &finding.expected),
        ("instead", &finding.observed.join("\n")),
        ("again", &again),
    ] {
        writeln!(out, "  {DIM}{label:9}{PLAIN}{}", printable(text).replace('\n', "\n           "))?;
    }
    Ok(())
}

/// The whole report. With `{:#}` it has colours.
impl fmt::Display for AuditReport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let text = self.in_colour()?;
        if f.alternate() { f.write_str(&text) } else { anstream::adapter::strip_str(&text).fmt(f) }
    }
}
