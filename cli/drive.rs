//! The verbs that go to the worker, and those that start and stop it.

use std::path::Path;
use std::process::ExitCode;
use std::time::Duration;

use clap::{Arg, ArgAction, ArgMatches, Args};
use harness_test::driver::scenario::join;
use harness_test::driver::trace_file::Store;
use harness_test::driver::verbs::CommandResult::{self, Printed};
use harness_test::driver::verbs::{Command, Level, LogQuery, printed, readable};
use harness_test::driver::worker::Author;
use harness_test::{Code, Error, Outcome};
use mock::messages::printable;
use serde_json::{Value, json};

use crate::files::{cannot, working_folder};
use crate::journal::{Reproduction, has_changed};
use crate::live::RealProvider;
use crate::output::{OutputFormat, say};
use crate::project::Project;
use crate::supervisor::{
    Build, Connection, SupervisorRequest, SupervisorResponse, newest_generation, open_log,
};

#[derive(Args)]
pub(crate) struct Start {
    /// Have this provider answer what the script does not, and journal its replies. It is billed
    /// to the key in HARNESS_LIVE_KEY, or else in the provider's usual variable
    #[arg(long, value_name = "URL")]
    live: Option<String>,
    /// End the worker after this long with no command [default: 30m]
    #[arg(long, value_name = "DURATION", value_parser = humantime::parse_duration)]
    idle_timeout: Option<Duration>,
}

/// `restart --replay`, which a scenario has no use for.
pub(crate) struct ReplayArgs {
    generation: Option<u64>,
}

impl ReplayArgs {
    pub(crate) fn add_to(restart: clap::Command) -> clap::Command {
        let replay = Arg::new("replay").long("replay").action(ArgAction::SetTrue);
        let generation = Arg::new("generation").long("generation").value_name("N");
        restart
            .arg(
                replay
                    .conflicts_with("keep_data")
                    .help("Then run the last generation's commands again"),
            )
            .arg(
                generation
                    .requires("replay")
                    .value_parser(clap::value_parser!(u64))
                    .help("The generation to replay [default: the newest that has a run]"),
            )
    }

    pub(crate) fn among(matches: &ArgMatches) -> Option<Self> {
        let restart = matches.subcommand_matches("restart")?;
        restart
            .get_flag("replay")
            .then(|| Self { generation: restart.get_one("generation").copied() })
    }
}

/// A project's worker, as a command sees it.
pub(crate) struct Driver {
    project: Project,
    store: Store,
}

impl Driver {
    pub(crate) fn find() -> Result<Self, Error> {
        Project::find().map(|project| Self { store: project.store(), project })
    }

    /// Runs a verb that scenarios have too, given as `words`.
    pub(crate) fn command(
        &self,
        command: Command,
        words: Vec<String>,
        output: OutputFormat,
    ) -> Result<ExitCode, Error> {
        let answer = match &command {
            Command::Logs(query) => self.unasked(self.logs(query)),
            Command::Restart { keep_data: false } => {
                self.built(|build| SupervisorRequest::Restart { build })
            }
            _ => self.run(
                command.clone(),
                words,
                &working_folder()?,
                (output == OutputFormat::Ndjson).then_some(&|event| say(event)),
            ),
        };
        let status = show(&answer, output, |result| readable(&command, result, false));
        if let (Ok(result), OutputFormat::Text) = (&answer.result, output) {
            next_steps(result).for_each(|help| eprintln!("{}", printable(help)));
        }
        Ok(status)
    }

    /// Builds, and runs `command` in the worker. It is journalled unless `words` is empty.
    pub(crate) fn run(
        &self,
        mut command: Command,
        words: Vec<String>,
        base: &Path,
        on_event: Option<&dyn Fn(&str)>,
    ) -> SupervisorResponse {
        match command.load(base).and_then(|()| self.build()) {
            Ok(build) => self.run_built(build, command, words, base, on_event),
            Err(refusal) => self.unasked(Err(refusal)),
        }
    }

