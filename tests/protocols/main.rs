//! Agents in other processes: ACP, MCP and AG-UI, from Rust and from `harness.toml`.

mod audits;
mod children;
mod command_line;
#[path = "../common/mod.rs"]
mod common;
mod config;
mod conversations;
mod departures;
mod input_required;
mod refusals;

use harness_test::prelude::*;
use harness_test::protocols::{Acp, AgUi, Mcp, Program};
use harness_test::{Run, Thread};

/// The newsroom, by each way that there is to reach it.
#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Acp,
    AgUi,
    Mcp,
    OldMcp,
}

fn path_of(program: &str) -> String {
    protocol_fixtures::program(program).display().to_string()
}

/// An app whose one agent, `desk`, is `command` spoken to as `kind`.
fn app_of(kind: Kind, env: &Env, command: Vec<String>) -> App {
    let program = Program::new(env, command);
    let app = App::new().persona("globex", "hank", json!({ "workspaceId": "globex" }));
    match kind {
        Kind::Acp => app.agent("desk", Acp::new(program)),
        Kind::AgUi => {
            app.agent("desk", AgUi::new(program, "http://127.0.0.1:{port}/").durable(true))
        }
        Kind::Mcp => app.agent("desk", ToolLoop::new(env).mcp(Mcp::new(program).durable(true))),
        Kind::OldMcp => app.agent(
            "desk",
            ToolLoop::new(env).mcp(Mcp::new(program).version("2025-06-18").durable(true)),
        ),
    }
}

async fn open(kind: Kind, command: Vec<String>, model: Model) -> Result<(TestRuntime, Thread)> {
    let runtime =
        create_test_runtime(move |env| app_of(kind, &env, command.clone()), model).await?;
    let thread = runtime.client("globex")?.new_thread("desk")?;
    Ok((runtime, thread))
}

async fn newsroom(kind: Kind, switches: &[&str], model: Model) -> Result<(TestRuntime, Thread)> {
    let mut command = match kind {
        Kind::Acp => vec![path_of("acp-agent")],
        Kind::AgUi => vec![path_of("ag-ui-agent"), "{port}".into()],
        Kind::Mcp | Kind::OldMcp => vec![path_of("mcp-server")],
    };
    command.extend(switches.iter().map(|&switch| switch.to_owned()));
    open(kind, command, model).await
}

/// A program written in `sh`, which has the path of a fixture as `$0` and the port as `$1`.
async fn script(
    kind: Kind,
    fixture: &str,
    script: &str,
    model: Model,
) -> Result<(TestRuntime, Thread)> {
    let command = ["sh", "-c", script, &path_of(fixture), "{port}"];
    open(kind, command.map(str::to_owned).into(), model).await
}

/// A call to `publish`, and words for after it if the agent asks for any.
fn publishing() -> Model {
    let call = Reply::new().call("publish", json!({ "text": "Rain" }));
    Model::new().reply(call).reply(Reply::new().text("Done.").repeat())
}

async fn blocked(thread: &Thread) -> Result<(Run, harness_test::Pending)> {
    let run = thread.send("Publish it").await?;
    let pending = run.wait_for_pending("publish").await?;
    Ok((run, pending))
}
