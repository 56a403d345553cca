//! Fits what is wanted to what the kernel will really do, by asking it.

mod simulated;

use perfscope_events::event::{Class, Encoding, Event, by_own_type, kind};
use perfscope_events::machine::Machine;
use perfscope_events::reason::Reason;
use perfscope_profile::profile::{Accumulation, EventInfo, withhold_rates_without_kernel};

use super::planned::{Group, Part, Plan, PlannedCounter, PlannedEvent, Source, Uncore, slot};
use super::probe::Probe;
use super::refusal;
use super::simulated::not_simulated;
use super::software::{self, Driver};
use super::wanted::{Wanted, WantedGroup};
use crate::config::Config;
use crate::sys::perf::Attributes;

/// One event on one PMU, as the kernel accepted it.
#[derive(Clone)]
pub(super) struct Member<'a> {
    pub(super) event: usize,
    pub(super) encoding: &'a Encoding,
    pub(super) attributes: Attributes,
}

impl Member<'_> {
    fn may_take_a_counter(&self) -> bool {
        !matches!(
            self.encoding.class,
            Class::Software | Class::Tracepoint | Class::Breakpoint
        )
    }
}

pub(super) struct Fitter<'a> {
    pub(super) plan: Plan,
    pub(super) is_standalone: bool,
    pub(super) machine: &'a Machine,
    pub(super) probe: &'a dyn Probe,
    pub(super) pmu_is_trustworthy: Option<bool>,
    /// Those admitted so far. They never take turns, so each must open beside the others.
    pub(super) breakpoints: Vec<Attributes>,
    /// The events that the kernel refused on one kind of core and accepted on another.
    pub(super) on_some_cores: Vec<usize>,
    /// The slot of each copy of Intel's `slots` event.
    slots_events: Vec<usize>,
}

pub(crate) fn fit(wanted: &Wanted, machine: &Machine, probe: &dyn Probe, config: &Config) -> Plan {
    let hybrid_pmus = machine
        .core_pmus()
        .iter()
        .filter(|_| machine.is_hybrid() && !wanted.is_simulated);
    let core_kinds: Vec<Vec<u32>> = hybrid_pmus
        .map(|pmu| pmu.cpus.clone().unwrap_or_default())
        .collect();
    let refusal: Option<Reason> = match wanted.is_simulated {
        true => Some(not_simulated()),
        false => refusal_of_everything(machine, probe, config),
    };
    // On x86, opening the machine's only hardware event allocates buffers on every CPU, and closing
    // it frees them (`x86_reserve_hardware`). Each trial below would do both.
    let events = wanted.events.iter().flat_map(|it| &it.event);
    let has_hardware: bool = (events.flat_map(|event| &event.encodings))
        .any(|encoding| matches!(encoding.class, Class::Core | Class::Topdown));
    let _held = (has_hardware && refusal.is_none()).then(|| probe.hold_hardware());
    let mut fitter = Fitter {
        plan: Plan {
            slot_count: slot::REGISTER_TICKS + core_kinds.len().max(1),
            core_kinds,
            metrics: wanted.metrics.clone(),
            refusal,
            ..Plan::default()
        },
        machine,
        probe,
        is_standalone: config.is_standalone,
        pmu_is_trustworthy: None,
        breakpoints: Vec::new(),
        on_some_cores: Vec::new(),
        slots_events: Vec::new(),
    };
    for event in &wanted.events {
        fitter.list(&event.key, &event.event);
    }
    if wanted.is_simulated {
        return fitter.finish_simulated(wanted);
    }
    for group in &wanted.groups {
        fitter.add_group(wanted, group);
    }
    fitter.finish(config.registers)
}

fn refusal_of_everything(machine: &Machine, probe: &dyn Probe, config: &Config) -> Option<Reason> {
    match config.perf_event {
        Some(false) => return Some(refusal::by_setting()),
        Some(true) => {}
        None => match probe.is_call_fatal() {
            Ok(true) => return Some(refusal::fatal_call()),
            Err(error) => return Some(refusal::untried_call(&error)),
            Ok(false) => {}
        },
    }
    let error = probe.opens(&[super::dummy()]).err()?;
    Some(refusal::of_everything(&error, machine))
}

