//! The known work of `doctor --verify`, and what it must count.
//!
//! It drives a recorder itself, because guards do nothing without the `enabled` feature.

use std::ops::RangeInclusive;
use std::time::{Duration, Instant};

use perfscope_events::reason::Reason;
use perfscope_profile::profile::{Profile, RowView};
use perfscope_record::plan::refusal;
use perfscope_record::record::{OwnedRecorder, Recording, Setup, Site, this_thread};
use perfscope_record::regions::edges::{close, open};
use perfscope_record::sys::threads;
use perfscope_record::sys::usage;
use perfscope_record::sys::workload::{run_instructions, touch_fresh_pages};

const PAGES: u64 = 1_000;
const SLEEPS: u64 = 20;
const SLEEP: Duration = Duration::from_millis(1);
const SPIN_NS: u64 = 20_000_000;

const INSTRUCTIONS: &str = "instructions:u";
const LOOP_LENGTH: u64 = 20_000_000;

/// More than x86 and most Arm cores have counters.
const COPIES: usize = 16;
/// The kernel rotates the counters once a tick, of up to 10 ms, so each copy gets some turns.
const MULTIPLEXED_NS: u64 = 400_000_000;

const TOP_DOWN: [&str; 5] = [
    "retiring",
    "frontend_bound",
    "backend_bound",
    "bad_spec",
    "smt_contention",
];

pub(super) struct Workload {
    pub(super) name: &'static str,
    pub(super) events: String,
    pub(super) metrics: &'static str,
    /// The event without which there is nothing to check.
    pub(super) key: &'static str,
    pub(super) check: fn(&Bench) -> Verification,
}

#[derive(Debug)]
pub(super) enum Verification {
    Right(String),
    Wrong(String),
    Skipped(String),
}

/// The calling thread, with its counters open.
pub(super) struct Bench {
    pub(super) setup: &'static Setup,
    pub(super) has_mapped_page: bool,
    pub(super) shortfall: Option<Reason>,
    recording: &'static Recording,
}

impl Bench {
    pub(super) fn open(setup: &'static Setup) -> Bench {
        let recording: &'static Recording = Box::leak(Box::new(Recording::new(setup)));
        let recorder = OwnedRecorder::new(recording);
        let shortfall = recorder.meter().counters().shortfall.as_ref();
        let bench = Bench {
            setup,
            // One of the bits of `Meter::read_cost_rank`.
            has_mapped_page: recorder.meter().read_cost_rank() & 2 == 0,
            shortfall: shortfall.map(refusal::of_resources),
            recording,
        };
        this_thread::install(|| Some(recorder));
        this_thread::with_owned(|recorder| recorder.publish(None));
        bench
    }

    /// Runs `work` in a region, and gives a profile with that one row.
    fn count<T>(&self, work: impl FnOnce() -> T) -> (T, Profile) {
        static WORK: Site = Site::named("work");
        self.recording.reset();
        // A region's first call takes a slower path than the later ones, which are to be checked.
        close(open(&WORK));
        let token = open(&WORK);
        let result: T = work();
        close(token);
        (result, self.recording.profile())
    }
}

impl Drop for Bench {
    fn drop(&mut self) {
        this_thread::retire();
    }
}

pub(super) fn software(events: &str) -> [Workload; 3] {
    let workload = |name, key, check| Workload {
        name,
        events: events.to_owned(),
        metrics: "none",
        key,
        check,
    };
    [
        workload("page-faults of fresh pages", "page-faults", faults),
        workload("context-switches of sleeps", "context-switches", sleeps),
        workload(
            "task-clock of a spin and a sleep, in ns",
            "task-clock",
            cpu_time,
        ),
    ]
}

pub(super) fn hardware() -> [Workload; 2] {
    let workload = |name, events, check| Workload {
        name,
        events,
        metrics: "none",
        key: INSTRUCTIONS,
        check,
    };
    [
        workload(
            "instructions of a loop",
            INSTRUCTIONS.to_owned(),
            instructions,
        ),
        workload(
            "the worst of a multiplexed set of instructions",
            [INSTRUCTIONS; COPIES].join(","),
            multiplexed,
        ),
    ]
}

