//! How to start a program: its command, its environment, and the placeholders in both.

use std::collections::BTreeMap;
use std::net::{Ipv4Addr, TcpListener, UdpSocket};
use std::path::Path;
use std::process::Command;
use std::sync::{Arc, OnceLock};
use std::time::Duration;
use std::{fs, io};

use serde_json::Value;

use crate::app::{Ask, Env, bind};
use crate::guard::{Replacements, loopback_variables, passed_variables, secrets};

/// A program to run as an agent, or as an agent's tools.
///
/// It starts on first use, in the scratch folder, and ends with the app. Its environment is `PATH`,
/// a scratch `HOME`, dummy provider keys, the base URLs of the mock, a proxy that refuses all
/// other hosts, and what [`env`](Self::env)
/// adds. Every text given here may hold these placeholders; other braces are plain text.
///
/// | Placeholder | Stands for |
/// |---|---|
/// | `{dir}` | The scratch folder |
/// | `{root}` | The project's folder |
/// | `{port}` | A free port on loopback |
/// | `{model_url}` | The mock's address, with no path |
#[derive(Clone)]
#[must_use]
pub struct Program {
    pub(super) app: Env,
    pub(super) root: String,
    pub(super) words: Vec<String>,
    pub(super) timeout: Duration,
    variables: BTreeMap<String, String>,
    allowed_hosts: Vec<String>,
    home_files: BTreeMap<String, String>,
    yes: Option<Value>,
    no: Option<Value>,
    port: Arc<OnceLock<(u16, UdpSocket)>>,
}

impl Program {
    /// A program and its arguments. No shell reads them.
    pub fn new<T: Into<String>>(env: &Env, command: impl IntoIterator<Item = T>) -> Self {
        Self {
            app: env.clone(),
            root: env.root().display().to_string(),
            words: command.into_iter().map(Into::into).collect(),
            timeout: Duration::from_mins(1),
            variables: BTreeMap::new(),
            allowed_hosts: Vec::new(),
            home_files: BTreeMap::new(),
            yes: None,
            no: None,
            port: Arc::default(),
        }
    }

    /// Sets an environment variable.
    pub fn env(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        let (name, value) = (name.into(), value.into());
        secrets::learn_from(&name, &value);
        self.variables.insert(name, value);
        self
    }

    /// Lets it reach this host, and those under it. That passes on no key.
    pub fn allow_host(mut self, host: impl Into<String>) -> Self {
        self.allowed_hosts.push(host.into());
        self
    }

    /// Writes a file under the scratch `HOME` before each start.
    pub fn home_file(mut self, path: impl Into<String>, content: impl Into<String>) -> Self {
        self.home_files.insert(path.into(), content.into());
        self
    }

    /// How long a wait for it may last, its start included. The default is 60 seconds.
    pub fn timeout(self, timeout: Duration) -> Self {
        Self { timeout, ..self }
    }

    /// What `approve` submits to each ask that this fits, such as an ACP option's id.
    pub fn approve_with(self, answer: impl Into<Value>) -> Self {
        Self { yes: Some(answer.into()), ..self }
    }

    /// What `reject` submits to each ask that this fits.
    pub fn reject_with(self, answer: impl Into<Value>) -> Self {
        Self { no: Some(answer.into()), ..self }
    }

    /// What messages call it.
    pub(super) fn name(&self) -> String {
        let path = Path::new(self.words.first().map_or_default(String::as_str));
        path.file_name().unwrap_or_default().to_string_lossy().into_owned()
    }

    /// An argument that names a file of the project's, which is not there where the program runs.
    pub(super) fn stray_path(&self) -> Option<String> {
        let is_stray = |word: &&String| {
            Path::new(&self.root).join(word).is_file() && !self.app.dir().join(word).exists()
        };
        self.words.iter().skip(1).find(is_stray).cloned()
    }

