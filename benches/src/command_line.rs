//! The command line: what it adds to cargo's own check, and a whole audit.

use std::path::PathBuf;
use std::process::Command;

use tempfile::TempDir;

use crate::Result;
use crate::measure::{output, side_by_side};
use crate::programs::{BUILD_SCENARIOS, Package, cargo_harness};
use crate::report::{self, Target};

/// `cargo harness` in a package that has nothing to build. Its supervisor stops when this is dropped.
pub struct Cli {
    program: PathBuf,
    package: Package,
    files: TempDir,
}

impl Cli {
    pub fn new(package: Package) -> Result<Self> {
        package.build(BUILD_SCENARIOS, "scenarios")?;
        Ok(Self { program: cargo_harness()?, package, files: TempDir::new()? })
    }

    pub fn command(&self, line: &str) -> Result<Command> {
        let mut command = self.package.command(&self.program);
        command.args(shell_words::split(line)?).env("HARNESS_DIR", self.files.path());
        Ok(command)
    }

    fn cargo_check(&self) -> Result<String> {
        output(self.package.command("cargo").args(BUILD_SCENARIOS.split(' ')))
    }
}

impl Drop for Cli {
    fn drop(&mut self) {
        self.command("stop").and_then(|mut stop| output(&mut stop)).ok();
    }
}

pub fn overhead() -> Result {
    let cli = Cli::new(Package::Project)?;
    output(&mut cli.command("model --text Hello --repeat")?)?;
    let mut send = || output(&mut cli.command("send billing Hello")?);
    let [ours, cargo] = side_by_side(51, [&mut send, &mut || cli.cargo_check()])?;
    report::ours("`send`, with nothing to build", ours.wall);
    report::beside(ours.wall, "cargo's own check", cargo.wall, Target::Plus(0.020));
    Ok(())
}

pub fn audit() -> Result {
    const AUDIT: &str = r#"audit billing --tool voidInvoice
        --input '{"invoiceId": "inv-2201"}' --input '{"invoiceId": "inv-2202"}'
        --sibling addNote '{"text": "checked"}' --as globex"#;
    let cli = Cli::new(Package::Root)?;
    let report: serde_json::Value = output(&mut cli.command(AUDIT)?)?.parse()?;
    let paths = report["paths"].as_array().map_or_default(Vec::len);
    let mut audit = || output(&mut cli.command(AUDIT)?);
    let [ours, cargo] = side_by_side(5, [&mut audit, &mut || cli.cargo_check()])?;
    report::ours(&format!("The audit of one tool on the rig fixture, {paths} paths"), ours.wall);
    let (cpu, cargo) = (report::time(ours.cpu), report::time(cargo.wall));
    println!("  {cpu} of CPU time; cargo's own check is {cargo} of the wait");
    println!("  {}", report::verdict("1 s", ours.wall < 1.0));
    Ok(())
}
