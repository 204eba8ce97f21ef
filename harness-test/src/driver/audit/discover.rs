//! Finds the calls to audit by playing the project's scenarios, and watching which suspend.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use mock::messages::inline;

use super::blocking_worker::BlockingWorker;
use super::target::{SetUp, Target};
use super::{Auditor, side_by_side};
use crate::driver::scenario::{Scenario, scenarios_at};
use crate::driver::verbs::{Acting, AuditArgs, Command, Json};
use crate::driver::worker::Launcher;
use crate::error::Error;
use crate::event_log::{CallKey, Event, Outcome};
use crate::json::parse_or_text;

/// A call that a scenario made.
struct ScenarioCall {
    tool: String,
    input: String,
    acting: Vec<String>,
    client_data: Option<String>,
    /// The commands before its run, if they changed the state.
    set_up: Vec<SetUp>,
    sent: bool,
    /// Its run changed the state, with no other call to have done it.
    had_effect: bool,
}

/// The targets, and the tools that were not seen to suspend.
pub(super) fn targets(
    auditor: &Auditor<'_>,
    set_up: &[SetUp],
    args: &AuditArgs,
) -> Result<(Vec<Target>, Vec<String>), Error> {
    let offered = offered(auditor.launcher, set_up, args)?;
    let files = scenarios_at(auditor.scenarios).unwrap_or_default();
    let played = side_by_side(&files, |file| calls_in(file, auditor.launcher, args));
    let mut seen: Vec<_> =
        played.into_iter().collect::<Result<Vec<_>, _>>()?.into_iter().flatten().collect();
    seen.sort_by_key(|call| (!call.had_effect, call.set_up.len()));
    let mut gated = BTreeMap::<&str, Vec<&ScenarioCall>>::new();
    for call in seen
        .iter()
        .filter(|call| call.sent && args.tool.as_ref().is_none_or(|tool| *tool == call.tool))
    {
        gated.entry(&call.tool).or_default().push(call);
    }
    let target = |calls: &Vec<&ScenarioCall>| {
        let first = calls[0];
        let can_join =
            |other: &&ScenarioCall| other.acting == first.acting && other.set_up.is_empty();
        let second = calls
            .iter()
            .copied()
            .filter(can_join)
            .find(|other| parse_or_text(&other.input) != parse_or_text(&first.input));
        let is_ungated = |other: &&ScenarioCall| {
            other.had_effect && !seen.iter().any(|call| call.sent && call.tool == other.tool)
        };
        let sibling = seen
            .iter()
            .filter(|other| other.set_up.is_empty())
            .filter(is_ungated)
            .min_by_key(|other| !can_join(other));
        let inputs = [first].into_iter().chain(second).map(|call| call.input.clone()).collect();
        let mut target = Target::new(args, &[set_up, &first.set_up].concat(), &first.tool, inputs);
        target.sibling =
            target.sibling.or(sibling.map(|call| (call.tool.clone(), call.input.clone())));
        target.client_data = target.client_data.or(first.client_data.clone());
        if args.acting.persona.is_none()
            && args.acting.user.is_none()
            && args.acting.scope.is_none()
        {
            target.acting.splice(..0, first.acting.clone());
        }
        target
    };
    let mut targets: Vec<_> = gated.values().map(target).collect();
    if let Some(tool) = &args.tool {
        targets.extend(
            targets.is_empty().then(|| Target::new(args, set_up, tool, vec!["{}".to_owned()])),
        );
        return Ok((targets, Vec::new()));
    }
    Ok((targets, offered.into_iter().filter(|tool| !gated.contains_key(tool.as_str())).collect()))
}

/// The tools that the agent offers its model, which even an agent with no tool list shows.
fn offered(
    launcher: &Launcher,
    set_up: &[SetUp],
    args: &AuditArgs,
) -> Result<BTreeSet<String>, Error> {
    let (mut worker, acting) = (BlockingWorker::start(launcher)?, args.acting.words());
    worker.set_up(set_up)?;
    let before = worker.log.requests.len();
    worker.run(&["model", "--text", "Done.", "--repeat"])?;
    worker.run(
        &["send", &args.agent, "Hello."]
            .into_iter()
            .chain(acting.iter().map(String::as_str))
            .collect::<Vec<_>>(),
    )?;
    let requests = worker.log.requests[before..].iter().filter(|request| !request.delta.side);
    Ok(requests.flat_map(|request| request.tools.iter()).map(|tool| tool.name.clone()).collect())
}

fn calls_in(
    file: &Path,
    launcher: &Launcher,
    args: &AuditArgs,
) -> Result<Vec<ScenarioCall>, Error> {
    // A scenario that cannot be read fails as a test, and is no reason to refuse the audit.
    let scenario = Scenario::read(file, &launcher.root).unwrap_or_default();
    if !scenario
        .steps
        .iter()
        .any(|step| step.words.get(1).is_some_and(|word| word.text == args.agent))
    {
        return Ok(Vec::new());
    }
    let (mut worker, mut seen) = (BlockingWorker::start(launcher)?, Vec::new());
    let (mut done, mut set_ups) = (Vec::<SetUp>::new(), Vec::new());
    // How much of `done` it takes to bring the state to where it is.
    let mut needed = 0;
    for (step, command) in scenario.commands() {
        if matches!(command, Command::Restart { keep_data: false, .. }) {
            seen.extend(calls_so_far(
                &worker,
                &args.agent,
                &std::mem::take(&mut set_ups),
                &std::mem::take(&mut done),
            ));
            needed = 0;
            worker.execute(command).ok();
        } else if let Some(set_up) = SetUp::of(step) {
            let events_before = worker.log.events.len();
            let outcome = worker.execute(command).ok().and_then(|result| result.outcome());
            set_ups.resize(worker.log.runs.len(), needed);
            done.push(set_up);
            let has_changed = worker.log.events[events_before..]
                .iter()
                .any(|event| matches!(event, Event::StateChanged { .. }));
            if has_changed && outcome != Some(Outcome::Blocked) {
                needed = done.len();
            }
        }
    }
    seen.extend(calls_so_far(&worker, &args.agent, &set_ups, &done));
    Ok(seen)
}

fn calls_so_far(
    worker: &BlockingWorker,
    agent: &str,
    set_ups: &[usize],
    done: &[SetUp],
) -> Vec<ScenarioCall> {
    let log = &worker.log;
    let seen = |call: CallKey| {
        let (record, run) = (&log[call], &log[log[call].run]);
        let identity = &run.identity;
        let acting = match identity.persona.clone() {
            Some(persona) => Acting {
                persona: Some(persona).filter(|name| name != "default"),
                ..Acting::default()
            },
            None => Acting {
                user: Some(identity.user.clone()),
                scope: Some(Json(inline(&identity.scope))),
                ..Acting::default()
            },
        };
        ScenarioCall {
            tool: record.tool.clone(),
            input: record.arguments.replace(&worker.dir(), "{dir}"),
            acting: acting.words(),
            client_data: run
                .message
                .as_ref()
                .map(|message| &message.client_data)
                .filter(|data| !data.is_null())
                .map(inline),
            set_up: done[..set_ups.get(record.run.0).copied().unwrap_or(0)].to_vec(),
            sent: !record.asks.is_empty(),
            had_effect: run.calls.len() == 1 && !run.changes.is_empty(),
        }
    };
    (0..log.calls.len())
        .map(CallKey)
        .filter(|&call| log.thread_of(log[call].run).agent == agent)
        .map(seen)
        .collect()
}
