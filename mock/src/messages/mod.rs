//! How failure messages are worded and drawn, here and in `harness-test`. It may change with any
//! release.

mod diagnostic;
mod json;
mod text;

pub use diagnostic::{Diagnostic, Place, panic_message};
pub use json::{brief, elements, inline, inline_start, on_one_line, sorted};
pub use text::{count, has_byte, list, nearest, printable, shorten};
