//! Traces that version 1 of the format has stored. Every later release must open them, so a change
//! that fails these tests needs a new version, and the files are never made anew.

use std::collections::BTreeSet;

use rstest::rstest;
use serde_json::Value;
use tempfile::TempDir;

use crate::common::{failures, scenarios_in};
use crate::{harness, here, printed, read};

#[rstest]
#[case("void", "verified: 27 lines, 2 outcomes, 1 expect, 0 audits\n")]
#[case("tour", "verified: 139 lines, 10 outcomes, 3 expects, 0 audits\n")]
#[case("audit", "verified: 126 lines, 10 outcomes, 0 expects, 1 audit\n")]
#[case("journal", "verified: 26 lines, 2 outcomes, 0 expects, 0 audits\n")]
fn it_verifies(#[case] name: &str, #[case] expected: &str) {
    let mut verify = harness(here("v1"), &["verify", &format!("{name}.ndjson"), "--output=text"]);
    assert_eq!(printed(&mut verify, 0), expected);
}

#[rstest]
fn it_reads_as_it_did(#[values("void", "tour", "journal")] name: &str) {
    let mut trace = harness(here("v1"), &["trace", &format!("{name}.ndjson"), "--format=pretty"]);
    insta::assert_snapshot!(format!("timeline-{name}"), printed(&mut trace, 0));
}

/// An optional field that was renamed would still be read, as absent.
#[test]
fn this_release_still_writes_every_field() {
    let store = TempDir::new().unwrap();
    let mut tour = scenarios_in(&here("project"));
    failures(tour.args(["--exact", "tour"]).env("HARNESS_DIR", store.path()));

    let written = fields(&read(store.path().join("traces/scenarios/tour.ndjson")));
    let stored = fields(&read(here("v1/tour.ndjson")));
    assert_eq!(Vec::from_iter(stored.difference(&written)), [""; 0]);
}

/// The path of each field of each kind of line, without those that the app or a verb chooses.
fn fields(trace: &str) -> BTreeSet<String> {
    const NOT_OURS: &[&str] = &["value", "payload", "resumeSchema", "inputSchema", "output", "to"];
    fn visit(value: &Value, at: &str, found: &mut BTreeSet<String>) {
        let at = format!("{at}({})", value["type"].as_str().unwrap_or_default());
        value.as_array().into_iter().flatten().for_each(|item| visit(item, &at, found));
        for (name, field) in value.as_object().into_iter().flatten() {
            found.insert(format!("{at}/{name}"));
            if !NOT_OURS.contains(&name.as_str()) {
                visit(field, &format!("{at}/{name}"), found);
            }
        }
    }
    let mut found = BTreeSet::new();
    trace.lines().for_each(|line| visit(&serde_json::from_str(line).unwrap(), "", &mut found));
    found
}
