//! The planner, the meter and the scaling together, against a fake kernel.

mod groups;
mod hybrid;
mod multiplexing;
mod pauses;
mod random;
mod registers;
mod silent;
mod unseen_faults;
mod wide;

use std::rc::Rc;
use std::sync::Arc;

use perfscope_events::machine::Machine;
use perfscope_events::machine::fake::{self, FakeMachine};
use perfscope_events::tables::Resolver;
use perfscope_profile::profile::Tally;

use super::{Amounts, Edge, KernelProbe, Location, Meter, SharedAmounts, Sums, ThreadCounters};
use crate::plan::{self, Plan, Request};
use crate::sys::clock::Clock;
use crate::sys::kernel::fake::{
    self as fake_kernel, CorePmu, FakeHardware, FakeKernelGuard, Kernel, KernelCall, RegisterStyle,
};

const MS: u64 = 1_000_000;

/// With generic codes 0 to 6, in this order.
const HARDWARE: [&str; 7] = [
    "cycles",
    "instructions",
    "cache-references",
    "cache-misses",
    "branches",
    "branch-misses",
    "bus-cycles",
];

fn kernel<T>(action: impl FnOnce(&mut Kernel) -> T) -> T {
    fake_kernel::with(action).unwrap()
}

/// Interrupts the thread once, just before its next `call`.
fn before_next(call: KernelCall, action: impl FnOnce(&mut Kernel) + 'static) {
    let mut action = Some(action);
    let interrupt = move |kernel: &mut Kernel, now: KernelCall| {
        if let Some(action) = action.take_if(|_| now == call) {
            action(kernel);
        }
    };
    kernel(|kernel| kernel.interrupt = Some(Box::new(interrupt)));
}

/// An estimate is off by the share of the time that went on reading, in which nothing is counted.
#[track_caller]
fn assert_close(estimate: Option<u64>, truth: u64) {
    let is_close = |estimate: u64| estimate.abs_diff(truth) <= truth / 500;
    assert!(estimate.is_some_and(is_close), "{estimate:?}, not {truth}");
}

/// A machine's description, and a kernel to match.
#[derive(Clone)]
struct Rig {
    machine: Machine,
    setup: FakeHardware,
}

impl Rig {
    /// `pmus` gives each core PMU's number of counters and its speed.
    fn new(fake: FakeMachine, style: RegisterStyle, pmus: &[(u32, u64)]) -> Rig {
        let machine: Machine = fake.machine();
        let pmus = (machine.core_pmus().iter().zip(pmus))
            .map(|(pmu, &(counters, speed))| CorePmu {
                kind: pmu.kind,
                cpus: pmu.cpus.clone().unwrap_or_else(|| machine.present_cpus()),
                counters,
                held: machine.nmi_watchdog().into(),
                speed,
                has_slots: pmu.has_alias("slots"),
            })
            .collect();
        let mut setup = FakeHardware::new(style, machine.present_cpus().len() as u32, pmus);
        let uncore = (machine.pmus()).filter(|pmu| !pmu.is_core && pmu.cpus.is_some());
        setup.uncore = uncore.map(|pmu| pmu.kind).collect();
        Rig { machine, setup }
    }

    fn skylake() -> Rig {
        Rig::new(fake::skylake(), RegisterStyle::X86, &[(4, 2)])
    }

    fn neoverse() -> Rig {
        Rig::new(fake::neoverse_n1(), RegisterStyle::Arm, &[(4, 2)])
    }

    /// An x86 and an Arm machine, each with four counters and two instructions a nanosecond.
    fn both() -> [Rig; 2] {
        [Rig::skylake(), Rig::neoverse()]
    }

    /// The same two, with one counter held by the NMI watchdog.
    fn both_with_watchdog() -> [Rig; 2] {
        [
            Rig::new(
                with_watchdog(fake::skylake()),
                RegisterStyle::X86,
                &[(4, 2)],
            ),
            Rig::new(
                with_watchdog(fake::neoverse_n1()),
                RegisterStyle::Arm,
                &[(4, 2)],
            ),
        ]
    }

