//! Commands as calls of the public API, and their results as assertions.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use harness_test::driver::verbs::{
    Acting, Command, CommandResult, Json, SendArgs, TurnField, TurnResult,
};
use harness_test::{Code, Error, Outcome};
use serde_json::Value;

use super::literal::{duration, list, optional, reply, text, value};
use super::steady::Twice;
use crate::journal::thread_of;
use crate::promote::rehearse::Rehearsed;

/// The statements of a test, as far as they are written.
#[derive(Default)]
pub(super) struct TestBody {
    /// The test's folder, from the package's.
    folder: PathBuf,
    lines: Vec<String>,
    /// The replies since the last statement.
    replies: Vec<String>,
    /// The variable for each thread, by the expression that would look it up.
    threads: HashMap<String, String>,
    actions: Vec<Action>,
}

/// An action that has been pending, and so has a variable of its id.
struct Action {
    id: String,
    thread_id: String,
    /// The expression for its thread, which says who answers.
    thread: String,
    is_open: bool,
}

fn json(argument: &Json) -> String {
    value(&argument.value())
}

fn only_a_scenario_can(what: &str) -> Error {
    Error::new(Code::Unsupported, format!("a Rust test cannot {what}"))
        .help("leave out `--rust` to get a scenario")
}

impl TestBody {
    pub(super) fn new(folder: &Path) -> Self {
        Self { folder: folder.to_owned(), ..Self::default() }
    }

    /// The imports, and the statements.
    pub(super) fn finish(mut self, app: &str) -> (String, String) {
        self.queue_replies();
        let start =
            format!("let runtime = TestRuntime::builder().own_runtime().build({app}).await?;");
        let lines = [start].into_iter().chain(self.lines);
        let lines = lines.map(|line| format!("    {line}").trim_end().to_owned() + "\n");
        ("use harness_test::prelude::*;\n".into(), lines.collect())
    }

    /// `again` is its result in a second run.
    pub(super) fn add(&mut self, step: &Rehearsed, again: &Value) -> Result<(), Error> {
        let turn = step.result.as_ref().ok().and_then(CommandResult::as_turn);
        if let Command::Model(line) = &step.command
            && line.reply().is_some()
        {
            let malformed = || only_a_scenario_can("script a call whose input is not JSON");
            self.replies.push(reply(line).ok_or_else(malformed)?);
            return Ok(());
        }
        if turn.is_some_and(|turn| !turn.unused_resumes.is_empty()) {
            return Err(Error::new(
                Code::CommandFailed,
                "the test would fail: a `--resume` value goes unused",
            ));
        }
        self.lines.push(String::new());
        self.queue_replies();
        let Some(work) = self.work(step)? else { return Ok(()) };
        let json = match &step.result {
            Ok(result) => result.to_json(),
            Err(refusal) => return self.refused(step, refusal, &work),
        };
        let (thread, both) = (self.thread_after(step), Twice::new(&json, again));
        match (&step.command, turn) {
            (Command::Invoke(_), _) => {
                let checks = both.at("/result").assertions("returned");
                let unused = if checks.is_empty() { "_" } else { "" };
                self.lines.push(format!("let {unused}returned = {work};"));
                self.lines.extend(checks);
            }
            (Command::Send(send), Some(it))
                if send.no_wait && it.turn.outcome == Outcome::Running =>
            {
                self.lines.push(format!("{work}.wait_until_started().await?;"));
            }
            (command, Some(turn)) if !turn.is_under_way() => {
                let wait = match command {
                    Command::Call(_) => "",
                    Command::Run(run) if run.stop => "",
                    _ => ".wait_until_settled().await?",
                };
                self.turn(&(work + wait), &thread, turn, both);
            }
            _ => self.lines.push(format!("{work};")),
        }
        Ok(())
    }

    fn queue_replies(&mut self) {
        if !self.replies.is_empty() {
            self.lines.push("runtime.model().extend(model! {".into());
            self.lines.extend(self.replies.drain(..).map(|reply| format!("    {reply};")));
            self.lines.push("});".into());
        }
    }

