//! The keys of `harness.toml`, and errors that point into it.

use std::collections::BTreeMap;
use std::ops::Range;
use std::path::Path;

use mock::Chunking;
use mock::messages::{Place, nearest};
use serde::Deserialize;
use serde_json::{Map, Value};
use toml::Spanned;

use crate::error::{Code, Error};
use crate::user_files::{curly_quotes_in, read_regular_text};

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub(super) struct Config {
    #[serde(default)]
    pub(super) personas: BTreeMap<String, Persona>,
    #[serde(default)]
    pub(super) agents: BTreeMap<String, AgentKeys>,
    #[serde(default)]
    pub(super) side_calls: Vec<Spanned<SideCall>>,
    #[serde(default)]
    pub(super) lenient: Vec<Spanned<String>>,
    pub(super) chunking: Option<Chunking>,
    /// Only the command line reads it.
    #[serde(default, rename = "watch")]
    _watch: Vec<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table with `user` and `scope`")]
pub(super) struct Persona {
    pub(super) user: String,
    #[serde(default)]
    pub(super) scope: Map<String, Value>,
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(super) enum Protocol {
    Acp,
    Mcp,
    AgUi,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
#[serde(expecting = "a table with `protocol` and `command`")]
pub(super) struct AgentKeys {
    pub(super) protocol: Spanned<Protocol>,
    pub(super) command: Spanned<Vec<String>>,
    pub(super) url: Option<Spanned<String>>,
    #[serde(default)]
    pub(super) env: BTreeMap<String, String>,
    #[serde(default)]
    pub(super) allow_hosts: Vec<String>,
    pub(super) files: Option<Spanned<String>>,
    #[serde(default)]
    pub(super) home: BTreeMap<Spanned<String>, String>,
    pub(super) state: Option<Spanned<Vec<String>>>,
    pub(super) timeout: Option<Spanned<String>>,
    #[serde(default)]
    pub(super) side_calls: Vec<Spanned<SideCall>>,
    #[serde(default)]
    pub(super) durable: bool,
    pub(super) approve: Option<Value>,
    pub(super) reject: Option<Value>,
    pub(super) asks_at_once: Option<Spanned<bool>>,
    pub(super) mcp_version: Option<Spanned<String>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
#[serde(expecting = "a table with `when` and `text`")]
pub(super) struct SideCall {
    pub(super) when: Option<String>,
    #[serde(default)]
    pub(super) when_no_tools: bool,
    pub(super) text: String,
}

/// The file's text, to point into.
pub(super) struct ConfigSource {
    name: String,
    text: String,
}

impl ConfigSource {
    pub(super) fn read(path: &Path) -> Result<Self, Error> {
        let text = read_regular_text(path).map_err(|error| {
            Error::new(Code::ReloadFailed, error.message()).notes(error.diagnostic().notes)
        })?;
        let name = path.file_name().unwrap_or_default().to_string_lossy().into_owned();
        Ok(Self { name, text })
    }

    pub(super) fn parse(&self) -> Result<Config, Error> {
        toml::from_str(&self.text).map_err(|error| {
            let problem = error.message().replace(" field `", " key `").replace("variant", "value");
            let span = error.span().unwrap_or_default();
            match problem.split_once(", expected ").filter(|_| problem.starts_with("unknown ")) {
                Some((unknown, known)) => {
                    let given = unknown.split('`').nth(1).unwrap_or_default();
                    let error = self.error(span, unknown).note(format!("expected {known}"));
                    match nearest(given, known.split('`').skip(1).step_by(2)) {
                        Some(meant) => error.help(format!("did you mean `{meant}`?")),
                        None => error,
                    }
                }
                None => {
                    let before = self.text[..span.start].rsplit('\n').next().unwrap_or_default();
                    let after = self.text[span.start..].lines().next().unwrap_or_default();
                    let help = curly_quotes_in(before).or(curly_quotes_in(after));
                    help.into_iter().fold(self.error(span, problem), Error::help)
                }
            }
        })
    }

    pub(super) fn error(&self, span: Range<usize>, problem: impl Into<String>) -> Error {
        // Only its own lines go into the error, which is also printed as JSON.
        let start = self.text[..span.start].rfind('\n').map_or_default(|at| at + 1);
        let end = self.text[span.end..].find('\n').map_or(self.text.len(), |at| span.end + at);
        let place = Place {
            path: self.name.clone(),
            line: self.text[..start].matches('\n').count() + 1,
            source: self.text[start..end].to_owned(),
            span: span.start - start..span.end - start,
        };
        Error::new(Code::ReloadFailed, format!("{}: {}", self.name, problem.into()))
            .in_file(Some(place))
    }
}
