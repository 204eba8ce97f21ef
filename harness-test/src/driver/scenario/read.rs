//! Reads a scenario file, and those that it includes, before any of it runs.

use std::collections::HashMap;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock, Mutex};

use clap::error::{ContextKind, ErrorKind};
use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};
use mock::messages::{Diagnostic, Place, on_one_line};
use mock::serving::lock;

use super::expect::Expect;
use super::mask::Mask;
use super::words::{self, MOST_WORDS, Word};
use crate::driver::verbs::Command;
use crate::error::Error;
use crate::guard::secrets::redact;
use crate::json;
use crate::trace_file::CommandLine;
use crate::user_files::{read_regular_text, read_text};

const DEEPEST_INCLUDE: usize = 16;

/// The most lines, words, and bytes of text and files that a scenario has, with its includes.
const LARGEST: Size = [250_000, MOST_WORDS, 256 << 20];
type Size = [usize; 3];

/// How a command may start when it is pasted from a terminal.
const PROMPTS: &[&[&str]] = &[
    &["$"],
    &["cargo", "harness"],
    &["pnpm", "--silent", "harness"],
    &["pai-harness"],
    &["harness"],
];

#[derive(Parser)]
#[command(
    name = "",
    no_binary_name = true,
    disable_help_subcommand = true,
    disable_help_flag = true
)]
struct LineGrammar {
    #[command(subcommand)]
    statement: Statement,
    /// Accepted so that a pasted command runs as it is.
    #[arg(long, global = true, hide = true)]
    output: Option<String>,
}

/// What a line of a scenario says.
#[derive(Clone, Subcommand)]
pub(crate) enum Statement {
    #[command(flatten)]
    Command(Box<Command>),
    /// Check the last result
    Expect(Expect),
    /// Hide a changing value in the snapshot
    Mask(Mask),
    /// Run another file's commands here
    Include { file: PathBuf },
}

struct Source {
    /// As failures show it.
    name: String,
    folder: PathBuf,
    text: String,
}

/// A statement, and where it stands.
#[derive(Clone)]
pub struct Step {
    pub(crate) statement: Statement,
    pub(crate) words: Vec<Word>,
    /// The files that it names, as it names them.
    files: Vec<PathBuf>,
    source: Arc<Source>,
}

/// A scenario with its includes in place.
#[derive(Default)]
pub struct Scenario {
    /// Its statements, in order.
    pub steps: Vec<Step>,
}

impl Scenario {
    /// Reads the file at `path`. Failures show paths relative to `root`.
    pub fn read(path: &Path, root: &Path) -> Result<Self, Diagnostic> {
        Self::parse(read_regular_text(path).map_err(|error| error.diagnostic())?, path, root)
    }

    /// [`read`](Self::read), for a file that the user has named, which may be a pipe.
    pub fn read_named(path: &Path) -> Result<Self, Diagnostic> {
        Self::parse(read_text(path).map_err(|error| error.diagnostic())?, path, Path::new(""))
    }

    /// [`read`](Self::read), for a file whose `text` is at hand.
    pub(crate) fn parse(text: String, path: &Path, root: &Path) -> Result<Self, Diagnostic> {
        let mut reader = ScenarioReader {
            root,
            open: Vec::new(),
            scenario: Self::default(),
            has_result: false,
            size: [0; 3],
            included: HashMap::new(),
        };
        reader.enter(path).map_err(|error| error.diagnostic())?;
        reader.add(path, text)?;
        Ok(reader.scenario)
    }

    /// Its verbs, in order.
    pub fn commands(&self) -> impl Iterator<Item = (&Step, &Command)> {
        self.steps.iter().filter_map(|step| Some((step, step.command()?)))
    }
}

struct ScenarioReader<'a> {
    root: &'a Path,
    /// The files that are being read, outermost first.
    open: Vec<PathBuf>,
    scenario: Scenario,
    has_result: bool,
    size: Size,
    /// The steps and the size of each file that has been included, so that it is read once.
    included: HashMap<PathBuf, (Range<usize>, Size)>,
}

