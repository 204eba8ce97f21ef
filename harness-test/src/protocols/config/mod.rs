//! `harness.toml`: an app whose agents are other programs.

mod file;
mod state;

use std::path::Path;
use std::{fs, io};

use mock::Reply;
use mock::messages::list;
use toml::Spanned;

use self::file::{AgentKeys, ConfigSource, Protocol, SideCall};
use super::ag_ui::loopback_url;
use super::program::stays_inside;
use super::{Acp, AgUi, Mcp, Program, mcp};
use crate::app::{App, Env, files_in};
use crate::error::Error;
use crate::tool_loop::ToolLoop;

/// The app that a `harness.toml` describes. It starts no program.
///
/// Scenarios and the command line add the project's own to its app by themselves.
pub fn app_from_config(path: impl AsRef<Path>, env: &Env) -> Result<App, Error> {
    let path = env.root().join(path);
    let source = ConfigSource::read(&path)?;
    let config = source.parse()?;
    let builder = AppBuilder { source, env, root: path.parent().unwrap_or(&path) };

    let mut app = App::new();
    app.chunking = config.chunking;
    for (name, persona) in config.personas {
        app = app.persona(name, persona.user, persona.scope.into());
    }
    for rule in &config.lenient {
        env.resources
            .provider
            .relax(rule.get_ref())
            .map_err(|unknown| builder.error(rule, unknown.title).notes(unknown.notes))?;
        app = app.lenient(rule.get_ref());
    }
    for call in config.side_calls.iter().chain(config.agents.values().flat_map(|a| &a.side_calls)) {
        app = app.side_call(builder.side_call(call)?);
    }
    for (name, keys) in &config.agents {
        app = app.merge(builder.agent(name, keys)?);
    }
    if config.agents.values().any(|keys| keys.state.is_none()) {
        app = app.state(files_in(env.dir()));
    }
    Ok(app)
}

struct AppBuilder<'a> {
    source: ConfigSource,
    env: &'a Env,
    root: &'a Path,
}

