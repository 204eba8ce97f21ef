//! The app that each file under `scenarios/` runs against.

use harness_test::prelude::*;

fn app(env: Env) -> App {
    // Give this loop your `#[tool]` functions, or put your own `Agent` in its place.
    // For an audit to see what tools do, add a read of your data with `App::state`.
    App::new().agent("assistant", ToolLoop::new(&env))
}