impl ScenarioReader<'_> {
    fn enter(&mut self, path: &Path) -> Result<(), Error> {
        let real = path.canonicalize().unwrap_or_else(|_| path.to_owned());
        if self.open.contains(&real) {
            return Err(Error::invalid("this file includes itself").help("break the cycle"));
        }
        if self.open.len() > DEEPEST_INCLUDE {
            return Err(Error::invalid(format!("includes may nest only {DEEPEST_INCLUDE} deep")));
        }
        self.open.push(real);
        Ok(())
    }

    fn grow(&mut self, by: Size) -> Result<(), Error> {
        self.size = std::array::from_fn(|at| self.size[at].saturating_add(by[at]));
        let limits = ["250,000 lines", "1,000,000 words", "256 MB"];
        let Some(over) = (0..3).find(|&at| self.size[at] > LARGEST[at]) else { return Ok(()) };
        Err(Error::invalid(format!("the scenario is over the limit of {}", limits[over]))
            .help("each use of a file counts: split it into several scenarios"))
    }

    fn include(&mut self, path: PathBuf, step: &Step) -> Result<(), Diagnostic> {
        let blame = |error: Error| error.diagnostic().at(step.place_of(step.words.last()), "");
        if let Some((steps, size)) = self.included.get(&path).cloned() {
            self.grow(size).map_err(blame)?;
            self.scenario.steps.extend_from_within(steps);
            return Ok(());
        }
        let (first, before) = (self.scenario.steps.len(), self.size);
        let text = read_regular_text(&path).map_err(blame)?;
        self.enter(&path).map_err(blame)?;
        self.add(&path, text)?;
        let size = std::array::from_fn(|at| self.size[at] - before[at]);
        self.included.insert(path, (first..self.scenario.steps.len(), size));
        Ok(())
    }

    fn add(&mut self, path: &Path, text: String) -> Result<(), Diagnostic> {
        let name = path.trim_prefix(self.root).display().to_string();
        let base = path.parent().unwrap_or(path);
        let source = Arc::new(Source { name, folder: base.to_owned(), text });
        let lines = words::split(&source.text).map_err(|error| {
            Diagnostic::new(error.message).at(source.place(error.span), "").help(error.help)
        })?;
        let size = [lines.len(), lines.iter().map(Vec::len).sum(), source.text.len()];
        self.grow(size).map_err(|error| error.diagnostic().note(format!("in {}", source.name)))?;
        for words in lines.into_iter().map(without_prompt).filter(|words| !words.is_empty()) {
            let statement = parse(&words).map_err(|error| explain(&error, &words, &source))?;
            let mut step = Step { statement, words, files: Vec::new(), source: source.clone() };
            let loaded = match &mut step.statement {
                Statement::Command(command) => {
                    self.has_result |= !matches!(**command, Command::Model(_));
                    step.files = command.clone().files();
                    command.load(base)
                }
                Statement::Expect(_) if !self.has_result => {
                    Err(Error::invalid("there is no result to check yet")
                        .help("put `expect` after the command that it checks"))
                }
                Statement::Expect(expect) => expect.load(base),
                Statement::Mask(_) => Ok(()),
                Statement::Include { file } => {
                    self.include(base.join(&*file), &step)?;
                    continue;
                }
            };
            let grown = loaded.and_then(|()| self.grow([0, 0, step.bytes_loaded()]));
            grown.map_err(|error| step.blame(&error))?;
            self.scenario.steps.push(step);
        }
        self.open.pop();
        Ok(())
    }
}

/// Whether the first command of `text` starts as one of a scenario does.
pub(super) fn reads_like_a_scenario(text: &str) -> bool {
    let mut lines =
        text.lines().map(str::trim).filter(|line| !line.is_empty() && !line.starts_with('#'));
    let word = |text: &str| Word { text: text.to_owned(), span: 0..0 };
    let words =
        without_prompt(lines.next().unwrap_or_default().split_whitespace().map(word).collect());
    words.first().is_some_and(|verb| Statement::has_subcommand(&verb.text))
}

