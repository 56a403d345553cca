//! Which file a sampled address lay in, though libraries come and go.

use std::ops::Range;

use perfscope_profile::profile::samples::{FileAddress, Module};

use crate::sys::sampling::loaded::{self, Changes, Object};

/// Addresses in further files are unknown.
const MOST_MODULES: usize = 10_000;

#[derive(Clone, Debug)]
struct Segment {
    range: Range<u64>,
    bias: u64,
    module: u32,
    /// How many objects have been loaded after this one and are still there. `None` if it was loaded
    /// with the program, and so stays.
    later_objects: Option<u64>,
}

/// Where code lay at one moment.
#[derive(Clone, Default)]
struct CodeLayout {
    /// In the order of their addresses.
    segments: Vec<Segment>,
    changes: Changes,
}

impl CodeLayout {
    fn segment_at(&self, address: u64) -> Option<&Segment> {
        let at: usize = (self.segments).partition_point(|it| it.range.end <= address);
        (self.segments.get(at)).filter(|it| it.range.contains(&address))
    }

    fn find(&self, address: u64) -> Option<FileAddress> {
        let segment: &Segment = self.segment_at(address)?;
        Some(FileAddress {
            module: segment.module,
            address: address.wrapping_sub(segment.bias),
        })
    }
}

#[derive(Default)]
pub(super) struct Code {
    /// Every file that has been loaded.
    pub(super) modules: Vec<Module>,
    /// The layouts from before and after the samples that are being read.
    before: CodeLayout,
    after: CodeLayout,
}

impl Code {
    /// Runs `look`, which picks the samples to be read, and finds the layouts on either side of them.
    pub(super) fn surround(&mut self, mut look: impl FnMut()) {
        if self.before.changes != self.after.changes {
            self.before = self.after.clone();
        }
        // The layout must be taken at the same moment as `look` runs, since it is also the `before`
        // of the next samples.
        for _ in 0..4 {
            look();
            if !self.after.segments.is_empty() && loaded::changes() == self.after.changes {
                break;
            }
            self.after = self.read_layout();
        }
    }

    /// `None` unless it is certain.
    pub(super) fn find(&self, address: u64) -> Option<FileAddress> {
        let (before, after): (&CodeLayout, &CodeLayout) = (&self.before, &self.after);
        if before.changes.unloads == after.changes.unloads {
            after.find(address)
        } else if before.changes.loads == after.changes.loads {
            before.find(address)
        } else {
            // Others may have come and gone at this address, even if the same library is there again.
            // But objects are listed as they were loaded, so the new ones are among the last.
            let loads: u64 = after.changes.loads.wrapping_sub(before.changes.loads);
            let later_objects: Option<u64> = after.segment_at(address)?.later_objects;
            after
                .find(address)
                .filter(|_| later_objects.is_none_or(|later| later >= loads))
        }
    }

    fn read_layout(&mut self) -> CodeLayout {
        let (objects, changes) = loaded::objects();
        let mut segments: Vec<Segment> = Vec::new();
        let (count, permanent) = (
            objects.len(),
            objects.iter().rposition(|it| it.is_permanent),
        );
        for (index, object) in objects.into_iter().enumerate() {
            let later_objects = (Some(index) > permanent).then_some((count - 1 - index) as u64);
            let Some(module) = self.index_of(&object) else {
                continue;
            };
            for range in object.code {
                let at: usize = segments.partition_point(|it| it.range.start < range.start);
                let segment = Segment {
                    range,
                    bias: object.bias,
                    module,
                    later_objects,
                };
                segments.insert(at, segment);
            }
        }
        CodeLayout { segments, changes }
    }

    fn index_of(&mut self, object: &Object) -> Option<u32> {
        // While nothing is unloaded the file cannot be another, whatever now has its name.
        let known: Option<FileAddress> = (object.code.first())
            .and_then(|code| self.after.find(code.start))
            .filter(|_| loaded::changes().unloads == self.after.changes.unloads);
        if let Some(known) = known {
            return Some(known.module);
        }
        let module: Module = object.describe();
        let index: usize =
            (self.modules.iter().position(|known| *known == module)).unwrap_or(self.modules.len());
        if index == self.modules.len() && index < MOST_MODULES {
            self.modules.push(module);
        }
        (index < MOST_MODULES).then_some(index as u32)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A program at 0, and perhaps a library at 1000.
    fn layout(library: Option<u32>, loads: u64, unloads: u64) -> CodeLayout {
        let segment = |start: u64, module: u32| Segment {
            range: start..start + 100,
            bias: start,
            module,
            later_objects: (module > 0).then_some(0),
        };
        let library: Option<Segment> = library.map(|module| segment(1000, module));
        CodeLayout {
            segments: [segment(0, 0)].into_iter().chain(library).collect(),
            changes: Changes { loads, unloads },
        }
    }

    #[test]
    fn an_address_has_a_file_only_if_no_other_can_have_been_there() {
        for (before, after, module) in [
            (layout(None, 1, 0), layout(Some(1), 2, 0), Some(1)),
            (layout(Some(1), 2, 0), layout(None, 2, 1), Some(1)),
            (layout(Some(1), 2, 0), layout(Some(2), 3, 1), None),
            (layout(None, 1, 0), layout(Some(2), 3, 1), None),
            (layout(Some(1), 2, 0), layout(Some(1), 4, 2), None),
        ] {
            let modules: Vec<Module> = Vec::new();
            let code = Code {
                modules,
                before,
                after,
            };
            let found = |address: u64| code.find(address).map(|it| (it.module, it.address));
            assert_eq!(found(1005), module.map(|module| (module, 5)));
            assert_eq!((found(7), found(100)), (Some((0, 7)), None));
        }
    }
}
