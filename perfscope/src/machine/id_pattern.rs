//! The patterns that choose a CPU's tables: POSIX's extended regular expressions, in any case.
//! `\d`, `\s`, `\w`, `(?:` and `(?i)` work too, and a backslash escapes even within brackets.
//!
//! A regex crate would add 60 kB to every program, to match one short text. Here nothing is
//! compiled. Each part of the pattern is worked out, as it is parsed, to the [`Stretches`] of the id
//! that it matches. So no pattern can take long.

use crate::compact::Text;

/// In bytes. With the end, that is a position for each bit of a `u64`. Real ids have about 20, and
/// a longer one than this matches nothing.
const LONGEST_ID: usize = 63;

/// Many times the longest in Linux's tables.
const LONGEST_PATTERN: usize = 4096;

/// Each level is a recursion.
const DEEPEST_GROUP: usize = 16;

/// Bit `end` of item `start` is set if the characters from `start` up to `end` match.
struct Stretches([u64; LONGEST_ID + 1]);

impl Stretches {
    #[inline(never)]
    fn new(ends_from: &dyn Fn(usize) -> u64) -> Stretches {
        Stretches(std::array::from_fn(ends_from))
    }

    /// What the empty pattern matches.
    fn empty() -> Stretches {
        Stretches::new(&|start| 1 << start)
    }

    fn or(&self, other: &Stretches) -> Stretches {
        Stretches::new(&|start| self.0[start] | other.0[start])
    }

    fn then(&self, next: &Stretches) -> Stretches {
        Stretches::new(&|start| {
            let (mut middles, mut ends): (u64, u64) = (self.0[start], 0);
            while middles != 0 {
                ends |= next.0[middles.trailing_zeros() as usize];
                middles &= middles - 1;
            }
            ends
        })
    }

    fn repeated(&self, least: usize, most: usize) -> Stretches {
        let optional: Stretches = self.or(&Stretches::empty());
        let mut whole: Stretches = Stretches::empty();
        // Once there are more repetitions than characters, another changes nothing.
        for count in 0..most.min(LONGEST_ID + 1) {
            whole = whole.then(if count < least { self } else { &optional });
        }
        whole
    }
}

/// Whether `pattern` matches the whole of `id`, or else what is wrong with the pattern.
pub(super) fn matches(pattern: &str, id: &str) -> Result<bool, &'static str> {
    if pattern.len() > LONGEST_PATTERN {
        return Err("it is longer than 4,096 bytes");
    }
    let mut parser = Parser {
        rest: pattern,
        id: id.as_bytes(),
    };
    let whole: Stretches = parser.alternatives(0)?;
    match parser.rest {
        "" => Ok(id.len() <= LONGEST_ID && (whole.0[0] & (1 << id.len())) != 0),
        _ => Err("a `)` closes nothing"),
    }
}

type Class = fn(&u8) -> bool;

struct Parser<'a> {
    rest: &'a str,
    id: &'a [u8],
}

