//! A trace as one HTML page. It has no script, so it also works where a CI server forbids them.

mod audit;
mod html;
mod section;

use std::path::Path;

use harness_test::Error;
use harness_test::driver::trace_file::{Record, StoredTrace};
use mock::messages::count;

use self::html::Html;
use super::timeline::Timeline;
use super::verify::Verified;
use crate::files::cannot;
use crate::output::name_of;

const HEAD: &str = concat!(
    r#"<meta charset="utf-8">"#,
    r#"<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">"#,
    r#"<meta name="viewport" content="width=device-width, initial-scale=1">"#,
    "<style>",
    include_str!("style.css"),
    "</style>",
);

/// The most problems of a damaged file that the page lists.
const PROBLEMS_SHOWN: usize = 20;

pub(crate) fn write_page(trace: &StoredTrace, file: &Path) -> Result<(), Error> {
    if file.canonicalize().is_ok_and(|file| trace.path.canonicalize().is_ok_and(|it| it == file)) {
        return Err(Error::invalid("the page would overwrite its own trace")
            .help("give `--html` another name"));
    }
    let (timeline, mut html) = (Timeline::of(trace), Html::default());
    html.markup("<!doctype html>");
    html.with("html", &[("lang", "en")], |html| {
        html.within("head", |html| {
            html.markup(HEAD);
            html.leaf("title", &timeline.title);
        });
        html.within("body", |html| html.within("main", |html| body(html, trace, &timeline)));
    });
    let folder = file.parent().unwrap_or(file);
    std::fs::create_dir_all(folder).map_err(cannot("make", folder))?;
    std::fs::write(file, html.0).map_err(cannot("write", file))
}

fn body(html: &mut Html, trace: &StoredTrace, timeline: &Timeline<'_>) {
    let verified = Verified::of(trace);
    html.within("header", |html| header(html, trace, timeline, &verified));
    if !verified.problems.is_empty() {
        html.with("section.card", &[("data-status", "inconclusive")], |html| {
            html.leaf("h3", "This trace did not pass verify");
            for problem in verified.problems.iter().take(PROBLEMS_SHOWN) {
                html.leaf("p", &format!("Line {}: {}", problem.line, problem.message));
            }
        });
    }
    if let Some(report) = &timeline.report {
        return audit::write(html, report, &timeline.sections);
    }
    if let Some((_, why)) = timeline.failure {
        html.with("pre.card.failure", &[("data-status", "failed"), ("tabindex", "0")], |html| {
            html.text(why);
        });
    }
    for (number, section) in timeline.sections.iter().enumerate() {
        if timeline.sections.len() > 1 {
            html.leaf("h2", &section.title);
        }
        html.within("section.box", |html| section::write(html, number, section));
    }
}

fn header(html: &mut Html, trace: &StoredTrace, timeline: &Timeline<'_>, verified: &Verified) {
    let has_ended = trace.lines.last().is_some_and(|line| matches!(line.record, Record::End(_)));
    let verdict = match (&timeline.report, timeline.failure) {
        (Some(report), _) => Some(name_of(report.verdict)),
        (_, Some(_)) => Some("failed".into()),
        _ => has_ended.then(|| "passed".into()),
    };
    html.within("h1", |html| {
        match trace.header() {
            Some(header) => {
                html.leaf("small", &header.of.to_string());
                html.leaf("span", &header.name);
            }
            None => html.text(&timeline.title),
        }
        verdict.iter().for_each(|verdict| html.badge(verdict));
    });
    let events = trace.lines.iter().filter(|line| matches!(line.record, Record::Event(_))).count();
    let started = trace.lines.iter().filter_map(|line| line.time.as_deref()?.get(..16)).min();
    let facts = [
        started.map(|time| format!("{} UTC", time.replace('T', " "))),
        Some(count(events, "event", "events")),
        verified.problems.is_empty().then(|| "outcomes and hash chain verified".to_owned()),
        trace.header().map(|header| header.writer.clone()),
    ];
    html.leaf("p.muted", &facts.into_iter().flatten().collect::<Vec<_>>().join(" · "));
}
