//! The worker that stays: its life, its generations, and its deaths.

use std::os::unix::fs::PermissionsExt;

use rstest::rstest;
use serde_json::{Value, json};

use crate::bench::{Bench, CONFIG, PUBLISH, agent_with, kill};

#[test]
fn threads_last_until_it_is_stopped() {
    let bench = Bench::newsroom();
    assert_eq!(bench.run("status")["running"], false);
    assert_eq!(bench.run("stop")["stopped"], false);
    bench.run(PUBLISH);
    bench.exits(3, "send editor Publish");
    assert_eq!(bench.run("thread editor t1")["pending"][0]["tool"], "publish");
    assert_eq!(bench.run("start")["generation"], 1);

    let scratch = bench.run("status")["dir"].take();
    assert_eq!(bench.run("stop")["stopped"], true);
    assert!(!std::fs::exists(scratch.as_str().unwrap()).unwrap());
    assert_eq!(bench.run("status")["running"], false);
    let gone = bench.exits(2, "thread editor t1");
    assert_eq!(
        (&gone["code"], &gone["daemon"]["generation"]),
        (&json!("unknown_thread"), &json!(2))
    );
}

#[test]
fn a_stop_reaches_a_run_that_a_send_waits_for() {
    let bench = Bench::stoppable_newsroom();
    let send = bench.held_send();
    assert_eq!(bench.run("run editor t1 r1 --stop")["outcome"], "cancelled");
    let (status, turn) = send.end();
    assert_eq!((status, &turn["outcome"]), (Some(0), &json!("cancelled")));
}

#[test]
fn ten_commands_at_once_start_one_worker() {
    let bench = Bench::newsroom();
    let commands = bench.spawn_together(10, "start --output ndjson --idle-timeout 1m");
    let mut workers: Vec<_> =
        commands.into_iter().map(|command| command.end().1["pid"].take()).collect();
    workers.dedup();
    std::assert_matches!(workers[..], [Value::Number(_)]);
    assert_eq!(bench.run("logs --grep started")["entries"].as_array().unwrap().len(), 1);
}

#[test]
fn two_harness_dirs_never_meet_however_long_their_paths() {
    let mut bench = Bench::newsroom();
    bench.run("model --text Hi");
    bench.run("send editor Hello");
    let far = "a-long-name/".repeat(30);
    bench.env = vec![("HARNESS_DIR", far.clone())];
    assert_eq!(bench.run("threads editor")["items"], json!([]));
    let folder = bench.path(far).join("supervisor").metadata().unwrap();
    assert_eq!(folder.permissions().mode() & 0o077, 0);
    bench.run("stop");
    bench.env.clear();
    assert_eq!(bench.run("threads editor")["items"][0]["threadId"], "t1");
}

#[rstest]
#[case::the_config("harness.toml", 2)]
#[case::the_script("agent.sh", 2)]
#[case::a_module_of_it("lib/tools.py", 2)]
#[case::a_starting_file("seed/notes.txt", 2)]
#[case::a_prompt_that_it_names("prompt.md", 2)]
#[case::a_saved_result("result.json", 1)]
#[case::a_scenario("scenarios/a.scenario", 1)]
fn an_edit_to_the_agent_starts_a_generation(#[case] file: &str, #[case] generation: u64) {
    let (config, agent) = (format!("{CONFIG}files = \"seed\"\n"), agent_with("# prompt.md"));
    let others =
        ["lib/tools.py", "seed/notes.txt", "prompt.md", "result.json", "scenarios/a.scenario"];
    let files = [("harness.toml", &*config), ("agent.sh", &agent)];
    let bench = Bench::with(&[&files[..], &others.map(|path| (path, ""))].concat());
    assert_eq!(bench.generation(), 1);
    bench.write(file, &(bench.read(file) + "\n"));
    assert_eq!(bench.generation(), generation);
    assert_eq!(bench.generation(), generation);
}

#[test]
fn an_edit_behind_a_link_starts_a_generation() {
    let (bench, shared) = (Bench::newsroom(), Bench::with(&[("tools.py", "")]));
    std::os::unix::fs::symlink(shared.path(""), bench.path("lib")).unwrap();
    std::os::unix::fs::symlink(bench.path(""), shared.path("back")).unwrap();
    assert_eq!(bench.generation(), 1);
    shared.write("tools.py", "pass");
    assert_eq!(bench.generation(), 2);
}

