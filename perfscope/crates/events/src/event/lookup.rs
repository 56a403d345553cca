//! Finding out what a name means: generic events first, then sysfs, and last the vendor's tables.

use super::encode::{self, PmuEvent};
use super::generic::{self, Generic};
use super::syntax::{self, EventForm, Spec};
use super::terms::{self, Term};
use super::vendor::Vendor;
use super::{Class, Encoding, Event, EventError, kind, program, tracepoint, unknown};
use crate::machine::{Alias, Machine, Pmu, parse_cpu_list, parse_number};

pub(crate) struct Lookup<'a> {
    pub machine: &'a Machine,
    pub vendor: &'a dyn Vendor,
    /// The names that the program gives to `count!`.
    pub program_counts: &'a [String],
}

type Parts = Result<Vec<PmuEvent>, EventError>;

impl<'a> Lookup<'a> {
    pub(super) fn resolve(&self, text: &str, spec: &Spec) -> Result<Event, EventError> {
        let mut parts = self.parts(spec)?;
        if !spec.cpus.is_empty() {
            parts = self.restrict(parts, &spec.cpus)?;
        }
        let first = parts.first().ok_or_else(|| {
            EventError::unsupported("no PMU counts it on the chosen CPUs".to_owned())
        })?;
        let (scale, unit) = (first.scale, first.unit.clone());
        if parts
            .iter()
            .any(|part| part.scale != scale || part.unit != unit)
        {
            let message = "its PMUs count in different units; name one, as in `pmu/event/`";
            return Err(EventError::invalid(message.to_owned()));
        }
        let mut encodings: Vec<Encoding> = parts.into_iter().map(|part| part.encoding).collect();
        for encoding in &mut encodings {
            spec.own_modifiers.check_honoured(encoding)?;
            spec.modifiers.apply(encoding);
        }
        Ok(Event {
            name: spec.name.unwrap_or(text).to_owned(),
            encodings,
            unit,
            scale,
        })
    }

    fn parts(&self, spec: &Spec) -> Parts {
        match (&spec.target, spec.terms.first()) {
            (EventForm::Name(name), _) => self.named(name, None, &[]),
            (EventForm::NameWithTerms(name), _) => self.with_terms(name, &spec.terms),
            (_, Some(term)) => Err(takes_no_term(term)),
            (EventForm::Numeric { kind, config }, None) => self.numeric(*kind, *config),
            (EventForm::Breakpoint(encoding), None) => Ok(vec![encoding.clone().into()]),
            (EventForm::Tracepoint { subsystem, event }, None) => Ok(vec![
                tracepoint::encode(self.machine, subsystem, event)?.into(),
            ]),
        }
    }

    /// `pmu/terms/`, or `event/terms/`.
    fn with_terms(&self, head: &str, terms: &[Term]) -> Parts {
        if let (program::PMU, [Term { key, value: None }]) = (head, terms) {
            return Ok(vec![self.of_program(key)?.into()]);
        }
        let pmus = self.pmus_named(head)?;
        if pmus.is_empty() {
            return match self.could_be_event(head, terms) {
                true => self.named(head, None, terms),
                false => Err(unknown::pmu(self.machine, head)),
            };
        }
        pmus.iter().try_for_each(|pmu| encode::check_counts(pmu))?;
        let (names, terms): (Vec<Term>, Vec<Term>) = terms
            .iter()
            .copied()
            .partition(|term| event_name(term, &pmus).is_some());
        let mut names = names.iter().filter_map(|term| event_name(term, &pmus));
        match (names.next(), names.next()) {
            (None, _) if terms.is_empty() => Err(EventError::invalid(
                "an event or terms must stand between the slashes".to_owned(),
            )),
            (None, _) => self.on_each(&pmus, &terms),
            (Some(name), None) => self.named(name, Some(&pmus), &terms),
            (Some(name), Some(other)) => Err(unknown::second_name(&pmus, name, other)),
        }
    }

