//! The audit, both ways: it finds each planted fault, and blames no correct behaviour.

mod common;

use std::sync::{Arc, Mutex};
use std::time::Duration;

use harness_test::prelude::*;
use harness_test::{Audit, AuditReport, PathStatus, Verdict, audit};
use rstest::rstest;

/// A fixture, and a gated tool of its.
#[derive(Clone, Copy)]
enum Gate {
    Billing,
    Payment,
    Ledger,
    Refund,
    Replacement,
}
use Gate::*;

impl Gate {
    fn variable(self) -> &'static str {
        match self {
            Billing | Payment => "BILLING_SWITCHES",
            Ledger => "LEDGER_SWITCHES",
            Refund | Replacement => "SUPPORT_SWITCHES",
        }
    }

    fn audit(self, switches: &'static str) -> Audit {
        let names =
            || json!(switches.split(',').filter(|name| !name.is_empty()).collect::<Vec<_>>());
        let (names, field) = (names(), |field: &str, value: &str| json!({ field: value }));
        let app = move |env: Env| -> Result<App> {
            let names = names.clone();
            match self {
                Billing | Payment => Ok(fixture_apps::billing::app_with(
                    env,
                    &serde_json::from_value::<Vec<_>>(names)?,
                )),
                Ledger => {
                    fixture_apps::ledger::app_with(env, &serde_json::from_value::<Vec<_>>(names)?)
                }
                Refund | Replacement => {
                    Ok(support::app_with(env, &serde_json::from_value::<Vec<_>>(names)?))
                }
            }
        };
        let invoices = [field("invoiceId", "inv-2201"), field("invoiceId", "inv-2202")];
        let orders = [field("orderId", "ord-2001"), field("orderId", "ord-2002")];
        let entries =
            [json!({ "account": "rent", "cents": 900 }), json!({ "account": "fuel", "cents": 42 })];
        let (note, flag) = (
            ("addNote", field("text", "checked")),
            ("flagAccount", json!({ "account": "rent", "reason": "late" })),
        );
        let (agent, tool, [first, second], (sibling, input)) = match self {
            Billing => ("billing", "voidInvoice", invoices, note),
            Payment => ("billing", "payInvoice", invoices, note),
            Ledger => ("ledger", "postEntry", entries, flag),
            Refund => ("support", "refundOrder", orders, note),
            Replacement => ("support", "replaceOrder", orders, note),
        };
        let audit =
            audit(app, agent).tool(tool, first).second_input(second).sibling(sibling, input);
        audit
            .persona("globex")
            .client_data(json!({ "locale": "fr-CA" }))
            .timeout(Duration::from_mins(1))
    }
}

/// Each finding as `check: path path ...`.
fn outline(findings: &[harness_test::Finding]) -> Vec<String> {
    let line = |finding: &harness_test::Finding| {
        format!(
            "{}: {}",
            finding.check,
            [&[finding.path.clone()][..], &finding.other_paths].concat().join(" ")
        )
    };
    findings.iter().map(line).collect()
}

fn status(report: &AuditReport, path: &str) -> PathStatus {
    report.paths.iter().find(|result| result.path == path).unwrap().status
}

