//! The entry points that a user's test binary calls, and the dispatch to the rest.

mod audit;
mod live;
mod outcomes;
mod play;
mod scenarios;
mod stage;
mod standalone;
mod test;

pub use audit::{Audit, audit};
pub use live::test_live;
pub use outcomes::Finished;
pub use play::accept_scenario;
pub use scenarios::{run_scenarios, scenarios_main, test_scenarios};
pub use standalone::Standalone;
pub use test::{TestResult, isolated_test, test};
