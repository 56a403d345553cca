//! A row's samples as reports show them.

use std::borrow::Cow;
use std::sync::Arc;

use perfscope_events::event::is_clock;

use super::{
    CodeLocation, LocationKind, Module, OUTSIDE_REGIONS, SampleAmount, SampledStack, Samples,
};
use crate::profile::{Profile, Row, Scope};

/// What lies above this function is the Rust runtime starting a thread.
const START_OF_THREAD: &str = "__rust_begin_short_backtrace";

/// What lies above a frame of this module is the executor, polling a marked future.
const POLLING_MODULE: &str = "perfscope::marks::future::";
const POLLING_FILE: &str = "/src/marks/future.rs";

/// Stands for the frames that a cut chain lacks.
pub(super) const CALLERS_UNKNOWN: &str = "[callers unknown]";

/// One call chain of a row. Several may have the same names, and differ in their lines.
pub struct NamedStack<'a> {
    /// From the outermost below the region to the innermost, and never none. The first may be
    /// `[callers unknown]`, and the last `[kernel]`, `[lost]` or `[unknown]`.
    pub frames: Vec<NamedFrame<'a>>,
    pub kind: LocationKind,
    pub amount: SampleAmount,
}

pub struct NamedFrame<'a> {
    /// The function's name, or else a file and an address, as in `libc.so.6+0x9a3c0`. It is text
    /// from outside, and must be escaped.
    pub function: Cow<'a, str>,
    pub file: Option<&'a str>,
    pub line: Option<u32>,
    /// Whether it is part of the code of the frame before it.
    pub is_inlined: bool,
    pub location: Option<&'a CodeLocation>,
}

impl<'a> NamedFrame<'a> {
    pub(super) fn bare(
        function: Cow<'a, str>,
        location: Option<&'a CodeLocation>,
    ) -> NamedFrame<'a> {
        NamedFrame {
            function,
            file: None,
            line: None,
            is_inlined: false,
            location,
        }
    }

    /// Whether it is from the standard library, or from a file that is not known.
    pub fn is_standard(&self) -> bool {
        let marks: [&str; 3] = ["/rustc/", "/rust/deps/", "/rustlib/src/rust/"];
        (self.file).is_none_or(|file| marks.iter().any(|mark| file.contains(mark)))
    }
}

/// A source file from its crate's directory on, or from its own if it has no `src` above it.
pub fn short_file(file: &str) -> &str {
    let below: usize = file.rfind("/src/").or(file.rfind('/')).unwrap_or(0);
    file[..below].rfind('/').map_or(file, |at| &file[at + 1..])
}

/// As in `regex-1.11.1/src/builders.rs:70`.
pub fn spell_line(file: &str, line: u32) -> String {
    format!("{}:{line}", short_file(file))
}

impl Samples {
    /// Made-up rows, with no figures, for the samples whose group and path have no row in `profile`.
    /// Those outside regions never do.
    pub fn missing_rows(&self, profile: &Profile) -> Vec<Row> {
        let is_alike =
            |a: &SampledStack, b: &SampledStack| (&a.place, &a.path) == (&b.place, &b.path);
        let firsts = self.stacks.chunk_by(is_alike).map(|stacks| &stacks[0]);
        firsts
            .map(|it| Row::empty(it.path.clone(), Scope::Thread, it.place.clone(), 0))
            .filter(|row| (profile.rows.binary_search_by(|it| it.key().cmp(&row.key()))).is_err())
            .collect()
    }

