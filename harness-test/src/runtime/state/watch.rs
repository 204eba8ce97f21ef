//! What a panic hook and a watchdog need to know, apart from the main lock, which a panicking or
//! stuck thread may hold.

use std::mem::DropGuard;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use mock::serving::lock;
use tokio::runtime::{self};

use crate::event_log::RunKey;

#[derive(Default)]
pub(crate) struct Watch {
    pub(crate) executor: Option<runtime::Id>,
    pub(crate) panics: Vec<Panic>,
    pub(crate) deadlines: Vec<Instant>,
}

pub(crate) struct Panic {
    pub(crate) run: Option<RunKey>,
    pub(crate) message: String,
    pub(crate) place: Option<String>,
}

impl Watch {
    /// Watches over a wait, until what this returns is dropped.
    pub(crate) fn over(watch: &Mutex<Self>, limit: Duration) -> impl Sized {
        let deadline = Instant::now().checked_add(limit);
        lock(watch).deadlines.extend(deadline);
        DropGuard::new(watch, move |watch| lock(watch).deadlines.retain(|at| Some(*at) != deadline))
    }
}
