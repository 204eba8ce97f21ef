//! The trace on disk: its format, where it is kept, and how it is written and read.

mod format;
mod read;
mod recording;
mod replay;
mod store;
mod write;

pub use format::{Record, StoredCommand, StoredResult, TraceKind, TraceLine, WalkHeader};
pub use read::{Damage, DamageKind, StoredTrace};
pub(crate) use recording::Recording;
pub use replay::{Replay, Replayed};
pub use store::Store;
pub(crate) use write::CommandLine;
pub use write::TraceWriter;
