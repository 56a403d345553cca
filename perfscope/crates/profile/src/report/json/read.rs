//! Reads a saved profile, or says why it cannot be read.
//!
//! The way from `Profile::load` to the deserializers is `#[inline]`, though not for speed. They are
//! an eighth of the library's code, and are thus compiled only in a program that reads profiles.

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

use super::saved::{Entries, SavedRow, SavedSlowCall};
use super::{FORMAT, one_pass};
use crate::error::{Error, ErrorKind};
use crate::profile::samples::Samples;
use crate::profile::{
    Aggregate, CountSource, EventInfo, Host, Overhead, Place, Polls, ProcessCpu, Profile, Row, Run,
    SlowCall, Split, Timeline,
};

const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

#[derive(Deserialize)]
pub(super) struct SavedProfile<'a> {
    format: u64,
    aggregate: String,
    #[serde(default)]
    host: Host,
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
    #[serde(default)]
    timelines: Vec<Timeline>,
    samples: Option<Samples>,
    /// Converted one at a time, once the events and the mode are known.
    #[serde(borrow)]
    rows: Vec<&'a RawValue>,
}

impl Profile {
    /// Reads a profile that was rendered as [`Format::Json`](crate::report::Format::Json).
    ///
    /// ```
    /// drop(perfscope::scope!("work"));
    /// let json = perfscope::snapshot().render(perfscope::Format::Json);
    /// assert!(perfscope::Profile::from_json(&json)?.row(&["work"]).is_some());
    /// # Ok::<(), perfscope::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// If the text is cut short, damaged, not a profile, or in a newer version's format.
    #[inline]
    pub fn from_json(json: &str) -> Result<Profile, Error> {
        parse(json.as_bytes())
    }
}

/// Refuses what is plainly something else by its first bytes, however much follows.
pub(crate) fn check_start(start: &[u8]) -> Result<(), Error> {
    match start
        .strip_prefix(BYTE_ORDER_MARK)
        .unwrap_or(start)
        .trim_ascii_start()
    {
        [] | [b'{', ..] => Ok(()),
        [0xff, 0xfe, ..] | [0xfe, 0xff, ..] => Err(Error::of(
            ErrorKind::InvalidProfile,
            "the file is in UTF-16; convert it to UTF-8",
        )),
        _ => Err(foreign("it is not a JSON object")),
    }
}

#[inline]
pub fn parse(json: &[u8]) -> Result<Profile, Error> {
    check_start(json)?;
    let json = json.strip_prefix(BYTE_ORDER_MARK).unwrap_or(json);
    let profile = one_pass::read(json).map_or_else(|| in_two_passes(json), Ok)?;
    let aggregate = profile.aggregate;
    profile.regroup(aggregate)
}

#[inline]
fn in_two_passes(json: &[u8]) -> Result<Profile, Error> {
    let mut saved: SavedProfile =
        serde_json::from_slice(json).map_err(|error| diagnose(json, &error))?;
    let mut reader = RowReader::new(&mut saved, json.len())?;
    for (index, text) in saved.rows.iter().enumerate() {
        serde_json::from_str(text.get())
            .map_err(|error| without_position(&error))
            .and_then(|row| reader.push(&row))
            .map_err(|cause| damaged(format!("row {}: {cause}", index + 1)))?;
        reader.check_room(saved.rows.len() - index - 1)?;
    }
    Ok(reader.finish(saved))
}

/// A file without formulas gets the built-in metrics of the names in its rows.
#[inline]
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

/// The first release wrote no sources, but where its read path speaks for every count, it tells them.
#[inline]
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

pub(super) struct RowReader {
    file_bytes: usize,
    rows: Vec<Row>,
    /// Each may take as much room for counts as a row.
    slow_calls: usize,
    aggregate: Aggregate,
    events: Vec<EventInfo>,
    event_indices: BTreeMap<String, usize>,
    /// One copy of each region name, however many paths it is in.
    names: BTreeSet<Arc<str>>,
}

