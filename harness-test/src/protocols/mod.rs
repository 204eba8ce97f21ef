//! Agents in other processes: [ACP](Acp), [MCP](crate::ToolLoop::mcp) and [AG-UI](AgUi).
//!
//! Most projects describe these in `harness.toml`. The builders here put one beside an app's
//! in-process agents. If the app gives no state read, its state is the files in the scratch folder.
//!
//! ```
//! use harness_test::prelude::*;
//! use harness_test::protocols::{Acp, AgUi, Program};
//!
//! fn app(env: Env) -> App {
//!     let coder = Program::new(&env, ["opencode", "acp"]).env("BASE_URL", "{model_url}/v1");
//!     let shop = Program::new(&env, ["python3", "{root}/app.py", "{port}"]);
//!     let mail = Program::new(&env, ["{root}/target/debug/mail-server"]);
//!     App::new()
//!         .agent("coder", Acp::new(coder))
//!         .agent("shop", AgUi::new(shop, "http://127.0.0.1:{port}/"))
//!         .agent("mail", ToolLoop::new(&env).mcp(mail))
//! }
//! ```

mod acp;
mod ag_ui;
mod asks;
mod config;
mod mcp;
mod program;
mod rpc;
mod running_program;

use serde_json::{Value, json};

pub use self::acp::Acp;
pub use self::ag_ui::AgUi;
pub use self::config::app_from_config;
pub use self::mcp::Mcp;
pub use self::program::Program;
use crate::app::RunContext;

/// The most bytes that a child may send in one message.
const LARGEST_MESSAGE: usize = 32 << 20;

/// Who is acting, as each protocol carries it.
fn sender(cx: &RunContext) -> Value {
    json!({ "identity": cx.identity(), "clientData": cx.client_data() })
}

/// Who we are, as ACP and MCP ask for it.
fn client_info() -> Value {
    json!({ "name": env!("CARGO_PKG_NAME"), "version": env!("CARGO_PKG_VERSION") })
}

/// Those of `names` that an object has.
fn pick(object: &Value, names: &[&str]) -> Value {
    let present = names.iter().filter(|name| !object[**name].is_null());
    present.map(|&name| (name, object[name].clone())).collect()
}
