//! Test rig agents with harness-test.