    /// The expression that does what the command does, if any can.
    fn work(&mut self, step: &Rehearsed) -> Result<Option<String>, Error> {
        let thread = self.thread_after(step);
        Ok(Some(match &step.command {
            Command::Send(send) => self.send(send, step)?,
            Command::Respond(args) => {
                let id = args.action.as_deref().filter(|id| *id != "last");
                let mut pending = match self.action(&thread, id, args.again) {
                    Some(variable) => variable,
                    None if step.deliberate_refusal().map(Error::code)
                        == Some(Code::NothingPending) =>
                    {
                        let none = id.map_or("is_empty()".into(), |id| {
                            format!("iter().all(|it| it.action_id != {})", text(id))
                        });
                        self.lines.push(format!("assert!({thread}.pending().{none});"));
                        return Ok(None);
                    }
                    None if args.again && step.result.is_ok() => {
                        return Err(only_a_scenario_can("answer again what no turn has shown it"));
                    }
                    None => {
                        let which = id.map_or("next_back()".into(), |id| {
                            format!("find(|it| it.action_id == {})", text(id))
                        });
                        format!(
                            "{thread}.pending().into_iter().{which}.ok_or(\"it is not pending\")?"
                        )
                    }
                };
                pending.extend(
                    args.again
                        .then_some(".again()")
                        .into_iter()
                        .chain(args.twice.then_some(".twice()")),
                );
                pending.extend(
                    args.reason.iter().map(|reason| format!(".clone().because({})", text(reason))),
                );
                let answer = match (&args.submit, &args.fail) {
                    (Some(given), _) => format!("submit({})", json(given)),
                    (_, Some(message)) => format!("fail({})", text(message)),
                    _ if args.approve => "approve()".into(),
                    _ if args.reject => "reject()".into(),
                    _ => "cancel()".into(),
                };
                format!("{pending}.{answer}.await?")
            }
            Command::Call(args) => {
                let (agent, tool, input) = (text(&args.agent), text(&args.tool), json(&args.input));
                let mut call = format!("{}.call({agent}, {tool}, {input})", client(&args.acting));
                call.extend(
                    args.client_data.iter().map(|data| format!(".client_data({})", json(data))),
                );
                call.extend(args.resume.iter().map(|given| format!(".resume({})", json(given))));
                call + ".await?"
            }
            Command::Invoke(args) => {
                let (client, agent, id) =
                    (client(&args.on.acting), text(&args.on.agent), text(&args.on.thread));
                let thread = match args.create {
                    true => format!(
                        "{client}.thread({agent}, {id}).or({client}.new_thread_with_id({agent}, {id}))?"
                    ),
                    false => thread,
                };
                format!("{thread}.invoke({}, {}).await?", text(&args.command), json(&args.input))
            }
            Command::Regenerate(args) => {
                let (message, replacement) =
                    (optional(args.message.as_deref()), optional(args.replace.as_deref()));
                format!("{thread}.regenerate({message}, {replacement}).await?")
            }
            Command::Run(args) if args.stop => {
                format!(
                    "{thread}.run({})?.stop({}).await?",
                    text(&args.run),
                    optional(args.reason.as_deref())
                )
            }
            Command::Run(args) => format!("{thread}.run({})?", text(&args.run)),
            Command::Model(_) => "runtime.model().release()".into(),
            Command::Wait(args) => match (&args.until, &args.equals) {
                (Some(at), Some(wanted)) => format!(
                    "let wanted = {};\n    runtime.wait_for_state({}, |it| *it == wanted).await?",
                    json(wanted),
                    text(at)
                ),
                (Some(at), None) => {
                    format!("runtime.wait_for_state({}, |it| !it.is_null()).await?", text(at))
                }
                _ => format!(
                    "runtime.wait_until_quiet({}).await?",
                    duration(args.quiet.unwrap_or_default())
                ),
            },
            Command::Restart { .. } => {
                self.actions.iter_mut().for_each(|action| action.is_open = false);
                "runtime.restart_keeping_data().await?".into()
            }
            _ => thread,
        }))
    }

