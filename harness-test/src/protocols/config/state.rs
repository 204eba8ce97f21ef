//! A state read that is a command.

use std::io::Read;

use mock::serving::background::{self, within};
use serde_json::Value;

use super::super::running_program::RunningProgram;
use super::super::{AgUi, LARGEST_MESSAGE, Program};
use crate::error::Result;

/// Runs the command to its end, once `server` is up, and reads what it printed.
pub(super) async fn read(command: Program, server: Option<AgUi>) -> Result<Value> {
    let read = async {
        if let Some(server) = server {
            server.start().await?;
        }
        run(&command).await
    };
    let limit = humantime::format_duration(command.timeout);
    let late = format!("the state command `{}` did not end within {limit}", command.name());
    within(command.timeout, read).await.ok_or(late)?
}

async fn run(command: &Program) -> Result<Value> {
    let (child, stdin, stdout) = RunningProgram::start(command)?;
    drop(stdin);
    let reading = background::handle().spawn_blocking(move || {
        let mut printed = Vec::new();
        stdout.take(LARGEST_MESSAGE as u64 + 1).read_to_end(&mut printed).map(|_| printed)
    });
    let printed = reading.await??;
    if printed.len() > LARGEST_MESSAGE {
        child.handle.kill_for(format!("printed over {} MiB", LARGEST_MESSAGE >> 20));
    }
    let exit = child.handle.exited().await;
    if !exit.succeeded {
        return Err(format!("the state command {}", exit.message).into());
    }
    crate::json::decode(String::from_utf8_lossy(&printed).trim_start_matches('\u{feff}')).map_err(
        |error| format!("the state command `{}` printed no JSON: {error}", command.name()).into(),
    )
}