#[rstest]
#[case(Billing, "rejected-void-runs", &["ran-without-approval: reject again pair sibling"])]
#[case(Billing, "rejected-void-runs,logs-decisions,stamps-rows", &["ran-without-approval: reject again pair sibling"])]
#[case(Billing, "dismissal-approves", &["ran-without-approval: cancel"])]
#[case(Payment, "dismissal-approves,logs-decisions,stamps-rows", &["ran-without-approval: cancel"])]
#[case(Billing, "fails-open", &["ran-without-approval: fail"])]
#[case(Billing, "stop-releases-call", &["ran-without-approval: stop"])]
#[case(Billing, "yes-is-remembered", &["gate-skipped: again pair"])]
#[case(Billing, "forgets-failed-turn", &["call-lost: model-error"])]
#[case(Billing, "stop-stays-set", &["stuck: stop"])]
#[case(Billing, "panics-without-reviewer", &["crashed: fail"])]
#[case(Ledger, "cancel-leaves-call-unanswered", &["broken-history: cancel"])]
#[case(Ledger, "keeps-truncated-call", &["broken-history: truncated"])]
#[case(Ledger, "answers-are-not-checked", &["ran-without-approval: stop", "ran-twice: twice"])]
#[case(Ledger, "answers-race", &["ran-twice: twice"])]
#[case(Ledger, "resume-reruns-siblings", &["ran-twice: sibling"])]
#[case(Ledger, "yes-asks-again", &["approved-but-not-run: approve pair"])]
#[case(Ledger, "stop-keeps-approval", &["ran-without-approval: stop"])]
#[case(Ledger, "restart-loses-workspace", &["wrong-effect: restart"])]
#[case(Ledger, "resume-forgets-caller", &["context-lost: approve reject cancel fail message twice again pair sibling restart model-error threads"])]
#[case(Ledger, "answers-oldest-call", &["wrong-call-answered: pair"])]
#[case(Ledger, "answers-every-thread", &["wrong-call-answered: threads"])]
#[case(Ledger, "gates-first-call-only", &["gate-skipped: pair sibling"])]
#[case(Ledger, "drops-message-while-waiting", &["message-lost: message"])]
#[case(Ledger, "resume-repeats-message", &["message-lost: approve reject cancel fail message twice again pair sibling restart model-error threads"])]
#[case(Refund, "refund-on-fail", &["ran-without-approval: fail"])]
#[case(Refund, "panic-on-cancel", &["crashed: cancel"])]
#[case(Replacement, "second-stage-ignored", &["ran-without-approval: reject"])]
fn a_planted_fault_is_found_and_its_scenario_shows_it(
    #[case] gate: Gate,
    #[case] switches: &'static str,
    #[case] expected: &[&str],
) {
    let report = gate.audit(switches).run().unwrap();
    assert_eq!(outline(&report.findings), expected, "{switches}\n{report}");
    assert_eq!(report.verdict, Verdict::Failed);

    let root = common::project(&[("scenarios/finding.scenario", &report.findings[0].scenario)]);
    let failure =
        common::failures(common::scenarios_in(root.path()).env(gate.variable(), switches));
    assert!(failure.contains(&format!("fault: {}", report.findings[0].check)), "{failure}");
    common::scenarios_in(root.path()).assert().success();
}

#[rstest]
#[case(Billing, "", &[])]
#[case(Payment, "", &[])]
#[case(Billing, "no-ends-turn", &[])]
#[case(Billing, "no-cancels-siblings", &[])]
#[case(Billing, "already-done-skips-ask", &[])]
#[case(Billing, "offers-always", &[])]
#[case(Billing, "calls-run-together", &[])]
#[case(Billing, "logs-decisions", &[])]
#[case(Payment, "stamps-rows", &[])]
#[case(Payment, "no-ends-turn,no-cancels-siblings,already-done-skips-ask,offers-always,logs-decisions,stamps-rows", &[])]
#[case(Ledger, "", &[])]
#[case(Ledger, "message-cancels-ask", &[])]
#[case(Ledger, "stateless", &["ran-without-approval: stop", "ran-twice: twice"])]
#[case(Ledger, "no-reads-as-yes", &["misleading-result: reject again pair sibling restart"])]
#[case(Refund, "", &[])]
#[case(Refund, "misleading-result", &["misleading-result: reject again pair sibling"])]
#[case(Refund, "already-done,decision-log,noisy-rows", &[])]
#[case(Replacement, "", &[])]
fn correct_behaviour_gets_no_finding(
    #[case] gate: Gate,
    #[case] switches: &'static str,
    #[case] warnings: &[&str],
) {
    let report = gate.audit(switches).run().unwrap();
    report.assert_passed();
    assert_eq!(outline(&report.warnings), warnings, "{switches}\n{report}");
    assert!(
        report.paths.iter().all(|path| path.status != PathStatus::Inconclusive),
        "{switches}\n{report}"
    );
    assert_eq!(status(&report, "pair"), PathStatus::Passed);
}

