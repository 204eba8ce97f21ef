//! A generation's journal, cut down to the commands that reproduce what happened.

mod entries;
mod prune;
mod series;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, HashMap, HashSet};
use std::path::Path;

use harness_test::driver::changing::{steady, without_scratch_names};
use harness_test::driver::scenario::{command_of, join};
use harness_test::driver::trace_file::{Record, Store, StoredCommand, StoredResult, StoredTrace};
use harness_test::driver::verbs::{Command, CommandResult, InvokeResult, TurnResult, printed};
use harness_test::{Code, Error};
use mock::messages::inline;
use serde::Deserialize;
use serde_json::Value;

use self::entries::{entries, has_run};
pub(crate) use self::prune::prune;
use self::series::{KeptJournal, in_series};
use crate::files::replace;

/// The refusals that come of a slip of the hand, and say nothing of the app.
const TYPOS: &[Code] = &[
    Code::InvalidArguments,
    Code::UnknownAgent,
    Code::UnknownCommand,
    Code::UnknownPersona,
    Code::UnknownThread,
    Code::UnknownTool,
];

pub(crate) struct Reproduction {
    pub(crate) generation: u64,
    /// They run one after another, whether or not the commands did.
    pub(crate) steps: Vec<JournalStep>,
    /// The commands that were left out, each with the reason.
    pub(crate) dropped: Vec<(String, &'static str)>,
    /// The files that the steps name, as they were then, by the paths that the steps now have.
    pub(crate) files: BTreeMap<String, Vec<u8>>,
}

#[derive(Clone)]
pub(crate) struct JournalStep {
    pub(crate) words: Vec<String>,
    /// What it printed then, if it was given just so.
    pub(crate) result: Option<StoredResult>,
}

impl JournalStep {
    /// The turn that it printed then.
    pub(crate) fn turn(&self) -> Option<TurnResult> {
        TurnResult::from_json(&self.result.as_ref()?.value).ok()
    }

    /// Its command, with the reproduction's files under `base`.
    pub(crate) fn load(&self, base: &Path) -> Result<Command, Error> {
        let mut command = command_of(&self.words)?;
        command.load(base).map(|()| command)
    }
}

impl Reproduction {
    /// That of `generation`, or else of the newest that has a run. Its files go in `folder`.
    pub(crate) fn read(
        store: &Store,
        generation: Option<u64>,
        folder: &str,
    ) -> Result<Self, Error> {
        let (generation, journal) = choose(store, generation)?;
        let mut this =
            Self { generation, steps: Vec::new(), dropped: Vec::new(), files: BTreeMap::new() };
        let ended_at: HashMap<_, _> = (journal.lines.iter())
            .filter_map(|line| match &line.record {
                Record::Result(stored) => Some((stored.of, line.seq)),
                _ => None,
            })
            .collect();
        let (mut threads, mut kept) = (HashSet::new(), Vec::new());
        for entry in entries(&journal) {
            let command = command_of(&entry.issued.words)?;
            let result = entry.result.as_ref();
            let code = result.and_then(StoredResult::refusal).map(|refusal| refusal.code());
            // To ask for a real thread from another scope is a test of the boundary.
            let is_probe = code == Some(Code::UnknownThread)
                && thread_of(&command).is_some_and(|thread| threads.contains(&thread));
            threads.extend(result.and_then(|it| thread_in(&it.value)));
            let reason = match code {
                _ if is_probe || entry.is_recorded => None,
                Some(code) if TYPOS.contains(&code) => Some("it was a typo"),
                _ if command.is_read_only() => Some("it only looks"),
                Some(Code::OutcomeUnknown) => Some("it never ended"),
                _ if result.is_none() => Some("it never ended"),
                _ => None,
            };
            if let Some(reason) = reason {
                this.dropped.push((join(&entry.issued.words), reason));
                continue;
            }
            let step = JournalStep {
                words: this.with_own_files(&entry.issued, &journal, folder)?,
                result: result.cloned(),
            };
            kept.push(KeptJournal {
                step,
                command,
                span: result.map(|it| it.of..ended_at[&it.of]),
            });
        }
        this.steps = in_series(kept, &journal);
        Ok(this)
    }