fn without_prompt(mut words: Vec<Word>) -> Vec<Word> {
    for prompt in PROMPTS {
        if words.iter().map(|word| &word.text).take(prompt.len()).eq(prompt.iter()) {
            words.drain(..prompt.len());
        }
    }
    words
}

fn parse(words: &[Word]) -> Result<Statement, clap::Error> {
    parse_words(words.iter().map(|word| word.text.as_str()))
}

/// One line's words as a statement, with its files not yet loaded.
pub(crate) fn parse_words<'a>(
    words: impl IntoIterator<Item = &'a str>,
) -> Result<Statement, clap::Error> {
    // To build the grammar takes many times as long as to parse a line with it.
    static GRAMMAR: LazyLock<Mutex<clap::Command>> =
        LazyLock::new(|| LineGrammar::command().into());
    let mut matches = lock(&GRAMMAR).try_get_matches_from_mut(words)?;
    LineGrammar::from_arg_matches_mut(&mut matches).map(|line| line.statement)
}

/// The verb that `words` give, with its files not yet loaded.
pub fn command_of(words: &[String]) -> Result<Command, Error> {
    match parse_words(words.iter().map(String::as_str)) {
        Ok(Statement::Command(command)) => Ok(*command),
        Ok(_) => Err(Error::invalid(format!("only a scenario has `{}`", words[0]))),
        Err(error) => Err(refusal_of(&error)),
    }
}

/// clap's complaint, with its tips and the usage as notes.
pub fn refusal_of(error: &clap::Error) -> Error {
    let text = error.render().to_string();
    let mut paragraphs = text.trim_start_matches("error: ").split("\n\n").map(str::trim);
    let title = paragraphs.next().unwrap_or_default().split_whitespace().collect::<Vec<_>>();
    Error::invalid(title.join(" ")).notes(paragraphs.map(str::to_owned))
}

/// The words of one line, as a scenario would read them.
pub fn split(line: &str) -> Result<Vec<String>, Error> {
    let commands =
        words::split(line).map_err(|error| Error::invalid(error.message).help(error.help))?;
    Ok(commands.into_iter().flatten().map(|word| word.text).collect())
}

/// clap's complaint, with a caret under the word at fault.
fn explain(error: &clap::Error, words: &[Word], source: &Source) -> Diagnostic {
    let context = |kind| error.get(kind).map(ToString::to_string).filter(|text| !text.is_empty());
    let culprits =
        [ContextKind::InvalidValue, ContextKind::InvalidSubcommand, ContextKind::InvalidArg]
            .map(context);
    // An option is named with its placeholders, as in `--call <TOOL> <JSON>`.
    let word = culprits
        .iter()
        .flatten()
        .find_map(|culprit| find(words, culprit).or(find(words, culprit.split(' ').next()?)));
    let text = error.render().to_string();
    let (complaint, _usage) =
        text.split_once("\nUsage:").or(text.split_once("\nFor more")).unwrap_or((&text, ""));
    let (title, tips) = complaint.split_once("\n\n").unwrap_or((complaint, ""));
    let title = match error.kind() {
        ErrorKind::InvalidSubcommand => {
            format!("a scenario has no verb `{}`", word.unwrap_or(&words[0]).text)
        }
        ErrorKind::DisplayHelp => "a scenario has no `--help`".to_owned(),
        _ => title.trim_start_matches("error: ").split_whitespace().collect::<Vec<_>>().join(" "),
    };
    let tips = tips
        .lines()
        .filter_map(|line| line.trim().strip_prefix("tip: "))
        .filter(|tip| !tip.contains("as a value"));
    let tips: Vec<_> =
        tips.map(|tip| format!("help: {}", tip.replace("subcommand", "verb"))).collect();
    let fallback = match error.kind() {
        _ if word.is_some_and(|word| word.text.starts_with(['–', '—'])) => {
            "help: a word processor may have made this dash of `--`".to_owned()
        }
        ErrorKind::InvalidSubcommand => {
            "help: `cargo harness schema --summary` lists the verbs".to_owned()
        }
        _ if matches!(&*words[0].text, "expect" | "mask" | "include") => {
            "help: quote an argument that has spaces in it".to_owned()
        }
        _ => format!(
            "help: `cargo harness {} --help` lists its arguments; quote one that has spaces in it",
            words[0].text
        ),
    };
    Diagnostic::new(title).at(source.place_in(words, word), "").notes(if tips.is_empty() {
        vec![fallback]
    } else {
        tips
    })
}

