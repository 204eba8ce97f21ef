//! One worker, and its journal.

use std::cell::{Cell, RefCell};
use std::io;
use std::path::Path;
use std::sync::{Arc, Mutex};

use harness_test::Error;
use harness_test::driver::trace_file::{Store, TraceWriter};
use harness_test::driver::verbs::{Command, CommandResult, printed};
use harness_test::driver::worker::{Executed, Launcher, Log, Session};
use mock::messages::shorten;
use mock::serving::lock;
use tokio::sync::mpsc::UnboundedSender;

use super::protocol::Build;
use super::watch::Stamps;
use super::{launcher_path, newest_generation};
use crate::files::{cannot, replace};
use crate::live::RealProvider;

pub(super) struct Generation {
    pub(super) number: u64,
    pub(super) session: Session,
    pub(super) launcher: Launcher,
    pub(super) stamps: RefCell<Stamps>,
    pub(super) live: Option<RealProvider>,
    under_way: Cell<usize>,
    starting: tokio::sync::Mutex<()>,
    journal: Arc<TraceWriter>,
    listeners: Arc<Mutex<Vec<UnboundedSender<String>>>>,
}

impl Generation {
    /// The one after the newest in `store`. `stamps` must be older than its worker will be.
    pub(super) fn next(
        store: &Store,
        log: Arc<Log>,
        build: Build,
        stamps: Stamps,
        live: Option<RealProvider>,
    ) -> Result<Self, Error> {
        let number = newest_generation(store) + 1;
        let journal =
            store.start_journal(number).map_err(cannot("write", &store.journal(number)))?;
        let launcher = Launcher { inherited: Some(build.environment), ..build.launcher };
        let path = launcher_path(store);
        replace(
            &path,
            serde_json::to_vec(&launcher.without_secrets()).map_err(cannot("write", &path))?,
        )?;

        let (journal, listeners) =
            (Arc::new(journal), Arc::<Mutex<Vec<UnboundedSender<_>>>>::default());
        let (for_events, for_replies, to_tell) =
            (journal.clone(), journal.clone(), listeners.clone());
        // If the disk is full, the command's own lines fail too, and that is reported.
        let on_event = move |event: &str| {
            for_events.event(event).ok();
            lock(&to_tell).retain(|listener| listener.send(event.to_owned()).is_ok());
        };
        let mut session = Session::new(launcher.clone(), number, log, Arc::new(on_event));
        if let Some(provider) = live.clone() {
            let on_recorded = move |asked, words| drop(for_replies.recorded(asked, words));
            session = session.live(provider.connect(), Arc::new(on_recorded));
        }
        let (stamps, under_way, starting) = (stamps.into(), 0.into(), ().into());
        Ok(Self {
            number,
            session,
            launcher,
            stamps,
            live,
            under_way,
            starting,
            journal,
            listeners,
        })
    }

    /// Why it cannot take another command, if it cannot.
    pub(super) fn flaw(
        &self,
        program: &Path,
        stamps: &Stamps,
        live: Option<&RealProvider>,
    ) -> Option<String> {
        let before = self.stamps.borrow();
        // While a command is under way, the agent may be the one who writes the data.
        let data = || before.changed_data(stamps).filter(|_| self.under_way.get() == 0);
        if let Some(path) = before.changed_code(stamps).or_else(data) {
            let file = path.trim_prefix(&self.launcher.root).to_string_lossy();
            let is_build = *path == self.launcher.program || path == program;
            return Some(format!("{} has changed", if is_build { "the build" } else { &file }));
        }
        if self.live.as_ref() != live {
            return Some("the provider has changed".into());
        }
        self.session.pid().is_none().then(|| "the worker has died".into())
    }

    /// Waits until a command may start. Earlier ones have begun by then, so the first events that
    /// `listener` hears, such as a thread's opening, are not theirs.
    pub(super) async fn take_turn(&self, listener: Option<UnboundedSender<String>>) {
        let _alone = self.starting.lock().await;
        if let Some(listener) = listener {
            self.session.ready().await.ok();
            lock(&self.listeners).push(listener);
        }
    }

    /// Runs a command. It is in the journal before it starts, and its result before anyone sees it.
    pub(super) async fn run(
        &self,
        command: &Command,
        words: &[String],
        base: &Path,
        notices: &mut Vec<String>,
    ) -> Result<CommandResult, Error> {
        let unwritten = |error: io::Error| cannot("write", self.journal.path())(error);
        let entry = (!words.is_empty()).then(|| self.journal.command(words, base));
        let entry = entry.transpose().map_err(unwritten)?;
        self.under_way.update(|count| count + 1);
        let Executed { result, late_changes, .. } = self.session.execute(command).await;
        let late = late_changes
            .iter()
            .take(8)
            .map(|change| shorten(&change.to_string(), 200).into_owned());
        notices.extend(late.map(|change| format!("this changed after the last result: {change}")));
        self.under_way.update(|count| count - 1);
        if let Ok(stamps) = Stamps::of(&self.launcher) {
            self.stamps.borrow_mut().accept_data(stamps);
        }
        if let Some(Err(error)) = entry.map(|entry| self.journal.result(entry, &printed(&result))) {
            notices.push(unwritten(error).to_string());
        }
        result
    }
}
