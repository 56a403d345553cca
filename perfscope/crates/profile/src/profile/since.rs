//! The difference between two snapshots of one run.

use std::collections::HashMap;
use std::sync::Arc;

use perfscope_events::reason::{Cause, Reason};

use super::{
    Accumulation, Estimated, EventInfo, Place, ProcessCpu, Profile, Row, Scope, Split, Tally,
    error_of_sum,
};
use crate::error::{Error, ErrorKind};

impl Profile {
    /// What was recorded between an `earlier` snapshot of the same process and this one.
    ///
    /// Nothing falls between two such differences, so they add up to the whole run. That is not so
    /// for a `snapshot` followed by a `reset`, which loses what
    /// other threads do between the two calls.
    ///
    /// A call counts in the period in which it began, and its time enters the percentiles in the one
    /// in which it ended. The fastest and the slowest call may be as approximate as the percentiles.
    /// A period has those of the whole run's slowest calls that ended in it, and no timeline.
    /// `live-bytes` is what they grew by, or 0. A row has `peak-bytes` only if it set a new peak in the
    /// period, and `bytes-at-peak` only if the process did.
    /// An estimate can shrink from one snapshot to the next. The period then has 0, with an error.
    ///
    /// ```
    /// let mut last = perfscope::snapshot();
    /// for _ in 0..3 {
    ///     drop(perfscope::scope!("request"));
    ///     let now = perfscope::snapshot();
    ///     let period = now.since(&last)?;
    ///     assert_eq!(period.row(&["request"]).map(|row| row.calls()), Some(1));
    ///     last = now;
    /// }
    /// # Ok::<(), perfscope::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// If `earlier` has something that this profile lacks: it is of another run, or the later of the
    /// two, or there was a reset between them.
    pub fn since(&self, earlier: &Profile) -> Result<Profile, Error> {
        let refusal = |cause: &str| {
            Error::of(
                ErrorKind::Incompatible,
                format!("cannot subtract the earlier profile: {cause}"),
            )
        };
        let mut period: Profile = self.clone();
        match (self.period, earlier.period) {
            (Some(now), Some(before)) if now.started_us == before.started_us => {
                period.period = Some(now.after(before));
            }
            _ if earlier.rows.is_empty() => return Ok(period),
            _ => {}
        }
        if earlier.host != self.host
            || !earlier
                .events()
                .eq(self.events().take(earlier.events.len()))
        {
            return Err(refusal("it is of another run"));
        }
        if earlier.aggregate != self.aggregate {
            return Err(refusal("it is grouped in another way"));
        }
        let budget = self.overhead.as_ref().and_then(|it| it.budget);
        let jiffy_ns: Option<f64> = budget.map(|it| it.jiffy_ns).filter(|&ns| ns > 0.0);
        let too_many_calls = |name: &str| {
            refusal(&format!(
                "it has more calls of {name}, so it is the later of the two, or there was a reset between them"
            ))
        };
        // A call that was open in one group may since have ended, and so be counted, in another.
        let mut moved: HashMap<&[Arc<str>], u64> = HashMap::new();
        for before in &earlier.rows {
            let row: Option<&mut Row> =
                position_of(before, &period.rows).map(|at| &mut period.rows[at]);
            let lost: u64 = (before.calls).saturating_sub(row.as_ref().map_or(0, |row| row.calls));
            if lost > before.open || (row.is_none() && (lost == 0 || before.wall_ns.total > 0)) {
                return Err(too_many_calls(before.name()));
            }
            if lost > 0 {
                let sum: &mut u64 = moved.entry(&before.path).or_default();
                *sum = sum.saturating_add(lost);
            }
            let Some(row) = row else {
                continue;
            };
            if row.is_stopped != before.is_stopped {
                return Err(refusal(&format!(
                    "only one of the two has figures for {}",
                    before.name()
                )));
            }
            subtract(row, before, &self.events, jiffy_ns);
        }
        for row in period
            .rows
            .iter_mut()
            .filter(|row| row.scope == Scope::Thread)
        {
            if let Some(left) = moved.get_mut(&*row.path) {
                let taken: u64 = row.calls.min(*left);
                (row.calls, *left) = (row.calls - taken, *left - taken);
                row.open = row.open.min(row.calls);
            }
        }
        if let Some((path, _)) = moved.iter().filter(|&(_, &left)| left > 0).min() {
            return Err(too_many_calls(path.last().map_or("", |name| name)));
        }
        if let (Some(samples), Some(earlier)) = (&mut period.samples, &earlier.samples) {
            samples.subtract(earlier);
        }
        period.subtract_heap(self, earlier);
        period.runs.clear();
        period.timelines.clear();
        period.process_cpu =
            ProcessCpu::combine(self.process_cpu, earlier.process_cpu, u64::saturating_sub);
        period.rows.retain(|row| !is_idle(row));
        for (index, event) in self.events.iter().enumerate() {
            if event.is_peak() && self.is_counted(index) && !period.is_counted(index) {
                let reason = Reason::new(Cause::Incomplete, "no call of the period set a new peak");
                period.unavailable.insert(event.key.clone(), reason);
            }
        }
        period.regroup(self.aggregate)
    }
}

