//! `cargo harness` in a folder with a `harness.toml` and no Cargo project.

use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use assert_cmd::Command;
use harness_test::Result;
use predicates::str::contains;

use super::config::project;

const NEWSROOM: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/protocols/newsroom");

/// A verb in `root`, with the fixtures' programs on `PATH`.
pub(super) fn cargo_harness(verb: &str, root: &Path) -> Result<Command> {
    let mut programs = protocol_fixtures::program("acp-agent");
    programs.pop();
    let path = std::env::var_os("PATH").unwrap_or_default();
    let path = std::env::join_paths([programs].into_iter().chain(std::env::split_paths(&path)))?;
    let mut command = Command::new(env!("CARGO_BIN_EXE_cargo-harness"));
    command.arg(verb).current_dir(root).env("PATH", path);
    Ok(command)
}

#[test]
fn each_protocol_passes_its_scenario() -> Result<()> {
    cargo_harness("test", Path::new(NEWSROOM))?.assert().success().stdout(contains("3 passed"));
    Ok(())
}

#[rstest::rstest]
#[case::a_missing_program("command = ['./desk']", "begin a path in the project with `{root}/`")]
#[case::a_script_with_crlf("command = ['{root}/crlf.sh']", "must not end in CRLF")]
#[case::a_mistake("comand = []", "--> harness.toml:3:1")]
fn no_snapshot_can_accept_an_agent_that_cannot_start(
    #[case] key: &str,
    #[case] told: &str,
) -> Result<()> {
    let root = project(&format!("[agents.desk]\nprotocol = 'acp'\n{key}"))?;
    let script = root.path().join("crlf.sh");
    std::fs::write(&script, "#!/bin/sh\r\n")?;
    std::fs::set_permissions(script, PermissionsExt::from_mode(0o755))?;
    std::fs::create_dir(root.path().join("scenarios"))?;
    std::fs::write(root.path().join("scenarios/hello.scenario"), "send desk Hello")?;
    let mut test = cargo_harness("test", root.path())?;
    test.env("INSTA_UPDATE", "always").assert().failure().stdout(contains(told));
    Ok(())
}

#[test]
fn a_reader_that_has_had_enough_causes_no_panic() -> Result<()> {
    let (reader, writer) = std::io::pipe()?;
    drop(reader);
    let mut test = std::process::Command::new(env!("CARGO_BIN_EXE_cargo-harness"));
    test.arg("test").current_dir(NEWSROOM).stdout(writer);
    assert_eq!(String::from_utf8(test.output()?.stderr)?, "");
    Ok(())
}
