//! `cargo harness serve`: the mock model, for a program in any language.

mod script;

use std::io::{self, Write as _};
use std::net::Ipv4Addr;
use std::path::PathBuf;
use std::process::ExitCode;

use clap::Args;
use harness_test::{Chunking, Error};
use tokio::net::TcpListener;
use tokio::signal::unix::{SignalKind, signal};

use self::script::ServedScript;

#[derive(Args)]
pub(crate) struct Serve {
    /// A file of `model` lines
    file: PathBuf,
    /// The port on 127.0.0.1 [default: a free one]
    #[arg(long, value_name = "N", default_value_t = 0, hide_default_value = true)]
    port: u16,
    /// Accept requests that break this rule, or `all`; may be repeated
    #[arg(long, value_name = "RULE")]
    lenient: Vec<String>,
    /// How to divide the streams of replies that do not say
    #[arg(long, value_enum, default_value_t)]
    chunking: Chunking,
}

impl Serve {
    pub(crate) fn run(self) -> Result<ExitCode, Error> {
        let mock = ServedScript::read(&self.file, &self.lenient, self.chunking)?;
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
        runtime.and_then(|runtime| runtime.block_on(listen(mock, self.port))).map_err(|error| {
            Error::invalid(format!("cannot serve on 127.0.0.1:{}: {error}", self.port))
                .help("leave out `--port` to get a free one")
        })
    }
}

async fn listen(mock: ServedScript, port: u16) -> io::Result<ExitCode> {
    // Whoever has read the URL may signal at once, so the handlers come first.
    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut terminate = signal(SignalKind::terminate())?;
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port)).await?;
    writeln!(io::stdout(), r#"{{"url": "http://{}"}}"#, listener.local_addr()?)?;
    tokio::spawn(mock.serve(listener));
    Ok(tokio::select! {
        _ = interrupt.recv() => 130.into(),
        _ = terminate.recv() => 143.into(),
    })
}
