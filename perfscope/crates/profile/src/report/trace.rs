//! The timeline, in the Chrome trace format that Perfetto opens.

use std::cmp::Reverse;
use std::io::{self, Write};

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

pub(super) fn write(profile: &Profile, out: &mut dyn Write) -> io::Result<()> {
    let timelines: &[Timeline] = &profile.timelines;
    let origin_us: u64 = timelines.iter().map(|it| it.started_us).min().unwrap_or(0);
    let dropped: u64 = timelines
        .iter()
        .fold(0, |sum, it| it.dropped.saturating_add(sum));
    let part: &str = if profile.is_part {
        r#","part":true"#
    } else {
        ""
    };
    write!(
        out,
        r#"{{"displayTimeUnit":"ns","otherData":{{"started_us":{origin_us},"dropped":{dropped}{part}}},"traceEvents":["#
    )?;
    for (index, timeline) in timelines.iter().enumerate() {
        let mut name: String = title(profile);
        if timeline.dropped > 0 {
            name += &format!(
                " ({} earlier calls and polls were dropped)",
                timeline.dropped
            );
        }
        // Every later event writes the comma before it.
        out.write_all(if index == 0 { b"\n" } else { b",\n" })?;
        out.write_all(naming("process_name", timeline.pid, 0, &name).as_bytes())?;
        let offset_ns: u64 = (timeline.started_us - origin_us).saturating_mul(1000);
        (timeline.tracks.iter())
            .try_for_each(|track| write_track(out, timeline, track, offset_ns))?;
    }
    out.write_all(b"\n]}\n")
}

fn naming(kind: &str, pid: u32, tid: u64, name: &str) -> String {
    let name: String = to_json(name);
    format!(r#"{{"ph":"M","name":"{kind}","pid":{pid},"tid":{tid},"args":{{"name":{name}}}}}"#)
}

/// The slices of one track must nest. Those of guards that were dropped out of order do not, and
/// go to further lanes.
fn write_track(
    out: &mut dyn Write,
    timeline: &Timeline,
    track: &Track,
    offset_ns: u64,
) -> io::Result<()> {
    // Of two that begin together, the one that ended later is the outer.
    let mut order: Vec<(u64, Reverse<(u64, usize)>)> = Vec::with_capacity(track.slices.count());
    for (position, Slice(_, _, start_ns, length_ns, ..)) in track.slices.iter() {
        order.push((start_ns, Reverse((length_ns, position))));
    }
    order.sort_unstable();
    // For each lane, when the slices that are open in it end.
    let mut lanes: Vec<Vec<u64>> = Vec::new();
    for (start_ns, Reverse((length_ns, position))) in order {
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
            let name: String = [&track.name, note].concat();
            write!(
                out,
                ",\n{}",
                naming("thread_name", timeline.pid, tid, &name)
            )?;
        }
        lanes[lane].push(end_ns);
        if let Some(slice) = track.slices.at(position) {
            write!(out, ",\n{}", event(timeline, tid, offset_ns, &slice))?;
        }
    }
    Ok(())
}

fn event(timeline: &Timeline, tid: u64, offset_ns: u64, slice: &Slice) -> String {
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
    format!(
        r#"{{"ph":"X","name":{name},"cat":"{category}","pid":{pid},"tid":{tid},"ts":{start},"dur":{length},"args":{{{arguments}}}}}"#
    )
}
