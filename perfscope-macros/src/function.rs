//! A function or method whose body is kept as tokens.
//!
//! A body that is half typed, or uses syntax newer than syn, is then the compiler's to judge.

use proc_macro2::{Delimiter, Group, TokenStream, TokenTree};
use quote::{ToTokens, quote};
use syn::parse::{Parse, ParseStream, Parser};
use syn::{Attribute, Error, Signature, Token, Visibility};

use crate::{attributes, tokens};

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
            other => return Err(Error::new(other.span(), "expected a body")),
        };
        match group.delimiter() {
            Delimiter::Brace => Ok(Self(group)),
            // A `$body:block` of macro_rules.
            Delimiter::None => syn::parse2(group.stream()),
            _ => Err(Error::new(group.span(), "expected a body")),
        }
    }
}

impl Function {
    /// Whether it is so small that the compiler would offer it for inlining everywhere. That is done
    /// only for a function that makes no call, as a counted one does, unless it has `#[inline]`.
    pub(crate) fn is_likely_inlined(&self) -> bool {
        const MOST_TOKENS: usize = 48;
        const HARMLESS: &[&str] = &["cfg", "deprecated", "doc", "must_use", "track_caller"];
        fn length(stream: TokenStream) -> usize {
            let of_tree = |tree: TokenTree| match tree {
                TokenTree::Group(group) => 1 + length(group.stream()),
                _ => 1,
            };
            stream.into_iter().map(of_tree).sum()
        }
        let is_harmless = |attribute: &Attribute| {
            attributes::is_any_of(attribute, HARMLESS)
                || attributes::is_any_of(attribute, attributes::LINT_LEVELS)
        };
        // A body that starts with `#` may have an inner `inline` of its own.
        let is_small = |Body(block): &Body| {
            length(block.stream()) <= MOST_TOKENS && !block.stream().to_string().starts_with('#')
        };
        self.signature.asyncness.is_none()
            && self.signature.abi.is_none()
            && self.attributes.iter().all(is_harmless)
            && self.body.as_ref().is_ok_and(is_small)
    }

    pub(crate) fn check_countable(&self) -> syn::Result<()> {
        if let Some(constness) = self.signature.constness {
            let message = "a `const fn` cannot be counted, because it may run at compile time";
            return Err(Error::new(constness.span, message));
        }
        if let Some(naked) = self.attributes.iter().find(|a| attributes::is_naked(a)) {
            let message = "a naked function cannot be counted, because it may hold only assembly";
            return Err(Error::new_spanned(naked, message));
        }
        if let Err(semicolon) = &self.body {
            let message = "there is no body to count: put `#[counted]` on the implementation";
            return Err(Error::new(semicolon.span, message));
        }
        Ok(())
    }
}

impl Body {
    /// Replaces the statements with what `rewrite` makes of them, given as a block. Inner attributes
    /// belong to the function, and stay where they are.
    pub(crate) fn rewrite(&mut self, rewrite: impl FnOnce(Group) -> TokenStream) {
        let split = |input: ParseStream| {
            let attributes = input.call(Attribute::parse_inner)?;
            Ok((attributes, input.parse::<TokenStream>()?))
        };
        let (attributes, block) = match split.parse2(self.0.stream()) {
            Ok((attributes, rest)) if !attributes.is_empty() => {
                let rest = rest.into_iter().map(tokens::keep_precedence).collect();
                (attributes, tokens::regroup(&self.0, rest))
            }
            _ => (Vec::new(), self.0.clone()),
        };
        let statements = rewrite(block);
        self.0 = tokens::regroup(&self.0, quote!(#(#attributes)* #statements));
    }
}

impl ToTokens for Function {
    fn to_tokens(&self, output: &mut TokenStream) {
        let Self {
            attributes,
            visibility,
            defaultness,
            signature,
            body,
        } = self;
        let signature = tokens::keep_all_precedence(signature.to_token_stream());
        output.extend(quote!(#(#attributes)* #visibility #defaultness #signature));
        match body {
            Ok(Body(block)) => block.to_tokens(output),
            Err(semicolon) => semicolon.to_tokens(output),
        }
    }
}
