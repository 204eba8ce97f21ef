//! What `promote` keeps, drops and adds.

use harness_test::driver::scenario::split;
use serde_json::json;
use similar_asserts::assert_eq;

use crate::bench::{Bench, PUBLISH, agent_with};

/// Texts made of what a shell, a scenario, a snapshot or Rust might take for something else.
pub(crate) fn awkward_texts(count: usize) -> impl Iterator<Item = String> {
    let pieces = [
        "a", " ", "'", "\"", "\\", "$HOME", "`", "!", "#", "|", "{", "[", "(", "\n", "\r\n",
        "\n---\n", "\n\n$ ", "\t", "\x1b[31m", "“", "é", "\u{a0}", "\u{85}", "\u{feff}",
        "\u{202e}", "\u{2028}", "🙂", "-", "--output", "@", "\"#",
    ];
    let mut random = fastrand::Rng::with_seed(7);
    (0..count).map(move |_| {
        (0..random.usize(1..9)).map(|_| pieces[random.usize(..pieces.len())]).collect()
    })
}

#[test]
fn typos_and_looks_go_and_deliberate_refusals_are_expected() {
    let bench = Bench::newsroom();
    let commands = [
        (0, "agents --names"),
        (0, PUBLISH),
        (2, "send editr Publish"),
        (3, "--output json send editor Publish --as globex"),
        (0, "thread editor t1 --as globex"),
        (2, "respond editor t9 --as globex --approve"),
        (2, "respond editor t1 --approve"),
        (2, "send editor Hurry --thread t1 --as globex"),
        (0, "model --text --output --output=json"),
        (0, "respond editor t1 --as globex --reject"),
        (1, "send editor '- and nothing is queued'"),
        (0, "model --text Unused"),
    ];
    for (status, line) in commands {
        bench.exits(status, line);
    }
    let promoted = bench.run("promote desk/held-back");
    assert_eq!(bench.read("scenarios/desk/held-back.scenario"), include_str!("held-back.scenario"));
    let reasons: Vec<_> =
        promoted["dropped"].as_array().unwrap().iter().map(|it| &it["reason"]).collect();
    let (look, typo) = ("it only looks", "it was a typo");
    assert_eq!(reasons, [look, typo, look, typo, "no request took it"]);
    assert!(bench.command("test").output().unwrap().status.success());
}

#[test]
fn files_are_copied_as_they_were_when_they_were_used() {
    let bench = Bench::newsroom();
    for text in ["Rain", "Snow"] {
        bench.write("data/input.json", &json!({ "text": text }).to_string());
        bench.run("model --call draft @data/input.json");
        bench.run("model --text @data/input.json");
        bench.run("send editor @data/input.json --attach=data/input.json=text/plain");
    }
    std::fs::remove_dir_all(bench.path("data")).unwrap();
    bench.run("promote drafts");
    let scenario = bench.read("scenarios/drafts.scenario");
    let second = "model --call draft @drafts.files/2/input.json\nmodel --text @data/input.json\n\
                  send editor @data/input.json --attach=drafts.files/2/input.json=text/plain\n";
    assert!(scenario.ends_with(second), "{scenario}");
    assert!(bench.read("scenarios/drafts.snap").contains(r#"{"text": "Rain"}"#));
}

#[test]
fn commands_that_overlapped_are_put_in_series() {
    let bench = Bench::newsroom();
    let send = bench.held_send();
    bench.run("model --release");
    send.end();
    bench.run("promote late");
    let expected = "model --text Late --hold\nsend --no-wait editor Hello\n\n\
                    model --release\nrun editor t1 r1 --wait --as default\n";
    assert_eq!(bench.read("scenarios/late.scenario"), expected);
}

#[test]
fn a_run_that_settled_between_commands_is_waited_for() {
    let bench = Bench::newsroom();
    bench.run(PUBLISH);
    bench.run("send editor Publish --no-wait");
    while bench.run("thread editor t1")["status"] != "blocked" {}
    bench.run("model --text Done");
    bench.run("respond editor t1 --approve");
    assert_eq!(bench.run("promote unhurried")["changed"], json!([]));
    let waits = "--no-wait\n\nrun editor t1 r1 --wait --as default\n\nmodel --text Done\n";
    assert!(bench.read("scenarios/unhurried.scenario").contains(waits));
}

#[test]
fn the_scratch_folder_is_no_change() {
    let bench = Bench::newsroom();
    bench.run(r#"call editor draft --input '{"text": "{dir}/a"}'"#);
    assert_eq!(bench.run("promote paths")["changed"], json!([]));
}

#[test]
fn it_takes_the_newest_generation_with_a_run_and_overwrites_only_by_force() {
    let bench = Bench::newsroom();
    assert_eq!(bench.exits(2, "promote early")["message"], "no generation has had a run yet");
    for text in ["First", "Second"] {
        bench.run("model --text Hi");
        bench.run(&format!("send editor {text}"));
        bench.run("restart");
    }
    assert_eq!(bench.run("promote hello")["generation"], 2);
    bench.exits(2, "promote hello --generation 1");
    assert!(bench.read("scenarios/hello.scenario").contains("Second"));
    bench.run("promote hello --generation 1 --force");
    assert!(bench.read("scenarios/hello.snap").contains("First"));
    bench.exits(2, "promote ../outside");
    assert_eq!(bench.exits(2, "promote hello --rust")["code"], "unsupported");
}

#[test]
fn a_journal_that_no_longer_plays_gets_no_snapshot() {
    let bench = Bench::newsroom();
    bench.run(PUBLISH);
    bench.exits(3, "send editor Publish");
    bench.run("model --text Done");
    bench.run("respond editor t1 --approve");
    bench.write("agent.sh", &(agent_with("") + "# edited\n"));
    bench.edit("harness.toml", "agents.editor", "agents.chief");
    bench.run("start");
    assert_eq!(bench.exits(1, "promote gone")["code"], "command_failed");
    assert!(!bench.path("scenarios/gone.snap").exists());
}

#[test]
fn any_text_survives_the_trip() {
    let (bench, texts) = (Bench::newsroom(), awkward_texts(40).collect::<Vec<_>>());
    let mut given = Vec::new();
    for text in &texts {
        for line in ["model --text", "send editor --"] {
            assert!(bench.command(line).arg(text).output().unwrap().status.success(), "{text:?}");
            given.extend(line.split(' ').chain([&**text]));
        }
    }
    assert_eq!(bench.run("promote texts")["changed"], json!([]));
    assert_eq!(split(&bench.read("scenarios/texts.scenario")).unwrap(), given);
    assert!(bench.command("test").output().unwrap().status.success());
}
