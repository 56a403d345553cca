//! The `#[counted]` attribute. Use it through the `perfscope` crate.
//!
//! The generated code adds no `#[allow]`, since that is an error under a user's `#![forbid]`.

mod arguments;
mod async_signature;
mod attributes;
mod container;
mod exits;
mod expand;
mod function;
mod instrument;
mod output;
mod parameters;
mod receiver;
mod tokens;

use arguments::{AttributeArguments, Author};
use container::Container;
use function::Function;
use proc_macro2::{Span, TokenStream};
use quote::{ToTokens, quote};
use syn::parse::{ParseStream, Parser};
use syn::{Attribute, Error, parse_quote};

/// Counts every call of a function as a region.
///
/// | Written on | Region's name |
/// |---|---|
/// | a function | `module::function` |
/// | a method | `module::Type::method` |
/// | a method of a trait impl | `module::<Type as Trait>::method` |
/// | a trait's default method | `module::Trait::method` |
/// | an impl block, a trait or an inline module | as above, for each function in it that has a body and is not `const` |
///
/// | Argument | Effect |
/// |---|---|
/// | `name = "db::query"` | Gives a function's region another name |
/// | `skip` | Leaves an item out. An item's own attribute overrides that of what contains it |
/// | `crate = path` | Finds perfscope at this path, if it is renamed or re-exported. A string works too |
///
/// The region covers all that the function does before it returns, including the drops of its
/// parameters.
///
/// An `async fn` is counted while it is polled, on whichever thread polls it. A function that returns
/// `impl Future`, `Pin<Box<dyn Future>>`, `BoxFuture` or `LocalBoxFuture` is counted while it runs
/// and while that future is polled, as one call. For an iterator, a stream or a named future type,
/// only making it is counted: mark its `next`, `poll_next` or `poll`, or the code that consumes it.
///
/// A closure that an `async fn` returns as `impl Fn(..)` needs its parameters' types written out.
#[proc_macro_attribute]
pub fn counted(
    arguments: proc_macro::TokenStream,
    item: proc_macro::TokenStream,
) -> proc_macro::TokenStream {
    let (before, item) = match expand(arguments.into(), item.clone().into()) {
        Ok(Expanded::Replaced(replacement)) => return replacement.into(),
        Ok(Expanded::Kept { before }) => (before, item),
        // The item stays, so that its users do not report errors of their own.
        Err(error) => (error.into_compile_error(), item),
    };
    [before.into(), item].into_iter().collect()
}

enum Expanded {
    /// The item's very tokens. Copies would differ to a lint: `///` would be `#[doc]`, for one.
    Kept {
        before: TokenStream,
    },
    Replaced(TokenStream),
}

enum Item {
    Function(Box<Function>),
    Container(Container),
}

fn expand(arguments: TokenStream, tokens: TokenStream) -> syn::Result<Expanded> {
    let mut arguments = AttributeArguments::parse(arguments)?;
    // This does nothing but use the `crate` path, whose import would otherwise seem unused.
    let mention: Vec<TokenStream> = (arguments.library.iter())
        .map(|library| quote!(#library::counted(skip)))
        .collect();
    let (inherited, tokens) = take_inherited(tokens);
    let item = match parse_item(&arguments, tokens.clone()) {
        Ok(item) => item,
        // Another macro has made something else of the item since its container saw it.
        Err(_) if arguments.origin.is_inherited() => return Ok(Expanded::Replaced(tokens)),
        Err(error) => return Err(error),
    };
    match inherited {
        Some(_) if arguments.skip => return Ok(Expanded::Replaced(tokens)),
        Some(inherited) => arguments.library = arguments.library.or(inherited.library),
        None if arguments.skip || !cfg!(feature = "enabled") => {
            let before = quote!(#(#[#mention])*);
            return Ok(Expanded::Kept { before });
        }
        // Clippy and rustdoc make nothing that runs, so they get the item as it was written. Many of
        // clippy's lints look at the shape of a body, which no rewriting could keep.
        None if arguments.origin == Author::User => {
            let again = arguments.passed_on(Author::Confirmed);
            let before = quote! {
                #[cfg_attr(not(any(clippy, doc)), #again)]
                #(#[cfg_attr(any(clippy, doc), #mention)])*
            };
            return Ok(Expanded::Kept { before });
        }
        None => {}
    }
    Ok(Expanded::Replaced(match item {
        Item::Function(function) => count_function(&arguments, *function),
        Item::Container(container) => container.with_counted_items(&arguments)?,
    }))
}

/// Splits off the attribute that the item's container has handed down.
fn take_inherited(item: TokenStream) -> (Option<AttributeArguments>, TokenStream) {
    let split = |input: ParseStream| {
        let attributes = input.call(Attribute::parse_outer)?;
        Ok((attributes, input.parse::<TokenStream>()?))
    };
    let Ok((mut attributes, rest)) = split.parse2(item.clone()) else {
        return (None, item);
    };
    let Some(inherited) = attributes.iter().find_map(AttributeArguments::inherited) else {
        return (None, item);
    };
    attributes.retain(|attribute| AttributeArguments::inherited(attribute).is_none());
    (Some(inherited), quote!(#(#attributes)* #rest))
}

/// The item, if the attribute makes sense on it with these arguments.
fn parse_item(arguments: &AttributeArguments, tokens: TokenStream) -> syn::Result<Item> {
    if let Ok(function) = syn::parse2::<Function>(tokens.clone()) {
        if let Some(repeat) = (function.attributes.iter()).find(|a| attributes::is_counted(a)) {
            let message = "`#[counted]` is written twice, which would count each call twice";
            return Err(Error::new_spanned(repeat, message));
        }
        if !arguments.skip {
            function.check_countable()?;
        }
        return Ok(Item::Function(Box::new(function)));
    }
    let container: Container = syn::parse2(tokens).map_err(|_| {
        let message =
            "`#[counted]` applies to functions, methods, impl blocks, traits and inline modules";
        Error::new(Span::call_site(), message)
    })?;
    match &arguments.name {
        Some(name) => Err(Error::new(
            name.span(),
            "`name` would give every function the same name: put it on one function",
        )),
        None => Ok(Item::Container(container)),
    }
}

fn count_function(arguments: &AttributeArguments, mut function: Function) -> TokenStream {
    // `#[instrument]` records the parameters, so it has to see them as they were written.
    match (function.attributes.iter()).rposition(attributes::is_instrument) {
        Some(position) => {
            let again = arguments.passed_on(Author::Confirmed);
            (function.attributes).insert(position + 1, parse_quote!(#[#again]));
        }
        None => expand::count(&mut function, arguments),
    }
    function.into_token_stream()
}
