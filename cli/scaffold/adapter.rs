//! Which adapter a package wants, by the framework that it depends on.

use std::path::Path;

use semver::{Version, VersionReq};
use toml_edit::{DocumentMut, Item};

use crate::project::manifest_in;

pub(super) struct Adapter {
    pub(super) name: &'static str,
    /// Its folder in the repository.
    pub(super) folder: &'static str,
    /// The `app` to start from, where the framework's agent can be built with no choices made.
    pub(super) app: Option<&'static str>,
    framework: &'static str,
    /// A part of the framework that a package may depend on in place of the whole.
    core: &'static str,
}

/// A link to our own workspace's manifest, which has the version that each adapter is built on.
const WORKSPACE: &str = include_str!("workspace.toml");

const ADAPTERS: &[Adapter] = &[
    Adapter {
        name: "harness-test-rig",
        folder: "adapters/rig",
        app: Some(include_str!("templates/rig.rs")),
        framework: "rig",
        core: "rig-core",
    },
    Adapter {
        name: "harness-test-adk",
        folder: "adapters/adk",
        app: None,
        framework: "adk-rust",
        core: "adk-core",
    },
];

impl Adapter {
    pub(super) fn for_package(package: &Path) -> Option<&'static Self> {
        ADAPTERS.iter().find(|adapter| {
            required_version(package, adapter.framework).is_some_and(|it| adapter.fits(&it))
        })
    }

    /// What to tell a package that has a framework, in a version that its adapter does not fit.
    pub(super) fn misfit_in(package: &Path) -> Option<String> {
        ADAPTERS.iter().find_map(|adapter| {
            let mut names = [adapter.framework, adapter.core].into_iter();
            let (name, required) =
                names.find_map(|name| Some((name, required_version(package, name)?)))?;
            (!adapter.fits(&required)).then(|| {
                format!(
                    "{} fits {} {}, and this package is on {name} {required}, so it was not added: \
                     upgrade, or point your client at `env.model_url()` and implement `Agent`",
                    adapter.name,
                    adapter.framework,
                    adapter.built_on()
                )
            })
        })
    }

    fn built_on(&self) -> String {
        let workspace: DocumentMut = WORKSPACE.parse().expect("cargo has read it");
        version(&workspace["workspace"]["dependencies"][self.framework]).expect("it has a version")
    }

    /// Whether one version of the framework can serve both the adapter and this requirement.
    fn fits(&self, required: &str) -> bool {
        let (Ok(ours), Ok(theirs)) = (self.built_on().parse(), required.parse()) else {
            return false;
        };
        let both: [VersionReq; 2] = [ours, theirs];
        let mut bounds = both.iter().flat_map(|requirement| &requirement.comparators);
        bounds.any(|bound| {
            let lowest =
                Version::new(bound.major, bound.minor.unwrap_or(0), bound.patch.unwrap_or(0));
            both.iter().all(|requirement| requirement.matches(&lowest))
        })
    }
}

fn version(dependency: &Item) -> Option<String> {
    Some(dependency.as_str().or_else(|| dependency.get("version")?.as_str())?.to_owned())
}

/// The version of `name` that `package` asks for, by itself or through its workspace.
fn required_version(package: &Path, name: &str) -> Option<String> {
    let manifest = manifest_in(package).ok()??;
    let dependency = manifest.get("dependencies")?.get(name)?;
    if dependency.get("workspace").is_none() {
        return version(dependency);
    }
    let workspace =
        package.ancestors().find_map(|folder| manifest_in(folder).ok()??.remove("workspace"))?;
    version(workspace.get("dependencies")?.get(name)?)
}
