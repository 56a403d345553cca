//! The timeline, in the Chrome trace format that Perfetto opens.

use std::cmp::Reverse;
use std::fmt::Write;

use super::table::title;
use super::text::to_json;
use crate::error::{Error, ErrorKind};
use crate::profile::{Profile, Slice, SliceKind, Timeline, Track};

/// Linux's thread ids are below this, so a multiple of it makes an id that no thread has.
const LANE_STEP: u64 = 1 << 22;

/// Refuses to write a trace that would be empty for want of a setting.
pub(super) fn check(profile: &Profile) -> Result<(), Error> {
    match profile.timelines.is_empty() && !profile.rows.is_empty() {
        true => Err(Error::of(
            ErrorKind::Incompatible,
            "this profile has no timeline; record it with PERFSCOPE_TIMELINE=on",
        )),
        false => Ok(()),
    }
}

pub(super) fn render(profile: &Profile) -> String {
    let timelines: &[Timeline] = &profile.timelines;
    let origin_us: u64 = timelines.iter().map(|it| it.started_us).min().unwrap_or(0);
    let mut out = String::new();
    for timeline in timelines {
        let mut name: String = title(profile);
        if timeline.dropped > 0 {
            name += &format!(
                " ({} earlier calls and polls were dropped)",
                timeline.dropped
            );
        }
        write_name(&mut out, "process_name", timeline.pid, 0, &name);
        let offset_ns: u64 = (timeline.started_us - origin_us).saturating_mul(1000);
        (timeline.tracks.iter())
            .for_each(|track| write_track(&mut out, timeline, track, offset_ns));
    }
    let dropped: u64 = timelines
        .iter()
        .fold(0, |sum, it| it.dropped.saturating_add(sum));
    format!(
        "{{\"displayTimeUnit\":\"ns\",\"otherData\":{{\"started_us\":{origin_us},\"dropped\":{dropped}}},\
         \"traceEvents\":[\n{}\n]}}\n",
        out.trim_end_matches(",\n")
    )
}

fn write_name(out: &mut String, kind: &str, pid: u32, tid: u64, name: &str) {
    let name: String = to_json(name);
    _ = writeln!(
        out,
        r#"{{"ph":"M","name":"{kind}","pid":{pid},"tid":{tid},"args":{{"name":{name}}}}},"#
    );
}

/// The slices of one track must nest. Those of guards that were dropped out of order do not, and
/// go to further lanes.
fn write_track(out: &mut String, timeline: &Timeline, track: &Track, offset_ns: u64) {
    // Of two that begin together, the one that ended later is the outer.
    let mut slices: Vec<&Slice> = track.slices.iter().rev().collect();
    slices.sort_by_key(|&&Slice(_, _, start_ns, length_ns, ..)| (start_ns, Reverse(length_ns)));
    // For each lane, when the slices that are open in it end.
    let mut lanes: Vec<Vec<u64>> = Vec::new();
    for slice @ &Slice(_, _, start_ns, length_ns, ..) in slices {
        let end_ns: u64 = start_ns.saturating_add(length_ns);
        let has_room = |open: &mut Vec<u64>| {
            while open.pop_if(|ends| *ends <= start_ns).is_some() {}
            open.last().is_none_or(|&ends| end_ns <= ends)
        };
        let lane: usize = lanes.iter_mut().position(has_room).unwrap_or(lanes.len());
        let tid: u64 = u64::from(track.id) + LANE_STEP * lane as u64;
        if lane == lanes.len() {
            lanes.push(Vec::new());
            let note: &str = if lane > 0 { " (overlapping)" } else { "" };
            write_name(
                out,
                "thread_name",
                timeline.pid,
                tid,
                &[&track.name, note].concat(),
            );
        }
        lanes[lane].push(end_ns);
        write_slice(out, timeline, tid, offset_ns, slice);
    }
}

fn write_slice(out: &mut String, timeline: &Timeline, tid: u64, offset_ns: u64, slice: &Slice) {
    let Slice(name, kind, start_ns, length_ns, counts, label) = slice;
    let name: String = to_json(timeline.names.get(*name).map_or("?", String::as_str));
    let category: &str = match kind {
        SliceKind::Call => "call",
        SliceKind::Poll => "poll",
        SliceKind::Context => "context",
    };
    let microseconds = |ns: u64| format!("{}.{:03}", ns / 1000, ns % 1000);
    let (start, length) = (
        microseconds(start_ns.saturating_add(offset_ns)),
        microseconds(*length_ns),
    );
    let counted = (timeline.events.iter().zip(counts))
        .filter_map(|(key, count)| Some(format!("{}:{}", to_json(key), (*count)?)));
    let label = (!label.is_empty()).then(|| format!("\"label\":{}", to_json(label)));
    let (pid, arguments) = (
        timeline.pid,
        Vec::from_iter(label.into_iter().chain(counted)).join(","),
    );
    _ = writeln!(
        out,
        r#"{{"ph":"X","name":{name},"cat":"{category}","pid":{pid},"tid":{tid},"ts":{start},"dur":{length},"args":{{{arguments}}}}},"#
    );
}