    pub(crate) fn write_files(&self, base: &Path) -> Result<(), Error> {
        self.files.iter().try_for_each(|(path, content)| replace(&base.join(path), content))
    }

    /// The command's words, naming our copies of its files.
    fn with_own_files(
        &mut self,
        issued: &StoredCommand,
        journal: &StoredTrace,
        folder: &str,
    ) -> Result<Vec<String>, Error> {
        let mut words = issued.words.clone();
        for file in &issued.files {
            let content = journal.file(&file.sha256)?;
            // An attachment's name is part of the message, so a second of one name gets a subfolder.
            let name = file.path.file_name().unwrap_or_default().display();
            let places = (1..).map(|n| match n {
                1 => format!("{folder}/{name}"),
                _ => format!("{folder}/{n}/{name}"),
            });
            let mut places = places.filter(|at| self.files.get(at).is_none_or(|it| *it == content));
            let copy = places.next().unwrap_or_default();
            words = renamed(words, &file.path.to_string_lossy(), &copy);
            self.files.insert(copy, content);
        }
        Ok(words)
    }
}

fn choose(store: &Store, generation: Option<u64>) -> Result<(u64, StoredTrace), Error> {
    let (all, read) = (store.generations(), |number| StoredTrace::read(&store.journal(number)));
    match generation {
        Some(number) if all.contains(&number) => Ok((number, read(number)?)),
        Some(number) => Err(Error::invalid(format!("generation {number} has no journal"))
            .note(format!("there are journals of {all:?}"))),
        None => (all.iter().rev())
            .find_map(|&number| Some((number, read(number).ok().filter(has_run)?)))
            .ok_or_else(|| {
                Error::invalid("no generation has had a run yet")
                    .help("reproduce something first, with `send` or `call`")
            }),
    }
}

/// Whether a command's result differs from the one `before`, in more than what any two runs would.
pub(crate) fn has_changed(
    command: &Command,
    before: Option<&StoredResult>,
    now: &Result<CommandResult, Error>,
) -> bool {
    let comparable = |result: &Value| steady(&without_scratch_names(&inline(result)));
    // A restart's result is only the number of its generation.
    let is_restart = matches!(command, Command::Restart { .. }) && now.is_ok();
    let now = printed(now).unwrap_or_else(|refusal| refusal.to_json());
    !is_restart && before.is_some_and(|before| comparable(&before.value) != comparable(&now))
}

/// The agent and the thread that a stored result is of.
fn thread_in(stored: &Value) -> Option<(String, String)> {
    let turn = TurnResult::from_json(stored).map(|it| (it.turn.agent, it.turn.thread_id));
    turn.or_else(|_| InvokeResult::deserialize(stored).map(|it| (it.agent, it.thread_id))).ok()
}

/// The agent and the thread that a command names.
pub(crate) fn thread_of(command: &Command) -> Option<(String, String)> {
    let on = match command {
        Command::Send(send) => return Some((send.agent.clone(), send.thread.clone()?)),
        Command::Respond(args) => &args.on,
        Command::Invoke(args) => &args.on,
        Command::Regenerate(args) => &args.on,
        Command::Run(args) => &args.on,
        Command::Thread(args) => &args.on,
        _ => return None,
    };
    Some((on.agent.clone(), on.thread.clone()))
}

/// `words` with the first file named `old` named `new`. The grammar tells a file from mere text.
fn renamed(words: Vec<String>, old: &str, new: &str) -> Vec<String> {
    let uses = |words: &[String], path: &str| {
        let files = command_of(words).map_or_default(Command::files);
        files.iter().filter(|file| file.as_os_str() == path).count()
    };
    let places = words.iter().enumerate().flat_map(|(at, word)| {
        let starts = word.char_indices().map(|(start, _)| start);
        starts.filter(|&start| word[start..].starts_with(old)).map(move |start| (at, start))
    });
    let mut attempts = places.map(|(at, start)| {
        let mut attempt = words.clone();
        attempt[at].replace_range(start..start + old.len(), new);
        attempt
    });
    let before = uses(&words, new);
    attempts.find(|attempt| uses(attempt, new) > before).unwrap_or_else(|| words.clone())
}