    /// The expression for the thread that a step is on, once the step has begun.
    fn thread_after(&self, step: &Rehearsed) -> String {
        let Some(acting) = acting_of(&step.command) else { return String::new() };
        let (agent, id) = match &step.result {
            Ok(CommandResult::Turn(it)) => (it.turn.agent.clone(), it.turn.thread_id.clone()),
            Ok(CommandResult::Invoke(it)) => (it.agent.clone(), it.thread_id.clone()),
            _ => thread_of(&step.command).unwrap_or_default(),
        };
        let look_up = format!("{}.thread({}, {})?", client(acting), text(&agent), text(&id));
        self.threads.get(&look_up).unwrap_or(&look_up).clone()
    }

    fn send(&mut self, send: &SendArgs, step: &Rehearsed) -> Result<String, Error> {
        let mut thread = self.thread_after(step);
        if send.thread.is_none() {
            let (client, agent) = (client(&send.acting), text(&send.agent));
            let mut new = match &send.new_thread {
                Some(id) => format!("{client}.new_thread_with_id({agent}, {})?", text(id)),
                None => format!("{client}.new_thread({agent})?"),
            };
            if step.result.is_ok() {
                let variable = format!("thread_{}", self.threads.len() + 1);
                self.lines.push(format!("let {variable} = {new};"));
                self.threads.insert(thread, variable.clone());
                new = variable;
            }
            thread = new;
        }
        if send.attach_id.len() > send.attach.len() {
            return Err(only_a_scenario_can("attach an earlier file by its id"));
        }
        let mut extras: String =
            send.client_data.iter().map(|data| format!(".client_data({})", json(data))).collect();
        for (at, file) in send.attach.iter().enumerate() {
            let mut copy = file
                .path
                .iter()
                .skip_while(|part| !part.as_encoded_bytes().ends_with(b".files"))
                .peekable();
            let path = match copy.peek() {
                Some(_) => {
                    let path = Path::new("/").join(&self.folder).join(copy.collect::<PathBuf>());
                    format!("concat!(env!(\"CARGO_MANIFEST_DIR\"), {path:?})")
                }
                None => text(&file.path.to_string_lossy()),
            };
            let id = send.attach_id.get(at).map_or_default(|id| format!(".with_id({})", text(id)));
            let media_type = optional(file.media_type.as_deref());
            extras +=
                &format!(".attach(harness_test::Attachment::read({path}, {media_type})?{id})");
        }
        let message = match extras.is_empty() {
            true => text(&send.text),
            false => format!("UserMessage::new({}){extras}", text(&send.text)),
        };
        let how = [(send.steer, "steer"), (send.queue, "queue")].into_iter().find(|(is, _)| *is);
        Ok(format!("{thread}.{}({message}).await?", how.map_or("send", |(_, how)| how)))
    }

    /// The variable for the action that a `respond` is about, if a turn on `thread` has shown it.
    fn action(&self, thread: &str, id: Option<&str>, again: bool) -> Option<String> {
        let mut on_thread = self.actions.iter().filter(|action| action.thread == thread);
        let action = match id {
            Some(id) => on_thread.find(|action| action.id == id),
            None => on_thread.rfind(|action| action.is_open != again),
        };
        action.map(|action| action.id.clone())
    }

    fn refused(&mut self, step: &Rehearsed, refusal: &Error, work: &str) -> Result<(), Error> {
        let Some(code) = step.deliberate_refusal().map(Error::code) else {
            return Err(Error::new(Code::CommandFailed, format!("the test would fail: {refusal}")));
        };
        let wait = if code == Code::TurnTimeout && work.contains(".send(") {
            ".wait_until_settled().await?"
        } else {
            ""
        };
        self.lines.extend([
            format!("let attempt = async {{ Ok::<_, harness_test::BoxError>({work}{wait}) }}.await;"),
            "let refusal = attempt.err().ok_or(\"it was not refused\")?.downcast::<harness_test::Error>()?;".into(),
            format!("assert_eq!(refusal.code(), harness_test::Code::{code:?});"),
        ]);
        Ok(())
    }

