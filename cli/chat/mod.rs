//! `chat`: line mode. Each line becomes an ordinary command, and so is journalled as one.

mod blocks;
mod typed;

use std::collections::VecDeque;
use std::io::IsTerminal;
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;
use std::sync::mpsc::{Receiver, Sender, channel};

use clap::Args;
use harness_test::driver::events::Event;
use harness_test::driver::json::decode;
use harness_test::driver::scenario::command_of;
use harness_test::driver::verbs::{Acting, CommandResult, TurnResult};
use harness_test::{Code, Error, Outcome, PendingAction, ThreadSummary, Transcript};
use mock::messages::printable;

use self::blocks::{Blocks, block};
use crate::drive::Driver;
use crate::files::working_folder;
use crate::output::name_of;
use crate::signals::{INTERRUPTED, on_signal};
use crate::supervisor::{Build, SupervisorResponse};

#[derive(Args)]
pub(crate) struct Chat {
    /// The agent's name
    agent: String,
    /// Go on with this thread
    #[arg(long, value_name = "ID")]
    thread: Option<String>,
    /// What a front end would attach to each message
    #[arg(long, value_name = "JSON")]
    client_data: Option<String>,
    #[command(flatten)]
    acting: Acting,
}

enum Input {
    /// `None` at the end of the input.
    Line(Option<String>),
    Signal(u8),
    Event(Event),
    /// What came of a `send`, a `respond` or a `run`.
    Turn(SupervisorResponse),
}

struct ChatSession {
    args: Chat,
    driver: Arc<Driver>,
    build: Build,
    base: PathBuf,
    to_self: Sender<Input>,
    generation: u64,
    /// The thread is `args.thread`.
    blocks: Blocks,
    pending: Vec<PendingAction>,
    /// The last turn left its run blocked, or still going at its deadline.
    has_open_run: bool,
    /// How many commands have yet to give their turn.
    under_way: usize,
    cancel: Cancel,
    status: u8,
}

#[derive(Clone, Copy, PartialEq)]
enum Cancel {
    NotWanted,
    /// The run has not started yet, so there is nothing to stop.
    Wanted,
    Sent,
}

impl Chat {
    pub(crate) fn run(self) -> Result<ExitCode, Error> {
        let (to_self, inputs) = channel();
        let (for_signals, for_lines) = (to_self.clone(), to_self.clone());
        let (driver, base) = (Arc::new(Driver::find()?), working_folder()?);
        let mut conversation = ChatSession {
            args: self,
            build: driver.build()?,
            driver,
            base,
            to_self,
            generation: 0,
            blocks: Blocks::default(),
            pending: Vec::new(),
            has_open_run: false,
            under_way: 0,
            cancel: Cancel::NotWanted,
            status: 0,
        };
        conversation.open()?;
        on_signal(move |status| drop(for_signals.send(Input::Signal(status))));
        std::thread::spawn(move || {
            let lines =
                std::io::BufRead::split(std::io::stdin().lock(), b'\n').map_while(Result::ok);
            let lines = lines.map(|line| Some(String::from_utf8_lossy_owned(line)));
            lines.chain([None]).try_for_each(|line| for_lines.send(Input::Line(line))).ok();
        });
        Ok(conversation.listen(&inputs).into())
    }
}

impl ChatSession {
    /// Checks the agent, the persona and the thread before anything is typed.
    fn open(&mut self) -> Result<(), Error> {
        let listing = self.look(self.words(&["threads", &self.args.agent, "--limit=0"]))?;
        self.generation = listing.generation;
        listing.result?;
        if let Some(thread) = self.transcript().transpose()? {
            self.args.thread = Some(thread.summary.thread_id.clone());
            self.blocks.skip(&thread);
            self.ask_about(thread.summary);
        }
        if std::io::stdin().is_terminal() {
            eprintln!("Chatting with {}. /help lists the commands.", printable(&self.args.agent));
        }
        Ok(())
    }

    fn listen(&mut self, inputs: &Receiver<Input>) -> u8 {
        // A person may speak during a turn, and a script waits for its end.
        let (is_typed, mut lines) = (std::io::stdin().is_terminal(), VecDeque::new());
        for input in inputs {
            match input {
                Input::Line(line) => lines.push_back(line),
                Input::Signal(INTERRUPTED)
                    if self.is_active() && self.cancel == Cancel::NotWanted =>
                {
                    self.cancel();
                }
                Input::Signal(status) => return status,
                Input::Event(event) => self.hear(&event),
                Input::Turn(answer) => self.settle(answer),
            }
            while let Some(line) =
                lines.pop_front_if(|line| self.under_way == 0 || (is_typed && line.is_some()))
            {
                match line.as_deref().map(|line| line.trim_start_matches('\u{feff}').trim()) {
                    None | Some("/exit") => {
                        return if self.pending.is_empty() { self.status } else { 3 };
                    }
                    Some(line) => self.take(line).unwrap_or_else(|refusal| self.refused(&refusal)),
                }
            }
        }
        self.status
    }

