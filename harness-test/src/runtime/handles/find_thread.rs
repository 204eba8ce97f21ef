//! How a client opens, finds and lists threads.

use mock::messages::{inline, list};

use super::client::Client;
use super::thread::Thread;
use crate::error::{Code, Error};
use crate::event_log::{EventLog, ThreadKey, ThreadRecord};
use crate::runtime::state::Opener;

impl Client {
    /// Opens a thread under the next free id.
    #[track_caller]
    pub fn new_thread(&self, agent: &str) -> Result<Thread, Error> {
        self.shared.blame(self.open(agent, Opener::Person(None)))
    }

    /// Opens a thread under an id that this scope has not used.
    #[track_caller]
    pub fn new_thread_with_id(&self, agent: &str, id: &str) -> Result<Thread, Error> {
        self.shared.blame(self.open(agent, Opener::Person(Some(id))))
    }

    /// A thread that exists: that of this scope, or else the only one of that id in another. `last`
    /// is the newest that a person opened.
    #[track_caller]
    pub fn thread(&self, agent: &str, id: &str) -> Result<Thread, Error> {
        self.shared.blame(self.find(agent, id))
    }

    /// The agent's threads in this scope, oldest first.
    #[track_caller]
    pub fn threads(&self, agent: &str) -> Result<Vec<Thread>, Error> {
        self.shared.blame(self.list(agent, false))
    }

    /// [`threads`](Self::threads), with the hidden ones on which subagents work.
    #[track_caller]
    pub fn threads_with_hidden(&self, agent: &str) -> Result<Vec<Thread>, Error> {
        self.shared.blame(self.list(agent, true))
    }

    pub(super) fn open(&self, agent: &str, opener: Opener<'_>) -> Result<Thread, Error> {
        let key = self.shared.lock().open_thread(agent, self.identity.clone(), opener)?;
        Ok(Thread { client: self.clone(), key })
    }

    fn list(&self, agent: &str, with_hidden: bool) -> Result<Vec<Thread>, Error> {
        let state = self.shared.lock();
        state.app()?.find_agent(agent)?;
        let keys = self.keys(&state.log, agent, with_hidden);
        Ok(keys.map(|key| Thread { client: self.clone(), key }).collect())
    }

    fn keys(
        &self,
        log: &EventLog,
        agent: &str,
        with_hidden: bool,
    ) -> impl DoubleEndedIterator<Item = ThreadKey> {
        (0..log.threads.len()).map(ThreadKey).filter(move |&key| {
            let thread = &log[key];
            let is_listed =
                !thread.direct && !thread.discarded && (with_hidden || thread.parent.is_none());
            is_listed && thread.agent == agent && thread.identity.scope == self.identity.scope
        })
    }

    fn find(&self, agent: &str, id: &str) -> Result<Thread, Error> {
        let unknown = match self.own_thread(agent, id) {
            Err(error) if error.code() == Code::UnknownThread => error,
            found => return found,
        };
        let log = &self.shared.lock().log;
        let is_meant = |thread: &ThreadRecord| {
            let is_named = thread.id == id || (id == "last" && thread.parent.is_none());
            is_named && thread.agent == agent && !thread.discarded && !thread.direct
        };
        let mut keys = (0..log.threads.len()).rev().map(ThreadKey).filter(|&it| is_meant(&log[it]));
        let key = keys.next().ok_or(unknown)?;
        let scope = |key: ThreadKey| inline(&log[key].identity.scope);
        match keys.find(|&other| scope(other) != scope(key)) {
            None => Ok(Thread { client: self.clone(), key }),
            Some(other) => Err(Error::invalid(format!(
                "`{id}` is ambiguous: several other scopes have such a thread"
            ))
            .detail("given", id)
            .detail("reason", "ambiguous_thread")
            .note(format!("two of them are {} and {}", scope(other), scope(key)))
            .help("open the thread under an id that no other scope has, with `--new-thread`")),
        }
    }

    /// A thread of this scope.
    pub(crate) fn own_thread(&self, agent: &str, id: &str) -> Result<Thread, Error> {
        let state = self.shared.lock();
        let log = &state.log;
        state.app()?.find_agent(agent)?;
        let found = match id {
            "last" => {
                self.keys(log, agent, false).next_back().or(self.keys(log, agent, true).next_back())
            }
            id => log.find_thread(agent, &self.identity.scope, id),
        };
        if let Some(key) = found {
            return Ok(Thread { client: self.clone(), key });
        }
        let scope = inline(&self.identity.scope);
        let newest = self.keys(log, agent, true).rev().take(8).map(|key| &log[key].id);
        let error = Error::new(
            Code::UnknownThread,
            format!("`{agent}` has no thread `{id}` in the scope {scope}"),
        )
        .detail("given", id)
        .note(format!("its newest threads there: {}", list(newest)));
        let is_meant = |other: &&ThreadRecord| {
            !other.discarded
                && !other.direct
                && (other.id == id || (id == "last" && other.agent == agent))
        };
        Err(match log.threads.iter().rfind(is_meant) {
            Some(other) if other.agent != agent => {
                error.help(format!("`{id}` is a thread of `{}`", other.agent))
            }
            Some(other) => match &other.identity.persona {
                Some(persona) => {
                    error.help(format!("`{}` is in another scope: act as `{persona}`", other.id))
                }
                None => error.help(format!(
                    "`{}` is in the scope {}",
                    other.id,
                    inline(&other.identity.scope)
                )),
            },
            None => error.help("a `send` with no thread opens one"),
        })
    }
}