    fn alder_lake() -> Rig {
        Rig::new(fake::alder_lake(), RegisterStyle::X86, &[(8, 3), (6, 1)])
    }

    fn big_little() -> Rig {
        Rig::new(fake::big_little(), RegisterStyle::Arm, &[(4, 1), (6, 3)])
    }

    fn with(mut self, change: impl FnOnce(&mut FakeHardware)) -> Rig {
        change(&mut self.setup);
        self
    }

    /// With no register reads, as if they were switched off in the kernel.
    fn reading(self) -> Rig {
        self.with(|setup| setup.allows_registers = false)
    }

    /// The first CPU of the second kind of core.
    fn other_kind(&self) -> u32 {
        self.setup.pmus[1].cpus[0]
    }

    fn plan(&self, events: &str) -> (FakeKernelGuard, &'static Plan) {
        let request = Request {
            events: Some(events),
            ..Request::default()
        };
        let resolver = Resolver::new(&self.machine, None);
        let wanted = plan::wanted(&request, &self.machine, &resolver);
        assert_eq!(wanted.problems, []);
        let fake_kernel = FakeKernelGuard::install(self.setup.clone());
        let plan: Plan = plan::fit(
            &wanted,
            &self.machine,
            &KernelProbe,
            &crate::config::Config::new(),
        );
        assert_eq!(kernel(|kernel| kernel.open_descriptors()), 0);
        kernel(|kernel| kernel.setup = self.setup.clone());
        (fake_kernel, Box::leak(Box::new(plan)))
    }

    fn count(&self, events: &str) -> Thread {
        self.start(events, false)
    }

    fn count_per_cpu(&self, events: &str) -> Thread {
        self.start(events, true)
    }

    fn start(&self, events: &str, per_cpu: bool) -> Thread {
        let (fake_kernel, plan) = self.plan(events);
        self.open(fake_kernel, plan, per_cpu)
    }

    fn open(&self, fake_kernel: FakeKernelGuard, plan: &'static Plan, per_cpu: bool) -> Thread {
        let counters = ThreadCounters::open(plan, &self.machine.present_cpus(), per_cpu);
        Thread {
            meter: Meter::new(plan, Clock::fake(), Arc::new(counters), per_cpu),
            plan,
            _fake_kernel: fake_kernel,
        }
    }
}

fn with_watchdog(fake: FakeMachine) -> FakeMachine {
    fake.file("proc/sys/kernel/nmi_watchdog", "1")
}

/// The fake thread, with its counters open.
struct Thread {
    meter: Meter,
    plan: &'static Plan,
    _fake_kernel: FakeKernelGuard,
}

/// What some calls of one region were charged, and what they really did.
struct Region {
    plan: &'static Plan,
    availability: Arc<super::Availability>,
    amounts: Vec<(Location, Rc<SharedAmounts>)>,
    /// The true instructions, by CPU.
    instructions: Vec<u64>,
}

impl Thread {
    fn new_region(&self) -> Region {
        Region {
            plan: self.plan,
            availability: Arc::clone(&self.meter.counters().availability),
            amounts: Vec::new(),
            instructions: vec![0; kernel(|kernel| kernel.setup.cpus) as usize],
        }
    }

    /// One call of a new region.
    fn region(&mut self, body: impl FnOnce(&mut Kernel)) -> Region {
        let mut region: Region = self.new_region();
        self.call(&mut region, || kernel(body));
        region
    }

    fn call(&mut self, region: &mut Region, body: impl FnOnce()) {
        let truth = |cpu: usize| kernel(|kernel| kernel.instructions_on(cpu as u32));
        self.edge(None, Edge::Entry);
        let before: Vec<u64> = (0..region.instructions.len()).map(truth).collect();
        body();
        for (cpu, sum) in region.instructions.iter_mut().enumerate() {
            *sum += truth(cpu) - before[cpu];
        }
        self.edge(Some(region), Edge::Exit);
    }

