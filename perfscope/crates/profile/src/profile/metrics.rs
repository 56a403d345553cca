//! Each row's metrics, from that row's counts, and the reasons for values that are missing.

use perfscope_events::event::is_clock;
use perfscope_events::metric::{CALLS, Count, ITEMS, Inputs, MetricSet, MetricValue};
use perfscope_events::reason::{Cause, Reason};

use super::{EventInfo, Place, Profile, Row, Scope};

/// Saved profiles hold these words, and [`Profile::restore_causes`] knows the reason by them.
fn too_brief() -> Reason {
    Reason::new(
        Cause::TooBrief,
        "never had a counter for 1 ms in any region",
    )
    .with_remedy("count fewer events or run for longer")
}

fn incomplete() -> Reason {
    Reason::new(
        Cause::Incomplete,
        "every region ran at least partly without a counter for it",
    )
}

/// Withholds each metric that sets a count against CPU time, if that count lacks the kernel's share
/// for want of permission. The clocks always have that share, so `GHz` would read low.
pub fn withhold_rates_without_kernel(metrics: &mut MetricSet, events: &[EventInfo]) {
    for metric in 0..metrics.shown().len() {
        let keys: &[String] = metrics.keys(metric);
        let is_partial =
            |event: &&EventInfo| event.is_user_only_unasked() && keys.contains(&event.key);
        if let Some(EventInfo { key, .. }) = events.iter().find(is_partial)
            && keys.iter().any(|key| is_clock(key))
        {
            let explanation = format!("{key} lacks the kernel's share, and CPU time has it");
            let reason = Reason::new(Cause::Incomplete, explanation)
                .with_remedy("run with `sysctl kernel.perf_event_paranoid=1`, or CAP_PERFMON");
            metrics.withhold(metric, reason);
        }
    }
}

impl Profile {
    /// The values of `self.metrics.shown()` over the row's totals, in that order.
    #[doc(hidden)]
    pub fn metric_values(&self, row: &Row) -> Vec<Option<MetricValue>> {
        self.metrics.evaluate(&RowInputs { profile: self, row })
    }

    /// The errors of [`Profile::metric_values`]: how far each metric moves when one input after
    /// another moves by its error. One is infinite if a divisor may be 0.
    #[doc(hidden)]
    pub fn metric_errors(&self, row: &Row) -> Vec<f64> {
        let mut errors: Vec<f64> = vec![0.0; self.metrics.shown().len()];
        if errors.is_empty() || !row.is_estimated() {
            return errors;
        }
        let values: Vec<Option<MetricValue>> = self.metric_values(row);
        let events = (0..self.events.len()).filter(|&event| row.count_error(event).total > 0);
        let wall = (row.estimated.wall_error_ns.total > 0).then_some(None);
        for input in events.map(Some).chain(wall) {
            let ends = [u64::saturating_sub, u64::saturating_add]
                .map(|step| self.metric_values(&moved(row, input, step)));
            for (metric, (error, value)) in errors.iter_mut().zip(&values).enumerate() {
                let Some(value) = value else { continue };
                let distance = |end: &Vec<Option<MetricValue>>| {
                    end[metric].map_or(f64::INFINITY, |it| (it.value - value.value).abs())
                };
                *error = error.hypot(distance(&ends[0]).max(distance(&ends[1])));
            }
        }
        errors
    }

    /// Whether the `metric`th metric is made from a count that is an estimate.
    #[doc(hidden)]
    pub fn is_estimated_metric(&self, row: &Row, metric: usize) -> bool {
        let mut counts =
            (self.metrics.keys(metric).iter()).filter_map(|key| row.count(self.find_event(key)?));
        counts.any(|count| count.total.is_inexact())
    }

    #[doc(hidden)]
    pub fn replace_metrics(&mut self, mut metrics: MetricSet) {
        withhold_rates_without_kernel(&mut metrics, &self.events);
        for metric in std::mem::replace(&mut self.metrics, metrics).shown() {
            if self.event_index(&metric.name).is_none() {
                self.unavailable.remove(&metric.name);
            }
        }
        self.explain_missing_values();
    }

    /// How many CPUs' counters the row adds up: perf's `aggr_nr`.
    #[doc(hidden)]
    pub fn aggregated(&self, row: &Row) -> u32 {
        let cpus = match (&row.place, row.scope) {
            (Place::Global, Scope::System) => self.cpu_count().unwrap_or(1),
            (Place::Global, _) => 1,
            (place, _) => place.cpus(&self.topology).count(),
        };
        u32::try_from(cpus.max(1)).unwrap_or(u32::MAX)
    }

