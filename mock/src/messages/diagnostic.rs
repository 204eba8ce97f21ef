//! Draws a failure as a compiler would: the user's line, a caret, then what happened instead.

use std::any::Any;
use std::fmt::{self, Write as _};
use std::ops::Range;
use std::panic::Location;
use std::path::Path;

use annotate_snippets::{AnnotationKind, Level, Renderer, Snippet};
use serde::{Deserialize, Serialize};

use super::text::{list, nearest, printable, shorten};

/// A place in a user's file.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Place {
    /// The file, as the user would name it.
    pub path: String,
    /// The number of the first line of `source`.
    pub line: usize,
    /// The lines to show.
    pub source: String,
    /// The bytes of `source` to underline.
    pub span: Range<usize>,
}

impl Place {
    /// The word at a Rust call site. `source` is empty where the file is not at hand.
    pub fn of_caller(caller: &Location<'_>) -> Self {
        // The path is relative to the workspace, and a test runs in one of its packages.
        let package = std::env::var_os("CARGO_MANIFEST_DIR").unwrap_or_default();
        let line = caller.line() as usize;
        let source = Path::new(&package)
            .ancestors()
            .find_map(|root| std::fs::read_to_string(root.join(caller.file())).ok())
            .and_then(|file| file.lines().nth(line - 1).map(str::to_owned))
            .unwrap_or_default();
        let start =
            source.char_indices().nth(caller.column() as usize - 1).map_or_default(|(at, _)| at);
        let word = source[start..].split(|c: char| !c.is_alphanumeric() && c != '_').next();
        let span = start..start + word.map_or_default(str::len);
        Self { path: caller.file().to_owned(), line, source, span }
    }
}

/// A failure, ready to print.
#[derive(Clone, Debug, Default)]
pub struct Diagnostic {
    /// What went wrong, in one line.
    pub title: String,
    /// The user's line.
    pub place: Option<Box<Place>>,
    /// Written beside the caret.
    pub label: String,
    /// What happened instead, then the next step.
    pub notes: Vec<String>,
}

impl Diagnostic {
    /// A failure with a title and no more.
    pub fn new(title: impl Into<String>) -> Self {
        Self { title: title.into(), ..Self::default() }
    }

    /// A name that is not among the `known` ones, with the likeliest fix.
    pub fn unknown<T: AsRef<str>>(
        kind: &str,
        given: &str,
        known: impl IntoIterator<Item = T>,
    ) -> Self {
        let known: Vec<T> = known.into_iter().collect();
        let failure = Self::new(format!("there is no {kind} named `{given}`"))
            .note(format!("the {kind}s are: {}", list(&known)));
        match nearest(given, &known) {
            Some(meant) => failure.help(format!("did you mean `{}`?", meant.as_ref())),
            None => failure,
        }
    }

    /// Points at the user's line.
    pub fn at(self, place: Place, label: impl Into<String>) -> Self {
        Self { place: Some(place.into()), label: label.into(), ..self }
    }

    /// Adds a line about what happened instead.
    pub fn note(mut self, note: impl Into<String>) -> Self {
        self.notes.push(note.into());
        self
    }

    /// Adds several such lines.
    pub fn notes(mut self, notes: impl IntoIterator<Item = String>) -> Self {
        self.notes.extend(notes);
        self
    }

    /// Adds the next step.
    pub fn help(self, next_step: impl fmt::Display) -> Self {
        self.note(format!("help: {next_step}"))
    }

    /// Fails the test. There is no backtrace, since the message already names the user's line.
    pub fn raise(self) -> ! {
        let message = self.to_string();
        eprintln!("{message}\n");
        std::panic::resume_unwind(Box::new(message))
    }
}

/// The text of a caught panic.
pub fn panic_message(payload: &(dyn Any + Send)) -> &str {
    let text = payload.downcast_ref::<&str>().copied();
    text.or(payload.downcast_ref::<String>().map(String::as_str)).unwrap_or("(no message)")
}

impl fmt::Display for Diagnostic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        // A title may quote a word of any length.
        let (first, rest) = self.title.split_at(self.title.find('\n').unwrap_or(self.title.len()));
        let title = shorten(first, 1000) + rest;
        let mut out = format!("error: {title}");
        let mut gutter = " ".to_owned();
        match &self.place {
            Some(place) if place.source.is_empty() => {
                write!(out, "\n --> {}:{}", place.path, place.line)?;
            }
            Some(place) => {
                let label = Some(self.label.as_str()).filter(|label| !label.is_empty());
                let snippet = Snippet::source(&place.source)
                    .path(&place.path)
                    .line_start(place.line)
                    .annotation(AnnotationKind::Primary.span(place.span.clone()).label(label));
                let group = Level::ERROR.primary_title(&*title).element(snippet);
                out = Renderer::plain().render(&[group]);
                let last_line = place.line + place.source[..place.span.end].matches('\n').count();
                gutter = " ".repeat(last_line.to_string().len());
                if !self.notes.is_empty() {
                    write!(out, "\n{gutter} |")?;
                }
            }
            None => {}
        }
        for note in &self.notes {
            let note = note.trim_end().replace('\n', &format!("\n{gutter}   "));
            write!(out, "\n{gutter} = {note}")?;
        }
        f.write_str(&printable(&out))
    }
}
