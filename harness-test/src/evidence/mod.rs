//! The trace on disk: its format, where it is kept, and how it is written and read.

mod format;
mod journal;
mod read;
mod secrets;
mod store;
mod write;

pub use format::{Ended, Header, Issued, Line, Origin, Record, Returned, UsedFile};
pub use journal::Journaled;
pub use read::{Damage, Harm, StoredTrace};
pub use store::Store;
pub use write::TraceWriter;
