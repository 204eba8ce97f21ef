//! Line mode.

use std::io::Write;

use assert_cmd::Command;
use predicates::str::contains;

use crate::bench::{Bench, PUBLISH, kill};

#[test]
fn piped_lines_are_taken_in_order_and_journalled() {
    let bench = Bench::newsroom();
    bench.write("sky map.txt", "Clouds");
    let mut chat = Command::from_std(bench.command("chat editor --as globex"));
    let ended = chat.write_stdin(include_str!("chat.txt")).assert().success();
    insta::assert_snapshot!("chat", String::from_utf8_lossy(&ended.get_output().stdout));
    bench.run("promote chat");
    insta::assert_snapshot!("chat-promoted", bench.read("scenarios/chat.scenario"));
}

#[test]
fn it_ends_as_its_last_turn_did() {
    let bench = Bench::newsroom();
    let chat =
        |line, input: String| Command::from_std(bench.command(line)).write_stdin(input).assert();
    chat("chat editor", format!("\u{feff}/{PUBLISH}\r\n\r\nPublish\r\n")).code(3);
    chat("chat editor --thread t1", "/model Out.\ny\n".into())
        .code(0)
        .stdout(contains("Published: Rain"));
    chat("chat editor", "Nothing is queued\n".into()).code(1).stdout(contains("[error]\nscript"));
    chat("chat editr", String::new()).code(2).stdout(contains("unknown_agent"));
}

#[test]
fn the_first_interrupt_cancels_the_turn_and_the_second_exits() {
    let bench = Bench::stoppable_newsroom();
    let mut chat = bench.spawn("chat editor");
    let lines = "/model --call draft '{\"text\": \"Rain\"}'\n/model --text Late --hold\nDraft it\n";
    chat.child.stdin.as_mut().unwrap().write_all(lines.as_bytes()).unwrap();
    chat.read_until("[tool result: draft]");
    kill("INT", chat.child.id());
    chat.read_until("[cancelled]");
    kill("INT", chat.child.id());
    assert_eq!(chat.end().0, Some(130));
    assert_eq!(bench.run("run editor t1 r1")["outcome"], "cancelled");
}
