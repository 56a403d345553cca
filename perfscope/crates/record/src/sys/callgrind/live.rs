//! The running thread's counts, in Callgrind's own memory.
//!
//! Callgrind shares the program's address space. One of its variables points to the counts of the
//! thread that is running, which it brings up to date after every basic block. So a reading is a few
//! loads, however many threads there are. The variable has no symbol in most builds, and is found
//! by what it points to.

use std::ptr::with_exposed_provenance;

use super::status::{COLUMNS, Costs, StatusLayout};

/// The order of the counts in memory. Those that are not simulated take no room.
const IN_MEMORY: [&str; COLUMNS.len()] = [
    "Ir", "I1mr", "ILmr", "Dr", "D1mr", "DLmr", "Dw", "D1mw", "DLmw", "Bc", "Bcm", "Bi", "Bim",
];

#[derive(Debug)]
pub(super) struct LiveCounts {
    /// The address of Callgrind's pointer.
    variable: usize,
    /// Where each of [`COLUMNS`] is. One that is not simulated repeats the first, and means nothing.
    positions: [usize; COLUMNS.len()],
}

impl LiveCounts {
    /// Call while paused, with the counts that Callgrind has just shown for this thread.
    pub(super) fn find(layout: &StatusLayout, shown: &Costs) -> Option<LiveCounts> {
        let column = |name: &&str| COLUMNS.iter().position(|known| known == name);
        let mut positions = [0; COLUMNS.len()];
        let mut expected: Vec<u8> = Vec::with_capacity(size_of::<Costs>());
        let columns = IN_MEMORY.iter().filter_map(column);
        for (position, column) in columns.filter(|&it| layout.has(it)).enumerate() {
            positions[column] = position;
            expected.extend(shown[column].to_ne_bytes());
        }
        Some(LiveCounts {
            variable: platform::find_pointer_to(&expected)?,
            positions,
        })
    }

    /// The calling thread's counts.
    pub(super) fn of_this_thread(&self) -> ThreadCounts {
        // SAFETY: `find` saw the variable among Callgrind's statics, which are never unmapped.
        let first = unsafe { with_exposed_provenance::<usize>(self.variable).read_volatile() };
        ThreadCounts(self.positions.map(|at| first + at * size_of::<u64>()))
    }
}

/// The address of each of one thread's counts.
#[derive(Debug)]
pub(crate) struct ThreadCounts([usize; COLUMNS.len()]);

impl ThreadCounts {
    #[inline(always)]
    pub(crate) fn read(&self) -> Costs {
        let mut costs = Costs::default();
        for (cost, address) in costs.iter_mut().zip(self.0) {
            // SAFETY: Callgrind gives every thread as many counts, and never frees them.
            *cost = unsafe { with_exposed_provenance::<u64>(address).read_volatile() };
        }
        costs
    }
}

#[cfg(target_os = "linux")]
mod platform {
    use std::fs::File;
    use std::io::{BufRead, BufReader};
    use std::ops::Range;
    use std::os::unix::fs::FileExt;

    /// The address of the first of Callgrind's statics that points to these bytes.
    pub(super) fn find_pointer_to(expected: &[u8]) -> Option<usize> {
        // Most words are no pointers, and through this file they fail to be read without a fault.
        let memory: File = File::open("/proc/thread-self/mem").ok()?;
        let mut found: Vec<u8> = vec![0; expected.len()];
        statics()?.step_by(size_of::<usize>()).find(|&address| {
            // SAFETY: the range is mapped for as long as Callgrind runs.
            let word = unsafe { std::ptr::with_exposed_provenance::<u64>(address).read_volatile() };
            // Valgrind keeps its heap above the first 4 GiB.
            (1 << 32..1 << 48).contains(&word)
                && word.is_multiple_of(8)
                && memory.read_exact_at(&mut found, word).is_ok()
                && found == expected
        })
    }

    /// Callgrind's writable segment, and the zeroed memory that follows it.
    fn statics() -> Option<Range<usize>> {
        let mut maps = BufReader::new(File::open("/proc/thread-self/maps").ok()?);
        // Room for any path, so that the length of none moves the program's heap.
        let mut line: Vec<u8> = Vec::with_capacity(2 * libc::PATH_MAX as usize);
        let mut data: Option<Range<usize>> = None;
        while maps.read_until(b'\n', &mut line).ok()? > 0 {
            let text: &str = line.utf8_chunks().next()?.valid().trim_end();
            let (addresses, rest) = text.split_once(' ')?;
            let (start, end) = addresses.split_once('-')?;
            let [start, end] = [start, end].map(|it| usize::from_str_radix(it, 16).ok());
            let is_writable: bool = rest.starts_with("rw");
            if let Some(data) = data {
                return (is_writable && start? == data.end).then_some(data.start..end?);
            }
            let name: &str = rest.rsplit('/').next()?;
            if is_writable && name.starts_with("callgrind-") && name.ends_with("-linux") {
                data = Some(start?..end?);
            }
            line.clear();
        }
        None
    }
}

#[cfg(not(target_os = "linux"))]
mod platform {
    pub(super) fn find_pointer_to(_expected: &[u8]) -> Option<usize> {
        None
    }
}
