//! Which groups have the counters, and what they count as time passes.

use super::{
    CountedThing, Event, FakeHardware, FakeState, Kernel, RegisterStyle, per_instruction,
    uncore_rate,
};
use crate::sys::abi::{EMPTY_SAMPLE_BYTES, MAY_READ_REGISTER, Target};

const CPU_CLOCK: u64 = 0;
const TASK_CLOCK: u64 = 1;
pub(super) const PAGE_FAULTS: u64 = 2;
pub(super) const CONTEXT_SWITCHES: u64 = 3;
pub(super) const CPU_MIGRATIONS: u64 = 4;
pub(super) const MINOR_FAULTS: u64 = 5;

/// `perf_event_mux_interval_ms`, at 250 ticks a second.
const ROTATION_NS: u64 = 4_000_000;

impl Event {
    pub(super) fn bound_cpu(&self) -> Option<u32> {
        match self.target {
            Target::ThisThread { cpu } | Target::Thread { cpu, .. } => cpu,
            Target::Cpu(cpu) => Some(cpu),
        }
    }

    pub(super) fn pmu(&self) -> Option<usize> {
        match self.source {
            CountedThing::Core(pmu) | CountedThing::Topdown(pmu) => Some(pmu),
            _ => None,
        }
    }

    /// Arm's `rdpmc` term.
    pub(super) fn asks_for_register(&self) -> bool {
        self.attributes.config[1] & 2 != 0
    }

    fn is_cpu_wide(&self) -> bool {
        matches!(self.target, Target::Cpu(_))
    }

    /// A register is loaded with minus the period, and counts up.
    pub(super) fn signed_register(&self, setup: &FakeHardware) -> i64 {
        let loaded_at: u64 = self.register.map_or(self.count, |(_, count)| count);
        (self.count - loaded_at) as i64 - setup.period as i64
    }

    /// `perf_event_update_userpage`.
    pub(super) fn update_page(&self, setup: &FakeHardware) {
        let Some(page) = self.page else { return };
        let was_asked: bool = setup.style == RegisterStyle::X86 || self.asks_for_register();
        let may_read: bool = self.pmu().is_some() && setup.allows_registers && was_asked;
        let register = self.register.filter(|_| setup.shows_index);
        // SAFETY: `unmap` clears the pointer before it frees the page, and no reference to the
        // page is held across a call into the fake kernel.
        let page = unsafe { &mut *page };
        page.lock = page.lock.wrapping_add(2);
        // The index is given whatever the capability bit says, so that a reader must check both.
        page.index = register.map_or(0, |(number, _)| number + 1);
        page.offset = self.count as i64 - register.map_or(0, |_| self.signed_register(setup));
        page.capabilities = if may_read { MAY_READ_REGISTER } else { 0 };
        page.pmc_width = setup.style.width();
    }

    /// Only hardware events update their page when they stop.
    fn schedule_out(&mut self, setup: &FakeHardware) {
        if self.state == FakeState::Active {
            (self.state, self.register) = (FakeState::Inactive, None);
            if self.pmu().is_some() {
                self.update_page(setup);
            }
        }
    }
}

impl Kernel {
    /// The leader first.
    pub(super) fn members(&self, leader: i32) -> impl Iterator<Item = &Event> {
        (self.events.range(leader..))
            .map(|(_, event)| event)
            .filter(move |event| event.leader == leader)
    }

    /// Whether the event belongs to what is now on `cpu`. It may still be unable to count there.
    fn is_in_context(&self, event: &Event, cpu: u32) -> bool {
        match event.target {
            Target::Cpu(home) => home == cpu,
            _ => cpu == self.cpu,
        }
    }

    pub(super) fn reschedule_for(&mut self, target: Target) {
        self.reschedule(match target {
            Target::Cpu(cpu) => cpu,
            _ => self.cpu,
        });
    }

    pub(super) fn reschedule(&mut self, cpu: u32) {
        self.schedule(cpu, true);
    }

    /// Takes every group off `cpu`, and puts back the pinned ones and then as many as fit.
    fn schedule(&mut self, cpu: u32, with_software: bool) {
        let mut leaders: Vec<i32> = self.queue.clone();
        leaders.retain(|&fd| {
            self.is_in_context(&self.events[&fd], cpu)
                && (with_software || self.members(fd).any(|member| member.pmu().is_some()))
        });
        leaders.sort_by_key(|fd| !self.events[fd].attributes.pinned);
        for event in (self.events.values_mut()).filter(|event| leaders.contains(&event.leader)) {
            event.schedule_out(&self.setup);
        }
        self.crowded.retain(|&crowded| crowded != cpu);

        let pmu: Option<usize> = self.pmu_of(cpu);
        let mut free = pmu.map_or(0..0, |pmu| {
            self.setup.pmus[pmu].held..self.setup.pmus[pmu].counters
        });
        for fd in leaders {
            let leader: &Event = &self.events[&fd];
            let group_pmu: Option<usize> = self.members(fd).find_map(Event::pmu);
            if leader.state <= FakeState::Off
                || (self.is_asleep && !leader.is_cpu_wide())
                || leader.bound_cpu().is_some_and(|bound| bound != cpu)
                || group_pmu.is_some_and(|group_pmu| Some(group_pmu) != pmu)
            {
                continue;
            }
            let takes_one = |event: &Event| matches!(event.source, CountedThing::Core(_));
            let needed: usize = self.members(fd).filter(|event| takes_one(event)).count();
            if needed > free.len() && leader.attributes.pinned {
                self.events.get_mut(&fd).unwrap().state = FakeState::Error;
            } else if needed > free.len() || (group_pmu.is_some() && self.crowded.contains(&cpu)) {
                self.crowded.push(cpu);
            } else {
                for event in self.events.values_mut().filter(|event| event.leader == fd) {
                    event.state = FakeState::Active;
                    if takes_one(event) {
                        event.register = free.next().map(|number| (number, event.count));
                    }
                    event.update_page(&self.setup);
                }
            }
        }
    }

