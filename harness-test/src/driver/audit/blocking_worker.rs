//! A worker that is driven one command at a time, with its events folded as it comes.

use std::sync::{Arc, Mutex};

use mock::serving::lock;
use tokio::runtime::Runtime;

use super::target::SetUp;
use crate::driver::scenario::{Statement, join, parse_words};
use crate::driver::verbs::{Command, CommandResult};
use crate::driver::worker::{Launcher, Log, Session};
use crate::error::{Code, Error};
use crate::event_log::{Event, EventLog};
use crate::json;

pub(super) struct BlockingWorker {
    executor: Runtime,
    session: Session,
    unread: Arc<Mutex<Vec<serde_json::Result<Event>>>>,
    pub(super) log: EventLog,
}

impl BlockingWorker {
    pub(super) fn start(launcher: &Launcher) -> Result<Self, Error> {
        let cannot =
            |error| Error::new(Code::ReloadFailed, format!("cannot start a worker: {error}"));
        let executor =
            tokio::runtime::Builder::new_current_thread().enable_all().build().map_err(cannot)?;
        let unread = Arc::<Mutex<Vec<_>>>::default();
        let inbox = unread.clone();
        let on_event = Arc::new(move |line: &str| lock(&inbox).push(json::decode(line)));
        let session = Session::new(
            launcher.clone(),
            1,
            Arc::new(Log::temporary().map_err(cannot)?),
            on_event,
        );
        Ok(Self { executor, session, unread, log: EventLog::default() })
    }

    pub(super) fn execute(&mut self, command: &Command) -> Result<CommandResult, Error> {
        let result = self.executor.block_on(self.session.execute(command)).result;
        // To judge a walk by the rest of its events would be to pass over what this one says.
        let events: Result<Vec<_>, _> = lock(&self.unread).drain(..).collect();
        let events = events.map_err(|error| {
            Error::new(
                Code::ReloadFailed,
                format!("the worker sent an event that cannot be read: {error}"),
            )
        })?;
        match command {
            Command::Restart { keep_data: false, .. } => self.log = EventLog::default(),
            _ => events.into_iter().for_each(|event| self.log.record(event)),
        }
        result
    }

    pub(super) fn run(&mut self, words: &[&str]) -> Result<CommandResult, Error> {
        match parse_words(words.iter().copied()) {
            Ok(Statement::Command(command)) => self.execute(&command),
            _ => Err(Error::invalid(format!("the audit cannot say `{}`", join(words)))),
        }
    }

    /// Its scratch folder.
    pub(super) fn dir(&self) -> String {
        let [dir, _] = self.session.folders().unwrap_or_default();
        dir.display().to_string()
    }

    /// The scenario that they come from has judged their results.
    pub(super) fn set_up(&mut self, commands: &[SetUp]) -> Result<(), Error> {
        let commands = commands.iter().filter_map(|set_up| set_up.command.as_ref());
        let mut refusals = commands.filter_map(|command| self.execute(command).err());
        refusals.find(|refusal| refusal.code() == Code::ReloadFailed).map_or(Ok(()), Err)
    }
}

impl Drop for BlockingWorker {
    fn drop(&mut self) {
        self.executor.block_on(self.session.end());
    }
}