    /// Drives the meter as the recorder does, by the hot path for a lone group where that applies.
    fn edge(&mut self, region: Option<&mut Region>, edge: Edge) {
        let size: Option<usize> = self.meter.lone_group_size();
        let Some(region) = region else {
            self.meter.end_interval(edge, None, |_| false);
            let parent = SharedAmounts::new(self.plan.slot_count);
            let is_done: bool = match self.meter.lone_group_size().filter(|_| size.is_some()) {
                Some(1) => self.meter.enter_and_find_faults::<1>(&parent).is_some(),
                Some(2) => self.meter.enter_and_find_faults::<2>(&parent).is_some(),
                Some(4) => self.meter.enter_and_find_faults::<4>(&parent).is_some(),
                _ => true,
            };
            if !is_done {
                self.meter.end_interval(edge, None, |_| false);
            }
            return;
        };
        let amounts: Rc<SharedAmounts> = region.amounts_at(self.meter.location());
        let done = match size {
            Some(1) => self
                .meter
                .exit_and_find_faults::<1, _>(&amounts, || Some(())),
            Some(2) => self
                .meter
                .exit_and_find_faults::<2, _>(&amounts, || Some(())),
            Some(4) => self
                .meter
                .exit_and_find_faults::<4, _>(&amounts, || Some(())),
            _ => None,
        };
        if done.is_none() {
            self.meter.end_interval(edge, Some(&amounts), |delivery| {
                for (location, amounts) in delivery.charges {
                    region.amounts_at(*location).charge(amounts);
                }
                false
            });
        }
    }

    /// How many members each planned group has.
    fn group_sizes(&self) -> Vec<usize> {
        let groups = self.plan.groups.iter();
        groups.map(|group| group.members.len()).collect()
    }
}

impl Region {
    fn amounts_at(&mut self, location: Location) -> Rc<SharedAmounts> {
        let known = self.amounts.iter().position(|(at, _)| *at == location);
        if known.is_none() {
            let blank = SharedAmounts::new(self.plan.slot_count);
            self.amounts.push((location, blank.into()));
        }
        Rc::clone(&self.amounts[known.unwrap_or(self.amounts.len() - 1)].1)
    }

    fn tally_where(&self, key: &str, wanted: impl Fn(Location) -> bool) -> Option<Tally> {
        let mut events = self.plan.events.iter();
        let event = events.find(|event| event.info.key == key).expect(key);
        let mut sum = Tally::default();
        for (location, shared) in self.amounts.iter().filter(|(at, _)| wanted(*at)) {
            let mut amounts = Amounts::zero(self.plan.slot_count);
            shared.copy_to(&mut amounts);
            let sums = Sums::new(&amounts, self.plan, Clock::fake());
            sum.add(&sums.tally(self.plan, event, &self.availability, *location)?);
        }
        Some(sum)
    }

    fn tally(&self, key: &str) -> Tally {
        self.tally_where(key, |_| true).expect(key)
    }

    fn value(&self, key: &str) -> Option<u64> {
        self.tally_where(key, |_| true)?.value()
    }

    fn value_on(&self, key: &str, cpu: u32) -> Option<u64> {
        self.tally_where(key, |at| at == Location::Cpu(cpu))?
            .value()
    }

    /// The true count of one of [`HARDWARE`].
    fn truth(&self, key: &str) -> u64 {
        self.instructions.iter().sum::<u64>() * per_instruction(key)
    }

    #[track_caller]
    fn assert_exact(&self, key: &str) {
        let tally: Tally = self.tally(key);
        let expected = (Some(self.truth(key)), 1.0);
        assert_eq!((tally.value(), tally.coverage()), expected, "{key}");
    }

    #[track_caller]
    fn assert_estimated(&self, key: &str) {
        let tally: Tally = self.tally(key);
        assert!(tally.is_estimate(), "{key}: {tally:?}");
        assert_close(tally.value(), self.truth(key));
    }
}

fn per_instruction(key: &str) -> u64 {
    let name: &str = key.split(['#', ':']).next().unwrap();
    let code = HARDWARE.iter().position(|&known| known == name);
    fake_kernel::per_instruction(code.expect(key) as u64)
}
