//! Runs a verb, through the same API that a Rust test uses.

use serde_json::{Value, json};

use super::grammar::{
    Acting, CallArgs, Command, InvokeArgs, OnThread, RespondArgs, RunArgs, SendArgs, WaitArgs,
};
use super::inputs::Json;
use super::listings;
use crate::app::UserMessage;
use crate::error::{Code, Error};
use crate::event_log::{Identity, Outcome, Turn};
use crate::json::{self, to_value};
use crate::runtime::{
    AnswerInput, Call, Client, Delivery, Run, TestRuntime, Thread, unused_resume,
};

/// The field of a result that lists those which it leaves out, since its command did not wait.
pub(crate) const NOT_MEASURED: &str = "notMeasured";

pub(crate) async fn execute(runtime: &TestRuntime, command: Command) -> Result<Value, Error> {
    let turn = match command {
        Command::Send(args) => return send(runtime, args).await,
        Command::Respond(args) => return respond(runtime, args).await,
        Command::Run(args) => return run(runtime, args).await,
        Command::Wait(args) => return wait(runtime, args).await,
        Command::Regenerate(args) => {
            let thread = args.on.find(runtime)?;
            thread
                .regenerate(args.message.as_deref(), args.replace.as_deref())
                .await?
                .wait_until_settled()
                .await?
        }
        Command::Model(line) => {
            return Ok(match line.reply() {
                Some(reply) => {
                    runtime.model().push(reply);
                    json!({ "queued": true })
                }
                None => json!({ "released": runtime.model().release() }),
            });
        }
        Command::Call(args) => return call(runtime, args).await,
        Command::Invoke(args) => return invoke(runtime, args).await,
        Command::State => return runtime.state().await,
        Command::Thread(args) => return listings::thread(runtime, &args),
        Command::Threads(args) => return listings::threads(runtime, &args),
        Command::Agents(args) => return listings::agents(runtime, &args).await,
        Command::Personas { names } => return Ok(listings::personas(runtime, names)),
        Command::Requests { last } => return Ok(listings::requests(runtime, last)),
        // These are about workers, so whoever drives the worker runs them.
        Command::Logs(_) | Command::Restart { .. } | Command::Audit(_) => {
            return Err(Error::unsupported(command.verb()));
        }
    };
    Ok(to_value(&turn))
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

async fn send(runtime: &TestRuntime, args: SendArgs) -> Result<Value, Error> {
    let client = args.acting.client(runtime)?;
    let thread = match (&args.thread, &args.new_thread) {
        (Some(id), _) => return send_on(&client.thread(&args.agent, id)?, args).await,
        (_, Some(id)) => client.new_thread_with_id(&args.agent, id)?,
        _ => client.new_thread(&args.agent)?,
    };
    send_on(&thread, args).await.inspect_err(|_| thread.discard_if_unused())
}

async fn send_on(thread: &Thread, args: SendArgs) -> Result<Value, Error> {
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
                return Ok(without(&joined, &["troubles", "stateChanges"]));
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
    Ok(to_value(&run.wait_until_settled().await?))
}

/// A turn that says nothing of how far the run has come, since that is a matter of chance.
fn under_way(run: &Run, outcome: Outcome) -> Value {
    let unmeasured = ["answer", "toolCalls", "pending", "troubles", "stateChanges"];
    without(&Turn { outcome, ..run.turn() }, &unmeasured)
}

fn without(turn: &Turn, unmeasured: &[&str]) -> Value {
    let mut result = to_value(turn);
    if let Value::Object(fields) = &mut result {
        fields.retain(|name, _| !unmeasured.contains(&name.as_str()));
    }
    result[NOT_MEASURED] = unmeasured.into();
    result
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

async fn respond(runtime: &TestRuntime, args: RespondArgs) -> Result<Value, Error> {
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
    let pending = args.on.find(runtime)?.action(args.action.as_deref(), delivery)?;
    let run = args
        .reason
        .iter()
        .fold(pending, |pending, reason| pending.because(reason))
        .respond(response)
        .await?;
    if args.no_wait {
        Ok(under_way(&run, Outcome::Running))
    } else {
        Ok(to_value(&run.wait_until_settled().await?))
    }
}

async fn run(runtime: &TestRuntime, args: RunArgs) -> Result<Value, Error> {
    let only_looks = !args.wait && !args.stop;
    let thread = if only_looks { args.on.find_own(runtime) } else { args.on.find(runtime) };
    let run = thread?.run(&args.run)?;
    if args.stop {
        return Ok(to_value(&run.stop(args.reason.as_deref()).await?));
    }
    // A second look at a run is not what changed the state.
    let shown = run.shown_changes();
    let mut turn = if args.wait { run.wait_until_settled().await? } else { run.turn() };
    if let Some(changes) = &mut turn.state_changes {
        changes.retain(|change| !shown.contains(change));
    }
    Ok(match turn.outcome {
        Outcome::Running | Outcome::Queued => without(&turn, &["stateChanges"]),
        _ => to_value(&turn),
    })
}

async fn call(runtime: &TestRuntime, args: CallArgs) -> Result<Value, Error> {
    let call = Call::new(args.acting.client(runtime)?, &args.agent, &args.tool, args.input.0)
        .client_data(args.client_data.as_ref().map_or_default(Json::value));
    let (turn, unused) =
        args.resume.iter().map(Json::value).fold(call, Call::resume).make().await?;
    let mut result = to_value(&turn);
    if !unused.is_empty() {
        result["unusedResumes"] = unused.into();
    }
    Ok(result)
}

/// The failure for a `call` whose result has a resume value left over.
pub(crate) fn leftover_resume(result: &Value) -> Option<Error> {
    let value = result.get("unusedResumes")?.get(0)?;
    Some(unused_resume(&serde_json::from_value(result.clone()).ok()?, value))
}

async fn invoke(runtime: &TestRuntime, args: InvokeArgs) -> Result<Value, Error> {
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
    let mut result = json!({ "agent": on.agent, "threadId": thread.id(), "command": command, "result": json::shallow(output) });
    if let Some(run) = thread.summary().active_run_id {
        result["activeRunId"] = run.into();
    }
    if let Some(before) = before {
        result["stateChanges"] = to_value(&json::diff(&before, &runtime.state().await?));
    }
    Ok(result)
}