impl Fitter<'_> {
    fn list(&mut self, key: &str, event: &Result<Event, Reason>) {
        let mut info = EventInfo::named(key);
        match event {
            Ok(event) => {
                (info.unit, info.scale) = (event.unit.clone(), event.scale);
                if let [encoding] = &event.encodings[..] {
                    info.accumulation = Accumulation::of(encoding.kind, encoding.config);
                }
            }
            Err(reason) => {
                self.plan.unavailable.insert(key.to_owned(), reason.clone());
            }
        }
        let core_kinds: usize = self.plan.core_kinds.len();
        self.plan.events.push(PlannedEvent {
            info,
            parts: Vec::new(),
            is_denied_kernel: false,
            may_be_silent: false,
            // What is measured on one kind of core cannot be subtracted for calls on the other.
            is_repeatable: event.as_ref().is_ok_and(|event| {
                event.encodings.len() >= core_kinds
                    && event.encodings.iter().all(counts_instructions)
            }),
        });
    }

    fn add_group(&mut self, wanted: &Wanted, group: &WantedGroup) {
        let events: Vec<(usize, &Event)> = (group.members.iter())
            .filter_map(|&index| Some((index, wanted.events.get(index)?.event.as_ref().ok()?)))
            .collect();
        let mut members: Vec<Member> = Vec::new();
        for (index, event) in events {
            match self.admit(index, event, &members) {
                Ok(admitted) => members.extend(admitted),
                Err(reason) => self.refuse(index, reason),
            }
        }
        if members
            .iter()
            .all(|member| software::driver(member.encoding).is_some())
        {
            for member in members {
                self.add_software(member.event, member.encoding, Some(member.attributes));
            }
            return;
        }
        let mut kinds: Vec<Option<usize>> = (members.iter())
            .filter_map(|member| self.core_kind(member.encoding).map(Some))
            .collect();
        kinds.sort_unstable();
        kinds.dedup();
        if kinds.is_empty() {
            kinds.push(None);
        }
        // A group cannot span PMUs, so a hybrid gets a copy for each.
        for core_kind in kinds {
            let belongs = |member: &&Member| {
                self.core_kind(member.encoding)
                    .is_none_or(|kind| Some(kind) == core_kind)
            };
            let copy: Vec<Member> = members.iter().filter(belongs).cloned().collect();
            let pieces: Vec<Vec<Member>> = self.split(copy, core_kind);
            if group.strict && pieces.len() > 1 {
                self.warn_of_split(&members);
            }
            pieces
                .into_iter()
                .for_each(|piece| self.push_group(piece, core_kind));
        }
    }

    pub(super) fn add_software(
        &mut self,
        event: usize,
        encoding: &Encoding,
        attributes: Option<Attributes>,
    ) {
        if let Some(driver) = software::driver(encoding) {
            let field =
                software::usage_field(encoding).filter(|&field| self.probe.has_usage(field));
            let part: Part = software::add(&mut self.plan, attributes, field, driver);
            self.add_part(event, part);
        }
    }

    /// Cuts a group into as few pieces, in order, as will each run.
    fn split<'e>(&self, members: Vec<Member<'e>>, kind: Option<usize>) -> Vec<Vec<Member<'e>>> {
        if members.len() == 1 || self.fits(members.iter().map(|member| &member.attributes), kind) {
            return vec![members];
        }
        // The topdown events take no counter of their own, and cannot leave `slots`.
        let (mut piece, others): (Vec<Member>, Vec<Member>) = members
            .into_iter()
            .partition(|member| member.encoding.class == Class::Topdown);
        let mut pieces: Vec<Vec<Member>> = Vec::new();
        for member in others {
            let larger = || {
                piece
                    .iter()
                    .chain([&member])
                    .map(|member| &member.attributes)
            };
            // A piece of software events alone would run on every kind of core, once for each.
            let starts_a_piece: bool = member.may_take_a_counter()
                && piece.iter().any(Member::may_take_a_counter)
                && !self.fits(larger(), kind);
            if starts_a_piece {
                pieces.push(std::mem::take(&mut piece));
            }
            piece.push(member);
        }
        pieces.push(piece);
        pieces
    }

    fn fits<'m>(&self, members: impl Iterator<Item = &'m Attributes>, kind: Option<usize>) -> bool {
        let mut members: Vec<Attributes> = members.cloned().collect();
        let cpus: Option<&[u32]> = kind.and_then(|kind| Some(&self.plan.core_kinds.get(kind)?[..]));
        if self.probe.opens(&members).is_err() {
            return false;
        }
        self.probe.runs(&members, cpus).unwrap_or_else(|| {
            // Trying it on another kind of core would mean moving the program's thread. The kernel
            // checks a group against an empty PMU, so stand in for the watchdog's counter.
            members.extend(kind.and_then(|kind| self.watchdog_event(kind)));
            self.probe.opens(&members).is_ok()
        })
    }

    /// An event that takes a counter as the NMI watchdog's does, if that is on.
    fn watchdog_event(&self, core_kind: usize) -> Option<Attributes> {
        let pmu =
            (self.machine.core_pmus().get(core_kind)).filter(|_| self.machine.nmi_watchdog())?;
        let generic: (u32, u64) = (kind::HARDWARE, u64::from(pmu.kind) << 32);
        let (kind, config) = by_own_type(self.machine, generic.0, generic.1)
            .map_or(generic, |own| (own.kind, own.config));
        Some(Attributes {
            kind,
            config: [config, 0, 0, 0],
            ..super::dummy()
        })
    }

    fn push_group(&mut self, members: Vec<Member>, core_kind: Option<usize>) {
        let source = Source::Group(self.plan.groups.len());
        let by_register: bool = members
            .iter()
            .all(|member| member.encoding.class == Class::Core);
        let takes_counters: bool = members.iter().any(Member::may_take_a_counter);
        let mut counters: Vec<PlannedCounter> = Vec::new();
        for member in members {
            let slot: usize = self.plan.new_slot();
            self.add_part(member.event, Part { slot, source });
            self.slots_events
                .extend(member.encoding.is_slots().then_some(slot));
            counters.push(PlannedCounter {
                attributes: member.attributes,
                slot,
                is_clock: software::driver(member.encoding) == Some(Driver::Clock),
                register_request: member.encoding.user_read_config1,
            });
        }
        let hot_slot: usize = self.plan.slot_count;
        self.plan.slot_count += slot::hot::COUNT;
        let (enabled_slot, running_slot) = (self.plan.new_slot(), self.plan.new_slot());
        self.plan.groups.push(Group {
            members: counters,
            core_kind,
            hot_slot,
            enabled_slot,
            running_slot,
            by_register,
            takes_counters,
        });
    }

    fn finish(mut self, registers: bool) -> Plan {
        match &self.plan.refusal {
            None => software::choose_leader(&mut self.plan),
            // The user is told even so, since `getrusage` is slower.
            Some(refusal) if !self.plan.unavailable.values().any(|it| it == refusal) => {
                self.plan.warnings.push(refusal.to_string());
            }
            Some(_) => {}
        }
        self.plan.count_faults_in_kernel();
        self.withhold_lopsided_metrics();
        let denied = self
            .plan
            .events
            .iter()
            .filter(|event| event.is_denied_kernel);
        let events = Vec::from_iter(denied.map(|event| event.info.clone()));
        withhold_rates_without_kernel(&mut self.plan.metrics, &events);
        self.choose_how_to_read(registers);
        let mut groups = self.plan.groups.iter();
        self.plan.needs_residency_clocks = groups.any(|group| group.core_kind.is_some())
            && !(0..self.plan.core_kinds.len()).all(|kind| self.always_runs(kind));
        self.plan
    }

    /// Whether this kind of core has groups that run whenever the thread is there.
    fn always_runs(&self, kind: usize) -> bool {
        let groups = (self.plan.groups.iter()).filter(|group| group.core_kind == Some(kind));
        match groups.clone().count() {
            0 => self.plan.core_kinds.get(kind).is_some_and(Vec::is_empty),
            1 => true,
            _ => {
                // They are tried as one group, which `slots` must lead if it is there.
                let has_slots = |group: &&Group| {
                    (group.members.iter()).any(|member| self.slots_events.contains(&member.slot))
                };
                let in_order = (groups.clone().filter(has_slots))
                    .chain(groups.filter(|group| !has_slots(group)));
                let members = in_order.flat_map(|group| &group.members);
                self.fits(members.map(|member| &member.attributes), Some(kind))
            }
        }
    }

    pub(super) fn core_kind(&self, encoding: &Encoding) -> Option<usize> {
        let mut pmus = self.machine.core_pmus().iter();
        pmus.position(|pmu| Some(&pmu.name) == encoding.pmu.as_ref())
            .filter(|_| self.machine.is_hybrid())
    }

    pub(super) fn add_part(&mut self, event: usize, part: Part) {
        if let Some(event) = self.plan.events.get_mut(event) {
            event.parts.push(part);
            event.info.source = Some(part.source.into());
        }
    }

    pub(super) fn refuse(&mut self, event: usize, reason: Reason) {
        if let Some(event) = self.plan.events.get(event) {
            self.plan.unavailable.insert(event.info.key.clone(), reason);
        }
    }

    fn warn_of_split(&mut self, members: &[Member]) {
        let mut keys: Vec<&str> = (members.iter())
            .filter_map(|member| Some(self.plan.events.get(member.event)?.info.key.as_str()))
            .collect();
        keys.dedup();
        let warning: String = format!(
            "the group {{{}}} does not fit the free counters, so it was split, and its counts are scaled",
            keys.join(",")
        );
        if !self.plan.warnings.contains(&warning) {
            self.plan.warnings.push(warning);
        }
    }
}

