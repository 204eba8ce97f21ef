//! An app that knows nothing of the harness: it builds its client from the environment, and writes
//! where it stands.

use harness_test::files_in;
use harness_test::prelude::*;
use predicates::str::contains;
use rig::providers::openai::{GPT_5_2, OpenAI};

const KEY: &str = "sk-proj-0123456789abcdefghijklmnopqrstuvwxyz";

fn app(env: Env) -> Result<App> {
    std::fs::write(env.dir().join("key.txt"), std::env::var("OPENAI_API_KEY")?)?;
    let agent = rig::AgentBuilder::new(OpenAI::from_env()?.responses(GPT_5_2)).build();
    let scribe = ToolLoop::new(&env).tool(write::tool());
    let app = App::new().agent("chat", harness_test_rig::Chat::new(agent)).agent("scribe", scribe);
    Ok(app.state(files_in(env.dir())))
}

/// Writes a note into the working folder.
#[tool]
fn write() -> std::io::Result<()> {
    std::fs::write("note.txt", "written")
}

/// Runs one of the ignored tests below in a project of its own, with a key that looks real.
fn run_with_a_key(test: &str, project: &std::path::Path) -> Result<assert_cmd::assert::Assert> {
    let mut command = assert_cmd::Command::new(std::env::current_exe()?);
    command
        .args([test, "--exact", "--ignored"])
        .current_dir(project)
        .env("CARGO_MANIFEST_DIR", project);
    command.env("OPENAI_API_KEY", KEY).env("OPENAI_BASE_URL", "http://127.0.0.1:9/v1");
    Ok(command.env("INSTA_UPDATE", "always").assert().success().stdout(contains("1 passed")))
}

#[test]
#[ignore = "`a_scenario_reaches_neither_the_key_nor_the_checkout` runs it"]
fn the_projects_scenarios() {
    harness_test::run_scenarios(app);
}

#[test]
fn a_scenario_reaches_neither_the_key_nor_the_checkout() -> Result<()> {
    let scenario = r#"
        model --text "From the mock."
        send chat Hello
        expect '{"answer": "From the mock."}'
        call scribe write
        state
        expect --exact '{"key.txt": "harness-test-dummy-key", "note.txt": "written"}'
    "#;
    let project = tempfile::tempdir()?;
    std::fs::create_dir(project.path().join("scenarios"))?;
    std::fs::write(project.path().join("scenarios/own-world.scenario"), scenario)?;
    run_with_a_key("the_projects_scenarios", project.path())?;
    assert_eq!(std::fs::read_dir(project.path())?.count(), 1, "only `scenarios` should be there");
    Ok(())
}

#[harness_test::test]
#[ignore = "`a_rust_test_reaches_no_provider_either` runs it"]
async fn in_the_tests_own_process() -> Result<()> {
    let runtime = create_test_runtime(app, Model::new()).await?;
    assert_ne!(runtime.state().await?["key.txt"], KEY);
    let run = runtime.client("default")?.new_thread("chat")?.send("Hello").await?;
    let turn = run.wait_until_idle().await?;
    assert!(turn.troubles().assert_one(TroubleKind::RunFailed).message.contains("test(isolated)"));
    Ok(())
}

#[test]
fn a_rust_test_reaches_no_provider_either() -> Result<()> {
    run_with_a_key("in_the_tests_own_process", tempfile::tempdir()?.path()).map(drop)
}

#[harness_test::test(isolated)]
async fn an_isolated_test_reaches_its_mock() -> Result<()> {
    let runtime = create_test_runtime(app, model! { text("From the mock."); }).await?;
    let run = runtime.client("default")?.new_thread("chat")?.send("Hello").await?;
    assert_eq!(run.wait_until_idle().await?.answer.as_deref(), Some("From the mock."));
    Ok(())
}
