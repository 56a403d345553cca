//! What a function's return type says about it.

use proc_macro2::TokenStream;
use quote::{ToTokens, quote};
use syn::visit_mut::{self, VisitMut};
use syn::{
    GenericArgument, Path, PathArguments, PathSegment, ReturnType, Signature, Type, TypeImplTrait,
    TypeParamBound, parse_quote,
};

use crate::exits::Exits;
use crate::tokens::{self, is_word};

/// The bounds that any wrapper meets if its contents do.
const AUTO_TRAITS: &[&str] = &[
    "RefUnwindSafe",
    "Send",
    "Sized",
    "Sync",
    "Unpin",
    "UnwindSafe",
];

/// The kinds of future that a counted one can take the place of.
pub(crate) enum ReturnedFuture {
    /// `impl Future`, with auto traits at most.
    Opaque,
    /// `impl Future` with `Clone` or `Debug`.
    WithTraits,
    /// `impl FusedFuture`, by this path.
    Fused(Path),
    /// `Pin<Box<dyn Future>>`, or what looks like an alias of it.
    Boxed,
}

impl ReturnedFuture {
    /// `exits` is called only for a type that needs it, since it parses the body.
    pub(crate) fn of(signature: &Signature, exits: impl FnOnce() -> Exits) -> Option<Self> {
        match declared(signature)? {
            Type::ImplTrait(opaque) => {
                // An async block has no traits but blanket ones, which its wrapper has too.
                Self::of_opaque(opaque)
                    .or_else(|| exits().gives_async_block.then_some(Self::Opaque))
            }
            Type::Path(path) => {
                let last = path.path.segments.last()?;
                let name = last.ident.to_string();
                let is_boxed = name.ends_with("BoxFuture") || is_pinned_box_of_future(last) || {
                    let exits = exits();
                    exits.gives_box && (exits.gives_async_block || name.ends_with("Future"))
                };
                is_boxed.then_some(Self::Boxed)
            }
            Type::Macro(_) => exits().gives_async_block.then_some(Self::Boxed),
            _ => None,
        }
    }

    fn of_opaque(opaque: &TypeImplTrait) -> Option<Self> {
        let (mut is_future, mut has_traits, mut fused) = (false, false, None);
        for bound in &opaque.bounds {
            let TypeParamBound::Trait(bound) = bound else {
                continue;
            };
            let last = bound.path.segments.last()?;
            match last.ident.to_string().as_str() {
                // The trait of futures 0.1 has an `Item` instead.
                "Future" if !has_binding(last, "Item") => is_future = true,
                "FusedFuture" => fused = Some(without_arguments(&bound.path)),
                "Clone" | "Debug" => has_traits = true,
                name if AUTO_TRAITS.contains(&name) => {}
                _ => return None,
            }
        }
        match fused {
            Some(path) => Some(Self::Fused(path)),
            None if has_traits => is_future.then_some(Self::WithTraits),
            None => is_future.then_some(Self::Opaque),
        }
    }
}

/// The return type, out of any parentheses or macro fragment.
pub(crate) fn declared(signature: &Signature) -> Option<&Type> {
    match &signature.output {
        ReturnType::Default => None,
        ReturnType::Type(_, output) => Some(ungrouped(output)),
    }
}

/// Whether the return type is `impl Fn(…)` or its like, or holds one.
pub(crate) fn is_closure(signature: &Signature) -> bool {
    let has = |word: &str| tokens::any(signature.output.to_token_stream(), &|t| is_word(t, word));
    has("impl") && ["Fn", "FnMut", "FnOnce"].into_iter().any(has)
}

/// The return type as a function's body may spell it, with `_` for each `impl Trait`.
pub(crate) fn for_annotation(signature: &Signature) -> TokenStream {
    struct Eraser;

    impl VisitMut for Eraser {
        fn visit_type_mut(&mut self, kind: &mut Type) {
            match kind {
                Type::ImplTrait(_) => *kind = parse_quote!(_),
                _ => visit_mut::visit_type_mut(self, kind),
            }
        }
    }

    let Some(mut output) = declared(signature).cloned() else {
        return quote!(());
    };
    Eraser.visit_type_mut(&mut output);
    tokens::keep_all_precedence(output.into_token_stream())
}

fn ungrouped(kind: &Type) -> &Type {
    match kind {
        Type::Group(group) => ungrouped(&group.elem),
        Type::Paren(parentheses) => ungrouped(&parentheses.elem),
        other => other,
    }
}

fn is_pinned_box_of_future(outer: &PathSegment) -> bool {
    let Some(Type::Path(pointer)) = contents(outer, "Pin") else {
        return false;
    };
    let pointee = (pointer.path.segments.last()).and_then(|last| contents(last, "Box"));
    let Some(Type::TraitObject(object)) = pointee else {
        return false;
    };
    object.bounds.iter().any(|bound| {
        matches!(bound, TypeParamBound::Trait(bound)
            if bound.path.segments.last().is_some_and(|last| last.ident == "Future"))
    })
}

/// `T`, if the segment is `name<T>`.
fn contents<'a>(segment: &'a PathSegment, name: &str) -> Option<&'a Type> {
    match arguments(segment).next() {
        Some(GenericArgument::Type(kind)) if segment.ident == name => Some(ungrouped(kind)),
        _ => None,
    }
}

fn has_binding(segment: &PathSegment, name: &str) -> bool {
    arguments(segment).any(|a| matches!(a, GenericArgument::AssocType(a) if a.ident == name))
}

fn arguments(segment: &PathSegment) -> impl Iterator<Item = &GenericArgument> {
    let list = match &segment.arguments {
        PathArguments::AngleBracketed(list) => Some(&list.args),
        _ => None,
    };
    list.into_iter().flatten()
}

fn without_arguments(path: &Path) -> Path {
    let mut path = path.clone();
    for segment in &mut path.segments {
        segment.arguments = PathArguments::None;
    }
    path
}