    /// [`run`](Self::run), for a loaded command and a build that is known to be fresh.
    pub(crate) fn run_built(
        &self,
        build: Build,
        command: Command,
        words: Vec<String>,
        base: &Path,
        on_event: Option<&dyn Fn(&str)>,
    ) -> SupervisorResponse {
        let (command, base, stream) = (Box::new(command), base.to_owned(), on_event.is_some());
        self.ask(
            &SupervisorRequest::Run { build, command, words, base, stream },
            on_event.unwrap_or(&|_| ()),
        )
    }

    pub(crate) fn start(&self, args: Start, output: OutputFormat) -> Result<ExitCode, Error> {
        let (live, idle) =
            (args.live.as_deref().map(RealProvider::at).transpose()?, args.idle_timeout);
        Ok(self.show_status(
            self.built(|build| SupervisorRequest::Start { build, live, idle }),
            output,
        ))
    }

    pub(crate) fn status(&self, output: OutputFormat) -> ExitCode {
        let idle = || self.unasked(Ok(Printed(json!({ "running": false }))));
        self.show_status(self.if_running(&SupervisorRequest::Status).unwrap_or_else(idle), output)
    }

    pub(crate) fn stop(&self, output: OutputFormat) -> ExitCode {
        let answer = self.if_running(&SupervisorRequest::Stop);
        let text = if answer.is_some() { "stopped" } else { "no worker was running" };
        let idle = || self.unasked(Ok(Printed(json!({ "stopped": false }))));
        show(&answer.unwrap_or_else(idle), output, |_| text.into())
    }

    /// Starts a generation, and gives it the commands of an earlier one.
    pub(crate) fn replay(
        &self,
        replay: ReplayArgs,
        output: OutputFormat,
    ) -> Result<ExitCode, Error> {
        let scratch = tempfile::tempdir().map_err(cannot("make", "a scratch folder".as_ref()))?;
        let reproduction = Reproduction::read(&self.store, replay.generation, "files")?;
        reproduction.write_files(scratch.path())?;
        let build = self.build()?;
        let mut restarted = self.ask(&SupervisorRequest::Restart { build: build.clone() }, &|_| ());
        let (mut replayed, mut text) = (Vec::new(), format!("generation {}", restarted.generation));
        let mut has_broken = false;
        for step in reproduction.steps.iter().take_while(|_| restarted.result.is_ok()) {
            let command = step.load(scratch.path())?;
            let answer = self.run_built(
                build.clone(),
                command.clone(),
                step.words.clone(),
                scratch.path(),
                None,
            );
            restarted.notices.extend(answer.notices);
            let is_refusal = answer.result.is_err();
            let (line, result) =
                (join(&step.words), printed(&answer.result).unwrap_or_else(|no| no.to_json()));
            let is_changed = has_changed(&command, step.result.as_ref(), &answer.result);
            let outcome = answer.result.as_ref().ok().and_then(CommandResult::outcome);
            has_broken |= is_changed && outcome == Some(Outcome::Failed);
            if !matches!(command, Command::Model(_)) {
                let mark = if is_changed { "  # not as before" } else { "" };
                text += &format!("\n\n$ {line}{mark}\n{}", readable(&command, &result, is_refusal));
            }
            replayed.push(json!({ "command": line, "result": result, "changed": is_changed }));
            // The rest would run in a fresh worker, where it means something else.
            if answer.result.is_err_and(|refusal| refusal.code() == Code::OutcomeUnknown) {
                break;
            }
        }
        if let Ok(Printed(result)) = &mut restarted.result {
            result["replayedGeneration"] = reproduction.generation.into();
            result["replayed"] = replayed.into();
        }
        let status = show(&restarted, output, |_| text);
        Ok(if has_broken { ExitCode::FAILURE } else { status })
    }