    /// Sends the first flexible hardware group on each crowded CPU to the back of the queue.
    fn rotate(&mut self) {
        let mut crowded: Vec<u32> = self.crowded.clone();
        crowded.dedup();
        for cpu in crowded {
            let first = self.queue.iter().position(|fd| {
                let leader: &Event = &self.events[fd];
                leader.state == FakeState::Active
                    && !leader.attributes.pinned
                    && self.is_in_context(leader, cpu)
                    && self.members(*fd).any(|member| member.pmu().is_some())
            });
            self.queue[first.unwrap_or(0)..].rotate_left(1);
            self.schedule(cpu, false);
        }
    }

    pub(super) fn stop(&mut self, chosen: impl Fn(&Event) -> bool) {
        for event in self.events.values_mut().filter(|event| chosen(event)) {
            event.schedule_out(&self.setup);
            event.state = FakeState::Off;
        }
    }

    pub(super) fn pass(&mut self, mut ns: u64, is_work: bool) {
        while ns > 0 {
            let step: u64 = ns.min(ROTATION_NS - self.now_ns % ROTATION_NS);
            self.count(step, is_work);
            (self.now_ns, ns) = (self.now_ns + step, ns - step);
            if self.now_ns.is_multiple_of(ROTATION_NS) {
                self.rotate();
            }
        }
    }

    fn count(&mut self, ns: u64, is_work: bool) {
        let work_ns: u64 = if is_work { ns } else { 0 };
        *self.truth.work_ns.entry(self.cpu).or_default() += work_ns;
        self.truth.cpu_ns += if self.is_asleep { 0 } else { ns };
        let stopped: Vec<i32> = (self.events.iter())
            .filter_map(|(&fd, event)| (event.state <= FakeState::Off).then_some(fd))
            .collect();
        for event in self.events.values_mut() {
            // Enabled time runs whenever the thread does, even where the event cannot count.
            if stopped.contains(&event.leader) || (self.is_asleep && !event.is_cpu_wide()) {
                continue;
            }
            event.enabled += ns;
            if event.state != FakeState::Active {
                continue;
            }
            event.running += ns;
            let (config, cpu) = (event.attributes.config[0], event.bound_cpu());
            event.count += match event.source {
                _ if (self.setup.silent).contains(&(event.attributes.kind, config)) => 0,
                CountedThing::Software if matches!(config, CPU_CLOCK | TASK_CLOCK) => ns,
                CountedThing::Uncore => ns * uncore_rate(event.attributes.kind, cpu.unwrap()),
                CountedThing::Core(pmu) | CountedThing::Topdown(pmu)
                    if cpu.is_none_or(|cpu| cpu == self.cpu) =>
                {
                    work_ns * self.setup.pmus[pmu].speed * per_instruction(config)
                }
                _ => 0,
            };
            if event.signed_register(&self.setup) >= 0 {
                event.register = event.register.map(|(number, _)| (number, event.count));
                event.update_page(&self.setup);
            }
        }
    }

    /// Counts a software event.
    pub(super) fn raise(&mut self, config: u64, times: u64) {
        let is_in_kernel: bool = matches!(config, CONTEXT_SWITCHES | CPU_MIGRATIONS);
        self.raise_at_level(config, times, is_in_kernel);
    }

    pub(super) fn raise_at_level(&mut self, config: u64, times: u64, is_in_kernel: bool) {
        for event in self.events.values_mut() {
            if (event.source, event.state) != (CountedThing::Software, FakeState::Active)
                || event.attributes.config[0] != config
                || (is_in_kernel && event.attributes.exclude_kernel)
                || event.bound_cpu().is_some_and(|cpu| cpu != self.cpu)
            {
                continue;
            }
            event.count += times;
            let is_sampled: bool = event.has_ring && event.attributes.sample_each;
            if let Some(page) = event.page.filter(|_| is_sampled) {
                // SAFETY: as in `update_page`.
                unsafe { (*page).data_head += times * EMPTY_SAMPLE_BYTES };
            }
        }
    }
}
