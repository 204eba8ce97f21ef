//! SIGINT and SIGTERM.

use tokio::signal::unix::{SignalKind, signal};

pub(crate) const INTERRUPTED: u8 = 130;
const TERMINATED: u8 = 143;

/// From now on, calls `handle` on another thread at each signal, with the exit status that stands
/// for it.
pub(crate) fn on_signal(handle: impl Fn(u8) + Send + 'static) {
    let listen = || {
        let executor = tokio::runtime::Builder::new_current_thread().enable_io().build()?;
        let (mut interrupt, mut terminate) = {
            let _inside = executor.enter();
            (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?)
        };
        std::thread::Builder::new().spawn(move || {
            loop {
                handle(executor.block_on(async {
                    tokio::select! {
                        _ = interrupt.recv() => INTERRUPTED,
                        _ = terminate.recv() => TERMINATED,
                    }
                }));
            }
        })
    };
    listen().expect("the process can start a thread");
}

pub(crate) fn exit_on_signal() {
    on_signal(|status| std::process::exit(status.into()));
}
