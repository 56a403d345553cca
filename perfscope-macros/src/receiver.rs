//! Makes a `self` that is taken by value a local of the region.
//!
//! `let self = self` is not allowed, so the body has to call it by another name.

use proc_macro2::{Delimiter, Group, Ident, Span, TokenStream, TokenTree};
use quote::quote;
use syn::{FnArg, Receiver, ReceiverKind, Signature};

use crate::parameters::may_need_drop;
use crate::tokens::{self, PLAIN_MACROS, is_mark, is_word};

/// It can show in the compiler's messages. A leading underscore would silence some of them.
const NEW_NAME: &str = "counted_self";

/// The keywords after which `!(…)` is a negation, and no macro call.
const BEFORE_NEGATION: &[&str] = &["break", "if", "in", "match", "return", "while"];

pub(crate) fn owned(signature: &mut Signature) -> Option<&mut Receiver> {
    let Some(FnArg::Receiver(receiver)) = signature.inputs.first_mut() else {
        return None;
    };
    let is_owned = match &receiver.kind {
        ReceiverKind::Value => true,
        ReceiverKind::Typed(_, kind) => may_need_drop(kind),
        _ => false,
    };
    is_owned.then_some(receiver)
}

/// The statements that move `self` to its new name.
pub(crate) fn rebind(receiver: &mut Receiver) -> TokenStream {
    let (mutability, old) = (receiver.mutability.take(), receiver.self_token);
    let new = new_name(old.span);
    // An unused `self` gets no warning, so neither may this.
    quote!(let #mutability #new = #old; let _ = &#new;)
}

/// The block with the new name for `self`, or `None` if a macro in it could tell the difference,
/// as `assert!(self.is_open)` and `format!("{self}")` can.
pub(crate) fn renamed(block: &Group) -> Option<Group> {
    if !mentions_self(block) {
        return Some(block.clone());
    }
    let old: Vec<TokenTree> = block.stream().into_iter().collect();
    let mut new = TokenStream::new();
    let mut is_in_item = false;
    for (at, token) in old.iter().enumerate() {
        let (before, after) = (&old[..at], &old[at + 1..]);
        is_in_item |= begins_item(token, after);
        new.extend([match token {
            _ if is_in_item => token.clone(),
            TokenTree::Ident(name) if name == "self" && !begins_with_path_separator(after) => {
                new_name(name.span()).into()
            }
            TokenTree::Group(group) if mentions_self(group) => {
                if !may_rename_inside(group, before) {
                    return None;
                }
                tokens::keep_precedence(renamed(group)?.into())
            }
            other => tokens::keep_precedence(other.clone()),
        }]);
        is_in_item &= !ends_item(token);
    }
    Some(tokens::regroup(block, new))
}

/// The span gives the new name the hygiene of the `self` that it replaces.
fn new_name(span: Span) -> Ident {
    Ident::new(NEW_NAME, span)
}

fn mentions_self(group: &Group) -> bool {
    tokens::any(group.stream(), &|token| {
        is_word(token, "self") || may_capture_self(token)
    })
}

fn may_capture_self(token: &TokenTree) -> bool {
    matches!(token, TokenTree::Literal(text) if text.to_string().contains("{self"))
}

fn may_rename_inside(group: &Group, before: &[TokenTree]) -> bool {
    match before {
        [.., TokenTree::Ident(name), bang] if is_mark(bang, '!') => {
            (PLAIN_MACROS.iter().chain(BEFORE_NEGATION)).any(|known| name == known)
                && !tokens::any(group.stream(), &may_capture_self)
        }
        [.., keyword, _, _] if is_word(keyword, "macro_rules") => false,
        [.., last] => !is_mark(last, '#') && !is_word(last, "pub"),
        [] => true,
    }
}

/// A nested function or an import, in which `self` means something else.
fn begins_item(token: &TokenTree, after: &[TokenTree]) -> bool {
    match after.first() {
        // `fn(u8)` is a type, and `use<T>` a bound.
        Some(TokenTree::Group(group)) if group.delimiter() == Delimiter::Parenthesis => false,
        Some(next) => !is_mark(next, '<') && (is_word(token, "fn") || is_word(token, "use")),
        None => false,
    }
}

fn ends_item(token: &TokenTree) -> bool {
    is_mark(token, ';')
        || matches!(token, TokenTree::Group(group) if group.delimiter() == Delimiter::Brace)
}

fn begins_with_path_separator(tokens: &[TokenTree]) -> bool {
    matches!(tokens, [first, second, ..] if is_mark(first, ':') && is_mark(second, ':'))
}
