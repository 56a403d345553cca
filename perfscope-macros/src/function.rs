//! A function or method whose body is kept as tokens.
//!
//! A body that is half typed, or uses syntax newer than syn, is then the compiler's to judge.

use proc_macro2::{Delimiter, Group, TokenStream, TokenTree};
use quote::{ToTokens, quote};
use syn::parse::{Parse, ParseStream, Parser};
use syn::{Attribute, Signature, Token, Visibility};

pub(crate) struct Function {
    pub(crate) attributes: Vec<Attribute>,
    visibility: Visibility,
    defaultness: Option<Token![default]>,
    pub(crate) signature: Signature,
    /// The semicolon, for a declaration that has no body.
    pub(crate) body: Result<Body, Token![;]>,
}

/// The braces as they came. Rebuilt ones lose the position of `}`, and the compiler then reports a
/// syntax error there twice.
pub(crate) struct Body(Group);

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
        let group = match input.parse()? {
            TokenTree::Group(group) => group,
            other => return Err(syn::Error::new(other.span(), "expected a body")),
        };
        match group.delimiter() {
            Delimiter::Brace => Ok(Self(group)),
            // A `$body:block` of macro_rules.
            Delimiter::None => syn::parse2(group.stream()),
            _ => Err(syn::Error::new(group.span(), "expected a body")),
        }
    }
}

impl Body {
    /// Replaces the statements with what `rewrite` makes of them, given as a block. Inner attributes
    /// belong to the function, and stay where they are.
    pub(crate) fn rewrite(&mut self, rewrite: impl FnOnce(&Group) -> TokenStream) {
        let split = |input: ParseStream| Ok((input.call(Attribute::parse_inner)?, input.parse()?));
        let (attributes, block) = match split.parse2(self.0.stream()) {
            Ok((attributes, rest)) if !attributes.is_empty() => (attributes, self.in_braces(rest)),
            _ => (Vec::new(), self.0.clone()),
        };
        let statements = rewrite(&block);
        self.0 = self.in_braces(quote!(#(#attributes)* #statements));
    }

    /// The user's braces carry the user's edition, which decides when temporaries drop.
    fn in_braces(&self, statements: TokenStream) -> Group {
        let mut block = Group::new(Delimiter::Brace, statements);
        block.set_span(self.0.span());
        block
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
            Ok(Body(block)) => block.to_tokens(tokens),
            Err(semicolon) => semicolon.to_tokens(tokens),
        }
    }
}