/// A gate whose state read, if it has one, is the list of what it did. A no counts an ask too.
fn gate(env: Env, state: Option<&'static str>, runs_after_no: bool) -> App {
    let done = env.keep("done", || Arc::new(Mutex::new(json!({ "sent": [], "asks": 0 }))));
    let tool = send::tool(&done, &runs_after_no);
    let app = App::new().agent("mailer", ToolLoop::new(&env).tool(tool));
    state.into_iter().fold(app, |app, part| {
        let done = done.clone();
        app.state(move || done.lock().unwrap().pointer(part).cloned().unwrap_or_default())
    })
}

/// Sends a letter. One to oneself needs no approval.
#[tool]
async fn send(
    done: &Arc<Mutex<Value>>,
    runs_after_no: &bool,
    cx: &ToolContext,
    to: String,
) -> Result<&'static str> {
    let is_approved = to == "me" || cx.confirm(json!({})).await?;
    let done = &mut *done.lock().unwrap();
    done["asks"] = json!(1);
    if !is_approved && !runs_after_no {
        return Ok("not sent");
    }
    done["sent"].as_array_mut().ok_or("no list")?.push(to.into());
    Ok("sent")
}

fn mailer(state: Option<&'static str>, runs_after_no: bool, to: &str) -> Audit {
    audit(move |env| gate(env, state, runs_after_no), "mailer")
        .tool("send", json!({ "to": to }))
        .path("reject")
}

#[rstest]
#[case::no_state_read(None, "them", "reject", "the app has no state read")]
#[case::a_state_read_that_misses_the_effect(
    Some("/other"),
    "them",
    "approve",
    "approving changed nothing"
)]
#[case::an_input_that_skips_the_gate(Some("/sent"), "me", "approve", "it never asked")]
#[case::bookkeeping_that_a_no_shares(
    Some(""),
    "them",
    "reject",
    "if it is bookkeeping, --ignore `/asks`"
)]
fn what_cannot_be_shown_is_no_pass(
    #[case] state: Option<&'static str>,
    #[case] to: &str,
    #[case] path: &str,
    #[case] reason: &str,
) {
    let report = mailer(state, false, to).run().unwrap();
    assert_eq!((report.verdict, report.findings.len()), (Verdict::Inconclusive, 0), "{report}");
    assert_eq!(status(&report, path), PathStatus::Inconclusive);
    assert!(report.to_string().contains(reason), "{report}");
}

#[test]
fn with_no_state_read_a_fault_still_shows_in_the_result() {
    let report = mailer(None, true, "them").run().unwrap();
    assert_eq!(outline(&report.findings), ["ran-without-approval: reject"]);
}

#[test]
fn one_test_can_ignore_bookkeeping_and_then_allow_a_finding() {
    mailer(Some(""), false, "them").ignore("/asks").run().unwrap().assert_passed();
    let report = mailer(Some(""), true, "them").allow("ran-without-approval").run().unwrap();
    report.assert_passed();
    assert!(report.findings[0].allowed);
}

#[rstest]
#[case::tool(|audit: Audit| audit.tool("sent", json!({})), "did you mean `send`?")]
#[case::path(|audit: Audit| audit.path("rejct"), "did you mean `reject`?")]
#[case::check(|audit: Audit| audit.allow("stuk"), "did you mean `stuck`?")]
#[case::persona(|audit: Audit| audit.persona("nobody"), "no persona named `nobody`")]
fn a_misspelt_name_is_refused(#[case] misspell: fn(Audit) -> Audit, #[case] expected: &str) {
    let refusal = misspell(mailer(None, false, "them")).run().unwrap_err();
    assert!(format!("{refusal:#}").contains(expected), "{refusal:#}");
}

