//! Keeps a client that is built from the environment away from any real provider.
//!
//! A process of the app's own has its variables pointed at its mock. A test process is shared by
//! many mocks, so there they point at a server that refuses, and says what to do instead.

use std::ffi::OsString;
use std::net::{Ipv4Addr, TcpListener};
use std::path::PathBuf;
use std::sync::{Arc, OnceLock};

use crate::agent::Surroundings;
use crate::agent::provider_env::{dummy_credentials, mock_variables};
use crate::base::BoxFuture;
use crate::model::{Completion, Rejection, Request};
use crate::wire::{Provider, Responder};

struct Isolated {
    listener: TcpListener,
    root: PathBuf,
}

static ISOLATED: OnceLock<Isolated> = OnceLock::new();

/// Declares this process the app's own. Its working folder is then the scratch folder.
pub(crate) fn isolate(root: PathBuf) {
    ISOLATED.get_or_init(|| {
        let listener = bind();
        let address = listener.local_addr().expect("a bound socket has an address");
        set_variables(mock_variables(&format!("http://{address}")));
        Isolated { listener, root }
    });
}

pub(crate) fn is_isolated() -> bool {
    ISOLATED.get().is_some()
}

/// The folder of the package under test.
pub(crate) fn project_root() -> PathBuf {
    match ISOLATED.get() {
        Some(isolated) => isolated.root.clone(),
        None => std::env::var_os("CARGO_MANIFEST_DIR").map_or_else(|| ".".into(), PathBuf::from),
    }
}

pub(super) fn surroundings(provider: Provider) -> Surroundings {
    let Some(Isolated { listener, .. }) = ISOLATED.get() else {
        guard_shared_process();
        return Surroundings::new(provider, project_root(), None);
    };
    let surroundings = Surroundings::new(provider, project_root(), std::env::current_dir().ok());
    surroundings.listen(|| listener.try_clone().expect("the process can open one more file"));
    surroundings
}

fn guard_shared_process() {
    static GUARD: OnceLock<Surroundings> = OnceLock::new();
    GUARD.get_or_init(|| {
        let guard = Surroundings::new(Provider::new(Arc::new(Refuser)), PathBuf::new(), None);
        set_variables(dummy_credentials().into_iter().chain(mock_variables(guard.listen(bind))));
        guard
    });
}

fn bind() -> TcpListener {
    TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).expect("loopback has a free port")
}

#[expect(unsafe_code)]
fn set_variables(variables: impl IntoIterator<Item = (OsString, OsString)>) {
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

    fn unknown_route(&self, _method: &str, _path: &str) {}
}