    fn pmus_named(&self, name: &str) -> Result<Vec<&'a Pmu>, EventError> {
        if !syntax::is_glob(name) {
            return Ok(self
                .machine
                .pmus()
                .filter(|pmu| pmu.answers_to(name))
                .collect());
        }
        let pattern = syntax::glob(name)?;
        let matches = |pmu: &&Pmu| {
            pattern.is_match(&pmu.name) || pattern.is_match(pmu.name.trim_start_matches("uncore_"))
        };
        Ok(self.machine.pmus().filter(matches).collect())
    }

    /// Tells `inst_retired.any/cmask=1/` from a PMU that this machine lacks, without loading tables
    /// for the likes of `power/energy-pkg/`.
    fn could_be_event(&self, head: &str, terms: &[Term]) -> bool {
        let selects_event = |term: &Term| {
            term.is("event") || term.is("config") || {
                let mut pmus = self.machine.core_pmus().iter();
                term.value.is_none() && !pmus.any(|pmu| has_format(pmu, term))
            }
        };
        head.contains('.')
            || !matches!(generic::find(head), Ok(None))
            || !(unknown::is_usual_pmu(head) || terms.iter().any(selects_event))
    }

    /// A named event, on the given PMUs or on whichever know it.
    fn named(&self, name: &str, within: Option<&[&Pmu]>, terms: &[Term]) -> Parts {
        if let (Some(own), None, []) = (self.of_program_unless_taken(name), within, terms) {
            return Ok(vec![own.into()]);
        }
        if let Some(generic) = generic::find(name)?
            && let Some(parts) = self.generic(generic, within, terms)
        {
            return parts;
        }
        if within.is_none_or(|pmus| pmus.iter().any(|pmu| pmu.kind == kind::SOFTWARE)) {
            unknown::refuse_non_counter(name)?;
        }
        let pmus = within.map_or_else(|| self.machine.pmus().collect(), <[_]>::to_vec);
        let in_sysfs = self.in_sysfs(&[name], &pmus, within.is_some(), terms)?;
        if !in_sysfs.is_empty() {
            return Ok(in_sysfs);
        }
        // After sysfs, because a name such as `read` is also `r` and three hex digits.
        if let Some(config) = terms::raw_code(name) {
            return self.raw(config?, terms);
        }
        unknown::refuse_missing_alias(name, within)?;
        self.in_tables(name, &pmus, terms)
    }

    /// `None` if the PMUs are not ones that count this generic event.
    fn generic(&self, event: Generic, within: Option<&[&Pmu]>, terms: &[Term]) -> Option<Parts> {
        if matches!(event.kind, kind::ALLOCATION | kind::SCHEDULER) {
            let part = || vec![Encoding::plain(event.kind, event.config).into()];
            let parts = terms
                .first()
                .map_or_else(|| Ok(part()), |it| Err(takes_no_term(it)));
            return within.is_none().then_some(parts);
        }
        let is_software = event.kind == kind::SOFTWARE;
        let counts_it = |pmu: &&Pmu| match is_software {
            true => pmu.kind == kind::SOFTWARE,
            false => pmu.is_core,
        };
        if within.is_some_and(|pmus| !pmus.iter().all(counts_it)) {
            return None;
        }
        let pmus = match is_software {
            true => Vec::new(),
            false => within.map_or_else(|| self.core_pmus(), Vec::from),
        };
        let Some(term) = terms.first() else {
            return Some(Ok(encode::generic_parts(
                self.machine,
                event.kind,
                event.config,
                &pmus,
            )));
        };
        if pmus.is_empty() && !is_software {
            return Some(Err(unknown::no_core_pmu()));
        }
        // A generic number has no fields, so terms need the PMU's own code for the event.
        Some(self.in_sysfs(event.names, &pmus, true, terms).and_then(
            |parts| match !parts.is_empty() && parts.len() == pmus.len() {
                true => Ok(parts),
                false => Err(takes_no_term(term)),
            },
        ))
    }

    /// The event on the PMUs that list it under one of these names. Unless the user chose the
    /// PMUs, counts of unlike ones are not added together.
    fn in_sysfs(&self, names: &[&str], pmus: &[&Pmu], chosen: bool, terms: &[Term]) -> Parts {
        let alias = |pmu: &Pmu| names.iter().find_map(|name| pmu.alias(name));
        let mut found: Vec<(&Pmu, Alias)> = Vec::new();
        for pmu in pmus {
            match found.first() {
                Some((first, _)) if !chosen && first.is_core && !pmu.is_core => break,
                _ => found.extend(alias(pmu).map(|alias| (*pmu, alias))),
            }
        }
        if let [(first, _), others @ ..] = found.as_slice()
            && let Some((other, _)) = others.iter().find(|(pmu, _)| !pmu.is_like(first))
            && !chosen
        {
            return Err(EventError::invalid(format!(
                "both `{}` and `{}` have this event; name one, as in `pmu/event/`",
                first.name, other.name
            )));
        }
        let encode =
            |(pmu, alias): &(&Pmu, Alias)| encode::part(self.machine, pmu, Some(alias), terms);
        found.iter().map(encode).collect()
    }

    fn in_tables(&self, name: &str, pmus: &[&Pmu], terms: &[Term]) -> Parts {
        let definitions = self.vendor.definitions(name);
        let Some(first) = definitions.first() else {
            return Err(unknown::event(self.vendor, self.program_counts, name, pmus));
        };
        let mut parts = Vec::new();
        for pmu in pmus {
            if let Some(definition) = definitions.iter().find(|it| pmu.answers_to(&it.pmu)) {
                let alias = definition.alias.as_ref().map_err(Clone::clone)?;
                parts.push(encode::part(self.machine, pmu, Some(alias), terms)?);
            }
        }
        match parts.is_empty() {
            true => Err(unknown::elsewhere(self.machine, &first.pmu)),
            false => Ok(parts),
        }
    }

    fn raw(&self, config: u64, terms: &[Term]) -> Parts {
        match (self.core_pmus().as_slice(), terms) {
            ([], []) => Ok(vec![Encoding::plain(kind::RAW, config).into()]),
            ([], _) => Err(unknown::no_core_pmu()),
            (pmus, _) => self.with_config(pmus, config, terms),
        }
    }

    /// `type:config`.
    fn numeric(&self, kind: u32, config: u64) -> Parts {
        let with_kind = |kind| {
            let pmu = self.machine.pmus().find(|pmu| pmu.kind == kind);
            pmu.ok_or_else(|| EventError::unsupported(format!("no PMU here has type {kind}")))
        };
        match kind {
            kind::SOFTWARE | kind::TRACEPOINT => Ok(vec![Encoding::plain(kind, config).into()]),
            kind::HARDWARE | kind::HW_CACHE => {
                let (pmus, config) = match encode::split_extended_type(config) {
                    (0, config) => (self.core_pmus(), config),
                    (extended, config) => (vec![with_kind(extended)?], config),
                };
                Ok(encode::generic_parts(self.machine, kind, config, &pmus))
            }
            kind::RAW if with_kind(kind).is_err() => self.raw(config, &[]),
            _ => {
                let pmu = with_kind(kind)?;
                encode::check_counts(pmu)?;
                self.with_config(&[pmu], config, &[])
            }
        }
    }

    fn with_config(&self, pmus: &[&Pmu], config: u64, terms: &[Term]) -> Parts {
        let config = config.to_string();
        let whole = Term {
            key: "config",
            value: Some(&config),
        };
        self.on_each(pmus, &[&[whole], terms].concat())
    }

    fn on_each(&self, pmus: &[&Pmu], terms: &[Term]) -> Parts {
        let encode = |pmu: &&Pmu| encode::part(self.machine, pmu, None, terms);
        pmus.iter().map(encode).collect()
    }

    /// Applies `cpu=` terms, which can choose among a hybrid's PMUs or an uncore PMU's CPUs.
    fn restrict(&self, parts: Vec<PmuEvent>, lists: &[&str]) -> Parts {
        let mut chosen = Vec::new();
        for list in lists {
            let of_pmu = |pmu: &Pmu| pmu.cpus.clone().unwrap_or(self.machine.online_cpus());
            let cpus = parse_cpu_list(list).or_else(|| self.machine.pmu(list).map(of_pmu));
            chosen.extend(cpus.ok_or_else(|| unknown::pmu(self.machine, list))?);
        }
        chosen.sort_unstable();
        let mut kept = Vec::new();
        for mut part in parts {
            let all = part
                .encoding
                .cpus
                .clone()
                .unwrap_or(self.machine.online_cpus());
            let mut cpus = all.clone();
            cpus.retain(|cpu| chosen.binary_search(cpu).is_ok());
            if cpus.is_empty() {
                continue;
            } else if part.encoding.class == Class::Uncore {
                part.encoding.cpus = Some(cpus);
            } else if cpus != all {
                let message = "`cpu=` cannot confine this event: it follows a thread to every CPU";
                return Err(EventError::unsupported(message.to_owned()));
            }
            kept.push(part);
        }
        Ok(kept)
    }

    fn core_pmus(&self) -> Vec<&'a Pmu> {
        self.machine.core_pmus().iter().collect()
    }
}

/// The event that a term names, as in `cpu/cycles/` or `cpu/event=cycles/`.
fn event_name<'t>(term: &Term<'t>, pmus: &[&Pmu]) -> Option<&'t str> {
    let is_name = |value: &&str| {
        value.starts_with(|c: char| c.is_ascii_alphabetic()) && parse_number(value).is_none()
    };
    if term.value.is_some() {
        return term
            .value
            .filter(|value| term.is("event") && is_name(value));
    }
    let is_alias = pmus.iter().any(|pmu| pmu.has_alias(term.key));
    let is_setting = pmus.iter().any(|pmu| has_format(pmu, term))
        || term.config_word().is_some()
        || (terms::raw_code(term.key).is_some() && !is_alias);
    (!is_setting).then_some(term.key)
}

fn has_format(pmu: &Pmu, term: &Term) -> bool {
    pmu.formats().contains_key(&term.key.to_lowercase())
}

fn takes_no_term(term: &Term) -> EventError {
    EventError::invalid(format!("this event takes no term `{}`", term.key))
}