    fn turn(&mut self, work: &str, thread: &str, result: &TurnResult, both: Twice<'_>) {
        let (turn, lines) = (&result.turn, &mut self.lines);
        let part = |pointer: String| both.at(&pointer);
        lines.push(format!("let turn = {work};"));
        let (outcome, tools) =
            (turn.outcome, list(turn.tool_calls.iter().map(|it| text(&it.tool))));
        lines.push(format!("turn.assert_outcome(Outcome::{outcome:?}).assert_tools(&[{tools}]);"));
        for (at, call) in turn.tool_calls.iter().enumerate() {
            let (output, variable) =
                (part(format!("/toolCalls/{at}/output")), format!("turn.tool_calls[{at}]"));
            if let Some(output) = output.steady() {
                lines.push(format!("{variable}.assert_output({});", value(output)));
            } else {
                lines.push(format!("{variable}.assert_state(ToolState::{:?});", call.state));
                lines.extend(output.assertions(&format!("json!({variable}.output)")));
            }
        }
        if let Some(Value::String(answer)) = part("/answer".into()).steady() {
            lines.push(format!("assert_eq!(turn.answer.as_deref(), Some({}));", text(answer)));
        }
        let changes = turn.state_changes.as_deref().unwrap_or_default();
        let is_steady = |at: &usize| part(format!("/stateChanges/{at}/path")).steady().is_some();
        let steady: Vec<_> = (0..changes.len()).filter(is_steady).collect();
        if turn.state_changes.is_some() && steady.len() == changes.len() {
            let paths = list(changes.iter().map(|change| text(&change.path)));
            lines.push(format!("turn.assert_changes(&[{paths}]);"));
        }
        for at in steady {
            let to = part(format!("/stateChanges/{at}/to"));
            lines.extend(to.assertions_under("runtime.state().await?", &changes[at].path));
        }
        let kinds = turn.troubles().iter().map(|it| format!("TroubleKind::{:?}", it.kind));
        lines.extend(result.measured(TurnField::Troubles).then(|| match list(kinds) {
            kinds if kinds.is_empty() => "turn.troubles().assert_none();".into(),
            kinds => format!("turn.troubles().assert_exactly(&[{kinds}]);"),
        }));

        let thread_id = turn.thread_id.as_str();
        for action in self.actions.iter_mut().filter(|action| action.thread_id == thread_id) {
            action.is_open = turn.pending.iter().any(|it| it.action_id == action.id);
        }
        for (at, action) in turn.pending.iter().enumerate() {
            let id = action.action_id.as_str();
            if self.actions.iter().all(|known| known.id != id) {
                lines.push(format!("let {id} = {thread}.pending().remove({at});"));
                let checks =
                    part(format!("/pending/{at}/payload")).assertions(&format!("{id}.payload"));
                if checks.is_empty() {
                    lines.push(format!("assert_eq!({id}.tool, {});", text(&action.tool)));
                }
                lines.extend(checks);
                self.actions.push(Action {
                    id: id.into(),
                    thread_id: thread_id.into(),
                    thread: thread.into(),
                    is_open: true,
                });
            }
        }
    }
}

fn acting_of(command: &Command) -> Option<&Acting> {
    Some(match command {
        Command::Send(args) => &args.acting,
        Command::Call(args) => &args.acting,
        Command::Respond(args) => &args.on.acting,
        Command::Invoke(args) => &args.on.acting,
        Command::Regenerate(args) => &args.on.acting,
        Command::Run(args) => &args.on.acting,
        Command::Thread(args) => &args.on.acting,
        _ => return None,
    })
}

fn client(acting: &Acting) -> String {
    let default = |field| format!("runtime.client(\"default\")?.identity().{field}.clone()");
    let mut client = match (&acting.user, &acting.scope) {
        (None, None) => {
            format!("runtime.client({})?", text(acting.persona.as_deref().unwrap_or("default")))
        }
        (user, scope) => format!(
            "runtime.client_as(harness_test::Identity::new({}, {}))",
            user.as_deref().map_or_else(|| default("user"), text),
            scope.as_ref().map_or_else(|| default("scope"), json),
        ),
    };
    client.extend(acting.timeout.map(|timeout| format!(".with_timeout({})", duration(timeout))));
    client
}
