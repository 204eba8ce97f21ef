//! Runs a verb, through the same API that a Rust test uses.

use serde_json::{Value, json};

use super::grammar::{
    Acting, CallArgs, Command, InvokeArgs, OnThread, RespondArgs, RunArgs, SendArgs, WaitArgs,
};
use super::inputs::Json;
use super::listings;
use super::result::CommandResult::{self, Printed};
use super::result::{InvokeResult, TurnField, TurnResult};
use crate::app::UserMessage;
use crate::error::{Code, Error};
use crate::event_log::{Identity, Outcome, Turn};
use crate::json;
use crate::runtime::{AnswerInput, Call, Client, Delivery, Run, TestRuntime, Thread};

pub(crate) async fn execute(
    runtime: &TestRuntime,
    command: Command,
) -> Result<CommandResult, Error> {
    Ok(match command {
        Command::Send(args) => send(runtime, args).await?.into(),
        Command::Respond(args) => respond(runtime, args).await?.into(),
        Command::Run(args) => run(runtime, args).await?.into(),
        Command::Call(args) => call(runtime, args).await?.into(),
        Command::Regenerate(args) => {
            let (message, replacement) = (args.message.as_deref(), args.replace.as_deref());
            settled(&args.on.find(runtime)?.regenerate(message, replacement).await?).await?.into()
        }
        Command::Invoke(args) => CommandResult::Invoke(invoke(runtime, args).await?.into()),
        Command::Thread(args) => CommandResult::Thread(listings::thread(runtime, &args)?.into()),
        Command::State => CommandResult::State(runtime.state().await?),
        Command::Model(line) => Printed(match line.reply() {
            Some(reply) => {
                runtime.model().push(reply);
                json!({ "queued": true })
            }
            None => json!({ "released": runtime.model().release() }),
        }),
        Command::Wait(args) => Printed(wait(runtime, args).await?),
        Command::Threads(args) => Printed(listings::threads(runtime, &args)?),
        Command::Agents(args) => Printed(listings::agents(runtime, &args).await?),
        Command::Personas { names } => Printed(listings::personas(runtime, names)),
        Command::Requests { last } => Printed(listings::requests(runtime, last)),
        // These are about workers, so whoever drives the worker runs them.
        Command::Logs(_) | Command::Restart { .. } | Command::Audit(_) => {
            return Err(Error::unsupported(command.verb()));
        }
    })
}

impl Acting {
    pub(super) fn client(&self, runtime: &TestRuntime) -> Result<Client, Error> {
        let client = match (&self.user, self.scope.as_ref().map(Json::value)) {
            (None, None) => runtime.client(self.persona.as_deref().unwrap_or("default"))?,
            (_, Some(scope)) if !scope.is_object() => {
                return Err(Error::new(Code::InvalidIdentity, "a scope must be a JSON object")
                    .detail("given", "--scope"));
            }
            (Some(user), Some(scope)) => runtime.client_as(Identity::new(user, scope)),
            (user, scope) => {
                let default = runtime.client("default")?.identity().clone();
                runtime.client_as(Identity::new(
                    user.clone().unwrap_or(default.user),
                    scope.unwrap_or(default.scope),
                ))
            }
        };
        Ok(self.timeout.into_iter().fold(client, Client::with_timeout))
    }
}

impl OnThread {
    /// The thread to act on, which may be another scope's: that is for the app to refuse.
    fn find(&self, runtime: &TestRuntime) -> Result<Thread, Error> {
        self.acting.client(runtime)?.thread(&self.agent, &self.thread)
    }

    /// The thread to look at.
    pub(super) fn find_own(&self, runtime: &TestRuntime) -> Result<Thread, Error> {
        self.acting.client(runtime)?.own_thread(&self.agent, &self.thread)
    }
}

async fn send(runtime: &TestRuntime, args: SendArgs) -> Result<TurnResult, Error> {
    let client = args.acting.client(runtime)?;
    let thread = match (&args.thread, &args.new_thread) {
        (Some(id), _) => return send_on(&client.thread(&args.agent, id)?, args).await,
        (_, Some(id)) => client.new_thread_with_id(&args.agent, id)?,
        _ => client.new_thread(&args.agent)?,
    };
    send_on(&thread, args).await.inspect_err(|_| thread.discard_if_unused())
}

async fn send_on(thread: &Thread, args: SendArgs) -> Result<TurnResult, Error> {
    let mut message = UserMessage::new(args.text)
        .client_data(args.client_data.as_ref().map_or_default(Json::value));
    let mut ids = args.attach_id.into_iter();
    for file in &args.attach {
        message = message.attach(file.read()?.with_id(ids.next().unwrap_or_default()));
    }
    for id in ids {
        let unknown = || {
            Error::invalid(format!("no file has been attached as `{id}` in this scope"))
                .detail("given", &*id)
        };
        message = message.attach(thread.uploaded(&id).ok_or_else(unknown)?);
    }
    let run = if args.steer {
        match thread.steer_or_send(message).await? {
            (_, Some(joined)) if joined.outcome == Outcome::Blocked => {
                return Ok(TurnResult::new(
                    joined,
                    &[TurnField::Troubles, TurnField::StateChanges],
                ));
            }
            (run, Some(_)) => return Ok(under_way(&run, Outcome::Running)),
            (run, None) => run,
        }
    } else if args.queue {
        thread.queue(message).await?
    } else {
        thread.send(message).await?
    };
    if run.had_to_queue() {
        return Ok(under_way(&run, Outcome::Queued));
    }
    if args.no_wait {
        run.wait_until_started().await?;
        if run.has_asked_the_model() {
            return Ok(under_way(&run, Outcome::Running));
        }
    }
    settled(&run).await
}

