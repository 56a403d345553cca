//! A module, an impl block or a trait, which hands the attribute down to its items.
//!
//! The attribute goes last on each item. An item's own attribute therefore expands earlier, and
//! removes this one. That way it overrides even when it is imported under another name or sits in a
//! `cfg_attr`, where the container could not recognise it.

use proc_macro2::{Delimiter, Group, Ident, TokenStream, TokenTree};
use quote::{ToTokens, format_ident, quote};
use syn::ext::IdentExt;
use syn::parse::discouraged::Speculative;
use syn::parse::{Parse, ParseStream, Parser};
use syn::{Attribute, Path, Token, Visibility, parse_quote, token};

use crate::arguments::{AttributeArguments, Author};
use crate::function::Function;
use crate::tokens;

pub(crate) struct Container {
    opening: Opening,
    /// Generics, types and bounds.
    header: TokenStream,
    contents: Group,
}

/// A container's tokens as far as its keyword, or a module's name.
struct Opening {
    attributes: Vec<Attribute>,
    words: TokenStream,
    kind: ContainerKind,
}

enum ContainerKind {
    Module(Ident),
    Impl,
    Trait,
}

impl Container {
    pub(crate) fn with_counted_items(
        self,
        arguments: &AttributeArguments,
    ) -> syn::Result<TokenStream> {
        let Opening {
            attributes,
            words,
            kind,
        } = &self.opening;
        let (library, import) = match (kind, &arguments.library) {
            (ContainerKind::Module(name), Some(path)) => {
                let (path, import) = from_inside(name, path);
                (Some(path), import)
            }
            (_, path) => (path.clone(), None),
        };
        let inherited = AttributeArguments {
            library,
            ..AttributeArguments::default()
        }
        .passed_on(match kind {
            ContainerKind::Trait => Author::Trait,
            ContainerKind::Module(_) | ContainerKind::Impl => Author::Container,
        });

        let mark = |input: ParseStream| mark_items(input, &parse_quote!(#[#inherited]));
        let items = mark.parse2(self.contents.stream())?;
        let contents = tokens::regroup(&self.contents, quote!(#items #import));
        let header = &self.header;
        Ok(quote!(#(#attributes)* #words #header #contents))
    }
}

/// A path that means inside the module what `path` means beside it, and any item that it needs there.
fn from_inside(module: &Ident, path: &Path) -> (Path, Option<TokenStream>) {
    let mut segments = path.segments.iter();
    let first = segments.next().map(|segment| segment.ident.to_string());
    match first.as_deref() {
        _ if path.leading_colon.is_some() => (path.clone(), None),
        Some("crate" | "$crate") => (path.clone(), None),
        Some("self") => (parse_quote!(super #(::#segments)*), None),
        Some("super") => (parse_quote!(super::#path), None),
        // This is either a dependency or a name in the outer module. A glob import finds both, and
        // in a module of its own it changes the meaning of none of the user's names.
        _ => {
            let outside = format_ident!("__perfscope_outside_{}", module.unraw().to_string());
            let import = quote! {
                mod #outside {
                    pub(super) use super::super::*;
                    pub(super) use #path as __perfscope;
                }
            };
            (parse_quote!(self::#outside::__perfscope), Some(import))
        }
    }
}

fn mark_items(input: ParseStream, inherited: &Attribute) -> syn::Result<TokenStream> {
    let inner_attributes = input.call(Attribute::parse_inner)?;
    let mut items = quote!(#(#inner_attributes)*);
    while !input.is_empty() {
        if let Some(mut function) = parse_if_next::<Function>(input) {
            if function.check_countable().is_ok() {
                function.attributes.push(inherited.clone());
            }
            function.to_tokens(&mut items);
            continue;
        }
        if let Some(Opening {
            attributes, words, ..
        }) = parse_if_next(input)
        {
            items.extend(quote!(#(#attributes)* #inherited #words));
        }
        copy_rest_of_item(input, &mut items)?;
    }
    Ok(items)
}

fn parse_if_next<T: Parse>(input: ParseStream) -> Option<T> {
    let ahead = input.fork();
    let parsed: T = ahead.parse().ok()?;
    input.advance_to(&ahead);
    Some(parsed)
}

/// Copies tokens up to the next place at which an item can begin.
fn copy_rest_of_item(input: ParseStream, items: &mut TokenStream) -> syn::Result<()> {
    while !input.is_empty() {
        let token: TokenTree = input.parse()?;
        let may_be_last = match &token {
            TokenTree::Group(group) => {
                matches!(group.delimiter(), Delimiter::Brace | Delimiter::None)
            }
            other => tokens::is_mark(other, ';'),
        };
        tokens::keep_precedence(token).to_tokens(items);
        if may_be_last {
            break;
        }
    }
    Ok(())
}

impl Parse for Opening {
    fn parse(input: ParseStream) -> syn::Result<Self> {
        let attributes = input.call(Attribute::parse_outer)?;
        let visibility: Visibility = input.parse()?;
        let unsafety: Option<Token![unsafe]> = input.parse()?;
        let keyword = input.call(Ident::parse_any)?;
        let mut words = quote!(#visibility #unsafety #keyword);
        let kind = match keyword.to_string().as_str() {
            "impl" => ContainerKind::Impl,
            "trait" => ContainerKind::Trait,
            "mod" if input.peek2(token::Brace) => {
                let name: Ident = input.parse()?;
                name.to_tokens(&mut words);
                ContainerKind::Module(name)
            }
            _ => return Err(input.error("expected `impl`, `trait` or an inline module")),
        };
        Ok(Self {
            attributes,
            words,
            kind,
        })
    }
}

impl Parse for Container {
    fn parse(input: ParseStream) -> syn::Result<Self> {
        let opening: Opening = input.parse()?;
        // Braces can also hold a const argument, so the contents are the last token.
        let mut header: Vec<TokenTree> = input.parse::<TokenStream>()?.into_iter().collect();
        match header.pop() {
            Some(TokenTree::Group(contents)) if contents.delimiter() == Delimiter::Brace => {
                Ok(Self {
                    opening,
                    header: header.into_iter().collect(),
                    contents,
                })
            }
            _ => Err(input.error("expected braces")),
        }
    }
}
