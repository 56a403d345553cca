//! Answers the planner's questions by trying things on the calling thread.

use std::hint::black_box;
use std::io;

use super::group::{OpenGroup, word};
use crate::event::kind;
use crate::plan::{self, PlannedCounter, Probe};
use crate::sys::clock::Clock;
use crate::sys::perf::{Attributes, Descriptor, Target};
use crate::sys::{kernel, register, usage};

pub(crate) struct KernelProbe;

/// When other users of the PMU fill it, a new group must wait for its turn. The kernel rotates
/// them once a tick, which is 10 ms at the most.
const TURN_WAIT_NS: u64 = 30_000_000;

/// Enabled time stands still while the thread is not running.
const DEADLINE_NS: u64 = 1_000_000_000;

const KNOWN_LOOP_TURNS: u64 = 20_000;

impl Probe for KernelProbe {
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
        }
        None
    }

    fn counts_a_known_loop(&self) -> bool {
        const CYCLES: u64 = 0;
        const INSTRUCTIONS: u64 = 1;
        [CYCLES, INSTRUCTIONS].into_iter().all(|event| {
            let attributes = Attributes {
                kind: kind::HARDWARE,
                config: [event, 0, 0, 0],
                ..plan::dummy()
            };
            let Ok(group) = started([attributes]) else {
                return true;
            };
            (0..KNOWN_LOOP_TURNS).for_each(|turn| _ = black_box(turn));
            let mut words = [0u64; word::VALUES + 1];
            group.read(&mut words);
            // No processor runs more than a few turns of a loop in one cycle.
            words[word::RUNNING] == 0
                || words[word::RUNNING] < words[word::ENABLED]
                || words[word::VALUES] >= KNOWN_LOOP_TURNS / 8
        })
    }

    fn registers_are_faster(&self, members: &[PlannedCounter]) -> Option<bool> {
        if !register::CAN_READ {
            return Some(false);
        }
        let group = OpenGroup::start(members, true, None, 0).ok()?;
        let mut words: Vec<u64> = vec![0; group.words().end];
        let by_call: u64 = fastest(|| group.read(&mut words));
        if words[word::RUNNING] == 0 {
            return None;
        }
        let mut allowed: bool = false;
        let by_register: u64 = fastest(|| {
            // SAFETY: the views do not outlive `group`, which counts this thread.
            let mut views = group.pages.iter().map(|page| unsafe { page.view() });
            allowed |= !group.pages.is_empty() && views.all(|page| page.read_register().is_some());
        });
        Some(allowed && by_register <= by_call)
    }

    fn has_usage(&self) -> bool {
        usage::of_this_thread().is_some() && usage::process_cpu_ns().is_some()
    }
}

fn started(members: impl IntoIterator<Item = Attributes>) -> io::Result<OpenGroup> {
    let group = OpenGroup::open(members, None, 0)?;
    group.enable().map(|()| group)
}

fn fastest(mut work: impl FnMut()) -> u64 {
    let clock = Clock::portable();
    let time = |_| {
        let start: u64 = clock.now();
        (0..4).for_each(|_| work());
        clock.now().saturating_sub(start)
    };
    (0..4).map(time).min().unwrap_or_default()
}
