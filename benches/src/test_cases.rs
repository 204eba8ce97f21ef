//! One rejected approval: as a Rust test, as a scenario, and as a thousand scenarios.

use std::fs;
use std::path::PathBuf;
use std::process::{Command, Stdio};

use tempfile::TempDir;

use crate::Result;
use crate::measure::{Spent, median, output, side_by_side};
use crate::programs::{BUILD_SCENARIOS, Package, clean, node};
use crate::report::{self, Target};

const SCENARIO: &str = include_str!("../project/rejected-void.scenario");
const MANY: usize = 1000;

pub fn rust_test() -> Result {
    let program = Package::Benches.build("build --release --package in-process", "in-process")?;
    let scratch = TempDir::new()?;
    let [mut ours, mut by_hand, mut same_bytes] = [(); 3].map(|()| clean(&program, scratch.path()));
    let mut vercel = node("vercel.ts", scratch.path());
    let mut sides =
        [ours.arg("harness"), by_hand.arg("by-hand"), same_bytes.arg("same-bytes"), &mut vercel]
            .map(|command| (command.arg("3000"), Vec::new()));
    for _ in 0..5 {
        for (command, times) in &mut sides {
            times.push(output(command)?.trim().parse()?);
        }
    }
    let [ours, by_hand, same_bytes, vercel] = sides.map(|(_, times)| median(times));
    report::ours("A rejected approval as a Rust test", ours);
    report::beside(ours, "Vercel's ai/test", vercel, Target::Ahead(2.0));
    report::beside(ours, "rig wired by hand", by_hand, Target::Within(1.5));
    println!("  by hand, on the very replies that we give, it takes {}", report::time(same_bytes));
    Ok(())
}

pub fn scenarios() -> Result {
    let one = Scenarios::new(SCENARIO)?;
    let mut vercel = || output(&mut node("vercel.ts", one.root.path()));
    let [ours, vercel] = side_by_side(21, [&mut || output(&mut one.command()), &mut vercel])?;
    compare("One scenario, whole process", &ours, "Vercel's", &vercel, Target::Ahead(10.0));

    let many = Scenarios::new(SCENARIO)?;
    many.multiply(MANY)?;
    let mut run_all = || {
        assert!(output(&mut many.command())?.contains(&format!("{MANY} passed")));
        Ok(())
    };
    let [ours, starts] = side_by_side(3, [&mut run_all, &mut || one.start(MANY)])?;
    compare("1,000 scenarios", &ours, "1,000 starts", &starts, Target::Within(2.0));
    Ok(())
}

fn compare(work: &str, ours: &Spent, peer: &str, theirs: &Spent, target: Target) {
    report::ours(work, ours.wall);
    report::beside(ours.wall, peer, theirs.wall, target);
    report::ours("The same, CPU time", ours.cpu);
    report::beside(ours.cpu, peer, theirs.cpu, target);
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
        self.root.path().join(format!("scenarios/case-{number}.{extension}"))
    }

    fn multiply(&self, count: usize) -> Result {
        for number in 1..count {
            for extension in ["scenario", "snap"] {
                fs::copy(self.file(0, extension), self.file(number, extension))?;
            }
        }
        Ok(())
    }

    /// Starts the program this many times in a row, only to list its tests.
    fn start(&self, times: usize) -> Result {
        let mut command = self.command();
        command.arg("--list").stdout(Stdio::null());
        for _ in 0..times {
            assert!(command.status()?.success());
        }
        Ok(())
    }
}
