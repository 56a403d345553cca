//! What the tests against the real kernel share.

// Each test binary uses its own part of this.
#![allow(dead_code, unused_imports, unused_macros)]

mod child;
pub mod executor;
mod instructions;
pub mod latency;
mod machine;
mod paging;
mod sandbox;
mod schedulings;
mod work;

use std::io::Write;

pub use child::{Child, Ended, child};
pub use executor::*;
pub use instructions::*;
pub use machine::*;
pub use paging::*;
use perfscope::{Aggregate, Profile, RowView};
pub use sandbox::*;
pub use schedulings::*;
pub use work::*;

pub const FAULTS: &str = "page-faults";

/// Goes past the harness's capture, so that it is seen though the test passes.
fn show(line: &str) {
    std::io::stderr()
        .write_all(format!("{line}\n").as_bytes())
        .unwrap();
}

pub fn skip(why: &str) {
    show(&format!(
        "skipped: {}: {why}",
        std::thread::current().name().unwrap_or("test")
    ));
}

/// Shows a figure that the docs quote.
pub fn measured(figure: &str) {
    show(&format!("measured: {figure}"));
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

/// A wrong number of calls is an ordinary failure, whatever the faults.
#[track_caller]
pub fn assert_calls_and_faults(profile: &Profile, path: &[&str], (calls, faults): (u64, u64)) {
    let row = row(profile, path);
    assert_eq!(row.calls(), calls, "calls of {path:?}");
    assert_faults!(row.count(FAULTS), faults, "{path:?}");
}

#[track_caller]
pub fn assert_near(actual: u64, expected: u64, tolerance: u64) {
    assert!(
        actual.abs_diff(expected) <= tolerance,
        "{actual} is not within {tolerance} of {expected}"
    );
}

/// The hardware event that is opened for `cycles if #smt_on else instructions`.
pub fn event_chosen_by_smt() -> String {
    let metric = r#"[{"MetricName": "m", "MetricExpr": "cycles if #smt_on else instructions"}]"#;
    std::fs::write("m.json", metric).unwrap();
    perfscope::Config::new()
        .events("task-clock")
        .metrics_file("m.json")
        .metrics("m")
        .install()
        .unwrap();
    let (_, counts) = perfscope::measure(|| run_instructions(1_000_000));
    assert!(counts.metric("m").unwrap() >= 999_000.0);
    assert_eq!((counts.events().count(), open_events()), (2, 2));
    counts.events().last().unwrap().to_owned()
}
