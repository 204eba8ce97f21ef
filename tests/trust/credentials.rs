//! A worker gets the credentials that were named, and no secret reaches a file.

use std::path::Path;

use harness_test::prelude::*;
use predicates::prelude::*;
use predicates::str::contains;
use rstest::rstest;

use crate::common::{cargo_harness, project};
use crate::{Trial, call};

fn reads(name: &str, check: &str) -> String {
    call("variable", json!({ "name": name }))
        + &format!("expect --at /toolCalls/0/output {check}\n")
}

#[rstest]
#[case("STRIPE_SECRET_KEY", "real")]
#[case("GITHUB_TOKEN", "real")]
#[case("DATABASE_URL", "postgres://real.invalid/shop")]
#[case("PGPASSWORD", "real")]
#[case("AWS_ACCESS_KEY_ID", "real")]
#[case("AWS_SHARED_CREDENTIALS_FILE", "/real/credentials")]
#[case("OPENROUTER_API_KEY", "real")]
fn a_credential_is_inert_unless_it_is_named(#[case] name: &str, #[case] value: &str) {
    let is_inert = reads(name, "--lacks real --lacks null");
    Trial::of(&is_inert).env(name, value).passes();
    let dotenv = format!("\u{feff}export {name}=\"{value}\"\r\n");
    Trial::with_files(&[("scenarios/a.scenario", &is_inert), (".env", &dotenv)]).passes();
    Trial::of(&reads(name, "--contains real"))
        .env(name, value)
        .env("HARNESS_PASS_ENV", &format!("OTHER,{name}"))
        .passes();
}

#[test]
fn other_variables_pass_and_each_provider_has_a_dummy() {
    let scenario =
        reads("SHOP_SWITCHES", "--contains real") + &reads("GROQ_API_KEY", "--contains dummy");
    Trial::of(&scenario).env("SHOP_SWITCHES", "real").passes();
}

#[rstest]
#[case::to_start("state", Some("panic"))]
#[case::to_stay_alive("state", Some("exit"))]
#[case::to_connect(
    "call imp fetch --input '{\"url\": \"http://127.0.0.1:1\", \"ignored\": false}'\nexpect '{\"troubles\": []}'",
    None
)]
fn a_failure_lists_what_was_replaced(#[case] scenario: &str, #[case] start: Option<&str>) {
    let trial = Trial::of(scenario).env("DATABASE_URL", "postgres://db.invalid/shop");
    let mut trial = start.into_iter().fold(trial, |trial, fault| trial.env("UNRULY_START", fault));
    trial
        .fails_saying("these variables were given inert values")
        .stdout(contains("DATABASE_URL").and(contains("HARNESS_PASS_ENV=")));
}

/// Each has the mark, which no file may.
const MARK: &str = "s3cr3t";

fn assert_no_secret_under(folder: &Path, sources: &[&str]) {
    for entry in std::fs::read_dir(folder).unwrap().map(Result::unwrap) {
        if entry.path().is_dir() {
            assert_no_secret_under(&entry.path(), sources);
        } else if entry.path().is_file() && !sources.contains(&entry.file_name().to_str().unwrap())
        {
            let text = String::from_utf8_lossy_owned(std::fs::read(entry.path()).unwrap());
            assert!(!text.contains(MARK), "{}:\n{text}", entry.path().display());
        }
    }
}

