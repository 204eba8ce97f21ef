//! One rejected approval: as a Rust test, as a scenario, and as a thousand scenarios.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Instant;
use std::{fs, thread};

use tempfile::TempDir;

use crate::Result;
use crate::measure::{output, own_time, side_by_side, wall_time};
use crate::programs::{BUILD_SCENARIOS, Package, clean, node};
use crate::report::{self, Target};

const SCENARIO: &str = include_str!("../project/rejected-void.scenario");
const MANY: usize = 1000;

pub fn rust_test() -> Result {
    let program = Package::Benches.build("build --release --package in-process", "in-process")?;
    let scratch = TempDir::new()?;
    let rig = |way| own_time(clean(&program, scratch.path()).args([way, "3000"]));
    let mut vercel = || own_time(node("vercel.js", scratch.path()).arg("3000"));
    let [ours, by_hand, vercel] =
        side_by_side(5, [&mut || rig("harness"), &mut || rig("by-hand"), &mut vercel])?;
    report::ours("A rejected approval as a Rust test", ours);
    report::beside(ours, "Vercel's ai/test", vercel, Target::Ahead(2.0));
    report::beside(ours, "rig wired by hand", by_hand, Target::Within(1.5));
    Ok(())
}

pub fn scenarios() -> Result {
    let one = Scenarios::new(SCENARIO)?;
    let mut vercel = || wall_time(&mut node("vercel.js", one.root.path()));
    let [ours, vercel] = side_by_side(31, [&mut || wall_time(&mut one.command()), &mut vercel])?;
    report::ours("One scenario, whole process", ours);
    report::beside(ours, "Vercel's ai/test", vercel, Target::Ahead(10.0));

    let many = Scenarios::new(SCENARIO)?;
    many.multiply(MANY)?;
    let passed = format!("{MANY} passed");
    assert!(output(&mut many.command())?.contains(&passed));
    let threads = thread::available_parallelism()?.get();
    let [ours, in_turn, together] = side_by_side(
        5,
        [&mut || wall_time(&mut many.command()), &mut || one.start(1), &mut || one.start(threads)],
    )?;
    report::ours("1,000 scenarios", ours);
    report::beside(ours, "1,000 starts, one at a time", in_turn, Target::Within(2.0));
    report::beside(ours, "1,000 starts, on as many threads", together, Target::Within(2.0));
    Ok(())
}

/// The small project's debug build, on a folder of scenarios.
pub struct Scenarios {
    program: PathBuf,
    root: TempDir,
}

impl Scenarios {
    /// One scenario, with its snapshot accepted.
    fn new(text: &str) -> Result<Self> {
        let scenarios = Self::empty()?;
        scenarios.accept(text, &mut scenarios.command())?;
        Ok(scenarios)
    }

    pub fn empty() -> Result<Self> {
        let program = Package::Project.build(BUILD_SCENARIOS, "scenarios")?;
        Ok(Self { program, root: TempDir::new()? })
    }

    /// Writes the first scenario, and has `command` write its snapshot.
    pub fn accept(&self, text: &str, command: &mut Command) -> Result {
        fs::create_dir_all(self.root.path().join("scenarios"))?;
        fs::write(self.file(0, "scenario"), text)?;
        output(command.env("INSTA_UPDATE", "always")).map(drop)
    }

    pub fn command(&self) -> Command {
        clean(&self.program, self.root.path())
    }

    fn file(&self, number: usize, extension: &str) -> PathBuf {
        self.root.path().join(Path::new("scenarios").join(format!("case-{number}.{extension}")))
    }

    fn multiply(&self, count: usize) -> Result {
        for number in 1..count {
            for extension in ["scenario", "snap"] {
                fs::copy(self.file(0, extension), self.file(number, extension))?;
            }
        }
        Ok(())
    }

    /// The time to start the program [`MANY`] times, only to list its one test.
    fn start(&self, threads: usize) -> Result<f64> {
        let mut starts = (0..threads).map(|_| self.command()).collect::<Vec<_>>();
        let start = Instant::now();
        thread::scope(|scope| {
            for (first, command) in starts.iter_mut().enumerate() {
                command.arg("--list").stdout(Stdio::null());
                let mut succeeds = move || command.status().is_ok_and(|status| status.success());
                scope.spawn(move || assert!((first..MANY).step_by(threads).all(|_| succeeds())));
            }
        });
        Ok(start.elapsed().as_secs_f64())
    }
}
