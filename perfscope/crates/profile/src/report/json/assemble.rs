//! Puts a profile together from the parsed parts of its file.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use perfscope_events::event::generic_code;
use perfscope_events::machine::Topology;
use perfscope_events::metric::MetricSet;
use perfscope_events::reason::{Cause, Reason};
use perfscope_events::tables::{catalog, select_for_keys};
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::value::RawValue;

use super::refusals::{check_format, damaged};
use super::saved::{Entries, SavedRow, SavedSlowCall};
use crate::error::Error;
use crate::profile::samples::Samples;
use crate::profile::{
    Aggregate, CallInFlight, CountSource, EventInfo, FunctionTable, Host, Overhead, Place, Polls,
    ProcessCpu, Profile, RecordedPeriod, Row, Run, SlowCall, Split, Timeline,
};

#[derive(Deserialize)]
pub(super) struct SavedProfile<'a> {
    format: u64,
    aggregate: String,
    #[serde(default)]
    host: Host,
    period: Option<RecordedPeriod>,
    #[serde(default)]
    part: bool,
    #[serde(default)]
    topology: Topology,
    #[serde(default)]
    events: Vec<EventInfo>,
    pub(super) metric_definitions: Option<MetricSet>,
    overhead: Option<Overhead>,
    #[serde(default)]
    unavailable: BTreeMap<String, Reason>,
    #[serde(default)]
    warnings: Vec<String>,
    #[serde(default)]
    runs: Vec<Run>,
    #[serde(default)]
    flat: bool,
    process_cpu: Option<ProcessCpu>,
    slowest_limit: Option<usize>,
    in_flight: Option<Vec<CallInFlight>>,
    #[serde(default)]
    timelines: Vec<Timeline>,
    samples: Option<Samples>,
    #[serde(default)]
    heap: Vec<Samples>,
    #[serde(default)]
    functions: Vec<FunctionTable>,
    /// Converted one at a time, once the events and the mode are known.
    #[serde(borrow)]
    pub(super) rows: Vec<&'a RawValue>,
}

pub(super) struct RowReader {
    file_bytes: usize,
    rows: Vec<Row>,
    /// How many slowest calls have been read. Each may take as much memory for counts as a row.
    slow_calls: usize,
    aggregate: Aggregate,
    events: Vec<EventInfo>,
    event_indices: BTreeMap<String, usize>,
    /// One copy of each region name, however many paths it is in.
    names: BTreeSet<Arc<str>>,
}

impl RowReader {
    /// Takes the events out of `saved`, since rows may add to them.
    pub(super) fn new(saved: &mut SavedProfile, file_bytes: usize) -> Result<RowReader, Error> {
        check_format(saved.format)?;
        let aggregate = saved.aggregate.parse().map_err(damaged)?;
        let events = std::mem::take(&mut saved.events);
        let mut event_indices = BTreeMap::new();
        for (index, event) in events.iter().enumerate() {
            if event_indices.insert(event.key.clone(), index).is_some() {
                return Err(damaged(format!(
                    "the event `{}` is listed twice",
                    event.key
                )));
            }
        }
        Ok(RowReader {
            file_bytes,
            rows: Vec::new(),
            slow_calls: 0,
            aggregate,
            events,
            event_indices,
            names: BTreeSet::new(),
        })
    }

    /// Rows may leave events out, but each takes room for all, so a small file could ask for any
    /// amount of memory.
    pub(super) fn check_room(&self, rows_to_come: usize) -> Result<(), Error> {
        let counts =
            (self.rows.len() + self.slow_calls + rows_to_come).saturating_mul(self.events.len());
        if counts > self.file_bytes.max(1 << 20) {
            return Err(damaged("its rows lack most of its events"));
        }
        Ok(())
    }

