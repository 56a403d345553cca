//! Finds the span that `#[tracing::instrument]` has put in a function, so that the two attributes
//! can share one region.

use proc_macro2::{Span, TokenStream, TokenTree};
use quote::{ToTokens, quote_spanned};

use crate::function::Function;

/// The variable that holds the span.
const SPAN_VARIABLE: &str = "__tracing_attr_span";

/// An expression for the line that the span's metadata gives. `line!` takes that from the macro
/// call that made its token, so this one borrows the position of a token of `#[instrument]`'s.
pub(crate) fn span_line(function: &Function) -> Option<TokenStream> {
    let position: Span = find(function.to_token_stream())?;
    Some(quote_spanned!(position=> ::core::line!()))
}

fn find(tokens: TokenStream) -> Option<Span> {
    tokens.into_iter().find_map(|token| match token {
        TokenTree::Ident(name) if name == SPAN_VARIABLE => Some(name.span()),
        TokenTree::Group(group) => find(group.stream()),
        _ => None,
    })
}
