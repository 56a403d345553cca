//! Where a row's time went: running, ready to run, blocked, and for a future suspended.

use perfscope_events::event::wait;

use super::{Place, Polls, Profile, Row, Scope, SlowCall};

/// The event that counts running time.
pub const CPU_TIME: &str = "task-clock";

/// Nanoseconds in each of [`TimeSplit::NAMES`]. `None` is "not counted".
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct TimeSplit(pub [Option<u64>; 4]);

impl TimeSplit {
    pub(crate) const NAMES: [&str; 4] = ["running", "ready", "blocked", "suspended"];

    /// Each part's share of the sum, if the three that any thread has are all known.
    pub fn shares(&self) -> Option<[f64; 4]> {
        let [running, ready, blocked, suspended] = self.0;
        let parts: [f64; 4] =
            [running?, ready?, blocked?, suspended.unwrap_or(0)].map(|ns| ns as f64);
        let whole: f64 = parts.iter().sum();
        (whole > 0.0).then(|| parts.map(|part| part / whole))
    }
}

impl Row {
    /// The time between a future's polls, and since the last if it is still open. In a profile of an earlier
    /// release a span has it only in a global row, since a group may have just some of its entries.
    pub fn suspended_ns(&self) -> Option<u64> {
        let (polls, wall_ns): (Polls, u64) = (self.polls?, self.wall()?.total);
        let of_spans: u64 = polls.lifetime_ns.saturating_sub(wall_ns);
        let is_known: bool =
            self.place == Place::Global || polls.suspended_ns > 0 || self.cancelled_calls.is_some();
        is_known.then(|| polls.suspended_ns.saturating_add(of_spans))
    }
}

impl Profile {
    /// The events of the first three of [`TimeSplit::NAMES`].
    pub(crate) fn time_events(&self) -> [Option<usize>; 3] {
        [CPU_TIME, wait::RUN_QUEUE_TIME, wait::BLOCKED_TIME].map(|key| self.event_index(key))
    }

    /// Of the row's totals, which include the work that other threads did for it.
    pub(crate) fn time_split(&self, row: &Row) -> TimeSplit {
        let [running, ready, blocked] = self.time_events().map(|event| row.total(event?));
        TimeSplit([running, ready, blocked, row.suspended_ns()])
    }

    /// The errors of [`Profile::time_split`]. That of suspended time is not known.
    pub(crate) fn time_split_errors(&self, row: &Row) -> [u64; 4] {
        let [running, ready, blocked] =
            (self.time_events()).map(|event| event.map_or(0, |it| row.count_error(it).total));
        [running, ready, blocked, 0]
    }

    /// As [`Profile::time_split`], for one of the row's slowest calls.
    pub(crate) fn time_split_of_call(&self, row: &Row, call: &SlowCall) -> TimeSplit {
        let [running, ready, blocked] = self.time_events().map(|event| call.count(event?));
        let suspended: Option<u64> = row
            .is_async
            .then(|| call.call_ns.saturating_sub(call.wall_ns));
        TimeSplit([running, ready, blocked, suspended])
    }

    /// Notes what the whole process has taken, while the rows are still all there.
    #[doc(hidden)]
    pub fn note_process_cpu_time(&mut self, total_ns: u64) {
        let roots =
            (self.rows.iter()).filter(|row| row.scope == Scope::Thread && row.path.len() == 1);
        let inside: Option<u64> =
            (self.event_index(CPU_TIME)).and_then(|clock| roots.map(|row| row.total(clock)).sum());
        self.process_cpu = inside.map(|inside| ProcessCpu {
            total_ns,
            outside_ns: total_ns.saturating_sub(inside),
        });
    }
}

/// The CPU time of the recorded processes, and the part of it that no region has.
#[derive(Clone, Copy, Debug, Default, PartialEq, serde::Serialize, serde::Deserialize)]
pub struct ProcessCpu {
    pub total_ns: u64,
    pub outside_ns: u64,
}

impl ProcessCpu {
    pub(super) fn combine(
        ours: Option<Self>,
        theirs: Option<Self>,
        operation: fn(u64, u64) -> u64,
    ) -> Option<Self> {
        Some(ProcessCpu {
            total_ns: operation(ours?.total_ns, theirs?.total_ns),
            outside_ns: operation(ours?.outside_ns, theirs?.outside_ns),
        })
    }
}
