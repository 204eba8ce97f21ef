//! Which adapter a package wants, by the framework that it depends on.

use std::path::Path;

use toml_edit::Item;

use crate::project::manifest_in;

pub(super) struct Adapter {
    pub(super) name: &'static str,
    /// Its folder in the repository.
    pub(super) folder: &'static str,
    /// The `app` to start from, where the framework's agent can be built with no choices made.
    pub(super) app: Option<&'static str>,
    framework: &'static str,
    /// What the framework's compatible versions start with.
    series: &'static str,
}

const ADAPTERS: &[Adapter] = &[
    Adapter {
        name: "harness-test-rig",
        folder: "adapters/rig",
        app: Some(include_str!("templates/rig.rs")),
        framework: "rig",
        series: "0.44.",
    },
    Adapter {
        name: "harness-test-adk",
        folder: "adapters/adk",
        app: None,
        framework: "adk-rust",
        series: "2.",
    },
];

impl Adapter {
    pub(super) fn for_package(package: &Path) -> Option<&'static Self> {
        ADAPTERS.iter().find(|adapter| {
            required_version(package, adapter.framework).is_some_and(|version| {
                format!("{}.", version.trim_start_matches(['^', '=', '~']))
                    .starts_with(adapter.series)
            })
        })
    }
}

/// The version of `name` that `package` asks for, by itself or through its workspace.
fn required_version(package: &Path, name: &str) -> Option<String> {
    let version = |it: &Item| Some(it.as_str().or_else(|| it.get("version")?.as_str())?.to_owned());
    let manifest = manifest_in(package).ok()??;
    let dependency = manifest.get("dependencies")?.get(name)?;
    if dependency.get("workspace").is_none() {
        return version(dependency);
    }
    let workspace =
        package.ancestors().find_map(|folder| manifest_in(folder).ok()??.remove("workspace"))?;
    version(workspace.get("dependencies")?.get(name)?)
}
