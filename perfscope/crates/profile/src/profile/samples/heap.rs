//! What is particular to samples of the heap. A profile has a set of them for each of
//! [`memory::SAMPLED`], or none.

use std::sync::Arc;

use perfscope_events::event::memory;
use perfscope_events::reason::{Cause, Reason};

use super::{NamedFrame, SampleAmount, Samples};
use crate::profile::Profile;

/// These allocate on behalf of their callers, so their frames do not say who wanted the memory.
pub const STANDARD_CRATES: [&str; 5] = ["alloc", "core", "std", "hashbrown", "perfscope"];

impl Samples {
    pub fn is_of_heap(&self) -> bool {
        memory::SAMPLED.contains(&self.event.as_str())
    }

    pub fn whole(&self) -> SampleAmount {
        let mut whole = SampleAmount::default();
        self.stacks.iter().for_each(|stack| whole.add(stack.amount));
        whole.error = whole.error.map(|error| error.max(self.unseen));
        whole
    }
}

/// Ends a chain, whose outermost frame is first, at the program's own line that asked for the memory.
pub(super) fn cut_off_allocator(frames: &mut Vec<NamedFrame>) {
    let module_of = |frame: &NamedFrame| frame.location.map(|it| it.module);
    let program: Option<u32> = frames.last().and_then(module_of);
    let is_allocator = |frame: &NamedFrame| {
        let name: &str = frame.function.trim_start_matches("__rustc::");
        [
            "__rust_alloc",
            "__rust_realloc",
            "perfscope_record::regions::allocator::",
        ]
        .iter()
        .any(|start| name.starts_with(start))
    };
    if let Some(first @ 1..) = frames.iter().position(is_allocator) {
        frames.truncate(first);
    }
    // The C runtime's `main` and `_start` are not the program's code, or they would be blamed for
    // what the standard library allocates for itself.
    let is_own = |frame: &NamedFrame| {
        let is_start: bool = frame.file.is_none() && matches!(&*frame.function, "main" | "_start");
        module_of(frame) == program && !is_start && !is_standard(frame)
    };
    if let Some(own) = frames.iter().rposition(is_own) {
        frames.truncate(own + 1);
    }
}

fn is_standard(frame: &NamedFrame) -> bool {
    (frame.file.is_some() && frame.is_standard())
        || crate_of(&frame.function).is_some_and(|name| STANDARD_CRATES.contains(&name))
}

/// The first crate that a function's name has: `alloc` in `<T as alloc::string::ToString>::to_string`.
pub fn crate_of(function: &str) -> Option<&str> {
    let mut words = function.split(|it: char| !(it.is_alphanumeric() || "_:".contains(it)));
    words.find_map(|path| Some(path.split_once("::")?.0))
}

impl Profile {
    /// Leaves what was allocated since `earlier`, and by how much what is live has grown. `now` is the
    /// profile that this period ends with.
    pub(in crate::profile) fn subtract_heap(&mut self, now: &Profile, earlier: &Profile) {
        let at_peak = |profile: &Profile| {
            let set = profile.heap.iter().find(|it| it.event == memory::AT_PEAK);
            set.map(Samples::whole)
        };
        let has_new_peak: bool = at_peak(now) != at_peak(earlier);
        (self.heap).retain(|samples| has_new_peak || samples.event != memory::AT_PEAK);
        for samples in self
            .heap
            .iter_mut()
            .filter(|it| it.event != memory::AT_PEAK)
        {
            if let Some(before) = earlier.heap.iter().find(|it| it.event == samples.event) {
                samples.subtract(before);
            }
        }
        let Some(event) = self
            .find_event(memory::AT_PEAK)
            .filter(|_| !now.heap.is_empty())
        else {
            return;
        };
        for (row, whole) in self.rows.iter_mut().zip(&now.rows) {
            row.counts[event] = whole.counts[event].filter(|_| has_new_peak);
        }
        if !has_new_peak {
            let reason = Reason::new(Cause::Incomplete, "the process held more before the period");
            (self.unavailable).insert(self.events[event].key.clone(), reason);
        }
    }
}

impl Samples {
    /// The lines that hold its bytes, the most first.
    pub(crate) fn holders(&self) -> Vec<Holder<'_>> {
        Holder::merge(Vec::from_iter(self.stacks.iter().filter_map(|stack| {
            Some(Holder {
                region: stack.path.last()?,
                frame: self.name(stack, &[]).frames.pop()?,
                amount: stack.amount,
            })
        })))
    }
}

/// One line that allocates, in one region.
pub(crate) struct Holder<'a> {
    pub(crate) region: &'a Arc<str>,
    pub(crate) frame: NamedFrame<'a>,
    pub(crate) amount: SampleAmount,
}

impl Holder<'_> {
    pub(crate) fn is_standard(&self) -> bool {
        is_standard(&self.frame)
    }

    /// Adds up those of one line in one region, and puts the greatest first.
    pub(crate) fn merge(mut holders: Vec<Holder>) -> Vec<Holder> {
        holders.sort_by(|a, b| a.key().cmp(&b.key()));
        holders.dedup_by(|later, kept| {
            let is_repeat: bool = later.key() == kept.key();
            if is_repeat {
                kept.amount.add(later.amount);
            }
            is_repeat
        });
        holders.sort_by_key(|holder| std::cmp::Reverse(holder.amount.weight));
        holders
    }

    pub(crate) fn line(&self) -> Option<String> {
        Some(super::spell_line(self.frame.file?, self.frame.line?))
    }

    fn key(&self) -> impl Ord {
        (
            self.region,
            self.frame.file,
            self.frame.line,
            &self.frame.function,
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_chain_with_only_names_ends_in_the_programs_own_function() {
        let standard = [
            "<T as alloc::string::ToString>::to_string",
            "<&[u8] as core::fmt::Debug>::fmt",
            "alloc::raw_vec::RawVec<app::Row,A>::grow_one",
            "__rustc::__rust_alloc",
            "app::OwnAllocator::alloc",
        ];
        for own in ["app::load", "<app::Row as core::clone::Clone>::clone"] {
            let names = ["main", "app::main", own].into_iter().chain(standard);
            let mut frames = Vec::from_iter(names.map(|it| NamedFrame::bare(it.into(), None)));
            cut_off_allocator(&mut frames);
            assert_eq!(frames.pop().unwrap().function, own);
        }
    }
}
