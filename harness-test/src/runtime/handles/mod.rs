//! What a test holds: a client, its threads, their runs, and the asks that those wait on.
//!
//! Each file imports only from those before it, so read them in this order: `client`, `thread`,
//! `find_thread`, `run`, `send`, `pending`, `find_ask`, `call`.

mod call;
mod client;
mod find_ask;
mod find_thread;
mod pending;
mod run;
mod send;
mod thread;

pub use self::call::Call;
pub(crate) use self::call::unused_resume;
pub use self::client::Client;
pub use self::find_ask::PendingFilter;
pub use self::pending::Pending;
pub(crate) use self::pending::{AnswerInput, Delivery};
pub use self::run::Run;
pub use self::thread::Thread;
