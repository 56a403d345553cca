//! Readings that take no system call, against the kernel's own.

use std::time::Duration;

use perf_event::events::Software;
use perf_event::{Builder, Counter};

use crate::require;
use crate::support::*;

/// Between context switches task-clock is taken from the CPU's clock, and at a switch the kernel
/// stops and starts two counters of it at slightly different moments.
const CLOCK_TOLERANCE: f64 = 0.01;
const CLOCK_TOLERANCE_NS_PER_SWITCH: u64 = 20_000;

struct Reference(Vec<(&'static str, Counter)>);

impl Reference {
    fn open() -> Reference {
        let mut events = vec![
            ("task-clock", Software::TASK_CLOCK),
            (FAULTS, Software::PAGE_FAULTS),
        ];
        if may_count_kernel() {
            events.push(("context-switches", Software::CONTEXT_SWITCHES));
            events.push(("cpu-migrations", Software::CPU_MIGRATIONS));
        }
        let open = |(name, event)| {
            let mut builder = Builder::new(event);
            (
                name,
                builder
                    .exclude_kernel(!may_count_kernel())
                    .enabled(true)
                    .build()
                    .unwrap(),
            )
        };
        Reference(events.into_iter().map(open).collect())
    }

    fn read(&mut self) -> [u64; 4] {
        std::array::from_fn(|index| {
            self.0
                .get_mut(index)
                .map_or(0, |(_, counter)| counter.read().unwrap())
        })
    }
}

fn random_work(random: &mut fastrand::Rng, cpus: &[usize]) {
    for _ in 0..random.u32(0..4) {
        match random.u32(0..8) {
            0 | 1 => touch_pages(random.usize(0..40)),
            2 => std::thread::sleep(Duration::from_micros(random.u64(1..500))),
            3 => pin_to(cpus[random.usize(..cpus.len())]),
            4 => std::thread::yield_now(),
            _ => spin(Duration::from_micros(random.u64(0..1000))),
        }
    }
}

#[test]
fn with_perf_event_refused_cpu_time_lies_between_two_readings_of_the_threads_clock() {
    /// CPU time is taken from the wall clock for 80 µs at most, and an edge may add 20 µs.
    const TOLERANCE: Duration = Duration::from_micros(100);
    child().check(|_| {
        refuse_call(libc::SYS_perf_event_open, libc::EPERM);
        let (mut random, cpus) = (fastrand::Rng::with_seed(11), allowed_cpus());
        drop(perfscope::scope!("start-up"));
        let mut rounds = Vec::new();
        for round in 0..300 {
            let name = round.to_string();
            random_work(&mut random, &cpus);
            let before = cpu_time();
            let guard = perfscope::scope_named(&name);
            let start = cpu_time();
            random_work(&mut random, &cpus);
            let inside = cpu_time() - start;
            drop(guard);
            let outside = cpu_time() - before;
            rounds.push((name, inside.saturating_sub(TOLERANCE)..outside + TOLERANCE));
        }

        let profile = totals();
        for (name, bounds) in rounds {
            let time = Duration::from_nanos(row(&profile, &[&name]).count("task-clock").unwrap());
            assert!(
                bounds.contains(&time),
                "round {name}: {time:?}, not {bounds:?}"
            );
        }
    });
}

#[test]
fn each_fast_reading_lies_between_two_real_ones() {
    child().check_everywhere(|_| {
        require!(has_perf_event(), "perf_event_open is refused");
        let (mut random, cpus, mut reference) = (
            fastrand::Rng::with_seed(11),
            allowed_cpus(),
            Reference::open(),
        );
        drop(perfscope::scope!("start-up"));
        let mut rounds = Vec::new();
        for round in 0..300 {
            let name = round.to_string();
            random_work(&mut random, &cpus);
            let before = reference.read();
            let guard = perfscope::scope_named(&name);
            let ((start, end), counts) = perfscope::measure(|| {
                let start = reference.read();
                random_work(&mut random, &cpus);
                (start, reference.read())
            });
            drop(guard);
            rounds.push((name, [before, start, end, reference.read()], counts));
        }

        let profile = totals();
        for (name, [before, start, end, after], counts) in rounds {
            let row = row(&profile, &[&name]);
            for (index, (event, _)) in reference.0.iter().enumerate() {
                let (least, most) = (end[index] - start[index], after[index] - before[index]);
                let switches = row.count("context-switches").unwrap();
                let tolerance = match *event {
                    "task-clock" => {
                        (least as f64 * CLOCK_TOLERANCE) as u64
                            + switches * CLOCK_TOLERANCE_NS_PER_SWITCH
                    }
                    _ => 0,
                };
                for count in [row.count(event).unwrap(), counts.get(event).unwrap()] {
                    let is_between = least <= count + tolerance && count <= most + tolerance;
                    assert!(
                        is_between,
                        "round {name}: {event} is {count}, not {least}..={most}"
                    );
                }
            }
        }
    });
}
