//! The `model` verb, which builds the same [`Reply`] as `model!` does.

use std::time::Duration;

use clap::{Arg, ArgAction, ArgGroup, ArgMatches, Args, FromArgMatches};
use mock::serving::{Completion, Fault, Usage};
use mock::{Chunking, Part, Reply, Request};
use serde::{Deserialize, Serialize};

use crate::json::{self, JsonError};

/// One reply, or the release of one.
#[derive(Clone, Debug, Args, Serialize, Deserialize)]
#[command(group(
    ArgGroup::new("content").required(true).multiple(true)
        .args(["text", "reasoning", "call", "error", "cut", "stream_error", "release"])
))]
#[command(group(ArgGroup::new("fault")))]
pub struct ModelLine {
    #[command(flatten)]
    parts: Parts,
    /// The token counts to report
    #[arg(long, value_name = "IN,OUT", value_parser = parse_usage)]
    usage: Option<Usage>,
    /// Allow a call to a tool that the request does not offer
    #[arg(long)]
    unlisted: bool,
    /// Send each call's input as it is, although it is not JSON
    #[arg(long, requires = "call")]
    malformed: bool,
    /// How to divide the stream
    #[arg(long)]
    chunking: Option<Chunking>,
    /// Fail with this HTTP status, in the provider's error shape
    #[arg(long, value_name = "STATUS", group = "fault", value_parser = clap::value_parser!(u16).range(400..600),
          conflicts_with_all = ["text", "reasoning", "call"])]
    error: Option<u16>,
    /// The error's retry-after header, in seconds or as a duration
    #[arg(long, value_name = "SECONDS", requires = "error", value_parser = parse_seconds)]
    retry_after: Option<u64>,
    /// The error's body
    #[arg(long, value_name = "TEXT", requires = "error", allow_hyphen_values = true)]
    body: Option<String>,
    /// Drop the connection in mid-reply
    #[arg(long, group = "fault")]
    cut: bool,
    /// Send the provider's error event in mid-stream
    #[arg(long, group = "fault")]
    stream_error: bool,
    /// End at the token limit, in the middle of the last part
    #[arg(long, group = "fault")]
    truncate: bool,
    /// Wait this long before answering, such as 200ms
    #[arg(long, value_name = "DURATION", value_parser = humantime::parse_duration)]
    delay: Option<Duration>,
    /// Wait for `model --release` before answering
    #[arg(long)]
    hold: bool,
    /// Let go of the reply that has been held longest
    #[arg(long, conflicts_with_all = ["text", "reasoning", "call", "fault", "hold", "when", "repeat", "optional"])]
    release: bool,
    /// Only for a request whose system prompt or newest message holds this text
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    when: Option<String>,
    /// Only for a request that offers no tools, as titles and summaries do
    #[arg(long)]
    when_no_tools: bool,
    /// Never used up, and may go unused
    #[arg(long)]
    repeat: bool,
    /// Belongs to the run that took the reply before it, and is dropped when that run ends
    #[arg(long)]
    optional: bool,
}

impl ModelLine {
    /// The reply to queue; `None` for `--release`.
    pub fn reply(&self) -> Option<Reply> {
        let status = |status| Fault::Status {
            status,
            message: None,
            body: self.body.clone(),
            retry_after: self.retry_after,
        };
        let flags = [
            (self.cut, Fault::Cut),
            (self.stream_error, Fault::StreamError),
            (self.truncate, Fault::Truncated),
        ];
        let fault = self
            .error
            .map(status)
            .or(flags.into_iter().find_map(|(is_set, fault)| is_set.then_some(fault)));
        let mut reply = self.parts.0.iter().cloned().fold(Reply::new(), Reply::part);
        reply = fault.into_iter().fold(reply, Reply::fault);
        reply =
            self.usage.iter().fold(reply, |reply, usage| reply.usage(usage.input, usage.output));
        reply = self.chunking.into_iter().fold(reply, Reply::chunking);
        reply = self.delay.into_iter().fold(reply, Reply::delay);
        reply = self.when.iter().fold(reply, Reply::when);
        let switches: [(bool, fn(_) -> _); _] = [
            (self.hold, Reply::hold),
            (self.repeat, Reply::repeat),
            (self.optional, Reply::optional),
            (self.unlisted, Reply::unlisted),
            (self.when_no_tools, Reply::when_no_tools),
        ];
        for (_, switch_on) in switches.into_iter().filter(|(is_on, _)| *is_on) {
            reply = switch_on(reply);
        }
        (!self.release).then_some(reply)
    }

    pub(super) fn arguments_mut(&mut self) -> impl Iterator<Item = &mut String> {
        self.parts.0.iter_mut().filter_map(|part| match part {
            Part::Call { arguments, .. } if !self.malformed => Some(arguments),
            _ => None,
        })
    }
}

