//! The command line: what it adds to cargo's own check, and a whole audit.

use std::path::PathBuf;
use std::process::Command;

use tempfile::TempDir;

use crate::Result;
use crate::measure::{output, side_by_side, wall_time};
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

    fn cargo_check(&self) -> Result<f64> {
        wall_time(self.package.command("cargo").args(BUILD_SCENARIOS.split(' ')))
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
    let mut send = || wall_time(&mut cli.command("send billing Hello")?);
    let [ours, cargo] = side_by_side(51, [&mut send, &mut || cli.cargo_check()])?;
    report::ours("`send`, with nothing to build", ours);
    report::beside(ours, "cargo's own check", cargo, Target::Plus(0.020));
    Ok(())
}

pub fn audit() -> Result {
    const AUDIT: &str = r#"audit billing --tool voidInvoice
        --input '{"invoiceId": "inv-2201"}' --input '{"invoiceId": "inv-2202"}'
        --sibling addNote '{"text": "checked"}' --as globex"#;
    let cli = Cli::new(Package::Root)?;
    let report: serde_json::Value = output(&mut cli.command(AUDIT)?)?.parse()?;
    let paths = report["paths"].as_array().map_or(0, Vec::len);
    let mut audit = || wall_time(&mut cli.command(AUDIT)?);
    let [ours, cargo] = side_by_side(7, [&mut audit, &mut || cli.cargo_check()])?;
    report::ours(&format!("The audit of one tool on the rig fixture, {paths} paths"), ours);
    let (cargo, verdict) = (report::time(cargo), report::verdict("1 s", ours < 1.0));
    println!("  with cargo's own check ({cargo}); {verdict}");
    Ok(())
}
