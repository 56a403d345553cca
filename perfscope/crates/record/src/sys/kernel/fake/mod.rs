//! A kernel with PMUs, for testing what few machines can run.
//!
//! It follows `kernel/events/core.c` and the x86 and Arm drivers, for one thread. Time passes only
//! when a test says so, or in a call. Only a test's own work is counted by hardware events, so
//! [`Truth`] is exact. What would fault on a real processor panics here.

pub(super) mod boundary;
mod calls;
mod schedule;
#[cfg(all(target_os = "linux", target_arch = "x86_64"))]
pub(crate) mod trap;

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;

use parking_lot::{Mutex, MutexGuard};

use crate::sys::abi::{Attributes, Header, Target};

/// The scheduler's own time on the CPU that is left. No stay on a CPU is shorter.
const SWITCH_NS: u64 = 100;

/// How registers are offered to user space.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum RegisterStyle {
    /// 48 bits wide, to any process that maps an event.
    X86,
    /// 32 bits wide, to a thread whose events ask, while one of them can count where it is.
    Arm,
}

#[derive(Clone, Debug)]
pub struct CorePmu {
    pub kind: u32,
    pub cpus: Vec<u32>,
    pub counters: u32,
    /// Counters that something else holds, such as the watchdog.
    pub held: u32,
    /// Instructions in each nanosecond of work.
    pub speed: u64,
    pub(crate) has_slots: bool,
}

/// What the fake machine is like. A test may change it at any time.
#[derive(Clone, Debug)]
pub struct FakeHardware {
    pub style: RegisterStyle,
    pub cpus: u32,
    pub pmus: Vec<CorePmu>,
    /// The types of the PMUs that count only CPU-wide.
    pub(crate) uncore: Vec<u32>,
    /// If not, the kernel and whole CPUs cannot be counted.
    pub(crate) is_privileged: bool,
    /// The capability bit: `rdpmc` in sysfs, or Arm's request.
    pub(crate) allows_registers: bool,
    /// If not, the index is 0, as with `kernel.perf_user_access=0`.
    pub(crate) shows_index: bool,
    /// How many events a register counts before it overflows and is reloaded.
    pub period: u64,
    pub(crate) read_ns: u64,
    /// What each hardware counter adds to a `read()`.
    pub(crate) read_counter_ns: u64,
    pub(crate) register_ns: u64,
    /// How many more mappings succeed, before EPERM.
    pub(crate) mappings_left: usize,
    /// How many events may be open, before EMFILE.
    pub(crate) descriptor_limit: usize,
    /// False before Linux 5.13.
    pub(crate) has_inherit_thread: bool,
    /// `PERF_PMU_CAP_EXTENDED_HW_TYPE`, which Arm's PMUs lack before Linux 6.6.
    pub(crate) has_extended_type: bool,
    /// The generic events that a PMU lacks, each as its type and its `config` with that PMU's type.
    pub lacks: Vec<(u32, u64)>,
    /// The events that open and run but never count, each as its type and its `config`.
    pub(crate) silent: Vec<(u32, u64)>,
    /// Added to every register reading, as by a hypervisor that emulates them wrongly.
    pub(crate) register_error: i64,
    /// Whether the processor's own instruction is run, for a signal handler to answer.
    pub(crate) runs_instruction: bool,
}

impl FakeHardware {
    pub fn new(style: RegisterStyle, cpus: u32, pmus: Vec<CorePmu>) -> FakeHardware {
        FakeHardware {
            style,
            cpus,
            pmus,
            uncore: Vec::new(),
            is_privileged: true,
            allows_registers: true,
            shows_index: true,
            period: (1 << (style.width() - 1)) - 1,
            read_ns: 400,
            read_counter_ns: 0,
            register_ns: 10,
            mappings_left: usize::MAX,
            descriptor_limit: usize::MAX,
            has_inherit_thread: true,
            has_extended_type: true,
            lacks: Vec::new(),
            silent: Vec::new(),
            register_error: 0,
            runs_instruction: false,
        }
    }
}

impl RegisterStyle {
    fn width(self) -> u16 {
        match self {
            RegisterStyle::X86 => 48,
            RegisterStyle::Arm => 32,
        }
    }
}

/// What has really happened.
#[derive(Clone, Debug, Default)]
pub struct Truth {
    /// Nanoseconds of the test's work, by CPU.
    pub(crate) work_ns: BTreeMap<u32, u64>,
    /// With the time in calls, and in the scheduler.
    pub cpu_ns: u64,
    pub faults: u64,
    pub switches: u64,
    pub(crate) migrations: u64,
    pub reads: u64,
    pub(crate) register_reads: u64,
    /// How often a hardware event was opened while there was no other: `x86_reserve_hardware`.
    pub(crate) hardware_reservations: u64,
}

