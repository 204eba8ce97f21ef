//! The agents that we ship.

#[cfg(feature = "protocols")]
pub mod protocols;
pub(crate) mod tool_loop;

pub use self::tool_loop::{Gate, Tool, ToolContext, ToolLoop};
