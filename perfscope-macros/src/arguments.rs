//! What is written between the attribute's parentheses, by the user or by an earlier expansion.

use proc_macro2::{Ident, Span, TokenStream};
use quote::quote;
use syn::meta::ParseNestedMeta;
use syn::parse::Parser;
use syn::{Attribute, Error, LitStr, Meta, Path, Token};

/// Who wrote the attribute.
#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) enum Author {
    #[default]
    User,
    /// The user's attribute, which comes back like this if the code is being compiled to run.
    Confirmed,
    /// A module or an impl block, for one of its items.
    Container,
    /// A trait, for one of its methods.
    Trait,
}

impl Author {
    const KEYWORDS: [(Author, &str); 3] = [
        (Author::Confirmed, "__confirmed"),
        (Author::Container, "__from_container"),
        (Author::Trait, "__from_trait"),
    ];

    pub(crate) fn is_inherited(self) -> bool {
        matches!(self, Author::Container | Author::Trait)
    }
}

#[derive(Default)]
pub(crate) struct AttributeArguments {
    pub(crate) name: Option<LitStr>,
    pub(crate) skip: bool,
    /// The value of `crate`.
    pub(crate) library: Option<Path>,
    pub(crate) origin: Author,
}

impl AttributeArguments {
    pub(crate) fn parse(tokens: TokenStream) -> syn::Result<Self> {
        if let Ok(name) = syn::parse2::<LitStr>(tokens.clone()) {
            let message = format!("a name is written `name = {}`", name.token());
            return Err(Error::new(name.span(), message));
        }
        let mut arguments = Self::default();
        syn::meta::parser(|argument| arguments.add(&argument)).parse2(tokens)?;
        Ok(arguments)
    }

    fn add(&mut self, argument: &ParseNestedMeta) -> syn::Result<()> {
        let is = |keyword: &str| argument.path.is_ident(keyword);
        if (is("name") || is("skip")) && (self.name.is_some() || self.skip) {
            return Err(argument.error("too many arguments: expected `name = \"...\"` or `skip`"));
        }
        if is("name") {
            self.name = Some(parse_name(argument)?);
        } else if is("skip") {
            if !argument.input.is_empty() && !argument.input.peek(Token![,]) {
                return Err(argument.error("`skip` takes no value"));
            }
            self.skip = true;
        } else if is("crate") {
            if self.library.is_some() {
                return Err(argument.error("`crate` is given twice"));
            }
            self.library = Some(parse_library(argument)?);
        } else if let Some((origin, _)) = Author::KEYWORDS.iter().find(|(_, word)| is(word)) {
            self.origin = *origin;
        } else {
            let message = "unknown argument: expected `name = \"...\"`, `skip` or `crate = ...`";
            return Err(argument.error(message));
        }
        Ok(())
    }

    /// The path by which generated code reaches perfscope.
    pub(crate) fn library(&self) -> Path {
        (self.library.clone()).unwrap_or_else(|| syn::parse_quote!(::perfscope))
    }

    /// The contents of an attribute with these arguments, for a later expansion.
    pub(crate) fn passed_on(&self, origin: Author) -> TokenStream {
        let library = self.library();
        let keyword = (Author::KEYWORDS
            .iter()
            .filter(|(known, _)| *known == origin))
        .map(|(_, word)| Ident::new(word, Span::call_site()));
        let (name, given_library) = (self.name.iter(), self.library.iter());
        quote!(#library::counted(#(#keyword)* #(, name = #name)* #(, crate = #given_library)*))
    }

    /// The arguments of an attribute that a module, an impl block or a trait has handed down.
    pub(crate) fn inherited(attribute: &Attribute) -> Option<Self> {
        let Meta::List(list) = &attribute.meta else {
            return None;
        };
        let arguments = Self::parse(list.tokens.clone()).ok()?;
        arguments.origin.is_inherited().then_some(arguments)
    }
}

fn parse_name(argument: &ParseNestedMeta) -> syn::Result<LitStr> {
    if !argument.input.peek(Token![=]) {
        return Err(argument.error("a name is written `name = \"...\"`"));
    }
    let name: LitStr = argument.value()?.parse()?;
    if name.value().is_empty() {
        return Err(Error::new(name.span(), "a region's name cannot be empty"));
    }
    Ok(name)
}

fn parse_library(argument: &ParseNestedMeta) -> syn::Result<Path> {
    const EXPECTED: &str = "expected a path to perfscope, as in `crate = my_perfscope`";

    let value = argument.value().map_err(|_| argument.error(EXPECTED))?;
    let span = value.span();
    let path = if value.peek(LitStr) {
        value.parse::<LitStr>()?.parse_with(Path::parse_mod_style)
    } else {
        Path::parse_mod_style(value)
    };
    path.map_err(|_| Error::new(span, EXPECTED))
}