    /// Gives a reason to each event that never ran, and to each metric that lacks an event.
    #[doc(hidden)]
    pub fn explain_missing_values(&mut self) {
        // `TooBrief` is worked out anew, since rows that are added up may have run long enough.
        self.unavailable
            .retain(|_, reason| *reason.root().cause() != Cause::TooBrief);
        for (index, event) in self.events.iter().enumerate() {
            if self.rows.is_empty() || self.is_counted(index) {
                continue;
            }
            let was_opened = self.rows.iter().any(|row| row.count(index).is_some());
            self.unavailable
                .entry(event.key.clone())
                .or_insert_with(match was_opened {
                    true => too_brief,
                    false => incomplete,
                });
        }
        for (index, metric) in self.metrics.shown().iter().enumerate() {
            let reason = self
                .metrics
                .keys(index)
                .iter()
                .find_map(|key| Some(self.unavailable.get(key)?.passed_on_from(key)));
            if let Some(reason) = reason.or_else(|| metric.unavailable.clone()) {
                self.unavailable
                    .entry(metric.name.clone())
                    .or_insert(reason);
            }
        }
    }

    /// A saved profile holds each reason's text but not its cause. This works out again the reasons
    /// that came from this module, which restores their causes.
    pub(crate) fn restore_causes(&mut self) {
        let brief: Reason = too_brief();
        for reason in self.unavailable.values_mut().filter(|it| **it == brief) {
            reason.clone_from(&brief);
        }
        for (index, metric) in self.metrics.shown().iter().enumerate() {
            let saved: Option<&Reason> = self.unavailable.get(&metric.name);
            let same: Option<Reason> = (self.metrics.keys(index).iter())
                .filter_map(|key| Some(self.unavailable.get(key)?.passed_on_from(key)))
                .find(|reason| Some(reason) == saved);
            self.unavailable
                .extend(same.map(|reason| (metric.name.clone(), reason)));
        }
    }

    /// Each cause in `unavailable` once, with the events and then the metrics that it affects.
    #[doc(hidden)]
    pub fn unavailable_by_cause(&self) -> Vec<(&str, Vec<&str>)> {
        let mut entries: Vec<_> = self.unavailable.iter().collect();
        entries.sort_by_key(|(name, _)| self.event_index(name).unwrap_or(usize::MAX));
        let mut causes: Vec<(&str, Vec<&str>)> = Vec::new();
        for (name, reason) in entries {
            let is_shared =
                |cause: &str| cause == reason.as_str() || cause == reason.root().as_str();
            match causes.iter_mut().find(|(cause, _)| is_shared(cause)) {
                Some((_, names)) => names.push(name),
                None => causes.push((reason.as_str(), vec![name.as_str()])),
            }
        }
        causes
    }
}

/// The inputs of the row's metrics, with the total of `event`, or else of wall time, moved by its error.
fn moved(row: &Row, event: Option<usize>, step: fn(u64, u64) -> u64) -> Row {
    let mut moved = Row {
        calls: row.calls,
        items: row.items,
        wall_ns: row.wall_ns,
        counts: row.counts.clone(),
        is_simulated: row.is_simulated,
        ..Row::empty(Vec::new(), row.scope, row.place.clone(), 0)
    };
    match event.and_then(|event| moved.counts[event].as_mut()) {
        Some(count) => count.total.scaled = step(count.total.scaled, count.total.error),
        None => moved.wall_ns.total = step(row.wall_ns.total, row.estimated.wall_error_ns.total),
    }
    moved
}

struct RowInputs<'a> {
    profile: &'a Profile,
    row: &'a Row,
}

impl Inputs for RowInputs<'_> {
    fn count(&self, key: &str) -> Option<Count> {
        // A merged profile keeps each run's formulas, and only the first spelling of each event.
        let Some(index) = self.profile.find_event(key) else {
            let count: u64 = match key {
                CALLS => self.row.calls,
                ITEMS => self.row.items?,
                _ => return None,
            };
            return Some(Count::without_overhead(count as f64));
        };
        let event = self.profile.events.get(index)?;
        let tally = &self.row.count(index)?.total;
        Some(Count {
            value: tally.value()? as f64 * event.scale,
            uncompensated: tally.uncompensated()? as f64 * event.scale,
            compensated: tally.overhead > 0
                || event.has_no_overhead()
                || (event.compensation.is_some() && self.row.scope == Scope::Thread),
        })
    }

    fn duration_ns(&self) -> Option<f64> {
        Some(self.row.wall()?.total as f64)
    }

    fn aggregated(&self) -> u32 {
        self.profile.aggregated(self.row)
    }
}