impl Parser<'_> {
    #[inline(never)]
    fn take(&mut self, expected: &str) -> bool {
        let rest: Option<&str> = self.rest.strip_prefix(expected);
        rest.inspect(|rest| self.rest = rest).is_some()
    }

    #[inline(never)]
    fn next(&mut self) -> Option<char> {
        let mut characters = self.rest.chars();
        characters
            .next()
            .inspect(|_| self.rest = characters.as_str())
    }

    fn alternatives(&mut self, depth: usize) -> Result<Stretches, &'static str> {
        let mut sequence: Stretches = Stretches::empty();
        let mut earlier: Stretches = Stretches::new(&|_| 0);
        while !self.rest.is_empty() && !self.rest.starts_with(')') {
            if self.take("|") {
                (earlier, sequence) = (earlier.or(&sequence), Stretches::empty());
                continue;
            }
            let mut item: Stretches = self.item(depth)?;
            while let Some((least, most)) = self.repetition()? {
                item = item.repeated(least, most);
            }
            sequence = sequence.then(&item);
        }
        Ok(earlier.or(&sequence))
    }

    fn item(&mut self, depth: usize) -> Result<Stretches, &'static str> {
        let ends_at = |position: usize| Stretches::new(&|at| u64::from(at == position) << at);
        Ok(match self.next() {
            Some('(') if depth == DEEPEST_GROUP => return Err("groups are nested too deeply"),
            Some('(') if self.take("?i)") => Stretches::empty(),
            Some('(') => {
                if self.take("?") && !self.take(":") && !self.take("i:") {
                    return Err("unknown kind of group");
                }
                let group: Stretches = self.alternatives(depth + 1)?;
                self.take(")")
                    .then_some(group)
                    .ok_or("a `(` is not closed")?
            }
            Some('*' | '+' | '?' | '{') | None => return Err("there is nothing to repeat"),
            Some('^') => ends_at(0),
            Some('$') => ends_at(self.id.len()),
            Some(first) => {
                let positions: u64 = match first {
                    '.' => self.positions_of(&|_| true),
                    '[' => self.brackets()?,
                    '\\' => self.escape()?,
                    _ => self.range(first, first),
                };
                Stretches::new(&|at| (positions & (1 << at)) << 1)
            }
        })
    }

    /// The least and the most times that the item before it may occur.
    fn repetition(&mut self) -> Result<Option<(usize, usize)>, &'static str> {
        let counts: (usize, usize) = if self.take("*") {
            (0, usize::MAX)
        } else if self.take("+") {
            (1, usize::MAX)
        } else if self.take("?") {
            (0, 1)
        } else if self.take("{") {
            self.counts()
                .ok_or("expected counts such as `{2}` or `{1,3}`")?
        } else {
            return Ok(None);
        };
        // This would prefer a shorter match, which makes no difference to whether there is one.
        self.take("?");
        Ok(Some(counts))
    }

    fn counts(&mut self) -> Option<(usize, usize)> {
        let counts: &str;
        (counts, self.rest) = self.rest.cut_at('}')?;
        let (least, most): (usize, usize) = match counts.cut_at(',') {
            Some((least, "")) => (least.parsed()?, usize::MAX),
            Some((least, most)) => (least.parsed()?, most.parsed()?),
            None => (counts.parsed()?, counts.parsed()?),
        };
        (least <= most).then_some((least, most))
    }

    fn brackets(&mut self) -> Result<u64, &'static str> {
        const UNCLOSED: &str = "a `[` is not closed";
        let is_negated: bool = self.take("^");
        let mut positions: u64 = 0;
        // A `]` that comes first stands for itself.
        loop {
            positions |= match self.next().ok_or(UNCLOSED)? {
                '[' if self.take(":") => self.named_class()?,
                '\\' => self.escape()?,
                first if !self.rest.starts_with("-]") && self.take("-") => {
                    match self.next().ok_or(UNCLOSED)? {
                        last if last < first => return Err("a range runs backwards"),
                        last => self.range(first, last),
                    }
                }
                only => self.range(only, only),
            };
            if self.take("]") {
                let others: u64 = self.positions_of(&|_| true) & !positions;
                return Ok(if is_negated { others } else { positions });
            }
        }
    }

    fn named_class(&mut self) -> Result<u64, &'static str> {
        const CLASSES: [(&str, Class); 12] = [
            ("alnum:]", u8::is_ascii_alphanumeric),
            ("alpha:]", u8::is_ascii_alphabetic),
            ("blank:]", |byte| b" \t".contains(byte)),
            ("cntrl:]", u8::is_ascii_control),
            ("digit:]", u8::is_ascii_digit),
            ("graph:]", u8::is_ascii_graphic),
            ("lower:]", u8::is_ascii_alphabetic),
            ("print:]", |byte| (b' '..=b'~').contains(byte)),
            ("punct:]", u8::is_ascii_punctuation),
            ("space:]", u8::is_ascii_whitespace),
            ("upper:]", u8::is_ascii_alphabetic),
            ("xdigit:]", u8::is_ascii_hexdigit),
        ];
        let found = CLASSES.iter().find(|(name, _)| self.take(name));
        Ok(self.positions_of(&found.ok_or("unknown class of characters")?.1))
    }

    fn escape(&mut self) -> Result<u64, &'static str> {
        let letter: char = self.next().ok_or("it ends in a backslash")?;
        let class: Class = match letter.to_ascii_lowercase() {
            'd' => u8::is_ascii_digit,
            's' => u8::is_ascii_whitespace,
            'w' => |byte| byte.is_ascii_alphanumeric() || *byte == b'_',
            _ if letter.is_ascii_punctuation() => return Ok(self.range(letter, letter)),
            _ => return Err("unknown escape"),
        };
        Ok(self.positions_of(&|byte| class(byte) == letter.is_ascii_lowercase()))
    }

    fn range(&self, first: char, last: char) -> u64 {
        let is_within = |byte: u8| (first..=last).contains(&char::from(byte));
        self.positions_of(&|byte| {
            is_within(byte.to_ascii_lowercase()) || is_within(byte.to_ascii_uppercase())
        })
    }

    /// A bit for each position in the id whose character matches. So too for `brackets`,
    /// `named_class`, `escape` and `range`.
    #[inline(never)]
    fn positions_of(&self, is_match: &dyn Fn(&u8) -> bool) -> u64 {
        let bytes = self.id.iter().take(LONGEST_ID).enumerate();
        bytes
            .map(|(at, byte)| u64::from(is_match(byte)) << at)
            .sum()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Any text of these pieces, so most are malformed or match nothing.
    #[test]
    fn it_agrees_with_a_regex_crate() {
        const PIECES: [&str; 32] = [
            "a",
            "B",
            "5",
            "-",
            ".",
            ".*",
            "*",
            "+",
            "?",
            "{2}",
            "{0,2}",
            "{1,}",
            "(",
            "(?:",
            ")",
            "|",
            "(a|5)",
            "(B-)",
            "[a-c]",
            "[^5]",
            "[0-9A-F]",
            "[]a]",
            "[5-]",
            "[[:xdigit:]]",
            "[^[:alpha:]-]",
            r"\d",
            r"\W",
            r"\-",
            r"[\d]",
            "^",
            "$",
            "[",
        ];
        let mut random = fastrand::Rng::with_seed(7);
        let (mut matched, mut refused) = (0, 0);
        for _ in 0..4000 {
            let pattern: String = (0..random.usize(..6))
                .map(|_| PIECES[random.usize(..PIECES.len())])
                .collect();
            // The crate takes these for flags and for operations on sets.
            if pattern.replace("(?:", "").contains("(?")
                || pattern.contains("[[") && !pattern.contains("[[:")
            {
                continue;
            }
            let id: String = (0..random.usize(..4))
                .map(|_| random.choice(['A', 'b', '5', '-']).unwrap())
                .collect();
            let ours = matches(&pattern, &id).ok();
            match regex_lite::Regex::new(&pattern) {
                Ok(_) => {
                    let whole = regex_lite::Regex::new(&format!("(?i)^(?:{pattern})$")).unwrap();
                    assert_eq!(ours, Some(whole.is_match(&id)), "{pattern} on {id}");
                    matched += usize::from(ours == Some(true));
                }
                // It refuses a `[` within brackets, which POSIX takes as it stands.
                Err(_) if pattern.contains('[') => {}
                Err(_) => {
                    assert_eq!(ours, None, "{pattern}");
                    refused += 1;
                }
            }
        }
        assert!(matched > 200 && refused > 200, "{matched} {refused}");
    }

    #[test]
    fn each_mistake_is_named() {
        for (pattern, cause) in [
            ("a(b", "`(` is not closed"),
            ("a)b", "closes nothing"),
            ("[a-", "`[` is not closed"),
            ("[z-a]", "backwards"),
            ("[[:hex:]]", "unknown class"),
            ("a{3,2}", "expected counts"),
            ("*a", "nothing to repeat"),
            ("(?=a)", "kind of group"),
            (r"\q", "unknown escape"),
            (&"(".repeat(1000), "too deeply"),
            (&"a*".repeat(3000), "longer than"),
        ] {
            assert!(
                matches(pattern, "a").unwrap_err().contains(cause),
                "{cause}"
            );
        }
    }

    #[test]
    fn counts_may_be_far_beyond_the_longest_id() {
        let id: String = "a".repeat(LONGEST_ID);
        assert_eq!(matches("a{63}", &id), Ok(true));
        assert_eq!(matches("a{64,}", &id), Ok(false));
        assert_eq!(matches("(((a?){999999}){999999})+", &id), Ok(true));
        assert_eq!(matches(".*", &format!("{id}a")), Ok(false));
    }
}
