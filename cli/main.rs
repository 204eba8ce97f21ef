//! The `cargo harness` command.

fn main() {}
