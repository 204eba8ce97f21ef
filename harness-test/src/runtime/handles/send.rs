//! What a person does on a thread: send, queue, steer, regenerate and invoke.

use std::sync::Arc;

use mock::messages::{inline, list};
use serde_json::Value;

use super::run::Run;
use super::thread::Thread;
use crate::app::erased::AnyAgent;
use crate::app::{Attachment, ThreadContext, UserMessage};
use crate::error::{Code, Error, Result};
use crate::event_log::{Event, FileInfo, Outcome, ThreadStatus, Turn};
use crate::runtime::state::{Locked, sent};

impl Thread {
    /// Starts a run. A thread that is running refuses with `thread_busy`, and so does a blocked
    /// one unless its agent takes the message.
    #[track_caller]
    pub fn send(
        &self,
        message: impl Into<UserMessage>,
    ) -> impl Future<Output = Result<Run, Error>> {
        self.client.shared.blamed(self.submit(message.into(), false))
    }

    /// Starts a run once those before it have ended.
    #[track_caller]
    pub fn queue(
        &self,
        message: impl Into<UserMessage>,
    ) -> impl Future<Output = Result<Run, Error>> {
        self.client.shared.blamed(self.submit(message.into(), true))
    }

    /// Adds a message to the active run, and returns that run. On an idle thread it starts one.
    #[track_caller]
    pub fn steer(
        &self,
        message: impl Into<UserMessage>,
    ) -> impl Future<Output = Result<Run, Error>> {
        let message = message.into();
        self.client.shared.blamed(async { Ok(self.steer_or_send(message).await?.0) })
    }

    /// Discards all that followed a person's message, and runs it again, as `replacement` if one is
    /// given. With no id it is the message whose run failed; `last` is the newest.
    #[track_caller]
    pub fn regenerate(
        &self,
        message_id: Option<&str>,
        replacement: Option<&str>,
    ) -> impl Future<Output = Result<Run, Error>> {
        self.client.shared.blamed(async move {
            let mut message = self.message_to_retry(message_id)?;
            let id = message.id.clone();
            self.client.shared.note_late_changes().await;
            self.in_app("rewind", async move |agent, cx| agent.rewind(cx, id).await).await?;
            self.client.shared.note_own_changes().await;
            message.text = replacement.map_or(message.text, str::to_owned);
            let mut state = self.lock();
            state.record(Event::Rewound { thread: self.key, message_id: message.id.clone() });
            let run = state.open_run(self.key, self.client.identity.clone(), message);
            state.start_queued(self.key);
            Ok(self.run_at(run))
        })
    }

    /// Runs one of the agent's commands, and returns what it returned. A run that the command
    /// starts has settled by then, or waits on a held reply.
    #[track_caller]
    pub fn invoke(
        &self,
        command: &str,
        input: Value,
    ) -> impl Future<Output = Result<Value, Error>> {
        self.client.shared.blamed(async move {
            let commands = self.lock().agent_of(self.key)?.commands();
            if !commands.iter().any(|known| known.name == command) {
                return Err(Error::unknown(
                    Code::UnknownCommand,
                    "command",
                    command,
                    commands.iter().map(|known| &known.name),
                ));
            }
            self.client.shared.note_late_changes().await;
            let (name, runs_before) = (command.to_owned(), self.lock().log[self.key].runs.len());
            let output = self
                .in_app(command, async move |agent, cx| agent.invoke(cx, name, input).await)
                .await;
            let started = self.lock().log[self.key]
                .runs
                .iter()
                .skip(runs_before)
                .copied()
                .collect::<Vec<_>>();
            for run in started {
                self.run_at(run).wait_until_at_rest().await?;
                // What has changed so far is the command's doing, and is in its result.
                self.lock().record(Event::TurnShown { run });
            }
            self.client.shared.note_own_changes().await;
            output
        })
    }

    /// A file that this agent was sent earlier in this scope.
    pub(crate) fn uploaded(&self, id: &str) -> Option<Attachment> {
        let state = self.lock();
        state.uploads.get(&self.upload_key(&state, id)).cloned()
    }

    fn upload_key(&self, state: &Locked<'_>, id: &str) -> [String; 3] {
        [state.log[self.key].agent.clone(), inline(&self.client.identity.scope), id.to_owned()]
    }