/// The last word that is `text`, alone or as one side of an `=`.
fn find<'a>(words: &'a [Word], text: &str) -> Option<&'a Word> {
    let is_side = |word: &&Word| {
        word.text.split_once('=').is_some_and(|(name, value)| name == text || value == text)
    };
    words.iter().rfind(|word| word.text == text).or_else(|| words.iter().rfind(is_side))
}

impl Source {
    /// The lines that hold `span`, with it underlined.
    fn place(&self, span: Range<usize>) -> Place {
        let start = self.text[..span.start].rfind('\n').map_or_default(|at| at + 1);
        let end = self.text[span.end..].find('\n').map_or(self.text.len(), |at| span.end + at);
        let line = self.text[..start].matches('\n').count() + 1;
        Place {
            path: self.name.clone(),
            line,
            source: self.text[start..end].to_owned(),
            span: span.start - start..span.end - start,
        }
    }

    /// The place of `word`, or else of the verb.
    fn place_in(&self, words: &[Word], word: Option<&Word>) -> Place {
        self.place(word.unwrap_or(&words[0]).span.clone())
    }
}

impl Step {
    /// Its verb, unless it is an `expect` or a `mask`.
    pub fn command(&self) -> Option<&Command> {
        match &self.statement {
            Statement::Command(command) => Some(command),
            _ => None,
        }
    }

    /// The size of the files that it names.
    fn bytes_loaded(&self) -> usize {
        let named = self.words.iter().filter_map(|word| word.text.strip_prefix('@'));
        let files = match self.statement {
            Statement::Expect(_) => named.map(PathBuf::from).collect(),
            _ => self.files.clone(),
        };
        let found = files.iter().filter_map(|file| self.source.folder.join(file).metadata().ok());
        found.map(|file| file.len() as usize).sum()
    }

    /// The line without its secrets, the same however it was spaced and quoted.
    pub(crate) fn line(&self) -> String {
        words::join(self.words.iter().map(|Word { text, .. }| {
            let is_json = text.contains('\n') && json::check(text).is_ok();
            redact(&if is_json { on_one_line(text) } else { text.clone() }).into_owned()
        }))
    }

    /// It, as a trace holds it.
    pub(crate) fn given(&self) -> CommandLine {
        let words = self.words.iter().map(|word| word.text.clone()).collect();
        CommandLine { words, base: self.source.folder.clone(), files: self.files.clone() }
    }

    /// The line as a scenario in another folder would say it.
    pub(crate) fn portable_line(&self) -> String {
        let CommandLine { words, base, files } = self.given();
        words::join(words.into_iter().map(|word| {
            let is_file = |path: &str| files.iter().any(|file| file.as_os_str() == path);
            match word.strip_prefix('@').filter(|path| is_file(path)) {
                Some(path) => {
                    read_text(&base.join(path)).map_or(word.clone(), |json| json.trim().to_owned())
                }
                None if is_file(word.split('=').next().unwrap_or_default()) => {
                    base.join(word).display().to_string()
                }
                None => word,
            }
        }))
    }

    /// The place of its verb.
    pub(crate) fn place(&self) -> Place {
        self.place_of(None)
    }

    fn place_of(&self, word: Option<&Word>) -> Place {
        self.source.place_in(&self.words, word)
    }

    /// A refusal of this step, pointed at the word that it names.
    pub fn blame(&self, error: &Error) -> Diagnostic {
        let given =
            error.details().get("given").and_then(|given| find(&self.words, given.as_str()?));
        let place = error.0.place.clone().unwrap_or_else(|| self.place_of(given));
        Diagnostic { place: Some(place.into()), ..error.diagnostic() }
    }
}
