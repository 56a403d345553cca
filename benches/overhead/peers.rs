//! Other ways to put a measurement around a region.

use std::hint::black_box;
use std::io;

use perf_event::events::{Hardware, Software};
use perf_event::{Builder, Counter, Group};

use crate::timing::{Case, case};

pub fn all() -> Vec<Case> {
    let mut cases: Vec<Case> = Vec::new();
    #[cfg(target_arch = "x86_64")]
    cases.push(case("two ordered rdtsc", || {
        // SAFETY: every x86-64 processor has both instructions.
        let read = || unsafe {
            std::arch::x86_64::_mm_lfence();
            std::arch::x86_64::_rdtsc()
        };
        black_box((read(), read()));
    }));

    // An outermost scope would also take puffin's lock, so keep one open.
    puffin::set_scopes_on(true);
    let puffin = case("puffin (time only)", || {
        puffin::profile_scope!("empty");
    });
    cases.push(puffin.inside(|batch| {
        {
            puffin::profile_scope!("parent");
            batch();
        }
        puffin::GlobalProfiler::lock().new_frame();
    }));

    let events = [
        Software::TASK_CLOCK,
        Software::PAGE_FAULTS,
        Software::CONTEXT_SWITCHES,
        Software::CPU_MIGRATIONS,
    ];
    cases.extend(group_reads(events.map(Builder::new)));
    cases
}

pub fn hardware_group() -> io::Result<Case> {
    group_reads([Hardware::CPU_CYCLES, Hardware::INSTRUCTIONS].map(Builder::new))
}

fn group_reads<const N: usize>(events: [Builder; N]) -> io::Result<Case> {
    let mut group = Group::new()?;
    let members: Vec<Counter> = events
        .iter()
        .map(|event| group.add(event))
        .collect::<io::Result<_>>()?;
    group.enable()?;
    Ok(case("two perf-event2 group reads", move || {
        _ = black_box((group.read(), group.read(), &members));
    }))
}

/// For where `perf_event_open` is refused: work that is long enough to hold a page fault, before a
/// region and inside it, beside the same work with nothing and with `getrusage` around it.
pub fn longer_regions() -> Vec<Case> {
    #[inline(never)]
    fn work() {
        black_box((0..black_box(100)).fold(1.5, |x: f64, _| 2.5 / x));
    }
    fn usage() {
        // SAFETY: the structure holds only integers, and the pointer is valid for the call.
        unsafe { libc::getrusage(libc::RUSAGE_THREAD, &mut std::mem::zeroed()) };
    }
    vec![
        case("two pieces of work", || (work(), work()).0),
        case("the same and two getrusage()", || {
            (work(), usage(), work(), usage()).0
        }),
        case("the same, one of them a region", || {
            work();
            let _guard = perfscope::scope!("longer");
            work();
        }),
    ]
}