pub(super) fn top_down() -> Workload {
    Workload {
        name: "top-down shares of a loop",
        events: INSTRUCTIONS.to_owned(),
        metrics: "TopdownL1",
        key: INSTRUCTIONS,
        check: top_down_shares,
    }
}

fn faults(bench: &Bench) -> Verification {
    touch_fresh_pages(1);
    match bench.count(|| touch_fresh_pages(PAGES as usize)) {
        (true, profile) => judge(&profile, "page-faults", PAGES..=PAGES),
        (false, _) => Verification::Skipped("the pages could not be mapped".to_owned()),
    }
}

fn sleeps(bench: &Bench) -> Verification {
    let switches = || {
        usage::of_this_thread().map_or(0, |usage| {
            usage.voluntary_switches + usage.involuntary_switches
        })
    };
    let before: u64 = switches();
    let ((), profile) = bench.count(|| (0..SLEEPS).for_each(|_| std::thread::sleep(SLEEP)));
    // The thread may also have been preempted.
    let most: u64 = switches().saturating_sub(before).max(SLEEPS);
    judge(&profile, "context-switches", SLEEPS..=most)
}

fn cpu_time(bench: &Bench) -> Verification {
    let ((cpu_ns, spin_time), profile) = bench.count(|| {
        let start = Instant::now();
        let spun = (spin(SPIN_NS, || ()), start.elapsed());
        std::thread::sleep(Duration::from_nanos(SPIN_NS));
        spun
    });
    // Unlike the CPU clock, task-clock runs on while a hypervisor has taken the CPU.
    let most: u64 = (spin_time.as_nanos() as u64).min(cpu_ns + cpu_ns / 2);
    let margin: u64 = cpu_ns / 20;
    judge(&profile, "task-clock", cpu_ns - margin..=most + margin)
}

fn instructions(bench: &Bench) -> Verification {
    // The region's own edges are left in, and a real counter adds a few at each interrupt.
    let most: u64 = LOOP_LENGTH + LOOP_LENGTH / 1000;
    match bench.count(|| run_instructions(LOOP_LENGTH)) {
        (true, profile) => judge(&profile, INSTRUCTIONS, LOOP_LENGTH..=most),
        (false, _) => no_loop(),
    }
}

fn multiplexed(bench: &Bench) -> Verification {
    if !run_instructions(2) {
        return no_loop();
    }
    let mut truth: u64 = 0;
    let (_, profile) = bench.count(|| {
        spin(MULTIPLEXED_NS, || {
            run_instructions(LOOP_LENGTH);
            truth += LOOP_LENGTH;
        })
    });
    let row: Option<RowView> = profile.rows().next();
    if profile
        .events()
        .all(|key| row.and_then(|row| row.coverage(key)) == Some(1.0))
    {
        return Verification::Skipped(format!("this processor counts all {COPIES} copies at once"));
    }
    let error = |key: &&str| {
        row.and_then(|row| row.count(key))
            .map_or(u64::MAX, |it| it.abs_diff(truth))
    };
    let worst: &str = profile.events().max_by_key(error).unwrap_or(INSTRUCTIONS);
    // An estimate takes the loop's speed to be steady, and the clock rate may not be.
    judge(&profile, worst, truth - truth / 10..=truth + truth / 10)
}

fn top_down_shares(bench: &Bench) -> Verification {
    if !run_instructions(2) {
        return no_loop();
    }
    let (_, profile) = bench.count(|| spin(5 * SPIN_NS, || _ = run_instructions(LOOP_LENGTH)));
    judge_top_down(&profile)
}

