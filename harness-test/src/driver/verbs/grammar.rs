//! The verbs that scenarios and the command line share. The doc comments are their `--help`.

use std::path::PathBuf;
use std::time::Duration;

use clap::{ArgGroup, Args, Subcommand, ValueEnum};
use serde::{Deserialize, Serialize};

use super::inputs::{Attach, Json};
use super::model_line::ModelLine;
use crate::event_log::{EntryKind, ThreadStatus};
use crate::json::parse_pointer;

/// A verb with its arguments.
#[derive(Clone, Debug, Subcommand, Serialize, Deserialize)]
pub enum Command {
    /// Queue one reply for the model to give
    Model(ModelLine),
    /// Send a message, and wait until its run ends or blocks
    Send(SendArgs),
    /// Answer a pending action
    Respond(RespondArgs),
    /// Have the model call exactly one tool, through the app's gate
    Call(CallArgs),
    /// Run one of an agent's commands on a thread
    Invoke(InvokeArgs),
    /// Discard what followed a message, and run it again
    Regenerate(RegenerateArgs),
    /// Show a run, wait for it, or stop it
    Run(RunArgs),
    /// Show a thread's transcript
    Thread(ThreadArgs),
    /// List an agent's threads
    Threads(ThreadsArgs),
    /// Describe the app's agents, with their tools and commands
    Agents(AgentsArgs),
    /// List who can be acted as
    Personas {
        /// Names only
        #[arg(long)]
        names: bool,
    },
    /// Show the app's state read
    State,
    /// Wait for an effect that lands after its run has ended
    Wait(WaitArgs),
    /// Show what the model was sent
    Requests {
        /// Only the newest N
        #[arg(long, value_name = "N")]
        last: Option<usize>,
    },
    /// Show what the app printed and logged
    Logs(LogQuery),
    /// Start a new generation: a fresh worker, with no threads
    Restart {
        /// Crash instead: the app is built anew, and its folders and the threads stay
        #[arg(long)]
        keep_data: bool,
    },
    /// Drive every path through a tool's gate, and report the faults
    Audit(AuditArgs),
}

/// Who a verb acts as, and how long it waits.
#[derive(Clone, Debug, Default, Args, Serialize, Deserialize)]
pub struct Acting {
    /// Act as this persona [default: default]
    #[arg(long = "as", value_name = "PERSONA", conflicts_with_all = ["user", "scope"])]
    pub persona: Option<String>,
    /// Act as this user, in place of a persona
    #[arg(long, value_name = "ID")]
    pub user: Option<String>,
    /// Act in this scope, in place of a persona
    #[arg(long, value_name = "JSON")]
    pub scope: Option<Json>,
    /// How long to wait for the app, such as 30s [default: 10s, or the agent's own]
    #[arg(long, value_name = "DURATION", value_parser = humantime::parse_duration)]
    pub timeout: Option<Duration>,
}

/// The thread that a verb is about.
#[derive(Clone, Debug, Args, Serialize, Deserialize)]
pub struct OnThread {
    /// The agent's name
    pub agent: String,
    /// A thread's id, or `last`
    pub thread: String,
    #[command(flatten)]
    pub acting: Acting,
}

/// A message, and how to send it.
#[derive(Clone, Debug, Args, Serialize, Deserialize)]
pub struct SendArgs {
    /// The agent's name
    pub agent: String,
    /// The message
    #[arg(allow_hyphen_values = true)]
    pub text: String,
    /// What a front end would attach to the request
    #[arg(long, value_name = "JSON")]
    pub client_data: Option<Json>,
    /// Go on with this thread, which must exist
    #[arg(long, value_name = "ID")]
    pub thread: Option<String>,
    /// Open a thread under this id, which must be free
    #[arg(long, value_name = "ID", conflicts_with = "thread")]
    pub new_thread: Option<String>,
    /// Attach a file
    #[arg(long, value_name = "PATH[=TYPE]")]
    pub attach: Vec<Attach>,
    /// The id for the --attach in the same position; any more attach earlier files again
    #[arg(long, value_name = "ID")]
    pub attach_id: Vec<String>,
    /// On a busy thread, run after the active run
    #[arg(long)]
    pub queue: bool,
    /// On a busy thread, join the active run
    #[arg(long, conflicts_with = "queue")]
    pub steer: bool,
    /// Return `running` once the run's first request has taken a reply
    #[arg(long)]
    pub no_wait: bool,
    #[command(flatten)]
    #[expect(missing_docs)]
    pub acting: Acting,
}

