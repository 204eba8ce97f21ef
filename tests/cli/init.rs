//! `init` and `new`, and the layouts in which the command finds its target.

use assert_cmd::assert::OutputAssertExt;
use predicates::str::contains;
use rstest::rstest;
use serde_json::json;

use crate::bench::{Bench, agent_with};
use crate::common::ROOT;

fn package(name: &str) -> String {
    format!("[package]\nname = \"{name}\"\nedition = \"2024\"\n")
}

fn answers(bench: &Bench) {
    bench.run("model --text Hello.");
    assert_eq!(bench.run("send assistant Hi")["answer"], "Hello.");
}

#[rstest]
fn the_manifest_keeps_its_form(
    #[values("\n", "\r\n")] end: &str,
    #[values("", "\u{feff}")] mark: &str,
) {
    let before = "# Ours.\n[package]\nname   = 'a'  # short\n\n[dev-dependencies]\nz = \"1\"\n\n[features]\nx = [ ]\n";
    let added = "z = \"1\"\nharness-test = { git = \"https://git.test/h\" }\n";
    let after = before.replace("z = \"1\"\n", added)
        + "\n[[test]]\nname = \"scenarios\"\nharness = false\n";
    let [before, after] = [before, &after].map(|text| format!("{mark}{}", text.replace('\n', end)));
    let bench = Bench::with(&[("Cargo.toml", &before), ("src/lib.rs", "")]);
    bench.run("init --git https://git.test/h");
    similar_asserts::assert_eq!(bench.read("Cargo.toml"), after);
    assert_eq!(bench.run("init")["written"], json!([]));
    assert_eq!(bench.read("Cargo.toml"), after);
}

#[test]
fn a_test_of_the_same_name_is_left_alone() {
    let files =
        [("Cargo.toml", &*package("a")), ("src/lib.rs", ""), ("tests/scenarios.rs", "// Ours.")];
    let bench = Bench::with(&files);
    bench.exits(2, "init --path nowhere");
    bench.run(&format!("init --path '{ROOT}'"));
    assert_eq!(bench.read("tests/scenarios.rs"), "// Ours.");
    assert!(bench.read("Cargo.toml").contains("name = \"harness_scenarios\""));
}

#[test]
fn a_crate_with_no_library_runs_from_a_unit_test() {
    let bench = Bench::cargo_project(&[
        ("Cargo.toml", &package("binary")),
        ("src/main.rs", "fn main() {}\n"),
    ]);
    bench.run("init");
    answers(&bench);
    bench.run("promote greeting");
    bench.run("promote greeting --rust");
    bench.command("test").assert().success().stdout(contains("2 passed"));
    bench.cargo("test").success().stdout(contains("2 passed"));
}

#[test]
fn a_promoted_rust_test_that_does_not_compile_is_no_success() {
    let bench = Bench::cargo_project(&[("Cargo.toml", &package("strict")), ("src/lib.rs", "")]);
    bench.run("init");
    // This compiles as a target, and not as the module that the promoted test takes it for.
    bench.edit("tests/scenarios.rs", "scenarios!(app)", "scenarios!(crate::app)");
    answers(&bench);
    let refusal = bench.exits(1, "promote greeting --rust");
    assert_eq!(refusal["message"], "tests/greeting.rs was written, but it does not compile");
}

#[test]
fn a_member_of_a_workspace_is_found_from_anywhere_under_any_name() {
    let mut bench = Bench::cargo_project(&[
        ("Cargo.toml", "[workspace]\nmembers = [\"crates/*\"]\nresolver = \"3\"\n"),
        ("crates/agent/Cargo.toml", &package("agent")),
        ("crates/agent/src/lib.rs", ""),
        ("crates/other/Cargo.toml", &package("other")),
        ("crates/other/src/lib.rs", ""),
    ]);
    assert_eq!(bench.exits(2, "init")["details"]["available"], json!(["agent", "other"]));
    bench.run("init --package agent");
    assert_eq!(bench.run("init")["written"], json!([]));
    bench.edit(
        "crates/agent/Cargo.toml",
        "\"scenarios\"",
        "\"flows\"\npath = \"tests/scenarios.rs\"",
    );
    bench.edit("crates/agent/tests/scenarios.rs", "!(app)", "!(app, \"cases\")");
    answers(&bench);
    bench.folder = "crates/agent/src".into();
    assert_eq!(bench.run("threads assistant")["items"][0]["threadId"], "t1");
    bench.run("promote greeting");
    assert!(bench.path("crates/agent/cases/greeting.snap").exists());
    bench.cargo("test --test flows").success().stdout(contains("greeting ... ok"));
}

