//! Keeps real credentials and real hosts out of an app's reach, and secrets out of our files.
//!
//! It guards against accidents, and is no sandbox.

mod dotenv;
mod environment;
mod providers;
pub(crate) mod proxy;
pub(crate) mod secrets;
mod variables;

pub(crate) use self::environment::{
    Replacements, Variables, advice_on_replaced, loopback_variables, passed_variables,
};
pub(crate) use self::providers::is_provider_host;
pub(crate) use self::variables::DUMMY_KEY;