/// On a hybrid, each kind of core has metrics of its own, such as `retiring@atom`.
fn judge_top_down(profile: &Profile) -> Verification {
    let [retiring, ..] = TOP_DOWN;
    let mut kinds = (profile.metrics())
        .filter_map(|name| name.strip_prefix(retiring))
        .peekable();
    let Some(first) = kinds.peek() else {
        return Verification::Skipped(
            "this processor does not divide its slots four ways".to_owned(),
        );
    };
    let share = |name: &str, kind: &str| profile.rows().next()?.metric(&format!("{name}{kind}"));
    let reason: Option<&str> = profile.unavailable(&format!("{retiring}{first}"));
    let expected = "expected 95% to 105% in all and at least 5% retiring";
    let Some(kind) = kinds.find(|kind| share(retiring, kind).is_some()) else {
        return match reason {
            Some(reason) => Verification::Skipped(reason.to_owned()),
            None => Verification::Wrong(format!("{expected}, got no values")),
        };
    };
    let is_missing = |name: &&str| profile.unavailable(&format!("{name}{kind}"));
    if let Some(reason) = TOP_DOWN.iter().find_map(is_missing) {
        return Verification::Skipped(reason.to_owned());
    }
    let sum: f64 = TOP_DOWN.iter().filter_map(|name| share(name, kind)).sum();
    judge_shares(sum, share(retiring, kind).unwrap_or(0.0), expected)
}

/// The loop retires a slot in each cycle, and no core is 20 slots wide.
fn judge_shares(sum: f64, retiring: f64, expected: &str) -> Verification {
    let text = format!("{expected}, got {sum:.1}% and {retiring:.1}%");
    match (95.0..=105.0).contains(&sum) && (5.0..=100.0).contains(&retiring) {
        true => Verification::Right(text),
        false => Verification::Wrong(text),
    }
}

/// Repeats `step` until the thread has used at least `ns` of CPU time, and returns how much.
fn spin(ns: u64, mut step: impl FnMut()) -> u64 {
    let thread: u32 = threads::thread_id();
    let start: Option<u64> = usage::thread_cpu_ns(thread);
    loop {
        step();
        let used: Option<u64> = usage::thread_cpu_ns(thread)
            .zip(start)
            .map(|(now, start)| now - start);
        if used.is_none_or(|used| used >= ns) {
            return used.unwrap_or(0);
        }
    }
}

fn no_loop() -> Verification {
    Verification::Skipped("there is a loop of known length only for x86-64 and arm64".to_owned())
}

fn judge(profile: &Profile, key: &str, range: RangeInclusive<u64>) -> Verification {
    let expected: String = match (range.start(), range.end()) {
        (least, most) if least == most => format!("expected {least}"),
        (least, most) => format!("expected {least} to {most}"),
    };
    match profile.rows().next().and_then(|row| row.count(key)) {
        Some(count) if range.contains(&count) => {
            Verification::Right(format!("{expected}, got {count}"))
        }
        Some(count) => Verification::Wrong(format!("{expected}, got {count}")),
        None => {
            let reason: &str = profile.unavailable(key).unwrap_or("the region has no row");
            Verification::Wrong(format!("{expected}, got nothing: {reason}"))
        }
    }
}

#[cfg(test)]
mod tests {
    use perfscope_events::metric::MetricSet;
    use perfscope_profile::profile::Place;
    use perfscope_profile::profile::test_support::{MS, recorded, row};

    use super::*;

    /// A hybrid's run that stayed on the small cores, with these percentages there.
    fn verdict_on(shares: [Option<u64>; 4]) -> Verification {
        let keys = ["a", "b", "c", "d", "absent"];
        let counts = [&shares[..], &[None]].concat();
        let mut profile = recorded(&keys, vec![row("work", Place::Global, MS, &counts)]);
        profile.metrics = MetricSet::for_test(&[
            ("retiring@core", "absent", "", 1.0, "%"),
            ("retiring@atom", "a", "", 1.0, "%"),
            ("frontend_bound@atom", "b", "", 1.0, "%"),
            ("backend_bound@atom", "c", "", 1.0, "%"),
            ("bad_spec@atom", "d", "", 1.0, "%"),
        ]);
        profile.explain_missing_values();
        judge_top_down(&profile)
    }

    #[test]
    fn top_down_shares_must_add_up_and_show_the_loop_retiring() {
        assert!(matches!(
            verdict_on([20, 30, 45, 5].map(Some)),
            Verification::Right(_)
        ));
        assert!(matches!(
            verdict_on([20, 30, 25, 5].map(Some)),
            Verification::Wrong(_)
        ));
        assert!(matches!(
            verdict_on([0, 50, 50, 0].map(Some)),
            Verification::Wrong(_)
        ));
        assert!(matches!(
            verdict_on([Some(20), None, None, None]),
            Verification::Skipped(_)
        ));
    }
}
