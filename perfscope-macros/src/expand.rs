//! The code that counts one function.
//!
//! Every form puts the user's block, braces and all, at the end of a block of ours:
//!
//! ```text
//! { let first = first; let second = second; ({ the user's statements }) }
//! ```
//!
//! Braces carry their writer's edition, which decides when a final expression's temporaries drop.
//! The user's keep the user's rule, and ours, of edition 2024, drop whatever is left before the
//! parameters. So all of it drops inside the region, in the order that it had.

use proc_macro2::{Group, Span, TokenStream, TokenTree};
use quote::quote;
use syn::{Attribute, Expr, ExprCall, Lifetime, Path, Signature, Type};

use crate::arguments::{AttributeArguments, Author};
use crate::exits::Exits;
use crate::function::Function;
use crate::output::{self, ReturnedFuture};
use crate::tokens::private_name;
use crate::{async_signature, attributes, instrument, parameters, receiver, tokens};

pub(crate) fn count(function: &mut Function, arguments: &AttributeArguments) {
    if function.is_likely_inlined() {
        function.attributes.push(syn::parse_quote!(#[inline]));
    }
    let has = |name: &str| (function.attributes.iter()).any(|a| attributes::is_any_of(a, &[name]));
    // An inherited attribute is the last one.
    let macros_follow = !arguments.origin.is_inherited()
        && function.attributes.iter().any(attributes::may_be_macro);
    let library = arguments.library();
    let expansion = Expansion {
        site: site(&library, arguments, function),
        library,
        macros_follow,
        tracks_caller: has("track_caller"),
        // The compiler's warnings about a public trait and an unused output need the keyword.
        stays_async: macros_follow
            || has("must_use")
            || arguments.origin == Author::Trait
            || function.attributes.iter().any(mentions_async_lint),
        signature: &mut function.signature,
    };
    if let Ok(body) = &mut function.body {
        body.rewrite(|block| expansion.statements(&block));
    }
}

struct Expansion<'a> {
    library: Path,
    site: TokenStream,
    signature: &'a mut Signature,
    /// Another attribute may yet rewrite the function.
    macros_follow: bool,
    tracks_caller: bool,
    stays_async: bool,
}

impl Expansion<'_> {
    fn statements(mut self, block: &Group) -> TokenStream {
        if self.signature.asyncness.is_some() {
            return self.async_function(block);
        }
        let label = Lifetime::new("'__perfscope_body", Span::mixed_site());
        ReturnedFuture::of(self.signature, || Exits::of(block, &label))
            .and_then(|future| self.returned_future(&future, block, &label))
            .unwrap_or_else(|| self.plain_function(block))
    }

    fn plain_function(&mut self, block: &Group) -> TokenStream {
        let work = self.in_place(block).unwrap_or_else(|| {
            let (outside, inside) = self.carried_output();
            let closure = self.in_closure(&quote!(), &inside, block);
            quote!(#outside #closure)
        });
        let (library, site, guard) = (&self.library, &self.site, private_name("guard"));
        quote!({
            let #guard = #library::__private::enter(#site);
            #work
        })
    }

    /// `None` if some results cannot be reached, so that only the body can be counted.
    fn returned_future(
        &mut self,
        kind: &ReturnedFuture,
        block: &Group,
        label: &Lifetime,
    ) -> Option<TokenStream> {
        // `#[async_trait]` wrote this body for an `async fn`, whose call begins at its first poll.
        if let Some(statements) = self.async_trait_method(block) {
            return Some(statements);
        }
        let exits = Exits::of(block, label);
        let output = output::for_annotation(self.signature);
        let (value, option) = (private_name("value"), quote!(::core::option::Option));
        let in_place = (exits.with_breaks)
            .filter(|_| self.tracks_caller || !exits.may_return_in_macro)
            .and_then(|block| self.in_place(&block));
        let work = match in_place {
            // The `break` never happens. It keeps what follows reachable if the body only panics.
            Some(work) => quote!(#label: {
                if let #option::Some(#value) = #option::None::<#output> { break #label #value; }
                #work
            }),
            None if self.tracks_caller => return None,
            None => self.in_closure(&quote!(-> #output), &quote!(), block),
        };

        let (library, site) = (&self.library, &self.site);
        let [call, poll, future, region] = ["call", "poll", "future", "region"].map(private_name);
        let with_traits = quote!(#call.wrap_with_traits(#future, #region));
        let counted = match kind {
            ReturnedFuture::Opaque => quote!(#call.wrap(#future)),
            ReturnedFuture::WithTraits => with_traits,
            ReturnedFuture::Fused(path) => quote!(#library::__fused_future!(#path, #with_traits)),
            ReturnedFuture::Boxed => quote!({
                use #library::__private::NotBoxed as _;
                #call.with_result(#future).into_counted()
            }),
        };
        Some(quote! {
            let mut #call = #library::__private::Call::new(#site);
            let #poll = #call.begin();
            let #future: #output = #work;
            let #region = #poll.end();
            #counted
        })
    }

    fn async_trait_method(&self, block: &Group) -> Option<TokenStream> {
        let mut lifetimes = self.signature.generics.lifetimes();
        lifetimes.find(|parameter| parameter.lifetime.ident == "async_trait")?;
        let call: ExprCall = syn::parse2(block.stream()).ok()?;
        let Some(Expr::Async(_)) = call.args.first() else {
            return None;
        };
        // The tokens are used as they came, and not as syn would print them.
        let mut pin: Vec<TokenTree> = block.stream().into_iter().collect();
        let TokenTree::Group(parentheses) = pin.pop()? else {
            return None;
        };
        let (library, site, future) = (&self.library, &self.site, parentheses.stream());
        Some(quote!(#(#pin)*(#library::__private::count_future(#site, #future))))
    }

    fn async_function(&mut self, block: &Group) -> TokenStream {
        let parameters = parameters::for_capture(self.signature, self.macros_follow);
        let count = |library: &Path, site: &TokenStream, output: TokenStream| {
            let body = in_users_braces(block, quote!({ #output #parameters (#block) }));
            quote!(#library::__private::count_future(#site, async move #body))
        };
        if self.stays_async || self.tracks_caller || !async_signature::can_desugar(self.signature) {
            let (outside, inside) = self.carried_output();
            let future = count(&self.library, &self.site, inside);
            return quote!(#outside #future.await);
        }
        // An async block cannot declare its output type, and without one neither `?` nor a coercion
        // to `Box<dyn Trait>` works. A `return` that never happens declares it.
        let output = output::for_annotation(self.signature);
        let (value, option) = (private_name("value"), quote!(::core::option::Option));
        let declaration =
            quote!(if let #option::Some(#value) = #option::None::<#output> { return #value; });
        async_signature::desugar(self.signature);
        count(&self.library, &self.site, declaration)
    }

    /// Statements that run the body where it is, with the parameters as locals. `None` if `self`
    /// cannot be made one, and a closure will do instead.
    fn in_place(&mut self, block: &Group) -> Option<TokenStream> {
        let (receiver, block) = match receiver::owned(self.signature) {
            Some(owned) => match receiver::renamed(block) {
                Some(renamed) => (Some(receiver::rebind(owned)), renamed),
                // In a closure the body would lose its caller's location, or the signature of a
                // closure that it returns. So `self` drops after the region.
                None if self.tracks_caller || output::is_closure(self.signature) => {
                    (None, block.clone())
                }
                None => return None,
            },
            None => (None, block.clone()),
        };
        let parameters = parameters::for_block(self.signature, self.macros_follow);
        // The parentheses keep `unused_braces` away from a body of one expression.
        Some(quote!(#receiver #parameters (#block)))
    }

    /// An expression that runs the body in a closure, which owns `self` and catches every `return`.
    fn in_closure(
        &mut self,
        output: &TokenStream,
        first: &TokenStream,
        block: &Group,
    ) -> TokenStream {
        let parameters = parameters::for_capture(self.signature, self.macros_follow);
        let body = in_users_braces(block, quote!({ #first #parameters (#block) }));
        let library = &self.library;
        quote!(#library::__private::call_once(move || #output #body))
    }

    /// Statements for outside and inside a closure or async block, which give it the function's
    /// return type even where that cannot be spelled. Each is a `return` that never happens.
    fn carried_output(&self) -> (TokenStream, TokenStream) {
        if matches!(output::declared(self.signature), Some(Type::Never(_))) {
            return Default::default();
        }
        let (output, value) = (private_name("output"), private_name("value"));
        let option = quote!(::core::option::Option);
        let exit = quote!(if let #option::Some(#value) = #output() { return #value; });
        (quote!(let #output = || #option::None; #exit), exit)
    }
}

/// The body of a closure or async block. `-C instrument-coverage` passes over one whose braces a
/// macro wrote.
fn in_users_braces(block: &Group, expression: TokenStream) -> Group {
    tokens::regroup(block, expression)
}

fn mentions_async_lint(attribute: &Attribute) -> bool {
    tokens::any(quote!(#attribute), &|token| {
        tokens::is_word(token, "async_fn_in_trait")
    })
}

/// An expression that gives the function's `&'static Site`.
fn site(library: &Path, arguments: &AttributeArguments, function: &Function) -> TokenStream {
    let site = quote!(#library::__private::Site);
    let span = instrument::span_line(function)
        .map(|line| quote!(.with_span(::core::module_path!(), #line)));
    match &arguments.name {
        Some(name) => quote!({
            static SITE: #site = #site::named(#name) #span;
            &SITE
        }),
        // An attribute on a method cannot see the impl block, but the path of an item that is
        // declared inside the method spells it out.
        None => quote!({
            fn marker() -> &'static ::core::primitive::str {
                ::core::any::type_name_of_val(&marker)
            }
            static SITE: #site = #site::function(::core::module_path!(), marker) #span;
            &SITE
        }),
    }
}
