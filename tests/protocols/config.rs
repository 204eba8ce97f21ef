//! `harness.toml`: what its keys do, and what a mistake in it is told.

use std::fs;

use harness_test::prelude::*;
use harness_test::protocols::app_from_config;
use rstest::rstest;
use tempfile::TempDir;

use super::{path_of, publishing};

const DESK: &str = "[agents.desk]\nprotocol = \"acp\"\ncommand = [\"{root}/acp-agent\"]\n";

/// A folder with a `harness.toml`, the fixtures' programs, and a folder of starting files.
pub(super) fn project(config: &str) -> Result<TempDir> {
    let root = TempDir::new()?;
    fs::write(root.path().join("harness.toml"), config)?;
    for program in ["acp-agent", "ag-ui-agent", "mcp-server"] {
        std::os::unix::fs::symlink(path_of(program), root.path().join(program))?;
    }
    fs::create_dir_all(root.path().join("seed/old"))?;
    fs::write(root.path().join("seed/old/news.txt"), "Snow\n")?;
    Ok(root)
}

async fn start(root: &TempDir, model: Model) -> Result<TestRuntime, harness_test::Error> {
    let path = root.path().join("harness.toml");
    create_test_runtime(move |env| app_from_config(&path, &env), model).await
}

#[rstest]
#[case::plain(str::to_owned)]
#[case::from_windows(|text: &str| format!("\u{feff}{}", text.replace('\n', "\r\n")))]
#[tokio::test]
async fn the_keys_set_up_the_program(#[case] encode: fn(&str) -> String) -> Result<()> {
    let root = project(&encode(
        r#"
[personas.globex]
user = "hank"

[agents.desk]
protocol = "acp"
command = ["sh", "-c", 'cp ~/.config/desk settings; echo "$NOTE" > note; exec "$0"', "{root}/acp-agent"]
env = { NOTE = "{braces} {{port" }
files = "seed"
approve = "deny"

[agents.desk.home]
".config/desk" = """
{"url": "{model_url}"}
"""
"#,
    ))?;
    let runtime = start(&root, publishing()).await?;
    let thread = runtime.client("globex")?.new_thread("desk")?;
    super::blocked(&thread).await?.1.approve().await?.wait_until_idle().await?;

    let mut state = runtime.state().await?;
    let settings = state["settings"].take();
    let settings = settings.as_str().unwrap();
    assert!(settings.starts_with(r#"{"url": "http://127.0.0.1:"#) && settings.ends_with("\"}\n"));
    let expected =
        json!({ "old": { "news.txt": "Snow\n" }, "note": "{braces} {{port\n", "settings": null });
    assert_eq!(state, expected);
    Ok(())
}

#[rstest]
#[tokio::test]
async fn every_protocol_takes_the_common_keys(
    #[values("acp", "mcp", "ag-ui")] protocol: &str,
    #[values(false, true)] durable: bool,
) -> Result<()> {
    let url = if protocol == "ag-ui" { "url = 'http://127.0.0.1:{port}/'" } else { "" };
    let root = project(&format!(
        r#"
[agents.desk]
protocol = "{protocol}"
command = ["never-started"]
env = {{ BASE_URL = "{{model_url}}/v1" }}
files = "seed"
home = {{ ".config/desk.json" = '{{"url": "{{model_url}}"}}' }}
state = ["echo", "{{}}"]
timeout = "60s"
side-calls = [{{ when = "Name it", text = "A title" }}]
durable = {durable}
approve = "choice-0"
reject = "choice-1"
{url}"#
    ))?;
    assert_eq!(start(&root, Model::new()).await?.agents(), ["desk"]);
    Ok(())
}

#[tokio::test]
async fn starting_files_are_not_copied_again_after_a_restart() -> Result<()> {
    let root = project(&format!("{DESK}files = 'seed'"))?;
    let runtime = start(&root, Model::new()).await?;
    fs::write(root.path().join("seed/new.txt"), "")?;
    runtime.restart_keeping_data().await?;
    assert_eq!(runtime.state().await?, json!({ "old": { "news.txt": "Snow\n" } }));
    Ok(())
}

#[tokio::test]
async fn a_side_call_is_answered_outside_the_script() -> Result<()> {
    let root = project(&format!("{DESK}side-calls = [{{ when = 'Name it', text = 'A title' }}]"))?;
    let runtime = start(&root, Model::new()).await?;
    let run = runtime.client("default")?.new_thread("desk")?.send("Name it").await?;
    run.wait_until_idle().await?.troubles().assert_none();
    assert_eq!(runtime.requests(), []);
    Ok(())
}

#[rstest]
#[case("", &[TroubleKind::RequestRejected, TroubleKind::RunFailed])]
#[case("lenient = ['all']\nchunking = 'awkward'\n", &[])]
#[tokio::test]
async fn lenient_switches_a_rule_off(
    #[case] keys: &str,
    #[case] troubles: &[TroubleKind],
) -> Result<()> {
    let root = project(&format!("{keys}{}", DESK.replace("\"]", "\", 'drops-refused-results']")))?;
    let runtime = start(&root, publishing()).await?;
    let (_, pending) = super::blocked(&runtime.client("default")?.new_thread("desk")?).await?;
    pending.reject().await?.wait_until_idle().await?.troubles().assert_exactly(troubles);
    Ok(())
}

#[rstest]
#[case(r#"echo "{\"rows\": $(ls | wc -l)}""#, Ok(json!({ "rows": 1 })))]
#[case(
    "echo locked >&2; exit 1",
    Err("`sh` ended (exit status: 1); the last that it printed:\n  locked")
)]
#[case("echo rows", Err("`sh` printed no JSON: expected value at line 1 column 1"))]
#[tokio::test]
async fn a_state_command_replaces_the_files(
    #[case] script: &str,
    #[case] expected: Result<Value, &str>,
) -> Result<()> {
    let root = project(&format!("{DESK}files = 'seed'\nstate = ['sh', '-c', '{script}']"))?;
    let state = start(&root, Model::new()).await?.state().await.map_err(|error| error.to_string());
    assert_eq!(
        state,
        expected.map_err(|why| format!("the state read failed: the state command {why}"))
    );
    Ok(())
}