#[derive(Clone, Debug, Args, Serialize, Deserialize)]
#[command(group(ArgGroup::new("answer").required(true)))]
pub struct RespondArgs {
    #[command(flatten)]
    pub on: OnThread,
    /// Submit a value, which must fit the action's resumeSchema
    #[arg(long, value_name = "JSON", group = "answer", allow_negative_numbers = true)]
    pub submit: Option<Json>,
    /// Submit the ask's yes
    #[arg(long, group = "answer")]
    pub approve: bool,
    /// Submit the ask's no
    #[arg(long, group = "answer")]
    pub reject: bool,
    /// Withdraw the ask
    #[arg(long, group = "answer")]
    pub cancel: bool,
    /// Fail the ask, as when the approval service is down
    #[arg(long, value_name = "MESSAGE", group = "answer", allow_hyphen_values = true)]
    pub fail: Option<String>,
    /// Why
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    pub reason: Option<String>,
    /// Which action, when several are pending
    #[arg(long, value_name = "ID")]
    pub action: Option<String>,
    /// Pass the answer to the app although the action is already answered or stopped
    #[arg(long)]
    pub again: bool,
    /// Pass the answer to the app twice at the same moment
    #[arg(long, conflicts_with = "again")]
    pub twice: bool,
    /// Return `running` once the app has the answer
    #[arg(long)]
    pub no_wait: bool,
}

#[derive(Clone, Debug, Args, Serialize, Deserialize)]
pub struct CallArgs {
    /// The agent's name
    pub agent: String,
    /// The tool's name
    pub tool: String,
    /// The tool's input
    #[arg(long, value_name = "JSON", default_value = "{}")]
    pub input: Json,
    /// What a front end would attach to the request
    #[arg(long, value_name = "JSON")]
    pub client_data: Option<Json>,
    /// Answer the tool's next ask; repeat it for a tool that suspends several times
    #[arg(long, value_name = "JSON", allow_negative_numbers = true)]
    pub resume: Vec<Json>,
    #[command(flatten)]
    pub acting: Acting,
}

#[derive(Clone, Debug, Args, Serialize, Deserialize)]
pub struct InvokeArgs {
    #[command(flatten)]
    pub on: OnThread,
    /// The command's name
    pub command: String,
    /// The command's input
    #[arg(long, value_name = "JSON", default_value = "{}")]
    pub input: Json,
    /// Open the thread if it does not exist
    #[arg(long)]
    pub create: bool,
}

#[derive(Clone, Debug, Args, Serialize, Deserialize)]
pub struct RegenerateArgs {
    #[command(flatten)]
    pub on: OnThread,
    /// A person's message, or `last` [default: the one whose run failed]
    #[arg(long, value_name = "ID")]
    pub message: Option<String>,
    /// Reword the message
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    pub replace: Option<String>,
}

#[derive(Clone, Debug, Args, Serialize, Deserialize)]
pub struct RunArgs {
    #[command(flatten)]
    pub on: OnThread,
    /// A run's id, or `last`
    pub run: String,
    /// Wait until it ends or blocks
    #[arg(long)]
    pub wait: bool,
    /// Stop it, or recall it if it is queued, and wait until it has ended
    #[arg(long)]
    pub stop: bool,
    /// Why it is stopped
    #[arg(long, value_name = "TEXT", requires = "stop", allow_hyphen_values = true)]
    pub reason: Option<String>,
}

#[derive(Clone, Debug, Args, Serialize, Deserialize)]
#[command(group(ArgGroup::new("condition").required(true)))]
pub struct WaitArgs {
    /// Until the state has a value here, other than null
    #[arg(long, value_name = "POINTER", group = "condition", value_parser = parse_pointer)]
    pub until: Option<String>,
    /// Until it is this value
    #[arg(long, value_name = "JSON", conflicts_with = "quiet", allow_negative_numbers = true)]
    pub equals: Option<Json>,
    /// Until the state has not changed for this long, such as 200ms
    #[arg(long, value_name = "DURATION", group = "condition", value_parser = humantime::parse_duration)]
    pub quiet: Option<Duration>,
    /// When to give up [default: 10s]
    #[arg(long, value_name = "DURATION", value_parser = humantime::parse_duration)]
    pub timeout: Option<Duration>,
}

