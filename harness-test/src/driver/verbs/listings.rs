//! The verbs that only look.

use mock::ToolSpec;
use serde_json::{Value, json};

use super::grammar::{AgentsArgs, ThreadArgs, ThreadsArgs};
use super::result::ThreadResult;
use crate::error::{Code, Error};
use crate::event_log::ThreadSummary;
use crate::json::to_value;
use crate::runtime::{AgentManifest, Client, TestRuntime};

pub(super) fn thread(runtime: &TestRuntime, args: &ThreadArgs) -> Result<ThreadResult, Error> {
    let thread = args.on.find_own(runtime)?;
    let mut transcript = thread.transcript();
    let entries = &mut transcript.entries;
    let total = entries.len();
    entries.retain(|entry| args.items.is_empty() || args.items.contains(&entry.item.kind()));
    entries.drain(..entries.len().saturating_sub(args.last.unwrap_or(total)));
    let raw = args.raw.then(|| thread.raw_messages());
    Ok(ThreadResult { transcript, agent: args.on.agent.clone(), total_entries: total, raw })
}

pub(super) fn threads(runtime: &TestRuntime, args: &ThreadsArgs) -> Result<Value, Error> {
    let (mut clients, mut skipped) = (Vec::new(), Vec::new());
    if args.all_personas {
        for persona in runtime.personas() {
            match runtime.client(&persona) {
                Ok(client) => clients.push(client),
                Err(error) => skipped.push(
                    json!({ "persona": persona, "code": error.code(), "message": error.message() }),
                ),
            }
        }
    } else {
        clients.push(args.acting.client(runtime)?);
    }
    let is_wanted = |row: &ThreadSummary| {
        args.status.is_none_or(|status| row.status == status)
            && !(args.has_error && row.troubles.is_empty())
    };
    let (mut items, mut has_more) = (Vec::new(), false);
    for client in &clients {
        let all = if args.include_hidden {
            client.threads_with_hidden(&args.agent)
        } else {
            client.threads(&args.agent)
        }?;
        let limit = args.limit.unwrap_or(all.len());
        has_more |= all.len() > limit;
        items.extend(
            all.iter()
                .take(limit)
                .map(|thread| thread.summary())
                .filter(is_wanted)
                .map(|summary| row(&summary, client, args)),
        );
    }
    Ok(
        json!({ "agent": args.agent, "items": items, "hasMore": has_more, "skippedPersonas": skipped }),
    )
}

fn row(summary: &ThreadSummary, client: &Client, args: &ThreadsArgs) -> Value {
    let mut row = to_value(summary);
    row["persona"] = client.identity().persona.clone().into();
    if let Value::Object(fields) = &mut row {
        fields.retain(|field, _| match field.as_str() {
            "pending" => args.include_pending,
            "activeRunId" | "queue" => args.include_state,
            _ => true,
        });
    }
    row
}

pub(super) async fn agents(runtime: &TestRuntime, args: &AgentsArgs) -> Result<Value, Error> {
    let mut agents = Vec::new();
    for name in args.agent.clone().map_or_else(|| runtime.agents(), |name| vec![name]) {
        agents.push(runtime.manifest(&name).await?);
    }
    if let Some(tool) = &args.tool {
        agents = only_tool(agents, tool)?;
    }
    let names = |specs: &[ToolSpec]| specs.iter().map(|spec| spec.name.clone()).collect::<Vec<_>>();
    let describe = |agent: &AgentManifest| match args.names {
        true => {
            json!({ "name": agent.name, "tools": agent.tools.as_deref().map(names), "commands": names(&agent.commands) })
        }
        false => to_value(agent),
    };
    Ok(json!({ "agents": agents.iter().map(describe).collect::<Vec<_>>() }))
}

fn only_tool(agents: Vec<AgentManifest>, tool: &str) -> Result<Vec<AgentManifest>, Error> {
    if agents.iter().all(|agent| agent.tools.is_none()) {
        return Err(Error::unsupported("tools"));
    }
    let narrowed = |agent: &AgentManifest| {
        let spec = agent.tools.iter().flatten().find(|spec| spec.name == tool)?;
        Some(AgentManifest {
            tools: Some(vec![spec.clone()]),
            commands: Vec::new(),
            ..agent.clone()
        })
    };
    let found: Vec<_> = agents.iter().filter_map(narrowed).collect();
    if found.is_empty() {
        let known =
            agents.iter().flat_map(|agent| agent.tools.iter().flatten()).map(|spec| &spec.name);
        return Err(Error::unknown(Code::UnknownTool, "tool", tool, known));
    }
    Ok(found)
}

pub(super) fn personas(runtime: &TestRuntime, names_only: bool) -> Value {
    let describe = |name: String| match runtime.client(&name) {
        _ if names_only => name.into(),
        Ok(client) => json!({ "name": name, "identity": client.identity() }),
        Err(error) => {
            json!({ "name": name, "error": { "code": error.code(), "message": error.message() } })
        }
    };
    json!({ "personas": runtime.personas().into_iter().map(describe).collect::<Vec<Value>>() })
}

pub(super) fn requests(runtime: &TestRuntime, last: Option<usize>) -> Value {
    runtime.read(|log| {
        let all: Vec<_> = log.scripted_requests().collect();
        let newest = &all[all.len().saturating_sub(last.unwrap_or(all.len()))..];
        let requests: Vec<_> = newest.iter().map(|&key| log.request(key)).collect();
        json!({ "requests": requests, "totalRequests": all.len() })
    })
}