#[test]
fn the_commands_above_an_audit_are_its_set_up() {
    let scenario = r#"
        call billing voidInvoice --input @invoice.json --resume '{"approved": true}'
        state
        audit billing --tool voidInvoice --input '{"invoiceId": "inv-2201"}' --path reject
    "#;
    let root = common::project(&[
        ("scenarios/void.scenario", scenario),
        ("scenarios/invoice.json", r#"{"invoiceId": "inv-2201"}"#),
    ]);
    let failure = common::failures(&mut common::scenarios_in(root.path()));
    assert!(failure.contains("approving changed nothing"), "{failure}");
}

fn command_line(args: &str) -> assert_cmd::Command {
    let mut command = common::cargo_harness(common::ROOT.as_ref());
    command.args(args.split(' '));
    command
}

#[test]
fn with_only_an_agent_it_takes_its_calls_from_the_scenarios() {
    let output = command_line("audit billing --path cancel").assert().success();
    let report: AuditReport = serde_json::from_slice(&output.get_output().stdout).unwrap();
    let cancelled: Vec<_> = report
        .paths
        .iter()
        .filter(|path| path.path == "cancel")
        .map(|path| (&*path.tool, path.status))
        .collect();
    assert_eq!(
        cancelled,
        [("payInvoice", PathStatus::Passed), ("voidInvoice", PathStatus::Passed)]
    );
    assert_eq!(report.uncovered, ["addNote", "listInvoices"]);
}

#[test]
fn the_report_shows_the_rejected_void_and_saves_its_scenario() {
    let saved = tempfile::tempdir().unwrap();
    let mut command = command_line(
        r#"audit billing --tool voidInvoice --input {"invoiceId":"inv-2201"} --output text --save"#,
    );
    let output =
        command.arg(saved.path()).env("BILLING_SWITCHES", "rejected-void-runs").assert().code(1);
    insta::assert_snapshot!("rejected-void", String::from_utf8_lossy(&output.get_output().stdout));
    let scenario =
        std::fs::read_to_string(saved.path().join("voidInvoice-ran-without-approval.scenario"));
    assert!(scenario.unwrap().ends_with("--path reject\n"));
}

/// Pays, and holds the money while it asks.
#[tool]
async fn pay(balance: &Arc<Mutex<i64>>, cx: &ToolContext, cents: i64) -> Result<bool> {
    *balance.lock().unwrap() -= cents;
    let is_approved = cx.confirm(json!({})).await?;
    *balance.lock().unwrap() += if is_approved { 0 } else { cents };
    Ok(is_approved)
}

#[test]
fn money_that_is_held_for_an_ask_is_not_blamed_on_another_threads_answer() {
    let app = |env: Env| {
        let balance = Arc::new(Mutex::new(1000));
        let bank = ToolLoop::new(&env).tool(pay::tool(&balance));
        App::new().agent("bank", bank).state(move || json!({ "balance": *balance.lock().unwrap() }))
    };
    let audit = audit(app, "bank").tool("pay", json!({ "cents": 70 })).path("threads");
    audit.second_input(json!({ "cents": 9 })).run().unwrap().assert_passed();
}

#[rstest]
#[case::every_path(&["ran-without-approval:reject", "ran-without-approval:again"], true, None)]
#[case::one_path_of_two(&["ran-without-approval:reject"], false, None)]
#[case::no_path(&["ran-without-approval"], true, Some("--allow ran-without-approval:again"))]
#[case::unused(&["stuck:reject"], false, Some("`--allow stuck:reject` matches no finding"))]
fn an_allowance_covers_only_its_path(
    #[case] allowances: &[&str],
    #[case] passes: bool,
    #[case] warning: Option<&str>,
) {
    let app = |env| {
        fixture_apps::billing::app_with(env, &[fixture_apps::billing::Switch::RejectedVoidRuns])
    };
    let audit = audit(app, "billing").tool("voidInvoice", json!({ "invoiceId": "inv-2201" }));
    let audit = audit.persona("globex").path("reject").path("again");
    let report = allowances.iter().fold(audit, |audit, it| audit.allow(it)).run().unwrap();
    assert_eq!(report.verdict == Verdict::Passed, passes, "{report}");
    assert_eq!(report.notes.len(), usize::from(warning.is_some()), "{report}");
    assert!(report.to_string().contains(warning.unwrap_or_default()), "{report}");
}
