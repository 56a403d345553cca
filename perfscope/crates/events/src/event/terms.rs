//! The `key=value` terms between slashes, and their place in an encoding.

use super::{Encoding, EventError, kind};
use crate::machine::{Pmu, TermFormat, parse_number};
use crate::suggest::did_you_mean;

const CONFIG_WORDS: [&str; 5] = ["config", "config1", "config2", "config3", "config4"];

const SAMPLING_TERMS: [&str; 16] = [
    "period",
    "freq",
    "time",
    "call-graph",
    "stack-size",
    "max-stack",
    "nr",
    "inherit",
    "no-inherit",
    "overwrite",
    "no-overwrite",
    "branch_type",
    "aux-output",
    "aux-action",
    "aux-sample-size",
    "ratio-to-prev",
];

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Term<'a> {
    pub(super) key: &'a str,
    pub(super) value: Option<&'a str>,
}

impl Term<'_> {
    pub(super) fn is(&self, key: &str) -> bool {
        self.key.eq_ignore_ascii_case(key)
    }

    pub(super) fn is_for_sampling(&self) -> bool {
        SAMPLING_TERMS.iter().any(|key| self.is(key))
    }

    /// The whole word that this term sets, if it is `config`, `config1` and so on.
    pub(super) fn config_word(&self) -> Option<usize> {
        CONFIG_WORDS.iter().position(|key| self.is(key))
    }

    /// A term without a value is 1.
    fn number(&self) -> Result<u64, EventError> {
        let Some(value) = self.value else {
            return Ok(1);
        };
        parse_number(value).ok_or_else(|| {
            EventError::invalid(format!(
                "`{}` needs a decimal or 0x number of at most 64 bits, not `{value}`",
                self.key
            ))
        })
    }
}

/// Splits at commas outside single quotes.
pub(super) fn parse(text: &str) -> Vec<Term<'_>> {
    let mut quoted = false;
    let pieces = text.split(|c| {
        quoted ^= c == '\'';
        c == ',' && !quoted
    });
    let pieces = pieces.map(str::trim).filter(|piece| !piece.is_empty());
    pieces
        .map(|piece| match piece.split_once('=') {
            Some((key, value)) => Term {
                key: key.trim(),
                value: Some(value.trim().trim_matches(['\'', '"'])),
            },
            None => Term {
                key: piece,
                value: None,
            },
        })
        .collect()
}

/// The config of a raw code such as `r1a8` or `r0x1a8`.
pub(super) fn raw_code(text: &str) -> Option<Result<u64, EventError>> {
    let digits = text.strip_prefix(['r', 'R'])?;
    let digits = digits.strip_prefix("0x").unwrap_or(digits);
    if digits.is_empty() || !digits.bytes().all(|byte| byte.is_ascii_hexdigit()) {
        return None;
    }
    let too_long = |_| EventError::invalid("a raw code has at most 16 hex digits".to_owned());
    Some(u64::from_str_radix(digits, 16).map_err(too_long))
}

/// Writes terms over what the encoding holds: whole words first, then the PMU's fields.
pub(super) fn apply(terms: &[Term], pmu: &Pmu, encoding: &mut Encoding) -> Result<(), EventError> {
    let mut fields = Vec::new();
    for term in terms {
        let whole = |word| TermFormat { word, mask: !0 };
        if let Some(format) = pmu.formats().get(&term.key.to_lowercase()) {
            fields.push((term, *format));
        } else if let Some(word) = term.config_word() {
            store(encoding, whole(word), term.number()?)?;
        } else if let (Some(config), None) = (raw_code(term.key), term.value) {
            store(encoding, whole(0), config?)?;
        } else if let Some(kind) = legacy_kind(term) {
            *encoding = Encoding::generic(kind, term.number()?, pmu, encoding.cpus.is_some());
        } else {
            return Err(unknown_term(term, pmu));
        }
    }
    for (term, format) in fields {
        let value = term.number()?;
        let bits = format.spread(value).ok_or_else(|| {
            EventError::invalid(format!(
                "{value:#x} does not fit `{}`, which is {} bits wide on `{}`",
                term.key,
                format.mask.count_ones(),
                pmu.name
            ))
        })?;
        store(encoding, format, bits)?;
    }
    Ok(())
}

/// Recent tables define the generic events too, through these two terms.
fn legacy_kind(term: &Term) -> Option<u32> {
    match term.key {
        "legacy-hardware-config" => Some(kind::HARDWARE),
        "legacy-cache-config" => Some(kind::HW_CACHE),
        _ => None,
    }
}

fn store(encoding: &mut Encoding, format: TermFormat, bits: u64) -> Result<(), EventError> {
    let word = match format.word {
        0 => &mut encoding.config,
        1 => &mut encoding.config1,
        2 => &mut encoding.config2,
        3 => &mut encoding.config3,
        _ if bits == 0 => return Ok(()),
        word => {
            let message = format!("it needs `config{word}`, which perfscope cannot set");
            return Err(EventError::unsupported(message));
        }
    };
    *word = *word & !format.mask | bits;
    Ok(())
}

fn unknown_term(term: &Term, pmu: &Pmu) -> EventError {
    let formats = pmu.formats().keys().map(String::as_str);
    let known: Vec<&str> = formats.chain(["config", "name"]).collect();
    let mut hint = did_you_mean(term.key, known.iter().copied());
    if hint.is_empty() {
        hint = format!("; it takes {}", known.join(", "));
    }
    EventError::invalid(format!(
        "the PMU `{}` has no term `{}`{hint}",
        pmu.name, term.key
    ))
}
