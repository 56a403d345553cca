//! Building encodings for a PMU.

use super::terms::{self, Term};
use super::{Class, Encoding, EventError, generic, kind};
use crate::machine::{Alias, Machine, Pmu};

/// On a hybrid, a generic event names its PMU in the high half of `config`.
const EXTENDED_TYPE_SHIFT: u32 = 32;

/// PMUs that produce samples or traces, or whose events are not made of numbers alone.
const NOT_COUNTERS: [&str; 9] = [
    "ibs_op",
    "ibs_fetch",
    "intel_pt",
    "intel_bts",
    "arm_spe",
    "cs_etm",
    "kprobe",
    "uprobe",
    "breakpoint",
];

/// An event on one PMU.
#[derive(Debug)]
pub(super) struct PmuEvent {
    pub(super) encoding: Encoding,
    pub(super) scale: f64,
    pub(super) unit: String,
}

impl From<Encoding> for PmuEvent {
    fn from(encoding: Encoding) -> Self {
        Self {
            unit: generic::unit(encoding.kind, encoding.config).to_owned(),
            encoding,
            scale: 1.0,
        }
    }
}

impl Encoding {
    /// An encoding that belongs to no PMU in sysfs.
    pub(super) fn plain(kind: u32, config: u64) -> Self {
        let class = match kind {
            kind::SOFTWARE => Class::Software,
            kind::TRACEPOINT => Class::Tracepoint,
            kind::ALLOCATION => Class::Allocation,
            kind::PROGRAM => Class::Program,
            kind::SCHEDULER => Class::Scheduler,
            _ => Class::Core,
        };
        Self {
            kind,
            config,
            class,
            ..Self::default()
        }
    }

    /// Event 0 of a PMU.
    fn on(pmu: &Pmu, hybrid: bool) -> Self {
        if matches!(pmu.kind, kind::SOFTWARE | kind::TRACEPOINT) {
            return Self::plain(pmu.kind, 0);
        }
        Self {
            kind: pmu.kind,
            class: match (pmu.is_core, &pmu.cpus) {
                (true, _) => Class::Core,
                (false, Some(_)) => Class::Uncore,
                (false, None) => Class::Other,
            },
            pmu: Some(pmu.name.clone()),
            cpus: pmu.cpus.clone().filter(|_| hybrid || !pmu.is_core),
            user_read_config1: pmu.user_read_config1(),
            // Apple's cores cannot count in a guest, and refuse events that would.
            exclude_guest: pmu.is_core && pmu.name.starts_with("apple_"),
            ..Self::default()
        }
    }

    /// A generic hardware or cache event on one core PMU.
    pub(super) fn generic(kind: u32, config: u64, pmu: &Pmu, hybrid: bool) -> Self {
        let extended_type = if hybrid { u64::from(pmu.kind) } else { 0 };
        Self {
            kind,
            config: config | extended_type << EXTENDED_TYPE_SHIFT,
            ..Self::on(pmu, hybrid)
        }
    }
}

/// A generic event on each of these core PMUs. If sysfs shows none, it is encoded for no PMU in
/// particular, and the kernel decides whether it opens.
pub(super) fn generic_parts(
    machine: &Machine,
    kind: u32,
    config: u64,
    pmus: &[&Pmu],
) -> Vec<PmuEvent> {
    if pmus.is_empty() {
        return vec![Encoding::plain(kind, config).into()];
    }
    let on = |pmu: &&Pmu| Encoding::generic(kind, config, pmu, machine.is_hybrid()).into();
    pmus.iter().map(on).collect()
}

/// The PMU that the high half of a generic event's `config` names, and the low half.
pub(super) fn split_extended_type(config: u64) -> (u32, u64) {
    let low_half = (1 << EXTENDED_TYPE_SHIFT) - 1;
    ((config >> EXTENDED_TYPE_SHIFT) as u32, config & low_half)
}

pub(super) fn check_counts(pmu: &Pmu) -> Result<(), EventError> {
    if NOT_COUNTERS.iter().any(|name| pmu.answers_to(name)) {
        let message = format!(
            "the PMU `{}` is for sampling or tracing, not counting",
            pmu.name
        );
        return Err(EventError::invalid(message));
    }
    Ok(())
}

/// A PMU's event: its named definition, if any, with the user's terms written over it.
pub(super) fn part(
    machine: &Machine,
    pmu: &Pmu,
    definition: Option<&Alias>,
    typed: &[Term],
) -> Result<PmuEvent, EventError> {
    let mut encoding = Encoding::on(pmu, machine.is_hybrid());
    if let Some(definition) = definition {
        let terms = defined_terms(definition, typed)?;
        // A definition that this PMU cannot take is not the user's mistake.
        terms::apply(&terms, pmu, &mut encoding)
            .map_err(|error| EventError::unsupported(error.to_string()))?;
    }
    terms::apply(typed, pmu, &mut encoding)?;
    refuse_snapshot(&encoding, pmu)?;
    if is_topdown(&encoding, pmu) {
        encoding.class = Class::Topdown;
    }
    let mut part = PmuEvent::from(encoding);
    if let Some(definition) = definition.filter(|_| part.unit.is_empty()) {
        (part.scale, part.unit) = (definition.scale, definition.unit.clone());
    }
    Ok(part)
}

/// A region's figure is the difference of two readings, which means nothing for a level. Codes are
/// compared, since the event may be written by number.
fn refuse_snapshot(encoding: &Encoding, pmu: &Pmu) -> Result<(), EventError> {
    let is_this = |alias: Alias| {
        let mut level = Encoding::on(pmu, false);
        terms::apply(&terms::parse(&alias.terms), pmu, &mut level).is_ok()
            && level.config == encoding.config
    };
    let mut names = pmu.snapshot_names().iter();
    match names.find(|name| pmu.alias(name).is_some_and(is_this)) {
        Some(name) => Err(EventError::unsupported(format!(
            "`{name}` is a level at one moment, not a count that a region adds to"
        ))),
        None => Ok(()),
    }
}

/// A definition's terms, less its sampling period and the parameters that the user fills in.
fn defined_terms<'a>(definition: &'a Alias, typed: &[Term]) -> Result<Vec<Term<'a>>, EventError> {
    let mut terms = terms::parse(&definition.terms);
    terms.retain(|term| !term.is_for_sampling() && !typed.iter().any(|own| own.is(term.key)));
    match terms.iter().find(|term| term.value == Some("?")) {
        Some(open) => Err(EventError::invalid(format!(
            "it needs a value for `{}`",
            open.key
        ))),
        None => Ok(terms),
    }
}

/// `slots` is event 0 with umask 4, and the `topdown-*` events have umasks 0x80 to 0x87.
fn is_topdown(encoding: &Encoding, pmu: &Pmu) -> bool {
    let [event, umask, ..] = encoding.config.to_le_bytes();
    pmu.is_core
        && encoding.kind == pmu.kind
        && matches!((event, umask), (0, 0x04 | 0x80..=0x87))
        && pmu.has_alias("slots")
}
