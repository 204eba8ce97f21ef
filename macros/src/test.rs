//! `#[test]` and `scenarios!`.

use proc_macro2::TokenStream;
use quote::quote;
use syn::parse::{ParseStream, Parser};
use syn::{Expr, Ident, ItemFn, LitStr, Token};

pub(crate) fn test(options: TokenStream, item: TokenStream) -> syn::Result<TokenStream> {
    let runner = match syn::parse2::<Option<Ident>>(options.clone()) {
        Ok(None) => quote!(test),
        Ok(Some(option)) if option == "isolated" => quote!(isolated_test),
        _ => {
            return Err(syn::Error::new_spanned(
                options,
                "the only option is `isolated`, which runs the test in a process of its own",
            ));
        }
    };
    let ItemFn { attrs, vis, mut sig, block, .. } = syn::parse2(item)?;
    if sig.asyncness.take().is_none() {
        return Err(syn::Error::new_spanned(sig.fn_token, "this test must be an `async fn`"));
    }
    if !sig.inputs.is_empty() {
        return Err(syn::Error::new_spanned(
            sig.inputs,
            "a test takes no arguments; for cases, put `#[rstest]` above this attribute",
        ));
    }
    let output = &sig.output;
    Ok(quote! {
        #[::core::prelude::v1::test]
        #(#attrs)*
        #vis #sig {
            async fn body() #output #block
            ::harness_test::__runner::#runner(body())
        }
    })
}

pub(crate) fn scenarios(input: TokenStream) -> syn::Result<TokenStream> {
    let arguments = |input: ParseStream<'_>| {
        let app: Expr = input
            .parse()
            .map_err(|_| input.error("name your `app` function, as in `scenarios!(app)`"))?;
        let folder = if input.parse::<Option<Token![,]>>()?.is_some() {
            input.parse::<Option<LitStr>>()?
        } else {
            None
        };
        Ok((app, folder.map_or("scenarios".to_owned(), |folder| folder.value())))
    };
    let (app, folder) = arguments.parse2(input)?;
    Ok(quote! {
        // A Rust test may take this file as a module, to reach the same app.
        #[allow(dead_code)]
        pub(crate) fn scenario_app(env: ::harness_test::Env) -> ::harness_test::__runner::BuildingApp {
            ::harness_test::__runner::as_in_a_worker(#app, env)
        }

        #[allow(dead_code)]
        fn main() -> ::std::process::ExitCode {
            ::harness_test::__runner::scenarios_main(#app, ::core::env!("CARGO_MANIFEST_DIR"), #folder)
        }

        // Only the standard harness runs this, and it would otherwise pass with no tests.
        #[::core::prelude::v1::test]
        fn scenarios_need_their_own_harness() {
            ::core::assert!(
                ::core::module_path!() != ::core::env!("CARGO_CRATE_NAME"),
                "no scenario ran: add this to Cargo.toml\n\n[[test]]\nname = \"{}\"\nharness = false\n",
                ::core::env!("CARGO_CRATE_NAME"),
            );
        }
    })
}
