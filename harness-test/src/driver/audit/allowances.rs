//! `--allow CHECK:PATH`: the findings that the user knows of, and accepts.

use super::report::Finding;
use super::target::Target;

/// The check, and the path unless it is allowed on all.
pub(super) fn parse(allowance: &str) -> (&str, Option<&str>) {
    allowance.split_once(':').map_or((allowance, None), |(check, path)| (check, Some(path)))
}

/// Marks each finding whose paths are all allowed. Returns the warnings.
pub(super) fn apply(target: &Target, findings: &mut [Finding]) -> Vec<String> {
    let paths_of =
        |finding: &Finding| [std::slice::from_ref(&finding.path), &finding.other_paths].concat();
    let covers = |allowance: &str, check: &str, path: &str| {
        let (allowed, only) = parse(allowance);
        allowed == check && only.is_none_or(|only| only == path)
    };
    for finding in findings.iter_mut() {
        let is_allowed =
            |path: &String| target.allow.iter().any(|it| covers(it, &finding.check, path));
        finding.allowed = paths_of(finding).iter().all(is_allowed);
    }
    let warning = |allowance: &String| {
        let (check, only) = parse(allowance);
        let found = findings.iter().filter(|finding| finding.check == check).flat_map(paths_of);
        let covered: Vec<_> = found.filter(|path| covers(allowance, check, path)).collect();
        match (only, &covered[..]) {
            (Some(path), _) if !target.wants(path) => None,
            (_, []) => Some(format!("`--allow {allowance}` matches no finding: remove it")),
            (Some(_), _) => None,
            (None, paths) => {
                let exact: Vec<_> =
                    paths.iter().map(|path| format!("--allow {check}:{path}")).collect();
                Some(format!(
                    "`--allow {check}` also accepts that fault on any path where it comes later: write `{}`",
                    exact.join(" ")
                ))
            }
        }
    };
    target.allow.iter().filter_map(warning).map(|text| format!("warning: {text}")).collect()
}
