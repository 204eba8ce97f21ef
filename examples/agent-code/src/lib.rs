//! The example is all in `tests/scenarios.rs` and `scenarios/`.
