//! Each file under `scenarios/` is one test, against the fixtures.

harness_test::scenarios!(fixture_apps::app);
