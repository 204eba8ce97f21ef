//! The Agent Client Protocol, version 1. We are the editor.

mod prompt;
mod turn;

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Mutex};

use mock::messages::brief;
use mock::serving::lock;
use serde_json::{Value, json};

use super::rpc::Rpc;
use super::running_program::{LazyConnection, ProgramHandle};
use super::{Program, client_info, sender};
use crate::app::{Agent, Attachment, Ending, Profile, RunContext, ThreadContext};
use crate::error::{Code, Error, Result};
use crate::event_log::ThreadKey;

const VERSION: u64 = 1;

/// An agent that speaks the [Agent Client Protocol](https://agentclientprotocol.com) on stdio.
///
/// One process serves all its threads, with a session for each.
#[must_use]
pub struct Acp {
    program: Program,
    asks_at_once: bool,
    /// An editor remembers these while the agent restarts.
    sessions: Arc<Mutex<HashMap<ThreadKey, Value>>>,
    connection: LazyConnection<AcpConnection>,
}

struct AcpConnection {
    rpc: Rpc,
    capabilities: Value,
    /// The threads whose sessions this process has made or loaded.
    opened: Mutex<HashSet<ThreadKey>>,
}

impl Acp {
    /// The agent that `program` is.
    pub fn new(program: Program) -> Self {
        let sessions = program.app.keep("harness-test: ACP sessions", Arc::default);
        Self { program, asks_at_once: false, sessions, connection: LazyConnection::new() }
    }

    /// Says that it runs the calls of one reply side by side, and asks for all that need it at
    /// once. See [`Profile::asks_at_once`].
    pub fn asks_at_once(self, asks_at_once: bool) -> Self {
        Self { asks_at_once, ..self }
    }

    async fn connect(&self) -> Result<(AcpConnection, Arc<ProgramHandle>), Error> {
        let rpc = Rpc::start(&self.program)?;
        let handle = rpc.child.handle.clone();
        handle.awaits("answered `initialize`".to_owned());
        let hello = json!({
            "protocolVersion": VERSION,
            // With no file system or terminal of ours, its own tools do the work.
            "clientCapabilities": {},
            "clientInfo": client_info(),
        });
        let reply = rpc.request("initialize", hello).await?;
        if reply["protocolVersion"] != VERSION {
            let version = brief(&reply["protocolVersion"]);
            return Err(rpc.broke(&format!("speaks ACP version {version}, and not {VERSION}")));
        }
        let capabilities = reply["agentCapabilities"].clone();
        Ok((AcpConnection { rpc, capabilities, opened: Mutex::default() }, handle))
    }

    /// The id of the thread's session, which is made or loaded if need be.
    async fn session(&self, connection: &AcpConnection, cx: &RunContext) -> Result<Value, Error> {
        let AcpConnection { rpc, capabilities, opened } = connection;
        let mut params =
            json!({ "cwd": self.program.expand("{dir}"), "mcpServers": [], "_meta": sender(cx) });
        let known = lock(&self.sessions).get(&cx.thread.thread).cloned();
        let session = match known {
            Some(session) if lock(opened).contains(&cx.thread.thread) => return Ok(session),
            Some(session) => {
                params["sessionId"] = session.clone();
                rpc.request(way_to_reopen(capabilities)?, params).await?;
                session
            }
            None => rpc.request("session/new", params).await?["sessionId"].clone(),
        };
        if session.is_null() {
            return Err(rpc.broke("answered `session/new` with no `sessionId`"));
        }
        lock(&self.sessions).insert(cx.thread.thread, session.clone());
        lock(opened).insert(cx.thread.thread);
        Ok(session)
    }
}

fn way_to_reopen(capabilities: &Value) -> Result<&'static str, Error> {
    if capabilities["loadSession"] == true {
        Ok("session/load")
    } else if capabilities["sessionCapabilities"]["resume"].is_object() {
        Ok("session/resume")
    } else {
        let why = "the agent has restarted and does not support `session/load`: use a new thread";
        Err(Error::new(Code::Unsupported, why))
    }
}

impl Agent for Acp {
    async fn run(&self, cx: RunContext) -> Result<Ending> {
        let connection = self.connection.get(&self.program, self.connect()).await?;
        let session = self.session(&connection, &cx).await?;
        let accepted = &connection.capabilities["promptCapabilities"];
        let prompt = prompt::blocks(cx.message(), accepted, self.program.app.home())?;
        turn::run(&connection.rpc, &self.program, &cx, session, prompt).await
    }

    fn profile(&self) -> Profile {
        Profile {
            reports_calls: true,
            reports_for_display: true,
            works_on_files: true,
            asks_at_once: self.asks_at_once,
            timeout: Some(self.program.timeout),
            ..Profile::default()
        }
    }

    /// The turn itself sends `session/cancel`, so that it never comes before the prompt.
    async fn stop(&self, cx: RunContext) -> Result<()> {
        Ok(cx.require_owners_scope("a stop")?)
    }

    async fn upload(&self, _cx: ThreadContext, file: Attachment) -> Result<String> {
        Ok(file.id)
    }
}