#[test]
fn a_project_that_has_moved_leaves_its_old_folder_alone() {
    let mut bench = Bench::with(&[("old/harness.toml", CONFIG), ("old/agent.sh", &agent_with(""))]);
    bench.folder = "old".into();
    bench.run("model --text Hi");
    bench.run("send editor Hello");
    std::fs::rename(bench.path("old"), bench.path("new")).unwrap();
    bench.folder = "new".into();
    assert!(bench.exits(2, "promote hello").to_string().contains("the last build was of"));
    assert_eq!(bench.generation(), 2);
    assert!(!bench.path("old").exists());
}

#[test]
fn what_the_agent_writes_is_no_edit() {
    let agent = format!("echo started >>\"$(dirname \"$0\")/diary.txt\"\n{}", agent_with(""));
    let bench = Bench::with(&[("harness.toml", CONFIG), ("agent.sh", &agent), ("diary.txt", "")]);
    bench.run("model --text Hi");
    bench.run("send editor Hello");
    assert_eq!((bench.read("diary.txt"), bench.generation()), ("started\n".into(), json!(1)));
}

#[test]
fn a_prompt_that_is_saved_during_a_command_is_an_edit() {
    let agent = agent_with("# prompt.md");
    let bench = Bench::with(&[("harness.toml", CONFIG), ("agent.sh", &agent), ("prompt.md", "")]);
    let send = bench.held_send();
    bench.write("prompt.md", "Be brief.");
    bench.run("model --release");
    send.end();
    assert_eq!(bench.generation(), 2);
}

#[test]
fn watch_names_the_files_that_count() {
    let config = format!("watch = [\"prompt.txt\"]\n{CONFIG}");
    let bench = Bench::with(&[("harness.toml", &config), ("prompt.txt", ""), ("other.py", "")]);
    bench.run("start");
    bench.write("other.py", "pass");
    assert_eq!(bench.generation(), 1);
    bench.write("prompt.txt", "Be brief.");
    assert_eq!(bench.generation(), 2);
}

#[test]
fn a_broken_config_never_leaves_the_old_one_running() {
    let mut bench =
        Bench::with(&[("Cargo.toml", "not even TOML"), ("agents/harness.toml", CONFIG)]);
    bench.folder = "agents".into();
    bench.run("start");
    bench.edit("agents/harness.toml", "protocol", "protocl");
    for _ in 0..2 {
        assert_eq!(bench.exits(1, "personas")["code"], "reload_failed");
    }
    bench.edit("agents/harness.toml", "protocl", "protocol");
    bench.run("personas");
}

#[rstest]
fn a_kill_loses_no_finished_command(#[values("pid", "supervisorPid")] victim: &str) {
    let bench = Bench::newsroom();
    bench.run("model --text Hi");
    bench.run("send editor First");
    let send = bench.held_send();
    kill("KILL", &bench.run("status")[victim]);
    let (status, refusal) = send.end();
    assert_eq!((status, &refusal["code"]), (Some(2), &json!("send_outcome_unknown")));

    assert_eq!(bench.run("status")["running"], false);
    assert_eq!(bench.run("logs --grep started")["entries"][0]["generation"], 1);
    bench.run("promote survivor");
    assert_eq!(bench.read("scenarios/survivor.scenario"), "model --text Hi\nsend editor First\n");
    assert_eq!(bench.generation(), 2);
    assert_eq!(bench.run("requests")["requests"], json!([]), "it was retried");
}

#[rstest]
#[case("INT", Some(130))]
#[case("TERM", Some(143))]
#[case("KILL", None)]
fn a_run_outlives_its_command(#[case] signal: &str, #[case] status: Option<i32>) {
    let bench = Bench::newsroom();
    let send = bench.held_send();
    kill(signal, send.child.id());
    assert_eq!(send.end().0, status);
    bench.run("model --release");
    assert_eq!(bench.run("run editor t1 r1 --wait")["answer"], "Late");
    bench.run("promote late");
    assert!(bench.read("scenarios/late.snap").contains("answer \"Late\""));
}

#[test]
fn an_idle_worker_ends() {
    let bench = Bench::with(&[("harness.toml", CONFIG)]);
    bench.run("start --idle-timeout 1ms");
    // `logs` reads the file, and so does not count as use.
    let has_ended = || bench.run("logs --grep 'it was idle'")["entries"] != json!([]);
    assert!((0..5000).any(|_| has_ended()));
    assert_eq!(bench.run("status")["running"], false);
}

#[test]
fn a_state_that_is_no_object_is_wrapped() {
    let config = format!("{CONFIG}state = [\"echo\", \"[1]\"]\n");
    let bench = Bench::with(&[("harness.toml", &config)]);
    assert_eq!(bench.run("state"), json!({ "state": [1], "daemon": { "generation": 1 } }));
}
