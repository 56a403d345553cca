//! Adds up several runs.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use perfscope_events::machine::CpuPosition;
use perfscope_events::reason::{Cause, Reason};

use super::regroup::{combine, may_coarsen};
use super::samples::Samples;
use super::summands::{self, Summand, count_where};
use super::{
    Aggregate, CountSource, EventInfo, FunctionTable, ProcessCpu, Profile, RecordedPeriod, Row,
    Scope, timeline,
};
use crate::error::{Error, ErrorKind};

impl Profile {
    /// Adds up profiles, such as those of several runs or of a program's processes.
    ///
    /// The result has the finest grouping that all of them allow. An event that was not counted in
    /// every profile has no value in the rows that this affects, and a warning says so. Another
    /// warns if an event's counts came from perf_event in some profiles and `getrusage` in others.
    ///
    /// ```
    /// # let profile = perfscope::Profile::from_json(include_str!("example.json"))?;
    /// let sum = perfscope::Profile::merge([profile.clone(), profile])?;
    /// assert_eq!(sum.row(&["main"]).unwrap().count("cycles"), Some(8000));
    /// # Ok::<(), perfscope::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// If there are no profiles, or only some are [simulated](Profile::is_simulated).
    pub fn merge(profiles: impl IntoIterator<Item = Profile>) -> Result<Profile, Error> {
        Profile::add_up(summands::gather(profiles.into_iter(), Profile::add_up)?)
    }

    fn add_up(summands: Vec<Summand>) -> Result<Profile, Error> {
        let counts: Vec<usize> = summands.iter().map(|it| it.count).collect();
        let mut parts = in_common_mode(summands.into_iter().map(|it| it.profile).collect())?;
        let [first, others @ ..] = parts.as_slice() else {
            return Err(Error::new("there are no profiles to merge"));
        };
        Profile::check_same_kind(&Vec::from_iter(&parts), "add up")?;
        if others.is_empty() {
            return Ok(parts.swap_remove(0));
        }
        let mut merged = Profile {
            aggregate: first.aggregate,
            host: first.host.clone(),
            period: RecordedPeriod::spanning(&parts),
            is_part: parts.iter().any(|part| part.is_part),
            is_flat: parts.iter().any(|part| part.is_flat),
            counted_functions: FunctionTable::merge(&parts),
            // Past the shortest list, slower calls may be missing.
            slowest_limit: (parts
                .iter()
                .map(|part| part.slowest_limit)
                .filter(|&it| it > 0)
                .min())
            .unwrap_or(0),
            process_cpu: (others.iter()).fold(first.process_cpu, |sum, part| {
                ProcessCpu::combine(sum, part.process_cpu, u64::saturating_add)
            }),
            ..Profile::default()
        };
        parts
            .iter()
            .for_each(|part| merged.absorb_description(part));
        let mut seen: HashSet<&String> = HashSet::new();
        let warnings = parts.iter().flat_map(|part| &part.warnings);
        merged.warnings = warnings.filter(|it| seen.insert(it)).cloned().collect();
        if merged.slowest_limit > 0
            && parts
                .iter()
                .any(|it| it.slowest_limit == 0 && !it.rows.is_empty())
        {
            merged.warn(
                "the slowest calls are of only those merged profiles that kept any".to_owned(),
            );
        }
        merged.merge_topologies(&parts);
        let usable = merged.merge_events(&parts, &counts);

        merged.join_runs(&mut parts);
        merged.in_flight = super::in_flight::take_all(&mut parts);
        Samples::merge(&mut parts, &counts, &mut merged);

        let mut elapsed = BTreeMap::new();
        for mut part in parts {
            let sources: Vec<Option<usize>> = (merged.events.iter().zip(&usable))
                .map(|(event, &usable)| part.find_event(&event.key).filter(|_| usable))
                .collect();
            let is_in_place = sources.iter().copied().eq((0..part.events.len()).map(Some));
            for row in part.rows.iter_mut().filter(|_| !is_in_place) {
                row.counts = sources
                    .iter()
                    .map(|&source| row.count(source?).copied())
                    .collect();
                for call in &mut row.slowest {
                    call.counts = sources.iter().map(|&source| call.count(source?)).collect();
                }
            }
            merged.timelines.append(&mut part.timelines);
            for (key, run) in whole_scopes(&part.rows) {
                elapsed
                    .entry(key)
                    .and_modify(|sum: &mut Row| sum.add(&run))
                    .or_insert(run);
            }
            merged.rows.append(&mut part.rows);
        }
        timeline::keep_latest(&mut merged.timelines, timeline::MOST_SLICES);
        combine(&mut merged.rows, Row::add);
        // A group that only some of the runs had must still show the elapsed time of all.
        for row in merged
            .rows
            .iter_mut()
            .filter(|row| row.scope != Scope::Thread)
        {
            if let Some(whole) = elapsed.get(&(row.scope, row.path.clone())) {
                row.copy_calls(whole);
                if row.scope == Scope::System {
                    for (count, whole) in row.counts.iter_mut().zip(&whole.counts) {
                        *count = whole.and(*count);
                    }
                }
            }
        }
        merged.forget_reasons_for_what_is_counted();
        let mode = merged.aggregate;
        merged.regroup(mode)
    }

