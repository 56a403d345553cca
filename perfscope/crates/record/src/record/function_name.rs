//! The region name of a counted function, from the compiler's path to an item inside it.
//!
//! The compiler spells a method's path in several ways, depending on where its impl block is. All of
//! them become `module::Type::method` or `module::<Type as Trait>::method`, with the impl block's
//! module. Text in no known form is passed through, since `type_name` promises no format.

/// `module` is the function's `module_path!()`, and `marker_type_name` the `type_name` of an item
/// declared in its body.
pub(crate) fn region_name(module: &str, marker_type_name: &str) -> String {
    let module = module.replace("r#", "");
    let path = marker_type_name.replace("r#", "");

    let mut segments = split_outside_brackets(&path, "::");
    segments.pop();
    let owner = segments.iter().rposition(|name| name.starts_with('<'));
    let in_module = module.split("::").zip(&segments);
    let start = owner.unwrap_or_else(|| in_module.take_while(|(a, b)| a == *b).count());

    let names = (segments.iter().skip(start))
        // Closures, async blocks and `const _` have no name that a reader would look for.
        .filter(|name| !name.starts_with('{') && **name != "_")
        .map(|name| without_paths(&without_parameters(&as_owner(name))));
    let name: Vec<String> = std::iter::once(module.clone()).chain(names).collect();
    name.join("::")
}

/// `<impl Trait for Type>` as `<Type as Trait>`, and `<impl Type>` as `Type`.
fn as_owner(segment: &str) -> String {
    let inside = segment.strip_prefix("<impl ");
    let Some(inside) = inside.and_then(|rest| rest.strip_suffix('>')) else {
        return segment.to_owned();
    };
    match split_outside_brackets(inside, " for ").as_slice() {
        [implemented, owner] => format!("<{owner} as {implemented}>"),
        _ if inside.starts_with("dyn ") => format!("<{inside}>"),
        _ => inside.to_owned(),
    }
}

/// Drops lifetimes, and argument lists that hold only parameters: `Stack<_>` is `Stack`.
///
/// Concrete arguments stay, because they tell `From<u32>` from `From<u64>`.
fn without_parameters(mut text: &str) -> String {
    let mut result = String::new();
    while let Some((before, after)) = text.split_once('<') {
        result.push_str(before);
        let mut closers = outside_brackets(after).filter(|&(_, character)| character == '>');
        let list = closers
            .next()
            .and_then(|(at, _)| after.split_at_checked(at));
        match list {
            Some((list, rest)) if before.ends_with(is_name_character) => {
                let mut arguments = split_outside_brackets(list, ", ");
                arguments.retain(|argument| *argument != "'_");
                if !arguments.iter().all(|argument| is_parameter(argument)) {
                    let list = without_parameters(&arguments.join(", "));
                    result.extend(["<", &list, ">"]);
                }
                text = rest.strip_prefix('>').unwrap_or(rest);
            }
            _ => {
                result.push('<');
                text = after;
            }
        }
    }
    result + text
}

/// A type parameter is printed as `_`, and a const parameter by its name. No type looks like that,
/// since each has a path or is a primitive in lower case.
fn is_parameter(argument: &str) -> bool {
    argument == "_"
        || argument.starts_with(char::is_uppercase) && argument.chars().all(is_name_character)
}

/// `alloc::vec::Vec<app::Row>` as `Vec<Row>`.
fn without_paths(text: &str) -> String {
    let mut result = String::new();
    let mut pieces = text.split("::").peekable();
    while let Some(piece) = pieces.next() {
        if pieces.peek().is_none() {
            result.push_str(piece);
        } else if piece.ends_with('>') {
            result.extend([piece, "::"]);
        } else {
            result.push_str(piece.trim_end_matches(|c| is_name_character(c) || "{}".contains(c)));
        }
    }
    result
}

fn is_name_character(character: char) -> bool {
    character.is_alphanumeric() || character == '_'
}

fn split_outside_brackets<'a>(text: &'a str, separator: &str) -> Vec<&'a str> {
    let mut parts = Vec::new();
    let mut start = 0;
    for (at, _) in outside_brackets(text) {
        let is_separator = text.get(at..).is_some_and(|t| t.starts_with(separator));
        if is_separator && let Some(part) = text.get(start..at) {
            parts.push(part);
            start = at + separator.len();
        }
    }
    parts.extend(text.get(start..));
    parts
}

/// The characters, with their offsets, that no bracket opened in `text` encloses. The `>` of an
/// arrow is left out.
fn outside_brackets(text: &str) -> impl Iterator<Item = (usize, char)> {
    let (mut depth, mut previous) = (0_usize, ' ');
    text.char_indices().filter(move |&(_, character)| {
        let is_outside = depth == 0;
        match (std::mem::replace(&mut previous, character), character) {
            ('-', '>') => return false,
            (_, '<' | '(' | '[') => depth += 1,
            (_, '>' | ')' | ']') => depth = depth.saturating_sub(1),
            _ => {}
        }
        is_outside
    })
}

#[cfg(test)]
mod tests {
    use super::region_name;

    #[test]
    fn every_spelling_of_a_path_gives_the_documented_name() {
        let cases = [
            ("a::m::parse", "parse"),
            ("a::m::outer::{{closure}}::inner", "outer::inner"),
            ("a::m::r#type::r#fn", "type::fn"),
            ("a::m::Grid<'_, _, N>::get", "Grid::get"),
            ("a::m::Grid<'_, u8, 3>::get", "Grid<u8, 3>::get"),
            ("a::m::Pair<alloc::vec::Vec<_>, _>::f", "Pair<Vec, _>::f"),
            ("a::m::<impl a::Stack<_>>::push", "Stack::push"),
            ("a::m::_::<impl a::Stack<u8>>::push", "Stack<u8>::push"),
            ("<dyn a::m::Shape>::area", "<dyn Shape>::area"),
            ("a::m::<impl dyn a::Shape>::area", "<dyn Shape>::area"),
            ("<a::m::Row as b::Show>::show", "<Row as Show>::show"),
            ("a::m::<impl b::Show for a::Row>::f", "<Row as Show>::f"),
            ("<_ as a::m::From<u8>>::f", "<_ as From<u8>>::f"),
            ("<&mut [a::S<_>] as a::m::T>::f", "<&mut [S] as T>::f"),
            (
                "a::m::<impl a::T<fn(a::X) -> a::Y> for (u8, a::Größe)>::f",
                "<(u8, Größe) as T<fn(X) -> Y>>::f",
            ),
            (
                "<a::m::f::{{closure}}::Local as a::T>::g::nested",
                "<Local as T>::g::nested",
            ),
        ];
        for (path, name) in cases {
            let found = region_name("a::m", &format!("{path}::marker"));
            assert_eq!(found, format!("a::m::{name}"), "{path}");
        }
    }

    #[test]
    fn raw_module_names_lose_their_prefix() {
        assert_eq!(region_name("a::r#mod", "a::mod::f::marker"), "a::mod::f");
    }

    #[test]
    fn any_text_gives_a_name_in_the_module() {
        let pieces = [
            "<", ">", "::", ":", "->", "(", "]", ", ", "é", "_", "<impl ", " for ", "'",
        ];
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..5_000 {
            let text: String = (0..random.usize(..16))
                .map(|_| pieces[random.usize(..pieces.len())])
                .collect();
            assert!(region_name("app", &text).starts_with("app"), "{text}");
        }
    }
}