/// A moment at which a test can interrupt the thread: just before one of these takes effect.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum KernelCall {
    Read,
    Register,
    CurrentCpu,
    Clock,
}

type Interrupt = Box<dyn FnMut(&mut Kernel, KernelCall)>;
type Tamper = Box<dyn FnMut(&mut Vec<u64>)>;

pub struct Kernel {
    pub setup: FakeHardware,
    pub truth: Truth,
    pub(crate) interrupt: Option<Interrupt>,
    /// Changes what `read()` gives for a hardware event. An empty result is a zero-length read.
    pub(crate) tamper: Option<Tamper>,
    /// What the last register read gave, and the offset in that event's page.
    pub(crate) last_register: (u64, i64),
    now_ns: u64,
    cpu: u32,
    is_asleep: bool,
    offline: Vec<u32>,
    events: BTreeMap<i32, Event>,
    /// The groups' leaders, in the order in which they get counters.
    queue: Vec<i32>,
    /// The CPUs on which a group is waiting for its turn.
    crowded: Vec<u32>,
    pages: Vec<*mut Header>,
    next_fd: i32,
}

#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
enum FakeState {
    /// A pinned group that could not have its counters.
    Error,
    Off,
    Inactive,
    Active,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum CountedThing {
    Software,
    Breakpoint,
    /// With its index in [`FakeHardware::pmus`].
    Core(usize),
    /// `slots` and its fractions, which take no general counter.
    Topdown(usize),
    Uncore,
}

struct Event {
    attributes: Attributes,
    target: Target,
    source: CountedThing,
    leader: i32,
    /// A member goes by its leader's.
    state: FakeState,
    count: u64,
    enabled: u64,
    running: u64,
    /// Its register's number, and its count when that was last loaded.
    register: Option<(u32, u64)>,
    page: Option<*mut Header>,
    has_ring: bool,
}

thread_local! {
    // It has no destructor, since the boundary is also crossed while a thread ends.
    static INSTALLED: Cell<Option<&'static RefCell<Kernel>>> = const { Cell::new(None) };
}

/// Runs `action` on this thread's fake kernel, if it has one.
pub fn with<T>(action: impl FnOnce(&mut Kernel) -> T) -> Option<T> {
    INSTALLED
        .get()
        .map(|kernel| action(&mut kernel.borrow_mut()))
}

/// The fake time, if this thread has one.
pub(in crate::sys) fn now_ns() -> Option<u64> {
    with(|kernel| {
        kernel.enter(KernelCall::Clock);
        kernel.now_ns
    })
}

/// Stands in for the kernel on this thread. It must outlive whatever is opened under it.
pub(crate) struct FakeKernelGuard {
    /// Fake descriptors count against the process's real share, so only one test has any at a time.
    _only_one: MutexGuard<'static, ()>,
}

impl FakeKernelGuard {
    pub fn install(setup: FakeHardware) -> FakeKernelGuard {
        static ONLY_ONE: Mutex<()> = Mutex::new(());
        assert!(INSTALLED.get().is_none(), "one fake kernel at a time");
        let kernel = Kernel {
            setup,
            truth: Truth::default(),
            interrupt: None,
            tamper: None,
            last_register: (0, 0),
            now_ns: 1_000_000_000,
            cpu: 0,
            is_asleep: false,
            offline: Vec::new(),
            events: BTreeMap::new(),
            queue: Vec::new(),
            crowded: Vec::new(),
            pages: Vec::new(),
            // Beyond the descriptors that a forked child closes.
            next_fd: 1 << 24,
        };
        INSTALLED.set(Some(Box::leak(Box::new(RefCell::new(kernel)))));
        FakeKernelGuard {
            _only_one: ONLY_ONE.lock(),
        }
    }
}

impl Drop for FakeKernelGuard {
    fn drop(&mut self) {
        let left = with(|kernel| (kernel.events.len(), kernel.pages.len()));
        INSTALLED.set(None);
        if !std::thread::panicking() {
            assert_eq!(left, Some((0, 0)), "descriptors and mappings left open");
        }
    }
}

/// How often a core event occurs for each instruction: 1 for generic `instructions`, 2 for
/// `cycles`, and a different small number for its neighbours.
pub(crate) fn per_instruction(config: u64) -> u64 {
    match config & 0xffff {
        0 => 2,
        1 => 1,
        code => 1 + code % 7,
    }
}

/// How fast an uncore PMU counts in each nanosecond. It differs by instance and by socket.
pub(crate) fn uncore_rate(kind: u32, cpu: u32) -> u64 {
    u64::from(kind + cpu)
}

/// What a test can make happen.
impl Kernel {
    pub fn cpu(&self) -> u32 {
        self.cpu
    }

