//! The latest calls and polls of one process, in the form in which they are saved.

use serde::{Deserialize, Serialize};

use super::{Slice, Slices};

/// The most that a sum of profiles keeps. As a trace, that is about 100 MB.
pub(super) const MOST_SLICES: usize = 500_000;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Timeline {
    pub pid: u32,
    /// The process's first region, since 1970. Slices count from there.
    pub started_us: u64,
    /// The keys that each slice's counts are parallel to.
    pub events: Vec<String>,
    /// Of regions.
    pub names: Vec<String>,
    /// How many earlier slices there was no room for.
    pub dropped: u64,
    pub tracks: Vec<Track>,
}

/// One thread's slices, in the order in which they ended.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Track {
    pub id: u32,
    pub name: String,
    pub slices: Slices,
}

impl Timeline {
    pub(super) fn slice_count(&self) -> usize {
        self.tracks.iter().map(|track| track.slices.count()).sum()
    }
}

/// Drops the slices that ended first, in whichever process, until at most `limit` are left.
pub(super) fn keep_latest(timelines: &mut [Timeline], limit: usize) {
    let count: usize = timelines.iter().map(Timeline::slice_count).sum();
    if count <= limit {
        return;
    }
    let end_ns = |started_us: u64, &Slice(_, _, start_ns, length_ns, ..): &Slice| {
        (started_us.saturating_mul(1000)).saturating_add(start_ns.saturating_add(length_ns))
    };
    let mut ends: Vec<u64> = Vec::with_capacity(count);
    for timeline in &*timelines {
        let slices = timeline.tracks.iter().flat_map(|track| track.slices.iter());
        ends.extend(slices.map(|(_, slice)| end_ns(timeline.started_us, &slice)));
    }
    let (_, &mut last_dropped, kept) = ends.select_nth_unstable(count - limit - 1);
    let mut ties_to_keep: usize = kept.iter().filter(|&&end| end == last_dropped).count();
    for timeline in timelines {
        let before: usize = timeline.slice_count();
        for track in &mut timeline.tracks {
            track.slices.retain(|slice| {
                let end: u64 = end_ns(timeline.started_us, slice);
                let is_kept_tie: bool = end == last_dropped && ties_to_keep > 0;
                ties_to_keep -= usize::from(is_kept_tie);
                end > last_dropped || is_kept_tie
            });
        }
        timeline.tracks.retain(|track| track.slices.count() > 0);
        let dropped: usize = before - timeline.slice_count();
        timeline.dropped = timeline.dropped.saturating_add(dropped as u64);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::profile::SliceKind;

    /// Ten slices, a microsecond apart.
    fn timeline(started_us: u64) -> Timeline {
        let mut slices = Slices::default();
        for start_ns in (0..10_000).step_by(1000) {
            slices.push(&Slice(
                0,
                SliceKind::Call,
                start_ns,
                1,
                [].into(),
                "".into(),
            ));
        }
        let (id, name) = (1, String::new());
        Timeline {
            started_us,
            tracks: vec![Track { id, name, slices }],
            ..Timeline::default()
        }
    }

    #[test]
    fn the_latest_slices_of_all_processes_are_kept_and_the_rest_counted() {
        for (limit, expected) in [(30, [10, 10, 10]), (13, [9, 0, 4]), (12, [9, 0, 3])] {
            let mut timelines = [105, 0, 100].map(timeline);
            keep_latest(&mut timelines, limit);
            assert_eq!(timelines.each_ref().map(Timeline::slice_count), expected);
            assert_eq!(timelines.map(|it| 10 - it.dropped as usize), expected);
        }
    }
}
