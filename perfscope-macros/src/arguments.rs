//! What is written between the attribute's parentheses.

use proc_macro2::TokenStream;
use syn::parse::Parser;
use syn::{Attribute, Error, LitStr, Meta, Token, parse_quote};

/// The argument of the attribute that an impl block or trait hands down to its methods.
const INHERITED: &str = "__inherited";

pub(crate) enum Arguments {
    Count { name: Option<LitStr> },
    Skip,
}

impl Arguments {
    pub(crate) fn parse(tokens: TokenStream) -> syn::Result<Self> {
        const EXPECTED: &str = "expected `name = \"...\"` or `skip`";

        if let Ok(name) = syn::parse2::<LitStr>(tokens.clone()) {
            let message = format!("a name is written `name = {}`", name.token());
            return Err(Error::new(name.span(), message));
        }
        let mut parsed = None;
        let parser = syn::meta::parser(|argument| {
            let this = if argument.path.is_ident("name") {
                if !argument.input.peek(Token![=]) {
                    return Err(argument.error("a name is written `name = \"...\"`"));
                }
                let name: LitStr = argument.value()?.parse()?;
                if name.value().is_empty() {
                    return Err(Error::new(name.span(), "a region's name cannot be empty"));
                }
                Self::Count { name: Some(name) }
            } else if argument.path.is_ident("skip") {
                if !argument.input.is_empty() && !argument.input.peek(Token![,]) {
                    return Err(argument.error("`skip` takes no value"));
                }
                Self::Skip
            } else if argument.path.is_ident(INHERITED) {
                Self::Count { name: None }
            } else {
                return Err(argument.error(format_args!("unknown argument: {EXPECTED}")));
            };
            match parsed.replace(this) {
                None => Ok(()),
                Some(_) => Err(argument.error(format_args!("too many arguments: {EXPECTED}"))),
            }
        });
        parser.parse2(tokens)?;
        Ok(parsed.unwrap_or(Self::Count { name: None }))
    }
}

/// The attribute that an impl block or trait puts last on each method.
///
/// A method's own attribute expands earlier and removes this one. That way it overrides even when it
/// is imported under another name or sits in a `cfg_attr`, where the block could not recognise it.
pub(crate) fn inherited() -> Attribute {
    let argument = quote::format_ident!("{INHERITED}");
    parse_quote!(#[::perfscope::counted(#argument)])
}

pub(crate) fn is_inherited(attribute: &Attribute) -> bool {
    is_ours(attribute)
        && matches!(&attribute.meta, Meta::List(list) if list.tokens.to_string() == INHERITED)
}

pub(crate) fn is_ours(attribute: &Attribute) -> bool {
    let segments = attribute.path().segments.iter();
    let path: Vec<String> = segments.map(|segment| segment.ident.to_string()).collect();
    path == ["counted"] || path == ["perfscope", "counted"]
}
