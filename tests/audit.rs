//! The audit, both ways: it finds each planted fault, and blames no correct behaviour.

mod common;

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
            .timeout(Duration::from_secs(60))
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
