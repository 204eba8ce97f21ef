//! The verbs: one grammar, one function that runs them, and one way to show their results.

mod execute;
mod grammar;
mod inputs;
mod listings;
mod model_line;
mod readable;
mod result;

pub(crate) use execute::execute;
pub(crate) use grammar::LogSource;
pub use grammar::{Acting, AuditArgs, Command, Level, LogQuery, SendArgs};
pub use inputs::Json;
pub(crate) use inputs::load_json;
pub use model_line::ModelLine;
pub(crate) use model_line::words_replaying;
pub use readable::readable;
pub(crate) use result::NOT_MEASURED;
pub use result::{CommandResult, InvokeResult, TurnField, TurnResult, printed};

impl Command {
    /// The word that starts it.
    pub fn verb(&self) -> &'static str {
        match self {
            Self::Model(_) => "model",
            Self::Send(_) => "send",
            Self::Respond(_) => "respond",
            Self::Call(_) => "call",
            Self::Invoke(_) => "invoke",
            Self::Regenerate(_) => "regenerate",
            Self::Run(_) => "run",
            Self::Thread(_) => "thread",
            Self::Threads(_) => "threads",
            Self::Agents(_) => "agents",
            Self::Personas { .. } => "personas",
            Self::State => "state",
            Self::Wait(_) => "wait",
            Self::Requests { .. } => "requests",
            Self::Logs(_) => "logs",
            Self::Restart { .. } => "restart",
            Self::Audit(_) => "audit",
        }
    }

    /// Whether its result is a turn.
    pub fn is_turn(&self) -> bool {
        matches!(
            self,
            Self::Send(_) | Self::Respond(_) | Self::Call(_) | Self::Regenerate(_) | Self::Run(_)
        )
    }

    /// Whether it only looks, so that a reproduction is the same without it.
    pub fn is_read_only(&self) -> bool {
        match self {
            Self::Run(run) => !run.wait && !run.stop,
            Self::Model(_) | Self::Invoke(_) | Self::Restart { .. } | Self::Wait(_) => false,
            other => !other.is_turn(),
        }
    }
}