    /// The stacks that were sampled in `row` itself, and not in a region nested in it. As with its
    /// counts, that includes those of regions that a budget stopped.
    pub fn stacks_of<'a>(&'a self, profile: &Profile, row: &Row) -> Vec<NamedStack<'a>> {
        if row.scope != Scope::Thread || row.is_stopped {
            return Vec::new();
        }
        let is_stopped = |path: &[Arc<str>]| {
            let key = (Scope::Thread, &row.place, path);
            (profile.rows.binary_search_by(|it| it.key().cmp(&key)))
                .is_ok_and(|at| profile.rows[at].is_stopped)
        };
        let start: usize =
            (self.stacks).partition_point(|it| (&it.place, &it.path) < (&row.place, &row.path));
        let rest: &[SampledStack] = &self.stacks[start..];
        let end: usize =
            rest.partition_point(|it| it.place == row.place && it.path.starts_with(&row.path));
        let is_ours = |stacks: &&[SampledStack]| {
            let path: &[Arc<str>] = &stacks[0].path;
            (row.path.len()..path.len()).all(|last| is_stopped(&path[..=last]))
        };
        let ours = rest[..end]
            .chunk_by(|a, b| a.path == b.path)
            .filter(is_ours);
        ours.flatten()
            .map(|stack| self.name(stack, &row.path))
            .collect()
    }

    /// The share of a row's own CPU time that its samples, which come to `sampled`, do not account
    /// for. If only user space was sampled, that is the kernel's. `None` where chance alone could
    /// well move it by a tenth.
    pub(crate) fn unsampled_share(
        &self,
        profile: &Profile,
        row: &Row,
        sampled: SampleAmount,
    ) -> Option<f64> {
        let clock: usize = profile.events().position(is_clock)?;
        let time: f64 = row.own(clock).filter(|_| !self.is_partial)? as f64;
        let due: f64 = time * sampled.count as f64 / sampled.weight as f64;
        // Each unbroken stretch of the region can gain or lose one sample, and each thread loses
        // its last. Only a region with none nested in it says how many stretches it had.
        let is_unbroken: bool = row.wall_ns.own == row.wall_ns.total && !row.is_async;
        let stretches: f64 = match is_unbroken && row.calls > 0 {
            true => due.min(row.calls as f64),
            false => due,
        };
        let threads: u64 = match row.calls {
            0 => self.threads,
            calls => calls.min(self.threads),
        };
        let doubt: f64 = stretches.sqrt() + threads as f64 / 2.0;
        (due > 0.0 && doubt <= due / 10.0).then(|| (1.0 - sampled.weight as f64 / time).max(0.0))
    }

    /// The frames that `regions` stand for are left out.
    pub(super) fn name(&self, stack: &SampledStack, regions: &[Arc<str>]) -> NamedStack<'_> {
        let mut frames: Vec<NamedFrame> = Vec::new();
        for &index in stack.real_locations().iter().rev() {
            self.add_frames(&self.locations[index as usize], &mut frames);
        }
        if self.is_of_heap() {
            super::heap::cut_off_allocator(&mut frames);
        }
        match frames_above(&frames, regions) {
            Some(count) => drop(frames.drain(..count)),
            None if stack.is_cut => {
                frames.insert(0, NamedFrame::bare(CALLERS_UNKNOWN.into(), None))
            }
            None => {}
        }
        let last: Option<&str> = match stack.kind {
            LocationKind::Kernel => Some("[kernel]"),
            LocationKind::Lost => Some("[lost]"),
            LocationKind::User => frames.is_empty().then_some("[unknown]"),
        };
        frames.extend(last.map(|name| NamedFrame::bare(name.into(), None)));
        NamedStack {
            frames,
            kind: stack.kind,
            amount: stack.amount,
        }
    }

    fn add_frames<'a>(&'a self, location: &'a CodeLocation, frames: &mut Vec<NamedFrame<'a>>) {
        let module: &Module = &self.modules[location.module as usize];
        match &location.source {
            Some(source) if !source.frames.is_empty() => {
                let outermost_first = source.frames.iter().rev().enumerate();
                frames.extend(outermost_first.map(|(depth, frame)| NamedFrame {
                    function: Cow::Borrowed(&frame.function),
                    file: frame.file.as_deref(),
                    line: frame.line,
                    is_inlined: depth > 0,
                    location: Some(location),
                }));
            }
            _ if module.path == Module::VDSO => {
                frames.push(NamedFrame::bare(Module::VDSO.into(), Some(location)));
            }
            source => {
                let start: Option<u64> = source.as_ref().and_then(|it| it.function_start);
                let address: u64 = start.unwrap_or(location.address);
                let name: String = format!("{}+{address:#x}", module.file_name());
                frames.push(NamedFrame::bare(name.into(), Some(location)));
            }
        }
    }
}

/// How many outer frames to drop, since the path in `regions` stands for them: those down to the
/// innermost region's function, or else to the poll of a marked future, or to the start of the
/// thread. The sampled function is always kept. `None` if the chain reaches none of them.
fn frames_above(frames: &[NamedFrame], regions: &[Arc<str>]) -> Option<usize> {
    let position_of = |region: &Arc<str>| {
        // With line tables alone, an inlined function's name lacks its path.
        let bare: Option<&str> = region.rsplit_once("::").map(|(_, bare)| bare);
        let is_bare = |it: &NamedFrame| it.is_inlined && it.function.split(" (").next() == bare;
        (frames.iter().position(|it| it.function == **region))
            .or_else(|| frames.iter().position(is_bare))
    };
    let poll_of_future = || {
        regions.first().filter(|it| ***it != *OUTSIDE_REGIONS)?;
        frames.iter().rposition(|it| {
            it.function.starts_with(POLLING_MODULE)
                || it.file.is_some_and(|file| file.ends_with(POLLING_FILE))
        })
    };
    let start_of_thread = || {
        let start: usize = frames
            .iter()
            .position(|it| it.function.contains(START_OF_THREAD))?;
        let after = frames[start + 1..].iter();
        Some(
            start
                + after
                    .take_while(|it| it.is_inlined && it.is_standard())
                    .count(),
        )
    };
    let last_above: Option<usize> = (regions.iter().rev().find_map(position_of))
        .or_else(poll_of_future)
        .or_else(start_of_thread);
    last_above.map(|last| (last + 1).min(frames.len() - 1))
}
