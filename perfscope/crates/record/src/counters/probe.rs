//! Answers the planner's questions by trying things on the calling thread.

use std::hint::black_box;
use std::time::Duration;
use std::{io, thread};

use perfscope_events::event::kind;
use perfscope_os::seccomp;

use super::group::{OpenGroup, word};
use crate::plan::{self, PlannedCounter, Probe, ReadTrial, UsageField};
use crate::sys::clock::Clock;
use crate::sys::perf::{Attributes, Descriptor, Target};
use crate::sys::schedstat::Schedstat;
use crate::sys::{callgrind, kernel, register, usage, workload};

pub(crate) struct KernelProbe;

/// When other users of the PMU fill it, a new group must wait for its turn. The kernel rotates
/// them once a tick, which is 10 ms at the most.
const TURN_WAIT_NS: u64 = 30_000_000;

/// Enabled time stands still while the thread is not running.
const DEADLINE_NS: u64 = 1_000_000_000;

const KNOWN_LOOP_ITERATIONS: u64 = 20_000;

const COMPARISONS: usize = 3;

const SHORT_SLEEP: Duration = Duration::from_micros(200);

/// The generic hardware events.
const CYCLES: u64 = 0;
const INSTRUCTIONS: u64 = 1;

impl Probe for KernelProbe {
    fn is_call_fatal(&self) -> io::Result<bool> {
        seccomp::kills_on_perf_event_open()
    }

    fn has_allocator(&self) -> bool {
        crate::sys::allocations::are_counted()
    }

    fn may_wrap_wakers(&self) -> bool {
        !crate::sys::embassy::is_linked()
    }

    fn check_simulator(&self) -> Option<&'static callgrind::StatusLayout> {
        callgrind::check()
    }

    fn opens(&self, members: &[Attributes]) -> io::Result<()> {
        // The leader is enabled, because Arm's driver leaves a disabled one out of its check.
        let mut open: Vec<Descriptor> = Vec::new();
        for member in members {
            open.push(Descriptor::open(
                member,
                Target::ThisThread { cpu: None },
                open.first(),
            )?);
        }
        Ok(())
    }

    fn runs(&self, members: &[Attributes], cpus: Option<&[u32]>) -> Option<bool> {
        let is_there =
            || cpus.is_none_or(|cpus| kernel::current_cpu().is_some_and(|cpu| cpus.contains(&cpu)));
        let Ok(group) = started(members.iter().cloned()) else {
            return Some(false);
        };
        let mut words: Vec<u64> = vec![0; group.words().end];
        let clock = Clock::portable();
        let deadline: u64 = clock.now() + DEADLINE_NS;
        while is_there() {
            group.read(&mut words);
            if words[word::RUNNING] > 0 {
                return Some(true);
            }
            let waited: bool = words[word::ENABLED] > TURN_WAIT_NS || clock.now() > deadline;
            if waited || words[word::SIZE] == 0 {
                return Some(false);
            }
            // Fake time passes only in calls, and a turn would take tens of thousands.
            #[cfg(test)]
            kernel::fake::with(|kernel| kernel.pause(TURN_WAIT_NS / 300));
        }
        None
    }

    fn hold_hardware(&self) -> Option<Descriptor> {
        let attributes = Attributes {
            disabled: true,
            ..hardware(CYCLES)
        };
        Descriptor::open(&attributes, Target::ThisThread { cpu: None }, None).ok()
    }

    fn counts_a_known_loop(&self) -> bool {
        [CYCLES, INSTRUCTIONS].into_iter().all(|event| {
            let Ok(group) = started([hardware(event)]) else {
                return true;
            };
            (0..KNOWN_LOOP_ITERATIONS).for_each(|step| _ = black_box(step));
            let mut words = [0u64; word::VALUES + 1];
            group.read(&mut words);
            // No processor runs more than a few iterations of a loop in one cycle.
            words[word::RUNNING] == 0
                || words[word::RUNNING] < words[word::ENABLED]
                || words[word::VALUES] >= KNOWN_LOOP_ITERATIONS / 8
        })
    }

    fn counts_mixed_work(&self, event: Attributes) -> Option<bool> {
        let group: OpenGroup = started([event]).ok()?;
        workload::mixed_work();
        let mut words = [0u64; word::VALUES + 1];
        group.read(&mut words);
        let has_counted: bool = words[word::VALUES] > 0;
        (has_counted || words[word::RUNNING] >= words[word::ENABLED].max(1)).then_some(has_counted)
    }

    fn try_reading(&self, members: &[PlannedCounter]) -> Option<ReadTrial> {
        let group = OpenGroup::start(members, register::CAN_READ, None, 0).ok()?;
        let mut words: Vec<u64> = vec![0; group.words().end];
        let by_call_ns: u64 = fastest(|| group.read(&mut words));
        if words[word::RUNNING] == 0 {
            return None;
        }
        let mut counts: Vec<u64> = vec![0; members.len()];
        let mut is_allowed: bool = false;
        let register_ns: u64 = fastest(|| is_allowed |= read_registers(&group, &mut counts));
        let bare = started([plan::dummy()]).ok();
        let mut bare_words = [0u64; word::VALUES + 1];
        Some(ReadTrial {
            by_call_ns,
            bare_call_ns: bare.map_or(by_call_ns, |bare| fastest(|| bare.read(&mut bare_words))),
            by_register_ns: is_allowed.then_some(register_ns),
            disagrees: is_allowed && (0..COMPARISONS).any(|_| disagrees(&group, &mut counts)),
        })
    }

    fn has_usage(&self, field: UsageField) -> bool {
        // A sandbox such as gVisor answers `getrusage`, and leaves some of its figures at 0.
        let is_kept = |field: UsageField, provoke: fn()| {
            let figure = || field.of(usage::of_this_thread()?, 0);
            figure() > Some(0) || {
                provoke();
                figure() > Some(0)
            }
        };
        match field {
            UsageField::CpuTime => usage::of_this_thread()
                .and(usage::process_cpu_ns())
                .is_some(),
            UsageField::Faults | UsageField::MinorFaults | UsageField::MajorFaults => {
                is_kept(UsageField::Faults, || _ = workload::touch_fresh_pages(1))
            }
            // Linux keeps every figure, and a thread that has yet to be switched out need not sleep.
            UsageField::ContextSwitches
            | UsageField::VoluntarySwitches
            | UsageField::InvoluntarySwitches => {
                self.has_usage(UsageField::Faults)
                    || is_kept(UsageField::ContextSwitches, || thread::sleep(SHORT_SLEEP))
            }
            UsageField::RunQueueTime | UsageField::BlockedTime => {
                self.has_usage(UsageField::ContextSwitches)
                    && Schedstat::of_this_thread().is_ok_and(|it| it.run_queue_ns().is_some())
            }
        }
    }
}

