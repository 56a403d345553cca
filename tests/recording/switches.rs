//! Context switches by CPU for an ordinary user, who has no event that counts them.

use std::ops::RangeInclusive;
use std::time::Duration;

use perf_event::Builder;
use perf_event::events::Software;
use perfscope::{Profile, scope};

use crate::require;
use crate::support::*;

fn check(body: fn(&str)) {
    require!(allowed_cpus().len() > 1, "it needs two CPUs");
    require!(has_perf_event(), "perf_event_open is refused");
    child()
        .env("PERFSCOPE_AGGREGATE", "cpu")
        .ordinary_user()
        .check(body);
}

fn sleep(times: usize) {
    (0..times).for_each(|_| std::thread::sleep(Duration::from_micros(50)));
}

/// Has another thread reschedule the caller's events for good, at times while they are being read.
fn keep_rescheduling_from(cpu: usize) {
    // SAFETY: the call has no preconditions.
    let this = unsafe { libc::gettid() };
    std::thread::spawn(move || {
        pin_to(cpu);
        let mut event = Builder::new(Software::DUMMY);
        let mut event = event.observe_pid(this).build().unwrap();
        loop {
            event.enable().and_then(|()| event.disable()).unwrap();
        }
    });
}

/// One region that sleeps on a CPU and then on another.
struct Journey {
    profile: Profile,
    /// How often the thread left each, by `getrusage`. Only a preemption leaves any doubt.
    departures: [RangeInclusive<u64>; 2],
}

impl Journey {
    fn make(cpus: &[usize]) -> Journey {
        pin_to(cpus[0]);
        perfscope::reset();
        let (before_entry, guard, after_entry) = (switches(), scope!("sleeps"), switches());
        sleep(20);
        let before_move = switches();
        pin_to(cpus[1]);
        let after_move = switches();
        sleep(60);
        let before_exit = switches();
        drop(guard);
        let after_exit = switches();
        Journey {
            profile: perfscope::snapshot(),
            departures: [
                before_move + 1 - after_entry..=after_move - before_entry,
                before_exit - after_move..=after_exit - (before_move + 1),
            ],
        }
    }

    fn switches_on(&self, group: &str) -> u64 {
        let mut rows = self.profile.rows();
        rows.find(|row| row.group().unwrap() == group)
            .map_or(0, |row| row.count("context-switches").unwrap())
    }

    /// Checks that no switch is lost or on the wrong CPU, and returns how many are unplaced.
    fn check(&self, cpus: &[usize]) -> u64 {
        let placed = [0, 1].map(|index| self.switches_on(&format!("CPU{}", cpus[index])));
        let unplaced = self.switches_on("unplaced");
        let [first, second] = &self.departures;
        let all = first.start() + second.start()..=first.end() + second.end();
        let is_right = |(placed, departures): (&u64, &RangeInclusive<u64>)| {
            placed <= departures.end() && placed + unplaced >= *departures.start()
        };
        assert!(
            all.contains(&(placed[0] + placed[1] + unplaced))
                && placed.iter().zip(&self.departures).all(is_right),
            "expected {first:?} and {second:?} in\n{}",
            self.profile
        );
        unplaced
    }
}

#[test]
fn each_switch_is_counted_on_the_cpu_that_was_left() {
    check(|_| {
        let (cpus, schedulings) = (allowed_cpus(), Schedulings::watch());
        // Any program can spoil a journey by starting a CPU-wide event, and the kernel shows when
        // one has. The first that is not spoilt decides, and without one the test cannot pass.
        loop {
            let (journey, was_rescheduled) = schedulings.during(|| Journey::make(&cpus));
            let unplaced = journey.check(&cpus);
            if !was_rescheduled {
                return assert_eq!(unplaced, 0, "{}", journey.profile);
            }
        }
    });
}

#[test]
fn switches_are_never_lost_or_guessed_when_events_are_rescheduled() {
    check(|_| {
        let cpus = allowed_cpus();
        keep_rescheduling_from(cpus[1]);
        for _ in 0..20 {
            Journey::make(&cpus).check(&cpus);
        }
    });
}

#[test]
fn a_pinned_thread_has_nothing_unplaced_however_often_its_events_are_rescheduled() {
    check(|_| {
        let cpus = allowed_cpus();
        pin_to(cpus[0]);
        keep_rescheduling_from(cpus[1]);
        for _ in 0..1000 {
            let _guard = scope!("sleeps");
            sleep(2);
        }
        let profile = perfscope::snapshot();
        let groups: Vec<String> = profile.rows().filter_map(|row| row.group()).collect();
        assert_eq!(groups, [format!("CPU{}", cpus[0])], "{profile}");
    });
}
