//! Finds out which era of MCP a server is from, as the spec's rules for stdio say to.
//!
//! From 2026-07-28 each request carries its version. Before that, `initialize` agreed on one.

use std::sync::Arc;
use std::time::Duration;

use mock::messages::{brief, elements};
use mock::serving::background::within;
use serde_json::{Value, json};

use super::super::rpc::Rpc;
use super::super::running_program::ProgramHandle;
use super::super::{Program, client_info};
use crate::error::Error;

/// The versions that we speak, newest first.
pub(in super::super) const VERSIONS: [&str; 5] =
    [STATELESS, "2025-11-25", "2025-06-18", "2025-03-26", "2024-11-05"];
const STATELESS: &str = "2026-07-28";
/// An old server may ignore the probe, so after this long `initialize` follows it.
const PATIENCE: Duration = Duration::from_secs(3);

pub(super) struct McpConnection {
    pub(super) rpc: Rpc,
    pub(super) is_stateless: bool,
    /// Held by a call until it first asks or ends. `elicitation/create` does not name its call, so
    /// only one may be about to send it.
    pub(super) floor: tokio::sync::Mutex<()>,
}

impl McpConnection {
    /// Adds what its era wants on every request.
    pub(super) fn signed(&self, params: Value) -> Value {
        if self.is_stateless { with_version(params) } else { params }
    }
}

fn capabilities() -> Value {
    json!({ "elicitation": { "form": {} } })
}

fn with_version(mut params: Value) -> Value {
    let meta = &mut params["_meta"];
    meta["io.modelcontextprotocol/protocolVersion"] = STATELESS.into();
    meta["io.modelcontextprotocol/clientInfo"] = client_info();
    meta["io.modelcontextprotocol/clientCapabilities"] = capabilities();
    params
}

pub(super) async fn connect(
    program: &Program,
    version: Option<&str>,
) -> Result<(McpConnection, Arc<ProgramHandle>), Error> {
    let (rpc, is_stateless) = match version {
        None => probe(program).await?,
        Some(STATELESS) => (Rpc::start(program)?, true),
        Some(version) => (initialize(Rpc::start(program)?, version).await?, false),
    };
    let handle = rpc.child.handle.clone();
    Ok((McpConnection { rpc, is_stateless, floor: ().into() }, handle))
}

async fn probe(program: &Program) -> Result<(Rpc, bool), Error> {
    let offers_stateless = |reply: &Value| {
        elements(&reply["supportedVersions"]).iter().any(|version| version == STATELESS)
    };
    let rpc = Rpc::start(program)?;
    rpc.child.handle.awaits("answered `server/discover`".to_owned());
    let mut discovery = rpc.begin("server/discover", with_version(json!({})));
    match within(PATIENCE, discovery.response()).await {
        Some(Ok(Ok(reply))) if offers_stateless(&reply) => return Ok((rpc, true)),
        Some(Ok(_)) => return Ok((initialize(rpc, VERSIONS[1]).await?, false)),
        // Some old servers exit on any first message but `initialize`.
        Some(Err(_)) => drop(rpc),
        None => {
            let old_way = initialize(rpc, VERSIONS[1]).await;
            // It may only have been slow to start, and how slow must not decide the era.
            match within(Duration::ZERO, discovery.response()).await {
                Some(Ok(Ok(reply))) if offers_stateless(&reply) => {
                    drop(old_way);
                    return Ok((Rpc::start(program)?, true));
                }
                _ if old_way.is_ok() => return Ok((old_way?, false)),
                _ => {}
            }
        }
    }
    Ok((initialize(Rpc::start(program)?, VERSIONS[1]).await?, false))
}

async fn initialize(rpc: Rpc, version: &str) -> Result<Rpc, Error> {
    rpc.child.handle.awaits("answered `initialize`".to_owned());
    let hello = json!({
        "protocolVersion": version,
        "capabilities": capabilities(),
        "clientInfo": client_info(),
    });
    let reply = rpc.request("initialize", hello).await?;
    if !reply["protocolVersion"].is_string() {
        return Err(rpc.broke(&format!("answered `initialize` with {}: not MCP", brief(&reply))));
    }
    rpc.notify("notifications/initialized", json!({}));
    Ok(rpc)
}
