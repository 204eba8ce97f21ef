//! Each verb through the Rust API, a scenario and the command line, on a small app and a large one.

use std::process::Command;

use serde_json::Value;
use tempfile::TempDir;

use crate::Result;
use crate::command_line::Cli;
use crate::measure::{output, side_by_side};
use crate::programs::{Package, clean};
use crate::report::time;
use crate::test_cases::Scenarios;

/// A name, and the lines that are timed under it. Those that end the app's life come last.
const VERBS: [(&str, &str); 15] = [
    ("model", "model --when never --text Hi --repeat"),
    ("run", "run billing t1 r1"),
    ("thread", "thread billing t1"),
    ("threads", "threads billing"),
    ("agents", "agents"),
    ("personas", "personas"),
    ("state", "state"),
    ("requests", "requests --last 1"),
    ("logs", "logs"),
    ("invoke", "invoke billing t1 title"),
    ("regenerate", "regenerate billing t1 --message last"),
    ("send", "send billing Hello --thread t1"),
    ("send, respond", "send billing 'Void inv-1' --thread t1\nrespond billing t1 --reject"),
    (
        "call",
        r#"call billing voidInvoice --input '{"invoiceId": "inv-1"}' --resume '{"approved": false}'"#,
    ),
    ("restart --keep-data", "restart --keep-data"),
];

const REPEATS: usize = 20;

struct Size {
    name: &'static str,
    invoices: u32,
    /// On the thread that the verbs act on. As many other threads have one each.
    turns: usize,
    /// Sentences in each of that thread's messages.
    sentences: usize,
}

pub fn run() -> Result {
    let small = Size { name: "Small", invoices: 2, turns: 1, sentences: 1 };
    let large = Size { name: "Large", invoices: 1000, turns: 40, sentences: 50 };
    for size in [small, large] {
        let (api, scenarios) = (size.through_api()?, Scenarios::empty()?);
        let cli = Cli::new(Package::Project)?;
        size.through_cli(&cli, &size.set_up())?;
        let set_up = size.as_scenario(&scenarios, "")?;

        println!("\n| {} | API | Scenario, CPU | Command line |\n|---|--:|--:|--:|", size.name);
        for (verb, lines) in VERBS {
            let api = api[verb].as_f64().map_or_default(time);
            let repeated = size.as_scenario(&scenarios, &format!("{lines}\n").repeat(REPEATS))?;
            let scenario = time((repeated - set_up) / REPEATS as f64);
            let [command] = side_by_side(5, [&mut || size.through_cli(&cli, lines)])?;
            println!("| `{verb}` | {api} | {scenario} | {} |", time(command.wall));
        }
    }
    Ok(())
}

impl Size {
    fn message(&self) -> String {
        "Is the March invoice for Café Globex paid? ".repeat(self.sentences)
    }

    fn set_up(&self) -> String {
        let replies = r#"model --when 'Void inv-1' --call voidInvoice '{"invoiceId": "inv-1"}' --repeat
            model --text Done. --repeat"#;
        let turn = |flag| format!("send billing '{}' {flag}\nsend billing Hello\n", self.message());
        format!("{replies}\n{}{}", turn(""), turn("--thread t1").repeat(self.turns - 1))
    }

    fn of(&self, mut command: Command) -> Command {
        command.env("INVOICES", self.invoices.to_string());
        command
    }

    fn through_api(&self) -> Result<Value> {
        let program = Package::Project.build("build --bin project", "project")?;
        let scratch = TempDir::new()?;
        let mut command = self.of(clean(program, scratch.path()));
        command.args([self.turns.to_string(), self.message(), REPEATS.to_string()]);
        Ok(output(&mut command)?.parse()?)
    }

    /// The CPU time of a whole scenario: the set-up, and then `lines`.
    fn as_scenario(&self, scenarios: &Scenarios, lines: &str) -> Result<f64> {
        scenarios.accept(&(self.set_up() + lines), &mut self.of(scenarios.command()))?;
        let [spent] = side_by_side(3, [&mut || output(&mut self.of(scenarios.command()))])?;
        Ok(spent.cpu)
    }

    fn through_cli(&self, cli: &Cli, lines: &str) -> Result {
        lines.lines().try_for_each(|line| output(&mut self.of(cli.command(line)?)).map(drop))
    }
}