    fn is_active(&self) -> bool {
        self.under_way > 0 || self.has_open_run
    }

    fn take(&mut self, line: &str) -> Result<(), Error> {
        let (first, rest) = line.split_once(' ').unwrap_or((line, ""));
        match first {
            "" => {}
            "/help" => block("help", typed::HELP),
            "/cancel" if self.is_active() => self.cancel(),
            "/cancel" => block("status", "nothing is running"),
            "/status" => self.show_status()?,
            "/reset" if self.under_way > 0 => {
                return Err(Error::invalid("a run is under way: /cancel it first"));
            }
            "/reset" => self.forget_thread(),
            "/model" => {
                let words = [vec!["model".into()], typed::reply(rest.trim())?].concat();
                self.refresh()?;
                let mut command = command_of(&words)?;
                command.load(&self.base)?;
                let answer =
                    self.driver.run_built(self.build.clone(), command, words, &self.base, None);
                self.notice(answer)?;
            }
            _ if first
                .strip_prefix('/')
                .is_some_and(|name| name.chars().all(char::is_alphabetic)) =>
            {
                return Err(
                    Error::invalid(format!("there is no command {first}")).help("/help lists them")
                );
            }
            _ => self.say(line)?,
        }
        Ok(())
    }

    /// Sends a message, or answers the first pending action.
    fn say(&mut self, line: &str) -> Result<(), Error> {
        let was_asked = !self.pending.is_empty();
        self.refresh()?;
        let Chat { agent, thread, client_data, .. } = &self.args;
        let words = match (thread, self.pending.first()) {
            (Some(thread), Some(action)) => {
                let mut words = self.words(&["respond", agent, thread]);
                if self.pending.len() > 1 {
                    words.extend(["--action".into(), action.action_id.clone()]);
                }
                [words, typed::answer(line)].concat()
            }
            _ if was_asked => return Err(Error::invalid("the action went with its generation")),
            (None, _) if self.under_way > 0 => {
                return Err(Error::invalid("the run has not started yet"));
            }
            _ => {
                let (text, attachments) = typed::message(line, &self.base);
                let mut words = [self.words(&["send", agent]), attachments].concat();
                words.extend(thread.iter().flat_map(|id| ["--thread".into(), id.clone()]));
                words.extend(
                    client_data.iter().flat_map(|data| ["--client-data".into(), data.clone()]),
                );
                words.extend((self.under_way > 0).then(|| "--steer".into()));
                match text.starts_with('-') {
                    true => words.extend(["--".into(), text]),
                    false => words.insert(2, text),
                }
                words
            }
        };
        self.begin(words)
    }

    /// Builds, and finds out whether that has cost us the thread.
    fn refresh(&mut self) -> Result<(), Error> {
        if self.under_way == 0 {
            self.build = self.driver.build()?;
            let answer = self.look(vec!["personas".into(), "--names".into()])?;
            self.notice(answer)?;
        }
        Ok(())
    }

    /// Starts a command whose result is a turn, on a thread of its own.
    fn begin(&mut self, words: Vec<String>) -> Result<(), Error> {
        let mut command = command_of(&words)?;
        command.load(&self.base)?;
        let (driver, build, base) = (self.driver.clone(), self.build.clone(), self.base.clone());
        let to_self = self.to_self.clone();
        std::thread::spawn(move || {
            let on_event = |event: &str| {
                drop(decode(event).map(|event| to_self.send(Input::Event(event)).ok()))
            };
            let answer = driver.run_built(build, command, words, &base, Some(&on_event));
            to_self.send(Input::Turn(answer)).ok();
        });
        self.under_way += 1;
        self.pending.clear();
        Ok(())
    }

    fn cancel(&mut self) {
        self.cancel = Cancel::Wanted;
        let Some(Ok(Transcript { summary, .. })) = self.transcript() else { return };
        let Some(run) = &summary.active_run_id else { return };
        self.cancel = Cancel::Sent;
        let words = self.words(&["run", &self.args.agent, &summary.thread_id, run, "--stop"]);
        self.begin(words).unwrap_or_else(|refusal| self.refused(&refusal));
    }

