//! Users' text on a terminal: made harmless, measured, shortened and wrapped.

use std::borrow::Cow;

use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

/// `text` with everything that could move the cursor, break the line or reverse its direction
/// written as an escape, such as `\n` or `\u{1b}`.
pub fn printable(text: &str) -> Cow<'_, str> {
    let is_unsafe = |c: char| {
        c.is_control()
            || matches!(c, '\u{61c}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
    };
    if !text.contains(is_unsafe) {
        return Cow::Borrowed(text);
    }
    let mut escaped = String::with_capacity(text.len() + 8);
    for c in text.chars() {
        if is_unsafe(c) {
            escaped.extend(c.escape_default())
        } else {
            escaped.push(c)
        }
    }
    Cow::Owned(escaped)
}

/// The terminal columns that printable `text` takes.
pub fn width(text: &str) -> usize {
    if text.is_ascii() {
        text.len()
    } else if text.chars().all(is_plain) {
        text.chars().count()
    } else {
        text.width()
    }
}

/// What the table itself is drawn with: one column each, whatever stands next to it.
fn is_plain(c: char) -> bool {
    matches!(c, ' '..='~' | 'µ' | '…' | '─'..='▏')
}

/// Cuts the middle out of printable `text` to fit `columns`. More of the end is kept, since that is
/// where the names of functions differ.
pub fn shorten(text: &str, columns: usize) -> Cow<'_, str> {
    if width(text) <= columns {
        return Cow::Borrowed(text);
    }
    // A sequence, such as an emoji with a selector, can be wider than the sum of its characters.
    let attempts = (0..columns).rev().map(|room| {
        let head: usize = fitting(text.chars(), room / 4).map(char::len_utf8).sum();
        let tail = fitting(text.chars().rev(), room - room / 4);
        let tail = text.len() - tail.map(char::len_utf8).sum::<usize>();
        [&text[..head], "…", &text[tail..]].concat()
    });
    Cow::Owned(
        attempts
            .into_iter()
            .find(|short| width(short) <= columns)
            .unwrap_or_default(),
    )
}

/// Fits a region's name, or a path of them, by dropping modules and traits before anything else.
pub fn shorten_name(name: &str, columns: usize) -> Cow<'_, str> {
    if width(name) <= columns {
        return Cow::Borrowed(name);
    }
    let names: Vec<String> = name.split(" > ").map(owner_and_function).collect();
    Cow::Owned(shorten(&names.join(" > "), columns).into_owned())
}

/// `app::ast::<Ast as Drop>::drop` as `…Ast::drop`.
fn owner_and_function(name: &str) -> String {
    let mut segments = name.rsplitn(3, "::");
    let (Some(function), Some(owner), Some(_)) =
        (segments.next(), segments.next(), segments.next())
    else {
        return name.to_owned();
    };
    let implementor = owner
        .strip_prefix('<')
        .and_then(|rest| rest.split_once(" as "));
    format!(
        "…{}::{function}",
        implementor.map_or(owner, |(name, _)| name)
    )
}

fn fitting(chars: impl Iterator<Item = char>, columns: usize) -> impl Iterator<Item = char> {
    let mut used = 0;
    chars.take_while(move |c| {
        used += c.width().unwrap_or(0);
        used <= columns
    })
}

/// Breaks printable `text` at spaces, and within a word that is longer than a line.
pub fn wrap(text: &str, columns: usize) -> Vec<String> {
    let mut lines: Vec<String> = Vec::new();
    for word in text.split(' ').flat_map(|word| pieces(word, columns)) {
        match lines.last_mut() {
            Some(line) if width(line) + 1 + width(word) <= columns => {
                line.push(' ');
                line.push_str(word);
            }
            _ => lines.push(word.to_owned()),
        }
    }
    lines
}

fn pieces(word: &str, columns: usize) -> impl Iterator<Item = &str> {
    let mut rest = Some(word);
    std::iter::from_fn(move || {
        let word = rest?;
        let length = fitting(word.chars(), columns).map(char::len_utf8).sum();
        let (piece, tail) = word
            .split_at_checked(length)
            .filter(|_| length > 0)
            .unwrap_or((word, ""));
        rest = (!tail.is_empty()).then_some(tail);
        Some(piece)
    })
}

/// As JSON, on one line.
pub(super) fn to_json(content: &(impl serde::Serialize + ?Sized)) -> String {
    // Only a map whose keys are not strings fails, and there is none.
    serde_json::to_string(content).unwrap_or_default()
}

/// All that a format which is written piece by piece comes to.
pub(super) fn collect_text(write: impl FnOnce(&mut Vec<u8>) -> std::io::Result<()>) -> String {
    let mut bytes: Vec<u8> = Vec::new();
    // Text that is written to memory cannot fail.
    let _ = write(&mut bytes);
    String::from_utf8(bytes).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn control_and_direction_characters_become_escapes() {
        assert_eq!(
            printable("a\n\x1b[2J\u{9b}\u{202e}é"),
            r"a\n\u{1b}[2J\u{9b}\u{202e}é"
        );
    }

    #[test]
    fn names_lose_their_outer_modules_first() {
        let name = "app::ast::Parser::parse_class";
        assert_eq!(shorten_name(name, 29), name);
        assert_eq!(shorten_name(name, 22), "…Parser::parse_class");
        let path = "app::<Ast as Drop>::drop > app::Span::new";
        assert_eq!(shorten_name(path, 30), "…Ast::drop > …Span::new");
        assert!((0..30).all(|columns| width(&shorten_name(name, columns)) <= columns));
    }

    #[test]
    fn plain_characters_are_as_wide_as_unicode_says() {
        let plain = || (' '..'\u{3000}').filter(|&c| is_plain(c));
        for pair in plain().flat_map(|a| plain().map(move |b| String::from_iter([a, b]))) {
            assert_eq!(width(&pair), pair.width(), "{pair}");
        }
    }

    #[test]
    fn shortened_text_fits_whatever_its_characters() {
        assert_eq!(
            shorten("app::storage::Index::insert", 17),
            "app:…ndex::insert"
        );
        for text in [
            "日本語の長い名前です",
            "☺\u{fe0f}☺\u{fe0f}☺\u{fe0f}☺\u{fe0f}☺\u{fe0f}☺\u{fe0f}",
        ] {
            assert!((0..24).all(|columns| width(&shorten(text, columns)) <= columns));
        }
    }
}