#[test]
fn no_secret_reaches_a_log_a_journal_a_promoted_scenario_or_a_snapshot() {
    let config = r#"[agents.editor]
protocol = "acp"
command = ["sh", "{root}/agent.sh"]
env = { MAIL_API_KEY = "in-toml-s3cr3t" }
state = ["sh", "-c", "echo \"{\\\"key\\\": \\\"$MAIL_API_KEY\\\"}\""]
"#;
    let agent = format!(
        "echo \"$MAIL_API_KEY $PGPASSWORD $QUOTED_SECRET $FROM_FILE_TOKEN\" >&2\nexec '{}'\n",
        protocol_fixtures::program("acp-agent").display()
    );
    let dotenv = "FROM_FILE_TOKEN=in-file-s3cr3t";
    let root = project(&[("harness.toml", config), ("agent.sh", &agent), (".env", dotenv)]);
    let variables = [
        ("PGPASSWORD", "s3cr3t-pg"),
        ("QUOTED_SECRET", "a\"b\\s3cr3t'c"),
        ("HARNESS_PASS_ENV", "PGPASSWORD,QUOTED_SECRET"),
    ];
    let said = "in-toml-s3cr3t in-file-s3cr3t s3cr3t-pg a\"b\\s3cr3t'c \
                redis://app:url-s3cr3t@db Authorization: Bearer s3cr3t";
    let input = json!({ "text": said }).to_string();
    let commands: [&[&str]; 8] = [
        &["model", "--call", "draft", &input],
        &["model", "--text", said],
        &["send", "editor", said],
        &["state"],
        &["verify"],
        &["promote", "leaky"],
        &["test"],
        &["stop"],
    ];
    for words in commands {
        cargo_harness(root.path()).envs(variables).args(words).assert().success();
    }
    assert!(
        std::fs::read_to_string(root.path().join("scenarios/leaky.snap"))
            .unwrap()
            .contains("[redacted]")
    );
    assert_no_secret_under(root.path(), &["harness.toml", ".env"]);
}

#[test]
fn a_secret_that_a_tool_returns_is_in_no_snapshot_or_trace() {
    let scenario = reads("QUOTED_SECRET", "--contains cr3") + "state\nlogs\n";
    let with_secret = |scenario: &str| {
        let secret = "-----BEGIN KEY-----\n\"s3cr3t\\line-one\"\ns3cr3t-line-two";
        Trial::of(scenario).env("QUOTED_SECRET", secret).env("HARNESS_PASS_ENV", "QUOTED_SECRET")
    };
    let (mut passing, mut failing) =
        (with_secret(&scenario), with_secret(&(scenario + "expect 1")));
    passing.passes();
    failing.fails_saying("trace: ");
    for trial in [passing, failing] {
        assert_no_secret_under(trial.root.path(), &[]);
    }
}

#[test]
fn an_agents_output_is_logged_by_stream_and_without_the_secrets_that_were_cut() {
    let config = r#"[agents.shop]
protocol = "ag-ui"
command = ["sh", "{root}/agent.sh", "{port}"]
url = "http://127.0.0.1:{port}/"
env = { OWN_TOKEN = "own-s3cr3t-0123456789-0123456789", CANNED_FILE = "{root}/response" }
"#;
    let agent = format!(
        "echo listening; printf '%065520d%s\\n' 0 $OWN_TOKEN; exec '{}' $1",
        protocol_fixtures::program("ag-ui-agent").display()
    );
    let response = format!("HTTP/1.1 400 No\r\n\r\n{:0480}own-s3cr3t-0123456789-0123456789", 0);
    let root = project(&[("harness.toml", config), ("agent.sh", &agent), ("response", &response)]);
    for words in [&["send", "shop", "Hello"][..], &["stop"]] {
        cargo_harness(root.path()).args(words).output().unwrap();
    }
    let log = std::fs::read_to_string(root.path().join("target/harness/log.ndjson")).unwrap();
    let record = log.lines().find(|line| line.contains("listening")).unwrap();
    let record: Value = serde_json::from_str(record).unwrap();
    assert_eq!([&record["stream"], &record["level"]], ["stdout", "info"]);
    assert_no_secret_under(root.path(), &["harness.toml", "response"]);
}

/// As for a test binary that the app itself starts.
#[test]
fn a_process_that_only_inherits_a_workers_variables_is_no_worker() {
    let trial = Trial::of(&reads("HARNESS_WORKER_LIVE", "--contains null"));
    let variables = ["HARNESS_WORKER", "HARNESS_WORKER_SOCKET", "HARNESS_WORKER_LIVE"];
    variables.into_iter().fold(trial, |trial, name| trial.env(name, "1")).passes();
}
