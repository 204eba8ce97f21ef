//! What a child inherits, and that nothing it starts outlives us.

use std::fs::File;
use std::io::{BufRead, BufReader, Read};
use std::process::{Command, Stdio};

use harness_test::prelude::*;

use super::{Kind, blocked, publishing, script};

#[tokio::test]
async fn a_child_has_a_clean_environment_and_starts_on_first_use() -> Result<()> {
    let program = r#"env | grep -vE '=(harness-test-dummy-key|http://127.0.0.1:.*|1|[Tt]rue|false)$' |
                     cut -d= -f1 | grep -vx -e PWD -e SHLVL -e _ | LC_ALL=C sort > names
                     ls -A ~ > home; exec "$0""#;
    let (runtime, thread) = script(Kind::Acp, "acp-agent", program, publishing()).await?;
    assert_eq!(runtime.state().await?, json!({}));
    blocked(&thread).await?;
    // All the rest are dummies, addresses on loopback and switches.
    let names = "HOME\nNO_PROXY\nPATH\nno_proxy\n";
    assert_eq!(runtime.state().await?, json!({ "names": names, "home": "" }));
    Ok(())
}

/// The test that [`nothing_outlives_a_test`] runs in another process, and ends.
#[tokio::test]
#[ignore = "a part of another test"]
async fn a_test_whose_agent_starts_a_daemon() -> Result<()> {
    let Ok(pipe) = std::env::var("DAEMON_PIPE") else { return Ok(()) };
    // An orphan in a session of its own, and so in no group of ours.
    let daemon = format!("(setsid sh -c 'echo up; sleep 30; echo survived' > '{pipe}' &)");
    let program = format!(r#"{daemon}; exec "$0""#);
    let (_runtime, thread) = script(Kind::Acp, "acp-agent", &program, publishing()).await?;
    blocked(&thread).await?;
    std::io::stdin().read_to_end(&mut Vec::new())?;
    Ok(())
}

#[cfg(target_os = "linux")]
#[rstest::rstest]
fn nothing_outlives_a_test(#[values(false, true)] is_killed: bool) -> Result<()> {
    let dir = tempfile::tempdir()?;
    let pipe = dir.path().join("pipe");
    assert!(Command::new("mkfifo").arg(&pipe).status()?.success());
    let mut test = Command::new(std::env::current_exe()?)
        .args(["--ignored", "a_test_whose_agent_starts_a_daemon"])
        .envs([("DAEMON_PIPE", &*pipe), ("TMPDIR", dir.path())])
        .stdin(Stdio::piped())
        .stdout(Stdio::null())
        .spawn()?;
    let mut daemon = BufReader::new(File::open(&pipe)?).lines();
    assert_eq!(daemon.next().transpose()?.as_deref(), Some("up"));

    if is_killed {
        test.kill()?;
    }
    assert_eq!(test.wait()?.success(), !is_killed);
    // The pipe ends when the last process that holds it does.
    assert_eq!(daemon.next().transpose()?, None);
    Ok(())
}
