//! Fits what is wanted to what the kernel will really do, by asking it.

use std::io;

use super::planned::{Group, Part, Plan, PlannedCounter, PlannedEvent, Source, Uncore, slot};
use super::refusal;
use super::software::{self, Driver};
use super::wanted::{Wanted, WantedGroup};
use crate::config::Config;
use crate::event::{Class, Encoding, Event, kind};
use crate::machine::Machine;
use crate::profile::EventInfo;
use crate::reason::Reason;
use crate::sys::perf::Attributes;

/// The questions that only a kernel can answer. Each is about the calling thread.
pub(crate) trait Probe {
    /// Whether the kernel accepts these as one group.
    fn opens(&self, members: &[Attributes]) -> io::Result<()>;
    /// Whether it also puts them on the counters. `None` if the thread is not on one of `cpus`.
    fn runs(&self, members: &[Attributes], cpus: Option<&[u32]>) -> Option<bool>;
    /// False if the hardware counters open, but do not count a loop of known length.
    fn counts_a_known_loop(&self) -> bool;
    /// Whether reading these counters' registers is allowed, and faster than `read()`. `None` if
    /// they were not running.
    fn registers_are_faster(&self, members: &[PlannedCounter]) -> Option<bool>;
    /// Whether the figures of [`super::UsageField`] can be had.
    fn has_usage(&self) -> bool;
}

/// One event on one PMU, as the kernel accepted it.
#[derive(Clone)]
struct Member<'a> {
    event: usize,
    encoding: &'a Encoding,
    attributes: Attributes,
}

impl Member<'_> {
    fn may_take_a_counter(&self) -> bool {
        !matches!(
            self.encoding.class,
            Class::Software | Class::Tracepoint | Class::Breakpoint
        )
    }
}

struct Fitter<'a> {
    plan: Plan,
    machine: &'a Machine,
    probe: &'a dyn Probe,
    pmu_is_trustworthy: Option<bool>,
    /// Those admitted so far. They never take turns, so each must open beside the others.
    breakpoints: Vec<Attributes>,
}

pub(crate) fn fit(wanted: &Wanted, machine: &Machine, probe: &dyn Probe, config: &Config) -> Plan {
    let hybrid_pmus = machine.core_pmus().iter().filter(|_| machine.is_hybrid());
    let core_kinds: Vec<Vec<u32>> = hybrid_pmus
        .map(|pmu| pmu.cpus.clone().unwrap_or_default())
        .collect();
    let refused: Option<io::Error> = probe.opens(&[software::dummy()]).err();
    let mut fitter = Fitter {
        plan: Plan {
            slot_count: slot::REGISTER_TICKS + core_kinds.len().max(1),
            core_kinds,
            metrics: wanted.metrics.clone(),
            refusal: refused.map(|error| refusal::of_everything(&error, machine)),
            ..Plan::default()
        },
        machine,
        probe,
        pmu_is_trustworthy: None,
        breakpoints: Vec::new(),
    };
    for event in &wanted.events {
        fitter.list(&event.key, &event.event);
    }
    for group in &wanted.groups {
        fitter.add_group(wanted, group);
    }
    fitter.finish(config.registers)
}

