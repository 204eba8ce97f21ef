//! Runs each file under `scenarios/`.

mod glue;

harness_test::scenarios!(glue::app);
