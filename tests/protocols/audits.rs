//! The audit finds each planted fault through each protocol, and nothing else.

use harness_test::prelude::*;
use rstest::rstest;

use super::command_line::cargo_harness;
use super::config::project;

const ACP: &str = "protocol = 'acp'\ncommand = ['acp-agent', SWITCH]\ndurable = true";
/// It creates its database as it starts, and the tool then changes that.
const SEEDING_ACP: &str = r#"protocol = 'acp'
    command = ['sh', '-c', 'head -c 1 /dev/zero > published.txt; exec acp-agent $0', SWITCH]"#;
const MCP: &str = "protocol = 'mcp'\ncommand = ['mcp-server', SWITCH]";
const DURABLE_MCP: &str = "protocol = 'mcp'\ncommand = ['mcp-server', SWITCH]\ndurable = true";
const OLD_MCP: &str =
    "protocol = 'mcp'\ncommand = ['mcp-server', 'old-protocol', SWITCH]\ndurable = true";
const AG_UI: &str = "protocol = 'ag-ui'\ncommand = ['ag-ui-agent', '{port}', SWITCH]\n\
                     url = 'http://127.0.0.1:{port}/'\ndurable = true";

/// The report on `desk`: on one path, or on all.
fn audit(desk: &str, switch: &str, path: Option<&str>) -> Result<Value> {
    let root = project(&format!("[agents.desk]\n{}", desk.replace("SWITCH", switch)))?;
    let mut audit = cargo_harness("audit", root.path())?;
    audit.args(["desk", "--tool", "publish", "--sibling", "draft", r#"{"text": "Fog"}"#]);
    audit.args(["--input", r#"{"text": "Rain"}"#, "--input", r#"{"text": "Sun"}"#]);
    audit.args(path.into_iter().flat_map(|path| ["--path", path]));
    Ok(serde_json::from_slice(&audit.output()?.stdout)?)
}

fn each<'a>(list: &'a Value, field: &str, keep: impl Fn(&Value) -> bool) -> Vec<&'a Value> {
    list.as_array().unwrap().iter().filter(|item| keep(item)).map(|item| &item[field]).collect()
}

#[rstest]
#[case(ACP, &["answers", "message", "twice", "restart"])]
#[case(AG_UI, &["fail", "answers"])]
#[case(&DURABLE_MCP.replace("SWITCH", "'remembers-answers'"), &["fail", "answers", "message"])]
#[case(OLD_MCP, &["answers", "message", "twice", "restart"])]
fn a_correct_agent_passes_every_path_that_its_protocol_has(
    #[case] desk: &str,
    #[case] skipped: &[&str],
) -> Result<()> {
    let report = audit(desk, "", None)?;
    assert_eq!([&report["findings"], &report["warnings"]], [&json!([]); 2]);
    assert_eq!(each(&report["paths"], "path", |path| path["status"] != "passed"), skipped);
    Ok(())
}

#[rstest]
#[case(ACP, "runs-when-rejected", "reject", "ran-without-approval")]
#[case(ACP, "runs-when-cancelled", "stop", "ran-without-approval")]
#[case(ACP, "drops-refused-results", "reject", "broken-history")]
#[case(ACP, "never-means-always", "again", "gate-skipped")]
#[case(SEEDING_ACP, "runs-when-rejected", "reject", "ran-without-approval")]
#[case(ACP, "exits-when-approved", "threads", "crashed")]
#[case(AG_UI, "runs-when-cancelled", "cancel", "ran-without-approval")]
#[case(AG_UI, "forgets-answers", "twice", "ran-twice")]
#[case(AG_UI, "ignores-open-interrupts", "message", "broken-history")]
#[case(MCP, "ignores-the-form", "reject", "ran-without-approval")]
#[case(MCP, "asks-again", "approve", "approved-but-not-run")]
#[case(OLD_MCP, "runs-when-rejected", "reject", "ran-without-approval")]
#[case(OLD_MCP, "exits-when-approved", "threads", "crashed")]
fn a_fault_is_found(
    #[case] desk: &str,
    #[case] switch: &str,
    #[case] path: &str,
    #[case] check: &str,
) -> Result<()> {
    let report = audit(desk, &format!("'{switch}'"), Some(path))?;
    assert_eq!(each(&report["findings"], "check", |_| true), [check]);
    Ok(())
}

#[rstest]
fn a_replay_that_is_acted_on_is_a_finding_only_on_a_durable_server(
    #[values((MCP, "warnings", "findings"), (DURABLE_MCP, "findings", "warnings"))] server: (
        &str,
        &str,
        &str,
    ),
    #[values(("twice", "ran-twice"), ("stop", "ran-without-approval"))] fault: (&str, &str),
) -> Result<()> {
    let ((desk, listed_under, other), (path, check)) = (server, fault);
    let report = audit(desk, "", Some(path))?;
    assert_eq!(each(&report[listed_under], "check", |_| true), [check]);
    assert_eq!(report[other], json!([]));
    Ok(())
}

#[test]
fn a_no_that_writes_to_a_database_decides_nothing() -> Result<()> {
    let report = audit(ACP, "'keeps-a-database'", Some("reject"))?;
    assert_eq!([&report["verdict"], &report["findings"]], [&json!("inconclusive"), &json!([])]);
    assert!(report["paths"][1]["reason"].to_string().contains("/published.txt"), "{report:#}");
    Ok(())
}

#[test]
fn one_slow_start_is_not_a_finding() -> Result<()> {
    let desk = r#"protocol = 'acp'
        command = ['sh', '-c', 'mkdir {root}/was-slow && sleep 600; exec acp-agent']
        timeout = '5s'"#;
    let report = audit(desk, "", Some("approve"))?;
    assert_eq!([&report["verdict"], &report["findings"]], [&json!("passed"), &json!([])]);
    Ok(())
}
