use harness_test::prelude::*;

/// Lists the caller's orders.
#[tool]
fn list_orders(cx: &ToolContext) -> Vec<&'static str> {
    shop::orders(cx.identity().scope["workspaceId"].as_str().unwrap_or_default())
}

/// Refunds an order, once a person agrees.
#[tool]
async fn refund(cx: &ToolContext, order: Value) -> Result<Value> {
    let refunded = cx.confirm(json!({ "order": order })).await?;
    Ok(json!({ "refunded": refunded }))
}

fn app(env: Env) -> App {
    let tools = ToolLoop::new(&env).tool(list_orders::tool()).tool(refund::tool());
    App::new()
        .agent("assistant", tools.with_attachments())
        .persona("acme", "ada", json!({ "workspaceId": "acme" }))
        .persona("globex", "hank", json!({ "workspaceId": "globex" }))
}

harness_test::scenarios!(app);
