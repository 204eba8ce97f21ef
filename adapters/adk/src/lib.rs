//! Test adk-rust agents with harness-test.
