//! A function or method whose body is kept as tokens.
//!
//! A body that is half typed, or uses syntax newer than syn, is then the compiler's to judge.

use proc_macro2::TokenStream;
use quote::{ToTokens, quote};
use syn::parse::{Parse, ParseStream};
use syn::{Attribute, Signature, Token, Visibility, braced, token};

pub(crate) struct Function {
    pub(crate) attributes: Vec<Attribute>,
    visibility: Visibility,
    defaultness: Option<Token![default]>,
    pub(crate) signature: Signature,
    /// The semicolon, for a declaration that has no body.
    pub(crate) body: Result<Body, Token![;]>,
}

pub(crate) struct Body {
    pub(crate) braces: token::Brace,
    inner_attributes: Vec<Attribute>,
    pub(crate) statements: TokenStream,
}

impl Parse for Function {
    fn parse(input: ParseStream) -> syn::Result<Self> {
        Ok(Self {
            attributes: input.call(Attribute::parse_outer)?,
            visibility: input.parse()?,
            defaultness: input.parse()?,
            signature: input.parse()?,
            body: match input.parse::<Option<Token![;]>>()? {
                Some(semicolon) => Err(semicolon),
                None => Ok(input.parse()?),
            },
        })
    }
}

impl Parse for Body {
    fn parse(input: ParseStream) -> syn::Result<Self> {
        let content;
        Ok(Self {
            braces: braced!(content in input),
            inner_attributes: content.call(Attribute::parse_inner)?,
            statements: content.parse()?,
        })
    }
}

impl ToTokens for Function {
    fn to_tokens(&self, tokens: &mut TokenStream) {
        let Self {
            attributes,
            visibility,
            defaultness,
            signature,
            body,
        } = self;
        tokens.extend(quote!(#(#attributes)* #visibility #defaultness #signature));
        match body {
            Ok(body) => body.braces.surround(tokens, |tokens| {
                let (attributes, statements) = (&body.inner_attributes, &body.statements);
                tokens.extend(quote!(#(#attributes)* #statements));
            }),
            Err(semicolon) => semicolon.to_tokens(tokens),
        }
    }
}