/// A thread is known by its id, since it may have been renamed.
fn position_of(wanted: &Row, rows: &[Row]) -> Option<usize> {
    let is_same_thread = |row: &Row| match (&row.place, &wanted.place) {
        (Place::Thread { id, .. }, Place::Thread { id: wanted_id, .. }) => {
            (id, row.scope, &row.path) == (wanted_id, wanted.scope, &wanted.path)
        }
        _ => false,
    };
    (rows
        .binary_search_by(|row| row.key().cmp(&wanted.key()))
        .ok())
    .or_else(|| rows.iter().position(is_same_thread))
}

fn subtract(row: &mut Row, before: &Row, events: &[EventInfo], jiffy_ns: Option<f64>) {
    let period = Period::between(before, row, jiffy_ns);
    let wall_error = |part: fn(Split<u64>) -> u64| {
        let figure = |row: &Row| (part(row.wall_ns), part(row.estimated.wall_error_ns));
        period.error(figure(row), figure(before), jiffy_ns)
    };
    row.estimated = Estimated {
        clock_only: (row.estimated.clock_only).saturating_sub(before.estimated.clock_only),
        clockless: (row.estimated.clockless).saturating_sub(before.estimated.clockless),
        wall_error_ns: Split {
            total: wall_error(|it| it.total),
            own: wall_error(|it| it.own),
        },
    };
    row.calls = row.calls.saturating_sub(before.calls);
    row.open = row.open.min(row.calls);
    row.cancelled_calls = (row.cancelled_calls.zip(before.cancelled_calls))
        .map(|(now, before)| now.saturating_sub(before));
    row.items = (row.items).map(|items| items.saturating_sub(before.items.unwrap_or(0)));
    row.wall_ns.total = row.wall_ns.total.saturating_sub(before.wall_ns.total);
    row.wall_ns.own = row.wall_ns.own.saturating_sub(before.wall_ns.own);
    // A weighted histogram and the untimed calls can each shrink. Only their sum is exact.
    let ended: u64 = (row.ended_outermost_calls()).saturating_sub(before.ended_outermost_calls());
    row.call_time.subtract(&before.call_time);
    row.untimed_calls = ended.saturating_sub(row.call_time.calls());
    row.slowest.retain(|call| !before.slowest.contains(call));
    if let (Some(polls), Some(before)) = (&mut row.polls, &before.polls) {
        polls.subtract(before);
    }
    // An event that only the later profile lists had not been opened before.
    for ((count, before), event) in row.counts.iter_mut().zip(&before.counts).zip(events) {
        *count = count.zip(*before).and_then(|(now, before)| {
            let split = |change: &dyn Fn(Tally, Tally) -> Tally| Split {
                total: change(now.total, before.total),
                own: change(now.own, before.own),
            };
            match event.accumulation {
                Accumulation::Sum => Some(split(&|now, before| difference(now, before, period))),
                Accumulation::Level => Some(split(&growth_of_level)),
                Accumulation::Peak => peak_of_period(now, before),
            }
        });
    }
}

