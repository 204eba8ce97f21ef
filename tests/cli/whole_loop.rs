//! From a bug to a test that holds it, in a Cargo project and outside one.

use assert_cmd::assert::OutputAssertExt;
use predicates::prelude::*;
use predicates::str::contains;
use serde_json::{Value, json};

use crate::bench::{Bench, CONFIG, PUBLISH, agent_with};
use crate::promote::awkward_texts;

const MANIFEST: &str = "[package]\nname = \"shop\"\nedition = \"2024\"\n";

/// Runs each line, and returns what each printed.
fn script(bench: &Bench, lines: &str) -> Vec<Value> {
    lines.lines().map(|line| bench.run(line.trim_start_matches("cargo harness"))).collect()
}

fn listed(turn: &Value) -> &Value {
    &turn["toolCalls"][0]["output"]
}

#[test]
fn a_leak_between_tenants_becomes_a_cargo_test() {
    let shop = Bench::cargo_project(&[
        ("Cargo.toml", MANIFEST),
        ("src/lib.rs", include_str!("shop/lib.rs")),
    ]);
    shop.run("init");
    shop.cargo("test --test scenarios").success().stdout(contains("test hello ... ok"));
    shop.write("tests/scenarios.rs", include_str!("shop/scenarios.rs"));

    let [.., globex, acme] = &script(&shop, include_str!("shop/reproduce.sh"))[..] else {
        panic!()
    };
    assert_eq!([listed(globex), listed(acme)], [&json!(["ord-1", "ord-2"]); 2]);
    assert_eq!(acme["daemon"], json!({ "generation": 1 }));

    shop.edit("src/lib.rs", " || true;", " ||;");
    let broken = shop.exits(1, "call assistant list_orders --as acme");
    assert_eq!(broken["code"], "reload_failed");
    assert!(broken["message"].as_str().unwrap().contains("src/lib.rs:4"), "{broken:#}");
    assert_eq!(broken["details"], json!({ "activeGeneration": 1, "attemptedGeneration": 2 }));
    assert_eq!(shop.run("status")["running"], true);
    assert_eq!(
        shop.run("logs --level error --grep 'reload failed'")["entries"][0]["generation"],
        1
    );

    shop.edit("src/lib.rs", " ||;", ";");
    let said_so = contains("the build has changed, so this is generation 2");
    shop.command("agents --names").assert().success().stderr(said_so);
    let [replay, _] = &script(&shop, include_str!("shop/promote.sh"))[..] else { panic!() };
    assert_eq!(listed(&replay["replayed"][2]["result"]), &json!(["ord-2"]));
    assert_eq!(replay["replayed"][2]["changed"], true);
    shop.run("promote orders-stay-private --rust");
    insta::assert_snapshot!("rust-test", shop.read("tests/orders_stay_private.rs"));
    promote_every_kind_of_command(&shop);
    shop.cargo("test --tests").success().stderr(contains("warning").not());

    shop.edit("src/lib.rs", "== workspace;", "== workspace || true;");
    shop.cargo("test --test scenarios")
        .failure()
        .stdout(contains("orders-stay-private ... FAILED"));
    shop.cargo("test --test orders_stay_private").failure().stdout(contains("has another output"));

    // This project is built without the `protocols` feature.
    shop.write("harness.toml", CONFIG);
    let refusal = shop.exits(1, "agents --names").to_string();
    assert!(refusal.contains("has a harness.toml, which this build cannot read"), "{refusal}");
    shop.cargo("test --test scenarios").failure().stdout(contains("--features protocols"));
}

/// Shares the loop's project, since to build one takes longer than all else here.
fn promote_every_kind_of_command(shop: &Bench) {
    shop.write("files/a receipt.txt", "Paid");
    shop.write("order.json", r#"{"order": [9007199254740993, -3000000000, 1.5e300, "{dir}/x"]}"#);
    let wake = "/// Starts a run.\n#[tool]\nfn wake(cx: &harness_test::ThreadContext) -> Result<String> {\n\
                Ok(cx.start_run(\"Refund\")?)\n}\nfn app(";
    shop.edit("tests/scenarios.rs", "fn app(", wake);
    shop.edit(
        "tests/scenarios.rs",
        ".with_attachments()",
        ".with_attachments().command(wake::tool())",
    );
    let commands = [
        (
            0,
            r#"model --reasoning Hm --call refund '{"order": 9007199254740993}' --usage 1,2 --chunking awkward"#,
        ),
        (
            3,
            "send assistant Refund --user ada --attach 'files/a receipt.txt' --client-data '{\"a\": null}'",
        ),
        (2, "respond assistant t1 --as globex --approve"),
        (0, "model --text No. --delay 1ms --when refunded"),
        (0, "respond assistant t1 --user bob --reject --reason 'not today'"),
        (2, "respond assistant t1 --user ada --approve"),
        (0, r#"call assistant refund --input @order.json --resume '{"approved": true}'"#),
        (0, "model --text Late --hold"),
        (0, "send assistant Wait --new-thread slow --no-wait"),
        (2, "send assistant Again --thread slow"),
        (0, "run assistant slow last --stop --reason enough"),
        (1, "send assistant 'Nothing is queued'"),
        (0, "model --error 400 --body '{}'"),
        (1, "regenerate assistant last --replace Reworded"),
        (0, r#"model --call refund '{"order":{"at":"2020-01-01T00:00:00Z","n":1}}'"#),
        (3, "send assistant Refund"),
        (0, "restart --keep-data"),
        (2, "respond assistant last --approve"),
        (0, r#"model --call refund '{"order": 1}'"#),
        (0, "invoke assistant woken wake --create"),
        (0, "model --text Refunded."),
        (0, "respond assistant woken --approve"),
    ];
    for (status, line) in commands {
        shop.exits(status, line);
    }
    for text in awkward_texts(8) {
        assert!(shop.command("model --text").arg(&text).output().unwrap().status.success());
        assert!(shop.command("send assistant --").arg(&text).output().unwrap().status.success());
    }
    shop.run("promote every-kind");
    shop.run("promote every-kind --rust");
    assert!(shop.path("tests/every_kind.files/a receipt.txt").exists());
    std::fs::remove_dir_all(shop.path("files")).unwrap();
}

#[test]
fn a_gate_that_lets_a_no_through_becomes_a_scenario() {
    let newsroom = Bench::with(&[("agent.sh", &agent_with("runs-when-rejected"))]);
    newsroom.run("init --protocol acp -- sh agent.sh");
    let personas = "[personas.globex]\nuser = \"hank\"\nscope = { workspaceId = \"globex\" }\n";
    newsroom.write("harness.toml", &(newsroom.read("harness.toml") + personas));
    let reject_as = |persona: &str| {
        newsroom.run(PUBLISH);
        newsroom.exits(3, &format!("send assistant Publish --as {persona}"));
        newsroom.run("model --text 'It is held back.'");
        newsroom.run(&format!("respond assistant last --as {persona} --reject"))
    };
    assert_eq!(reject_as("globex")["stateChanges"][0]["path"], "/published.txt");
    assert_eq!(reject_as("default")["stateChanges"][0]["path"], "/published.txt");

    newsroom.write("agent.sh", &agent_with(""));
    let fixed = reject_as("globex");
    assert_eq!((&fixed["stateChanges"], &fixed["daemon"]["generation"]), (&json!([]), &json!(2)));
    newsroom.run("promote a-no-is-a-no");
    newsroom.command("test").assert().success();

    newsroom.write("agent.sh", &agent_with("runs-when-rejected"));
    newsroom.command("test").assert().code(1).stdout(contains("+changed /published.txt"));
}
