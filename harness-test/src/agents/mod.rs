//! The agents that we ship.

pub(crate) mod tool_loop;

pub use self::tool_loop::{Gate, Tool, ToolContext, ToolLoop};