    fn hear(&mut self, event: &Event) {
        if let Event::ThreadOpened { id, agent, parent: None, .. } = event
            && *agent == self.args.agent
        {
            self.args.thread.get_or_insert(id.clone());
        }
        if let Event::ModelAsked(_) | Event::ModelReplied { .. } | Event::CallReported { .. } =
            event
            && let Some(Ok(thread)) = self.transcript()
        {
            self.blocks.show(&thread);
        }
        if self.cancel == Cancel::Wanted {
            self.cancel();
        }
    }

    fn settle(&mut self, answer: SupervisorResponse) {
        self.under_way -= 1;
        let turn = self.notice(answer);
        let thread = self.transcript().and_then(Result::ok);
        match &thread {
            Some(thread) => self.blocks.show(thread),
            None => self.forget_thread(),
        }
        // An agent that cannot be stopped can still have its ask withdrawn.
        if let (Err(refusal), Some(Transcript { summary, .. })) = (&turn, &thread)
            && let Some(action) = summary.pending.first()
            && refusal.code() == Code::Unsupported
            && self.cancel == Cancel::Sent
        {
            let (id, action) = (&summary.thread_id, &action.action_id);
            let words =
                self.words(&["respond", &self.args.agent, id, "--cancel", "--action", action]);
            self.cancel = Cancel::NotWanted;
            return self.begin(words).unwrap_or_else(|refusal| self.refused(&refusal));
        }
        let turn = turn.inspect_err(|refusal| self.refused(refusal)).ok();
        if self.under_way > 0 {
            return;
        }
        self.cancel = Cancel::NotWanted;
        if let Some(TurnResult { turn, .. }) = turn.as_ref().and_then(CommandResult::as_turn) {
            for trouble in turn.troubles().iter() {
                block("error", &format!("{}: {}", trouble.kind, trouble.message));
            }
            if turn.outcome == Outcome::Cancelled {
                block("cancelled", &turn.run_id);
            }
            self.status = (turn.outcome == Outcome::Failed).into();
        }
        if let Some(thread) = thread {
            self.ask_about(thread.summary);
        }
    }

    fn ask_about(&mut self, thread: ThreadSummary) {
        self.pending = thread.pending;
        self.has_open_run = thread.active_run_id.is_some();
        self.pending.iter().take(1).for_each(blocks::ask);
    }

    fn show_status(&self) -> Result<(), Error> {
        let mut text = format!("generation {}, ", self.generation);
        match self.transcript().transpose()? {
            Some(Transcript { summary, .. }) => {
                text += &format!("{} is {}", summary.thread_id, name_of(summary.status));
            }
            None => text += "no thread yet",
        }
        text.extend(self.pending.iter().map(|action| format!("\npending: {}", action.tool)));
        block("status", &text);
        Ok(())
    }

    /// Shows an answer's notices, and lets go of a thread whose generation has gone.
    fn notice(&mut self, answer: SupervisorResponse) -> Result<CommandResult, Error> {
        answer.notices.iter().for_each(|notice| block("note", notice));
        if std::mem::replace(&mut self.generation, answer.generation) != answer.generation {
            self.forget_thread();
        }
        answer.result
    }

    fn refused(&mut self, refusal: &Error) {
        block("error", format!("{refusal:#}").trim_start_matches("error: "));
        self.status = refusal.code().exit_status();
    }

    fn forget_thread(&mut self) {
        (self.args.thread, self.blocks, self.has_open_run) = (None, Blocks::default(), false);
        self.pending.clear();
    }

    fn transcript(&self) -> Option<Result<Transcript, Error>> {
        let words = self.words(&["thread", &self.args.agent, self.args.thread.as_ref()?]);
        match self.look(words).and_then(|answer| answer.result) {
            Ok(CommandResult::Thread(thread)) => Some(Ok(thread.transcript)),
            other => other.err().map(Err),
        }
    }

    /// Runs a command that the user did not give, and so is not journalled.
    fn look(&self, words: Vec<String>) -> Result<SupervisorResponse, Error> {
        let mut command = command_of(&words)?;
        command.load(&self.base)?;
        Ok(self.driver.run_built(self.build.clone(), command, Vec::new(), &self.base, None))
    }

    /// `start`, and the options that say who is acting.
    fn words(&self, start: &[&str]) -> Vec<String> {
        start.iter().map(|&word| word.to_owned()).chain(self.args.acting.words()).collect()
    }
}
