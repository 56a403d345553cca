//! The `#[counted]` attribute. Use it through the `perfscope` crate.
//!
//! The generated code carries no `#[allow]`, since that is an error under a user's `#![forbid]`.

mod arguments;
mod container;
mod expand;
mod function;
mod returned_future;

use proc_macro2::{Span, TokenStream};
use quote::ToTokens;
use syn::Error;

use arguments::Arguments;
use container::Container;
use function::Function;

/// Counts every call of a function as a region.
///
/// | Written on | Region's name |
/// |---|---|
/// | a function | `module::function` |
/// | a method | `module::Type::method` |
/// | a method of a trait impl | `module::<Type as Trait>::method` |
/// | a trait's default method | `module::Trait::method` |
/// | an impl block or a trait | as above, for each method that has a body and is not `const` |
///
/// `#[counted(name = "db::query")]` gives a function another name, and `#[counted(skip)]` leaves a
/// method out. A method's own attribute overrides that of its impl block or trait.
///
/// An `async fn` is counted while it is polled, on whichever thread polls it. So is the future of a
/// function that returns an async block, bare or boxed, which includes `#[async_trait]` methods.
/// What such a function does before it returns the future is charged to its caller.
///
/// A closure that an `async fn` returns as `impl Fn(..)` needs its parameters' types written out.
#[proc_macro_attribute]
pub fn counted(
    arguments: proc_macro::TokenStream,
    item: proc_macro::TokenStream,
) -> proc_macro::TokenStream {
    match rewrite(arguments.into(), item.clone().into()) {
        Ok(rewritten) if cfg!(feature = "enabled") => rewritten.into(),
        Ok(_) => item,
        // The item stays, so that its users do not report errors of their own.
        Err(error) => [error.into_compile_error().into(), item]
            .into_iter()
            .collect(),
    }
}

fn rewrite(arguments: TokenStream, item: TokenStream) -> syn::Result<TokenStream> {
    let arguments = Arguments::parse(arguments)?;
    if let Ok(function) = syn::parse2::<Function>(item.clone()) {
        rewrite_function(&arguments, function)
    } else if let Ok(container) = syn::parse2::<Container>(item.clone()) {
        match arguments {
            Arguments::Count { name: None } => Ok(container.with_counted_methods()),
            Arguments::Count { name: Some(name) } => Err(Error::new(
                name.span(),
                "`name` would give every method the same name: put it on one method",
            )),
            Arguments::Skip => Ok(item),
        }
    } else {
        Err(Error::new(
            Span::call_site(),
            "`#[counted]` applies to functions, methods, impl blocks and traits",
        ))
    }
}

fn rewrite_function(arguments: &Arguments, mut function: Function) -> syn::Result<TokenStream> {
    function
        .attributes
        .retain(|attribute| !arguments::is_inherited(attribute));
    if let Some(repeat) = function.attributes.iter().find(|a| arguments::is_ours(a)) {
        let message = "`#[counted]` is written twice, which would count each call twice";
        return Err(Error::new_spanned(repeat, message));
    }
    if let Arguments::Count { name } = arguments {
        expand::count(&mut function, name.as_ref())?;
    }
    Ok(function.into_token_stream())
}
