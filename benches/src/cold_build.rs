//! A cold debug build of the library, beside the crates that a user would take in its place.

use std::collections::BTreeSet;

use tempfile::TempDir;

use crate::Result;
use crate::measure::{output, side_by_side};
use crate::programs::Package;
use crate::report::{self, Target};

pub fn run() -> Result {
    output(Package::Benches.command("cargo").arg("fetch"))?;
    let (crates, ours) = build("ours")?;
    report::ours(&format!("Cold debug build, CPU time, {crates} crates"), ours);
    for (peer, most) in [("wiremock", 1.0), ("llmposter", 0.5)] {
        let (crates, theirs) = build(peer)?;
        let peer = format!("the {crates} crates with {peer}");
        report::beside(ours, &peer, theirs, Target::Within(most));
    }
    Ok(())
}

/// The number of crates that the package brings, and the time to build them.
fn build(name: &str) -> Result<(usize, f64)> {
    let (package, target) = (format!("--package=cold-{name}"), TempDir::new()?);
    let mut tree = Package::Benches.command("cargo");
    let tree = output(tree.args(["tree", &package, "--edges=normal,build", "--prefix=none"]))?;
    let crates: BTreeSet<_> = tree.lines().skip(1).map(|it| it.trim_end_matches(" (*)")).collect();

    let mut cargo = Package::Benches.command("cargo");
    cargo.args(["build", "--offline", &package]).env("CARGO_TARGET_DIR", target.path());
    // The library is a path dependency here. From a registry, it is not built incrementally.
    cargo.env("CARGO_INCREMENTAL", "0").env("RUSTC_WRAPPER", "");
    let [spent] = side_by_side(1, [&mut || output(&mut cargo)])?;
    Ok((crates.len(), spent.cpu))
}
