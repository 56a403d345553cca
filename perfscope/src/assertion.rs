//! Limits on counts, for tests.

use std::fmt::Write;
use std::hint::black_box;

use parking_lot::Mutex;
use perfscope_events::event::position_of_key;
use perfscope_profile::profile::Tally;
use perfscope_profile::report::text::printable;
use perfscope_record::counters::{Amounts, Stopwatch};
use perfscope_record::plan::refusal;
use perfscope_record::record::Setup;
use perfscope_record::record::this_thread::{self, Muted};
use perfscope_record::sys::{allocations, callgrind};

/// The least of this many empty intervals is what a start and an end add to a count. They also page
/// in the code that does both.
const EMPTY_INTERVALS: usize = 8;

/// Runs `work`, and panics unless each event's count is at most its limit. Returns `work`'s value.
///
/// It is for tests, and needs no set-up. It opens counters of its own for just these events, on the
/// calling thread, so tests can run in parallel and no setting changes what it counts. Regions that
/// `work` enters on this thread are not recorded, and start no report.
///
/// Events are in perf's `-e` syntax, and clocks are in nanoseconds. The events of allocations need
/// the [`Allocator`](crate::Allocator).
///
/// ```
/// # use std::alloc::System;
/// #[global_allocator]
/// static ALLOCATOR: perfscope::Allocator<System> = perfscope::Allocator::new(System);
///
/// # fn main() {
/// let words = perfscope::assert_budget(&[("allocations", 0)], || "a b c".split(' ').count());
/// assert_eq!(words, 3);
/// # }
/// ```
///
/// # Panics
///
/// If a count is over its limit, with all the counts. Also if an event is mistyped or cannot be
/// counted exactly and in full, with the cause and the remedy: a budget never passes for want of a count.
#[track_caller]
pub fn assert_budget<T>(limits: &[(&str, u64)], mut work: impl FnOnce() -> T) -> T {
    let mut check: LimitCheck = match this_thread::uncharged(|| LimitCheck::new(limits)) {
        Ok(check) => check,
        Err(cause) => panic!("cannot check the budget: {}", printable(&cause)),
    };
    let muted = Muted::begin();
    // A mark in the work reads this, which must not be the first touch of its page.
    black_box(perfscope_record::lifecycle::is_off());
    start(&mut check.stopwatch);
    // The compiler may otherwise move the work out of the measurement, or leave it out.
    black_box(&mut work);
    let value: T = work();
    black_box(&value);
    let amounts: Amounts = end(&mut check.stopwatch);
    drop(muted);
    match this_thread::uncharged(|| check.verdict(amounts, limits)) {
        Ok(()) => value,
        Err(report) => panic!("{report}"),
    }
}

#[inline(never)]
fn start(stopwatch: &mut Stopwatch) {
    stopwatch.start();
}

#[inline(never)]
fn end(stopwatch: &mut Stopwatch) -> Amounts {
    let amounts: &Amounts = stopwatch.end();
    allocations::uncounted(|| amounts.clone())
}

struct LimitCheck {
    setup: &'static Setup,
    stopwatch: Stopwatch,
    /// For each limit, its event's position in the plan, and the library's own share of the count.
    events: Vec<(usize, u64)>,
}

