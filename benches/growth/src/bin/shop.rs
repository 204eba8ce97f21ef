//! A user's small app, as a scenario target. `SHOP_ORDERS` and `SHOP_FILES` size its state.

use std::sync::{Arc, Mutex};

use harness_test::files_in;
use harness_test::prelude::*;

type Orders = Arc<Mutex<Value>>;

/// Refunds an order, once a person agrees.
#[tool]
async fn refund(orders: &Orders, cx: &ToolContext, order: String) -> Result<bool> {
    let agreed = cx.confirm(json!({ "order": order })).await?;
    if agreed {
        let refunds = &mut orders.lock().unwrap()[&order]["refunds"];
        *refunds = (refunds.as_u64().unwrap_or(0) + 1).into();
    }
    Ok(agreed)
}

/// Writes every note anew.
#[tool]
fn write_notes(word: String, files: usize, lines: usize) -> Result<()> {
    let text: String = (0..lines).map(|line| format!("{word} {line}\n")).collect();
    Ok((0..files).try_for_each(|file| std::fs::write(format!("note-{file}.txt"), &text))?)
}

fn size(variable: &str) -> usize {
    std::env::var(variable).map_or_default(|size| size.parse().expect("a size is a number"))
}

/// An order takes 250 bytes of JSON.
fn order(number: usize) -> (String, Value) {
    let order = json!({
        "id": format!("{number:08x}-7c1d-4e0a-9b52-3f6a81d0c4e7"),
        "placed": "2026-03-04T05:06:07Z",
        "note": "Leave it by the door. ".repeat(6),
        "total": 19.99,
        "refunds": 0,
    });
    (format!("o{number}"), order)
}

fn app(env: Env) -> Result<App> {
    write_notes("draft".into(), size("SHOP_FILES"), 5)?;
    let orders = Orders::new(Mutex::new((0..size("SHOP_ORDERS").max(1)).map(order).collect()));
    let shop = ToolLoop::new(&env).tool(refund::tool(&orders)).tool(write_notes::tool());
    let files = files_in(env.dir());
    Ok(App::new().agent("shop", shop).state(move || -> Result<Value> {
        Ok(json!({ "orders": *orders.lock().unwrap(), "files": files()? }))
    }))
}

harness_test::scenarios!(app);
