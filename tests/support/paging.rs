//! Checks of page-fault counts, and the repeating of a test whose count the kernel may have spoilt.
//!
//! When the kernel moves or reclaims a page, the next use of it is a real fault, which a test that
//! expects an exact number cannot foresee, and the thread may sleep in it. No other failure has that
//! excuse. So a test checks an exact number of faults or sleeps with [`assert_faults!`], whose panic
//! has a type of its own, and only that is repeated.

use std::fmt::{Arguments, Debug};
use std::ops::{Range, RangeInclusive};
use std::panic::{Location, catch_unwind, panic_any};

/// The payload of a panic over a number of faults that was counted, but was not the one expected.
pub struct WrongFaultCount;

/// Expects a count of page faults to equal a number, or to lie in a range. A message may follow.
///
/// The count may be an `Option`. Paging does not explain a missing count, so `None` is an ordinary
/// failure. Nor does it explain a count below a minimum: use `assert!` if there is no maximum.
macro_rules! assert_faults {
    ($actual:expr, $expected:expr $(,)?) => {
        $crate::support::assert_faults!($actual, $expected, "{}", stringify!($actual))
    };
    ($actual:expr, $expected:expr, $($message:tt)+) => {
        $crate::support::check_faults($actual, $expected, format_args!($($message)+))
    };
}
pub(crate) use assert_faults;

/// The implementation of [`assert_faults!`].
#[track_caller]
pub fn check_faults<E: Expected>(
    actual: impl Into<Option<E::Count>>,
    expected: E,
    what: Arguments,
) {
    let Some(actual) = actual.into() else {
        panic!("faults were not counted: {what}");
    };
    if !expected.allows(&actual) {
        // The panic hook prints only payloads that are strings.
        let place = Location::caller();
        eprintln!("{place}: counted {actual:?}, expected {expected:?}: {what}");
        panic_any(WrongFaultCount);
    }
}

/// What a count of faults can be compared with.
pub trait Expected: Debug {
    type Count: Debug;

    fn allows(&self, count: &Self::Count) -> bool;
}

impl Expected for u64 {
    type Count = u64;

    fn allows(&self, count: &u64) -> bool {
        self == count
    }
}

/// A mean, such as criterion's faults for each iteration.
impl Expected for f64 {
    type Count = f64;

    fn allows(&self, count: &f64) -> bool {
        self == count
    }
}

impl Expected for Range<u64> {
    type Count = u64;

    fn allows(&self, count: &u64) -> bool {
        self.contains(count)
    }
}

impl Expected for RangeInclusive<u64> {
    type Count = u64;

    fn allows(&self, count: &u64) -> bool {
        self.contains(count)
    }
}

/// The counts that are at most `tolerance` away from `expected`.
pub fn near(expected: u64, tolerance: u64) -> RangeInclusive<u64> {
    expected.saturating_sub(tolerance)..=expected + tolerance
}

/// Repeats, at most twice, a run that failed on a count of faults while `paging` changed.
///
/// `paging` is [`pages_taken`], except in the tests of this function.
pub fn undisturbed<T>(
    paging: fn() -> u64,
    mut run: impl FnMut() -> T,
    has_wrong_fault_count: impl Fn(&T) -> bool,
) -> T {
    for _ in 0..2 {
        let before = paging();
        let result = run();
        if !has_wrong_fault_count(&result) || paging() == before {
            return result;
        }
        super::show(&format!(
            "note: {}: a count of faults was off while the kernel moved pages; repeating",
            std::thread::current().name().unwrap_or("test")
        ));
    }
    run()
}

/// Runs a test in this process, and repeats it as [`undisturbed`] does.
pub fn passes_undisturbed(paging: fn() -> u64, test: fn()) -> bool {
    let has_wrong_fault_count = |result: &std::thread::Result<()>| {
        (result.as_ref()).is_err_and(|payload| payload.is::<WrongFaultCount>())
    };
    undisturbed(paging, || catch_unwind(test), has_wrong_fault_count).is_ok()
}

/// A figure that grows whenever the kernel migrates or reclaims a page, of any process.
pub fn pages_taken() -> u64 {
    let figures = std::fs::read_to_string("/proc/vmstat").unwrap_or_default();
    let names = [
        "pgmigrate_",
        "pgsteal_",
        "numa_pte_updates",
        "thp_collapse_alloc",
    ];
    let is_wanted = |line: &&str| names.iter().any(|name| line.starts_with(name));
    let value = |line: &str| line.split_once(' ')?.1.parse::<u64>().ok();
    figures.lines().filter(is_wanted).filter_map(value).sum()
}