#[tokio::test]
async fn a_mistake_is_pointed_at() -> Result<()> {
    let ag_ui = DESK.replace("\"acp\"", "\"ag-ui\"");
    let mistakes = [
        "[agents.desk\n".to_owned(),
        "[agent.desk]\n".to_owned(),
        "chunking = \"odd\"\n".to_owned(),
        "[agents.desk]\nprotocol = \"acp\"\n".to_owned(),
        "[agents.desk]\nprotocol = \"agui\"\n".to_owned(),
        "[agents.desk]\ncommand = \"opencode acp\"\n".to_owned(),
        "[agents.desk]\nprotocol = \"acp\"\ncommand = []\n".to_owned(),
        format!("\u{feff}{DESK}side_calls = []\n").replace('\n', "\r\n"),
        format!("{DESK}side-calls = [{{ text = \"A title\" }}]\n"),
        format!("{DESK}timeout = \"60\"\n"),
        format!("{DESK}mcp-version = \"2025-11-25\"\n"),
        format!("{DESK}files = \"sead\"\n"),
        format!("{DESK}home = {{ \"../.bashrc\" = \"\" }}\n"),
        format!("{ag_ui}url = \"https://example.com/\"\n"),
        ag_ui,
    ];
    let mut told = Vec::new();
    for mistake in mistakes {
        let error = start(&project(&mistake)?, Model::new()).await.err().expect(&mistake);
        told.push(format!("{error:#}"));
    }
    insta::assert_snapshot!(told.join("\n\n"));
    Ok(())
}
