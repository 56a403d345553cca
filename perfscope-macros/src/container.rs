//! An impl block or a trait, which hands the attribute down to its methods.

use proc_macro2::{TokenStream, TokenTree};
use quote::{ToTokens, quote};
use syn::parse::discouraged::Speculative;
use syn::parse::{Parse, ParseStream};
use syn::{Attribute, Token, Visibility, braced, token};

use crate::arguments;
use crate::function::Function;

pub(crate) struct Container {
    header: TokenStream,
    braces: token::Brace,
    contents: Vec<Content>,
}

enum Content {
    Method(Box<Function>),
    /// One token of anything else: a constant, a type, a macro call or an inner attribute.
    Other(TokenTree),
}

impl Container {
    pub(crate) fn with_counted_methods(self) -> TokenStream {
        let mut tokens = self.header;
        self.braces.surround(&mut tokens, |tokens| {
            for content in self.contents {
                match content {
                    Content::Method(mut method) => {
                        if method.body.is_ok() && method.signature.constness.is_none() {
                            method.attributes.push(arguments::inherited());
                        }
                        method.to_tokens(tokens);
                    }
                    Content::Other(token) => token.to_tokens(tokens),
                }
            }
        });
        tokens
    }
}

impl Parse for Container {
    fn parse(input: ParseStream) -> syn::Result<Self> {
        let attributes = input.call(Attribute::parse_outer)?;
        let visibility: Visibility = input.parse()?;
        let unsafety: Option<Token![unsafe]> = input.parse()?;
        if !input.peek(Token![impl]) && !input.peek(Token![trait]) {
            return Err(input.error("expected `impl` or `trait`"));
        }
        let mut header = quote!(#(#attributes)* #visibility #unsafety);
        // Braces can also hold a const argument, so the contents are the last token.
        while !is_at_last_token(input) {
            input.parse::<TokenTree>()?.to_tokens(&mut header);
        }

        let inside;
        let braces = braced!(inside in input);
        let mut contents = Vec::new();
        while !inside.is_empty() {
            contents.push(inside.parse()?);
        }
        Ok(Self {
            header,
            braces,
            contents,
        })
    }
}

impl Parse for Content {
    fn parse(input: ParseStream) -> syn::Result<Self> {
        let ahead = input.fork();
        match ahead.parse() {
            Ok(method) => {
                input.advance_to(&ahead);
                Ok(Self::Method(method))
            }
            Err(_) => input.parse().map(Self::Other),
        }
    }
}

fn is_at_last_token(input: ParseStream) -> bool {
    let next = input.cursor().token_tree();
    next.is_none_or(|(_, rest)| rest.eof())
}
