//! Turns the addresses of callers into places in files, which the command can name.

use std::ops::Range;

use perfscope_profile::profile::samples::{CodeLocation, Module};
use rustc_hash::FxHashMap;

use crate::sys::sampling::loaded::{self, Object};

/// The files that are loaded now, and the places in them that have been asked for.
pub(super) struct Code {
    pub(super) modules: Vec<Module>,
    pub(super) locations: Vec<CodeLocation>,
    /// Each range of code with its module and what was added to that file's addresses, in order.
    segments: Vec<(Range<u64>, u32, u64)>,
    indices: FxHashMap<u64, u32>,
}

impl Code {
    pub(super) fn of_this_process() -> Code {
        let objects: Vec<Object> = loaded::objects();
        let mut segments: Vec<(Range<u64>, u32, u64)> = Vec::new();
        for (module, object) in (0..).zip(&objects) {
            segments.extend((object.code.iter()).map(|code| (code.clone(), module, object.bias)));
        }
        segments.sort_by_key(|(code, ..)| code.start);
        Code {
            modules: objects.iter().map(Object::describe).collect(),
            locations: Vec::new(),
            segments,
            indices: FxHashMap::default(),
        }
    }

    /// Its index among the locations. `None` if it lies in no file, as generated code does.
    pub(super) fn index_of(&mut self, address: u64) -> Option<u32> {
        let at: usize = (self.segments).partition_point(|(code, ..)| code.end <= address);
        let &(_, module, bias) = (self.segments.get(at)).filter(|it| it.0.contains(&address))?;
        Some(*self.indices.entry(address).or_insert_with(|| {
            self.locations.push(CodeLocation {
                module,
                address: address.wrapping_sub(bias),
                source: None,
            });
            self.locations.len() as u32 - 1
        }))
    }
}
