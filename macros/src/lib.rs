//! The macros of harness-test, which re-exports them.

mod model;
mod test;
mod tool;

use proc_macro::TokenStream;

/// Makes a tool of a function, which stays callable as it is.
///
/// The doc comment is the tool's description. Each parameter is one of three things:
///
/// | Parameter | Comes from |
/// |---|---|
/// | `order_id: String`, by value | The model. It takes a doc comment, and `serde` and `schemars` attributes |
/// | `cx: &ToolContext` | The loop. With `&ThreadContext`, the function is a command |
/// | `store: &Store`, any other reference | The app, which passes it to `NAME::tool(&store)`, where it is cloned |
///
/// The function may be async. It returns any `Serialize` value, or a `Result` of one.
///
/// `#[tool(name = "refundOrder")]` names the tool, and `#[tool(camel_case)]` writes its name and
/// its arguments' names in camel case.
#[proc_macro_attribute]
pub fn tool(options: TokenStream, item: TokenStream) -> TokenStream {
    tool::expand(options.into(), item.into()).unwrap_or_else(syn::Error::into_compile_error).into()
}

/// Builds a `Model` from replies, each ended by `;`.
///
/// A reply is a chain of `Reply`'s methods, and the input of a `call` may be written as JSON:
/// `text("One moment.").call("voidInvoice", { "invoiceId": id }).when("Void");`
#[proc_macro]
pub fn model(input: TokenStream) -> TokenStream {
    model::expand(input.into()).unwrap_or_else(syn::Error::into_compile_error).into()
}

/// Makes a test of an `async fn`.
///
/// It differs from `#[tokio::test]` in two ways. An error that the test returns is not hidden by
/// the checks at its end. And with `#[harness_test::test(isolated)]`, it runs as a scenario does: in
/// a process of its own, in a scratch folder, with the providers' variables pointing at the mock.
#[proc_macro_attribute]
pub fn test(options: TokenStream, item: TokenStream) -> TokenStream {
    test::test(options.into(), item.into()).unwrap_or_else(syn::Error::into_compile_error).into()
}

/// Writes the `main` of a `harness = false` test target, in which each scenario file is one test.
///
/// `scenarios!(app)` looks in `scenarios/`, and `scenarios!(app, "other")` in another folder of the
/// package.
#[proc_macro]
pub fn scenarios(input: TokenStream) -> TokenStream {
    test::scenarios(input.into()).unwrap_or_else(syn::Error::into_compile_error).into()
}
