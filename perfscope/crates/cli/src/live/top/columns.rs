//! The figures of a region, in the order in which they get room.

use perfscope_events::event::wait;
use perfscope_profile::profile::{CPU_TIME, Profile, Row};
use perfscope_profile::report::{estimates, units};

pub(super) struct Column {
    pub(super) heading: &'static str,
    pub(super) width: u16,
    /// It is left out unless this event is counted.
    event: Option<&'static str>,
    figure: fn(&Profile, &Row) -> Option<Figure>,
    format: fn(f64) -> String,
}

struct Figure {
    value: f64,
    /// Above 0 for an estimate.
    error: f64,
}

impl Figure {
    fn exact(value: u64) -> Figure {
        Figure {
            value: value as f64,
            error: 0.0,
        }
    }

    fn over(self, divisor: f64) -> Option<Figure> {
        (divisor > 0.0).then(|| Figure {
            value: self.value / divisor,
            error: self.error / divisor,
        })
    }

    fn per_second(self, profile: &Profile) -> Option<Figure> {
        self.over(profile.duration()?.as_secs_f64())
    }
}

/// The event's total, or in a flat view its self count, since totals would count callees twice.
fn count(profile: &Profile, row: &Row, key: &str) -> Option<Figure> {
    let event: usize = profile.event_index(key)?;
    let (value, error): (u64, u64) = match profile.is_flat {
        true => (row.own(event)?, row.count_error(event).own),
        false => (row.total(event)?, row.count_error(event).total),
    };
    Some(Figure {
        value: value as f64,
        error: error as f64,
    })
}

fn per_call(profile: &Profile, row: &Row, key: &str) -> Option<Figure> {
    count(profile, row, key)?.over(row.outermost_calls() as f64)
}

fn quantile(row: &Row, share: f64) -> Option<Figure> {
    Some(Figure {
        value: row.call_time.quantile(share)? as f64,
        error: f64::MIN_POSITIVE * f64::from(row.has_estimated_durations()),
    })
}

/// Takes the nanoseconds of CPU time in each second.
pub(super) fn share_of_a_cpu(ns: f64) -> String {
    units::percent(ns / 1e9)
}

const fn column(
    heading: &'static str,
    width: u16,
    format: fn(f64) -> String,
    figure: fn(&Profile, &Row) -> Option<Figure>,
) -> Column {
    Column {
        heading,
        width,
        event: None,
        figure,
        format,
    }
}

pub(super) const FIRST_ORDER: usize = 1;

pub(super) static COLUMNS: &[Column] = &[
    column("calls/s", 8, units::number, |profile, row| {
        Figure::exact(row.calls).per_second(profile)
    }),
    column("CPU", 5, share_of_a_cpu, |profile, row| {
        count(profile, row, CPU_TIME)?.per_second(profile)
    }),
    column("CPU/call", 9, units::duration, |profile, row| {
        per_call(profile, row, CPU_TIME)
    }),
    column("p50", 8, units::duration, |_, row| quantile(row, 0.5)),
    column("p99", 8, units::duration, |_, row| quantile(row, 0.99)),
    column("open", 5, units::count, |_, row| {
        Some(Figure::exact(row.open))
    }),
    Column {
        event: Some(wait::EXECUTOR_QUEUE_TIME),
        ..column("queued", 8, units::duration, |profile, row| {
            per_call(profile, row, wait::EXECUTOR_QUEUE_TIME)
        })
    },
    Column {
        event: Some(wait::BLOCKED_TIME),
        ..column("blocked", 8, units::duration, |profile, row| {
            per_call(profile, row, wait::BLOCKED_TIME)
        })
    },
    column("max", 8, units::duration, |_, row| quantile(row, 1.0)),
    column("cancels/s", 10, units::number, |profile, row| {
        Figure::exact(row.cancelled_futures()?).per_second(profile)
    }),
];

impl Column {
    pub(super) fn is_counted_in(&self, profile: &Profile) -> bool {
        self.event
            .is_none_or(|key| profile.counted_event(key).is_some())
    }

    /// Rows with no value go last.
    pub(super) fn rank(&self, profile: &Profile, row: &Row) -> f64 {
        (self.figure)(profile, row).map_or(f64::NEG_INFINITY, |figure| figure.value)
    }

    pub(super) fn text(&self, profile: &Profile, row: &Row) -> String {
        match (self.figure)(profile, row) {
            // A share that is written as `<1%` takes no second sign.
            Some(it) => estimates::marked(it.value, it.error, self.format)
                .replace("~<", "<")
                .replace("<<", "<"),
            None => "-".to_owned(),
        }
    }
}
