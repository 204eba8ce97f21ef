//! What a line of the chat stands for, as the arguments of a verb.

use std::path::Path;

use harness_test::Error;
use harness_test::driver::scenario::split;
use serde_json::Value;

pub(super) const HELP: &str = "\
/model ARGS   queue a reply, as the `model` verb does; plain words are its text
/cancel       stop the run
/status       show the thread, and what it waits for
/reset        start a new thread
/exit         leave
@PATH         in a message, attaches the file; quote a path with spaces";

/// A message as its text, and the `--attach` for each `@path` in it that is a file under `base`.
pub(super) fn message(line: &str, base: &Path) -> (String, Vec<String>) {
    let (mut text, mut options, mut rest) = (String::new(), Vec::new(), line);
    while let Some((before, after)) = rest.split_once('@') {
        text += before;
        let (path, tail) = match after.strip_prefix('"').and_then(|quoted| quoted.split_once('"')) {
            Some(quoted) => quoted,
            None => {
                let word = after.split(char::is_whitespace).next().unwrap_or_default();
                after.split_at(word.trim_end_matches([',', '.', '?', '!', ':', ';']).len())
            }
        };
        if text.chars().next_back().is_none_or(char::is_whitespace) && base.join(path).is_file() {
            options.push(format!("--attach={path}"));
            text += path;
            rest = tail;
        } else {
            text.push('@');
            rest = after;
        }
    }
    (text + rest, options)
}

/// The options of `respond` for an answer.
pub(super) fn answer(line: &str) -> Vec<String> {
    match &*line.to_lowercase() {
        "y" | "yes" => vec!["--approve".into()],
        "n" | "no" => vec!["--reject".into()],
        _ if line.parse::<Value>().is_ok() => vec!["--submit".into(), line.into()],
        _ => vec!["--submit".into(), Value::from(line).to_string()],
    }
}

/// The arguments of `model`.
pub(super) fn reply(arguments: &str) -> Result<Vec<String>, Error> {
    match arguments.starts_with("--") || arguments.is_empty() {
        true => split(arguments),
        false => Ok(vec!["--text".into(), arguments.into()]),
    }
}