impl AppBuilder<'_> {
    fn error<T>(&self, at: &Spanned<T>, problem: impl Into<String>) -> Error {
        self.source.error(at.span(), problem)
    }

    fn side_call(&self, call: &Spanned<SideCall>) -> Result<Reply, Error> {
        let SideCall { when, when_no_tools, text } = call.get_ref();
        let when = when.iter().filter(|text| !text.is_empty());
        let reply = when.fold(Reply::new().text(text), Reply::when);
        let reply = if *when_no_tools { reply.when_no_tools() } else { reply };
        let unrouted = || self.error(call, "a side call needs `when` or `when-no-tools`");
        Some(reply).filter(Reply::is_routed).ok_or_else(unrouted)
    }

    fn agent(&self, name: &str, keys: &AgentKeys) -> Result<App, Error> {
        self.check_keys_fit_protocol(keys)?;
        let program = self.program(keys)?;
        let mut server = None;
        let app = match keys.protocol.get_ref() {
            Protocol::Acp => {
                let at_once = keys.asks_at_once.as_ref().is_some_and(|key| *key.get_ref());
                App::new().agent(name, Acp::new(program.clone()).asks_at_once(at_once))
            }
            Protocol::Mcp => {
                let server = self.mcp(program.clone(), keys)?.durable(keys.durable);
                App::new().agent(name, ToolLoop::new(self.env).mcp(server))
            }
            Protocol::AgUi => {
                let agent = AgUi::new(program.clone(), self.url(keys)?).durable(keys.durable);
                App::new().agent(name, server.insert(agent).clone())
            }
        };
        if let Some(files) = keys.files.as_ref().filter(|_| !self.env.is_restart()) {
            let from = self.root.join(program.expand(files.get_ref()));
            copy_folder(&from, self.env.dir())
                .map_err(|error| self.error(files, format!("cannot copy this folder: {error}")))?;
        }
        let Some(command) = &keys.state else { return Ok(app) };
        let command = program.sibling(self.words(command)?);
        // Only a command that names the port can need the server to be up.
        let server = server.filter(|_| command.words.iter().any(|word| word.contains("{port}")));
        Ok(app.state(move || state::read(command.clone(), server.clone())))
    }

    fn check_keys_fit_protocol(&self, keys: &AgentKeys) -> Result<(), Error> {
        let particular = [
            (keys.url.as_ref().map(Spanned::span), Protocol::AgUi, "`url` is only for `ag-ui`"),
            (
                keys.asks_at_once.as_ref().map(Spanned::span),
                Protocol::Acp,
                "`asks-at-once` is only for `acp`",
            ),
            (
                keys.mcp_version.as_ref().map(Spanned::span),
                Protocol::Mcp,
                "`mcp-version` is only for `mcp`",
            ),
        ];
        for (span, protocol, problem) in particular {
            if let Some(span) = span.filter(|_| *keys.protocol.get_ref() != protocol) {
                return Err(self.source.error(span, problem));
            }
        }
        Ok(())
    }

    fn words(&self, command: &Spanned<Vec<String>>) -> Result<Vec<String>, Error> {
        let words = command.get_ref();
        let has_program = words.first().is_some_and(|program| !program.is_empty());
        has_program
            .then(|| words.clone())
            .ok_or_else(|| self.error(command, "this names no program"))
    }

    fn program(&self, keys: &AgentKeys) -> Result<Program, Error> {
        let mut program = Program::new(self.env, self.words(&keys.command)?);
        program.root = self.root.display().to_string();
        for (name, value) in &keys.env {
            program = program.env(name, value);
        }
        program = keys.allow_hosts.iter().fold(program, Program::allow_host);
        for (path, content) in &keys.home {
            if !stays_inside(path.get_ref()) {
                return Err(self.error(path, "this must be a relative path that stays under HOME"));
            }
            program = program.home_file(path.get_ref(), content);
        }
        if let Some(timeout) = &keys.timeout {
            let parsed = humantime::parse_duration(timeout.get_ref()).ok().filter(|t| !t.is_zero());
            let unreadable = || self.error(timeout, "this must be a duration, such as \"60s\"");
            program = program.timeout(parsed.ok_or_else(unreadable)?);
        }
        let program = keys.approve.clone().into_iter().fold(program, Program::approve_with);
        Ok(keys.reject.clone().into_iter().fold(program, Program::reject_with))
    }

    fn mcp(&self, program: Program, keys: &AgentKeys) -> Result<Mcp, Error> {
        let Some(version) = &keys.mcp_version else { return Ok(Mcp::new(program)) };
        if !mcp::VERSIONS.contains(&version.get_ref().as_str()) {
            let known = format!("the versions are: {}", list(mcp::VERSIONS));
            return Err(self.error(version, "this is not a version of MCP").note(known));
        }
        Ok(Mcp::new(program).version(version.get_ref()))
    }

    fn url<'k>(&self, keys: &'k AgentKeys) -> Result<&'k str, Error> {
        let url = keys.url.as_ref().ok_or_else(|| {
            self.error(&keys.protocol, "an `ag-ui` agent needs a `url`")
                .help("add `url = \"http://127.0.0.1:{port}/\"`, and pass `{port}` to the command")
        })?;
        loopback_url(&url.get_ref().replace("{port}", "1")).map_err(|why| self.error(url, why))?;
        Ok(url.get_ref())
    }
}

/// Links are followed, so that a write in the copy can never reach the project.
fn copy_folder(from: &Path, to: &Path) -> io::Result<()> {
    let entries = fs::read_dir(from)?;
    fs::create_dir_all(to)?;
    for entry in entries {
        let entry = entry?;
        let (from, to) = (entry.path(), to.join(entry.file_name()));
        // With `files = "."`, the scratch folder may lie inside what is copied.
        if to.starts_with(&from) {
        } else if from.is_dir() {
            copy_folder(&from, &to)?;
        } else {
            fs::copy(&from, &to)
                .map_err(|e| io::Error::other(format!("{}: {e}", from.display())))?;
        }
    }
    Ok(())
}
