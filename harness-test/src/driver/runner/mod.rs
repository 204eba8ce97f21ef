//! The entry points that a user's test binary calls, and the dispatch to the rest.

mod audit;
mod isolated;
mod late_checks;
mod live;
mod outcomes;
mod play;
mod scenario_session;
mod scenarios;

pub use audit::{Audit, audit};
pub use isolated::isolated_test;
pub use live::test_live;
pub use outcomes::Finished;
pub use play::accept_scenario;
pub use scenarios::{run_scenarios, scenarios_main, test_scenarios};