    async fn submit(&self, message: UserMessage, may_queue: bool) -> Result<Run, Error> {
        self.client.shared.note_late_changes().await;
        let message = self.upload(message).await?;
        if !message.attachments.is_empty() {
            self.client.shared.note_own_changes().await;
        }
        let (run, is_blocked) = {
            let mut state = self.lock();
            state.app()?;
            let status = state.log.status(self.key);
            if status == ThreadStatus::Running && !may_queue {
                return Err(self.busy(&state));
            }
            let run = state.open_run(self.key, self.client.identity.clone(), message);
            let is_blocked = status == ThreadStatus::Blocked && !may_queue;
            if is_blocked {
                state.record(Event::RunStarted { run });
                let sender = self.client.identity.clone();
                state.drive(run, sender, async |agent, cx| agent.run_while_blocked(cx).await);
            }
            state.start_queued(self.key);
            state.runs[run.0].had_to_queue = !state.log[run].started;
            (self.run_at(run), is_blocked)
        };
        if is_blocked {
            // Only the app can say whether it takes the message.
            run.wait_until_started().await?;
        }
        Ok(run)
    }

    /// The run that has the message, and if it was steered, the turn that it was in.
    pub(crate) async fn steer_or_send(
        &self,
        message: UserMessage,
    ) -> Result<(Run, Option<Turn>), Error> {
        let active = self.lock().log[self.key].active.last().copied();
        let Some(run) = active else { return Ok((self.submit(message, false).await?, None)) };
        self.run_at(run).wait_until_received().await?;
        self.client.shared.note_late_changes().await;
        let mut message = self.upload(message).await?;
        let (cx, turn) = {
            let mut state = self.lock();
            message.id = state.ids.messages.take();
            (
                state.run_context(run, self.client.identity.clone())?,
                state.log.turn(run, state.has_state_read()),
            )
        };
        let sent = sent(&message);
        let steered =
            self.in_app("steer", async move |agent, _| agent.steer(cx, message).await).await;
        let mut state = self.lock();
        steered.inspect_err(|_| state.ids.messages.give_back(&sent.id))?;
        state.record(Event::Steered { run, message: sent });
        Ok((self.run_at(run), Some(turn)))
    }

    async fn upload(&self, mut message: UserMessage) -> Result<UserMessage, Error> {
        message.id.clear();
        for file in &mut message.attachments {
            if file.id.is_empty() {
                file.id = self.lock().ids.files.take();
            } else if self.uploaded(&file.id).is_some_and(|known| known.bytes == file.bytes) {
                continue;
            }
            let copy = file.clone();
            let uploaded =
                self.in_app("upload", async move |agent, cx| agent.upload(cx, copy).await).await;
            let mut state = self.lock();
            let id = uploaded.inspect_err(|_| state.ids.files.give_back(&file.id));
            file.id = id.map_err(|error| match error.code() {
                Code::Unsupported => Error::new(
                    Code::AttachmentsUnsupported,
                    "this agent takes no attachments, so nothing was sent",
                ),
                _ => error,
            })?;
            let key = self.upload_key(&state, &file.id);
            state.uploads.insert(key, file.clone());
        }
        Ok(message)
    }

    fn message_to_retry(&self, id: Option<&str>) -> Result<UserMessage, Error> {
        let state = self.lock();
        let log = &state.log;
        if log.status(self.key) != ThreadStatus::Idle {
            return Err(self.busy(&state).recover_by(&["resolve_pending_action", "stop_run"]));
        }
        let found = log.messages(self.key).rfind(|(run, sent)| match id {
            Some(id) => id == "last" || sent.id == id,
            None => log.outcome(*run) == Outcome::Failed,
        });
        let Some((_, sent)) = found else {
            let (thread, known) =
                (&log[self.key].id, log.messages(self.key).rev().take(8).map(|(_, sent)| &sent.id));
            let error = match id {
                Some(id) => {
                    Error::invalid(format!("{thread} has no message `{id}`")).detail("given", id)
                }
                None => Error::invalid(format!(
                    "no run failed on {thread}, so there is nothing to retry"
                ))
                .detail("reason", "nothing_failed"),
            };
            return Err(error.help(format!(
                "name a message with `--message`; the newest are: {}",
                list(known)
            )));
        };
        let file =
            |info: &FileInfo| state.uploads.get(&self.upload_key(&state, &info.file_id)).cloned();
        let attachments = sent.attachments.iter().filter_map(file).collect();
        Ok(UserMessage {
            id: sent.id.clone(),
            text: sent.text.clone(),
            client_data: sent.client_data.clone(),
            attachments,
        })
    }

    async fn in_app<T: Send + 'static, F: Future<Output = Result<T>> + Send>(
        &self,
        what: &str,
        work: impl FnOnce(Arc<dyn AnyAgent>, ThreadContext) -> F + Send + 'static,
    ) -> Result<T, Error> {
        let (agent, cx) = {
            let state = self.lock();
            (
                state.agent_of(self.key)?,
                state.thread_context(self.key, self.client.identity.clone())?,
            )
        };
        let work = async move { work(agent, cx).await };
        self.client.shared.in_app(&format!("`{what}`"), Some(self.timeout()), work).await
    }
}
