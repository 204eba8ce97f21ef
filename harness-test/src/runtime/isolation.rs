//! Keeps a client that is built from the environment away from any real host.
//!
//! A process of the app's own has its variables pointed at its mock. A test process is shared by
//! many mocks, so there they point at a server that refuses, and says what to do instead.

use std::collections::BTreeSet;
use std::net::TcpListener;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, OnceLock};

use mock::Request;
use mock::serving::{BoxFuture, Completion, Provider, Rejection, Responder, lock};

use crate::app::{Resources, bind};
use crate::guard::proxy::{self, OnRefused};
use crate::guard::{Replacements, Variables, loopback_variables};

struct Isolated {
    mock: TcpListener,
    proxy: TcpListener,
    root: PathBuf,
}

static ISOLATED: OnceLock<Isolated> = OnceLock::new();

/// The variables that have inert values in this process.
static REPLACED: OnceLock<BTreeSet<String>> = OnceLock::new();

/// The hosts that a shared process was refused. Nothing tells which of its tests asked.
static REFUSED_HOSTS: Mutex<BTreeSet<String>> = Mutex::new(BTreeSet::new());

/// Declares this process the app's own. Its working folder is then the scratch folder, and its
/// parent has pointed its environment at the two listeners, and `replaced` those variables.
pub(crate) fn isolate(root: PathBuf, [mock, proxy]: [TcpListener; 2], replaced: BTreeSet<String>) {
    ISOLATED.get_or_init(|| Isolated { mock, proxy, root });
    REPLACED.get_or_init(|| replaced);
}

pub(crate) fn is_isolated() -> bool {
    ISOLATED.get().is_some()
}

pub(super) fn replaced_variables() -> BTreeSet<String> {
    REPLACED.get().cloned().unwrap_or_default()
}

/// A note for a test that may have failed for a host that it could not reach.
pub(super) fn refused_hosts_note() -> Option<String> {
    let hosts = lock(&REFUSED_HOSTS);
    let help = proxy::advice(hosts.first()?);
    let hosts = Vec::from_iter(hosts.iter().map(String::as_str)).join(", ");
    Some(format!("note: this test, or another of its process, was refused {hosts}: {help}"))
}

/// The folder of the package under test.
pub(crate) fn project_root() -> PathBuf {
    match ISOLATED.get() {
        Some(isolated) => isolated.root.clone(),
        None => std::env::var_os("CARGO_MANIFEST_DIR").map_or_else(|| ".".into(), PathBuf::from),
    }
}

pub(super) fn resources(provider: Provider, on_refused: OnRefused) -> Resources {
    let Some(Isolated { mock, proxy, root }) = ISOLATED.get() else {
        guard_shared_process();
        return Resources::new(provider, on_refused, project_root(), None);
    };
    let dir = std::env::current_dir().ok();
    let resources = Resources::new(provider, on_refused, root.clone(), dir);
    let copy = |it: &TcpListener| it.try_clone().expect("the process can open one more file");
    resources.model_url(|| copy(mock));
    resources.proxy_url(|| copy(proxy));
    resources
}

fn guard_shared_process() {
    static GUARD: OnceLock<Resources> = OnceLock::new();
    GUARD.get_or_init(|| {
        let on_refused = Arc::new(|host: &str| lock(&REFUSED_HOSTS).extend([host.to_owned()]));
        let refuser = Provider::new(Arc::new(Refuser));
        let guard = Resources::new(refuser, on_refused, PathBuf::new(), None);
        let inherited = std::env::vars_os().collect();
        let Replacements { mut variables, names } =
            Replacements::new(&inherited, &project_root(), &[]).sparing_loopback(&inherited);
        let (model_url, proxy_url) = (guard.model_url(bind), guard.proxy_url(bind));
        variables.extend(loopback_variables(&inherited, model_url, proxy_url, &[]));
        set_variables(variables);
        REPLACED.get_or_init(|| names);
        guard
    });
}

#[expect(unsafe_code, reason = "cargo starts a shared process, so only it can set its variables")]
fn set_variables(variables: Variables) {
    for (name, value) in variables {
        // SAFETY: std serializes this with every read from Rust. Only C code that reads the
        // environment on another thread, at this one moment in the process's life, could race it.
        unsafe { std::env::set_var(name, value) };
    }
}

struct Refuser;

impl Responder for Refuser {
    fn respond(&self, _request: Request) -> BoxFuture<'_, Completion> {
        Box::pin(async {
            Completion::refusal(
                "this client was built from the environment, which all the tests of a process share: \
                 give it `env.model_url()`, or mark the test `#[harness_test::test(isolated)]`",
            )
        })
    }

    fn rejected(&self, _request: Request, _rejection: Rejection) {}

    fn unknown_route(&self, _method: &http::Method, _path: &str) {}
}
