//! Turns `async fn f() -> T` into `fn f() -> impl Future<Output = T>`.
//!
//! The function can then return its counted future. One that stays `async` has to await it from a
//! second state machine, which holds another copy of every parameter and takes the compiler more
//! steps to prove `Send`.

use quote::{ToTokens, quote};
use syn::visit_mut::{self, VisitMut};
use syn::{
    Lifetime, ParenthesizedGenericArguments, ReturnType, Signature, Token, Type, TypeImplTrait,
    TypeReference, parse_quote,
};

use crate::{output, tokens};

/// Whether the compiler accepts the signature in both spellings.
pub(crate) fn can_desugar(signature: &Signature) -> bool {
    let mut finder = ElidedInImplTrait::default();
    for parameter in &mut signature.inputs.clone() {
        finder.visit_fn_arg_mut(parameter);
    }
    // `Output = !` is unstable, and a macro may expand to that or to an `impl Trait`.
    let output = output::declared(signature).map(Type::to_token_stream);
    let has_bang = tokens::any(output.unwrap_or_default(), &|t| tokens::is_mark(t, '!'));
    !finder.is_found && !has_bang && signature.abi.is_none()
}

pub(crate) fn desugar(signature: &mut Signature) {
    let output = match &signature.output {
        ReturnType::Default => quote!(()),
        ReturnType::Type(_, output) => output.to_token_stream(),
    };
    // Warnings about the function point at its signature, provided that both ends are the user's.
    let last = signature.output.to_token_stream().into_iter().last();
    let end = Token![>](last.map_or(signature.paren_token.span.close(), |token| token.span()));
    signature.asyncness = None;
    // This `impl` is of edition 2024, so it captures every lifetime, as an `async fn` does.
    signature.output = parse_quote!(-> impl ::core::future::Future<Output = #output #end);
}

/// Finds the likes of `impl Iterator<Item = &str>`, which only an `async fn` may take.
#[derive(Default)]
struct ElidedInImplTrait {
    depth: usize,
    is_found: bool,
}

impl VisitMut for ElidedInImplTrait {
    fn visit_type_impl_trait_mut(&mut self, opaque: &mut TypeImplTrait) {
        self.depth += 1;
        visit_mut::visit_type_impl_trait_mut(self, opaque);
        self.depth -= 1;
    }

    fn visit_type_reference_mut(&mut self, reference: &mut TypeReference) {
        self.is_found |= self.depth > 0 && reference.lifetime.is_none();
        visit_mut::visit_type_reference_mut(self, reference);
    }

    fn visit_lifetime_mut(&mut self, lifetime: &mut Lifetime) {
        self.is_found |= self.depth > 0 && lifetime.ident == "_";
    }

    /// `Fn(&str)` declares a lifetime of its own.
    fn visit_parenthesized_generic_arguments_mut(&mut self, _: &mut ParenthesizedGenericArguments) {
    }
}