#[rstest]
fn a_protocol_gets_a_config_that_loads(#[values("acp", "mcp", "ag-ui")] protocol: &str) {
    let bench = Bench::with(&[]);
    assert_eq!(
        bench.run(&format!("init --protocol {protocol}"))["written"],
        json!(["harness.toml", "scenarios/hello.scenario", "scenarios/hello.snap"])
    );
    bench.run("start");
    assert_eq!(bench.run("init --protocol acp")["written"], json!([]));
}

#[test]
fn a_program_passes_its_first_scenario() {
    let bench = Bench::with(&[("agent.sh", &agent_with(""))]);
    bench.run("init --protocol acp -- sh agent.sh");
    bench.command("test").assert().success().stdout(contains("1 passed"));
}

#[rstest]
#[case("rig = \"0.46\"", Some("rig"))]
#[case("rig = \">=0.44, <0.47\"", Some("rig"))]
#[case("rig.workspace = true", Some("rig"))]
#[case("adk-rust = { version = \"^2.3\" }", Some("adk"))]
#[case("rig = \"0.4\"", None)]
fn the_member_with_a_framework_gets_its_adapter(
    #[case] dependency: &str,
    #[case] adapter: Option<&str>,
) {
    let workspace = "[workspace]\nmembers = [\"a\", \"b\"]\ndependencies.rig = \"=0.46.1\"\n";
    let bench = Bench::with(&[
        ("Cargo.toml", workspace),
        ("a/Cargo.toml", &package("a")),
        ("b/Cargo.toml", &format!("{}[dependencies]\n{dependency}\n", package("b"))),
    ]);
    bench.exits(if adapter.is_some() { 0 } else { 2 }, &format!("init --path '{ROOT}'"));
    let manifest = bench.read("b/Cargo.toml");
    let added = manifest.lines().find(|line| line.starts_with("harness-test-"));
    let line = |name| format!("harness-test-{name} = {{ path = \"{ROOT}/adapters/{name}\" }}");
    assert_eq!(added, adapter.map(line).as_deref());
}

#[rstest]
#[case("rig", "0.44")]
#[case("rig-core", "0.6")]
fn a_rig_that_the_adapter_does_not_fit_is_named(#[case] name: &str, #[case] version: &str) {
    let manifest = format!("{}[dependencies]\n{name} = \"{version}\"\n", package("a"));
    let bench = Bench::with(&[("Cargo.toml", &manifest), ("src/lib.rs", "")]);
    let said = format!("harness-test-rig fits rig 0.46, and this package is on {name} {version}");
    bench.command("init --output text").assert().success().stdout(contains(said));
    assert!(!bench.read("Cargo.toml").contains("harness-test-rig"));
}

#[test]
fn a_worker_gets_the_variables_that_cargo_gives_a_test() {
    let config = "[env]\nFROM_CONFIG = \"config\"\nSHOP_TOKEN = \"real-0123456789\"\n[target.'cfg(unix)']\nrunner = \"env\"\n";
    let bench = Bench::cargo_project(&[
        ("Cargo.toml", &package("variables")),
        (".cargo/config.toml", config),
        ("build.rs", r#"fn main() { println!("cargo::rustc-env=FROM_BUILD=build") }"#),
        ("src/lib.rs", ""),
        ("src/bin/helper.rs", "fn main() {}"),
    ]);
    bench.run("init");
    let state = r#"ToolLoop::new(&env)).state(|| {
        let read = |name| std::env::var(name).unwrap();
        assert!(read("SHOP_TOKEN").contains("dummy"));
        let has_helper = std::path::Path::new(&read("CARGO_BIN_EXE_helper")).is_file();
        json!([has_helper, read("CARGO_PKG_NAME"), read("FROM_CONFIG"), read("FROM_BUILD")])
    })"#;
    bench.edit("tests/scenarios.rs", "ToolLoop::new(&env))", state);
    assert_eq!(bench.run("state")["state"], json!([true, "variables", "config", "build"]));
    answers(&bench);
    bench.run("promote greeting");
    bench.command("test").assert().success();
    bench.cargo("test --test scenarios").success();
    // serde writes a variable's value as a list of bytes.
    let (stored, secret) = (bench.read(".harness/worker.json"), json!(b"real-").to_string());
    assert!(!stored.contains(secret.trim_matches(['[', ']'])) && !stored.contains("real-"));
}

#[test]
fn a_new_scenario_passes_and_overwrites_nothing() {
    let mut bench = Bench::newsroom();
    assert_eq!(bench.run("new desk/first")["path"], "scenarios/desk/first.scenario");
    bench.exits(2, "new desk/first");
    bench.env = vec![("INSTA_UPDATE", "always".into())];
    bench.command("test scenarios/desk/first.scenario").assert().success();
}
