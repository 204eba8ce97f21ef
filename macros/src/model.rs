//! `model!`: each statement is a chain of `Reply`'s methods.

use proc_macro2::{Delimiter, TokenStream, TokenTree};
use quote::{quote, quote_spanned};
use syn::parse::{Parse, ParseStream, Parser};
use syn::punctuated::Punctuated;
use syn::{Ident, Token};

/// The methods, for the message that a misspelt one gets.
const METHODS: &str = "text, json, reasoning, call, compute, usage, chunking, error, retry_after, body, cut, \
                       stream_error, truncate, delay, hold, when, when_no_tools, repeat, optional, unlisted";

pub(crate) fn expand(input: TokenStream) -> syn::Result<TokenStream> {
    let replies = Punctuated::<Reply, Token![;]>::parse_terminated.parse2(input)?;
    let replies = replies.iter().map(|Reply(chain)| chain);
    Ok(quote!(::harness_test::Model::new() #(.reply(#replies))*))
}

struct Reply(TokenStream);

impl Parse for Reply {
    fn parse(input: ParseStream<'_>) -> syn::Result<Self> {
        // With this span, a reply that goes unused is pointed at, and not the whole macro.
        let mut chain = quote_spanned!(input.span()=> ::harness_test::Reply::new());
        loop {
            let method: Ident = input
                .parse()
                .map_err(|_| input.error("expected a reply, such as `text(\"Hello\")`"))?;
            if !METHODS.split(", ").any(|known| method == known) {
                return Err(syn::Error::new(
                    method.span(),
                    format!("a reply has no `{method}`; it has {METHODS}"),
                ));
            }
            let arguments;
            syn::parenthesized!(arguments in input);
            let arguments = with_json(&method, arguments.parse()?)?;
            chain.extend(quote!(.#method(#arguments)));
            if input.is_empty() || input.peek(Token![;]) {
                return Ok(Self(chain));
            }
            input.parse::<Token![.]>().map_err(|_| {
                input.error("expected `;` before the next reply, or `.` to go on with this one")
            })?;
        }
    }
}

/// Lets the value of `call` and `json` be written as JSON.
fn with_json(method: &Ident, arguments: TokenStream) -> syn::Result<TokenStream> {
    if method != "call" && method != "json" {
        return Ok(arguments);
    }
    let is_comma =
        |token: &TokenTree| matches!(token, TokenTree::Punct(punct) if punct.as_char() == ',');
    let mut tokens: Vec<_> = arguments.into_iter().collect();
    tokens.pop_if(|token| is_comma(token));
    if method == "call" && !tokens.iter().any(is_comma) {
        return Err(syn::Error::new(
            method.span(),
            "`call` takes a tool and its input, as in `call(\"search\", { \"query\": \"keyboard\" })`",
        ));
    }
    let is_literal = match &tokens[..] {
        [.., before, TokenTree::Group(group)] => {
            is_comma(before) && group.delimiter() != Delimiter::Parenthesis
        }
        [TokenTree::Group(group)] => group.delimiter() != Delimiter::Parenthesis,
        _ => false,
    };
    let literal = tokens
        .pop_if(|_| is_literal)
        .map(|literal| quote!(::harness_test::prelude::json!(#literal)));
    Ok(quote!(#(#tokens)* #literal))
}