    pub(crate) fn now_ns(&self) -> u64 {
        self.now_ns
    }

    /// Runs the program's own code.
    pub fn work(&mut self, ns: u64) {
        self.pass(ns, true);
    }

    /// Has a hypervisor take the CPU. To the kernel, the thread is still running.
    pub(crate) fn pause(&mut self, ns: u64) {
        self.pass(ns, false);
    }

    /// Switches the thread out, and back in on `cpu`.
    pub(crate) fn switch(&mut self, asleep_ns: u64, cpu: u32) {
        self.pass(SWITCH_NS, false);
        self.truth.switches += 1;
        self.raise(schedule::CONTEXT_SWITCHES, 1);
        self.is_asleep = true;
        self.reschedule(self.cpu);
        self.pass(asleep_ns, false);
        let has_moved: bool = std::mem::replace(&mut self.cpu, cpu) != cpu;
        self.is_asleep = false;
        self.reschedule(cpu);
        self.truth.migrations += u64::from(has_moved);
        self.raise(schedule::CPU_MIGRATIONS, has_moved.into());
    }

    pub(crate) fn migrate(&mut self, cpu: u32) {
        self.switch(2_000, cpu);
    }

    pub fn sleep(&mut self, ns: u64) {
        self.switch(ns, self.cpu);
    }

    pub(crate) fn fault(&mut self, pages: u64) {
        self.truth.faults += pages;
        self.raise(schedule::PAGE_FAULTS, pages);
        self.raise(schedule::MINOR_FAULTS, pages);
    }

    /// Faults inside a system call, which takes a microsecond.
    pub(crate) fn fault_in_kernel(&mut self, pages: u64) {
        self.pause(1_000);
        self.truth.faults += pages;
        self.raise_at_level(schedule::PAGE_FAULTS, pages, true);
        self.raise_at_level(schedule::MINOR_FAULTS, pages, true);
    }

    /// Has another user pin this many counters of every core.
    pub(crate) fn hold(&mut self, counters: u32) {
        (self.setup.pmus.iter_mut()).for_each(|pmu| pmu.held = counters);
        (0..self.setup.cpus).for_each(|cpu| self.reschedule(cpu));
    }

    /// `prctl(PR_TASK_PERF_EVENTS_DISABLE)`.
    pub(crate) fn disable_all(&mut self) {
        self.stop(|_| true);
    }

    /// `prctl(PR_TASK_PERF_EVENTS_ENABLE)`.
    pub(crate) fn enable_all(&mut self) {
        (self.events.values_mut()).for_each(|event| event.state = FakeState::Inactive);
        self.reschedule(self.cpu);
    }

    /// The CPU's own events stop for good, and their groups break up.
    pub(crate) fn take_offline(&mut self, cpu: u32) {
        self.offline.push(cpu);
        let is_there = |event: &Event| {
            event.target == Target::Cpu(cpu) && event.source != CountedThing::Uncore
        };
        self.stop(is_there);
        for (&fd, event) in self.events.iter_mut().filter(|(_, event)| is_there(event)) {
            event.leader = fd;
        }
    }

    /// The instructions that the test's work has retired on `cpu`.
    pub(crate) fn instructions_on(&self, cpu: u32) -> u64 {
        let speed: u64 = self.pmu_of(cpu).map_or(0, |pmu| self.setup.pmus[pmu].speed);
        self.truth.work_ns.get(&cpu).map_or(0, |ns| ns * speed)
    }

    pub(crate) fn open_descriptors(&self) -> usize {
        self.events.len()
    }

    fn pmu_of(&self, cpu: u32) -> Option<usize> {
        (self.setup.pmus.iter()).position(|pmu| pmu.cpus.contains(&cpu))
    }

    fn is_intel_hybrid(&self) -> bool {
        self.setup.style == RegisterStyle::X86 && self.setup.pmus.len() > 1
    }

    fn enter(&mut self, call: KernelCall) {
        if let Some(mut interrupt) = self.interrupt.take() {
            interrupt(self, call);
            self.interrupt = Some(interrupt);
        }
    }
}
