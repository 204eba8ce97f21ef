//! Each thread's conversation, which is fit to send at every moment.
//!
//! A call is stored together with a stand-in for its result. So whatever ends a run (a stop, an
//! error, a panic or a restart), there is nothing to repair.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use mock::serving::lock;
use serde_json::Value;

use super::client::{self, Item, WholeReply};
use crate::app::{Attachment, ThreadContext, UserMessage};
use crate::error::{Code, Error};
use crate::event_log::{RunKey, ThreadKey};

#[derive(Clone, Default)]
pub(super) struct Histories(Arc<Mutex<HashMap<ThreadKey, History>>>);

#[derive(Clone, Default)]
pub(super) struct History(Arc<Mutex<Conversation>>);

#[derive(Default)]
struct Conversation {
    items: Vec<Item>,
    /// Each of the person's messages, and its place among the items.
    messages: Vec<(usize, UserMessage)>,
    /// Messages that wait for the reply that is on its way.
    steered: Vec<UserMessage>,
    /// The newest run that will not call the model again.
    closed: Option<RunKey>,
    /// The run that has returned, to be resumed with an answer.
    paused: Option<RunKey>,
    /// The newest run's system prompt, and how often it has called the model.
    system: String,
    steps: usize,
    /// By ticket, each call that returned an ask, until that is first answered.
    tickets: Vec<Option<(RunKey, Slot)>>,
}

/// A run's hold on its thread's history. Once it is dropped, the run cannot be steered, unless it
/// has paused.
pub(super) struct OpenRun {
    pub(super) history: History,
    run: RunKey,
}

/// Where a call's result belongs.
#[derive(Clone, Copy)]
pub(super) struct Slot(usize);

impl Histories {
    pub(super) fn of(&self, cx: &ThreadContext) -> History {
        lock(&self.0).entry(cx.thread).or_default().clone()
    }
}

impl History {
    pub(super) fn open(self, run: RunKey, message: UserMessage) -> OpenRun {
        let mut conversation = lock(&self.0);
        conversation.admit_steered();
        conversation.push_message(message);
        conversation.steps = 0;
        OpenRun { history: self.clone(), run }
    }

    pub(super) fn reopen(self, run: RunKey) -> OpenRun {
        let mut conversation = lock(&self.0);
        (conversation.paused, conversation.closed) = (None, None);
        OpenRun { history: self.clone(), run }
    }

    /// Returns whether the run had paused.
    pub(super) fn end_pause(&self, run: RunKey) -> bool {
        lock(&self.0).paused.take_if(|paused| *paused == run).is_some()
    }

    /// The slot of the call that has this ticket, if it is `run`'s. A ticket is good once.
    pub(super) fn redeem(&self, run: RunKey, ticket: usize) -> Option<Slot> {
        let mut conversation = lock(&self.0);
        let held = conversation.tickets.get_mut(ticket)?;
        held.take_if(|(owner, _)| *owner == run).map(|(_, slot)| slot)
    }

    pub(super) fn fill(&self, slot: Slot, call_id: &str, result: &Result<Value, String>) {
        lock(&self.0).items[slot.0] = client::result_item(call_id, result);
    }

    pub(super) fn steer(&self, run: RunKey, message: UserMessage) -> Result<(), Error> {
        let mut conversation = lock(&self.0);
        if conversation.closed == Some(run) {
            let error = Error::new(Code::ThreadBusy, "the run is ending, too late to be steered");
            return Err(error.recover_by(&["send_with_queue"]));
        }
        conversation.steered.push(message);
        Ok(())
    }

    pub(super) fn rewind(&self, message_id: &str) -> Result<(), Error> {
        let Conversation { items, messages, .. } = &mut *lock(&self.0);
        let unknown = || Error::invalid(format!("the agent never received message {message_id}"));
        let nth = messages.iter().rposition(|(_, message)| message.id == message_id);
        let nth = nth.ok_or_else(unknown)?;
        items.truncate(messages[nth].0);
        messages.truncate(nth);
        Ok(())
    }

    pub(super) fn attachments(&self) -> Vec<Attachment> {
        lock(&self.0).messages.iter().flat_map(|(_, message)| message.attachments.clone()).collect()
    }
}

impl OpenRun {
    pub(super) fn set_system(&self, prompt: String) {
        lock(&self.history.0).system = prompt;
    }

    /// What the model is to be sent next; `None` once it has been called `max_steps` times.
    pub(super) fn next_request(&self, tools: &[Item], max_steps: usize) -> Option<Vec<u8>> {
        let mut conversation = lock(&self.history.0);
        conversation.admit_steered();
        conversation.steps += 1;
        let Conversation { system, items, steps, .. } = &*conversation;
        (*steps <= max_steps).then(|| client::encode(system, tools, items))
    }

    /// Adds a reply, and returns the slot of each of its calls.
    pub(super) fn push_reply(&self, said: &WholeReply) -> Vec<Slot> {
        let items = &mut lock(&self.history.0).items;
        items.extend(client::reply_items(said));
        let first = items.len();
        let interrupted = Err("the call was interrupted, and has no result".to_owned());
        items
            .extend(said.calls.iter().map(|call| client::result_item(&call.call_id, &interrupted)));
        (first..items.len()).map(Slot).collect()
    }

    /// A ticket with which to come back to a call.
    pub(super) fn hold(&self, slot: Slot) -> usize {
        let tickets = &mut lock(&self.history.0).tickets;
        tickets.push(Some((self.run, slot)));
        tickets.len() - 1
    }

    pub(super) fn pause(self) {
        lock(&self.history.0).paused = Some(self.run);
    }

    /// Stops taking steered messages, unless one is waiting. Returns whether it did.
    pub(super) fn try_close(&self) -> bool {
        let mut conversation = lock(&self.history.0);
        let is_finished = conversation.steered.is_empty();
        if is_finished {
            conversation.closed = Some(self.run);
        }
        is_finished
    }
}

impl Drop for OpenRun {
    /// What was steered into a run that ended early reaches the model with the next run.
    fn drop(&mut self) {
        let mut conversation = lock(&self.history.0);
        if conversation.paused != Some(self.run) {
            conversation.closed = Some(self.run);
            conversation.admit_steered();
        }
    }
}

impl Conversation {
    fn push_message(&mut self, message: UserMessage) {
        let item = client::message_item(&message);
        self.messages.push((self.items.len(), message));
        self.items.push(item);
    }

    fn admit_steered(&mut self) {
        for message in std::mem::take(&mut self.steered) {
            self.push_message(message);
        }
    }
}
