//! The benchmarks. Start them with `benches/run`, which sets up what they expect.

mod agent_request;
mod cold_build;
mod command_line;
mod load;
mod measure;
mod programs;
mod report;
mod serve;
mod test_cases;
mod verbs;

type Result<T = ()> = std::result::Result<T, Box<dyn std::error::Error + Send + Sync>>;
type Benchmark = (&'static str, fn() -> Result);

const BENCHMARKS: [Benchmark; 7] = [
    ("test", test_cases::rust_test),
    ("scenario", test_cases::scenarios),
    ("serve", serve::run),
    ("audit", command_line::audit),
    ("cli", command_line::overhead),
    ("verbs", verbs::run),
    ("build", cold_build::run),
];

fn main() -> Result {
    let names: Vec<_> = std::env::args().skip(1).collect();
    let known = BENCHMARKS.map(|(name, _)| name);
    if let Some(name) = names.iter().find(|name| !known.contains(&name.as_str())) {
        eprintln!("error: there is no benchmark `{name}`; choose among {}", known.join(", "));
        std::process::exit(2);
    }
    for (name, run) in BENCHMARKS {
        if names.is_empty() || names.iter().any(|wanted| wanted == name) {
            println!("\n## {name}");
            run()?;
        }
    }
    Ok(())
}
