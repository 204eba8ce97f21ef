//! What is made ten times as large. Each case is a scenario, which must pass.

/// The lines of a scenario, for a size.
type Script = fn(usize) -> String;

pub struct Case {
    pub name: &'static str,
    /// The larger size. The smaller is a tenth of it.
    pub size: usize,
    pub script: Script,
    pub grows: Grows,
}

/// What takes the size, besides the script.
pub enum Grows {
    Script,
    Scenarios,
    Variable(&'static str),
}

const REFUND: &str = r#"model --call refund '{"order": "o0"}'
send shop "Refund it"
model --text Done.
respond shop last --approve
expect --at /stateChanges/0/path '"/orders/o0/refunds"'
"#;

fn each(count: usize, line: impl Fn(usize) -> String) -> String {
    (1..=count).map(|number| line(number) + "\n").collect()
}

const fn case(name: &'static str, size: usize, grows: Grows, script: Script) -> Case {
    Case { name, size, script, grows }
}

pub const CASES: &[Case] = &[
    case("scenarios", 10_000, Grows::Scenarios, |_| "model --text Hi.\nsend shop Hello\n".into()),
    case("threads", 10_000, Grows::Script, |n| {
        format!("model --text Hi. --repeat\n{}threads shop", "send shop Hello\n".repeat(n))
    }),
    case("commands", 10_000, Grows::Script, |n| REFUND.repeat(n / 4)),
    case("expects", 10_000, Grows::Script, |n| {
        format!("{REFUND}{}", "expect '{\"outcome\": \"completed\"}'\n".repeat(n))
    }),
    case("blocked-threads", 10_000, Grows::Script, |n| {
        let ask = "model --call refund '{\"order\": \"o0\"}'\nsend shop Refund\n".repeat(n);
        let answer = each(n, |at| format!("respond shop t{at} --action act_{at} --approve"));
        format!("{ask}model --text Done. --repeat\n{answer}")
    }),
    case("held-threads", 10_000, Grows::Script, |n| {
        let hold = "model --text Hi. --hold\nsend shop Hello --no-wait\n".repeat(n);
        hold + &each(n, |at| format!("model --release\nrun shop t{at} r{at} --wait"))
    }),
    case("long-thread", 1_000, Grows::Script, |n| {
        let turns = "send shop More --thread t1\n".repeat(n - 1);
        format!("model --text Hi. --repeat\nsend shop Hello\n{turns}thread shop t1")
    }),
    case("state", 40_000, Grows::Variable("SHOP_ORDERS"), |_| REFUND.into()),
    case("state-shown", 40_000, Grows::Variable("SHOP_ORDERS"), |_| "state".into()),
    case("audit", 40_000, Grows::Variable("SHOP_ORDERS"), |_| {
        r#"audit shop --tool refund --input '{"order": "o0"}' --path reject --timeout 5m"#.into()
    }),
    case("files", 10_000, Grows::Variable("SHOP_FILES"), |n| {
        let input = format!(r#"{{"word": "final", "files": {n}, "lines": 5}}"#);
        format!("call shop write_notes --input '{input}' --timeout 5m")
    }),
    case("rewritten-lines", 50_000, Grows::Script, |n| {
        let input = |word| format!(r#"{{"word": "v{word}", "files": 1, "lines": {n}}}"#);
        each(2, |word| format!("call shop write_notes --input '{}'", input(word)))
    }),
];