    /// Refuses profiles whose figures mean different things. `verb` is what was to be done with them.
    #[doc(hidden)]
    pub fn check_same_kind(profiles: &[&Profile], verb: &str) -> Result<(), Error> {
        let is_mixed = |is_special: fn(&Profile) -> bool| {
            profiles.iter().any(|it| is_special(it))
                && (profiles.iter()).any(|it| !is_special(it) && !it.rows.is_empty())
        };
        let kinds: &str = if is_mixed(Profile::is_simulated) {
            "simulated and measured profiles; record all or none with --simulate"
        } else if is_mixed(|it| it.is_flat) {
            "flat views and call trees; save all or none with --flat"
        } else {
            return Ok(());
        };
        Err(Error::of(
            ErrorKind::Incompatible,
            format!("cannot {verb} {kinds}"),
        ))
    }

    /// Keeps what is true of every part.
    fn absorb_description(&mut self, part: &Profile) {
        self.host.keep_common(&part.host);
        // The slowest machine decides which rows are too short to trust.
        let inside_ns =
            |profile: &Profile| profile.overhead.as_ref().map(|overhead| overhead.inside_ns);
        if inside_ns(part) > inside_ns(self) {
            self.overhead.clone_from(&part.overhead);
        }
        self.metrics.absorb(&part.metrics);
        for (name, reason) in &part.unavailable {
            self.unavailable
                .entry(name.clone())
                .or_insert_with(|| reason.clone());
        }
    }

    fn merge_topologies(&mut self, parts: &[Profile]) {
        let mut places: BTreeMap<u32, CpuPosition> = BTreeMap::new();
        for place in parts.iter().flat_map(|part| &part.topology.cpus) {
            if places.entry(place.cpu).or_insert(*place) != place {
                if self.aggregate.is_by_cpu() {
                    self.warn("the merged profiles' machines lay out their CPUs differently, so groups were matched by label alone".to_owned());
                }
                return;
            }
        }
        self.topology.cpus = places.into_values().collect();
    }

    /// Lists every part's events, and says of each whether its counts can be added.
    fn merge_events(&mut self, parts: &[Profile], counts: &[usize]) -> Vec<bool> {
        let mut usable = Vec::new();
        let events = (parts.iter()).flat_map(|part| part.events.iter().map(move |it| (part, it)));
        for (part, event) in events {
            let key = &event.key;
            // Another part may have spelled it differently. This one may have both spellings.
            let listed = self.find_event(key).and_then(|at| self.events().nth(at));
            if listed.is_some_and(|listed| listed == key || part.event_index(listed).is_none()) {
                continue;
            }
            let counted: Vec<&EventInfo> = parts
                .iter()
                .filter_map(|part| part.counted_event(key))
                .collect();
            let model = counted.first().copied().unwrap_or(event);
            let clash = counted.iter().find_map(|other| model.clash_with(other));
            let recorded = count_where(parts, counts, |part| !part.rows.is_empty());
            let with_it = count_where(parts, counts, |part| part.counted_event(key).is_some());
            if let Some(clash) = clash {
                self.unavailable.insert(
                    key.clone(),
                    Reason::new(
                        Cause::Unlike,
                        format!("the merged profiles differ in {clash}"),
                    ),
                );
            } else if (1..recorded).contains(&with_it) {
                let reason = format!("only {with_it} of the {recorded} merged profiles counted it");
                self.warn(format!(
                    "{key} has no value in regions that ran without it: {reason}"
                ));
                self.unavailable
                    .insert(key.clone(), Reason::new(Cause::Incomplete, reason));
            } else if counted
                .iter()
                .any(|other| other.compensation != model.compensation)
            {
                self.warn(format!(
                    "the merged profiles subtracted different overheads from {key}"
                ));
            }
            let source = CountSource::of_sum(counted.iter().map(|event| event.source));
            if source == Some(CountSource::Mixed) && clash.is_none() {
                self.warn(format!(
                    "{key} adds up counts from different sources, such as perf_event and \
                     getrusage, which do not see the same things"
                ));
            }
            self.events.push(EventInfo {
                key: key.clone(),
                source,
                ..model.clone()
            });
            usable.push(clash.is_none());
        }
        usable
    }

    fn forget_reasons_for_what_is_counted(&mut self) {
        let mut unavailable = std::mem::take(&mut self.unavailable);
        // Regrouping explains anew each metric that still lacks an event.
        unavailable.retain(|name, _| match self.event_index(name) {
            Some(event) => !self.is_counted(event),
            None => self.metric_index(name).is_none() && self.find_event(name).is_none(),
        });
        self.unavailable = unavailable;
    }
}

fn in_common_mode(mut profiles: Vec<Profile>) -> Result<Vec<Profile>, Error> {
    let is_reached_by = |mode, profile: &Profile| {
        profile.aggregate == mode
            || (may_coarsen(profile.aggregate, mode) && profile.aggregate(mode).is_ok())
    };
    let mode = (Aggregate::ALL.into_iter().skip(1))
        .find(|&mode| profiles.iter().all(|profile| is_reached_by(mode, profile)))
        .unwrap_or(Aggregate::Global);
    profiles
        .drain(..)
        .map(|profile| profile.coarsen(mode))
        .collect()
}

/// Each process and system scope of one run, over all of its groups.
fn whole_scopes(rows: &[Row]) -> BTreeMap<(Scope, Vec<Arc<str>>), Row> {
    let mut scopes = BTreeMap::new();
    for row in rows.iter().filter(|row| row.scope != Scope::Thread) {
        scopes
            .entry((row.scope, row.path.clone()))
            .and_modify(|whole: &mut Row| whole.add_simultaneous(row))
            .or_insert_with(|| row.clone());
    }
    scopes
}