    /// Puts the user's yes and no ahead of those that the protocol suggests.
    pub(super) fn with_answers(&self, mut ask: Ask) -> Ask {
        let [yes, no] = [&self.yes, &self.no]
            .map(|answer| answer.clone().filter(|answer| ask.accept(answer).is_ok()));
        let content = &mut ask.content;
        content.yes = yes.or(content.yes.take());
        content.noes.retain(|other| Some(other) != no.as_ref());
        content.noes.splice(..0, no);
        ask
    }

    /// Fills the placeholders in one pass, so that a path's own braces stay as they are.
    pub(super) fn expand(&self, text: &str) -> String {
        let mut pieces = text.split('{');
        let mut expanded = pieces.next().unwrap_or_default().to_owned();
        for piece in pieces {
            expanded += &match piece.split_once('}') {
                Some(("dir", rest)) => format!("{}{rest}", self.app.dir().display()),
                Some(("root", rest)) => format!("{}{rest}", self.root),
                Some(("port", rest)) => format!("{}{rest}", self.port.get_or_init(reserve_port).0),
                Some(("model_url", rest)) => format!("{}{rest}", self.app.model_url()),
                _ => format!("{{{piece}"),
            };
        }
        expanded
    }

    /// Writes the files under `HOME`, and returns what to run.
    pub(super) fn prepare(&self) -> io::Result<Command> {
        let home = self.app.home();
        for (path, content) in &self.home_files {
            write_under(home, path, self.expand(content).as_bytes())?;
        }
        let mut words = self.words.iter().map(|word| self.expand(word));
        let program = words.next().ok_or_else(|| io::Error::other("the command is empty"))?;
        let mut command = Command::new(program);
        command.args(words).current_dir(self.app.dir()).env_clear();
        command.envs(std::env::var_os("PATH").map(|path| ("PATH", path))).env("HOME", home);
        let ours = std::env::vars_os().collect();
        let passed = passed_variables(&ours);
        let in_project = self.words.iter().filter(|word| word.starts_with("{root}"));
        let programs: Vec<_> = in_project.map(|word| self.expand(word).into()).collect();
        let Replacements { variables, mut names } =
            Replacements::new(&passed, self.root.as_ref(), &programs);
        names.retain(|name| !self.variables.contains_key(name));
        self.app.host.replaced(names);
        let proxy_url = self.app.resources.proxy_url(bind);
        command.envs(passed).envs(variables);
        command.envs(loopback_variables(
            &ours,
            self.app.model_url(),
            proxy_url,
            &self.allowed_hosts,
        ));
        command.envs(self.variables.iter().map(|(name, value)| (name, self.expand(value))));
        Ok(command)
    }

    /// Another command, with this one's environment and port.
    pub(super) fn sibling(&self, words: Vec<String>) -> Self {
        Self { words, home_files: BTreeMap::new(), ..self.clone() }
    }
}

/// Whether `path` names something under the folder that it is joined to.
pub(super) fn stays_inside(path: &str) -> bool {
    use std::path::Component::{CurDir, Normal};
    let path = Path::new(path);
    path.file_name().is_some() && path.components().all(|part| matches!(part, Normal(_) | CurDir))
}

pub(super) fn write_under(home: &Path, path: &str, content: &[u8]) -> io::Result<()> {
    if !stays_inside(path) {
        return Err(io::Error::other(format!("`{path}` is not a path under HOME")));
    }
    let file = home.join(path);
    fs::create_dir_all(file.parent().unwrap_or(home))?;
    fs::write(file, content)
}

/// A port that stays free for the seconds that a program takes to bind it.
///
/// The kernel hands out no port in this range, and the UDP socket of the same number keeps other
/// tests away from it.
fn reserve_port() -> (u16, UdpSocket) {
    let ports = 20_000..32_000;
    let first = std::process::id() as usize % ports.len();
    let reserve = |port| {
        let claim = UdpSocket::bind((Ipv4Addr::LOCALHOST, port)).ok()?;
        let is_free = TcpListener::bind((Ipv4Addr::LOCALHOST, port)).is_ok();
        is_free.then_some((port, claim))
    };
    let mut ports = ports.clone().skip(first).chain(ports);
    ports.find_map(reserve).expect("loopback has a free port")
}