/// False unless every counter's register could be read.
fn read_registers(group: &OpenGroup, counts: &mut [u64]) -> bool {
    // SAFETY: the views do not outlive `group`, which counts this thread.
    let views = group.pages.iter().map(|page| unsafe { page.view() });
    !group.pages.is_empty()
        && views.zip(counts).all(|(page, count)| {
            let reading = page.read_register();
            reading.map(|reading| *count = reading.count()).is_some()
        })
}

/// Counts only grow, so one from a register must lie between those of a `read()` on either side.
fn disagrees(group: &OpenGroup, counts: &mut [u64]) -> bool {
    let [mut before, mut after] = [(); 2].map(|()| vec![0u64; group.words().end]);
    group.read(&mut before);
    let was_read: bool = read_registers(group, counts);
    group.read(&mut after);
    let bounds = before.iter().zip(&after).skip(word::VALUES);
    was_read
        && after[word::SIZE] != 0
        && bounds
            .zip(counts)
            .any(|((low, high), count)| !(*low..=*high).contains(count))
}

fn hardware(event: u64) -> Attributes {
    Attributes {
        kind: kind::HARDWARE,
        config: [event, 0, 0, 0],
        ..plan::dummy()
    }
}

fn started(members: impl IntoIterator<Item = Attributes>) -> io::Result<OpenGroup> {
    let group = OpenGroup::open(members, None, 0)?;
    group.enable().map(|()| group)
}

/// The nanoseconds that `work` takes when nothing disturbs it.
fn fastest(mut work: impl FnMut()) -> u64 {
    let clock = Clock::portable();
    let time = |_| {
        let start: u64 = clock.now();
        (0..4).for_each(|_| work());
        clock.now().saturating_sub(start) / 4
    };
    (0..4).map(time).min().unwrap_or_default()
}
