//! Makes a function's parameters locals of its region, so that the region covers their drops.

use proc_macro2::TokenStream;
use quote::quote;
use syn::{
    Attribute, FnArg, GenericArgument, Meta, Pat, PatType, PathArguments, Signature, Type,
    parse_quote,
};

use crate::attributes::{LINT_LEVELS, is_any_of};
use crate::tokens::private_name;

const PRIMITIVES: &[&str] = &[
    "bool", "char", "f32", "f64", "i8", "i16", "i32", "i64", "i128", "isize", "u8", "u16", "u32",
    "u64", "u128", "usize",
];

/// Statements that bind the parameters again, in order, for a block in the function's own body.
/// The receiver is not among them.
pub(crate) fn for_block(signature: &mut Signature, macros_follow: bool) -> TokenStream {
    (signature.inputs.iter_mut().enumerate())
        .filter_map(|(position, parameter)| match parameter {
            FnArg::Typed(parameter) if may_need_drop(&parameter.ty) => {
                Some(rebind(position, parameter, macros_follow))
            }
            _ => None,
        })
        .collect()
}

/// The same for a `move` closure or async block. Left as mere captures, parameters would drop in
/// the order of their first use, and unused ones would stay behind.
pub(crate) fn for_capture(signature: &mut Signature, macros_follow: bool) -> TokenStream {
    (signature.inputs.iter_mut().enumerate())
        .map(|(position, parameter)| match parameter {
            // This captures all of `self`, which as the only capture left drops last, as it should.
            FnArg::Receiver(receiver) => {
                let receiver = receiver.self_token;
                quote!(let _ = &#receiver;)
            }
            FnArg::Typed(parameter) => rebind(position, parameter, macros_follow),
        })
        .collect()
}

/// False only where the type's spelling shows that dropping it does nothing.
pub(crate) fn may_need_drop(kind: &Type) -> bool {
    match kind {
        Type::FnPtr(_) | Type::Never(_) | Type::Ptr(_) | Type::Reference(_) => false,
        Type::Array(array) => may_need_drop(&array.elem),
        Type::Group(group) => may_need_drop(&group.elem),
        Type::Tuple(tuple) => tuple.elems.iter().any(may_need_drop),
        Type::Path(path) => match path.path.segments.last() {
            Some(last) if last.ident == "Pin" => {
                !matches!(&last.arguments, PathArguments::AngleBracketed(list)
                    if matches!(list.args.first(), Some(GenericArgument::Type(Type::Reference(_)))))
            }
            _ => !PRIMITIVES.iter().any(|name| path.path.is_ident(name)),
        },
        _ => true,
    }
}

/// The user's pattern moves to the new binding, and the compiler's warnings about it go along.
fn rebind(position: usize, parameter: &mut PatType, macros_follow: bool) -> TokenStream {
    let with_names = |names: &[&str]| -> Vec<Attribute> {
        let attributes = parameter.attrs.iter();
        attributes
            .filter(|a| is_any_of(a, names))
            .cloned()
            .collect()
    };
    let (conditions, levels) = (with_names(&["cfg"]), with_names(LINT_LEVELS));
    // Only the new binding is sure to meet an expectation.
    for attribute in &mut parameter.attrs {
        if let Meta::List(list) = &mut attribute.meta
            && list.path.is_ident("expect")
        {
            list.path = parse_quote!(allow);
        }
    }

    let pattern = parameter.pat.clone();
    match &mut *parameter.pat {
        // The name stays in the signature, for editors and for other attributes. One with a capital
        // is more likely a unit struct, of which `let Unit = Unit` would make a second.
        Pat::Ident(binding)
            if binding.by_ref.is_none()
                && binding.subpat.is_none()
                && !binding.ident.to_string().starts_with(char::is_uppercase) =>
        {
            binding.mutability = None;
            let name = &binding.ident;
            // A later macro may use a parameter that the body does not.
            let mention = macros_follow.then(|| quote!(#(#conditions)* let _ = &#name;));
            quote!(#(#conditions)* #(#levels)* let #pattern = #name; #mention)
        }
        // What the pattern leaves unbound must drop in its turn too, so the whole gets a name.
        other => {
            let whole = private_name(&format!("parameter_{position}"));
            *other = Pat::Verbatim(quote!(#whole));
            quote! {
                #(#conditions)* let mut #whole = #whole;
                #(#conditions)* #(#levels)* let #pattern = #whole;
            }
        }
    }
}
