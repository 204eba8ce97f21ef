//! The examples of docs/rust-api.md and docs/audit.md.

use fixture_apps::billing::app;
use harness_test::prelude::*;
use rstest::rstest;

#[rstest]
#[case::yes(true, &["/invoices/inv-2201/status"])]
#[case::no(false, &[])]
#[harness_test::test]
async fn only_a_yes_voids(#[case] approved: bool, #[case] changed: &[&str]) -> Result<()> {
    let runtime = create_test_runtime(app, Model::new()).await?;
    let client = runtime.client("globex")?;
    let call = client.call("billing", "voidInvoice", json!({ "invoiceId": "inv-2201" }));
    call.resume(json!({ "approved": approved })).await?.assert_changes(changed);
    Ok(())
}

#[harness_test::test]
async fn a_script_has_parts_routes_and_computed_replies() -> Result<()> {
    let model = model! {
        reasoning("Look first.").call("listInvoices", {}).call("addNote", { "text": "looked" });
        compute(|request| Reply::new().text(format!("{} messages", request.messages.len())));
        text("Bonjour.").when("fr-CA").repeat();
    };
    let runtime = create_test_runtime(app, model).await?;
    let thread = runtime.client("globex")?.new_thread("billing")?;

    let turn = thread.send("What is open?").await?.wait_until_idle().await?;
    turn.assert_tools(&["listInvoices", "addNote"]).assert_changes(&["/memos/0"]);
    turn.tool("addNote").assert_output(json!({ "added": true }));
    assert!(runtime.requests()[0].system.contains("hank"));

    let message = UserMessage::new("Merci").client_data(json!({ "locale": "fr-CA" }));
    let turn = thread.send(message).await?.wait_until_idle().await?;
    assert_eq!(turn.answer.as_deref(), Some("Bonjour."));
    Ok(())
}

#[harness_test::test]
async fn a_held_reply_keeps_the_thread_busy() -> Result<()> {
    let model = model! { text("First.").hold(); text("Second."); };
    let runtime = create_test_runtime(app, model).await?;
    let thread = runtime.client("globex")?.new_thread("billing")?;

    thread.send("One").await?.wait_until_started().await?;
    let queued = thread.queue("Two").await?;
    queued.turn().assert_outcome(Outcome::Queued);
    runtime.model().release();
    queued.wait_until_idle().await?.assert_outcome(Outcome::Completed);
    Ok(())
}

#[test]
fn every_path_through_the_void_is_sound() -> Result<()> {
    harness_test::audit(app, "billing")
        .tool("voidInvoice", json!({ "invoiceId": "inv-2201" }))
        .persona("globex")
        .run()?
        .assert_passed();
    Ok(())
}
