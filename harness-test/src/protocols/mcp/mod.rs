//! The Model Context Protocol on stdio. We are the host, and the tool loop is the agent.

mod call;
mod handshake;

use std::collections::HashSet;
use std::sync::Arc;

use mock::ToolSpec;
use mock::messages::elements;
use serde_json::{Value, json};

use self::handshake::McpConnection;
pub(super) use self::handshake::VERSIONS;
use super::Program;
use super::running_program::LazyConnection;
use crate::error::Error;
use crate::tool_loop::{Tool, ToolLoop};

/// A server that speaks the [Model Context Protocol](https://modelcontextprotocol.io) on stdio, for
/// [`ToolLoop::mcp`]. A [`Program`] converts into one.
#[must_use]
pub struct Mcp {
    program: Program,
    version: Option<String>,
    durable: bool,
    connection: LazyConnection<McpConnection>,
}

impl Mcp {
    /// The server that `program` is. It is spoken to in the newest version that it offers.
    pub fn new(program: Program) -> Self {
        Self { program, version: None, durable: false, connection: LazyConnection::new() }
    }

    /// Speaks this version, such as `2025-11-25`, as an older host would.
    pub fn version(self, version: impl Into<String>) -> Self {
        Self { version: Some(version.into()), ..self }
    }

    /// Says that it takes the answer to an `input_required` result after a restart, and only once.
    /// An `elicitation/create` request ends with the process, whatever this says.
    pub fn durable(self, durable: bool) -> Self {
        Self { durable, ..self }
    }

    async fn connection(&self) -> Result<Arc<McpConnection>, Error> {
        let connect = handshake::connect(&self.program, self.version.as_deref());
        self.connection.get(&self.program, connect).await
    }

    async fn tools(self: Arc<Self>) -> Result<Vec<Tool>, Error> {
        let connection = self.connection().await?;
        let (mut tools, mut cursors) = (Vec::new(), HashSet::new());
        let mut params = json!({});
        loop {
            let page = connection.rpc.request("tools/list", connection.signed(params)).await?;
            if !page["tools"].is_array() {
                return Err(connection.rpc.broke("answered `tools/list` with no `tools`"));
            }
            for listed in elements(&page["tools"]) {
                let nameless = || connection.rpc.broke("listed a tool with no name");
                let name = listed["name"].as_str().ok_or_else(nameless)?.to_owned();
                let (server, spec) = (self.clone(), spec(&name, listed));
                tools.push(Tool::new(spec, move |cx, _| {
                    call::call(server.clone(), name.clone(), cx)
                }));
            }
            let Some(cursor) = page["nextCursor"].as_str() else { return Ok(tools) };
            if !cursors.insert(cursor.to_owned()) {
                return Err(connection.rpc.broke("gave the same `nextCursor` twice"));
            }
            params = json!({ "cursor": cursor });
        }
    }
}

fn spec(name: &str, listed: &Value) -> ToolSpec {
    let mut schema = listed["inputSchema"].as_object().cloned().unwrap_or_default();
    // Providers want both, and servers leave them out of a tool that takes nothing.
    schema.entry("type").or_insert_with(|| "object".into());
    schema.entry("properties").or_insert_with(|| json!({}));
    ToolSpec {
        // MCP allows a dot in a name, and providers do not.
        name: name.replace(|c: char| !c.is_ascii_alphanumeric() && c != '-', "_"),
        description: listed["description"].as_str().unwrap_or_default().to_owned(),
        input_schema: schema.into(),
    }
}

impl From<Program> for Mcp {
    fn from(program: Program) -> Self {
        Self::new(program)
    }
}

impl ToolLoop {
    /// Offers the model the tools of an MCP server, whose elicitations become asks.
    pub fn mcp(mut self, server: impl Into<Mcp>) -> Self {
        let server = Arc::new(server.into());
        self.servers.push(server.durable);
        self.timeout(server.program.timeout).tools_from(move || server.clone().tools())
    }
}
