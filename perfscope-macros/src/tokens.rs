//! Searching and rebuilding the user's tokens.

use proc_macro2::{Delimiter, Group, Ident, Span, TokenStream, TokenTree};
use syn::Expr;

/// The standard library's macros that neither quote their arguments nor hide a `return`.
pub(crate) const PLAIN_MACROS: &[&str] = &[
    "assert_eq",
    "assert_ne",
    "debug_assert_eq",
    "debug_assert_ne",
    "eprint",
    "eprintln",
    "format",
    "format_args",
    "matches",
    "panic",
    "print",
    "println",
    "todo",
    "unimplemented",
    "unreachable",
    "vec",
    "write",
    "writeln",
];

/// Whether any token, at any depth, passes the test.
pub(crate) fn any(tokens: TokenStream, test: &impl Fn(&TokenTree) -> bool) -> bool {
    tokens.into_iter().any(|token| {
        test(&token) || matches!(&token, TokenTree::Group(group) if any(group.stream(), test))
    })
}

pub(crate) fn is_word(token: &TokenTree, word: &str) -> bool {
    matches!(token, TokenTree::Ident(name) if name == word)
}

pub(crate) fn is_mark(token: &TokenTree, mark: char) -> bool {
    matches!(token, TokenTree::Punct(punct) if punct.as_char() == mark)
}

/// The same delimiters, in the same place and edition, around other tokens.
pub(crate) fn regroup(group: &Group, tokens: TokenStream) -> Group {
    let mut rebuilt = Group::new(group.delimiter(), tokens);
    rebuilt.set_span(group.span());
    rebuilt
}

/// The token, in parentheses if it is an `$expression` of macro_rules that needs them.
///
/// Such a fragment has invisible delimiters, which the compiler ignores once a procedural macro has
/// rebuilt the tokens around it. `$sum * 2` would then double only the last term.
pub(crate) fn keep_precedence(token: TokenTree) -> TokenTree {
    match &token {
        TokenTree::Group(group) if group.delimiter() == Delimiter::None => {
            match syn::parse2(group.stream()) {
                Ok(
                    Expr::Binary(_)
                    | Expr::Cast(_)
                    | Expr::Closure(_)
                    | Expr::Range(_)
                    | Expr::Reference(_)
                    | Expr::Unary(_),
                ) => Group::new(Delimiter::Parenthesis, group.stream()).into(),
                _ => token,
            }
        }
        _ => token,
    }
}

/// [`keep_precedence`] at every depth, for tokens that syn has printed.
pub(crate) fn keep_all_precedence(tokens: TokenStream) -> TokenStream {
    (tokens.into_iter())
        .map(|token| match keep_precedence(token) {
            TokenTree::Group(group) => regroup(&group, keep_all_precedence(group.stream())).into(),
            other => other,
        })
        .collect()
}

/// A name for a variable that the user's code can neither see nor collide with.
pub(crate) fn private_name(name: &str) -> Ident {
    quote::format_ident!("__perfscope_{name}", span = Span::mixed_site())
}
