//! `#[tool]`: from a function's signature to a `Tool`.

use proc_macro2::{Span, TokenStream};
use quote::{ToTokens, format_ident, quote, quote_spanned};
use syn::ext::IdentExt;
use syn::parse::Parser;
use syn::spanned::Spanned;
use syn::{Attribute, Error, Expr, FnArg, Ident, ItemFn, Lit, LitStr, Meta, Pat, Result, Type};

#[derive(Default)]
struct Options {
    name: Option<LitStr>,
    camel_case: bool,
}

/// The parameters, sorted by who supplies them.
#[derive(Default)]
struct Parameters {
    /// From the loop.
    context: Option<Type>,
    /// From the app, when it makes the tool.
    state: Vec<(Ident, Type)>,
    /// From the model: the fields of the input.
    fields: Vec<TokenStream>,
    is_flattened: bool,
    /// What to pass for each, in order.
    arguments: Vec<TokenStream>,
}

pub(crate) fn expand(options: TokenStream, item: TokenStream) -> Result<TokenStream> {
    let options = Options::parse(options)?;
    let mut function: ItemFn = syn::parse2(item.clone())
        .map_err(|_| Error::new_spanned(item, "`#[tool]` goes on a function"))?;
    if !function.sig.generics.params.is_empty() {
        let message = "a tool cannot be generic: its schema comes from its parameters' types";
        return Err(Error::new_spanned(&function.sig.generics, message));
    }
    let Parameters { context, state, fields, is_flattened, arguments } =
        Parameters::take(&mut function)?;
    let (visibility, ident) = (&function.vis, &function.sig.ident);
    let name = options.tool_name(ident)?;
    let description = description(&function.attrs).ok_or_else(|| {
        Error::new_spanned(ident, "a tool needs a doc comment: it is what the model is told")
    })?;

    let rename = options.camel_case.then(|| quote!(#[serde(rename_all = "camelCase")]));
    // serde cannot tell an unknown field from one of a flattened struct's.
    let strict = (!is_flattened).then(|| quote!(#[serde(deny_unknown_fields)]));
    let generics = context.is_none().then(|| quote!(<__Context: Send + 'static>));
    let context = context.map_or_else(|| quote!(__Context), ToTokens::into_token_stream);
    let (names, types): (Vec<_>, Vec<_>) = state.into_iter().unzip();
    let owned = names.iter().zip(&types).map(|(name, ty)| {
        // As a function, `clone` is not one that clippy would have the user leave out for a `Copy` type.
        let clone = quote_spanned!(ty.span()=> ::harness_test::__tool::owned::<#ty>);
        quote!(let #name = #clone(#name);)
    });
    let wait = function.sig.asyncness.map(|_| quote!(.await));
    let output = quote_spanned! {function.sig.output.span()=>
        ::harness_test::__tool::Returned(#ident(#(#arguments),*) #wait).into_output()
    };
    let doc = format!("Makes the tool `{name}`.");
    Ok(quote! {
        #function

        // Types and functions are named apart, so the function stays as it was written.
        #[doc = #doc]
        #[allow(non_camel_case_types)]
        #visibility enum #ident {}

        impl #ident {
            #[doc = #doc]
            #visibility fn tool #generics(#(#names: &#types),*) -> ::harness_test::Tool<#context> {
                #[allow(unused_imports)]
                use ::harness_test::__tool::Infallible as _;

                #[derive(::harness_test::__tool::serde::Deserialize)]
                #[derive(::harness_test::__tool::schemars::JsonSchema)]
                #[serde(crate = "::harness_test::__tool::serde")]
                #[schemars(crate = "::harness_test::__tool::schemars")]
                #rename
                #strict
                struct __Input { #(#fields),* }

                #(#owned)*
                let __state = ::std::sync::Arc::new((#(#names,)*));
                ::harness_test::Tool::typed(#name, #description, move |__cx, __input: __Input| {
                    let __state = __state.clone();
                    async move {
                        let (#(#names,)*) = &*__state;
                        #output
                    }
                })
            }
        }
    })
}

impl Options {
    fn parse(tokens: TokenStream) -> Result<Self> {
        let mut options = Self::default();
        let parser = syn::meta::parser(|option| {
            if option.path.is_ident("name") {
                options.name = Some(option.value()?.parse()?);
            } else if option.path.is_ident("camel_case") {
                options.camel_case = true;
            } else {
                return Err(option.error("`#[tool]` takes `name = \"...\"` and `camel_case`"));
            }
            Ok(())
        });
        parser.parse2(tokens)?;
        Ok(options)
    }

    fn tool_name(&self, function: &Ident) -> Result<String> {
        let (name, span) = match &self.name {
            Some(name) => (name.value(), name.span()),
            None if self.camel_case => (camel_case(&function.unraw().to_string()), function.span()),
            None => (function.unraw().to_string(), function.span()),
        };
        let is_allowed = |c: char| c.is_ascii_alphanumeric() || c == '_' || c == '-';
        if !(1..=64).contains(&name.len()) || !name.chars().all(is_allowed) {
            let message =
                "providers take a tool name of 1 to 64 ASCII letters, digits, `_` and `-`";
            return Err(Error::new(span, message));
        }
        Ok(name)
    }
}

impl Parameters {
    /// Reads the parameters, and takes off them the attributes that belong on the input's fields.
    fn take(function: &mut ItemFn) -> Result<Self> {
        let mut parameters = Self::default();
        for parameter in &mut function.sig.inputs {
            let FnArg::Typed(parameter) = parameter else {
                let message = "a tool cannot take `self`: make it a free function, and take the \
                               app's state by reference, as in `store: &Store`";
                return Err(Error::new_spanned(parameter, message));
            };
            let is_for_field = |attribute: &mut Attribute| {
                ["doc", "serde", "schemars"].iter().any(|name| attribute.path().is_ident(name))
            };
            let attributes: Vec<_> = parameter.attrs.extract_if(.., is_for_field).collect();
            parameters.add(&attributes, &parameter.pat, &parameter.ty)?;
        }
        Ok(parameters)
    }

    fn add(&mut self, attributes: &[Attribute], pattern: &Pat, ty: &Type) -> Result<()> {
        let refuse = |message: &str| Err(Error::new_spanned(ty, message));
        let argument = match ty {
            Type::Reference(reference) if reference.mutability.is_some() => {
                return refuse("calls run side by side, so state is shared: put it in a `Mutex`");
            }
            Type::Reference(reference) => match &*reference.elem {
                borrowed if is_context(borrowed) => {
                    self.context = Some(borrowed.clone());
                    quote!(&__cx)
                }
                borrowed if matches!(borrowed, Type::Slice(_)) || is_named(borrowed, "str") => {
                    return refuse(
                        "a reference is the app's state: take the model's arguments by value, as \
                         a `String` or a `Vec`",
                    );
                }
                borrowed => {
                    let name =
                        format_ident!("state_{}", self.state.len(), span = Span::mixed_site());
                    self.state.push((name.clone(), borrowed.clone()));
                    name.into_token_stream()
                }
            },
            _ if is_context(ty) => return refuse("take the context by reference, with `&`"),
            Type::ImplTrait(_) => return refuse("name the type: the schema comes from it"),
            _ => {
                let Pat::Ident(syn::PatIdent { ident, .. }) = pattern else {
                    let message = "name this parameter: the model passes it by its name";
                    return Err(Error::new_spanned(pattern, message));
                };
                self.is_flattened |= attributes.iter().any(is_flatten);
                self.fields.push(quote!(#(#attributes)* #ident: #ty));
                quote!(__input.#ident)
            }
        };
        self.arguments.push(argument);
        Ok(())
    }
}

fn is_named(ty: &Type, name: &str) -> bool {
    matches!(ty, Type::Path(ty) if ty.path.segments.last().is_some_and(|last| last.ident == name))
}

fn is_context(ty: &Type) -> bool {
    is_named(ty, "ToolContext") || is_named(ty, "ThreadContext")
}

fn is_flatten(attribute: &Attribute) -> bool {
    let Meta::List(list) = &attribute.meta else { return false };
    list.tokens.clone().into_iter().any(|token| token.to_string() == "flatten")
}

fn description(attributes: &[Attribute]) -> Option<String> {
    let lines = attributes.iter().filter(|attribute| attribute.path().is_ident("doc")).filter_map(
        |attribute| match &attribute.meta.require_name_value().ok()?.value {
            Expr::Lit(syn::ExprLit { lit: Lit::Str(line), .. }) => Some(line.value()),
            _ => None,
        },
    );
    let lines: Vec<_> = lines.map(|line| line.trim_prefix(' ').to_owned()).collect();
    Some(lines.join("\n").trim().to_owned()).filter(|text| !text.is_empty())
}

fn camel_case(snake_case: &str) -> String {
    let mut words = snake_case.split('_').filter(|word| !word.is_empty());
    let mut name = words.next().unwrap_or_default().to_owned();
    for mut letters in words.map(str::chars) {
        name.extend(letters.next().map(|first| first.to_ascii_uppercase()));
        name.extend(letters);
    }
    name
}