    pub(super) fn finish(mut self, saved: SavedProfile) -> Profile {
        for row in &mut self.rows {
            row.counts.resize(self.events.len(), None);
        }
        let longest_list: Option<usize> = self.rows.iter().map(|row| row.slowest.len()).max();
        let mut profile = Profile {
            aggregate: self.aggregate,
            host: saved.host,
            period: saved.period,
            is_part: false,
            topology: saved.topology,
            events: self.events,
            rows: self.rows,
            unavailable: saved.unavailable,
            warnings: saved.warnings,
            overhead: saved.overhead,
            runs: saved.runs,
            slowest_limit: saved.slowest_limit.or(longest_list).unwrap_or(0),
            is_flat: saved.flat,
            in_flight: saved.in_flight,
            timelines: saved.timelines,
            process_cpu: saved.process_cpu,
            samples: saved.samples,
            heap: saved.heap,
            counted_functions: saved.functions,
            metrics: MetricSet::default(),
        };
        if saved.part {
            profile.mark_as_part();
        }
        for run in &mut profile.runs {
            run.rows.sort_by(|a, b| a.key().cmp(&b.key()));
        }
        match saved.metric_definitions {
            Some(metrics) => profile.metrics = metrics,
            None => restore_metrics(&mut profile, saved.rows.first().copied()),
        }
        profile.restore_causes();
        restore_sources(&mut profile);
        profile
    }

    pub(super) fn push(&mut self, saved: &SavedRow) -> Result<(), String> {
        if saved.path.is_empty() {
            return Err("its path is empty".to_owned());
        }
        let group = saved.group.as_ref().map(|label| &*label.0);
        let place = Place::from_label(group, self.aggregate).ok_or_else(|| {
            format!(
                "`{}` is not a group of the aggregation `{}`",
                group.unwrap_or("null"),
                self.aggregate
            )
        })?;
        let has_no_time = || saved.is_stopped || self.events.iter().any(|event| event.simulated);
        let wall_ns: Split<u64> = (saved.wall_ns.or_else(|| has_no_time().then(Split::default)))
            .ok_or("its `wall_ns` is null, but it is not stopped or simulated")?;
        let names = saved.path.iter().enumerate();
        let path = names
            .map(|(depth, name)| self.intern(&name.0, depth))
            .collect();
        let mut row = Row {
            calls: saved.calls,
            open: saved.open,
            cancelled_calls: saved.cancelled_calls.or((!saved.is_async).then_some(0)),
            items: saved.items,
            wall_ns,
            call_time: saved
                .call_ns
                .as_ref()
                .map(|times| times.histogram())
                .unwrap_or_default(),
            is_async: saved.is_async,
            is_split: saved.is_split,
            polls: saved.polls.map(|count| Polls {
                count,
                longest_ns: saved.longest_poll_ns,
                suspended_ns: saved.suspended_ns.unwrap_or(0),
                lifetime_ns: saved.lifetime_ns,
            }),
            nested_edges_ns: saved.nested_edges_ns,
            is_stopped: saved.is_stopped,
            ..Row::empty(path, saved.scope, place, self.events.len())
        };
        // The first release did not tell cancelled futures from recursive ones, which are rarer.
        let ended: u64 = row.calls.saturating_sub(row.open);
        row.untimed_calls = saved.untimed_calls.unwrap_or(match row.is_async {
            true => ended.saturating_sub(row.call_time.calls()),
            false => 0,
        });
        let uncounted = saved
            .uncounted
            .0
            .iter()
            .map(|(key, raw)| (key, Ok(Some(raw.tallies()))));
        let counts = saved.counts.0.iter().map(|(key, count)| {
            (
                key,
                count
                    .as_ref()
                    .map(|count| count.tallies(wall_ns))
                    .transpose(),
            )
        });
        for (position, (key, count)) in counts.chain(uncounted).enumerate() {
            let index = self.event_index(&key.0, position);
            row.counts.resize(self.events.len(), None);
            if let Some(slot @ None) = row.counts.get_mut(index) {
                *slot = count?;
                if let Some(count) = slot {
                    count.total.is_peak = self.events[index].is_peak();
                    count.own.is_peak = count.total.is_peak;
                }
            }
        }
        if let Some(estimates) = &saved.estimated {
            row.estimated = estimates.estimated();
            for (key, error) in &estimates.count_errors.0 {
                let event: Option<&usize> = self.event_indices.get(&*key.0);
                if let Some(Some(count)) = event.and_then(|&event| row.counts.get_mut(event)) {
                    (count.total.error, count.own.error) = (error.total, error.own);
                }
            }
        }
        self.slow_calls += saved.slowest.len();
        if !saved.slowest.is_empty() && self.check_room(0).is_err() {
            return Err("its slowest calls lack most of the events".to_owned());
        }
        row.slowest = saved
            .slowest
            .iter()
            .map(|call| self.slow_call(call))
            .collect();
        self.rows.push(row);
        Ok(())
    }