impl PlannedCounter {
    /// Its attributes, with the request for its register.
    pub(crate) fn asking(&self) -> Attributes {
        let mut attributes: Attributes = self.attributes.clone();
        attributes.config[1] |= self.register_request;
        attributes
    }
}

impl Uncore {
    pub fn new(event: usize, encoding: &Encoding) -> Uncore {
        Uncore {
            event,
            attributes: attributes(encoding),
            cpus: encoding.cpus.clone().unwrap_or_else(|| vec![0]),
        }
    }
}

pub fn attributes(encoding: &Encoding) -> Attributes {
    Attributes {
        kind: encoding.kind,
        config: [
            encoding.config,
            encoding.config1,
            encoding.config2,
            encoding.config3,
        ],
        breakpoint_type: encoding.breakpoint_type,
        exclude_user: encoding.exclude_user,
        exclude_kernel: encoding.exclude_kernel,
        exclude_hv: encoding.exclude_hv,
        exclude_guest: encoding.exclude_guest,
        exclude_host: encoding.exclude_host,
        exclude_idle: encoding.exclude_idle,
        pinned: encoding.pinned,
        exclusive: encoding.exclusive,
        ..Attributes::default()
    }
}

/// Whether this is retired instructions, by its generic name or by the architecture's own code.
fn counts_instructions(encoding: &Encoding) -> bool {
    const GENERIC: u64 = 1;
    match encoding.kind {
        // Only a count in user space repeats exactly. In the kernel it depends on which interrupts
        // happen to come.
        _ if encoding.class != Class::Core || encoding.exclude_user => false,
        // On a hybrid the upper half names the PMU.
        kind::HARDWARE => encoding.config & 0xffff_ffff == GENERIC,
        kind::HW_CACHE => false,
        _ if cfg!(target_arch = "x86_64") => encoding.config == 0xc0,
        _ => cfg!(target_arch = "aarch64") && encoding.config == 0x08,
    }
}
