//! The parts of one event, before any name is looked up.

use super::modifiers::Modifiers;
use super::terms::{self, Term};
use super::{Encoding, EventError, breakpoint, generic};
use crate::machine::parse_number;

/// The longest event in Linux's metrics is about a tenth of this.
pub(super) const LONGEST_EVENT: usize = 1024;

#[derive(Debug)]
pub(super) struct Spec<'a> {
    pub(super) target: EventForm<'a>,
    /// The terms that say what to count.
    pub(super) terms: Vec<Term<'a>>,
    /// From `name=`.
    pub(super) name: Option<&'a str>,
    /// From `cpu=`: CPU lists, or names of core PMUs.
    pub(super) cpus: Vec<&'a str>,
    pub(super) modifiers: Modifiers,
    /// The modifiers that were written on the event itself, without its group's.
    pub(super) own_modifiers: Modifiers,
}

#[derive(Debug)]
pub(super) enum EventForm<'a> {
    Name(&'a str),
    /// A PMU or an event, followed by slashes.
    NameWithTerms(&'a str),
    Numeric {
        kind: u32,
        config: u64,
    },
    Tracepoint {
        subsystem: &'a str,
        event: &'a str,
    },
    Breakpoint(Encoding),
}

pub(super) fn parse(text: &str) -> Result<Spec<'_>, EventError> {
    if text.len() > LONGEST_EVENT {
        return Err(invalid(&format!(
            "an event has at most {LONGEST_EVENT} bytes"
        )));
    }
    let (head, terms, tail) = match opening_slash(text) {
        Some((head, rest)) => {
            let closed = rest.rsplit_once('/');
            let (terms, tail) = closed.ok_or_else(|| invalid("the closing `/` is missing"))?;
            (head, Some(terms), tail)
        }
        None => (text, None, ""),
    };
    let (target, letters) = parse_target(head, terms.is_some())?;
    let modifiers = Modifiers::parse(&format!("{letters}{tail}"))?;
    let mut spec = Spec {
        target,
        terms: Vec::new(),
        name: None,
        cpus: Vec::new(),
        own_modifiers: modifiers.clone(),
        modifiers,
    };
    for term in terms::parse(terms.unwrap_or_default()) {
        spec.add(term)?;
    }
    Ok(spec)
}

impl<'a> Spec<'a> {
    fn add(&mut self, term: Term<'a>) -> Result<(), EventError> {
        let key = term.key;
        let value = || {
            let value = term.value.filter(|value| !value.is_empty());
            value.ok_or_else(|| invalid(&format!("`{key}` needs a value")))
        };
        if term.is("period") {
            // `perf list` and vendors' tools print it with every event, and `perf stat` ignores it.
            value()?;
        } else if term.is_for_sampling() {
            let message =
                format!("the term `{key}` is for sampling, where perfscope takes only `period`");
            return Err(invalid(&message));
        } else if term.is("percore") {
            return Err(invalid(
                "instead of `percore`, set PERFSCOPE_AGGREGATE=core",
            ));
        } else if term.is("name") {
            self.name = Some(value()?);
        } else if term.is("cpu") {
            self.cpus.push(value()?);
        } else if !term.is("metric-id") {
            self.terms.push(term);
        }
        Ok(())
    }
}

/// The text before and after the slash that opens an event's terms.
pub(super) fn opening_slash(text: &str) -> Option<(&str, &str)> {
    let is_breakpoint = breakpoint::strip_prefix(text.trim_start()).is_some();
    text.match_indices('/').find_map(|(at, _)| {
        let (head, rest) = (text.get(..at)?, text.get(at + 1..)?);
        let is_length = is_breakpoint && rest.starts_with(|c: char| c.is_ascii_digit());
        (!is_length).then_some((head, rest))
    })
}

/// Reads what stands before any terms, and returns the modifiers that follow it.
fn parse_target(head: &str, has_terms: bool) -> Result<(EventForm<'_>, &str), EventError> {
    if let Some(rest) = breakpoint::strip_prefix(head) {
        let (encoding, letters) = breakpoint::parse(rest)?;
        return Ok((EventForm::Breakpoint(encoding), letters));
    }
    let (first, rest) = head.split_once(':').unwrap_or((head, ""));
    let (second, after) = rest.split_once(':').unwrap_or((rest, ""));
    let (first, second) = (first.trim(), second.trim());
    check_name(first)?;
    if let (Some(kind), Some(config)) = (parse_number(first), parse_number(second)) {
        let kind = u32::try_from(kind).map_err(|_| invalid("the type has more than 32 bits"))?;
        return Ok((EventForm::Numeric { kind, config }, after));
    }
    let is_event = first.contains('.') || !matches!(generic::find(first), Ok(None));
    if is_glob(second) || !(is_event || Modifiers::could_be(second)) {
        check_name(second)?;
        let (subsystem, event) = (first, second);
        return Ok((EventForm::Tracepoint { subsystem, event }, after));
    }
    Ok(match has_terms {
        true => (EventForm::NameWithTerms(first), rest),
        false => (EventForm::Name(first), rest),
    })
}

fn check_name(name: &str) -> Result<(), EventError> {
    let allowed = |c: char| c.is_ascii_alphanumeric() || "_-.*?[]!".contains(c);
    match name.chars().find(|&c| !allowed(c)) {
        None if name.is_empty() => Err(invalid("the event's name is missing")),
        None => Ok(()),
        Some(c) if c.is_whitespace() || c == ';' => Err(invalid("separate events with commas")),
        Some('=') => Err(invalid("terms go between slashes, as in `cpu/event=0x3c/`")),
        Some(c) => Err(invalid(&format!("unexpected {c:?}"))),
    }
}

pub fn is_glob(name: &str) -> bool {
    name.contains(['*', '?', '['])
}

/// A shell pattern that ignores case.
pub struct EventGlob(glob::Pattern);

impl EventGlob {
    pub fn is_match(&self, name: &str) -> bool {
        let options = glob::MatchOptions {
            case_sensitive: false,
            ..glob::MatchOptions::new()
        };
        self.0.matches_with(name, options)
    }
}

pub fn glob(typed: &str) -> Result<EventGlob, EventError> {
    // To the `glob` crate `**` means directories, and it negates only with `!`.
    let mut pattern: String = typed.replace("[^", "[!");
    while pattern.contains("**") {
        pattern = pattern.replace("**", "*");
    }
    let pattern = glob::Pattern::new(&pattern).map(EventGlob);
    pattern.map_err(|_| invalid(&format!("`{typed}` is not a valid pattern")))
}

fn invalid(message: &str) -> EventError {
    EventError::invalid(message.to_owned())
}
