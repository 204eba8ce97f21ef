//! The macros of harness-test, which re-exports them.
