//! Methods for text that the standard library would inline, at 100 to 2,000 bytes a use.

use std::fmt::Display;
use std::str::FromStr;

pub(crate) trait Text {
    /// As `to_owned`.
    fn owned(&self) -> String;

    /// As `eq_ignore_ascii_case`.
    fn eq_any_case(&self, other: &str) -> bool;

    /// As `contains`, for a string.
    fn has(&self, part: &str) -> bool;

    /// As `contains`, for a character.
    fn has_char(&self, character: char) -> bool;

    /// As `split_once`, for a character.
    fn cut_at(&self, separator: char) -> Option<(&str, &str)>;

    /// As `replace`.
    fn replaced(&self, from: &str, to: &str) -> String;

    /// As `parse`, without the error.
    fn parsed<T: FromStr>(&self) -> Option<T>;
}

pub(crate) trait ToText: Display {
    /// As `to_string`.
    fn to_text(&self) -> String {
        display(&self)
    }
}

impl<T: Display + ?Sized> ToText for T {}

#[inline(never)]
fn display(value: &dyn Display) -> String {
    format!("{value}")
}

impl Text for str {
    #[inline(never)]
    fn owned(&self) -> String {
        self.to_owned()
    }

    #[inline(never)]
    fn eq_any_case(&self, other: &str) -> bool {
        self.eq_ignore_ascii_case(other)
    }

    #[inline(never)]
    fn has(&self, part: &str) -> bool {
        self.contains(part)
    }

    #[inline(never)]
    fn has_char(&self, character: char) -> bool {
        self.contains(character)
    }

    #[inline(never)]
    fn cut_at(&self, separator: char) -> Option<(&str, &str)> {
        self.split_once(separator)
    }

    #[inline(never)]
    fn replaced(&self, from: &str, to: &str) -> String {
        self.replace(from, to)
    }

    #[inline(never)]
    fn parsed<T: FromStr>(&self) -> Option<T> {
        self.parse().ok()
    }
}
