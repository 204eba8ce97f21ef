//! The command line, as a user meets it.

mod bench;
mod chat;
#[path = "../common/mod.rs"]
mod common;
mod grammar;
mod init;
mod live;
mod mistakes;
mod promote;
mod whole_loop;
mod worker;
