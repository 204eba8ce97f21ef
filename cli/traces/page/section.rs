//! One app's life on the page, in four tabs.

use std::sync::Arc;

use harness_test::driver::events::RequestDelta;
use harness_test::driver::json::{parse_or_text, pretty};
use harness_test::{Change, Part};
use mock::messages::{count, inline, shorten};
use serde_json::{Value, json};

use super::html::Html;
use crate::output::name_of;
use crate::traces::timeline::{Located, Row, Section, ShownAsk, Tone};

/// Text of more characters than this is folded away.
const LONGEST_UNFOLDED: usize = 220;

/// Text is cut after this many, so that a page stays small enough to attach.
const LONGEST_SHOWN: usize = 100_000;

/// `number` sets its tabs apart from every other section's.
pub(super) fn write(html: &mut Html, number: usize, section: &Section<'_>) {
    let tabs = [
        ("timeline", "Timeline", None),
        ("asks", "What the approver saw", Some(section.asks.len())),
        ("requests", "What the model was sent", Some(section.requests.len())),
        ("changes", "State changes", Some(section.changes.len())),
    ];
    html.with("div.tabs", &[("role", "radiogroup"), ("aria-label", "View")], |html| {
        for (value, title, size) in tabs {
            html.within("label", |html| {
                let name = format!("view-{number}");
                let radio =
                    [("type", "radio"), ("name", &*name), ("value", value), ("checked", "")];
                html.open("input", if size.is_none() { &radio } else { &radio[..3] });
                html.text(title);
                size.into_iter().for_each(|size| html.leaf("small", &size.to_string()));
            });
        }
    });
    html.within("div.panel.timeline", |html| html.batched(section.outline(), timeline_row));
    html.within("div.panel.asks", |html| {
        html.batched(&section.asks, |html, it| ask(html, it, &section.rows));
    });
    html.within("div.panel.requests", |html| {
        html.batched(section.requests.iter().enumerate(), request);
    });
    html.within("div.panel.changes", |html| html.batched(&section.changes, change));
}

fn timeline_row(html: &mut Html, (shared, row): (usize, &Row)) {
    const AT_DEPTH: [&str; 4] = ["div.says", "div.says.d1", "div.says.d2", "div.says.d3"];
    for (depth, heading) in row.under.iter().enumerate().skip(shared) {
        html.within("div.row.heading", |html| html.leaf(AT_DEPTH[depth], heading));
    }
    html.with("div.row", &[("data-tone", tone(row))], |html| {
        html.with("i", &[("title", "Its line in the trace")], |html| {
            html.text(&row.line.to_string());
        });
        html.within(AT_DEPTH[row.under.len()], |html| {
            html.leaf("b", &row.label);
            html.within("div", |html| says(html, row));
        });
        html.leaf("time", &row.clock);
    });
}

fn tone(row: &Row) -> &'static str {
    match row.tone {
        Tone::Plain => "plain",
        Tone::Command => "command",
        Tone::Person => "person",
        Tone::Model => "model",
        Tone::Waiting => "waiting",
        Tone::Change => "change",
        Tone::Good => "good",
        Tone::Bad => "bad",
    }
}

fn says(html: &mut Html, row: &Row) {
    if !row.text.is_empty() {
        folded(html, &row.text, || row.text.clone());
        html.text(" ");
    }
    row.value.iter().for_each(|it| value(html, it));
}

fn value(html: &mut Html, value: &Value) {
    match value {
        Value::String(text) if !text.is_empty() => folded(html, text, || text.clone()),
        _ => folded(html, &inline(value), || pretty(value)),
    }
}

/// `short` if it is, and otherwise its start, which opens to `whole`.
fn folded(html: &mut Html, short: &str, whole: impl FnOnce() -> String) {
    if short.chars().nth(LONGEST_UNFOLDED).is_none() {
        return html.leaf("code", short.trim_end());
    }
    html.within("details.long", |html| {
        html.leaf("summary", &shorten(short, LONGEST_UNFOLDED / 2));
        let whole = whole();
        let shown = shorten(&whole, LONGEST_SHOWN);
        html.leaf("pre", &shown);
        if shown != whole {
            html.leaf("p.muted", &format!("The trace has all {} bytes of it.", whole.len()));
        }
    });
}