    fn slow_call(&self, saved: &SavedSlowCall) -> SlowCall {
        let mut counts: Vec<Option<u64>> = Vec::new();
        for (key, count) in &saved.counts.0 {
            if let Some(&event) = self.event_indices.get(&*key.0) {
                if counts.len() <= event {
                    counts.resize(event + 1, None);
                }
                counts[event] = *count;
            }
        }
        SlowCall {
            call_ns: saved.call_ns,
            wall_ns: saved.wall_ns.unwrap_or(saved.call_ns),
            start_ns: saved.start_ns,
            started_us: saved.started_us,
            thread: saved.thread.0.to_string(),
            label: saved.label.as_ref().map(|label| label.0.to_string()),
            counts,
        }
    }

    /// Adds the event if the file's `events` did not list it.
    fn event_index(&mut self, key: &str, likely: usize) -> usize {
        if self
            .events
            .get(likely)
            .is_some_and(|event| event.key == key)
        {
            return likely;
        }
        *self.event_indices.entry(key.to_owned()).or_insert_with(|| {
            self.events.push(EventInfo::named(key));
            self.events.len() - 1
        })
    }

    fn intern(&mut self, name: &str, depth: usize) -> Arc<str> {
        // Sorted rows share most of their path with the row before.
        let above = self.rows.last().and_then(|row| row.path.get(depth));
        let known = above.filter(|above| ***above == *name);
        known
            .or_else(|| self.names.get(name))
            .cloned()
            .unwrap_or_else(|| {
                let name = Arc::<str>::from(name);
                self.names.insert(name.clone());
                name
            })
    }
}

/// A file without formulas gets the built-in metrics of the names in its rows.
fn restore_metrics(profile: &mut Profile, row: Option<&RawValue>) {
    #[derive(Deserialize)]
    struct Named<'a> {
        #[serde(borrow)]
        metrics: Entries<'a, IgnoredAny>,
    }
    let Some(Ok(Named { metrics })) = row.map(|row| serde_json::from_str(row.get())) else {
        return;
    };
    let names: Vec<&str> = metrics.0.iter().map(|(name, _)| &*name.0).collect();
    let built_in = catalog(profile.metrics.machine.clone(), Vec::new(), None);
    let keys: Vec<&str> = profile.events().collect();
    (profile.metrics, _) = select_for_keys(&built_in, &[], &keys, Some(&names.join(",")));
    for name in names {
        if profile.metric_index(name).is_none() {
            let reason = || Reason::new(Cause::Unknown, "the file does not hold its formula");
            profile
                .unavailable
                .entry(name.to_owned())
                .or_insert_with(reason);
        }
    }
}

/// The first release saved no source for each event. It is inferred from the read path, where every
/// count must have come that way.
fn restore_sources(profile: &mut Profile) {
    let is_one_run: bool = profile.host.pid != 0;
    if !is_one_run || profile.events.iter().any(|event| event.source.is_some()) {
        return;
    }
    let read_path: &str = profile.overhead.as_ref().map_or("", |it| &it.read_path);
    let source: CountSource = match read_path.split(',').next() {
        Some("getrusage()") => CountSource::Getrusage,
        // A thread or a scope that fell back on `getrusage` left a warning.
        Some("mapped memory" | "read()") if profile.warnings.is_empty() => CountSource::PerfEvent,
        _ => return,
    };
    // Context switches are left out: an ordinary user's came from `getrusage` on either path.
    let codes = [
        "task-clock",
        "cpu-clock",
        "page-faults",
        "minor-faults",
        "major-faults",
    ]
    .map(generic_code);
    for event in &mut profile.events {
        let name: &str = event.key.split([':', '#']).next().unwrap_or_default();
        if codes.contains(&generic_code(name)) && !profile.unavailable.contains_key(&event.key) {
            event.source = Some(source);
        }
    }
}
