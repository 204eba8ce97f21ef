//! The app that each file under `scenarios/` runs against.

use harness_test::Api;
use harness_test::prelude::*;
use harness_test_rig::{Chat, model};

fn app(env: Env) -> App {
    // Build your own agent on this model. For approvals, add its hook with `Chat::each_run`.
    let agent = rig::AgentBuilder::new(model(&env, Api::Responses)).build();
    // For an audit to see what tools do, add a read of your data with `App::state`.
    App::new().agent("assistant", Chat::new(agent))
}
