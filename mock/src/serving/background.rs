//! One runtime for the whole process, on a thread of its own.
//!
//! Deadlines, loopback servers and kept values live here, so they work whatever the test's own
//! runtime is doing: blocked in a drop, stuck in a tool, or on a paused clock.

use std::sync::LazyLock;
use std::time::Duration;

use tokio::runtime::{Builder, Handle, Runtime};

/// The runtime, which starts on first use.
pub fn handle() -> &'static Handle {
    static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| {
        let mut builder = Builder::new_multi_thread();
        builder.worker_threads(1).thread_name("harness-test").enable_all();
        let runtime = builder.build().expect("the process can start a thread");
        runtime.spawn(keep_a_timer_near());
        runtime
    });
    RUNTIME.handle()
}

/// Makes `listener` one of this runtime's.
pub fn adopt(listener: std::net::TcpListener) -> std::io::Result<tokio::net::TcpListener> {
    let _inside = handle().enter();
    listener.set_nonblocking(true)?;
    tokio::net::TcpListener::from_std(listener)
}

/// tokio wakes its thread for each timer that is the next one due. With this one ahead of it, a
/// wait's deadline costs no system call.
async fn keep_a_timer_near() {
    loop {
        tokio::time::sleep(Duration::from_secs(2)).await;
    }
}

/// The future's output, or `None` once `limit` of real time has passed.
pub async fn within<T>(limit: Duration, future: impl Future<Output = T>) -> Option<T> {
    let deadline = async {
        let sleep = {
            let _real_time = handle().enter();
            tokio::time::sleep(limit)
        };
        sleep.await;
    };
    tokio::select! {
        biased;
        output = future => Some(output),
        () = deadline => None,
    }
}