    pub(crate) fn build(&self) -> Result<Build, Error> {
        self.project.build().map(Build::from).map_err(|refusal| {
            if refusal.code() != Code::ReloadFailed {
                return refusal;
            }
            let generation = newest_generation(&self.store);
            if let Ok(log) = open_log(&self.store) {
                let author = Author { generation, pid: std::process::id() };
                log.note(author, Level::Error, &format!("reload failed: {refusal}"));
            }
            refusal
                .detail("activeGeneration", generation)
                .detail("attemptedGeneration", generation + 1)
        })
    }

    fn logs(&self, query: &LogQuery) -> Result<CommandResult, Error> {
        Ok(open_log(&self.store)?.query(query)?.0)
    }

    fn built(&self, request: impl FnOnce(Build) -> SupervisorRequest) -> SupervisorResponse {
        match self.build() {
            Ok(build) => self.ask(&request(build), &|_| ()),
            Err(refusal) => self.unasked(Err(refusal)),
        }
    }

    fn ask(&self, request: &SupervisorRequest, on_event: &dyn Fn(&str)) -> SupervisorResponse {
        let answer = Connection::open(&self.store).and_then(|to| to.ask(request, on_event));
        answer.unwrap_or_else(|refusal| self.unasked(Err(refusal)))
    }

    fn if_running(&self, request: &SupervisorRequest) -> Option<SupervisorResponse> {
        let answer = Connection::existing(&self.store)?.ask(request, |_| ());
        Some(answer.unwrap_or_else(|refusal| self.unasked(Err(refusal))))
    }

    /// An answer that did not come from a supervisor.
    fn unasked(&self, result: Result<CommandResult, Error>) -> SupervisorResponse {
        SupervisorResponse {
            result,
            generation: newest_generation(&self.store),
            notices: Vec::new(),
        }
    }

    fn show_status(&self, mut answer: SupervisorResponse, output: OutputFormat) -> ExitCode {
        if let Ok(Printed(status)) = &mut answer.result {
            status["generation"] = answer.generation.into();
            status["root"] = self.project.root.to_string_lossy().into();
            status["harnessDir"] = self.store.dir().to_string_lossy().into();
            let journal = self.store.journal(answer.generation);
            status["journal"] = journal.exists().then(|| journal.to_string_lossy()).into();
        }
        show(&answer, output, |status| readable(&Command::State, status, false))
    }
}

/// Prints an answer, with `daemon` beside the keys of its JSON. Returns its exit status.
fn show(
    answer: &SupervisorResponse,
    output: OutputFormat,
    text: impl FnOnce(&Value) -> String,
) -> ExitCode {
    answer.notices.iter().for_each(|notice| eprintln!("note: {notice}"));
    let result = printed(&answer.result);
    let mut json = match &result {
        Err(refusal) if output == OutputFormat::Text => return output.refuse(refusal),
        Err(refusal) => refusal.to_json(),
        // Only the state read can be anything else, or have a `daemon` of its own.
        Ok(state) if !state.is_object() || state.get("daemon").is_some() => {
            json!({ "state": state })
        }
        Ok(result) => result.clone(),
    };
    json["daemon"] = json!({ "generation": answer.generation });
    if !answer.notices.is_empty() {
        json["daemon"]["notices"] = json!(answer.notices);
    }
    let shown = result.as_ref().ok().filter(|_| output == OutputFormat::Text);
    output.show(&json, shown.map_or_default(text));
    answer
        .result
        .as_ref()
        .map_or_else(|refusal| refusal.code().exit_status(), CommandResult::exit_status)
        .into()
}

/// The advice in a result's troubles. Their text leaves it out, since snapshots share that text.
fn next_steps(result: &CommandResult) -> impl Iterator<Item = &String> {
    result
        .troubles()
        .iter()
        .flat_map(|trouble| &trouble.notes)
        .filter(|note| note.starts_with("help: "))
}
