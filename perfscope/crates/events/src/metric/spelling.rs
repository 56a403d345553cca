//! The ways in which one event can be written.

use crate::event::{generic_code, kind};

pub(super) const MODIFIERS: &str = "ukhGHIDeWpPSbXR";
/// The modifiers that change what is counted, not how.
const FILTERS: &str = "ukhGHI";

/// Formulas write `@` for `/`, which would divide.
pub(super) fn with_slashes(name: &str) -> String {
    let once = name.replacen('@', "/", 1);
    match once.rsplit_once('@') {
        Some((head, modifiers)) => format!("{head}/{modifiers}"),
        None => once,
    }
}

/// Splits `cycles:u` into `cycles` and `u`, and `msr/tsc/u` into `msr/tsc/` and `u`.
fn split_modifiers(name: &str) -> (&str, &str) {
    let head = name.trim_end_matches(|letter| MODIFIERS.contains(letter));
    let modifiers = name.strip_prefix(head).unwrap_or_default();
    match head.strip_suffix(':') {
        Some(event) => (event, modifiers),
        None if head.ends_with(['/', '@']) => (head, modifiers),
        None => (name, ""),
    }
}

pub(super) fn add_modifiers(name: &str, added: &str) -> String {
    if added.is_empty() {
        return name.to_owned();
    }
    let (event, own) = split_modifiers(name);
    let separator = if event.ends_with(['/', '@']) { "" } else { ":" };
    let added = added.replace(|letter| own.contains(letter), "");
    format!("{event}{separator}{own}{added}")
}

/// Respells an event so that it names one PMU of a hybrid: `cpu_atom/cycles/u` for `cycles:u`.
pub(crate) fn on_pmu(name: &str, pmu: &str) -> String {
    let slashed = with_slashes(name);
    let (event, modifiers) = split_modifiers(&slashed);
    match event.split_once('/') {
        None => format!("{pmu}/{event}/{modifiers}"),
        Some(("cpu", terms)) => format!("{pmu}/{terms}{modifiers}"),
        Some((prefix, _)) if prefix == pmu || matches!(prefix, "cpu_core" | "cpu_atom") => {
            name.to_owned()
        }
        Some((event, terms)) => format!("{pmu}/{event},{terms}{modifiers}"),
    }
}

/// `cycles` for the key `cycles#2`.
pub(super) fn without_copy_number(key: &str) -> &str {
    match key.rsplit_once('#') {
        Some((name, number)) if number.parse::<u32>().is_ok() => name,
        _ => key,
    }
}

/// What an event's spellings have in common, as far as that shows without a machine.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Meaning {
    event: SpelledName,
    /// Sorted.
    pub(super) filters: String,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
enum SpelledName {
    Generic { kind: u32, config: u64 },
    Other(String),
}

impl Meaning {
    pub fn of(name: &str) -> Self {
        let slashed = with_slashes(name);
        let (event, modifiers) = split_modifiers(&slashed);
        let lower = event.to_lowercase();
        let bare = match lower.strip_suffix('/').and_then(|e| e.split_once('/')) {
            Some((pmu, terms)) => (terms.split(','))
                .find_map(|term| term.strip_prefix("name="))
                .or(matches!(pmu, "cpu" | "software").then_some(terms)),
            None => None,
        };
        let bare = bare.unwrap_or(&lower);
        let event = match generic_code(bare) {
            Some((kind, config)) => SpelledName::Generic { kind, config },
            None => SpelledName::Other(bare.to_owned()),
        };
        // The kernel's two clocks run at every privilege level, whatever they are asked.
        let is_clock = matches!(
            event,
            SpelledName::Generic {
                kind: kind::SOFTWARE,
                config: 0 | 1
            }
        );
        let filters = FILTERS.chars();
        let filters = filters.filter(|&letter| !is_clock && modifiers.contains(letter));
        Self {
            event,
            filters: filters.collect(),
        }
    }
}
