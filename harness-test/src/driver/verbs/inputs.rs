//! Arguments that are JSON or name a file. They are read before any command runs.

use std::path::{Path, PathBuf};
use std::str::FromStr;

use mock::messages::{inline, on_one_line};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::grammar::{Acting, Command};
use crate::app::Attachment;
use crate::error::{Code, Error};
use crate::json::{self, JsonError};
use crate::user_files::{curly_quotes_in, read_text};

/// A JSON argument, or `@FILE`. It stays text, so that a number reaches a tool as it was typed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Json(pub(crate) String);

impl FromStr for Json {
    type Err = !;

    fn from_str(text: &str) -> Result<Self, !> {
        Ok(Self(text.to_owned()))
    }
}

impl Json {
    /// Its value, once it has been [loaded](Command::load).
    pub fn value(&self) -> Value {
        json::decode(&self.0).unwrap_or_default()
    }
}

/// Replaces `@FILE` by the file's text, and refuses what is not JSON or would lose its value.
pub(crate) fn load_json(argument: &mut String, base: &Path) -> Result<(), Error> {
    load(argument, base, false)
}

/// JSON that `stays_text` may have any number in it.
fn load(argument: &mut String, base: &Path, stays_text: bool) -> Result<(), Error> {
    let given = std::mem::take(argument);
    let refuse = |error: Error| error.detail("given", &*given);
    let file = given.strip_prefix('@');
    let in_file = file.map(|file| read_text(&base.join(file))).transpose().map_err(refuse)?;
    let text = in_file.as_ref().unwrap_or(&given);
    let flaw = json::check(text).err();
    let Some(flaw) = flaw.filter(|flaw| !(stays_text && matches!(flaw, JsonError::Inexact(_))))
    else {
        if let Some(key) = json::duplicate_key(text).filter(|_| !stays_text) {
            let name = file.unwrap_or("this argument");
            let error = Error::invalid(format!("{name} has the key {key:?} twice in one object"));
            return Err(refuse(error.help("only the last would count, so remove one")));
        }
        *argument = on_one_line(text);
        return Ok(());
    };
    let error = refuse(Error::invalid(format!("{} {flaw}", file.unwrap_or("this argument"))));
    Err(match flaw {
        JsonError::Inexact(_) => error.help("write it as a string, or with fewer digits"),
        JsonError::Syntax(_) if let Some(help) = curly_quotes_in(text) => error.help(help),
        JsonError::Syntax(_) if file.is_none() && !text.contains('"') => error.help(
            r#"the shell may have taken its quotes: wrap it in single ones, as in '{"id": "a"}' or '"text"'"#,
        ),
        _ => error,
    })
}

/// `PATH[=TYPE]`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Attach {
    pub path: PathBuf,
    pub media_type: Option<String>,
}

impl FromStr for Attach {
    type Err = !;

    fn from_str(text: &str) -> Result<Self, !> {
        // A path may hold `=` too, but then no `type/subtype` follows it.
        const TYPES: &[&str] =
            &["application", "audio", "font", "image", "message", "model", "text", "video"];
        let is_type =
            |tail: &str| tail.split_once('/').is_some_and(|(top, _)| TYPES.contains(&top));
        Ok(match text.match_indices('=').find(|(at, _)| is_type(&text[at + 1..])) {
            Some((at, _)) => {
                Self { path: text[..at].into(), media_type: Some(text[at + 1..].to_owned()) }
            }
            None => Self { path: text.into(), media_type: None },
        })
    }
}

impl Attach {
    pub(super) fn read(&self) -> Result<Attachment, Error> {
        Attachment::read(&self.path, self.media_type.as_deref())
    }

    fn load(&mut self, base: &Path) -> Result<(), Error> {
        // The app may be the one to write a file in its scratch folder.
        if self.path.starts_with("{dir}") {
            return Ok(());
        }
        let given = self.path.to_string_lossy().into_owned();
        self.path = base.join(&self.path);
        self.read().map(drop).map_err(|error| error.detail("given", given))
    }
}

impl Acting {
    /// Its options, as they would be typed.
    pub fn words(&self) -> Vec<String> {
        let flags = [
            ("--as", self.persona.clone()),
            ("--user", self.user.clone()),
            ("--scope", self.scope.as_ref().map(|scope| scope.0.clone())),
            (
                "--timeout",
                self.timeout.map(|timeout| humantime::format_duration(timeout).to_string()),
            ),
        ];
        flags
            .into_iter()
            .filter_map(|(flag, value)| Some([flag.to_owned(), value?]))
            .flatten()
            .collect()
    }
}

impl Command {
    /// Reads its `@FILE`s and checks its arguments, with paths relative to `base`. A refusal names
    /// the word at fault in `details.given`.
    pub fn load(&mut self, base: &Path) -> Result<(), Error> {
        match self {
            Self::Send(send) => send.attach.iter_mut().try_for_each(|file| file.load(base))?,
            Self::Audit(audit) => audit.save = audit.save.take().map(|dir| base.join(dir)),
            _ => {}
        }
        let stays_text = matches!(self, Self::Model(_));
        self.json_arguments().into_iter().try_for_each(|argument| load(argument, base, stays_text))
    }

    /// Spells its loaded JSON as the Rust API would, which takes values and not text.
    pub fn respell_json(&mut self) -> Result<(), Error> {
        self.json_arguments().into_iter().try_for_each(|argument| {
            json::check(argument).map_err(|flaw| {
                Error::new(Code::Unsupported, format!("a Rust test cannot give JSON that {flaw}"))
                    .help("leave out `--rust` to get a scenario")
            })?;
            *argument = inline(&json::decode(argument).unwrap_or_default());
            Ok(())
        })
    }

    /// The files that [`load`](Self::load) would read, as they were given.
    pub fn files(mut self) -> Vec<PathBuf> {
        let named = self.json_arguments().into_iter().filter_map(|json| json.strip_prefix('@'));
        let mut files: Vec<_> = named.map(PathBuf::from).collect();
        if let Self::Send(send) = self {
            files.extend(send.attach.into_iter().map(|file| file.path));
        }
        files
    }

    fn json_arguments(&mut self) -> Vec<&mut String> {
        fn with<'a>(
            acting: &'a mut Acting,
            others: impl IntoIterator<Item = &'a mut Json>,
        ) -> Vec<&'a mut String> {
            others.into_iter().chain(&mut acting.scope).map(|json| &mut json.0).collect()
        }
        match self {
            Self::Model(line) => line.arguments_mut().collect(),
            Self::Send(args) => with(&mut args.acting, &mut args.client_data),
            Self::Respond(args) => with(&mut args.on.acting, &mut args.submit),
            Self::Call(args) => with(
                &mut args.acting,
                args.resume.iter_mut().chain(&mut args.client_data).chain([&mut args.input]),
            ),
            Self::Invoke(args) => with(&mut args.on.acting, [&mut args.input]),
            Self::Regenerate(args) => with(&mut args.on.acting, []),
            Self::Run(args) => with(&mut args.on.acting, []),
            Self::Thread(args) => with(&mut args.on.acting, []),
            Self::Threads(args) => with(&mut args.acting, []),
            Self::Wait(args) => args.equals.iter_mut().map(|json| &mut json.0).collect(),
            Self::Audit(args) => {
                let mut all =
                    with(&mut args.acting, args.input.iter_mut().chain(&mut args.client_data));
                all.extend(args.sibling.get_mut(1));
                all
            }
            Self::Agents(_)
            | Self::Personas { .. }
            | Self::State
            | Self::Requests { .. }
            | Self::Logs(_)
            | Self::Restart { .. } => Vec::new(),
        }
    }
}
