//! The fake system calls, and the instruction that reads a register.

use std::io;
use std::ptr::NonNull;

use super::{CountedThing, Event, FakeState, Kernel, KernelCall, RegisterStyle};
use crate::sys::abi::{Attributes, Header, Target};

mod kind {
    pub(super) const HARDWARE: u32 = 0;
    pub(super) const SOFTWARE: u32 = 1;
    pub(super) const HW_CACHE: u32 = 3;
    pub(super) const BREAKPOINT: u32 = 5;
}

const BREAKPOINT_REGISTERS: usize = 4;
const SLOTS: u64 = 0x400;

/// What the thread runs between starting a group and its next call. It has to cover the loop by
/// which the probe judges a PMU.
const WORK_AFTER_ENABLE_NS: u64 = 20_000;

fn refuse<T>(errno: i32) -> io::Result<T> {
    Err(io::Error::from_raw_os_error(errno))
}

impl Kernel {
    pub(super) fn open(
        &mut self,
        attributes: &Attributes,
        target: Target,
        leader: Option<i32>,
    ) -> io::Result<i32> {
        if attributes.inherit == crate::sys::perf::Inherit::Threads
            && !self.setup.has_inherit_thread
        {
            return refuse(libc::EINVAL);
        }
        let is_cpu_wide: bool = matches!(target, Target::Cpu(_));
        if !self.setup.is_privileged && (is_cpu_wide || !attributes.exclude_kernel) {
            return refuse(libc::EACCES);
        }
        if matches!(target, Target::Cpu(cpu) if self.offline.contains(&cpu)) {
            return refuse(libc::ENODEV);
        }
        if self.events.len() >= self.setup.descriptor_limit {
            return refuse(libc::EMFILE);
        }
        let fd: i32 = self.next_fd;
        let event = Event {
            attributes: attributes.clone(),
            target,
            source: self.source(attributes)?,
            leader: leader.unwrap_or(fd),
            state: match attributes.disabled {
                true => FakeState::Off,
                false => FakeState::Inactive,
            },
            count: 0,
            enabled: 0,
            running: 0,
            register: None,
            page: None,
            has_ring: false,
        };
        self.validate(&event)?;
        let is_first: bool = self.events.values().all(|other| other.pmu().is_none());
        self.truth.hardware_reservations += u64::from(is_first && event.pmu().is_some());
        self.next_fd += 1;
        self.queue.extend(leader.is_none().then_some(fd));
        self.events.insert(fd, event);
        self.reschedule_for(target);
        Ok(fd)
    }

    fn source(&self, attributes: &Attributes) -> io::Result<CountedThing> {
        let config: u64 = attributes.config[0];
        let of_kind = |kind: u32| self.setup.pmus.iter().position(|pmu| pmu.kind == kind);
        let source: Option<CountedThing> = match attributes.kind {
            kind::SOFTWARE => Some(CountedThing::Software),
            kind::BREAKPOINT => Some(CountedThing::Breakpoint),
            kind::HARDWARE | kind::HW_CACHE => match (config >> 32) as u32 {
                0 => self.setup.pmus.first().map(|_| CountedThing::Core(0)),
                _ if !self.setup.has_extended_type => None,
                _ if self.setup.lacks.contains(&(attributes.kind, config)) => None,
                kind => of_kind(kind).map(CountedThing::Core),
            },
            kind if self.setup.uncore.contains(&kind) => Some(CountedThing::Uncore),
            kind => of_kind(kind).map(|pmu| match config & 0xff {
                0 if self.setup.pmus[pmu].has_slots && config >= SLOTS => {
                    CountedThing::Topdown(pmu)
                }
                _ => CountedThing::Core(pmu),
            }),
        };
        source.map_or_else(|| refuse(libc::ENOENT), Ok)
    }

    /// The drivers check a group against an empty PMU, whatever else holds its counters.
    fn validate(&self, event: &Event) -> io::Result<()> {
        let (attributes, leader) = (&event.attributes, self.events.get(&event.leader));
        let is_cpu_wide: bool = matches!(event.target, Target::Cpu(_));
        if leader.is_some_and(|leader| leader.target != event.target) {
            return refuse(libc::EINVAL);
        }
        let pmu: usize = match event.source {
            CountedThing::Software => return Ok(()),
            CountedThing::Breakpoint => {
                let alike = |other: &&Event| other.source == CountedThing::Breakpoint;
                return match self.events.values().filter(alike).count() {
                    ..BREAKPOINT_REGISTERS => Ok(()),
                    _ => refuse(libc::ENOSPC),
                };
            }
            CountedThing::Uncore if is_cpu_wide && !attributes.exclude_kernel => return Ok(()),
            CountedThing::Uncore => return refuse(libc::EINVAL),
            CountedThing::Core(pmu) | CountedThing::Topdown(pmu) => pmu,
        };
        if (event.bound_cpu()).is_some_and(|cpu| self.pmu_of(cpu) != Some(pmu)) {
            return refuse(libc::ENOENT);
        }
        let is_arm: bool = self.setup.style == RegisterStyle::Arm;
        if !is_arm && self.setup.pmus[pmu].cpus.is_empty() {
            return refuse(libc::ENOMEM);
        }
        if is_arm && event.asks_for_register() {
            let is_long: bool = attributes.config[1] & 1 != 0;
            match (is_cpu_wide, is_long) {
                (true, _) => return refuse(libc::EINVAL),
                // A 64-bit count takes a pair of registers, which cannot be read as one.
                (_, true) => return refuse(libc::EOPNOTSUPP),
                _ => {}
            }
        }
        let is_fraction =
            event.source == CountedThing::Topdown(pmu) && attributes.config[0] != SLOTS;
        if is_fraction && leader.is_none_or(|leader| leader.attributes.config[0] != SLOTS) {
            return refuse(libc::EINVAL);
        }
        let group = || self.members(event.leader).chain([event]);
        let taken = group()
            .filter(|member| member.source == CountedThing::Core(pmu))
            .filter(|member| !(is_arm && member.state == FakeState::Off));
        if group().any(|member| member.pmu().is_some_and(|other| other != pmu))
            || taken.count() > self.setup.pmus[pmu].counters as usize
        {
            return refuse(libc::EINVAL);
        }
        Ok(())
    }