impl Fitter<'_> {
    fn list(&mut self, key: &str, event: &Result<Event, Reason>) {
        let mut info = EventInfo::named(key);
        match event {
            Ok(event) => (info.unit, info.scale) = (event.unit.clone(), event.scale),
            Err(reason) => drop(self.plan.unavailable.insert(key.to_owned(), reason.clone())),
        }
        let core_kinds: usize = self.plan.core_kinds.len();
        self.plan.events.push(PlannedEvent {
            info,
            parts: Vec::new(),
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

    /// The members that count `event`. There are none if it is counted some other way.
    fn admit<'e>(
        &mut self,
        index: usize,
        event: &'e Event,
        earlier: &[Member],
    ) -> Result<Vec<Member<'e>>, Reason> {
        let mut members: Vec<Member> = Vec::new();
        // A core PMU whose CPUs are all offline stays in sysfs, but x86 opens nothing on it.
        let is_online = |encoding: &&Encoding| encoding.cpus.as_ref() != Some(&Vec::new());
        if !event.encodings.iter().any(|encoding| is_online(&encoding)) {
            return Err(refusal::offline());
        }
        for encoding in event.encodings.iter().filter(is_online) {
            if encoding.class == Class::Uncore {
                self.plan.uncore.push(Uncore::new(index, encoding));
                self.refuse(index, refusal::system_only());
                continue;
            }
            match self.negotiate(encoding, earlier) {
                Ok(attributes) => members.push(Member {
                    event: index,
                    encoding,
                    attributes,
                }),
                Err(_) if software::usage_field(encoding).is_some() && self.probe.has_usage() => {
                    self.add_software(index, encoding, None);
                }
                Err(reason) => return Err(reason),
            }
        }
        if let Some(planned) = self.plan.events.get_mut(index) {
            // A clock runs on in the kernel whatever is excluded.
            planned.info.user_only = members.iter().any(|member| {
                member.attributes.exclude_kernel
                    && software::driver(member.encoding) != Some(Driver::Clock)
            });
        }
        self.warn_if_on_some_cores(index, &members);
        Ok(members)
    }

    /// Attributes that the kernel accepts: with the kernel's share if it may be had.
    fn negotiate(&mut self, encoding: &Encoding, earlier: &[Member]) -> Result<Attributes, Reason> {
        if let Some(refusal) = &self.plan.refusal {
            return Err(refusal.clone());
        }
        let only_in_kernel: bool = software::driver(encoding) == Some(Driver::Switches);
        if only_in_kernel && encoding.exclude_kernel {
            return Err(refusal::only_in_kernel());
        }
        // The topdown events open only behind `slots`.
        let slots = earlier.iter().find(|member| {
            encoding.class == Class::Topdown
                && member.encoding.is_slots()
                && member.encoding.pmu == encoding.pmu
        });
        let opens = |attributes: Attributes| {
            let leader = slots
                .filter(|_| !encoding.is_slots())
                .map(|slots| &slots.attributes);
            let rivals = (self.breakpoints.iter()).filter(|_| encoding.class == Class::Breakpoint);
            let others = leader.into_iter().chain(rivals);
            let group: Vec<Attributes> = others.chain([&attributes]).cloned().collect();
            self.probe.opens(&group).map(|()| attributes)
        };
        // A tracepoint fires in the kernel too, and would read 0 without it.
        let may_leave_out_kernel: bool = !encoding.levels_given
            && !only_in_kernel
            && !matches!(encoding.class, Class::Tracepoint | Class::Other);
        let attributes: Attributes = match opens(attributes(encoding)) {
            Err(error)
                if error.kind() == io::ErrorKind::PermissionDenied && may_leave_out_kernel =>
            {
                opens(Attributes {
                    exclude_kernel: true,
                    exclude_hv: true,
                    ..attributes(encoding)
                })
            }
            other => other,
        }
        .map_err(|error| refusal::of_event(&error, encoding.class, self.machine))?;

        if matches!(encoding.class, Class::Core | Class::Topdown)
            && !*(self.pmu_is_trustworthy).get_or_insert_with(|| self.probe.counts_a_known_loop())
        {
            return Err(refusal::untrustworthy_pmu());
        }
        if encoding.class == Class::Breakpoint {
            self.breakpoints.push(Attributes {
                pinned: false,
                exclusive: false,
                ..attributes.clone()
            });
        }
        Ok(attributes)
    }

    fn add_software(&mut self, event: usize, encoding: &Encoding, attributes: Option<Attributes>) {
        if let Some(driver) = software::driver(encoding) {
            let field = software::usage_field(encoding).filter(|_| self.probe.has_usage());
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
            let pmu = kind.and_then(|kind| self.machine.core_pmus().get(kind));
            members.extend(
                pmu.filter(|_| self.machine.nmi_watchdog())
                    .map(|pmu| Attributes {
                        kind: kind::HARDWARE,
                        config: [u64::from(pmu.kind) << 32, 0, 0, 0],
                        ..software::dummy()
                    }),
            );
            self.probe.opens(&members).is_ok()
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
            // The notice is still owed, since `getrusage` is slower.
            Some(refusal)
                if !self
                    .plan
                    .unavailable
                    .values()
                    .any(|reason| reason == refusal) =>
            {
                self.plan.warnings.push(refusal.to_string());
            }
            Some(_) => {}
        }
        let groups: &[Group] = &self.plan.groups;
        let by_register: bool = registers
            && groups.iter().all(|group| self.may_use_registers(group))
            && (groups.iter())
                .find_map(|group| self.probe.registers_are_faster(&group.members))
                .unwrap_or(false);
        let always_runs = |kind: usize| {
            let of_kind = || {
                groups
                    .iter()
                    .filter(move |group| group.core_kind == Some(kind))
            };
            let members = of_kind().flat_map(|group| &group.members);
            match of_kind().count() {
                0 => self.plan.core_kinds.get(kind).is_some_and(Vec::is_empty),
                1 => true,
                _ => self.fits(members.map(|member| &member.attributes), Some(kind)),
            }
        };
        self.plan.needs_residency_clocks = groups.iter().any(|group| group.core_kind.is_some())
            && !(0..self.plan.core_kinds.len()).all(always_runs);
        self.plan
            .groups
            .iter_mut()
            .for_each(|group| group.by_register = by_register);
        self.plan
    }

    fn may_use_registers(&self, group: &Group) -> bool {
        let must_ask: bool = (group.members.iter()).any(|member| member.register_request != 0);
        if !group.by_register || !must_ask {
            return group.by_register;
        }
        // On Arm's hybrids a thread that is moved just before it reads a register can fault: the
        // other core may lack the register, or have user access off.
        // Elsewhere asking rules out chained counters and the one for instructions alone.
        let asking: Vec<Attributes> = group.members.iter().map(PlannedCounter::asking).collect();
        !self.machine.is_hybrid() && self.probe.opens(&asking).is_ok()
    }

    fn core_kind(&self, encoding: &Encoding) -> Option<usize> {
        let mut pmus = self.machine.core_pmus().iter();
        pmus.position(|pmu| Some(&pmu.name) == encoding.pmu.as_ref())
            .filter(|_| self.machine.is_hybrid())
    }

    /// A name that does not say so may still be of an event that only some cores have.
    fn warn_if_on_some_cores(&mut self, event: usize, members: &[Member]) {
        let pmus: Vec<&str> = (members.iter())
            .filter(|member| self.core_kind(member.encoding).is_some())
            .filter_map(|member| member.encoding.pmu.as_deref())
            .collect();
        let online_kinds = self.plan.core_kinds.iter().filter(|cpus| !cpus.is_empty());
        if let Some(key) = self.plan.events.get(event).map(|event| &event.info.key)
            && (1..online_kinds.count()).contains(&pmus.len())
            && !key.contains('/')
        {
            let pmus: String = pmus.join(" and ");
            let warning =
                format!("{key} exists only on {pmus}, so it leaves out work on other cores");
            self.plan.warnings.push(warning);
        }
    }

    fn add_part(&mut self, event: usize, part: Part) {
        if let Some(event) = self.plan.events.get_mut(event) {
            event.parts.push(part);
        }
    }

    fn refuse(&mut self, event: usize, reason: Reason) {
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
    pub(crate) fn new(event: usize, encoding: &Encoding) -> Uncore {
        Uncore {
            event,
            attributes: attributes(encoding),
            cpus: encoding.cpus.clone().unwrap_or_else(|| vec![0]),
        }
    }
}

fn attributes(encoding: &Encoding) -> Attributes {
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
        _ if encoding.class != Class::Core => false,
        // On a hybrid the upper half names the PMU.
        kind::HARDWARE => encoding.config & 0xffff_ffff == GENERIC,
        kind::HW_CACHE => false,
        _ if cfg!(target_arch = "x86_64") => encoding.config == 0xc0,
        _ => cfg!(target_arch = "aarch64") && encoding.config == 0x08,
    }
}