/// The words of the line that gives a real provider's `completion` again, in answer to `request`.
pub(crate) fn words_replaying(completion: &Completion, request: &Request) -> Vec<String> {
    let mut words = vec!["model".to_owned()];
    let mut add = |more: &[&str]| words.extend(more.iter().map(|&word| word.to_owned()));
    if let Some(Fault::Status { status, message, body, retry_after }) = &completion.fault {
        add(&["--error", &status.to_string()]);
        body.iter().chain(message).take(1).for_each(|body| add(&["--body", body]));
        retry_after.iter().for_each(|wait| add(&["--retry-after", &wait.to_string()]));
        return words;
    }
    let is_truncated = completion.fault == Some(Fault::Truncated);
    for (at, part) in completion.parts.iter().enumerate() {
        // `--truncate` keeps the first half of the last part.
        let copies = if is_truncated && at + 1 == completion.parts.len() { 2 } else { 1 };
        match part {
            Part::Text { text } => add(&["--text", &text.repeat(copies)]),
            Part::Reasoning { text } => add(&["--reasoning", &text.repeat(copies)]),
            Part::Call { tool, arguments, .. } => add(&["--call", tool, &arguments.repeat(copies)]),
            _ => {}
        }
    }
    let is_unlisted =
        |part: &Part| matches!(part, Part::Call { tool, .. } if !request.offers(tool));
    if completion.parts.is_empty() {
        add(&["--text", ""]);
    } else if completion.parts.iter().any(is_unlisted) {
        add(&["--unlisted"]);
    }
    let is_malformed = |part: &Part| match part {
        Part::Call { arguments, .. } => {
            !matches!(json::check(arguments), Ok(()) | Err(JsonError::Inexact(_)))
        }
        _ => false,
    };
    let ends_in_a_call = matches!(completion.parts.last(), Some(Part::Call { .. }));
    if completion.parts.iter().any(is_malformed) || (is_truncated && ends_in_a_call) {
        add(&["--malformed"]);
    }
    if let Some(Usage { input, output }) = completion.usage {
        add(&["--usage", &format!("{input},{output}")]);
    }
    words.extend(is_truncated.then(|| "--truncate".to_owned()));
    words
}

fn parse_usage(text: &str) -> Result<Usage, &'static str> {
    let counts = text
        .split_once(',')
        .and_then(|(input, output)| input.trim().parse().ok().zip(output.trim().parse().ok()));
    counts
        .map(|(input, output)| Usage { input, output })
        .ok_or("give two token counts, as in 120,30")
}

fn parse_seconds(text: &str) -> Result<u64, humantime::DurationError> {
    text.parse().or_else(|_| {
        humantime::parse_duration(text).map(|duration| duration.as_secs_f64().ceil() as u64)
    })
}

/// `--text`, `--reasoning` and `--call` in the order that they were typed, which a derive loses.
#[derive(Clone, Debug, Serialize, Deserialize)]
struct Parts(Vec<Part>);

impl Args for Parts {
    fn augment_args(command: clap::Command) -> clap::Command {
        let part = |name: &'static str, help| {
            Arg::new(name).long(name).action(ArgAction::Append).allow_hyphen_values(true).help(help)
        };
        command
            .arg(part("text", "Say this").value_name("TEXT"))
            .arg(part("reasoning", "Reason aloud").value_name("TEXT"))
            .arg(
                part("call", "Call a tool with this input")
                    .num_args(2)
                    .value_names(["TOOL", "JSON"]),
            )
    }

    fn augment_args_for_update(command: clap::Command) -> clap::Command {
        Self::augment_args(command)
    }
}

impl FromArgMatches for Parts {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let values = |name| {
            let values = matches.get_many::<String>(name).into_iter().flatten().cloned();
            matches.indices_of(name).into_iter().flatten().zip(values)
        };
        let mut parts: Vec<_> =
            values("text").map(|(at, text)| (at, Part::Text { text })).collect();
        parts.extend(values("reasoning").map(|(at, text)| (at, Part::Reasoning { text })));
        let calls = values("call").step_by(2).zip(values("call").skip(1).step_by(2));
        parts.extend(calls.map(|((at, tool), (_, arguments))| {
            (at, Part::Call { id: String::new(), tool, arguments })
        }));
        parts.sort_by_key(|(at, _)| *at);
        Ok(Self(parts.into_iter().map(|(_, part)| part).collect()))
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        *self = Self::from_arg_matches(matches)?;
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_malformed_call_is_replayed_to_the_byte() {
        let call = Part::Call { id: String::new(), tool: "pay".into(), arguments: "{bad".into() };
        let completion = Completion::of(vec![call]);
        let words = words_replaying(&completion, &Request::default());
        let grammar = ModelLine::augment_args(clap::Command::new("model"));
        let mut line = ModelLine::from_arg_matches(&grammar.get_matches_from(words)).unwrap();
        assert_eq!(line.arguments_mut().count(), 0);
        assert_eq!(line.reply().unwrap().completion(&Request::default()), completion);
    }
}
