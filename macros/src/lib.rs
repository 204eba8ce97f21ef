//! The macros of harness-test, which re-exports them.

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
