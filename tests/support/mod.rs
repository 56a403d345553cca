//! What the tests against the real kernel share.

// Each test binary uses its own part of this.
#![allow(dead_code, unused_imports)]

mod child;
mod sandbox;
mod work;

use std::io::Write;

use perfscope::{Aggregate, Profile, RowView};

pub use child::{Child, Ended, child};
pub use sandbox::{
    allow_only, become_ordinary_user, is_root, limit_descriptors, refuse_call,
    refuse_shared_mappings,
};
pub use work::{Pages, allowed_cpus, block_on, pin_to, poll_once, spin, touch_pages, yield_now};

pub const FAULTS: &str = "page-faults";

/// Goes past the harness's capture, so that it is seen though the test passes.
pub fn skip(why: &str) {
    let thread = std::thread::current();
    let line = format!("skipped: {}: {why}\n", thread.name().unwrap_or("test"));
    std::io::stderr().write_all(line.as_bytes()).unwrap();
}

/// Returns from the test, and says why, unless the condition holds.
#[macro_export]
macro_rules! require {
    ($condition:expr, $why:expr) => {
        if !$condition {
            return $crate::support::skip($why);
        }
    };
}

pub fn has_perf_event() -> bool {
    perf_event::Builder::new(perf_event::events::Software::DUMMY)
        .build()
        .is_ok()
}

pub fn may_count_kernel() -> bool {
    perf_event::Builder::new(perf_event::events::Software::DUMMY)
        .include_kernel()
        .build()
        .is_ok()
}

/// A snapshot with one row for each path, whatever the mode.
pub fn totals() -> Profile {
    perfscope::snapshot().aggregate(Aggregate::Global).unwrap()
}

#[track_caller]
pub fn row<'a>(profile: &'a Profile, path: &[&str]) -> RowView<'a> {
    match profile.row(path) {
        Some(row) => row,
        None => panic!("no row {path:?} in\n{profile}"),
    }
}

#[track_caller]
pub fn calls_and_faults(profile: &Profile, path: &[&str]) -> (u64, u64) {
    let row = row(profile, path);
    (row.calls(), row.count(FAULTS).expect("faults are counted"))
}

#[track_caller]
pub fn assert_near(actual: u64, expected: u64, tolerance: u64) {
    assert!(
        actual.abs_diff(expected) <= tolerance,
        "{actual} is not within {tolerance} of {expected}"
    );
}

/// How many perf_event descriptors the process has.
pub fn open_events() -> usize {
    let links = std::fs::read_dir("/proc/self/fd").unwrap();
    let targets = links.filter_map(|entry| std::fs::read_link(entry.ok()?.path()).ok());
    targets
        .filter(|target| target.to_string_lossy().contains("perf_event"))
        .count()
}

pub fn mapped_events() -> usize {
    std::fs::read_to_string("/proc/self/maps")
        .unwrap()
        .matches("perf_event")
        .count()
}