/// Equal levels are taken to rest on the same samples, and unequal ones on independent samples.
fn growth_of_level(now: Tally, before: Tally) -> Tally {
    Tally {
        error: if now == before {
            0
        } else {
            error_of_sum(now.error, before.error)
        },
        ..Tally::scale(now.scaled.saturating_sub(before.scaled), 0, 0)
    }
}

/// A period's peak is known only if it beat all before it.
fn peak_of_period(now: Split<Tally>, before: Split<Tally>) -> Option<Split<Tally>> {
    let is_known = |now: Tally, before: Tally| now.scaled > before.scaled || now.scaled == 0;
    is_known(now.total, before.total).then(|| Split {
        total: now.total,
        own: match is_known(now.own, before.own) {
            true => now.own,
            false => Tally::scale(0, 1, 0),
        },
    })
}

/// A clockless call is charged a whole jiffy or nothing. If a period saw no jiffy pass in a row, its
/// time is still known, 95 times in 100, only to be under this many.
const UNSEEN_JIFFIES: f64 = 3.0;

/// What decides the errors of one row between two snapshots.
#[derive(Clone, Copy)]
struct Period {
    has_run: bool,
    /// The row's wall time in the later snapshot, if that and a jiffy's length are known.
    jiffies_so_far: Option<f64>,
}

impl Period {
    fn between(before: &Row, now: &Row, jiffy_ns: Option<f64>) -> Period {
        let wall_ns: Option<u64> = Some(now.wall_ns.total).filter(|&ns| ns > 0);
        Period {
            has_run: now.calls > before.calls || now.visits() > before.visits(),
            jiffies_so_far: wall_ns.zip(jiffy_ns).map(|(ns, jiffy)| ns as f64 / jiffy),
        }
    }

    /// The error of the difference of two figures, each given with its own. `per_jiffy` is how much
    /// the figure grows in a jiffy, if that is known.
    fn error(
        self,
        (now, now_error): (u64, u64),
        (before, before_error): (u64, u64),
        per_jiffy: Option<f64>,
    ) -> u64 {
        if (now_error, before_error) == (0, 0) {
            return 0;
        }
        let variance: f64 = (now_error as f64).powi(2) - (before_error as f64).powi(2);
        let least: u64 = match per_jiffy {
            _ if !self.has_run && now == before => 0,
            Some(amount) => now_error.min((UNSEEN_JIFFIES * amount).ceil() as u64),
            None => now_error,
        };
        // An estimate that shrank was off by at least that much.
        let shrinkage: u64 = before.saturating_sub(now);
        (variance.max(0.0).sqrt().round() as u64)
            .max(least)
            .max(shrinkage)
    }
}

/// Scaled afresh, since an estimate for the whole run can shrink as the run goes on.
fn difference(now: Tally, before: Tally, period: Period) -> Tally {
    let figure = |tally: Tally| (tally.value().unwrap_or(0), tally.error);
    let per_jiffy =
        (period.jiffies_so_far).map(|jiffies| (figure(now).0 as f64 + now.error as f64) / jiffies);
    let growth = |field: fn(&Tally) -> u64| field(&now).saturating_sub(field(&before));
    Tally {
        overhead: growth(|tally| tally.overhead),
        error: period.error(figure(now), figure(before), per_jiffy),
        ..Tally::scale(
            growth(|tally| tally.raw),
            growth(|tally| tally.enabled),
            growth(|tally| tally.running),
        )
    }
}

fn is_idle(row: &Row) -> bool {
    let mut totals = row.counts.iter().flatten().map(|count| count.total);
    (
        row.calls,
        row.wall_ns.total,
        row.items.unwrap_or(0),
        row.call_time.calls(),
    ) == (0, 0, 0, 0)
        && !row.is_estimated()
        && totals.all(|total| (total.raw, total.enabled) == (0, 0))
}
