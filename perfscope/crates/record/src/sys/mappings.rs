//! Where the events' pages are mapped, for the sake of a forked child, which inherits none of them.
//!
//! If a signal handler forks in the middle of a region's edge, that edge goes on in the child and
//! reads its pages. So the child gets zeros in their place, which say that no register may be read.

use std::ptr::{self, NonNull};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

#[derive(Debug)]
pub(super) struct MappingSlot {
    /// The thread that made the mapping, or 0 if the entry is free.
    owner: AtomicUsize,
    start: AtomicUsize,
    pages: AtomicUsize,
}

/// The owner of a mapping that any thread may read.
const EVERY_THREAD: usize = usize::MAX;

/// A fixed array, because a forked child can take no lock. Mappings that do not fit go unlisted.
static ENTRIES: [MappingSlot; 4096] = [const {
    MappingSlot {
        owner: AtomicUsize::new(0),
        start: AtomicUsize::new(0),
        pages: AtomicUsize::new(0),
    }
}; 4096];

/// How many entries have been used, so that a child need not page in the rest.
static USED: AtomicUsize = AtomicUsize::new(0);

/// Unlike the kernel's id, this is the same in the child.
fn this_thread() -> usize {
    thread_local!(static MARK: u8 = const { 0 });
    MARK.with(|mark| ptr::from_ref(mark).addr())
}

pub(super) fn list(start: NonNull<u8>, pages: usize) -> Option<&'static MappingSlot> {
    let this: usize = this_thread();
    let (index, entry) = ENTRIES
        .iter()
        .enumerate()
        .find(|(_, MappingSlot { owner, .. })| {
            owner.load(Relaxed) == 0 && owner.compare_exchange(0, this, Relaxed, Relaxed).is_ok()
        })?;
    entry.start.store(start.addr().get(), Relaxed);
    entry.pages.store(pages, Relaxed);
    USED.fetch_max(index + 1, Relaxed);
    Some(entry)
}

impl MappingSlot {
    pub(super) fn clear(&self) {
        self.owner.store(0, Relaxed);
    }

    where_sampling_works! {
        pub(super) fn share(&self) {
            self.owner.store(EVERY_THREAD, Relaxed);
        }
    }
}

/// Gives the child zeros for the pages of its one thread, and forgets every mapping.
pub(crate) fn replace_after_fork() {
    let this: usize = this_thread();
    for entry in ENTRIES.iter().take(USED.swap(0, Relaxed)) {
        if [this, EVERY_THREAD].contains(&entry.owner.swap(0, Relaxed)) {
            map_zeros(entry.start.load(Relaxed), entry.pages.load(Relaxed));
        }
    }
}

#[cfg(target_os = "linux")]
fn map_zeros(start: usize, pages: usize) {
    // SAFETY: with this flag, whatever else has come to lie at the address is left alone.
    unsafe {
        libc::mmap(
            ptr::without_provenance_mut(start),
            pages * libc::sysconf(libc::_SC_PAGESIZE) as usize,
            libc::PROT_READ,
            libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_FIXED_NOREPLACE,
            -1,
            0,
        )
    };
}

#[cfg(not(target_os = "linux"))]
fn map_zeros(_start: usize, _pages: usize) {}