impl LimitCheck {
    fn new(limits: &[(&str, u64)]) -> Result<LimitCheck, String> {
        if limits.is_empty() {
            return Err("it has no limits".to_owned());
        }
        let names: Vec<&str> = limits.iter().map(|(name, _)| name.trim()).collect();
        let is_metric =
            |name: &&&str| !name.is_empty() && Setup::standalone("task-clock", name).is_ok();
        let setup: &Setup = setup_for(&names.join(",")).map_err(|mistake| {
            (names.iter().find(is_metric)).map_or(mistake, |name| {
                format!("`{name}` is a metric; give limits to the events that it is made of")
            })
        })?;
        let plan = &setup.plan;
        let mut stopwatch = Stopwatch::open(plan, setup.clock, &setup.cpus);
        let mut empty_interval = |_| {
            let amounts: Amounts = callgrind::while_counting(|| {
                start(&mut stopwatch);
                end(&mut stopwatch)
            });
            stopwatch.tallies(&amounts)
        };
        let empty: Vec<Vec<Option<Tally>>> =
            (0..EMPTY_INTERVALS).map(&mut empty_interval).collect();

        let keys = plan.events.iter().map(|event| event.info.key.as_str());
        let find = |name: &&str| {
            let index: usize = position_of_key(keys.clone(), name)
                .ok_or_else(|| format!("`{name}` is not one event"))?;
            if let Some(reason) = plan.unavailable.get(&plan.events[index].info.key) {
                return Err(format!("{name} is not counted: {reason}"));
            }
            if plan.events[index].is_denied_kernel {
                return Err(format!(
                    "{name} is not counted: {}",
                    refusal::of_kernel_share()
                ));
            }
            let shares = empty.iter().filter_map(|tallies| exact(tallies[index]));
            let share: Option<u64> = shares.min().filter(|_| plan.events[index].is_repeatable);
            Ok((index, share.unwrap_or(0)))
        };
        Ok(LimitCheck {
            events: names.iter().map(find).collect::<Result<_, String>>()?,
            setup,
            stopwatch,
        })
    }

    fn verdict(mut self, amounts: Amounts, limits: &[(&str, u64)]) -> Result<(), String> {
        self.stopwatch.check_still_counting();
        let tallies: Vec<Option<Tally>> = self.stopwatch.tallies(&amounts);
        let (mut is_met, mut lines): (bool, String) = (true, String::new());
        for (&(name, limit), &(index, share)) in limits.iter().zip(&self.events) {
            let may_be_silent: bool = self.setup.plan.events[index].may_be_silent;
            let count: Option<u64> = exact(tallies[index])
                .filter(|&count| count > 0 || !may_be_silent)
                .map(|count| count.saturating_sub(share));
            is_met &= count.is_some_and(|count| count <= limit);
            let unit: &str = &self.setup.plan.events[index].info.unit;
            let finding: String = match count {
                Some(count) => {
                    let side: &str = if count <= limit { "within" } else { "over" };
                    let count: String = format!("{count} {unit}");
                    format!("{}, {side} the limit of {limit}", count.trim_end())
                }
                None => format!("not counted: {}", self.why_uncounted(tallies[index])),
            };
            _ = write!(lines, "\n  {}: {finding}", printable(name.trim()));
        }
        is_met
            .then_some(())
            .ok_or(format!("the budget is not met:{lines}"))
    }

    fn why_uncounted(&self, tally: Option<Tally>) -> String {
        match (self.stopwatch.failure(), self.stopwatch.shortfall(), tally) {
            (Some(failure), ..) => failure.to_string(),
            (None, Some(error), _) => refusal::of_resources(error).to_string(),
            (None, None, Some(tally)) if !tally.is_inexact() => {
                refusal::doubtful_zero().to_string()
            }
            (None, None, Some(_)) => {
                "it shared a counter; give this budget fewer events".to_owned()
            }
            (None, None, None) => "the counters could not be read".to_owned(),
        }
    }
}

fn exact(tally: Option<Tally>) -> Option<u64> {
    tally?.exact()
}

/// Planning takes milliseconds, and a plan is never freed, so each list is planned once.
fn setup_for(events: &str) -> Result<&'static Setup, String> {
    static SETUPS: Mutex<Vec<(String, &'static Setup)>> = Mutex::new(Vec::new());
    let mut setups = SETUPS.lock();
    if let Some(&(_, setup)) = setups.iter().find(|(list, _)| list == events) {
        return Ok(setup);
    }
    let setup: &'static mut Setup = Box::leak(Box::new(Setup::standalone(events, "")?));
    setup.plan.count_every_fault();
    setups.push((events.to_owned(), setup));
    Ok(setup)
}