impl RowReader {
    /// Takes the events out of `saved`, since rows may add to them.
    #[inline]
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

    #[inline]
    pub(super) fn finish(mut self, saved: SavedProfile) -> Profile {
        for row in &mut self.rows {
            row.counts.resize(self.events.len(), None);
        }
        let longest_list: Option<usize> = self.rows.iter().map(|row| row.slowest.len()).max();
        let mut profile = Profile {
            aggregate: self.aggregate,
            host: saved.host,
            topology: saved.topology,
            events: self.events,
            rows: self.rows,
            unavailable: saved.unavailable,
            warnings: saved.warnings,
            overhead: saved.overhead,
            runs: saved.runs,
            slowest_limit: saved.slowest_limit.or(longest_list).unwrap_or(0),
            is_flat: saved.flat,
            timelines: saved.timelines,
            process_cpu: saved.process_cpu,
            samples: saved.samples,
            metrics: MetricSet::default(),
        };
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

    #[inline]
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
            items: saved.items,
            wall_ns,
            call_time: saved
                .call_ns
                .as_ref()
                .map(|times| times.histogram())
                .unwrap_or_default(),
            is_async: saved.is_async,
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

    #[inline]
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

/// Looks past the parser's complaint, which for a newer or a foreign file is only a symptom.
#[inline]
fn diagnose(json: &[u8], error: &serde_json::Error) -> Error {
    #[derive(Deserialize)]
    struct Marks {
        format: Option<serde_json::Value>,
        rows: Option<IgnoredAny>,
    }
    if json.trim_ascii().is_empty() {
        return Error::of(ErrorKind::InvalidProfile, "the file is empty");
    }
    let marks = match serde_json::Deserializer::from_slice(json)
        .into_iter::<Marks>()
        .next()
    {
        Some(Ok(marks)) => marks,
        Some(Err(error)) if error.is_eof() || stops_within_a_number(json, &error) => {
            return Error::of(
                ErrorKind::InvalidProfile,
                format!(
                    "the profile is truncated: it stops short, in line {}",
                    error.line()
                ),
            );
        }
        Some(Err(error)) => return damaged(format!("it is not valid JSON: {error}")),
        None => return damaged(error),
    };
    match marks
        .format
        .and_then(|format| format.as_u64())
        .map(check_format)
    {
        None => foreign("it has no `format` number"),
        Some(Err(unknown_format)) => unknown_format,
        Some(Ok(())) if marks.rows.is_none() => foreign("it has no `rows`"),
        Some(Ok(())) => damaged(error),
    }
}

/// The parser calls `1.` an invalid number, even where the text ends there.
#[inline]
fn stops_within_a_number(json: &[u8], error: &serde_json::Error) -> bool {
    let lines = || json.split(|&byte| byte == b'\n');
    matches!(json.last(), Some(b'.' | b'e' | b'E' | b'-' | b'+'))
        && (error.line(), Some(error.column()))
            == (lines().count(), lines().next_back().map(<[u8]>::len))
}

fn check_format(format: u64) -> Result<(), Error> {
    match format {
        0 => Err(foreign("there is no format 0")),
        1..=FORMAT => Ok(()),
        _ => Err(Error::of(
            ErrorKind::NewerFormat,
            format!(
                "the profile is in format {format}, which is newer than this version's format {FORMAT}; upgrade perfscope"
            ),
        )),
    }
}

/// A row is parsed alone, so the parser's line and column would mislead.
fn without_position(error: &serde_json::Error) -> String {
    let message = error.to_string();
    message
        .rsplit_once(" at line ")
        .map_or(&*message, |(cause, _)| cause)
        .to_owned()
}

fn foreign(cause: &str) -> Error {
    Error::of(
        ErrorKind::InvalidProfile,
        format!("not a perfscope profile: {cause}"),
    )
}

fn damaged(cause: impl std::fmt::Display) -> Error {
    Error::of(
        ErrorKind::InvalidProfile,
        format!("the profile is damaged: {cause}"),
    )
}
