//! Runs each case at two sizes, and names those where ten times the size costs over twelve times.
//!
//! `growth [CASE...]` runs the named cases, or all. The app, `shop`, must be built beside it.

mod cases;

use std::fs;
use std::io;
use std::path::Path;
use std::process::{Command, ExitCode, Stdio};

use cases::{CASES, Case, Grows};

const LIMIT: f64 = 12.0;

/// Of the runner and its workers: all their CPU time, and the peak memory of the largest.
struct Cost {
    seconds: f64,
    megabytes: f64,
}

fn main() -> io::Result<ExitCode> {
    let chosen: Vec<_> = std::env::args().skip(1).collect();
    if let Some(unknown) = chosen.iter().find(|name| CASES.iter().all(|case| case.name != **name)) {
        let known: Vec<_> = CASES.iter().map(|case| case.name).collect();
        eprintln!("there is no case `{unknown}`; the cases are {}", known.join(", "));
        return Ok(ExitCode::FAILURE);
    }
    println!("| Case | Size | CPU s, at a tenth and whole | Ratio | Peak MB | Ratio |");
    println!("|---|---|---|---|---|---|");
    let mut over = Vec::new();
    for case in CASES.iter().filter(|case| chosen.is_empty() || chosen.contains(&case.name.into()))
    {
        let (small, large) = (measure(case, case.size / 10)?, measure(case, case.size)?);
        let (time, memory) = (large.seconds / small.seconds, large.megabytes / small.megabytes);
        println!(
            "| `{}` | {} | {:.2}, {:.2} | {time:.1} | {:.0}, {:.0} | {memory:.1} |",
            case.name, case.size, small.seconds, large.seconds, small.megabytes, large.megabytes,
        );
        over.extend((time.max(memory) > LIMIT).then_some(case.name));
    }
    if !over.is_empty() {
        println!("\nOver {LIMIT} times: {}", over.join(", "));
    }
    Ok(ExitCode::SUCCESS)
}

/// Accepts the scenario's snapshot, and then measures a run that checks it.
fn measure(case: &Case, size: usize) -> io::Result<Cost> {
    let root = tempfile::tempdir()?;
    let folder = root.path().join("scenarios");
    let file = |number: usize, extension: &str| folder.join(format!("s{number}.{extension}"));
    fs::create_dir(&folder)?;
    fs::write(file(0, "scenario"), (case.script)(size))?;
    run(case, size, root.path(), "always")?;
    if let Grows::Scenarios = case.grows {
        for (number, extension) in (1..size).flat_map(|at| [(at, "scenario"), (at, "snap")]) {
            fs::copy(file(0, extension), file(number, extension))?;
        }
    }
    run(case, size, root.path(), "no")
}

fn run(case: &Case, size: usize, root: &Path, update: &str) -> io::Result<Cost> {
    let log = root.join("log");
    let mut command = Command::new(std::env::current_exe()?.with_file_name("shop"));
    command.env("CARGO_MANIFEST_DIR", root).env_remove("HARNESS_DIR");
    command.env("INSTA_UPDATE", update).env("INSTA_OUTPUT", "none");
    if let Grows::Variable(name) = case.grows {
        command.env(name, size.to_string());
    }
    let id = command.stdout(fs::File::create(&log)?).stderr(Stdio::null()).spawn()?.id();
    // SAFETY: `rusage` is plain integers, and `wait4` writes only to the two places that it is given.
    let (status, usage) = unsafe {
        let (mut status, mut usage) = (-1, std::mem::zeroed::<libc::rusage>());
        libc::wait4(id as libc::pid_t, &mut status, 0, &mut usage);
        (status, usage)
    };
    if status != 0 {
        eprintln!("{}", fs::read_to_string(log)?);
        return Err(io::Error::other(format!("`{}` failed at the size {size}", case.name)));
    }
    let seconds = |time: libc::timeval| time.tv_sec as f64 + time.tv_usec as f64 / 1e6;
    let bytes_per_unit = if cfg!(target_os = "macos") { 1.0 } else { 1024.0 };
    Ok(Cost {
        seconds: seconds(usage.ru_utime) + seconds(usage.ru_stime),
        megabytes: usage.ru_maxrss as f64 * bytes_per_unit / 1e6,
    })
}