    pub(super) fn enable(&mut self, fd: i32) {
        let event: &mut Event = self.events.get_mut(&fd).unwrap();
        event.state = FakeState::Inactive;
        let target: Target = event.target;
        self.reschedule_for(target);
        self.work(WORK_AFTER_ENABLE_NS);
    }

    pub(super) fn read(&mut self, fd: i32, words: &mut [u64]) -> usize {
        self.enter(KernelCall::Read);
        self.truth.reads += 1;
        let counters = self.members(fd).filter_map(Event::pmu).count() as u64;
        self.pass(
            self.setup.read_ns + counters * self.setup.read_counter_ns,
            false,
        );
        let event: &Event = &self.events[&fd];
        let mut reading: Vec<u64> = match event.attributes.read_group {
            _ if event.state == FakeState::Error => Vec::new(),
            false => vec![event.count, event.enabled, event.running],
            true => [
                self.members(fd).count() as u64,
                event.enabled,
                event.running,
            ]
            .into_iter()
            .chain(self.members(fd).map(|member| member.count))
            .collect(),
        };
        if let Some(tamper) = self.tamper.as_mut().filter(|_| event.pmu().is_some()) {
            tamper(&mut reading);
        }
        words[..reading.len()].copy_from_slice(&reading);
        size_of_val(&reading[..])
    }

    pub(super) fn close(&mut self, fd: i32) {
        let closed: Event = self.events.remove(&fd).expect("closed twice");
        self.queue.retain(|&leader| leader != fd);
        for (&member, event) in (self.events.iter_mut()).filter(|(_, event)| event.leader == fd) {
            (event.leader, event.state) = (member, FakeState::Off);
            self.queue.push(member);
        }
        self.reschedule_for(closed.target);
    }

    pub(super) fn map(&mut self, fd: i32, pages: usize) -> io::Result<NonNull<u8>> {
        let Some(left) = self.setup.mappings_left.checked_sub(1) else {
            return refuse(libc::EPERM);
        };
        self.setup.mappings_left = left;
        // SAFETY: every field is an integer or an array of them.
        let page: &mut Header = Box::leak(Box::new(unsafe { std::mem::zeroed() }));
        let page: NonNull<Header> = page.into();
        self.pages.push(page.as_ptr());
        let event: &mut Event = self.events.get_mut(&fd).unwrap();
        (event.page, event.has_ring) = (Some(page.as_ptr()), pages > 1);
        event.update_page(&self.setup);
        Ok(page.cast())
    }

    pub(super) fn unmap(&mut self, start: NonNull<u8>) {
        let page: *mut Header = start.as_ptr().cast();
        let position = self.pages.iter().position(|&mapped| mapped == page);
        self.pages.swap_remove(position.expect("unmapped twice"));
        for event in self.events.values_mut() {
            event.page.take_if(|mapped| *mapped == page);
        }
        // SAFETY: `map` leaked this box, and nothing points to it any more.
        drop(unsafe { Box::from_raw(page) });
    }

    pub(super) fn read_register(&mut self, number: u32) -> u64 {
        self.enter(KernelCall::Register);
        self.truth.register_reads += 1;
        self.pass(self.setup.register_ns, false);
        let pmu: usize = self.pmu_of(self.cpu).expect("fault: there is no PMU");
        let exists: bool = number < self.setup.pmus[pmu].counters;
        assert!(exists, "fault: CPU {} has no counter {number}", self.cpu);
        let opens_access = |event: &Event| match self.setup.style {
            RegisterStyle::X86 => event.pmu().is_some() && event.page.is_some(),
            RegisterStyle::Arm => event.asks_for_register() && event.pmu() == Some(pmu),
        };
        let is_allowed = self.setup.allows_registers && self.events.values().any(opens_access);
        assert!(is_allowed, "fault: user space may not read registers");

        let holder = self.events.values().find(|event| {
            event.register.is_some_and(|(held, _)| held == number)
                && event.bound_cpu().is_none_or(|cpu| cpu == self.cpu)
        });
        let (register, offset) = holder.map_or((0x0bad_c0de, 0), |event| {
            let register: i64 = event.signed_register(&self.setup);
            (register, event.count as i64 - register)
        });
        let register: i64 = register + self.setup.register_error;
        let register: u64 = register as u64 & ((1 << self.setup.style.width()) - 1);
        self.last_register = (register, offset);
        register
    }
}
