//! What an `app` function is given to build its app with.

use std::any::Any;
use std::collections::HashMap;
use std::net::{Ipv4Addr, TcpListener};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, OnceLock};

use bytes::Bytes;
use mock::Body;
use mock::serving::{BoxFuture, Provider, background, lock};
use tokio::task::AbortHandle;

use super::{Approver, Host, Reporter};
use crate::error::Result;
use crate::guard::proxy::{self, OnRefused};
use crate::scratch::{Scratch, dir_in, home_in};

/// The world outside an app: its model, its person and its disk.
#[derive(Clone)]
pub struct Env {
    pub(crate) resources: Arc<Resources>,
    pub(crate) host: Arc<dyn Host>,
    pub(crate) is_restart: bool,
}

/// What outlasts a restart. The costly parts are made when an app first asks for them.
pub(crate) struct Resources {
    pub(crate) provider: Provider,
    root: PathBuf,
    folders: OnceLock<Folders>,
    server: BackgroundServer,
    proxy: BackgroundServer,
    on_refused: OnRefused,
    kept: Mutex<HashMap<String, Box<dyn Any + Send>>>,
    teardowns: Mutex<Vec<BoxFuture<'static, ()>>>,
}

struct Folders {
    dir: PathBuf,
    home: PathBuf,
    /// What holds them, unless they were given.
    _scratch: Option<Scratch>,
}

/// A server on the background runtime, once it has been started.
#[derive(Default)]
struct BackgroundServer(OnceLock<(String, AbortHandle)>);

impl BackgroundServer {
    /// Starts it, if need be, and returns its address.
    fn url<F: Future<Output = ()> + Send + 'static>(
        &self,
        bind: impl FnOnce() -> TcpListener,
        serve: impl FnOnce(tokio::net::TcpListener) -> F,
    ) -> &str {
        let (url, _) = self.0.get_or_init(|| {
            let listener = bind();
            let start = || {
                let url = format!("http://{}", listener.local_addr()?);
                let server = background::handle().spawn(serve(background::adopt(listener)?));
                std::io::Result::Ok((url, server.abort_handle()))
            };
            start().expect("a bound socket can be served")
        });
        url
    }
}

pub(crate) fn bind() -> TcpListener {
    TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).expect("loopback has a free port")
}

impl Env {
    /// The mock's address on loopback, with no path. OpenAI clients want `/v1` after it.
    pub fn model_url(&self) -> &str {
        self.resources.model_url(bind)
    }

    /// The mock with no socket, for a client whose transport can be replaced.
    pub fn model(&self) -> ModelHandle {
        ModelHandle(self.resources.provider.clone())
    }

    /// The person. Where there is a [`RunContext`](crate::RunContext) at hand, prefer its approver.
    pub fn approver(&self) -> Approver {
        Approver { host: self.host.clone(), run: None }
    }

    /// Where to report how tool calls end.
    pub fn reporter(&self) -> Reporter {
        Reporter { host: self.host.clone(), run: None }
    }

    /// A scratch folder, which a restart that keeps data leaves as it is. In a worker, it is also
    /// the working folder.
    pub fn dir(&self) -> &Path {
        &self.resources.folders().dir
    }

    /// A scratch home folder, outside [`dir`](Self::dir). In a worker, it is also `HOME`.
    pub fn home(&self) -> &Path {
        &self.resources.folders().home
    }

    /// The project's folder, for reading fixtures.
    pub fn root(&self) -> &Path {
        &self.resources.root
    }

    /// Whether the app is being built again over its old data, and so must not seed it.
    pub fn is_restart(&self) -> bool {
        self.is_restart
    }

    /// A value that survives a restart, such as an in-memory store that stands for a database.
    pub fn keep<T: Any + Clone + Send>(&self, name: &str, make: impl FnOnce() -> T) -> T {
        self.kept(name).unwrap_or_else(|| {
            let value = make();
            lock(&self.resources.kept).insert(name.to_owned(), Box::new(value.clone()));
            value
        })
    }

    /// [`keep`](Self::keep), for a value that takes async work to make and to tear down when the
    /// test ends. Both run on a runtime that outlives the app's.
    pub async fn keep_async<T, Teardown>(
        &self,
        name: &str,
        make: impl Future<Output = Result<T>> + Send + 'static,
        teardown: impl FnOnce(T) -> Teardown + Send + 'static,
    ) -> Result<T>
    where
        T: Any + Clone + Send,
        Teardown: Future<Output = ()> + Send,
    {
        if let Some(value) = self.kept(name) {
            return Ok(value);
        }
        let value = background::handle().spawn(make).await??;
        let last_use = value.clone();
        lock(&self.resources.teardowns).push(Box::pin(async move { teardown(last_use).await }));
        Ok(self.keep(name, || value))
    }

    fn kept<T: Any + Clone>(&self, name: &str) -> Option<T> {
        let kept = lock(&self.resources.kept);
        let value = kept.get(name)?.downcast_ref().cloned();
        Some(value.unwrap_or_else(|| panic!("`{name}` is already kept, as another type")))
    }
}

impl Resources {
    /// `dir` is given where the process is the app's own, and then its `HOME` is scratch too.
    pub(crate) fn new(
        provider: Provider,
        on_refused: OnRefused,
        root: PathBuf,
        dir: Option<PathBuf>,
    ) -> Self {
        let given = dir.zip(std::env::home_dir());
        Self {
            provider,
            root,
            folders: given
                .map_or_default(|(dir, home)| Folders { dir, home, _scratch: None }.into()),
            server: BackgroundServer::default(),
            proxy: BackgroundServer::default(),
            on_refused,
            kept: Mutex::default(),
            teardowns: Mutex::default(),
        }
    }

    fn folders(&self) -> &Folders {
        self.folders.get_or_init(|| {
            let scratch = Scratch::new().unwrap_or_else(|error| panic!("{error}"));
            let (dir, home) = (dir_in(scratch.path()), home_in(scratch.path()));
            Folders { dir, home, _scratch: Some(scratch) }
        })
    }

    /// The mock's address. `bind` is called if it is not being served yet.
    pub(crate) fn model_url(&self, bind: impl FnOnce() -> TcpListener) -> &str {
        self.server.url(bind, |listener| self.provider.clone().serve(listener))
    }

    /// The same for the proxy that refuses all other traffic.
    pub(crate) fn proxy_url(&self, bind: impl FnOnce() -> TcpListener) -> &str {
        self.proxy.url(bind, |listener| proxy::refuse_all(listener, self.on_refused.clone()))
    }

    /// Ends the servers, and returns the teardowns to run, newest first.
    pub(crate) fn close(&self) -> Vec<BoxFuture<'static, ()>> {
        for (_, server) in [&self.server, &self.proxy].into_iter().filter_map(|it| it.0.get()) {
            server.abort();
        }
        lock(&self.kept).clear();
        lock(&self.teardowns).drain(..).rev().collect()
    }
}

/// The mock model, reached with no socket.
#[derive(Clone)]
pub struct ModelHandle(Provider);

impl ModelHandle {
    /// Answers a request as the provider would. Its path picks the wire, and its host is ignored.
    pub async fn send(&self, request: http::Request<Bytes>) -> http::Response<Body> {
        self.0.handle(request).await
    }
}

impl std::fmt::Debug for ModelHandle {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("ModelHandle")
    }
}
