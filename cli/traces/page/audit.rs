//! An audit on the page: the grid of paths, the findings, and the walks of the chosen path.

use harness_test::{AuditReport, Finding, PathResult, PathStatus};

use super::html::Html;
use super::section;
use crate::output::name_of;
use crate::traces::timeline::Section;

pub(super) fn write(html: &mut Html, report: &AuditReport, sections: &[Section<'_>]) {
    let paths: Vec<_> = report.paths.iter().enumerate().collect();
    html.with("nav", &[("id", "paths"), ("aria-label", "Paths")], |html| {
        for of_tool in paths.chunk_by(|(_, a), (_, b)| a.tool == b.tool) {
            html.leaf("h2.tool", &of_tool[0].1.tool);
            html.within("div.grid", |html| {
                of_tool.iter().for_each(|&(at, path)| tile(html, at, path));
            });
        }
    });
    for finding in &report.findings {
        let kind = if finding.allowed { "allowed" } else { "fault" };
        finding_card(html, kind, finding, &paths);
    }
    report.warnings.iter().for_each(|warning| finding_card(html, "warning", warning, &paths));
    for tool in &report.uncovered {
        html.leaf("p.muted", &format!("Not covered: no scenario shows {tool} suspending."));
    }
    report.notes.iter().for_each(|note| html.leaf("p.muted", &format!("Note: {note}")));
    let first = paths.iter().position(|(_, path)| path.status == PathStatus::Failed).unwrap_or(0);
    for &(at, path) in &paths {
        let tag = if at == first { "section.path.first" } else { "section.path" };
        html.with(tag, &[("id", &format!("path-{at}"))], |html| walks(html, path, sections));
    }
}

fn tile(html: &mut Html, at: usize, path: &PathResult) {
    let status = &name_of(path.status);
    html.with("a.tile", &[("href", &format!("#path-{at}")), ("data-status", status)], |html| {
        html.leaf("b", &path.path);
        html.leaf("span", status);
    });
}

fn finding_card(html: &mut Html, kind: &str, finding: &Finding, paths: &[(usize, &PathResult)]) {
    html.with("article.card", &[("data-status", kind)], |html| {
        html.within("h3", |html| {
            html.badge(kind);
            html.text(&format!("{} in {}", finding.check, finding.tool));
        });
        html.within("dl", |html| {
            html.field("Did", |html| html.text(&finding.did));
            html.field("Expected", |html| html.text(&finding.expected));
            html.field("Instead", |html| html.leaf("pre", &finding.observed.join("\n")));
            html.field("Seen on", |html| {
                let shows_it = |path: &PathResult| {
                    let name = &path.path;
                    path.tool == finding.tool
                        && (*name == finding.path || finding.other_paths.contains(name))
                };
                for (at, path) in paths.iter().filter(|(_, path)| shows_it(path)) {
                    html.with("a.chip", &[("href", &format!("#path-{at}"))], |html| {
                        html.text(&path.path);
                    });
                }
            });
            // Only its scenario has the set-up that the command may need.
            match finding.scenario.lines().count() > 2 {
                true => html.field("Scenario", |html| html.leaf("pre", &finding.scenario)),
                false => html.field("Again", |html| {
                    html.leaf("code", &format!("cargo harness {}", finding.command));
                }),
            }
        });
    });
}

fn walks(html: &mut Html, path: &PathResult, sections: &[Section<'_>]) {
    html.within("h2", |html| {
        html.text(&format!("{} on {}", path.tool, path.path));
        html.badge(&name_of(path.status));
        html.with("a.back", &[("href", "#paths")], |html| html.text("All paths"));
    });
    path.reason.iter().for_each(|reason| html.leaf("p.muted", reason));
    let on_path = sections.iter().enumerate().filter_map(|(number, section)| {
        let walk = section.walk.filter(|walk| path.tool == walk.tool && path.path == walk.path)?;
        Some((number, section, walk))
    });
    for (at, (number, section, walk)) in on_path.enumerate() {
        html.with("details.box", if at == 0 { &[("open", "")] } else { &[] }, |html| {
            html.leaf("summary", &format!("Walk {}: {}", at + 1, walk.did));
            section::write(html, number, section);
        });
    }
}
