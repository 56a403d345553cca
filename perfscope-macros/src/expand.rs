//! The code that counts one function.

use proc_macro2::{Ident, Span, TokenStream};
use quote::{format_ident, quote};
use syn::{Attribute, Error, FnArg, LitStr, Pat, PatType, ReturnType, Signature, Type};

use crate::function::Function;
use crate::returned_future;

pub(crate) fn count(function: &mut Function, name: Option<&LitStr>) -> syn::Result<()> {
    let signature = &mut function.signature;
    if let Some(constness) = signature.constness {
        let message = "a `const fn` cannot be counted, because it may run at compile time";
        return Err(Error::new(constness.span, message));
    }
    let body = function.body.as_mut().map_err(|semicolon| {
        let message = "there is no body to count: put `#[counted]` on the implementation";
        Error::new(semicolon.span, message)
    })?;

    let site = site(name);
    body.rewrite(|block| {
        // The parentheses keep `unused_braces` away from a body of one expression.
        let work = quote!((#block));
        if signature.asyncness.is_some() {
            count_polls(&site, signature, &work)
        } else if let Some(statements) = returned_future::count(&site, signature, block.stream()) {
            statements
        } else {
            let guard = private_name("guard");
            quote! {
                let #guard = ::perfscope::__private::enter(#site);
                #work
            }
        }
    });
    Ok(())
}

/// An expression that gives the function's `&'static Site`.
fn site(name: Option<&LitStr>) -> TokenStream {
    let site = quote!(::perfscope::__private::Site);
    match name {
        Some(name) => quote!({
            static SITE: #site = #site::named(#name);
            &SITE
        }),
        // An attribute on a method cannot see the impl block, but the path of an item that is
        // declared inside the method spells it out.
        None => quote!({
            fn marker() -> &'static ::core::primitive::str {
                ::core::any::type_name_of_val(&marker)
            }
            static SITE: #site = #site::function(::core::module_path!(), marker);
            &SITE
        }),
    }
}

/// A name for a variable that the user's code can neither see nor collide with.
fn private_name(name: &str) -> Ident {
    format_ident!("__perfscope_{name}", span = Span::mixed_site())
}

/// Moves an async function's body into an async block, and awaits that as a counted future.
fn count_polls(site: &TokenStream, signature: &mut Signature, work: &TokenStream) -> TokenStream {
    let parameters: TokenStream = (signature.inputs.iter_mut().enumerate())
        .map(|(position, parameter)| match parameter {
            // This captures all of `self`, which as the only capture left drops last, as it should.
            FnArg::Receiver(receiver) => {
                let receiver = receiver.self_token;
                quote!(let _ = &#receiver;)
            }
            FnArg::Typed(parameter) => rebind(position, parameter),
        })
        .collect();

    // An async block cannot declare its output type, and without one neither `?` nor a coercion to
    // `Box<dyn Trait>` works. A `return` that never happens, of the same type outside the block and
    // inside it, carries the type in without spelling it, which `impl Trait` would not allow.
    let (declare_output, return_output) = if never_returns(signature) {
        (None, None)
    } else {
        let (output, value) = (private_name("output"), private_name("value"));
        let option = quote!(::core::option::Option);
        (
            Some(quote!(let #output = || #option::None;)),
            Some(quote!(if let #option::Some(#value) = #output() { return #value; })),
        )
    };

    quote! {
        #declare_output
        #return_output
        ::perfscope::__private::count_future(#site, async move {
            #return_output
            #parameters
            #work
        })
        .await
    }
}

fn never_returns(signature: &Signature) -> bool {
    fn is_never(output: &Type) -> bool {
        match output {
            Type::Group(group) => is_never(&group.elem),
            other => matches!(other, Type::Never(_)),
        }
    }
    matches!(&signature.output, ReturnType::Type(_, output) if is_never(output))
}

/// Statements that make a parameter a local of the async block, as the compiler does for an
/// `async fn`. Left as captures, parameters would drop in the order of their first use.
fn rebind(position: usize, parameter: &mut PatType) -> TokenStream {
    let attributes: Vec<Attribute> = (parameter.attrs.iter())
        .filter(|a| is_any_of(a, &["cfg", "allow", "expect", "warn", "deny", "forbid"]))
        .cloned()
        .collect();
    // Only the new binding can meet an expectation.
    parameter.attrs.retain(|a| !is_any_of(a, &["expect"]));

    let pattern = parameter.pat.clone();
    match &mut *parameter.pat {
        // The name stays in the signature, for rustdoc and for other attributes.
        Pat::Ident(binding) if binding.by_ref.is_none() && binding.subpat.is_none() => {
            binding.mutability = None;
            let name = &mut binding.ident;
            if !name.to_string().starts_with('_') {
                return quote!(#(#attributes)* let #pattern = #name;);
            }
            // Clippy objects when the user seems to read such a name, or to bind it to no effect.
            name.set_span(Span::mixed_site().located_at(name.span()));
            quote!(#(#attributes)* let #pattern = ::core::convert::identity(#name);)
        }
        // What the pattern leaves unbound must drop in its turn too, so the whole gets a name.
        other => {
            let whole = private_name(&format!("parameter_{position}"));
            *other = Pat::Verbatim(quote!(#whole));
            let conditions = attributes.iter().filter(|a| is_any_of(a, &["cfg"]));
            quote! {
                #(#conditions)* let mut #whole = #whole;
                #(#attributes)* let #pattern = #whole;
            }
        }
    }
}

fn is_any_of(attribute: &Attribute, names: &[&str]) -> bool {
    names.iter().any(|name| attribute.path().is_ident(name))
}
