//! A billing agent with one gated tool. `INVOICES` sets the size of its state.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use harness_test::ThreadContext;
use harness_test::prelude::*;

type Invoices = Arc<Mutex<BTreeMap<String, Value>>>;

/// Voids an invoice, once a person agrees.
#[tool(camel_case)]
async fn void_invoice(invoices: &Invoices, cx: &ToolContext, invoice_id: String) -> Result<Value> {
    let voided = cx.confirm(json!({ "invoiceId": invoice_id })).await?;
    if voided {
        invoices.lock().unwrap().insert(invoice_id, json!({ "status": "void" }));
    }
    Ok(json!({ "voided": voided }))
}

/// Names the thread.
#[tool]
fn title(_cx: &ThreadContext) -> String {
    "Invoices".to_owned()
}

pub fn app(env: Env) -> Result<App> {
    let count = std::env::var("INVOICES").map_or(Ok(2), |count| count.parse())?;
    let invoice = |n: u32| {
        (format!("inv-{n}"), json!({ "status": "open", "customer": "Globex", "cents": n * 125 }))
    };
    let invoices = Invoices::new(Mutex::new((1..=count).map(invoice).collect()));
    let billing = ToolLoop::new(&env).tool(void_invoice::tool(&invoices)).command(title::tool());
    let state = move || json!({ "invoices": *invoices.lock().unwrap() });
    Ok(App::new().agent("billing", billing).state(state))
}
