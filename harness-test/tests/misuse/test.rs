#[harness_test::test]
fn not_async() {}

#[harness_test::test]
async fn takes_an_argument(case: u32) {}

#[harness_test::test(flavor = "multi_thread")]
async fn unknown_option() {}

mod no_app {
    harness_test::scenarios!();
}

fn main() {}
