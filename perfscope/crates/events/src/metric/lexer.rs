//! Splits a formula into tokens.

use super::facts::{LITERALS, literal_named};
use super::formula::{FormulaError, Operator};
use crate::event::generic_code;
use crate::suggest::nearest;

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Lexeme {
    Number(f64),
    /// Without its backslashes. Function names arrive as these too.
    Name(String),
    Literal(&'static str),
    Operator(Operator),
    If,
    Else,
    Open,
    Close,
    Comma,
    End,
}

pub(super) struct Lexer<'a> {
    rest: &'a str,
    column: usize,
}

impl<'a> Lexer<'a> {
    pub(super) fn new(text: &'a str) -> Self {
        Self {
            rest: text,
            column: 1,
        }
    }

    /// The next token and its column.
    pub(super) fn next(&mut self) -> Result<(Lexeme, usize), FormulaError> {
        self.take(self.rest.len() - self.rest.trim_start().len());
        let column = self.column;
        let token = self
            .token()
            .map_err(|message| FormulaError::new(column, message))?;
        Ok((token, column))
    }

    fn take(&mut self, bytes: usize) -> &'a str {
        let (taken, rest) = self.rest.split_at_checked(bytes).unwrap_or((self.rest, ""));
        self.rest = rest;
        self.column += taken.chars().count();
        taken
    }

    fn token(&mut self) -> Result<Lexeme, String> {
        let Some(first) = self.rest.chars().next() else {
            return Ok(Lexeme::End);
        };
        if let Some(message) = foreign_operator(self.rest) {
            return Err(message);
        }
        let (as_number, as_name) = (number_length(self.rest), name_length(self.rest));
        if as_number > 0 && as_number >= as_name {
            return number(self.take(as_number));
        }
        if as_name > 0 {
            if let Some(event) = unescaped_event(self.rest) {
                let escaped = event.replace('-', "\\-");
                return Err(format!(
                    "`{event}` would be a subtraction; write `{escaped}` for the event \
                     (in JSON, with each backslash doubled)"
                ));
            }
            return Ok(match self.take(as_name) {
                "if" => Lexeme::If,
                "else" => Lexeme::Else,
                "NaN" => Lexeme::Number(f64::NAN),
                name => Lexeme::Name(name.replace('\\', "")),
            });
        }
        self.take(first.len_utf8());
        Ok(match first {
            '#' => return self.literal(),
            '(' => Lexeme::Open,
            ')' => Lexeme::Close,
            ',' => Lexeme::Comma,
            '|' => Lexeme::Operator(Operator::Or),
            '^' => Lexeme::Operator(Operator::Xor),
            '&' => Lexeme::Operator(Operator::And),
            '<' => Lexeme::Operator(Operator::Less),
            '>' => Lexeme::Operator(Operator::Greater),
            '+' => Lexeme::Operator(Operator::Add),
            '-' => Lexeme::Operator(Operator::Subtract),
            '*' => Lexeme::Operator(Operator::Multiply),
            '/' => Lexeme::Operator(Operator::Divide),
            '%' => Lexeme::Operator(Operator::Remainder),
            '\\' => return Err("a backslash escapes only `-`, `,` and `=`".into()),
            other if other.is_ascii_graphic() => return Err(format!("unexpected `{other}`")),
            other => return Err(format!("unexpected character U+{:04X}", u32::from(other))),
        })
    }

    fn literal(&mut self) -> Result<Lexeme, String> {
        let is_part = |byte: &u8| byte.is_ascii_alphanumeric() || b"_.-".contains(byte);
        let name = self.take(self.rest.bytes().take_while(is_part).count());
        literal_named(name)
            .map(Lexeme::Literal)
            .ok_or_else(|| match nearest(name, LITERALS) {
                Some(known) => format!("unknown literal `#{name}`; did you mean `#{known}`?"),
                None => format!("unknown literal `#{name}`"),
            })
    }
}

/// Operators of other languages. perf misreads some of them without a word.
fn foreign_operator(text: &str) -> Option<String> {
    const REPLACEMENTS: [(&str, &str); 7] = [
        (">=", "(a < b) ^ 1"),
        ("<=", "(a > b) ^ 1"),
        ("==", "(a - b) ^ 1"),
        ("!=", "a < b | a > b"),
        ("&&", "a & b"),
        ("||", "a | b"),
        ("!", "a ^ 1"),
    ];
    let (operator, instead) = REPLACEMENTS.iter().find(|(op, _)| text.starts_with(op))?;
    Some(format!(
        "there is no `{operator}` operator; write `{instead}`"
    ))
}

/// A well-known event at the start of the text whose dashes are not escaped. perf would read
/// `branch-instructions` as one event minus another.
fn unescaped_event(text: &str) -> Option<&str> {
    const LONGEST_EVENT: usize = 48;
    let is_part = |byte: &u8| byte.is_ascii_alphanumeric() || b"_.-".contains(byte);
    let length = text.bytes().take(LONGEST_EVENT).take_while(is_part).count();
    let mut candidate = text.get(..length)?;
    while let Some((shorter, _)) = candidate.rsplit_once('-') {
        if generic_code(candidate).is_some() {
            return Some(candidate);
        }
        candidate = shorter;
    }
    None
}

fn number(text: &str) -> Result<Lexeme, String> {
    match text.parse::<f64>() {
        Ok(value) if value.is_finite() => Ok(Lexeme::Number(value)),
        _ => Err(format!("the number {text} is out of range")),
    }
}

fn number_length(text: &str) -> usize {
    let is_digit = |c: char| c.is_ascii_digit();
    let mut rest = text.trim_start_matches(is_digit);
    if let Some(fraction) = rest.strip_prefix('.') {
        rest = fraction.trim_start_matches(is_digit);
    }
    if !text
        .bytes()
        .take(text.len() - rest.len())
        .any(|b| b != b'.')
    {
        return 0;
    }
    let exponent = rest.strip_prefix("e-").or_else(|| rest.strip_prefix('e'));
    if let Some(digits) = exponent.filter(|digits| digits.starts_with(is_digit)) {
        rest = digits.trim_start_matches(is_digit);
    }
    text.len() - rest.len()
}

fn name_length(text: &str) -> usize {
    let mut rest = text.as_bytes();
    let mut in_terms = false;
    loop {
        rest = match rest {
            [b'\\', b'-' | b',' | b'=', after @ ..] => after,
            [b'@', after @ ..] => {
                in_terms = !in_terms;
                after
            }
            // Vendor tables leave `=` unescaped between `@`s. Anywhere else it is a mistake.
            [b'=', after @ ..] if in_terms => after,
            [b'_' | b'.' | b':' | b'?', after @ ..] => after,
            [byte, after @ ..] if byte.is_ascii_alphanumeric() => after,
            _ => return text.len() - rest.len(),
        };
    }
}