/// A card's heading, with where its subject is in the trace.
fn heading<T>(html: &mut Html, title: &str, located: &Located<T>) {
    html.within("h4", |html| {
        html.text(title);
        let run = located.run.as_ref().map_or_default(|run| format!("run {run} · "));
        html.leaf("small", &format!("{run}line {}", located.line));
    });
}

fn ask(html: &mut Html, located: &Located<ShownAsk>, rows: &[Row]) {
    let ShownAsk { event, input, sequel } = &located.it;
    let content = &event.content;
    html.within("article", |html| {
        let (tool, name, id) = (&event.tool, &content.suspend_name, &event.id);
        heading(html, &format!("{tool} asks for {name} ({id})"), located);
        html.within("dl", |html| {
            html.field("shown", |html| {
                html.leaf("pre.shown", &shorten(&pretty(&content.payload), LONGEST_SHOWN));
            });
            input.iter().for_each(|input| html.field("for the input", |html| value(html, input)));
            html.field("takes", |html| value(html, &content.resume_schema));
            for row in sequel.iter().map(|&row| &rows[row]) {
                html.field(&row.label, |html| says(html, row));
            }
        });
        if sequel.is_empty() {
            html.leaf("p.muted", "It was not answered.");
        }
    });
}

fn request(html: &mut Html, (at, located): (usize, &Located<Arc<RequestDelta>>)) {
    let request = &located.it;
    let kind = if request.side { "Side call" } else { "Request" };
    html.within("article", |html| {
        heading(html, &format!("{kind} {} to {}", at + 1, request.model), located);
        html.within("dl", |html| {
            html.field("system", |html| match &request.system {
                Some(prompt) => value(html, &json!(prompt)),
                None => html.leaf("span.muted", "as before"),
            });
            html.field("tools", |html| match &request.tools {
                Some(tools) => {
                    let names: Vec<_> = tools.iter().map(|tool| &*tool.name).collect();
                    html.within("details.long", |html| {
                        html.leaf(
                            "summary",
                            &if names.is_empty() { "none".into() } else { names.join(", ") },
                        );
                        html.leaf("pre", &shorten(&pretty(&json!(tools)), LONGEST_SHOWN));
                    });
                }
                None => html.leaf("span.muted", "as before"),
            });
            if request.kept > 0 {
                let kept = count(request.kept, "message", "messages");
                html.field("history", |html| {
                    html.leaf("span.muted", &format!("{kept} as in this thread's last request"));
                });
            }
            for message in &request.added {
                message.parts.iter().for_each(|it| part(html, &name_of(message.role), it));
            }
        });
    });
}

fn part(html: &mut Html, role: &str, part: &Part) {
    let (does, what) = match part {
        Part::Text { text } => (String::new(), json!(text)),
        Part::Reasoning { text } => (" reasons".into(), json!(text)),
        Part::Call { tool, arguments, .. } => (format!(" calls {tool}"), parse_or_text(arguments)),
        Part::Result { output, is_error: Some(true), .. } => {
            (" fails".into(), parse_or_text(output))
        }
        Part::Result { output, .. } => (" returns".into(), parse_or_text(output)),
        _ => (" attaches".into(), json!(part)),
    };
    html.field(&format!("{role}{does}"), |html| value(html, &what));
}

fn change(html: &mut Html, located: &Located<Change>) {
    let (Change { path, from, to }, described) = (&located.it, located.it.to_string());
    html.within("article", |html| {
        heading(html, if path.is_empty() { "the whole state" } else { path }, located);
        // Text of several lines, such as a file, is described by a diff under its path.
        if let Some(diff) = described.strip_prefix(&format!("{path}:\n")) {
            return shorten(diff, LONGEST_SHOWN).lines().for_each(|line| diff_line(html, line));
        }
        for (tag, side) in [(WAS, from), (IS, to)] {
            // A string keeps its quotes, since "1" is not 1.
            let Some(side) = side else { continue };
            html.within(tag, |html| folded(html, &inline(side), || pretty(side)));
        }
    });
}

const WAS: &str = "div.side.was";
const IS: &str = "div.side.is";

fn diff_line(html: &mut Html, line: &str) {
    let (tag, text) = match line.split_at_checked(3) {
        Some(("  -", text)) => (WAS, text),
        Some(("  +", text)) => (IS, text),
        Some(("   ", text)) => ("div.side", text),
        _ => ("div.side.muted", line.trim_start()),
    };
    html.within(tag, |html| html.leaf("code", text));
}