#[derive(Clone, Debug, Args, Serialize, Deserialize)]
pub struct ThreadArgs {
    #[command(flatten)]
    pub on: OnThread,
    /// Only entries of these kinds
    #[arg(long, value_name = "KIND", value_delimiter = ',')]
    pub(crate) items: Vec<EntryKind>,
    /// Only the newest N entries
    #[arg(long, value_name = "N")]
    pub last: Option<usize>,
    /// Add the conversation as the model was last sent it
    #[arg(long)]
    pub raw: bool,
}

#[derive(Clone, Debug, Args, Serialize, Deserialize)]
pub struct ThreadsArgs {
    /// The agent's name
    pub agent: String,
    /// Only threads with a trouble in any run
    #[arg(long)]
    pub has_error: bool,
    /// List under every persona
    #[arg(long, conflicts_with_all = ["persona", "user", "scope"])]
    pub all_personas: bool,
    /// Add the threads of subagents
    #[arg(long)]
    pub include_hidden: bool,
    /// Add each thread's pending actions
    #[arg(long)]
    pub include_pending: bool,
    /// Add each thread's active run and queue
    #[arg(long)]
    pub include_state: bool,
    /// Only threads with this status
    #[arg(long)]
    pub status: Option<ThreadStatus>,
    /// Look at the first N threads of each persona; the filters apply to those
    #[arg(long, value_name = "N")]
    pub limit: Option<usize>,
    #[command(flatten)]
    pub acting: Acting,
}

#[derive(Clone, Debug, Args, Serialize, Deserialize)]
pub struct AgentsArgs {
    /// Names only
    #[arg(long)]
    pub names: bool,
    /// Only this agent
    #[arg(long, value_name = "NAME")]
    pub agent: Option<String>,
    /// Only this tool
    #[arg(long, value_name = "NAME")]
    pub tool: Option<String>,
}

/// Which log records to show.
#[derive(Clone, Debug, Default, Args, Serialize, Deserialize)]
pub struct LogQuery {
    /// Only this level and those above it
    #[arg(long)]
    pub level: Option<Level>,
    /// Only from this source
    #[arg(long)]
    pub source: Option<LogSource>,
    /// Only from this generation
    #[arg(long, value_name = "N")]
    pub generation: Option<u64>,
    /// Only messages that match this regular expression
    #[arg(long, value_name = "RE", allow_hyphen_values = true)]
    pub grep: Option<String>,
    /// Only the newest N
    #[arg(long, value_name = "N")]
    pub last: Option<usize>,
    /// Only what came after this nextCursor; in a scenario, `last`
    #[arg(long)]
    pub cursor: Option<String>,
}

/// How much a log record matters.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, ValueEnum, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[expect(missing_docs)]
pub enum Level {
    Debug,
    Info,
    Warn,
    Error,
}

/// Who wrote a log record.
#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum LogSource {
    /// The app's output and its `tracing` events
    App,
    /// Workers starting and ending
    Supervisor,
}

/// What to audit.
#[derive(Clone, Debug, Default, Args, Serialize, Deserialize)]
pub struct AuditArgs {
    /// The agent's name
    pub agent: String,
    /// The gated tool [default: every call that suspends in the project's scenarios]
    #[arg(long, value_name = "NAME")]
    pub tool: Option<String>,
    /// An input that reaches the gate; a second enables the paths with two distinct calls
    #[arg(long, value_name = "JSON", requires = "tool")]
    pub input: Vec<Json>,
    /// An ungated tool with an effect, and its input
    #[arg(long, num_args = 2, value_names = ["TOOL", "JSON"], action = clap::ArgAction::Set)]
    pub sibling: Vec<String>,
    /// What a front end would attach to each message
    #[arg(long, value_name = "JSON")]
    pub client_data: Option<Json>,
    /// Run only this path, and its controls
    #[arg(long, value_name = "NAME")]
    pub path: Vec<String>,
    /// Leave this part of the state out; `*` stands for any key
    #[arg(long, value_name = "POINTER")]
    pub ignore: Vec<String>,
    /// Accept a known finding on one path; it is still listed
    #[arg(long, value_name = "CHECK:PATH")]
    pub allow: Vec<String>,
    /// Write each finding's scenario into this folder
    #[arg(long, value_name = "DIR")]
    pub save: Option<PathBuf>,
    /// Also write the report as one page, with the timeline of each path
    #[arg(long, value_name = "FILE")]
    pub html: Option<PathBuf>,
    #[command(flatten)]
    #[expect(missing_docs)]
    pub acting: Acting,
}
