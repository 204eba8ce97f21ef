//! The variables that we set for an app, over those that it would otherwise have.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use mock::serving::lock;

use super::providers::{BASE_URLS, KEYS, QUIET};
use super::variables::{DEAD_ADDRESS, DEAD_HOST, DUMMY_KEY, inert_value, is_on_loopback};
use super::{dotenv, secrets};

/// Names the variables that keep their real values.
const PASS_VARIABLE: &str = "HARNESS_PASS_ENV";

/// Names the hosts that may be reached.
const ALLOW_VARIABLE: &str = "HARNESS_ALLOW_HOSTS";

const PROXIES: [&str; 6] =
    ["ALL_PROXY", "HTTPS_PROXY", "HTTP_PROXY", "all_proxy", "http_proxy", "https_proxy"];

pub(crate) type Variables = BTreeMap<OsString, OsString>;

/// An inert value for each credential and address that an app could find. None is just unset,
/// since the app would then load the real one from `.env`.
#[derive(Default)]
pub(crate) struct Replacements {
    pub(crate) variables: Variables,
    /// Those that had a real value, which the user may want to pass on.
    pub(crate) names: BTreeSet<String>,
}

impl Replacements {
    /// For an app that starts with `inherited`, in the project at `root`. It may also load the
    /// `.env` beside any of the `programs`.
    pub(crate) fn new(inherited: &Variables, root: &Path, programs: &[PathBuf]) -> Self {
        let passed = list_in(inherited, PASS_VARIABLE);
        let mut this = Self::default();
        let own = inherited.iter().map(|(name, value)| (lossy(name), lossy(value), true));
        let files = dotenv::variables(root, programs).into_iter();
        for (name, value, is_own) in own.chain(files.map(|(name, value)| (name, value, false))) {
            let is_loaded = is_own || !inherited.contains_key(OsStr::new(&name));
            if let Some(inert) = examine(&name, &value).filter(|_| is_loaded) {
                this.variables.insert(name.clone().into(), inert.into());
                this.names.extend((value != DUMMY_KEY && !is_set_by_us(&name)).then_some(name));
            }
        }
        let quiet = QUIET.iter().filter(|(name, _)| !inherited.contains_key(OsStr::new(name)));
        let presets = KEYS.iter().map(|key| (*key, DUMMY_KEY)).chain(quiet.copied());
        this.variables.extend(presets.map(|(name, value)| (name.into(), value.into())));
        passed.iter().for_each(|name| this.keep(name));
        this
    }

    /// Leaves the addresses on loopback as they are. In a process that tests share, those are the
    /// servers that other tests have started.
    pub(crate) fn sparing_loopback(mut self, inherited: &Variables) -> Self {
        for (name, value) in inherited.iter().map(|(name, value)| (lossy(name), lossy(value))) {
            if is_on_loopback(&value) {
                self.keep(&name);
            }
        }
        self
    }

    fn keep(&mut self, name: &str) {
        self.variables.remove(OsStr::new(name));
        self.names.remove(name);
    }
}

/// Learns the variable's secrets, and gives its inert value. Every worker has the same variables,
/// and in a debug build to examine them again would take a third of a scenario's time.
fn examine(name: &str, value: &str) -> Option<String> {
    static SEEN: Mutex<BTreeMap<[String; 2], Option<String>>> = Mutex::new(BTreeMap::new());
    let first_time = || {
        secrets::learn_from(name, value);
        inert_value(name, value)
    };
    lock(&SEEN).entry([name.to_owned(), value.to_owned()]).or_insert_with(first_time).clone()
}

/// Whether the variable is one of those that lead to the mock, or that would pay a provider.
fn is_set_by_us(name: &str) -> bool {
    let is_providers = KEYS.contains(&name) && !name.starts_with("AWS_");
    is_providers || PROXIES.contains(&name) || BASE_URLS.iter().any(|(url, _)| *url == name)
}

/// Those that the user has named for passing on.
pub(crate) fn passed_variables(inherited: &Variables) -> Variables {
    let mut names = list_in(inherited, PASS_VARIABLE);
    names.push(PASS_VARIABLE.to_owned());
    inherited.clone().into_iter().filter(|(name, _)| names.contains(&lossy(name))).collect()
}

/// The base URLs pointed at the mock, and all other traffic at the proxy that refuses it, but for
/// the hosts that the user allows.
pub(crate) fn loopback_variables(
    inherited: &Variables,
    model_url: &str,
    proxy_url: &str,
    allowed: &[String],
) -> Variables {
    let mut direct = ["localhost", "127.0.0.1", "::1"].map(str::to_owned).to_vec();
    direct.extend(list_in(inherited, ALLOW_VARIABLE));
    direct.extend_from_slice(allowed);
    let urls = BASE_URLS.iter().map(|(name, path)| (*name, format!("{model_url}{path}")));
    (urls.chain(PROXIES.map(|name| (name, proxy_url.to_owned()))))
        .chain(["NO_PROXY", "no_proxy"].map(|name| (name, direct.join(","))))
        .chain([("NODE_USE_ENV_PROXY", "1".to_owned())])
        .map(|(name, value)| (name.into(), value.into()))
        .collect()
}

/// The next step for an app that has failed to start; or for one that has failed with `message`, if
/// that reads like a failure to connect.
pub(crate) fn advice_on_replaced(
    names: &BTreeSet<String>,
    message: Option<&str>,
) -> Option<String> {
    let signs = ["auth", "connect", "dns", "lookup", "open", DEAD_ADDRESS, DEAD_HOST, DUMMY_KEY];
    let message = message.map(str::to_lowercase);
    if message.is_some_and(|message| !signs.iter().any(|sign| message.contains(sign))) {
        return None;
    }
    let example = names.iter().find(|name| name.ends_with("_URL")).or(names.first())?;
    Some(format!(
        "help: these variables were given inert values: {}. To pass one on, set \
         {PASS_VARIABLE}={example} in the shell, or under `[env]` in .cargo/config.toml",
        Vec::from_iter(names.iter().map(String::as_str)).join(", ")
    ))
}

fn list_in(variables: &Variables, name: &str) -> Vec<String> {
    let list = variables.get(OsStr::new(name)).map_or_default(|value| lossy(value));
    list.split([',', ' ']).filter(|item| !item.is_empty()).map(str::to_owned).collect()
}

fn lossy(text: &OsStr) -> String {
    text.to_string_lossy().into_owned()
}