async fn settled(run: &Run) -> Result<TurnResult, Error> {
    Ok(TurnResult::new(run.wait_until_settled().await?, &[]))
}

/// A turn that says nothing of how far the run has come, since that is a matter of chance.
fn under_way(run: &Run, outcome: Outcome) -> TurnResult {
    TurnResult::new(Turn { outcome, ..run.turn() }, &TurnField::ALL)
}

async fn wait(runtime: &TestRuntime, args: WaitArgs) -> Result<Value, Error> {
    let Some(pointer) = args.until else {
        let late = runtime.until_quiet(args.quiet.unwrap_or_default(), args.timeout).await?;
        return Ok(json!({ "quiet": true, "stateChanges": late }));
    };
    let wanted = args.equals.as_ref().map(Json::value);
    let is_wanted = |value: &Value| wanted.as_ref().map_or(!value.is_null(), |it| it == value);
    Ok(json!({ "value": runtime.until_state(&pointer, is_wanted, args.timeout).await? }))
}

async fn respond(runtime: &TestRuntime, args: RespondArgs) -> Result<TurnResult, Error> {
    let response = match args {
        RespondArgs { submit: Some(ref value), .. } => AnswerInput::Submit(value.value()),
        RespondArgs { fail: Some(ref message), .. } => AnswerInput::Fail(message.clone()),
        RespondArgs { approve: true, .. } => AnswerInput::Approve,
        RespondArgs { reject: true, .. } => AnswerInput::Reject,
        _ => AnswerInput::Cancel,
    };
    let delivery = match args {
        RespondArgs { again: true, .. } => Delivery::Again,
        RespondArgs { twice: true, .. } => Delivery::Twice,
        _ => Delivery::Once,
    };
    let pending = args.on.find(runtime)?.find_pending(args.action.as_deref(), delivery)?;
    let run = args
        .reason
        .iter()
        .fold(pending, |pending, reason| pending.because(reason))
        .respond(response)
        .await?;
    if args.no_wait { Ok(under_way(&run, Outcome::Running)) } else { settled(&run).await }
}

async fn run(runtime: &TestRuntime, args: RunArgs) -> Result<TurnResult, Error> {
    let only_looks = !args.wait && !args.stop;
    let thread = if only_looks { args.on.find_own(runtime) } else { args.on.find(runtime) };
    let run = thread?.run(&args.run)?;
    if args.stop {
        return Ok(TurnResult::new(run.stop(args.reason.as_deref()).await?, &[]));
    }
    // A second look at a run is not what changed the state.
    let shown = run.shown_changes();
    let mut turn = if args.wait { run.wait_until_settled().await? } else { run.turn() };
    if let Some(changes) = &mut turn.state_changes {
        changes.retain(|change| !shown.contains(change));
    }
    Ok(match turn.outcome {
        Outcome::Running | Outcome::Queued => TurnResult::new(turn, &[TurnField::StateChanges]),
        _ => TurnResult::new(turn, &[]),
    })
}

async fn call(runtime: &TestRuntime, args: CallArgs) -> Result<TurnResult, Error> {
    let call = Call::new(args.acting.client(runtime)?, &args.agent, &args.tool, args.input.0)
        .client_data(args.client_data.as_ref().map_or_default(Json::value));
    let (turn, unused) =
        args.resume.iter().map(Json::value).fold(call, Call::resume).make().await?;
    let mut result = TurnResult::new(turn, &[]);
    result.unused_resumes = unused;
    Ok(result)
}

async fn invoke(runtime: &TestRuntime, args: InvokeArgs) -> Result<InvokeResult, Error> {
    let InvokeArgs { on, command, input, create } = args;
    let found = if create { on.find_own(runtime) } else { on.find(runtime) };
    let (thread, is_new) = match found {
        Err(error) if create && error.code() == Code::UnknownThread => {
            (on.acting.client(runtime)?.new_thread_with_id(&on.agent, &on.thread)?, true)
        }
        found => (found?, false),
    };
    let before = runtime.state().await.ok();
    let output = thread.invoke(&command, input.value()).await.inspect_err(|_| {
        if is_new {
            thread.discard_if_unused();
        }
    })?;
    Ok(InvokeResult {
        agent: on.agent,
        thread_id: thread.id().to_owned(),
        command,
        result: json::shallow(output),
        active_run_id: thread.summary().active_run_id,
        state_changes: match before {
            Some(before) => Some(json::diff(&before, &runtime.state().await?)),
            None => None,
        },
    })
}
