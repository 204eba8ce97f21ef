//! The state of every thread, run and ask, behind one lock, and each change to it.
//!
//! Each file imports only from those before it, so read them in this order: `ids`, `thread_tag`,
//! `watch`, `direct_call`, `live`, `shared`, `panics`, `changes`, `refused_hosts`, `endings`,
//! `runs`, `host`.

mod changes;
mod direct_call;
mod endings;
mod host;
mod ids;
mod live;
mod panics;
mod refused_hosts;
mod runs;
mod shared;
mod thread_tag;
mod watch;

pub(crate) use self::direct_call::DirectCall;
pub(crate) use self::host::RuntimeHost;
pub(crate) use self::live::{OfferedAnswer, RefusalKind};
pub(crate) use self::panics::{catch, watch_for_panics};
pub(crate) use self::runs::{Opener, StopVerdict, sent};
pub(crate) use self::shared::{DEFAULT_TIMEOUT, Locked, Observer, Shared};
