//! Misuse of a macro gets a written message. `TRYBUILD=overwrite` accepts new wording.

#[test]
fn each_misuse_is_explained() {
    trybuild::TestCases::new().compile_fail("tests/misuse/*.rs");
}
